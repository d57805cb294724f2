"""Find the framework of a function, check that it is elementwise, trace it, and compare the result with it."""

import inspect
import math
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import sympy as sp

from symgeom import symbols
from symgeom.activation.reading import agreement
from symgeom.activation.reading.callables import from_numpy
from symgeom.activation.reading.callables.operations import PER_CHANNEL, Floats, Foreign, Subject
from symgeom.activation.reading.functions import finite, inputs
from symgeom.errors import ReadingError

# Two axes, of sizes that a layer's own are unlikely to have; the last is even, for functions that halve it.
_SHAPE, _OTHER_SHAPE = (6, 34), (4, 22)
# The trace is exact, so the comparison looks for a wrong structure. Work in float32 must pass.
_TOLERANCE = 1e-5
# Where float32 would lose digits of our own expression, the function may lose this many times as much.
_CONDITIONING = 100
_FLOAT32_DIGITS, _AMPLE_DIGITS = 6, 40


class Traced(NamedTuple):
    """An expression in x, or in x1 and x2, that was found to agree with a function of arrays."""

    expr: sp.Expr


def traced(function: Foreign) -> Traced | object:
    """The trace of a function of arrays, or whatever a function of SymPy symbols returns."""
    label = getattr(function, "__name__", type(function).__name__)
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return _traced(_instance(function))
    except Exception as error:  # The user's own code runs here, and may raise anything.
        reason = error if isinstance(error, ReadingError) else f"tracing it fails ({_brief(error)})"
        raise ReadingError(f"cannot read {'the function' if label == '<lambda>' else label}: {reason}") from error


def _instance(function: Foreign) -> Foreign:
    if "torch" in sys.modules:
        from symgeom.activation.reading.callables import from_torch

        function = from_torch.prepared(function)
    if not isinstance(function, type) or isinstance(function, sp.FunctionClass):
        return function
    try:
        return _instance(function())
    except TypeError as error:
        raise ReadingError(f"it is a class that needs arguments, so pass an instance ({error})") from None


def _variables(function: Foreign) -> tuple[sp.Symbol, ...]:
    owner = getattr(function, "__self__", None)
    try:
        signature = inspect.signature(getattr(function, "forward", None) or getattr(owner, "forward", function))
    except (ValueError, TypeError):  # Built-in functions have no signature.
        return (symbols.x,)
    variables = inputs(signature.replace(parameters=[p for p in signature.parameters.values() if p.name != "ctx"]))
    if unset := [name for name in variables if name not in (symbols.x, symbols.x1, symbols.x2)]:
        raise ReadingError(
            f"its argument {unset[0]} has no value: give it one with functools.partial, "
            "or call the two inputs of a gated unit x1 and x2"
        )
    return variables


def _subjects(function: Foreign) -> Iterator[tuple[str, Subject]]:
    """A framework that has not been imported cannot be the function's, unless an earlier call imports it."""
    yield "NumPy", from_numpy.subject(function)
    if "torch" in sys.modules:
        from symgeom.activation.reading.callables import from_torch

        yield "PyTorch", from_torch.subject(function)
        yield "PyTorch", from_torch.subject(function, "float32")  # It may hold float32 weights out of our reach.
    if "jax" in sys.modules:
        from symgeom.activation.reading.callables import from_jax

        yield "JAX", from_jax.subject(function)
    yield "NumPy", from_numpy.subject(function, is_scalar=True)


