"""The commands on one layer: derive, eval, series and list."""

from pathlib import Path
from typing import Any

import click

import symgeom as sg
from symgeom.cli import common
from symgeom.cli.common import LENIENT, Number, activation, describe, output_options, read_laws, show

CODE = ("numpy", "jax", "torch", "mpmath")
_digits = click.option("--digits", type=int, help="So many right digits, in place of float64.")


@click.command(context_settings=LENIENT)
@activation
@output_options(*CODE)
@click.option("--steps", is_flag=True, help="Show the derivation.")
@click.option("--fragment", is_flag=True, help="Omit the LaTeX preamble.")
@click.option("--only", multiple=True, metavar="QUANTITY", help="Show this law alone.")
@click.option("--notation", default="amari", metavar="NAME", help="The symbols: amari or poole.  [default: amari]")
def derive(
    phi: str,
    settings: list[str],
    style: str | None,
    output: Path | None,
    steps: bool,
    fragment: bool,
    only: list[str],
    notation: str,
) -> None:
    """Derive the laws of PHI, a name or a formula in x."""
    laws = read_laws(phi, settings)
    if (target := common.chosen_style(style, output)) in CODE:
        return common.emit(laws.code(target), output)

    def entry(formula: "sg.Formula") -> dict[str, Any]:
        fields = {
            "expr": formula.expr,
            "latex": formula.latex(notation=notation),
            "closed_form": formula.closed_form,
            "note": formula.note,
        }
        derived = [
            {"rule": s.rule, "lhs": s.lhs, "rhs": s.rhs, "condition": s.condition}
            for s in (formula.steps if steps else ())
        ]
        return fields | {"definitions": formula.definitions} | ({"steps": derived} if steps else {})

    chosen = [laws[name] for name in only] or list(laws)
    show(
        lambda: laws.document(steps, only, notation),
        lambda: describe(laws) | {"laws": {f.name: entry(f) for f in chosen}},
        style,
        output,
        fragment,
    )


@click.command("eval", context_settings=LENIENT)
@activation
@click.argument("quantity")
@click.argument("values", nargs=-1, metavar="NAME=VALUE...")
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
    """Evaluate one law, as in: eval gelu chi1 weight_var=2 bias_var=0.1 activity=1"""
    from symgeom.activation.reading.reader import parameter_name
    from symgeom.display.document import Document
    from symgeom.laws.documents import title

    laws, given = read_laws(phi, settings), common.assignments(values)
    laws = laws.bind({name: given.pop(name) for name in list(given) if parameter_name(name) in laws.parameters})
    formula = laws[quantity]
    at = {name: Number().convert(value, click.Argument([name]), None) for name, value in given.items()}
    value = (
        float(formula(**{name: float(text) for name, text in at.items()}))
        if digits is None
        else formula.evalf(digits, **at)
    )
    page = Document()
    page.heading(2, title(laws.activation))
    page.heading(
        2, f"{formula.name} = {value}" + (f"  ({formula.note})" if abs(value) == float("inf") and formula.note else "")
    )
    show(
        lambda: page,
        lambda: describe(laws) | {"quantity": formula.name, "arguments": given, "value": value},
        style,
        output,
    )


@click.command(context_settings=LENIENT)
@activation
@click.argument("quantity")
@click.option("--in", "variable", default="q", show_default=True, help="q, q1, q2 or c.")
@click.option("--about", default="0", show_default=True, help="0 or oo for a variance; 0, 1 or -1 for c.")
@click.option("--order", default=4, show_default=True)
@output_options()
def series(
    phi: str,
    settings: list[str],
    quantity: str,
    variable: str,
    about: str,
    order: int,
    style: str | None,
    output: Path | None,
) -> None:
    """Expand one law in an asymptotic series."""
    from symgeom.display.document import Document
    from symgeom.laws.documents import title

    laws = read_laws(phi, settings)
    expansion, page = laws[quantity].series(variable, about, order), Document()
    page.heading(2, title(laws.activation))
    page.say(f"Asymptotic as {variable} tends to {about}; the series need not converge.")
    page.equation(laws[quantity].symbol, expansion)
    show(
        lambda: page,
        lambda: describe(laws) | {"quantity": laws[quantity].name, "asymptotic_series": expansion},
        style,
        output,
    )


@click.command("list")
@output_options()
def catalogue(style: str | None, output: Path | None) -> None:
    """List the named activations."""
    from symgeom.display.document import Document

    page = Document()
    page.table(("activation", "definition"), *sg.CATALOGUE.items())
    entries = [{"name": head.partition("(")[0], "signature": head, "phi": body} for head, body in sg.CATALOGUE.items()]
    show(lambda: page, lambda: entries, style, output)
