"""A curve through an input, by the Taylor coefficients of x(s)·x(t)/n and of its mean over the neurons."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from symgeom.networks.maps.state import Numbers, chosen, times
from symgeom.numerics.float64.floats import Array

# The power of the speed that each coefficient holds.
_ORDERS = {"m": 1, "g": 2, "s": 2, "r": 3, "h": 4, "mean_slope": 1, "mean_bend": 2}
_PRODUCTS = ("m", "g", "s", "r", "h")
# A function along the curve: its value, and its first two derivatives.
Jet = tuple[Numbers, Numbers, Numbers]


@dataclass(frozen=True)
class Curve:
    """With tangent e and second derivative H, (m, g, r, h) = (x·e, e·e, e·H, H·H)/n. In place of p = x·H/n it has
    s = p + g, which is exactly 0 where the activity is constant.

    The curve is traced more slowly than the input's, by the factor exp(log_scale/2), so that no depth overflows.
    """

    m: Numbers = 0.0
    g: Numbers = 1.0
    s: Numbers = 0.0
    r: Numbers = 0.0
    h: Numbers = 0.0
    mean_slope: Numbers = 0.0
    mean_bend: Numbers = 0.0
    log_scale: Numbers = 0.0
    dimension: int = 1  # more only for a sphere
    is_ray: bool | Array = False  # whether it runs along a line through 0, and so crosses no kink there

    @classmethod
    def on_sphere(cls, activity: Numbers, dimension: int = 1) -> "Curve":
        return cls(h=dimension / np.asarray(activity, float), dimension=dimension)

    @property
    def is_level(self) -> bool:
        """Whether the activity is constant along it."""
        return not (np.count_nonzero(self.m) or np.count_nonzero(self.s))

    @property
    def log_metric(self) -> Array:
        return self.log_scale + np.log(self.g)

    @property
    def curvature(self) -> Array:
        return np.divide(self.h, self.g) / self.g

    @property
    def tangential_curvature(self) -> Array:
        return chosen(self.log_scale == np.inf, np.nan, np.divide(self.r, self.g) ** 2 / self.g)

    def scaled(self, factor: Numbers, mean_factor: Numbers) -> "Curve":
        """With all products multiplied by one number, and the mean by another."""
        values = {
            name: times(factor if name in _PRODUCTS else mean_factor, value) for name, value in self._terms.items()
        }
        return self._with(values, chosen(factor == 0, -np.inf, self.log_scale))

    def at_scale(self, log_scale: Array) -> "Curve":
        speed = np.exp(np.where(self.log_scale == log_scale, 0, self.log_scale - log_scale) / 2)
        values = {name: times(value, speed ** _ORDERS[name]) for name, value in self._terms.items()}
        # An infinite curvature stays so at any speed.
        return self._with(values | {"h": np.where(np.isinf(self.h), np.inf, values["h"])}, log_scale)

    def at_unit_speed(self) -> "Curve":
        """Where it has stopped it stays as it is, since its second derivative may still matter."""
        if not np.count_nonzero(self.g != 1):
            return self
        g = chosen(self.g == 0, 1.0, self.g)
        speed, values = np.sqrt(g), self._terms
        for name, order in _ORDERS.items():
            for _ in range(order):  # The power itself may overflow.
                values[name] = values[name] / speed
        if np.count_nonzero(is_torn := g == np.inf):
            values = {name: np.where(is_torn, np.inf if name == "h" else 0, v) for name, v in values.items()}
        return self._with(values | {"g": np.sign(self.g)}, self.log_scale + np.log(g))

    def plus(self, other: "Curve") -> "Curve":
        """The sum with an orthogonal curve at the same scale."""
        sums = {name: value + getattr(other, name) for name, value in self._terms.items()}
        return replace(self._with(sums, self.log_scale), is_ray=self.is_ray & other.is_ray)

    @property
    def _terms(self) -> dict[str, Numbers]:
        return {name: getattr(self, name) for name in _ORDERS}

    def _with(self, terms: Mapping[str, Numbers], log_scale: Numbers) -> "Curve":
        return Curve(**terms, log_scale=log_scale, dimension=self.dimension, is_ray=self.is_ray)

    def plus_product(self, a: Jet, b: Jet) -> "Curve":
        """With a(s)·b(t) + b(s)·a(t) added to x(s)·x(t)/n."""
        return replace(
            self,
            m=self.m + a[0] * b[1] + a[1] * b[0],
            g=self.g + 2 * a[1] * b[1],
            s=self.s + a[0] * b[2] + a[2] * b[0] + 2 * a[1] * b[1],
            r=self.r + a[1] * b[2] + a[2] * b[1],
            h=self.h + 2 * a[2] * b[2],
        )
