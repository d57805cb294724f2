"""Arrays that carry a bound on their own rounding error, and an exponent that cannot overflow."""

import math
from collections.abc import Callable, Sequence
from typing import Union, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from symgeom.numerics.float64.floats import EPS, FLOATS, FLOOR, Array, Reals, orthant_probability, orthant_tail

BallLike = Union["Ball", float]
TINY = 1e-320  # what a result may lose to underflow
NO_SIZE = -1e300  # the exponent of 0
_FIRST_ORDER = 1e-3  # Up to this relative error, a first-order bound with a margin holds.
_CONVERGENT = 1e-6  # Last terms this far below its sum show that a series holds.
_TAIL_ORTHANT = 1e-13  # Past this relative error, an orthant is worth a quadrature.
_UNDERFLOWING = 1e-280  # Below this, the rounding error of a product would be no normal float.
_LOG2 = math.log(2)
# The head has 21 trailing zero bits, so that its multiples are exact.
_LOG2_HEAD, _LOG2_TAIL = 0.6931471803691238, 1.9082149292705877e-10


def times_power_of_two(value: ArrayLike, shift: ArrayLike) -> Array:
    return np.ldexp(value, np.fmin(np.fmax(shift, -3000), 3000).astype(np.int32))


class Ball:
    """(mid ± rad)·2^shift. The bound is to first order; it is infinite where that would not be enough."""

    __slots__ = ("mid", "rad", "shift")
    __array_ufunc__ = None

    def __init__(self, mid: Reals, rad: Reals = 0.0, shift: Array | None = None) -> None:
        self.mid, self.rad, self.shift = cast(Array, mid), cast(Array, rad), shift

    @staticmethod
    def of(value: BallLike) -> "Ball":
        """A Python number is a rounded constant, unless it is a short binary fraction."""
        if isinstance(value, Ball):
            return value
        mid = np.float64(value)
        return Ball(mid, 0.0 if abs(mid) < 2**22 and (mid * 2**30).is_integer() else 2 * EPS * abs(mid))

    def normalised(self) -> "Scaled":
        size = np.abs(self.mid) + np.where(np.isfinite(self.rad), self.rad, 0)
        exponent = np.frexp(size)[1]
        shift = np.where(size == 0, NO_SIZE, exponent if self.shift is None else exponent + self.shift)
        return Scaled(np.ldexp(self.mid, -exponent), np.ldexp(self.rad, -exponent), shift)

    def flat(self, ceiling: int = 3000) -> "Ball":
        if self.shift is None:
            return self
        whole = self.normalised()
        shift = np.minimum(whole.shift, ceiling)
        return Ball(times_power_of_two(whole.mid, shift), times_power_of_two(whole.rad, shift) + TINY)

    def __neg__(self) -> "Ball":
        return Ball(-self.mid, self.rad, self.shift)

    def __add__(self, other: BallLike) -> "Ball":
        a, b, shift = self, Ball.of(other), None
        if a.shift is not None or b.shift is not None:
            both = a.normalised(), b.normalised()
            shift = np.maximum(both[0].shift, both[1].shift)
            a, b = (Ball(*(times_power_of_two(part, s.shift - shift) for part in (s.mid, s.rad))) for s in both)
        mid = a.mid + b.mid
        return Ball(mid, a.rad + b.rad + EPS * np.abs(mid), shift)

    def __mul__(self, other: BallLike) -> "Ball":
        a, b = self, Ball.of(other)
        mid = a.mid * b.mid
        shift = a.shift if b.shift is None else b.shift if a.shift is None else a.shift + b.shift
        if isinstance(other, int | float) and abs(math.frexp(other)[0]) == 0.5:  # A power of two is exact.
            return Ball(mid, a.rad * abs(other), shift)
        size = np.abs(mid)
        if (is_tiny := size < _UNDERFLOWING).any() and (is_tiny & (a.mid != 0) & (b.mid != 0)).any():
            a, b = both = a.normalised(), b.normalised()
            mid, shift = a.mid * b.mid, both[0].shift + both[1].shift
            size = np.abs(mid)
        return Ball(mid, (np.abs(a.mid) + a.rad) * b.rad + np.abs(b.mid) * a.rad + EPS * size, shift)

    def __truediv__(self, other: BallLike) -> "Ball":
        return self * Ball.of(other) ** -1

    def __pow__(self, exponent: BallLike) -> "Ball":
        if isinstance(exponent, Ball):
            return BALLS.exp(BALLS.log(self) * exponent)
        base, size = self, np.abs(self.mid)
        bound = 10 ** (60 / max(abs(exponent), 1))
        if self.shift is not None or np.count_nonzero((size > bound) | ((size < 1 / bound) & (size > 0))):
            base = self.normalised()
        roundings = 1 if exponent in (2, -1, 0.5) else 2
        mid = base.mid**exponent if roundings == 1 else np.power(base.mid, float(exponent))
        relative = np.where(base.rad == 0, 0, base.rad / np.abs(base.mid))
        rad = np.abs(mid) * (abs(exponent) * relative * (1 + (2 + abs(exponent)) * relative) + roundings * EPS)
        if np.count_nonzero(relative > _FIRST_ORDER):
            wide = (np.abs(base.mid) + base.rad) ** float(exponent) if exponent > 0 else np.inf
            rad = np.where(relative > _FIRST_ORDER, wide, rad)
        if 4 * exponent % 1 != 0:  # The exponent itself is rounded.
            rad = rad + np.abs(mid * exponent) * EPS * np.abs(np.log(size + TINY))
        if base.shift is None:
            return Ball(mid, rad)
        shift = np.clip(base.shift * exponent, NO_SIZE, -NO_SIZE)
        carry = np.exp2(shift - np.floor(shift))
        if exponent % 1:
            rad = rad + np.abs(mid) * EPS * (2 + (4 * exponent % 1 != 0) * np.minimum(np.abs(shift), 1 / EPS))
        return Ball(mid * carry, rad * carry, np.floor(shift))

    def __rpow__(self, base: BallLike) -> "Ball":
        return Ball.of(base) ** self

    def __sub__(self, other: BallLike) -> "Ball":
        return self + -Ball.of(other)

    def __rsub__(self, other: BallLike) -> "Ball":
        return -self + other

    def __rtruediv__(self, other: BallLike) -> "Ball":
        return self**-1 * other

    __radd__, __rmul__ = __add__, __mul__


