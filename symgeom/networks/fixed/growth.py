"""How an activity that has no bound grows in the end."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from symgeom.errors import AccuracyError
from symgeom.laws.formula import Formula
from symgeom.networks.fixed.asymptotes import LARGE
from symgeom.networks.fixed.survey import LAST_DECADE, NOISE, survey
from symgeom.numerics.float64.floats import Array

# A relative gain a block that is smaller than this is too near rounding to show how it varies.
_LEAST_DRIFT = 1e-9
# Decades past every scale. What the asymptotes leave out falls as 1/√A, so it is then below rounding.
_FAR = 30
_LAST = 10.0 ** (LAST_DECADE - np.array([140, 100, 60, 20]))
_SAME_POWER, _POWER_DIGITS = 1e-5, 5e-3


def far_beyond(settings: Iterable[float], formulas: Iterable[Formula]) -> float:
    """An activity at which these laws follow their asymptotes, however these variances scale it."""
    decades = sum(abs(math.log10(abs(value))) for value in set(settings) if value)
    return 10.0 ** min(decades + sum(survey(law).decades[LARGE] for law in formulas) + _FAR, LAST_DECADE / 2)


def growth(
    following: Callable[[Array], Array], far: float, added: Callable[[Array], Array] | None = None
) -> tuple[str, float]:
    """Its law, and its factor a block or power of the depth. `added` is following(A) − A, if that is known apart."""
    activity = 10.0 ** np.arange(-LAST_DECADE // 2, math.log10(far) + 1)
    drift = following(activity) / activity - 1
    activity, drift = activity[np.isfinite(drift)], drift[np.isfinite(drift)]
    if factor := _steady_factor(drift) or _steady_factor(_extrapolated(last := following(_LAST) / _LAST - 1)):
        return "geometric", factor
    if last[0] == math.inf or len(drift) < 2 or not drift[-1] < drift[-2] * (1 + _LEAST_DRIFT) + NOISE:
        return "faster", math.inf
    # A drift of A^(−1/p) a block makes A grow as the power p of the depth.
    powers = -1 / np.diff(np.log10((added(activity) / activity if added else drift[drift > _LEAST_DRIFT])[-4:]))
    # From decade to decade a true power settles geometrically, and a logarithm keeps it moving.
    moves = np.abs(np.diff(powers))
    if len(moves) < 2 or not moves[1] < max(_SAME_POWER, min(moves[0] / 2, _POWER_DIGITS)):
        if last[-1] > _LEAST_DRIFT:
            raise AccuracyError("the activity grows without bound, by a law that does not show within float64")
        return "slower", math.nan
    power = round(float(powers[-1]), 2)
    return "linear" if power == 1 else "power", power


def _extrapolated(drift: Array) -> Array:
    """Beside the leading term, a power such as |x|^0.97 outlasts float64. Aitken's rule takes it off."""
    steps = np.diff(drift)
    is_fading = (np.abs(steps[1:]) > NOISE) & (np.abs(steps[1:]) < np.abs(steps[:-1]))
    limit = drift[2:] - np.where(is_fading, steps[1:] ** 2 / np.diff(steps), 0)
    return np.where(limit > _LEAST_DRIFT * np.abs(steps[1:]) + NOISE, limit, 0)


def _steady_factor(drift: Array) -> float | None:
    is_steady = len(drift) > 1 and drift[-1] > NOISE and abs(drift[-1] - drift[-2]) < drift[-2] * _LEAST_DRIFT + NOISE
    return float(1 + drift[-1]) if is_steady else None
