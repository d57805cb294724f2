"""Conditions as they were typed, read into equations and unknowns."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import sympy as sp

from symgeom.activation.reading.parser import parse, sides
from symgeom.activation.reading.reader import Activation, exact_number, parameter_name
from symgeom.activation.reading.spelling import refuse_repeats
from symgeom.arguments import Kind, violations
from symgeom.errors import ArgumentError
from symgeom.gaussian.language import PHI, Applied, Mean, outermost
from symgeom.laws.definitions import coordinate_definitions
from symgeom.laws.laws import Laws
from symgeom.laws.operands import Number
from symgeom.laws.texts import law, read_assumption, read_formula
from symgeom.symbols import ARGUMENTS, activity, bias_var, c, distance, overlap, parameter, q, q1, q2, weight_var

MAX_UNKNOWNS = 12
MAX_CONDITIONS = 24
_VARIANCE = weight_var * activity + bias_var


@dataclass(frozen=True)
class Condition:
    text: str
    left: sp.Expr
    right: sp.Expr

    @property
    def residual(self) -> sp.Expr:
        return self.left - self.right


@dataclass(frozen=True)
class Problem:
    """`known` has the symbols that are no unknowns: numbers, or q and c in terms of the other arguments."""

    laws: Laws
    conditions: tuple[Condition, ...]
    unknowns: tuple[sp.Symbol, ...]
    known: Mapping[sp.Symbol, sp.Expr]
    inequalities: tuple[sp.Rel, ...]

    @property
    def names(self) -> list[str]:
        return [symbol.name for symbol in self.unknowns]

    @property
    def values(self) -> dict[sp.Symbol, sp.Expr]:
        """Every symbol, in terms of the unknowns."""
        return {**{symbol: symbol for symbol in self.unknowns}, **self.known}

    @property
    def activation(self) -> Activation:
        """Only its cases inside the strict inequalities need be derived. A search may step across the others."""
        own = set(self.laws.activation.parameters)
        kept = [rule for rule in self.inequalities if rule.free_symbols <= own and is_strict(rule)]
        return replace(self.laws.activation, assumed=sp.And(*kept))


def read_problem(laws: Laws, texts: str | Iterable[str], given: Mapping[str, Number], assume: str | None) -> Problem:
    refuse_repeats(given)
    numbers = {symbol_for(name): exact_number(value, name) for name, value in given.items() if value is not None}
    for is_broken, message in violations({symbol.name: float(value) for symbol, value in numbers.items()}):
        if is_broken:
            raise ArgumentError(message)
    conditions = _conditions(texts, laws)
    used = set().union(*(side.free_symbols for one in conditions for side in (one.left, one.right))) - {PHI}
    used |= set(laws.activation.parameters)
    if stray := sorted(map(str, numbers.keys() - used - set(ARGUMENTS.values()))):
        raise ArgumentError(f"unknown argument {stray[0]}; the conditions have {', '.join(sorted(map(str, used)))}")
    ties = _ties(used | _implied(conditions, used, set(numbers)), set(numbers))
    if idle := sorted(map(str, numbers.keys() - used - sp.Tuple(*ties, *ties.values()).free_symbols - {q})):
        raise ArgumentError(f"{idle[0]} is given, but no condition depends on it")
    known = numbers | {symbol: value.xreplace(numbers) for symbol, value in ties.items() if symbol not in numbers}
    conditions += [Condition(f"{s} = {value}", s, value) for s, value in ties.items() if s in numbers]
    conditions = [one for one in conditions if one.residual.has(Mean, Applied) or one.residual.xreplace(known) != 0]
    free = sp.Tuple(*used, *(one.residual for one in conditions)).xreplace(known).free_symbols - {PHI}
    unknowns = tuple(sorted(free, key=str))
    _check_counts(len(conditions), [symbol.name for symbol in unknowns])
    bound = laws.bind({symbol: numbers[symbol] for symbol in laws.activation.parameters if symbol in numbers})
    return Problem(bound, tuple(conditions), unknowns, known, _inequalities(assume, bound, unknowns, known))


def symbol_for(name: str) -> sp.Symbol:
    name = parameter_name(str(name))
    return ARGUMENTS.get(name) or parameter(name)


def _conditions(texts: str | Iterable[str], laws: Laws) -> list[Condition]:
    texts = list(texts) if isinstance(texts, Iterable) and not isinstance(texts, str) else [texts]
    if not texts or not all(isinstance(text, str) for text in texts):
        raise ArgumentError('the conditions are texts, such as ["E[phi(u)] = 0", "E[phi(u)^2] = 1"]')
    conditions: list[Condition] = []
    for text in filter(None, (part.strip() for whole in texts for part in _listed(whole))):
        parts = [part.strip() for part in sides(text)]
        if len(parts) < 2 or not all(parts):
            raise ArgumentError(f"a condition has two sides and an =, unlike {text!r}; an inequality goes in `assume`")
        if len(conditions) + len(parts) - 1 > MAX_CONDITIONS:
            raise ArgumentError(f"there may be at most {MAX_CONDITIONS} conditions")
        last = _side(parts[-1], laws)
        conditions += [Condition(f"{part} = {parts[-1]}", _side(part, laws), last) for part in parts[:-1]]
    if not any(one.residual.has(Mean, Applied) for one in conditions):
        raise ArgumentError("no condition has a law or a mean in it; a mean is written as E[phi(u)^2]")
    return conditions


def _listed(text: str) -> Iterator[str]:
    """The text cut at each comma, semicolon or `and` that stands outside all brackets."""
    depth, start = 0, 0
    for match in re.finditer(r"[(\[{)\]}]|(?<!\\)[,;]|\band\b", text):
        depth += (match[0] in "([{") - (match[0] in ")]}")
        if depth == 0 and match[0] not in ")]}":
            yield text[start : match.start()]
            start = match.end()
    yield text[start:]


def _side(text: str, laws: Laws) -> sp.Expr:
    try:
        return read_formula(text, laws.parameters).expr
    except ArgumentError:  # Names without a mean are no formula, but they may be unknowns.
        return parse(text, ARGUMENTS, is_formula=True)


def _implied(conditions: list[Condition], used: set[sp.Symbol], given: set[sp.Symbol]) -> set[sp.Symbol]:
    """Beside an activity, what is missing from ψ is the overlap and from ξ the distance, unless c itself is named."""
    residuals = sp.Tuple(*(one.residual for one in conditions))
    outside = residuals.xreplace({mean: sp.Dummy() for mean in outermost(residuals, Mean)}).free_symbols
    if {q, c} <= used and activity in given | outside and not (given | outside) & {q, c, overlap, distance}:
        return {distance if residuals.has(law("xi").expr) else overlap}
    return set()


def _ties(used: set[sp.Symbol], given: set[sp.Symbol]) -> dict[sp.Symbol, sp.Expr]:
    """The coordinates that follow from other arguments, as they do in a call of a Formula."""
    named, ties = used | given, {}
    is_pair = c in used and c not in given and bool(named & {overlap, distance})
    if q in given:
        has_layer = {weight_var, bias_var, activity} <= named or (is_pair and distance not in named)
    else:
        has_layer = is_pair or activity in named or bias_var in given - used
    if has_layer and used & {q, q1, q2}:
        ties[q] = _VARIANCE
    if is_pair:
        kind = Kind.DISTANCE if distance in named else Kind.OVERLAP
        ties[c] = coordinate_definitions(kind)[c].subs(_VARIANCE, q if q in given else _VARIANCE)
    if is_pair and {overlap, distance} <= named:
        ties[overlap] = 1 - distance / (2 * activity)
    if not given & {q1, q2} and (q in named or q in ties):
        ties |= dict.fromkeys(used & {q1, q2}, q if q in given else ties.get(q, q))
    elif q in used - given and q not in ties:  # Beside a pair, u has the first variance.
        ties[q] = q1
    return ties


def _check_counts(conditions: int, names: list[str]) -> None:
    if not names:
        raise ArgumentError("there is nothing to solve for: every parameter and argument is given")
    if len(names) > MAX_UNKNOWNS:
        raise ArgumentError(f"there may be at most {MAX_UNKNOWNS} unknowns")
    if conditions < len(names):
        raise ArgumentError(
            f"too few conditions: {', '.join(names)} {'are' if names[1:] else 'is'} free, and {conditions} cannot fix "
            f"{len(names)}; add a condition, or give a value as in {names[-1]}=1"
        )


def _inequalities(
    assume: str | None, laws: Laws, unknowns: tuple[sp.Symbol, ...], known: Mapping[sp.Symbol, sp.Expr]
) -> tuple[sp.Rel, ...]:
    """In the unknowns. A correlation of ±1 is left out: at 1, every activation has ψ = c."""
    plain = {parameter(symbol.name): known.get(symbol, symbol) for symbol in (*unknowns, *known)}
    assumed = (read_assumption(assume, plain) & laws.activation.assumed).xreplace(plain)
    ranges = [rule for symbol in unknowns if symbol in (c, overlap) for rule in (symbol > -1, symbol < 1)]
    if (assumed := sp.And(assumed, *ranges)) == sp.false:
        raise ArgumentError(f"the assumption {assume!r} cannot hold at the given values")
    found = sorted(set(sp.And.make_args(assumed)) - {sp.true}, key=str)
    return (*found, *[sp.Ge(bias_var, 0, evaluate=False)] * (bias_var in unknowns))


def is_strict(rule: sp.Rel) -> bool:
    return rule.rel_op in ("<", ">")
