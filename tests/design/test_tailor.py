"""Tailored activations against the dks package's constants, and against their own conditions."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from support import data, gaussian_mean, near, run_module

import symgeom as sg
from symgeom.cli.main import main


def moments(made, *texts):
    return [float(made.laws.formula(f"E[{text}]").evalf(15, q=1)) for text in texts]


@pytest.mark.parametrize("row", data("design"), ids=lambda row: f"{row['activation']}-{row['method']}")
def test_reference_constants(row):
    made = sg.tailor(row["activation"], row["method"], depth=row["depth"])
    assert made.constants == near({name: row[name] for name in made.constants}, rel=2e-9)


@pytest.mark.parametrize(
    ("phi", "depth", "slope"), [("hardswish", 50, 1.5), ("x/sqrt(1 + x^2)", 2000, 3), ("selu", 8, 2)]
)
def test_dks_meets_its_conditions(phi, depth, slope):
    found = moments(
        sg.tailor(phi, "DKS", depth, slope=slope), "1 + phi(u)", "phi(u)^2", "u*phi(u)*phi'(u)", "phi'(u)^2"
    )
    assert found == near([1, 1, 1, slope ** (1 / depth)], rel=1e-12)


def test_tat_meets_its_conditions_at_the_least_shift():
    made = sg.tailor("elu", "tat", 50)
    found = moments(made, "phi(u)^2", "u*phi(u)*phi'(u)", "phi'(u)^2", "phi''(u)^2")
    assert found == near([1, 1, 1, 0.3 / 50], rel=1e-12)
    assert made.input_shift == near(-0.13126, rel=1e-4)  # as the dks package; there is another root at -0.195


@pytest.mark.parametrize("phi", ["leaky_relu", "relu", "max(x, x/5)"])
def test_tat_for_a_leaky_relu(phi):
    made = sg.tailor(phi, "tat", depth=50)
    assert (made.negative_slope, made.output_scale) == near((0.43052294850, 1.29894778632), rel=1e-11)
    assert sg.MeanField(made, 1).propagate(depth=50, overlap=0).overlap[-1] == near(0.9, rel=1e-12)


@pytest.mark.parametrize("method", ["dks", "tat"])
def test_a_constant_term_moves_only_the_output_s_shift(method):
    expected = sg.tailor("tanh", method, depth=50).constants
    expected["output_shift"] -= 1e6
    assert sg.tailor("1e6 + tanh(x)", method, depth=50).constants == near(expected, rel=1e-13)


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_the_units_of_x_and_of_phi_do_not_matter(unit):
    made, row = sg.tailor(f"tanh(x/{unit})/1e20", "dks", depth=50), data("design")[0]
    expected = [row["input_scale"] * unit, row["input_shift"] * unit, row["output_scale"] * 1e20]
    assert [made.input_scale, made.input_shift, made.output_scale] == near(expected, rel=2e-9)
    assert sg.tailor("1e-20*x", "unit").output_scale == near(1e20, rel=1e-14)


def test_dks_for_a_leaky_relu():
    made = sg.tailor("leaky_relu", "dks", depth=50)
    assert made.negative_slope == near(0.7963707059, rel=1e-8)  # as the dks package
    found = moments(made, "1 + phi(u)", "phi(u)^2", "u*phi(u)*phi'(u)", "phi'(u)^2")
    assert found == near([1, 1, 1, 1.5 ** (1 / 50)], rel=1e-12)


@pytest.mark.parametrize("phi", ["relu", "tanh", "step", "silu"])
def test_unit_variance_through_the_exported_code(phi):
    f = run_module(sg.tailor(phi, "unit").code("numpy", name="f"))["f"]
    assert [gaussian_mean(lambda z, k=k: f(np.float64(z)) ** k, 1) for k in (1, 2)] == near([0, 1], abs=1e-12)


def test_the_command_writes_an_activation_that_can_be_read_again():
    result = CliRunner().invoke(main, ["tailor", "elu", "--method", "unit", "--format", "json"], catch_exceptions=False)
    assert sg.derive(json.loads(result.stdout)["tailored"]).chi0(q=1) == near(1, rel=1e-12)


def test_the_result_is_an_activation_everywhere():
    made = sg.tailor("softplus", "dks", depth=20)
    path = sg.Serial(sg.Dense(), made).propagate(depth=20, distance=1e-9)
    assert (path.activity[-1], path.metric[-1]) == near((1, 1.5), rel=1e-10)
    assert sg.tailor(made, "unit").output_scale == near(1, rel=1e-12)


@pytest.mark.parametrize(
    ("phi", "method", "options", "error", "words"),
    [
        ("relu", "dks", {}, sg.UndefinedError, "three constants"),
        ("2*x + 1", "tat", {}, sg.UndefinedError, "three constants"),
        ("hardswish", "tat", {}, sg.UndefinedError, "φ′ jumps at x = -3"),
        ("step", "dks", {}, sg.UndefinedError, "φ jumps at x = 0"),
        ("hardtanh", "dks", {}, sg.UndefinedError, "no root"),
        ("exp(x^2)", "unit", {"depth": None}, sg.UndefinedError, "variance is infinite"),
        ("tanh", "unit", {"depth": 50}, sg.ArgumentError, "takes no depth"),
        ("1e20 + tanh(x)", "dks", {"depth": 50}, sg.AccuracyError, "cannot hold its output_shift"),
        ("3", "unit", {}, sg.UndefinedError, "constant"),
        ("relu", "tat", {"depth": 2}, sg.UndefinedError, "only to 0.4937"),
        ("tanh", "dks", {"depth": None}, sg.ArgumentError, "depth"),
        ("tanh", "dks", {"slope": 1}, sg.ArgumentError, "above 1"),
        ("tanh", "tat", {"overlap": 0.9}, sg.ArgumentError, "takes no overlap"),
        ("tanh", "eoc", {}, sg.ArgumentError, "unknown method"),
        ("swiglu", "unit", {}, sg.ArgumentError, "one input"),
        ("tanh(a*x)", "unit", {}, sg.ArgumentError, "give a a value"),
    ],
)
def test_a_method_that_does_not_apply_says_why(phi, method, options, error, words):
    with pytest.raises(error, match=words):
        sg.tailor(phi, method, **{"depth": 50} | options)
