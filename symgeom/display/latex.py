"""Expressions in LaTeX, for amsmath alone."""

import functools
import re
import unicodedata

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.printing.latex import LatexPrinter

from symgeom.display import style
from symgeom.display.decimals import with_decimals
from symgeom.display.layout import Breaking
from symgeom.display.notation import AMARI, Notation, is_parameter, tex_name
from symgeom.special import Root

_SYMBOLS = {"Dbar": r"\bar D", "chibar1": r"\bar\chi_1", style.IMAGE.name: r"(1 \leftrightarrow 2)"}
_FUNCTIONS = {"zeta": r"\zeta", "Phi2": r"\Phi_2", "Max": r"\max", "Min": r"\min"}
_FUNCTIONS |= {name: "\\" + name for name in ("exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh")}
_FUNCTIONS |= {name: r"\arc" + name[1:] for name in ("asin", "acos", "atan")}
_ESCAPES = {c: "\\" + c for c in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\^{}",
    "~": r"\~{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
}
_SIGNS = {"φ": r"\varphi", "′": "'", "″": "''", "∞": r"\infty", "−": "-", "·": r"\cdot", "²": "^2", "³": "^3"}
_SIGNS |= {"±": r"\pm", "√": r"\surd", "↔": r"\leftrightarrow", "≤": r"\le", "≥": r"\ge", "≠": r"\ne"}
_ESCAPES |= {sign: f"${tex}$" for sign, tex in _SIGNS.items()} | {'"': "''", "–": "--", "—": "---", "’": "'"}
# What TeX sets by itself, to keep a bracket or a function's name apart from its neighbour.
_SPACED = re.compile(r"\\(left\(|arc|sin|cos|tan|exp|log|max|min|operatorname)")


def escaped(text: str) -> str:
    """Prose for LaTeX."""
    return "".join(map(_character, text)).replace(r"$\sigma$\_b", r"$\sigma_b$").replace("$$", "")


def _character(character: str) -> str:
    """Plain LaTeX has the Greek letters, and the Latin ones with the common accents."""
    if character in _ESCAPES or (character.isascii() and character.isprintable()):
        return _ESCAPES.get(character, character)
    if greek := re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, "")):
        name = greek[2].replace("LAMDA", "LAMBDA").lower()
        return f"${tex_name(name if greek[1] == 'SMALL' else name.title())}$"
    is_accented = re.fullmatch(
        "[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c]", unicodedata.normalize("NFD", character)
    )
    return character if is_accented or character in "ßøØæÆłŁçÇ" else "?"


def _beside(left: str, right: str) -> str:
    """Two factors."""
    is_spaced = _SPACED.match(right) or left.endswith(r"\right)")
    return left + (r" \cdot " if right[0].isdigit() else " " if is_spaced else r"\,") + right


