"""The form in which a closed expression is printed: of a few equal forms, the one with the fewest signs in it.

Numbers come from the form that `tidy` writes, in which no sinh overflows beside an exponential that underflows.
"""

import itertools
import math
from collections import defaultdict
from functools import lru_cache

import sympy as sp

from symgeom.gaussian.fractions import Field
from symgeom.gaussian.tidy import Writer, product
from symgeom.symbols import q

# Beyond this many terms nobody reads the formula, and it is left as it is.
_MOST_TERMS = 80
# A longer sum is read term by term, so only what all its terms share comes out of it.
_MOST_NESTED = 6
# Factoring a longer coefficient takes more time than it is worth.
_LARGEST_FACTORED = 400
# In a longer formula, another inverse sine or cosine saves too little to be tried.
_LARGEST_TURNED = 72
# A form that saves fewer signs than this, and less than this share of them, is not easier to read.
_WORTH_A_BRACKET, _WORTH_A_SHARE = 3, 0.075
# A larger denominator is that of a decimal, which reads better where it stands.
_LARGEST_DENOMINATOR = 100
# A number, and the exponent of each other factor.
_Term = tuple[sp.Rational, dict[sp.Expr, sp.Rational]]


@lru_cache(maxsize=2048)
def shortened(expr: sp.Expr) -> sp.Expr:
    """An equal expression that is no longer.

    Like terms are collected, common factors come out, and pairs of exponentials become sinh or cosh.
    """
    if isinstance(expr, sp.Piecewise):
        return sp.Piecewise(*((shortened(value), when) for value, when in expr.args), evaluate=False)
    if expr.is_Function and not expr.is_number and all(isinstance(argument, sp.Expr) for argument in expr.args):
        arguments = tuple(map(factor_out, expr.args))
        return expr if arguments == expr.args else expr.func(*arguments, evaluate=False)
    if not (expr.is_Add or expr.is_Mul or expr.is_Pow) or not _is_readable(expr):
        return expr
    forms = dict.fromkeys([expr, *(_with_other_angles(expr) if size(expr) < _LARGEST_TURNED else ())])
    best = min((with_squares(_regrouped(form)) for form in forms), key=size)
    given = with_squares(expr)
    return best if size(given) - size(best) >= min(_WORTH_A_BRACKET, _WORTH_A_SHARE * size(given)) else given


def _with_other_angles(expr: sp.Expr) -> list[sp.Expr]:
    """arccos(−z) is π − arccos z, and arcsin z is π/2 − arccos z or arccos(−z) − π/2."""
    turned = {call: sp.pi - sp.acos(-call.args[0]) for call in expr.atoms(sp.acos) if _has_minus(call.args[0])}
    sines = [call for call in expr.atoms(sp.asin) if call.args[0].is_Symbol]
    sides = [{call: sign * (sp.pi / 2 - sp.acos(sign * call.args[0])) for call in sines} for sign in (1, -1)]
    return [expr.xreplace(angles) for angles in (turned, *sides)]


def with_squares(expr: sp.Expr) -> sp.Expr:
    """(a − b)(a + b) as a² − b², in a product or in its sums."""
    if expr.is_Add:
        terms = tuple(map(with_squares, expr.args))
        return expr if terms == expr.args else sp.Add(*terms)
    if not expr.is_Mul:
        return expr
    factors = list(map(with_squares, expr.args))
    pairs = [(f, *f.as_base_exp()) for f in factors if (base := f.as_base_exp()[0]).is_Add and len(base.args) == 2]
    for (first, a, power), (second, b, other) in itertools.combinations(pairs, 2):
        if power == other and power.is_Integer and not ((a + b).is_Add or (a - b).is_Add):
            merged = (((a + b) / 2) ** 2 - ((a - b) / 2) ** 2) ** power
            return with_squares(product(merged, *(f for f in factors if f not in (first, second))))
    return expr if tuple(factors) == expr.args else product(*factors)


