"""The commands that give a verdict: verify and paper."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

import symgeom as sg
from symgeom.cli import common
from symgeom.cli.common import LENIENT, activation, describe, output_options, show

if TYPE_CHECKING:
    from symgeom.checks.audit import Finding


@click.command(context_settings=LENIENT)
@activation
@click.argument("quantities", nargs=-1, metavar="[FORMULA]...")
@click.option("--formula", "--only", "texts", multiple=True, metavar="TEXT", help="The same as a FORMULA.")
@click.option("--claim", "claims", multiple=True, metavar="'FORMULA = YOURS'", help="Check this, not the laws.")
@click.option("--steps", is_flag=True, help="Check every step of the derivation too.")
@click.option("--assume", metavar="TEXT", help='Check only this case of the parameters, as in "0 < a < 1".')
@click.option("--digits", default=30, show_default=True)
@common.variances(required=False)
@output_options()
def verify(
    phi: str,
    settings: list[str],
    quantities: list[str],
    texts: list[str],
    claims: list[str],
    steps: bool,
    assume: str | None,
    digits: int,
    weight_var: str | None,
    bias_var: str | None,
    style: str | None,
    output: Path | None,
) -> None:
    """Check the laws of PHI against independent quadrature; or only each FORMULA, such as chi1 or "E[phi'(u)^4]"."""
    laws = sg.derive(phi, assume).bind(common.assignments(settings))
    formulas, claimed = [laws.formula(text) for text in (*quantities, *texts)], _claims(claims)
    run = partial(sg.verify, digits=digits, weight_var=weight_var, bias_var=bias_var, progress=common.progress)
    reports = [run(formula, steps=steps) for formula in formulas]
    reports += [run(laws, claims=claimed, steps=steps and not formulas)] if claimed or not formulas else []
    report = replace(reports[0], checks=tuple(check for report in reports for check in report.checks))
    show(
        report.document,
        lambda: describe(laws) | {"passed": report.passed, "digits": digits, "checks": report.checks},
        style,
        output,
    )
    raise SystemExit(0 if report.passed else 1)


def _claims(texts: Iterable[str]) -> dict[str, str]:
    from symgeom.checks.claim_text import equation

    claims: dict[str, str] = {}
    for text in texts:
        key, claim = equation(text) or ("", "")
        if not (key and claim.strip()):
            raise click.UsageError(f"expected FORMULA = YOURS, not {text!r}")
        if claims.setdefault(key, claim) != claim:
            raise click.UsageError(f"{key} is given twice")
    return claims


@click.command()
@output_options()
def paper(style: str | None, output: Path | None) -> None:
    """Try the paper's equations against quadrature and real networks."""
    audit = sg.audit(common.progress)

    def entry(finding: "Finding") -> dict[str, object]:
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
