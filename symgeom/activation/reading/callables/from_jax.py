"""Read a JAX function from its jaxpr."""

from collections.abc import Sequence
from typing import TypeAlias

import jax
import numpy as np
import sympy as sp
from jax.extend import core

from symgeom.activation.reading import frameworks
from symgeom.activation.reading.callables import operations
from symgeom.activation.reading.callables.operations import Floats, Foreign, Subject

_COPIES = ("broadcast_in_dim", "copy", "copy_p", "reshape", "squeeze", "transpose", "name")
_CALLS = ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint", "remat2")
_LOGIC = {"and": "logical_and", "or": "logical_or", "not": "logical_not"}
# A constant stays an array until it meets the input, so that one entry may be taken from a vector of coefficients.
Held: TypeAlias = sp.Expr | np.ndarray | jax.Array


def _results(jaxpr: core.Jaxpr, constants: Sequence[Held], inputs: Sequence[Held]) -> list[Held]:
    held: dict[core.Var, Held] = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *inputs], strict=True))

    def of(atom: core.Var | core.Literal) -> Held:
        return atom.val if isinstance(atom, core.Literal) else held[atom]

    for equation in jaxpr.eqns:
        held.update(zip(equation.outvars, _outputs(equation, [of(atom) for atom in equation.invars]), strict=True))
    return [of(atom) for atom in jaxpr.outvars]


def _outputs(equation: core.JaxprEqn, arguments: list[Held]) -> list[Held]:
    name, options = equation.primitive.name, equation.params
    if name in _CALLS:
        inner = options.get("jaxpr") or options["call_jaxpr"]
        return _results(getattr(inner, "jaxpr", inner), getattr(inner, "consts", ()), arguments)
    if not any(isinstance(argument, sp.Expr) for argument in arguments):
        if name == "convert_element_type" and np.dtype(options["new_dtype"]).kind == "f":
            return arguments  # Not rounded to float32, in which it would be harder to recognise.
        results = equation.primitive.bind(*(np.asarray(argument) for argument in arguments), **options)
        return results if equation.primitive.multiple_results else [results]
    values = [_expression(argument) for argument in arguments]
    if name in _COPIES:
        return values
    if name == "convert_element_type":
        is_float = jax.numpy.issubdtype(options["new_dtype"], np.floating)
        return [operations.cast(values[0], "f" if is_float else np.dtype(options["new_dtype"]).kind)]
    values += [sp.Integer(options["y"])] if name == "integer_pow" else []
    return [operations.applied(_LOGIC.get(name, name), frameworks.TABLES["lax"], values, {})]


def _expression(held: Held) -> sp.Expr:
    return held if isinstance(held, sp.Expr) else operations.constant(held)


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
            return _expression(_results(closed.jaxpr, closed.consts, variables)[0])

    return Subject(run, trace)
