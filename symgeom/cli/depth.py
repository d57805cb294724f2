"""The commands on deep networks: fixed-point, edge, simulate and plot."""

import io
from pathlib import Path
from typing import Any

import click

import symgeom as sg
from symgeom.cli import common
from symgeom.cli.common import LENIENT, Number, activation, describe, output_options, read_laws, show

_FIELDS = ("activity", "overlap", "distance", "metric", "curvature")
_PICTURES = "activation activity correlation distance-law iterates phase depth-scales metric curvature distance".split()
_depth = click.option("--depth", type=click.IntRange(1, 10**6), default=20, show_default=True)
_width = click.option("--width", type=int, default=1000, show_default=True)
_seed = click.option("--seed", default=0, show_default=True)


@click.command("fixed-point", context_settings=LENIENT)
@activation
@common.variances()
@click.option("--activity", type=Number(), default="1", show_default=True, help="Start from this activity.")
@click.option("--digits", type=int, help="So many right digits, in place of float64.")
@click.option("--finite-width", is_flag=True, help="Add the corrections of first order in 1/n.")
@output_options()
def fixed_point(
    phi: str,
    settings: list[str],
    weight_var: str,
    bias_var: str | None,
    activity: str,
    digits: int | None,
    finite_width: bool,
    style: str | None,
    output: Path | None,
) -> None:
    """Find where activity and distance settle."""
    laws = read_laws(phi, settings)
    net = sg.MeanField(laws, weight_var, bias_var or 0)
    point = net.fixed_point(activity, digits=digits)
    page, data = point.document(), vars(point) | describe(laws) | {"note": point.note}
    if finite_width:
        data["finite_width"] = corrections = net.finite_width(activity)
        page.blocks += corrections.document().blocks
    show(lambda: page, lambda: data, style, output)


@click.command(context_settings=LENIENT)
@activation
@click.option("--bias-var", "--bias_var", type=Number(), help="[default: 0, and the whole edge is described]")
@click.option("--curve", is_flag=True, help="Add the formulas of the whole edge.")
@output_options()
def edge(
    phi: str, settings: list[str], bias_var: str | None, curve: bool, style: str | None, output: Path | None
) -> None:
    """Find the edge of chaos, and where it is stable."""
    from symgeom.display.document import Document
    from symgeom.laws.documents import title
    from symgeom.networks.fixed import edge_report

    laws, page, bias = read_laws(phi, settings), Document(), bias_var or "0"
    points = sg.edge_of_chaos(laws, bias)
    data = describe(laws) | {
        "bias_var": float(bias),
        "points": [vars(p) | {"gain": p.gain, "bias_std": p.bias_std} for p in points],
    }
    page.heading(2, f"Edge of chaos of {title(laws.activation)} at bias_var = {float(bias):g}")
    edge_report.of_points(page, points)
    if curve or bias_var is None or not any(point.stable for point in points):
        try:
            whole = sg.critical_curve(laws)
        except sg.UndefinedError as error:
            page.say(f"At any bias variance {error}.")
        else:
            edge_report.of_curve(page, whole)
            page.blocks += whole.document().blocks if curve else []
            names = ("weight_var", "bias_var", "marginal_points", "stretches")
            data["curve"] = {name: getattr(whole, name) for name in names}
    show(lambda: page, lambda: data, style, output)


def _numbers(text: str | None, name: str) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.strip("[]() ").replace(",", " ").split()]
    except ValueError:
        raise click.UsageError(f"{name} takes numbers separated by commas") from None


