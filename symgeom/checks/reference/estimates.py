"""Numbers with their errors, and rules that are exact for polynomials."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import TypeAlias

import mpmath

Number: TypeAlias = mpmath.mpf | mpmath.mpc


@dataclass(frozen=True)
class Estimate:
    """An mpmath number, and a bound on its error."""

    value: Number
    error: mpmath.mpf = mpmath.mp.zero

    @classmethod
    def rounded(cls, value: Number, error: mpmath.mpf = mpmath.mp.zero) -> "Estimate":
        return cls(value, error + 4 * abs(value) * value.context.eps) if mpmath.isfinite(value) else cls(value)

    @property
    def is_zero(self) -> bool:
        return not (self.value or self.error)

    def has_digits(self, digits: int) -> bool:
        return bool(self.error * 10**digits <= abs(self.value))

    def __mul__(self, other: "Estimate") -> "Estimate":
        if self.is_zero or other.is_zero:
            return self if self.is_zero else other
        error = abs(self.value) * other.error + (abs(other.value) + other.error) * self.error
        return Estimate.rounded(self.value * other.value, error)


def total(mp: mpmath.MPContext, terms: Iterable[Estimate]) -> Estimate:
    terms = list(terms)
    return Estimate.rounded(mp.fsum(term.value for term in terms), mp.fsum(term.error for term in terms))


def weighted(mp: mpmath.MPContext, weights: Iterable[Fraction], terms: Iterable[Estimate]) -> Estimate:
    return total(mp, (Estimate.rounded(mp.convert(w)) * term for w, term in zip(weights, terms, strict=True)))


def propagated(function: Callable[..., Estimate], arguments: Sequence[Estimate]) -> Estimate:
    """A function of uncertain numbers. Each is moved in turn, toward 0, which keeps a correlation in its range."""
    values = [argument.value for argument in arguments]
    found = function(*values)
    error = found.error
    for k, argument in enumerate(arguments):
        if argument.error:
            moved = argument.value + (argument.error if argument.value.real <= 0 else -argument.error)
            other = function(*values[:k], moved, *values[k + 1 :]).value
            error += 0 if other == found.value else 2 * abs(other - found.value)
    return Estimate(found.value, error)


@lru_cache(maxsize=256)
def weights_for(nodes: tuple[int, ...], moments: tuple[Fraction | int, ...]) -> list[Fraction]:
    """The weights with Σ weight·node^j = moments[j]: each is the same sum over a Lagrange polynomial's coefficients."""
    whole = [1]
    for node in nodes:
        whole = [lower - node * own for lower, own in zip([0, *whole], [*whole, 0], strict=True)]
    weights = []
    for node in nodes:
        coefficient, applied = 0, Fraction(0)
        for higher, moment in zip(whole[:0:-1], moments[::-1], strict=True):
            coefficient = higher + node * coefficient
            applied += coefficient * moment
        weights.append(applied / math.prod(node - other for other in nodes if other != node))
    return weights