class Printer(Breaking, LatexPrinter):
    MINUS, PARENTHESES, BRACES = "-", (r"\biggl(", r"\biggr)"), (r"\Bigl\{", r"\Bigr\}")

    def times(self, factor: sp.Expr) -> str:
        return self._closed(factor) + r"\,"

    def _closed(self, expr: sp.Expr) -> str:
        return rf"\left({self._print(expr)}\right)" if expr.is_Add else self._print(expr)

    def _name(self, name: str) -> str:
        return self.notation.tex.get(name) or _SYMBOLS.get(name) or tex_name(name)

    def _print_Symbol(self, symbol: sp.Symbol, style: str = "plain") -> str:
        if is_parameter(symbol):
            return tex_name(symbol.name, self.notation.tex["phi"] * self.notation.is_taken(symbol.name))
        return self._name(symbol.name)

    _print_Dummy = _print_Symbol

    def _print_Verbatim(self, symbol: style.Verbatim) -> str:
        return rf"\mathit{{{symbol.name}}}"

    def _print_Root(self, root: Root) -> str:
        return style.in_digits(root) + r"\ldots"

    def _print_EulerGamma(self, _: sp.Expr) -> str:
        return r"\gamma_{\mathrm{E}}"

    def _print_NaN(self, _: sp.Expr) -> str:
        return r"\text{undefined}"

    def _print_Bracket(self, bracket: style.Bracket) -> str:
        return rf"\left\{{{self._print(bracket.args[0])}\right\}}"

    def _factors(self, factors: list[sp.Expr]) -> str:
        return functools.reduce(_beside, map(self._closed if len(factors) > 1 else self._print, factors))

    def _print_Mul(self, product: sp.Expr) -> str:
        negative, above, below, beside = style.as_stacked(*style.as_fraction(product, tuple(self.notation.roots)))
        body = rf"\frac{{{self._factors(above)}}}{{{self._factors(below)}}}" if below else self._factors(above)
        if negative and not below and above[0].is_Add and len(above) == 1:
            body = rf"\left({body}\right)"
        return "-" * negative + functools.reduce(_beside, map(self._closed, beside), body)

    def _print_Surd(self, surd: style.Surd, exp: str | None = None) -> str:
        return rf"\sqrt{{{self._factors(list(surd.args))}}}"

    def _print_Pow(self, power: sp.Pow) -> str:
        base, exponent = power.args
        if exponent.is_negative:
            return self._print_Mul(power)
        if (root := self.notation.roots.get(base)) and exponent.is_Rational:
            return root + ("" if exponent == sp.S.Half else f"^{{{2 * exponent}}}")
        if exponent == sp.S.Half:
            return rf"\sqrt{{{self._print(base)}}}"
        is_bare = (
            (base.is_Symbol and "^" not in self._print(base))
            or (base.is_Integer and base > 0)
            or base == sp.pi
            or isinstance(base, style.Call | sp.Integral)
            or style.primes(base) is not None
        )
        if (
            base.is_Function
            and base.func not in (sp.exp, sp.Piecewise, sp.Abs, sp.DiracDelta)
            and type(base).__name__ != "PhiPrime"
            and not is_bare
            and exponent.is_Integer
        ):
            return self._print_Function(base, str(exponent))
        shown = self._print(base) if is_bare else rf"\left({self._print(base)}\right)"
        return f"{shown}^{{{exponent if exponent.is_Rational else self._print(exponent)}}}"

    def _print_Function(self, call: sp.Function, exp: str | None = None) -> str:
        name = type(call).__name__
        if name == "next":
            return self._print_Pow(sp.Pow(call.args[0], sp.Symbol("+"), evaluate=False)).replace(tex_name("+"), "+")
        if name == "PhiPrime":
            return self._call(self._name("Phi") + "'", call.args)
        is_named = isinstance(call, AppliedUndef) or name in self.notation.tex
        head = _FUNCTIONS.get(name) or (self._name(name) if is_named else rf"\operatorname{{{name}}}")
        return self._call(head + (f"^{{{exp}}}" if exp else ""), call.args[:1] if name == "Heaviside" else call.args)

    def _call(self, head: str, arguments: tuple[sp.Expr, ...]) -> str:
        inside = ", ".join(self._sum(style.variable_first(argument)) for argument in arguments)
        is_flat = not any(tall in inside for tall in (r"\frac", r"\sqrt", r"\left", "^"))
        return head + (f"({inside})" if is_flat or all(a.is_Symbol for a in arguments) else rf"\!\left({inside}\right)")

    def _print_Call(self, call: style.Call) -> str:
        return self._call(self._print(call.args[0]), call.args[1:])

    def _print_DiracDelta(self, delta: sp.DiracDelta, exp: str | None = None) -> str:
        order = int(delta.args[1]) if len(delta.args) > 1 else 0
        return self._call(r"\delta" + ("'" * order if order < 3 else f"^{{({order})}}"), delta.args[:1])

    def _print_Tuple(self, pair: sp.Tuple) -> str:
        return self._call("", pair.args)

    _print_Max = _print_Min = _print_Heaviside = _print_log = _print_sign = _print_zeta = _print_Function

    def _print_ExpBase(self, call: sp.exp, exp: str | None = None) -> str:
        if (parts := style.as_superscript(call)) is None:
            return self._call(r"\exp", (style.exponent(call),))
        above, below = parts
        return f"e^{{{self._print(above) if below == 1 else f'{self._closed(above)}/{below}'}}}"

    def _print_Derivative(self, derivative: sp.Derivative) -> str:
        if (order := style.primes(derivative)) is not None:
            return self._call(self._name(type(derivative.expr).__name__) + "'" * order, derivative.expr.args)
        order, shown = derivative.derivative_count, self._print(derivative.expr)
        if isinstance(derivative.expr, style.Call) and isinstance(derivative.expr.args[0], style.Letter):
            return "".join(rf"\partial_{{{self._print(variable)}}} " for variable in derivative.variables) + shown
        below = r"\,".join(rf"\partial {self._varied(*pair)}" for pair in derivative.variable_count)
        above = rf"\partial{f'^{order}' if order > 1 else ''}"
        if derivative.expr.is_Symbol:
            return rf"\frac{{{above} {shown}}}{{{below}}}"
        is_open = derivative.expr.is_Add or derivative.expr.is_Mul
        return rf"\frac{{{above}}}{{{below}}}" + (rf"\left({shown}\right)" if is_open else shown)

    def _varied(self, variable: sp.Symbol, count: int) -> str:
        shown = self._print(variable)
        return shown if count == 1 else f"({shown})^{{{count}}}" if "^" in shown else f"{shown}^{{{count}}}"

    def _print_Order(self, error: sp.Order) -> str:
        return self._call("O", (error.expr,))

    def _print_Subs(self, at: sp.Subs) -> str:
        if (order := style.primes(at.expr)) is not None and isinstance(at.expr, sp.Derivative):
            return self._call(self._name(type(at.expr.expr).__name__) + "'" * order, at.point)
        values = r",\ ".join(
            f"{self._print(a)} = {self._print(b)}" for a, b in zip(at.variables, at.point, strict=True)
        )
        return rf"\left.{self._closed(at.expr)}\right|_{{{values}}}"

    def _print_Integral(self, integral: sp.Integral) -> str:
        if (mean := style.as_expectation(integral)) is None:
            return super()._print_Integral(integral)
        integrand, density, (variable, lo, hi) = mean
        region = [self._print(part) for part in (lo, variable, hi) if not part.is_infinite]
        inside = self._print(integrand) + (r";\; " + " < ".join(region) if len(region) > 1 else "")
        index = r",\,".join(map(self._print, style.indices(density)))
        return rf"\mathrm{{E}}{f'_{{{index}}}' if index else ''}\!\left[{inside}\right]"

    def _print_And(self, condition: sp.And) -> str:
        parts = (f"({self._print(c)})" if isinstance(c, sp.Or) else self._print(c) for c in condition.args)
        return r"\text{ and }".join(sorted(parts))

    def _print_Or(self, condition: sp.Or) -> str:
        return r"\text{ or }".join(sorted(map(self._print, condition.args)))


def inline(expr: sp.Basic, notation: Notation = AMARI) -> str:
    return Printer(notation).doprint(with_decimals(expr))
