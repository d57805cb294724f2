"""K and K̇ by Mehler's series, K = Σ aₙ(q1)·aₙ(q2)·cⁿ, from the Hermite coefficients of each single input.

It serves inputs whose variances spread so widely, in a network that dies or explodes, that tables would never pay.
"""

import itertools
import math

import numpy as np

from symgeom.activation.distribution import Distribution
from symgeom.networks.layer import sampled
from symgeom.networks.maps.state import quotient
from symgeom.numerics.float64.ball import times_power_of_two
from symgeom.numerics.float64.bounds import UNDERFLOW
from symgeom.numerics.float64.floats import EPS, Array
from symgeom.numerics.float64.hermite import hermite_sums
from symgeom.numerics.float64.mesh import NODES, WEIGHTS
from symgeom.numerics.float64.single import TOLERANCE

# Up to this |c|, so many terms leave less than this share of K and K̇, and no n·|c|ⁿ⁻¹ is above the last number.
_REACH, _MOST_TERMS, _LEFT, _STEEPEST = 0.75, 130, 1e-14, 1.7
_BATCH, _CHUNK = 32, 2**14  # inputs and pairs that fit the cache
_TAIL = 1e-2  # Where the first coefficients are below this share of the norm, the mass lies in a tail.
_UNFELT = 1e-36  # A panel with less of the squared norm changes no coefficient.


class _Factor:
    """One function of one variable: its norm at each deviation, and its coefficients and their error over that."""

    def __init__(self, f: Distribution, deviations: Array) -> None:
        self.coefficients = np.zeros((_MOST_TERMS, len(deviations)))
        self.norm, self.error = np.empty((2, len(deviations)))
        self._rest = np.zeros(_MOST_TERMS)  # the largest share of a squared norm that lies past each term
        for rows in np.array_split(np.arange(len(deviations)), 1 + len(deviations) // _BATCH):
            panels = sampled(f).mesher.resolve(deviations[rows], norm=2)
            values = panels.values * quotient(1.0, panels.size)[panels.owner, None]
            is_felt = panels.width * (values**2 @ WEIGHTS) > _UNFELT
            width, owner = panels.width[is_felt, None], panels.owner[is_felt]
            masses = values[is_felt] * width * WEIGHTS * (2 * math.pi) ** 0.25
            self.norm[rows] = times_power_of_two(panels.size, panels.shift) / (2 * math.pi) ** 0.25
            self.error[rows] = quotient(panels.error, panels.size) + 8 * EPS
            rest = np.where(self.norm[rows] > 0, 1.0, 0)
            for n, sums in enumerate(hermite_sums(panels.lo[is_felt, None] + width * NODES, masses, _MOST_TERMS)):
                self.coefficients[n, rows] = np.bincount(owner, sums, len(rows))
                rest -= self.coefficients[n, rows] ** 2
                self._rest[n] = np.fmax.reduce(rest, initial=self._rest[n])
                if (n + 4) * _REACH**n * self._rest[n] <= _LEFT / 2:
                    break

        self._is_in_tail = np.any((np.abs(self.coefficients[:3]).max(axis=0) < _TAIL) & (self.norm > 0))

    def terms_needed(self, reach: float) -> int:
        """In a far tail K is far below its norm. All the terms are then taken, so that it keeps digits of its own."""
        n, reach = np.arange(_MOST_TERMS), _REACH if self._is_in_tail else reach
        return 1 + int(np.argmax(((n + 4) * reach**n * self._rest <= _LEFT) | (n == n[-1])))


class MehlerSeries:
    """Of φ, a sum of products with a factor for each of its inputs, at these variances."""

    def __init__(self, terms: list[tuple[Distribution, ...]], q: Array, activity: Array, gain: Array) -> None:
        self._deviations, self._is_steep = np.sqrt(np.where(q > 0, q, 1)), np.isinf(gain)
        factors = {f: _Factor(f, self._deviations) for f in set(itertools.chain(*terms))}
        self._terms = [[factors[f] for f in term] for term in terms]
        sizes = [math.prod(f.norm for f in term) for term in self._terms]
        self._size = np.sum(np.array(sizes), axis=0)
        errors = sum(size * sum(f.error + _LEFT for f in term) for size, term in zip(sizes, self._terms, strict=True))
        self._error = np.where(q > 0, errors, np.nan)
        # A norm is still a float where its square underflows.
        self._norm = self._size if len(terms) == 1 else np.sqrt(activity)
        mean = sum(math.prod(f.norm * f.coefficients[0] for f in term) for term in self._terms)
        # By Poincaré's inequality, q·χ1 is at least the variance of φ.
        least = self._norm * np.sqrt(np.maximum(1 - quotient(mean, self._norm) ** 2 - TOLERANCE, 0))
        self._slope_norm = np.maximum(least, np.sqrt(q * gain))

    def __call__(self, i: Array, k: Array, c: Array) -> tuple[Array, Array, Array]:
        """K and K̇, and where both are as accurate as the laws promise."""
        is_near = np.abs(c) <= _REACH
        c, kernel, slope = c * is_near, np.zeros(c.shape), np.zeros(c.shape)
        for own, other in itertools.product(self._terms, repeat=2):
            value, rate = _sums(own[0], other[0], i, k, c)
            for pair in zip(own[1:], other[1:], strict=True):
                factor, factor_rate = _sums(*pair, i, k, c)
                value, rate = value * factor, rate * factor + value * factor_rate
            kernel += value
            slope += rate
        error = self._error[i] * self._size[k] + self._size[i] * self._error[k] - UNDERFLOW
        # Across a jump K̇ has no norm, and must be right on its own scale.
        scale = np.where(self._is_steep[i] | self._is_steep[k], abs(slope), self._slope_norm[i] * self._slope_norm[k])
        scale = np.minimum(scale / (_STEEPEST * len(self._terms[0])), self._norm[i] * self._norm[k])
        return kernel, slope / self._deviations[i] / self._deviations[k], is_near & (error <= TOLERANCE * scale)


def _sums(f: _Factor, g: _Factor, i: Array, k: Array, c: Array) -> Array:
    """E[f(u)·g(v)] and its derivative in c, by Horner's rule."""
    found, height = np.zeros((2, *c.shape)), max(1, _CHUNK * len(c) // c.size)
    for start in range(0, len(c), height):
        rows = slice(start, start + height)
        own, other = (index[rows] if index.ndim == c.ndim and len(index) > 1 else index for index in (i, k))
        (value, rate), at = found[:, rows], c[rows]
        for n in reversed(range(max(h.terms_needed(np.abs(at).max()) for h in (f, g)))):
            rate *= at
            rate += value
            value *= at
            value += f.coefficients[n][own] * g.coefficients[n][other]
    return found * (f.norm[i] * g.norm[k])
