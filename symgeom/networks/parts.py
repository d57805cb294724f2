"""What a network is made of. These records hold no mean-field formula, so the simulator may read them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from numbers import Real
from typing import TypeAlias

import sympy as sp

from symgeom import symbols
from symgeom.activation.reading.reader import Activation, exact_number, parameter_name
from symgeom.errors import ArgumentError
from symgeom.laws.laws import Laws, derive
from symgeom.special import plain_numbers

MAX_PARTS = 3_000_000
MAX_NESTING = 50  # of residual blocks, which keeps every walk far from Python's limit of recursion
_LONGEST_PERIOD = 16  # of the repetitions that a repr abbreviates
_COORDINATES = set(symbols.ARGUMENTS) - {"weight_var", "bias_var"} | {"x", "x1", "x2", "u", "v"}

# A number, or a name for one.
Setting: TypeAlias = float | str | sp.Expr


@dataclass(frozen=True, repr=False)
class Part:
    """A map from one layer of neurons to the next."""

    size = 1  # how many parts it holds, itself included
    nesting = 0

    def walk(self) -> Iterator["Part"]:
        """This part and all within it, in the order that a signal meets them."""
        yield self

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names that stand in place of numbers, in the variances and in the activations."""
        return tuple(sorted({symbol.name for symbol in self.parameter_symbols()}))

    def settings(self) -> list[sp.Expr]:
        """Its variances, skips and rates."""
        return [value for part in self.walk() for value in vars(part).values() if isinstance(value, sp.Expr)]

    def parameter_symbols(self) -> list[sp.Symbol]:
        """Those of its settings and its activations. One name may have several, of different ranges."""
        units = (part for part in self.walk() if isinstance(part, Unit))
        own = [symbol for unit in units for symbol in unit.activation.parameters]
        return [*(symbol for value in self.settings() for symbol in value.free_symbols), *own]

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


@dataclass(frozen=True, repr=False, init=False)
class Dense(Part):
    """Weights N(0, weight_var/fan_in) and biases N(0, bias_var). Each is an exact number or a symbol."""

    weight_var: sp.Expr
    bias_var: sp.Expr

    def __init__(self, weight_var: Setting = 1, bias_var: Setting = 0) -> None:
        vars(self).update(
            weight_var=_setting(weight_var, "weight_var", positive=True),
            bias_var=_setting(bias_var, "bias_var", nonnegative=True),
        )

    def __repr__(self) -> str:
        return f"Dense({_shown(self.weight_var)}" + (f", {_shown(self.bias_var)})" if self.bias_var != 0 else ")")


@dataclass(frozen=True, repr=False)
class Unit(Part):
    """An activation. A gated one takes its two inputs from the two halves of a layer twice as wide."""

    activation: Activation
    laws: Laws = field(compare=False)

    def __repr__(self) -> str:
        return repr(self.activation.name or str(self.activation.shown))


class RMSNorm(Part):
    """x/√(x·x/n)."""


class LayerNorm(Part):
    """RMSNorm of x less its mean over the neurons."""


@dataclass(frozen=True, repr=False, init=False)
class Dropout(Part):
    """Each neuron is 0 with probability `rate`, and else divided by 1 − rate."""

    rate: sp.Expr

    def __init__(self, rate: Setting) -> None:
        vars(self).update(rate=_setting(rate, "rate", nonnegative=True))
        if self.rate.is_number and self.rate >= 1:
            raise ArgumentError("rate is the share of neurons that are dropped, and must be less than 1")

    def __repr__(self) -> str:
        return f"Dropout({_shown(self.rate)})"


@dataclass(frozen=True, repr=False, init=False)
class Serial(Part):
    """Parts one after another. A Serial among them is opened up, so `parts` holds none."""

    parts: tuple[Part, ...]

    def __init__(self, *parts: object) -> None:
        distinct = {key: _part(part) for key, part in {id(part): part for part in parts}.items()}  # Reading is slow.
        read = [distinct[id(part)] for part in parts]
        size, nesting = sum(part.size for part in read), max((part.nesting for part in read), default=0)
        if not read:
            raise ArgumentError(f"{type(self).__name__} needs at least one part")
        if size > MAX_PARTS:
            raise ArgumentError(f"a block may hold at most {MAX_PARTS} parts")
        opened = tuple(inner for part in read for inner in (part.parts if isinstance(part, Serial) else [part]))
        vars(self).update(parts=opened, size=size, nesting=nesting)

    def walk(self) -> Iterator[Part]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def __repr__(self) -> str:
        return f"Serial({_listed(self.parts)})"


