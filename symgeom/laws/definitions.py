"""What a formula is defined to be: an expression in the language of means, and the arguments that it takes."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import sympy as sp

from symgeom.activation.reading.reader import Activation
from symgeom.arguments import VARIANCES, Kind
from symgeom.gaussian.language import PHI, Rate, WrittenAt, in_sympy, substituted
from symgeom.symbols import ARGUMENTS, activity, bias_var, c, distance, overlap, q, q1, q2, weight_var, x, x1, x2


@dataclass(frozen=True)
class Definition:
    """`symbol` is the left side of its equation. `activation` is its φ, where it has just one."""

    expr: sp.Expr
    kind: Kind
    symbol: sp.Expr
    name: str = "formula"
    description: str = ""
    activation: Activation | None = None
    assumed: sp.Basic = sp.true
    is_relative: bool = False  # its error is judged against its value, even if it is a single mean
    replaced: frozenset[str] = frozenset()  # the symbols for which values have been put in

    @classmethod
    def of(cls, expr: sp.Expr, symbol: sp.Expr | None = None, at_least: Kind = Kind.INPUTS) -> "Definition":
        """With the arguments that its symbols call for. Beside q, the variances q1 and q2 are both q."""
        symbol, used = in_sympy(expr) if symbol is None else symbol, expr.free_symbols
        is_pair = bool(used & {q1, q2}) or at_least is Kind.TWO_POINTS
        if is_pair and at_least in (Kind.INPUTS, Kind.TWO_POINTS) and not used & {q, activity, overlap, distance}:
            return cls(expr, Kind.TWO_POINTS, symbol)
        if not (is_pair or used & {q, c}) and at_least is Kind.INPUTS:
            return cls(expr, Kind.INPUTS, symbol)
        expr, symbol = substituted(expr, {q1: q, q2: q}), symbol.xreplace({q1: q, q2: q})
        if at_least is Kind.DISTANCE or distance in used:
            return cls(substituted(expr, {overlap: 1 - distance / (2 * activity)}), Kind.DISTANCE, symbol)
        is_pair = is_pair or bool(used & {c, overlap}) or at_least is Kind.OVERLAP
        return cls(expr, Kind.OVERLAP if is_pair else Kind.ONE_POINT, symbol)

    def for_activation(self, activation: Activation) -> "Definition":
        expr = self.expr.xreplace({PHI: as_function(activation)})
        return replace(self, expr=expr, activation=activation, assumed=self.assumed & activation.assumed)

    @property
    def parameters(self) -> tuple[sp.Symbol, ...]:
        own = self.activation.parameters if self.activation else ()
        found = {*self.expr.free_symbols, *self.assumed.free_symbols, *own} - {*ARGUMENTS.values(), PHI}
        return tuple(sorted(found, key=str))

    @property
    def fixed(self) -> tuple[str, ...]:
        """The arguments of its kind that it has lost to those values."""
        if not self.replaced:
            return ()
        lost = self.replaced.union(VARIANCES) if self.replaced.intersection(VARIANCES) else self.replaced
        held = {symbol.name for symbol in self.expr.free_symbols} | ({"q"} if self.kind is Kind.TWO_POINTS else set())
        return tuple(name for name in self.kind.value if name in lost - held)

    @property
    def general(self) -> sp.Expr:
        """In SymPy's notation, with `phi` for the activation."""
        return in_sympy(self.expr, as_function(self.activation) if self.activation else PHI)

    def derivative(self, variable: sp.Symbol) -> "Definition":
        """An argument acts through q and c, with the other arguments held fixed; q and c are varied each on its own."""
        if self.kind is Kind.TWO_POINTS and variable == q:
            return self.at_equal_variances().derivative(q)
        coordinates = coordinate_definitions(self.kind)
        rates = {name: sp.factor(value.diff(variable)).subs(coordinates[q], q) for name, value in coordinates.items()}
        moves = [sp.Tuple(variable, 1), *(sp.Tuple(name, rate) for name, rate in rates.items() if rate != 0)]
        expr, symbol = Rate(self.expr, *moves), sp.Derivative(self.symbol, variable)
        return replace(self, expr=expr, symbol=symbol, name=f"d_{self.name}", description="")

    def at_equal_variances(self) -> "Definition":
        return replace(self, expr=substituted(self.expr, {q1: q, q2: q}), kind=Kind.OVERLAP)


def as_function(activation: Activation) -> sp.Lambda:
    return sp.Lambda((x1, x2) if activation.is_gated else (x,), activation.expr)


def coordinate_definitions(kind: Kind) -> dict[sp.Symbol, sp.Expr]:
    if "activity" not in kind.value or "q" not in kind.value:
        return {}
    variance = weight_var * activity + bias_var
    correlation = {
        Kind.OVERLAP: (weight_var * activity * overlap + bias_var) / variance,
        Kind.DISTANCE: 1 - weight_var * distance / (2 * variance),
    }
    return {q: variance} | ({c: correlation[kind]} if kind in correlation else {})


def joined(operation: Callable[..., sp.Expr], *parts: Definition) -> Definition:
    """Arithmetic on definitions. The result takes the arguments of them all."""
    kinds = {part.kind for part in parts} - {Kind.INPUTS}
    kinds = {Kind.OVERLAP, *kinds} if len(kinds) > 1 else kinds
    kind = next((k for k in (Kind.DISTANCE, Kind.OVERLAP, *Kind) if k in kinds), Kind.INPUTS)
    whole = Definition.of(operation(*(part.expr for part in parts)), operation(*_symbols(parts)), kind)
    return _inheriting(whole, parts)


def with_values(definition: Definition, values: Mapping[sp.Symbol, Definition]) -> Definition:
    """Other definitions in place of some of its symbols."""
    expr = substituted(definition.expr, {name: value.expr for name, value in values.items()})
    parts = (definition, *values.values())
    is_by_distance = c in expr.free_symbols and any(part.kind is Kind.DISTANCE for part in parts)
    first, *others = _symbols(parts)
    symbol = WrittenAt(first, values, others)
    whole = _inheriting(Definition.of(expr, symbol, Kind.DISTANCE if is_by_distance else Kind.INPUTS), parts)
    return replace(whole, replaced=whole.replaced.union(name.name for name in values))


def _activations(parts: tuple[Definition, ...]) -> set[Activation]:
    return {part.activation for part in parts if part.activation}


def _symbols(parts: tuple[Definition, ...]) -> list[sp.Expr]:
    """The χ0 of two activations are not one symbol, so then each is written out."""
    return [in_sympy(part.expr) if len(_activations(parts)) > 1 else part.symbol for part in parts]


def _inheriting(whole: Definition, parts: tuple[Definition, ...]) -> Definition:
    activations, assumed = _activations(parts), functools.reduce(sp.And, (part.assumed for part in parts))
    is_one = len(activations) == 1 and all(part.activation or not part.expr.has(sp.Lambda) for part in parts)
    return replace(
        whole,
        activation=activations.pop() if is_one else None,
        assumed=assumed,
        is_relative=any(part.is_relative for part in parts),
        replaced=frozenset(name for part in parts for name in part.replaced),
    )
