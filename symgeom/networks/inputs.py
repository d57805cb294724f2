"""What enters a network: two points, a curve or patch through the first, and the variances of each layer."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from symgeom.activation.distribution import Distribution
from symgeom.arguments import SLACK, whole
from symgeom.errors import ArgumentError
from symgeom.numerics.float64.arrays import real_array
from symgeom.numerics.float64.floats import Array

MAX_DEPTH = 1_000_000
MAX_DIMENSION = 1_000_000


def nonnegative(value: ArrayLike, name: str) -> Array:
    array = real_array(value, name).astype(float)
    if not np.all((array >= 0) & np.isfinite(array)):
        raise ArgumentError(f"{name} must be finite and not negative")
    return array


def scalar(value: ArrayLike, name: str) -> float:
    array = real_array(value, name)
    if array.ndim or not np.isfinite(array):
        raise ArgumentError(f"{name} must be one finite number")
    return float(array)


def per_layer(value: ArrayLike, name: str, depth: int) -> Array:
    array = nonnegative(value, name)
    if array.shape not in ((), (depth,)):
        raise ArgumentError(f"{name} must be one number, or one for each of the {depth} layers")
    return np.broadcast_to(array, (depth,))


def layer_widths(widths: ArrayLike, most: int) -> Array:
    array = real_array(widths, "widths")
    if (
        array.ndim != 1
        or not 0 < len(array) <= MAX_DEPTH
        or not np.all((array >= 1) & (array <= most) & (array == np.floor(array)))
    ):
        raise ArgumentError(f"widths must list one whole number from 1 to {most} for each layer")
    return array.astype(int)


@dataclass(frozen=True)
class Inputs:
    """Per neuron. `curve` is (x·e, e·e, x·H, e·H, H·H), or None for the great sphere of this dimension.

    The overlap is sign·(1 − gap), which keeps the digits that the distance loses between opposite inputs.
    """

    activity: float
    activity2: float
    distance: float
    dimension: int
    curve: tuple[float, ...] | None
    sign: float
    gap: float

    @property
    def is_ray(self) -> bool:
        return bool(self.curve and math.isclose(self.curve[0] ** 2, self.activity * self.curve[1], rel_tol=1e-14))

    def stays_on_a_ray(self, phi: Distribution, biases: Array) -> bool:
        """Without a bias, a homogeneous φ maps a ray to a ray, which never crosses its kink."""
        return self.is_ray and not biases.any() and phi.dilated() == phi

    @property
    def curve_products(self) -> Array:
        """The inner products of x, e and H."""
        m, g, p, r, h = self.curve or (0, 1, -1, 0, 1 / self.activity if self.activity else math.inf)
        return np.array([[self.activity, m, p], [m, g, r], [p, r, h]])


def read_inputs(
    activity: float,
    overlap: float | None,
    distance: float | None,
    activity2: float | None,
    dimension: int,
    curve: ArrayLike | None,
) -> Inputs:
    first = scalar(nonnegative(activity, "activity"), "activity")
    second = first if activity2 is None else scalar(nonnegative(activity2, "activity2"), "activity2")
    roots = math.sqrt(first), math.sqrt(second)
    size = first if first == second else roots[0] * roots[1]
    least = ((first - second) / sum(roots)) ** 2 if first != second else 0.0
    most = least + 4 * size
    if distance is None:
        cosine = scalar(0.5 if overlap is None else overlap, "overlap")
        if abs(cosine) > 1 + SLACK:
            raise ArgumentError("overlap must lie in [-1, 1]")
        distance = least + 2 * size * (1 - min(max(cosine, -1), 1))
        angle = (-1.0 if cosine < 0 else 1.0), max(1 - abs(cosine), 0.0)
    elif overlap is not None:
        raise ArgumentError("give overlap or distance, not both")
    elif (
        not least - SLACK * math.sqrt(least) * sum(roots)
        <= (distance := scalar(distance, "distance"))
        <= most * (1 + SLACK)
    ):
        raise ArgumentError(f"distance must lie between {least:g} and {most:g} at these activities")
    else:
        gap = min(distance - least, most - distance) / (2 * size) if size else 0.0
        angle = (-1.0 if distance - least > most - distance else 1.0), max(gap, 0.0)
    dimension = whole(dimension, "dimension", 1, MAX_DIMENSION)
    if curve is None:
        return Inputs(first, second, distance, dimension, None, *angle)
    products = real_array(curve, "curve").astype(float)
    if products.shape != (5,) or not np.isfinite(products).all() or products[1] <= 0:
        raise ArgumentError("curve must be five finite numbers (m, g, p, r, h) with g > 0")
    if dimension != 1:
        raise ArgumentError("a curve has dimension 1")
    inputs = Inputs(first, second, distance, 1, tuple(products), *angle)
    if np.linalg.eigvalsh(inputs.curve_products)[0] < -1e-10 * np.abs(inputs.curve_products).max():
        raise ArgumentError(
            "no curve has these inner products: [[A, m, p], [m, g, r], [p, r, h]] must be positive semi-definite"
        )
    return inputs


@dataclass(frozen=True)
class Geometry:
    """The geometry at each layer, the input first. Past the range of float64, the metric is kept by its logarithm."""

    activity: Array
    activity2: Array
    distance: Array
    log_metric: Array
    curvature: Array
    tangential_curvature: Array
    widths: Array | None = None
    cosine: Array | None = field(default=None, repr=False)  # where it is known better than the distance tells

    def reshaped(self, shape: tuple[int, ...]) -> "Geometry":
        """With the networks in this shape, after the axis of the layers."""
        arrays = {name: values for name, values in vars(self).items() if values is not None}
        return Geometry(**{name: values.reshape(len(values), *shape) for name, values in arrays.items()})

    @property
    def overlap(self) -> Array:
        with np.errstate(all="ignore"):
            first, second = np.sqrt(self.activity), np.sqrt(self.activity2)
            cosine = np.clip(1 - (self.distance - (first - second) ** 2) / (2 * first * second), -1, 1)
            cosine = cosine if self.cosine is None else self.cosine
            return np.where(np.minimum(self.activity, self.activity2) > 1e-280, cosine, np.nan)

    @property
    def metric(self) -> Array:
        with np.errstate(over="ignore"):
            return np.exp(self.log_metric)

    @property
    def extrinsic_curvature(self) -> Array:
        with np.errstate(invalid="ignore"):
            return np.where(np.isinf(self.curvature), np.inf, np.maximum(self.curvature - self.tangential_curvature, 0))

    @property
    def total_metric(self) -> Array:
        """Summed over the neurons, as in the paper, relative to an input as wide as the first layer."""
        if self.widths is None:
            raise ArgumentError("the total metric needs the widths")
        return self.metric * self.widths / self.widths.flat[0]
