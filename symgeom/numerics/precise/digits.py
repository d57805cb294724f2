"""A law to so many digits: the precision rises until they are certain."""

import random
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from fractions import Fraction
from functools import cache, partial

import mpmath
from mpmath import MPContext, mpf

from symgeom.arguments import VARIANCES, check_names, coordinates, violations, whole, with_both_variances
from symgeom.errors import AccuracyError, ArgumentError, UndefinedError
from symgeom.mpfunctions import context
from symgeom.numerics.blueprint import Branch, Integrand, Law, trend
from symgeom.numerics.precise.gaussian import mean, pair

MAX_DIGITS = 1000
_FROM_THE_ENDS = ("one_minus_c", "one_plus_c")
_GUARD = 7
# In roundings.
_JITTER = 1000
# At the highest precision, rounding leaves no imaginary part as large as this.
_ROUNDED = 1e-6


class Unresolved(AccuracyError):
    """Nothing is left of its terms at these coordinates. Numbers alone cannot show that it is exactly 0."""

    def __init__(self, message: str, at: Mapping[str, Fraction] | None = None) -> None:
        super().__init__(message)
        self.at = at or {}


class Digits(mpmath.mpf):
    """An mpmath number that prints all of its digits, whatever the global precision."""

    digits = 15

    @classmethod
    def of(cls, value: mpf, digits: int) -> "Digits":
        number = object.__new__(cls)
        number._mpf_, number.digits = mpmath.mpf(value, dps=digits + 5)._mpf_, digits
        return number

    def __reduce__(self) -> tuple[Callable[[mpmath.mpf, int], "Digits"], tuple[tuple[int, ...], int]]:
        return Digits.of, (tuple(map(int, self._mpf_)), self.digits)

    def __str__(self) -> str:
        return mpmath.nstr(self, self.digits)

    def __repr__(self) -> str:
        return f"mpf('{self}')"


class _Jittered:
    """mpmath with every result moved at random within its error. The scatter of a few runs shows what survives."""

    def __init__(self, digits: int, parameters: list[Fraction], given: Iterable[mpf]) -> None:
        self._seen, self.imaginary = list(given), 0
        self._mp, self._digits, self._random = context(digits + 5), digits, random.Random(0)
        self._mean, self._pair = cache(mean), cache(pair)
        self._bound = cache(lambda make: lambda mp: make(mp, *(exact(mp, value) for value in parameters)))
        self.mpf, self.pi, self.e = self._mp.mpf, self._mp.pi, self._mp.e

    def __getattr__(self, name: str) -> Callable[..., mpf]:
        def function(*arguments: mpf) -> mpf:
            moved = (
                given if callable(given) else self.shrunk(given) for given in arguments
            )  # A root takes a function.
            value = self.real(getattr(self._mp, name)(*moved))
            size = self._mp.Phi(max(arguments[:2])) if name == "Phi2" else abs(value)
            return self._moved(value, size * self._mp.eps * _JITTER)

        return function

    def real(self, value: mpf) -> mpf:
        """An imaginary part counts as an error. If rounding made it, more digits make it small."""
        if imaginary := abs(self._mp.im(value)):
            self.imaginary = max(self.imaginary, imaginary)
            return self._moved(self._mp.re(value), imaginary)
        return self._mp.re(value)

    @property
    def pair_count(self) -> int:
        return self._pair.cache_info().currsize

    def shrunk(self, value: mpf, side: int = 1) -> mpf:
        """A rounded argument. It moves toward 0, so that a correlation stays in range; or away, for the side −1."""
        return value * (1 - side * self._random.uniform(10, _JITTER) * self._mp.eps)

    def _moved(self, value: mpf, error: mpf) -> mpf:
        return self.mpf(value) + self._random.uniform(-1, 1) * error if self._mp.isfinite(value) else value

    def _snapped(self, value: mpf) -> mpf:
        """A quadrature is too costly to repeat at an argument that differs by its jitter alone."""
        value = abs(self.mpf(value))
        nearest = min(self._seen, key=lambda seen: abs(seen - value), default=self._mp.inf)
        if abs(nearest - value) <= value * self._mp.eps * _JITTER * 4:
            return nearest
        self._seen.append(value)
        return value

    def mean(self, make: Callable[..., Integrand], q: mpf) -> mpf:
        return self._moved(*self._mean(self._bound(make), self._snapped(q), self._digits))

    def pair(self, make_f: Callable[..., Integrand], make_g: Callable[..., Integrand], *at: mpf) -> mpf:
        return self._moved(*self._pair(self._bound(make_f), self._bound(make_g), *map(self._snapped, at), self._digits))

    def spread(
        self, make: Callable[..., Integrand], slope: Callable[..., Integrand], q: mpf, one_minus_c: mpf, one_plus_c: mpf
    ) -> mpf:
        if not one_minus_c or (not one_plus_c and self._bound(make)(self._mp).parity > 0):
            return self._mp.zero
        return 2 * (self.pair(make, make, q, q, 0, 2) - self.pair(make, make, q, q, one_minus_c, one_plus_c))


