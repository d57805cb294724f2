"""Choose the traced form of each law, and measure where it is accurate, by running that very code on NumPy."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import special

from symgeom.activation.cases import sample_values
from symgeom.activation.distribution import Distribution
from symgeom.arguments import Kind, coordinates
from symgeom.codegen.generator import Generator
from symgeom.codegen.loader import run
from symgeom.codegen.plan import Plan
from symgeom.gaussian.expectation import means_in
from symgeom.numerics.blueprint import Law
from symgeom.numerics.float64.ball import BALLS, Ball
from symgeom.numerics.float64.evaluator import Evaluator
from symgeom.numerics.float64.floats import FLOATS, Array
from symgeom.numerics.float64.means import Forecast
from symgeom.numerics.float64.mesh import Mesher
from symgeom.numerics.traced.rule import JUMP_RESOLUTION, Checked, evaluate_traced
from symgeom.special import Phi2

TOLERANCE = 1e-9
_DECADES = range(-3, 4)
_MAX_CUTS = 48
_NUMPY = SimpleNamespace(
    **vars(FLOATS),
    **{name: getattr(np, name) for name in ("where", "clip", "sort", "concatenate", "logaddexp", "zeros_like")},
    erfc=special.erfc,
    stop_gradient=lambda value: value,
    constant=lambda values, like: np.array(values, float),
    arrays=lambda values: np.broadcast_arrays(*(np.asarray(value, float) for value in values)),
)


@dataclass(frozen=True)
class Calibration:
    """The route that is exported, and the error found for variances from lo to hi. If lo > hi, none passed."""

    route: str
    cuts: dict[Distribution, list[float]]
    lo: float
    hi: float
    error: float
    samples: tuple[dict[str, float], ...]


def calibrate(plan: Plan) -> Calibration:
    generator = Generator(plan.parameters, exact=False)
    names = (
        generator.law(plan),
        generator.law(plan.renamed("closed"), ["closed"]),
        generator.law(plan.renamed("integrals"), ["integrals"]),
    )
    namespace = run(generator.source)
    full, closed, integrals = (namespace[name] for name in names)
    found = (sample_values(part.condition, plan.parameters) for part in plan.parts if part.integrals)
    points = list(dict.fromkeys(tuple(map(float, values.values())) for values in found if values is not None))[:3]
    samples = tuple(
        dict(zip(full.parameters, point, strict=True)) for point in points or [(1.0,) * len(plan.parameters)]
    )
    references = {decade: _references(full, decade, samples) for decade in _DECADES}
    best = None
    if all(part.is_closed and not part.expr.has(Phi2) for part in plan.parts):  # The frameworks have no Owen's T.
        best = _measured("closed", Checked(closed, 0, math.inf, {}), {}, references, samples)
    if best is None or (best.lo, best.hi) != (10.0 ** _DECADES[0], 10.0 ** _DECADES[-1]):
        functions = [
            f for part in plan.parts for form in part.integrals for mean in means_in(form) for f in mean.functions
        ]
        cuts = {f: _cuts(namespace[generator.integrands[f]], samples[0]) for f in functions}
        by_maker = {namespace[generator.integrands[f]]: edges for f, edges in cuts.items()}
        other = _measured("integrals", Checked(integrals, 0, math.inf, by_maker), cuts, references, samples)
        best = other if best is None or other.hi / other.lo > best.hi / best.lo else best
    return best


def _cuts(make: Callable[..., Any], sample: dict[str, float]) -> list[float]:
    """Every other edge that the adaptive quadrature chooses, at the largest variance for which they are few enough."""
    mesher = Mesher(make(BALLS, *(Ball(np.float64(value)) for value in sample.values())))
    for decade in reversed(_DECADES):
        s = 10 ** (decade / 2)
        with np.errstate(all="ignore"):
            panels = mesher.resolve(np.array([s]), norm=2)
        edges = (
            s
            * panels.lo[
                (np.abs(panels.lo) < 10) & (np.abs(panels.lo * 2 - np.rint(panels.lo * 2)) > 1e-9) | (panels.lo == 0)
            ]
        )
        edges = edges[np.searchsorted(edges, 0) % 2 :: 2]
        if len(edges) <= _MAX_CUTS:
            break
    # Rounded and nudged, so that none ties with a breakpoint.
    return [float(f"{edge * 1.00123 + 1e-9:.9g}") for edge in edges[:: math.ceil(len(edges) / _MAX_CUTS) or 1]] or [
        1e-9
    ]


def _references(
    law: Law, decade: int, samples: tuple[dict[str, float], ...]
) -> list[tuple[dict[str, Any], Array, Array]]:
    """Arguments, the library's values there, and the scale of their errors."""
    q, given = 10.0**decade, dict[str, Any]()
    c = np.array([-1, -0.6, 0, 0.9, 0.9999, 1])
    if law.kind is Kind.TWO_POINTS:
        pairs = [(q, q), (q, 10.0 ** -np.sign(decade) * 0.9 if decade else 0.4)]
        given["q1"], given["q2"], given["c"] = np.array(
            [(*pair, value) for pair, value in itertools.product(pairs, c)]
        ).T
    elif law.kind is Kind.ONE_POINT:
        given = {"weight_var": 1.0, "q": q * np.array([1, 3.0 ** -np.sign(decade)])}
    else:
        name, values = (
            ("overlap", c)
            if law.kind is Kind.OVERLAP
            else ("distance", q * np.array([0, 1e-30, 1e-10, 1e-4, 0.7, 3.5]))
        )
        given = {"weight_var": 1.0, "bias_var": 0.0, "activity": q, name: values}
    evaluator = Evaluator(
        law,
        Forecast(((1.0, 1.0),) * (1 + (law.kind is Kind.TWO_POINTS)), c_is_exact=law.kind is Kind.TWO_POINTS),
        strict=False,
    )
    result = []
    for sample in samples:
        at = given | sample
        values = evaluator(coordinates(at, np.where))
        scale = np.ones_like(values) if law.kind is Kind.OVERLAP else np.abs(values)
        if law.kind is Kind.TWO_POINTS:
            norms = [
                evaluator(coordinates(at | {"q1": at[name], "q2": at[name], "c": 1.0}, np.where))
                for name in ("q1", "q2")
            ]
            norm = np.sqrt(norms[0]) * np.sqrt(norms[1])
            scale = np.where(np.isfinite(norm), norm, scale)
        result.append((at, values, scale))
    return result


