"""The mean of polynomials, exponentials and at most two gates under a Gaussian in one or two variables."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import sympy as sp
from sympy.polys.rings import PolyRing

from symgeom.gaussian.fractions import Field, Fraction
from symgeom.gaussian.terms import Shape


@dataclass(frozen=True)
class Atom:
    """exp(exponent)·√radicand·P(N(mean, variance) > 0 for each of `levels`), the levels with this covariance."""

    exponent: Fraction
    radicand: Fraction
    levels: tuple[tuple[Fraction, Fraction], ...] = ()
    covariance: Fraction | None = None


@dataclass(frozen=True)
class _Gaussian:
    """exp(exponent)·√radicand times a normal distribution."""

    exponent: Fraction
    radicand: Fraction
    mean: list[Fraction]
    covariance: list[list[Fraction]]


# Which gates a derivative has pinned to their edge. Every derivative of the orthant is a sum over these.
Pinned = tuple[int, ...]
Mixture = dict[Pinned, Fraction]
# A moment as a sum of lower ones: (weight, powers, orders).
Lowered = list[tuple[Fraction, tuple[int, ...], tuple[int, ...]]]


class Moments:
    """E[Π x_i^n_i·shape_i(x_i)] for x ~ N(0, covariance), in four moves.

    1. The exponentials tilt the Gaussian: complete the square.
    2. Gate j is the event Y_j > 0, for a Gaussian level Y_j that includes the gate's noise.
    3. Stein's lemma takes off a power: E[x_i·F] = μ_i·E[F] + Σ_k Cov(x_i, x_k)·E[∂F/∂x_k].
    4. What remains is an orthant probability, or its derivatives in the levels' means.
    """

    def __init__(self, field: Field, covariance: list[list[Fraction]], shapes: tuple[Shape, ...]) -> None:
        self.field = field
        self._tilt(covariance, shapes)
        gates = [(axis, gate) for axis, shape in enumerate(shapes) for gate in shape.gates]
        slopes = [(axis, field(gate.slope)) for axis, gate in gates]
        levels = [(axis, slope, gate) for (axis, slope), (_, gate) in zip(slopes, gates, strict=True)]
        # One Gaussian vector holds the variables and then the levels.
        means = self.mean + [(slope * self.mean[axis] + field(gate.offset)).reduced() for axis, slope, gate in levels]
        rows = [row + [row[axis] * slope for axis, slope in slopes] for row in self.covariance]
        rows += [[(slope * entry).reduced() for entry in rows[axis]] for axis, slope in slopes]
        for j, (_, gate) in enumerate(gates, start=len(shapes)):
            rows[j][j] += field(gate.noise)
        self.levels = means[len(shapes) :], [row[len(shapes) :] for row in rows[len(shapes) :]]
        self._states = {(0,) * len(gates): _Gaussian(self.exponent, self.radicand, means, rows)}
        self._moments: dict[tuple[tuple[int, ...], tuple[int, ...]], Mixture] = {}
        self._orders = tuple(gate.order for _, gate in gates)

    def _tilt(self, covariance: list[list[Fraction]], shapes: tuple[Shape, ...]) -> None:
        """One axis at a time: a rank-one update of the mean and the covariance."""
        field, size = self.field, range(len(shapes))
        mean = [field.zero for _ in size]
        self.exponent, self.radicand = field.zero, field.one
        for axis, shape in enumerate(shapes):
            e0, e1, e2 = map(field, shape.exponent)
            if not (e0 or e1 or e2):
                continue
            column, m = covariance[axis], mean[axis]
            shrink = field.one / (field.one - e2 * column[axis] * 2)
            self.exponent += e0 + (e2 * m * m + e1 * m + e1 * e1 * column[axis] / 2) * shrink
            self.radicand *= shrink
            mean = [(mean[i] + column[i] * (e1 + e2 * m * 2) * shrink).reduced() for i in size]
            covariance = [
                [(covariance[i][k] + column[i] * column[k] * e2 * shrink * 2).reduced() for k in size] for i in size
            ]
        self.mean, self.covariance = mean, covariance

    def expectation(self, polynomials: Sequence[dict[int, sp.Expr]]) -> dict[Atom, Fraction]:
        weights: dict[tuple[int, ...], Fraction] = {(): self.field.one}
        for polynomial in polynomials:
            weights = {
                (*done, n): w * self.field(value) for done, w in weights.items() for n, value in polynomial.items()
            }
        total = _combined([(w, self.moment(powers, self._orders)) for powers, w in weights.items()])
        result: dict[Atom, Fraction] = {}
        for pinned, weight in total.items():
            atom = self.atom(pinned)
            result[atom] = weight + result.get(atom, 0)
        return result

    def moment(self, powers: tuple[int, ...], orders: tuple[int, ...]) -> Mixture:
        """The moment, differentiated orders[j] times in the mean of level j."""
        if (powers, orders) not in self._moments:
            if any(powers) or max(orders, default=0) > 1:
                lower = [(weight, self.moment(p, o)) for weight, p, o in self.reduction(powers, orders)]
                self._moments[powers, orders] = _combined(lower)
            else:
                self._moments[powers, orders] = {orders: self.field.one}
        return self._moments[powers, orders]

    def reduction(self, powers: tuple[int, ...], orders: tuple[int, ...]) -> Lowered:
        """One rule, applied once."""
        parts = self._stein(powers, orders) if any(powers) else self._by_parts(orders)
        return [part for part in parts if part[0]]

    def _stein(self, powers: tuple[int, ...], orders: tuple[int, ...]) -> Lowered:
        """Applied under the Gaussian that is conditioned on the pinned levels, it leaves those alone."""
        pinned = orders if max(orders, default=0) <= 1 else (0,) * len(orders)
        state, axis = self.conditioned(pinned), next(i for i, power in enumerate(powers) if power)
        lower, row = _shifted(powers, axis, -1), state.covariance[axis]
        parts = [(state.mean[axis], lower, orders)]
        parts += [(row[k] * n, _shifted(lower, k, -1), orders) for k, n in enumerate(lower) if n]
        parts += [(cross, lower, _shifted(orders, j, 1)) for j, cross in enumerate(row[len(powers) :])]
        return parts

    def _by_parts(self, orders: tuple[int, ...]) -> Lowered:
        """Stein's lemma on the levels themselves lowers the order: Σ_k Cov(Y_j, Y_k)·∂_k p = −m_j·p."""
        j = orders.index(max(orders))
        lower, none, (m, cov) = _shifted(orders, j, -1), (0,) * len(self.mean), self.levels
        if len(orders) == 2 and orders[1 - j]:
            k = 1 - j
            determinant = cov[0][0] * cov[1][1] - cov[0][1] * cov[0][1]
            parts = [((cov[j][k] * m[k] - cov[k][k] * m[j]) / determinant, lower)]
            parts.append((-cov[k][k] * (lower[j] - 1) / determinant, _shifted(lower, j, -1)))
            parts.append((cov[j][k] * (lower[k] - 1) / determinant, _shifted(lower, k, -1)))
        else:
            parts = [(-m[j] / cov[j][j], lower), (self.field.one * (1 - lower[j]) / cov[j][j], _shifted(lower, j, -1))]
            parts += [(-cov[j][k] / cov[j][j], _shifted(lower, k, 1)) for k in range(len(orders)) if k != j]
        return [(weight, none, o) for weight, o in parts]

    def conditioned(self, pinned: Pinned) -> _Gaussian:
        """Pinning a level to 0 leaves its density there, and conditions everything else."""
        if pinned not in self._states:
            state, j = self.conditioned(_shifted(pinned, pinned.index(1), -1)), len(self.mean) + pinned.index(1)
            level, column = state.mean[j], state.covariance[j]
            gains, covariance = _given_level(self.field.ring, tuple(map(tuple, state.covariance)), j)
            self._states[pinned] = _Gaussian(
                state.exponent - level * level / column[j] / 2,
                state.radicand / (column[j] * self.field(2 * sp.pi)),
                [(mean - gain * level).reduced() for mean, gain in zip(state.mean, gains, strict=True)],
                covariance,
            )
        return self._states[pinned]

    def atom(self, pinned: Pinned) -> Atom:
        state = self.conditioned(pinned)
        free = [j for j, is_pinned in enumerate(pinned, start=len(self.mean)) if not is_pinned]
        levels = tuple((state.mean[j], state.covariance[j][j].reduced()) for j in free)
        covariance = state.covariance[free[0]][free[1]] if len(free) == 2 else None
        return Atom(state.exponent.reduced(), state.radicand.reduced(), levels, covariance)


@lru_cache(maxsize=256)
def _given_level(
    ring: PolyRing, covariance: tuple[tuple[Fraction, ...], ...], j: int
) -> tuple[list[Fraction], list[list[Fraction]]]:
    """The regression on entry j, and the covariance that is left. Steps at different places share them."""
    column = covariance[j]
    gains = [entry / column[j] for entry in column]
    return gains, [
        [(entry - gain * other).reduced() for entry, other in zip(row, column, strict=True)]
        for row, gain in zip(covariance, gains, strict=True)
    ]


def _shifted(counts: tuple[int, ...], index: int, change: int) -> tuple[int, ...]:
    return tuple(count + change * (i == index) for i, count in enumerate(counts))


def _combined(parts: list[tuple[Fraction, Mixture]]) -> Mixture:
    total: Mixture = {}
    for weight, mixture in parts:
        for pinned, value in mixture.items():
            total[pinned] = weight * value + total.get(pinned, 0)
    return {pinned: value.reduced() for pinned, value in total.items() if value}
