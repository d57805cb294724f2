"""Balls of Python's own floats, which are far quicker than arrays of one element.

They serve only where nothing is delicate, and elsewhere raise an ArithmeticError or a ValueError.
"""

import math
from collections.abc import Callable
from typing import Union

import numpy as np

from symgeom.numerics.float64.floats import EPS, orthant_probability

Operand = Union["Scalar", float]
_UNDERFLOWS = 1e-307  # what a product or a function may lose to underflow
_LINEAR = 1e-9  # Up to this error in an argument, the first order is enough.


class Scalar:
    """mid ± rad, to first order. A plain number is a constant, rounded unless it is whole."""

    __slots__ = ("mid", "rad")

    def __init__(self, mid: float, rad: float) -> None:
        self.mid, self.rad = mid, rad

    def __neg__(self) -> "Scalar":
        return Scalar(-self.mid, self.rad)

    def __add__(self, other: Operand) -> "Scalar":
        b = other if type(other) is Scalar else as_scalar(other)
        mid = self.mid + b.mid
        return Scalar(mid, self.rad + b.rad + EPS * abs(mid))

    def __sub__(self, other: Operand) -> "Scalar":
        return self + -other

    def __rsub__(self, other: float) -> "Scalar":
        return -self + other

    def __mul__(self, other: Operand) -> "Scalar":
        b = other if type(other) is Scalar else as_scalar(other)
        mid, lost = self.mid * b.mid, self.mid and b.mid and _UNDERFLOWS
        return Scalar(mid, (abs(self.mid) + self.rad) * b.rad + abs(b.mid) * self.rad + EPS * abs(mid) + lost)

    def __truediv__(self, other: Operand) -> "Scalar":
        b = other if type(other) is Scalar else as_scalar(other)
        mid = self.mid / b.mid
        return Scalar(mid, self.rad / abs(b.mid) + abs(mid) * (_relative(b) + EPS) + _UNDERFLOWS)

    def __rtruediv__(self, other: float) -> "Scalar":
        return as_scalar(other) / self

    def __pow__(self, exponent: Operand) -> "Scalar":
        if type(exponent) is not int:
            return SCALARS.exp(SCALARS.log(self) * exponent)
        if exponent == 2:
            return self * self
        mid = self.mid**exponent
        return Scalar(mid, abs(mid) * (abs(exponent) * _relative(self) + 2 * EPS) + _UNDERFLOWS)

    def __rpow__(self, base: float) -> "Scalar":
        return as_scalar(base) ** self

    __radd__, __rmul__ = __add__, __mul__


def as_scalar(value: Operand) -> Scalar:
    return (
        value
        if isinstance(value, Scalar)
        else Scalar(float(value), 0.0 if abs(value) < 2**53 and type(value) is int else 2 * EPS * abs(value))
    )


def _relative(z: Scalar) -> float:
    if not z.rad <= _LINEAR * abs(z.mid):
        raise ArithmeticError
    return z.rad and z.rad / abs(z.mid)


def _function(
    value: Callable[[float], float], slope: Callable[[float, float], float], roundings: int = 3
) -> staticmethod:
    """`slope` takes the argument and the value."""

    def function(argument: Operand) -> Scalar:
        z = as_scalar(argument)
        if not z.rad <= _LINEAR:
            raise ArithmeticError
        mid = value(z.mid)
        return Scalar(
            mid, (z.rad and z.rad * (abs(slope(z.mid, mid)) + z.rad)) + roundings * EPS * abs(mid) + _UNDERFLOWS
        )

    return staticmethod(function)


def _density(z: float) -> float:
    return math.exp(-z * z / 2) / math.sqrt(2 * math.pi)


class Scalars:
    """The arithmetic, under the names that generated code uses."""

    exp = _function(math.exp, lambda z, y: y)
    expm1 = _function(math.expm1, lambda z, y: y + 1)
    log1p = _function(math.log1p, lambda z, y: 1 / (1 + z))
    sin = _function(math.sin, lambda z, y: math.cos(z))
    cos = _function(math.cos, lambda z, y: math.sin(z))
    tan = _function(math.tan, lambda z, y: 1 + y * y)
    sinh = _function(math.sinh, lambda z, y: math.cosh(z), 5)
    cosh = _function(math.cosh, lambda z, y: y, 5)
    tanh = _function(math.tanh, lambda z, y: 1 - y * y, 5)
    sech = _function(lambda z: 1 / math.cosh(z), lambda z, y: y, 6)
    asin = _function(math.asin, lambda z, y: 1 / math.sqrt((1 - z) * (1 + z)))
    acos = _function(math.acos, lambda z, y: 1 / math.sqrt((1 - z) * (1 + z)))
    atan = _function(math.atan, lambda z, y: 1 / (1 + z * z))
    asinh = _function(math.asinh, lambda z, y: 1 / math.hypot(1, z), 5)
    acosh = _function(math.acosh, lambda z, y: 1 / math.sqrt((z - 1) * (z + 1)), 5)
    atanh = _function(math.atanh, lambda z, y: 1 / ((1 - z) * (1 + z)), 5)
    erf = _function(math.erf, lambda z, y: 1.2 * math.exp(-z * z))
    sigmoid = _function(lambda z: 1 / (1 + math.exp(-z)), lambda z, y: y * (1 - y), 5)
    softplus = _function(lambda z: math.log1p(math.exp(z)), lambda z, y: -math.expm1(-y), 5)
    _erfc = _function(math.erfc, lambda z, y: 1.2 * math.exp(-z * z), 8)

    def abs(self, value: Operand) -> Scalar:
        z = as_scalar(value)
        return Scalar(abs(z.mid), z.rad)

    def sqrt(self, value: Operand) -> Scalar:
        z = as_scalar(value)
        mid = math.sqrt(z.mid)
        return Scalar(mid, mid * (_relative(z) / 2 + EPS))

    def log(self, value: Operand) -> Scalar:
        z = as_scalar(value)
        mid = math.log(z.mid)
        return Scalar(mid, _relative(z) + 2 * EPS * abs(mid))

    def Phi(self, value: Operand) -> Scalar:
        return self._erfc(as_scalar(value) * -math.sqrt(0.5)) / 2

    def Phi2(self, h: Operand, k: Operand, rho: Operand, *_: Operand) -> Scalar:
        return self.orthant(h, k, rho, 1 - as_scalar(rho), 1 + as_scalar(rho))

    def orthant(self, *values: Operand) -> Scalar:
        """Φ2 of h, k and ρ, given 1 − ρ and 1 + ρ too."""
        h, k, rho, below, above = map(as_scalar, values)
        edge, spread = min(below, above, key=lambda gap: gap.mid), math.sqrt(below.mid * above.mid)
        if not h.rad + k.rad <= _LINEAR * spread:
            raise ArithmeticError
        with np.errstate(all="ignore"):
            mid, rad = map(float, orthant_probability(h.mid, k.mid, below.mid, above.mid, bounded=True))
        for own, other in ((h, k), (k, h)):
            given = (other.mid - rho.mid * own.mid) / spread
            rad += _density(own.mid) * math.erfc(-given / math.sqrt(2)) * (own.rad + 2 * EPS * abs(own.mid))
        return Scalar(mid, rad + _density(k.mid) * _density(given) / spread * edge.mid * _relative(edge) + _UNDERFLOWS)


SCALARS = Scalars()
