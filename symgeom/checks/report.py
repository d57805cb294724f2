"""The outcome of a verification."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from symgeom.display.document import Displayed, Document

Status = Literal["pass", "fail", "inconclusive", "skipped"]


@dataclass(frozen=True)
class Check:
    """`digits` is the fewest that agreed at any point, up to the number asked for."""

    name: str
    status: Status
    digits: int
    detail: str


@dataclass(frozen=True)
class Report(Displayed):
    phi: str
    digits: int
    checks: tuple[Check, ...]

    @property
    def passed(self) -> bool:
        return all(check.status in ("pass", "skipped") for check in self.checks)

    def document(self) -> Document:
        page = Document()
        page.heading(2, f"Verification of {self.phi}")
        rows = [
            (c.name, c.status, str(c.digits) if c.status in ("pass", "fail") else "", c.detail) for c in self.checks
        ]
        page.table(("check", "status", "digits", "detail"), *rows)
        failed = any(check.status == "fail" for check in self.checks)
        page.say("Passed." if self.passed else "FAILED." if failed else "INCONCLUSIVE.")
        return page


def agreeing_digits(difference: Any, scale: Any, most: int) -> int:
    if not difference:
        return most
    ratio = abs(difference) / abs(scale) if scale else math.inf
    return next((digits for digits in range(most, 0, -1) if ratio * 10**digits <= 1), 0)
