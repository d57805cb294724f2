"""Verdicts on what someone else says a formula is."""

import re

import mpmath
import pytest
import sympy as sp
from click.testing import CliRunner

import symgeom as sg
from symgeom.cli.main import main

GELU_CHI0 = "q*acos(-q/(1 + q))/(2*pi) {} q^2/(pi*(1 + q)*sqrt(1 + 2*q))"


def verdict(phi, key, claim, digits=30):
    report = sg.verify(phi, digits, claims={key: claim})
    [check] = report.checks
    assert report.passed == (check.status == "pass")
    return check


@pytest.mark.parametrize(
    ("phi", "key", "claim"),
    [
        ("clip(x, -20, 20)", "psi", "c"),
        ("relu", "chi0", "min(q, 40)/2"),
        ("max(x, a*x)", "chi1", "weight_var*(1 + min(a^2, 25))/2"),
        ("0*x", "psi", "17"),
        # The scale of φ.
        ("clip(x, -1000, 1000)", "chi0", "q"),
        ("softshrink(x, 1e-20)", "chi1", "weight_var"),
        # A narrow range of q.
        ("relu", "chi0", "q/2 + exp(-1e6*(q - 7.3)^2)"),
        ("relu", "chi0", "q/2*(1 + exp(-1e6*log(q/7.3)^2))"),
        ("relu", "chi0", "q/2*(1 + (abs(log(q) - 9) < 0.001))"),
        ("relu", "chi0", "q/2*(1 + (sin(q) > 0.99999))"),
        ("relu", "chi0", "q/2*(1 + 1e-20*(q > 1e6))"),
        ("relu", "chi0", "max(q, 2e-8)/2"),
        ("relu", "chi0", lambda q: q if 33 < q < 42 else q / 2),
        ("relu", "chi0", "q/2 + (3 < q < 3.1)*(7 < weight_var < 7.1)"),
        ("x", "kernel", "c*sqrt(q1*q2) + (abs(q1 - 3*q2) < 1e-6)"),
        # Of c or the distance.
        ("x", "psi", "c + (c == -1)"),
        ("x", "psi", "c + (c == 1)"),
        ("x", "psi", "c*(1 + 1e-15*(0.99999999999999 < c < 1))"),
        ("x", "psi", lambda c: c + (0.31 < c < 0.33)),
        ("x", "xi", "weight_var*distance + (0.31 < distance < 0.311)"),
        ("x", "xi", "weight_var*max(distance, 1e-20)"),
        # Of a parameter, or one of its cases.
        ("max(x, a*x)", "chi0", "q*(1 + a^2)/2 + (77 < a < 77.1)"),
        ("max(x, a*x)", "chi0", "q*(1 + a*abs(a))/2"),
        ("max(x, a*x)", "E[phi(u)]", "(1 - a)*sqrt(q/(2*pi))"),
        ("max(min(x, a), 5000)", "chi0", "5000^2"),
        ("relu((a - 77)*(77.1 - a))*x", "chi0", "0"),
        ("step(x - a)", "chi0", "Phi(-abs(a)/sqrt(q))"),
        # Plain slips.
        ("gelu", "chi0", GELU_CHI0.format("-")),
        ("gelu", "chi0", f"({GELU_CHI0.format('+')})*(1 + 1e-24)"),
        ("gelu", "chi0", "sqrt(-q)"),
        ("gelu", "chi0", "oo"),
        ("relu", "chi2", "0"),
        ("softsign(0.05*x + 2.5)", "chi2", "oo"),
        ("reglu", "chi1", "weight_var*q/2"),
    ],
)
def test_a_false_claim_fails(phi, key, claim):
    assert verdict(phi, key, claim).status == "fail"


