"""Closed forms that are known to round little need no more than this."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from symgeom.arguments import VARIANCES, Kind, check_names, coordinates, with_both_variances
from symgeom.errors import AccuracyError, ArgumentError, UndefinedError
from symgeom.numerics.float64.arrays import broadcast_shape, check_values, real_array
from symgeom.numerics.float64.floats import Array

# Before NumPy 2, asin is only arcsin.
NUMPY = SimpleNamespace(**vars(np) | {"a" + name[3:]: f for name, f in vars(np).items() if name.startswith("arc")})
SCIPY = SimpleNamespace(**vars(NUMPY), erf=special.erf, erfc=special.erfc)


@dataclass(frozen=True)
class Plain:
    """Its form holds for variances from 1/reach to reach, and at 0. `reason` says why it is NaN, where it is."""

    name: str
    kind: Kind
    needs: Sequence[str]
    reach: float
    form: Callable[..., ArrayLike]
    reason: str = ""


def plain_value(xp: SimpleNamespace, law: Plain, arguments: Mapping[str, ArrayLike | None]) -> Array:
    given = {name: real_array(value, name).astype(float) for name, value in arguments.items() if value is not None}
    check_names(law.kind, law.needs, given)
    values = np.empty(broadcast_shape(given))
    with np.errstate(all="ignore"):
        check_values(given)
        at = coordinates(with_both_variances(law.kind, given), np.where)
        values[...] = law.form(xp, **at)
    if np.isinf(at.get("q", 0)).any():
        raise ArgumentError("weight_var*activity + bias_var must be finite")
    for name in (name for name in VARIANCES if name in at):
        if np.any((at[name] > law.reach) | (at[name] < 1 / law.reach) & (at[name] > 0)):
            raise AccuracyError(f"{law.name} holds where {name} is 0, or from {1 / law.reach:g} to {law.reach:g}")
    is_unknown = sum(np.isnan(array) for array in given.values()) > 0
    if np.any(np.isnan(values) & ~is_unknown):
        raise UndefinedError(f"{law.name} has no value at some of these arguments: {law.reason}")
    return np.where(is_unknown, np.nan, values)[()]
