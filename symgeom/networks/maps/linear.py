"""The maps of the parts that need no Gaussian mean: Dense, Dropout, the norms, and the two ways to combine maps."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from symgeom.errors import AccuracyError, UndefinedError
from symgeom.networks.maps.curve import Curve
from symgeom.networks.maps.state import (
    ROUNDING,
    Angle,
    Numbers,
    Pairs,
    Points,
    Products,
    at,
    difference,
    quotient,
    times,
)
from symgeom.numerics.float64.floats import Array

_LARGEST_ACTIVITY = 1e300
# A difference that is a smaller share of its terms than this has fewer than ten digits.
_LEAST_SHARE = 1e-6


class Map(ABC):
    """One part, acting on the single inputs `before`. Pairs and curves refer to those by their index."""

    before: Points
    after: Points
    following: "Map | None" = None

    @property
    def share(self) -> Numbers:
        """What each input makes up of its output's activity."""
        return 1.0

    @abstractmethod
    def pairs(self, pairs: Pairs) -> Pairs: ...

    @abstractmethod
    def products(self, products: Products) -> Products: ...

    @abstractmethod
    def curve(self, curve: Curve, i: Array) -> Curve: ...

    def walk(self) -> Iterator["Map"]:
        yield self


# A part, waiting for its inputs.
Maker = Callable[[Points], Map]


def _turned(pairs: Pairs, angle: Angle, ntk: Array | None, drift: Array | None = None) -> Pairs:
    drift = np.zeros_like(pairs.drift) if drift is None else drift
    return Pairs(pairs.i, pairs.k, angle.sign, angle.gap, angle.excess, drift, ntk)


def _plus(weight: Numbers, ntk: Numbers, added: Numbers) -> Array:
    """weight·ntk + added. An infinite NTK does not pass a weight of 0."""
    return np.asarray((weight * ntk if isinstance(weight, float) and weight else times(weight, ntk)) + added)


def _next_ntk(weight: Numbers, ntk: Array | None, added: Array | None) -> Array | None:
    return None if ntk is None or added is None else _plus(weight, ntk, added)


class DenseMap(Map):
    """The bias is one more coordinate, which all inputs share."""

    def __init__(self, weight: Numbers, bias: Numbers, before: Points) -> None:
        self._weight, self._bias, self.before = weight, bias, before
        activity = weight * before.activity + bias
        self.after = Points(activity, np.zeros_like(activity), _next_ntk(weight, before.ntk, activity))

    @property
    def share(self) -> Array:
        return np.where(self._bias, self._weight * self.before.activity / self.after.activity, 1)

    def pairs(self, pairs: Pairs) -> Pairs:
        weight, bias = at(self._weight, pairs.i), at(self._bias, pairs.i)
        angle = Angle.of(self.before, pairs).scaled(weight)
        if np.count_nonzero(bias):
            angle += Angle(bias, bias, 0 * bias, 1 + 0 * bias, 0 * bias)
        return _turned(pairs, angle, _next_ntk(weight, pairs.ntk, angle.product))

    def products(self, products: Products) -> Products:
        product = products.product * self._weight
        product += self._bias
        ntk = _plus(self._weight, products.ntk, product) if np.ndim(products.ntk) else product
        return Products(products.i, products.k, product, ntk, products.is_close)

    def curve(self, curve: Curve, i: Array) -> Curve:
        return replace(curve.scaled(at(self._weight, i), 0.0), is_ray=curve.is_ray & (at(self._bias, i) == 0))


class DropoutMap(Map):
    """Two inputs get independent masks, and a curve keeps one."""

    def __init__(self, rate: float, before: Points) -> None:
        self._rate, self._gain, self.before = rate, 1 / (1 - rate), before
        ntk = None if before.ntk is None else before.ntk * self._gain
        self.after = Points(before.activity * self._gain, before.mean, ntk)

    def pairs(self, pairs: Pairs) -> Pairs:
        return replace(pairs, gap=self._rate + pairs.gap / self._gain, excess=pairs.excess * self._gain, centred=None)

    def products(self, products: Products) -> Products:
        return products

    def curve(self, curve: Curve, i: Array) -> Curve:
        return curve.scaled(self._gain, 1.0)


