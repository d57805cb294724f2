"""The commands that give a verdict: verify and paper."""

from pathlib import Path
from typing import Any

import click

import symgeom as sg
from symgeom.cli import common
from symgeom.cli.common import LENIENT, activation, describe, output_options, read_laws, show


@click.command(context_settings=LENIENT)
@activation
@click.option("--digits", default=30, show_default=True)
@click.option(
    "--claim", "claims", multiple=True, metavar="'LAW = FORMULA'", help="Check this formula, and nothing else."
)
@common.variances(required=False)
@output_options()
def verify(
    phi: str,
    settings: list[str],
    digits: int,
    claims: list[str],
    style: str | None,
    output: Path | None,
    **variances: Any,
) -> None:
    """Check the laws of PHI against independent quadrature."""
    laws = read_laws(phi, settings)
    report = sg.verify(laws, digits, claims=common.assignments(claims), progress=common.progress, **variances)
    show(
        report.document,
        lambda: describe(laws) | {"passed": report.passed, "digits": digits, "checks": report.checks},
        style,
        output,
    )
    raise SystemExit(0 if report.passed else 1)


@click.command()
@output_options()
def paper(style: str | None, output: Path | None) -> None:
    """Try the paper's equations against quadrature and real networks."""
    audit = sg.audit(common.progress)

    def entry(finding: Any) -> dict[str, Any]:
        statement, trial = finding.statement, finding.trial
        forms = {
            name: {
                "formula": "{} = {}".format(*getattr(statement, name)),
                "value": float(getattr(trial, name)),
                "passes": passes,
            }
            for name, passes in (("printed", finding.printed_passes), ("derived", finding.derived_passes))
        }
        evidence = {
            "method": trial.evidence.method,
            "value": float(trial.evidence.value),
            "error": float(trial.evidence.error),
        }
        return {
            "equations": statement.equations,
            "verdict": finding.verdict,
            "setting": statement.setting,
            **forms,
            "evidence": evidence,
        }

    show(
        audit.document,
        lambda: (
            describe(sg.derive("normal_cdf")) | {"passed": audit.passed, "findings": list(map(entry, audit.findings))}
        ),
        style,
        output,
    )
    raise SystemExit(0 if audit.passed else 1)
