"""A recursion through many layers. A call of a law costs far more than a point, so deep layers are solved in runs."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from symgeom.errors import SymgeomError
from symgeom.numerics.float64.floats import Array

# The next states, from the numbers of some layers and the states that enter them, a row for each.
Step = Callable[[Array, Array], Array]
_SINGLE_STEPS = 32
_MOST_STATES = 4096
_NUDGE = 1e-6


def orbit(step: Step, start: Array, depth: int) -> Array:
    """The states at every layer, the start first. Each column is a network of its own."""
    states = np.empty((depth + 1, len(start)))
    states[0], done, patience, length = start, 0, 2 * _SINGLE_STEPS, _SINGLE_STEPS
    longest = _MOST_STATES // max(len(start), 1)
    while done < depth:
        if patience or longest < _SINGLE_STEPS:
            states[done + 1] = step(np.array([done]), states[done : done + 1])[0]
            done, patience = done + 1, max(patience - 1, 0)
        elif (run := _run(step, np.arange(done, min(done + length, depth)), *states[done - 1 : done + 1])) is not None:
            states[done + 1 : done + 1 + len(run)] = run
            done, length = done + len(run), min(2 * length, longest)
        else:
            patience, length = _SINGLE_STEPS, max(length // 4, _SINGLE_STEPS)
    return states


def _run(step: Step, layers: Array, previous: Array, first: Array) -> Array | None:
    """Newton's method on the logarithms of all the states at once. None if it does not settle."""
    guess = first * np.exp(np.nan_to_num(_log_ratio(first, previous), neginf=0) * np.arange(len(layers) + 1)[:, None])
    with suppress(SymgeomError):  # A guess may stray where the true states do not.
        for _ in range(7):
            entering = np.concatenate([guess[:-1], guess[:-1] * (1 - _NUDGE)])
            found, nudged = np.split(step(np.tile(layers, 2), entering), 2)
            slopes, misses = _log_ratio(nudged, found) / np.log1p(-_NUDGE), _log_ratio(found, guess[1:])
            changes = np.zeros_like(guess)
            for t, (slope, miss) in enumerate(zip(slopes, misses, strict=True)):
                changes[t + 1] = slope * changes[t] + miss
            guess[1:] = found * np.exp(slopes * changes[:-1])
            if not np.isfinite(guess).all():
                break
            if np.abs(changes).max() < 3e-8:
                return guess[1:]
    return None


def _log_ratio(top: Array, bottom: Array) -> Array:
    return np.where(top == bottom, 0, np.log(top / bottom))
