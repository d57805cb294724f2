"""Degenerate values, special parameters and singular integrands."""

import numpy as np
import pytest
import sympy as sp

import symgeom as sg
from symgeom.symbols import q

a = sg.symbols.parameter("a")


@pytest.mark.parametrize("text", ["tanh", "elu"])
def test_no_distance_stays_none_at_zero_variance(text):
    assert sg.derive(text).xi(q=0, c=1) == 0
    assert list(sg.MeanField(text, 0).propagate(2).distance) == [1, 0, 0]


def test_constant_closed_forms_on_many_points():
    assert (sg.derive("sign").chi0(q=np.linspace(1, 2, 20_000)) == 1).all()
    assert sg.MeanField("x", 1).gram([[1, 2], [3, 4]], depth=1).ntk == pytest.approx(np.array([[5, 11], [11, 25]]))


@pytest.mark.parametrize(
    ("text", "claim"), [("max(x, a*x)", "q*(1 + a*abs(a))/2"), ("step(x - a)", "Phi(-abs(a)/sqrt(q))")]
)
def test_claims_are_tried_with_both_signs_of_a_parameter(text, claim):
    assert not sg.verify(text, 10, claims={"chi0": claim}).passed


@pytest.mark.parametrize(
    "arguments",
    [("relu", "1.9999999999999999", 0), ("relu", "1.9999999999999999", "0.1"), ("erf", "0.78539816339744830962", 0)],
)
def test_digits_do_not_take_a_regime_on_trust_from_float64(arguments):
    with pytest.raises(sg.AccuracyError, match="change of regime"):
        sg.MeanField(*arguments).fixed_point(digits=30)


def test_a_second_derivative_across_a_jump():
    second = sg.derive("step(x)*cos(x)").chi0.diff("q", np.int64(2))
    assert second(q=[0, 1e-8, 1e-6]) == pytest.approx(np.exp([0, -2e-8, -2e-6]), rel=1e-12)


def test_assumptions_on_a_symbol_are_enforced():
    positive = sp.Symbol("a", positive=True)
    formula = sg.expect(sp.Abs(positive) * sp.Symbol("x") ** 2)
    assert formula(q=1, a=2) == 2
    with pytest.raises(sg.UndefinedError):
        formula(q=1, a=-1)


def test_special_values_of_a_parameter():
    with pytest.raises(sg.UndefinedError, match="χ0 is 0"):
        sg.derive("a*relu(x)").psi(q=1, c=0.5, a=0)
    with pytest.raises(sg.UndefinedError, match="changes shape"):
        sg.derive("sign(a*x)").chi0.diff("a")(q=1, a=0)
    assert sg.derive("cos(a*x)").chi0.series("q", sp.oo, 1).subs(a, 0).removeO() == 1
    assert sg.derive("relu(x - a)").chi0.series("q", 0, 3).subs(a, -2).removeO() == 4 + q


@pytest.mark.parametrize("text", ["x/(1 + a*exp(-x))", "mish(x + a)", "log(a + exp(x))", "celu(x, a)"])
def test_parameters_inside_functions(text):
    laws = sg.derive(text)
    around = [laws.bind(a=value).chi0(q=0.7) for value in (1.9999, 2, 2.0001)]
    assert laws.chi0(q=0.7, a=2) == pytest.approx(around[1], rel=1e-12)
    assert laws.chi0.diff("a")(q=0.7, a=2) == pytest.approx((around[2] - around[0]) / 2e-4, rel=1e-6)


def test_a_derivative_in_q_does_not_pass_for_one_at_fixed_distance():
    with pytest.raises(sg.ArgumentError, match="fixed c"):
        sg.derive("erf").xi.diff("q")(weight_var=2, q=1, distance=0.3)


def test_a_high_degree_between_kinks():
    laws = sg.derive("relu(1 - abs(x))^8")
    assert laws.kernel.closed_form and laws.kernel(q1=1, q2=2, c=0) == pytest.approx(
        np.prod(sg.expect(laws)(q=[1, 2])), rel=1e-11
    )


def test_singular_expectations():
    assert sg.expect("log(abs(x))")(q=1) == pytest.approx(-(np.euler_gamma + np.log(2)) / 2, rel=1e-12)
    assert sg.expect("1/x^2")(q=1) == sg.expect("a*exp(x^2)")(q=1, a=1) == np.inf
    with pytest.raises(sg.UndefinedError):
        sg.expect("1/x")(q=1)


def test_fast_growth():
    assert sg.MeanField("exp(x)", 1).fixed_point().status == "unbounded"
    [point] = sg.edge_of_chaos("exp(x)", bias_var=0.1)
    assert (point.q, point.weight_var) == pytest.approx((1.1, np.exp(-2.2)))


def test_a_ray_through_relu_stays_straight():
    assert list(sg.MeanField("relu", 2).propagate(2, curve=(1, 1, 0, 0, 0)).curvature) == [0, 0, 0]
    assert not sg.simulate("relu", 2, widths=[50] * 2, curve=(1, 1, 0, 0, 0), networks=3).curvature.any()


@pytest.mark.parametrize("text", ["sign", "normal_cdf"])
def test_a_network_without_weights_has_one_fixed_point_at_any_precision(text):
    rough, fine = (sg.MeanField(text, 0, 0).fixed_point(digits=digits) for digits in (None, 20))
    assert (fine.phase, fine.chi1, fine.chi2) == (rough.phase, rough.chi1, rough.chi2) == ("ordered", 0, 0)