class NormMap(Map):
    """x/√activity."""

    def __init__(self, before: Points) -> None:
        if not before.activity.all():
            raise UndefinedError("a norm is given an input whose neurons are all 0, or for LayerNorm all equal")
        ntk = None if before.ntk is None else before.ntk / before.activity
        self.before, self.after = before, Points(np.ones_like(before.activity), before.mean * before.inverse, ntk)

    def pairs(self, pairs: Pairs) -> Pairs:
        angle, drift = Angle.of(self.before, pairs), pairs.drift
        if self.after.mean.any():
            shorter = np.where(angle.first < angle.second, pairs.i, pairs.k)
            drift = difference(drift, self.after.mean[shorter] * angle.step) / np.maximum(*angle.lengths)
        ntk = None if pairs.ntk is None else pairs.ntk / angle.size
        return replace(pairs, excess=np.zeros_like(pairs.excess), drift=drift, ntk=ntk, centred=None)

    def products(self, products: Products) -> Products:
        factor = self.before.inverse[products.i] * self.before.inverse[products.k]
        ntk = products.ntk * factor if np.ndim(products.ntk) else 0.0
        return Products(products.i, products.k, products.product * factor, ntk, products.is_close)

    def curve(self, curve: Curve, i: Array) -> Curve:
        """On x of unit length, the tangent becomes e + a·x and the second derivative H + 2a·e + b·x."""
        curve = curve.scaled(1 / self.before.activity[i], self.before.inverse[i])
        if curve.is_level:
            return curve
        m, g, p, r, h, mean = curve.m, curve.g, curve.s - curve.g, curve.r, curve.h, self.after.mean[i]
        a, b, across = -m, 3 * m * m - curve.s, np.where(curve.is_ray, 0, difference(g, m * m))
        if np.any((across != 0) & (across < _LEAST_SHARE * g)):
            raise AccuracyError("the curve runs so nearly along its input that rounding hides what a norm leaves of it")
        return replace(
            curve,
            m=0.0,
            g=across,
            s=0.0,
            r=np.where(across == 0, 0, r + a * (2 * across + p)),
            h=h + 4 * a * (a * g + r + b * m) + b * (b + 2 * p),
            mean_slope=curve.mean_slope + a * mean,
            mean_bend=curve.mean_bend + 2 * a * curve.mean_slope + b * mean,
        )


class CentringMap(Map):
    """x less its mean. That is one direction among infinitely many, so the NTK does not miss it."""

    def __init__(self, before: Points) -> None:
        variance = difference(before.activity, before.mean**2)
        if np.any((variance != 0) & (variance < _LEAST_SHARE * before.activity)):
            raise AccuracyError("LayerNorm is given neurons so nearly equal that their variance is lost in rounding")
        self.before, self.after = before, Points(variance, np.zeros_like(variance), before.ntk)

    def pairs(self, pairs: Pairs) -> Pairs:
        whole, rest = Angle.of(self.before, pairs), Angle.without_means(self.before, pairs)
        start = whole.shortfall(rest.sign) * (pairs.centred is None)
        if np.any((rest.gap * rest.size < _LEAST_SHARE * start) & (start > ROUNDING**2 * whole.size)):
            raise AccuracyError(
                "LayerNorm makes two inputs so nearly parallel or opposite that rounding hides the rest"
            )
        return _turned(pairs, rest, pairs.ntk)

    def products(self, products: Products) -> Products:
        return replace(products, product=products.product - self.before.mean[products.i] * self.before.mean[products.k])

    def curve(self, curve: Curve, i: Array) -> Curve:
        mean = self.before.mean[i], curve.mean_slope, curve.mean_bend
        return curve.plus_product(mean, (-mean[0] / 2, -mean[1] / 2, -mean[2] / 2)).scaled(1.0, 0.0)


