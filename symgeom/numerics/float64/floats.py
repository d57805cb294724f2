"""Plain float64 arithmetic, under the names that generated code uses."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from symgeom.numerics.blueprint import ELEMENTARY

Array = NDArray[Any]
EPS = 2.0**-53


def orthant_terms(h: Any, k: Any, below: Any, above: Any) -> list[Array]:
    """P(X < h, Y < k) as a sum, by Owen's T, given 1 − ρ and 1 + ρ. The size of the terms bounds the rounding error."""
    spread = np.sqrt(below * above)
    terms = []
    for own, other in ((h, k), (k, h)):
        # k − ρh, without the cancellation that it has near ρ = ±1.
        offset = np.where(below < above, (other - own) + below * own, (other + own) - above * own)
        slope = np.where(offset == 0, 0, offset / (np.where(own == 0, 1e-300, own) * spread))
        terms += [special.ndtr(own) / 2, -special.owens_t(own, slope)]
    terms.append(np.where((h < 0) != (k < 0), -0.5, 0.0))
    if not np.any(is_centred := (h == 0) & (k == 0)):
        return terms
    return [np.where(is_centred, np.arctan2(spread, (below - above) / 2) / (10 * math.pi), term) for term in terms]


def composite_rule(order: int, edges: Array) -> tuple[Array, Array]:
    """Gauss–Legendre nodes and weights on the panels between these edges."""
    nodes, weights = special.roots_sh_legendre(order)
    return (edges[:-1, None] + np.diff(edges)[:, None] * nodes).ravel(), np.outer(np.diff(edges), weights).ravel()


def orthant_tail(h: Array, k: Array, rho: Array) -> tuple[Array, Array]:
    """The same probability and its error, where ρ < 0 makes it too small for Owen's T: the integral over X < h of a
    positive function, which falls from there at a known rate."""
    spread = np.sqrt((1 - rho) * (1 + rho))
    given = (k - rho * h) / spread
    length = 1 / (1 / spread - h + rho * given / spread)
    nodes, weights = composite_rule(20, np.array([0, 1, 3, 6, 12, 24, 40, 64]))
    steps = length[:, None] * nodes
    values = np.exp(-((h[:, None] - steps) ** 2) / 2) * special.ndtr(given[:, None] + (rho / spread)[:, None] * steps)
    total = values @ weights * length / math.sqrt(2 * math.pi)
    return total, total * EPS * (100 + 2 * h * h + 3 * np.abs(given) * (np.abs(k) + np.abs(h)) / spread) + 1e-305


def _sech(z: Any) -> Array:
    decay = np.exp(-np.abs(z))
    return 2 * decay / (1 + decay * decay)


FLOATS = SimpleNamespace(
    **{name: getattr(np, name) for name in ELEMENTARY},
    erf=special.erf,
    Phi=special.ndtr,
    Phi2=lambda h, k, rho: sum(orthant_terms(h, k, 1 - rho, 1 + rho)),
    sigmoid=special.expit,
    softplus=lambda z: np.logaddexp(0, z),
    sech=_sech,
    near_zero=lambda x, direct, coefficients: direct,
)