@lru_cache(maxsize=20_000)
def size(expr: sp.Basic) -> float:
    """Roughly, the number of signs that print it."""
    if expr.is_Rational:
        parts = (expr.p, expr.q) if expr.q <= _LARGEST_DENOMINATOR else (max(abs(expr.p), expr.q),)
        return sum(1 + math.log10(abs(n)) / 3 for n in parts if abs(n) > 1) + (expr.p < 0) / 2 or 1
    if not expr.args or (expr.is_number and not (expr.is_Add or expr.is_Mul or expr.is_Pow or expr.is_Function)):
        return 1
    if expr.is_Pow:
        return size(expr.base) + (0 if expr.exp == -1 else 0.5 if expr.exp.is_Rational else size(expr.exp))
    if expr.is_Mul:
        number, factors = expr.as_coeff_mul()
        return sum(map(size, factors)) + (size(number) if abs(number) != 1 else 0)
    if expr.is_Add:
        return sum(size(term) + 1 for term in expr.args) + all(map(_has_minus, expr.args))
    return 2 + sum(map(size, expr.args))


def _has_minus(expr: sp.Expr) -> bool:
    return bool(expr.as_coeff_Mul()[0] < 0)


def _is_readable(expr: sp.Expr) -> bool:
    return _count(expr) <= _MOST_TERMS and not expr.has(sp.oo, -sp.oo, sp.nan, sp.zoo, sp.Order, sp.Float)


def _count(expr: sp.Expr) -> int:
    """The number of terms that `_spread` gives."""
    if expr.is_Add:
        return sum(map(_count, expr.args))
    return math.prod(_count(f) for f in sp.Mul.make_args(expr) if f.is_Add and _is_spread(f))


@lru_cache(maxsize=4096)
def _is_spread(total: sp.Expr) -> bool:
    """Sums stay whole, as coefficients, unless a function or the root of a sum stands in them."""
    return any(
        not (base.is_Atom or base.is_number) and (_is_spread(base) if base.is_Add and power.is_Integer else True)
        for term in total.args
        for base, power in _term(term)[1].items()
    )


def _spread(expr: sp.Expr) -> list[sp.Expr]:
    if expr.is_Add:
        return [part for term in expr.args for part in _spread(term)]
    sums, others = sp.sift(sp.Mul.make_args(expr), lambda f: f.is_Add and _is_spread(f), binary=True)
    if len(sums) != 1:
        factors = tuple(map(_within, sp.Mul.make_args(expr)))
        return [expr if factors == expr.args else product(*factors)]
    return [product(*map(_within, others), part) for part in _spread(sums[0])]


def _within(factor: sp.Expr) -> sp.Expr:
    if factor.is_Pow and factor.base.is_Add and factor.exp.is_Integer:
        return product(*(part**factor.exp for part in sp.Mul.make_args(_within(factor.base))))
    if factor.is_Add:
        return shortened(factor) if _is_spread(factor) else factor_out(factor)
    return shortened(factor) if factor.is_Function else factor


def factor_out(expr: sp.Expr) -> sp.Expr:
    if expr.is_Add and len(expr.args) <= _MOST_NESTED:
        return min(expr, _grouped([_term(term) for term in expr.args]), key=size)
    if expr.is_Mul and any(factor.is_Add for factor in expr.args):
        return min(expr, product(*map(factor_out, expr.args)), sp.Mul(*expr.args), key=size)
    return expr


def _regrouped(expr: sp.Expr) -> sp.Expr:
    """Terms are alike if they differ only by a rational function."""
    alike: dict[frozenset[tuple[sp.Expr, sp.Rational]], list[sp.Expr]] = defaultdict(list)
    for term in _spread(expr):
        left = {base: power % 1 if _is_rational(base) else power for base, power in _term(term)[1].items()}
        alike[frozenset(item for item in left.items() if item[1])].append(term)
    terms = [term for kernel, parts in alike.items() for term in _summed(parts, (sp.S.One, dict(kernel)))]
    return _grouped([_term(term) for term in _with_hyperbolas(terms)])


def _is_rational(base: sp.Expr) -> bool:
    return base.is_Atom or (base.is_Add and not _is_spread(base))


def _summed(terms: list[sp.Expr], kernel: _Term) -> list[sp.Expr]:
    """With their coefficients as one factored fraction, if that is shorter."""
    if len(terms) == 1:
        return terms
    parts = [_written(_divided(_term(term), kernel)) for term in terms]
    if (length := sum(size(part) + 1 for part in parts)) > _LARGEST_FACTORED:
        return terms
    field = Field([*parts, q])
    whole = Writer(field, (q,)).rational(field(sp.Add(*parts)))
    return [] if whole == 0 else [product(whole, _written(kernel))] if size(whole) <= length else terms


