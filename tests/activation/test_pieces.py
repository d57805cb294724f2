"""Kinks, jumps and limits."""

import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import special
from support import EFFORT, near

import symgeom as sg
from symgeom.activation.cases import Case
from symgeom.activation.limits import bounded_effort
from symgeom.activation.pieces import decompose

a = sg.symbols.parameter("a")


def test_a_zero_without_a_formula_is_still_a_zero():
    with pytest.raises(sg.ReadingError, match=r"pole at x = -0\.739085$"):
        sg.derive("1/(cos(x) + x)")
    assert sg.derive("abs(cos(x) + x)/(cos(x) + x)").chi0(q=2) == near(1, rel=1e-12)
    assert sg.derive("cbrt(log(softplus(x)))").chi1(weight_var=1, q=1) == np.inf


def test_a_parameter_value_that_makes_a_complex_constant_is_no_case():
    laws = sg.derive("max(x, a) + acosh(abs(a))")
    assert laws.chi0(q=1, a=2) == near(laws.bind(a=2).chi0(q=1), rel=1e-12)


def test_a_limit_that_sympy_cannot_finish_is_refused():
    with pytest.raises(sg.UndefinedError, match="too hard to find"):
        sg.derive("Phi(0.5/x)^x")


def test_a_crossing_deep_in_a_tail_is_a_kink_and_not_a_jump():
    assert sg.derive("max(gelu(x - 0.3), 0.05*x + 2.5)").chi1(weight_var=1, q=1e-3) == near(0.0025, rel=1e-12)


def test_kinks_that_crowd_toward_a_point_are_refused():
    with pytest.raises(sg.ReadingError, match="at most 100 kinks"):
        sg.derive("elu(sin(1/x))")


def kinks(text):
    return [float(place) for place in decompose(sg.derive(text).activation.expr, Case()).breaks]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("max(x, sin(2*x))", [-0.9477471335169904, 0, 0.9477471335169904]),
        ("max(1e-20*x, sin(2e-20*x))", [-0.9477471335169904e20, 0, 0.9477471335169904e20]),
        ("abs(x - x^3/3 - tanh(x))", [0]),  # a zero of order 5
        ("abs(cosh(x - 1/3) - 1)", []),  # it only touches
        ("max(tanh(1000*x), erf(1000*x))", [0]),  # the tails cancel
        ("max(mish(x), silu(x))", [0]),  # and here their first terms too
        ("max(tanh(x), 2*sigmoid(2*x) - 1)", []),  # they are equal
        ("step(exp(-x) - exp(-x^2/2000))", [0, 2000]),
        ("max(gelu(x - 0.3), 0.05*x + 2.5)", [-50, 2.958350]),
        ("relu(exp(-1e12*(x - 3)^2) + x/100 - 0.5)", [3 - 0.8689e-6, 3 + 0.8689e-6, 50]),
    ],
)
def test_every_kink_is_found(text, expected):
    assert kinks(text) == near(expected, rel=1e-5 if "gelu" in text else 1e-10)


def test_many_kinks_of_a_wave_packet():
    assert sg.derive("relu(exp(-x^2/2)*cos(30*x) - 0.1)").chi0(q=1) == near(0.10405858412922, rel=1e-12)


@pytest.mark.parametrize("seed", range(12 * EFFORT))
def test_kinks_are_where_a_fine_grid_changes_sign(seed):
    rng = np.random.default_rng(seed)
    forms = {"tanh": np.tanh, "sin": np.sin, "atan": np.arctan, "erf": special.erf, "sigmoid": special.expit}
    terms = [(*rng.integers(1, 30, 2) / 10, rng.integers(-9, 10), name) for name in rng.choice(list(forms), 3)]
    grid = np.linspace(-100, 100, 400_000)
    values = sum(k * forms[name](rate * grid + shift) for k, rate, shift, name in terms) - grid**2 / 50 - 0.5
    text = " + ".join(f"{k}*{name}({rate}*x + {shift})" for k, rate, shift, name in terms)
    assert kinks(f"max({text}, x^2/50 + 0.5)") == near(grid[:-1][np.diff(np.sign(values)) != 0], abs=6e-4)


def test_the_root_of_a_tiny_function_keeps_its_digits():
    place = kinks("step(exp(-x^2) - 1e-90*exp(-x)*(2 + tanh(x)))")[1]
    assert place**2 - place + np.log(2 + np.tanh(place)) == near(90 * np.log(10), rel=1e-14)


def test_the_limit_on_effort_holds_under_a_tracer_and_in_a_thread():
    def traced():
        sys.settrace(lambda *_: None)
        sys.setprofile(lambda *_: None)
        bounded_effort("an endless sum", lambda: sum(map(lambda n: n, itertools.count())))  # noqa: C417

    with ThreadPoolExecutor(1) as pool, pytest.raises(sg.UndefinedError, match="too hard to find"):
        pool.submit(traced).result()


@pytest.mark.parametrize(
    "text",
    [
        "(x+a+b+d+f+g+h+k)^40",
        "1/(x^2+a^2+b^2+d^2+f^2+g^2)^20",
        "(x+tanh(x)+sin(x)+pi+erf(x))^30",
        "exp((x+a+b+d+f+g)^30)",
        "relu(x+a+b+d+f+g)^30",
        "*".join(f"(x+a{k})" for k in range(20)),
    ],
)
def test_a_formula_that_swells_is_refused(text):
    with pytest.raises(sg.ReadingError, match="terms when multiplied out"):
        sg.derive(text)
