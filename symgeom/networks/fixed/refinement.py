"""A fixed point to any number of digits. Float64 has said which one it is; mpmath confirms it and pins it down."""

import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import cache

from symgeom.errors import AccuracyError
from symgeom.laws.laws import Laws
from symgeom.mpfunctions import context
from symgeom.networks.fixed.settled import Settled, Value
from symgeom.numerics.precise.digits import exact


def polish(function: Callable[[Value], Value], start: float, lo: float, hi: float, digits: int) -> Value:
    """The zero near `start`, to so many digits. The function takes an mpmath number, and is of order 1 near it."""
    mp = context(digits + 10)
    in_logs = cache(lambda t: mp.mpf(function(mp.exp(t))))
    centre = mp.log(start)
    for reach in (1e-11, 1e-7, 1e-3, 1, 1000):  # The float64 root is seldom far off, and a tight bracket saves steps.
        ends = max(centre - reach, mp.log(lo)), min(centre + reach, mp.log(hi))
        if in_logs(ends[0]) * in_logs(ends[1]) < 0:
            while ends[1] - ends[0] > 0.01:
                middle = (ends[0] + ends[1]) / 2
                ends = (middle, ends[1]) if in_logs(middle) * in_logs(ends[0]) > 0 else (ends[0], middle)
            root = mp.findroot(
                in_logs, ends, solver="secant", tol=mp.mpf(10) ** -(digits + 2), verify=False, maxsteps=60
            )
            return mp.exp(root)
    raise AccuracyError(f"the root near {start:.6g} is too nearly a double one to be found to {digits} digits")


def _drift(laws: Laws, w: Fraction, b: Fraction, q: Value, digits: int) -> Value:
    mp = context(digits + 10)
    return (exact(mp, w) * laws.chi0.evalf(digits, q=q) + exact(mp, b)) / q - 1


def precise_variance(laws: Laws, w: Fraction, b: Fraction, found: tuple[float, float, float], digits: int) -> Value:
    """The fixed point of q, from its float64 value and bracket."""
    is_flat = bool(abs(float(w) * laws.chi0.diff("q")(q=found[0]) - 1) < 1e-5)
    return polish(lambda q: _drift(laws, w, b, q, digits + 10 + 20 * is_flat), *found, digits)


def _is_confirmed(laws: Laws, w: Fraction, b: Fraction, status: str, digits: int) -> bool:
    """Whether a verdict that has no root to refine still holds at this precision."""
    tolerance = context(15).mpf(10) ** -(digits + 2)
    if status == "line":
        return bool(abs(_drift(laws, w, b, 1, digits + 5)) < tolerance)
    if status == "zero":
        return bool(exact(context(digits + 10), w) * laws.chi0.diff("q").evalf(digits + 5, q=0) - 1 < tolerance)
    if status == "unbounded" and laws.chi0.closed_form:
        return bool(_drift(laws, w, b, 10 ** (digits + 20), digits + 5) > -tolerance)
    return True


def refine(
    laws: Laws, w: Fraction, b: Fraction, start: Fraction, dimension: int, rough: Mapping[str, Value], digits: int
) -> dict[str, Value]:
    """The fields that change."""
    status = rough["status"]
    if not _is_confirmed(laws, w, b, status, digits):
        raise AccuracyError(
            "the fixed point cannot be placed: the variances are within a rounding of a change of regime"
        )
    if status in ("unbounded", "cycle"):
        return {}
    # Each digit by which χ1 or the slope nears 1 is a digit lost in what follows.
    nearness = [min(abs(rough[name] - 1), 1) for name in ("chi1", "activity_slope")]
    working = digits + 5 + sum(int(-math.log10(near)) if near > 1e-12 else digits for near in nearness)
    mp = context(working + 10)
    weight, tolerance = exact(mp, w), mp.mpf(10) ** -(digits + 2)
    if status in ("zero", "line"):
        q = exact(mp, w * start + b) if status == "line" else mp.zero
    else:
        q = mp.mpf(precise_variance(laws, w, b, (rough["q"], rough["q"] / 1.5, rough["q"] * 1.5), working))
    activity = mp.mpf(laws.chi0.evalf(working, q=q))
    chi1, chi2 = (mp.mpf(law.evalf(working, weight_var=w, q=q) if w else 0) for law in (laws.chi1, laws.chi2))
    slope = weight * laws.chi0.diff("q").evalf(working, q=q)
    gap, decay = mp.zero, chi1

    def excess_gain(gap: Value) -> Value:
        return weight * laws.xi.evalf(working, weight_var=w, q=q, distance=2 * q * gap / weight) / (2 * q * gap) - 1

    if chi1 - 1 > tolerance and q:
        guess = rough["distance"] * float(w) / (2 * rough["q"]) or float(chi1 - 1)
        is_uncorrelated = b == 0 and abs(excess_gain(mp.one)) < tolerance * min(chi1 - 1, 1)
        gap = mp.one if is_uncorrelated else mp.mpf(polish(excess_gain, guess, 1e-300, 1, digits + 3))
        decay = weight * laws.derivative_kernel.evalf(working, q1=q, q2=q, c=1 - gap)
    return Settled.plain(weight, b, q, activity, chi1, chi2, slope, gap, decay).fields(dimension, tolerance, mp.log)
