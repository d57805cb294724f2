"""One number, a few, and a million take different routes. All must give the same values."""

import numpy as np
import pytest
from scipy import special
from support import EFFORT, gaussian_mean, near

import symgeom as sg
from symgeom import mpfunctions
from symgeom.numerics.float64 import one_value, single
from symgeom.numerics.float64.arrays import evaluate
from symgeom.numerics.float64.scalar import SCALARS, Scalar, Scalars

mp = mpfunctions.context(120)


@pytest.mark.parametrize("name", [name for name in vars(Scalars) if name[0] != "_" and name != "orthant"])
def test_a_scalar_holds_the_true_value(name):
    rng, checked = np.random.default_rng(0), 0
    for _ in range(200 * EFFORT):
        mids = [rng.uniform(-1, 1) * rng.choice([1e-9, 1, 1, 4, 30])]
        mids += [rng.uniform(-6, 6), rng.uniform(-1, 1)] if name == "Phi2" else []
        balls = [Scalar(float(mid), abs(float(mid)) * rng.choice([0, 1e-16, 1e-12])) for mid in mids]
        try:
            found = getattr(SCALARS, name)(*balls)
        except (ArithmeticError, ValueError):
            continue
        exact = getattr(mp, name)(*(mp.mpf(z.mid) + z.rad * int(rng.choice([-1, 1])) for z in balls))
        assert abs(exact - found.mid) <= found.rad * (1 + 1e-6) + (name == "Phi2") * 1e-110, mids
        checked += 1
    assert checked > 20


def test_scalar_arithmetic_holds_the_true_value():
    def formula(a, b, tenth):
        return (tenth - a * b) / (a + 3) ** 3 + 2 / b - b**2 * b**a + 2**a - b**tenth

    for a, b in np.random.default_rng(0).uniform(0.01, 4, (300, 2)).tolist():
        found = formula(Scalar(a, 1e-15), Scalar(b, 0.0), 0.1)
        assert abs(formula(mp.mpf(a) + 1e-15, mp.mpf(b), mp.mpf("0.1")) - found.mid) <= found.rad < 1e-9


@pytest.mark.parametrize("text", ["relu", "gelu", "elu", "hardswish", "tanh", "relu(x - 2)*sigmoid(x)", "x - tanh(x)"])
def test_numbers_agree_with_arrays(text):
    laws, rng = sg.derive(text), np.random.default_rng(0)
    q, c = 10 ** rng.uniform(-8, 8, 12), np.r_[1, -1, 0, 1 - 1e-9, rng.uniform(-1, 1, 8)]
    for formula in (laws.chi0, laws.chi1):
        singles = [formula(weight_var=2, q=each) for each in q.tolist()]
        assert singles == near(formula(weight_var=2, q=q), rel=1e-12, abs=1e-300)
    singles = [laws.kernel(q1=0.7, q2=1.9, c=each) for each in c.tolist()]
    assert singles == near(laws.kernel(q1=0.7, q2=1.9, c=c), abs=1e-12 * laws.chi0(q=1.9))


def test_a_value_does_not_depend_on_the_calls_before_it():
    chi0, variances = sg.derive("tanh(relu(x - 1))").chi0, [0.01, 0.011, 0.3, 3.99, 4.0, 500.0]
    forward = [chi0(q=q) for q in variances]
    one_value._kept_table.cache_clear(), one_value._kept_source.cache_clear(), single._band.cache_clear()
    chi0(q=np.geomspace(1e-3, 1e6, 999))
    assert [chi0(q=q) for q in reversed(variances)] == forward[::-1]


@pytest.mark.parametrize("count", [40, 30_000])
@pytest.mark.parametrize(
    ("text", "f", "kinks"),
    [
        ("tanh(x + m)^2", lambda u, m: np.tanh(u + m) ** 2, lambda m: ()),
        ("sigmoid(m*x)^3", lambda u, m: (1 + np.exp(-m * u)) ** -3, lambda m: ()),
        ("tanh(relu(x - m)) + 1", lambda u, m: np.tanh(max(u - m, 0)) + 1, lambda m: (m,)),
        ("atan(max(x, m, -1))^2", lambda u, m: np.arctan(max(u, m, -1)) ** 2, lambda m: (m, -1)),
        ("(x - tanh(m*x)/m)^2 + 1", lambda u, m: (u - np.tanh(m * u) / m) ** 2 + 1, lambda m: ()),
    ],
)
def test_a_parameter_for_each_point(text, f, kinks, count):
    rng = np.random.default_rng(0)
    m, q = rng.uniform(-3, 3, count), np.r_[0, rng.uniform(0.2, 3, count - 1)]
    expected = [f(0, m[0]), *(gaussian_mean(lambda u, i=i: f(u, m[i]), q[i], kinks(m[i])) for i in range(1, 10))]
    formula = sg.expect(text)
    assert formula(q=q, m=m)[:10] == near(expected, rel=1e-11)
    assert [formula(q=q[i], m=m[i]) for i in range(10)] == near(expected, rel=1e-11)


