"""The coefficients of a function in the Hermite polynomials that are orthonormal under a Gaussian."""

import math
from collections.abc import Iterator

import numpy as np

from symgeom.errors import AccuracyError
from symgeom.numerics.blueprint import Integrand
from symgeom.numerics.float64.ball import times_power_of_two
from symgeom.numerics.float64.floats import Array
from symgeom.numerics.float64.mesh import NODES, Mesher
from symgeom.numerics.float64.quadrature import Function

# Of √E[f²]. By Bessel's inequality, no coefficient is further off than the function's profile is.
_HERMITE_TOLERANCE = 1e-12
# In deviations. Beyond this the first Hermite function underflows.
_HERMITE_REACH = 52
# The nodes of a cell resolve a wave that turns through so many radians on it.
_RADIANS_IN_A_CELL = 4


def hermite_coefficients(f: Integrand, q: float, count: int) -> Array:
    """E[f(u)·Heₙ(u/√q)]/√n! for n below `count`."""
    [profile] = Function(Mesher(f)).profiles(np.array([q]))
    if not profile.error <= _HERMITE_TOLERANCE * profile.norm or np.abs(profile.edges).max() > _HERMITE_REACH:
        raise AccuracyError(
            f"the Hermite coefficients at q = {q:g} cannot be computed to {_HERMITE_TOLERANCE:g}: "
            "the activation oscillates or grows too fast, or its mass is far out in a tail"
        )
    width = 2.0 ** math.floor(math.log2(_RADIANS_IN_A_CELL / math.sqrt(count + 16)))
    first, weights = profile.cells(width)
    sums = hermite_sums((first + np.arange(len(weights))[:, None] + NODES) * width, weights, count)
    values = np.array([0 if f.parity == -((-1) ** n) else rows.sum() for n, rows in enumerate(sums)], float)
    if not np.isfinite(values := times_power_of_two(values, profile.shift)).all():
        raise AccuracyError(f"the Hermite coefficients at q = {q:g} are beyond the range of float64")
    return values


def hermite_sums(z: Array, masses: Array, count: int) -> Iterator[Array]:
    """For each n, the sums along the rows of masses·exp(−z²/4)·Heₙ(z)/√(2π·n!)."""
    wave = masses * np.exp(-z * z / 4) / math.sqrt(2 * math.pi)
    before, ones = 0 * wave, np.ones(z.shape[1])
    for n in range(count):
        yield wave @ ones
        before *= -math.sqrt(n)
        before += z * wave
        before *= 1 / math.sqrt(n + 1)
        before, wave = wave, before
