"""Fixed points of blocks, against reference values, against their own recursion, and against closed forms."""

import numpy as np
import pytest
from scipy import optimize
from support import near

import symgeom as sg
from symgeom import Dense, Dropout, LayerNorm, Residual, RMSNorm, Serial
from symgeom.networks.fixed.block_activity import BlockActivity
from symgeom.networks.fixed.record import QUANTITIES


def test_dropout_keeps_the_correlation_below_one():
    after, before = Serial(Dense(1.5, 0.05), "tanh", Dropout(0.1)), Serial("tanh", Dropout(0.1), Dense(1.5, 0.05))
    found = after.fixed_point().correlation, before.fixed_point().overlap
    assert found == near([0.45927084488] * 2, abs=5e-12)


@pytest.mark.parametrize(
    "arguments",
    [
        ("tanh", 2.5, 0.05),
        ("erf", 1, 0.3),
        ("sign", 2, 0.5),
        ("relu", 2, 0),
        ("relu", 1, 0),
        ("gelu", 2, 0.1),
        ("x", 1, 0),
    ],
)
def test_a_plain_block_is_a_mean_field(arguments):
    phi, *variances = arguments
    block, plain = Serial(Dense(*variances), phi).fixed_point(), sg.MeanField(*arguments).fixed_point()
    assert (block.status, block.phase, block.other_fixed_points) == (
        plain.status,
        plain.phase,
        plain.other_fixed_points,
    )
    for name in QUANTITIES:
        np.testing.assert_allclose(getattr(block, name), getattr(plain, name), rtol=1e-11, err_msg=name)


@pytest.mark.parametrize(
    "block",
    [
        Residual(RMSNorm(), Dense(9), "erf", Dense(2, 0.1), skip=0.5),
        Residual(Dense(0.3, 0.08), "relu", skip=0.5),
        Serial(Residual(Dense(9), "sin(x) + 0.3"), RMSNorm()),
        Serial(Residual(Dense(1.7, 0.08), "gelu", Dropout(0.2), Dense(1.7, 0.08)), LayerNorm()),
        Serial(Dense(30, 0.1), "erf(x1)*Phi(x2)"),
    ],
    ids=repr,
)
def test_the_recursion_ends_there_at_the_rates_given(block):
    point, run = block.fixed_point(), block.propagate(250, activity=2)
    assert (run.activity[-1], run.overlap[-1]) == near((point.activity, point.overlap), rel=1e-10)
    assert np.diff(run.log_metric)[-1] == near(np.log(point.chi1), rel=1e-10)
    if point.phase == "chaotic":
        assert run.curvature[-1] == near(point.curvature, rel=1e-9)
    if len(misses := (run.activity - point.activity)[np.abs(run.activity - point.activity) > 1e-8]) > 1:
        assert misses[-1] / misses[-2] == near(point.activity_slope, rel=1e-3)


@pytest.mark.parametrize(
    ("block", "growth", "rate"),
    [
        (Residual(RMSNorm(), Dense(2), "gelu(x1)*x2", Dense(0.2)), "linear", 1),
        (Serial(Dense(2, 0.1), "relu"), "linear", 1),
        (Residual(Dense(), "erf", Dense(1e-7)), "linear", 1),
        (Residual(RMSNorm(), Dense(2), "relu"), "power", 2),
        (Residual(Dense(2), "abs(x)^0.25", Dense(1)), "power", 1.33),
        (Residual("gelu", Dense(1.7, 0.08)), "geometric", 1.85),
        (Serial(Dense(1), "x^2"), "faster", np.inf),
        (Serial(Dense(1), "exp(x)"), "faster", np.inf),
    ],
    ids=repr,
)
def test_how_an_activity_grows(block, growth, rate):
    point = block.fixed_point()
    assert (point.status, point.activity, point.growth) == ("unbounded", np.inf, growth)
    assert point.growth_rate == near(rate, rel=1e-13)


