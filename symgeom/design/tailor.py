"""An activation shifted and scaled for a deep plain network: to unit variance, by DKS, or by TAT."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial, reduce

import mpmath
import numpy as np
import sympy as sp

from symgeom.activation.cases import Case
from symgeom.activation.pieces import decompose
from symgeom.activation.reading.reader import Activation, exact_number, rebuilt
from symgeom.arguments import whole
from symgeom.checks.reference.values import integrated
from symgeom.codegen.activation import activation_code
from symgeom.design.refinement import FLOAT_DIGITS, settled
from symgeom.design.search import Search, holding
from symgeom.design.shifted import SHIFTED, Shifted
from symgeom.design.solve import solve
from symgeom.display.document import Displayed, Document
from symgeom.errors import AccuracyError, ArgumentError, UndefinedError
from symgeom.gaussian.language import Mean
from symgeom.laws.documents import title
from symgeom.laws.laws import Laws, bound, derive
from symgeom.laws.operands import Number
from symgeom.mpfunctions import context
from symgeom.special import numeric
from symgeom.symbols import c, parameter, q, u, x

MAX_DEPTH = 10_000
# Each target's default, and the open range in which it must lie.
_TARGETS = {"slope": ("1.5", 1, math.inf), "curvature": ("0.3", 0, math.inf), "overlap": ("0.9", 0, 1)}

# Unlike max(x, a*x), this has no cases in a.
_LEAKY = "leaky_relu(x, a)"
# They leave those of float64 to the small move of one layer.
_LEAKY_DIGITS = 25
_UNIT = ("d = -E[phi(u)]", "s = 1/sqrt(Var[phi(u)])")
# The starts. A deep network needs a nearly linear φ̂, so the small shifts are tried first, at a small scale.
_NEAR_SHIFTS = np.sinh(np.linspace(-2.5, 2.5, 32)) / 6
_SHIFTS, _SCALES = np.sinh(np.linspace(-5, 5, 50)) / 4, np.geomspace(0.003, 3, 7)
# If those fail, the same in other units of x.
_UNITS = (1, 1e3, 1e-3)
# A negative shift counts as this much larger, so that of two mirror images the positive one is taken.
_MIRROR_IMAGE = 1.01
# The most by which the rounding of the output's shift may move the output.
_ROUNDED_MEAN = 1e-8
_log = partial(sp.log, evaluate=False)


@dataclass(frozen=True)
class Tailored(Displayed):
    """φ̂(x) = output_scale·(φ(input_scale·x + input_shift) + output_shift). It is an activation for every entry point.

    `original` is φ. Of a leaky ReLU the `negative_slope` is chosen too, and φ is the one with that slope.
    """

    original: Activation
    method: str
    aim: str
    input_scale: float = 1.0
    input_shift: float = 0.0
    output_shift: float = 0.0
    output_scale: float = 1.0
    negative_slope: float | None = None

    def __post_init__(self) -> None:
        if math.ulp(self.output_shift) / 2 * self.output_scale > _ROUNDED_MEAN:
            raise AccuracyError("φ lies so far from 0 that float64 cannot hold its output_shift: subtract a constant")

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
        leaky = "" if self.negative_slope is None else ", where φ(x) = max(x, negative_slope·x)"
        page.say(f"The new activation is output_scale·(φ(input_scale·x + input_shift) + output_shift){leaky}.")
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

    "unit" gives the output mean 0 and variance 1, and takes no depth. "dks" also gives the whole network's overlap map
    this `slope` at 1 (1.5), and "tat" this `curvature` (0.3); for a leaky ReLU, "tat" takes an overlap of 0 to
    `overlap` (0.9).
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
        _target({**given, "depth": depth}, None, method)
        if laws.chi0(q=1) == math.inf:
            raise UndefinedError("unit does not apply: for a standard normal input, the variance is infinite")
        [unit] = solve(laws, _UNIT, q=1, start={"d": 0, "s": 1})
        aim = "For a standard normal input, its output has mean 0 and variance 1."
        return Tailored(laws.activation, method, aim, output_shift=unit["d"], output_scale=unit["s"])
    layers = whole(depth, f"the depth that {method} needs", 1, MAX_DEPTH)
    slopes = [piece / x for piece in shape.pieces]
    is_homogeneous = set(shape.breaks) <= {0} and not any(ratio.has(x) for ratio in slopes)
    is_leaky = is_homogeneous and abs(slopes[0]) < slopes[-1] and (method == "tat" or slopes[0] != 0)
    if not is_leaky and (is_homogeneous or (not shape.breaks and not shape.pieces[0].diff(x).has(x))):
        raise UndefinedError(
            f"{method} does not apply: the two scales do the same to this activation, so only three constants are left "
            "for four conditions. Of leaky_relu, the negative slope would be chosen in their place"
        )
    name = "slope" if method == "dks" else "overlap" if is_leaky else "curvature"
    value = _target(given, name, f"{method} for this activation")
    fate = "takes 0 to {:g}" if name == "overlap" else f"has the {name} {{:g}} at 1"
    aim = f"Through {layers} layers the variance stays 1, and the overlap map {fate.format(float(value))}."
    if is_leaky:
        root = _leaky_by_dks(layers, value) if method == "dks" else _leaky_by_tat(layers, value)
        leaky = derive("max(x, a*x)").bind({"a": root["a"]}).activation
        return Tailored(leaky, method, aim, 1.0, 0.0, root.get("d", 0.0), root["s"], root["a"])
    target = value ** sp.Rational(1, layers) - 1 if method == "dks" else value / layers
    # A constant term only moves the output's shift, and in the search it would drown the digits of the rest.
    offset, rest = laws.activation.expr.as_independent(x, as_Add=True)
    a, b, d, s = _shaped(derive(Activation(rest)) if offset else laws, method, target)
    return Tailored(laws.activation, method, aim, a, b, float(sp.Rational(d) - offset), s)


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
    near = (_NEAR_SHIFTS, np.sqrt([min(float(target), 1)]))
    for shifts, scales in (near, *((_SHIFTS * unit, _SCALES * unit) for unit in _UNITS)):
        ends = holding(inner.walked(np.column_stack([axis.ravel() for axis in np.meshgrid(shifts, scales**2)])))
        for end in sorted(ends, key=lambda end: max(end.point[0], -_MIRROR_IMAGE * end.point[0])):
            # Where φ is linear, the conditions are 0/0 and fix nothing.
            if not end.free.any() and (shifts is not _NEAR_SHIFTS or abs(end.point[0]) < shifts[-1]):
                jets = inner.system.at(end.point[None])
                root = whole.at(np.hstack([end.point, *(jets[output].value for output in outputs)])[None])[0]
                try:
                    shift, variance, *rest = settled(whole.system, root, None)
                    return list(map(float, (variance**0.5, shift, *rest)))
                except (AccuracyError, ArgumentError) as error:
                    reason = reason or f" With b the input's shift and q its squared scale, {error}."
    if (law := laws.chi1 if method == "dks" else laws.chi2).note:
        raise UndefinedError(f"{method} does not apply: {law.note}")
    raise UndefinedError(
        f"no root of the conditions of {method} was found for this activation, from input scales of "
        f"{_SCALES[0] * min(_UNITS):g} to {_SCALES[-1] * max(_UNITS):g} and shifts of like sizes.{reason} "
        "Try another method or target"
    )


def _leaky_by_dks(depth: int, slope: sp.Expr) -> Mapping[str, float]:
    """Without a shift of the input, the condition on the variance's slope follows from the others."""
    conditions, gain = [*_UNIT, "s^2*E[phi'(u)^2] = gain"], slope ** sp.Rational(1, depth)
    return solve(_LEAKY, conditions, q=1, gain=gain, assume="-1 < a < 1", start={"a": 0.5, "d": -0.2, "s": 1.3})[0]


