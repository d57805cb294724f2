"""A law as a function of keyword arrays: check them, broadcast them, and work through them in blocks."""

import itertools
import math
import os
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from symgeom.arguments import VARIANCES, check_names, coordinates, violations, with_both_variances
from symgeom.errors import ArgumentError, UndefinedError
from symgeom.numerics.blueprint import Law
from symgeom.numerics.float64.bounds import Point, picked
from symgeom.numerics.float64.evaluator import Evaluator
from symgeom.numerics.float64.floats import Array, Reals
from symgeom.numerics.float64.means import Forecast, angle_of
from symgeom.numerics.float64.one_value import one_value

# Closed forms want blocks that fit the cache; tables want longer ones, to spread their overhead.
_BLOCKS = {True: 2**14, False: 2**17}
_BLOCKS_TOGETHER = 32  # whose few delicate points are done in one go
_WORTH_A_THREAD = 2**17
# Once it has freed this many floats in one piece, glibc stops handing each block's memory back to the system.
_SCRATCH = 2**21
PROMISED_VARIANCES = (1e-8, 1e8)
# More threads than this would only wait for the interpreter.
WORKERS = min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, 4)


def real_array(value: object, name: str) -> Array:
    """Of a tensor, the numbers that it holds, without their gradient."""
    if isinstance(value, np.ndarray) and np.any(getattr(value, "mask", False)):
        raise ArgumentError(f"{name} has masked entries: fill them, or leave them out")
    try:
        array = np.asarray(_on_the_host(value))
        if array.dtype.kind not in "biufOUV" or array.dtype.names or value is None:  # JAX's short floats are of kind V.
            raise TypeError
        return array if array.dtype.kind in "biuf" and array.dtype.itemsize <= 8 else array.astype(float)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        hint = "; under a JAX transformation, use .code('jax')" if hasattr(value, "aval") else ""
        raise ArgumentError(f"{name} must be a real number or an array of them{hint}") from None


def _on_the_host(value: Any) -> Any:
    """PyTorch hands NumPy only what is detached, on the CPU, and of a type that NumPy has."""
    if not hasattr(value, "requires_grad"):
        return value
    tensor = value.detach().cpu()
    return tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor


def broadcast_shape(arrays: Mapping[str, Array]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*(array.shape for array in arrays.values()))
    except ValueError:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise ArgumentError(f"the shapes do not broadcast: {shapes}") from None


def check_values(given: Point) -> None:
    for is_broken, message in violations(given):
        if is_broken.any():
            raise ArgumentError(message)


