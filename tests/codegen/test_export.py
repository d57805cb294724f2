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


@pytest.mark.parametrize("text", ["relu6", "relu(-x - 1)", "relu(tanh(x))"])
def test_an_mpmath_module_knows_where_supports_do_not_meet(text):
    module = run_module(sg.derive(text).code("mpmath"))
    assert module["kernel"](q1=1, q2=2, c=-1) == module["derivative_kernel"](q=1, c=-1) == 0
    assert module["kernel"](15, q1=1, q2=2, c=1) > 0


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("derivative_kernel/arccos(-c)", 1 / (2 * np.pi)),
        ("derivative_kernel/sqrt(1 + c)", 1 / (np.pi * np.sqrt(2))),
        ("derivative_kernel*E[phi''(u)*phi''(v)]", 1 / (4 * np.pi**2)),
    ],
)
def test_a_factor_of_zero_does_not_hide_an_infinite_one(text, limit):
    formula = sg.derive("relu").formula(text)
    assert formula(q=1, c=-1) == near(limit, rel=1e-12)
    for evaluate in (
        formula.evalf,
        *(run_module(formula.code(target, name="f"))["f"] for target in ("numpy", "mpmath")),
    ):
        try:
            assert float(evaluate(q=1, c=-1)) == near(limit, rel=1e-12)
        except ValueError as error:
            assert "cannot be" in str(error)


def test_a_module_holds_only_what_it_needs():
    relu = sg.derive("relu")
    assert relu.code("jax").count("\n") < 300 and relu.code("numpy").count("\n") < 600
    assert "scipy import" not in relu.code("numpy") and "numpy" not in relu.code("torch")
    source = sg.derive("elu").code("numpy")
    assert (
        source.index("def _kernel_closed")
        < source.index("def kernel")
        < source.index("xp.mean")
        < source.index("\nclass")
    )
    assert "def correlate" in source and "def correlate" not in sg.derive("tanh").chi1.code("numpy")


@pytest.mark.parametrize("text", ["relu", "sign", "leaky_relu", "abs"])
def test_a_short_numpy_module_keeps_the_promise(text):
    laws = sg.derive(text)
    module, rng = run_module(laws.code("numpy")), np.random.default_rng(0)
    assert "Plain" in module
    for q, gap in zip(10 ** rng.uniform(-9, 9, 5), [1e-40, 1e-9, 9.9e-4, 0.8, 2 - 1e-9], strict=True):
        at = {"weight_var": 1, "bias_var": 0, "activity": q, "distance": 2 * q * gap}
        assert agrees(module["xi"](**at), laws.xi.evalf(15, **at), 10)
        at = {"q1": q, "q2": 3.0, "c": 1 - gap}
        assert module["kernel"](**at) == near(
            float(laws.kernel.evalf(15, **at)), abs=1e-12 * module["chi0"](q=(3 * q) ** 0.5)
        )
    assert module["chi0"](q=[0, 2]) == near(laws.chi0(q=[0, 2]), rel=1e-15)


def test_a_short_module_runs_on_numpy_1(monkeypatch):
    source = sg.derive("relu").kernel.code("numpy")
    monkeypatch.delattr(np, "acos")
    assert run_module(source)["kernel"](q=2, c=0) == near(1 / np.pi, rel=1e-15)


def test_a_short_numpy_module_refuses_what_the_library_does():
    module = run_module(sg.derive("relu").code("numpy"))
    for name, at, message in [
        ("chi0", {"q": -1}, "negative"),
        ("chi1", {"q": 1}, "missing argument"),
        ("chi0", {"q": 1e-200}, "holds where"),
        ("psi", {"q": 0, "c": 0.5}, "no value"),
        ("kernel", {"q1": [1, 2], "q2": [1, 2, 3], "c": 0}, "broadcast"),
    ]:
        with pytest.raises(module["SymgeomError"], match=message):
            module[name](**at)
    assert np.isnan(module["chi1"](weight_var=1, q=np.nan))


@pytest.mark.parametrize("name", ["mean", "resolve", "Ball", "beta"])
@pytest.mark.parametrize("target", ALLOWED)
def test_a_function_may_have_the_name_of_an_embedded_one(name, target):
    formula = sg.derive("tanh(beta*x)").chi0.named("f", 'a "quoted" """ \\N{text}\nimport this')
    function = run_module(formula.code(target, name=name))[name]
    assert float(function(q=2, beta=1.5)) == near(formula(q=2, beta=1.5), rel=1e-12)
    assert function.__doc__ == 'a "quoted" """ \\N{text} import this'


@pytest.mark.parametrize("name", ["np", "abs", "Law", "math", "_evaluate", "two words"])
def test_names_that_cannot_be_used(name):
    with pytest.raises(sg.ArgumentError, match="name"):
        sg.derive("tanh").chi0.code("numpy", name=name)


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