@click.command(context_settings=LENIENT)
@activation
@common.variances()
@_depth
@_width
@click.option("--widths", metavar="N,N,...", help="A width for each layer, in place of --width and --depth.")
@click.option("--networks", default=100, show_default=True)
@click.option("--activity", type=Number(), default="1", show_default=True)
@click.option("--activity2", type=Number(), help="Of the second input.  [default: the same]")
@click.option("--overlap", type=Number(), help="[default: 0.5]")
@click.option("--distance", type=Number(), help="In place of --overlap.")
@click.option("--dimension", default=1, show_default=True, help="Of the patch through the first input.")
@click.option("--curve", metavar="M,G,P,R,H", help="[default: a great circle]")
@_seed
@click.option("--workers", default=-1, help="[default: every core]")
@output_options()
def simulate(
    phi: str,
    settings: list[str],
    weight_var: str,
    bias_var: str | None,
    depth: int,
    width: int,
    widths: str | None,
    networks: int,
    seed: int,
    workers: int,
    style: str | None,
    output: Path | None,
    **inputs: Any,
) -> None:
    """Run real random networks, beside the mean field."""
    from symgeom.display.document import Document
    from symgeom.laws.documents import title
    from symgeom.networks.simulation.ensemble import mean_and_error

    sources = map(click.get_current_context().get_parameter_source, ("width", "depth"))
    if widths and click.core.ParameterSource.COMMANDLINE in sources:
        raise click.UsageError("give --widths, or --width and --depth, not both")
    laws = read_laws(phi, settings)
    inputs |= {"widths": _numbers(widths, "--widths") or [width] * depth, "curve": _numbers(inputs["curve"], "--curve")}
    theory = sg.MeanField(laws, weight_var, bias_var or 0).propagate(**inputs)
    measured = sg.simulate(
        laws,
        weight_var,
        bias_var or 0,
        networks=networks,
        seed=seed,
        workers=workers,
        progress=common.progress,
        **inputs,
    )
    columns = {name: (getattr(theory, name), *mean_and_error(getattr(measured, name))) for name in _FIELDS}
    page = Document()
    page.heading(2, f"{networks} networks of {title(laws.activation)}")
    for name, column in columns.items():
        page.heading(2, name.capitalize())
        rows = [(str(t), f"{a:.6g}", f"{b:.6g}", f"{c:.2g}") for t, (a, b, c) in enumerate(zip(*column, strict=True))]
        page.table(("layer", "mean field", "measured", "standard error"), *rows)
    if laws.chi2.note:
        page.say(f"The curvature is infinite: {laws.chi2.note}.")
    data = {
        name: dict(zip(("theory", "mean", "standard_error"), column, strict=True)) for name, column in columns.items()
    }
    show(lambda: page, lambda: describe(laws) | {"networks": networks, "seed": seed} | data, style, output)


@click.command(context_settings=LENIENT)
@activation
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), required=True, help="A .png, .svg or .pdf file."
)
@click.option("--weight-var", "--weight_var", type=Number(), help="[default: chaotic, if some setting is]")
@click.option("--bias-var", "--bias_var", type=Number(), default="0.1", show_default=True)
@click.option("--only", type=click.Choice(_PICTURES, case_sensitive=False), help="One picture alone.")
@_depth
@click.option("--networks", default=0, help="Add so many simulated networks to the depth plots.")
@_width
@_seed
def plot(
    phi: str,
    settings: list[str],
    output: Path,
    weight_var: str | None,
    bias_var: str,
    only: str | None,
    depth: int,
    networks: int,
    width: int,
    seed: int,
) -> None:
    """Draw the activation, its laws, its phase diagram and its geometry through depth."""
    kind = output.suffix.lower().lstrip(".")
    if kind not in ("png", "svg", "pdf"):
        raise click.UsageError("the file's name must end in .png, .svg or .pdf")
    laws = read_laws(phi, settings)
    net = sg.MeanField.example(laws, bias_var) if weight_var is None else sg.MeanField(laws, weight_var, bias_var)
    measured = None
    if networks:
        measured = sg.simulate(
            laws,
            net.weight_var,
            net.bias_var,
            widths=[width] * depth,
            networks=networks,
            seed=seed,
            progress=common.progress,
        )
    picture = io.BytesIO()
    sg.plot.overview(net, depth, measured, only).savefig(picture, format=kind, dpi=110)
    common.emit(picture.getvalue(), output)
