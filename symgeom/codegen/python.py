"""Python for an expression. Functions are taken from a namespace `xp`, so one text serves every arithmetic."""

import keyword
import re

import sympy as sp
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from symgeom.codegen.stable import group, one_minus_c, one_plus_c
from symgeom.special import LongDecimal, Root
from symgeom.symbols import x

_TAKEN = re.compile(r"(xp|math|t[0-9]+|one_minus_c|one_plus_c|digits|law|Integrand|Piece|without_fixed)_*")


def python_name(name: str) -> str:
    return name + "_" if keyword.iskeyword(name) or _TAKEN.fullmatch(name) else name


class PythonPrinter(StrPrinter):
    """Constants are float64, or with `exact` are made by `xp` at its own precision."""

    def __init__(self, exact: bool) -> None:
        super().__init__({"order": "none"})
        self.exact = exact

    def _print(self, expr: sp.Basic, **options: object) -> str:
        if (
            isinstance(expr, sp.Expr)
            and expr.func != group
            and expr.is_number
            and not self.exact
            and not _is_readable(expr)
        ):
            return repr(float(expr.evalf(25)))
        return super()._print(expr, **options)

    def _print_Symbol(self, symbol: sp.Symbol) -> str:
        return symbol.name if symbol in (one_minus_c, one_plus_c) else python_name(symbol.name)

    def _print_Dummy(self, symbol: sp.Dummy) -> str:
        return symbol.name

    def _print_Rational(self, number: sp.Rational) -> str:
        return str(number) if number.q == 1 or not self.exact else f"xp.mpf({number.p})/{number.q}"

    def _print_Float(self, number: sp.Float) -> str:
        return repr(float(number))

    def _print_Pi(self, _: sp.Expr) -> str:
        return "xp.pi" if self.exact else "math.pi"

    def _print_NaN(self, _: sp.Expr) -> str:
        return "math.nan"

    def _print_Infinity(self, _: sp.Expr) -> str:
        return "math.inf"

    def _print_NegativeInfinity(self, _: sp.Expr) -> str:
        return "-math.inf"

    def _print_Exp1(self, _: sp.Expr) -> str:
        return "xp.e" if self.exact else "math.e"

    def _print_LongDecimal(self, number: LongDecimal) -> str:
        return f"({self._print(number.args[0])})"

    def _print_Root(self, root: Root) -> str:
        function, lo, hi = root.args
        return f"xp.root_between(lambda x: {self._print(function(x))}, {self._print(lo)}, {self._print(hi)})"

    def _print_Function(self, call: sp.Function) -> str:
        name = {"group": "", "Abs": "xp.abs"}.get(call.func.__name__, f"xp.{call.func.__name__}")
        if not name and not (call.args[0].is_Add or call.args[0].is_Mul):
            return self._factor(call.args[0]) if not call.args[0].is_Pow else f"({self._print(call.args[0])})"
        arguments = [argument.args[0] if argument.func == group else argument for argument in call.args]
        return f"{name}({self.stringify(arguments, ', ')})"

    def _print_Pow(self, power: sp.Pow, rational: bool = False) -> str:
        if power.exp.is_negative and power.exp.is_Rational:
            return f"1/{self._factor(power.base**-power.exp)}"
        if power.exp == sp.S.Half:
            return f"{'math' if power.is_number and not self.exact else 'xp'}.sqrt({self._print(power.base)})"
        base, exponent = (self.parenthesize(part, PRECEDENCE["Pow"]) for part in power.args)
        return f"{base}**{exponent}"

    def _factor(self, factor: sp.Expr) -> str:
        text = self._print(factor)
        return f"({text})" if factor.is_Add or factor.is_Mul or (factor.is_Rational and factor.q > 1) else text

    def _print_Mul(self, product: sp.Mul) -> str:
        constant = sp.Mul(*(factor for factor in product.args if factor.is_number))
        factors = [factor for factor in product.args if not factor.is_number]
        sign, constant = ("-", -constant) if constant.could_extract_minus_sign() else ("", constant)
        if factors and not self.exact and _is_readable(constant) and not constant.is_Rational:
            factors.insert(
                0, group(constant) if constant.is_Mul or constant.is_Pow else constant
            )  # One pass over an array.
        elif self.exact or _is_readable(constant):
            number, surds = constant.as_coeff_mul()
            factors = [sp.S(number.p), sp.Pow(number.q, -1, evaluate=False), *surds, *factors]
        else:
            factors.insert(0, sp.Float(constant.evalf(25)))
        is_below = [factor.is_Pow and factor.exp.is_Rational and factor.exp < 0 for factor in factors]
        top = [self._factor(f) for f, below in zip(factors, is_below, strict=True) if not below and f != 1]
        inverses = [f.base**-f.exp for f, below in zip(factors, is_below, strict=True) if below]
        bottom = [self._factor(f) for f in inverses if f != 1]
        denominator = f"({'*'.join(bottom)})" if len(bottom) > 1 else "".join(bottom)
        return sign + ("*".join(top) or "1") + (f"/{denominator}" if bottom else "")

    def _print_Add(self, total: sp.Add, order: str | None = None) -> str:
        terms = [self._print(term) for term in sorted(total.args, key=lambda term: term.could_extract_minus_sign())]
        return " + ".join(terms).replace("+ -", "- ")

    def _print_Relational(self, relation: sp.Rel) -> str:
        return f"({self._print(relation.lhs)} {relation.rel_op} {self._print(relation.rhs)})"

    def _print_And(self, condition: sp.And) -> str:
        return f"({' & '.join(sorted(map(self._print, condition.args)))})"

    def _print_Or(self, condition: sp.Or) -> str:
        return f"({' | '.join(sorted(map(self._print, condition.args)))})"

    def _print_Max(self, call: sp.Max) -> str:
        first, rest, sign = call.args[0], call.func(*call.args[1:]), 1 if call.func == sp.Max else -1
        return f"({self._print((first + rest + sign * sp.Abs(first - rest, evaluate=False)) / 2)})"

    _print_Min = _print_Max


def _is_readable(number: sp.Expr) -> bool:
    """A short product of whole numbers, π and square roots, which loses no more than a rounding or two."""
    if number in (sp.nan, sp.oo, -sp.oo):
        return True
    if number.is_Rational:
        return max(abs(number.p), number.q) < 10**6
    if number.is_Pow:
        return abs(number.exp) in (1, sp.S.Half) and (
            number.base == sp.pi or (number.base.is_Integer and number.base < 100)
        )
    return number in (sp.pi, sp.E) or (number.is_Mul and all(map(_is_readable, number.args)))
