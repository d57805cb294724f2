"""A recursion through many layers. A call of a law costs far more than a point, so deep layers are solved in runs."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from symgeom.errors import SymgeomError
from symgeom.numerics.float64.floats import Array

# The next states, from the numbers of some layers and the states that enter them: by layer, network and component.
Step = Callable[[Array, Array], Array]
_SINGLE_STEPS = 32
_MOST_STATES = 4096
_NUDGE = 1e-6
_MOST_ROUNDS = 7
# The slopes are good to the nudge, so a change of this size leaves an error near that of rounding.
_SETTLED = 3e-8


def orbit(step: Step, start: Array, depth: int) -> Array:
    """The states at every layer, the start first. `start` has a row for each network."""
    states = np.empty((depth + 1, *start.shape))
    states[0], done, patience, length = start, 0, _SINGLE_STEPS, _SINGLE_STEPS
    longest = _MOST_STATES // max(len(start), 1)
    while done < depth:
        if patience or longest < _SINGLE_STEPS:
            states[done + 1] = step(np.array([done]), states[done : done + 1])[0]
            done, patience = done + 1, max(patience - 1, 0)
        elif (run := _run(step, np.arange(done, min(done + length, depth)), *states[done - 1 : done + 1])) is not None:
            states[done + 1 : done + 1 + len(run)] = run
            done, length = done + len(run), min(2 * length, longest)
        elif length > _SINGLE_STEPS:
            length = max(length // 4, _SINGLE_STEPS)
        else:
            patience = _SINGLE_STEPS
    return states


def _run(step: Step, layers: Array, previous: Array, first: Array) -> Array | None:
    """Newton's method on the logarithms of all the states at once. None if it does not settle."""
    rate = np.nan_to_num(_log_ratio(first, previous), posinf=0, neginf=0)
    guess = first * np.exp(rate * np.arange(len(layers) + 1)[:, None, None])
    live = np.flatnonzero((np.isfinite(first) & (first != 0)).any(axis=0))
    nudges = 1 - _NUDGE * np.eye(first.shape[1] + 1, first.shape[1])[[-1, *live], None, None]
    with suppress(SymgeomError):  # A guess may stray where the true states do not.
        for _ in range(_MOST_ROUNDS):
            entering = (guess[:-1] * nudges).reshape(-1, *first.shape)
            found, *nudged = np.split(step(np.tile(layers, len(nudges)), entering), len(nudges))
            misses = _log_ratio(found, guess[1:])
            changes = misses.copy()
            if len(live):
                slopes = _log_ratio(np.stack(nudged, axis=-1), found[..., None])[:, :, live] / np.log1p(-_NUDGE)
                changes[..., live] = _accumulated(slopes, misses[..., live])
            if not np.isfinite(changes).all():
                break
            guess[1:] = found * np.exp(changes - misses)
            if np.abs(changes).max() < _SETTLED:
                return guess[1:]
    return None


def _accumulated(slopes: Array, terms: Array) -> Array:
    """The solution of x[t] = slopes[t] @ x[t − 1] + terms[t] from 0, by doubling the reach of each row."""
    slopes, terms, reach = slopes.copy(), terms.copy(), 1
    while reach < len(terms):
        terms[reach:] += np.einsum("...ij,...j->...i", slopes[reach:], terms[:-reach])
        slopes[reach:] = np.einsum("...ij,...jk->...ik", slopes[reach:], slopes[:-reach])
        reach *= 2
    return terms


def _log_ratio(top: Array, bottom: Array) -> Array:
    return np.where(top == bottom, 0, np.log(top / bottom))
