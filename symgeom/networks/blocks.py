"""The blocks that users build networks from: each is a record of `parts`, with the methods of `Block`."""

import numpy as np
from numpy.typing import ArrayLike

from symgeom.arguments import whole
from symgeom.networks import parts
from symgeom.networks.block_laws import BlockLaws, laws_of
from symgeom.networks.depth.propagation import propagate
from symgeom.networks.fixed.of_block import of_block
from symgeom.networks.fixed.record import FixedPoint
from symgeom.networks.gram.matrices import Gram, gram
from symgeom.networks.inputs import MAX_DEPTH, MAX_DIMENSION, Geometry, nonnegative, read_inputs, scalar
from symgeom.networks.simulation.ensemble import MAX_WIDTH, Ensemble, Progress


class Block(parts.Part):
    """What every block can do."""

    def propagate(
        self,
        depth: int = 1,
        activity: float = 1,
        overlap: float | None = None,
        *,
        distance: float | None = None,
        activity2: float | None = None,
        dimension: int = 1,
        curve: ArrayLike | None = None,
    ) -> Geometry:
        """Two inputs, and a curve or patch through the first, before the block and after each of `depth` repetitions.

        The inputs have this `activity` (the second `activity2`, if given), mean 0 over their neurons, and this
        `overlap` (0.5 by default) or `distance`. The patch is a great sphere of this `dimension`, or else the `curve`
        (m, g, p, r, h).

        >>> block = sg.Residual(sg.RMSNorm(), sg.Dense(2), "relu", sg.Dense(0.5))
        >>> run = block.propagate(depth=3, overlap=0)
        >>> run.activity.round(3).tolist(), run.overlap.round(3).tolist()
        ([1.0, 1.5, 2.0, 2.5], [0.0, 0.106, 0.173, 0.22])
        """
        inputs, depth = read_inputs(activity, overlap, distance, activity2, dimension, curve), self._repeatable(depth)
        return propagate(self, inputs, depth).reshaped(())

    def gram(self, X: ArrayLike, X2: ArrayLike | None = None, depth: int = 1) -> Gram:
        """`.nngp` and `.ntk` of the block repeated `depth` times, among the rows of X or between those of X and X2.

        No read-out is added. Dask arrays give lazy Dask arrays.

        >>> net = sg.Serial(sg.Dense(2), "relu", sg.Dense(2))
        >>> net.gram([[1, 0], [0, 1]]).ntk.round(4).tolist()
        [[2.0, 0.3183], [0.3183, 2.0]]
        """
        depth = self._repeatable(depth, on_data=True)
        return gram(parts.Serial(*[self] * depth) if depth else parts.Serial(parts.Dropout(0)), X, X2)

    @property
    def laws(self) -> BlockLaws:
        """`.chi0`, `.chi1`, `.chi2`, `.psi` and `.xi`, as Formulas of the input's activity, and overlap or distance.

        >>> sg.Residual(sg.Dense(2), "relu", sg.Dense("w"), skip=0.5).laws.chi1.expr
        w + 1/4
        """
        return laws_of(self)

    def fixed_point(self, activity: float = 1, *, dimension: int = 1) -> FixedPoint:
        """Where the block, repeated, takes inputs of this `activity`; `curvature` is for a patch of this `dimension`.

        `q` and `correlation` belong to the input of the block's first activation. If the activity grows without
        bound, `growth` and `growth_rate` say how, and `overlap` is the limit of the overlap, where there is one.

        >>> point = sg.Residual(sg.RMSNorm(), sg.Dense(1.7, 0.08), "gelu", sg.Dense(0.2)).fixed_point()
        >>> point.status, point.growth, round(point.overlap, 6)
        ('unbounded', 'linear', 0.957208)
        """
        self._repeatable(2)
        start = scalar(nonnegative(activity, "activity"), "activity")
        return of_block(self, start, whole(dimension, "dimension", 1, MAX_DIMENSION))

    def simulate(
        self,
        width: int = 1000,
        depth: int = 1,
        networks: int = 100,
        seed: int | None = 0,
        *,
        activity: float = 1,
        overlap: float | None = None,
        distance: float | None = None,
        activity2: float | None = None,
        dimension: int = 1,
        curve: ArrayLike | None = None,
        workers: int = -1,
        progress: Progress | None = None,
    ) -> Geometry:
        """The fields of `propagate`, measured in so many real `networks`; each has the shape (networks, depth + 1).

        Every layer has `width` neurons, but a gated unit has twice as many inputs as outputs. The inputs are given as
        to `propagate`, and `seed`, `workers` and `progress` as to `sg.simulate`.

        >>> block = sg.Residual(sg.RMSNorm(), sg.Dense(2), "swiglu", sg.Dense(0.5))
        >>> block.simulate(width=100, depth=3, networks=5).activity.shape
        (5, 4)
        """
        inputs = read_inputs(activity, overlap, distance, activity2, dimension, curve)
        widths = np.full(self._repeatable(whole(depth, "depth", 1, MAX_DEPTH)), whole(width, "width", 1, MAX_WIDTH))
        return Ensemble(parts.Serial(self), widths, {}, inputs).measure(networks, seed, workers, progress)

    def _repeatable(self, depth: int, on_data: bool = False) -> int:
        depth = whole(depth, "depth", 0, MAX_DEPTH)
        parts.need_numbers(self)
        parts.check_arrangement(self, depth, on_data)
        return depth


class Dense(parts.Dense, Block):
    """A dense layer with weights N(0, weight_var/fan_in) and biases N(0, bias_var).

    Each variance is a number or, for `.laws`, a name.

    >>> sg.Dense(1.7, bias_var=0.08)
    Dense(1.7, 0.08)
    """


class RMSNorm(parts.RMSNorm, Block):
    """Divides each input by the root mean square of its neurons. There is no learnt gain, and no ε.

    >>> sg.RMSNorm()
    RMSNorm()
    """


class LayerNorm(parts.LayerNorm, Block):
    """Takes from each input the mean of its neurons, then acts as `RMSNorm`.

    >>> sg.LayerNorm()
    LayerNorm()
    """


class Dropout(parts.Dropout, Block):
    """Drops each neuron with probability `rate`, and divides the others by 1 − rate.

    Two inputs get independent masks, even if they are equal. A curve keeps one mask.

    >>> sg.Dropout(rate=0.1)
    Dropout(0.1)
    """


class Serial(parts.Serial, Block):
    """Its parts one after another. A part is a block, or anything that `derive` takes.

    >>> sg.Serial(*[sg.Serial(sg.Dense(2), "relu")] * 10, sg.Dense(1))
    Serial(*[Dense(2), 'relu'] * 10, Dense(1))
    """


class Residual(parts.Residual, Block):
    """skip·x + branch(x), where the branch is the parts one after another, and holds a Dense.

    >>> sg.Residual(sg.RMSNorm(), sg.Dense(1.7, 0.08), "gelu", sg.Dense(0.2), skip=0.9)
    Residual(RMSNorm(), Dense(1.7, 0.08), 'gelu', Dense(0.2), skip=0.9)
    """
