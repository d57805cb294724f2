"""Conditions on φ(u + b), whose means and their derivatives all come from one set of samples of φ.

The rule is fixed and has no bound on its error. It finds a root; the digits come from the stages that follow.
"""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import sympy as sp

from symgeom.activation.cases import Case
from symgeom.activation.distribution import Unbounded
from symgeom.activation.pieces import decompose
from symgeom.activation.reading.reader import Activation, rebuilt
from symgeom.design.problem import read_problem
from symgeom.design.system import System, vectorised
from symgeom.errors import UndefinedError
from symgeom.gaussian.language import Applied
from symgeom.laws.laws import derive
from symgeom.networks.layer import sampled
from symgeom.numerics.float64.floats import Array, gauss_legendre
from symgeom.special import brief
from symgeom.symbols import parameter, q, u, x

b = parameter("b")
# In standard deviations. The kinks of φ cut the panels further.
_EDGES = np.array([-9, -6, -4, -2.5, -1.2, 0, 1.2, 2.5, 4, 6, 9])
_NODES = 12
_PRIMES = ("φ", "φ′", "φ″")
_SAMPLES = sp.symbols("f:3", real=True)


class Shifted(System):
    """Each mean is of a product of u and of `phi`, which is φ(x + b), or its first two derivatives."""

    def __init__(self, phi: Activation, conditions: Iterable[str], **given: sp.Expr) -> None:
        super().__init__(read_problem(derive(Activation(rebuilt(phi.expr, {x: x + b}))), conditions, given, None))
        applied = {node: _SAMPLES[node.order] for mean in self.slots for node in mean.atoms(Applied)}
        self._order = max(node.order for node in applied)
        self._integrands = tuple(mean.integrand.xreplace(applied) for mean in self.slots)
        shape = decompose(phi.expr, Case())
        self._functions = [sampled(shape)]
        for order in range(self._order):
            try:
                shape = shape.diff()
            except Unbounded:
                raise UndefinedError(f"{_PRIMES[order]} is unbounded, so {_PRIMES[order + 1]}² has no mean") from None
            if shape.deltas:
                place = brief(shape.deltas[0].place)
                raise UndefinedError(f"{_PRIMES[order]} jumps at x = {place}, so E[{_PRIMES[order + 1]}²] is infinite")
            self._functions += [sampled(shape)] * (order + 1 < self._order)
        self._columns = [self.problem.unknowns.index(symbol) for symbol in (b, q)]

    def mean_values(self, points: Array) -> Array:
        return self._summed(self._integrands, points)

    def rate_values(self, points: Array) -> Array:
        integrands = dict(zip(self.means, self._integrands, strict=True))
        return self._summed(tuple(_rate(integrands[slot], symbol) for slot, symbol in self.partials), points)

    def _summed(self, integrands: tuple[sp.Expr, ...], points: Array) -> Array:
        shift, variance = points[:, self._columns].T[..., None, None]
        with np.errstate(all="ignore"):
            kinks = ((self._functions[0].breaks - shift) / np.sqrt(variance))[:, 0].clip(_EDGES[0], _EDGES[-1])
            edges = np.sort(np.hstack([np.tile(_EDGES, (len(points), 1)), kinks]))[..., None]
            nodes, weights = gauss_legendre(_NODES)
            z = edges[:, :-1] + np.diff(edges, axis=1) * nodes
            weights = np.diff(edges, axis=1) * weights * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
            at = np.sqrt(variance) * z
            samples = [self._functions[0](at + shift), *(f(at + shift, 1) for f in self._functions)]
            columns = np.reshape(np.broadcast_arrays(variance, at, *samples), (len(samples) + 2, -1)).T
            values = vectorised((q, u, *_SAMPLES[: len(samples)]), integrands)(columns)
            return np.einsum("pn,pnk->pk", weights.reshape(len(points), -1), values.reshape(len(points), z[0].size, -1))


@lru_cache(maxsize=64)
def _rate(integrand: sp.Expr, symbol: sp.Symbol) -> sp.Expr:
    """The derivative of a mean in b or in q falls on the density, so it takes no further derivative of φ."""
    return integrand * u / q - integrand.diff(u) if symbol == b else integrand * (u**2 / q - 1) / (2 * q)
