"""What the terminal and LaTeX printers share: the order of terms, merged roots, decimals and expectations."""

from functools import lru_cache

import sympy as sp
from sympy.core.function import AppliedUndef

from symgeom.gaussian.decimals import digits, is_decimal
from symgeom.gaussian.tidy import common_factor_out, product
from symgeom.special import Density, KeptNumber, Root
from symgeom.symbols import c, q, q1, q2, u, v, x

# The last term of a sum, which stands for all the others with the two inputs exchanged.
IMAGE = sp.Symbol("(1 ↔ 2)")
Factors = list[sp.Expr]
_LONGEST_SUPERSCRIPT = 7


class Letter(sp.Symbol):
    """A symbol of a lemma. A document gives it another letter if a parameter has this one."""


class Verbatim(sp.Symbol):
    """A parameter such as a1 that is printed as it was typed, since a_1 is there too."""


class Call(sp.Expr):
    """Call(f, *arguments): the function that the symbol f names."""

    is_commutative = True


class Bracket(sp.Expr):
    """A sum that stays apart from the sum around it."""

    is_commutative = True


class Surd(sp.Function):
    """The square root of the product of its arguments, which SymPy would split up."""


class Decimal(KeptNumber):
    """Decimal(number): a positive fraction that is printed with a point."""


def is_opaque(expr: sp.Basic) -> bool:
    """Whether it is one number, whose arguments are not printed."""
    return isinstance(expr, KeptNumber | Root)


def rebuilt(expr: sp.Basic, arguments: list[sp.Basic]) -> sp.Basic:
    """With these arguments; SymPy does not get to rework the formula."""
    if tuple(arguments) == expr.args:  # Whether equal parts are one object depends on SymPy's cache.
        return expr
    keeps_form = (
        (expr.is_Mul and len(arguments) == 2 and arguments[1].is_Add)
        or (expr.is_Add and any(term.is_Order for term in arguments))
        or isinstance(expr, sp.Piecewise | sp.Max | sp.Min | sp.Rel)
    )
    return expr.func(*arguments, evaluate=False) if keeps_form else expr.func(*arguments)


def ordered_terms(total: sp.Expr) -> list[sp.Expr]:
    """Added before subtracted, and simple before complicated; but a series in the order of its powers."""
    error = next((term for term in total.args if term.is_Order), None) if total.is_Add else None

    def rank(term: sp.Expr) -> tuple[object, ...]:
        is_last = term == IMAGE or term.is_Order or isinstance(term, Bracket)
        return is_last, _power(term, error) if error else 0, is_negative(term), _weight(term), _sort_key(term)

    return sorted(total.args, key=rank) if total.is_Add else [total]


@lru_cache(maxsize=20_000)
def _sort_key(expr: sp.Expr) -> tuple[object, ...]:
    """SymPy's, which would order an integral that is a number by its value, and so run a quadrature."""
    constants = {i: sp.Symbol(str(i.args)) for i in expr.atoms(sp.Integral) if i.is_number}
    return sp.default_sort_key(expr.xreplace(constants))


def _power(term: sp.Expr, error: sp.Order) -> float:
    """How small a term of a series is."""
    [variable], [point] = error.variables, error.point
    powers = (factor.as_base_exp() for factor in sp.Mul.make_args(term))
    power = sum(float(e) for base, e in powers if base.has(variable) and e.is_Number and base.is_polynomial(variable))
    return -power if point.is_infinite else power


def variable_first(level: sp.Expr) -> list[sp.Expr]:
    """The terms of a function's argument. The place of a step is read off more easily from −u − 3 than from −3 − u."""
    is_level = level.is_Add and any(term in (u, v, x) or -term in (u, v, x) for term in level.args)
    return sorted(ordered_terms(level), key=lambda term: is_level and not term.has(u, v, x))


def exponent(call: sp.exp) -> sp.Expr:
    """SymPy multiplies −2·(q1 + q2) out."""
    is_even = len({abs(term.as_coeff_Mul()[0]) for term in sp.Add.make_args(call.exp)}) == 1
    return common_factor_out(call.exp) if is_even else call.exp


def as_superscript(call: sp.exp) -> tuple[sp.Expr, sp.Expr] | None:
    """Its exponent as a numerator and a whole denominator, if that is flat and short enough to stand on an e."""
    number, rest = exponent(call).as_coeff_Mul()
    is_flat = all(p.exp.is_positive for p in rest.atoms(sp.Pow)) and not rest.has(sp.Function, sp.Integral)
    is_whole = all(term.as_coeff_Mul()[0].is_Integer for total in rest.atoms(sp.Add) for term in total.args)
    if not (is_flat and is_whole and sp.count_ops(rest) <= _LONGEST_SUPERSCRIPT):
        return None
    return product(sp.Integer(number.p), rest), sp.Integer(number.q)


def is_negative(term: sp.Expr) -> bool:
    """Whether it is printed with a minus in front."""
    return _signed(term)[0].p < 0


def _signed(term: sp.Expr) -> tuple[sp.Rational, Factors]:
    """Its number and its other factors, with the sign taken out of a sum whose terms are all subtracted."""
    number, factors = term.as_coeff_mul()
    turned = [f.is_Add and all(part.as_coeff_Mul()[0] < 0 for part in f.args) for f in factors]
    return number * (-1) ** sum(turned), [-f if is_turned else f for f, is_turned in zip(factors, turned, strict=True)]


