"""The map of an activation, whose input is a centred Gaussian."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np
import sympy as sp

from symgeom.errors import UndefinedError
from symgeom.networks import recursions as rec
from symgeom.networks.maps.curve import Curve
from symgeom.networks.maps.kernels import CLOSE, Kernels
from symgeom.networks.maps.linear import Map
from symgeom.networks.maps.mehler import MehlerSeries
from symgeom.networks.maps.state import Angle, Pairs, Points, Products, at, times
from symgeom.numerics.float64.floats import EPS, Array

# A correlation this close to ±1 is ±1 with its rounding errors.
_ROUNDING = 24 * EPS
_LEAST_SHARE = 1e-16


class UnitMap(Map):
    def __init__(self, kernels: Kernels, keeps_mean: bool, before: Points) -> None:
        self.kernels, self._keeps_mean, self.before = kernels, keeps_mean, before
        self._laws: dict[tuple[str, int], Array] = {}
        layer, q = kernels.of_points, before.activity
        mean = layer.one_point(layer.mean, q) if keeps_mean else np.zeros_like(q)
        self.after = Points(layer.activity(q), mean, None if before.ntk is None else times(before.ntk, self.gain))

    @cached_property
    def gain(self) -> Array:
        return self.kernels.of_points.gain(self.before.activity)

    def _spare_digits(self, i: Array, k: Array) -> Array:
        """Those that K may lack where a bias outweighs it: the next angle sees only the root of its share."""
        share = 1.0 if self.following is None or self.kernels.reach == CLOSE else self.following.share
        digits = np.log10(np.maximum(share, _LEAST_SHARE)) / -4
        return np.round(at(digits, i) + at(digits, k))

    def products(self, products: Products) -> Products:
        i, k, is_close, reach = products.i, products.k, products.is_close, self.kernels.reach
        c = products.product * self.before.inverse[i]
        c *= self.before.inverse[k]
        edge = 1 - max(c.max(), -c.min())
        if reach > max(edge, 0):
            is_close = is_close | (np.abs(c) > 1 - reach)
            c[is_close] = 0  # Any harmless value.
            edge = 1 - max(c.max(), -c.min())
        elif edge < _ROUNDING:
            np.copysign(1, c, out=c, where=np.abs(c) > 1 - _ROUNDING)
        kernel, slope = self._kernels(i, k, c, max(edge, 0))
        ntk = products.ntk * slope if self.before.activity.all() else times(products.ntk, slope)
        return Products(i, k, kernel, ntk, is_close)

    def _kernels(self, i: Array, k: Array, c: Array, edge: float) -> list[Array]:
        def by_laws(i: Array, k: Array, c: Array) -> list[Array]:
            return self.kernels.by_correlation(q[i], q[k], c, edge, partial(self._spare_digits, i, k))

        if len(q := self.before.activity) > self.kernels.most_expanded or self.kernels.by_c.closed_form:
            return by_laws(i, k, c)
        kernel, slope, is_good = self._series(i, k, c)
        if not is_good.all():
            kernel[~is_good], slope[~is_good] = by_laws(*(part[~is_good] for part in np.broadcast_arrays(i, k, c)))
        return [kernel, slope]

    @cached_property
    def _series(self) -> MehlerSeries:
        return MehlerSeries(self.kernels.traits.terms, self.before.activity, self.after.activity, self.gain)

    def pairs(self, pairs: Pairs) -> Pairs:
        i, k, layer, old = pairs.i, pairs.k, self.kernels.of_points, Angle.of(self.before, pairs)
        if (is_zero := old.first + old.second == 0).any():  # Two inputs of 0 are one input.
            old = replace(old, sign=np.where(is_zero, 1, old.sign), gap=np.where(is_zero, 0, old.gap))
        first, second, drift = self.after.activity[i], self.after.activity[k], np.zeros_like(pairs.drift)
        excess = layer.change(layer.laws.chi0, old.second, old.excess, first - second)
        if self._keeps_mean:
            drift = layer.change(layer.mean, old.second, old.excess, self.after.mean[i] - self.after.mean[k])
        gain = None if pairs.ntk is None else self.gain[i]
        sign, gap, slope = self.kernels.between(
            old, replace(old, first=first, second=second, excess=excess), gain, partial(self._spare_digits, i, k)
        )
        if self.kernels.reach < CLOSE:  # Nothing magnifies them, so these pairs have merged for good.
            is_merged = (gap < EPS**2) & (np.abs(excess) < EPS * first)
            gap[is_merged] = excess[is_merged] = drift[is_merged] = 0
        return Pairs(i, k, sign, gap, excess, drift, None if pairs.ntk is None else times(pairs.ntk, slope))

    def curve(self, curve: Curve, i: Array) -> Curve:
        is_ray = curve.is_ray & self.kernels.traits.is_homogeneous
        is_spared = is_ray | (curve.g == 0)  # It crosses no kink, and so meets no delta.
        has_spared = np.count_nonzero(is_spared)

        def law(name: str, order: int = 0) -> Array:
            values = self._law(name, order)[i]
            return np.where(is_spared & np.isinf(values), 0, values) if has_spared else values

        if curve.is_level:
            gain, bend = law("chi1"), curve.dimension * (curve.dimension + 2) * law("chi2") * curve.g**2
            moved = Curve(0.0, gain * curve.g, 0.0, gain * curve.r, times(gain, curve.h) + bend)
        elif self.kernels.traits.activation.is_gated:
            raise UndefinedError(
                "the law of a curve along which the activity changes is not known for an activation of two inputs: "
                "leave out `curve`, or put a norm before its Dense"
            )
        else:
            needs, rules = _curve_rules()
            m, g, s, r, h = rules(curve.m, curve.g, curve.s, curve.r, curve.h, *(law(*need) for need in needs))
            moved = Curve(m, g, s, r, h)
            if self._keeps_mean:
                rate, speed = law("mean", 1), 2 * curve.m  # of q along the curve
                moved = replace(
                    moved, mean_slope=speed * rate, mean_bend=2 * curve.s * rate + speed**2 * law("mean", 2)
                )
        return replace(moved, log_scale=curve.log_scale, dimension=curve.dimension, is_ray=is_ray).at_unit_speed()

    def _law(self, name: str, order: int) -> Array:
        """A one-point law, or a derivative of it in q, at every point."""
        if (name, order) not in self._laws:
            layer, (distinct, index) = self.kernels.of_points, np.unique(self.before.activity, return_inverse=True)
            formula = layer.mean if name == "mean" else layer.laws[name]
            if formula.expr is sp.oo:
                values = np.full(len(distinct), 0.0 if order else np.inf)
            else:
                values = layer.one_point(formula.diff("q", order) if order else formula, distinct)
            self._laws[name, order] = values[index]
        return self._laws[name, order]


@cache
def _curve_rules() -> tuple[list[tuple[str, int]], Callable[..., list[Array]]]:
    """The printed recursion of a curve as a function of (m, g, s, r, h) and of the laws and derivatives listed."""
    s, rules = sp.Symbol("s"), dict(rec.CURVE) | {rec.p: rec.CURVE[rec.p] + rec.CURVE[rec.g]}
    written = sp.Tuple(*rules.values()).subs(rec.p, s - rec.g)
    laws = {law.diff(*law.args, n): (law.name, n) for law in (rec.chi0, rec.chi1, rec.chi2) for n in (2, 1, 0)}
    slots = {law: sp.Dummy() for law in laws}
    function = sp.lambdify([rec.m, rec.g, s, rec.r, rec.h, *slots.values()], written.xreplace(slots), "numpy")
    return list(laws.values()), function