def test_a_zero_without_a_formula_is_still_a_zero():
    with pytest.raises(sg.ReadingError, match=r"pole at x = -0\.739085$"):
        sg.derive("1/(cos(x) + x)")
    assert sg.derive("abs(cos(x) + x)/(cos(x) + x)").chi0(q=2) == pytest.approx(1)
    assert sg.derive("cbrt(log(softplus(x)))").chi1(weight_var=1, q=1) == np.inf


def test_a_parameter_value_that_makes_a_complex_constant_is_no_case():
    laws = sg.derive("max(x, a) + acosh(abs(a))")
    assert laws.chi0(q=1, a=2) == pytest.approx(laws.bind(a=2).chi0(q=1), rel=1e-12)


def test_a_limit_that_sympy_cannot_finish_is_refused():
    with pytest.raises(sg.UndefinedError, match="too hard to find"):
        sg.derive("Phi(0.5/x)^x")


def test_a_tiny_fixed_activity_is_verified():
    assert sg.verify("relu(x - 4)", 5, weight_var=1, bias_var=0.1).checks[-2].status == "pass"


@pytest.mark.parametrize("variance", [1e6, 1e8, 1e9, 1e13])
def test_mass_far_out_in_the_tail_is_not_taken_for_zero(variance):
    with pytest.raises(sg.AccuracyError):
        sg.derive("exp(10*x)").chi0(q=variance)
    with pytest.raises(sg.AccuracyError):  # The value is 1, from a peak whose rounding errors are too large.
        sg.expect("exp(x - a)*tanh(x)")(q=variance, a=variance / 2)


@pytest.mark.parametrize(("q1", "q2", "c"), [(0.2, 5, -0.85), (0.1, 0.1, -0.9), (3, 3, -0.999), (0.01, 1, -0.2)])
def test_a_kernel_of_infinite_norm_keeps_its_own_digits_in_the_tail(q1, q2, c):
    kernel = sg.derive("threshold").derivative_kernel
    assert kernel(q1=q1, q2=q2, c=c) == pytest.approx(float(kernel.evalf(15, q1=q1, q2=q2, c=c)), rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("text", "law", "at"),
    [
        ("elu", "kernel", {"q1": 1, "q2": 2000, "c": 0.5}),
        ("exp(-abs(x))", "psi", {"q": 1e4, "c": 0.5}),
        ("relu6", "derivative_kernel", {"q1": 1, "q2": 2, "c": -1}),
        ("heaviside(x - 1)", "kernel", {"q1": 1, "q2": 1, "c": -1}),
        ("heaviside(x - 1)", "derivative_kernel", {"q1": 1, "q2": 2, "c": 1}),
        ("sign", "derivative_kernel", {"q1": 1, "q2": 2, "c": -1}),
        ("gelu(x) - x/2", "xi", {"q": 1, "c": -1}),
        ("gelu(x) - x/2", "xi", {"q": 1, "c": -0.99999}),
        ("x*cos(2.5*x + 1.5)", "psi", {"q": 3e5, "c": -1}),
        ("gelu", "derivative_kernel", {"q1": 1e8, "q2": 2e7, "c": 1 - 1e-9}),
    ],
)
def test_both_precisions_agree_where_a_closed_form_cancels_or_is_singular(text, law, at):
    formula = sg.derive(text)[law]
    assert formula(**at) == pytest.approx(float(formula.evalf(16, **at)), rel=1e-11, abs=1e-18)


def test_a_crossing_deep_in_a_tail_is_a_kink_and_not_a_jump():
    assert sg.derive("max(gelu(x - 0.3), 0.05*x + 2.5)").chi1(weight_var=1, q=1e-3) == pytest.approx(0.0025, rel=1e-12)


def test_the_reference_does_not_take_rounding_for_a_jump():
    report = sg.verify("softsign(0.05*x + 2.5)", 10, claims={"chi2": "oo"})
    assert report.checks[0].status == "fail"


def test_infinite_terms_that_cancel_at_the_edge_give_no_infinity():
    assert sg.derive("heaviside(x - 0.5)").xi.diff("q").evalf(15, q=2, c=1) == 0
    slope = sg.derive("hardtanh").derivative_kernel.diff("q1")
    assert slope.evalf(15, q1=2, q2=2, c=1) == pytest.approx(slope(q1=2, q2=2, c=1 - 1e-15), rel=1e-6)


def test_a_tail_too_small_to_resolve_is_not_zero():
    kernel = sg.derive("relu(x - 3)").derivative_kernel
    assert kernel(q1=1, q2=1, c=-0.95) == pytest.approx(9.4274378350729e-83, rel=1e-12, abs=0)
    with pytest.raises(sg.AccuracyError, match="too small to be resolved"):
        kernel.evalf(15, q1=1, q2=1, c="-0.99")


@pytest.mark.parametrize(("text", "name"), [("gelu", "weight_var"), ("relu", "activity"), ("elu(x, a)", "a")])
def test_a_derivative_of_xi_keeps_its_digits_at_a_small_distance(text, name):
    laws = sg.derive(text)
    at = {"weight_var": 2, "bias_var": 0.1, "activity": 1, "distance": 1e-18} | dict.fromkeys(laws.parameters, 0.5)
    slope = laws.xi.diff(name)
    assert slope(**at) == pytest.approx(float(slope.evalf(15, **at)), rel=0, abs=1e-11 * laws.xi(**at))


def test_kinks_that_crowd_toward_a_point_are_refused():
    with pytest.raises(sg.ReadingError, match="at most 100 kinks"):
        sg.derive("elu(sin(1/x))")
