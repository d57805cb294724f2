"""The accuracy promise in float64."""

import itertools
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import agrees, data, near

import symgeom as sg
from symgeom.numerics.float64.angles import slope_integral

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("row", data("hard"), ids=lambda row: f"{row['activation']}: {row['trap']}")
def test_hard_cases(row):
    assert agrees(
        sg.derive(row["activation"])[row["quantity"]](**row["at"]), row["value"], 10 if row["quantity"] == "xi" else 12
    )


@pytest.mark.parametrize(
    "text",
    [
        "log(1 + exp(x))",
        "x*tanh(exp(x))",
        "log(cosh(x))",
        "(e^x - e^-x)/(e^x + e^-x)",
        "x - tanh(x)",
        "tanh(1000*(x - 3))",
        "1/(1 + (1e6*(x - 3))^4)",
    ],
)
@pytest.mark.parametrize("q", [1e-8, 5.0, 1e8])
def test_naive_and_sharp_activations(text, q):
    laws = sg.derive(text)
    for formula in (laws.chi0, laws.chi1):
        assert formula(weight_var=1, q=q) == near(float(formula.evalf(15, weight_var=1, q=q)), rel=1e-12, abs=1e-300)


def test_a_narrow_distant_bump_is_not_missed():
    expected = np.sqrt(np.pi / 1e8) * np.exp(-9 / 2) / np.sqrt(2 * np.pi) * np.tanh(3)
    assert sg.expect("exp(-1e8*(x - 3)^2)*tanh(x)")(q=1) == near(expected, rel=1e-7)


@pytest.mark.parametrize("text", ["relu", "gelu", "elu", "hardtanh", "tanh", "max(x, tanh(x))"])
def test_many_points_agree_with_single_points(text):
    laws, count = sg.derive(text), 20_000
    q, c = RNG.uniform(0.5, 2, count), np.r_[-1, 1, 1 - 1e-12, RNG.uniform(-1, 1, count - 3)]
    for formula, at, absolute in [
        (laws.chi0, {"q": 10 ** RNG.uniform(-8, 8, count)}, 0),
        (laws.derivative_kernel, {"q1": 1.3, "q2": 0.7, "c": c}, 1e-12),
        (laws.psi, {"q": q, "c": c}, 1e-12),
        (laws.xi, {"weight_var": 1, "q": 1.5, "distance": 10 ** RNG.uniform(-30, 0.7, count)}, 0),
    ]:
        singles = [formula(**{name: np.broadcast_to(v, count)[i] for name, v in at.items()}) for i in range(12)]
        assert formula(**at)[:12] == near(singles, rel=formula.plan.tolerance, abs=absolute)


def test_scattered_variances_come_from_tables_in_bounded_memory():
    kernel, (q1, q2), c = sg.derive("tanh").kernel, RNG.uniform(0.5, 2, (2, 2 * 10**6)), RNG.uniform(-1, 1, 2 * 10**6)
    tracemalloc.start()
    values = kernel(q1=q1, q2=q2, c=c)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes + 150e6
    assert values[:10] == near(kernel(q1=q1[:10], q2=q2[:10], c=c[:10]), rel=0, abs=2e-13)


