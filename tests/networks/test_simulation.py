"""Real networks. Tolerances are in standard errors."""

import joblib
import numpy as np
import pytest
from scipy import stats
from support import near

import symgeom as sg
from symgeom.networks.simulation.ensemble import mean_and_error

FIELDS = ("activity", "activity2", "overlap", "distance", "metric", "curvature")


def within(values, expected, errors=4.5, bias=0.0):
    mean, error = mean_and_error(values)
    return np.all(np.abs(mean - expected) <= errors * error + (bias + 1e-12) * np.abs(expected))


@pytest.mark.parametrize(
    "inputs", [{}, {"dimension": 3, "activity2": 2}, {"curve": (0.5, 1, 0.1, 0.2, 1)}, {"distance": 1e-60}]
)
def test_wide_networks_follow_the_mean_field(inputs):
    measured = sg.simulate("x*Phi(x) + tanh(x)", 1.2, 0.1, widths=[8000] * 3, networks=60, **inputs)
    theory = sg.MeanField("x*Phi(x) + tanh(x)", 1.2, 0.1).propagate(3, **inputs)
    assert measured.metric.shape == (60, 4)
    for name in FIELDS:
        assert within(getattr(measured, name), getattr(theory, name), bias=30 / 8000), name
    assert measured.tangential_curvature[:, 1].mean() == near(
        theory.tangential_curvature[1], abs=0.01 * theory.curvature[1]
    )


def test_the_chain_has_the_law_of_explicit_matrices_even_in_narrow_layers():
    rng, widths, count = np.random.default_rng(1), [6, 3, 5], 4000
    # x, y, the tangent and its derivative, in three dimensions.
    vectors = np.tile(np.sqrt(3) * np.array([[1, 0, 0], [0.5, 0, np.sqrt(0.75)], [0, 1, 0], [-1, 0, 0]]), (count, 1, 1))
    for width in widths:
        fan_in = vectors.shape[2]
        u, v, e, h = np.moveaxis(vectors @ rng.normal(0, np.sqrt(2 / fan_in), (count, fan_in, width)), 1, 0)
        bias = rng.normal(0, np.sqrt(0.3), (count, width))
        x, slope = np.tanh(u + bias), np.cosh(u + bias) ** -2
        vectors = np.stack([x, np.tanh(v + bias), slope * e, slope * (h - 2 * x * e * e)], axis=1)
    x, y, e, h = np.moveaxis(vectors, 1, 0)
    a, d, g, bend = (np.mean(part**2, axis=1) for part in (x, x - y, e, h))
    chain = sg.simulate("tanh", 2, 0.3, widths=widths, networks=count)
    for name, explicit in (("activity", a), ("distance", d), ("metric", g), ("curvature", bend / g**2)):
        assert stats.ks_2samp(getattr(chain, name)[:, -1], explicit).pvalue > 1e-3, name


def test_a_kink_makes_the_curvature_infinite():
    run = sg.simulate("relu", 2, widths=[50] * 2, networks=3)
    assert np.isinf(run.curvature[:, 1:]).all() and np.isfinite(run.metric).all()


def ensemble(**options):
    return sg.simulate("selu", 1, 0.1, widths=[20_000] * 2, networks=5, seed=7, **options).distance


def test_a_seed_gives_the_same_result_for_any_number_of_workers():
    assert np.array_equal(ensemble(workers=1), ensemble(workers=3))


def test_on_a_dask_cluster():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        with distributed.get_task_stream(client) as stream, joblib.parallel_config(backend="dask"):
            spread = ensemble()
        assert stream.data and np.array_equal(spread, ensemble(workers=1))


def test_finite_width_figures_of_the_normal_cdf():
    ordered, chaotic = (sg.MeanField("normal_cdf", w, 0.1).finite_width() for w in (4, 60))
    assert (round(ordered.log_metric_variance, 3), round(ordered.drift, 3)) == (3.822, -2.258)
    assert (round(chaotic.distance_variance, 4), int(chaotic.collapse_width)) == (0.0597, 32)


def test_finite_width_figures_with_kinks():
    relu, hardtanh = sg.MeanField("relu", 2, 0).finite_width(), sg.MeanField("hardtanh", 2, 0.1).finite_width()
    assert (relu.log_metric_variance, relu.drift, relu.distance_variance) == (5, -2.5, 0)
    assert round(hardtanh.log_metric_variance, 2) == 4.31


@pytest.mark.parametrize(("text", "weight_var"), [("normal_cdf", 4), ("tanh", 2.5), ("hardtanh", 2), ("relu", 1.5)])
def test_drift_and_variance_of_the_log_metric(text, weight_var):
    net, width, layers = sg.MeanField(text, weight_var, 0.1), 128, 60
    laws, point = net.finite_width(), net.fixed_point()
    run = sg.simulate(text, weight_var, 0.1, widths=[width] * (layers + 10), activity=point.activity, networks=700)
    growth = run.log_metric[:, -1] - run.log_metric[:, 10]
    drifts = width * (growth / layers - np.log(point.chi1))
    assert within(drifts, laws.drift, bias=10 / width) and not within(drifts, 0)
    assert within((growth - growth.mean()) ** 2 * width / layers, laws.log_metric_variance, 3.5, bias=10 / width)


@pytest.mark.parametrize(("text", "weight_var"), [("normal_cdf", 120), ("tanh", 4), ("hardtanh", 4)])
def test_spread_of_the_distance(text, weight_var):
    net = sg.MeanField(text, weight_var, 0.1)
    point = net.fixed_point()
    run = sg.simulate(
        text, weight_var, 0.1, widths=[1000] * 60, activity=point.activity, distance=point.distance, networks=80
    )
    scatter = 1000 * np.mean((run.distance[:, 20:] - point.distance) ** 2, axis=1)
    assert within(scatter, net.finite_width().distance_variance, bias=0.03)


@pytest.mark.parametrize(("text", "weight_var"), [("normal_cdf", 60), ("tanh", 2.3)])
def test_narrow_chaotic_networks_collapse(text, weight_var):
    width = sg.MeanField(text, weight_var, 0.1).finite_width().collapse_width
    for factor, sign in ((0.5, -1), (2, 1)):
        mean, error = mean_and_error(
            sg.simulate(text, weight_var, 0.1, widths=[round(factor * width)] * 200, networks=100).log_metric[:, -1]
        )
        assert sign * mean > 5 * error


@pytest.mark.parametrize(
    ("arguments", "condition"),
    [
        (("gelu", 1.95, 0.17), "χ0′² < χ1"),
        (("sign", 1, 0.1), "jumps"),
        (("tanh(x1)*x2", 1, 0.1), "two inputs"),
        (("gelu", 3, 0.5), "without bound"),
    ],
)
def test_finite_width_names_the_condition_that_fails(arguments, condition):
    with pytest.raises(sg.UndefinedError, match=condition):
        sg.MeanField(*arguments).finite_width()
