"""The variances at which a deep plain network keeps its signal and its gradient."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from symgeom.arguments import whole
from symgeom.codegen.targets import target_name
from symgeom.design.tailor import one_input
from symgeom.display.document import Displayed, Document
from symgeom.errors import ArgumentError, UndefinedError
from symgeom.laws.documents import title
from symgeom.laws.laws import Laws
from symgeom.networks.fixed.edge import CriticalCurve, CriticalPoint, Stretch, critical_curve
from symgeom.networks.fixed.survey import survey
from symgeom.networks.inputs import MAX_DEPTH, scalar
from symgeom.networks.layer import NO_TABLES, Layer
from symgeom.numerics.float64.floats import Array

if TYPE_CHECKING:
    import torch

Model = TypeVar("Model", bound="torch.nn.Module")
# The choice is among round values of q: across the scales of φ, and at least so many decades each way from 1.
_ROUND, _DECADES = (1, 1.5, 2, 3, 5, 7), 8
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
    stretches = curve.stretches
    if not stretches:
        raise _no_point("every point that keeps the gradient would need a negative bias variance")
    if (only := stretches[0].start) is not None and only is stretches[0].end:
        reason = "This weight variance, without a bias, keeps the gradient's norm and every variance of the signal."
        w = only.weight_var
        return Initialization(laws, depth, activity, w, 0.0, w * activity, w, True, reason)
    point, is_stable = _chosen(curve, stretches, depth)
    first = (point.q - point.bias_var) / activity
    fate = "the layers return to it" if is_stable else f"though unstable it hardly drifts in {depth} layers"
    reason = (
        f"On the edge of chaos a layer keeps the gradient's norm; the first layer brings inputs of mean square "
        f"{activity:g} straight to its fixed variance q = {point.q:g}, and {fate}."
    )
    return Initialization(laws, depth, activity, point.weight_var, point.bias_var, point.q, first, is_stable, reason)


def _no_point(reason: str) -> UndefinedError:
    return UndefinedError(
        f"no initialisation suits this activation: {reason}. `tailor` can shift and scale it so that one does"
    )


def _chosen(curve: CriticalCurve, stretches: list[Stretch], depth: int) -> tuple[CriticalPoint, bool]:
    """The point whose nonlinearity best suits the depth: among the safely stable ones, if there are any."""
    laws, layer = curve.laws, Layer(curve.laws, NO_TABLES, strict=False)
    small, large = sorted(survey(laws.chi1).decades.values())
    powers = range(min(small, -_DECADES), max(large, _DECADES))
    middles = [math.sqrt(lo * hi) for lo, hi in (stretch.q for stretch in stretches) if 0 < lo < hi < math.inf]
    q = np.union1d([float(f"{digits}e{power}") for power in powers for digits in _ROUND], middles)
    q = q[_is_inside(q, [stretch.q for stretch in stretches])]
    with np.errstate(all="ignore"):
        gain = layer.gain(q)
        first, fourth = (layer.one_point(laws.formula(f"E[phi'(u)^{power}]"), q) for power in (1, 4))
        # A slope of 1 at q may hide a runaway from a little further up.
        above = (layer.activity(_MARGIN * q) - layer.activity(q)) / ((_MARGIN - 1) * q)
        stays = np.maximum(np.abs(layer.activity_rate(q)), above) / gain <= _MOST_DRIFT ** (1 / depth)
        is_spread = gain**2 / fourth >= _LEAST_SHARE
        nonlinearity, aim = np.maximum(1 - first**2 / gain, 1e-12), min(_NONLINEARITY / depth, _MOST_NONLINEAR)
    cost = np.abs(np.log(nonlinearity / aim)) + _PULL_TO_ONE * np.abs(np.arcsinh(np.log(q) / 2))
    stable = [stretch.q for stretch in stretches if stretch.stable]
    marginal = {point.q for point in curve.marginal_points}
    safe = [(lo * _MARGIN ** (lo in marginal), hi / _MARGIN ** (hi in marginal)) for lo, hi in stable]
    for spans in (safe, stable, [(0, math.inf)]):
        if (is_good := stays & is_spread & np.isfinite(cost) & _is_inside(q, spans)).any():
            best = q[is_good][np.argmin(cost[is_good])]
            return curve.point(best), bool(_is_inside(best, stable))
    fault = f"the variance runs away within {depth} layers"
    if stays.any():
        fault = f"fewer than 1 neuron in {1 / _LEAST_SHARE:g} carries it" + f", or {fault}" * (not stays.all())
    raise _no_point(f"wherever the gradient is kept, for q from 1e{powers[0]} to 1e{powers[-1] + 1}, {fault}")


def _is_inside(variances: Array, spans: list[tuple[float, float]]) -> Array:
    return np.logical_or.reduce([variances < 0, *((lo < variances) & (variances < hi) for lo, hi in spans)])
