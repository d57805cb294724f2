"""What all the pictures share."""

from matplotlib import pyplot
from matplotlib.axes import Axes

from symgeom.errors import ArgumentError
from symgeom.networks.mean_field import MeanField

# Okabe and Ito's palette, which is safe for the colour-blind.
BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#777777"
LABELS = {
    "activity": "activity $A$",
    "overlap": "overlap $C$",
    "distance": "distance $D$",
    "metric": "metric $g$",
    "curvature": r"curvature $n\gamma^2$",
}


def labelled(ax: Axes | None, xlabel: str, ylabel: str, heading: str) -> Axes:
    ax = ax or pyplot.gca()
    ax.set(xlabel=xlabel, ylabel=ylabel, title=heading)
    return ax


def variances(net: MeanField) -> dict[str, float]:
    if not isinstance(net, MeanField) or net.shape:
        raise ArgumentError("this picture needs a MeanField with a single weight_var and bias_var")
    return {"weight_var": float(net.weight_var), "bias_var": float(net.bias_var)}
