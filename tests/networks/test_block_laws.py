"""The formulas of blocks, against reference values, closed forms, and the numerical maps."""

import numpy as np
import pytest
import sympy as sp
from support import agrees, data, mp, near, run_module

import symgeom as sg
from symgeom import Dense, Dropout, LayerNorm, Residual, RMSNorm, Serial

FEED_FORWARD = Residual(RMSNorm(), Dense("w"), "relu", Dense("w2"))


@pytest.mark.parametrize(
    "block",
    [
        Residual(RMSNorm(), Dense(1.7, 0.08), "silu(x1)*x2", Dense(0.2), skip=0.9),
        Serial(Dense(1.5, 0.05), "tanh", Dropout(0.1), Dense(2), "erf"),
        Serial(Residual(Dense(1.7, 0.08), "gelu", Dropout(0.2), skip=-0.5), LayerNorm()),
        Serial(*[Residual(Dense(1, 0.1), "sin(x) + 1/2")] * 2, RMSNorm()),
        Dense(2, 1),
        Serial(Dense(1.5, 0.7), "gelu", LayerNorm()),
        Serial(Dense(1.5, 0.1), *[Residual(Dense(0.3, 0.1), "sin(x) + 1/2")] * 2),
    ],
    ids=repr,
)
def test_the_laws_are_one_step_of_propagate(block):
    laws, run = block.laws, block.propagate(1, 1.3, distance=0.9)
    assert laws.chi0(activity=1.3) == near(run.activity[1], rel=1e-12)
    assert laws.chi1(activity=1.3) == near(run.metric[1], rel=1e-12)
    assert laws.psi(activity=1.3, overlap=run.overlap[0]) == near(run.overlap[1], abs=1e-12)
    assert laws.xi(activity=1.3, distance=0.9) == near(run.distance[1], rel=1e-10)
    curvature = run.curvature[0] / run.metric[1] + 3 * laws.chi2(activity=1.3) / run.metric[1] ** 2
    assert curvature == near(run.curvature[1], rel=1e-11)
    tiny = block.propagate(1, 1.3, distance=1e-30).distance[1]
    assert laws.xi(activity=1.3, distance=1e-30) == near(tiny, rel=1e-10)


def test_the_activity_of_a_reference_network():
    reference = data("blocks")
    [row] = [row for row in reference["rows"] if "swiglu" in row["network"]]
    activity = 1.7 * np.mean(np.square(reference["X"][0])) + 0.08
    for _ in range(12):
        activity = Residual(RMSNorm(), Dense(1.7, 0.08), "silu(x1)*x2", Dense(0.2)).laws.chi0(activity=activity)
    assert activity == near(row["nngp_00"], rel=1e-12)


def test_names_become_parameters():
    laws, (w, w2) = FEED_FORWARD.laws, sp.symbols("w w2", positive=True)
    assert sp.expand(laws.chi0.expr) == sg.symbols.activity + w * w2 / 2
    assert laws.chi2.expr is sp.oo and "jumps" in laws.chi2.note
    assert Residual(Dense(2), "x^2", Dense("w"), skip="s").laws.chi2.evalf(20, activity=1, w=1) == 16
    assert laws.psi(activity=1, overlap=0, w=2, w2=[1, 3]) == near([0.5 / np.pi, 0.75 / np.pi], rel=1e-13)
    assert agrees(laws.psi.evalf(40, activity=1, overlap=0, w=2, w2=1), 1 / (2 * mp.pi), 39)


def test_names_keep_their_ranges_and_may_all_be_given():
    laws = Serial(Dense("weight_var", "bias_var"), "relu", Dropout("p"), Dense("w")).laws
    given = {"activity": 1, "weight_var": 2, "bias_var": 0.1, "p": 0.5, "w": 3}
    assert laws.chi1(**given) == 6
    for wrong in ({"p": 1.5}, {"w": -1}, {"weight_var": -1}):
        with pytest.raises(sg.ArgumentError):
            laws.chi0(**given | wrong)


def test_one_name_in_several_places():
    laws = Residual(Dense("a", "a"), "max(x, a*x)", Dense(2), skip="a").laws
    assert laws.chi0(activity=3, a=0.5) == near(0.75 + 2 * 2 * 0.625, rel=1e-13)


@pytest.mark.parametrize("target", ["numpy", "torch"])
def test_a_module_whose_laws_use_different_names(target):
    array = pytest.importorskip(target).asarray
    laws = Serial(Residual(Dense("w"), "x + a*x^2", Dense(1), skip="s"), RMSNorm()).laws
    names, source = (("chi0", "chi1", "chi2"), laws) if target == "numpy" else (("chi1",), laws.chi1)
    exported, at = run_module(source.code(target)), {"activity": 1.5, "a": 0.75, "s": 0.5, "w": 2.0}
    for name in names:
        found = exported[name](**{key: array(np.array(value)) for key, value in at.items()})
        assert float(found) == near(laws[name](**at), rel=1e-9)


def test_series_latex_and_code():
    laws = FEED_FORWARD.laws
    series = laws.psi.series("overlap", 0, 3).removeO()
    values = {s: {"overlap": 1e-3}.get(s.name, 2) for s in series.free_symbols}
    assert float(series.subs(values)) == near(laws.psi(activity=2, overlap=1e-3, w=2, w2=2), abs=1e-12)
    assert r"\arccos" in laws.psi.latex() and laws.latex().count(r"\begin{document}") == 1
    exported = run_module(laws.code("numpy"))
    assert exported["xi"](activity=1, distance=2, w=2, w2=1) == near(4 - 2 / np.pi, rel=1e-13)


@pytest.mark.parametrize(
    ("block", "cause"), [(Serial(*[Dense(), "tanh"] * 50), "at most 4"), (Serial(Dense(), "relu", "relu"), "Gaussian")]
)
def test_refusals(block, cause):
    with pytest.raises(sg.ArgumentError, match=cause):
        _ = block.laws


def test_a_constant_mean_inside_a_closed_form_is_not_integrated_by_sympy():
    block = Serial(Dense(2.4), LayerNorm(), "sigmoid", Dense(1.3, 0.05), "hardswish")
    assert not any(integral.is_number for integral in block.laws.chi0.expr.atoms(sp.Integral))
    assert block.laws.xi(activity=1, distance=0.3) == near(block.propagate(1, distance=0.3).distance[1], rel=1e-10)


def test_a_variance_that_is_a_parameter_of_the_activation_too():
    chi0 = Serial(Dense("a"), "a*x").laws.chi0
    assert chi0(activity=1, a=2) == 8
    with pytest.raises(sg.ArgumentError):
        chi0(activity=1, a=-2)


def test_a_series_in_the_variance_of_a_layer():
    series = Residual(Dense("w"), "tanh", Dense()).laws.chi0.series("w", 0, 3).removeO()
    activity, [w] = sg.symbols.activity, series.free_symbols - {sg.symbols.activity}
    assert sp.expand(series) == activity + activity * w - 2 * (activity * w) ** 2
