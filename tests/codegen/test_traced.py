"""Exported JAX and PyTorch modules, in the real frameworks, against `evalf`."""

import itertools
import re
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import EFFORT, ROOT, mp, near, run_module

import symgeom as sg

STEP = mp.mpf(10) ** -8


class Jax:
    def __init__(self, bits):
        self.jax, self.bits = pytest.importorskip("jax"), bits
        self.target, self.array = "jax", lambda value: self.jax.numpy.asarray(np.asarray(value, f"float{bits}"))
        self.grad, self.hessian, self.vmap = self.jax.grad, self.jax.hessian, self.jax.vmap
        self.forward, self.reverse, self.compile = self.jax.jacfwd, self.jax.jacrev, self.jax.jit


class Torch:
    def __init__(self, bits):
        torch, self.bits = pytest.importorskip("torch"), bits
        self.target, self.array = "torch", lambda value: torch.tensor(np.asarray(value, f"float{bits}"))
        self.grad, self.hessian, self.vmap = torch.func.grad, torch.func.hessian, torch.func.vmap
        self.forward, self.reverse = torch.func.jacfwd, torch.func.jacrev
        self.compile = lambda function: function


@pytest.fixture(params=["jax 32", "jax 64", "torch 32", "torch 64"])
def xp(request):
    """In float32, JAX has its 64-bit numbers off."""
    name, bits = request.param.split()
    if name == "torch":
        yield Torch(int(bits))
    else:
        framework = Jax(int(bits))
        with framework.jax.enable_x64(bits == "64"):
            yield framework


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@cache
def exported(text, name, target):
    return run_module(sg.derive(text)[name].code(target))[name]


@cache
def differences(text, name, **at):
    """Value, gradient and Hessian, from values of `evalf` alone."""

    @cache
    def value(*steps):
        moved = {key: str(mp.mpf(x) * (1 + step * STEP)) for (key, x), step in zip(at.items(), steps, strict=True)}
        return mp.mpf(sg.derive(text)[name].evalf(28, **moved))

    units, widths = np.eye(len(at), dtype=int), [2 * STEP * x for x in at.values()]
    gradient = [(value(*e) - value(*-e)) / width for e, width in zip(units, widths, strict=True)]
    hessian = [
        (value(*e + f) - value(*e - f) - value(*f - e) + value(*-e - f)) / (a * b)
        for (e, a), (f, b) in itertools.product(zip(units, widths, strict=True), repeat=2)
    ]
    return float(value(*0 * units[0])), np.array(gradient, float), np.array(hessian, float).reshape(len(at), -1)


def check(xp, text, name, **at):
    """Derivatives are measured against the value over the arguments, since they may vanish."""
    at = {key: float(xp.array(value)) for key, value in at.items()}
    function, point = exported(text, name, xp.target), np.array(list(at.values()))

    def f(v):
        return function(**dict(zip(at, v, strict=True)))

    found = xp.compile(lambda v: (f(v), xp.grad(f)(v), xp.hessian(f)(v)))(xp.array(point))
    assert {np.asarray(part).dtype.name for part in found} == {f"float{xp.bits}"}
    expected, tolerance = differences(text, name, **at), 1e-9 if xp.bits == 64 else 1e-5
    for part, right, unit in zip(found, expected, (1, point, np.outer(point, point)), strict=True):
        assert np.asarray(part) * unit == near(right * unit, rel=tolerance, abs=tolerance * abs(expected[0]))


@pytest.mark.parametrize(
    ("text", "name", "at"),
    [
        ("relu", "kernel", {"q1": 1e-8, "q2": 1e8, "c": -0.4}),
        ("relu", "xi", {"weight_var": 1.5, "bias_var": 0.1, "activity": 0.8, "distance": 1e-14}),
        ("step", "psi", {"weight_var": 1.5, "bias_var": 0.1, "activity": 0.8, "overlap": 0.3}),
        ("max(x, a*x)", "chi1", {"weight_var": 2, "q": 0.7, "a": 1}),
        ("x*sigmoid(beta*x)", "chi0", {"q": 1e4, "beta": 1.3}),
    ],
)
def test_values_and_derivatives(xp, text, name, at):
    check(xp, text, name, **at)


