"""What no closed form gives safely is computed on the host, by code that adapts to the data and bounds its error."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from symgeom.numerics.blueprint import Law
from symgeom.numerics.float64.arrays import evaluate
from symgeom.numerics.float64.floats import Array

# Half of what is promised in float64, and a tenth in float32, whose own rounding comes on top.
_TOLERANCES = {False: 5e-10, True: 1e-6}


@cache
def with_tolerance(law: Law, is_short: bool) -> Law:
    return replace(law, tolerance=_TOLERANCES[is_short])


def on_host(law: Law, names: Sequence[str], is_open: Array, arrays: Sequence[Array]) -> Array:
    """The law where `is_open`; NaN elsewhere, and wherever it has no value that can be vouched for."""
    given = dict(zip(names, arrays, strict=True))
    if is_open.all():
        return np.array(np.broadcast_to(evaluate(law, False, **given), is_open.shape))
    values = np.full(is_open.shape, np.nan)
    given = {name: a.ravel() if a.size == 1 else np.broadcast_to(a, values.shape)[is_open] for name, a in given.items()}
    values[is_open] = evaluate(law, False, **given)
    return values
