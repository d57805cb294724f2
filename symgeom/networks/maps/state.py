"""What passes through a network of infinite width: single inputs, and pairs of them. Products are per neuron."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from symgeom.networks.layer import Numbers
from symgeom.numerics.float64.floats import EPS, Array

# A difference that is a smaller share of its terms than this is their rounding error.
ROUNDING = 16 * EPS


@dataclass(frozen=True)
class Points:
    """Single inputs, in flat arrays. The mean over the neurons is 0 where nothing downstream depends on it."""

    activity: Array
    mean: Array
    ntk: Array | None = None  # of each input with itself, if it is wanted

    @cached_property
    def inverse(self) -> Array:
        """1/√activity, and 0 for an input of 0."""
        return 1 / np.sqrt(np.where(self.activity > 0, self.activity, np.inf))


@dataclass(frozen=True)
class Pairs:
    """The points i and k, by quantities that keep their digits however nearly parallel or opposite the two are.

    Their cosine is sign·(1 − gap). `excess` and `drift` are the activity and the mean of i, less those of k.
    """

    i: Array
    k: Array
    sign: Array
    gap: Array
    excess: Array
    drift: Array
    ntk: Array | None = None
    centred: "Angle | None" = None  # the same pair without its means, where that is known better than the rest tells


@dataclass(frozen=True)
class Products:
    """Pairs by their inner product alone: several times quicker, and as good until their cosine comes near ±1.

    A map marks in `is_close` the entries that do, and those must be done again as `Pairs`. The indices broadcast.
    """

    i: Array
    k: Array
    product: Array
    ntk: Numbers
    is_close: Array


@dataclass(frozen=True)
class Angle:
    """Two vectors, by their squares, the difference of those, and the cosine sign·(1 − gap)."""

    first: Array
    second: Array
    excess: Array
    sign: Array
    gap: Array

    @classmethod
    def of(cls, points: Points, pairs: Pairs) -> "Angle":
        return cls(points.activity[pairs.i], points.activity[pairs.k], pairs.excess, pairs.sign, pairs.gap)

    @classmethod
    def without_means(cls, points: Points, pairs: Pairs) -> "Angle":
        if pairs.centred is not None:
            return pairs.centred
        return cls.of(points, pairs) - cls.of_means(points.mean[pairs.i], points.mean[pairs.k], pairs.drift)

    @classmethod
    def of_means(cls, first: Array, second: Array, drift: Array) -> "Angle":
        sign = np.where((first < 0) == (second < 0), 1.0, -1.0)
        return cls(first**2, second**2, drift * (first + second), sign, 0 * sign)

    def __getitem__(self, rows: Array | int) -> "Angle":
        return Angle(*(value[rows] for value in (self.first, self.second, self.excess, self.sign, self.gap)))

    @cached_property
    def lengths(self) -> tuple[Array, Array]:
        return np.sqrt(self.first), np.sqrt(self.second)

    @cached_property
    def size(self) -> Array:
        return self.lengths[0] * self.lengths[1]

    @property
    def step(self) -> Array:
        """The first length less the second."""
        return quotient(self.excess, self.lengths[0] + self.lengths[1])

    @property
    def product(self) -> Array:
        return self.sign * self.size * (1 - self.gap)

    def shortfall(self, sign: Numbers) -> Array:
        """By how much sign·product falls short of the product of the lengths."""
        return self.size * np.where(self.sign == sign, self.gap, 2 - self.gap)

    def scaled(self, factor: Numbers) -> "Angle":
        """With all squares multiplied by this."""
        return Angle(factor * self.first, factor * self.second, factor * self.excess, self.sign, self.gap)

    def __add__(self, other: "Angle") -> "Angle":
        """Each vector joined to an orthogonal one. Every term is positive, so nothing cancels."""
        sign = np.where(self.product + other.product < 0, -1.0, 1.0)
        whole = Angle(self.first + other.first, self.second + other.second, self.excess + other.excess, sign, self.gap)
        return whole._falling_short(self.shortfall(sign) + other.shortfall(sign) + twist(self, other, whole))

    def __sub__(self, other: "Angle") -> "Angle":
        """Each vector less its projection, `other`."""
        sign = np.where(self.product < other.product, -1.0, 1.0)
        squares = np.maximum(self.first - other.first, 0), np.maximum(self.second - other.second, 0)
        rest = Angle(*squares, self.excess - other.excess, sign, self.gap)
        return rest._falling_short(self.shortfall(sign) - other.shortfall(sign) - twist(rest, other, self))

    def _falling_short(self, shortfall: Array) -> "Angle":
        return replace(self, gap=quotient(shortfall, self.size).clip(0, 1))


def twist(a: Angle, b: Angle, whole: Angle) -> Array:
    """The shortfall that comes of the two vectors sharing their lengths differently between the parts a and b."""
    is_first = whole.first < whole.second  # Either side gives the same, but the longer one cancels.
    cross = difference(a.step * np.where(is_first, *b.lengths), b.step * np.where(is_first, *a.lengths))
    return cross * quotient(cross, whole.size + a.size + b.size)


def difference(a: Numbers, b: Numbers) -> Array:
    """a − b, or 0 if that is only their rounding, which a chaotic network would magnify."""
    return np.where(np.abs(a - b) <= ROUNDING * np.abs(a), 0, a - b)


def quotient(top: Numbers, bottom: Numbers) -> Array:
    """0 where the divisor is."""
    return np.where(bottom == 0, 0, top / np.where(bottom == 0, 1, bottom))


def times(a: Numbers, b: Numbers) -> Array:
    """0 where either is, even if the other is infinite: nothing passes a weight of 0."""
    return chosen((a == 0) | (b == 0), 0.0, a * b)


def chosen(condition: bool | Array, yes: Numbers, no: Numbers) -> Array:
    """`np.where`, which leaves single numbers such: a curve takes the layers one by one, and is far quicker in them."""
    if np.ndarray in (type(condition), type(yes), type(no)):
        return np.where(condition, yes, no)
    return cast(Array, np.float64(yes if condition else no))


def at(values: Numbers, rows: Array) -> Array:
    return values[rows] if isinstance(values, np.ndarray) and values.ndim else cast(Array, np.float64(values))
