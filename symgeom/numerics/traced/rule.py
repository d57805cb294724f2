"""Laws for frameworks that trace: one quadrature rule of fixed shape, with no branch on a value and no exception.

Exported JAX and PyTorch modules embed this source. `xp` is the framework, under the names that generated code uses.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from numpy.polynomial import legendre

from symgeom.arguments import VARIANCES, check_names, coordinates, violations, with_both_variances
from symgeom.numerics.blueprint import Integrand, Law

Maker = Callable[..., Integrand]
# The grids are a little off centre: an edge that ties with a breakpoint would lose its share of the gradient.
_OUTER_GRID = [side * z + 0.0123 for z in (1, 3, 5, 7.5, 10, 14, 20, 28, 38) for side in (-1, 1)]
_INNER_GRID = [side * z + 0.0123 for z in (1.5, 5, 9) for side in (-1, 1)]
# Gradients are taken this far inside c = ±1, where the formulas' own slopes would be ∞ − ∞.
_INSET = 2.0**-46
# Below this 1 − c, float64 cannot place both inputs on either side of a jump.
JUMP_RESOLUTION = 1e-12


@dataclass(frozen=True)
class Checked:
    """A law, the variances over which it was checked, and where its integrands need the edges of panels."""

    law: Law
    lo: float
    hi: float
    cuts: Mapping[Maker, Sequence[float]]


class FixedRule:
    """The framework's functions, and Gaussian means by composite Gauss–Legendre."""

    def __init__(self, xp: Any, cuts: Mapping[Maker, Sequence[float]], parameters: list[Any], order: int) -> None:
        self._xp, self._cuts, self._parameters = xp, cuts, parameters
        nodes, weights = legendre.leggauss(order)
        self._nodes, self._weights = ((nodes + 1) / 2).tolist(), (weights / 2 / math.sqrt(2 * math.pi)).tolist()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._xp, name)

    def Phi(self, z: Any) -> Any:
        return self._xp.erfc(-z / math.sqrt(2)) / 2

    def softplus(self, z: Any) -> Any:
        return self._xp.logaddexp(z, 0 * z)

    def sech(self, z: Any) -> Any:
        return 2 * self._xp.exp(z - self.softplus(2 * z))

    def near_zero(self, x: Any, direct: Any, coefficients: list[Any]) -> Any:
        return direct

    def mean(self, make: Maker, q: Any) -> Any:
        s = self._xp.sqrt(q)[..., None]
        z, weights = self._outer(make, s, [])
        return (self._values(make, s * z, 1)[0] * weights).sum(-1)

    def pair(self, make_f: Maker, make_g: Maker, q1: Any, q2: Any, one_minus_c: Any, one_plus_c: Any) -> Any:
        xp = self._xp
        s1, s2, c, sin = (part[..., None] for part in (xp.sqrt(q1), xp.sqrt(q2), *self._angle(one_minus_c, one_plus_c)))
        z, weights = self._outer(make_f, s1, self._shadows(make_g, s2, c, sin))
        total = (self._values(make_f, s1 * z, 1)[0] * self._given(make_g, z, s2, c, sin) * weights).sum(-1)
        for place, _, weight in self._integrand(make_f, 1).deltas:
            total = (
                total + (weight * self._density(place / s1) / s1 * self._given(make_g, place / s1, s2, c, sin))[..., 0]
            )
        for place, _, weight in self._integrand(make_g, 1).deltas:
            total = (
                total + (weight * self._density(place / s2) / s2 * self._given(make_f, place / s2, s1, c, sin))[..., 0]
            )
            for other, _, other_weight in self._integrand(make_f, 1).deltas:
                given = self._density((place / s2 - c * other / s1) / sin) / (s2 * sin)
                total = total + (weight * other_weight * self._density(other / s1) / s1 * given)[..., 0]
        return (
            xp.where(total > 1e100 * xp.sqrt(q1 * q2) ** -1, math.inf + 0 * total, total)
            if self._integrand(make_f, 1).deltas
            else total
        )

    def spread(self, make: Maker, make_slope: Maker, q: Any, one_minus_c: Any, one_plus_c: Any) -> Any:
        xp = self._xp
        s, c, sin = (part[..., None] for part in (xp.sqrt(q), *self._angle(one_minus_c, one_plus_c)))
        z, weights = self._outer(make, s, self._shadows(make, s, c, sin))
        noise, inner_weights = self._inner(make, z, s, c, sin)
        u = (s * z)[..., None]
        step = s[..., None] * (sin[..., None] * noise - one_minus_c[..., None, None] * z[..., None])
        (before, piece), (after, other_piece) = self._values(make, u, 2), self._values(make, u + step, 2)
        is_close = (abs(step) < 1e-5) & (piece == other_piece)  # There a subtraction would cancel.
        change = xp.where(is_close, step * self._values(make_slope, u + step / 2, 2)[0], after - before)
        total = ((change**2 * inner_weights).sum(-1) * weights).sum(-1)
        is_unresolved = (one_minus_c > 0) & (
            one_minus_c < JUMP_RESOLUTION * bool(self._integrand(make_slope, 1).deltas)
        )
        return xp.where(is_unresolved, xp.zeros_like(total) + math.nan, total)

    def _angle(self, one_minus_c: Any, one_plus_c: Any) -> tuple[Any, Any]:
        return (one_plus_c - one_minus_c) / 2, self._xp.sqrt(one_minus_c * one_plus_c + 1e-300)

    def _density(self, z: Any) -> Any:
        return self._xp.exp(-(self._xp.clip(z, -40, 40) ** 2) / 2) / math.sqrt(2 * math.pi)

    def _integrand(self, make: Maker, axes: int) -> Integrand:
        return make(_Saturating(self), *(value[(..., *[None] * axes)] for value in self._parameters))

    def _values(self, make: Maker, x: Any, axes: int) -> tuple[Any, Any]:
        """The function, and the number of the piece. No piece sees another's points, so none spoils a gradient."""
        f, xp = self._integrand(make, axes), self._xp
        if not f.breaks:
            return f.pieces[0].value(x) + 0 * x, 0 * x
        ends, total, index = [f.breaks[0] - 2, *f.breaks, f.breaks[-1] + 2], 0 * x, 0 * x
        for k, piece in enumerate(f.pieces):
            is_inside = ((x > ends[k]) | ((x == ends[k]) & (x != 0)) | (k == 0)) & (
                (x < ends[k + 1]) | (k == len(f.breaks))
            )
            total = xp.where(
                is_inside, piece.value(xp.where(is_inside, x, (ends[k] + ends[k + 1]) / 2 + 0 * x)) + 0 * x, total
            )
            index = xp.where(is_inside, k + 0 * x, index)
        return total, index

    def _edges(self, make: Maker, like: Any) -> list[Any]:
        breaks = [place + 0 * like for place in self._integrand(make, 1).breaks]
        return [self._xp.constant(self._cuts[make], like) + 0 * like, *breaks]

    def _shadows(self, make: Maker, s: Any, c: Any, sin: Any) -> list[Any]:
        """Where the mean of g, given z, changes quickly. It is smooth there, so these edges need no gradient."""
        cuts, *breaks = self._edges(make, s)
        offsets = self._xp.constant([-7, -3, -1, 0, 1, 3, 7], s) * sin
        divisor = self._xp.where(abs(c) < 1e-3, 1e-3 + 0 * c, c)
        return [
            self._xp.stop_gradient(part / divisor) for part in (cuts / s, *(place / s + offsets for place in breaks))
        ]

    def _outer(self, make: Maker, s: Any, more: list[Any]) -> tuple[Any, Any]:
        cuts, *breaks = self._edges(make, s)
        offsets = self._xp.constant([-1.5, -0.4, 0, 0.4, 1.5], s)  # Beyond a distant kink the Gaussian falls steeply.
        return self._rule(_OUTER_GRID, [cuts / s, *(place / s + offsets for place in breaks), *more])

    def _inner(self, make: Maker, z: Any, s: Any, c: Any, sin: Any) -> tuple[Any, Any]:
        edges = [((part / s)[..., None, :] - (c * z)[..., None]) / sin[..., None] for part in self._edges(make, s)]
        return self._rule(_INNER_GRID, edges)

    def _given(self, make: Maker, z: Any, s: Any, c: Any, sin: Any) -> Any:
        """The mean of the pieces of the other function, given z."""
        noise, weights = self._inner(make, z, s, c, sin)
        return (self._values(make, s[..., None] * ((c * z)[..., None] + sin[..., None] * noise), 2)[0] * weights).sum(
            -1
        )

    def _rule(self, grid: list[float], parts: list[Any]) -> tuple[Any, Any]:
        """Nodes and Gaussian weights along the last axis."""
        xp, like = self._xp, parts[0].sum(-1)[..., None]
        edges = xp.sort(
            xp.clip(
                xp.concatenate([xp.constant(grid, like) + 0 * xp.stop_gradient(like), *parts], -1), min(grid), max(grid)
            )
        )
        widths = (edges[..., 1:] - edges[..., :-1])[..., None]
        nodes = edges[..., :-1, None] + widths * xp.constant(self._nodes, like)
        weights = widths * xp.constant(self._weights, like) * xp.exp(-(nodes**2) / 2)
        shape = (*edges.shape[:-1], (edges.shape[-1] - 1) * len(self._nodes))
        return nodes.reshape(shape), weights.reshape(shape)