def _leaky_by_tat(depth: int, overlap: sp.Expr) -> dict[str, float]:
    """The slope is found through all the layers, and the last layer is then confirmed by quadrature."""
    mp, laws = context(_LEAKY_DIGITS + 5), derive(_LEAKY)
    psi = numeric(laws.psi.expr, (parameter("a"), c), mp)
    goal = mp.convert(overlap.evalf(mp.dps))

    def reached(slope: mpmath.mpf, layers: int = depth) -> mpmath.mpf:
        return reduce(lambda before, _: psi(slope, before), range(layers), mp.zero)

    if reached(mp.zero) < goal:
        raise UndefinedError(
            f"tat does not apply at this depth: even ReLU takes an overlap of 0 only to {float(reached(mp.zero)):.6g} "
            f"in {depth} layers; ask for a lower overlap"
        )
    slope = mp.root_between(lambda slope: reached(slope) - goal, mp.zero, mp.one)
    before = reached(slope, depth - 1)
    square, product = (
        integrated(laws.kernel, {"q": 1, "c": at, "a": slope}, _LEAKY_DIGITS).value for at in (1, before)
    )
    if abs(product / square - goal) > (goal - before) / 10**FLOAT_DIGITS:
        raise AccuracyError("the independent quadrature does not confirm the negative slope")
    return {"a": float(slope), "s": float(1 / mp.sqrt(square))}
