"""Follow a function of NumPy arrays, or of one Python number, by giving it an expression in place of its input."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NoReturn

import numpy as np
import sympy as sp

from symgeom.activation.limits import MAX_KINKS, past_limit
from symgeom.activation.reading import frameworks, vocabulary
from symgeom.activation.reading.callables import operations
from symgeom.activation.reading.callables.detours import diverted
from symgeom.activation.reading.callables.operations import Floats, Foreign, Subject
from symgeom.activation.reading.functions import Value, checked, extended
from symgeom.errors import ReadingError
from symgeom.special import Unspecified

_TABLE = frameworks.TABLES["numpy"] + frameworks.TABLES["scipy.special"]


class _Undecided(BaseException):
    """The function has asked whether a condition holds. It is run again for each answer."""


class _Traced(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands for an array, each of whose entries is `expr`."""

    dtype = np.dtype(float)

    def __init__(self, expr: sp.Expr, shape: tuple[int, ...], answers: dict[sp.Expr, bool]) -> None:
        self.expr, self.shape, self.ndim, self._answers = expr, shape, len(shape), answers

    def _like(self, expr: sp.Expr) -> "_Traced":
        return _Traced(expr, self.shape, self._answers)

    def _applied(self, name: str, /, *arguments: object, out: object = None, **options: object) -> "_Traced":
        operations.check_known(name, _TABLE)
        keywords = {key: _value(option) for key, option in options.items() if key != "dtype"}
        expr = operations.applied(name, _TABLE, [_value(argument) for argument in arguments], keywords)
        target = self._like(expr) if out is None else out[0] if isinstance(out, tuple) else out
        assert isinstance(target, _Traced), "out= must be an array that is made from the input"
        target.expr = expr
        return target

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *arguments: object, **options: object) -> "_Traced":
        return self._applied(ufunc.__name__ + ("" if method == "__call__" else f".{method}"), *arguments, **options)

    def __array_function__(self, function: Foreign, _: object, arguments: tuple, options: dict) -> "_Traced":
        if function in _OF_SEQUENCES:
            return self._like(_OF_SEQUENCES[function](*arguments, **options))
        if function is np.empty_like:
            return self._like(Unspecified(0))
        return self._applied(function.__name__, *arguments, **options)

    def __array__(self, dtype: object = None, copy: bool | None = None) -> np.ndarray:
        """NumPy then works on this object as on a number, by its operators and methods."""
        if dtype not in (None, object):
            self.__float__()
        holder = np.empty((), object)
        holder[()] = self
        return holder

    def __float__(self) -> NoReturn:
        raise ReadingError("it turns its input into plain floats: use the functions of NumPy and scipy.special on it")

    def __getattr__(self, name: str) -> Callable[..., "_Traced"]:
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *arguments, **options: self._applied(name, self, *arguments, **options)

    def clip(self, min: object = None, max: object = None) -> "_Traced":
        return self._applied("clip", self, min, max)

    def astype(self, dtype: type, copy: bool = True) -> "_Traced":
        return self._like(operations.cast(self.expr, np.dtype(dtype).kind))

    def __getitem__(self, mask: object) -> "_Traced":
        _mask(mask)
        return self._like(self.expr)

    def __setitem__(self, mask: object, value: object) -> None:
        self.expr = vocabulary.where(_mask(mask), _number(value), self.expr)

    def __bool__(self) -> bool:
        test = operations.cast(self.expr, "b")
        if not test.is_Number and test not in self._answers:
            raise _Undecided(test)
        return self._answers.get(test, test != 0)


def _value(argument: object) -> Value:
    if isinstance(argument, np.ndarray) and argument.dtype == object:
        argument = argument.item()
    return (
        argument.expr if isinstance(argument, _Traced) else None if argument is None else operations.constant(argument)
    )


def _number(argument: object) -> sp.Expr:
    return extended(_value(argument))


def _mask(index: object) -> sp.Expr:
    if not isinstance(index, _Traced):
        raise operations.unknown("index")
    return vocabulary.condition(index.expr)