class _Saturating:
    """Inside an integrand exp must not overflow, since ∞·0 is NaN."""

    def __init__(self, rule: FixedRule) -> None:
        self._rule = rule

    def __getattr__(self, name: str) -> Any:
        function = getattr(self._rule, name)
        return (lambda z: function(self._rule.clip(z, -700, 150))) if name in ("exp", "expm1") else function


def evaluate_traced(xp: Any, checked: Checked, **arguments: Any) -> Any:
    law = checked.law
    names = [name for name, value in arguments.items() if value is not None]
    check_names(law.kind, (*law.needs, *law.parameters), names)
    given = dict(zip(names, xp.arrays([arguments[name] for name in names]), strict=True))

    given = with_both_variances(law.kind, given)

    def moved(value: Any, target: Any) -> Any:
        return value + xp.stop_gradient(target - value)

    is_invalid = reduce(
        lambda a, b: a | b, [broken for broken, _ in violations(given)] + [v != v for v in given.values()]
    )
    given |= {name: moved(given[name], xp.clip(given[name], -1, 1)) for name in ("c", "overlap") if name in given}
    at = coordinates(given, xp.where)
    for name in (name for name in VARIANCES if name in at):
        is_invalid = is_invalid | (at[name] < checked.lo * (1 - 1e-12)) | (at[name] > checked.hi * (1 + 1e-12))
    harmless = {name: 0.0 if name == "c" else checked.lo if name in VARIANCES else 1.0 for name in at}
    at = {name: xp.where(is_invalid, xp.zeros_like(value) + harmless[name], value) for name, value in at.items()}
    if "c" not in at:
        value = _traced_value(xp, checked, at)
    else:
        inside = {
            name: moved(at[name], xp.clip(at[name], _INSET, 2 - _INSET)) for name in ("one_minus_c", "one_plus_c")
        }
        inside["c"] = moved(at["c"], xp.clip(at["c"], _INSET - 1, 1 - _INSET))
        exact = _traced_value(xp, checked, {name: xp.stop_gradient(value) for name, value in at.items()})
        sloped = _traced_value(xp, checked, at | inside)
        value = xp.where(abs(sloped) < math.inf, exact + (sloped - xp.stop_gradient(sloped)), exact)
    return xp.where(is_invalid, xp.zeros_like(value) + math.nan, value)


def _traced_value(xp: Any, checked: Checked, at: dict[str, Any]) -> Any:
    zero, parameters = xp.zeros_like(next(iter(at.values()))), [at[name] for name in checked.law.parameters]
    rule, value = FixedRule(xp, checked.cuts, parameters, 16), zero + math.nan
    for branch in reversed(checked.law.branches):
        if branch.closed is not None:
            found = branch.closed(rule, **at) + zero
        elif branch.integrals:
            found = branch.integrals[0](rule, **at) + zero
            if parameters:  # The export could not try every value, so a coarser rule must agree.
                coarse = branch.integrals[0](FixedRule(xp, checked.cuts, parameters, 11), **at)
                found = xp.where(abs(found - coarse) <= 1e-7 * abs(found) + 1e-14, found, zero + math.nan)
        else:
            found = zero + branch.infinite * math.inf
        value = found if branch.when is None else xp.where(branch.when(rule, **at), found, value)
    return value
