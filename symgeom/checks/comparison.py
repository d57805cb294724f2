"""Two values at many points, and the verdict that follows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import mpmath

from symgeom.checks.points import Site, extent
from symgeom.checks.reference.estimates import Estimate, Number
from symgeom.checks.reference.values import GUARD
from symgeom.checks.report import Check, Status
from symgeom.errors import AccuracyError, ArgumentError, ReadingError, UndefinedError
from symgeom.mpfunctions import context


@dataclass(frozen=True)
class Pair:
    """A value that was found, the one expected, and the size against which their difference counts."""

    found: Number
    expected: Number
    scale: Number

    @classmethod
    def of(cls, found: Number, expected: Estimate, digits: int) -> "Pair":
        """Where the expected value vanishes, only its terms have a size."""
        scale = expected.value if expected.has_digits(digits + 1) else expected.error * 10 ** (digits + GUARD)
        return cls(found, expected.value, scale)

    def agreeing(self, most: int) -> int:
        if not (mpmath.isfinite(self.found) and mpmath.isfinite(self.expected)):
            return most * bool(self.found == self.expected)
        gap = abs(context(most + 10).convert(self.expected) - self.found)
        return next((digits for digits in range(most, 0, -1) if gap * 10**digits <= abs(self.scale)), 0)

    def shown(self, most: int) -> tuple[str, str]:
        """With enough digits to tell them apart."""
        count = max(10, self.agreeing(most) + 3)
        found, expected = (mpmath.nstr(context(most + 10).convert(n), count) for n in (self.found, self.expected))
        return found.replace("nan", "not a real number"), expected


Trial = Callable[[Site], Pair]


class Comparison:
    """It must reach `digits` everywhere, and counts up to `most`. The first point that does not is the verdict."""

    def __init__(self, name: str, digits: int, most: int | None = None, wording: str = "{} against {} at {}") -> None:
        self._name, self._digits, self._most, self._wording = name, digits, most or digits, wording
        self._fewest, self._out_of_reach = self._most, 0
        self._no_value: list[str] = []
        self._looked: dict[str, list[Site]] = {}
        self.verdict: Check | None = None

    def run(self, method: str, trial: Trial, needed: Iterable[Site], optional: Iterable[Site] = ()) -> None:
        """A point without a value is left out. So is an optional one that cannot be computed. Both are counted."""
        compared = self._looked.setdefault(method, [])
        for is_needed, site in [*((True, site) for site in needed), *((False, site) for site in optional)]:
            if self.verdict:
                return
            try:
                pair = trial(site)
            except Undecided as error:
                self.verdict = Check(self._name, "inconclusive", 0, f"at {site}: {error}")
            except AccuracyError as error:
                self.verdict = Check(self._name, "inconclusive", 0, f"at {site}: {error}") if is_needed else None
                self._out_of_reach += 1
            except (UndefinedError, ArgumentError, ReadingError) as error:
                self._no_value.append(str(error))
            else:
                compared.append(site)
                self._fewest = min(self._fewest, pair.agreeing(self._most))
                if self._fewest < self._digits:
                    detail = self._wording.format(*pair.shown(self._most), site)
                    self.verdict = Check(self._name, "fail", self._fewest, detail)

    def check(self, if_nothing: Status = "skipped") -> Check:
        """Nothing compared is no pass."""
        if self.verdict:
            return self.verdict
        if not next(iter(self._looked.values())):  # The first method is the independent one.
            status = "inconclusive" if self._out_of_reach else if_nothing
            reason = self._no_value[0] if self._no_value else "no point is within reach"
            return Check(self._name, status, 0, f"nothing was compared: {reason}")
        methods = ", ".join(
            f"{how} at {len(sites)} point{'s' * (len(sites) > 1)}" for how, sites in self._looked.items() if sites
        )
        counts = {"out of reach": self._out_of_reach, "without a value": len(self._no_value)}
        left_out = "".join(f"; {count} more {why}" for why, count in counts.items() if count)
        where = extent([site for sites in self._looked.values() for site in sites])
        return Check(self._name, "pass", self._fewest, f"{methods}{where and ': '}{where}{left_out}")


class Undecided(Exception):
    """There is a sign of an error here, which cannot be settled."""
