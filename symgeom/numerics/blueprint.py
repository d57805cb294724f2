"""The records in which generated code describes a law, whatever arithmetic then evaluates it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from symgeom.arguments import Kind

# A number or an array of whichever arithmetic runs the generated code.
Value: TypeAlias = Any


@dataclass(frozen=True)
class Piece:
    """A smooth function, and its inner arguments: wherever one of them changes quickly, the function may too."""

    value: Callable[[Value], Value]
    inner: Callable[[Value], Sequence[Value]] = lambda x: ()


@dataclass(frozen=True)
class Integrand:
    """Pieces between ascending breakpoints, and deltas as (place, order of derivative, weight)."""

    pieces: Sequence[Piece]
    breaks: Sequence[Value] = ()
    deltas: Sequence[tuple[Value, int, Value]] = ()
    parity: int = 0  # 1 if even, −1 if odd


@dataclass(frozen=True)
class Branch:
    """A law where `when` holds: a closed form, equivalent integrals, or else the reason why it has no value.

    Each is a function of the arithmetic and the coordinates. The error is judged against the larger of the value and
    `scale`. `close` is the closed form again, written for inputs that are nearly equal or nearly opposite.
    """

    closed: Callable[..., Value] | None = None
    close: Callable[..., Value] | None = None
    integrals: Sequence[Callable[..., Value]] = ()
    scale: Callable[..., Value] | None = None
    when: Callable[..., Value] | None = None
    infinite: int = 0
    undefined: str = ""
    refused: str = ""


@dataclass(frozen=True, eq=False)
class Law:
    """`signed` says that the integrands change sign, so that the error is judged against the mean of their size.

    One that `can_cancel` may need more digits of its means than it has itself. `rescue` then gives it at one point.
    It has no value where one of its `margins` is negative. Each is a law too, and comes with the reason.
    """

    name: str
    kind: Kind
    branches: Sequence[Branch]
    parameters: Sequence[str] = ()
    needs: Sequence[str] = ()
    tolerance: float = 1e-12
    signed: bool = False
    symmetric: bool = False
    can_cancel: bool = False
    rescue: Callable[[Mapping[str, float]], float] | None = None
    margins: Sequence[tuple["Law", str]] = ()

    def own(self, given: Mapping[str, Value]) -> dict[str, Value]:
        """Of the arguments of a kindred law, those that this one takes."""
        return {
            name: value for name, value in given.items() if name in (*self.kind.value, *self.needs, *self.parameters)
        }


# A value at variance 0 is the limit from above, read off the trend between these two.
VANISHING = (1e-50, 1e-70)
# A value that changes by this factor between two such points tends to 0 or to ∞.
_TREND = 1e3


def trend(near: Value, near_error: Value, nearer: Value, error: Value, tolerance: Value) -> tuple[Value, Value, Value]:
    """Whether two values on the way to a limit, with their errors, grow without bound, fall to 0, or have settled."""
    is_sharp = error <= 2 * near_error
    grows = abs(nearer) - error > _TREND * (abs(near) + near_error)
    falls = ((abs(nearer) <= error) | (abs(nearer) <= abs(near) / _TREND)) & is_sharp
    return grows, falls, (abs(nearer - near) <= error + near_error + tolerance * abs(near)) & is_sharp


# The functions that generated code may call, and that every array library has under these names.
ELEMENTARY = "exp expm1 log log1p sqrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh abs".split()
