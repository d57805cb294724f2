"""The examples in the manual and in the docstrings run."""

import doctest
import importlib
import inspect
import re
import shlex

import numpy as np
import pytest
from click.testing import CliRunner
from support import ROOT

import symgeom as sg
from symgeom.cli.main import main

PAGES = {path.name: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
REFERENCE = PAGES["reference.md"] + PAGES["networks.md"]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("symgeom/**/*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]
COMMANDS = [line for page in PAGES.values() for line in re.findall(r"^\$ symgeom (.*)$", page, re.M)]


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if ">>>" in page])
def test_python_examples(name):
    result = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(PAGES[name], {}, name, name, 0))
    assert result.attempted and not result.failed


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples(name):
    module = importlib.import_module(name)
    result = doctest.testmod(module, extraglobs={"sg": sg, "np": np}, optionflags=doctest.ELLIPSIS)
    assert result.attempted and not result.failed


@pytest.mark.parametrize("name", sg.__all__)
def test_a_public_call_has_an_example(name):
    value = getattr(sg, name)
    if callable(value) and not (isinstance(value, type) and issubclass(value, Exception)):
        methods = [
            m
            for key in dir(value)
            if key[0] != "_" and key in REFERENCE and inspect.isfunction(m := getattr(value, key))
        ]
        assert not [call.__qualname__ for call in (value, *methods) if ">>>" not in (inspect.getdoc(call) or "")]


@pytest.mark.parametrize("command", COMMANDS)
def test_commands(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == 0 and (result.stdout or list(tmp_path.iterdir()))


def test_links_lead_somewhere():
    for name, page in PAGES.items():
        folder = ROOT if name == "README.md" else ROOT / "docs"
        for file, anchor in re.findall(
            r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", re.sub(r"(?s)```.*?```|`.*?`", "", page)
        ):
            target = folder / (file or name)
            assert target.exists(), (name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], name
