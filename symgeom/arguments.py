"""The arguments of a law, and the coordinates q and c that they fix. Written for any kind of number or array."""

from collections.abc import Callable, Collection, Iterator, Mapping
from enum import Enum
from numbers import Integral
from typing import Any, TypeAlias

from symgeom.errors import ArgumentError

# A fraction, a float, or an array of any framework.
Real: TypeAlias = Any
LAYER = ("weight_var", "bias_var", "activity")
VARIANCES = ("q", "q1", "q2")
COORDINATES = (*VARIANCES, "c")
# Rounding may put a correlation this far outside [−1, 1].
SLACK = 1e-12
MAX_DERIVATIVES = 8


class Kind(Enum):
    """The arguments that a formula may be given."""

    ONE_POINT = (*LAYER, "q")
    OVERLAP = (*LAYER, "overlap", "q", "c")
    DISTANCE = (*LAYER, "distance", "q", "c")
    TWO_POINTS = ("q1", "q2", "c", "q")  # q sets both variances
    INPUTS = ("activity", "overlap", "distance")  # as for a block, which has no one q


def check_names(kind: Kind, needs: Collection[str], given: Collection[str]) -> None:
    """`needs` names what the formula itself uses: parameters, or weight_var."""
    allowed = list(dict.fromkeys([*kind.value, *needs]))
    if unknown := [name for name in given if name not in allowed]:
        raise ArgumentError(f"unknown argument {unknown[0]}; the arguments are {', '.join(allowed)}")
    clashes = {"q": ("bias_var", "activity", "q1", "q2"), "c": ("overlap", "distance"), "overlap": ("distance",)}
    for name, others in clashes.items():
        if name in given and (clash := [other for other in others if other in given]):
            raise ArgumentError(f"give {name} or {clash[0]}, not both")
    required = [] if "q" in given or kind is Kind.INPUTS else ["q1", "q2"] if kind is Kind.TWO_POINTS else [*LAYER]
    if "c" in kind.value and "c" not in given:
        if kind is Kind.OVERLAP and "q" in given:
            raise ArgumentError(
                "q and overlap do not fix c: give q and c, or weight_var, bias_var, activity and overlap"
            )
        required += ["c"] if kind is Kind.TWO_POINTS else [kind.name.lower(), "weight_var"]
    required += [name for name in needs if name not in COORDINATES]
    if missing := [name for name in dict.fromkeys(required) if name not in given]:
        raise ArgumentError(f"missing argument: {', '.join(missing)}")


def without_fixed(fixed: Collection[str], /, **arguments: Real) -> dict[str, Real]:
    """For a formula that has lost these arguments to `subs`. Any value stands in for a lost coordinate."""
    given = {name: value for name, value in arguments.items() if value is not None}
    if {"activity", "bias_var"} <= given.keys() or {"q", "distance"} <= given.keys():  # These make q or c.
        return given
    if stale := [name for name in fixed if name in given]:
        raise ArgumentError(f"a value has been put in for {stale[0]}, so it is no argument any more")
    if "q" in fixed and "distance" in given:
        raise ArgumentError("a value has been put in for q, so the distance does not fix c: give c")
    return {name: 1.0 for name in fixed if name == "c" or (name in VARIANCES and "q" not in given)} | given


def with_both_variances(kind: Kind, given: dict[str, Real]) -> dict[str, Real]:
    if kind is not Kind.TWO_POINTS or "q" not in given:
        return given
    return {name: value for name, value in given.items() if name != "q"} | {"q1": given["q"], "q2": given["q"]}


def whole(value: object, name: str, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise ArgumentError(f"{name} must be a whole number from {least} to {most}")
    return int(value)


def violations(given: Mapping[str, Real]) -> Iterator[tuple[Real, str]]:
    """Each rule on the arguments: where it is broken, and what to say."""
    for name, value in given.items():
        yield abs(value) == float("inf"), f"{name} must be finite"
        if name in (*LAYER, *VARIANCES, "distance"):
            yield value < 0, f"{name} must not be negative"
        elif name in ("c", "overlap"):
            yield abs(value) > 1 + SLACK, f"{name} must lie in [-1, 1]"
    if "distance" in given and "activity" in given:
        yield given["distance"] > 4 * given["activity"] * (1 + SLACK), "distance must be at most 4*activity"
    elif {"distance", "q", "weight_var"} <= given.keys():
        yield given["weight_var"] * given["distance"] > 4 * given["q"] * (1 + SLACK), "distance is too large for q"


def coordinates(given: Mapping[str, Real], where: Callable[[Real, Real, Real], Real]) -> dict[str, Real]:
    """The arguments with q and c, and with 1 − c and 1 + c each to its own full precision."""
    at = dict(given)
    if has_layer := all(name in at for name in LAYER):
        at["q"] = at["weight_var"] * at["activity"] + at["bias_var"]

    def ratio(top: Real, bottom: Real, otherwise: Real) -> Real:
        return where(bottom == 0, otherwise, top / where(bottom == 0, 1 + bottom, bottom))

    if "c" in at:
        below, above = 1 - at["c"], 1 + at["c"]
    elif has_layer and ("overlap" in at or "distance" in at):
        if "overlap" in at:
            below, above = 1 - at["overlap"], 1 + at["overlap"]
        else:
            below = ratio(at["distance"], 2 * at["activity"], 0 * at["distance"])
            above = ratio(4 * at["activity"] - at["distance"], 2 * at["activity"], 2 + 0 * at["distance"])
        # The bias is common to both inputs. At q = 0 there is none, so the input's overlap passes through.
        share = ratio(at["weight_var"] * at["activity"], at["q"], 1 + at["q"])
        below, above = share * below, share * above + 2 * ratio(at["bias_var"], at["q"], at["q"])
    elif "distance" in at and "q" in at:
        below = ratio(at["weight_var"] * at["distance"], 2 * at["q"], 0 * at["distance"])
        above = 2 - below
    else:
        return at
    is_over, is_under = below < 0, above < 0
    at["c"] = where(is_over, 1, where(is_under, -1, at["c"] if "c" in at else 1 - below))
    at["one_minus_c"], at["one_plus_c"] = where(is_over, 0, below), where(is_under, 0, above)
    return at
