"""Rewrite the generated files of this folder: `python derivations/regenerate.py`."""

import ast
import math
from pathlib import Path

import joblib

import symgeom as sg
from symgeom.activation.reading.catalogue import NAMES
from symgeom.cli.common import emit, progress
from symgeom.display.document import Document
from symgeom.gaussian.language import phi
from symgeom.laws import documents
from symgeom.symbols import x, x1, x2

HERE = Path(__file__).parent


def index() -> str:
    scripts = sorted(set(HERE.glob("*.py")) - {Path(__file__)})
    lines = ["# Derivations", "", "`python derivations/regenerate.py` writes this page and those that it lists.", ""]
    lines += [
        "- [The audit of the paper](paper.md)",
        "- The paper's eq. 18, 42 and 79, step by step: [to read](paper_steps.md), and [in LaTeX](paper_steps.tex)",
        "- [Every closed form, in LaTeX](closed_forms.tex)",
    ]
    lines += ["", "## Scripts", "", "| Script | What it shows |", "|---|---|"]
    lines += [f"| [{s.name}]({s.name}) | {ast.get_docstring(ast.parse(s.read_text('utf-8')))} |" for s in scripts]
    lines += ["", "## Activations", "", "| Activation | Definition | Laws in closed form |", "|---|---|---|"]
    for name, body in zip(NAMES, sg.CATALOGUE.values(), strict=True):
        count, shown = sum(formula.closed_form for formula in sg.derive(name)), body.replace("|", r"\|")
        lines.append(f"| [{name}](activations/{name}.md) | `{shown}` | {count} of 7 |")
    return "\n".join(lines) + "\n"


def closed_forms() -> str:
    page = Document()
    page.heading(1, "The finite closed forms of the catalogue")
    documents.glossary(page, [formula.shown for name in NAMES for formula in sg.derive(name)])
    for name, laws in zip(NAMES, map(sg.derive, NAMES), strict=True):
        if formulas := [formula for formula in laws if formula.closed_form and formula.expr.is_finite is not False]:
            page.heading(1, name)
            page.equation(phi(x1, x2) if laws.activation.is_gated else phi(x), laws.activation.shown)
            for formula in formulas:
                page.equation(formula.symbol, formula.shown)
    return page.latex()


def paper_steps() -> Document:
    laws = sg.derive("normal_cdf")
    titles = {
        "chi0": "Eq. 18: the activity after one layer",
        "chi1": "Eq. 42: the gain of the metric",
        "psi": "Eq. 79: the overlap of two outputs",
    }
    formulas = [laws[name].named(name, title) for name, title in titles.items()]
    page = documents.of_formulas(laws.activation, formulas, steps=True)
    page.heading(2, "In the activity and the overlap of the layer's input")
    for formula in formulas:
        page.equation(formula.symbol, formula.expr.xreplace(formula.definitions))
    page.say(
        "Eq. 18 holds as printed in the arXiv text. Eq. 42 has a factor ",
        sg.symbols.q,
        " too many there, and eq. 79 the wrong denominator and the activity of the wrong layer.",
    )
    return page


def activation_page(name: str) -> str:
    laws, page = sg.derive(name), Document()
    report = sg.verify(laws)
    if not report.passed:
        raise SystemExit(str(report))
    checks, rows = {check.name: check for check in report.checks}, []
    for formula in laws:  # Digits beyond the promise differ between machines.
        promised = report.digits if formula.closed_form else round(-math.log10(formula.plan.tolerance))
        rows.append((formula.name, str(min(promised, checks[formula.name].digits)), checks[formula.name].detail))
    page.heading(2, "Verification")
    page.table(("law", "digits", "method"), *rows)
    return f"{laws.markdown()}\n{page.markdown()}"


if __name__ == "__main__":
    pages = joblib.Parallel(n_jobs=-1, return_as="generator")(map(joblib.delayed(activation_page), NAMES))
    files = {f"activations/{name}.md": page for name, page in zip(NAMES, progress(pages, len(NAMES)), strict=True)}
    files |= {"README.md": index(), "closed_forms.tex": closed_forms(), "paper.md": sg.audit().document().markdown()}
    files |= {"paper_steps.md": paper_steps().markdown(), "paper_steps.tex": paper_steps().latex()}
    (HERE / "activations").mkdir(exist_ok=True)
    for path, content in files.items():
        emit(content, HERE / path)
    for path in (HERE / "activations").iterdir():
        if path.stem not in NAMES:
            path.unlink()