@dataclass(frozen=True, repr=False, init=False)
class Residual(Part):
    """skip·x + branch(x)."""

    branch: Serial
    skip: sp.Expr

    def __init__(self, *parts: object, skip: Setting = 1) -> None:
        branch = Serial(*parts) if parts else None
        if branch is None or not _passes_a_dense(branch):
            raise ArgumentError(
                "every path through the branch of a Residual needs a Dense: without one the branch is correlated "
                "with the skip, neuron by neuron, which the theory does not cover"
            )
        if branch.nesting >= MAX_NESTING:
            raise ArgumentError(f"residual blocks may be nested at most {MAX_NESTING} deep")
        skip = _setting(skip, "skip", real=True)
        vars(self).update(branch=branch, skip=skip, size=branch.size + 1, nesting=branch.nesting + 1)

    def walk(self) -> Iterator[Part]:
        yield self
        yield from self.branch.walk()

    def __repr__(self) -> str:
        return f"Residual({_listed(self.branch.parts)}" + (f", skip={_shown(self.skip)})" if self.skip != 1 else ")")


def check_arrangement(block: Part, depth: int = 2, on_data: bool = False) -> bool:
    """Refuse a block, repeated `depth` times, in which an activation has no centred Gaussian input.

    The input is raw data, or else of the kind that the block itself puts out. Returns whether that is Gaussian.
    """
    is_gaussian = not on_data and _source(block, None) is None
    source = None if is_gaussian else "the input of the network"
    for _ in range(min(depth, 2)):
        source = _source(block, source)
    return is_gaussian


def need_numbers(block: Part) -> None:
    if names := block.parameters:
        raise ArgumentError(f"only .laws can have names in place of numbers: give {', '.join(names)} a value first")


def _source(part: Part, source: str | None) -> str | None:
    """What keeps the output from being a centred Gaussian, given the same of the input. None if nothing does."""
    match part:
        case Dense():
            return None
        case Unit() if source:
            raise ArgumentError(
                f"the activation {part!r} needs a centred Gaussian input, but is given {source}: put a Dense before it"
            )
        case Unit() | Dropout() if getattr(part, "rate", 1) != 0:
            return source or f"the output of {part!r}"
        case Serial():
            for inner in part.parts:
                source = _source(inner, source)
        case Residual():
            return _source(part.branch, source) or (source if part.skip != 0 else None)
    return source


def _passes_a_dense(part: Part) -> bool:
    if isinstance(part, Serial):
        return any(map(_passes_a_dense, part.parts))
    return isinstance(part, Dense) or (isinstance(part, Residual) and part.skip == 0)


def _part(given: object) -> Part:
    if isinstance(given, Part):
        return given
    if isinstance(given, type) and issubclass(given, Part):
        raise ArgumentError(f"{given.__name__} is a class: write {given.__name__}(...)")
    if isinstance(given, list | tuple):
        raise ArgumentError("give the parts one by one, not as a list: write Serial(*parts)")
    if isinstance(given, Real) and not isinstance(given, sp.Basic):
        raise ArgumentError(f"a part is a block or an activation, not the number {given}; skip is a keyword")
    laws = derive(given)
    return Unit(laws.activation, laws)


def _setting(value: Setting, name: str, **assumed: bool) -> sp.Expr:
    """A number as the decimal that it shows, or an expression in names, which are `assumed` to be of this kind."""

    def named(text: str) -> sp.Symbol:
        if (text := parameter_name(text)) in _COORDINATES:
            raise ArgumentError(f"{name} may not be called {text!r}, the name of an argument of the laws")
        return symbols.ARGUMENTS.get(text) or sp.Symbol(text, **assumed)

    if isinstance(value, str) and value.strip().isidentifier() and value.strip().lower() not in ("nan", "inf", "pi"):
        return named(value)
    if isinstance(value, sp.Expr) and value.free_symbols:
        return sp.nsimplify(value, rational=True).xreplace({s: named(s.name) for s in value.free_symbols})
    if isinstance(value, bool) or not isinstance(value, Real | str | sp.Expr):
        raise ArgumentError(f"{name} must be one number, or a name")
    number = plain_numbers(exact_number(value, name))
    if "real" not in assumed and number < 0:
        raise ArgumentError(f"{name} must not be negative")
    return number


def _shown(value: sp.Expr) -> str:
    if value.is_Integer:
        return str(value)
    return repr(float(value)) if value.is_Rational and sp.Rational(repr(float(value))) == value else repr(str(value))


def _listed(parts: tuple[Part, ...]) -> str:
    """As Python that builds them, with repetitions written once."""
    items, start = [], 0
    while start < len(parts):
        runs = [(_repeats(parts, start, period), period) for period in range(1, _LONGEST_PERIOD + 1)]
        count, period = max(runs, key=lambda run: (run[0] > 2) * run[0] * run[1])
        count, period = (count, period) if count > 2 else (1, 1)
        shown = ", ".join(map(repr, parts[start : start + period]))
        items.append(f"*[{shown}] * {count}" if count > 1 else shown)
        start += count * period
    return ", ".join(items)


def _repeats(parts: tuple[Part, ...], start: int, period: int) -> int:
    count = 1
    while parts[start + count * period : start + (count + 1) * period] == parts[start : start + period]:
        count += 1
    return count
