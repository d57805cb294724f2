"""Every step of a derivation is checked, and a wrong one is named."""

import dataclasses

import pytest
import sympy as sp

import symgeom as sg
from symgeom.symbols import parameter


def with_step(formula, index, factor):
    wrong, steps = sg.Formula(formula.definition), list(formula.steps)
    steps[index] = dataclasses.replace(steps[index], rhs=steps[index].rhs * factor)
    wrong.steps = tuple(steps)
    return wrong


def failures(formula):
    return [check for check in sg.verify(formula, 12, steps=True).checks if check.status != "pass"]


def test_the_appendix_of_an_activation():
    report = sg.verify(laws := sg.derive("relu"), 12, steps=True)
    assert report.passed and f"all {len(laws.steps)} " in report.checks[-1].detail


@pytest.mark.parametrize(
    ("phi", "law"), [("gelu", "chi0"), ("relu", "kernel"), ("reglu", "chi1"), ("log(1 + abs(x))", "chi0")]
)
def test_each_step_is_caught_when_it_is_wrong(phi, law):
    formula = sg.derive(phi)[law]
    assert not failures(formula)
    for index, step in enumerate(formula.steps):
        if step.rhs != 0:
            [check] = failures(with_step(formula, index, 1 + sp.Rational(1, 10**9)))
            assert (check.name, check.status) == (f"step {index + 1} ({step.rule})", "fail")
            assert "Named" not in check.detail


def test_a_step_that_is_wrong_in_one_case_of_the_parameters():
    formula, a = sg.derive("max(x, a*x)").chi0, parameter("a")
    for factor in (sp.Max(1, a), sp.Min(1, abs(a)), sp.sign(a)):
        assert [check.status for check in failures(with_step(formula, -1, factor))] == ["fail"]