class Scaled(Ball):
    """A ball that is sure to have a shift."""

    __slots__ = ()
    shift: Array


def _argument(value: BallLike, ceiling: int = 990) -> Ball:
    """As the argument of a function, a huge value may saturate: whatever is done to it next saturates too."""
    z = Ball.of(value).flat(ceiling)
    is_vague = z.rad > _FIRST_ORDER * np.maximum(1, np.abs(z.mid))
    return Ball(z.mid, np.where(is_vague, np.inf, z.rad)) if np.count_nonzero(is_vague) else z


def _smooth(name: str, steepest: Callable[[Array, Array], Array], roundings: int = 3) -> staticmethod:
    """`steepest` bounds the slope within a radius of a point."""

    def function(value: BallLike) -> Ball:
        z = _argument(value)
        mid = getattr(FLOATS, name)(z.mid)
        rad = roundings * EPS * np.abs(mid)
        if np.count_nonzero(z.rad):
            rad = rad + np.where(np.isinf(z.rad), np.inf, np.where(z.rad == 0, 0, steepest(z.mid, z.rad) * z.rad))
        return Ball(mid, rad)

    return staticmethod(function)


def _least(mid: Array, rad: Array) -> Array:
    return np.maximum(np.abs(mid) - rad, 0)


def _from_edge(mid: Array, rad: Array) -> Array:
    """The least value of 1 − z²."""
    return np.maximum(1 - np.abs(mid) - rad, 0) * (1 + np.abs(mid))


def _horner(coefficients: Sequence[Reals], x: Reals) -> Array:
    """The highest power comes first. Unlike NumPy's, it takes coefficients of different shapes."""
    total = np.zeros(np.broadcast_shapes(np.shape(x), *map(np.shape, coefficients)))
    for coefficient in coefficients:
        total *= x
        total += coefficient
    return total


def _choose(condition: Array, yes: Ball, no: Ball) -> Ball:
    shifts = [0.0 if ball.shift is None else ball.shift for ball in (yes, no)]
    shift = None if yes.shift is None and no.shift is None else np.where(condition, *shifts)
    return Ball(np.where(condition, yes.mid, no.mid), np.where(condition, yes.rad, no.rad), shift)


