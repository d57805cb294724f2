"""Arrays that carry a bound on their own rounding error, and an exponent that cannot overflow."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from symgeom.numerics.float64.floats import EPS, FLOATS, Array, orthant_tail, orthant_terms

TINY = 1e-320
_LOG2 = math.log(2)
# The head has 21 trailing zero bits, so that its multiples are exact.
_LOG2_HEAD, _LOG2_TAIL = 0.6931471803691238, 1.9082149292705877e-10


def times_power_of_two(value: Any, shift: Any) -> Array:
    return np.ldexp(value, np.clip(np.nan_to_num(shift), -3000, 3000).astype(np.int32))


class Ball:
    """(mid ± rad)·2^shift. The bound is to first order; it is infinite where that would not be enough."""

    __slots__ = ("mid", "rad", "shift")
    __array_ufunc__ = None

    def __init__(self, mid: Any, rad: Any = 0.0, shift: Any = None) -> None:
        self.mid, self.rad, self.shift = mid, rad, shift

    @staticmethod
    def of(value: Any) -> "Ball":
        """A Python number is a rounded constant, unless it is a short binary fraction."""
        if isinstance(value, Ball):
            return value
        value = np.float64(value)
        return Ball(value, 0.0 if abs(value) < 2**22 and (value * 2**30).is_integer() else 2 * EPS * abs(value))

    def normalised(self) -> "Ball":
        size = np.abs(self.mid) + np.where(np.isfinite(self.rad), self.rad, 0)
        exponent = np.frexp(size)[1]
        shift = np.where(size == 0, -1e300, exponent if self.shift is None else exponent + self.shift)
        return Ball(np.ldexp(self.mid, -exponent), np.ldexp(self.rad, -exponent), shift)

    def flat(self, ceiling: int = 3000) -> "Ball":
        if self.shift is None:
            return self
        whole = self.normalised()
        shift = np.minimum(whole.shift, ceiling)
        return Ball(times_power_of_two(whole.mid, shift), times_power_of_two(whole.rad, shift) + TINY)

    def __neg__(self) -> "Ball":
        return Ball(-self.mid, self.rad, self.shift)

    def __add__(self, other: Any) -> "Ball":
        a, b, shift = self, Ball.of(other), None
        if a.shift is not None or b.shift is not None:
            a, b = a.normalised(), b.normalised()
            shift = np.maximum(a.shift, b.shift)
            a, b = (Ball(*(times_power_of_two(part, s.shift - shift) for part in (s.mid, s.rad))) for s in (a, b))
        mid = a.mid + b.mid
        return Ball(mid, a.rad + b.rad + EPS * np.abs(mid), shift)

    def __mul__(self, other: Any) -> "Ball":
        a, b = self, Ball.of(other)
        mid = a.mid * b.mid
        shift = a.shift if b.shift is None else b.shift if a.shift is None else a.shift + b.shift
        if isinstance(other, int | float) and abs(math.frexp(other)[0]) == 0.5:  # A power of two is exact.
            return Ball(mid, a.rad * abs(other), shift)
        return Ball(mid, (np.abs(a.mid) + a.rad) * b.rad + np.abs(b.mid) * a.rad + EPS * np.abs(mid), shift)

    def __truediv__(self, other: Any) -> "Ball":
        return self * Ball.of(other) ** -1

    def __pow__(self, exponent: Any) -> "Ball":
        if isinstance(exponent, Ball):
            return BALLS.exp(BALLS.log(self) * exponent)
        base, size = self, np.abs(self.mid)
        bound = 10 ** (60 / max(abs(exponent), 1))
        if self.shift is not None or np.any((size > bound) | ((size < 1 / bound) & (size > 0))):
            base = self.normalised()
        mid = np.power(base.mid, float(exponent)) if exponent not in (2, -1, 0.5) else base.mid**exponent
        relative = np.where(base.rad == 0, 0, base.rad / np.abs(base.mid))
        rad = np.abs(mid) * (abs(exponent) * relative + EPS)
        if np.any(relative > 1e-3):
            wide = (np.abs(base.mid) + base.rad) ** float(exponent) if exponent > 0 else np.inf
            rad = np.where(relative > 1e-3, wide, rad)
        if 4 * exponent % 1 != 0:  # The exponent itself is rounded.
            rad = rad + np.abs(mid * exponent) * EPS * np.abs(np.log(size + TINY))
        if base.shift is None:
            return Ball(mid, rad)
        shift = np.clip(base.shift * exponent, -1e300, 1e300)
        carry = np.exp2(shift - np.floor(shift))
        return Ball(mid * carry, rad * carry, np.floor(shift))

    def __rpow__(self, base: Any) -> "Ball":
        return Ball.of(base) ** self

    def __sub__(self, other: Any) -> "Ball":
        return self + -Ball.of(other)

    def __rsub__(self, other: Any) -> "Ball":
        return -self + other

    def __rtruediv__(self, other: Any) -> "Ball":
        return self**-1 * other

    __radd__, __rmul__ = __add__, __mul__


def _argument(value: Any) -> Ball:
    """As the argument of a function, a huge value may saturate: whatever is done to it next saturates too."""
    z = Ball.of(value).flat(ceiling=990)
    is_vague = z.rad > 1e-3 * np.maximum(1, np.abs(z.mid))
    return Ball(z.mid, np.where(is_vague, np.inf, z.rad)) if np.any(is_vague) else z


def _smooth(name: str, slope: Callable[[Array], Any]) -> Any:
    def function(value: Any) -> Ball:
        z = _argument(value)
        mid = getattr(FLOATS, name)(z.mid)
        return Ball(mid, np.where(z.rad == 0, 0, np.abs(slope(z.mid)) * z.rad) + 3 * EPS * np.abs(mid))

    return staticmethod(function)


def _choose(condition: Array, yes: Ball, no: Ball) -> Ball:
    shifts = [0.0 if ball.shift is None else ball.shift for ball in (yes, no)]
    shift = None if yes.shift is None and no.shift is None else np.where(condition, *shifts)
    return Ball(np.where(condition, yes.mid, no.mid), np.where(condition, yes.rad, no.rad), shift)


class Balls:
    """Ball arithmetic, under the names that generated code uses."""

    sin, cos = _smooth("sin", np.cos), _smooth("cos", np.sin)
    tan = _smooth("tan", lambda z: np.cos(z) ** -2)
    tanh = _smooth("tanh", lambda z: FLOATS.sech(z) ** 2)
    asin, acos = (_smooth(name, lambda z: ((1 - z) * (1 + z)) ** -0.5) for name in ("asin", "acos"))
    atan = _smooth("atan", lambda z: 1 / (1 + z * z))
    asinh = _smooth("asinh", lambda z: 1 / np.hypot(1, z))
    acosh = _smooth("acosh", lambda z: ((z - 1) * (z + 1)) ** -0.5)
    atanh = _smooth("atanh", lambda z: 1 / ((1 - z) * (1 + z)))
    erf = _smooth("erf", lambda z: 1.2 * np.exp(-z * z))
    _log1p, _expm1 = _smooth("log1p", lambda z: 1 / (1 + z)), _smooth("expm1", np.exp)

    def abs(self, value: Any) -> Ball:
        z = Ball.of(value)
        return Ball(np.abs(z.mid), z.rad, z.shift)

    def sqrt(self, value: Any) -> Ball:
        return Ball.of(value) ** 0.5

    def exp(self, value: Any) -> Ball:
        z = _argument(value)
        is_large = np.abs(z.mid) > 60
        if not np.any(is_large):
            mid = np.exp(z.mid)
            return Ball(mid, mid * (z.rad + 2 * EPS))
        shift = np.where(is_large, np.rint(z.mid / _LOG2), 0)
        mid = np.exp(np.where(is_large, np.clip(z.mid - shift * _LOG2_HEAD - shift * _LOG2_TAIL, -1, 1), z.mid))
        relative = z.rad + EPS * (3 + np.where(np.abs(shift) < 2**21, 0, np.abs(shift)))
        return Ball(mid, mid * np.where(np.isfinite(relative), np.minimum(relative, 1e6), np.inf), shift)

    def log(self, value: Any) -> Ball:
        z = Ball.of(value)
        mid, offset = np.log(z.mid), 0.0 if z.shift is None else z.shift * _LOG2
        relative = z.rad / np.abs(z.mid)
        rounding = 2 * EPS * (np.abs(mid) + np.abs(offset))
        return Ball(mid + offset, np.where(relative > 0.5, np.inf, relative + rounding))

    def log1p(self, value: Any) -> Ball:
        z = Ball.of(value)
        return self._log1p(z) if z.shift is None else _choose(z.flat().mid < 1, self._log1p(z), self.log(z + 1))

    def expm1(self, value: Any) -> Ball:
        z = _argument(value)
        return _choose(z.mid < 60, self._expm1(z), self.exp(z) - 1) if np.any(z.mid >= 60) else self._expm1(z)

    def sinh(self, value: Any) -> Ball:
        return (self.expm1(value) - self.expm1(-value)) * 0.5

    def cosh(self, value: Any) -> Ball:
        return (self.exp(value) + self.exp(-value)) * 0.5

    def sech(self, value: Any) -> Ball:
        decay = self.exp(-self.abs(value))
        return decay * (2 / (1 + decay.flat() * decay.flat()))

    def sigmoid(self, value: Any) -> Ball:
        z = _argument(value)
        decay = self.exp(-self.abs(z))
        return _choose(z.mid < 0, decay, Ball(1.0)) / (1 + decay.flat())

    def softplus(self, value: Any) -> Ball:
        z = _argument(value)
        decay = self.exp(-self.abs(z))
        ramp = _choose(z.mid > -z.rad, Ball(np.maximum(z.mid, 0), z.rad), Ball(0.0))
        return _choose(z.mid < -40, decay, ramp + self._log1p(decay))

    def Phi(self, value: Any) -> Ball:
        z = _argument(value)
        size = np.abs(z.mid)
        mills = special.erfcx(size / math.sqrt(2)) / 2
        tail = self.exp(z * z * -0.5) * Ball(mills, mills * (z.rad / np.maximum(size, 1) + 5 * EPS))
        return _choose(z.mid < 0, tail, 1 - tail.flat())

    def Phi2(self, h: Any, k: Any, rho: Any) -> Ball:
        return self.orthant(h, k, rho, 1 - Ball.of(rho), 1 + Ball.of(rho))

    def orthant(self, *values: Any) -> Ball:
        """Φ2 of h, k and ρ, given 1 − ρ and 1 + ρ too."""
        h, k, rho, below, above = map(_argument, values)
        terms, given = orthant_terms(h.mid, k.mid, below.mid, above.mid), []
        mid = np.array(sum(terms), ndmin=1)
        roundings = 12 + np.minimum(h.mid**2, k.mid**2)
        rad = sum(np.abs(term) for term in terms) * EPS * roundings + np.full(mid.shape, TINY)
        rho_error = np.where(below.mid < above.mid, below.rad, above.rad)
        low, high, r = np.broadcast_arrays(np.minimum(h.mid, k.mid), np.maximum(h.mid, k.mid), rho.mid, mid)[:3]
        if (rows := (rad > 1e-13 * mid) & (r < 0) & (r > -1) & (low <= 0) & (high <= r * low)).any():
            mid[rows], rad[rows] = orthant_tail(low[rows], high[rows], r[rows])
            rho_error = np.where(rows, np.maximum(rho_error, rho.rad), rho_error)
        spread = np.sqrt(below.mid * above.mid)
        for own, other in ((h, k), (k, h)):
            given.append(np.nan_to_num((other.mid - rho.mid * own.mid) / spread))
            rad = rad + np.exp(-(own.mid**2) / 2) * special.ndtr(given[-1]) * (own.rad + 2 * EPS * np.abs(own.mid))
        density = np.exp(-(h.mid**2 + given[0] ** 2) / 2) / (6 * spread)
        return Ball(mid, rad + np.where(rho_error == 0, 0, density * rho_error))

    def near_zero(self, x: Ball, direct: Any, coefficients: list[Any]) -> Ball:
        """Replace a value that has cancelled by its Taylor polynomial, where that is sharper and agrees with it."""
        direct, size = Ball.of(direct), np.abs(x.mid)
        if not np.any(size < 1):
            return direct
        balls = [Ball.of(coefficient).flat() for coefficient in reversed(coefficients)]
        mid, sizes = np.polyval([b.mid for b in balls], x.mid), [abs(b.mid) for b in balls]
        rad = np.polyval([4 * EPS * abs(b.mid) + b.rad for b in balls], size)
        rad = rad + np.polyval(sizes[:4], size) * size ** (len(balls) - 4)
        flat = direct.flat()
        is_worse = (rad >= flat.rad) | (np.abs(mid - flat.mid) > 2 * flat.rad)
        return _choose((size < 1) & ~is_worse, Ball(mid, rad), direct)


BALLS = Balls()
