"""An activation, however it was given."""

import numbers
import re
from collections.abc import Mapping
from dataclasses import dataclass

import sympy as sp
from sympy.core.function import AppliedUndef

from symgeom import special, symbols
from symgeom.activation.cases import explore
from symgeom.activation.limits import check_size, checked_power
from symgeom.activation.pieces import decompose
from symgeom.activation.reading import vocabulary
from symgeom.activation.reading.callables.tracing import Traced, traced
from symgeom.activation.reading.catalogue import NAMES
from symgeom.activation.reading.constants import DECIMAL, exact_decimal
from symgeom.activation.reading.names import applied_name, catalogue_name, suggestion
from symgeom.activation.reading.parser import parse
from symgeom.activation.reading.spelling import PAIR, VARIABLES, parameter_name, refuse_repeats, refuse_unspaced_product
from symgeom.errors import ArgumentError, ReadingError, SymgeomError

_RESERVED = {*symbols.ARGUMENTS, "u", "v"}
_SIGNS = {"positive": sp.Gt, "nonnegative": sp.Ge, "negative": sp.Lt, "nonpositive": sp.Le}
_OWN = (special.Phi, special.Phi2, special.sigmoid, special.softplus, special.Choice, sp.Add, sp.Mul, AppliedUndef)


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

    def bind(self, values: Mapping[str, object] | Mapping[sp.Symbol, object]) -> "Activation":
        """The activation with exact numbers for the parameters that `values` names."""
        known = {p.name: p for p in self.parameters}
        exact = {}
        refuse_repeats(values)
        for key, value in values.items():
            name = parameter_name(str(key))
            if name not in known:
                raise ArgumentError(f"{key} is not a parameter of this activation; it has {', '.join(known) or 'none'}")
            exact[known[name]] = exact_number(value, name)
        if (assumed := self.assumed.xreplace(exact)) == sp.false:
            raise ArgumentError(f"the parameters' symbols assume that {self.assumed}")
        return Activation(_closed(rebuilt(self.expr, exact)), assumed=assumed) if exact else self


def read(phi: object) -> Activation:
    """The activation that `phi` gives.

    It is a catalogue name, text in Python or LaTeX, a SymPy expression, a function of PyTorch, JAX or NumPy arrays or
    of SymPy symbols, or anything that holds an `Activation`, as `Laws` do.

    >>> read("nn.LeakyReLU(0.2)").shown
    Piecewise((x, x > 0), (x/5, True))
    """
    if isinstance(held := getattr(phi, "activation", phi), Activation):
        return held
    if isinstance(phi, str):
        name = catalogue_name(phi)
        expr = _in_x(parse(applied_name(name) if name else phi), typed=True)
        head, _, arguments = phi.partition("(")
        label = head.rpartition(".")[2]
        if expr.is_number and "x" not in arguments and catalogue_name(label) in NAMES:
            raise ReadingError(f"this is the constant {expr}: the input comes first, as in {label.strip()}(x, ...)")
        return Activation(expr, name) if name else _named(expr, label)
    if callable(phi) and (isinstance(phi, sp.Lambda) or not isinstance(phi, sp.Basic)):
        label, phi = getattr(phi, "__name__", type(phi).__name__), traced(phi)
        if isinstance(phi, Traced):
            return _named(_closed(phi.expr), label)
    if isinstance(phi, numbers.Real) and not isinstance(phi, sp.Basic):
        phi = exact_number(phi, "the activation")
    if not isinstance(phi, sp.Expr):
        raise ReadingError(
            f"an activation is a name, a formula, a function or a SymPy expression, not {type(phi).__name__}"
        )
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


def _named(expr: sp.Expr, label: str) -> Activation:
    """With the catalogue's name, if `label` is one and means the same there."""
    name = catalogue_name(label)
    return Activation(expr, name if name in NAMES and parse(applied_name(name)) == expr else None)


def exact_number(value: object, name: str) -> sp.Expr:
    """A real number, exactly: text and floats are read as the decimals that they show. `name` is for the error.

    >>> exact_number(0.1, "alpha"), exact_number("1/3", "alpha")
    (1/10, 1/3)
    """
    try:
        if isinstance(value, sp.Basic):
            number = rebuilt(value, {})
        elif plain := re.fullmatch(f"(-?)({DECIMAL})", str(value)):
            number = check_size(exact_decimal(plain[2]) * (-1 if plain[1] else 1))
        else:
            number = parse(str(value))
    except SymgeomError as error:
        raise ArgumentError(f"{name} must be one real number, not {str(value)[:40]!r}: {error}") from None
    if not number.is_number:
        raise ArgumentError(f"{name} must be one real number, not {str(value)[:40]!r}")
    return number


def rebuilt(node: sp.Basic, values: Mapping[sp.Symbol, sp.Expr]) -> sp.Expr:
    """The same expression in the vocabulary of typed formulas, with real symbols, exact numbers and `values` put in."""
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
    candidates = [*VARIABLES, *(names if len(names) == 1 and not typed else ())]
    variable = next((name for name in candidates if name in names), None)
    if expr.has(special.Phi2):
        raise ReadingError("Phi2 may stand in a law, and not in an activation")
    pair = {name: symbols.parameter(PAIR[name]) for name in names if name in PAIR}
    inputs = {variable: symbols.x} if variable else pair
    for name in sorted(names):
        if name in inputs:
            continue
        if not re.fullmatch(r"[A-Za-z]\w{0,39}", name, re.ASCII):
            raise ReadingError(f"{name[:50]!r} cannot name a parameter: use up to 40 letters, digits and underscores")
        if typed:
            refuse_unspaced_product(name, ["x", *inputs])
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
    return _closed(expr.xreplace({names[name]: symbol for name, symbol in inputs.items()}))


def _closed(expr: sp.Expr) -> sp.Expr:
    """Cases without an "otherwise" are refused if they leave a gap. If they leave none, the last needs no condition."""
    if not expr.has(special.Unspecified) or expr.free_symbols != {symbols.x}:
        return expr
    explore(expr, decompose)
    return expr.replace(
        lambda node: isinstance(node, special.Choice) and node.args[2] == special.Unspecified(0),
        lambda node: node.args[1],
    )
