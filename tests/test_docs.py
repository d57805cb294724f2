"""The examples in the manual run."""

import doctest
import re
import shlex

import pytest
from click.testing import CliRunner
from support import ROOT

from symgeom.cli.main import main

PAGES = {path.name: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
COMMANDS = [line for page in PAGES.values() for line in re.findall(r"^\$ symgeom (.*)$", page, re.M)]


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if ">>>" in page])
def test_python_examples(name):
    result = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(PAGES[name], {}, name, name, 0))
    assert result.attempted and not result.failed


@pytest.mark.parametrize("command", COMMANDS)
def test_commands(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == 0 and (result.stdout or list(tmp_path.iterdir()))
