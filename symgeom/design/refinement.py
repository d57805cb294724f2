"""From a root in float64 to its digits, confirmed by the verifier's quadrature."""

import math
from collections.abc import Sequence
from functools import lru_cache

import mpmath
import numpy as np
import sympy as sp

from symgeom.checks.reference.values import Evaluation
from symgeom.design.exact import exact_values
from symgeom.design.search import TINY, Place
from symgeom.design.system import System
from symgeom.errors import AccuracyError, ArgumentError, UndefinedError
from symgeom.gaussian.language import PHI
from symgeom.laws.definitions import as_function
from symgeom.mpfunctions import context
from symgeom.numerics.float64.floats import Array
from symgeom.numerics.precise.digits import MAX_DIGITS, fraction

FLOAT_DIGITS = 15
_ROUNDING = 10.0**-FLOAT_DIGITS
_DIGITS_OF_MULTIPLE = 5  # that float64 gives
_GUARD = 2
# For a second quadrature, where an integrand is far larger than its mean.
_SPARE = 12
# If float64 is off by no more than this share, one step of Newton's leaves only the rounding of the result ...
_NEAR = 1e-9
# ... unless the conditions lose more digits than this, as they do at a multiple root.
_MOST_LOST = 7
# The Jacobian of float64 gains ten digits a step, which is enough up to here.
_FEW_DIGITS = 45


class _NotSimple(Exception):
    """Newton's method does not converge as it would on a simple root."""


def settled(system: System, found: Place, digits: int | None) -> list[mpmath.mpf]:
    """The root to so many digits, or to those of float64."""
    where = f"the conditions hold to rounding at {described(system, found.point)}"
    if free := [name for name, is_free in zip(system.problem.names, found.free, strict=True) if is_free]:
        raise ArgumentError(
            f"{where}, but {', '.join(free)} {'are' if free[1:] else 'is'} free there: "
            "too few of them are independent, or they hold only in a limit"
        )
    for method in (_simple, _multiple):
        try:
            return method(system, found, max(digits or 0, FLOAT_DIGITS))
        except _NotSimple:
            continue
        except (ZeroDivisionError, UndefinedError):
            raise AccuracyError(f"{where}, but they have no value at the root itself") from None
        except AccuracyError as error:
            raise AccuracyError(f"{where}, but {error}") from None
    raise AccuracyError(f"{where}, but more digits show a multiple root there, or a narrow miss")


def _simple(system: System, found: Place, digits: int) -> list[mpmath.mpf]:
    """A value that stays below the errors is 0."""
    is_tiny = np.abs(found.point) < TINY * found.leverage
    units = np.where(is_tiny, _ROUNDING * found.scales, np.abs(found.point))
    if digits == FLOAT_DIGITS and _lost(found, units) <= _MOST_LOST:
        mp = _context(found, units, digits)
        step = _checked(system, found, list(map(mp.mpf, found.point)), units, _NEAR, mp)
        if step is not None:
            return [mp.mpf(value) - change for value, change in zip(found.point, step, strict=True)]
    point = _polished(system, found, found.point, units, digits)
    is_zero = is_tiny & np.array([abs(value) / unit < _ROUNDING for value, unit in zip(point, units, strict=True)])
    if (is_tiny & ~is_zero).any():
        units = np.where(is_zero, units, np.abs(np.array(point, float)))
        point = _polished(system, found, point, units, digits)
    mp = _context(found, units, digits)
    point = [mp.zero if zero else value for value, zero in zip(point, is_zero, strict=True)]
    if _checked(system, found, point, units, mp.mpf(10) ** -digits / 10, mp) is None:
        raise AccuracyError("the independent quadrature does not confirm that root")
    return point


def _multiple(system: System, found: Place, digits: int) -> list[mpmath.mpf]:
    """Newton's method cannot place a multiple root, but SymPy may."""
    unknowns = system.problem.unknowns
    rough = np.where(np.abs(found.point) < 10.0**-_DIGITS_OF_MULTIPLE * found.scales, 0, found.point)
    values = exact_values(system, dict(zip(unknowns, map(sp.Float, rough), strict=True)), _DIGITS_OF_MULTIPLE)
    if len(values) == len(unknowns):
        mp = context(digits + _SPARE)
        point = [mp.convert(value.evalf(mp.dps)) for value in values.values()]
        residual, _ = _by_quadrature(system, point, mp.dps, mp)
        if all(abs(value) * 10**digits <= size for value, size in zip(residual, found.size, strict=True)):
            return point
    raise _NotSimple


def described(system: System, point: Array) -> str:
    return ", ".join(f"{name} = {value:.6g}" for name, value in zip(system.problem.names, point, strict=True))