@pytest.mark.parametrize(
    ("text", "name", "at"),
    [
        ("sign", "xi", {"weight_var": 1.5, "q": 2, "distance": 1e-20}),
        ("elu", "chi0", {"q": 1e-8}),
        ("erf", "derivative_kernel", {"q1": 1e8, "q2": 1e-3, "c": 0.9}),
        ("where(x > a, x, 0)", "chi0", {"q": 0.6, "a": 0.9}),
        ("Q*x + C*abs(x)", "chi0", {"q": 0.6, "Q": 0.9, "C": 2}),
    ],
)
def test_hard_points(text, name, at):
    check(Torch(64), text, name, **at)


@pytest.mark.parametrize(
    ("text", "name", "q", "c"),
    [
        ("tanh", "derivative_kernel", 1e8, 0.4),
        ("tanh", "psi", 1e-4, 0.5),
        ("relu(tanh(x))", "derivative_kernel", 1.3, 0.07),
        ("relu(tanh(x) - 0.5)", "xi", 1.1, 1 - 2**-34),
    ],
)
def test_derivatives_that_are_far_smaller_than_their_integrands(torch, text, name, q, c):
    """The last one's second derivative in q has no digits left in float64."""
    function, law = exported(text, name, "torch"), sg.derive(text)[name]
    found = torch.func.hessian(lambda v: function(q=v[0], c=v[1]))(torch.tensor([q, c], dtype=torch.float64))
    assert found[1, 1].item() == near(float(law.diff("c", 2).evalf(12, q=q, c=c)), rel=1e-9)
    assert found[0, 0].isnan() == (name == "xi")


def test_the_slope_of_a_kinked_ntk(torch):
    text, rng = "relu(tanh(x) - 0.5)", np.random.default_rng(0)
    q1, c = (torch.tensor(np.append(1.5, rng.uniform(*span, 40)), requires_grad=True) for span in ((1, 2), (-1, 1)))
    c.data[0] = 1
    exported(text, "derivative_kernel", "torch")(q1=q1, q2=1.5, c=c).sum().backward()
    assert c.grad[0] == np.inf and c.grad[1:].isfinite().all() and q1.grad[1:].isfinite().all()
    for name, tensor in (("q1", q1), ("c", c)):
        right = sg.derive(text).derivative_kernel.diff(name).evalf(12, q1=q1[1].item(), q2=1.5, c=c[1].item())
        assert tensor.grad[1].item() == near(float(right), rel=1e-9)


@settings(max_examples=4 * EFFORT, deadline=None, derandomize=True)
@given(
    st.sampled_from(["tanh", "relu", "softplus", "erf", "hardtanh", "sin"]),
    st.sampled_from(["x", "x^2/5", "|x|"]),
    st.floats(0.2, 3),
    st.floats(-4, 2),
)
def test_random_activations(outer, other, a, exponent):
    check(Torch(64), f"{outer}(1.3*x - 0.2) + a*{other}", "chi0", q=10**exponent, a=a)


def test_slopes_at_the_ends_of_c(xp):
    kernel, c = exported("relu", "kernel", xp.target), xp.array([-1, 1, 1 + 1e-15 if xp.bits == 64 else 1 + 2e-7])
    assert np.asarray(xp.vmap(xp.grad(lambda c: kernel(q=2.0, c=c)))(c)) == near([0, 1, 1], abs=1e-7)
    for outer, inner in itertools.product((xp.forward, xp.reverse), repeat=2):
        hessian = xp.compile(outer(inner(lambda v: kernel(q1=v[0], q2=4.0, c=v[1]))))(xp.array([1, 1]))
        assert np.asarray(hessian) == near(np.array([[-0.25, 0.5], [0.5, np.inf]]), rel=1e-6)
    psi = exported("step", "psi", xp.target)
    slope = xp.grad(lambda a, b, overlap: psi(weight_var=1.3, bias_var=b, activity=a, overlap=overlap))
    # The slope in c is infinite, but c does not move.
    assert slope(xp.array(2.4), 0.3, 1.0) == 0 and slope(xp.array(2.4), 0.0, -1.0) == 0


