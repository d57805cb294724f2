"""An activation, however it was given."""

import keyword
import numbers
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef

from symgeom import special, symbols
from symgeom.activation.limits import check_size, checked_power
from symgeom.activation.reading import vocabulary
from symgeom.activation.reading.parser import catalogue_name, exact_decimal, parse, suggestion
from symgeom.activation.reading.spelling import GREEK, VARIABLES, latin_name
from symgeom.errors import ArgumentError, ReadingError, SymgeomError

_RESERVED = {*symbols.ARGUMENTS, "u", "v"}
_PAIR = {"x1": symbols.x1, "x_1": symbols.x1, "x2": symbols.x2, "x_2": symbols.x2}
_SIGNS = {"positive": sp.Gt, "nonnegative": sp.Ge, "negative": sp.Lt, "nonpositive": sp.Le}
_OWN = (special.Phi, special.sigmoid, special.softplus, special.Choice, sp.Add, sp.Mul, AppliedUndef)


@dataclass(frozen=True)
class Activation:
    """One expression in x and real parameters, kinks and all, as the user wrote it."""

    expr: sp.Expr
    name: str | None = None
    assumed: sp.Basic = sp.true  # the signs that SymPy symbols declared, and may have been simplified by

    @property
    def is_gated(self) -> bool:
        """Whether it takes two inputs, x1 and x2, in place of x."""
        return self.expr.has(symbols.x1, symbols.x2) and not self.expr.has(symbols.x)

    @property
    def parameters(self) -> tuple[sp.Symbol, ...]:
        inputs = {symbols.x1, symbols.x2} if self.is_gated else {symbols.x}
        return tuple(sorted(self.expr.free_symbols - inputs, key=str))

    @property
    def shown(self) -> sp.Expr:
        """The expression in SymPy's usual notation."""
        return special.with_piecewise(self.expr)

    def bind(self, values: Mapping[Any, Any]) -> "Activation":
        known = {p.name: p for p in self.parameters}
        exact = {}
        for key, value in values.items():
            name = parameter_name(str(key))
            if name not in known:
                raise ArgumentError(f"{key} is not a parameter of this activation; it has {', '.join(known) or 'none'}")
            exact[known[name]] = exact_number(value, name)
        if (assumed := self.assumed.xreplace(exact)) == sp.false:
            raise ArgumentError(f"the parameters' symbols assume that {self.assumed}")
        return Activation(rebuilt(self.expr, exact), assumed=assumed) if exact else self


def read(phi: Any) -> Activation:
    """From a catalogue name, a typed formula, a SymPy expression or a function of a SymPy symbol."""
    if isinstance(held := getattr(phi, "activation", phi), Activation):
        return held
    if isinstance(phi, str):
        name = catalogue_name(phi)
        return Activation(_in_x(parse(f"{name}(x)" if name else phi), typed=True), name)
    if callable(phi) and (isinstance(phi, sp.Lambda) or not isinstance(phi, sp.Basic)):
        try:
            phi = phi(symbols.x)
        except Exception as error:
            raise ReadingError(
                f"the function does not work on a SymPy symbol ({error}); write it with SymPy functions, or as text"
            ) from error
    if isinstance(phi, numbers.Real) and not isinstance(phi, sp.Basic):
        phi = exact_number(phi, "the activation")
    if not isinstance(phi, sp.Expr):
        raise ReadingError(f"an activation is a name, a formula or a SymPy expression, not {type(phi).__name__}")
    try:
        real = phi.xreplace({s: sp.Symbol(s.name, real=True) for s in phi.free_symbols if s.is_real is None})
        expr = _in_x(rebuilt(real.doit().rewrite(sp.sinc, sp.sin), {}), typed=False)
        signs = [
            (rebuilt(s, {}), kind)
            for s in phi.free_symbols
            for fact, kind in _SIGNS.items()
            if s.assumptions0.get(fact)
        ]
        return Activation(expr, assumed=sp.And(*(kind(s, 0) for s, kind in signs if s != symbols.x and expr.has(s))))
    except RecursionError:
        raise ReadingError("past the size limit: the expression is nested too deeply") from None


