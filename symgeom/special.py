"""SymPy functions that the laws need and SymPy lacks."""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import repeat

import mpmath
import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from symgeom import mpfunctions
from symgeom.symbols import u, v, x

_LAMBDIFIED_DIGITS = 200


def _lambdified(function: type[sp.Function], *arguments: mpmath.mpf | ArrayLike) -> mpmath.mpf | np.ndarray:
    """For `sympy.lambdify`: on mpmath's numbers at its precision, as `nsolve` needs; else on floats or arrays."""
    if any(isinstance(argument, mpmath.mpf) for argument in arguments):
        return mpmath.mpf(
            function(*map(sp.Float, map(mpmath.mpf, arguments), repeat(mpmath.mp.dps + 5)))
            .doit()
            .evalf(mpmath.mp.dps + 5)
        )
    from scipy import special

    quick = {Phi: special.ndtr, sigmoid: special.expit, softplus: partial(np.logaddexp, 0)}
    slow = np.vectorize(lambda *values: float(function(*map(sp.Float, values)).doit()), otypes=[float])
    return quick.get(function, slow)(*arguments)[()]


class _Special(sp.Function):
    """A real function whose numbers come from the function of the same name in `mpfunctions`."""

    is_real = True

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._imp_ = staticmethod(partial(_lambdified, cls))  # `lambdify` looks for this.

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        mp = mpfunctions.context(2 * mpmath.libmp.prec_to_dps(prec) + 15)
        values = [argument.evalf(mp.dps) for argument in self.args]
        if not all(value.is_Number for value in values):
            return None
        value = getattr(mp, type(self).__name__)(*map(mp.convert, values))
        return sp.Float(value, precision=prec)


class Phi(_Special):
    """The standard normal CDF."""

    is_positive = True

    @classmethod
    def eval(cls, z: sp.Expr) -> sp.Expr | None:
        return {sp.S.Zero: sp.S.Half, sp.oo: sp.S.One, -sp.oo: sp.S.Zero}.get(z)

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return normal_pdf(self.args[0])

    def _eval_rewrite_as_erf(self, z: sp.Expr, **hints: object) -> sp.Expr:
        return (1 + sp.erf(z / sp.sqrt(2))) / 2


class Phi2(_Special):
    """P(X < h, Y < k) for standard normal X and Y with correlation rho."""

    @classmethod
    def eval(cls, h: sp.Expr, k: sp.Expr, rho: sp.Expr) -> sp.Expr | None:
        if rho == 0:
            return Phi(h) * Phi(k)
        if h == 0 and k == 0:
            return sp.Rational(1, 4) + sp.asin(rho) / (2 * sp.pi)
        return None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        h, k, rho = self.args if argindex != 2 else (self.args[1], self.args[0], self.args[2])
        spread = sp.sqrt(1 - rho**2)
        given = (k - rho * h) / spread
        return normal_pdf(h) * (normal_pdf(given) / spread if argindex == 3 else Phi(given))


class sigmoid(_Special):
    """1/(1 + exp(−z))."""

    is_positive = True

    @classmethod
    def eval(cls, z: sp.Expr) -> sp.Expr | None:
        return {sp.S.Zero: sp.S.Half, sp.oo: sp.S.One, -sp.oo: sp.S.Zero}.get(z)

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        # Not s(1 − s), which loses the right tail in floating point.
        return self * sigmoid(-self.args[0])

    def _eval_rewrite_as_exp(self, z: sp.Expr, **hints: object) -> sp.Expr:
        return 1 / (1 + sp.exp(-z))


class softplus(_Special):
    """log(1 + exp(z))."""

    is_positive = True

    @classmethod
    def eval(cls, z: sp.Expr) -> sp.Expr | None:
        return {sp.S.Zero: sp.log(2), sp.oo: sp.oo, -sp.oo: sp.S.Zero}.get(z)

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return sigmoid(self.args[0])

    def _eval_rewrite_as_exp(self, z: sp.Expr, **hints: object) -> sp.Expr:
        return sp.log(1 + sp.exp(z))


class Choice(sp.Function):
    """Choice(indicator, yes, no). Unlike a product with the indicator, a branch need only exist where it is taken.

    Indicators are products of steps, which SymPy, unlike the conditions of a Piecewise, does not try to solve.
    """

    is_real = True

    @classmethod
    def eval(cls, indicator: sp.Expr, yes: sp.Expr, no: sp.Expr) -> sp.Expr | None:
        return (no if indicator == 0 else yes) if indicator.is_Number else None

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        return Choice(self.args[0], *(branch.diff(symbol) for branch in self.args[1:]))


def with_piecewise(expr: sp.Expr) -> sp.Expr:
    """Each Choice as SymPy's Piecewise."""

    def piecewise(indicator: sp.Expr, yes: sp.Expr, no: sp.Expr) -> sp.Expr:
        others = no.args if isinstance(no, sp.Piecewise) else () if no.func == Unspecified else ((no, True),)
        return sp.Piecewise((yes, sp.And(*map(_condition, sp.Mul.make_args(indicator)))), *others, evaluate=False)

    return expr.replace(Choice, piecewise)


