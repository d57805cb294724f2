"""The records in which generated code describes a law, whatever arithmetic then evaluates it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from symgeom.arguments import Kind


@dataclass(frozen=True)
class Piece:
    """A smooth function, and its inner arguments: wherever one of them changes quickly, the function may too."""

    value: Callable[[Any], Any]
    inner: Callable[[Any], Sequence[Any]] = lambda x: ()


@dataclass(frozen=True)
class Integrand:
    """Pieces between ascending breakpoints, and deltas as (place, order of derivative, weight)."""

    pieces: Sequence[Piece]
    breaks: Sequence[Any] = ()
    deltas: Sequence[tuple[Any, int, Any]] = ()
    parity: int = 0  # 1 if even, −1 if odd


@dataclass(frozen=True)
class Branch:
    """A law where `when` holds: a closed form, equivalent integrals, or else the reason why it has no value.

    Each is a function of the arithmetic and the coordinates. The error is judged against the larger of the value and
    `scale`. `close` is the closed form again, written for inputs that are nearly equal or nearly opposite.
    """

    closed: Callable[..., Any] | None = None
    close: Callable[..., Any] | None = None
    integrals: Sequence[Callable[..., Any]] = ()
    scale: Callable[..., Any] | None = None
    when: Callable[..., Any] | None = None
    infinite: int = 0
    undefined: str = ""
    refused: str = ""


@dataclass(frozen=True, eq=False)
class Law:
    """`signed` says that the integrands change sign, so that the error is judged against the mean of their size.

    One that `can_cancel` may need more digits of its means than it has itself. `rescue` then gives it at one point.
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


# A value at variance 0 is the limit from above, read off the trend between these two.
VANISHING = (1e-50, 1e-70)
# The functions that generated code may call, and that every array library has under these names.
ELEMENTARY = "exp expm1 log log1p sqrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh abs".split()