def _selected(condlist: Sequence[object], choicelist: Sequence[object], default: object = 0) -> sp.Expr:
    branches = [(_number(value), _number(when)) for value, when in zip(choicelist, condlist, strict=True)]
    return vocabulary.piecewise(*branches, (_number(default), sp.S.One))


def _pieced(x: _Traced, conditions: list[object], pieces: list[object]) -> sp.Expr:
    """In `np.piecewise` the last condition that holds decides, and a spare piece is the default."""
    values = [piece(x.copy()) if callable(piece) else piece for piece in pieces]
    return _selected(conditions[::-1], values[: len(conditions)][::-1], *values[len(conditions) :])


def _polynomial(p: Sequence[object], x: _Traced) -> sp.Expr:
    return sp.Add(*(_number(coefficient) * x.expr**power for power, coefficient in enumerate(list(p)[::-1])))


def _interpolated(
    x: _Traced, xp: Sequence[float], fp: Sequence[float], left: object = None, right: object = None
) -> sp.Expr:
    if len(xp) > MAX_KINKS:
        raise past_limit(f"a function may have at most {MAX_KINKS} kinks")
    knots = [(_number(at), _number(value)) for at, value in zip(xp, fp, strict=True)]
    branches = [(knots[0][1] if left is None else _number(left), vocabulary.compare(x.expr, "<", knots[0][0]))]
    for (a, start), (b, end) in pairwise(knots):
        branches += [(start + (end - start) * (x.expr - a) / (b - a), vocabulary.compare(x.expr, "<", b))] * (a != b)
    return vocabulary.piecewise(*branches, (knots[-1][1] if right is None else _number(right), sp.S.One))


_OF_SEQUENCES: dict[Foreign, Callable[..., sp.Expr]] = {
    np.select: _selected,
    np.piecewise: _pieced,
    np.polyval: _polynomial,
    np.interp: _interpolated,
}


def _diversion(original: Foreign, name: str, table: str) -> Foreign:
    def call(*arguments: object, **options: object) -> object:
        traced = next((argument for argument in arguments if isinstance(argument, _Traced)), None)
        if traced is None:
            return original(*arguments, **options)
        if name == "asarray":
            kind = original(0.0, *arguments[1:], **options).dtype.kind  # type: ignore[attr-defined]
            return (
                traced if kind == "f" and original is not np.array else traced._like(operations.cast(traced.expr, kind))
            )
        keywords = {key: _value(option) for key, option in options.items()}
        return traced._like(operations.applied(name, table, [_value(argument) for argument in arguments], keywords))

    return call


def subject(function: Foreign, is_scalar: bool = False) -> Subject:
    def at(*point: float) -> object:
        try:
            return function(*point)
        except OverflowError:
            return np.inf

    def run(points: Sequence[Floats]) -> Floats:
        if is_scalar:
            result: object = np.array([at(*point) for point in zip(*(a.flat for a in points), strict=True)])
        else:
            result = function(*(array.copy() for array in points))
        if not isinstance(result, np.ndarray | np.generic) or result.dtype.kind not in "fbiu":
            raise TypeError(f"it returns {type(result).__name__}, not an array of real numbers")
        return np.asarray(result, float)

    def trace(points: Sequence[Floats], variables: Sequence[sp.Symbol]) -> sp.Expr:
        runs = iter(range(2 * MAX_KINKS))

        def followed(answers: dict[sp.Expr, bool]) -> sp.Expr:
            if next(runs, None) is None:
                raise past_limit(f"a function may have at most {MAX_KINKS} branches")
            try:
                plain = diverted(getattr(function, "pyfunc", function), _diversion)  # np.vectorize holds a pyfunc.
                assert callable(plain)
                return _number(plain(*(_Traced(symbol, points[0].shape, answers) for symbol in variables)))
            except _Undecided as undecided:
                test = undecided.args[0]
            return checked(vocabulary.where(test, *(followed(answers | {test: holds}) for holds in (True, False))))

        return followed({})

    return Subject(run, trace)
