"""The verdict on a claim. A scan against our own values finds where it departs, and quadrature decides there."""

import math
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cache

import mpmath
import sympy as sp

from symgeom.arguments import VARIANCES, Kind
from symgeom.checks.claims import Claim
from symgeom.checks.comparison import Comparison, Pair, Undecided
from symgeom.checks.formulas import in_floats, promised_digits
from symgeom.checks.points import Site, Space
from symgeom.checks.reference.values import settled
from symgeom.checks.report import Check
from symgeom.errors import AccuracyError, SymgeomError, UndefinedError
from symgeom.gaussian.language import Mean
from symgeom.laws.formula import Formula
from symgeom.mpfunctions import context
from symgeom.symbols import ARGUMENTS

# A claim with means in it costs a quadrature at each point, so it is tried at about so many.
_COSTLY_POINTS = 40
# So many points at the switches of a claim are tried to all digits, by quadrature.
_SWITCH_POINTS = 6
# So many of them are tried to all digits against a closed form.
_EXACT_POINTS = 100
# A failure is shown where it is plainest; to agree in no more digits than this is plain enough.
_PLAINLY_WRONG = 1
_BY_QUADRATURE = "claimed formula against quadrature"
# A point of the scan is left out where the claim loses more digits than this.
_MOST_LOST_IN_SCAN = 100
# A ratio is found from values of so many digits, and is simple if its numbers are no larger than this.
_RATIO_DIGITS, _SIMPLE = 30, 100


def claim_check(formula: Formula, claim: Claim, digits: int, name: str) -> Check:
    used = {symbol.name for symbol in claim.expr.free_symbols}
    space = Space(formula, is_equal=formula.kind is Kind.TWO_POINTS and "q" in used)
    ordinary = space.ordinary()

    def integrated(site: Site) -> Pair:
        found, expected = claim.value(site.at, digits), settled(formula.definition.expr, site.at, digits)
        if mpmath.isnan(found) and mpmath.isinf(expected.value):
            raise UndefinedError("the mean diverges, and the claim has no value")
        pair = Pair.of(found, expected, digits)
        if claim.cancels and pair.agreeing(digits) < digits and site not in ordinary:
            raise Undecided("the function departs from quadrature, but it loses digits: give it as text or SymPy")
        return pair

    def beside_ours(site: Site, needed: int) -> Pair:
        claimed = claim.value(site.at, needed + 2, _MOST_LOST_IN_SCAN)
        if needed <= promised_digits(formula):
            try:
                return in_floats(formula, site, claimed)
            except AccuracyError:
                if not formula.closed_form:
                    raise
        ours = formula.evalf(needed + 2, **site.given)
        return Pair(ours, claimed, ours)

    @cache
    def scanned(site: Site) -> tuple[Pair, int]:
        """With the digits that agree. Where the claim switches, a closed form is worth all of them."""
        needed = digits if site in exact else min(digits, promised_digits(formula))
        pair = beside_ours(site, needed)
        return pair, digits if (agreeing := pair.agreeing(needed)) == needed else agreeing

    def clearness(site: Site) -> int:
        with suppress(SymgeomError):
            return max(scanned(site)[1], _PLAINLY_WRONG)
        return digits

    def judged(site: Site) -> Pair:
        """Agreement with our value stands; a departure is for quadrature to judge."""
        pair, agreeing = scanned(site)
        if agreeing == digits:
            return replace(pair, found=pair.expected)
        try:
            return integrated(site)
        except AccuracyError as error:
            if mpmath.isinf(pair.found):
                raise
            raise Undecided(f"the claim departs from our value, and quadrature cannot decide: {error}") from None

    def defined(site: Site) -> Pair:
        """By quadrature, unless the formula refuses these parameters."""
        with suppress(AccuracyError):
            formula(**{name: float(value) for name, value in site.given.items()})
        return integrated(site)

    comparison = Comparison(name, digits, wording="yours is {} and ours {} at {}")
    comparison.run(_BY_QUADRATURE, defined, ordinary)
    if not comparison.verdict:
        around = [] if claim.function else space.around(claim.expr)
        exact = set(around[:_EXACT_POINTS] if formula.closed_form else ())
        scan = around + space.scan() + (space.fine() if claim.function else [])
        step = len(scan) // _COSTLY_POINTS + 1 if claim.expr.has(Mean) else 1
        comparison.run("against our own values", judged, (), sorted(scan[::step], key=clearness))
        comparison.run(_BY_QUADRATURE, defined, (), around[:_SWITCH_POINTS] + space.far())
    check = comparison.check(if_nothing="fail")
    with suppress(SymgeomError):
        if check.status == "fail" and (ratio := _ratio(formula, claim, space)) not in (None, 1):
            shown = ("({})" if ratio.is_Add else "{}").format(sp.sstr(ratio, full_prec=False))
            return replace(check, detail=f"{check.detail}; yours is {shown.replace('**', '^')} times ours")
    return check


