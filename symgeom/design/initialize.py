"""The variances at which a deep plain network keeps its signal and its gradient."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from symgeom.arguments import whole
from symgeom.codegen.targets import target_name
from symgeom.design.tailor import one_input
from symgeom.display.document import Displayed, Document
from symgeom.errors import AccuracyError, ArgumentError, UndefinedError
from symgeom.laws.documents import title
from symgeom.laws.laws import Laws
from symgeom.networks.fixed.edge import critical_curve
from symgeom.networks.fixed.survey import survey
from symgeom.networks.inputs import MAX_DEPTH, scalar
from symgeom.networks.layer import NO_TABLES, Layer
from symgeom.numerics.float64.floats import Array

if TYPE_CHECKING:
    import torch

Model = TypeVar("Model", bound="torch.nn.Module")
# The choice is among round values of q: across the scales of φ, and at least so many decades each way from 1.
_ROUND, _DECADES = (1, 1.5, 2, 3, 5, 7), 8
# The search first ends at these powers of ten, all below the last.
_EARLY_STOPS = (1, 3)
# Finite layers scatter q, so a point should be stable at this many times more and less.
_MARGIN = 2
# Without a stable point, an error in q may grow by this factor through the whole network.
_MOST_DRIFT = 1.5
# A layer's nonlinearity is Var[φ′]/E[φ′²]. At 2/depth, two inputs close in by a factor of order 1 through the network.
_NONLINEARITY, _MOST_NONLINEAR = 2, 0.2
# Among points that are about as near that aim, one with q near 1 is taken.
_PULL_TO_ONE = 0.2
# E[φ′²]²/E[φ′⁴] is the share of the neurons that carry the gradient. At this, its median halves in 50 layers of 512.
_LEAST_SHARE = 0.1
# A ratio of laws this near 1 may be 1.
_ROUNDING = 1e-11

_CODE = {
    "torch": """\
import torch


def initialize(model):
    # For a plain stack whose Linear layers were made in the order in which they run.
    layers = [module for module in model.modules() if isinstance(module, torch.nn.Linear)]
    for index, layer in enumerate(layers):
        weight_var = {plan.input_weight_var:.10g} if index == 0 else {plan.weight_var:.10g}
        torch.nn.init.normal_(layer.weight, std=(weight_var / layer.in_features) ** 0.5)
        if layer.bias is not None:
            torch.nn.init.normal_(layer.bias, std={plan.bias_std:.10g})
    return model
""",
    "jax": """\
from jax.nn import initializers

