"""Roots against published constants, SciPy's quadrature and the other parts of the library."""

import json
import math
import pickle

import numpy as np
import pytest
import sympy as sp
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from support import EFFORT, agrees, gaussian_mean, mp, near

import symgeom as sg
from symgeom.cli.main import main
from symgeom.design import system

UNIT = ["E[phi(u)] = 0", "E[phi(u)^2] = 1"]
SELU = {"a": "1.6732632423543772848170429916717", "s": "1.0507009873554804934193349852946"}


def test_selu_is_rediscovered():
    [root] = sg.solve("s*elu(x, a)", UNIT, q=1, assume="s > 0", digits=32)
    assert {name: str(value) for name, value in root.items()} == SELU
    assert all(agrees(root.exact[name].evalf(40), SELU[name], 31) for name in SELU)
    assert agrees(root.laws.chi0.evalf(35, q=1), 1, 30)
    assert sg.MeanField(root, 1).fixed_point().q == near(1, rel=1e-12)


def test_every_root_is_listed_in_order():
    roots = sg.solve("s*elu(x, a)", "E[phi(u)] = 0, Var[phi(u)] == q", q=2)
    expected = [{"a": 1.97125575034627, "s": sign * 1.06070907610301} for sign in (-1, 1)]
    assert [dict(root) for root in roots] == [near(values, rel=1e-14) for values in expected]
    assert "s from -10 to 10" in roots.searched


def test_star_relu_is_exact_to_many_digits():
    [root] = sg.solve("s*relu(x)^2 + b", UNIT, q=1, assume="s > 0", digits=100)
    assert root.exact == {"s": 2 / sp.sqrt(5), "b": -1 / sp.sqrt(5)}
    assert str(root["s"]) == str(root.exact["s"].evalf(100)).rstrip("0")


def test_a_root_without_a_closed_form_has_digits_and_an_exact_zero():
    [root] = sg.solve("s*tanh(x) + b", UNIT, q=1, start={"s": 1, "b": 1}, digits=25)
    square = mp.quad(lambda z: mp.tanh(z) ** 2 * mp.npdf(z), [-15, -3, 0, 3, 15])
    assert root["b"] == 0 and agrees(root["s"], square**-0.5, 25) and "s" not in root.exact


@pytest.mark.parametrize("target", ["1e-9", "1e-20"])
def test_a_small_value_keeps_its_digits(target):
    [root] = sg.solve("x + b", f"E[phi(u)] + 1 = 1 + {target}/3", q=1)
    assert root["b"] == near(float(target) / 3, rel=1e-14)


def test_a_double_root():
    [root] = sg.solve("x + a - 1/3", "chi0 = 1", q=1)
    assert root["a"] == 1 / 3 and root.exact == {"a": sp.Rational(1, 3)}


@pytest.mark.parametrize("fixed", ["chi0 = activity", "q = weight_var*chi0 + bias_var"])
def test_arguments_are_unknowns_too(fixed):
    roots = sg.solve("gelu", ["chi1 = 1", fixed], bias_var=0.1)
    expected = sorted(point.weight_var for point in sg.edge_of_chaos("gelu", 0.1))
    assert sorted(root["weight_var"] for root in roots) == near(expected, rel=1e-11)


def test_two_point_conditions():
    [root] = sg.solve("erf", ["psi = overlap", "chi0 = activity"], weight_var=4, bias_var=0.1)
    point = sg.MeanField("erf", 4, 0.1).fixed_point()
    assert dict(root) == near({"activity": point.activity, "overlap": point.overlap}, rel=1e-11)
    [root] = sg.solve("x", "kernel = E[phi(u)^2]/4", q1=1, q2=4)
    assert dict(root) == {"c": 0.125}


@pytest.mark.parametrize(("law", "unknown"), [("psi", "overlap"), ("xi", "distance")])
def test_the_unknown_is_the_argument_that_the_law_lacks(law, unknown):
    layer = {"weight_var": 2, "bias_var": 0.1, "activity": 1}
    [root] = pickle.loads(pickle.dumps(sg.solve("relu", f"{law} = 0.4", **layer)))
    assert list(root) == [unknown] and sg.derive("relu")[law](**layer, **root) == near(0.4, rel=1e-12)


def test_a_root_on_the_edge_of_its_range_and_more_conditions_than_unknowns():
    [root] = sg.solve("relu", ["chi1 = 1", "q = weight_var*chi0 + bias_var", "weight_var = 2 + bias_var"], q=1)
    assert dict(root) == {"bias_var": 0, "weight_var": 2}


@settings(max_examples=5 * EFFORT, derandomize=True, deadline=None)
@given(st.floats(0.1, 3), st.floats(0.2, 5))
def test_a_planted_root_is_found(t, q):
    target = gaussian_mean(lambda z: np.clip(z, -t, t) ** 2, q, (-t, t))
    [root] = sg.solve("clip(x, -t, t)", "chi0 = target", q=q, target=target, assume="t > 0")
    assert gaussian_mean(lambda z: np.clip(z, -root["t"], root["t"]) ** 2, q, (-t, t)) == near(target, rel=1e-11)


def test_the_starts_follow_the_assumption():
    [root] = sg.solve("sin(x + b)", "E[phi(u)] = 0", q=1, assume="100 < b < 102")
    assert root["b"] == near(32 * math.pi, rel=1e-15)


