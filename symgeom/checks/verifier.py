"""Check each law against quadrature of its defining integral."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, partial
from typing import Any

import mpmath
import numpy as np
import sympy as sp

from symgeom.activation.cases import Case, explore, sample_values
from symgeom.activation.pieces import decompose
from symgeom.arguments import Kind
from symgeom.checks.claims import claimed_value, read_claim
from symgeom.checks.reference import Reference
from symgeom.checks.report import Check, Report, agreeing_digits
from symgeom.errors import AccuracyError, ArgumentError, ReadingError, UndefinedError
from symgeom.laws.documents import title
from symgeom.laws.formula import Formula
from symgeom.laws.laws import Laws, derive
from symgeom.mpfunctions import context
from symgeom.networks.mean_field import MeanField
from symgeom.numerics.precise.digits import check_digits, exact, exact_coordinates, fraction

Arguments = dict[str, Fraction]
_GUARD = 6


def _points(names: str, *rows: str) -> list[Arguments]:
    return [dict(zip(names.split(), map(Fraction, row.split()), strict=True)) for row in rows]


_LAYER = "weight_var bias_var activity"
# The overlaps and distances give the same three pairs (q, c): (1.3, 0.54), (2, 0.999) and (0.5, −0.56).
POINTS = {
    Kind.ONE_POINT: _points(_LAYER, "4 0.1 0.3", "1.5 0.5 1", "0.4 0.02 1.2", "0.25 0.005 0.1", "13 2.5 2.5"),
    Kind.OVERLAP: _points(f"{_LAYER} overlap", "4 0.1 0.3 0.5", "1.5 0.5 1 0.9987", "0.4 0.02 1.2 -0.625"),
    Kind.DISTANCE: _points(f"{_LAYER} distance", "4 0.1 0.3 0.3", "1.5 0.5 1 0.0026", "0.4 0.02 1.2 3.9"),
    Kind.TWO_POINTS: _points("q1 q2 c", "1.5 0.7 0.6", "0.2 5 -0.85", "2 2 0.9990"),
}


@dataclass(frozen=True)
class Setting:
    """Values for the parameters, the laws that they give, and the reference for those."""

    parameters: Arguments
    laws: Laws
    reference: Callable[[int], Reference]


def verify(
    phi: Any,
    digits: int = 30,
    *,
    claims: Mapping[str, Any] | None = None,
    weight_var: Any = None,
    bias_var: Any = None,
    progress: Callable[..., Iterable[Any]] | None = None,
) -> Report:
    """Check every law and the fixed point, or else the `claims` alone. `progress` wraps the work, as `tqdm` does."""
    laws, digits = derive(phi), check_digits(digits)
    if not isinstance(claims, Mapping | None):
        raise ArgumentError('claims is a mapping, such as {"chi1": "weight_var/2"}')
    laws.chi0.lambdify()  # An undefined function has no numbers: that is bad input, not an inconclusive check.
    settings = list(_settings(laws))
    if not settings:
        raise ArgumentError("no values were found at which the activation is defined: bind its parameters")
    jobs: list[Callable[[], Iterable[Check]]]
    if claims:
        read = [(laws[name], read_claim(claim, laws[name])) for name, claim in claims.items()]
        jobs = [partial(_claim_checks, formula, claim, settings, digits) for formula, claim in read]
    else:
        if (weight_var is None) and bias_var is not None:
            raise ArgumentError("give weight_var as well as bias_var")
        network = None if weight_var is None else MeanField(settings[0].laws, weight_var, bias_var or 0)
        jobs = [partial(_law_checks, formula, settings, digits) for formula in laws]
        jobs.append(partial(_fixed_point_checks, settings[0], network, digits))
    checks = [check for job in (jobs if progress is None else progress(jobs, total=len(jobs))) for check in job()]
    return Report(title(laws.activation), digits, tuple(checks))


def _settings(laws: Laws) -> Iterator[Setting]:
    """One for each case of the parameters, and as many more as it takes to try each with both signs."""
    parameters, assumed = laws.activation.parameters, laws.activation.assumed
    cases = [outcome.case.condition & assumed for outcome in explore(laws.activation.expr, decompose)]
    signed = [[case & (sign * p > 0) for case in cases] for p in parameters for sign in (1, -1)]
    tried: list[dict[Any, Any]] = []
    for options in [[case] for case in cases] + signed:
        if any(option.xreplace(values) == sp.true for option in options for values in tried):
            continue
        for values in (sample_values(option, parameters, skip) for skip in range(3) for option in options):
            with suppress(ReadingError):
                if values is not None:
                    fixed = laws.bind(values)
                    splits = decompose(fixed.activation.expr, Case()).breaks
                    exact_values = {symbol.name: Fraction(str(value)) for symbol, value in values.items()}
                    tried.append(values)
                    yield Setting(exact_values, fixed, cache(partial(Reference, fixed.activation.expr, splits)))
                    break


def _cases(formula: Formula, settings: list[Setting]) -> Iterator[tuple[Setting, Arguments]]:
    """Every point for the first setting, one for the others. A law that can diverge gets smaller variances."""
    for index, setting in enumerate(settings):
        for point in POINTS[formula.kind][: 1 if index else None]:
            parts = setting.laws[formula.name].plan.parts
            if formula.kind is not Kind.ONE_POINT and any("grows" in part.reason for part in parts):
                point = {
                    name: value / 128 if name in ("q1", "q2", "weight_var", "bias_var") else value
                    for name, value in point.items()
                }
            yield setting, point


def _expected(formula: Formula, setting: Setting, point: Arguments, digits: int) -> tuple[Any, Any]:
    """The reference value, and the scale against which a difference from it counts."""
    at = exact_coordinates(point)
    for guard in (_GUARD, _GUARD + 25):
        value, error = setting.reference(digits + guard).law(formula.name, at)
        if error * 10 ** (digits + 1) <= abs(value):
            return value, value
    return value, error * 10 ** (digits + _GUARD)  # It vanishes, so only its terms have a size.


def _compare(
    name: str, detail: str, digits: int, most: int, pairs: Callable[[], Iterable[tuple[Any, Any, Any, Any]]]
) -> Check:
    """`pairs` yields (where, found, expected, scale)."""
    fewest = most
    try:
        for where, found, expected, scale in pairs():
            is_finite = abs(expected) < np.inf and abs(found) < np.inf
            agreed = agreeing_digits(expected - found, scale, most) if is_finite else most * bool(found == expected)
            if agreed < digits:
                place = ", ".join(f"{key} = {float(value):g}" for key, value in where.items())
                shown = partial(mpmath.nstr, n=max(10, agreed + 3))
                found, expected = (context(most + 10).mpf(value) for value in (found, expected))
                return Check(name, "fail", agreed, f"{shown(found)} against {shown(expected)} at {place}")
            fewest = min(fewest, agreed)
    except AccuracyError as error:
        return Check(name, "inconclusive", 0, str(error))
    except UndefinedError as error:
        return Check(name, "skipped", 0, str(error))
    return Check(name, "pass", fewest, detail)


def _law_checks(formula: Formula, settings: list[Setting], digits: int) -> Iterator[Check]:
    cases = list(_cases(formula, settings))
    float_digits = round(-np.log10(formula.plan.tolerance))

    def precise() -> Iterator[tuple[Any, Any, Any, Any]]:
        for setting, point in cases:
            at = point | setting.parameters
            yield at, formula.evalf(digits + 3, **at), *_expected(formula, setting, point, digits)

    def floats() -> Iterator[tuple[Any, Any, Any, Any]]:
        for setting, point in cases:
            at = point | setting.parameters
            found = float(formula(**{name: float(value) for name, value in at.items()}))
            reference = setting.reference(max(digits, 15) + _GUARD)
            value = reference.mp.mpf(
                formula.evalf(20, **at)
                if formula.closed_form
                else reference.law(formula.name, exact_coordinates(point))[0]
            )
            yield at, found, value, _promised_scale(formula, reference, point, value)

    if not formula.closed_form:
        yield _compare(
            formula.name,
            f"no closed form: float64 code against quadrature at {len(cases)} points",
            float_digits,
            16,
            floats,
        )
        return
    is_infinite = all(solution.parts[-1].expr.is_infinite for solution in formula.solutions)
    detail = (
        "infinite, as one-sided limits confirm" if is_infinite else f"formula against quadrature at {len(cases)} points"
    )
    yield _compare(formula.name, detail, digits, digits, precise)
    yield _compare(f"{formula.name} float64", "float64 code against the formula", float_digits, 16, floats)


def _promised_scale(formula: Formula, reference: Reference, point: Arguments, value: Any) -> Any:
    if formula.kind is not Kind.TWO_POINTS:
        return 1 if formula.name == "psi" else value
    norms = [
        reference.law("chi0" if formula.name == "kernel" else "chi1", {"q": point[q], "weight_var": Fraction(1)})[0]
        for q in ("q1", "q2")
    ]
    return reference.mp.sqrt(norms[0] * norms[1]) if max(norms) < np.inf else value


def _claim_checks(formula: Formula, claim: Any, settings: list[Setting], digits: int) -> Iterator[Check]:
    cases = list(_cases(formula, settings))

    def pairs() -> Iterator[tuple[Any, Any, Any, Any]]:
        for setting, point in cases:
            found = claimed_value(claim, exact_coordinates(point) | setting.parameters, digits)
            yield point | setting.parameters, found, *_expected(formula, setting, point, digits)

    yield _compare(formula.name, f"claimed formula against quadrature at {len(cases)} points", digits, digits, pairs)


def _fixed_point_checks(setting: Setting, network: MeanField | None, digits: int) -> Iterator[Check]:
    laws, names = setting.laws, ("activity fixed point", "distance fixed point", "xi(0) = 0", "xi'(0) = chi1")
    is_closed = laws.xi.closed_form
    digits = digits if is_closed else 10
    try:
        network = network or MeanField.example(laws)
        point = network.fixed_point(digits=digits + 8 if is_closed else None)
    except AccuracyError as error:
        yield from (Check(name, "inconclusive", 0, str(error)) for name in names)
        return
    layer = {"weight_var": Fraction(str(network.weight_var)), "bias_var": Fraction(str(network.bias_var))}
    where = "at " + ", ".join(f"{name} = {float(value):g}" for name, value in (layer | setting.parameters).items())
    where += "" if is_closed else ", in float64"
    if not 0 < point.activity < np.inf:
        yield from (Check(name, "skipped", 0, f"{where}: {point.note}") for name in names)
        return
    at = layer | {"activity": fraction(point.activity, "activity")}

    def check(name: str, detail: str, found: Callable[[], Any], law: Formula | None, more: Arguments) -> Check:
        def pairs() -> Iterator[Any]:
            yield at | more, found(), *(_expected(law, setting, at | more, digits) if law else (0, point.activity))

        return _compare(name, detail, digits, digits, pairs)

    def xi(distance: Fraction) -> Any:
        mp = setting.reference(digits + _GUARD).mp
        arguments = at | {"distance": distance}
        return mp.mpf(
            laws.xi.evalf(digits + 3, **arguments)
            if is_closed
            else laws.xi(**{k: float(v) for k, v in arguments.items()})
        )

    tiny = min(at["activity"], Fraction(1)) / 10 ** (2 * digits + 20)
    yield check(names[0], f"A = chi0(A) = {float(point.activity):.10g} {where}", lambda: point.activity, laws.chi0, {})
    if point.distance > 0:
        detail = f"D = xi(D) = {float(point.distance):.10g} {where}"
        yield check(
            names[1], detail, lambda: point.distance, laws.xi, {"distance": fraction(point.distance, "distance")}
        )
    else:
        yield Check(names[1], "skipped", 0, f"no D > 0 {where}, since chi1 = {float(point.chi1):.6g} is not above 1")
    yield check(names[2], "the limit of the formula", lambda: xi(tiny), None, {})
    if point.chi1 < np.inf:
        slope = lambda: xi(tiny) / exact(setting.reference(digits + _GUARD).mp, tiny)  # noqa: E731
        yield check(names[3], "the slope of the formula against quadrature", slope, laws.chi1, {})
    else:
        yield Check(names[3], "skipped", 0, "chi1 is infinite")
