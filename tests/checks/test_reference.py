"""The reference quadrature gives known values, with no help from the calculus."""

import pytest
from support import agrees, data, mp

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


@pytest.mark.parametrize("c", ["1e-12", "0.6", "-0.99"])
def test_a_pair_of_unbounded_slopes(c):
    """Each root is resolved on 150 panels, which the kernel sees as a few."""
    found = integrated(sg.expect("sqrt(abs(u))*sqrt(abs(v))"), {"q1": 2, "q2": 8, "c": c}, 20).value
    exact = 2 * mp.sqrt(2) * mp.gamma(0.75) ** 2 / mp.pi * mp.hyp2f1(-0.25, -0.25, 0.5, mp.mpf(c) ** 2)
    assert agrees(found, exact, 20)
