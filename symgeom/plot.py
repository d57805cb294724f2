"""Pictures. Each function draws on the Matplotlib axes that it is given, or on the current ones, and returns them."""

import textwrap
from typing import Any

import numpy as np

from symgeom.errors import ArgumentError, SymgeomError, UndefinedError
from symgeom.laws.documents import title
from symgeom.laws.laws import bound
from symgeom.networks.fixed.edge import critical_curve
from symgeom.networks.inputs import Geometry
from symgeom.networks.layer import Layer
from symgeom.networks.mean_field import MeanField
from symgeom.networks.simulation.ensemble import mean_and_error
from symgeom.networks.simulation.neuron import neuron

try:
    from matplotlib import colormaps, pyplot
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.colors import ListedColormap
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch
except ImportError:
    raise SymgeomError("pictures need Matplotlib: install symgeom with its extra, [plot]") from None

# Okabe and Ito's palette, which is safe for the colour-blind.
BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#777777"
_PHASES = {
    "ordered": ("ordered", "#9AD0F0"),
    "chaotic": ("chaotic", "#F2C46B"),
    "unbounded": ("activity grows without bound", "#DDDDDD"),
    "cycle": ("activity oscillates", "#CC79A7"),
    "inaccurate": ("cannot be computed", "#FFFFFF"),
}
_LABELS = {
    "activity": "activity $A$",
    "overlap": "overlap $C$",
    "distance": "distance $D$",
    "metric": "metric $g$",
    "curvature": r"curvature $n\gamma^2$",
}


def _labelled(ax: Axes | None, xlabel: str, ylabel: str, heading: str) -> Axes:
    ax = ax or pyplot.gca()
    ax.set(xlabel=xlabel, ylabel=ylabel, title=heading)
    return ax


def _single(net: MeanField) -> dict[str, float]:
    if not isinstance(net, MeanField) or net.shape:
        raise ArgumentError("this picture needs a MeanField with a single weight_var and bias_var")
    return {"weight_var": float(net.weight_var), "bias_var": float(net.bias_var)}


def activation(phi: Any, ax: Axes | None = None) -> Axes:
    """φ and its slope."""
    ax, x, function = (
        _labelled(ax, "$x$", r"$\varphi(x)$", "Activation"),
        np.linspace(-4, 4, 800),
        neuron(bound(phi).activation),
    )
    ax.plot(x, function(0, x), color=BLUE, label=r"$\varphi$")
    ax.plot(x, function(1, x), color=ORANGE, linestyle="--", label=r"$\varphi'$")
    ax.grid(alpha=0.3)
    ax.legend()
    return ax


def activity_map(net: MeanField, ax: Axes | None = None) -> Axes:
    """The next layer's activity against this one's, with the fixed point."""
    at, fixed = _single(net), net.fixed_point().activity
    ax = _labelled(ax, _LABELS["activity"], r"next activity $\chi_0(A)$", "Activity map")
    activities = np.linspace(0, 2.5 * fixed if 0 < fixed < np.inf else 2, 200)
    ax.plot(activities, net.laws.chi0(**at, activity=activities), color=BLUE, label=r"$\chi_0$")
    _diagonal(ax, activities[-1], fixed, r"\bar A")
    return ax


def _diagonal(ax: Axes, end: float, fixed: float, name: str) -> None:
    ax.plot([0, end], [0, end], color=GREY, linestyle=":", label="identity")
    if np.isfinite(fixed):
        ax.plot(fixed, fixed, "o", color=ORANGE, label=f"${name}$ = {fixed:.4g}")
    ax.legend()


def _distance_setting(net: MeanField) -> tuple[dict[str, float], float, Any]:
    at, point = _single(net), net.fixed_point()
    if not 0 < point.activity < np.inf:
        raise UndefinedError(f"the distance law needs a positive fixed point of the activity. {point.note}")
    end = min(4 * point.activity, 3 * point.distance) or 2 * point.activity
    return at | {"activity": point.activity}, point.distance, end * np.linspace(0, 1, 200) ** 2


def distance_law(net: MeanField, ax: Axes | None = None) -> Axes:
    """ξ at the fixed activity, with D̄: the paper's Fig. 7."""
    at, fixed, distances = _distance_setting(net)
    ax = _labelled(ax, _LABELS["distance"], r"next distance $\xi(D)$", "Distance law")
    ax.plot(distances, net.laws.xi(**at, distance=distances), color=BLUE, label=r"$\xi$")
    _diagonal(ax, distances[-1], fixed, r"\bar D")
    return ax


def distance_iterates(net: MeanField, ax: Axes | None = None, depths: tuple[int, ...] = (1, 3, 10, 30, 100)) -> Axes:
    """ξ applied t times, which nears a step: the paper's eq. 84."""
    at, fixed, start = _distance_setting(net)
    ax = _labelled(
        ax, "distance $D$ at the input", r"distance $\xi^{*t}(D)$ at depth $t$", "Iterates of the distance law"
    )
    distances, colours = start, iter(colormaps["viridis"](np.linspace(0.85, 0, len(depths))))
    q = np.full(start.shape, at["weight_var"] * at["activity"] + at["bias_var"])
    layer = Layer(net.laws, (q[0], q[0]), count=len(start) * max(depths))
    for t in range(1, max(depths) + 1):
        distances = layer.distance(q, at["weight_var"] * distances / (2 * q))
        if t in depths:
            ax.plot(start, distances, color=next(colours), label=f"$t$ = {t}")
    ax.axhline(fixed, color=GREY, linestyle=":", label=r"$\bar D$")
    ax.legend(fontsize="small")
    return ax


