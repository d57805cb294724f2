"""A fixed point, as it is reported."""

import math
from dataclasses import dataclass

import numpy as np

from symgeom.display.document import Displayed, Document
from symgeom.networks.fixed.settled import Value

QUANTITIES = (
    *("activity", "q", "chi1", "chi2", "overlap", "correlation", "distance"),
    *("activity_slope", "curvature", "activity_depth", "correlation_depth"),
)
NOTES = {
    "unique": "The activity has one fixed point that attracts.",
    "several": "The activity has several fixed points; this is the one reached from the given start.",
    "reached": "This fixed point is reached from the given start. Others could not be ruled out.",
    "line": "Every activity is a fixed point, so the input's activity stays.",
    "zero": "The activity dies away, so overlap and correlation have no fixed value.",
    "unbounded": "The activity grows without bound from the given start.",
    "cycle": "The activity does not settle: it overshoots its fixed point at every layer.",
    "inaccurate": "The fixed point cannot be computed to the promised accuracy.",
}
_GROWTH = {
    "linear": "In the end it grows in proportion to the depth.",
    "power": "In the end it grows as the power {:g} of the depth.",
    "slower": "In the end it grows more slowly than geometrically.",
    "geometric": "In the end it grows by a factor of {:.12g} a block.",
    "faster": "In the end it grows faster than geometrically.",
}
OUT_OF_REACH = (
    "the fixed point cannot be computed to the promised accuracy: on the way to it the laws fail, "
    "or the activity leaves the range of float64"
)


@dataclass(frozen=True)
class FixedPoint(Displayed):
    """Numbers, or arrays of the variances' shape. `status` is a key of `NOTES`.

    For a single network whose activity has no bound, `growth` is "linear", "power", "slower" (than geometric, by no
    power that shows), "geometric" or "faster", and `growth_rate` is the power of the depth, or the factor a block.
    """

    activity: Value
    q: Value
    chi1: Value
    chi2: Value
    overlap: Value
    correlation: Value
    distance: Value
    activity_slope: Value
    curvature: Value
    activity_depth: Value
    correlation_depth: Value
    phase: Value
    status: Value
    other_fixed_points: Value
    phi: str
    growth: str = ""
    growth_rate: float = math.nan
    remark: str = ""  # on the overlap

    @property
    def note(self) -> str:
        notes = [NOTES[status] for status in np.unique(self.status)]
        notes += [_GROWTH[self.growth].format(self.growth_rate), self.remark] if self.growth else []
        if np.any((np.asarray(self.other_fixed_points) > 0) & (np.asarray(self.status) != "several")):
            notes.append("Another start may reach another fixed point.")
        return " ".join(filter(None, notes))

    def document(self) -> Document:
        page = Document()
        page.heading(2, f"Fixed point of {self.phi}")
        values = {name: getattr(self, name) for name in (*QUANTITIES, "phase")}
        shown = {
            name: np.array2string(v, threshold=6).replace("\n", "") if np.ndim(v) else str(v)
            for name, v in values.items()
        }
        page.table(("quantity", "value"), *(row for row in shown.items() if not self.growth or row[1] != "nan"))
        page.say(self.note)
        return page
