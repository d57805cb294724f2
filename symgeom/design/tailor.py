"""An activation shifted and scaled for a deep plain network: to unit variance, by DKS, or by TAT."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import mpmath
import numpy as np
import sympy as sp

from symgeom.activation.cases import Case
from symgeom.activation.pieces import decompose
from symgeom.activation.reading.reader import Activation, exact_number, rebuilt
from symgeom.arguments import whole
from symgeom.codegen.activation import activation_code
from symgeom.design.refinement import settled
from symgeom.design.search import Search, holding
from symgeom.design.shifted import SHIFTED, Shifted
from symgeom.design.solve import solve
from symgeom.display.document import Displayed, Document
from symgeom.errors import AccuracyError, ArgumentError, UndefinedError
from symgeom.gaussian.language import Mean
from symgeom.laws.documents import title
from symgeom.laws.formula import Number
from symgeom.laws.laws import Laws, bound, derive
from symgeom.mpfunctions import context
from symgeom.special import numeric
from symgeom.symbols import c, parameter, q, u, x

MAX_DEPTH = 10_000
# Each target's default, and the open range in which it must lie.
_TARGETS = {"slope": ("1.5", 1, math.inf), "curvature": ("0.3", 0, math.inf), "overlap": ("0.9", 0, 1)}

_UNIT = ("d = -E[phi(u)]", "s = 1/sqrt(Var[phi(u)])")
# The starts. A deep network needs a nearly linear φ̂, so the small shifts are tried first, at a small scale.
_NEAR_SHIFTS = np.sinh(np.linspace(-2.5, 2.5, 32)) / 6
_SHIFTS, _SCALES = np.sinh(np.linspace(-5, 5, 50)) / 4, np.geomspace(0.003, 3, 7)
# A negative shift counts as this much larger, so that of two mirror images the positive one is taken.
_MIRROR_IMAGE = 1.01
_log = partial(sp.log, evaluate=False)


@dataclass(frozen=True)
class Tailored(Displayed):
    """φ̂(x) = output_scale·(φ(input_scale·x + input_shift) + output_shift). It is an activation for every entry point.

    `original` is φ. TAT makes a ReLU or a leaky ReLU into the one of `negative_slope`, which is otherwise None.
    """

    original: Activation
    method: str
    aim: str
    input_scale: float = 1.0
    input_shift: float = 0.0
    output_shift: float = 0.0
    output_scale: float = 1.0
    negative_slope: float | None = None

    @property
    def constants(self) -> dict[str, float]:
        names = ("input_scale", "input_shift", "output_shift", "output_scale", "negative_slope")
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    @cached_property
    def activation(self) -> Activation:
        a, b, d, s = (exact_number(value, name) for name, value in list(self.constants.items())[:4])
        return Activation(s * (rebuilt(self.original.expr, {x: a * x + b}) + d))

    @property
    def laws(self) -> Laws:
        return derive(self)

    def code(self, target: str = "numpy", name: str = "activation") -> str:
        """Source that defines φ̂ as one function, for torch, jax or numpy.

        >>> "def activation(x):" in sg.tailor("tanh", "unit").code("jax")
        True
        """
        return activation_code(self.activation, target, name)

    def document(self) -> Document:
        page = Document()
        page.heading(2, f"{title(self.original)}, tailored by {self.method}")
        page.say("The new activation is output_scale·(φ(input_scale·x + input_shift) + output_shift).")
        page.table(("constant", "value"), *((name, f"{value:.15g}") for name, value in self.constants.items()))
        page.say(f"{self.aim} Use it with weights of variance 1/fan-in, no bias, and inputs of mean square 1.")
        return page


def tailor(
    phi: object,
    method: str = "dks",
    depth: int | None = None,
    *,
    slope: Number | None = None,
    curvature: Number | None = None,
    overlap: Number | None = None,
) -> Tailored:
    """φ with its input and output shifted and scaled, for a plain network of `depth` layers.

    "unit" gives the output mean 0 and variance 1. "dks" also gives the whole network's overlap map this `slope` at 1
    (1.5), and "tat" this `curvature` (0.3); for a leaky ReLU, "tat" takes an overlap of 0 to `overlap` (0.9).
    Both scales are positive. Of the roots found, that with the least |input_shift| is taken; of two such, the positive.

    >>> made = sg.tailor("tanh", "dks", depth=50)
    >>> round(made.input_scale, 10), round(made.input_shift, 10)
    (0.1284404785, 0.5707795475)
    """
    laws, method = one_input(phi), str(method).strip().lower()
    given = {"slope": slope, "curvature": curvature, "overlap": overlap}
    if method not in ("dks", "tat", "unit"):
        raise ArgumentError(f"unknown method {method!r}; the methods are dks, tat and unit")
    shape = decompose(laws.activation.expr, Case())
    if len(set(shape.pieces)) == 1 and not shape.pieces[0].has(x):
        raise UndefinedError("a constant cannot be tailored: no scale gives it a variance")
    if method == "unit":
        _target(given, None, method)
        [root] = solve(laws, _UNIT, q=1)
        aim = "For a standard normal input, its output has mean 0 and variance 1."
        return Tailored(laws.activation, method, aim, output_shift=root["d"], output_scale=root["s"])
    layers = whole(depth, f"the depth that {method} needs", 1, MAX_DEPTH)
    slopes = [piece / x for piece in shape.pieces]
    is_homogeneous = set(shape.breaks) <= {0} and not any(ratio.has(x) for ratio in slopes)
    if method == "tat" and is_homogeneous and abs(slopes[0]) < slopes[-1]:
        return _leaky(layers, _target(given, "overlap", "tat for a leaky ReLU"))
    if is_homogeneous or (not shape.breaks and not shape.pieces[0].diff(x).has(x)):
        raise UndefinedError(
            f"{method} does not apply: the two scales do the same to this activation, so only three constants are left "
            "for four conditions. For a ReLU or a leaky ReLU, use tat"
        )
    if method == "dks":
        value = _target(given, "slope", method)
        aim = f"Through {layers} layers the variance stays 1, and the overlap map has the slope {float(value):g} at 1."
        return Tailored(laws.activation, method, aim, *_shaped(laws, method, value ** sp.Rational(1, layers) - 1))
    value = _target(given, "curvature", "tat for a smooth activation")
    aim = f"Through {layers} layers the variance stays 1, and the overlap map has the curvature {float(value):g} at 1."
    return Tailored(laws.activation, method, aim, *_shaped(laws, method, value / layers))


def one_input(phi: object) -> Laws:
    if (laws := bound(phi)).activation.is_gated:
        raise ArgumentError("this is for an activation of one input, in a plain stack; a gated unit has two")
    return laws


def _target(given: dict[str, Number | None], name: str | None, method: str) -> sp.Expr:
    if stray := [other for other, value in given.items() if value is not None and other != name]:
        raise ArgumentError(f"the target of {method} is {name or 'fixed'}, so it takes no {stray[0]}")
    if name is None:
        return sp.S.Zero
    default, least, most = _TARGETS[name]
    if not least < (value := exact_number(default if given[name] is None else given[name], name)) < most:
        raise ArgumentError(f"{name} must be above {least}" + f" and below {most}" * math.isfinite(most))
    return value


def _conditions(method: str, target: sp.Expr) -> tuple[list[sp.Expr], list[sp.Expr]]:
    """Two residuals in the input's shift b and its squared scale q; and the output's shift and scale, which follow.

    With those put in, the first residual hardly depends on q, and the second is nearly linear in log q.
    """
    f, slope, bend = SHIFTED
    mean, square, gain, rate, tilt = (Mean(g, q) for g in (f, f**2, slope**2, u * f * slope, u * slope))
    variance = square - mean**2
    gap, lag = q * gain - variance, q * gain - rate + mean * tilt
    if method == "dks":
        return [lag / gap - 1, _log(gap / variance / target)], [-mean, variance ** sp.Rational(-1, 2)]
    residuals = [_log((lag / tilt) ** 2 / gap), _log(q * Mean(bend**2, q) / gain / target)]
    return residuals, [lag / tilt - mean, (q * gain) ** sp.Rational(-1, 2)]


def _shaped(laws: Laws, method: str, target: sp.Expr) -> list[float]:
    """The stages of `solve`, from starts that suit these conditions. Only the root that is chosen gets its digits."""
    (residuals, outputs), (d, s) = _conditions(method, target), map(parameter, "ds")
    try:
        inner = Search(Shifted(laws, residuals, ()))
    except UndefinedError as error:
        raise UndefinedError(f"{method} does not apply: {error}") from None
    whole, reason = Search(Shifted(laws, [*residuals, d - outputs[0], s - outputs[1]], (d, s))), ""
    for shifts, scales in ((_NEAR_SHIFTS, np.sqrt([min(float(target), 1)])), (_SHIFTS, _SCALES)):
        ends = holding(inner.walked(np.column_stack([axis.ravel() for axis in np.meshgrid(shifts, scales**2)])))
        for end in sorted(ends, key=lambda end: max(end.point[0], -_MIRROR_IMAGE * end.point[0])):
            if shifts is _SHIFTS or abs(end.point[0]) < shifts[-1]:
                jets = inner.system.at(end.point[None])
                root = whole.at(np.hstack([end.point, *(jets[output].value for output in outputs)])[None])[0]
                try:
                    shift, variance, *rest = settled(whole.system, root, None)
                    return list(map(float, (variance**0.5, shift, *rest)))
                except (AccuracyError, ArgumentError) as error:
                    reason = reason or f"; with b the input's shift and q its squared scale, {error}"
    raise UndefinedError(
        f"{method} has no root that could be found for this activation, from input scales of {_SCALES[0]:g} "
        f"to {_SCALES[-1]:g} and input shifts up to ±{_SHIFTS[-1]:.0f}{reason}. Try another method or target"
    )


def _leaky(depth: int, overlap: sp.Expr) -> Tailored:
    family = derive("max(x, a*x)", assume="-1 < a < 1")
    mp = context(25)
    psi = numeric(family.psi.expr, (parameter("a"), c), mp)

    def excess(slope: mpmath.mpf) -> mpmath.mpf:
        reached = mp.zero
        for _ in range(depth):
            reached = psi(slope, reached)
        return reached - mp.convert(overlap.evalf(mp.dps))

    if (spare := excess(mp.zero)) < 0:
        raise UndefinedError(
            f"tat does not apply at this depth: even ReLU takes an overlap of 0 only to {float(spare + overlap):.6g} "
            f"in {depth} layers; ask for a lower overlap"
        )
    slope = float(mp.root_between(excess, mp.zero, mp.one))
    laws = family.bind({"a": slope})
    [root] = solve(laws, "s^2*E[phi(u)^2] = 1", q=1, start={"s": 1})
    aim = f"Through {depth} layers the variance stays 1, and an overlap of 0 goes to {float(overlap):g}."
    return Tailored(laws.activation, "tat", aim, output_scale=root["s"], negative_slope=slope)
