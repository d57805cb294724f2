"""The fixed point that the network's search finds, against quadrature of the maps that it is a fixed point of."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from functools import cache

import mpmath
import numpy as np

from symgeom.checks.comparison import Comparison, Pair
from symgeom.checks.points import Site
from symgeom.checks.reference.values import Point, integrated
from symgeom.checks.report import Check
from symgeom.errors import AccuracyError
from symgeom.laws.formula import Formula
from symgeom.laws.laws import Laws
from symgeom.mpfunctions import context
from symgeom.networks.mean_field import MeanField
from symgeom.numerics.precise.digits import fraction

_NAMES = ("activity fixed point", "distance fixed point", "xi(0) = 0", "xi'(0) = chi1")
# Without a closed form the fixed point is found in float64, to so many digits.
_FLOAT_DIGITS = 10


def fixed_point_checks(laws: Laws, parameters: Point, network: MeanField | None, digits: int) -> Iterator[Check]:
    """`laws` have the `parameters` bound."""
    is_closed = laws.xi.closed_form
    digits = digits if is_closed else _FLOAT_DIGITS
    try:
        network = network or MeanField.example(laws)
        point = network.fixed_point(digits=digits + 8 if is_closed else None)
    except AccuracyError as error:
        yield from (Check(name, "inconclusive", 0, str(error)) for name in _NAMES)
        return
    layer = {"weight_var": Fraction(str(network.weight_var)), "bias_var": Fraction(str(network.bias_var))}
    where = "at " + ", ".join(f"{name} = {float(value):g}" for name, value in {**layer, **parameters}.items())
    where += "" if is_closed else ", in float64"
    if not 0 < point.activity < np.inf:
        yield from (Check(name, "skipped", 0, f"{where}: {point.note}") for name in _NAMES)
        return
    at, mp = layer | {"activity": fraction(point.activity, "activity")}, context(digits + 10)

    def check(name: str, detail: str, trial: Callable[[], Pair]) -> Check:
        comparison = Comparison(name, digits)
        comparison.run("", lambda site: trial(), [Site(at, at)])
        found = comparison.check()
        return replace(found, detail=detail) if found.status == "pass" else found

    def against(law: Formula, found: mpmath.mpf, more: Mapping[str, Fraction]) -> Pair:
        return Pair.of(found, integrated(law, {**at, **more}, digits), digits)

    @cache
    def xi(distance: Fraction) -> mpmath.mpf:
        arguments = at | {"distance": distance}
        if is_closed:
            return mp.mpf(laws.xi.evalf(digits + 3, **arguments))
        return mp.mpf(float(laws.xi(**{name: float(value) for name, value in arguments.items()})))

    tiny = min(at["activity"], Fraction(1)) / 10 ** (2 * digits + 20)
    detail = f"A = chi0(A) = {float(point.activity):.10g} {where}"
    yield check(_NAMES[0], detail, lambda: against(laws.chi0, point.activity, {}))
    if point.distance > 0:
        detail, distance = f"D = xi(D) = {float(point.distance):.10g} {where}", fraction(point.distance, "distance")
        yield check(_NAMES[1], detail, lambda: against(laws.xi, point.distance, {"distance": distance}))
    else:
        yield Check(_NAMES[1], "skipped", 0, f"no D > 0 {where}, since chi1 = {float(point.chi1):.6g} is not above 1")
    yield check(_NAMES[2], "the limit of the formula", lambda: Pair(xi(tiny), mp.zero, point.activity))
    if point.chi1 < np.inf:
        detail = "the slope of the formula against quadrature"
        yield check(_NAMES[3], detail, lambda: against(laws.chi1, xi(tiny) / mp.convert(tiny), {}))
    else:
        yield Check(_NAMES[3], "skipped", 0, "chi1 is infinite")