@pytest.mark.parametrize("text", ["sign", "tanh", "elu"])
def test_broadcasting(text):
    laws = sg.derive(text)
    assert laws.chi0(weight_var=[[1], [2]], bias_var=0, activity=[1, 2, 3]).shape == (2, 3)
    assert laws.kernel(q1=[], q2=1, c=0).shape == (0,)
    assert np.isnan(laws.chi2(weight_var=1, q=[1, np.nan])).tolist() == [False, True]
    assert np.isnan(laws.kernel(q1=1, q2=1, c=np.full(5000, np.nan))).all()
    assert laws.kernel(q1=0.3, q2=7, c=0.2) == laws.kernel(q1=7, q2=0.3, c=0.2)
    assert laws.chi0.lambdify()(q=2) == laws.chi0(q=2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"q1": -1, "q2": 1, "c": 0}, "q1 must not be negative"),
        ({"q1": 1, "q2": 1, "c": [0, 1.001]}, "c must lie"),
        ({"q1": 1, "q2": 1}, "missing argument: c"),
        ({"q1": 1, "q2": 1, "rho": 0}, "unknown argument rho"),
        ({"q1": [1, 2], "q2": [1, 2, 3], "c": 0}, "do not broadcast"),
        ({"q1": 1j, "q2": 1, "c": 0}, "q1 must be a real number"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(sg.ArgumentError, match=cause):
        sg.derive("relu").kernel(**arguments)


def test_zero_variance_is_the_limit_from_above():
    assert sg.derive("sign").chi0(q=0) == 1
    assert sg.derive("relu").chi1(weight_var=2, q=0) == 1
    assert sg.derive("sin(x)/x").chi0(q=0) == near(1, rel=1e-14)
    assert sg.derive("sign").derivative_kernel(q1=0, q2=1, c=0.5) == np.inf
    with pytest.raises(sg.UndefinedError, match="divides by a mean that is 0"):
        sg.derive("tanh").psi(weight_var=1, bias_var=0, activity=0, overlap=0.5)


def test_what_cannot_be_computed_is_an_error():
    with pytest.raises(sg.AccuracyError, match="beyond the range of float64"):
        sg.derive("exp(x)").chi0(q=1000)
    with pytest.raises(sg.AccuracyError, match="cannot be computed"):
        sg.derive("sin(x^3)").chi0(q=1e8)
    with pytest.raises(sg.UndefinedError, match="opposite signs"):
        sg.expect("x*exp(x^2)")(q=1)
    assert sg.expect("-exp(x^2)*sigmoid(x)")(q=1) == -np.inf


def test_threads_get_the_same_numbers():
    def work(q):
        laws = sg.derive("tanh(x - 0.123) + relu(x)")
        return laws.kernel(q1=q, q2=1, c=0.5), laws.chi0.evalf(10 + 5 * q, q=q)

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(work, [1, 2, 3, 4] * 2))
    assert together == [work(q) for q in (1, 2, 3, 4)] * 2


def test_a_table_does_not_miss_a_ridge_at_c_near_one():
    kernel, c = sg.derive("sin(x)*tanh(x + 1000)").kernel, np.r_[1, 1 - 1e-5, RNG.uniform(0, 1, 3000)]
    assert kernel(q1=2e4, q2=2e4, c=c)[:2] == near([0.5, 0.5 * np.exp(-0.2)], rel=1e-9)


@pytest.mark.parametrize("text", ["hardtanh", "relu6", "selu", "relu(x - 0.3) + abs(x + 0.3)"])
def test_a_closed_kernel_of_close_inputs_keeps_its_digits(text):
    laws, gaps = sg.derive(text), np.array([1e-4, 1e-8, 1e-13, 0])
    for formula, side, excess in itertools.product((laws.kernel, laws.derivative_kernel), (1, -1), (0, 1e-6)):
        at = {"q1": 1.3, "q2": 1.3 + excess}
        expected = [float(formula.evalf(17, **at, c=side * (1 - gap))) for gap in gaps]
        assert formula(**at, c=side * (1 - gaps)) == near(expected, abs=2e-14 * formula(**at, c=1))


def test_an_array_that_threads_share_equals_its_parts():
    rng, kernel = np.random.default_rng(0), sg.derive("gelu").kernel
    q1, c = rng.uniform(0.5, 2, (601, 1)), rng.uniform(-1, 1, (501, 601)).astype(np.float32).T
    c[0, 0], c[-1, -1] = np.nan, 1
    parts = [kernel(q1=q, q2=1.5, c=row) for q, row in zip(q1, c, strict=True)]
    np.testing.assert_allclose(kernel(q1=q1, q2=1.5, c=c), parts, atol=1e-14, rtol=0)


@pytest.mark.parametrize("width", [1, 1e-3, 1e-9])
@pytest.mark.parametrize("hint", ["finest", "peak"])
def test_an_integral_over_c_finds_a_narrow_peak_at_1(width, hint):
    """Of exp(−(1 − c)/width²), from cos θ."""
    theta, hints = np.array([1e-12, 1e-4, 0.3, 3]), {"finest": width, "peak": np.ones(4)}
    value, error = slope_integral(
        lambda _, t: (np.exp(-2 * (np.sin(t / 2) / width) ** 2), 0.0), theta, 1e-11, **{hint: hints[hint]}
    )
    assert value == near(-(width**2) * np.expm1(-2 * (np.sin(theta / 2) / width) ** 2), rel=1e-11)
    assert (error <= 1e-10 * value).all()
