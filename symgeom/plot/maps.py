"""The activation, and what one layer or block does to activity, correlation and distance."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from symgeom.arguments import whole
from symgeom.errors import ArgumentError, UndefinedError
from symgeom.laws.laws import bound
from symgeom.networks.blocks import Block, Dense, Serial
from symgeom.networks.fixed.of_block import next_overlap
from symgeom.networks.inputs import scalar
from symgeom.networks.layer import Layer
from symgeom.networks.mean_field import MeanField
from symgeom.networks.simulation.neuron import neurons
from symgeom.numerics.float64.floats import Array
from symgeom.plot.style import BLUE, GREY, LABELS, ORANGE, labelled, variances

_MOST_ITERATES = 1000


def activation(phi: object, ax: Axes | None = None) -> Axes:
    """φ and its slope; for a gated unit, φ at a few values of its second input.

    >>> sg.plot.activation("gelu").get_title()
    'Activation'
    """
    x, terms = np.linspace(-4, 4, 800), neurons(bound(phi).activation)
    if len(terms[0]) == 1:
        ax = labelled(ax, "$x$", r"$\varphi(x)$", "Activation")
        ax.plot(x, terms[0][0](0, x), color=BLUE, label=r"$\varphi$")
        ax.plot(x, terms[0][0](1, x), color=ORANGE, linestyle="--", label=r"$\varphi'$")
    else:
        ax = labelled(ax, "$x_1$", r"$\varphi(x_1, x_2)$", "Activation")
        for second, colour in zip((-1, 0.5, 2), _shades(3), strict=True):
            values = sum(f(0, x) * g(0, np.array([second], float)) for f, g in terms)
            ax.plot(x, values, color=colour, label=f"$x_2$ = {second}")
    ax.grid(alpha=0.3)
    ax.legend()
    return ax


def _shades(count: int) -> Array:
    return colormaps["viridis"](np.linspace(0.85, 0, count))


def activity_map(net: MeanField, ax: Axes | None = None) -> Axes:
    """The next layer's activity against this one's, with the fixed point.

    >>> sg.plot.activity_map(sg.MeanField("erf", 2.5, 0.05)).get_title()
    'Activity map'
    """
    at, fixed = variances(net), net.fixed_point().activity
    ax = labelled(ax, LABELS["activity"], r"next activity $\chi_0(A)$", "Activity map")
    activities = np.linspace(0, 2.5 * fixed if 0 < fixed < np.inf else 2, 200)
    ax.plot(activities, net.laws.chi0(**at, activity=activities), color=BLUE, label=r"$\chi_0$")
    _diagonal(ax, (0, activities[-1]), fixed, r"\bar A")
    return ax


def _diagonal(ax: Axes, ends: tuple[float, float], fixed: float, name: str) -> None:
    ax.plot(ends, ends, color=GREY, linestyle=":", label="identity")
    if np.isfinite(fixed):
        ax.plot(fixed, fixed, "o", color=ORANGE, label=f"${name}$ = {fixed:.4g}")
    ax.legend()


def _distance_setting(net: MeanField) -> tuple[dict[str, float], float, Array]:
    at, point = variances(net), net.fixed_point()
    if not 0 < point.activity < np.inf:
        raise UndefinedError(f"the distance law needs a positive fixed point of the activity. {point.note}")
    end = min(4 * point.activity, 3 * point.distance) or 2 * point.activity
    return at | {"activity": point.activity}, point.distance, end * np.linspace(0, 1, 200) ** 2


def distance_law(net: MeanField, ax: Axes | None = None) -> Axes:
    """ξ at the fixed activity, with D̄: the paper's Fig. 7.

    >>> sg.plot.distance_law(sg.MeanField("erf", 2.5, 0.05)).get_title()
    'Distance law'
    """
    at, fixed, distances = _distance_setting(net)
    ax = labelled(ax, LABELS["distance"], r"next distance $\xi(D)$", "Distance law")
    ax.plot(distances, net.laws.xi(**at, distance=distances), color=BLUE, label=r"$\xi$")
    _diagonal(ax, (0, distances[-1]), fixed, r"\bar D")
    return ax


def distance_iterates(net: MeanField, ax: Axes | None = None, depths: tuple[int, ...] = (1, 3, 10, 30, 100)) -> Axes:
    """ξ applied as often as each of the `depths` says, which nears a step: the paper's eq. 84.

    >>> sg.plot.distance_iterates(sg.MeanField("erf", 2.5, 0.05)).get_title()
    'Iterates of the distance law'
    """
    at, fixed, start = _distance_setting(net)
    ax = labelled(
        ax, "distance $D$ at the input", r"distance $\xi^{*t}(D)$ at depth $t$", "Iterates of the distance law"
    )
    distances, colours = start, iter(_shades(len(depths)))
    q = np.full(start.shape, at["weight_var"] * at["activity"] + at["bias_var"])
    layer = Layer(net.laws, (q[0], q[0]), count=len(start) * max(depths))
    for t in range(1, max(depths) + 1):
        distances = layer.distance(q, at["weight_var"] * distances / (2 * q))
        if t in depths:
            ax.plot(start, distances, color=next(colours), label=f"$t$ = {t}")
    ax.axhline(fixed, color=GREY, linestyle=":", label=r"$\bar D$")
    ax.legend(fontsize="small")
    return ax


def correlation_map(
    net: MeanField | Block, ax: Axes | None = None, start: float | None = None, depth: int = 30
) -> Axes:
    """The next correlation against this one at the fixed activity, with `depth` iterates from `start` as a staircase.

    For a block it is the overlap. If the activity has no positive fixed point, the map changes with depth: then the
    first and the last are drawn, from activity 1. By default the start is far from the fixed point.

    >>> sg.plot.correlation_map(sg.MeanField("erf", 2.5, 0.05)).get_xlabel()
    'correlation $c$'
    """
    depth = whole(depth, "depth", 1, _MOST_ITERATES)
    if isinstance(net, Block):
        block, first, label, symbol = net, 1.0, LABELS["overlap"], "C"
    else:  # Cut before the activation, a layer's overlap is the correlation.
        at = variances(net)
        block, first, label, symbol = Serial(net.laws, Dense(**at)), sum(at.values()), "correlation $c$", "c"
    point = block.fixed_point(first)
    start = (0.95 if point.overlap < 0.5 else 0.05) if start is None else scalar(start, "start")
    if not -1 <= start <= 1:
        raise ArgumentError("start must lie in [-1, 1]")
    values = np.linspace(min(start, 0), 1, 120)
    ax = labelled(ax, label, f"next {label}", "Correlation map")
    if 0 < point.activity < np.inf:
        following, iterates = next_overlap(block, point.activity, values), [start]
        ax.plot(values, following, color=BLUE, label="map")
        for _ in range(depth):
            iterates.append(np.interp(iterates[-1], values, following))
    else:
        run = block.propagate(depth, first, start)
        iterates = list(run.overlap)
        for t, style in ((0, "-"), (depth - 1, "--")):
            ax.plot(values, next_overlap(block, run.activity[t], values), style, color=BLUE, label=f"map {t + 1}")
    stairs = np.repeat(iterates, 2)
    ax.plot(stairs[:-2], stairs[1:-1], color=ORANGE, linewidth=0.8, label=f"{depth} iterates")
    _diagonal(ax, (values[0], 1), point.overlap, rf"\bar {symbol}")
    return ax