def _measured(
    route: str,
    checked: Checked,
    cuts: dict[Distribution, list[float]],
    references: dict[int, list[tuple[dict[str, Any], Array, Array]]],
    samples: tuple[dict[str, float], ...],
) -> Calibration:
    errors = {}
    for decade, rows in references.items():
        worst = 0.0
        for at, expected, scale in rows:
            with np.errstate(all="ignore"):
                found = evaluate_traced(_NUMPY, checked, **at)
                is_same = (found == expected) | (np.isnan(found) & np.isnan(expected))
                if "distance" in at and checked.cuts:  # There the rule declines, if the activation jumps.
                    is_same |= np.isnan(found) & (at["distance"] < JUMP_RESOLUTION * at["activity"])
                worst = max(
                    worst,
                    np.nan_to_num(np.where(is_same, 0, np.abs(found - expected) / (scale + 1e-280)), nan=np.inf).max(),
                )
        errors[decade] = worst
    runs = [
        list(run) for passes, run in itertools.groupby(errors, key=lambda decade: errors[decade] <= TOLERANCE) if passes
    ]
    if not runs:
        return Calibration(route, cuts, 1.0, 1e-300, math.inf, samples)
    longest = max(runs, key=len)
    return Calibration(route, cuts, 10.0 ** longest[0], 10.0 ** longest[-1], max(errors[d] for d in longest), samples)
