"""An activation and its first two derivatives, point by point."""

from functools import lru_cache

import numpy as np
import sympy as sp

from symgeom.activation.cases import Case
from symgeom.activation.distribution import Unbounded
from symgeom.activation.forms import derivative
from symgeom.activation.gated import products
from symgeom.activation.pieces import decompose
from symgeom.activation.reading.reader import Activation
from symgeom.codegen.loader import load_integrand
from symgeom.numerics.float64.ball import BALLS, Ball
from symgeom.numerics.float64.floats import FLOATS, Array


class Neuron:
    """`smoothness` is the number of derivatives, up to 2, that hold no delta."""

    def __init__(self, expr: sp.Expr) -> None:
        self.function, self.smoothness = decompose(expr, Case()), 0
        functions = [self.function]
        try:
            while self.smoothness < 2 and not (slope := functions[-1].diff()).deltas:
                functions.append(slope)
                self.smoothness += 1
        except Unbounded:
            pass
        while len(functions) < 3:
            functions.append(functions[-1].regular(derivative))
        makers = list(map(load_integrand, functions))
        self._plain, self._careful = ([make(xp) for make in makers] for xp in (FLOATS, BALLS))
        self._breaks = np.array(self._plain[0].breaks, float)

    def __call__(self, order: int, u: Array) -> Array:
        with np.errstate(all="ignore"):
            pieces = self._plain[order].pieces
            values = np.broadcast_to(pieces[0].value(u), u.shape)
            for place, piece in zip(self._breaks, pieces[1:], strict=True):
                values = np.where(u > place, piece.value(u), values)
            if not np.isfinite(values).all():  # Some part overflowed on the way to a finite value.
                values, index = values.copy(), np.searchsorted(self._breaks, u)
                for k, piece in enumerate(self._careful[order].pieces):
                    if (rows := ~np.isfinite(values) & (index == k)).any():
                        values[rows] = Ball.of(piece.value(Ball(u[rows]))).flat().mid
            return values

    def difference(self, u: Array, step: Array, value: Array, slope: Array, bend: Array) -> Array:
        """φ(u + step) − φ(u). Where a subtraction would cancel, Taylor's formula is the more exact."""
        is_close = np.abs(step) < 1e-6 * np.minimum(np.abs(u), 1)
        difference = self(0, u + step) - value
        if is_close.any():
            is_close &= np.searchsorted(self._breaks, u) == np.searchsorted(self._breaks, u + step)
            difference = np.where(is_close, step * (slope + step * bend / 2), difference)
        return difference


@lru_cache(maxsize=32)
def neurons(activation: Activation) -> list[tuple[Neuron, ...]]:
    """The activation as a sum of products, with a factor for each of its inputs."""
    terms = products(activation.expr) if activation.is_gated else [(activation.expr,)]
    return [tuple(map(Neuron, term)) for term in terms]


def neuron(activation: Activation) -> Neuron:
    """Of an activation with one input."""
    [(only,)] = neurons(activation)
    return only
