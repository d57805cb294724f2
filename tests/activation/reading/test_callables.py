"""Functions of PyTorch, JAX and NumPy arrays."""

import functools
import math

import numpy as np
import pytest
import sympy as sp
from dialects import POINTS, values_of
from scipy import special, stats
from support import near

import symgeom as sg
from symgeom.activation.reading import agreement, frameworks, names
from symgeom.activation.reading.constants import recognised
from symgeom.activation.reading.reader import read
from symgeom.special import plain_numbers


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


def assert_reads(function, typed):
    agreement.common(read(typed).expr, read(function).expr)


def assert_refused(function, cause):
    with pytest.raises(sg.ReadingError, match=cause):
        read(function)


def test_each_layer_of_pytorch_is_its_catalogue_entry(torch):
    layers = [name for name in names.definitions(frameworks.TABLES["torch.nn"]) if name[0].isupper()]
    for name in layers:
        module = torch.nn.Threshold(1, 0) if name == "Threshold" else getattr(torch.nn, name)().eval()
        assert read(module) == read(name)
    assert sg.derive(torch.nn.GELU).kernel.expr == sg.derive("gelu").kernel.expr


def test_a_module_with_learnt_parameters_is_read_as_it_stands_and_left_alone(torch):
    class Snake(torch.nn.Module):
        def __init__(self, channels=1):
            super().__init__()
            self.a = torch.nn.Parameter(torch.full((1, channels, 1), 0.2))
            self.c = torch.nn.Parameter(torch.tensor([0.23847362, 0.5]))

        def forward(self, x):
            return self.c[0] * x + (1 / self.a) * torch.sin(self.a * x).pow_(2)

    module, state = Snake(), torch.get_rng_state()
    assert read(module).expr == read(f"{module.c[0].item()!r}*x + 5*sin(x/5)^2").expr
    assert module.a.dtype == torch.get_default_dtype() == torch.float32 and torch.equal(state, torch.get_rng_state())
    assert_refused(Snake(3), "each channel")


def test_pytorch_functions(torch):
    class Swish(torch.autograd.Function):
        @staticmethod
        def forward(ctx, value):
            ctx.save_for_backward(value)
            return value * torch.sigmoid(value)

    def masked(x):
        y = torch.empty_like(x)
        y[x > 0], y[x <= 0] = x[x > 0], x[x <= 0].exp() - 1
        return y

    functional, prelu = torch.nn.functional, torch.nn.PReLU(init=0.2)
    assert read(masked).expr.count(sp.Heaviside) == 1
    assert_reads(masked, "elu")
    assert_reads(Swish, "silu")
    assert_reads(Swish.apply, "silu")
    assert_reads(lambda x: prelu(x), "leaky_relu(x, 0.2)")
    assert_reads(lambda x: x * functional.relu(x, inplace=True), "relu2")
    assert_reads(lambda x: (x.float() * x.float().sigmoid()).to(x.dtype), "silu")
    assert_reads(lambda x: torch.log(1 - torch.sigmoid(x)), "-softplus(x)")
    assert_reads(torch.nn.Sequential(torch.nn.Dropout().eval(), torch.nn.CELU(0.3)), "celu(x, 0.3)")
    assert_reads(lambda a, b: functional.gelu(a) * b, "gelu(x1)*x2")
    assert sg.derive(lambda x: x * 0.5 * (1 + torch.erf(x / math.sqrt(2)))).chi0.expr == sg.derive("gelu").chi0.expr


def test_terms_that_lie_along_an_axis_of_their_own(torch):
    above, knots = torch.tensor([1.25, 0.5, 0.1], dtype=torch.float64), torch.tensor([-1.0, 0.0, 2.0])

    def rational(x):
        powers = torch.stack([x**2, x, torch.ones_like(x)], -1)
        return powers @ above / (1 + powers[..., 0])

    assert_reads(rational, "(1.25*x^2 + x/2 + 0.1)/(1 + x^2)")
    assert_reads(lambda x: (above * (x[..., None] - knots).relu()).sum(-1), "1.25*(x + 1)_+ + x_+/2 + (x - 2)_+/10")
    assert_reads(lambda x: torch.stack([x, 0.1 * x]).max(0).values, "leaky_relu(x, 0.1)")
    assert_refused(lambda x: x + 1e-12 * x.sum(-1, keepdim=True), "mixes several neurons")


def test_a_mask_that_no_sampled_point_meets(torch):
    def capped(x):
        y = x.clone()
        y[x > 1e6] = 2 * x[x > 1e6]
        return y

    assert read(capped).expr == read("where(x > 1e6, 2*x, x)").expr


def test_what_is_no_fixed_function_of_one_number(torch):
    nn = torch.nn
    assert_refused(nn.Softmax(-1), "mixes several neurons")
    assert_refused(lambda x: x - x.mean(), "mixes several neurons")
    assert_refused(nn.Dropout(0.1), "random")
    assert_refused(nn.RReLU(), "random")
    assert_refused(nn.PReLU(4), "each channel")
    assert_refused(nn.GLU(), "two arguments")
    assert_refused(lambda x: x / x.shape[-1], "shape")
    assert_refused(torch.lgamma, "operation lgamma")
    assert_refused(nn.Threshold, "pass an instance")


