"""LaTeX, Markdown and the `derivations/` folder."""

import re
import runpy
import shutil
import subprocess

import pytest
import sympy as sp
from support import ROOT

import symgeom as sg
from symgeom.activation.reading.catalogue import NAMES

FOLDER = ROOT / "derivations"
STALE = "stale: run python derivations/regenerate.py"
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


def compile_latex(source, folder):
    (folder / "page.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "page.tex"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    assert result.returncode == 0, result.stdout[-1500:]
    assert re.findall(r"Overfull \\[hv]box.*", result.stdout) == []


@needs_latex
@pytest.mark.parametrize(
    "phi",
    [
        "hardswish",
        "selu",
        "mish",
        "softsign",
        "snake",
        "gelu(x - 1)",
        "max(x, my_long_name_*x) + alpha_p",
        "exp(x^2)",
        sp.Function("f%$")(sp.Symbol("x")),
    ],
    ids=str,
)
def test_a_derivation_compiles_and_fits_the_page(phi, tmp_path):
    compile_latex(sg.derive(phi).latex(steps=True), tmp_path)


@needs_latex
def test_the_table_and_the_recursions_compile(tmp_path):
    compile_latex((FOLDER / "closed_forms.tex").read_text(encoding="utf-8"), tmp_path)
    compile_latex(sg.recursions().latex(fragment=False), tmp_path)


def test_latex_uses_the_papers_symbols():
    assert sg.derive("normal_cdf").chi1.latex() == r"\chi_{1} = \frac{\sigma^{2}}{2\,\pi\,\sqrt{1 + 2\,\sigma_A^{2}}}"
    assert "documentclass" not in sg.derive("relu").latex(fragment=True)


def test_notebook_displays():
    laws = sg.derive("relu")
    assert laws.chi0._repr_latex_().startswith("$") and "$$" in laws._repr_markdown_()
    assert "| activity |" in sg.MeanField(laws, 1, 0.1).fixed_point()._repr_markdown_()


def test_the_generated_files_are_current():
    script = runpy.run_path(str(FOLDER / "regenerate.py"))
    assert (FOLDER / "README.md").read_text(encoding="utf-8") == script["index"](), STALE
    assert (FOLDER / "closed_forms.tex").read_text(encoding="utf-8") == script["closed_forms"](), STALE
    assert {path.stem for path in (FOLDER / "activations").iterdir()} == set(NAMES), STALE
    for name in NAMES:
        assert (
            (FOLDER / "activations" / f"{name}.md").read_text(encoding="utf-8").startswith(sg.derive(name).markdown())
        ), STALE


@pytest.mark.parametrize("script", sorted(path.name for path in FOLDER.glob("*.py") if path.stem != "regenerate"))
def test_the_scripts_run_and_check_themselves(script, capsys):
    runpy.run_path(str(FOLDER / script))
    assert "Passed." in capsys.readouterr().out


def test_the_audit(tmp_path):
    audit = sg.audit()
    verdicts = {finding.statement.equations: finding.verdict for finding in audit.findings}
    assert audit.passed and len(verdicts) == 17
    assert {name for name, verdict in verdicts.items() if verdict == "holds"} == {"18", "82"}
    assert {name for name, verdict in verdicts.items() if verdict == "misprint"} == {
        "42",
        "79",
        "39, 40",
        "56, 59",
        "60",
        "63",
    }
    assert {name for name, verdict in verdicts.items() if verdict == "fails"} == {"after 59", "87, 88"}
    assert audit.findings[1].values[:2] == ("0.4361865049", "0.3355280807")
    stored, current = (
        re.findall(r"```math.*?```|^## .*?$", page, re.S | re.M)
        for page in ((FOLDER / "paper.md").read_text("utf-8"), audit.document().markdown())
    )
    assert stored == current, STALE
    if shutil.which("pdflatex"):
        compile_latex(audit.document().latex(), tmp_path)
