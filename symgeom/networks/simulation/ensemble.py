"""Real random networks of finite width, with exact first and second derivatives.

If the k vectors that enter a layer are V = QR, then WV has the law of ZR·√(σ²/n) for a standard normal Z with k
columns. So a layer costs O(n·k²), and no weight matrix is drawn.
"""

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import joblib
import numpy as np

from symgeom.activation.reading.reader import Activation
from symgeom.arguments import whole
from symgeom.errors import AccuracyError, ArgumentError
from symgeom.laws.laws import bound
from symgeom.networks.inputs import Geometry, Inputs, layer_widths, per_layer, read_inputs
from symgeom.networks.simulation.neuron import Neuron, neuron
from symgeom.numerics.float64.floats import Array

MAX_WIDTH = 10_000_000
_MAX_PATCH = 12
_BATCH_ENTRIES = 2**17
_MAX_ENTRIES = 200_000_000


@dataclass(frozen=True)
class Ensemble:
    activation: Activation
    weights: Array
    biases: Array
    widths: Array
    inputs: Inputs


def simulate(
    phi: Any,
    weight_var: Any,
    bias_var: Any = 0,
    *,
    widths: Any,
    activity: Any = 1,
    overlap: Any = None,
    distance: Any = None,
    activity2: Any = None,
    dimension: int = 1,
    curve: Any = None,
    networks: int = 100,
    seed: int | None = 0,
    workers: int = -1,
    progress: Callable[..., Iterable[Any]] | None = None,
) -> Geometry:
    """The fields of `MeanField.propagate`, measured, each of shape (networks, layers + 1).

    Batches run through joblib, in threads unless another back end is active. A seed gives the same result for any
    number of workers. `progress` wraps the batches, as `tqdm` does.
    """
    inputs = read_inputs(activity, overlap, distance, activity2, whole(dimension, "dimension", 1, _MAX_PATCH), curve)
    sizes = layer_widths(widths, MAX_WIDTH)
    variances = per_layer(weight_var, "weight_var", len(sizes)), per_layer(bias_var, "bias_var", len(sizes))
    ensemble = Ensemble(bound(phi).activation, *variances, sizes, inputs)
    networks = whole(networks, "networks", 1, _MAX_ENTRIES // (6 * (len(sizes) + 1)))
    entries = int(sizes.max()) * input_vectors(inputs).shape[0]
    if entries > _MAX_ENTRIES // 4:
        raise ArgumentError("this width and dimension together need too much memory")
    if whole(workers, "workers", -1, 100_000) == 0:
        raise ArgumentError("workers must be positive, or -1 for every core")
    size = max(1, _BATCH_ENTRIES // entries)
    counts = [min(size, networks - start) for start in range(0, networks, size)]
    seeds = np.random.SeedSequence(None if seed is None else whole(seed, "seed", 0, 2**128)).spawn(len(counts))
    neuron(ensemble.activation)  # Compile once, not in every thread.
    jobs = (joblib.delayed(_batch)(ensemble, count, own) for count, own in zip(counts, seeds, strict=True))
    with joblib.Parallel(n_jobs=workers, prefer="threads", return_as="generator") as parallel:
        results = parallel(jobs)
        fields = np.concatenate(list(results if progress is None else progress(results, total=len(counts))), axis=1)
    return replace(Geometry(*fields), widths=np.r_[sizes[0], sizes])


def input_vectors(inputs: Inputs) -> Array:
    """Rows x, y − x, the tangents, and their derivatives, in an orthonormal frame and per neuron."""
    d, radius = inputs.dimension, math.sqrt(inputs.activity)
    if inputs.curve is None and not radius:
        raise ArgumentError("no great circle passes through an input of activity 0: give a curve")
    pairs = list(itertools.combinations_with_replacement(range(d), 2))
    vectors = np.zeros((2 + d + len(pairs), 3 + d))
    if inputs.curve is None:
        vectors[0, 0], vectors[2 : 2 + d, 1 : 1 + d] = radius, np.eye(d)
        vectors[2 + d :, 0] = [-(k == m) / radius for k, m in pairs]
    else:
        strengths, frame = np.linalg.eigh(inputs.curve_products)
        vectors[[0, 2, 3], :3] = frame * np.sqrt(np.maximum(strengths, 0))
    along = (inputs.activity2 - inputs.activity - inputs.distance) / (2 * radius) if radius else 0.0
    vectors[1] = vectors[0] * along / (radius or 1)
    vectors[1, -1] = math.sqrt(max(inputs.distance - along**2, 0))
    return vectors


def _batch(ensemble: Ensemble, count: int, seed: np.random.SeedSequence) -> Array:
    rng, phi, d = np.random.default_rng(seed), neuron(ensemble.activation), ensemble.inputs.dimension
    frame = np.repeat(input_vectors(ensemble.inputs)[None], count, axis=0)
    records = np.empty((6, count, len(ensemble.widths) + 1))
    with np.errstate(all="ignore"):
        records[..., 0] = measure(frame, d)
        for t, (weight_var, bias_var, width) in enumerate(
            zip(ensemble.weights, ensemble.biases, ensemble.widths, strict=True)
        ):
            speed = np.sqrt(np.sum(frame[:, 2 : 2 + d] ** 2, axis=(1, 2)) / d)[:, None, None]
            speed[speed == 0] = 1
            frame[:, 2 : 2 + d] /= speed  # Unit speed, so that no depth overflows; the metric keeps the factor.
            frame[:, 2 + d :] = np.clip(frame[:, 2 + d :] / speed**2, -1e140, 1e140)
            bias = np.zeros((count, frame.shape[1], 1))
            bias[:, 0] = math.sqrt(bias_var)
            # The bias is one more input, which only x has.
            frame = _triangular(np.concatenate([frame * math.sqrt(weight_var), bias], axis=2))
            outputs = activate(phi, frame @ rng.standard_normal((count, frame.shape[2], width)), d)
            if not np.all(np.abs(outputs[:, :2]) < 1e150):
                raise AccuracyError(
                    f"the activity grows without bound, and leaves the range of float64 at layer {t + 1}"
                )
            frame = _triangular(outputs) / math.sqrt(width)
            records[..., t + 1] = measure(frame, d)
            records[3, :, t + 1] += records[3, :, t]
    records[4][records[4] > 1e250] = np.inf
    # A sample meets no kink or jump, so it misses their deltas, which make the whole infinite.
    if not ensemble.inputs.stays_on_a_ray(phi.function, ensemble.biases):
        records[3 + phi.smoothness : 5, :, 1:] = np.inf
    return records


def _triangular(vectors: Array) -> Array:
    """Short vectors with the same inner products."""
    return np.asarray(np.linalg.qr(vectors.mT, mode="r")).mT


def activate(phi: Neuron, stimuli: Array, d: int) -> Array:
    """φ of (u, v − u, tangents, their derivatives), by the chain rule."""
    u, step, tangents = stimuli[:, 0], stimuli[:, 1], stimuli[:, 2 : 2 + d]
    value, slope, bend = (phi(order, u) for order in range(3))
    outputs = stimuli * slope[:, None]
    outputs[:, 0] = value
    outputs[:, 1] = phi.difference(u, step, value, slope, bend)
    for row, (k, m) in enumerate(itertools.combinations_with_replacement(range(d), 2), start=2 + d):
        outputs[:, row] += bend * tangents[:, k] * tangents[:, m]
    return outputs


def measure(vectors: Array, d: int) -> Array:
    """The first six fields of a `Geometry`, from vectors whose inner products are per neuron."""
    x, step, tangents = vectors[:, 0], vectors[:, 1], vectors[:, 2 : 2 + d]
    rows, columns = np.triu_indices(d)
    second = np.empty((len(vectors), d, d, vectors.shape[2]))
    second[:, rows, columns] = second[:, columns, rows] = vectors[:, 2 + d :]
    strengths, axes = np.linalg.eigh(tangents @ tangents.mT)
    whitening = axes.mT / np.sqrt(np.where(strengths > 1e-14 * strengths[:, -1:], strengths, np.nan))[:, :, None]
    second = np.einsum("bik,bkmn->bimn", whitening, np.einsum("bjm,bkmn->bkjn", whitening, second))
    tangential = np.einsum("bkmn,bjn->bkmj", second, whitening @ tangents)
    sizes = [
        np.sum(part.reshape(len(vectors), -1) ** 2, axis=1)
        for part in (x, x + step, step, tangents, second, tangential)
    ]
    sizes[3] = np.log(sizes[3] / d)
    return np.array(sizes)


def mean_and_error(values: Array) -> tuple[Array, Array]:
    """The mean over the networks, and its standard error."""
    with np.errstate(all="ignore"):
        mean = values.mean(axis=0)
        return mean, np.sqrt(np.sum((values - mean) ** 2, axis=0) / (len(values) - 1) / len(values))