def test_jax_terms_along_an_axis_of_their_own(jax):
    jnp = jax.numpy
    above, knots = jnp.array([1.25, 0.5, 0.1]), jnp.array([-1.0, 0.0, 2.0])
    assert_reads(lambda x: jnp.polyval(above, x), "1.25*x^2 + x/2 + 0.1")
    assert_reads(lambda x: jnp.stack([x**2, x, jnp.ones_like(x)], -1) @ above, "1.25*x^2 + x/2 + 0.1")
    assert_reads(lambda x: (above * jax.nn.relu(x[..., None] - knots)).sum(-1), "1.25*(x + 1)_+ + x_+/2 + (x - 2)_+/10")
    assert_refused(lambda x: x + 1e-12 * jnp.sum(x, -1, keepdims=True), "mixes several neurons")
    assert_refused(lambda x: jnp.interp(x, knots, above), "operation scan")


def test_numpy_functions_of_a_table():
    assert_reads(lambda x: np.polyval([2, 0, 1], x) / (1 + x**2), "(2*x^2 + 1)/(1 + x^2)")
    assert_reads(lambda x: np.interp(x, [-1, 0, 2], [0, 1, 0.5]), "clip(x + 1, 0, 1) - clip(x, 0, 2)/4")
    assert_refused(lambda x: np.digitize(x, [0, 1]) / 2, "operation digitize")


def test_jax_functions(jax):
    @jax.custom_vjp
    def straight_through(x):
        return jax.numpy.sign(x)

    straight_through.defvjp(lambda x: (jax.numpy.sign(x), None), lambda _, gradient: (gradient,))
    weights = jax.numpy.array([0.3, 0.7])
    for name in ("relu", "elu", "selu", "softplus", "mish", "log_sigmoid", "squareplus"):
        assert read(getattr(jax.nn, name)) == read(name)
    assert_reads(jax.nn.gelu, "gelu_tanh")
    assert_reads(straight_through, "sign")
    assert_reads(lambda x: weights[0] * jax.nn.hard_swish(x) + weights[1], "0.3*hardswish(x) + 0.7")
    assert_refused(jax.nn.softmax, "mixes several neurons")
    assert sg.derive(functools.partial(jax.nn.gelu, approximate=False)).chi0.expr == sg.derive("gelu").chi0.expr
    assert not jax.config.jax_enable_x64


def in_parts(x):
    y = np.empty_like(x)
    y[x < 0], y[x >= 0] = np.exp(x[x < 0]) - 1, x[x >= 0]
    y *= 2
    return y


@pytest.mark.parametrize(
    ("function", "typed"),
    [
        (np.tanh, "tanh"),
        (special.expit, "sigmoid"),
        (in_parts, "2*elu(x)"),
        (lambda x: np.log(1 + np.exp(x)), "softplus"),
        (lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))), "softplus"),
        (
            lambda x: np.piecewise(x, [x < 1, x < 0], [np.sin, 0, lambda t: t]),
            "where(x < 0, 0, where(x < 1, sin(x), x))",
        ),
        (lambda x: np.select([x < 0, x < 1], [0, x], 1), "clip(x, 0, 1)"),
        (lambda x: np.maximum(np.asarray(x), 0), "relu"),
        (lambda x: np.maximum(np.asarray(x, dtype=float), 0), "relu"),
        (lambda x: x * stats.norm.cdf(x) + in_parts(np.array(x)), "gelu(x) + 2*elu(x)"),
        (lambda x: x * math.erf(x / math.sqrt(2)), "x*erf(x/sqrt(2))"),
        (math.tanh, "tanh"),
        (lambda x: math.log(1 + math.exp(x)), "softplus"),
        (sp.erf, "erf"),
        (sp.Lambda(sp.symbols("s t"), sp.sympify("tanh(s)*t")), "tanh(x1)*x2"),
        (lambda x: x if x > 0 else 0.1 * x, "leaky_relu(x, 0.1)"),
        (np.vectorize(lambda x: max(0.0, min(x, 6.0))), "relu6"),
        (lambda x: sp.Max(x, 0.1 * x), "leaky_relu(x, 0.1)"),
        (lambda x: sp.Symbol("a") * x, "a*x"),
        (lambda gate, up: np.tanh(gate) * up, "tanh(x1)*x2"),
    ],
)
def test_numpy_and_python_functions(function, typed):
    assert_reads(function, typed)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x - np.mean(x), "mixes several neurons"),
        (lambda x: x * np.random.default_rng().random(), "random"),
        (lambda x: x * np.arange(x.shape[-1]), "each channel"),
        (np.floor, "infinitely many jumps"),
        (special.gamma, "operation gamma"),
        (lambda x, alpha: alpha * x, "alpha has no value"),
        (lambda x: np.sqrt(x) * np.sqrt(x), "gives nan"),
        (lambda x: np.tanh(x) if isinstance(x, np.ndarray) else x, "its trace x gives"),
    ],
)
def test_refused_numpy_functions(function, cause):
    assert_refused(function, cause)


def test_constants_are_recognised_and_others_kept():
    for exact in (1 / sp.sqrt(2), sp.sqrt(2 / sp.pi), sp.Rational(1, 5), sp.Rational(-1, 3), sp.log(2), sp.sqrt(3)):
        assert recognised(float(exact)) == recognised(float(np.float32(exact))) == exact
    for value in np.random.default_rng(0).normal(size=100).tolist():
        assert plain_numbers(recognised(value)) == sp.Rational(repr(value))
    assert values_of(read(lambda x: 0.2000001 * x).expr) == near(0.2000001 * np.array(POINTS), rel=1e-15)
