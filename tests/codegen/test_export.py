"""Exported modules, in the real frameworks where those are installed."""

import ast
import collections
import subprocess
import sys

import numpy as np
import pytest
from support import agrees, near, run_module

import symgeom as sg
from symgeom.activation.reading.catalogue import NAMES
from symgeom.arguments import Kind
from symgeom.networks.simulation.neuron import neuron

LAYER = {"weight_var": 1.5, "bias_var": 0.1, "activity": 0.8}
POINTS = {
    Kind.ONE_POINT: LAYER,
    Kind.OVERLAP: LAYER | {"overlap": 0.3},
    Kind.DISTANCE: LAYER | {"distance": 1e-7},
    Kind.TWO_POINTS: {"q1": 0.02, "q2": 300.0, "c": -0.4},
}
ALLOWED = {"numpy": {"numpy", "scipy"}, "mpmath": {"mpmath"}}


@pytest.fixture
def jax():
    module = pytest.importorskip("jax")
    module.config.update("jax_enable_x64", True)
    return module


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("target", ALLOWED)
def test_modules_stand_alone(target, tmp_path):
    source = sg.derive("mish").code(target)
    (tmp_path / "laws.py").write_text(source, encoding="utf-8")
    tree = ast.parse(source)
    imported = {
        (node.module if isinstance(node, ast.ImportFrom) else node.names[0].name).split(".")[0]
        for node in ast.walk(tree)
        if isinstance(node, ast.Import | ast.ImportFrom)
    }
    assert imported - sys.stdlib_module_names == ALLOWED[target]
    # The embedded files share one namespace.
    targets = [n for node in tree.body if isinstance(node, ast.Assign) for t in node.targets for n in ast.walk(t)]
    names = [node.name for node in tree.body if hasattr(node, "name")] + [
        n.id for n in targets if isinstance(n, ast.Name)
    ]
    assert [name for name, count in collections.Counter(names).items() if count > 1] == []
    result = subprocess.run(
        [sys.executable, "-c", "import laws; print(laws.chi0(q=2))"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    assert float(result.stdout) == near(sg.derive("mish").chi0(q=2), rel=1e-14)


@pytest.mark.parametrize("text", ["elu", "lambda*tanh(x) + max(x, np*x)"])
def test_numpy_and_mpmath_modules_keep_the_promise(text):
    laws = sg.derive(text)
    values = {"lambda_": 0.5, "np": 0.25} if laws.parameters else {}
    floats, precise = run_module(laws.code("numpy")), run_module(laws.code("mpmath"))
    for formula in laws:
        at = POINTS[formula.kind] | values
        assert floats[formula.name](**at) == formula(**at)
        assert agrees(precise[formula.name](12, **at), formula(**at), 10)


def check_values(laws, module, **values):
    for formula in laws:
        at = POINTS[formula.kind] | values
        assert float(module[formula.name](**at)) == near(formula(**at), rel=1e-9), formula.name
        assert "from 0.001 to 1000" in module[formula.name].__doc__
    assert np.isnan(float(module["chi0"](q=1e4, **values))) and np.isnan(
        float(module["kernel"](q1=1, q2=1, c=2, **values))
    )


@pytest.mark.parametrize(("text", "values"), [("relu", {}), ("elu", {}), ("x*sigmoid(beta*x)", {"beta": 1.3})])
def test_torch(torch, text, values):
    laws = sg.derive(text)
    module = run_module(laws.code("torch"))
    check_values(laws, module, **values)
    at = {"q1": [1.0, 2, 0.5, 1], "q2": [1.0, 2, 3, 1], "c": [1, 0, -0.7, -1.0]} | {
        k: [v] * 4 for k, v in values.items()
    }
    tensors = {name: torch.tensor(value, dtype=torch.float64, requires_grad=True) for name, value in at.items()}
    module["kernel"](**tensors).sum().backward()
    for name, tensor in tensors.items():
        assert tensor.grad.numpy() == near(laws.kernel.diff(name)(**at), abs=1e-6), name
    batched = torch.vmap(lambda q: module["chi0"](q=q, **values))(tensors["q1"].detach())
    assert batched.numpy() == near(laws.chi0(q=at["q1"], **values), rel=1e-12)
    with pytest.raises(TypeError, match="float64"):
        module["chi0"](q=torch.ones(1), **values)


@pytest.mark.parametrize("text", ["gelu", "hardtanh"])
def test_jax(jax, text):
    laws = sg.derive(text)
    module = run_module(laws.code("jax"))
    check_values(laws, {formula.name: _jitted(jax, module[formula.name]) for formula in laws})
    c = np.array([-1, 0, 0.6, 1, 1 + 1e-15])
    slopes = jax.jit(jax.vmap(jax.grad(lambda c: module["kernel"](q1=2.0, q2=2.0, c=c))))(c)
    assert slopes == near(2 * laws.derivative_kernel(q1=2, q2=2, c=c), abs=1e-6)
    at_zero = jax.jit(jax.grad(lambda d: module["xi"](**LAYER, distance=d)))(0.0)
    assert at_zero == near(laws.chi1(**LAYER), rel=1e-6)


def _jitted(jax, function):
    jitted = jax.jit(function)
    jitted.__doc__ = function.__doc__
    return jitted


def test_the_catalogue_agrees_with_the_frameworks(jax, torch):
    x = np.linspace(-7, 7, 100)
    t, functional = torch.tensor(x), torch.nn.functional
    theirs = {
        "exponential": torch.exp(t),
        "gelu_tanh": jax.nn.gelu(x),
        "log_sigmoid": functional.logsigmoid(t),
        "normal_cdf": torch.special.ndtr(t),
        "prelu": torch.nn.PReLU().double()(t).detach(),
        "quick_gelu": t * torch.sigmoid(1.702 * t),
        "relu2": torch.relu(t) ** 2,
        "snake": t + torch.sin(t) ** 2,
        "star_relu": 0.8944 * torch.relu(t) ** 2 - 0.4472,
        "step": torch.heaviside(t, t),
        "threshold": functional.threshold(t, 1, 0),
        "xielu": 0.5 * t + 0.8 * torch.where(t > 0, t * t, torch.expm1(t) - t),
    }
    for name in (name for name in NAMES if not sg.derive(name).activation.is_gated):
        if name not in theirs:
            function = getattr(functional, name, None) or getattr(torch, name, None)
            theirs[name] = function(t) if function else getattr(jax.nn, name)(x)
        assert neuron(sg.derive(name).activation)(0, x) == near(np.asarray(theirs[name]), rel=1e-12, abs=1e-14), name