def _with_hyperbolas(terms: list[sp.Expr]) -> list[sp.Expr]:
    """e^(s + t) ± e^(s − t) is 2·e^s·cosh t or 2·e^s·sinh t."""
    growing = [(term, f) for term in terms for f in sp.Mul.make_args(term) if f.func == sp.exp and _has_sum(f.exp)]
    for (first, a), (second, b) in itertools.combinations(growing, 2):
        scale, other = (product(*(f for f in sp.Mul.make_args(t) if f != e)) for t, e in ((first, a), (second, b)))
        if other in (scale, product(sp.S.NegativeOne, scale)):
            middle, half = (sp.expand(a.exp + sign * b.exp) / 2 for sign in (1, -1))
            wave = (sp.cosh if other == scale else sp.sinh)(half)
            pair = product(sp.Integer(2), scale, sp.exp(factor_out(middle)), wave)
            if not half.is_Add and sp.denom(half).is_number and size(pair) < size(first) + size(second):
                return _with_hyperbolas([pair, *(term for term in terms if term not in (first, second))])
    return terms


def _has_sum(exponent: sp.Expr) -> bool:
    return any(factor.is_Add for factor in sp.Mul.make_args(exponent))


@lru_cache(maxsize=4096)
def _term(expr: sp.Expr) -> _Term:
    number, factors = expr.as_coeff_mul()
    powers: dict[sp.Expr, sp.Rational] = defaultdict(lambda: sp.S.Zero)
    for factor in factors:
        base, power = factor.args if factor.is_Pow and factor.exp.is_Rational else (factor, sp.S.One)
        powers[base] += power
    return number, dict(powers)


def _written(term: _Term) -> sp.Expr:
    return product(term[0], *(base**power for base, power in term[1].items()))


def _grouped(terms: list[_Term]) -> sp.Expr:
    """Their sum, with the factor taken out that saves most: of all the terms, or in a short sum of some."""
    best = sp.Add(*map(_written, terms))
    subsets = {tuple(range(len(terms)))}
    if len(terms) <= _MOST_NESTED:
        bases = {base for _, powers in terms for base in powers}
        subsets |= {tuple(k for k, (_, powers) in enumerate(terms) if base in powers) for base in bases}
    options = [(subset, common) for subset in sorted(subsets) if len(subset) > 1 for common in _shared(terms, subset)]
    if not options:
        return best
    # A factor of all the terms goes first: it does not stand in the way of any other.
    subset, common = max(options, key=lambda option: (len(option[0]) == len(terms), _saving(terms, *option)))
    inside = _grouped([_divided(terms[k], common) for k in subset])
    rest = [term for k, term in enumerate(terms) if k not in subset]
    whole = product(_written(common), inside)
    return min(best, _grouped([_term(whole), *rest]) if rest else whole, key=size)


def _shared(terms: list[_Term], subset: tuple[int, ...]) -> list[_Term]:
    """What these terms have in common, with each number that might come out too, if that saves anything."""
    numbers, factors = zip(*(terms[k] for k in subset), strict=True)
    exponents = {base: [powers.get(base, 0) for powers in factors] for base in factors[0]}
    common = {base: min(found, key=abs) for base, found in exponents.items() if min(found) > 0 or max(found) < 0}
    sign = -1 if max(numbers) < 0 else 1
    divisor = sp.Rational(math.gcd(*(n.p for n in numbers)), math.lcm(*(n.q for n in numbers)))
    units = dict.fromkeys(
        (sp.S.One, divisor if divisor.q <= _LARGEST_DENOMINATOR else sp.S.One, min(map(abs, numbers)))
    )
    options = [(sign * unit, common) for unit in units if all((n / unit).is_Integer or unit == 1 for n in numbers)]
    return [option for option in options if _saving(terms, subset, option) > 0]


def _saving(terms: list[_Term], subset: tuple[int, ...], common: _Term) -> float:
    brackets = 0 if len(subset) == len(terms) else _WORTH_A_BRACKET
    saved = sum(_length(terms[k]) - _length(_divided(terms[k], common)) for k in subset)
    return saved + (common[0].p < 0) - (_length(common) if common[1] or abs(common[0]) != 1 else 0) - brackets


def _length(term: _Term) -> float:
    factors = sum(size(base) + (abs(power) != 1) / 2 for base, power in term[1].items())
    return (factors + (size(abs(term[0])) if abs(term[0]) != 1 else 0)) or 1


def _divided(term: _Term, common: _Term) -> _Term:
    powers = {base: term[1].get(base, 0) - common[1].get(base, 0) for base in term[1] | common[1]}
    return term[0] / common[0], {base: power for base, power in powers.items() if power}
