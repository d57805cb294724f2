"""The recipes of docs/architecture.md, followed."""

import re

import numpy as np
from support import ROOT, near, run_module

import symgeom as sg
from symgeom.activation.reading.reader import read
from symgeom.arguments import Kind
from symgeom.laws.texts import LAWS


def test_a_law_is_one_line(monkeypatch):
    monkeypatch.setitem(LAWS, "mean_output", ("E[phi(u)]", Kind.ONE_POINT, "The mean of a layer's output."))
    laws, expected = sg.Laws(read("relu")), near(1 / np.sqrt(np.pi), rel=1e-14)
    assert laws["mean_output"](q=2) == laws.formula("2*mean_output")(q=2) / 2 == expected
    assert run_module(laws.code("numpy"))["mean_output"](q=2) == expected
    assert "The mean of a layer's output" in laws.markdown(steps=True)
    assert {check.name: check.status for check in sg.verify(laws, 10).checks}["mean_output"] == "pass"


def test_the_files_that_it_names_exist():
    names = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8"))
    assert names and [name for name in names if not any(ROOT.glob(f"symgeom/**/{name}"))] == []