def test_a_kernel_matrix_without_a_closed_form(xp):
    kernel, laws = exported("tanh", "kernel", xp.target), sg.derive("tanh")
    q = np.asarray(xp.array([0, 0.5, 2, -1, np.nan]))
    c = np.asarray(xp.array(np.cos(np.subtract.outer(range(5), range(5)))))
    rows = xp.vmap(lambda q1, c: xp.vmap(lambda q2, c: kernel(q1=q1, q2=q2, c=c))(xp.array(q), c))
    found = np.asarray(xp.compile(rows)(xp.array(q), xp.array(c)))
    assert np.isnan(found[3:]).all() and np.isnan(found[:, 3:]).all() and (found[0, :3] == 0).all()
    for i, k in ((1, 2), (2, 2)):
        right = float(laws.kernel.evalf(12, q1=float(q[i]), q2=float(q[k]), c=float(c[i, k])))
        assert found[i, k] == near(right, rel=1e-11 if xp.bits == 64 else 1e-6)


@pytest.mark.parametrize(
    ("formula", "at"),
    [
        (lambda: sg.derive("tanh").formula("3*E[phi'(u)^4]/E[phi'(u)^2]^2 - 1"), {"q": 0.7}),
        (lambda: sg.derive("silu(x1)*x2").chi1, {"weight_var": 1.2, "bias_var": 0.1, "activity": 0.9}),
        (lambda: sg.derive("tanh").chi0.subs(q=2 * sg.derive("softplus").chi0), {"q": 0.7}),
        (lambda: sg.expect("relu(u + m)"), {"q": 0.7, "m": -0.4}),
        (
            lambda: sg.Residual(sg.RMSNorm(), sg.Dense("w", 0.1), "relu", sg.Dense(0.2)).laws.psi,
            {"activity": 0.7, "overlap": 0.3, "w": 1.7},
        ),
    ],
)
def test_any_formula(torch, formula, at):
    formula = formula()
    tensors = {name: torch.tensor(value, dtype=torch.float64, requires_grad=True) for name, value in at.items()}
    value = run_module(formula.code("torch", name="f"))["f"](**tensors)
    value.backward()
    assert value.item() == near(float(formula.evalf(12, **at)), rel=1e-10)
    for name, tensor in tensors.items():
        assert tensor.grad.item() == near(float(formula.diff(name).evalf(12, **at)), rel=1e-9)


@pytest.mark.parametrize("text", ["relu", "tanh"])
def test_torch_compiles_and_keeps_the_device(torch, text):
    kernel, q = exported(text, "kernel", "torch"), torch.tensor([0.5, 2.0], requires_grad=True)

    def loss(q):
        return kernel(q1=q[:, None], q2=q, c=0.3).sum()

    [found] = torch.autograd.grad(torch.compile(loss, backend="aot_eager", fullgraph=True)(q), q)
    right = sg.derive(text).kernel.diff("q1")(q1=[[0.5], [2]], q2=[0.5, 2], c=0.3).sum(axis=1)
    assert found.numpy() == near(2 * right, rel=1e-6)
    assert torch.compile(kernel, backend="aot_eager", fullgraph=True)(q=q, c=0.3).equal(kernel(q=q, c=0.3))
    away = q.detach().to("meta").requires_grad_()
    value = kernel(q1=away, q2=torch.tensor(1.0), c=0.3)
    [slope] = torch.autograd.grad(value.sum(), away)
    assert (value.device.type, slope.device.type, value.dtype, value.shape) == ("meta", "meta", torch.float32, (2,))


