"""A copy of a Python function in which calls that would turn a traced input into plain floats are diverted."""

import math
import types
from collections.abc import Callable

import numpy as np

from symgeom.activation.reading import frameworks
from symgeom.activation.reading.callables.operations import Foreign

# Given one of those functions, its name and its library's table, what to call in its place.
Diversion = Callable[[Foreign, str, str], Foreign]
_CONVERSIONS = (np.asarray, np.asanyarray, np.array, np.atleast_1d)


class _Diverted:
    """A module, or SciPy's normal distribution, whose members are diverted as they are asked for."""

    def __init__(self, owner: object, divert: Diversion) -> None:
        self._owner, self._divert = owner, divert

    def __getattr__(self, name: str) -> object:
        return diverted(getattr(self._owner, name), self._divert)


def _is_normal(value: object) -> bool:
    return type(value).__name__ == "norm_gen"  # By name, so that scipy.stats need not be imported.


def diverted(value: object, divert: Diversion) -> object:
    """The value as a traced function should see it. The original is never changed."""
    if isinstance(value, types.ModuleType) or _is_normal(value):
        return _Diverted(value, divert)
    if isinstance(value, types.BuiltinFunctionType) and value.__self__ is math:
        return divert(value, value.__name__, frameworks.TABLES["math"])
    if isinstance(value, types.MethodType) and _is_normal(value.__self__):
        return divert(value, value.__name__, frameworks.TABLES["norm"])
    if conversion := next((known for known in _CONVERSIONS if value is known), None):
        return divert(conversion, "asarray", frameworks.TABLES["numpy"])
    if isinstance(value, types.FunctionType) and (value.__module__ or "").split(".")[0] not in ("numpy", "scipy"):
        return lambda *arguments, **options: _copied(value, divert)(*arguments, **options)
    return value


def _copied(function: types.FunctionType, divert: Diversion) -> Foreign:
    space = {
        name: value if name[:2] == "__" else diverted(value, divert) for name, value in function.__globals__.items()
    }
    cells = tuple(types.CellType(diverted(cell.cell_contents, divert)) for cell in function.__closure__ or ())
    copy = types.FunctionType(function.__code__, space, function.__name__, function.__defaults__, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
