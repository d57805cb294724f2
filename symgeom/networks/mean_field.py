"""An infinitely wide network."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from symgeom import symbols
from symgeom.arguments import whole
from symgeom.errors import ArgumentError
from symgeom.laws.laws import bound
from symgeom.networks import parts
from symgeom.networks.depth.propagation import propagate
from symgeom.networks.fixed import finite_width, fixed_point
from symgeom.networks.fixed.record import FixedPoint
from symgeom.networks.gram.matrices import Gram, gram
from symgeom.networks.inputs import (
    MAX_DEPTH,
    MAX_DIMENSION,
    Geometry,
    layer_widths,
    nonnegative,
    per_layer,
    read_inputs,
    scalar,
)
from symgeom.numerics.float64.arrays import broadcast_shape
from symgeom.numerics.precise.digits import check_digits, fraction


class MeanField:
    """`Serial(Dense(weight_var, bias_var), phi)` repeated. Arrays of variances broadcast, one network to a cell.

    >>> sg.MeanField("tanh", weight_var=[1, 2, 3], bias_var=0.05).shape
    (3,)
    """

    def __init__(self, phi: object, weight_var: ArrayLike, bias_var: ArrayLike = 0) -> None:
        self.laws = bound(phi)
        self._given = {"weight_var": weight_var, "bias_var": bias_var}
        arrays = {name: nonnegative(value, name) for name, value in self._given.items()}
        self.shape = broadcast_shape(arrays)
        self.weight_var, self.bias_var = (np.broadcast_to(array, self.shape) for array in arrays.values())
        self._variances = {symbols.weight_var: self.weight_var, symbols.bias_var: self.bias_var}
        self._block = parts.Serial(parts.Dense(*self._variances), self.laws)

    @classmethod
    def example(cls, phi: object, bias_var: float | str = 0.1) -> "MeanField":
        """A chaotic network, if one of a few round weight variances gives that; else one whose activity settles.

        >>> float(sg.MeanField.example("erf", bias_var=0.1).weight_var)
        2.5
        """
        weights = np.array([1, 1.5, 2.5, 4, 16, 60, 250, 1000, 0.1, 0.01])
        points = cls(phi, weights, bias_var).fixed_point()
        is_settled = np.isfinite(points.q) & (points.q > 0) & (points.status != "inaccurate")
        return cls(phi, weights[np.argmax(is_settled * (1 + (points.chi1 > 1.05)))], bias_var)

    def __repr__(self) -> str:
        return f"MeanField({self.laws!r}, weight_var={self.weight_var}, bias_var={self.bias_var})"

    def fixed_point(self, activity: float | str = 1, *, digits: int | None = None, dimension: int = 1) -> FixedPoint:
        """The fixed point reached from this `activity`; its curvature is that of a patch of this `dimension`.

        With `digits` the result has so many, and the variances count as the decimals that they show.

        >>> point = sg.MeanField("tanh", 2.5, 0.05).fixed_point()
        >>> point.phase, round(point.correlation, 6)
        ('chaotic', 0.446804)
        """
        start, dimension = (
            scalar(nonnegative(activity, "activity"), "activity"),
            whole(dimension, "dimension", 1, MAX_DIMENSION),
        )
        if digits is None:
            return fixed_point.in_floats(self.laws, self.weight_var, self.bias_var, start, dimension)
        self._need_one_network("digits")
        w, b, a = (_decimal(value, name) for name, value in (self._given | {"activity": activity}).items())
        return fixed_point.in_digits(self.laws, w, b, a, dimension, check_digits(digits))

    def propagate(
        self,
        depth: int | None = None,
        activity: float = 1,
        overlap: float | None = None,
        *,
        distance: float | None = None,
        activity2: float | None = None,
        dimension: int = 1,
        curve: ArrayLike | None = None,
        weight_var: ArrayLike | None = None,
        bias_var: ArrayLike | None = None,
        widths: ArrayLike | None = None,
    ) -> Geometry:
        """Two inputs, and a curve or patch through the first, at each layer. The first axis is the layer.

        The inputs are given as to a block's `propagate`. `weight_var`, `bias_var` and `widths` may list a value for
        each layer.

        >>> sg.MeanField("relu", 2).propagate(depth=2, overlap=0).overlap.round(4).tolist()
        [0.0, 0.3183, 0.4937]
        """
        inputs = read_inputs(activity, overlap, distance, activity2, dimension, curve)
        sizes = None if widths is None else layer_widths(widths, 10**15)
        depth = whole(len(sizes) if depth is None and sizes is not None else depth, "depth", 0, MAX_DEPTH)
        if sizes is not None and len(sizes) != depth:
            raise ArgumentError(f"widths must list one width for each of the {depth} layers")
        values = {
            name: np.broadcast_to(
                own.ravel() if given is None else per_layer(given, name.name, depth)[:, None], (depth, own.size)
            )
            for (name, own), given in zip(self._variances.items(), (weight_var, bias_var), strict=True)
        }
        geometry = propagate(self._block, inputs, depth, values, self.weight_var.size).reshaped(self.shape)
        if sizes is None:
            return geometry
        return replace(geometry, widths=np.r_[sizes[0], sizes].reshape(-1, *[1] * len(self.shape)))

    def gram(self, X: ArrayLike, X2: ArrayLike | None = None, *, depth: int) -> Gram:
        """`.nngp` and `.ntk` of `depth` layers and a dense read-out, among the rows of X or between those of X and X2.

        Dask arrays give lazy Dask arrays.

        >>> sg.MeanField("relu", 2).gram([[1, 0], [0, 1]], depth=1).nngp.round(4).tolist()
        [[1.0, 0.3183], [0.3183, 1.0]]
        """
        self._need_one_network("gram")
        network = parts.Serial(*[self._block] * whole(depth, "depth", 0, MAX_DEPTH), self._block.parts[0])
        return gram(network, X, X2, {name: float(value) for name, value in self._variances.items()})

    def finite_width(self, activity: float | str = 1) -> finite_width.FiniteWidth:
        """The corrections of first order in 1/n, at the fixed point that is reached from this `activity`.

        >>> sg.MeanField("relu", 2).finite_width().drift
        -2.5
        """
        self._need_one_network("finite_width")
        return finite_width.finite_width(
            self.laws, float(self.weight_var), float(self.bias_var), self.fixed_point(activity)
        )

    def _need_one_network(self, what: str) -> None:
        if self.shape:
            raise ArgumentError(f"{what} needs a single weight_var and bias_var, not arrays")


def _decimal(value: object, name: str) -> Fraction:
    return fraction(value if hasattr(value, "_mpf_") or isinstance(value, Fraction) else str(value), name)
