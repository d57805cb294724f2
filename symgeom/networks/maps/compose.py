"""From the description of a block to its map."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import sympy as sp

from symgeom.activation.reading.reader import Activation
from symgeom.laws.laws import derive
from symgeom.networks import parts
from symgeom.networks.layer import Layer, span_of
from symgeom.networks.maps.kernels import CLOSE, Kernels
from symgeom.networks.maps.linear import (
    CentringMap,
    DenseMap,
    DropoutMap,
    Maker,
    Map,
    NormMap,
    ResidualMap,
    SerialMap,
)
from symgeom.networks.maps.state import Numbers, Points
from symgeom.networks.maps.traits import traits
from symgeom.networks.maps.unit import UnitMap
from symgeom.numerics.float64.table import WIDEST_BOX

# Nearer to ±1 than this, the rounding of c shows in K̇ across a kink.
_CLOSE_AT_A_KINK = 1e-8
_HARMLESS_GROWTH = 100
_HARMLESS_GROWTH_PER_LAYER = 10
# One box of a table costs as much as the coefficients of so many inputs; and those of the most take 50 MB.
_INPUTS_FOR_A_BOX, _MOST_EXPANDED = 500, 25_000
_MOST_EXPANDED_LAYERS = 100  # More layers than this repay any table.

# The numbers that the names of variances stand for.
Values = Mapping[sp.Expr, Numbers]


class Maps:
    """A block, set up to act on inputs again and again. `point_count` is about how many will come, if many will."""

    def __init__(self, block: parts.Part, point_count: int = 0, is_repeated: bool = True) -> None:
        self.block = block if isinstance(block, parts.Serial) else parts.Serial(block)
        self.uses_mean = _uses_mean(self.block, False)
        self._keeps_mean = self.uses_mean and is_repeated
        self._point_count = point_count * sum(isinstance(part, parts.Unit) for part in self.block.walk())
        self.kernels: dict[Activation, Kernels] = {}

    def at(self, points: Points, values: Values | None = None) -> SerialMap:
        """The block acting on these single inputs."""
        return self._serial(self.block, self._keeps_mean, values or {}, False)(points)

    def expect(self, step: Map, pair_count: int = 0) -> None:
        """Set up for about so many pairs of the inputs of this map."""
        units = [unit for unit in step.walk() if isinstance(unit, UnitMap)]
        reach = _reach(units, step.after) if step.before.ntk is not None else CLOSE
        for kernels in self.kernels.values():
            own = [unit for unit in units if unit.kernels is kernels]
            kernels.most_expanded = _worth_expanding(own) if pair_count else 0
            # What the series leaves over is no sample of many more to come.
            count = 0 if len(step.before.activity) <= kernels.most_expanded else pair_count * len(own)
            kernels.expect(span_of(np.array([span_of(unit.before.activity) for unit in own])), count, reach)

    def _serial(self, block: parts.Serial, keeps_mean: bool, values: Values, is_centred: bool) -> partial[SerialMap]:
        """`keeps_mean` says whether the mean of the output matters, and `is_centred` whether LayerNorm follows."""
        makers = []
        for part in reversed(block.parts):
            makers += self._makers(part, keeps_mean, values, is_centred)[::-1]
            keeps_mean, is_centred = _uses_mean(part, keeps_mean), isinstance(part, parts.LayerNorm)
        return partial(SerialMap, makers[::-1])

    def _makers(self, part: parts.Part, keeps_mean: bool, values: Values, is_centred: bool) -> list[Maker]:
        def number(setting: sp.Expr) -> Numbers:
            return values[setting] if setting.is_Symbol else _float(setting)

        match part:
            case parts.Dense():
                return [partial(DenseMap, number(part.weight_var), number(part.bias_var))]
            case parts.Unit():
                activation = traits(part.activation).centred if is_centred else part.activation
                if activation not in self.kernels:
                    laws = part.laws if activation == part.activation else derive(activation)
                    self.kernels[activation] = Kernels(laws, self._point_count)
                return [partial(UnitMap, self.kernels[activation], keeps_mean)]
            case parts.Dropout():
                return [partial(DropoutMap, _float(part.rate))]
            case parts.Residual():
                return [partial(ResidualMap, _float(part.skip), self._serial(part.branch, True, values, is_centred))]
        return [CentringMap, NormMap] if isinstance(part, parts.LayerNorm) else [NormMap]


def _float(number: sp.Expr) -> float:
    return number.p / number.q if number.is_Rational else float(number)


def reads_means(block: parts.Part) -> bool:
    """Whether a mean over the neurons matters anywhere within it, even if that of its input does not."""
    return any(_uses_mean(part, False) for part in block.walk())


def _uses_mean(part: parts.Part, is_used_later: bool) -> bool:
    """Whether the mean of the input matters."""
    match part:
        case parts.Serial():
            for inner in reversed(part.parts):
                is_used_later = _uses_mean(inner, is_used_later)
            return is_used_later
        case parts.Residual():
            last = next(p for p in reversed(part.branch.parts) if not isinstance(p, parts.RMSNorm | parts.Dropout))
            return is_used_later or _uses_mean(part.branch, True) or not isinstance(last, parts.Dense | parts.LayerNorm)
    return isinstance(part, parts.LayerNorm) or (is_used_later and isinstance(part, parts.RMSNorm | parts.Dropout))


def _worth_expanding(units: list[UnitMap]) -> int:
    """For how many inputs in each layer Hermite coefficients cost less than the tables that the widest layer needs."""
    if len(units) > _MOST_EXPANDED_LAYERS:
        return 0
    spans = np.log([span_of(points.activity) for unit in units for points in (unit.before, unit.after)])
    boxes = np.ptp(spans, axis=1).max() / WIDEST_BOX
    return int(min(_INPUTS_FOR_A_BOX * boxes**2, _MOST_EXPANDED) / len(units)) if boxes > 2 else 0


def _reach(units: list[UnitMap], output: Points) -> float:
    """How near to c = ±1 a pair may come before its rounding errors matter."""
    # The NTK sums the magnifications of a change at each Dense, and so also those of a rounding error there.
    for count, points in enumerate([*(unit.before for unit in units), output]):
        allowed = (_HARMLESS_GROWTH + _HARMLESS_GROWTH_PER_LAYER * count) * points.activity
        if np.any((points.ntk > allowed) & (allowed > 0)):
            return CLOSE
    # K̇ moves with c at the rate q·χ2, and at a large variance a smooth bend is as sharp as a kink.
    for kernels in dict.fromkeys(unit.kernels for unit in units):
        tops = [(unit, unit.before.activity.argmax()) for unit in units if unit.kernels is kernels]
        q, gain = np.array([(unit.before.activity[top], unit.gain[top]) for unit, top in tops]).T
        lenient = Layer(kernels.of_points.laws, strict=False)
        if not np.all(q * lenient.one_point(lenient.laws.chi2, q) <= _HARMLESS_GROWTH * gain):
            return _CLOSE_AT_A_KINK
    return 0.0
