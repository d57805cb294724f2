"""The rules of `Moments`, recorded as equations between means. A mean that is on the sheet is not derived again."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import sympy as sp

from symgeom.gaussian.fractions import Fraction
from symgeom.gaussian.integrate import Integration, expectation
from symgeom.gaussian.moments import Atom, Moments, Pinned
from symgeom.gaussian.monomials import Monomial, written
from symgeom.gaussian.shorten import with_squares
from symgeom.gaussian.steps import By, Step
from symgeom.gaussian.tidy import product
from symgeom.special import Density
from symgeom.symbols import u, v, x

# A reader can put two levels of equations into each other unaided. A taller table shows the value of each entry.
_LEVELS_BY_EYE = 2
Combination = list[tuple[Fraction, sp.Expr, Monomial]]


@dataclass(frozen=True)
class Working:
    """A mean is `expanded` into monomials by `rule`. `steps` then reduce that to `reduced`, and evaluate its means."""

    rule: By
    expanded: sp.Expr
    steps: tuple[Step, ...]
    reduced: sp.Expr
    reductions: tuple[sp.Expr, ...]  # the left sides of the steps that lead from `expanded` to `reduced`
    evaluations: tuple[sp.Expr, ...]  # and from `reduced` to the closed form


class Worksheet:
    def __init__(self) -> None:
        self.derived: set[sp.Expr] = set()

    def work(self, integration: Integration) -> Working:
        return _Table(integration, self.derived).working()


class _Table:
    def __init__(self, integration: Integration, derived: set[sp.Expr]) -> None:
        self.integration, self.derived = integration, derived
        self.field, self.writer = integration.field, integration.writer
        self._moments = cache(integration.moments)
        self.mean, self.reduction, self.height = cache(self._mean), cache(self._reduction), cache(self._height)

    def working(self) -> Working:
        is_merged, terms = self._terms()
        # Of two images under 1 ↔ 2 the first is derived, and that is always the one with its exponential in u.
        monomials = sorted(dict.fromkeys(term[2] for term in terms), key=lambda m: not any(m.shapes[0].exponent))
        monomials.sort(key=self.height, reverse=True)
        new = sorted(self._new(monomials), key=self.height, reverse=True)
        is_tall = any(self.height(monomial) > _LEVELS_BY_EYE for monomial in new)
        lowering = [self._lowering(m, is_tall) for m in new if not m.is_basic]
        basic = [list(self._evaluation(m)) for m in new if m.is_basic]
        chains = [*basic, *reversed(lowering)] if is_tall else [*lowering, *basic]
        regressions = [_regression(*equation) for equation in self.integration.regressions]
        steps = [*itertools.chain(*chains), *regressions]
        reduced = self._in_basic_means(terms)
        lowered = [m for m in (monomials if is_tall else self._reached(monomials)) if not m.is_basic]
        return Working(
            By.SYMMETRY if is_merged else By.LINEARITY,
            self._sum(terms) + self.integration.outside + sp.Add(*(mean for mean, _ in self.integration.regressions)),
            tuple(steps),
            self._sum(reduced) + self.integration.leftover,
            (*map(self._source, lowered), *(step.shown[0] for step in regressions)),
            tuple(self._source(monomial) for _, _, monomial in reduced),
        )

    def _terms(self) -> tuple[bool, Combination]:
        """The integrand multiplied out; and whether two terms were one, or one was 0, by (u, v) → (−u, −v)."""
        terms: Combination = []
        for choice in self.integration.choices:
            shapes = tuple(shape for shape, _ in choice)
            for parts in itertools.product(*(polynomial.items() for _, polynomial in choice)):
                powers, values = zip(*parts, strict=True)
                weight = self.field.one
                for value in values:
                    weight *= self.field(value)
                terms.append((weight, *Monomial(powers, shapes).plain()))
        present, merged = {monomial for _, _, monomial in terms}, []
        for weight, factor, monomial in terms:
            sign, image = monomial.reflected()
            if image in present and _leaning(image) > _leaning(monomial):
                merged.append((weight, factor * sign, image))
            elif (sign, image) != (-1, monomial):
                merged.append((weight, factor, monomial))
        return merged != terms, _gathered(merged)

    def _new(self, monomials: list[Monomial]) -> Iterator[Monomial]:
        """Those that are not on the sheet, with all that they lead to. They are on it afterwards."""
        pending = list(monomials)
        while pending:
            monomial = pending.pop(0)
            if isinstance(mean := self._source(monomial), sp.Integral) and mean not in self.derived:
                self.derived.add(mean)
                yield monomial
                pending += [lower for _, _, lower in self.reduction(monomial)]

    def _reached(self, monomials: list[Monomial]) -> list[Monomial]:
        lower = [self._shown(m) for monomial in monomials for _, _, m in self.reduction(self._shown(monomial))]
        return [*monomials, *self._reached(list(dict.fromkeys(lower)))] if monomials else []

    def _shown(self, monomial: Monomial) -> Monomial:
        """Of a monomial and its image under 1 ↔ 2, the sheet has only one."""
        is_image = self.mean(monomial) not in self.derived and self.mean(monomial.exchanged()) in self.derived
        return monomial.exchanged() if is_image else monomial

    def _source(self, monomial: Monomial) -> sp.Expr:
        return self.mean(self._shown(monomial))

    def _mean(self, monomial: Monomial) -> sp.Expr:
        integrands = monomial.integrands()
        return sp.S.One if set(integrands) == {1} else expectation(integrands, self.integration.variances, whole=True)

    def moments(self, monomial: Monomial) -> Moments:
        return self._moments(monomial.at(monomial.powers, (0,) * len(monomial.orders)).shapes)

    def _reduction(self, monomial: Monomial) -> Combination:
        parts = [] if monomial.is_basic else self.moments(monomial).reduction(monomial.powers, monomial.orders)
        return _gathered([(weight, *monomial.at(powers, orders).plain()) for weight, powers, orders in parts])

    def _height(self, monomial: Monomial) -> int:
        below = (self.height(lower) for _, _, lower in self.reduction(monomial))
        return 0 if monomial.is_basic else 1 + max(below, default=0)

    def _lowering(self, monomial: Monomial, with_value: bool) -> list[Step]:
        pins = {gate.noise != 0 for gate in monomial.gates if gate.order} if max(monomial.orders, default=0) < 2 else ()
        if not any(monomial.powers):
            rule = By.PARTS
        elif True in pins or any(shape.exponent[2] != 0 for shape in monomial.shapes):
            rule = By.STEIN_WITH_WEIGHT
        else:
            rule = By.STEIN_AT_DELTA if pins else By.STEIN
        lower = self.reduction(monomial)
        steps = [Step.of(rule, self.mean(monomial), self._sum(lower))]
        if with_value and (uses := tuple(self._source(m) for _, _, m in lower if not m.is_basic)):
            steps.append(Step.of(By.COLLECTION, self._sum(lower), self._sum(self._in_basic_means(lower)), uses))
        return steps

    def _in_basic_means(self, terms: Combination) -> Combination:
        return _gathered(
            [
                (weight * share, factor * constant, basic)
                for weight, factor, monomial in terms
                for pinned, share in self.moments(monomial).moment(monomial.powers, monomial.orders).items()
                for constant, basic in [monomial.at((0,) * len(monomial.powers), pinned).plain()]
            ]
        )

    def _sum(self, terms: Combination) -> sp.Expr:
        return sp.Add(*(product(with_squares(self.writer.rational(w)), factor, self.mean(m)) for w, factor, m in terms))

    def _evaluation(self, monomial: Monomial) -> Iterator[Step]:
        """Exponentials, then each Φ′, then each delta go into the Gaussian. What is left is a probability."""
        moments, orders, sides = self.moments(monomial), monomial.orders, [self.mean(monomial)]
        is_quadratic = any(shape.exponent[2] != 0 for shape in monomial.shapes)
        stages = [
            (By.SQUARE if is_quadratic else By.SHIFT, (0,) * len(orders)),
            (By.SQUARE, tuple(gate.order * (gate.noise != 0) for gate in monomial.gates)),
            (By.CONDITIONING, orders),
        ]
        needed = [any(any(shape.exponent) for shape in monomial.shapes), any(stages[1][1]), stages[1][1] != orders]
        for rule, pinned in itertools.compress(stages, needed):
            sides.append(self._under(moments, monomial, pinned))
            yield Step.of(rule, *sides[-2:])
        if not all(orders):
            yield Step.of(By.ORTHANT, sides[-1], self.writer.exactly(moments.atom(orders)))

    def _under(self, moments: Moments, monomial: Monomial, pinned: Pinned) -> sp.Expr:
        """The mean of the gates that are not pinned, under the Gaussian that has taken in everything else."""
        state, write, is_pinned = moments.conditioned(pinned), self.writer.rational, iter(pinned)
        names: dict[int, sp.Symbol] = {}
        factors = []
        for axis, shape in enumerate(monomial.shapes):
            for gate in (gate for gate in shape.gates if not next(is_pinned)):
                offset = write(self.field(gate.slope) * state.mean[axis] + self.field(gate.offset))
                moved = replace(gate, offset=min(offset, sp.expand_mul(offset), key=_roots))
                factors.append(written(moved).xreplace({x: names.setdefault(axis, (u, v)[axis])}))
        scale = self.writer.exactly(Atom(state.exponent.reduced(), state.radicand.reduced()))
        if not names:
            return scale
        cov = state.covariance
        correlation = [self.writer.standardised(cov[0][1], cov[0][0] * cov[1][1])] if len(names) == 2 else []
        density = Density(*names.values(), *(write(cov[axis][axis]) for axis in names), *correlation)
        return scale * sp.Integral(sp.Mul(*factors) * density, *((name, -sp.oo, sp.oo) for name in names.values()))


def _regression(left: sp.Expr, right: sp.Expr) -> Step:
    constant, mean = left.as_independent(sp.Integral, as_Add=False)
    return Step.of(By.REGRESSION, mean, sp.Add(*(term / constant for term in sp.Add.make_args(right))))


def _roots(expr: sp.Expr) -> int:
    return str(expr).count("sqrt")


def _leaning(monomial: Monomial) -> list[bool]:
    """Of a monomial and its reflection, the one that leans to the right is kept."""
    slopes = [part for shape in monomial.shapes for part in (*(g.slope for g in shape.gates), shape.exponent[1])]
    places = [-gate.offset for gate in monomial.gates]
    return [not part.could_extract_minus_sign() for part in (*slopes, *places)]


def _gathered(terms: Combination) -> Combination:
    """A rational factor goes into the weight, so that like terms meet."""
    totals: dict[tuple[sp.Expr, Monomial], list[Fraction]] = defaultdict(list)
    for weight, factor, monomial in terms:
        number, rest = factor.as_coeff_Mul()
        totals[rest, monomial].append(weight * int(number.p) / int(number.q))
    sums = {key: sum(weights[1:], weights[0]).reduced() for key, weights in totals.items()}
    return [(weight, *key) for key, weight in sums.items() if weight]
