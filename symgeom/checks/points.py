"""Where a formula is tried: ordinary points, the ends of the promised range, and a dense scan between them."""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction

import sympy as sp

from symgeom import symbols
from symgeom.activation.cases import sample_values
from symgeom.arguments import LAYER, VARIANCES, Kind, with_both_variances
from symgeom.checks.landmarks import crossings, oscillates, scales, switches
from symgeom.checks.reference.values import Point
from symgeom.errors import ArgumentError, ReadingError
from symgeom.laws.formula import Formula
from symgeom.laws.laws import derive
from symgeom.numerics.precise.digits import exact_coordinates

# Values on axes that vary freely: `share` is the part of q that the bias makes, and c then follows from the overlap.
Place = dict[str, Fraction]


def _numbers(text: str) -> list[Fraction]:
    return list(map(Fraction, text.split()))


def _places(*rows: str) -> list[Place]:
    return [dict(zip("q weight_var share overlap q1 q2 c".split(), _numbers(row), strict=True)) for row in rows]


# Binary fractions give every law the same exact q and c, so that the laws share their quadratures.
_ORDINARY = _places("1.25 3 1/10 0.5 1.5 0.7 0.6", "3 2 1/4 127/128 3 3 509/512", "0.375 0.25 1/6 -0.75 0.375 5 -0.85")
_PLAIN = _places("1 1 0 0.5 1 1 0.5")[0]
_FAR = _places(
    "1e-8 1 0 0.75 1e-8 1e-8 0.75",
    "1e8 1 0 1073741823/1073741824 1e8 1e8 1073741823/1073741824",
    "30 1 0 -1 30 30 -1",
    "1.25 1 0 1 1.25 1.25 1",
)
_CORRELATIONS = _numbers("0 1e-6 0.1 0.5 0.9 0.999 0.999999 0.999999999999 1")
_SIZES = _numbers("0 1e-3 0.1 1 3 10 100 1000")
_GRIDS = {
    **{name: [Fraction(10) ** k for k in range(-8, 9)] for name in (*VARIANCES, "activity")},
    **{name: sorted({side * c for c in _CORRELATIONS for side in (-1, 1)}) for name in ("c", "overlap")},
    "weight_var": _numbers("1e-4 0.1 1 10 1e4"),
    "share": _numbers("0 1e-6 0.5 0.999999"),
}
# Where nothing else shows the switches: twelve points a decade, and fifty to a unit of correlation.
_FINE_SIZES = [Fraction(f"{10 ** (k / 12):.3g}") for k in range(-8 * 12, 8 * 12 + 1)]
_FINE_CORRELATIONS = [Fraction(k, 50) for k in range(-50, 51)]
_BOUNDED = ("c", "overlap", "share")
# Points of the scan at which all variables move at once, and at which several switches of a claim are combined.
_SCATTERED, _COMBINED = 60, 200
# Quadrature goes to so many of the scales of φ, and follows an oscillation to this multiple of the least.
_MOST_SCALES, _OSCILLATING_REACH = 2, 100
# A scale within this factor of 1 is among the ordinary variances.
_ORDINARY_REACH = 4
# Where a mean can diverge, the ordinary variances are so many times smaller.
_SHRINK = 128


@dataclass(frozen=True, eq=False)
class Site:
    """`given` is what a Formula is called with. Its arguments are floats, so that float64 sees the same point."""

    given: Point
    at: Point

    def __str__(self) -> str:
        given = ", ".join(f"{name} = {float(value)}".removesuffix(".0") for name, value in self.given.items())
        derived = [f"{n} = {float(self.at[n]):.13g}" for n in "qc" if n in self.at.keys() - self.given.keys()]
        return given + (f" ({', '.join(derived)})" if derived else "")