@pytest.mark.parametrize("bump", ["exp(-1e8*(x - m)^2)", "relu(1 - 1e4*abs(x - m))"])
def test_a_table_does_not_miss_a_ridge_in_a_parameter(bump):
    formula, m = sg.expect(f"sigmoid(x)^2*(1 + {bump})"), np.r_[0, 1e-4, np.linspace(-1, 1.3, 3000)]
    found = formula(q=1e-8, m=m)
    assert found[0] > 0.3 and found[:3] == near([formula(q=1e-8, m=each) for each in m[:3]], rel=1e-12)


def test_a_table_does_not_miss_a_spike_in_a_parameter_alone():
    formula, m = sg.expect("sigmoid(x + exp(-1e8*(m - 0.3)^2))^2"), np.r_[0.3, np.linspace(-1, 1, 3000)]
    expected = gaussian_mean(lambda u: (1 + np.exp(-u - 1)) ** -2, 1)
    assert [formula(q=1, m=m)[0], formula(q=1, m=0.3)] == near([expected] * 2, rel=1e-11)


def test_a_table_in_a_far_tail_keeps_its_digits():
    q, chi0 = np.geomspace(0.004, 1, 3000), sg.derive("tanh(relu(x - 2))").chi0
    assert chi0(q=q)[::500] == near([float(chi0.evalf(15, q=each)) for each in q[::500]], rel=1e-12)


def test_what_cannot_be_computed_is_nan_unless_strict():
    law = sg.derive("exp(x)*tanh(x)").kernel.compiled.law
    assert np.isnan(evaluate(law, False, q=[1, 1e4], c=0.5)).tolist() == [False, True]


def test_tensors():
    torch, chi0 = pytest.importorskip("torch"), sg.derive("relu").chi0
    assert chi0(q=torch.tensor([1, 3], dtype=torch.bfloat16)).tolist() == [0.5, 1.5]
    assert chi0(q=torch.ones(2, requires_grad=True)).tolist() == [0.5, 0.5]


def test_jax_arrays():
    jax, chi0 = pytest.importorskip("jax"), sg.derive("relu").chi0
    assert chi0(q=jax.numpy.array([1, 3], dtype=jax.numpy.bfloat16)).tolist() == [0.5, 1.5]
    with pytest.raises(sg.ArgumentError, match="JAX transformation"):
        jax.grad(lambda q: chi0(q=q))(1.0)


@pytest.mark.parametrize(
    ("text", "f", "kinks"),
    [
        ("exp(x)*tanh(x)", lambda u: np.exp(u) * np.tanh(u), ()),
        ("exp(x^2/8)*atan(x)", lambda u: np.exp(u * u / 8) * np.arctan(u), ()),
        ("exp(-1e6*sin(x - 1/2)^2)", lambda u: np.exp(-1e6 * np.sin(u - 0.5) ** 2), (0.49, 0.5, 0.51)),
    ],
)
def test_a_narrow_gaussian_is_right_where_wider_ones_overflow_diverge_or_are_too_busy(text, f, kinks):
    q = np.geomspace(0.02, 0.1, 9)
    exact = [gaussian_mean(lambda u: f(u) ** 2, each, kinks) for each in q]
    chi0 = sg.derive(text).chi0
    assert [*chi0(q=q), chi0(q=0.1)] == near([*exact, exact[-1]], rel=1e-9)


@pytest.mark.parametrize("text", ["tanh(30*x)", "atan(x)*(x > 1/2)"])
def test_a_grid_of_variances_at_a_small_angle(text):
    laws, q = sg.derive(text), np.geomspace(1, 1.5, 40)
    found = laws.kernel(q1=q[:, None], q2=q, c=1 - 1e-7)
    for i, k in [(3, 3), (30, 7)]:
        assert found[i, k] == near(float(laws.kernel.evalf(16, q1=q[i], q2=q[k], c=1 - 1e-7)), rel=1e-12)


def test_a_gate_of_an_exponential():
    exact = gaussian_mean(lambda u: (u * special.ndtr(np.exp(u) - 1)) ** 2, 1.5)
    assert sg.derive("x*Phi(exp(x) - 1)").chi0(q=1.5) == near(exact, rel=1e-10)
