"""The commands on one layer: derive, eval, expect, series and list."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import click

import symgeom as sg
from symgeom.cli import common
from symgeom.cli.common import LENIENT, Number, activation, describe, output_options, read_laws, show

if TYPE_CHECKING:
    from symgeom.display.document import Document

CODE = ("numpy", "jax", "torch", "mpmath")
_digits = click.option("--digits", type=int, help="So many right digits, in place of float64.")
_values = click.argument("values", nargs=-1, metavar="[NAME=VALUE]...")
_assume = click.option("--assume", metavar="TEXT", help='Derive only this case of the parameters, as in "0 < a < 1".')
_steps = click.option("--steps", is_flag=True, help="Show the derivation.")
_fragment = click.option("--fragment", is_flag=True, help="Omit the LaTeX preamble.")
_notation = click.option("--notation", default="amari", show_default=True, help="The symbols: amari or poole.")


def _entry(formula: "sg.Formula", steps: bool, notation: str) -> dict[str, object]:
    fields: dict[str, object] = {
        "expr": formula.expr,
        "latex": formula.latex(notation=notation),
        "closed_form": formula.closed_form,
        "note": formula.note,
        "definitions": formula.definitions,
    }
    if steps:
        fields["steps"] = [
            {"rule": s.rule, "lhs": s.lhs, "rhs": s.rhs, "condition": s.condition} for s in formula.steps
        ]
    return fields


def _label(formula: "sg.Formula", text: str) -> str:
    return text.strip() if formula.name == "formula" else formula.name


def _show_value(
    formula: "sg.Formula",
    label: str,
    about: dict[str, object],
    page: "Document",
    given: dict[str, str],
    digits: int | None,
    style: str | None,
    output: Path | None,
) -> None:
    at = {name: Number().convert(value, click.Argument([name]), None) for name, value in given.items()}
    value = (
        float(formula(**{n: float(text) for n, text in at.items()})) if digits is None else formula.evalf(digits, **at)
    )
    page.heading(2, f"{label} = {value}" + (f"  ({formula.note})" if abs(value) == math.inf and formula.note else ""))
    show(lambda: page, lambda: about | {"quantity": label, "arguments": given, "value": value}, style, output)


@click.command(context_settings=LENIENT)
@activation
@output_options(*CODE)
@click.option("--formula", "--only", "texts", multiple=True, metavar="TEXT", help="Derive this law or formula alone.")
@_assume
@_steps
@_fragment
@_notation
def derive(
    phi: str,
    settings: list[str],
    style: str | None,
    output: Path | None,
    texts: list[str],
    assume: str | None,
    steps: bool,
    fragment: bool,
    notation: str,
) -> None:
    """Derive the laws of PHI, a name or a formula in x; or a mean such as --formula "E[phi'(u)^4]"."""
    laws = sg.derive(phi, assume).bind(common.assignments(settings))
    chosen = {_label(formula, text): formula for text in texts for formula in [laws.formula(text)]}
    if (target := common.chosen_style(style, output)) in CODE:
        if len(chosen) > 1:
            raise click.UsageError("a module holds the seven laws, or one formula")
        return common.emit(next(iter(chosen.values()), laws).code(target), output)
    chosen = chosen or {formula.name: formula for formula in laws}
    show(
        lambda: laws.document(steps, texts, notation),
        lambda: describe(laws) | {"laws": {name: _entry(f, steps, notation) for name, f in chosen.items()}},
        style,
        output,
        fragment,
    )


@click.command("eval", context_settings=LENIENT)
@activation
@click.argument("quantity")
@_values
@_digits
@output_options()
def evaluate(
    phi: str,
    settings: list[str],
    quantity: str,
    values: list[str],
    digits: int | None,
    style: str | None,
    output: Path | None,
) -> None:
    """Evaluate a law or a formula, as in: eval gelu chi1 weight_var=2 bias_var=0.1 activity=1"""
    from symgeom.activation.reading.reader import parameter_name
    from symgeom.display.document import Document
    from symgeom.laws.documents import title

    laws, given, page = read_laws(phi, settings), common.assignments(values), Document()
    laws = laws.bind({name: given.pop(name) for name in list(given) if parameter_name(name) in laws.parameters})
    page.heading(2, title(laws.activation))
    formula = laws.formula(quantity)
    _show_value(formula, _label(formula, quantity), describe(laws), page, given, digits, style, output)


@click.command(context_settings=LENIENT)
@click.argument("function")
@_values
@output_options(*CODE)
@_digits
@_assume
@_steps
@_fragment
@_notation
def expect(
    function: str,
    values: list[str],
    style: str | None,
    output: Path | None,
    digits: int | None,
    assume: str | None,
    steps: bool,
    fragment: bool,
    notation: str,
) -> None:
    """Give the Gaussian mean of FUNCTION, in u or in u and v: its formula, or with values its number."""
    from symgeom.display.document import Document

    formula, target = sg.expect(function, assume), common.chosen_style(style, output)
    if values or digits is not None:
        if steps or target in CODE:
            raise click.UsageError("values give a number: leave them out for steps or code")
        given = common.assignments(values)
        _show_value(formula, f"E[{function.strip()}]", {}, Document(), given, digits, style, output)
    elif target in CODE:
        common.emit(formula.code(target), output)
    else:
        show(
            lambda: formula.document(steps, notation), lambda: _entry(formula, steps, notation), style, output, fragment
        )


@click.command(context_settings=LENIENT)
@activation
@click.argument("quantity")
@click.option("--in", "variable", default="q", show_default=True, help="q, q1, q2, c or a parameter.")
@click.option("--about", default="0", show_default=True, help="A number, or oo.")
@click.option("--order", default=4, show_default=True)
@_assume
@output_options()
def series(
    phi: str,
    settings: list[str],
    quantity: str,
    variable: str,
    about: str,
    order: int,
    assume: str | None,
    style: str | None,
    output: Path | None,
) -> None:
    """Expand a law or a formula in an asymptotic series."""
    from symgeom.display.document import Document
    from symgeom.laws.documents import title

    laws, page = sg.derive(phi, assume).bind(common.assignments(settings)), Document()
    formula = laws.formula(quantity)
    expansion = formula.series(variable, about, order)
    page.heading(2, title(laws.activation))
    page.say(f"Asymptotic as {variable} tends to {about}; the series need not converge.")
    page.equation(formula.symbol, expansion)
    data = describe(laws) | {"quantity": _label(formula, quantity), "asymptotic_series": expansion}
    show(lambda: page, lambda: data, style, output)


@click.command("list")
@output_options()
def catalogue(style: str | None, output: Path | None) -> None:
    """List the named activations."""
    from symgeom.display.document import Document

    page = Document()
    page.table(("activation", "definition"), *sg.CATALOGUE.items())
    entries = [{"name": head.partition("(")[0], "signature": head, "phi": body} for head, body in sg.CATALOGUE.items()]
    show(lambda: page, lambda: entries, style, output)
