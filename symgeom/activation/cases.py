"""Run a derivation once for each sign and order of the parameters that it turns out to depend on."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import sympy as sp

from symgeom.activation.limits import MAX_CASES, past_limit
from symgeom.errors import ReadingError, SymgeomError, UndefinedError

T = TypeVar("T")


class NeedsValues(SymgeomError):
    """The shape of the activation depends on its parameters in a way that has no formula."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} with symbolic parameters: fix them first, with .bind({{...}}) or --set")


class _Undecided(Exception):
    def __init__(self, factor: sp.Expr) -> None:
        self.factor = factor


@dataclass(frozen=True)
class Case:
    """What is assumed about the parameters: the signs of some factors, and values forced by equalities."""

    signs: dict[sp.Expr, int] = field(default_factory=dict)
    values: dict[sp.Symbol, sp.Expr] = field(default_factory=dict)

    @property
    def condition(self) -> sp.Basic:
        relations = {1: sp.Gt, 0: sp.Eq, -1: sp.Lt}
        conditions = [relations[sign](*_sides(factor)) for factor, sign in self.signs.items()]
        return sp.And(*conditions, *(sp.Eq(symbol, value) for symbol, value in self.values.items()))

    def sign(self, expr: sp.Expr) -> int:
        """−1, 0 or 1. Where this case does not decide, `explore` splits it and starts again."""
        if expr.is_number:
            return number_sign(expr)
        product = 1
        for side in sp.fraction(sp.together(expr)):
            for part in sp.Mul.make_args(sp.factor(side)):
                base, power = part.args if part.is_Pow and part.exp.is_Integer else (part, 1)
                product *= self._factor_sign(base) ** abs(int(power))
        return product

    def meets(self, condition: sp.Basic) -> bool:
        """For inequalities that are joined by `and`."""
        relations = sp.And.make_args(condition.xreplace(self.values))
        return all(r.func(self.sign(r.lhs - r.rhs), 0) if r.is_Relational else r for r in relations)

    def _factor_sign(self, factor: sp.Expr) -> int:
        if factor.is_number:
            return number_sign(factor)
        if factor.is_positive or factor.is_negative:
            return 1 if factor.is_positive else -1
        if factor.could_extract_minus_sign() and not (-factor).could_extract_minus_sign():
            return -self._factor_sign(-factor)
        if factor in self.signs:
            return self.signs[factor]
        possible = [sign for sign in (1, -1, 0) if Case(self.signs | {factor: sign})._is_possible()]
        if len(possible) == 1:
            return possible[0]
        raise _Undecided(factor)

    def _is_possible(self) -> bool:
        """False only for a contradiction in one parameter. A missed one makes a case that no value reaches."""
        allowed: dict[sp.Symbol, sp.Set] = {}
        for factor, sign in self.signs.items():
            if factor.is_number and number_sign(factor) != sign:
                return False
            poly = factor.as_poly(*factor.free_symbols) if len(factor.free_symbols) == 1 else None
            if poly is not None and poly.domain.is_Numerical:
                spans = sp.Union(*sp.solve_poly_inequality(poly, {1: ">", 0: "==", -1: "<"}[sign]))
                allowed[poly.gen] = allowed.get(poly.gen, sp.S.Reals) & spans
        return not any(span.is_empty for span in allowed.values())

    def split(self, factor: sp.Expr) -> Iterator["Case"]:
        cases = [Case(self.signs | {factor: sign}, self.values) for sign in (1, -1)] + self._where_zero(factor)
        return (case for case in cases if case._is_possible())

    def _where_zero(self, factor: sp.Expr) -> list["Case"]:
        for symbol in sorted(factor.free_symbols, key=str):
            poly = factor.as_poly(symbol)
            if poly is not None and poly.degree() == 1 and poly.LC().is_number:
                return self._with_value(symbol, -poly.TC() / poly.LC())
            if poly is not None and poly.domain.is_Numerical:
                return [case for root in poly.sqf_part().real_roots() for case in self._with_value(symbol, root)]
        return [Case(self.signs | {factor: 0}, self.values)]

    def _with_value(self, symbol: sp.Symbol, value: sp.Expr) -> list["Case"]:
        signs: dict[sp.Expr, int] = {}
        for factor, sign in self.signs.items():
            factor = sp.expand(factor.subs(symbol, value))
            if factor.has(sp.nan, sp.zoo, sp.I, sp.oo, -sp.oo, sp.AccumBounds):  # The activation has no value here.
                return []
            if factor.could_extract_minus_sign():
                factor, sign = -factor, -sign
            if signs.setdefault(factor, sign) != sign or (factor.is_number and number_sign(factor) != sign):
                return []
        values = {other: known.subs(symbol, value) for other, known in self.values.items()} | {symbol: value}
        return [Case({factor: sign for factor, sign in signs.items() if not factor.is_number}, values)]