def test_a_power_that_fades_beyond_float64_leaves_the_skip_s_factor():
    block = Residual(Dense(), "abs(x)^0.97", Dense(), skip=1.1)
    with np.errstate(all="ignore"):
        assert BlockActivity(block).growth() == ("geometric", near(1.1**2, rel=1e-13))


def test_a_logarithm_is_no_power():
    assert Residual(Dense(), "asinh(x)", Dense()).fixed_point().growth == "slower"


def test_a_plain_network_tells_its_growth():
    points = [sg.MeanField("elu", weight_var).fixed_point() for weight_var in (2, 3)]
    assert [(p.growth, p.growth_rate) for p in points] == [("linear", 1), ("geometric", near(1.5, rel=1e-14))]


def test_geometric_growth_with_a_mean():
    block = Residual(Dense(1.7, 0.08), "relu")
    run = block.propagate(100)
    assert block.fixed_point().growth_rate == near(run.activity[-1] / run.activity[-2], rel=1e-12)


def root(function):
    return optimize.brentq(lambda c: function(c) - c, 0, 0.9, xtol=1e-15)


@pytest.mark.parametrize(
    ("block", "overlap"),
    [
        # The stream ends with the overlap of what is added to it: by the arcsine law, of erf and then of the sign.
        (
            Residual(RMSNorm(), Dense(4), "erf", Dense(1, 0.05)),
            root(lambda c: (2 / np.pi * np.arcsin(8 * c / 9) + 0.05) / (2 / np.pi * np.arcsin(8 / 9) + 0.05)),
        ),
        (Residual("tanh", Dense(1.7, 0.08)), root(lambda c: (1.7 * 2 / np.pi * np.arcsin(c) + 0.08) / 1.78)),
        (
            Serial(Residual(RMSNorm(), Dense(), "sign"), Residual(RMSNorm(), Dense(0, 0.25))),
            root(lambda c: (2 / np.pi * np.arcsin(c) + 0.25) / 1.25),
        ),
        (Serial(Dense(1), "x^2"), 0.5),
        (Residual(RMSNorm(), Dense(2), "relu"), 1),
    ],
    ids=repr,
)
def test_the_overlap_settles_where_the_activity_does_not(block, overlap):
    assert block.fixed_point().overlap == near(overlap, rel=1e-12)


def test_an_overlap_that_freezes_has_no_common_limit():
    point = Residual(RMSNorm(), Dense(2), "erf", Dense(1), skip=1.1).fixed_point()
    assert np.isnan(point.overlap) and "freezes" in point.note and point.growth_rate == near(1.21, rel=1e-14)


def test_the_start_decides_between_fixed_points():
    block = Residual(Dense(1), "x^2", Dense(0.25, 0.01), skip=0.5)
    # A⁺ = A/4 + 3A²/4 + 0.01.
    assert block.fixed_point(0.9).activity == near((1 - np.sqrt(1 - 0.04 / 0.75)) / 2, rel=1e-13)
    assert block.fixed_point(1).status == "unbounded"


def test_means_that_arise_and_meet_within_a_block():
    block = sg.Serial(sg.Dense(0.3, 0.1), *[sg.Residual(sg.Dense(0.5, 0.1), "sigmoid")] * 2)
    found, run = block.fixed_point(), block.propagate(80)
    assert (found.activity, found.overlap) == near((run.activity[-1], run.overlap[-1]), rel=1e-11)


@pytest.mark.parametrize("branch", [(sg.RMSNorm(), sg.Dense(2), "abs"), (sg.Dense(2), "abs(x)^0.9")])
def test_a_skip_above_one_outgrows_a_branch_with_a_mean(branch):
    """The overlap then ends where the first blocks leave it."""
    found = sg.Residual(*branch, skip=1.3).fixed_point()
    assert (found.growth, found.growth_rate) == ("geometric", near(1.69, rel=1e-12))
    assert np.isnan(found.overlap) and "freezes" in found.note