@pytest.mark.parametrize(
    ("phi", "key", "claim"),
    [
        ("gelu", "chi0", GELU_CHI0.format("+")),
        ("relu", "chi2", "inf"),
        ("relu", "E[phi'(u)^4]", r"\frac{1}{2}"),
        ("relu", "E[phi'(u)^4]", 0.5),
        ("relu", "chi1", sp.Symbol("sigma") ** 2 / 2),
        ("relu", "psi", lambda c: (mpmath.sqrt(1 - c * c) + c * mpmath.acos(-c)) / mpmath.pi),
        ("relu", "xi", "2*(chi0 - kernel)"),
        ("relu", "chi0", "q*E[phi'(u)^2]"),
        ("relu", "chi0", sg.derive("abs").chi0 / 2),
        ("a*x", "psi", "c"),
        ("max(x, a*x)", "E[phi(u)]", "abs(1 - a)*sqrt(q/(2*pi))"),
        ("sigma*x", "chi1", "weight_var*sigma^2"),
        ("reglu", "chi1", "weight_var*q"),
        (sg.derive("max(x, a*x)", assume="0 < a < 1"), "E[phi(u)]", "(1 - a)*sqrt(q/(2*pi))"),
    ],
)
def test_a_true_claim_passes_over_the_whole_range(phi, key, claim):
    check = verdict(phi, key, claim, 20)
    assert check.status == "pass" and "q from 1e-8 to 1e8" in check.detail


@pytest.mark.parametrize(
    ("phi", "key"),
    [
        ("relu", "chi2"),
        ("relu", "derivative_kernel"),
        ("relu", "Var[phi(u)]"),
        ("selu", "chi0"),
        ("tanh", "chi1"),
        ("max(x, a*x)", "E[phi(u)]"),
        ("sigma*x", "chi1"),
        ("x + sigma", "chi1"),
        ("A*x", "chi0"),
    ],
)
def test_what_we_print_is_a_true_claim(phi, key):
    formula = sg.derive(phi).formula(key)
    for printed in (str(formula), formula.latex(), formula.latex(notation="poole")):
        assert verdict(phi, key, printed, 12).status == "pass", printed


def test_a_failure_gives_a_point_at_which_the_values_plainly_differ():
    yours, ours, activity = re.match(
        r"yours is (\S+) and ours (\S+) at weight_var = 1, bias_var = 0, activity = (\S+)",
        verdict("relu", "chi0", "min(q, 40)/2").detail,
    ).groups()
    assert float(yours) == 20 and float(ours) == float(activity) / 2 > 22


@pytest.mark.parametrize(
    ("phi", "key", "claim", "ratio"),
    [
        ("normal_cdf", "chi1", "sigma^2*sigma_A^2/(2*pi*sqrt(1 + 2*sigma_A^2))", "q"),
        ("relu", "chi0", "q", "2"),
        ("relu", "E[phi(u)]", "sqrt(q/2)", "sqrt(pi)"),
        ("relu", "chi0", "q/2 + 1", None),
    ],
)
def test_a_simple_ratio_is_told(phi, key, claim, ratio):
    assert re.findall(r"yours is (\S+) times ours", verdict(phi, key, claim).detail) == [ratio] * bool(ratio)


def test_a_quadrature_that_fails_is_inconclusive():
    assert verdict("sin(1e6*x)", "chi0", "(1 - exp(-2e12*q))/2", 5).status == "inconclusive"


@pytest.mark.parametrize(
    ("key", "claim"),
    [
        ("chi0", sp.LambertW(sp.Symbol("q"))),
        ("chi0", sp.hyper([1], [2], sp.Symbol("q"))),
        ("chi0", "chi1 = q/2"),
        ("chi0", "y = q/2"),
        ("chi0", "b*q"),
        ("chi0", [1]),
        (3, "q"),
        ("chi0", lambda *q: 1),
    ],
)
def test_a_claim_that_is_not_understood_is_refused(key, claim):
    with pytest.raises(sg.SymgeomError):
        verdict("relu", key, claim)


@pytest.mark.parametrize(
    ("arguments", "status", "shown"),
    [
        (["relu", "E[phi'(u)^4]", "--formula", "chi1"], 0, "chi1 float64"),
        (["relu", "chi0", "--steps"], 0, "both sides of all"),
        (["relu", "--claim", "E[phi(u) - u] = sqrt(q/(2*pi))"], 0, "E[phi(u) - u]"),
        (["relu", "--claim", r"\dot K = \frac{1}{\pi}\,\arccos(-c)"], 1, "yours is 2 times ours"),
        (["max(x, a*x)", "--assume", "a > 1", "--claim", "E[phi(u)] = (a - 1)*sqrt(q/(2*pi))"], 0, "Passed."),
        (["relu", "--claim", "q/2"], 2, "FORMULA = YOURS"),
    ],
)
def test_the_command(arguments, status, shown):
    result = CliRunner().invoke(main, ["verify", *arguments], catch_exceptions=False)
    assert result.exit_code == status and shown in result.output
