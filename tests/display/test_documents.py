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
from symgeom.display.document import PREAMBLE

FOLDER = ROOT / "derivations"
STALE = "stale: run python derivations/regenerate.py"
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


def compile_latex(source, folder):
    (folder / "page.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "page.tex"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    assert result.returncode == 0, result.stdout[-1500:]
    assert re.findall(r"Overfull \\[hv]box.*|.*multiply.defined.*", result.stdout) == []
    return result.stdout


@needs_latex
@pytest.mark.parametrize(
    "phi",
    [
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
@pytest.mark.parametrize(
    ("phi", "most"), [("gelu", 4), ("max(x, a*x)", 5), ("elu", 7), ("selu", 8), ("hardswish", 9), ("xielu", 11)]
)
def test_an_appendix_is_short(phi, most, tmp_path):
    compile_latex(source := sg.derive(phi).latex(steps=True), tmp_path)
    log = compile_latex(source, tmp_path)
    assert "undefined" not in log and int(re.search(r"\((\d+) pages", log)[1]) <= most
    compile_latex(source.replace("{165mm}", "{140mm}"), tmp_path)


@needs_latex
def test_fragments_share_a_document(tmp_path):
    laws = sg.derive("gelu")
    fragments = [
        laws.latex(steps=True, fragment=True),
        laws.latex(steps=True, fragment=True, notation="poole"),
        laws.latex(fragment=True),
        laws.formula("3*E[phi'(u)^4]/E[phi'(u)^2]^2 - 1").latex(steps=True),
        sg.derive("relu(x - 1)").latex(steps=True, fragment=True),
        sg.derive("relu(x + 1)").latex(steps=True, fragment=True),
    ]
    source = PREAMBLE + "\\begin{document}\n" + "".join(fragments) + "\\end{document}\n"
    compile_latex(source, tmp_path)
    assert "undefined" not in compile_latex(source, tmp_path)


def test_only_the_lemmas_that_are_used_are_stated_and_every_format_has_them():
    page = sg.derive("normal_cdf").chi0.document(steps=True)
    for source in (page.latex(), page.markdown(), page._repr_markdown_(), page.text()):
        assert source.count("Orthant probabilities") == 1 and "Stein" not in source


def test_a_symmetric_half_and_a_long_constant_are_written_once():
    source = sg.derive("selu").latex(steps=True)
    assert source.count("1.6732632423543772848170429916717") == 1
    assert source.count(r"+ (1 \leftrightarrow 2)") >= 3


def test_each_weight_is_named_and_a_half_keeps_its_side():
    assert "[L3] with w = Φ′(u)" in sg.derive("gelu").kernel.document(steps=True).text()
    text = " ".join(sg.derive("elu").kernel.document(steps=True).text().split())
    assert "exp(v)·Θ" not in text and "− q2·E[Θ(−u)·δ(v)]" in text and "− √q2/(2·√(2π))" in text


@needs_latex
def test_a_block_has_an_appendix(tmp_path):
    source = sg.Residual(sg.RMSNorm(), sg.Dense(1.7, 0.08), "reglu", sg.Dense("w")).laws.latex(steps=True)
    compile_latex(source, tmp_path)
    assert "The activation is" in source and source.count("Stein's lemma)") == 1


def test_cases_with_one_derivation_are_not_told_apart():
    assert "If " not in sg.derive("exp(-(x - m)^2/s^2)").chi2.document(steps=True).text()


@needs_latex
def test_a_description_stays_text(tmp_path):
    page = sg.derive("relu").chi0.named("gain", "50% of $x$ & \\input{a} é β\n\n# <b>one</b> &lt;").document(steps=True)
    compile_latex(page.latex(), tmp_path)
    assert r"\textbackslash{}input\{a\} é $\beta$ \#" in page.latex()
    assert r"é β \# \<b\>one\</b\> \&lt;" in page.markdown()


def test_without_a_closed_form_there_are_series():
    text = sg.derive("tanh").chi0.document(steps=True).text()
    assert "E[tanh(u)²]" in text and "q − 2q² + 17q³/3 + O(q⁴)" in text and "1 − √2/√(π·q) + O(1/q)" in text
    assert "K(q, q, c) = 2·arcsin(c)/π + O(1/q)" in sg.derive("tanh").kernel.document(steps=True).text()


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
    assert (FOLDER / "paper_steps.tex").read_text(encoding="utf-8") == script["paper_steps"]().latex(), STALE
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


def test_an_equation_cites_only_those_before_it():
    laws = sg.derive("normal_cdf")
    for page in (laws.document(steps=True, only=["chi0", "psi"]), sg.derive("geglu").document(steps=True)):
        _, *parts = re.split(r"^ +\((\d+)\) ", page.text(), flags=re.M)
        for number, body in zip(parts[::2], parts[1::2], strict=True):
            cited = [int(n) for mark in re.findall(r"  \[(\(.*?)\]", body) for n in re.findall(r"\d+", mark)]
            assert all(n < int(number) for n in cited)