def parameter_name(name: str) -> str:
    """`lambda_` is how Python must spell `lambda`."""
    name = latin_name(name.strip())
    return name[:-1] if name.endswith("_") and keyword.iskeyword(name[:-1]) else name


def exact_number(value: Any, name: str) -> sp.Expr:
    """A real number, exactly: text and floats are read as the decimals that they show."""
    try:
        if isinstance(value, sp.Basic):
            number = rebuilt(value, {})
        else:
            number = parse(value if isinstance(value, str) else str(value))
    except SymgeomError as error:
        raise ArgumentError(f"{name} must be one real number, not {str(value)[:40]!r}: {error}") from None
    if not number.is_number:
        raise ArgumentError(f"{name} must be one real number, not {str(value)[:40]!r}")
    return number


def rebuilt(node: sp.Basic, values: Mapping[sp.Symbol, sp.Expr]) -> sp.Expr:
    """The same expression in the vocabulary of typed formulas, with real symbols and exact numbers."""
    if node.is_Symbol:
        symbol = symbols.parameter(parameter_name(re.sub("[{}]", "", node.name)))
        return values.get(symbol, symbol)
    if node.is_Float:
        return check_size(sp.sign(node) * exact_decimal(repr(abs(float(node))) if node._prec <= 53 else str(abs(node))))
    if node in (sp.true, sp.false):
        return sp.Integer(bool(node))
    if node.is_Atom or isinstance(node, special.LongDecimal):
        return check_size(node)
    if isinstance(node, sp.Piecewise):
        return vocabulary.piecewise(*((rebuilt(e, values), rebuilt(when, values)) for e, when in node.args))
    parts = [rebuilt(argument, values) for argument in node.args]
    if node.is_Relational:
        return vocabulary.compare(parts[0], node.rel_op, parts[1])
    connectives = {sp.And: sp.Mul, sp.Or: vocabulary.either, sp.Not: lambda a: 1 - a, sp.ITE: vocabulary.where}
    name = type(node).__name__.lower()
    build = node.func if isinstance(node, _OWN) else connectives.get(node.func, vocabulary.FUNCTIONS.get(name))
    if build is None:
        raise ReadingError(f"{type(node).__name__} {vocabulary.REFUSED.get(name, 'is not a function that we know')}")
    return check_size((checked_power if node.is_Pow else build)(*parts))


def _in_x(expr: sp.Expr, typed: bool) -> sp.Expr:
    names = {symbol.name: symbol for symbol in expr.free_symbols}
    candidates = [*VARIABLES, "X", "Z", "U", *(names if len(names) == 1 and not typed else ())]
    variable = next((name for name in candidates if name in names), None)
    pair = {name: _PAIR[name] for name in names if name in _PAIR}
    inputs = {variable: symbols.x} if variable else pair
    for name in sorted(names):
        if name in inputs:
            continue
        if not re.fullmatch(r"[A-Za-z]\w{0,39}", name, re.ASCII):
            raise ReadingError(f"{name[:50]!r} cannot name a parameter: use up to 40 letters, digits and underscores")
        if typed and name[-1] == "x" and (len(name) == 2 or name[:-1] in GREEK):
            raise ReadingError(f"{name!r} is ambiguous: write {name[:-1]}*x, or give the parameter another name")
        if typed and name in ("I", "j"):
            raise ReadingError(
                f"{name!r} may be the imaginary unit: an activation is real, and a parameter needs another name"
            )
        if typed and name == "X":
            raise ReadingError("the formula has both x and X: write the variable one way")
        if not inputs:
            raise ReadingError(f"unknown name {name!r}, and no variable x{suggestion(name)}")
        if name in _RESERVED:
            raise ReadingError(f"a parameter may not be called {name!r}, the name of an argument of the laws")
    return expr.xreplace({names[name]: symbol for name, symbol in inputs.items()})