def _weight(expr: sp.Expr) -> tuple[bool, float]:
    powers = [factor.as_base_exp() for factor in sp.Mul.make_args(expr) if not factor.is_number]
    return any(not base.is_Symbol for base, _ in powers), sum(abs(float(e)) if e.is_Number else 1 for _, e in powers)


@lru_cache(maxsize=20_000)
def as_fraction(term: sp.Expr, unmerged: tuple[sp.Expr, ...] = ()) -> tuple[bool, Factors, Factors]:
    """Whether it is negative, and the factors above and below the line, with the square roots of each merged."""
    number, factors = _signed(term)
    sides: list[list[sp.Expr]] = [[], []]
    for factor in factors:
        base, exponent = factor.as_base_exp()
        is_below = factor.is_Pow and exponent.is_negative
        sides[bool(is_below)].append(base**-exponent if is_below else factor)
    top, bottom = sp.Integer(abs(number.p)), sp.Integer(number.q)
    surd = next((f for f in sides[0] if f.is_Pow and f.base.is_Integer and f.exp == sp.S.Half), None)
    if surd is not None and bottom % surd.base == 0:  # √2/(2√π) is 1/√(2π).
        sides, bottom = [[f for f in sides[0] if f != surd], [surd, *sides[1]]], bottom // surd.base
    above, below = (
        [whole] * (whole != 1) + _merged(side, unmerged) for whole, side in zip((top, bottom), sides, strict=True)
    )
    return bool(number < 0), above or [sp.S.One], below


def as_stacked(negative: bool, above: Factors, below: Factors) -> tuple[bool, Factors, Factors, Factors]:
    """For a typeset fraction: tall factors stand beside it, not in it."""

    def is_tall(factor: sp.Expr) -> bool:
        has_fractions = factor.is_Add and any(power.exp.is_negative for power in factor.atoms(sp.Pow))
        return has_fractions or (
            not isinstance(factor, Surd) and factor.has(sp.Function, sp.Integral, sp.Derivative, Bracket)
        )

    beside = list(filter(is_tall, above)) if below and not any(map(is_tall, below)) else []
    return negative, [factor for factor in above if factor not in beside] or [sp.S.One], below, beside


def _merged(factors: list[sp.Expr], unmerged: tuple[sp.Expr, ...]) -> list[sp.Expr]:
    roots = [f for f in factors if f.is_Pow and f.exp == sp.S.Half and f.base not in unmerged]
    growth = [f for f in factors if f.func == sp.exp]
    rest = [f for f in factors if f not in roots and f not in growth]
    rest += [sp.exp(sp.Add(*(f.exp for f in growth)), evaluate=False)] if len(growth) > 1 else growth
    bases = sorted(
        (root.base for root in roots),
        key=lambda base: (not base.is_number, not base.is_Atom, _sort_key(base)),
    )

    def rank(factor: sp.Expr) -> tuple[bool | int, ...]:
        base = factor.as_base_exp()[0]
        is_call = (
            factor.has(sp.Integral, Call, Bracket)
            or (base.is_Function and not isinstance(base, Surd))
            or isinstance(base, sp.Derivative)
            or factor.func == sp.exp
            or (base.is_Add and base.has(sp.Function))
        )
        return (
            not factor.is_number,
            not isinstance(factor, Decimal),
            2 if is_call else 1 - base.is_Symbol,
            factor.func != sp.exp,
            factor.has(sp.Integral, sp.Derivative) and not factor.has(AppliedUndef),
            base.is_Add and is_call,
            factor.has(v),
        )

    return sorted([*sorted(rest, key=_sort_key), *([Surd(*bases)] if bases else [])], key=rank)


def as_expectation(integral: sp.Integral) -> tuple[sp.Expr, Density, tuple[sp.Expr, ...]] | None:
    """Integrand, density and (variable, lower, upper) if the integral is a Gaussian mean."""
    density = next((f for f in sp.Mul.make_args(integral.function) if isinstance(f, Density)), None)
    return None if density is None else (integral.function / density, density, tuple(integral.limits[0]))


def primes(expr: sp.Expr) -> int | None:
    """How many primes it is printed with, if it is a named function or a derivative of one at a variable."""
    if isinstance(expr, sp.Derivative) and isinstance(expr.expr, AppliedUndef) and expr.expr.args[0].is_Symbol:
        return int(expr.derivative_count)
    return 0 if isinstance(expr, AppliedUndef) else None


def indices(density: Density) -> tuple[sp.Expr, ...]:
    """What stands below the E of a mean: its variances and correlation, unless they are the usual ones."""
    where = density.args[1:] if len(density.args) == 2 else density.args[2:]
    return () if where in ((q,), (q, q, c), (q1, q2, c)) else where


def in_digits(number: KeptNumber | Root) -> str:
    if isinstance(number, Root):
        return str(number.evalf(16))
    return digits(*number.args) if is_decimal(*number.args) else str(*number.args)


def branches(expr: sp.Expr, within: sp.Basic | None = None) -> list[tuple[sp.Expr, sp.Basic | None]]:
    """An expression as lines with conditions, the first that holds deciding. True is 'otherwise'."""
    if not isinstance(expr, sp.Piecewise):
        return [(expr, within)]
    return [
        line
        for value, when in expr.args
        for line in branches(value, when if within in (None, sp.true) else sp.And(within, when))
    ]
