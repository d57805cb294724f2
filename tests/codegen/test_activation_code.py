"""An activation written as a function of x, against the expression as it was typed."""

import numpy as np
import pytest
from support import near, run_module

import symgeom as sg
from symgeom.codegen.activation import activation_code
from symgeom.mpfunctions import context
from symgeom.special import numeric
from symgeom.symbols import x

TEXTS = [
    "1.3*(elu(0.7*x + 0.2) - 0.1)",
    "mish",
    "gelu",
    "hardswish",
    "sign",
    "sqrt(|x|)",
    "sech(x) + asinh(x)",
    "relu6",
]
POINTS = np.array([-200, -4, -1.3, -0.01, 0, 0.4, 2.5, 7, 200])


def expected(text):
    mp = context(120)
    phi = numeric(sg.derive(text).activation.expr, (x,), mp)
    slopes = [(phi(mp.mpf(p) + 1e-20) - phi(mp.mpf(p) - 1e-20)) / 2e-20 for p in POINTS]
    return np.array([[phi(mp.mpf(p)) for p in POINTS], slopes], float)


def exported(text, target):
    return run_module(activation_code(sg.derive(text).activation, target, "phi"))["phi"]


@pytest.mark.parametrize("text", [*TEXTS, "threshold", "sin(x)/x", "3 + 0*x"])
def test_numpy(text):
    values = expected(text)[0] if "/x" not in text else np.sinc(POINTS / np.pi)
    assert exported(text, "numpy")(POINTS) == near(values, rel=1e-12, abs=1e-300)


@pytest.mark.parametrize("target", ["torch", "jax"])
@pytest.mark.parametrize("text", TEXTS)
def test_values_and_gradients_in_float32(text, target):
    framework, phi = pytest.importorskip(target), exported(text, target)
    if target == "torch":
        points = framework.tensor(POINTS, dtype=framework.float32)
        values, slopes = framework.func.jvp(phi, (points,), (framework.ones_like(points),))
        assert framework.func.grad(lambda p: phi(p).sum())(points).numpy() == near(slopes.numpy(), rel=1e-4, abs=1e-6)
    else:
        slopes, values = framework.jit(framework.grad(lambda p: (phi(p).sum(), phi(p)), has_aux=True))(
            POINTS.astype(np.float32)
        )
    values, slopes, is_smooth = np.asarray(values), np.asarray(slopes), POINTS != 0
    assert values.dtype == np.float32 and np.isfinite(slopes).all()
    assert values == near(expected(text)[0], rel=1e-5, abs=1e-7)
    assert slopes[is_smooth] == near(expected(text)[1][is_smooth], rel=1e-5, abs=1e-6)


@pytest.mark.parametrize(
    ("text", "target", "name", "message"),
    [
        ("a*x", "jax", "f", "give a a value"),
        ("relu", "mpmath", "f", "unknown target"),
        ("relu", "jax", "f(x): pass\ndef g", "cannot name"),
        ("relu", "torch", "torch", "needs the name"),
    ],
)
def test_refusals(text, target, name, message):
    with pytest.raises(sg.ArgumentError, match=message):
        activation_code(sg.derive(text).activation, target, name)
