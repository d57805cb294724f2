"""Readable mathematics on one line of a terminal."""

from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.printing.str import StrPrinter

from symgeom import symbols
from symgeom.display import style
from symgeom.display.naming import Namer

_COLUMNS = 100
_SYMBOLS = {
    symbols.bias_var: "σ_b²",
    symbols.weight_var: "σ²",
    symbols.activity: "A",
    symbols.overlap: "C",
    symbols.distance: "D",
    **{sp.Symbol(f"chi{k}"): f"χ{k}" for k in range(3)},
    sp.Symbol("rho"): "ρ",
    sp.Symbol("gamma"): "γ",
    sp.Symbol("Dbar"): "D̄",
    sp.Symbol("chibar1"): "χ̄1",
    sp.Symbol("psi"): "ψ",
    sp.Symbol("xi"): "ξ",
    sp.Symbol("kernel"): "K",
    sp.Symbol("derivative_kernel"): "K̇",
    sp.Symbol("expectation"): "E[f(u)]",
}
_FUNCTIONS = {"Phi": "Φ", "Phi2": "Φ₂", "phi": "φ", "Heaviside": "Θ", "Max": "max", "Min": "min", "DiracDelta": "δ"}
_FUNCTIONS |= {symbol.name: shown for symbol, shown in _SYMBOLS.items()}
_FUNCTIONS |= {name: "arc" + name[1:] for name in ("asin", "acos", "atan")}
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


class _Printer(StrPrinter):
    def _print_Symbol(self, symbol: sp.Symbol) -> str:
        return _SYMBOLS.get(symbol, symbol.name)

    def _print_Dummy(self, symbol: sp.Dummy) -> str:
        return symbol.name.replace("kappa", "κ").replace("Delta", "Δ").replace("_", "")

    def _print_Rational(self, number: sp.Rational) -> str:
        return (style.as_decimal(number) or str(number)).replace("-", "−")

    _print_Integer = _print_Rational

    def _print_LongDecimal(self, number: Any) -> str:
        return style.long_decimal(number)

    def _print_Root(self, root: Any) -> str:
        return style.long_decimal(root) + "…"

    def _print(self, expr: Any, **options: Any) -> str:
        constants = {sp.pi: "π", sp.E: "e", sp.oo: "∞", -sp.oo: "−∞", sp.nan: "undefined"}
        return constants[expr] if isinstance(expr, sp.Atom) and expr in constants else super()._print(expr, **options)

    def _print_Add(self, total: sp.Expr, order: str | None = None) -> str:
        return " ".join(self.signed_terms(total))

    def signed_terms(self, total: sp.Expr) -> list[str]:
        first, *rest = map(self._print, style.ordered_terms(total) if total.is_Add else [total])
        return [first, *(f"− {term[1:]}" if term.startswith("−") else f"+ {term}" for term in rest)]

    def _closed(self, expr: sp.Expr) -> str:
        is_open = expr.is_Add or expr.is_Mul or (expr.is_Rational and expr.q > 1 and not style.as_decimal(expr))
        return f"({self._print(expr)})" if is_open else self._print(expr)

    def _factors(self, factors: Any) -> str:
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
            return "σ" + str(2 * exponent).translate(_SUPERSCRIPTS)
        shown = f"({self._print(base)})" if base.is_Pow or base == symbols.bias_var else self._closed(base)
        return shown + (str(exponent).translate(_SUPERSCRIPTS) if exponent.is_Integer else f"^{self._closed(exponent)}")

    def _print_Function(self, call: sp.Function) -> str:
        name = type(call).__name__
        if name == "next":
            return f"{self._closed(call.args[0])}⁺"
        if name == "Abs":
            return f"|{self._print(call.args[0])}|"
        primes = "′" * int(call.args[1]) if name == "DiracDelta" and len(call.args) > 1 else ""
        arguments = call.args[:1] if name in ("Heaviside", "DiracDelta") else call.args
        return f"{_FUNCTIONS.get(name, name)}{primes}({self.stringify(arguments, ', ')})"

    _print_LatticeOp = _print_Heaviside = _print_Function

    def _print_Derivative(self, derivative: sp.Derivative) -> str:
        order = derivative.derivative_count
        if isinstance(derivative.expr, AppliedUndef) and derivative.expr.args[0].is_Symbol:
            return self._print(derivative.expr).replace("(", ("″" if order == 2 else "′" * order) + "(", 1)
        below = "".join(f"∂{self._print(variable)}" for variable in derivative.variables)
        return f"∂{str(order).translate(_SUPERSCRIPTS) if order > 1 else ''}{self._print(derivative.expr)}/{below}"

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
        index = f"_{self._print(density.args[1])}" if len(density.args) == 2 and density.args[1] != symbols.q else ""
        return f"E{index}[{self._print(integrand)}{'; ' + ' < '.join(region) if len(region) > 1 else ''}]"


def inline(expr: sp.Basic) -> str:
    return _Printer().doprint(expr)


def equation(left: sp.Expr, right: sp.Expr) -> str:
    """Broken at its sums to fit a terminal, with its named parts defined below it."""
    namer, printer = Namer({s.name for s in right.atoms(sp.Symbol)}), _Printer()
    cases = style.branches(right)
    head = inline(left)
    lines = []
    for index, (value, (_, when)) in enumerate(zip(namer.shortened([value for value, _ in cases]), cases, strict=True)):
        words = printer.signed_terms(value) + ([] if when is None else [f"  {printer.condition(when)}"])
        lines += _wrapped((" " * min(len(head), 8) if index else head) + " =", words)
    for index, (name, value) in enumerate(namer.definitions):
        lines += _wrapped(f"    {'     ' if index else 'where'} {inline(name)} =", printer.signed_terms(value))
    return "\n".join(lines)


def _wrapped(head: str, words: list[str]) -> list[str]:
    lines = [f"{head} {words[0]}"]
    for word in words[1:]:
        if len(lines[-1]) + len(word) >= _COLUMNS:
            lines.append(" " * min(len(head), 16))
        lines[-1] += f" {word}"
    return lines
