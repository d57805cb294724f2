"""LaTeX in the paper's symbols, for amsmath alone."""

import re
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.printing.latex import LatexPrinter, greek_letters_set

from symgeom import symbols
from symgeom.display import style
from symgeom.display.naming import LINE, Namer, width

_DEVIATIONS = {symbols.q: r"\sigma_A", symbols.weight_var: r"\sigma", symbols.bias_var: r"\sigma_b"}
_SYMBOLS = {
    symbols.activity: "A",
    symbols.overlap: "C",
    symbols.distance: "D",
    sp.Symbol("Dbar"): r"\bar D",
    sp.Symbol("chibar1"): r"\bar\chi_1",
    sp.Symbol("kernel"): "K",
    sp.Symbol("derivative_kernel"): r"\dot K",
    sp.Symbol("expectation"): r"\mathrm{E}[f(u)]",
}
_FUNCTIONS = {
    "Phi": r"\Phi",
    "Phi2": r"\Phi_2",
    "phi": r"\varphi",
    "Heaviside": r"\Theta",
    "Max": r"\max",
    "Min": r"\min",
}
_FUNCTIONS |= {name: "\\" + name for name in ("exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh")}
_FUNCTIONS |= {name: r"\arc" + name[1:] for name in ("asin", "acos", "atan")}
_CAPITALS = {"Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Upsilon", "Phi", "Psi", "Omega"}
_ESCAPES = {c: "\\" + c for c in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\^{}",
    "~": r"\~{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
}
_ESCAPES |= {"φ": r"$\varphi$", "′": "$'$", "″": "$''$", "χ": r"$\chi$", "∞": r"$\infty$", "−": "$-$", "·": r"$\cdot$"}
_ESCAPES |= {
    "σ": r"$\sigma$",
    "²": "$^2$",
    "±": r"$\pm$",
    "Φ": r"$\Phi$",
    "π": r"$\pi$",
    "√": r"$\surd$",
    "³": "$^3$",
    '"': "''",
}


def escaped(text: str) -> str:
    """Prose for LaTeX."""
    escapes = (_ESCAPES.get(character, character if character.isascii() else "?") for character in text)
    return "".join(escapes).replace(r"$\sigma$\_b", r"$\sigma_b$").replace("$$", "")


def _name(name: str) -> str:
    match = re.fullmatch(r"([A-Za-z]+?)(?:_?([0-9]+)|_([A-Za-z0-9]+))?", name)
    stem, index = (match[1], match[2] or match[3]) if match else (name, None)
    if (stem in greek_letters_set and stem != "omicron") or stem in _CAPITALS:
        stem = "\\" + stem
    elif len(stem) > 1:
        return r"\mathit{" + re.sub(r"[^A-Za-z0-9]", r"\\_", name) + "}"
    return stem + (f"_{{{index}}}" if index else "")


