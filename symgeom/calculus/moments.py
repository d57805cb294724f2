"""The mean of polynomials, exponentials and at most two gates under a Gaussian in one or two variables."""

from dataclasses import dataclass

import sympy as sp

from symgeom.calculus.fractions import Field, Fraction
from symgeom.calculus.terms import Shape


@dataclass(frozen=True)
class Atom:
    """exp(exponent)·√radicand·P(N(mean, variance) > 0 for each of `levels`), the levels with this covariance."""

    exponent: Fraction
    radicand: Fraction
    levels: tuple[tuple[Fraction, Fraction], ...] = ()
    covariance: Fraction | None = None


# Which gates a derivative has pinned to their edge. Every derivative of the orthant is a sum over these.
Pinned = tuple[int, ...]
Mixture = dict[Pinned, Fraction]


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
        self.level_means = [
            (s * self.mean[a] + field(g.offset)).reduced() for (a, s), (_, g) in zip(slopes, gates, strict=True)
        ]
        self._cross = [[row[axis] * slope for axis, slope in slopes] for row in self.covariance]
        self.level_covariance = [
            [
                (slope * self._cross[axis][k] + (field(gates[j][1].noise) if j == k else 0)).reduced()
                for k in range(len(gates))
            ]
            for j, (axis, slope) in enumerate(slopes)
        ]
        self._atoms: dict[Pinned, Atom] = {}
        self._moments: dict[tuple[tuple[int, ...], tuple[int, ...]], Mixture] = {}
        self._orders = tuple(gate.order for _, gate in gates)

    def _tilt(self, covariance: list[list[Fraction]], shapes: tuple[Shape, ...]) -> None:
        """One axis at a time: a rank-one update of the mean and the covariance."""
        field, size = self.field, range(len(shapes))
        mean = [field.zero for _ in size]
        self.exponent, self.radicand = field.zero, field.one
        for axis, shape in enumerate(shapes):
            e0, e1, e2 = map(field, shape.exponent)
            column, m = covariance[axis], mean[axis]
            shrink = field.one / (field.one - e2 * column[axis] * 2)
            self.exponent += e0 + (e2 * m * m + e1 * m + e1 * e1 * column[axis] / 2) * shrink
            self.radicand *= shrink
            mean = [(mean[i] + column[i] * (e1 + e2 * m * 2) * shrink).reduced() for i in size]
            covariance = [
                [(covariance[i][k] + column[i] * column[k] * e2 * shrink * 2).reduced() for k in size] for i in size
            ]
        self.mean, self.covariance = mean, covariance

    def expectation(self, polynomials: list[dict[int, sp.Expr]]) -> dict[Atom, Fraction]:
        weights: dict[tuple[int, ...], Fraction] = {(): self.field.one}
        for polynomial in polynomials:
            weights = {
                (*done, n): w * self.field(value) for done, w in weights.items() for n, value in polynomial.items()
            }
        total = _combined([(w, self._moment(powers, self._orders)) for powers, w in weights.items()])
        result: dict[Atom, Fraction] = {}
        for pinned, weight in total.items():
            result[self.atom(pinned)] = weight + result.get(self.atom(pinned), 0)
        return result

    def _moment(self, powers: tuple[int, ...], orders: tuple[int, ...]) -> Mixture:
        """The moment, differentiated orders[j] times in the mean of level j."""
        if (powers, orders) not in self._moments:
            self._moments[powers, orders] = self._stein(powers, orders) if any(powers) else self._orthant(orders)
        return self._moments[powers, orders]

    def _stein(self, powers: tuple[int, ...], orders: tuple[int, ...]) -> Mixture:
        axis = next(i for i, power in enumerate(powers) if power)
        lower = _shifted(powers, axis, -1)
        parts = [(self.mean[axis], lower, orders)]
        parts += [(self.covariance[axis][k] * n, _shifted(lower, k, -1), orders) for k, n in enumerate(lower) if n]
        parts += [(cross, lower, _shifted(orders, j, 1)) for j, cross in enumerate(self._cross[axis])]
        return _combined([(weight, self._moment(p, o)) for weight, p, o in parts if weight])

    def _orthant(self, orders: tuple[int, ...]) -> Mixture:
        """Stein's lemma on the levels themselves lowers the order: Σ_k Cov(Y_j, Y_k)·∂_k p = −m_j·p."""
        if max(orders, default=0) <= 1:
            return {orders: self.field.one}
        j = orders.index(max(orders))
        lower, m, cov = _shifted(orders, j, -1), self.level_means, self.level_covariance
        none = (0,) * len(self.mean)
        if len(orders) == 2 and orders[1 - j]:
            k = 1 - j
            determinant = cov[0][0] * cov[1][1] - cov[0][1] * cov[0][1]
            parts = [((cov[j][k] * m[k] - cov[k][k] * m[j]) / determinant, lower)]
            parts.append((-cov[k][k] * (lower[j] - 1) / determinant, _shifted(lower, j, -1)))
            parts.append((cov[j][k] * (lower[k] - 1) / determinant, _shifted(lower, k, -1)))
        else:
            parts = [(-m[j] / cov[j][j], lower), (self.field.one * (1 - lower[j]) / cov[j][j], _shifted(lower, j, -1))]
            parts += [(-cov[j][k] / cov[j][j], _shifted(lower, k, 1)) for k in range(len(orders)) if k != j]
        return _combined([(weight, self._moment(none, o)) for weight, o in parts if weight])

    def atom(self, pinned: Pinned) -> Atom:
        """Pinning a level to 0 leaves its density there, and conditions the other level."""
        if pinned not in self._atoms:
            exponent, radicand = self.exponent, self.radicand
            levels = {j: (mean, self.level_covariance[j][j]) for j, mean in enumerate(self.level_means)}
            covariance = self.level_covariance[0][1] if len(levels) == 2 else None
            for j in (j for j, is_pinned in enumerate(pinned) if is_pinned):
                mean, variance = levels.pop(j)
                exponent -= mean * mean / variance / 2
                radicand /= variance * self.field(2 * sp.pi)
                if covariance is not None:
                    gain = covariance / variance
                    levels = {
                        k: ((m - gain * mean).reduced(), (v - gain * covariance).reduced())
                        for k, (m, v) in levels.items()
                    }
                    covariance = None
            self._atoms[pinned] = Atom(exponent.reduced(), radicand.reduced(), tuple(levels.values()), covariance)
        return self._atoms[pinned]


def _shifted(counts: tuple[int, ...], index: int, change: int) -> tuple[int, ...]:
    return tuple(count + change * (i == index) for i, count in enumerate(counts))


def _combined(parts: list[tuple[Fraction, Mixture]]) -> Mixture:
    total: Mixture = {}
    for weight, mixture in parts:
        for pinned, value in mixture.items():
            total[pinned] = weight * value + total.get(pinned, 0)
    return {pinned: value.reduced() for pinned, value in total.items() if value}
