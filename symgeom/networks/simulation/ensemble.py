"""Many real random networks of finite width, measured layer by layer."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

import joblib
import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from symgeom import symbols
from symgeom.arguments import whole
from symgeom.errors import ArgumentError
from symgeom.laws.laws import bound
from symgeom.networks import parts
from symgeom.networks.inputs import Geometry, Inputs, layer_widths, per_layer, read_inputs
from symgeom.networks.simulation.network import Repetition, embedded
from symgeom.networks.simulation.neuron import Neuron, neurons
from symgeom.networks.simulation.signals import Signal
from symgeom.numerics.float64.floats import Array

MAX_WIDTH = 10_000_000
_MAX_PATCH = 12
_BATCH_ENTRIES = 2**17
_MAX_ENTRIES = 200_000_000
_ENDLESS_CURVATURE = 1e250  # what is left of a bend that was clipped to stay in range

# Wraps the batches as `tqdm` does.
Progress = Callable[..., Iterable[Array]]


@dataclass(frozen=True)
class Ensemble:
    """A block, repeated once for each width. `values` gives each name in it a number for each repetition."""

    block: parts.Serial
    widths: Array
    values: Mapping[sp.Expr, Array]
    inputs: Inputs

    def measure(self, networks: int, seed: int | None, workers: int, progress: Progress | None) -> Geometry:
        whole(self.inputs.dimension, "dimension", 1, _MAX_PATCH)
        networks = whole(networks, "networks", 1, _MAX_ENTRIES // (6 * (len(self.widths) + 1)))
        entries = int(self.widths.max()) * Signal.of(self.inputs, 1).vectors.shape[1]
        if entries > _MAX_ENTRIES // 4:
            raise ArgumentError("this width and dimension together need too much memory")
        if whole(workers, "workers", -1, 100_000) == 0:
            raise ArgumentError("workers must be positive, or -1 for every core")
        size = max(1, _BATCH_ENTRIES // entries)
        counts = [min(size, networks - start) for start in range(0, networks, size)]
        seeds = np.random.SeedSequence(None if seed is None else whole(seed, "seed", 0, 2**128)).spawn(len(counts))
        smoothness = self._smoothness()  # This also compiles the activations once, not in every thread.
        jobs = (joblib.delayed(self._batch)(count, own) for count, own in zip(counts, seeds, strict=True))
        with joblib.Parallel(n_jobs=workers, prefer="threads", return_as="generator") as parallel:
            results = parallel(jobs)
            fields = np.concatenate(list(progress(results, total=len(counts)) if progress else results), axis=1)
        fields[4][fields[4] > _ENDLESS_CURVATURE] = np.inf
        # A sample meets no kink or jump, so it misses their deltas, which make the whole infinite.
        fields[3 + smoothness : 5, :, 1:] = np.inf
        return replace(Geometry(*fields), widths=np.r_[self.widths[0], self.widths])

    def _smoothness(self) -> int:
        """How many of the patch's first two derivatives stay free of deltas."""
        kinds = set(self.block.walk())
        units: list[Neuron] = [
            f for part in kinds if isinstance(part, parts.Unit) for term in neurons(part.activation) for f in term
        ]
        biases = [self.values.get(part.bias_var, part.bias_var != 0) for part in kinds if isinstance(part, parts.Dense)]
        if all(self.inputs.stays_on_a_ray(f.function, np.hstack([0, *biases])) for f in units):
            return 2
        return min(f.smoothness for f in units)

    def _batch(self, count: int, seed: np.random.SeedSequence) -> Array:
        rng, signal = np.random.default_rng(seed), Signal.of(self.inputs, count)
        records = np.empty((6, count, len(self.widths) + 1))
        with np.errstate(all="ignore"):
            records[..., 0] = signal.measured()
            for t, width in enumerate(self.widths):
                layer = Repetition(t + 1, int(width), {name: values[t] for name, values in self.values.items()}, rng)
                if not t and not isinstance(self.block.parts[0], parts.Dense):
                    signal = embedded(signal, layer.width_before(self.block, layer.width), rng)
                signal = layer.run(self.block, signal)
                records[..., t + 1] = signal.measured()
        return records


def simulate(
    phi: object,
    weight_var: ArrayLike,
    bias_var: ArrayLike = 0,
    *,
    widths: ArrayLike,
    activity: float = 1,
    overlap: float | None = None,
    distance: float | None = None,
    activity2: float | None = None,
    dimension: int = 1,
    curve: ArrayLike | None = None,
    networks: int = 100,
    seed: int | None = 0,
    workers: int = -1,
    progress: Progress | None = None,
) -> Geometry:
    """The fields of `MeanField.propagate`, measured in real networks; each has the shape (networks, layers + 1).

    `widths` lists a width for each layer, and the variances may list a value for each. The inputs are given as to
    `propagate`. Batches run through joblib, in threads unless another back end is active. A seed gives the same result
    for any number of workers. `progress` wraps the batches, as `tqdm` does.

    >>> sg.simulate("tanh", 2, 0.1, widths=[100] * 3, networks=5).overlap.shape
    (5, 4)
    """
    inputs, sizes = (
        read_inputs(activity, overlap, distance, activity2, dimension, curve),
        layer_widths(widths, MAX_WIDTH),
    )
    values = {
        symbols.weight_var: per_layer(weight_var, "weight_var", len(sizes)),
        symbols.bias_var: per_layer(bias_var, "bias_var", len(sizes)),
    }
    block = parts.Serial(parts.Dense(*values), bound(phi))
    return Ensemble(block, sizes, values, inputs).measure(networks, seed, workers, progress)


def mean_and_error(values: Array) -> tuple[Array, Array]:
    """The mean over the networks, and its standard error."""
    with np.errstate(all="ignore"):
        mean = values.mean(axis=0)
        return mean, np.sqrt(np.sum((values - mean) ** 2, axis=0) / (len(values) - 1) / len(values))
