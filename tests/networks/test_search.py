"""Verdicts on the activity and on the edge hold for every variance, not only for those that were sampled."""

import mpmath
import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize
from support import EFFORT, gaussian_mean, near

import symgeom as sg
from symgeom.networks.fixed.survey import Reading
from symgeom.networks.layer import NO_TABLES, Layer


def fixed(phi, weight_var, bias_var=0, activity=1):
    return sg.MeanField(phi, weight_var, bias_var).fixed_point(activity)


@pytest.mark.parametrize(
    ("phi", "weight_var", "scale"), [("1e6*tanh(x)", 1, 1e12), ("tanh", 1e11, 1e11), ("tanh", 1e60, 1e60)]
)
def test_a_far_fixed_point_is_found(phi, weight_var, scale):
    point = fixed(phi, weight_var)
    # E[tanh²] = 1 − √(2/(πq)) + O(q^(−3/2)).
    assert (point.status, point.q) == ("unique", near(scale * (1 - np.sqrt(2 / np.pi / point.q)), rel=1e-13))


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (("clip(x, 0, 1000)", 2, 0, 1), "zero"),
        (("clip(x, 0, 1000)", 2, 0, 1e7), "zero"),
        (("clip(x, 0, 1e40)", 3, 0, 1), "unique"),
        (("x + x^3", 1, 0, 1e-20), "unbounded"),
        (("x + 1e-30*x^3", 1, 0, 1), "unbounded"),
        (("x + 1e-30*x^3", 0.5, 1, 1), "several"),
        (("1e6*x", 1e-12, 0, 1), "line"),
        (("leaky_relu", 2 / 1.0001, 0, 1), "line"),
        (("relu", 2, 1e-30, 1), "unbounded"),
        (("relu", 1.99999999999999, 0.1, 1), "unique"),
        (("gelu", 2, 0, 1e200), "zero"),
        (("gelu", 2, 0.3, 1), "unbounded"),
        (("softshrink", 1.0001, 1000, 1), "several"),
        (("gelu", 2, 1e-6, 1e13), "unbounded"),
        (("x*sigmoid(sin(x))", 4, 0.1, 1), "unbounded"),
        (("asinh(x)", 1e30, 0, 1), "unique"),
        (("exp(x^2/8)", 3, 0, 1), "unbounded"),
        (("x*Phi(1.5x) + 0.2*sin(x)", 2, 0.1, 1), "unbounded"),
        (("x*Phi(1.5x) + 0.2*sin(x)", 1.5, 0.05, 1), "unique"),
    ],
)
def test_verdicts(arguments, status):
    assert fixed(*arguments).status == status


def test_an_activity_whose_law_diverges_grows_faster_than_geometrically():
    assert fixed("exp(x^2/8)", 3, 0, 1).growth == "faster"


def test_a_fixed_point_that_rounding_hides():
    # E[(u − tanh u)²] = q − 2√(2q/π) + 1 + O(1/√q), and E[(u + a·u³)²] = q + 6a·q² + O(a²).
    assert fixed("x - tanh(x)", 1, 1e20).q == near(np.pi / 8 * 1e40, rel=1e-13)
    assert fixed("x + 1e-20*x^3 - x^5", 1, 0, 1e-30).q == near(6e-20 / 30, rel=1e-13)
    [point] = sg.edge_of_chaos("elu", 1e20)
    assert point.q == near(2 * np.pi * 1e40, rel=1e-13)


@pytest.mark.parametrize("weight_var", [1e20, 1e-20])
def test_a_fixed_point_beyond_float64_is_an_error(weight_var):
    with pytest.raises(sg.AccuracyError, match="range of float64"):
        fixed("abs(x)^0.95", weight_var)


@settings(max_examples=8 * EFFORT, derandomize=True, deadline=None)
@given(st.sampled_from(["erf({})", "relu6({})", "gelu({})"]), st.integers(-30, 30), st.integers(-30, 30))
def test_rescaling_the_activation_rescales_the_fixed_point(text, inner, outer):
    plain = fixed(text.format("x"), 1.9, 0.05)
    phi = f"1e{outer}*" + text.format(f"1e{inner}*x")
    scaled = fixed(phi, 1.9 / 100.0 ** (inner + outer), 0.05 / 100.0**inner, 100.0**outer)
    assert (scaled.status, scaled.phase, scaled.q * 100.0**inner) == (plain.status, plain.phase, near(plain.q, 1e-11))


@pytest.mark.parametrize("phi", ["tanh", "softsign", "silu", "hardshrink", "x + sin(x)^2", "tanh(x - 50)", "sigmoid"])
def test_the_asymptotes_bound_the_law(phi):
    laws, q = sg.derive(phi), np.geomspace(1e-13, 3e14, 30)
    layer = Layer(laws, NO_TABLES, strict=False)
    with np.errstate(all="ignore"):
        lower, value, upper = (Reading(layer, side)(laws.chi0, q) for side in (-1, 0, 1))
    assert np.all((lower <= value * (1 + 1e-13)) & (value <= upper * (1 + 1e-13)))
    assert np.all(upper - lower <= 0.05 * value + 1e-300)


@pytest.mark.parametrize("phi", ["relu", "tanh"])
def test_a_dying_network_has_no_correlation_depth(phi):
    assert fixed(phi, 0.9).correlation_depth == np.inf


@pytest.mark.parametrize("bias_var", [1e10, 1e100])
def test_a_far_edge(bias_var):
    [point] = sg.edge_of_chaos("tanh", bias_var)
    # E[sech⁴] = (4/3)/√(2πq) + O(q^(−3/2)).
    assert point.weight_var == near(0.75 * np.sqrt(2 * np.pi * point.q), rel=1e-9)
    assert point.q == near(bias_var + point.weight_var, rel=1e-9)


