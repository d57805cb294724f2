"""The values that a formula handles: numbers, truth values, options and functions."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import sympy as sp

from symgeom import symbols
from symgeom.activation.limits import check_size
from symgeom.activation.reading.spelling import GREEK, PAIR, parameter_name
from symgeom.errors import ReadingError
from symgeom.special import Choice

FLOAT_TYPES = ("float", "double", "float32", "float64")
_NOT_FINITE = (sp.oo, -sp.oo, sp.nan)
# The names by which an argument is told from a parameter.
_INPUT = re.compile(r"[htuvxyz]|(x|inp|input|hidden|feature|pre_?act|logit|tensor)s?(_\w+)?")
_SECOND_INPUT = re.compile(r"[guvyz]|[xz]_?2|(x_?)?(gate|up|linear|value|other)s?(_\w+)?")


@dataclass(frozen=True)
class Function:
    """Something that a formula can call. A layer's call gives the function itself."""

    name: str
    signature: inspect.Signature
    run: Callable[..., "Value"]
    is_layer: bool = False
    in_place: bool = False

    def bound(self, arguments: Sequence["Value"], keywords: Mapping[str, "Value"]) -> inspect.BoundArguments:
        """The arguments by name. Each must be of the kind of its default, so that none is taken for another."""
        try:
            bound = self.signature.bind(*arguments, **keywords)
            for name, value in bound.arguments.items():
                if wanted := _wanted(self.signature.parameters[name], value):
                    raise TypeError(f"{name} must be {wanted}")
        except TypeError as error:
            usage = ", ".join(map(_shown, self.signature.parameters.values()))
            hint = "; decimals take a point, not a comma" if len(arguments) > 2 else ""
            raise ReadingError(f"wrong arguments for {self.name}({usage}): {error}{hint}") from None
        bound.apply_defaults()
        return bound

    def __call__(self, *arguments: "Value", **keywords: "Value") -> "Value":
        bound = self.bound(arguments, keywords)
        return checked(self.run(*bound.args, **bound.kwargs))


@dataclass(frozen=True)
class Truth:
    """A comparison that has not been cast to a number. On arrays of those, `+`, `^` and `~` are logic."""

    indicator: sp.Expr


Value: TypeAlias = sp.Expr | Truth | Function | bool | str | None


def _shown(parameter: inspect.Parameter) -> str:
    return parameter.name if parameter.default is parameter.empty else f"{parameter.name}={parameter.default!r}"


def _wanted(parameter: inspect.Parameter, value: Value) -> str | None:
    """What the argument should have been, if it is not that."""
    default = parameter.default
    if parameter.name == "dtype":
        return None if value is None or (isinstance(value, str) and value in FLOAT_TYPES) else "a type of float"
    if isinstance(value, Function):
        return f"a number, and {value.name} is a function that needs an argument"
    if parameter.kind is parameter.VAR_POSITIONAL and isinstance(value, tuple):
        return next(filter(None, (_wanted(parameter, part) for part in value)), None)
    if parameter.name == "like" and isinstance(value, Truth):
        return "a float, since the result takes its type"
    if isinstance(default, bool):
        return None if isinstance(value, bool) else "True or False"
    if isinstance(default, str):
        return None if isinstance(value, str | None) else "a string"
    return None if isinstance(value, sp.Expr | Truth) or (value is None and default is None) else "a number"


def checked(value: Value) -> Value:
    """Within the size limits. Infinity passes, alone or as a branch, until something needs a finite number."""
    if isinstance(value, Choice) and value.has(*_NOT_FINITE):
        for part in value.args:
            checked(part)
    elif isinstance(value, sp.Expr) and value not in _NOT_FINITE:
        check_size(value)
    return value


def extended(value: Value) -> sp.Expr:
    """The value as a number, which may be infinite."""
    if isinstance(value, Function):
        raise ReadingError(f"{value.name} is a function, and needs an argument: write {value.name}(x)")
    if isinstance(value, str | None):
        raise ReadingError(f"{value!r} is not a finite number")
    return sp.Integer(value) if isinstance(value, bool) else value.indicator if isinstance(value, Truth) else value


def finite(value: Value) -> sp.Expr:
    if (number := extended(value)) in _NOT_FINITE:
        raise ReadingError(f"{number} is not a finite number")
    return check_size(number)


def inputs(signature: inspect.Signature) -> tuple[sp.Symbol, ...]:
    """What stands for each argument that has no default: x, or x1 and x2, and parameters for the others."""
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    slots = [
        parameter_name(p.name) for p in signature.parameters.values() if p.kind in positional and p.default is p.empty
    ]
    if sorted(PAIR[name] for name in slots if name in PAIR) == ["x1", "x2"]:
        return tuple(symbols.parameter(PAIR.get(name, name)) for name in slots)
    if len(slots) == 2 and _are_two_inputs(*slots):
        return symbols.x1, symbols.x2
    candidates = [name for name in slots if name not in GREEK] or slots or ["x"]
    own = "x" if "x" in slots else candidates[0]
    if not _INPUT.fullmatch(own.lower()) and (len(candidates) == 2 or any(map(_INPUT.fullmatch, candidates))):
        raise ReadingError(
            f"of {', '.join(slots)}, which is the input? Call it x, or the two inputs of a gated unit x1 and x2"
        )
    return tuple(symbols.x if name == own else symbols.parameter(name) for name in slots or [own])


def _are_two_inputs(first: str, second: str) -> bool:
    if "x" in (first, second) or first in GREEK or second in GREEK:
        return "x" in (first, second) and bool(_SECOND_INPUT.fullmatch((first if second == "x" else second).lower()))
    runs_on = second == first[:-1] + chr(ord(first[-1]) + 1) or re.sub("[0-9]", "0", first) == re.sub(
        "[0-9]", "0", second
    )
    is_second = _SECOND_INPUT.fullmatch(second.lower()) and (len(second) > 1 or _INPUT.fullmatch(first.lower()))
    return bool(runs_on or is_second or "gate" in first.lower())
