"""The reference quadrature gives known values, with no help from the calculus."""

import pytest
from support import agrees, data

import symgeom as sg
from symgeom.checks.reference.values import integrated
from symgeom.laws import derivation

CASES = [case for case in data("means") if not case["formula"].startswith("hermite")]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.get('activation', '')} {case['formula']}")
def test_known_means(case, monkeypatch):
    text = case["formula"]
    formula = sg.derive(case["activation"]).formula(text) if "activation" in case else sg.expect(text)
    monkeypatch.delattr(derivation, "solve")
    assert agrees(integrated(sg.Formula(formula.definition), case["at"], 20).value, case["value"], 19)
