"""The outcome of a verification."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from symgeom.display.document import Displayed, Document

Status = Literal["pass", "fail", "inconclusive", "skipped"]


@dataclass(frozen=True)
class Check:
    """`digits` is the fewest that agreed at any point, up to the number asked for."""

    name: str
    status: Status
    digits: int
    detail: str


# A piece of the work, by which its progress is counted.
Job = Callable[[], Iterable[Check]]


@dataclass(frozen=True)
class Report(Displayed):
    phi: str
    digits: int
    checks: tuple[Check, ...]

    @property
    def passed(self) -> bool:
        """Whether something was checked, and every check that applies passed."""
        return {check.status for check in self.checks} - {"skipped"} == {"pass"}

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