def exact(mp: MPContext, value: Fraction) -> mpf:
    return mp.mpf(value.numerator) / value.denominator


def fraction(value: mpf | float | str | Fraction, name: str) -> Fraction:
    """Text is an exact decimal, and a float is exactly the binary number that it holds."""
    try:
        if hasattr(value, "_mpf_") and not hasattr(value, "denominator"):
            if not mpmath.isfinite(value) or abs(value._mpf_[2]) > 10**5:
                raise ValueError
            return Fraction(*mpmath.libmp.to_rational(value._mpf_))
        if len(str(value).lower().partition("e")[2]) > 5:
            raise ValueError
        return (
            Fraction(str(value)) if isinstance(value, str) or hasattr(value, "denominator") else Fraction(float(value))
        )
    except (TypeError, ValueError, OverflowError, ZeroDivisionError):
        raise ArgumentError(f"{name} must be one finite real number, not {str(value)[:40]!r}") from None


def exact_coordinates(given: Mapping[str, Fraction]) -> dict[str, Fraction]:
    at = coordinates(given, lambda test, yes, no: yes if test else no)
    return {name: Fraction(value) for name, value in at.items()}


def check_digits(digits: object) -> int:
    return whole(digits, "digits", 1, MAX_DIGITS)


def evaluate(law: Law, digits: int = 30, /, **arguments: mpf | float | str | Fraction | None) -> Digits:
    digits = check_digits(digits)
    given = {name: fraction(value, name) for name, value in arguments.items() if value is not None}
    check_names(law.kind, (*law.needs, *law.parameters), given)
    for is_broken, message in violations(given):
        if is_broken:
            raise ArgumentError(message)
    at = exact_coordinates(with_both_variances(law.kind, given))
    try:
        branch = next(b for b in law.branches if b.when is None or _holds(b.when, at, context(2 * digits + 50)))
    except (StopIteration, ZeroDivisionError, TypeError):
        raise UndefinedError(f"{law.name} has no value: the activation is not defined at these parameters") from None
    if branch.refused:
        raise ArgumentError(f"{law.name} is not derived here: {branch.refused}")
    if branch.undefined:
        raise UndefinedError(f"{law.name} has no value here: {branch.undefined}")
    for margin, reason in law.margins:
        with suppress(AccuracyError):  # It cannot be told from 0.
            if evaluate(margin, 1, **margin.own(given)) < 0:
                raise UndefinedError(f"{law.name} has no value: {reason}")
    return Digits.of(branch.infinite * mpmath.inf if branch.infinite else _in_branch(law, branch, at, digits), digits)


def _holds(condition: Callable[..., bool], at: Mapping[str, Fraction], mp: MPContext) -> bool:
    return condition(mp, **{name: exact(mp, value) for name, value in at.items()})