class Balls:
    """Ball arithmetic, under the names that generated code uses."""

    _sharpens = True
    sin = _smooth("sin", lambda z, r: np.abs(np.cos(z)) + r)
    cos = _smooth("cos", lambda z, r: np.abs(np.sin(z)) + r)
    tan = _smooth("tan", lambda z, r: np.maximum(np.abs(np.cos(z)) - r, 0) ** -2.0)
    tanh = _smooth("tanh", lambda z, r: 4 * np.exp(-2 * _least(z, r)) / (1 + np.exp(-2 * _least(z, r))) ** 2)
    asin, acos = (_smooth(name, lambda z, r: _from_edge(z, r) ** -0.5) for name in ("asin", "acos"))
    atan = _smooth("atan", lambda z, r: 1 / (1 + _least(z, r) ** 2))
    asinh = _smooth("asinh", lambda z, r: 1 / np.hypot(1, _least(z, r)))
    acosh = _smooth("acosh", lambda z, r: (np.maximum(z - 1 - r, 0) ** -0.5) / np.sqrt(z + 1 - r))
    atanh = _smooth("atanh", lambda z, r: 1 / _from_edge(z, r))
    erf = _smooth("erf", lambda z, r: 1.2 * np.exp(-(_least(z, r) ** 2)), roundings=5)
    _log1p = _smooth("log1p", lambda z, r: 1 / np.maximum(1 + z - r, 0))
    _expm1 = _smooth("expm1", lambda z, r: np.exp(z + r))

    def abs(self, value: BallLike) -> Ball:
        z = Ball.of(value)
        return Ball(np.abs(z.mid), z.rad, z.shift)

    def sqrt(self, value: BallLike) -> Ball:
        return Ball.of(value) ** 0.5

    def exp(self, value: BallLike) -> Ball:
        z = _argument(value)
        is_large = np.abs(z.mid) > 60
        if not np.count_nonzero(is_large):
            mid = np.exp(z.mid)
            return Ball(mid, mid * (np.expm1(z.rad) + 2 * EPS))
        doubt = z.rad + np.where(np.abs(z.mid) < 2**20, 0, 3 * EPS * np.abs(z.mid))  # Past that, the reduction rounds.
        is_wide = doubt > 1  # Then all that is known is a ceiling.
        top = z.mid + np.where(is_wide & (doubt < np.inf), doubt, 0)
        shift = np.where(is_large, np.rint(top / _LOG2), 0)
        mid = np.exp(
            np.where(is_large, np.minimum(np.maximum(top - shift * _LOG2_HEAD - shift * _LOG2_TAIL, -1), 1), top)
        )
        relative = np.where(doubt < np.inf, np.expm1(np.minimum(doubt, 1)), np.inf)
        return Ball(mid, mid * (relative + 3 * EPS), shift)

    def log(self, value: BallLike) -> Ball:
        z = Ball.of(value)
        mid, offset = np.log(z.mid), 0.0 if z.shift is None else z.shift * _LOG2
        relative = z.rad / np.abs(z.mid)
        rounding = 2 * EPS * (np.abs(mid) + np.abs(offset))
        return Ball(mid + offset, np.where(relative > 0.5, np.inf, relative / (1 - relative) + rounding))

    def log1p(self, value: BallLike) -> Ball:
        z = Ball.of(value)
        return self._log1p(z) if z.shift is None else _choose(z.flat().mid < 1, self._log1p(z), self.log(z + 1))

    def expm1(self, value: BallLike) -> Ball:
        z = _argument(value)
        return _choose(z.mid < 60, self._expm1(z), self.exp(z) - 1) if np.count_nonzero(z.mid >= 60) else self._expm1(z)

    def sinh(self, value: BallLike) -> Ball:
        return (self.expm1(value) - self.expm1(-value)) * 0.5

    def cosh(self, value: BallLike) -> Ball:
        return (self.exp(value) + self.exp(-value)) * 0.5

    def sech(self, value: BallLike) -> Ball:
        decay = self.exp(-self.abs(value))
        return decay * (2 / (1 + decay.flat() * decay.flat()))

    def sigmoid(self, value: BallLike) -> Ball:
        z = _argument(value)
        decay = self.exp(-self.abs(z))
        return _choose(z.mid < 0, decay, Ball(1.0)) / (1 + decay.flat())

    def softplus(self, value: BallLike) -> Ball:
        z = _argument(value)
        decay = self.exp(-self.abs(z))
        ramp = _choose(z.mid > -z.rad, Ball(np.maximum(z.mid, 0), z.rad), Ball(0.0))
        return _choose(z.mid < -40, decay, ramp + self._log1p(decay))

    def Phi(self, value: BallLike) -> Ball:
        z = _argument(value, ceiling=490)  # It is squared.
        size = np.abs(z.mid)
        mills = special.erfcx(size / math.sqrt(2)) / 2
        tail = self.exp(z * z * -0.5) * Ball(mills, mills * (z.rad / np.maximum(size, 1) + 10 * EPS))
        return _choose(z.mid < 0, tail, 1 - tail.flat())

    def Phi2(self, h: BallLike, k: BallLike, rho: BallLike, *_: BallLike) -> Ball:
        return self.orthant(h, k, rho, 1 - Ball.of(rho), 1 + Ball.of(rho))

    def orthant(self, *values: BallLike) -> Ball:
        """Φ2 of h, k and ρ, given 1 − ρ and 1 + ρ too."""
        h, k, rho, below, above = map(_argument, values)
        mid, rad = np.atleast_1d(*orthant_probability(h.mid, k.mid, below.mid, above.mid, bounded=True))
        rad = rad + TINY
        rho_error = np.where(below.mid < above.mid, below.rad, above.rad)
        low, high, r = np.broadcast_arrays(np.minimum(h.mid, k.mid), np.maximum(h.mid, k.mid), rho.mid, mid)[:3]
        if self._sharpens and (rows := (rad > _TAIL_ORTHANT * mid + FLOOR) & (low <= 0) & (np.abs(r) < 1)).any():
            found = orthant_tail(low[rows], high[rows], r[rows])
            rows[rows.copy()] = is_sharper = found[1] < rad[rows]
            mid[rows], rad[rows] = found[:, is_sharper]
            rho_error = np.where(rows, np.maximum(rho_error, rho.rad), rho_error)
        spread = np.sqrt(below.mid * above.mid)
        slack = np.where(rho_error == 0, 0, rho_error / np.minimum(below.mid, above.mid))
        for own, other in ((h, k), (k, h)):
            given = np.nan_to_num((other.mid - rho.mid * own.mid) / spread)
            doubt = np.nan_to_num((h.rad + k.rad + rho_error * np.abs(own.mid)) / spread + slack * np.abs(given))
            height = np.exp(-(_least(own.mid, own.rad) ** 2) / 2)
            rad = rad + height * special.ndtr(given + doubt) * (own.rad + 2 * EPS * np.abs(own.mid))
        density = height * np.exp(-(_least(given, doubt) ** 2) / 2) / (6 * spread * np.sqrt(np.maximum(1 - slack, 0)))
        return Ball(mid, rad + np.where(rho_error == 0, 0, density * rho_error))

    def near_zero(self, x: Ball, direct: BallLike, coefficients: list[BallLike]) -> Ball:
        """At an exact x, replace a value that has cancelled by its Taylor polynomial, if that is sharper and agrees."""
        direct, size = Ball.of(direct), np.abs(x.mid)
        balls = [Ball.of(coefficient).flat() for coefficient in reversed(coefficients)]
        mid, sizes = _horner([b.mid for b in balls], x.mid), [abs(b.mid) for b in balls]
        rad = _horner([4 * EPS * abs(b.mid) + b.rad for b in balls], size)
        tail, flat = _horner(sizes[:4], size) * size ** (len(balls) - 4), direct.flat()
        rad = rad + tail + TINY
        is_worse = (rad >= flat.rad) | (np.abs(mid - flat.mid) > 2 * flat.rad)
        # A small parameter, as in sin(a·x)/a, puts every x near 0. The last terms then show it.
        is_near = (size < 1) | (tail > 0) & (tail < _CONVERGENT * np.abs(mid))
        return _choose(is_near & ~is_worse, Ball(mid, rad), direct)


class _FloatErrors(Balls):
    """Bounds that hold for `FLOATS` too, which has only the quick way to Φ2."""

    _sharpens = False


BALLS, FLOAT_ERRORS = Balls(), _FloatErrors()