class Space:
    """The arguments and parameters of a formula. With `is_equal`, its two variances are both q."""

    def __init__(self, formula: Formula, is_equal: bool = False) -> None:
        self._formula, self._kind, self._parameters = formula, formula.kind, formula.definition.parameters
        pair = ("q",) if is_equal else ("q1", "q2")
        axes = {
            Kind.ONE_POINT: ("q", "weight_var", "share"),
            Kind.TWO_POINTS: (*pair, "c"),
            Kind.INPUTS: ("activity", "overlap"),
        }
        self.axes = axes.get(self._kind, ("q", "weight_var", "share", "overlap"))
        self._variances = [name for name in self.axes if name in (*VARIANCES, "activity")]
        self.settings = list(settings([s.case.condition for s in formula.solutions], formula))
        if not self.settings:
            raise ArgumentError("no values were found at which the activation is defined: bind its parameters")
        self._bases = [self._on_axes(_PLAIN) | setting for setting in self.settings]
        self._bases.insert(1, self._on_axes(_ORDINARY[-1]) | self.settings[0])
        self._usual = [self._on_axes(place) | self.settings[0] for place in _ORDINARY]
        self._usual += [self._on_axes(_ORDINARY[0]) | other for other in self.settings[1:]]

    @property
    def _can_diverge(self) -> bool:
        conditions = sp.Tuple(*(part.condition for part in self._formula.plan.parts))
        return any(r.has(*symbols.ARGUMENTS.values()) for r in conditions.atoms(sp.Ge, sp.Gt, sp.Le, sp.Lt))

    def ordinary(self) -> list[Site]:
        """Every ordinary point in the first case of the parameters, and one in each of the others."""
        shrink = _SHRINK if self._can_diverge else 1
        return self._sites(place | {name: place[name] / shrink for name in self._variances} for place in self._usual)

    def far(self) -> list[Site]:
        """The ends of the range, and the scales of φ that lie farthest from 1, as far as quadrature is quick."""
        expr, first = self._formula.definition.expr, self.settings[0]
        own = sorted(scales(expr, first), key=lambda scale: max(scale, 1 / scale))
        places = [self._on_axes(place) | first for place in _FAR] + self._usual * self._can_diverge
        apart = [scale for scale in own if max(scale, 1 / scale) > _ORDINARY_REACH]
        places += [self._at_scale(self._on_axes(_PLAIN) | first, scale) for scale in apart[-_MOST_SCALES:]]
        places += [self._on_axes(place) | other for other in self.settings[1:] for place in _FAR[:2]]
        if oscillates(expr):
            reach = _OSCILLATING_REACH * min(own, default=Fraction(1))
            places = [place | {name: min(place[name], reach) for name in self._variances} for place in places]
        return self._sites(places)

    def scan(self) -> list[Site]:
        """Lines along every axis and through the scales of φ, and points off those lines; the ordinary ones first."""
        rng, places = random.Random(0), []
        for index, base in enumerate(self._bases):
            sizes = {scale * step for scale in scales(self._formula.definition.expr, base) for step in (1, 16)}
            places += [self._at_scale(base, size) for size in (*_GRIDS["q"], *sorted(sizes))]
            moved = base if index < 2 else [name for name in base if name in ("c", "overlap")]
            places += [base | {name: value} for name in moved for value in self._grid(name)]
        places += [{name: rng.choice(self._grid(name)) for name in self._bases[0]} for _ in range(_SCATTERED)]
        return self._sites(sorted(places, key=self._remoteness))

    def fine(self) -> list[Site]:
        """Close steps along every axis."""
        first = self._bases[0]
        places = [first | {name: value} for name in first for value in self._grid(name, is_fine=True)]
        return self._sites(sorted(places, key=self._remoteness))

    def around(self, claim: sp.Basic) -> list[Site]:
        """At every switch of a claim and on each side of it: along each axis, and then along several at once."""
        rng, first, places = random.Random(0), self._bases[0], []
        found = [g.xreplace(self._in_axes(g)) for g in switches(claim)]
        marked = {name: {value} for name, value in first.items()}
        for base, name in itertools.product(self._bases, first):
            grid = self._grid(name, is_fine=base is first)
            own = self._beside(name, {zero for g in found for zero in crossings(g, name, base, grid)})
            marked[name] |= own
            places += [base | {name: value} for value in sorted(own)]
        mixed = [{name: rng.choice(sorted(marked[name])) for name in first} for _ in range(_COMBINED if places else 0)]
        return self._sites(place for group in (places, mixed) for place in sorted(group, key=self._remoteness))

    def generic(self, count: int) -> list[Site]:
        """Near an ordinary point, with no simple relation between the values."""
        rng, base = random.Random(0), self._on_axes(_ORDINARY[0]) | self.settings[0]
        return self._sites({n: v * Fraction(rng.uniform(0.8, 1.2)) for n, v in base.items()} for _ in range(count))

    def _on_axes(self, place: Place) -> Place:
        return {name: place["q" if name == "activity" else name] for name in self.axes}

    def _at_scale(self, place: Place, variance: Fraction) -> Place:
        return place | dict.fromkeys(self._variances, variance)

    def _grid(self, name: str, is_fine: bool = False) -> list[Fraction]:
        values = _GRIDS[name] if name in self.axes else [side * size for size in _SIZES for side in (-1, 1)]
        if is_fine:
            more = _FINE_CORRELATIONS if name in _BOUNDED else [s * size for size in _FINE_SIZES for s in (-1, 1)]
            lo, hi = min(values), max(values)
            values = values + [value for value in more if lo < value < hi and (name in self.axes or abs(value) > 1e-3)]
        return sorted({value for value in values if self._allows(name, value)})

    def _allows(self, name: str, value: Fraction) -> bool:
        if name in _BOUNDED and name in self.axes:
            return 0 <= value < 1 if name == "share" else abs(value) <= 1
        return value > 0 or any(p.name == name and not p.is_nonnegative for p in self._parameters)

    def _beside(self, name: str, zeros: set[Fraction]) -> set[Fraction]:
        values = _with_neighbours(zeros, lambda z: (1 - abs(z) if name in _BOUNDED else abs(z)) or Fraction(1))
        return {value for value in values if self._allows(name, value)}

    def _remoteness(self, place: Place) -> Fraction:
        sizes = [1 - abs(v) if name in _BOUNDED else abs(v) for name, v in place.items()]
        return sum((max(size, 1 / size) if size else Fraction(1000) for size in sizes), Fraction(0))

    def _in_axes(self, expr: sp.Expr) -> dict[sp.Symbol, sp.Expr]:
        s, share = symbols, symbols.parameter("share")
        activity = (1 - share) * s.q / s.weight_var if "share" in self.axes else s.activity
        known = {"bias_var": share * s.q, "activity": activity, "distance": 2 * activity * (1 - s.overlap)}
        known |= {"c": share + (1 - share) * s.overlap, "q1": s.q, "q2": s.q}
        return {n: known[n.name] for n in expr.free_symbols if n.name in known and n.name not in self.axes}

    def _sites(self, places: Iterable[Place]) -> list[Site]:
        return list({str(site): site for site in map(self._site, places)}.values())

    def _site(self, place: Place) -> Site:
        at = {name: place[name] for name in self.axes}
        if "share" in at:
            q, share = at.pop("q"), at.pop("share")
            at |= {"bias_var": share * q, "activity": (1 - share) * q / at["weight_var"]}
        at = {name: Fraction(float(value)) for name, value in at.items()}
        names = list(at)
        if "overlap" in at:
            at["distance"] = 2 * at["activity"] * (1 - at["overlap"])
            used = {symbol.name for symbol in self._formula.definition.expr.free_symbols}
            names = [*LAYER, self._kind.name.lower()] if "weight_var" in at else [n for n in at if n in used]
        if "weight_var" not in at:
            names = [name for name in names if name not in self._formula.plan.fixed]
        if "distance" in names:
            at["distance"] = Fraction(float(at["distance"]))
            at["overlap"] = 1 - at["distance"] / (2 * at["activity"])
        parameters = {name: place[name] for name in self._formula.parameters}
        at = exact_coordinates(at)
        return Site({n: at[n] for n in names} | parameters, at | with_both_variances(Kind.TWO_POINTS, at) | parameters)


