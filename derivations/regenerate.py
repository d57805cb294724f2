"""Rewrite the generated files of this folder: `python derivations/regenerate.py`."""

import ast
import math
from pathlib import Path

import joblib

import symgeom as sg
from symgeom.activation.reading.catalogue import NAMES
from symgeom.cli.common import emit, progress
from symgeom.display.document import PREAMBLE, Document
from symgeom.display.latex import escaped
from symgeom.laws.documents import notation

HERE = Path(__file__).parent


def index() -> str:
    scripts = sorted(set(HERE.glob("*.py")) - {Path(__file__)})
    lines = ["# Derivations", "", "`python derivations/regenerate.py` writes this page and those that it lists.", ""]
    lines += ["- [The audit of the paper](paper.md)", "- [Every closed form, as a LaTeX table](closed_forms.tex)"]
    lines += ["", "## Scripts", "", "| Script | What it shows |", "|---|---|"]
    lines += [f"| [{s.name}]({s.name}) | {ast.get_docstring(ast.parse(s.read_text('utf-8')))} |" for s in scripts]
    lines += ["", "## Activations", "", "| Activation | Definition | Laws in closed form |", "|---|---|---|"]
    for name, body in zip(NAMES, sg.CATALOGUE.values(), strict=True):
        count, shown = sum(formula.closed_form for formula in sg.derive(name)), body.replace("|", r"\|")
        lines.append(f"| [{name}](activations/{name}.md) | `{shown}` | {count} of 7 |")
    return "\n".join(lines) + "\n"


def closed_forms() -> str:
    rows = []
    for name in NAMES:
        if formulas := [
            formula for formula in sg.derive(name) if formula.closed_form and formula.expr.is_finite is not False
        ]:
            rows.append(rf"\hline \textbf{{{escaped(name)}}} \\*[1ex]")
            rows += [
                rf"\raisebox{{\depth}}{{$\displaystyle {formula.latex()}$}} \\ \noalign{{\medskip}}"
                for formula in formulas
            ]
    page = Document()
    page.heading(1, "The finite closed forms of the catalogue")
    notation(page, [formula.shown for name in NAMES for formula in sg.derive(name)])
    table = "\\begin{longtable}{l}\n" + "\n".join(rows) + "\n\\hline\n\\end{longtable}\n"
    body = f"{page.latex(fragment=True)}\n{table}"
    return f"{PREAMBLE}\\usepackage{{longtable}}\n\\begin{{document}}\n{body}\\end{{document}}\n"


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
    (HERE / "activations").mkdir(exist_ok=True)
    for path, content in files.items():
        emit(content, HERE / path)
    for path in (HERE / "activations").iterdir():
        if path.stem not in NAMES:
            path.unlink()