def _in_branch(law: Law, branch: Branch, at: Mapping[str, Fraction], digits: int) -> mpf:
    is_limit = any(at[name] == 0 for name in VARIANCES if name in at)
    # A closed form is cheap, so it may go far before its cancellation is given up on.
    routes = [(branch.closed, 3 * digits + 250)] if branch.closed else []
    ceiling = 2 * digits + 20 if law.signed or law.can_cancel else digits + 200
    routes += [(route, ceiling) for route in branch.integrals]
    failure: AccuracyError = Unresolved(
        f"{law.name} cannot be told from 0 here: its terms cancel to {ceiling} digits", at
    )
    bound = None
    for route, ceiling in routes:
        scatter = partial(_scatter, law, route, at, None if route is branch.closed else ceiling)
        try:
            # A rough quadrature shows how large the integrand is, which the terms of a closed form do not.
            if law.signed and bound is not None and bound <= scatter(12)[1] / 10 ** (2 * digits + 8):
                break
            value, bound = _settled(scatter, digits, _decades_to_an_end(at) * (route is branch.closed), ceiling)
        except ZeroDivisionError:
            continue
        except AccuracyError as error:
            failure = AccuracyError(f"{law.name} cannot be computed to {digits} digits here: {error}")
            continue
        if value is not None:
            return value
        if law.signed and route is not branch.closed:
            break
    if is_limit:
        return _limit(law, branch, at, digits)
    raise failure


def _decades_to_an_end(at: Mapping[str, Fraction]) -> int:
    """With fewer digits than these, c is rounded to ±1."""
    gap = min(at.get(name, 1) for name in _FROM_THE_ENDS) or 1
    return (gap.denominator.bit_length() - gap.numerator.bit_length()) * 3 // 10


def _scatter(
    law: Law, route: Callable[..., mpf], at: Mapping[str, Fraction], last: int | None, working: int
) -> tuple[mpf, mpf]:
    """A value and its error. At the `last` precision to be tried, a large imaginary part is no rounding."""
    mp = context(working + 5)
    given = {name: exact(mp, value) for name, value in at.items()}
    arithmetic = _Jittered(working, [at[name] for name in law.parameters], given.values())
    is_jittered = law.can_cancel or any(route is branch.closed for branch in law.branches)

    def jittered(side: int) -> dict[str, mpf]:
        """To both sides, so that a corner shows; but not past c = ±1."""
        is_inside = all(at.get(name, 1) for name in _FROM_THE_ENDS)
        sides = {name: side if is_inside or name not in ("c", *_FROM_THE_ENDS) else 1 for name in given}
        return {name: arithmetic.shrunk(value, sides[name]) for name, value in given.items()}

    runs = (jittered(side) if is_jittered else given for side in (1, -1, 1, -1))
    first, *others = (mp.mpf(arithmetic.real(route(arithmetic, **run))) for run in runs)
    if working == last and arithmetic.imaginary > _ROUNDED:
        raise UndefinedError(f"{law.name} is not real here: a root, a logarithm or an arc leaves its domain")
    if mp.isnan(first) or (
        mp.isinf(first) and arithmetic.pair_count > 1
    ):  # An infinite term may cancel against another.
        raise ZeroDivisionError
    return first, 0 if mp.isinf(first) else max(abs(first - other) for other in others)


def _settled(scatter: Callable[[int], tuple[mpf, mpf]], digits: int, more: int, ceiling: int) -> tuple[mpf, mpf]:
    """The value, or else None and a bound on its size."""
    mp, working = context(25), min(digits + _GUARD + more, ceiling)
    while True:
        value, error = scatter(working)
        if error <= abs(value) * mp.mpf(10) ** -(digits + 3):
            return value, None
        if working >= ceiling:
            return None, abs(value) + error
        found = int(mp.log10(abs(value) / error)) if abs(value) > 1000 * error else -working // 2
        working = min(ceiling, working + digits + _GUARD - found)


def _limit(law: Law, branch: Branch, at: Mapping[str, Fraction], digits: int) -> mpf:
    """At variance 0: a value that settles is the limit; one that keeps falling is 0, or growing, infinite."""
    mp = context(digits + 5)
    near, nearer = (
        mp.mpf(
            _in_branch(
                law,
                branch,
                {n: v or Fraction(1, 10**power) if n in VARIANCES else v for n, v in at.items()},
                digits + 2,
            )
        )
        for power in (2 * digits + 10, 2 * digits + 30)
    )
    grows, falls, is_settled = trend(near, 0, nearer, 0, mp.mpf(10) ** -(digits + 1))
    if is_settled or near == nearer:
        return nearer
    if grows or falls:
        return mp.sign(nearer) * mp.inf if grows else 0
    raise AccuracyError(f"{law.name} nears its value at variance 0 too slowly to be read off")