def test_what_cannot_be_right_is_nan_or_an_error(torch):
    chi0, q = exported("relu", "chi0", "torch"), torch.tensor([1e-8, 1e8, 0, -1, 1e200, np.inf], dtype=torch.float64)
    assert chi0(q=q)[:3].tolist() == [5e-9, 5e7, 0] and chi0(q=q)[3:].isnan().all()
    snake = exported("x + sin(a*x)^2/a", "kernel", "torch")(q=1, c=0.5, a=[0, 1e-8])
    assert snake[0].isnan() and snake[1].item() == near(0.5, rel=1e-12)
    with pytest.raises(ValueError, match="takes"):
        chi0(q=1, activity=1)
    with pytest.raises(NotImplementedError, match="second"):
        torch.func.grad(torch.func.grad(torch.func.grad(lambda q: chi0(q=q))))(q[0])
    with pytest.raises(TypeError, match="real"):
        chi0(q=1j * q)


def test_types(torch):
    chi1, q = exported("relu", "chi1", "torch"), torch.tensor([1e-8, 1e8])
    assert chi1(weight_var=torch.tensor(2, dtype=torch.float64), q=q).dtype == torch.float32
    assert exported("erf", "chi0", "torch")(q=q).tolist() == near(sg.derive("erf").chi0(q=q), rel=1e-6)
    assert run_module(sg.derive("relu").chi0.subs(q=3).code("torch", name="f"))["f"]() == 1.5


def test_the_manual_s_training_step(torch):
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/export.md").read_text(encoding="utf-8"), re.S)
    laws = SimpleNamespace(**{name: exported("relu", name, "torch") for name in ("kernel", "derivative_kernel")})
    exec(example.replace("import relu_laws", ""), found := {"relu_laws": laws})
    right = sg.Serial(sg.Dense(2), "relu", sg.Dense(1)).gram(found["X"]).ntk
    assert found["ntk"].detach().numpy() == near(right, abs=1e-5) and found["X"].grad.isfinite().all()


def test_what_is_put_in_for_c_must_stay_in_range(torch):
    law = sg.derive("erf").kernel
    f = run_module(law.subs(c=2 * sg.symbols.c).code("torch", name="f"))["f"]
    c = torch.tensor([0.2, 0.6], dtype=torch.float64, requires_grad=True)
    (found := f(q=1, c=c)).sum().backward()
    assert found.tolist() == near([law(q=1, c=0.4), np.nan], rel=1e-9, nan_ok=True)
    assert c.grad.tolist() == near([2 * law.diff("c")(q=1, c=0.4), np.nan], rel=1e-9, nan_ok=True)


def test_an_argument_that_was_put_in_is_left_out(xp):
    law = sg.derive("erf").kernel
    f = run_module(law.subs(q1=2).code(xp.target, name="f"))["f"]
    slope = xp.grad(lambda q: f(q2=q, c=0.5))(xp.array(3))
    assert float(slope) == near(law.diff("q2")(q1=2, q2=3, c=0.5), rel=1e-5)


@pytest.mark.parametrize(("text", "given"), [("relu", {}), ("max(x, a*x)", {"a": 0.5})])
def test_an_infinite_law_has_no_slope(xp, text, given):
    chi2 = exported(text, "chi2", xp.target)
    assert np.isnan(float(xp.grad(lambda w: chi2(q=1, weight_var=w, **given))(xp.array(2))))


def test_an_infinite_slope_from_a_kink_away_from_zero(xp):
    slopes = exported("hardtanh", "derivative_kernel", xp.target)
    assert [float(xp.grad(lambda c: slopes(q=4, c=c))(xp.array(end))) for end in (1, -1)] == [np.inf, -np.inf]