def phase_diagram(
    phi: Any,
    ax: Axes | None = None,
    weight_var: tuple[float, float] = (0, 4),
    bias_var: tuple[float, float] = (0, 1),
    cells: int = 120,
) -> Axes:
    """The phase at each pair of variances in these ranges, on a grid of `cells` × `cells`, and the edge of chaos.

    It is that of the fixed point which is reached from activity 1. Where the activity grows without bound from
    there, but settles from a smaller start, the phase is that start's, and is hatched.

    >>> sg.plot.phase_diagram("erf", cells=10).get_title()
    'Phase diagram'
    """
    ax = _labelled(ax, r"weight variance $\sigma^2$", r"bias variance $\sigma_b^2$", "Phase diagram")
    weights, biases = np.meshgrid(*(np.linspace(*span, 2 * cells + 1)[1::2] for span in (weight_var, bias_var)))
    point = MeanField(phi, weights, biases).fixed_point()
    phase, is_start_bound = point.phase.astype(object), (point.status == "unbounded") & (point.other_fixed_points > 0)
    if is_start_bound.any():
        phase[is_start_bound] = MeanField(phi, weights[is_start_bound], biases[is_start_bound]).fixed_point(0).phase
    phase[phase == "critical"] = "ordered"
    kinds = np.argmax([phase == name for name in _PHASES], axis=0)
    colours = ListedColormap([colour for _, colour in _PHASES.values()])
    ax.pcolormesh(weights, biases, kinds, cmap=colours, vmin=-0.5, vmax=len(_PHASES) - 0.5, rasterized=True)
    handles: list[Artist] = [
        Patch(color=colour, label=label) for name, (label, colour) in _PHASES.items() if (phase == name).any()
    ]
    if is_start_bound.any():
        ax.contourf(weights, biases, is_start_bound, [0.5, 1.5], colors="none", hatches=["///"])
        handles.append(Patch(facecolor="none", hatch="///", label="only from a start below 1"))
    try:
        w, b, slope = critical_curve(phi).trace(np.geomspace(1e-4, 1e4, 600))
    except UndefinedError:
        w = b = slope = np.zeros(0)
    is_point = len(w) > 0 and np.ptp(w) + np.ptp(b) < 1e-9
    for rows, style, label in (
        (np.abs(slope) <= 1 + 1e-9, "-", "edge of chaos"),
        (np.abs(slope) > 1 + 1e-9, "--", "edge, unstable"),
    ):
        if np.any(rows & (b > -1e-9) & (b <= bias_var[1]) & (w <= weight_var[1])):
            handles += ax.plot(
                np.where(rows, w, np.nan),
                b,
                "o" if is_point else style,
                color="black",
                label=label,
                clip_on=not is_point,
            )
    ax.set(xlim=weight_var, ylim=bias_var)
    ax.legend(handles=handles, fontsize="small")
    return ax


def against_depth(theory: Geometry, quantity: str, ax: Axes | None = None, measured: Geometry | None = None) -> Axes:
    """A field of `propagate`, beside the mean and standard error of the same field of `simulate`."""
    if quantity not in _LABELS:
        raise ArgumentError(f"unknown quantity {quantity!r}; choose from {', '.join(_LABELS)}")
    ax, values = _labelled(ax, "layer $t$", _LABELS[quantity], quantity.capitalize()), getattr(theory, quantity)
    ax.plot(values, color=BLUE, label="mean field")
    if measured is not None:
        mean, error = mean_and_error(getattr(measured, quantity))
        ax.errorbar(range(len(mean)), mean, error, fmt="o", markersize=3, color=ORANGE, label="networks, ± 1 s.e.")
    if np.isinf(values[1:]).all():
        ax.text(
            0.5, 0.5, "infinite after the input:\nthe activation is not smooth", ha="center", transform=ax.transAxes
        )
        ax.set_xlim(0, len(values))
    elif quantity != "overlap" and np.all(values > 0) and np.nanmax(values) > 30 * values.min():
        ax.set_yscale("log")
    ax.legend(fontsize="small")
    return ax


def overview(net: MeanField, depth: int = 30, measured: Geometry | None = None, only: str | None = None) -> Figure:
    """All the pictures on one figure, or `only` the one of that name."""
    at = _single(net)
    spans: dict[str, Any] = {
        "weight_var": (0, max(4, 1.5 * at["weight_var"])),
        "bias_var": (0, max(1, 1.5 * at["bias_var"])),
    }
    drawings = {
        "activation": lambda ax: activation(net.laws, ax),
        "activity": lambda ax: activity_map(net, ax),
        "distance-law": lambda ax: distance_law(net, ax),
        "iterates": lambda ax: distance_iterates(net, ax),
        "phase": lambda ax: phase_diagram(net.laws, ax, **spans).plot(*at.values(), "k+"),
        **{
            name: lambda ax, name=name: against_depth(net.propagate(depth), name, ax, measured)
            for name in ("metric", "curvature", "distance")
        },
    }
    figure = Figure(figsize=(5.5, 4.5) if only else (16, 8), layout="constrained")
    heading = textwrap.shorten(title(net.laws.activation), 50 if only else 130, placeholder=" …")
    figure.suptitle(f"{heading},   $\\sigma^2$ = {at['weight_var']:g}, $\\sigma_b^2$ = {at['bias_var']:g}")
    if only:
        drawings[only](figure.subplots())
    for ax, draw in () if only else zip(figure.subplots(2, 4).flat, drawings.values(), strict=True):
        try:
            draw(ax)
        except SymgeomError as error:  # One picture that does not exist should not cost the others.
            ax.clear()
            ax.text(0.5, 0.5, textwrap.fill(str(error), 40), ha="center", va="center")
            ax.set_axis_off()
    return figure
