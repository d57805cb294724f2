"""The integral of one smooth piece over the whole line, on which the trapezoid rule gains digits as its step falls."""

import math

from mpmath import mpf

from symgeom.numerics.precise.panels import Survey

# Two steps that no fraction relates alias a wave differently, so their sums differ by the error of the coarser.
_FINER = math.sqrt(0.9)
_FIRST_STEP = 0.5  # in deviations: four nodes on the narrowest panel
# For each digit, on both sides of 0. With more, panels that adapt are cheaper.
_MOST_NODES = 14
_PROBES = (0.01, 0.5, 0.99)
# Of the tolerance: a tail below this share of it is left out.
_NEGLIGIBLE = 1e-10
# A pole near the line costs about this many digits at any step.
_HANDICAP = 1.5


def whole_line(survey: Survey) -> tuple[mpf, mpf] | None:
    """The integral and its error; None if there is a break, a fine feature or a far bulk, or if the sums disagree."""
    mp, tolerance, copies = survey.mp, survey.mp.mpf(10) ** -survey.digits, 1 + survey.f.parity
    if survey.f.deltas or not survey.is_plain or not copies:
        return None
    heights = {(a, b): (b - a) * max(map(abs, survey.sample(a, b, _PROBES))) for a, b in survey.panels}
    floor = max(heights.values()) * tolerance * _NEGLIGIBLE
    live = [panel for panel, height in heights.items() if height > floor]
    if not live or not all(map(mp.isfinite, heights.values())):
        return None
    lo, hi, step = float(min(live)[0]), float(max(live)[1]), _FIRST_STEP
    while copies * (hi - lo) <= _MOST_NODES * survey.digits * step:
        steps = step, step * _FINER
        grids = [_grid(survey, lo, hi, h) for h in steps]
        if not all(isinstance(value, mp.mpf) for grid in grids for value in grid.values()):
            break
        first, second = (mp.fsum(grid.values()) * h for grid, h in zip(grids, steps, strict=True))
        size = mp.fsum(grids[0].values(), absolute=True) * step
        if not (size and mp.isfinite(first + second)):
            break
        if abs(first - second) <= size * tolerance / 1e3:
            return copies * second, copies * size * tolerance / 10
        seen = [z for grid in grids for z, value in grid.items() if abs(value) > floor] or [lo, hi]
        lo, hi = max(lo, min(seen) - step), min(hi, max(seen) + step)
        found = max(float(-mp.log10(abs(first - second) / size)), 1)
        step /= max((survey.digits + 5 + _HANDICAP) / (found + _HANDICAP), 1.3)
    return None


def _grid(survey: Survey, lo: float, hi: float, step: float) -> dict[float, mpf]:
    """The integrand at odd multiples of half the step. The Gaussian goes from one to the next by two products."""
    mp, f, start = survey.mp, survey.f.pieces[0].value, math.floor(lo / step)
    h, decay = mp.mpf(step), -survey.gamma * step * step
    x, stride = survey.s * h * (start + 0.5), survey.s * h
    weight, ratio, bend = (mp.exp(decay * power) for power in ((start + 0.5) ** 2 / 2, start + 1, 1))
    values = {}
    for k in range(start, math.ceil(hi / step)):
        values[(k + 0.5) * step] = f(x) * weight
        x, weight, ratio = x + stride, weight * ratio, ratio * bend
    return values