def _ratio(formula: Formula, claim: Claim, space: Space) -> sp.Expr | None:
    """Theirs over ours, if that is a constant times whole or half powers of the variables, of 1 + q and of 1 + 2q."""
    mp, sites = context(_RATIO_DIGITS), space.generic(2)
    names = [name for name in (*ARGUMENTS, *formula.parameters) if sites[0].at.get(name)]
    # Equal variances, and a distance, would be a second name for what is there already.
    symbols = [sp.Symbol(name, positive=True) for name in names if name in space.axes or name not in VARIANCES]
    factors = [*symbols, *(1 + k * s for s in symbols if s.name in VARIANCES for k in (1, 2))]

    def values(site: Site) -> list[mpmath.mpf]:
        ours = settled(formula.definition.expr, site.at, _RATIO_DIGITS)
        theirs = claim.value(site.at, _RATIO_DIGITS)
        if not (ours.has_digits(_RATIO_DIGITS) and ours.value and theirs and mp.isfinite(theirs * ours.value)):
            raise UndefinedError("there is no ratio")
        return [mp.convert(theirs) / ours.value, *(settled(f, site.at, _RATIO_DIGITS).value for f in factors)]

    first, second = map(values, sites)
    logs, tolerance = [mp.log(abs(mp.convert(a) / b)) for a, b in zip(first, second, strict=True)], mp.mpf(10) ** -26
    if abs(logs[0]) < tolerance:
        relation = [1] + [0] * len(factors)
    elif not (relation := mp.pslq(logs, tolerance, maxcoeff=12, maxsteps=10_000)) or abs(relation[0]) not in (1, 2):
        return None
    varying = sp.Mul(*(f ** sp.Rational(-n, relation[0]) for f, n in zip(factors, relation[1:], strict=True)))
    ratio = _constant(first[0] / settled(varying, sites[0].at, _RATIO_DIGITS).value) * varying
    for site in space.ordinary():  # It must hold in every case of the parameters.
        with suppress(UndefinedError):
            if abs(values(site)[0] / settled(ratio, site.at, _RATIO_DIGITS).value - 1) > 1e-9:
                return None
    return ratio if varying != 1 or abs(ratio - 1) > 1e-9 else None


def _constant(value: mpmath.mpf) -> sp.Expr:
    """The root of a simple fraction, times a half power of π; or else a decimal."""
    mp = context(_RATIO_DIGITS)
    for power in sorted(range(-4, 5), key=abs):
        square = value.real**2 / mp.pi**power
        simple = Fraction(float(square)).limit_denominator(_SIMPLE) if 1 / _SIMPLE <= square <= _SIMPLE**2 else 0
        if abs(square - mp.convert(simple)) < square * mp.mpf(10) ** -25:
            return int(math.copysign(1, value.real)) * sp.sqrt(sp.Rational(simple) * sp.pi**power)
    return sp.Float(value.real, 12)