@dataclass(frozen=True)
class Outcome(Generic[T]):
    case: Case
    result: T


def explore(expr: sp.Expr, derive: Callable[[sp.Expr, Case], T], assumed: sp.Basic = sp.true) -> list[Outcome[T]]:
    """`derive(expr, case)` for every case that meets the assumption, and in which the activation is defined."""
    outcomes: list[Outcome[T]] = []
    errors: list[ReadingError] = []
    pending = [Case()]
    while pending:
        if len(outcomes) + len(errors) + len(pending) > MAX_CASES:
            raise past_limit(f"the parameters make more than {MAX_CASES} cases; fix some of them")
        case = pending.pop(0)
        try:
            if not case.meets(assumed):
                continue
            special = expr.xreplace(case.values)
            if special.has(sp.nan, sp.zoo, sp.I) or any(
                p.is_number and p.is_real is False for p in special.atoms(sp.Function, sp.Pow)
            ):
                raise ReadingError("the formula has a constant that is not real and finite")
            outcomes.append(Outcome(case, derive(special, case)))
        except _Undecided as undecided:
            pending.extend(case.split(undecided.factor))
        except ReadingError as error:
            errors.append(error)
        except SymgeomError:
            raise
        except (TypeError, ValueError, NotImplementedError, RecursionError, sp.PoleError) as error:
            # These are the ways in which SymPy gives up on a comparison or a limit.
            raise UndefinedError(f"the activation could not be analysed ({str(error).strip()[:80]})") from error
    if not outcomes:
        raise errors[0] if errors else ReadingError(f"no values meet the assumption {assumed}")
    return outcomes


def sample_values(
    condition: sp.Basic, parameters: tuple[sp.Symbol, ...], skip: int = 0
) -> dict[sp.Symbol, sp.Expr] | None:
    """Unremarkable values of the parameters that meet a condition. Its other symbols count as small."""
    condition = condition.xreplace(dict.fromkeys(condition.free_symbols - set(parameters), sp.Rational(1, 100)))
    forced = {e.lhs: e.rhs for e in sp.And.make_args(condition) if isinstance(e, sp.Eq) and e.lhs in parameters}
    rng = random.Random(0)
    for attempt in range(400):
        values = {
            p: sp.Rational(rng.randint(3, 24) * (rng.choice((-1, 1)) if attempt > 20 else 1), 10) for p in parameters
        }
        values = {
            p: value * (sp.Rational(10) ** rng.randint(-2, 2) if attempt > 200 else 1) for p, value in values.items()
        }
        values |= {p: value.xreplace(values) for p, value in forced.items()}
        if (
            all(value.is_Rational for value in values.values())
            and condition.xreplace(values) == sp.true
            and (skip := skip - 1) < 0
        ):
            return values
    return None


def number_sign(number: sp.Expr) -> int:
    """A constant that cancels to 250 digits is zero: the size limits keep other constants far above that."""
    if number.is_Number:
        return int(sp.sign(number))
    atoms = {atom: atom.evalf(320) for atom in number.atoms(sp.NumberSymbol) | set(_opaque_numbers(number))}
    fine = number.xreplace(atoms).evalf(320)
    # Rounding alone would leave a root unmoved that lies within 1e-320 of a short number.
    order = enumerate(sorted(atoms, key=sp.default_sort_key), start=1)
    coarse = number.xreplace({atom: atoms[atom] * (1 + sp.Rational(k * k, 10**250)) for k, atom in order}).evalf(250)
    if not (fine.is_Number and coarse.is_Number and fine.is_finite):
        raise ReadingError(f"the constant {number} is not a real number")
    return int(sp.sign(fine)) if fine.is_comparable and abs(fine - coarse) < abs(fine) / 1000 else 0


def _opaque_numbers(number: sp.Expr) -> Iterator[sp.Expr]:
    """The innermost irrational parts."""
    if (number.is_Function or number.is_Pow) and all(argument.is_Number for argument in number.args):
        yield number
    elif number.is_Function or number.is_Pow or number.is_Add or number.is_Mul:
        for argument in number.args:
            yield from _opaque_numbers(argument)
    elif not number.is_Number:
        yield number


def _sides(factor: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """a − 1 as (a, 1), so that its condition reads a > 1."""
    terms = sp.Add.make_args(factor)
    left = sp.Add(*(term for term in terms if not term.is_number and not term.could_extract_minus_sign()))
    scale, left_rest = left.as_coeff_Mul()
    return (left_rest, (left - factor) / scale) if left != 0 else (factor, sp.S.Zero)