@pytest.mark.parametrize(("phi", "bias_var"), [("softshrink", 1e-4), ("exp(x)", 1000)])
def test_an_edge_beyond_float64_is_an_error(phi, bias_var):
    with pytest.raises(sg.AccuracyError, match="beyond the range of float64"):
        sg.edge_of_chaos(phi, bias_var)


def test_an_edge_whose_slope_rounds_to_one():
    assert [point.stable for phi in ("softshrink", "relu6") for point in sg.edge_of_chaos(phi, 0.01)] == [False, True]
    assert sg.critical_curve("relu6").point(0.1).stable


def test_the_whole_edge():
    unstable, stable = sg.critical_curve("silu").stretches
    assert (unstable.stable, unstable.start.weight_var, unstable.end) == (False, 4, stable.start)
    assert (stable.stable, stable.start.bias_var, stable.q[1]) == (True, near(0.555143170722, rel=1e-11), np.inf)
    assert sg.critical_curve("softplus").stretches == []
    [only] = sg.critical_curve("relu").stretches
    assert only.start is only.end and (only.start.weight_var, only.stable) == (2, True)


def test_the_edge_starts_where_its_bias_variance_is_zero():
    def bias_var(q):
        return q - gaussian_mean(lambda u: np.cos(u) ** 2, q) / gaussian_mean(lambda u: np.sin(u) ** 2, q)

    [stretch] = sg.critical_curve("cos(x)").stretches
    assert stretch.q == (near(optimize.brentq(bias_var, 1, 2, xtol=1e-14), rel=1e-11), np.inf)


def test_the_edge_of_a_gated_unit():
    # For x1·x2, χ0 = q² and E‖∇φ‖² = 2q: the edge has q = 2·bias_var and weight_var = 1/(2q), where the slope is 1.
    [point] = sg.edge_of_chaos("x1*x2", 0.25)
    assert (point.q, point.weight_var, point.activity_slope) == near((0.5, 1, 1), rel=1e-13) and not point.stable
    [point] = sg.edge_of_chaos("tanh(x1)*sigmoid(x2)", 0.1)
    gate, slope = (
        gaussian_mean(lambda u, k=k: (np.exp(-u) ** k / (1 + np.exp(-u)) ** (k + 1)) ** 2, point.q) for k in (0, 1)
    )
    square, gain = (gaussian_mean(f, point.q) for f in (lambda u: np.tanh(u) ** 2, lambda u: np.cosh(u) ** -4))
    assert point.weight_var * (gain * gate + square * slope) == near(1, rel=1e-11)
    assert point.weight_var * square * gate + 0.1 == near(point.q, rel=1e-11)


def test_the_fixed_points_of_a_gated_unit():
    # q⁺ = q² + 3/16 has the fixed points 1/4 and 3/4.
    point = sg.MeanField("x1*x2", 1, "0.1875").fixed_point(0.5, digits=25)
    assert (point.status, point.q, point.chi1) == ("several", 0.25, 0.5)
    assert fixed("x1*x2", 1, 0.1875, 0.6).growth == "faster"
    assert [fixed("silu(x1)*x2", 1, 0, start).status for start in (1, 3)] == ["zero", "unbounded"]


@pytest.mark.parametrize(
    ("text", "factor"),
    [("x*tanh(exp(x))", 1.2), ("log(cosh(x))", 2.4), ("x*tanh(sinh(x))", 2.4), ("x*atan(exp(x))", 0.3 * np.pi**2)],
)
def test_growth_behind_an_exponential_that_leaves_float64(text, factor):
    point = sg.MeanField(text, 2.4, 0.1).fixed_point(100)
    assert (point.status, point.growth_rate) == ("unbounded", near(factor, rel=1e-9))


def test_a_second_activation_behind_one_that_overflows():
    assert sg.Serial(sg.Dense(2.4, 0.1), "reglu", sg.Dense(1, 0.7), "reglu").fixed_point().growth == "faster"


@pytest.mark.parametrize(
    "text", ["x*tanh(exp(x))", "x*exp(-exp(-x))", "log(cosh(x))", "(exp(x) - 2)/(exp(x) + 1)", "tanh(sin(x))"]
)
def test_the_edge_of_an_activation_with_exponentials_inside(text):
    phi = sp.lambdify(sg.symbols.x, sg.derive(text).phi, "mpmath")
    [point] = sg.edge_of_chaos(text, 0.3)
    square = gaussian_mean(lambda u: float(phi(u)) ** 2, point.q)
    slope = gaussian_mean(lambda u: float(mpmath.diff(phi, u)) ** 2, point.q)
    assert (point.weight_var * square + 0.3, point.weight_var * slope) == near((point.q, 1), rel=1e-9)


@pytest.mark.parametrize("text", ["(e^x - e^-x)/(e^x + e^-x)", "(exp(2x) - 1)/(exp(2x) + 1)", "sinh(x)/cosh(x)"])
def test_tanh_as_textbooks_define_it(text):
    assert sg.derive(text).chi1.expr == sg.derive("tanh").chi1.expr


@pytest.mark.parametrize("text", ["tanh", "sigmoid", "1e4 + atan(x)", "hardtanh", "x*sigmoid(x)", "relu(x - 2) + x/9"])
def test_the_activity_slope_has_twelve_digits_of_its_own(text):
    laws = sg.derive(text)
    for point in sg.edge_of_chaos(laws, 0.3):
        exact = point.weight_var * laws.chi0.diff("q").evalf(20, q=point.q)
        assert point.activity_slope == near(float(exact), rel=1e-12)
    assert point.q > 0