@pytest.mark.parametrize(
    "planted", [["1", "1.0001"], ["-3e-7", "1", "1e5"], ["-1e-10", "1e-10"], ["-1e15", "1e15"]], ids=" ".join
)
def test_roots_that_are_close_or_far(planted):
    roots = sg.solve("x + a", "*".join(f"(E[phi(u)] - ({value}))" for value in planted) + " = 0", q=1)
    assert [root["a"] for root in roots] == near(list(map(float, planted)), rel=1e-14)


def test_a_list_that_is_cut_short_says_so():
    roots = sg.solve("sin(x + b)", "E[phi(u)] = 0.3", q=1)
    assert [math.sin(root["b"]) for root in roots] == near([0.3 * math.exp(0.5)] * 16, rel=1e-11)
    assert "more roots" in roots.searched


def test_an_unknown_that_cannot_stay_a_symbol():
    [root] = sg.solve("relu(x)^p", "chi0 = 2", q=1, start={"p": 2}, digits=20)
    assert agrees(2 ** (mp.mpf(root["p"]) - 1) * mp.gamma(mp.mpf(root["p"]) + 0.5) / mp.sqrt(mp.pi), 2, 19)


def test_digits_at_a_kink_without_a_formula():
    [root] = sg.solve("relu(gelu(x) - t)", "E[phi(u)] = 0.1", q=1, start={"t": 1}, digits=20)
    kink = mp.findroot(lambda z: z * mp.ncdf(z) - root["t"], 1)
    assert agrees(mp.quad(lambda z: (z * mp.ncdf(z) - root["t"]) * mp.npdf(z), [kink, 4, 15]), "0.1", 18)


def test_a_gated_unit():
    [root] = sg.solve("s*relu(x1)*x2", "chi0 = 1", q=2, assume="s > 0")
    assert root.exact == {"s": 1 / sp.sqrt(2)}


def test_a_wrong_law_is_caught_by_the_quadrature(monkeypatch):
    right = system._evaluated
    monkeypatch.setattr(system, "_evaluated", lambda *given: right(*given) * (1 + 1e-6))
    with pytest.raises(sg.AccuracyError, match="does not confirm"):
        sg.solve("s*relu(x)", "chi0 = 1", q=1)


@pytest.mark.parametrize(
    ("phi", "conditions", "options", "error", "words"),
    [
        ("relu(x + b)", "E[phi(u)^2] + b^2 = 0.1", {"q": 1}, sg.UndefinedError, "nearest miss is b = -0.2.*0.39"),
        ("erf", "chi0 = 2", {}, sg.UndefinedError, "nearest miss"),
        ("x + b", ["E[phi(u)] = 1", "chi0 = 2.000000000001"], {"q": 1}, sg.AccuracyError, "narrow miss"),
        ("exp(-(x - t - 500)^2)", "E[phi(u)] = 0.3", {"q": 1}, sg.UndefinedError, "was found.*may have missed"),
        ("hardtanh(x/a)", "chi0 = 1", {"q": 1}, sg.AccuracyError, "hold to rounding"),
        ("relu", "chi2 = 1", {"q": 1}, sg.UndefinedError, "delta"),
        ("s*elu(x, a)", UNIT[:1], {"q": 1}, sg.ArgumentError, "a, s are free"),
        ("s*relu(a*x)", ["chi0 = 1", "E[phi'(u)^2] = 1"], {"q": 1}, sg.ArgumentError, "a, s are free"),
        ("relu", "chi0 = 1", {"q": 2}, sg.ArgumentError, "nothing to solve"),
        ("s*x", "chi0 = 1", {"q": 1, "t": 2}, sg.ArgumentError, "unknown argument t"),
        ("s*x", "chi0 > 1", {"q": 1}, sg.ArgumentError, "two sides"),
        ("s*x", "chi0 = 1", {"q": -1}, sg.ArgumentError, "negative"),
        ("s*x", "chi0 = 1", {"q": 1, "start": {"q": 1}}, sg.ArgumentError, "unknowns are s"),
        ("s*x", "chi0 = 1", {"q": 1, "start": {"s": -1}, "assume": "s > 0"}, sg.ArgumentError, "no start"),
        ("x", "chi3 = 1", {}, sg.ArgumentError, "no condition has a law"),
        ("x", [1], {}, sg.ArgumentError, "texts"),
    ],
)
def test_refusals(phi, conditions, options, error, words):
    with pytest.raises(error, match=words):
        sg.solve(phi, conditions, **options)


def test_the_command_tells_values_from_conditions():
    arguments = ["solve", "max(x, a*x)", "chi1=1", "q=1", "a=1/2", "--digits", "20", "--format", "json"]
    [root] = json.loads(CliRunner().invoke(main, arguments, catch_exceptions=False).stdout)["roots"]
    assert root == {"values": {"weight_var": "1.6"}, "exact": {"weight_var": "8/5"}}


def test_a_wave_without_a_closed_form_needs_no_far_start():
    roots = sg.solve("tanh(sin(x))", "chi1 = 1, chi0 = activity", bias_var="0.1")
    q = roots[0]["weight_var"] * roots[0]["activity"] + 0.1
    assert gaussian_mean(lambda u: np.tanh(np.sin(u)) ** 2, q) == near(roots[0]["activity"], rel=1e-10)
    assert "more thinly" not in roots.searched
