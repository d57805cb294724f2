"""Conditions on φ(u + b), whose means and their derivatives all come from one set of samples of φ.

The rule is fixed and has no bound on its error. It finds a root; the digits come from the stages that follow.
"""

from itertools import pairwise

import numpy as np
import sympy as sp

from symgeom.activation.cases import Case
from symgeom.activation.distribution import Unbounded
from symgeom.activation.pieces import decompose
from symgeom.activation.reading.reader import Activation
from symgeom.design.jets import Jet, Jets, chained
from symgeom.design.problem import Condition, Problem
from symgeom.design.system import System
from symgeom.errors import UndefinedError
from symgeom.gaussian.language import PHI, Applied
from symgeom.laws.laws import Laws
from symgeom.networks.layer import Sampled, sampled
from symgeom.numerics.float64.floats import gauss_legendre
from symgeom.special import brief
from symgeom.symbols import parameter, q, u

b = parameter("b")
# φ, φ′ and φ″ at u + b.
SHIFTED = [Applied(PHI, sp.Integer(order), u + b) for order in range(3)]
_PRIMES = ("φ", "φ′", "φ″")
# In standard deviations. The kinks of φ cut the panels further.
_EDGES = np.array([-9, -6, -4, -2.5, -1.2, 0, 1.2, 2.5, 4, 6, 9])
_NODES = 12


class Shifted(System):
    """Each mean is of a product of u and the `SHIFTED`. The first two unknowns are b and q."""

    def __init__(self, laws: Laws, residuals: list[sp.Expr], others: tuple[sp.Symbol, ...]) -> None:
        conditions = tuple(Condition("a condition", residual, sp.S.Zero) for residual in residuals)
        super().__init__(Problem(laws, conditions, (b, q, *others), {}, ()))
        self._functions = _sampled(laws.activation, max(node.order for node in sp.Tuple(*self.nodes).atoms(Applied)))

    def means(self, jets: Jets, slopes: bool = True) -> dict[sp.Expr, Jet]:
        """A derivative in b or in q falls on the density, so it takes no further derivative of φ."""
        shift, variance = jets[b].value[:, None, None], jets[q].value[:, None, None]
        kinks = ((self._functions[0].breaks - shift) / np.sqrt(variance))[:, 0].clip(_EDGES[0], _EDGES[-1])
        edges = np.sort(np.hstack([np.tile(_EDGES, (len(shift), 1)), kinks]))[..., None]
        nodes, weights = gauss_legendre(_NODES)
        z = edges[:, :-1] + np.diff(edges, axis=1) * nodes
        weights = np.diff(edges, axis=1) * weights * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
        at = np.sqrt(variance) * z
        samples = [self._functions[0](at + shift), *(f(at + shift, 1) for f in self._functions)]
        integrands, found = Jets([(u, Jet(at, -1)), *zip(SHIFTED, map(Jet, samples), strict=False)]), {}
        for node in self.nodes:
            f, slope, _ = integrands[node.integrand]
            terms = f, slope + f * at / variance, f * (z * z - 1) / (2 * variance)
            value, in_b, in_q = (np.einsum("pkn,pkn->p", term, weights) for term in terms)
            found[node] = chained(value, [(in_b, jets[b]), (in_q, jets[q])])
        return found


def _sampled(phi: Activation, highest: int) -> list[Sampled]:
    """φ and its derivatives below the highest order, each of which gives its slope too."""
    shapes = [decompose(phi.expr, Case())]
    for name, following in pairwise(_PRIMES[: highest + 1]):
        try:
            shapes.append(shapes[-1].diff())
        except Unbounded:
            raise UndefinedError(f"{name} is unbounded, so {following}² has no mean") from None
        if deltas := shapes[-1].deltas:
            raise UndefinedError(f"{name} jumps at x = {brief(deltas[0].place)}, so E[{following}²] is infinite")
    return list(map(sampled, shapes[:-1]))