def _points(count: int) -> list[Floats]:
    """Half of them where activations bend, and half from 1e-4 to 1e4. Float32 holds each exactly."""
    draw, half = np.random.default_rng(0), (count, _SHAPE[0] // 2, _SHAPE[1])
    wide = draw.choice([-1, 1], half) * 10 ** draw.uniform(-4, 4, half)
    return list(np.concatenate([draw.normal(0, 3, half), wide], axis=1).astype(np.float32).astype(float))


def _traced(function: Foreign) -> Traced | object:
    if isinstance(function, sp.Lambda | sp.FunctionClass):
        return function(*((symbols.x1, symbols.x2) if function.nargs == sp.FiniteSet(2) else (symbols.x,)))
    variables = _variables(function)
    points = _points(len(variables))
    failures: dict[str, Exception] = {}
    for framework, subject in _subjects(function):
        try:
            values = subject.run(points)
        except Exception as error:
            failures.setdefault(framework, error)
            continue
        return Traced(_checked(subject, points, values, variables))
    if "PyTorch" in failures:
        from symgeom.activation.reading.callables import from_torch

        if reason := from_torch.channels(function):
            raise ReadingError(reason)
    try:
        return function(*variables)
    except Exception as error:
        tried = "; ".join(f"{name}: {_brief(failure)}" for name, failure in {**failures, "SymPy": error}.items())
        raise ReadingError(f"it does not run on an array of any shape, nor on a SymPy symbol ({tried})") from error


def _brief(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:150] or type(error).__name__


def _checked(subject: Subject, points: list[Floats], values: Floats, variables: Sequence[sp.Symbol]) -> sp.Expr:
    if values.size != points[0].size:
        reason = "it does not give one output for each input; a gated unit is a function of two arguments"
        raise ReadingError(PER_CHANNEL if values.size > points[0].size else reason)
    values, flat = values.ravel(), np.array([array.ravel() for array in points])
    # Cancellation leaves an error in proportion to the function's usual size, or to its size times x far out.
    reach = np.maximum(1, abs(flat)).prod(axis=0)
    usual = abs(values[(reach < 2) & np.isfinite(values)]).max(initial=0)
    slack = _TOLERANCE * (abs(values) + usual * reach)
    _check_elementwise(subject, flat, values, slack)
    expr = finite(subject.trace(points, variables))
    exact = np.array(agreement.values(expr, variables, flat.T, _AMPLE_DIGITS), np.float64)
    # A function may overflow where its expression does not. Near 0 that is no excuse for NaN.
    is_lost = np.isfinite(exact) & np.isnan(values) & (reach == 1)
    for index in np.flatnonzero(is_lost | (np.isfinite(values) & ~(abs(exact - values) <= slack))):
        [rounded] = agreement.values(expr, variables, flat.T[[index]], _FLOAT32_DIGITS)
        is_excused = np.isfinite(exact[index]) and not np.isfinite(float(rounded))
        if not (is_excused or abs(exact[index] - values[index]) <= _CONDITIONING * abs(exact[index] - rounded)):
            place = ", ".join(f"{symbol} = {at:.6g}" for symbol, at in zip(variables, flat.T[index], strict=True))
            raise ReadingError(
                f"at {place} it gives {values[index]:.9g}, and its trace {expr} gives {exact[index]:.9g}"
            )
    return expr


def _check_elementwise(subject: Subject, flat: Floats, values: Floats, slack: Floats) -> None:
    def differs(order: np.ndarray, shape: tuple[int, ...] = _SHAPE, among: slice = slice(None)) -> bool:
        again = subject.run([row[order].reshape(shape) for row in flat]).ravel()
        return bool((abs(again - values[order]) > slack[order])[among].any())

    every = np.arange(values.size)
    shuffled = np.random.default_rng(0).permutation(every)
    if differs(every):
        raise ReadingError("it is random, so it is not a fixed function; put a module in evaluation mode with .eval()")
    # Every fifth entry keeps its place, among other neighbours.
    if differs(np.where(every % 5 == 0, every, shuffled // 2), among=slice(None, None, 5)):
        raise ReadingError("it is not a function of one number: it mixes several neurons")
    if differs(shuffled):
        raise ReadingError(PER_CHANNEL)
    try:
        depends_on_shape = differs(every[: math.prod(_OTHER_SHAPE)], _OTHER_SHAPE)
    except (RuntimeError, ValueError, TypeError):
        raise ReadingError(PER_CHANNEL) from None
    if depends_on_shape:
        raise ReadingError("it is not a function of one number: it depends on the shape of its input")