def _condition(indicator: sp.Expr) -> sp.Basic:
    if indicator.func != sp.Heaviside or indicator.args[1] not in (0, 1):
        return sp.Ne(indicator, 0, evaluate=False)
    constant, varying = indicator.args[0].as_independent(x, u, v, as_Add=True)
    relation = (sp.Ge if indicator.args[1] else sp.Gt)(varying, -constant, evaluate=False)
    return relation.reversedsign if varying.could_extract_minus_sign() else relation


Unspecified = sp.Function("unspecified", real=True)


class Density(_Special):
    """Density(u, q) or Density(u, v, q1, q2, c): a centred Gaussian density. `doit` writes it out."""

    def doit(self, **hints: object) -> sp.Expr:
        if len(self.args) == 2:
            u, q = self.args
            return normal_pdf(u / sp.sqrt(q)) / sp.sqrt(q)
        u, v, q1, q2, c = self.args
        return Density(u, q1).doit() * Density(v - c * sp.sqrt(q2 / q1) * u, q2 * (1 - c**2)).doit()

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        return self.doit()._eval_evalf(prec) if self.is_number else None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        slots = [sp.Dummy(positive=True) for _ in self.args]
        plain = Density(*slots).doit()
        score = sp.cancel(sp.powsimp(sp.expand(plain.diff(slots[argindex - 1]) / plain)))
        return score.xreplace(dict(zip(slots, self.args, strict=True))) * self


class ConstantIntegral(sp.Integral):
    """One without symbols. SymPy would take it for a number, and integrate it anew for every sign or order of terms."""

    is_number = False

    def _eval_evalf(self, prec: int) -> sp.Expr:
        return sp.Integral(*self.args).evalf(mpmath.libmp.prec_to_dps(prec))


class Root(sp.Expr):
    """Root(Lambda(t, g), lo, hi): the one sign change of g between two rationals."""

    is_real = True
    is_number = True
    is_commutative = True

    def _eval_evalf(self, prec: int) -> sp.Expr:
        function, lo, hi = self.args
        return sp.Float(_bracketed_root(function, lo, hi, mpmath.libmp.prec_to_dps(prec) + 10), precision=prec)

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        return sp.S.Zero

    def _pythoncode(self, printer: sp.printing.printer.Printer) -> str:
        """For `lambdify`, which takes it for a number."""
        return printer._print(self.evalf(_LAMBDIFIED_DIGITS))

    _numpycode = _mpmathcode = _lambdacode = _pythoncode


class KeptNumber(sp.Expr):
    """A positive fraction that SymPy's arithmetic leaves whole."""

    is_positive = True
    is_number = True
    is_commutative = True

    def _eval_evalf(self, prec: int) -> sp.Expr:
        return self.args[0]._eval_evalf(prec)

    def _eval_derivative(self, symbol: sp.Symbol) -> sp.Expr:
        return sp.S.Zero


class LongDecimal(KeptNumber):
    """An exact decimal that formulas name, and do not multiply out."""


def brief(place: sp.Expr) -> sp.Expr:
    """For a message: a long constant as a decimal."""
    return place.evalf(6) if place.is_number and len(str(place)) > 20 else place


def plain_numbers(expr: sp.Expr) -> sp.Expr:
    return expr.xreplace({number: number.args[0] for number in expr.atoms(LongDecimal)})


@lru_cache(maxsize=1024)
def _bracketed_root(function: sp.Lambda, lo: sp.Rational, hi: sp.Rational, digits: int) -> mpmath.mpf:
    mp = mpfunctions.context(2 * digits)
    g = numeric(function.expr, function.variables, mp)
    return mp.root_between(g, mp.convert(lo), mp.convert(hi))


def normal_pdf(z: sp.Expr) -> sp.Expr:
    return sp.exp(-(z**2) / 2) / sp.sqrt(2 * sp.pi)


def elementary(expr: sp.Expr) -> sp.Expr:
    """The same expression in SymPy's own functions, which its limits and series understand."""
    return expr.rewrite([sigmoid, softplus], sp.exp).rewrite(Phi, sp.erf)


def numeric(expr: sp.Expr, variables: tuple[sp.Symbol, ...], mp: mpmath.MPContext) -> Callable[..., mpmath.mpf]:
    """A function that evaluates an expression in the mpmath context `mp`."""

    def build(node: sp.Expr) -> Callable[[tuple[mpmath.mpf, ...]], mpmath.mpf]:
        if node in variables:
            index = variables.index(node)
            return lambda values: values[index]
        if node.is_number:
            constant = int(node) if node.is_Integer else mp.convert(node.evalf(mp.dps + 5))
            return lambda values: constant
        parts = [build(argument) for argument in node.args]
        if node.func == sp.Heaviside:
            return lambda values: parts[1](values) if (z := parts[0](values)) == 0 else int(z > 0)
        if node.func in (sp.Max, sp.Min):
            return lambda values: (max if node.func == sp.Max else min)(part(values) for part in parts)
        if node.func == Choice:
            return lambda values: parts[1 if parts[0](values) else 2](values)
        if node.is_Add or node.is_Mul:
            fold = mp.fsum if node.is_Add else mp.fprod
            return lambda values: fold([part(values) for part in parts])
        function = mp.power if node.is_Pow else getattr(mp, type(node).__name__)
        return lambda values: function(*[part(values) for part in parts])

    root = build(expr)
    return lambda *values: root(values)