def settings(cases: Sequence[sp.Basic], formula: Formula) -> Iterator[Place]:
    """Values of the parameters: one set for each case, and as many more as it takes to try each with both signs."""
    parameters, activation = formula.definition.parameters, formula.activation
    cases = [case & formula.definition.assumed for case in cases]
    signed = [[case & (sign * p > 0) for case in cases] for p in parameters for sign in (1, -1)]
    tried: list[dict[sp.Symbol, sp.Expr]] = []
    for options in [[case] for case in cases] + signed:
        if any(option.xreplace(values) == sp.true for option in options for values in tried):
            continue
        sampled = (sample_values(option, parameters, skip) for skip in range(3) for option in options)
        for values in itertools.chain(sampled, *(_near_borders(option, parameters) for option in options)):
            with suppress(ReadingError):
                if values is not None:
                    if activation:  # This refuses values at which it has a pole.
                        derive(activation.bind({p: values[p] for p in activation.parameters}))
                    tried.append(values)
                    yield {symbol.name: Fraction(value.p, value.q) for symbol, value in values.items()}
                    break


def _near_borders(case: sp.Basic, parameters: Sequence[sp.Symbol]) -> Iterator[dict[sp.Symbol, sp.Expr]]:
    """Values in a case that is too narrow, or too far out, to be met by chance."""
    for moved in parameters:
        at = {p.name: Fraction(13 + 4 * index, 10) for index, p in enumerate(parameters)}
        borders = [g for g in switches(case) if g.free_symbols <= set(parameters)]
        zeros = {zero for g in borders for zero in crossings(g, moved.name, at, _FINE_SIZES)}
        for value in sorted(_with_neighbours(zeros, lambda z: abs(z) or Fraction(1))):
            values = {p: sp.Rational(value if p == moved else at[p.name]) for p in parameters}
            if case.xreplace(values) == sp.true:
                yield values


def _with_neighbours(zeros: set[Fraction], reach: Callable[[Fraction], Fraction]) -> set[Fraction]:
    """With a point between each two, and one at half its reach on either side of each."""
    between = [(a + b) / 2 for a, b in itertools.pairwise(sorted(zeros))]
    return {*zeros, *between, *(z + side * reach(z) / 2 for z in zeros for side in (-1, 1))}


def extent(sites: Sequence[Site]) -> str:
    """The range of the variances, the correlation and the parameters."""
    ranges: dict[str, list[Fraction]] = {}
    for site in sites:
        for name, value in _telling(site).items():
            ranges.setdefault("q1 and q2" if name in ("q1", "q2") else name, []).append(value)
    ends = {name: dict.fromkeys(f"{float(end(values)):.3g}" for end in (min, max)) for name, values in ranges.items()}
    text = ", ".join(f"{name} {'from' if len(own) > 1 else '='} {' to '.join(own)}" for name, own in ends.items())
    return text.replace("e+", "e").replace("e0", "e").replace("e-0", "e-")


def _telling(site: Site) -> Mapping[str, Fraction]:
    if "bias_var" not in site.given:
        return site.given
    own = {name: value for name, value in site.given.items() if name not in symbols.ARGUMENTS}
    return {name: site.at[name] for name in "qc" if name in site.at} | own
