"""Phases and depth scales over the variances, and a network's geometry through its depth."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from symgeom.errors import ArgumentError, UndefinedError
from symgeom.networks.blocks import Block
from symgeom.networks.fixed.edge import critical_curve, edge_of_chaos
from symgeom.networks.fixed.fixed_point import phases
from symgeom.networks.inputs import Geometry
from symgeom.networks.mean_field import MeanField
from symgeom.networks.simulation.ensemble import mean_and_error
from symgeom.plot.style import BLUE, GREY, LABELS, ORANGE, labelled

_PHASES = {
    "ordered": ("ordered", "#9AD0F0"),
    "chaotic": ("chaotic", "#F2C46B"),
    "unbounded": ("activity unbounded", "#DDDDDD"),
    "cycle": ("activity oscillates", "#CC79A7"),
    "inaccurate": ("cannot be computed", "#FFFFFF"),
}
_WEIGHT_LABEL = r"weight variance $\sigma^2$"


def phase_diagram(
    phi: object,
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
    ax = labelled(ax, _WEIGHT_LABEL, r"bias variance $\sigma_b^2$", "Phase diagram")
    weights, biases = np.meshgrid(*(np.linspace(*span, 2 * cells + 1)[1::2] for span in (weight_var, bias_var)))
    net = MeanField(phi, weights, biases)
    phase, others = phases(net.laws, weights, biases, 1)
    if (is_start_bound := (phase == "unbounded") & (others > 0)).any():
        phase[is_start_bound] = phases(net.laws, weights[is_start_bound], biases[is_start_bound], 0)[0]
    phase[phase == "critical"] = "ordered"
    kinds = np.argmax([phase == name for name in _PHASES], axis=0)
    colours = ListedColormap([colour for _, colour in _PHASES.values()])
    ax.pcolormesh(weights, biases, kinds, cmap=colours, vmin=-0.5, vmax=len(_PHASES) - 0.5, rasterized=True)
    handles: list[Artist] = [
        Patch(color=colour, label=label) for name, (label, colour) in _PHASES.items() if (phase == name).any()
    ]
    if is_start_bound.any():
        ax.contourf(weights, biases, is_start_bound, [0.5, 1.5], colors="none", hatches=["///"])
        handles.append(Patch(facecolor="none", hatch="///", label="from a smaller start"))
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
    ax.legend(handles=handles, fontsize="small", loc="upper left", framealpha=0.6)
    return ax


def depth_scales(
    phi: object, ax: Axes | None = None, weight_var: tuple[float, float] = (0, 4), bias_var: float = 0.05
) -> Axes:
    """Over how many layers activity and correlation settle, for this range of weight variances at one bias variance.

    The correlation's depth diverges at the edge of chaos, which is marked. Networks start from activity 1.

    >>> from matplotlib.figure import Figure
    >>> sg.plot.depth_scales("erf", Figure().subplots(), bias_var=0.1).get_yscale()
    'log'
    """
    ax = labelled(ax, _WEIGHT_LABEL, "layers", rf"Depth scales at $\sigma_b^2$ = {bias_var:g}")
    weights = np.linspace(*weight_var, 241)[1::2]
    point = MeanField(phi, weights, bias_var).fixed_point()
    ax.plot(weights, point.correlation_depth, color=BLUE, label="correlation")
    ax.plot(weights, point.activity_depth, color=ORANGE, linestyle="--", label="activity")
    if (is_unbounded := point.status == "unbounded").any():
        label, colour = _PHASES["unbounded"]
        ax.fill_between(weights, 0, 1, is_unbounded, color=colour, transform=ax.get_xaxis_transform(), label=label)
    edges = [edge for edge in edge_of_chaos(phi, bias_var) if weight_var[0] <= edge.weight_var <= weight_var[1]]
    for edge in edges:
        ax.axvline(
            edge.weight_var, color=GREY, linestyle=":", label="edge of chaos" if edge.stable else "edge, unstable"
        )
    ax.set(xlim=weight_var, yscale="log")
    ax.legend(fontsize="small")
    return ax


def against_depth(
    theory: Geometry | Block | MeanField,
    quantity: str,
    ax: Axes | None = None,
    measured: Geometry | None = None,
    depth: int = 30,
) -> Axes:
    """A field of `propagate`, beside the mean and standard error of the same field of `simulate`, if `measured`.

    A block or a `MeanField` is propagated from the inputs of `measured`, as deep as that goes; without it, from the
    default inputs to this `depth`.

    >>> block = sg.Residual(sg.RMSNorm(), sg.Dense(2), "relu", sg.Dense(0.5))
    >>> sg.plot.against_depth(block, "overlap", measured=block.simulate(100, 5, 10)).get_title()
    'Overlap'
    """
    if quantity not in LABELS:
        raise ArgumentError(f"unknown quantity {quantity!r}; choose from {', '.join(LABELS)}")
    step = "block $t$" if isinstance(theory, Block) else "layer $t$"
    if not isinstance(theory, Geometry):
        theory = _propagated(theory, measured, depth)
    ax, values = labelled(ax, step, LABELS[quantity], quantity.capitalize()), getattr(theory, quantity)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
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


def _propagated(net: Block | MeanField, measured: Geometry | None, depth: int) -> Geometry:
    if not isinstance(net, Block | MeanField):
        raise ArgumentError("against_depth takes a block, a MeanField, or the result of their propagate")
    if measured is None:
        return net.propagate(depth)
    first, second, distance = (values[0, 0] for values in (measured.activity, measured.activity2, measured.distance))
    second = first if np.isclose(first, second, rtol=1e-14, atol=0) else second
    run = net.propagate(measured.activity.shape[1] - 1, first, distance=distance, activity2=second)
    if not np.allclose([run.curvature[0], run.metric[0]], [measured.curvature[0, 0], measured.metric[0, 0]], atol=0):
        raise ArgumentError("these networks were given another curve or patch: pass the result of propagate for it")
    return run
