"""Zero variances, far tails and the ends of the range of c, in both precisions."""

import numpy as np
import pytest
from support import agrees, mp, near

import symgeom as sg

a = sg.symbols.parameter("a")


@pytest.mark.parametrize("text", ["tanh", "elu"])
def test_no_distance_stays_none_at_zero_variance(text):
    assert sg.derive(text).xi(q=0, c=1) == 0
    assert list(sg.MeanField(text, 0).propagate(2).distance) == [1, 0, 0]


def test_constant_closed_forms_on_many_points():
    assert (sg.derive("sign").chi0(q=np.linspace(1, 2, 20_000)) == 1).all()
    assert sg.MeanField("x", 1).gram([[1, 2], [3, 4]], depth=1).ntk == near(np.array([[5, 11], [11, 25]]), rel=1e-12)


@pytest.mark.parametrize("variance", [1e6, 1e8, 1e9, 1e13])
def test_mass_far_out_in_the_tail_is_not_taken_for_zero(variance):
    with pytest.raises(sg.AccuracyError):
        sg.derive("exp(10*x)").chi0(q=variance)
    with pytest.raises(sg.AccuracyError):  # The value is 1, from a peak whose rounding errors are too large.
        sg.expect("exp(x - a)*tanh(x)")(q=variance, a=variance / 2)


@pytest.mark.parametrize(("q1", "q2", "c"), [(0.2, 5, -0.85), (0.1, 0.1, -0.9), (3, 3, -0.999), (0.01, 1, -0.2)])
def test_a_kernel_of_infinite_norm_keeps_its_own_digits_in_the_tail(q1, q2, c):
    kernel = sg.derive("threshold").derivative_kernel
    assert kernel(q1=q1, q2=q2, c=c) == near(float(kernel.evalf(15, q1=q1, q2=q2, c=c)), rel=1e-12, abs=0)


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
    assert formula(**at) == near(float(formula.evalf(16, **at)), rel=1e-11, abs=1e-18)


def test_infinite_terms_that_cancel_at_the_edge_give_no_infinity():
    assert sg.derive("heaviside(x - 0.5)").xi.diff("q").evalf(15, q=2, c=1) == 0
    slope = sg.derive("hardtanh").derivative_kernel.diff("q1")
    assert slope.evalf(15, q1=2, q2=2, c=1) == near(slope(q1=2, q2=2, c=1 - 1e-15), rel=1e-6)


def test_a_tail_too_small_to_resolve_is_not_zero():
    kernel = sg.derive("relu(x - 3)").derivative_kernel
    assert kernel(q1=1, q2=1, c=-0.95) == near(9.4274378350729e-83, rel=1e-12, abs=0)
    with pytest.raises(sg.AccuracyError, match="cannot be told from 0"):
        kernel.evalf(15, q1=1, q2=1, c="-0.99")


@pytest.mark.parametrize(("text", "name"), [("gelu", "weight_var"), ("relu", "activity"), ("elu(x, a)", "a")])
def test_a_derivative_of_xi_keeps_its_digits_at_a_small_distance(text, name):
    laws = sg.derive(text)
    at = {"weight_var": 2, "bias_var": 0.1, "activity": 1, "distance": 1e-18} | dict.fromkeys(laws.parameters, 0.5)
    slope = laws.xi.diff(name)
    assert slope(**at) == near(float(slope.evalf(15, **at)), rel=0, abs=1e-11 * laws.xi(**at))


@pytest.mark.parametrize("q", [1e30, 1e40, 1e90, 1e300])
@pytest.mark.parametrize(("text", "area"), [("tanh", 4 / 3), ("sigmoid(x - 7)", 1 / 6), ("tanh(1e20*x)", 4e20 / 3)])
def test_a_feature_is_not_lost_under_a_vast_gaussian(text, area, q):
    chi1, expected = sg.derive(text).chi1, area / np.sqrt(2 * np.pi * q)
    assert [chi1(weight_var=1, q=q), *chi1(weight_var=1, q=[q] * 9)] == near([expected] * 10, rel=1e-12)


@pytest.mark.parametrize("place", [0.7, 1.3, 1.9, 2.3, 3.1])
def test_a_bump_far_narrower_than_its_place_is_not_missed(place):
    smooth, bump = "sigmoid(x)^3", f"exp(-1e18*(x - {place})^2)*tanh(x)"
    expected = np.sqrt(1e-18 / 2) * np.exp(-(place**2) / 2) * np.tanh(place)
    assert sg.expect(f"tanh({smooth} + {bump})")(q=1) - sg.expect(f"tanh({smooth})")(q=1) > expected / 4


def test_a_small_parameter_puts_every_x_near_zero():
    second = sg.derive("x + sin(a*x)^2/a").kernel.diff("a", 2)
    assert second(q=1.5, c=0.5, a=1e-8) == near(6.75, rel=1e-12)


@pytest.mark.parametrize("gap", [1e-4, 1e-7, 1e-13])
def test_a_kernel_of_close_inputs_at_an_unbounded_slope(gap):
    """For |x|ᵖ, K̇ is a hypergeometric function of c²."""
    p, c = mp.mpf("0.9"), mp.mpf(1 - gap)
    expected = p**2 * 2**p / mp.pi * mp.gamma((p + 1) / 2) ** 2 * c * mp.hyp2f1(1 - p / 2, 1 - p / 2, 1.5, c**2)
    assert sg.derive("abs(x)^0.9").derivative_kernel(q1=1, q2=1, c=1 - gap) == near(float(expected), rel=1e-12)


@pytest.mark.parametrize("activity", [1e24, 1e60])
def test_a_bend_far_narrower_than_the_angle_is_a_kink(activity):
    at = {"weight_var": 1, "bias_var": 0, "activity": activity, "distance": 1e-6 * activity}
    assert sg.derive("softplus").xi(**at) == near(sg.derive("relu").xi(**at), rel=1e-11)


@pytest.mark.parametrize("frequency", [4 * np.pi, 8 * np.pi, 12.5, 4 * np.pi / 0.9**0.5])
def test_a_wave_that_a_uniform_grid_would_alias(frequency):
    """E[exp(cos(k·u + b))] is a sum of Bessel functions, whose waves fall as exp(−n²k²/2)."""
    found = sg.expect(f"exp(cos({frequency!r}*x + 1e6))").evalf(20, q=1)
    assert agrees(found, mp.besseli(0, 1), 19)


@pytest.mark.parametrize("c", [1, -1, 1 - 2**-53])
@pytest.mark.parametrize("power", [0.6, 0.8, 0.95])
def test_an_unbounded_slope_at_equal_inputs_is_right_or_refused(power, c):
    p = mp.mpf(power) - 1
    exact = power**2 * 2**p * mp.gamma((p + 1) / 2) ** 2 / mp.pi * mp.hyp2f1(-p / 2, -p / 2, 0.5, mp.mpf(c) ** 2)
    try:
        assert sg.derive(f"sign(x)*abs(x)^{power}").derivative_kernel(q=1, c=c) == near(float(exact), rel=1e-12)
    except sg.AccuracyError:
        assert abs(c) == 1 and power < 0.9
