"""All the pictures of one network on one figure."""

import textwrap
from functools import cache

from matplotlib.figure import Figure

from symgeom.errors import ArgumentError, SymgeomError
from symgeom.laws.documents import title
from symgeom.networks.inputs import Geometry
from symgeom.networks.mean_field import MeanField
from symgeom.plot.depth import against_depth, depth_scales, phase_diagram
from symgeom.plot.maps import activation, activity_map, correlation_map, distance_iterates, distance_law
from symgeom.plot.style import variances


def overview(net: MeanField, depth: int = 30, measured: Geometry | None = None, only: str | None = None) -> Figure:
    """All the pictures on one figure, or `only` the one of that name. `measured` is a result of `simulate`.

    >>> len(sg.plot.overview(sg.MeanField("erf", 2.5, 0.05), only="activity").axes)
    1
    """
    at = variances(net)
    spans = {
        "weight_var": (0, max(4, 1.5 * at["weight_var"])),
        "bias_var": (0, max(1, 1.5 * at["bias_var"])),
    }
    run = cache(lambda: net.propagate(depth))
    drawings = {
        "activation": lambda ax: activation(net.laws, ax),
        "activity": lambda ax: activity_map(net, ax),
        "correlation": lambda ax: correlation_map(net, ax),
        "distance-law": lambda ax: distance_law(net, ax),
        "iterates": lambda ax: distance_iterates(net, ax),
        "phase": lambda ax: phase_diagram(net.laws, ax, spans["weight_var"], spans["bias_var"]).plot(
            *at.values(), "k+"
        ),
        "depth-scales": lambda ax: depth_scales(net.laws, ax, spans["weight_var"], at["bias_var"]),
        **{
            name: lambda ax, name=name: against_depth(run(), name, ax, measured)
            for name in ("metric", "curvature", "distance")
        },
    }
    if only and only not in drawings:
        raise ArgumentError(f"unknown picture {only!r}; choose from {', '.join(drawings)}")
    figure = Figure(figsize=(5.5, 4.5) if only else (19, 8), layout="constrained")
    heading = textwrap.shorten(title(net.laws.activation), 50 if only else 130, placeholder=" …")
    figure.suptitle(f"{heading},   $\\sigma^2$ = {at['weight_var']:g}, $\\sigma_b^2$ = {at['bias_var']:g}")
    if only:
        drawings[only](figure.subplots())
    for ax, draw in () if only else zip(figure.subplots(2, 5).flat, drawings.values(), strict=True):
        try:
            draw(ax)
        except SymgeomError as error:  # One picture that does not exist should not cost the others.
            ax.clear()
            ax.text(0.5, 0.5, textwrap.fill(str(error), 40), ha="center", va="center")
            ax.set_axis_off()
    return figure
