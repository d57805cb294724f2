"""The quick way to one value of a law. Whatever it cannot show to be accurate is left to the arrays."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NoReturn

import numpy as np

from symgeom.numerics.blueprint import Branch, Law
from symgeom.numerics.float64.bounds import CLOSE, UNDERFLOW
from symgeom.numerics.float64.fit import Axis
from symgeom.numerics.float64.floats import EPS, FLOATS
from symgeom.numerics.float64.scalar import SCALARS, Operand, Scalar, Scalars, as_scalar
from symgeom.numerics.float64.single import ROUNDED, Maker, OnePoint
from symgeom.numerics.float64.table import Source, Table

_TAIL = 1e-6  # Below this share of its scale, a value is left to the arrays, which may find more of its digits.
_KEPT_RANGE = 1e100  # of the variance, about 1
# One value does not wait for a table with more axes than these, or for one of an integrand that needs more panels.
_KEPT_PARAMETERS, _KEPT_PANELS = 1, 2000


def one_value(law: Law, at: Mapping[str, float], c_is_exact: bool) -> float | None:
    try:
        for branch in law.branches:
            if branch.when is None or _applies(branch.when, at):
                return _in_scalars(law, branch, at, c_is_exact)
    except (ArithmeticError, ValueError):  # Python raises where NumPy gives ∞ or NaN.
        pass
    return None


def _applies(when: Callable[..., bool], at: Mapping[str, float]) -> bool:
    with np.errstate(all="ignore"):
        return when(FLOATS, **{name: np.float64(value) for name, value in at.items()})


def _in_scalars(law: Law, branch: Branch, at: Mapping[str, float], c_is_exact: bool) -> float | None:
    point, closed = {name: Scalar(value, 0.0) for name, value in at.items()}, branch.closed
    if "one_minus_c" in at:
        below, above, c = point["one_minus_c"], point["one_plus_c"], point["c"]
        below.rad, above.rad, edge = 3 * EPS * below.mid, 3 * EPS * above.mid, min(below.mid, above.mid)
        if not c_is_exact:
            c.rad = abs(1 - abs(c.mid) - edge) + 4 * EPS * edge
        if abs(c.mid) > CLOSE and edge and branch.close is not None:
            closed = branch.close
    if closed is not None and _suffices(law, branch, found := as_scalar(closed(SCALARS, **point)), SCALARS, point):
        return found.mid
    for route in branch.integrals if len(law.parameters) <= _KEPT_PARAMETERS else ():
        means = _KeptMeans([at[name] for name in law.parameters])
        found = as_scalar(route(means, **point))
        # Where there is no better route, a signed law asks only that each mean is right on its own scale.
        is_best = law.signed and closed is None and len(branch.integrals) == 1
        if _suffices(law, branch, found, means, point) or (is_best and found.rad < _TAIL * abs(found.mid) < math.inf):
            return found.mid
    return None


def _suffices(law: Law, branch: Branch, found: Scalar, arithmetic: Scalars, point: Mapping[str, Scalar]) -> bool:
    size = abs(found.mid)
    if found.rad <= law.tolerance * size < math.inf:
        return True
    if branch.scale is None or not math.isfinite(size):
        return False
    scale = as_scalar(branch.scale(arithmetic, **point))
    return found.rad <= (law.tolerance * (scale.mid - scale.rad) if size > _TAIL * scale.mid else UNDERFLOW)


class _KeptMeans(Scalars):
    """One-point means from tables that are kept between calls. They lie on fixed boxes, so no call affects another."""

    def __init__(self, parameters: list[float]) -> None:
        self._parameters = parameters

    def mean(self, make: Maker, variance: Operand) -> Scalar:
        q = as_scalar(variance)
        if not (1 / _KEPT_RANGE < q.mid < _KEPT_RANGE and q.rad <= ROUNDED * q.mid):
            raise ArithmeticError
        table = _kept_table(make, (math.frexp(q.mid)[1] + 1) // 4, *map(_octave, self._parameters))
        if (found := table.at([*self._parameters, q.mid])) is None:
            raise ArithmeticError
        return Scalar(*found)

    def pair(self, *_: object) -> NoReturn:
        raise ArithmeticError

    spread = pair


def _octave(value: float) -> tuple[float, float]:
    """Between 0 and ±1, or else between powers of two."""
    far = math.copysign(2.0 ** max(math.frexp(value)[1], 0), value)
    near = far / 2 if abs(far) > 1 else 0.0
    return (near, far) if far > 0 else (far, near)


@lru_cache(maxsize=2048)
def _kept_table(make: Maker, box: int, *spans: tuple[float, float]) -> Table:
    axes = (*(Axis(*span, "linear") for span in spans), Axis(16.0**box / 4, 16.0**box * 4, "log"))
    return Table(_kept_source(make, len(spans)), axes)


@lru_cache(maxsize=256)
def _kept_source(make: Maker, parameters: int) -> Source:
    return OnePoint(make, [None] * parameters, _KEPT_PANELS).source
