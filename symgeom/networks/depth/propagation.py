"""Activity, distance, metric and curvature, layer by layer."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import sympy as sp

from symgeom.errors import AccuracyError
from symgeom.laws.laws import Laws
from symgeom.networks.depth import recursions as rec
from symgeom.networks.depth.distances import next_distance, next_excess
from symgeom.networks.depth.orbit import orbit
from symgeom.networks.inputs import Inputs
from symgeom.networks.layer import Layer, span_of
from symgeom.numerics.float64.floats import Array


def propagate(laws: Laws, weights: Array, biases: Array, inputs: Inputs) -> dict[str, Array]:
    """The fields of a `Geometry`. The variances have a row for each layer and a column for each network."""
    with np.errstate(all="ignore"):
        starts = dict.fromkeys((inputs.activity, inputs.activity2))
        runs = [activities(Layer(laws), weights, biases, np.full(weights.shape[1], start)) for start in starts]
        q1, q2 = (weights * run[:-1] + biases for run in (runs[0], runs[-1]))
        layer = Layer(laws, span_of(np.array([q1, q2])))
        fields = {
            "activity": runs[0],
            "activity2": runs[-1],
            "distance": _distances(layer, weights, q1, q2, runs, inputs),
        }
        if inputs.curve is None:
            return fields | _on_sphere(layer, weights, q1, inputs)
        is_ray = inputs.stays_on_a_ray(layer.phi, biases)
        return fields | _along_curve(layer, weights, q1, inputs, is_ray)


def activities(layer: Layer, weights: Array, biases: Array, start: Array) -> Array:
    def step(t: Array, activity: Array) -> Array:
        q = weights[t] * activity + biases[t]
        if not np.all(q < 1e300):
            raise AccuracyError(f"the activity grows without bound, and leaves the range of float64 at layer {t[0]}")
        return _flushed(layer.activity(q), activity)

    return orbit(step, start, len(weights))


def _flushed(values: Array, before: Array) -> Array:
    """Near the end of float64's range a number that shrinks loses its digits, and then stops shrinking."""
    return np.where(values < np.minimum(before, 1e-300), 0, values)


def _distances(layer: Layer, weights: Array, q1: Array, q2: Array, runs: list[Array], inputs: Inputs) -> Array:
    first, second = runs[0][1:], runs[-1][1:]

    def excess_step(t: Array, excess: Array) -> Array:
        found = next_excess(layer, *map(np.ravel, (q1[t], q2[t], weights[t] * excess, first[t] - second[t])))
        return np.where(np.abs(found) < 1e-160 * first[t].ravel(), 0, found).reshape(excess.shape)

    def step(t: Array, distance: Array) -> Array:
        parts = q1[t], q2[t], weights[t] * excesses[t], weights[t] * distance, first[t] + second[t]
        return _flushed(next_distance(layer, *map(np.ravel, parts)).reshape(distance.shape), distance)

    excesses = orbit(excess_step, runs[0][0] - runs[-1][0], len(weights))
    return orbit(step, np.full(weights.shape[1], inputs.distance), len(weights))


def _laws_by_layer(layer: Layer, symbols: list[sp.Expr], weights: Array, q: Array) -> list[Array]:
    """χ0, χ1, χ2 and their derivatives in the activity, at every layer."""
    distinct, index = np.unique(q, return_inverse=True)
    values = []
    for symbol in symbols:
        law, order = (symbol.expr, int(symbol.derivative_count)) if isinstance(symbol, sp.Derivative) else (symbol, 0)
        formula = layer.laws[law.func.__name__]
        if formula.expr is sp.oo:
            values.append(np.full(q.shape, 0.0 if order else np.inf))
            continue
        unit = layer.one_point(formula.diff("q", order) if order else formula, distinct)[index.reshape(q.shape)]
        values.append(np.where(np.isinf(unit), unit, unit * weights ** (int(law.func.__name__[-1]) + order)))
    return values


@cache
def _compiled(state: tuple[sp.Expr, ...], rules: tuple[sp.Expr, ...]) -> tuple[list[sp.Expr], Callable[..., Any]]:
    laws = sp.Tuple(*rules).atoms(sp.Derivative) | {law for law in (rec.chi1, rec.chi2) if sp.Tuple(*rules).has(law)}
    ordered = sorted(laws, key=sp.default_sort_key)
    slots = {symbol: sp.Dummy() for symbol in (*state, *ordered)}
    return ordered, sp.lambdify(list(slots.values()), [rule.xreplace(slots) for rule in rules], "numpy")


def curvature_limit(chi1: Any, chi2: Any, dimension: int) -> Any:
    return _compiled((rec.d,), (rec.CURVATURE_LIMIT,))[1](dimension, chi1, chi2)[0]


def _on_sphere(layer: Layer, weights: Array, q: Array, inputs: Inputs) -> dict[str, Array]:
    rules = tuple(rule.subs(rec.curvature, rec.h) for rule in rec.SPHERE.values())
    symbols, step = _compiled((rec.g, rec.h, rec.d), rules)
    laws = _laws_by_layer(layer, symbols, weights, q)
    log_metric = np.zeros((len(q) + 1, q.shape[1]))
    curvature = np.full(log_metric.shape, inputs.dimension * inputs.curve_products[2, 2])
    for t in range(len(q)):
        gain, curvature[t + 1] = step(1.0, curvature[t], inputs.dimension, *(law[t] for law in laws))
        log_metric[t + 1] = log_metric[t] + np.log(gain)
    curvature[np.isposinf(log_metric)] = np.inf
    return {"log_metric": log_metric, "curvature": curvature, "tangential_curvature": np.zeros_like(curvature)}


def _along_curve(layer: Layer, weights: Array, q: Array, inputs: Inputs, is_ray: bool) -> dict[str, Array]:
    """The curve is traced at unit speed at each layer, so nothing overflows. In place of p it carries s = p + g,
    which is exactly 0 where the activity is constant."""
    s = sp.Symbol("s")
    rules = dict(rec.CURVE) | {rec.p: rec.CURVE[rec.p] + rec.CURVE[rec.g]}
    state = (rec.m, rec.g, s, rec.r, rec.h)
    symbols, step = _compiled(state, tuple(rule.subs(rec.p, s - rec.g) for rule in rules.values()))
    laws = _laws_by_layer(layer, symbols, weights, q)
    if is_ray:
        laws = [np.where(np.isinf(law), 0, law) for law in laws]
    m, g, p, r, h = (np.full(q.shape[1], value) for value in inputs.curve or ())
    now, rows = [m, g, p + g, r, h], np.empty((3, len(q) + 1, q.shape[1]))
    for t in range(len(q) + 1):
        speed = np.sqrt(now[1])
        now = [value / speed**power for value, power in zip(now, (1, 2, 2, 3, 4), strict=True)]
        rows[:, t] = 2 * np.log(speed) + (rows[0, t - 1] if t else 0), now[4], now[3] ** 2
        now = step(*now, *(law[t] for law in laws)) if t < len(q) else now
    rows[:2, np.logical_or.accumulate(np.isposinf(rows[0]))] = np.inf
    return dict(zip(("log_metric", "curvature", "tangential_curvature"), rows, strict=True))
