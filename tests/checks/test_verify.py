import dataclasses

import mpmath
import pytest
import sympy as sp

import symgeom as sg
from symgeom.activation.reading.reader import read
from symgeom.checks.points import Space

GELU_CHI0 = "q*acos(-q/(1 + q))/(2*pi) {} q^2/(pi*(1 + q)*sqrt(1 + 2*q))"


def statuses(report):
    return {check.name: check.status for check in report.checks}


def test_a_kinked_activation_passes_and_says_what_does_not_apply():
    report = sg.verify("relu")
    assert report.passed and mpmath.mp.dps == 15
    assert [name for name, status in statuses(report).items() if status != "pass"] == ["distance fixed point"]
    assert {check.digits for check in report.checks if check.name in ("chi2", "kernel")} == {30}


def test_jumps_and_parameters():
    assert statuses(sg.verify("sign", 15))["distance fixed point"] == "pass"
    assert sg.verify("max(x, a*x)", 10).passed


def test_without_a_closed_form_it_says_what_it_compared():
    report = sg.verify("softplus", 15)
    assert report.passed and "float64 code against quadrature" in report.checks[0].detail


@pytest.mark.parametrize(
    ("claim", "status"),
    [
        (GELU_CHI0.format("+"), "pass"),
        (GELU_CHI0.format("-"), "fail"),
        (GELU_CHI0.format("+ 0*"), "fail"),
        (f"({GELU_CHI0.format('+')})*(1 + 1e-24)", "fail"),
        ("sqrt(-q)", "fail"),
        ("oo", "fail"),
    ],
)
def test_planted_errors_in_a_claim(claim, status):
    assert statuses(sg.verify("gelu", claims={"chi0": claim})) == {"chi0": status}


def test_a_planted_error_in_the_calculus_is_caught():
    laws = sg.Laws(read("relu"))
    [solution] = laws.kernel.solutions
    wrong = dataclasses.replace(solution.parts[0], expr=solution.parts[0].expr * (1 + sp.Rational(1, 10**24)))
    laws.kernel.solutions = [dataclasses.replace(solution, parts=(wrong,))]
    assert [check.name for check in sg.verify(laws).checks if check.status == "fail"] == ["kernel"]


def test_a_dropped_delta_is_caught():
    assert not sg.verify("relu", claims={"chi2": "0"}).passed
    assert sg.verify("relu", claims={"chi2": "inf"}).passed


def test_a_quadrature_that_fails_is_inconclusive():
    report = sg.verify("sin(1e6*x)", 10, claims={"chi0": "(1 - exp(-2e12*q))/2"})
    assert statuses(report) == {"chi0": "inconclusive"} and not report.passed


def test_the_points_include_the_awkward_ones():
    points = [site.at for site in Space(sg.derive("relu").kernel).ordinary()]
    assert (
        any(p["q1"] != p["q2"] for p in points)
        and min(p["c"] for p in points) < 0
        and max(p["c"] for p in points) > 0.99
    )


@pytest.mark.parametrize(
    ("text", "claim"), [("max(x, a*x)", "q*(1 + a*abs(a))/2"), ("step(x - a)", "Phi(-abs(a)/sqrt(q))")]
)
def test_claims_are_tried_with_both_signs_of_a_parameter(text, claim):
    assert not sg.verify(text, 10, claims={"chi0": claim}).passed


def test_a_tiny_fixed_activity_is_verified():
    assert sg.verify("relu(x - 4)", 5, weight_var=1, bias_var=0.1).checks[-2].status == "pass"


def test_the_reference_does_not_take_rounding_for_a_jump():
    report = sg.verify("softsign(0.05*x + 2.5)", 10, claims={"chi2": "oo"})
    assert report.checks[0].status == "fail"
