"""What several test files share."""

import json
import os
from pathlib import Path

import mpmath
import numpy as np
import pytest
from scipy import integrate

ROOT = Path(__file__).parents[1]
# Multiplies the number of random examples, for a long run.
EFFORT = int(os.environ.get("SYMGEOM_TEST_EFFORT", "1"))

mp = mpmath.MPContext()
mp.dps = 60


def data(name):
    return json.loads((ROOT / "tests" / "data" / f"{name}.json").read_text(encoding="utf-8"))


def agrees(found, expected, digits):
    found, expected = mp.mpf(found), mp.mpf(expected)
    return found == expected or abs(found - expected) <= abs(expected) * mp.mpf(10) ** -digits


def near(expected, rel=0, abs=0, nan_ok=False):
    """`pytest.approx` with no tolerance but those given: its own default would let 0 pass for 1e-20."""
    assert np.any(rel) or np.any(abs), "state a tolerance"
    return pytest.approx(expected, rel=rel, abs=abs, nan_ok=nan_ok)


def gaussian_mean(f, q, kinks=()):
    """By SciPy, which shares nothing with the package."""
    edges = sorted({-12, 0, 12, *(k / np.sqrt(q) for k in kinks if abs(k) < 12 * np.sqrt(q))})
    total = integrate.quad(
        lambda z: f(np.sqrt(q) * z) * np.exp(-z * z / 2), -12, 12, points=edges[1:-1], epsabs=1e-14, limit=200
    )[0]
    return total / np.sqrt(2 * np.pi)


def run_module(source):
    namespace = {"__name__": "exported"}
    exec(compile(source, "exported", "exec"), namespace)
    return namespace