def evaluate(law: Law, strict: bool = True, /, **arguments: ArrayLike | None) -> Array | np.float64:
    """Unless `strict`, a point that has no checked value gives NaN."""
    if law.margins:
        return _within_margins(law, strict, arguments)
    if (value := _of_numbers(law, arguments)) is not None:
        return np.float64(value)
    given = {name: real_array(value, name) for name, value in arguments.items() if value is not None}
    _check_names(law, tuple(given))
    given = with_both_variances(law.kind, given)
    values = np.empty(broadcast_shape(given))
    if not values.size:
        return values
    scalars = {name: np.float64(array.flat[0]) for name, array in given.items() if array.size == 1}
    arrays = {name: array for name, array in given.items() if name not in scalars}
    ranges = {name: _extremes(array) for name, array in arrays.items()}
    least, most = (scalars | {name: np.float64(ends[k]) for name, ends in ranges.items()} for k in (0, 1))
    with np.errstate(all="ignore"):
        check_values(scalars)
        for name in arrays:  # The extremes stand for all, except in the one rule that ties arguments together.
            check_values({name: np.array([least[name], most[name]])})
        has_nan = any(ends[2] for ends in ranges.values()) or any(map(math.isnan, scalars.values()))
        forecast = _forecast(least, most, values.size, has_nan)
        forecast = replace(forecast, parameters={name: (least[name], most[name]) for name in arrays})
        if law.symmetric:
            forecast = replace(forecast, variances=tuple(sorted(forecast.variances)))
        if not arrays:
            values[...] = Evaluator(law, forecast, strict)(_ordered(law, coordinates(scalars, _where)))
            return values[()]
    np.empty(min(_SCRATCH, 64 * values.size))
    is_closed = any(branch.closed for branch in law.branches)
    # Each thread would build tables of its own, so only closed forms run side by side.
    workers = min(WORKERS, 1 + values.size // _WORTH_A_THREAD) if is_closed else 1
    spans = itertools.pairwise(values.size * k // workers for k in range(workers + 1))
    with ThreadPoolExecutor(workers) as pool:
        fill = partial(_fill, partial(Evaluator, law, forecast, strict), scalars, arrays, values, _BLOCKS[is_closed])
        list((pool.map if workers > 1 else map)(fill, spans))
    return values


def _within_margins(law: Law, strict: bool, arguments: Mapping[str, ArrayLike | None]) -> Array | np.float64:
    _check_names(law, tuple(name for name, value in arguments.items() if value is not None))
    is_outside: Array | np.bool_ = np.False_
    for margin, reason in law.margins:
        is_outside = is_outside | (evaluate(margin, False, **margin.own(arguments)) < 0)
        if strict and is_outside.any():
            raise UndefinedError(f"{law.name} has no value: {reason}")
    return np.where(is_outside, np.nan, evaluate(_without_margins(law), strict, **arguments))[()]


@lru_cache(maxsize=256)
def _without_margins(law: Law) -> Law:
    return replace(law, margins=())


def _of_numbers(law: Law, arguments: Mapping[str, object]) -> float | None:
    """The quick way for plain numbers. Whatever is amiss is left for the arrays to report."""
    given = {}
    for name, value in arguments.items():
        if isinstance(value, float | int) and abs(value) <= sys.float_info.max:
            given[name] = float(value)
        elif value is not None:
            return None
    _check_names(law, tuple(given))
    for is_broken, _ in violations(given):
        if is_broken:
            return None
    at = coordinates(with_both_variances(law.kind, given), lambda condition, yes, no: yes if condition else no)
    if law.symmetric and at["q1"] > at["q2"]:
        at["q1"], at["q2"] = at["q2"], at["q1"]
    return one_value(law, at, "c" in given) if at.get("q", 0) < math.inf else None


@lru_cache(maxsize=256)
def _check_names(law: Law, names: tuple[str, ...]) -> None:
    check_names(law.kind, (*law.needs, *law.parameters), names)


def _fill(
    make: Callable[[], Evaluator], scalars: Point, arrays: Point, values: Array, block: int, span: tuple[int, int]
) -> None:
    evaluator, operands = make(), [*arrays.values(), values]
    options: Any = ["external_loop", "buffered", "ranged", "delay_bufalloc"]
    access: Any = [["readonly"]] * len(arrays) + [["writeonly"]]
    blocks = np.nditer(operands, options, access, [np.float64] * len(operands), order="C", buffersize=block)
    left: list[tuple[Array, Point]] = []
    with np.errstate(all="ignore"), blocks:
        blocks.iterrange = span  # type: ignore[misc]
        for *parts, out in blocks:
            at: Point = {**scalars, **dict(zip(arrays, parts, strict=True))}
            if "distance" in at:
                check_values(at)
            at = _ordered(evaluator.law, coordinates(at, _where))
            out[...], rows = evaluator.bulk(at)
            if len(rows) > block // _BLOCKS_TOGETHER:
                out[rows] = evaluator.carefully(picked(at, out.shape, rows))
            elif len(rows):  # Care costs much the same for a few points as for thousands, so they wait for more.
                left.append((blocks.iterindex + rows, picked(at, out.shape, rows)))
    for start in range(0, len(left), _BLOCKS_TOGETHER):
        indices, points = zip(*left[start : start + _BLOCKS_TOGETHER], strict=True)
        together = {name: np.concatenate([point[name] for point in points]) for name in points[0]}
        values.flat[np.concatenate(indices)] = evaluator.carefully(together)


def _ordered(law: Law, at: Point) -> Point:
    """So that a symmetric law is symmetric to the last bit."""
    if not law.symmetric:
        return at
    return {**at, "q1": np.minimum(at["q1"], at["q2"]), "q2": np.maximum(at["q1"], at["q2"])}


def _extremes(array: Array) -> tuple[float, float, bool]:
    """Least and greatest, and whether there is a NaN."""
    if np.isnan(least := array.min()):
        return np.fmin.reduce(array, axis=None), np.fmax.reduce(array, axis=None), True
    return least, array.max(), False


def _where(condition: Array, yes: Reals, no: Reals) -> Reals:
    return np.where(condition, yes, no) if np.count_nonzero(condition) else no


def _forecast(least: Point, most: Point, count: int, has_nan: bool) -> Forecast:
    low, high = coordinates(least, _where), coordinates(most, _where)
    if np.isinf(high.get("q", 0)):
        raise ArgumentError("weight_var*activity + bias_var must be finite")
    spans = []
    for name in (name for name in VARIANCES if name in low):
        hi = float(high[name]) if high[name] > 0 else 1.0
        spans.append((float(low[name]) if low[name] > 0 else min(hi, PROMISED_VARIANCES[0]), hi))
    if not spans:  # The variances are computed from the arguments.
        return Forecast((PROMISED_VARIANCES,), count=count)
    if len(spans) == 2 and any(lo < hi for lo, hi in spans):  # The two inputs may be swapped.
        spans = [(min(spans)[0], max(hi for _, hi in spans))] * 2
    has_one_angle = "c" in least and least["c"] == most["c"]
    angle = float(angle_of(low["one_minus_c"], low["one_plus_c"])) if has_one_angle else None
    is_known = (
        not has_nan
        and all(low[name] > 0 for name in VARIANCES if name in low)
        and not {"overlap", "distance"} & set(low)
    )
    edge = float(min(high.get("one_minus_c", 1), low.get("one_plus_c", 1))) if is_known else None
    return Forecast(tuple(spans), angle, count, edge, c_is_exact="c" in least)
