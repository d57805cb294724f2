"""The integral of one smooth piece over the whole line, on which the trapezoid rule gains digits as its step falls."""

import math

from mpmath import mpf

from symgeom.numerics.precise.panels import Survey

# In steps. Two grids that no fraction relates alias a wave with different phases, so their sums differ by their error.
_OFFSETS = (math.sqrt(2) - 1, math.sqrt(0.75))
_FIRST_STEP = 0.5  # in deviations: four nodes on the narrowest panel
# For each digit. With more, panels that adapt are cheaper.
_MOST_NODES = 10
_PROBES = (0.01, 0.5, 0.99)


def whole_line(survey: Survey) -> tuple[mpf, mpf] | None:
    """The integral and its error; None if there is a break, a fine feature or a far bulk, or if the sums disagree."""
    mp, tolerance = survey.mp, survey.mp.mpf(10) ** -survey.digits
    if survey.f.deltas or not survey.is_plain:
        return None
    heights = {(a, b): (b - a) * max(map(abs, survey.sample(a, b, _PROBES))) for a, b in survey.panels}
    floor = max(heights.values()) * tolerance / 1e10
    live = [panel for panel, height in heights.items() if height > floor]
    if not live or not all(map(mp.isfinite, heights.values())):
        return None
    (lo, _), (_, hi) = min(live), max(live)
    steps = math.ceil((hi - lo) / _FIRST_STEP)
    while steps <= _MOST_NODES * survey.digits:
        grids = [survey.sample(lo, hi, ((k + mp.mpf(offset)) / steps for k in range(steps))) for offset in _OFFSETS]
        if not all(isinstance(value, mp.mpf) and mp.isfinite(value) for grid in grids for value in grid):
            break
        first, second = (mp.fsum(grid) * (hi - lo) / steps for grid in grids)
        size = mp.fsum(grids[0], absolute=True) * (hi - lo) / steps
        if abs(first - second) <= size * tolerance / 1e3:
            return first, size * tolerance / 10
        found = max(-mp.log10(abs(first - second) / size), 1)
        steps = math.ceil(steps * max((survey.digits + 5) / found, 1.3))
    return None