first_kernel_init = initializers.variance_scaling({plan.input_weight_var:.10g}, "fan_in", "normal")
kernel_init = initializers.variance_scaling({plan.weight_var:.10g}, "fan_in", "normal")
bias_init = initializers.normal({plan.bias_std:.10g})
""",
}


@dataclass(frozen=True)
class Initialization(Displayed):
    """Weights have the variance weight_var/fan-in, or in the first layer input_weight_var/fan-in; biases, bias_var.

    Every pre-activation then has the variance q, if the inputs have the mean square `activity`. `stable` says that
    this holds at any depth, and not just at `depth`.
    """

    laws: Laws
    depth: int
    activity: float
    weight_var: float
    bias_var: float
    q: float
    input_weight_var: float
    stable: bool
    reason: str

    @property
    def bias_std(self) -> float:
        return math.sqrt(self.bias_var)

    def code(self, target: str = "torch") -> str:
        """The lines for torch or jax.

        >>> print(sg.initialize("relu", depth=50).code("jax").splitlines()[3])
        kernel_init = initializers.variance_scaling(2, "fan_in", "normal")
        """
        return _CODE[target_name(target, _CODE)].format(plan=self)

    def apply(self, model: Model) -> Model:
        """Fill the Linear layers of a PyTorch model in the order in which they run, and return the model.

        It must be a plain stack of Linear layers and this activation. Any other is an error, and is left as it was.
        """
        from symgeom.design.stack import fill  # It needs PyTorch.

        fill(model, self)
        return model

    def document(self) -> Document:
        page = Document()
        page.heading(2, f"Initialisation of {self.depth} layers of {title(self.laws.activation)}")
        names = ("weight_var", "bias_var", "q", "input_weight_var")
        page.table(("quantity", "value"), *((name, f"{getattr(self, name):.10g}") for name in names))
        page.say(self.reason)
        variances = {"first weights": self.input_weight_var, "other weights": self.weight_var}
        page.table(
            ("initialise", "with torch.nn.init", "with jax.nn.initializers"),
            *(
                (name, f"normal_(w, std=({v:.8g}/fan_in)**0.5)", f'variance_scaling({v:.8g}, "fan_in", "normal")')
                for name, v in variances.items()
            ),
            ("biases", f"normal_(b, std={self.bias_std:.8g})", f"normal({self.bias_std:.8g})"),
        )
        return page


def initialize(phi: object, depth: int, activity: float = 1) -> Initialization:
    """The variances for a plain network of `depth` layers of φ, whose inputs have the mean square `activity`.

    The result has `.weight_var`, `.bias_var`, `.q`, `.input_weight_var`, `.reason`, `.code` and `.apply`.

    >>> plan = sg.initialize("silu", depth=50)
    >>> round(plan.weight_var, 4), round(plan.bias_var, 4), plan.q, round(plan.input_weight_var, 4)
    (1.9684, 0.8583, 30.0, 29.1417)
    """
    laws, depth, activity = one_input(phi), whole(depth, "depth", 1, MAX_DEPTH), scalar(activity, "activity")
    if activity <= 0:
        raise ArgumentError("activity, the mean square of the inputs, must be positive")
    try:
        curve = critical_curve(laws)
    except UndefinedError as error:
        raise UndefinedError(f"no initialisation keeps the gradient, since {error}") from None
    q, is_stable = _chosen(laws, depth)
    weight_var, bias_var = (max(float(value), 0.0) for value in curve(q or 1))
    if q is None:
        reason = "This weight variance, without a bias, keeps the gradient's norm and every variance of the signal."
        return Initialization(laws, depth, activity, weight_var, 0.0, weight_var * activity, weight_var, True, reason)
    fate = "the layers return to it" if is_stable else f"though unstable it hardly drifts in {depth} layers"
    reason = (
        f"On the edge of chaos a layer keeps the gradient's norm; the first layer brings inputs of mean square "
        f"{activity:g} straight to its fixed variance q = {q:g}, and {fate}."
    )
    return Initialization(laws, depth, activity, weight_var, bias_var, q, (q - bias_var) / activity, is_stable, reason)


@np.errstate(all="ignore")
def _chosen(laws: Laws, depth: int) -> tuple[float | None, bool]:
    """The q on the edge whose nonlinearity best suits the depth, and whether it is stable. None if every q is fixed.

    A large q may be slow to integrate, so it is looked at only if it could be the best.
    """
    small, large = sorted(survey(laws.chi1).decades.values())
    for stop in (*_EARLY_STOPS, max(large, _DECADES)):
        try:
            q, is_stable, cost = _best(laws, depth, range(min(small, -_DECADES), stop))
        except (AccuracyError, UndefinedError):
            if stop not in _EARLY_STOPS:
                raise
        else:
            if cost < _pull(10.0**stop):
                break
    return q, is_stable


def _pull(q: Array | float) -> Array:
    return _PULL_TO_ONE * np.abs(np.arcsinh(np.log(q) / 2))


def _best(laws: Laws, depth: int, powers: range) -> tuple[float | None, bool, float]:
    """Within these decades; and its cost, which is infinite if any point that is more stable would be taken first."""
    layer = Layer(laws, NO_TABLES, strict=False)
    q = np.array([float(f"{digits}e{power}") for power in powers for digits in _ROUND])
    around = np.outer([1 / _MARGIN, 1, _MARGIN], q)
    gains, (_, activity, above) = layer.gain(around), layer.activity(around)
    slopes, gain = np.abs(layer.activity_rate(around)) / gains, gains[1]
    bias_share = 1 - activity / gain / q
    if (np.abs(bias_share) < _ROUNDING).all():
        return None, True, math.inf
    first, fourth = (layer.one_point(laws.formula(f"E[phi'(u)^{power}]"), q) for power in (1, 4))
    # A slope of 1 at q may hide a runaway from a little further up.
    drift = np.maximum(slopes[1], (above - activity) / gain / ((_MARGIN - 1) * q))
    tests = {
        "the bias variance would be negative": bias_share > -_ROUNDING,
        f"the variance runs away within {depth} layers": drift <= _MOST_DRIFT ** (1 / depth),
        f"fewer than 1 neuron in {1 / _LEAST_SHARE:g} carries it": gain**2 / fourth >= _LEAST_SHARE,
    }
    is_good, faults = np.isfinite(bias_share + drift + first), []
    if not is_good.any():
        raise AccuracyError(f"χ0 and χ1 have no finite value at any q from 1e{powers.start} to 1e{powers.stop}")
    for fault, passes in tests.items():
        faults += [fault] * bool((is_good & ~passes).any())
        is_good &= passes
    if not is_good.any():
        raise UndefinedError(
            f"no initialisation suits this activation: wherever the gradient is kept, for q from 1e{powers.start} to "
            f"1e{powers.stop}, {' or '.join(faults)}. `tailor` can shift and scale it so that one does"
        )
    nonlinearity, aim = np.maximum(1 - first**2 / gain, _ROUNDING), min(_NONLINEARITY / depth, _MOST_NONLINEAR)
    cost = np.abs(np.log(nonlinearity / aim)) + _pull(q)
    is_stable = slopes < 1 - _ROUNDING
    best = np.lexsort([cost, ~is_stable.all(axis=0), ~is_stable[1], ~is_good])[0]
    return float(q[best]), bool(is_stable[1, best]), cost[best] if is_stable[:, best].all() else math.inf
