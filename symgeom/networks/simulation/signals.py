"""What a real network carries: two inputs, and a patch through the first with its first two derivatives."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from symgeom.errors import ArgumentError
from symgeom.networks.inputs import Inputs
from symgeom.networks.simulation.neuron import Neuron
from symgeom.numerics.float64.floats import Array

# The patch is traced afresh at unit speed when its speed leaves this range, so that no depth overflows.
_MOST_SPEED = 1e5
_MOST_BEND = 1e140


@dataclass(frozen=True)
class Signal:
    """`vectors` has the axes network, row and neuron. The rows are x, y − sign·x, the tangents, and their derivatives.

    With the right sign the second row is short if the inputs are nearly equal or opposite, and so keeps its digits.
    `log_speed` is the logarithm of the factor that has been taken out of the tangents.
    """

    vectors: Array
    sign: int
    dimension: int
    log_speed: Array | float = 0.0

    @classmethod
    def of(cls, inputs: Inputs, count: int) -> "Signal":
        """The inputs in as few neurons as can hold them."""
        d, radius, second = inputs.dimension, math.sqrt(inputs.activity), math.sqrt(inputs.activity2)
        if inputs.curve is None and not radius:
            raise ArgumentError("no great circle passes through an input of activity 0: give a curve")
        vectors = np.zeros((2 + d + len(_bends(d)), 3 + d))
        if inputs.curve is None:
            vectors[0, 0], vectors[2 : 2 + d, 1 : 1 + d] = radius, np.eye(d)
            vectors[2 + d :, 0] = [-(k == m) / radius for _, k, m in _bends(d)]
        else:
            strengths, frame = np.linalg.eigh(inputs.curve_products)
            vectors[[0, 2, 3], :3] = frame * np.sqrt(np.maximum(strengths, 0))
        if radius:
            along = (inputs.activity2 - inputs.activity) / (radius + second) - second * inputs.gap
            vectors[1] = vectors[0] * inputs.sign * along / radius
        vectors[1, -1] = second * math.sqrt(inputs.gap * (2 - inputs.gap) if radius else 1)
        return cls(np.repeat(vectors[None], count, axis=0) * math.sqrt(3 + d), int(inputs.sign), d)

    @property
    def width(self) -> int:
        return self.vectors.shape[2]

    @cached_property
    def frame(self) -> Array:
        """Short vectors whose inner products are those per neuron."""
        return triangular(self.vectors) / math.sqrt(self.width)

    def holding(self, vectors: Array) -> "Signal":
        return replace(self, vectors=vectors)

    def by_difference(self) -> "Signal":
        """With the sign 1."""
        if self.sign > 0:
            return self
        vectors = self.vectors.copy()
        vectors[:, 1] -= 2 * vectors[:, 0]
        return replace(self, vectors=vectors, sign=1)

    def steadied(self) -> "Signal":
        """The same signal, at a speed near 1, and with the sign 1 once the inputs are no longer opposed."""
        d, x = self.dimension, self.vectors[:, 0]
        if self.sign < 0 and np.vdot(x, self.vectors[:, 1] - x) > 0:
            return self.by_difference().steadied()
        tangents = self.vectors[:, 2 : 2 + d]
        speed = np.sqrt(np.vecdot(tangents, tangents).mean(axis=1) / self.width)
        speed[speed == 0] = 1
        if np.all(np.abs(np.log(speed)) < math.log(_MOST_SPEED)):
            return self
        vectors, factor = self.vectors.copy(), speed[:, None, None]
        vectors[:, 2 : 2 + d] /= factor
        vectors[:, 2 + d :] = np.clip(vectors[:, 2 + d :] / factor**2, -_MOST_BEND, _MOST_BEND)
        return replace(self, vectors=vectors, log_speed=self.log_speed + np.log(speed))

    def __add__(self, other: "Signal") -> "Signal":
        a, b = (self, other) if self.sign == other.sign else (self.by_difference(), other.by_difference())
        return a.holding(a.vectors + b.vectors)

    def __mul__(self, other: "Signal") -> "Signal":
        """Neuron by neuron, by Leibniz's rule."""
        a, b = self.vectors, other.vectors
        product = a * b[:, :1] + b * a[:, :1]
        product[:, 0] = a[:, 0] * b[:, 0]
        product[:, 1] = self.sign * a[:, 0] * b[:, 1] + (other.sign * b[:, 0] + b[:, 1]) * a[:, 1]
        for row, k, m in _bends(self.dimension):
            product[:, row] += a[:, 2 + k] * b[:, 2 + m] + a[:, 2 + m] * b[:, 2 + k]
        return replace(self, vectors=product, sign=self.sign * other.sign)

    def mapped(self, phi: Neuron) -> "Signal":
        """φ of each neuron. If φ is odd or even, φ(y) is ±φ(−y), and −y is as near to x as y is to −x."""
        parity = phi.function.parity
        signal = self if parity else self.by_difference()
        u, sign = signal.vectors[:, 0], parity if signal.sign < 0 else 1
        value, slope, bend = (phi(order, u) for order in range(3))
        difference = phi.difference(u, signal.sign * signal.vectors[:, 1], value, slope, bend)
        return signal.chained(value, sign * difference, slope, bend, sign)

    def chained(self, value: Array, second_row: Array, slope: Array, bend: Array, sign: int = 1) -> "Signal":
        """A function of each neuron, from its value, slope and bend at x, by the chain rule."""
        outputs = self.vectors * slope[:, None]
        outputs[:, 0], outputs[:, 1] = value, second_row
        for row, k, m in _bends(self.dimension):
            outputs[:, row] += bend * self.vectors[:, 2 + k] * self.vectors[:, 2 + m]
        return replace(self, vectors=outputs, sign=sign)

    def measured(self) -> Array:
        """The first six fields of a `Geometry`."""
        d, vectors = self.dimension, self.frame
        x, step, tangents = vectors[:, 0], vectors[:, 1], vectors[:, 2 : 2 + d]
        rows, columns = np.triu_indices(d)
        second = np.empty((len(vectors), d, d, vectors.shape[2]))
        second[:, rows, columns] = second[:, columns, rows] = vectors[:, 2 + d :]
        strengths, axes = np.linalg.eigh(tangents @ tangents.mT)
        whitening = axes.mT / np.sqrt(np.where(strengths > 1e-14 * strengths[:, -1:], strengths, np.nan))[:, :, None]
        second = np.einsum("bik,bkmn->bimn", whitening, np.einsum("bjm,bkmn->bkjn", whitening, second))
        tangential = np.einsum("bkmn,bjn->bkmj", second, whitening @ tangents)
        sizes = [
            np.sum(part.reshape(len(vectors), -1) ** 2, axis=1)
            for part in (x, self.sign * x + step, step + (self.sign - 1) * x, tangents, second, tangential)
        ]
        sizes[3] = np.log(sizes[3] / d) + 2 * self.log_speed
        return np.array(sizes)


def triangular(vectors: Array) -> Array:
    """Short vectors with the same inner products."""
    return np.asarray(np.linalg.qr(vectors.mT, mode="r")).mT


def _bends(d: int) -> list[tuple[int, int, int]]:
    """The row of each second derivative, and its two directions."""
    return [(2 + d + row, *pair) for row, pair in enumerate(itertools.combinations_with_replacement(range(d), 2))]