class SerialMap(Map):
    def __init__(self, makers: Sequence[Maker], before: Points) -> None:
        self.makers, self.before, self.after, self.maps = makers, before, before, list[Map]()
        for make in makers:
            self.maps.append(make(self.after))
            self.after = self.maps[-1].after
            if not self.after.activity.max(initial=0) < _LARGEST_ACTIVITY:
                raise AccuracyError("the activity grows without bound, and leaves the range of float64")
        for part, following in itertools.pairwise(self.maps):
            part.following = following

    def pairs(self, pairs: Pairs) -> Pairs:
        for part in self.maps:
            pairs = part.pairs(pairs)
        return pairs

    def products(self, products: Products) -> Products:
        for part in self.maps:
            if not products.is_close.all():
                products = part.products(products)
        return products

    def curve(self, curve: Curve, i: Array) -> Curve:
        for part in self.maps:
            curve = part.curve(curve, i)
        return curve

    def walk(self) -> Iterator[Map]:
        for part in self.maps:
            yield from part.walk()


class ResidualMap(Map):
    """The branch holds a Dense, so it shares nothing with the skip but the direction of the mean."""

    def __init__(self, skip: float, branch: Maker, before: Points) -> None:
        self._skip, self._branch, self.before = skip, branch(before), before
        self._kept, self._added = skip * before.mean, (added := self._branch.after).mean
        self._means_meet = bool(self._kept.any() and self._added.any())
        activity = np.maximum(skip**2 * before.activity + added.activity + 2 * self._kept * self._added, 0)
        self.after = Points(activity, self._kept + self._added, _next_ntk(skip**2, before.ntk, added.ntk))

    def pairs(self, pairs: Pairs) -> Pairs:
        i, k, branch = pairs.i, pairs.k, self._branch.pairs(pairs)
        is_split = self._means_meet or pairs.centred is not None
        angle_of, drift = Angle.without_means if is_split else Angle.of, self._skip * pairs.drift + branch.drift
        angle = angle_of(self.before, pairs).scaled(self._skip**2) + angle_of(self._branch.after, branch)
        ntk = _next_ntk(self._skip**2, pairs.ntk, branch.ntk)
        if not is_split:
            return _turned(pairs, angle, ntk, drift)
        whole = angle + Angle.of_means(self.after.mean[i], self.after.mean[k], drift)
        return replace(_turned(pairs, whole, ntk, drift), centred=None if pairs.centred is None else angle)

    def products(self, products: Products) -> Products:
        i, k, branch = products.i, products.k, self._branch.products(products)
        product = self._skip**2 * products.product + branch.product
        if self._means_meet:
            product += self._kept[i] * self._added[k] + self._added[i] * self._kept[k]
        return Products(i, k, product, _plus(self._skip**2, products.ntk, branch.ntk), branch.is_close)

    def curve(self, curve: Curve, i: Array) -> Curve:
        kept, added = curve.scaled(self._skip**2, self._skip), self._branch.curve(curve, i)
        scale = np.maximum(kept.log_scale, added.log_scale)
        kept, added = kept.at_scale(scale), added.at_scale(scale)
        means = (self._kept[i], kept.mean_slope, kept.mean_bend), (self._added[i], added.mean_slope, added.mean_bend)
        total = kept.plus(added).plus_product(*means)
        # Two rays make one only if they grow at the same rate.
        rate = quotient(total.m**2, self.after.activity[i] * total.g)
        return replace(total, is_ray=total.is_ray & (np.abs(rate - 1) < 1e-12)).at_unit_speed()

    def walk(self) -> Iterator[Map]:
        return self._branch.walk()
