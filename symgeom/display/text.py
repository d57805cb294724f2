"""Readable mathematics on one line of a terminal."""

from collections.abc import Sequence

import sympy as sp
from sympy.printing.str import StrPrinter

from symgeom import symbols
from symgeom.display import style
from symgeom.display.decimals import with_decimals
from symgeom.display.layout import Breaking
from symgeom.display.notation import AMARI, Notation, is_parameter
from symgeom.special import Root

_SYMBOLS = {"rho": "ρ", "gamma": "γ", "Dbar": "D̄", "chibar1": "χ̄1"}
_LETTERS = {"kappa": "κ", "Delta": "Δ", "alpha": "α", "beta": "β", "epsilon": "ε", "rho": "ρ"}
_CONSTANTS = {sp.pi: "π", sp.E: "e", sp.I: "i", sp.EulerGamma: "γ_E", sp.oo: "∞", -sp.oo: "−∞", sp.nan: "undefined"}
_FUNCTIONS = {"zeta": "ζ", "Phi2": "Φ₂", "PhiPrime": "Φ′", "Max": "max", "Min": "min"}
_FUNCTIONS |= {name: "arc" + name[1:] for name in ("asin", "acos", "atan")}
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


class Printer(Breaking, StrPrinter):
    MINUS, PARENTHESES, BRACES = "−", ("(", ")"), ("{", "}")

    def times(self, factor: sp.Expr) -> str:
        shown = self._print(factor)  # After 1/a, a dot might seem to go on with the denominator.
        return f"({shown})·" if factor.is_Add or "/" in shown else f"{shown}·"

    def _name(self, name: str) -> str:
        return self.notation.text.get(name) or _FUNCTIONS.get(name) or _SYMBOLS.get(name, name)

    def _print_Symbol(self, symbol: sp.Symbol) -> str:
        if is_parameter(symbol):
            return symbol.name + "_φ" * self.notation.is_taken(symbol.name)
        if isinstance(symbol, sp.Dummy | style.Letter):
            stem, _, index = symbol.name.partition("_")
            return _LETTERS.get(stem, stem) + index
        return self._name(symbol.name)

    _print_Dummy = _print_Symbol

    def _print_Rational(self, number: sp.Rational) -> str:
        return str(number).replace("-", "−")

    _print_Integer = _print_Rational

    def _print_Root(self, root: Root) -> str:
        return style.in_digits(root) + "…"

    def _print(self, expr: object, **options: object) -> str:
        return (isinstance(expr, sp.Atom) and _CONSTANTS.get(expr)) or super()._print(expr, **options)

    def _print_Bracket(self, bracket: style.Bracket) -> str:
        return "{" + self._print(bracket.args[0]) + "}"

    def _closed(self, expr: sp.Expr) -> str:
        is_open = (
            expr.is_Add
            or (isinstance(expr, sp.Derivative) and not style.primes(expr))
            or expr.is_Mul
            or (expr.is_Rational and expr.q > 1)
        )
        return f"({self._print(expr)})" if is_open else self._print(expr)

    def _factors(self, factors: Sequence[sp.Expr]) -> str:
        text = "·".join(map(self._closed, factors))
        return (
            text.replace("·", "", 1)
            if factors[0].is_Integer
            and len(factors) > 1
            and (factors[1].is_Atom or (factors[1].is_Pow and factors[1].base.is_Symbol))
            else text
        )

    def _print_Mul(self, product: sp.Expr) -> str:
        negative, above, below = style.as_fraction(product)
        bottom = f"({self._factors(below)})" if len(below) > 1 else self._factors(below) if below else ""
        return "−" * negative + self._factors(above) + (f"/{bottom}" if below else "")

    def _print_Surd(self, surd: style.Surd) -> str:
        inside = self._print(surd.args[0]) if len(surd.args) == 1 else self._factors(surd.args)
        return f"√{inside}" if len(surd.args) == 1 and surd.args[0].is_Atom else f"√({inside})"

    def _print_Pow(self, power: sp.Pow, rational: bool = False) -> str:
        base, exponent = power.args
        if exponent.is_negative or exponent == sp.S.Half:
            return self._print_Mul(power)
        if base == symbols.weight_var and exponent.is_Integer:
            return self._print(base).removesuffix("²") + str(2 * exponent).translate(_SUPERSCRIPTS)
        shown = f"({self._print(base)})" if base.is_Pow or base == symbols.bias_var else self._closed(base)
        return shown + (str(exponent).translate(_SUPERSCRIPTS) if exponent.is_Integer else f"^{self._closed(exponent)}")

    def _print_Function(self, call: sp.Function) -> str:
        name = type(call).__name__
        if name == "next":
            return f"{self._closed(call.args[0])}⁺"
        if name == "Abs":
            return f"|{self._print(call.args[0])}|"
        if name == "DiracDelta":
            return self._call("δ" + "′" * int(sum(call.args[1:])), call.args[:1])
        arguments = call.args[:1] if name == "Heaviside" else (style.exponent(call),) if name == "exp" else call.args
        return self._call(self._name(name), arguments)

    _print_LatticeOp = _print_Heaviside = _print_Function

    def _call(self, head: str, arguments: Sequence[sp.Expr]) -> str:
        return f"{head}({', '.join(self._sum(style.variable_first(argument)) for argument in arguments)})"

    def _print_Call(self, call: style.Call) -> str:
        return self._call(self._print(call.args[0]), call.args[1:])

    def _primed(self, derivative: sp.Derivative, arguments: Sequence[sp.Expr]) -> str:
        order = derivative.derivative_count
        return self._call(self._name(type(derivative.expr).__name__) + ("″" if order == 2 else "′" * order), arguments)

    def _print_Derivative(self, derivative: sp.Derivative) -> str:
        if style.primes(derivative):
            return self._primed(derivative, derivative.expr.args)
        order = derivative.derivative_count
        below = "".join(f"∂{self._print(variable)}{_raised(count)}" for variable, count in derivative.variable_count)
        return f"∂{_raised(order)}{self._closed(derivative.expr)}/{below}"

    def _print_Subs(self, at: sp.Subs) -> str:
        if style.primes(at.expr):
            return self._primed(at.expr, at.point)
        values = ", ".join(f"{self._print(a)} = {self._print(b)}" for a, b in zip(at.variables, at.point, strict=True))
        return f"({self._print(at.expr)} at {values})"

    def _print_Order(self, error: sp.Order) -> str:
        return f"O({self._print(error.expr)})"

    def _print_Relational(self, relation: sp.Rel) -> str:
        sign = {"==": "=", "!=": "≠", ">=": "≥", "<=": "≤"}.get(relation.rel_op, relation.rel_op)
        return f"{self._print(relation.lhs)} {sign} {self._print(relation.rhs)}"

    def _print_And(self, condition: sp.And) -> str:
        return " and ".join(
            sorted(f"({self._print(c)})" if isinstance(c, sp.Or) else self._print(c) for c in condition.args)
        )

    def _print_Or(self, condition: sp.Or) -> str:
        return " or ".join(sorted(map(self._print, condition.args)))

    def _print_Piecewise(self, cases: sp.Piecewise) -> str:
        return "{" + "; ".join(f"{self._print(value)} {self.condition(when)}" for value, when in cases.args) + "}"

    def condition(self, when: sp.Basic) -> str:
        return "otherwise" if when == sp.true else f"if {self._print(when)}"

    def _print_Integral(self, integral: sp.Integral) -> str:
        if (mean := style.as_expectation(integral)) is None:
            variable, lo, hi = map(self._print, integral.limits[0])
            return f"∫[{lo}, {hi}] {self._closed(integral.function)} d{variable}"
        integrand, density, (variable, lo, hi) = mean
        region = [self._print(part) for part in (lo, variable, hi) if not part.is_infinite]
        where = style.indices(density)
        index = (
            ""
            if not where
            else f"_{self._print(where[0])}"
            if len(where) == 1 and where[0].is_Symbol
            else self._call("_", where)
        )
        return f"E{index}[{self._print(integrand)}{'; ' + ' < '.join(region) if len(region) > 1 else ''}]"


def _raised(order: int) -> str:
    return str(order).translate(_SUPERSCRIPTS) if order > 1 else ""


def inline(expr: sp.Basic, notation: Notation = AMARI) -> str:
    return Printer(notation).doprint(with_decimals(expr))
