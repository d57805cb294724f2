"""Pictures. Each function draws on the Matplotlib axes that it is given, or on the current ones, and returns them."""

from importlib.util import find_spec

from symgeom.errors import SymgeomError

if find_spec("matplotlib") is None:
    raise SymgeomError("pictures need Matplotlib: install symgeom with its extra, [plot]")

from symgeom.plot.depth import against_depth, depth_scales, phase_diagram
from symgeom.plot.maps import activation, activity_map, correlation_map, distance_iterates, distance_law
from symgeom.plot.sheet import overview

__all__ = [
    "activation",
    "activity_map",
    "against_depth",
    "correlation_map",
    "depth_scales",
    "distance_iterates",
    "distance_law",
    "overview",
    "phase_diagram",
]
