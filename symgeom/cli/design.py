"""The commands that choose constants: solve, tailor and initialize."""

from pathlib import Path

import click

import symgeom as sg
from symgeom.cli import common
from symgeom.cli.common import LENIENT, Number, activation, describe, output_options, read_laws, show


@click.command(context_settings=LENIENT)
@activation
@click.argument("texts", nargs=-1, required=True, metavar="CONDITION... [NAME=VALUE]...")
@click.option("--assume", help='Inequalities in the unknowns, such as "s > 0".')
@click.option("--start", "starts", multiple=True, metavar="NAME=VALUE", help="Search from this value alone.")
@click.option("--digits", type=int, help="So many right digits, in place of float64.")
@output_options()
def solve(
    phi: str,
    settings: list[str],
    texts: list[str],
    assume: str | None,
    starts: list[str],
    digits: int | None,
    style: str | None,
    output: Path | None,
) -> None:
    """Find the parameters and arguments that meet some conditions.

    \b
    As in: solve "s*elu(x, a)" "E[phi(u)] = 0" "E[phi(u)^2] = 1" q=1 --assume "s > 0"
    """
    from symgeom.design.solve import roots_of

    laws = read_laws(phi, settings)
    values = [text for text in texts if _is_value(text, laws)]
    conditions, given = [text for text in texts if text not in values], common.assignments(values)
    roots = roots_of(laws, conditions, given, assume, common.assignments(starts), digits)
    entries = [{"values": dict(root), "exact": root.exact} for root in roots]
    show(roots.document, lambda: describe(laws) | {"roots": entries, "searched": roots.searched}, style, output)


def _is_value(text: str, laws: "sg.Laws") -> bool:
    """q=1 gives a value, but chi1=1 and q=2*a are conditions."""
    from symgeom.activation.reading.reader import exact_number
    from symgeom.laws.texts import law_name

    name, _, value = (part.strip() for part in text.partition("="))
    try:
        exact_number(value, name)
    except sg.ArgumentError:
        return False
    return name.isidentifier() and (name in laws.parameters or not law_name(name))


@click.command(context_settings=LENIENT)
@activation
@click.option("--method", type=click.Choice(["dks", "tat", "unit"], False), default="dks", show_default=True)
@click.option("--depth", type=int, help="The number of layers, for dks and tat.")
@click.option("--slope", type=Number(), help="For dks: of the network's overlap map at 1.  [default: 1.5]")
@click.option("--curvature", type=Number(), help="For tat: of the network's overlap map at 1.  [default: 0.3]")
@click.option("--overlap", type=Number(), help="For tat of a leaky ReLU: where an overlap of 0 ends.  [default: 0.9]")
@output_options("numpy", "jax", "torch")
def tailor(
    phi: str, settings: list[str], method: str, depth: int | None, style: str | None, output: Path | None, **target: str
) -> None:
    """Shift and scale PHI for a deep plain network."""
    from symgeom.special import plain_numbers

    laws = read_laws(phi, settings)
    made = sg.tailor(laws, method, depth, **target)
    if (chosen := common.chosen_style(style, output)) not in common.PAGES:
        return common.emit(made.code(chosen), output)
    fields = {"method": made.method, **made.constants, "tailored": str(plain_numbers(made.activation.shown))}
    return show(made.document, lambda: describe(laws) | fields, style, output)


@click.command(context_settings=LENIENT)
@activation
@click.option("--depth", type=int, required=True, help="The number of layers.")
@click.option("--activity", type=Number(), default="1", show_default=True, help="The mean square of the inputs.")
@output_options("torch", "jax")
def initialize(
    phi: str, settings: list[str], depth: int, activity: str, style: str | None, output: Path | None
) -> None:
    """Give the variances with which a deep plain network of PHI keeps its signal and its gradient."""
    laws = read_laws(phi, settings)
    plan = sg.initialize(laws, depth, float(activity))
    if common.chosen_style(style, output) not in common.PAGES:
        return common.emit(plan.code(style or "torch"), output)
    fields = {name: value for name, value in vars(plan).items() if name != "laws"}
    return show(plan.document, lambda: describe(laws) | fields, style, output)
