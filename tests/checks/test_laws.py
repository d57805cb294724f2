"""Verdicts on our own formulas: true ones pass, and an error planted in one is caught."""

import dataclasses

import mpmath
import pytest
import sympy as sp

import symgeom as sg
from symgeom.activation.reading.reader import read
from symgeom.checks.fixed_points import fixed_point_checks
from symgeom.checks.points import Space
from symgeom.symbols import c, parameter, q, q1

TINY = sp.Rational(1, 10**24)


def statuses(report):
    return {check.name: check.status for check in report.checks}


def planted(formula, factor):
    """A copy whose calculus is wrong by this factor."""
    wrong = sg.Formula(formula.definition)
    wrong.solutions = [
        dataclasses.replace(s, parts=tuple(dataclasses.replace(part, expr=part.expr * factor) for part in s.parts))
        for s in formula.solutions
    ]
    return wrong


def test_a_kinked_activation_passes_and_says_where_it_looked():
    report = sg.verify("relu")
    assert report.passed and mpmath.mp.dps == 15
    assert [name for name, status in statuses(report).items() if status != "pass"] == ["distance fixed point"]
    assert {check.digits for check in report.checks if check.name in ("chi2", "kernel")} == {30}
    assert "q from 1e-8 to 1e8, c from -1 to 1" in next(c.detail for c in report.checks if c.name == "psi")


def test_a_jump():
    report = sg.verify("sign", 15)
    assert report.passed and statuses(report)["distance fixed point"] == "pass"


def test_without_a_closed_form_it_says_what_it_compared():
    report = sg.verify(sg.derive("softplus").psi, 15)
    assert report.passed and report.checks[0].detail.endswith("q from 1e-8 to 1e8, c from -1 to 1")
    assert "no closed form: float64 code against quadrature" in report.checks[0].detail


FORMULAS = {
    "a delta on a step": lambda: sg.derive("relu").formula("E[phi'(u)^2*phi''(u)]"),
    "a covariance": lambda: sg.derive("relu").formula("Cov[phi(u)^2, phi(v)]"),
    "a linear form": lambda: sg.expect("max(u, v)"),
    "arithmetic": lambda: 3 * sg.derive("erf").chi2 / sg.derive("erf").chi1 ** 2 - sg.derive("relu").chi0,
    "a derivative": lambda: sg.derive("relu").chi0.diff("activity"),
    "a substitution": lambda: sg.derive("relu").chi0.subs(q=3 * sg.derive("erf").chi0),
    "a Hermite coefficient": lambda: sg.derive("relu").hermite(4),
    "one case": lambda: sg.derive("max(x, a*x)", assume="0 < a < 1").formula("E[phi(u)]"),
    "a block": lambda: sg.Residual(sg.RMSNorm(), sg.Dense(2), "relu", sg.Dense("w")).laws.psi,
    "a gated unit": lambda: sg.derive("reglu").derivative_kernel,
}


@pytest.mark.parametrize("name", FORMULAS)
def test_any_formula_passes_unless_its_calculus_is_wrong(name):
    formula = FORMULAS[name]()
    assert sg.verify(formula, 12).passed
    assert sg.verify(planted(formula, 1 + sp.Rational(1, 10**10)), 12).checks[0].status == "fail"


@pytest.mark.parametrize(
    ("phi", "law", "error"),
    [
        ("relu", "kernel", TINY),
        ("erf", "kernel", TINY * sp.exp(-(10**4) * (1 + c) ** 2)),
        ("relu", "kernel", sp.exp(-(10**4) * q1)),
        ("relu", "chi0", sp.exp(-(10**4) / q)),
        ("max(x, a*x)", "chi0", sp.exp(-(10**4) / q) * (abs(parameter("a") - 1) + parameter("a") - 1)),
        ("max(x, a*x)", "chi0", sp.exp(-(10**4) / q) * (abs(parameter("a")) - parameter("a"))),
        ("clip(x, -20, 20)", "chi0", sp.exp(-((q - 400) ** 2))),
    ],
)
def test_an_error_in_one_corner_of_the_range_is_caught(phi, law, error):
    assert sg.verify(planted(sg.derive(phi)[law], 1 + error)).checks[0].status == "fail"


@pytest.mark.parametrize(("phi", "text"), [("softsign", "E[phi'''(u)]"), ("relu", "E[phi'(u - v)]")])
def test_no_false_alarm_where_a_delta_cancels_or_a_variance_vanishes(phi, text):
    assert sg.verify(sg.derive(phi).formula(text), 12).passed


def test_a_law_that_diverges_at_some_variances():
    kernel = sg.derive("exp(x^2/8)").kernel
    assert sg.verify(kernel, 10).passed and not sg.verify(planted(kernel, 1 + q1), 10).passed


def test_only_the_wrong_law_is_blamed():
    laws = sg.Laws(read("relu"))
    laws.kernel.solutions = planted(laws.kernel, 1 + TINY).solutions
    assert [check.name for check in sg.verify(laws).checks if check.status == "fail"] == ["kernel"]


@pytest.mark.parametrize("phi", ["swiglu", "x1*step(x2)"])
def test_gated_units(phi):
    report = sg.verify(phi, 10)
    assert report.passed and {statuses(report)[law.name] for law in sg.derive(phi)} == {"pass"}


def test_a_block():
    block = sg.Residual(sg.Dense(2), "relu", sg.Dense("w"))
    assert set(statuses(sg.verify(block, 12, steps=True))) > {"chi0", "xi float64", "psi steps"}
    assert sg.verify(block.laws, 12, claims={"chi1": "1 + w"}).passed
    assert not sg.verify(block, 12, claims={"chi1": "1 + min(w, 20)"}).passed


def test_the_points_include_the_awkward_ones():
    points = [site.at for site in Space(sg.derive("relu").kernel).ordinary()]
    assert any(p["q1"] != p["q2"] for p in points)
    assert min(p["c"] for p in points) < 0 and max(p["c"] for p in points) > 0.99


def test_a_tiny_fixed_activity_is_verified():
    laws = sg.derive("relu(x - 4)")
    assert list(fixed_point_checks(laws, {}, sg.MeanField(laws, 1, 0.1), 5))[-2].status == "pass"


def test_a_formula_without_a_value_is_no_pass():
    assert not sg.verify(sg.derive("0*x").psi).passed


def test_the_work_is_counted():
    totals = []
    sg.verify(formula := sg.derive("relu").chi0, steps=True, progress=lambda jobs, total: totals.append(total) or jobs)
    assert totals[0] > len(formula.steps)