def _lost(found: Place, units: Array) -> int:
    return max(0, math.ceil(math.log10((found.leverage / units).max())))


def _context(found: Place, units: Array, digits: int) -> mpmath.MPContext:
    if (working := digits + _GUARD + _lost(found, units)) + _GUARD > MAX_DIGITS:
        raise AccuracyError(f"this root can have at most {MAX_DIGITS - working + digits - _GUARD} digits")
    return context(working)


def _polished(
    system: System, found: Place, start: Sequence[mpmath.mpf] | Array, units: Array, digits: int
) -> list[mpmath.mpf]:
    """mpmath solves for Newton's step to vanish, in units of each unknown: then its tolerance is the root's error."""
    outer = mpmath.MPContext()  # findroot changes the precision of its context.
    outer.dps = (working := _context(found, units, digits).dps + _GUARD)
    scale, tolerance = outer.diag(list(units)), outer.mpf(10) ** -(digits + _GUARD)
    to_step = outer.matrix(found.inverse / units[:, None])

    def in_digits(shares: Sequence[mpmath.mpf], mp: mpmath.MPContext, slopes: bool = False) -> mpmath.matrix:
        point = [mp.mpf(share) * unit for share, unit in zip(shares, units, strict=True)]
        return outer.matrix(system.precise(point, mp, slopes).tolist())

    residual = lru_cache(None)(lambda *shares: in_digits(shares, context(working)))

    def step(*shares: mpmath.mpf) -> mpmath.matrix:
        if residual.cache_info().currsize > 8 + math.log2(digits):
            raise _NotSimple
        return (change := to_step * residual(*shares)) * int(outer.norm(change) > tolerance)

    def slopes(*shares: mpmath.mpf) -> mpmath.matrix:
        if digits <= _FEW_DIGITS or outer.norm(step(*shares)) == 0:
            return outer.eye(len(units))
        needed = min(working, working - digits + 10 - int(outer.log10(outer.norm(step(*shares)))))
        return to_step * in_digits(shares, context(needed), True) * scale

    shares = outer.matrix([outer.mpf(value) / unit for value, unit in zip(start, units, strict=True)])
    shares = outer.findroot(
        step, tuple(shares), "mdnewton", tolerance / 1e30, J=slopes, verify=False, maxsteps=50, multidimensional=True
    )
    left = [abs(value) / size for value, size in zip(residual(*shares), found.size, strict=True)]
    if outer.norm(step(*shares)) or max(left) > 100 * tolerance:
        raise _NotSimple
    return [context(working).mpf(value) for value in scale * shares]


def _checked(
    system: System, found: Place, point: list[mpmath.mpf], units: Array, allowed: float, mp: mpmath.MPContext
) -> mpmath.matrix | None:
    """Newton's step by the quadrature of the user's own expression; None if it is more than is allowed."""
    for digits in (mp.dps, mp.dps + _SPARE):
        residual, error = _by_quadrature(system, point, digits, mp)
        step, doubt = mp.matrix(found.inverse) * residual, mp.matrix(np.abs(found.inverse)) * error
        if all(doubt[k] <= min(allowed / 2, _ROUNDING * 10) * unit for k, unit in enumerate(units)):
            break
    if not all(abs(step[k]) + doubt[k] <= allowed * unit for k, unit in enumerate(units)):
        return None
    # More conditions than unknowns must all hold after that step.
    left = residual - mp.matrix(found.jacobian) * step
    return (
        step
        if all(abs(value) <= min(allowed, _ROUNDING) * size for value, size in zip(left, found.size, strict=True))
        else None
    )


def _with(expr: sp.Expr, phi: dict[sp.Basic, sp.Basic]) -> sp.Expr:
    """`xreplace`, but SymPy does not ask after the signs of the means, which is slow."""
    if isinstance(expr, sp.Add | sp.Mul | sp.Pow | sp.log):
        return expr.func(*(_with(argument, phi) for argument in expr.args), evaluate=False)
    return expr.xreplace(phi)


def _by_quadrature(
    system: System, point: list[mpmath.mpf], digits: int, mp: mpmath.MPContext
) -> tuple[mpmath.matrix, mpmath.matrix]:
    """The residuals, and their errors."""
    at = {s.name: fraction(value, s.name) for s, value in system.arguments(system.placed(point, mp)).items()}
    quadrature, phi = Evaluation(at, digits), {PHI: as_function(system.problem.laws.activation)}
    estimates = [quadrature(_with(residual, phi)) for residual in system.residuals]
    return mp.matrix([found.value for found in estimates]), mp.matrix([found.error for found in estimates])
