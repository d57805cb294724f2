"""Our tables and our grammar against the installed frameworks: their values, signatures and docstrings."""

import importlib
import inspect
import re
import subprocess
import sys

import numpy as np
import pytest
from dialects import POINTS, values_of
from support import near

import symgeom as sg
from symgeom.activation.reading import frameworks, names
from symgeom.activation.reading.reader import read

MODULES = "numpy scipy.special torch torch.special torch.nn.functional torch.nn jax.numpy jax.nn jax.lax".split()
# Operands, by the name that a table gives them. Any other argument is given a number.
SECOND = dict.fromkeys(("b", "other", "tensor1", "end", "on_false", "values"), "(x*x + 0.5)")
SECOND |= dict.fromkeys(("a", "like", "x", "input", "data", "on_true"), "x") | {"tensor2": "(x + 9)"}
SECOND |= dict.fromkeys(("condition", "mask", "pred", "which"), "(x > 0.5)") | {"exponent": "3", "y": "3"}
SKIPPED = ("dtype", "device", "name", "requires_grad", "training", "num_parameters", "inplace")


def calls(prefix, definition):
    """The call with its required arguments alone, with all in order, and with each option by keyword."""
    signature = inspect.signature(eval(f"lambda {definition.parameters}: 0", {"inf": np.inf}))
    required, ordered, options, is_in_order = [], [], [], True
    for index, slot in enumerate(signature.parameters.values()):
        is_in_order &= slot.name not in SKIPPED and slot.kind != slot.KEYWORD_ONLY
        value = {bool: repr(not slot.default), str: "'tanh'"}.get(type(slot.default), f"{0.3 + 0.4 * index:.1f}")
        value = SECOND.get(slot.name, value) if slot.default is slot.empty else value
        if re.match("logical|bitwise|invert", definition.name):
            value = f"(x > {index})"
        elif definition.name == "prelu" and index:
            value = "torch.tensor(0.7, dtype=torch.float64)"
        required += [value] * (slot.default is slot.empty)
        ordered += [value] * is_in_order
        options += [f"{slot.name}={value}"] * (slot.default is not slot.empty and slot.name not in SKIPPED)
    lists = [required, ordered, *([*required, option] for option in options)]
    return {f"{prefix}.{definition.name}({', '.join(given)})" + "(x)" * definition.is_layer for given in lists}


@pytest.mark.parametrize("prefix", MODULES)
def test_each_line_of_a_table_does_what_the_framework_does(prefix):
    root = pytest.importorskip(prefix.partition(".")[0])
    module, checked = importlib.import_module(prefix), 0
    array = {"torch": lambda points: root.tensor(points, dtype=root.float64), "jax": np.array}.get(
        root.__name__, np.array
    )
    for definition in names.definitions(frameworks.TABLES[prefix]).values():
        if not callable(getattr(module, definition.name, None)) or definition.name == "float32":
            continue
        for call in calls(prefix, definition):
            typed = call
            call = re.sub(r"\(x\)$", ".double().eval()(x)", call) if definition.is_layer else call
            with np.errstate(all="ignore"), root.enable_x64(True) if prefix[:3] == "jax" else np.errstate():
                try:
                    expected = np.array(eval(call, {root.__name__: root, "x": array(POINTS)}).tolist(), float)
                except (TypeError, ValueError, RuntimeError):
                    # Some need a bound, or two that agree; no name or default may be at fault.
                    assert definition.name in ("clip", "clamp", "Hardtanh", "hardtanh", "RReLU", "rrelu"), call
                    continue
            found, is_real = values_of(read(typed).expr), np.isfinite(expected)
            assert found[is_real] == near(expected[is_real], rel=1e-7, abs=1e-15), call
            checked += 1
    assert checked >= 8


def documented(function):
    """The formulas of a docstring that define a function of x."""
    doc = inspect.getdoc(function) or ""
    blocks = re.findall(r"\.\. math::(.*?)(?:\n\n(?=\S)|\Z)", doc, re.S) + re.findall(r":math:`(.*?)`", doc, re.S)
    return [block for block in blocks if re.match(r"\s*(\\(text|mathrm)\{[^}]*\}\(x(_i)?\)|y) =", block)]


def test_the_formulas_in_the_docstrings_of_pytorch():
    torch = pytest.importorskip("torch")
    selu = {"alpha": 1.6732632423543772, "scale": 1.0507009873554805}
    aliases = {"lambda": "lambd"}
    checked = 0
    for name in names.definitions(frameworks.TABLES["torch.nn"]):
        layer = getattr(torch.nn, name, None) if name[0].isupper() else None
        for formula in documented(layer) if layer else ():
            module = layer(0.3, -2) if name == "Threshold" else layer("tanh") if "0.044715" in formula else layer()
            known = vars(module) | {"SELU": selu, "PReLU": {"a": 0.25}, "RReLU": {"a": 11 / 48}}.get(name, {})
            activation = read(formula)
            settings = {p.name: known[aliases.get(p.name, p.name)] for p in activation.parameters}
            expected = module.double().eval()(torch.tensor(POINTS, dtype=torch.float64)).tolist()
            assert values_of(activation.expr, **settings) == near(expected, rel=1e-12, abs=1e-15), formula
            checked += 1
    assert checked >= 25
    for layer in (torch.nn.Softmax, torch.nn.Softmin, torch.nn.LogSoftmax):
        with pytest.raises(sg.ReadingError):
            read(re.search(r"\.\. math::(.*?)\n\n", inspect.getdoc(layer), re.S)[1])


def test_the_formulas_in_the_docstrings_of_jax():
    jax = pytest.importorskip("jax")
    settings = {"selu": {"alpha": 1.6732632423543772, "lambda": 1.0507009873554805}, "leaky_relu": {"alpha": 0.01}}
    functions = "relu squareplus softplus sparse_plus soft_sign sigmoid sparse_sigmoid silu mish log_sigmoid elu"
    for name in [*functions.split(), *"leaky_relu hard_tanh celu selu relu6 hard_sigmoid hard_silu".split()]:
        activation = read(documented(getattr(jax.nn, name))[0])
        with jax.enable_x64(True):
            expected = getattr(jax.nn, name)(np.array(POINTS)).tolist()
        found = values_of(activation.expr, **settings.get(name, {"alpha": 1, "b": 4}))
        assert found == near(expected, rel=1e-12), name


def test_text_imports_no_framework_and_python_no_grammar():
    program = (
        "import sys; from symgeom.activation.reading.reader import *\n"
        "read('gelu'), read('nn.GELU()'), read('x*jax.nn.elu(x)^2'), exact_number(0.1, 'a'), read(lambda x: x)\n"
        "assert 'lark' not in sys.modules; read('2x'); assert not {'torch', 'jax', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
