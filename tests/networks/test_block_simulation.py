"""Real networks of blocks, against explicit weight matrices and against the mean field."""

import numpy as np
import pytest
from scipy import special, stats
from support import near

import symgeom as sg
from symgeom import Dense, Dropout, LayerNorm, Residual, RMSNorm, Serial
from symgeom.networks.simulation.ensemble import mean_and_error

FIELDS = ("activity", "activity2", "overlap", "distance", "metric", "curvature")


@pytest.mark.parametrize(
    ("block", "inputs"),
    [
        (Residual(RMSNorm(), Dense(1.7, 0.08), "gelu(x1)*x2", Dense(0.5), skip=0.9), {"dimension": 2}),
        (Serial(Residual(Dense(1.7, 0.08), "softplus", Dropout(0.2)), LayerNorm()), {"curve": (0.5, 1, 0.1, 0.2, 1)}),
        (Residual("erf", Dense(2), skip=-1), {"overlap": -0.9, "activity2": 3}),
        (Serial("sin(x1)*x2 + x1^2", RMSNorm(), Dense(1, 0.2)), {"overlap": -0.6}),
        (Serial(Dense(2, 0.1), "erf", RMSNorm()), {"distance": 1e-50}),
    ],
    ids=repr,
)
def test_wide_networks_follow_the_mean_field(block, inputs):
    measured, theory = block.simulate(6000, 3, 40, **inputs), block.propagate(3, **inputs)
    for name in FIELDS:
        (mean, error), expected = mean_and_error(getattr(measured, name)), getattr(theory, name)
        assert np.all(np.abs(mean - expected) <= 4.5 * error + 0.01 * np.abs(expected)), name


def test_narrow_blocks_have_the_law_of_explicit_matrices():
    rng, n, count, step = np.random.default_rng(1), 4, 3000, 1e-4
    angles = np.array([0, np.arccos(-0.5), step, -step])
    x = np.tile(np.sqrt(2) * np.stack([np.cos(angles), np.sin(angles)], axis=1), (count, 1, 1))

    def dense(x, width, weight_var, bias_var):
        weights = rng.normal(0, np.sqrt(weight_var / x.shape[2]), (count, x.shape[2], width))
        return x @ weights + rng.normal(0, np.sqrt(bias_var), (count, 1, width))

    for _ in range(2):
        x = dense(x, n, 1, 0.1)
        centred = x - x.mean(axis=2, keepdims=True)
        gate, value = np.split(dense(centred / centred.std(axis=2, keepdims=True), 2 * n, 2, 0.3), 2, axis=2)
        masks = (rng.random((count, 2, n)) >= 0.25)[:, [0, 1, 0, 0]] / 0.75
        x = 0.8 * x + dense(gate * special.expit(gate) * value * masks, n, 1.5, 0)
    tangent, bend = (x[:, 2] - x[:, 3]) / (2 * step), (x[:, 2] + x[:, 3] - 2 * x[:, 0]) / step**2
    a, d, g, h = (np.mean(part**2, axis=1) for part in (x[:, 0], x[:, 0] - x[:, 1], tangent, bend))
    branch = LayerNorm(), Dense(2, 0.3), "silu(x1)*x2", Dropout(0.25), Dense(1.5)
    chain = Serial(Dense(1, 0.1), Residual(*branch, skip=0.8)).simulate(n, 2, count, overlap=-0.5)
    for name, explicit in (("activity", a), ("distance", d), ("metric", g), ("curvature", h / g**2)):
        assert stats.ks_2samp(getattr(chain, name)[:, -1], explicit).pvalue > 1e-3, name


@pytest.mark.parametrize("phi", ["tanh", "x1*cos(x2)/(1 + x1^2)"])
def test_opposite_inputs_stay_opposite_in_a_chaotic_network(phi):
    run = sg.simulate(phi, 16, widths=[50] * 200, overlap=-1, activity=0.3, networks=3)
    assert run.overlap == near(np.full((3, 201), -1), abs=1e-15)


def test_nearly_opposite_inputs_mirror_nearly_equal_ones():
    block = Serial(Dense(10), "erf", RMSNorm())
    near_run, far_run = (block.simulate(100, 40, 3, overlap=sign * (1 - 1e-12)) for sign in (1, -1))
    assert far_run.overlap == near(-near_run.overlap, abs=1e-9) and np.all(near_run.overlap[:, -1] < 0.9)


def test_the_metric_of_a_long_block_passes_the_range_of_float64():
    run = Serial(*[Dense(1e4), "sin"] * 100).simulate(200, networks=2)
    assert run.log_metric[:, 1] == near([100 * np.log(1e4 / 2)] * 2, rel=0.01)


def test_a_kink_in_a_gate_makes_the_curvature_infinite():
    run = Serial(Dense(2), "relu(x1)*x2").simulate(50, 2, 3)
    assert np.isinf(run.curvature[:, 1:]).all() and np.isfinite(run.metric).all()


@pytest.mark.parametrize(
    ("block", "options", "cause"),
    [
        (Serial(Dense(0), RMSNorm()), {}, "zeros"),
        (Serial(Dense("w"), "tanh"), {}, "give w a value"),
        (Serial(Dense(), "tanh", "tanh"), {}, "Gaussian"),
        (LayerNorm(), {"width": 3}, "width of more than 4"),
        (Serial(Dense(9), "x^2"), {"depth": 20}, "range of float64"),
    ],
    ids=repr,
)
def test_refusals(block, options, cause):
    with pytest.raises(sg.SymgeomError, match=cause):
        block.simulate(**{"width": 20, "networks": 2} | options)
