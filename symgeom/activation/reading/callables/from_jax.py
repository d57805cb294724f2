"""Read a JAX function from its jaxpr."""

from collections.abc import Sequence
from typing import TypeAlias

import jax
import numpy as np
import sympy as sp
from jax.extend import core

from symgeom.activation.reading import frameworks
from symgeom.activation.reading.callables import operations
from symgeom.activation.reading.callables.operations import Entries, Floats, Foreign, Subject, each, only
from symgeom.activation.reading.functions import extended

_COPIES = ("copy", "copy_p", "name")
_MOVES = ("broadcast_in_dim", "reshape", "squeeze", "transpose", "slice", "split", "concatenate", "stack", "unstack")
_REDUCTIONS = {"reduce_sum": "add", "reduce_prod": "mul", "reduce_max": "max", "reduce_min": "min"}
_CALLS = ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint", "remat2")
_LOGIC = {"and": "logical_and", "or": "logical_or", "not": "logical_not"}
# A constant stays an array until it meets the input, so that one entry may be taken from a vector of coefficients.
Held: TypeAlias = np.ndarray | jax.Array


def _results(jaxpr: core.Jaxpr | core.ClosedJaxpr, inputs: Sequence[Held], neurons: int) -> list[Held]:
    constants, jaxpr = getattr(jaxpr, "consts", ()), getattr(jaxpr, "jaxpr", jaxpr)
    held: dict[core.Var, Held] = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *inputs], strict=True))

    def of(atom: core.Var | core.Literal) -> Held:
        return np.asarray(atom.val) if isinstance(atom, core.Literal) else held[atom]

    for equation in jaxpr.eqns:
        outputs = _outputs(equation, [of(atom) for atom in equation.invars], neurons)
        held.update(zip(equation.outvars, outputs, strict=True))
    return [of(atom) for atom in jaxpr.outvars]


def _outputs(equation: core.JaxprEqn, arguments: list[Held], neurons: int) -> list[Held]:
    name, options = equation.primitive.name, equation.params
    if name in _CALLS:  # A custom derivative is passed over, since the laws are those of the function.
        return _results(options.get("jaxpr") or options["call_jaxpr"], arguments, neurons)
    if not any(argument.dtype == object for argument in arguments):
        if name == "convert_element_type" and np.dtype(options["new_dtype"]).kind == "f":
            return arguments  # Not rounded to float32, in which it would be harder to recognise.
        return _computed(equation, arguments)
    if name == "scan" and len(equation.outvars) == options["num_carry"] < len(arguments) - options["num_consts"]:
        return _scanned(equation, arguments, neurons)
    values = [_entries(argument) for argument in arguments]
    if name in _COPIES:
        return list(values)
    if name in _MOVES:
        return _moved(equation, values)
    if name in (*_REDUCTIONS, "dot_general") and equation.outvars[0].aval.size < neurons:
        raise operations.mixing(name)
    return [_meaning(name, values, options)]


def _computed(equation: core.JaxprEqn, arguments: Sequence[Held]) -> list[Held]:
    results = equation.primitive.bind(*map(np.asarray, arguments), **equation.params)
    return results if equation.primitive.multiple_results else [results]


def _moved(equation: core.JaxprEqn, values: list[Entries]) -> list[Held]:
    """JAX itself tells where each entry goes, by moving its number."""
    pool = np.concatenate([value.ravel() for value in values])
    if len(set(pool)) == 1:
        return [np.full(variable.aval.shape, pool[0], object) for variable in equation.outvars]
    places = np.split(np.arange(pool.size), np.cumsum([value.size for value in values])[:-1])
    numbers = [place.reshape(value.shape) for place, value in zip(places, values, strict=True)]
    return [np.asarray(pool[np.asarray(moved)], object) for moved in _computed(equation, numbers)]


def _scanned(equation: core.JaxprEqn, arguments: list[Held], neurons: int) -> list[Held]:
    """A loop over an array, such as Horner's rule in `jnp.polyval`."""
    options = equation.params
    first, last = options["num_consts"], options["num_consts"] + options["num_carry"]
    carried = arguments[first:last]
    for step in range(options["length"])[:: -1 if options["reverse"] else 1]:
        rows = [np.asarray(np.asarray(row)[step], row.dtype) for row in arguments[last:]]
        carried = _results(options["jaxpr"], [*arguments[:first], *carried, *rows], neurons)
    return carried


def _meaning(name: str, values: list[Entries], options: dict) -> Entries:
    def applied(*arguments: sp.Expr) -> sp.Expr:
        return operations.applied((_LOGIC | _REDUCTIONS).get(name, name), frameworks.TABLES["lax"], arguments, {})

    if name == "convert_element_type":
        is_float = jax.numpy.issubdtype(options["new_dtype"], np.floating)
        kind = "f" if is_float else np.dtype(options["new_dtype"]).kind
        return each(lambda value: operations.cast(value, kind), *values)
    if name == "dot_general" and not options["dimension_numbers"][1][0]:
        return np.tensordot(values[0], values[1], options["dimension_numbers"][0])
    if name in _REDUCTIONS and len(options["axes"]) == 1:
        return operations.folded(applied, values[0], *options["axes"])
    operations.check_known(_LOGIC.get(name, name), frameworks.TABLES["lax"])
    return each(applied, *values, *([sp.Integer(options["y"])] if name == "integer_pow" else []))


def _entries(held: Held) -> Entries:
    return np.asarray(held) if held.dtype == object else each(operations.constant, np.asarray(held).astype(object))


def subject(function: Foreign) -> Subject:
    def run(points: Sequence[Floats]) -> Floats:
        with jax.enable_x64(True):
            result = function(*map(jax.numpy.asarray, points))
        if not isinstance(result, jax.Array):
            raise TypeError(f"it returns {type(result).__name__}, not a JAX array")
        return np.asarray(result, float)

    def trace(points: Sequence[Floats], variables: Sequence[sp.Symbol]) -> sp.Expr:
        with jax.enable_x64(True):
            closed = jax.make_jaxpr(lambda *inputs: function(*inputs))(*points)
            inputs = [np.full(points[0].shape, symbol, object) for symbol in variables]
            return extended(only(_entries(_results(closed, inputs, points[0].size)[0])))

    return Subject(run, trace)
