"""What the paper prints, what we derive, and a trial that can tell them apart. No verdict is written here."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import sympy as sp
from mpmath import mpf

from symgeom.checks.evidence import DIGITS, PHI, WIDTH, Evidence, integrated, networks, sampled
from symgeom.laws.laws import derive, expect
from symgeom.mpfunctions import context
from symgeom.networks import recursions as rec
from symgeom.networks.fixed.record import FixedPoint
from symgeom.networks.inputs import Geometry
from symgeom.networks.mean_field import MeanField
from symgeom.special import numeric
from symgeom.symbols import activity, bias_var, distance, overlap, q, weight_var

ORDERED: dict[str, Any] = {"weight_var": "4", "bias_var": "0.1"}
CHAOTIC: dict[str, Any] = {"weight_var": "60", "bias_var": "0.1"}
INPUT: dict[str, Any] = ORDERED | {"activity": "0.3"}


@dataclass(frozen=True)
class Trial:
    """With `is_bound`, the paper says only that the value exceeds `printed`."""

    printed: mpf | float
    derived: mpf | float
    evidence: Evidence
    is_bound: bool = False


@dataclass(frozen=True)
class Statement:
    """`fault` is our word for the error, should the trial show one. If the printed form holds under an assumption
    that the paper leaves out, `assumed` names it and gives a trial under it."""

    equations: str
    subject: str
    printed: tuple[sp.Expr, sp.Expr]
    derived: tuple[sp.Expr, sp.Expr]
    setting: str
    trial: Callable[[], Trial]
    fault: str = "misprint"
    assumed: tuple[str, Callable[[], Trial]] | None = None


chi0, chi1, chi2, psi, xi, t, s1, s2, share = sp.symbols("chi0 chi1 chi2 psi xi t s1 s2 share")
fixed, settled, out, n0, n1 = sp.symbols("Dbar chibar1 A_t n_0 n_1")
then, g, h, d, n, gamma = sp.Function("next"), rec.g, rec.h, rec.d, rec.n, rec.gamma
_q_out = weight_var * out + bias_var
EQ_18 = sp.acos(-q / (1 + q)) / (2 * sp.pi)
EQ_42 = weight_var * q / (2 * sp.pi * sp.sqrt(1 + 2 * q))
EQ_79 = sp.acos(-(overlap * out * weight_var + bias_var) / (_q_out * sp.sqrt(1 + _q_out))) / (2 * sp.pi * out)


@cache
def _point(weight: str, bias: str) -> FixedPoint:
    return MeanField(PHI, weight, bias).fixed_point(digits=DIGITS + 8)


def _settled(setting: dict[str, str]) -> dict[str, Any]:
    return setting | {"activity": _point(*setting.values()).activity}


def _law(name: str, **at: mpf | str) -> mpf:
    return context(DIGITS + 10).mpf(derive(PHI)[name].evalf(DIGITS + 5, **at))


def _theory(depth: int, weight_var: Any, bias_var: Any, activity: Any, **more: Any) -> Geometry:
    return MeanField(PHI, weight_var, bias_var).propagate(depth, float(activity), **more)


def _formula(name: str, printed: sp.Expr, **more: str) -> Trial:
    mp, at = context(DIGITS + 10), INPUT | more
    values = {name: mp.mpf(value) for name, value in at.items()} | {"A_t": _law("chi0", **INPUT)}
    values["q"] = values["weight_var"] * values["activity"] + values["bias_var"]
    variables = tuple(printed.free_symbols)
    return Trial(
        numeric(printed, variables, mp)(*(values[s.name] for s in variables)), _law(name, **at), integrated(name, **at)
    )


def _fixed_distance() -> Trial:
    at, point = _settled(CHAOTIC), _point(*CHAOTIC.values())
    distances = 4 * float(point.activity) * np.geomspace(1e-9, 1, 400)
    excess = derive(PHI).xi(**{name: float(value) for name, value in at.items()}, distance=distances) - distances
    is_unique = np.count_nonzero(np.diff(np.sign(excess))) == 1
    return Trial(
        point.distance if is_unique else math.nan, point.distance, integrated("xi", **at, distance=point.distance)
    )


def _distance_law(at: dict[str, Any]) -> Trial:
    output = _law("chi0", **at)
    printed = 2 * output * (1 - _law("psi", **at, overlap=1 - output.context.mpf("0.3") / (2 * output)))
    return Trial(printed, _law("xi", **at, distance="0.3"), integrated("xi", **at, distance="0.3"))


def _initial_slope(at: dict[str, Any]) -> Trial:
    found = integrated("xi", 12, **at, distance="1e-15")
    evidence = replace(
        found, value=found.value * 10**15, error=found.error * 10**15, tolerance=found.tolerance * 10**15
    )
    return Trial(_point(*ORDERED.values()).chi1, _law("chi1", **at), evidence)


def _large_variances(bias: str) -> Trial:
    at = _settled(CHAOTIC | {"bias_var": bias})
    return Trial(1, _law("chi1", **at), sampled(networks(**at).metric[:, 1]), is_bound=True)


def _widening(factor: int) -> Trial:
    at, widths = _settled(ORDERED), (WIDTH // factor, WIDTH // factor * factor)
    measured, theory = networks(widths=widths, **at).total_metric, _theory(2, **at, widths=widths).total_metric
    return Trial(_law("chi1", **at), theory[2] / theory[1], sampled(measured[:, 2] / measured[:, 1], widths[0]))


def _two_layers() -> Trial:
    at = _settled(ORDERED)
    return Trial(_law("chi1", **at), _theory(2, **at).metric[2], sampled(networks(2, **at).metric[:, 2]))


def _direction(m: float) -> Trial:
    at = INPUT | {"curve": (m, 1, 0, 0, 0)}
    return Trial(_law("chi1", **INPUT), _theory(1, **at).metric[1], sampled(networks(**at).metric[:, 1]))


def _bending(metric: float, p: float, power: int) -> Trial:
    bend = p**2 / float(INPUT["activity"])
    at = INPUT | {"curve": (0, metric, p, 0, bend)}
    theory, measured = ((run.curvature * run.metric**2)[..., 1] for run in (_theory(1, **at), networks(**at)))
    return Trial(_law("chi1", **INPUT) * bend + 3 * _law("chi2", **INPUT) * metric**power, theory, sampled(measured))


def _normalisation() -> Trial:
    derived = _theory(1, **INPUT).curvature[1]
    return Trial(derived / WIDTH, derived, sampled(networks(**INPUT).curvature[:, 1]))


def _curvature(setting: dict[str, str], depth: int, dimension: int, extra_power: int) -> Trial:
    at, point = _settled(setting), _point(*setting.values())
    gain, created = float(point.chi1), 3 * float(point.chi2) / float(point.chi1) ** 2
    printed = dimension / float(point.activity) / gain**depth + sum(
        created / gain ** (k + extra_power) for k in range(depth)
    )
    measured = networks(depth, 40, **at, dimension=dimension).curvature[:, depth]
    return Trial(printed, _theory(depth, **at, dimension=dimension).curvature[depth], sampled(measured, WIDTH // depth))


def _tangential_share() -> Trial:
    """e·H has mean 0 on a great circle, so its square is its variance over n. Given u, H is Gaussian too."""
    at, width = _settled(CHAOTIC), 4000
    w, b, a = (float(value) for value in at.values())
    variance = w * a + b

    def mean(integrand: str) -> float:
        return float(expect(integrand)(q=variance))

    gain, scatter = w / variance, w * b / (variance * a)
    moments = w * (gain**2 * mean("x^2*normal_pdf(x)^4") + scatter * mean("normal_pdf(x)^4"))
    moments += (6 * w**2 * gain + 15 * w**3) * mean("x^2*normal_pdf(x)^4")
    theory, measured = _theory(1, **at), networks(1, 600, widths=(width,), **at)
    derived = moments / (theory.metric[1] ** 3 * theory.curvature[1])
    return Trial(1, derived, sampled(width * (measured.tangential_curvature / measured.curvature)[:, 1], width))


def _straight_line() -> Trial:
    at = ORDERED | {"activity": 4, "activity2": 6.25, "overlap": 1}
    printed = _law("xi", **_settled(ORDERED), distance="0.5")
    return Trial(printed, _theory(1, **at).distance[1], sampled(networks(**at).distance[:, 1]))


def statements() -> list[Statement]:
    laws, of = derive(PHI), sp.Function
    here, at_rest = "σ² = 4, σ_b² = 0.1, A = 0.3", "σ² = 4, σ_b² = 0.1, at the fixed activity"
    chaos = "σ² = 60, σ_b² = 0.1, at the fixed activity"
    k, previous = sp.Symbol("k"), of("psi")(1 - distance / (2 * activity))
    return [
        Statement("18", "the activity", (chi0, EQ_18), (chi0, laws.chi0.expr), here, lambda: _formula("chi0", EQ_18)),
        Statement(
            "42", "the gain of the metric", (chi1, EQ_42), (chi1, laws.chi1.expr), here, lambda: _formula("chi1", EQ_42)
        ),
        Statement(
            "79",
            "the overlap law",
            (psi, EQ_79),
            (psi, laws.psi.expr),
            f"{here}, C = 0.5",
            lambda: _formula("psi", EQ_79, overlap="0.5"),
        ),
        Statement(
            "82", "one fixed distance", (fixed, of("xi")(fixed)), (fixed, of("xi")(fixed)), chaos, _fixed_distance
        ),
        Statement(
            "73, 76, 77",
            "the distance law",
            (xi, 2 * out * (1 - previous.subs(activity, out))),
            (xi, 2 * out * (1 - previous)),
            f"{here}, D = 0.3",
            lambda: _distance_law(INPUT),
            assumed=("at the fixed activity", lambda: _distance_law(_settled(ORDERED))),
        ),
        Statement(
            "81",
            "the slope of the distance law at 0",
            (sp.Derivative(xi, distance), settled),
            (sp.Derivative(xi, distance), rec.chi1),
            here,
            lambda: _initial_slope(INPUT),
            assumed=("at the fixed activity", lambda: _initial_slope(_settled(ORDERED))),
        ),
        Statement(
            "after 42",
            "large variances give chaos",
            (of("sign")(settled - 1), sp.S.One),
            (settled, laws.chi1.expr),
            "σ² = 60, σ_b² = 100, at the fixed activity",
            lambda: _large_variances("100"),
            assumed=("for a small bias variance", lambda: _large_variances("0.1")),
        ),
        Statement(
            "34, 38",
            "the metric summed over neurons",
            (then(g), chi1 * g),
            (then(g), n1 / n0 * chi1 * g),
            f"{at_rest}, the width tripled",
            lambda: _widening(3),
            assumed=("at equal widths", lambda: _widening(1)),
        ),
        Statement(
            "39, 40",
            "the metric at depth t",
            (g, settled ** (t - 1)),
            (g, settled**t),
            f"{at_rest}, t = 2",
            _two_layers,
        ),
        Statement(
            "32, 38",
            "the map is conformal",
            (then(g), chi1 * g),
            (then(g), rec.CURVE[g]),
            f"{here}, along the input",
            lambda: _direction(math.sqrt(0.3)),
            assumed=("across the input", lambda: _direction(0)),
        ),
        Statement(
            "53, 58",
            "the terms of the curvature vector",
            (then(h), chi1 * h + 3 * chi2 * g**2),
            (then(h), rec.CURVE[h]),
            f"{here}, a curve that bends away from the origin",
            lambda: _bending(1, 1, 2),
            assumed=("where the activity is constant on the manifold", lambda: _bending(1, -1, 2)),
        ),
        Statement(
            "56, 59",
            "the curvature that a layer creates",
            (then(h), chi1 * h + 3 * chi2 * g**4),
            (then(h), chi1 * h + 3 * chi2 * g**2),
            f"{here}, a straight line with g = 4",
            lambda: _bending(4, 0, 4),
        ),
        Statement(
            "60",
            "the scalar curvature of eq. 62",
            (rec.curvature, h / (n * g**2)),
            (rec.curvature, h / g**2),
            here,
            _normalisation,
        ),
        Statement(
            "62, 64, 66",
            "the curvature recursion",
            (then(rec.curvature), rec.curvature / chi1 + 3 * chi2 / chi1**2),
            (then(rec.curvature), rec.SPHERE[rec.curvature]),
            f"{at_rest}, d = 3, t = 2",
            lambda: _curvature(ORDERED, 2, 3, 0),
            assumed=("for a curve", lambda: _curvature(ORDERED, 2, 1, 0)),
        ),
        Statement(
            "63",
            "the curvature created by depth t",
            (rec.curvature, sp.Sum(3 * chi2 / chi1 ** (k + 3), (k, 0, t - 1))),
            (rec.curvature, sp.Sum(3 * chi2 / chi1 ** (k + 2), (k, 0, t - 1))),
            f"{chaos}, t = 6",
            lambda: _curvature(CHAOTIC, 6, 1, 1),
        ),
        Statement(
            "after 59",
            "the tangential share of the curvature",
            (share, d / n),
            (share, of("Var")(rec.r) / (g * h)),
            f"{chaos}, t = 1, n times the share",
            _tangential_share,
            fault="fails",
        ),
        Statement(
            "87, 88",
            "the distance along a straight line",
            (distance, of("xi")(s2 - s1)),
            (distance, of("chi0")(s1**2 * activity) + of("chi0")(s2**2 * activity) - 2 * sp.Symbol("kernel")),
            "σ² = 4, σ_b² = 0.1, A = 1, s = 2 and 2.5, t = 1",
            _straight_line,
            fault="fails",
        ),
    ]
