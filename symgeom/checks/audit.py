"""The paper's equations on trial: each verdict is computed from the evidence."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from symgeom.checks.paper import Statement, Trial, statements
from symgeom.display.document import Displayed, Document


@dataclass(frozen=True)
class Finding:
    statement: Statement
    trial: Trial
    printed_passes: bool
    derived_passes: bool
    verdict: str

    @property
    def values(self) -> tuple[str, str, str]:
        """Printed, derived and evidence."""
        trial, evidence = self.trial, self.trial.evidence
        is_exact = evidence.method == "quadrature"
        printed, derived, found = (
            f"{float(v):.{10 if is_exact else 5}g}" for v in (trial.printed, trial.derived, evidence.value)
        )
        return "> " * trial.is_bound + printed, derived, found if is_exact else f"{found} ± {evidence.error:.1g}"


@dataclass(frozen=True)
class Audit(Displayed):
    findings: tuple[Finding, ...]

    @property
    def passed(self) -> bool:
        """Whether every derived form agrees with its evidence."""
        return all(finding.derived_passes for finding in self.findings)

    def document(self) -> Document:
        page = Document()
        page.heading(1, "An audit of Amari, Karakida and Oizumi, arXiv:1808.07169")
        page.say(
            "The equations are as printed in the arXiv text, for the paper's activation, the normal CDF. Each is set "
            "beside the form that we derive, and both are tried against quadrature or real random networks (± is a "
            "standard error). An equation that holds under an unstated assumption is tried under it too."
        )
        rows = [(f.statement.equations, *f.values, f.verdict) for f in self.findings]
        page.table(("eq.", "printed", "derived", "evidence", "verdict"), *rows)
        page.say("Every derived form agrees with its evidence." if self.passed else "SOME DERIVED FORM FAILS.")
        for finding in self.findings:
            statement, (printed, derived, found) = finding.statement, finding.values
            page.heading(2, f"Eq. {statement.equations}, {statement.subject}: {finding.verdict}")
            for label, equation, value, passes in (
                ("As printed", statement.printed, printed, finding.printed_passes),
                ("As derived", statement.derived, derived, finding.derived_passes),
            ):
                page.say(f"{label}, giving {value} ({'pass' if passes else 'fail'}):")
                page.equation(*equation)
            page.say(f"At {statement.setting}, {finding.trial.evidence.method} gives {found}.")
        return page


def _passes(trial: Trial) -> tuple[bool, bool]:
    evidence = trial.evidence
    printed = evidence.value - evidence.tolerance > trial.printed if trial.is_bound else evidence.admits(trial.printed)
    return bool(printed), evidence.admits(trial.derived)


def judge(statement: Statement) -> Finding:
    trial = statement.trial()
    printed, derived = _passes(trial)
    if not derived:
        verdict = "unresolved"
    elif printed:
        verdict = "holds"
    elif statement.assumed is None:
        verdict = statement.fault
    else:
        assumption, restricted = statement.assumed
        verdict = f"holds only {assumption}" if all(_passes(restricted())) else "fails"
    return Finding(statement, trial, printed, derived, verdict)


def audit(progress: Callable[..., Iterable[Statement]] | None = None) -> Audit:
    """Try the paper's equations against quadrature and real networks. `progress` wraps them, as `tqdm` does.

    The result has `.passed`, and `.findings`, each with a `.statement`, its `.trial` and a `.verdict`.

    >>> [finding.statement.equations for finding in sg.audit().findings if finding.verdict == "misprint"][:2]
    ['42', '79']
    """
    listed = statements()
    return Audit(tuple(map(judge, listed if progress is None else progress(listed, total=len(listed)))))
