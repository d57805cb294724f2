"""Two inputs and a curve through a block that is repeated."""

from dataclasses import replace

import numpy as np
import sympy as sp

from symgeom.errors import AccuracyError, ArgumentError
from symgeom.networks import recursions as rec
from symgeom.networks.depth.orbit import orbit
from symgeom.networks.inputs import Geometry, Inputs
from symgeom.networks.maps.compose import Maps
from symgeom.networks.maps.curve import Curve
from symgeom.networks.maps.linear import Map
from symgeom.networks.maps.state import Angle, Numbers, Pairs, Points
from symgeom.networks.parts import Part
from symgeom.numerics.float64.floats import Array

_MAX_ENTRIES = 100_000_000
# Networks are taken so many layers and parts at a time, since each keeps a dozen numbers.
_BATCH_ENTRIES = 2**21
# Near the end of float64's range a number that shrinks loses its digits, and then stops shrinking.
_SMALLEST = 1e-300
# Activities that differ by more than this share subtract well. Below the second share, the square of their step is 0.
_PLAIN_EXCESS, _LEAST_EXCESS = 1e-2, 1e-160


def propagate(
    block: Part, inputs: Inputs, depth: int, values: dict[sp.Expr, Array] | None = None, networks: int = 1
) -> Geometry:
    """With a row for each layer and a column for each network, as the values of named variances have."""
    if depth * block.size * networks > _MAX_ENTRIES:
        raise ArgumentError(f"the depth times the number of parts and of networks may be at most {_MAX_ENTRIES}")
    maps, count = Maps(block), max(1, _BATCH_ENTRIES // max(depth * block.size, 1))
    fields = np.empty((7, depth + 1, networks))
    for start in range(0, networks, count):
        batch = fields[:, :, start : start + count]
        own = {name: value[:, start : start + count] for name, value in (values or {}).items()}
        batch[...] = _fields(maps, inputs, depth, own, batch.shape[2])
    return replace(Geometry(*fields[:6]), cosine=fields[6])


def _fields(maps: Maps, inputs: Inputs, depth: int, values: dict[sp.Expr, Array], networks: int) -> list[Array]:
    starts = list(dict.fromkeys((inputs.activity, inputs.activity2)))

    def acting(layers: Array, states: Array) -> Map:
        """On the states (activity, mean) that enter these layers: by layer, input and network."""
        shape = len(layers), len(starts), networks
        spread = {name: np.broadcast_to(value[layers, None], shape).ravel() for name, value in values.items()}
        return maps.at(Points(states[..., 0].ravel(), states[..., 1].ravel()), spread)

    def step(layers: Array, states: Array) -> Array:
        try:
            after = acting(layers, states).after
        except AccuracyError as error:
            raise AccuracyError(f"{error}, at layer {layers[0]}") from None
        found = np.stack([after.activity, after.mean * maps.uses_mean], axis=-1).reshape(states.shape)
        return np.where(found[..., :1] < np.minimum(states[..., :1], _SMALLEST), 0, found)

    with np.errstate(all="ignore"):
        states = orbit(step, np.repeat([[start, 0] for start in starts], networks, axis=0), depth)
        through = acting(np.arange(depth), states[:-1])
        maps.expect(through)
        places = np.arange(depth * len(starts) * networks).reshape(depth, len(starts), networks)
        first, second = states[:, :networks], states[:, networks * (len(starts) - 1) :]
        angles = _angles(through, places[:, 0], places[:, -1], first, second, inputs)
        distance = angles.step**2 + 2 * angles.shortfall(1)
        return [
            first[..., 0],
            second[..., 0],
            np.where(distance < min(inputs.distance, _SMALLEST), 0, distance),
            *(_on_sphere if inputs.curve is None else _along_curve)(through, places[:, 0], inputs),
            angles.sign * (1 - angles.gap),
        ]


def _angles(through: Map, i: Array, k: Array, first: Array, second: Array, inputs: Inputs) -> Angle:
    """The orbit is that of the excess, the drift, and the odds (1 − c)/(1 + c), which pass smoothly through c = 0."""
    plain = np.concatenate([first - second, np.minimum(first, second)[..., :1]], axis=-1)

    def opened(layers: Array, states: Array) -> tuple[Array, ...]:
        odds, (excess, drift, least) = states[..., 0], np.moveaxis(plain[layers], -1, 0)
        is_plain = np.abs(excess) >= _PLAIN_EXCESS * least
        offsets = np.where(is_plain, excess, states[..., 1]), np.where(is_plain, drift, states[..., 2])
        return np.where(odds > 1, -1.0, 1.0), 2 * np.where(odds > 1, 1, odds) / (1 + odds), *offsets

    def closed(sign: Numbers, gap: Numbers, excess: Numbers, drift: Numbers) -> Array:
        return np.stack(np.broadcast_arrays(np.divide(gap, 2 - gap) ** sign, excess, drift), axis=-1)

    def step(layers: Array, states: Array) -> Array:
        sign, gap, excess, drift = map(np.ravel, opened(layers, states))
        found = through.pairs(Pairs(i[layers].ravel(), k[layers].ravel(), sign, gap, excess, drift))
        excess, _, least = plain[layers + 1].reshape(-1, 3).T
        is_carried = (np.abs(excess) < 2 * _PLAIN_EXCESS * least) & (
            np.abs(found.excess) + np.abs(found.drift) * np.sqrt(least) > _LEAST_EXCESS * least
        )
        offsets = np.where(is_carried, found.excess, 0), np.where(is_carried & (found.drift != 0), found.drift, 0)
        return closed(found.sign, np.where(found.gap < _SMALLEST, 0, found.gap), *offsets).reshape(states.shape)

    start = closed(inputs.sign, inputs.gap, inputs.activity - inputs.activity2, np.zeros(i.shape[1]))
    sign, gap, excess, _ = opened(np.arange(len(first)), orbit(step, start, len(i)))
    return Angle(first[..., 0], second[..., 0], excess, sign, gap)


def _on_sphere(through: Map, places: Array, inputs: Inputs) -> tuple[Array, Array, Array]:
    """A block multiplies the metric, divides the curvature by as much, and adds curvature of its own."""
    flat = through.curve(Curve(dimension=inputs.dimension), places.ravel())
    gains, added = (
        np.broadcast_to(values, places.size).reshape(places.shape) for values in (flat.log_metric, flat.curvature)
    )
    log_metric = np.vstack([np.zeros(places.shape[1]), np.cumsum(gains, axis=0)])
    curvature = np.full(log_metric.shape, Curve.on_sphere(inputs.activity, inputs.dimension).curvature)
    for t, (share, own) in enumerate(zip(np.exp(-gains), added, strict=True)):
        curvature[t + 1] = curvature[t] * share + own
    curvature[np.isposinf(log_metric)] = np.inf
    return log_metric, curvature, np.zeros_like(curvature)


def _along_curve(through: Map, places: Array, inputs: Inputs) -> Array:
    m, g, p, r, h = inputs.curve or ()
    curve, rows = (
        Curve(m, g, p + g, r, h, is_ray=inputs.is_ray).at_unit_speed(),
        np.empty((3, len(places) + 1, places.shape[1])),
    )
    for t in range(len(places) + 1):
        rows[0, t], rows[1, t], rows[2, t] = curve.log_metric, curve.curvature, curve.tangential_curvature
        if t < len(places):
            curve = through.curve(curve, places[t, 0] if places.shape[1] == 1 else places[t]).at_unit_speed()
    return rows


def curvature_limit(chi1: Numbers, chi2: Numbers, dimension: int) -> Numbers:
    return _curvature_limit(dimension, chi1, chi2)


_curvature_limit = sp.lambdify([rec.d, rec.chi1, rec.chi2], rec.CURVATURE_LIMIT)