class _Printer(LatexPrinter):
    def _print_Symbol(self, symbol: sp.Symbol, style: str = "plain") -> str:
        return _DEVIATIONS[symbol] + "^{2}" if symbol in _DEVIATIONS else _SYMBOLS.get(symbol) or _name(symbol.name)

    _print_Dummy = _print_Symbol

    def _print_Rational(self, number: sp.Rational) -> str:
        return style.as_decimal(number) or super()._print_Rational(number)

    def _print_LongDecimal(self, number: Any) -> str:
        return style.long_decimal(number)

    def _print_Root(self, root: Any) -> str:
        return style.long_decimal(root) + r"\ldots"

    def _print_NaN(self, _: sp.Expr) -> str:
        return r"\text{undefined}"

    def _print_Add(self, total: sp.Expr, order: str | None = None) -> str:
        return " ".join(self.signed_terms(total))

    def signed_terms(self, total: sp.Expr) -> list[str]:
        first, *rest = map(self._print, style.ordered_terms(total) if total.is_Add else [total])
        return [first, *(f"- {term[1:].lstrip()}" if term.startswith("-") else f"+ {term}" for term in rest)]

    def _factors(self, factors: list[sp.Expr]) -> str:
        parts = [
            rf"\left({self._print(f)}\right)" if f.is_Add and len(factors) > 1 else self._print(f) for f in factors
        ]
        return "".join(
            part if not index else (r" \cdot " if part[0].isdigit() else r"\,") + part
            for index, part in enumerate(parts)
        )

    def _print_Mul(self, product: sp.Expr) -> str:
        negative, above, below = style.as_fraction(product, tuple(_DEVIATIONS))
        # Tall factors stand beside the fraction, not in it.
        beside = [f for f in above if below and not isinstance(f, style.Surd) and f.has(sp.Function, sp.Integral)]
        beside = [] if any(f.has(sp.Function) and not isinstance(f, style.Surd) for f in below) else beside
        above = [f for f in above if f not in beside] or [sp.S.One]
        body = rf"\frac{{{self._factors(above)}}}{{{self._factors(below)}}}" if below else self._factors(above)
        if negative and not below and above[0].is_Add and len(above) == 1:
            body = rf"\left({body}\right)"
        return (
            "-" * negative
            + body
            + "".join(r"\," + (rf"\left({self._print(f)}\right)" if f.is_Add else self._print(f)) for f in beside)
        )

    def _print_Surd(self, surd: style.Surd, exp: str | None = None) -> str:
        return rf"\sqrt{{{self._factors(list(surd.args))}}}"

    def _print_Pow(self, power: sp.Pow) -> str:
        base, exponent = power.args
        if exponent.is_negative:
            return self._print_Mul(power)
        if base in _DEVIATIONS:
            return _DEVIATIONS[base] + ("" if exponent == sp.S.Half else f"^{{{2 * exponent}}}")
        if exponent == sp.S.Half:
            return rf"\sqrt{{{self._print(base)}}}"
        is_bare = (
            base.is_Symbol
            or (base.is_Integer and base > 0)
            or base == sp.pi
            or isinstance(base, AppliedUndef | sp.Derivative)
        )
        if (
            base.is_Function
            and base.func not in (sp.exp, sp.Piecewise, sp.Abs, sp.DiracDelta)
            and not is_bare
            and exponent.is_Integer
        ):
            return self._print_Function(base, str(exponent))
        shown = self._print(base) if is_bare else rf"\left({self._print(base)}\right)"
        return f"{shown}^{{{exponent if exponent.is_Rational else self._print(exponent)}}}"

    def _print_Function(self, call: sp.Function, exp: str | None = None) -> str:
        name = type(call).__name__
        if name == "next":
            return self._print_Pow(sp.Pow(call.args[0], sp.Symbol("+"), evaluate=False)).replace(_name("+"), "+")
        head = _FUNCTIONS.get(name) or (_name(name) if isinstance(call, AppliedUndef) else rf"\operatorname{{{name}}}")
        arguments = call.args[:1] if name == "Heaviside" else call.args
        inside = ", ".join(map(self._print, arguments))
        return (
            head
            + (f"^{{{exp}}}" if exp else "")
            + (f"({inside})" if all(a.is_Symbol for a in arguments) else rf"\!\left({inside}\right)")
        )

    _print_Max = _print_Min = _print_Heaviside = _print_log = _print_sign = _print_Function

    def _print_ExpBase(self, call: sp.exp, exp: str | None = None) -> str:
        exponent = self._print(call.args[0])
        return self._print_Function(call) if r"\frac" in exponent or width(call.args[0]) > 12 else f"e^{{{exponent}}}"

    def _print_Derivative(self, derivative: sp.Derivative) -> str:
        if isinstance(derivative.expr, AppliedUndef) and derivative.expr.args[0].is_Symbol:
            return self._print(derivative.expr).replace("(", "'" * derivative.derivative_count + "(", 1)
        order = derivative.derivative_count
        below = r"\,".join(rf"\partial {self._print(variable)}" for variable in derivative.variables)
        return rf"\frac{{\partial{f'^{order}' if order > 1 else ''} {self._print(derivative.expr)}}}{{{below}}}"

    def _print_Integral(self, integral: sp.Integral) -> str:
        if (mean := style.as_expectation(integral)) is None:
            return super()._print_Integral(integral)
        integrand, density, (variable, lo, hi) = mean
        region = (
            [rf"{self._print(lo)} < "] * bool(not lo.is_infinite)
            + [str(variable)]
            + [f" < {self._print(hi)}"] * bool(not hi.is_infinite)
        )
        restriction = r";\; " + "".join(region) if len(region) > 1 else ""
        variance = density.args[1] if len(density.args) == 2 else None
        index = f"_{{{self._print(variance)}}}" if variance not in (None, symbols.q) else ""
        return rf"\mathrm{{E}}{index}\!\left[{self._print(integrand)}{restriction}\right]"


def inline(expr: sp.Basic) -> str:
    return _Printer().doprint(expr)


def rows(left: sp.Expr, right: sp.Expr) -> list[str]:
    """The rows of an aligned equation, with its named parts defined below it."""
    namer = Namer({s.name for s in sp.Tuple(left, right).atoms(sp.Symbol)})
    lines = style.branches(right)
    is_stacked = width(left) > 14
    room = LINE - (0 if is_stacked else width(left))
    head, *values = namer.shortened([left, *(value for value, _ in lines)], room - 4)
    result = ["& " + " ".join(chunk) for chunk in _chunks(head, LINE)] if is_stacked else []
    for index, (value, (_, condition)) in enumerate(zip(values, lines, strict=True)):
        result += _equation("" if is_stacked or index else inline(head), value, condition, room)
    for name, value in namer.definitions:
        for index, (piece, condition) in enumerate(style.branches(value)):
            label = "" if index else inline(name)
            result += (
                _equation("", piece, condition, room - 8, f"{label} ")
                if is_stacked
                else _equation(label, piece, condition, room)
            )
    return result


def _equation(left: str, value: sp.Expr, condition: sp.Basic | None, room: float, lead: str = "") -> list[str]:
    first, *rest = (" ".join(chunk) for chunk in _chunks(value, room))
    result = [f"{left} &{lead}= {first}".lstrip(), *(rf"&\quad {line}" for line in rest)]
    if condition is not None:
        options = [inline(option) for option in sp.Or.make_args(condition)]
        words = (
            [r"\text{otherwise}"]
            if condition == sp.true
            else [rf"\text{{{'or' if k else 'if'} }} {o}" for k, o in enumerate(options)]
        )
        if not rest and width(value) + width(condition) + 6 < room:
            result[0] += r" \qquad " + r"\ ".join(words)
        else:
            result += [rf"&\qquad {word}" for word in words]
    return result


def _chunks(total: sp.Expr, room: float) -> list[list[str]]:
    chunks: list[list[str]] = []
    used = room
    terms = style.ordered_terms(total) if total.is_Add else [total]
    for term, printed in zip(terms, _Printer().signed_terms(total), strict=True):
        if not chunks or used + width(term) + 2.5 > room:
            chunks.append([])
            used = 0
        chunks[-1].append(printed)
        used += width(term) + 2.5
    return chunks


def fragment(left: sp.Expr, right: sp.Expr) -> str:
    """An equation for math mode."""
    lines = rows(left, right)
    return (
        lines[0].replace("&", "", 1)
        if len(lines) == 1
        else "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"
    )
