import numpy as np
import pytest
from support import agrees, mp, near

import symgeom as sg

PHI_CHAOTIC = {
    "activity": "0.4577635929106724548071147980614284199453",
    "chi1": "1.274581324119587266122594047239735341528",
    "chi2": "37.55622952283830987853861548411131669262",
    "overlap": "0.9472822390883400905037827565669903124844",
    "distance": "0.0482645432902544951894784154260720783516",
}
PHI_ORDERED = {
    "activity": "0.3527674870970146211890074400266284804067",
    "chi1": "0.3174326077907419495320784352078050689752",
    "distance": "0",
}


def fixed(*arguments, **options):
    return sg.MeanField(*arguments).fixed_point(**options)


@pytest.mark.parametrize(("weight_var", "expected"), [(60, PHI_CHAOTIC), (4, PHI_ORDERED)])
def test_the_papers_fixed_points(weight_var, expected):
    for digits, agreeing in ((None, 12), (42, 38)):
        point = fixed("normal_cdf", weight_var, 0.1, digits=digits)
        assert all(agrees(getattr(point, name), value, agreeing) for name, value in expected.items())


@pytest.mark.parametrize(
    ("arguments", "precise", "rough"),
    [
        (
            ("tanh", 2.5, 0.05),
            {
                "q": 1.06395837741681,
                "chi1": 1.13351569870427,
                "correlation": 0.446804232344266,
                "distance": 0.470861817079074,
            },
            {"activity_depth": 1.1798729, "correlation_depth": 11.7955975},
        ),
        (
            ("tanh", 1, 0.05),
            {"q": 0.193592520245296, "chi1": 0.759031647185394, "correlation": 1},
            {"activity_depth": 1.7476262, "correlation_depth": 3.6269756},
        ),
        (("selu", 1, 0), {"activity": 1}, {"chi1": 1.0715749925, "activity_slope": 0.7826478832}),
    ],
)
def test_reference_fixed_points(arguments, precise, rough):
    point = vars(fixed(*arguments))
    assert {name: point[name] for name in precise} == near(precise, rel=0, abs=2e-14)
    assert {name: point[name] for name in rough} == near(rough, rel=0, abs=5e-8)


def test_awkward_cases_say_which_they_are():
    line = fixed("relu", 2, 0, activity=3)
    assert (line.status, line.phase, line.activity) == ("line", "critical", 3)
    assert (fixed("relu", 2, 0.1).status, fixed("relu", 2, 0.1).activity) == ("unbounded", np.inf)
    assert (fixed("tanh", 0.5, 0).status, fixed("tanh", 0.5, 0).activity) == ("zero", 0)
    assert fixed("gelu", 2.2, 0.01, activity=0.01).status == "several"
    assert fixed("gelu", 2.2, 0.01, activity=50).status == "unbounded"
    assert fixed("exp(-x^2)*(1 - 2*x^2/3)", 1, 0).status == "unique"


def test_close_to_the_edge():
    rough, precise = fixed("normal_cdf", 36.49123, 0.1), fixed("normal_cdf", 36.49123, 0.1, digits=20)
    assert rough.phase == "chaotic" and rough.chi1 - 1 < 1e-6
    assert rough.distance == near(float(precise.distance), rel=1e-6)
    # An odd activation without bias decorrelates completely, however slowly.
    assert fixed("erf", np.pi / 4 * (1 + 1e-6), 0).correlation == 0


def test_a_phase_diagram_agrees_with_its_cells():
    weights, biases = np.linspace(0.5, 3, 12), np.array([[0], [0.1]])
    for text in ("gelu", "tanh"):
        diagram = fixed(text, weights, biases)
        for k in (0, 6, 11):
            cell = fixed(text, weights[k], 0.1)
            assert (diagram.phase[1, k], diagram.distance[1, k]) == (
                cell.phase,
                near(cell.distance, rel=1e-9, nan_ok=True),
            )


@pytest.mark.parametrize(
    ("text", "bias_var", "weight_var", "stable"),
    [
        ("normal_cdf", 0, 36.25448135259029636614984, True),
        ("normal_cdf", 0.1, 36.49122875439385937647646, True),
        ("normal_cdf", 1, 38.48857493263455756724793, True),
        ("tanh", 0.05, 1.76095463960674, True),
        ("tanh", 0, 1, True),
        ("relu", 0, 2, True),
        ("gelu", 0, 4, False),
    ],
)
def test_reference_critical_points(text, bias_var, weight_var, stable):
    [point] = sg.edge_of_chaos(text, bias_var=bias_var)
    assert (point.weight_var, point.stable) == (near(weight_var, rel=1e-14), stable)


def test_unstable_and_missing_edges():
    [point] = sg.edge_of_chaos("silu", bias_var=0.04)
    assert (round(point.gain, 6), round(point.activity_slope, 3), point.stable) == (1.679532, 1.099, False)
    assert sg.edge_of_chaos("relu", bias_var=0.1) == sg.edge_of_chaos("sign") == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gelu", (0.172922390756, 1.983058257438, (3 + 17**0.5) / 2)),
        ("silu", (0.555143170722, 1.988004678269, 14.3201736180)),
    ],
)
def test_points_where_the_activity_slope_is_one_too(text, expected):
    curve = sg.critical_curve(text)
    [point] = curve.marginal_points
    assert (point.bias_var, point.weight_var, point.q) == near(expected, rel=4e-12)
    assert curve(point.q) == near((point.weight_var, point.bias_var), rel=1e-12)


def test_propagation_reaches_the_fixed_point():
    net = sg.MeanField("normal_cdf", 60, 0.1)
    point, deep = net.fixed_point(), net.propagate(10_000, activity=0.2, overlap=-0.3)
    assert (deep.activity[0], deep.overlap[0], deep.metric[0], deep.curvature[0]) == near((0.2, -0.3, 1, 5), rel=1e-12)
    for name in ("activity", "overlap", "distance", "curvature"):
        assert getattr(deep, name)[-1] == near(getattr(point, name), rel=1e-10)
    assert deep.log_metric[-1] - deep.log_metric[-2] == near(np.log(point.chi1), rel=1e-12)


@pytest.mark.parametrize("text", ["tanh", "elu"])
def test_a_tiny_distance_follows_the_metric(text):
    run = sg.MeanField(text, 1.2, 0.1).propagate(6, distance=1e-80)
    assert run.distance == near(1e-80 * run.metric, rel=1e-9, abs=0)


def test_unequal_activities_keep_the_digits_of_a_shrinking_distance():
    laws, (a, b, product) = sg.derive("erf"), map(mp.mpf, (1, 4, 1))
    for _ in range(40):
        q1, q2, r = (value / 2 + mp.mpf(1) / 4 for value in (a, b, product))
        a, b = (mp.mpf(laws.chi0.evalf(55, q=q)) for q in (q1, q2))
        product = mp.mpf(laws.kernel.evalf(55, q1=q1, q2=q2, c=r / mp.sqrt(q1 * q2)))
    run = sg.MeanField(laws, 0.5, 0.25).propagate(40, activity=1, activity2=4, overlap=0.5)
    assert run.distance[-1] < 1e-15 and agrees(run.distance[-1], a + b - 2 * product, 9)


def test_a_great_circle_is_a_curve_like_any_other():
    net = sg.MeanField("gelu", 1.5, 0.2)
    default, explicit = net.propagate(5, 2.0), net.propagate(5, 2.0, curve=(0, 1, -1, 0, 0.5))
    assert explicit.curvature == near(default.curvature, rel=1e-12) and explicit.metric == near(
        default.metric, rel=1e-12
    )


def test_variances_and_widths_by_layer():
    run = sg.MeanField("relu", 1).propagate(weight_var=[2, 4, 1], widths=[10, 30, 30])
    assert run.activity == near([1, 1, 2, 1], rel=1e-12) and run.total_metric == near([1, 1, 6, 3], rel=1e-12)
    assert np.isinf(run.curvature[1:]).all()


@pytest.mark.parametrize(
    ("text", "weight_var", "bias_var", "activity2"),
    [("relu", 2, 0, 1), ("erf", 1.3, 0.05, 2), ("erf", 0.7, 0, 1), ("gelu", 1.9, 0.1, 0.5), ("cos(x) - 1", 9, 0, 1)],
)
def test_deep_layers_solved_in_runs_agree_with_single_steps(text, weight_var, bias_var, activity2):
    weights = weight_var * np.random.default_rng(0).uniform(0.99, 1.01, 300)
    # So many networks are stepped one layer at a time.
    deep, stepped = (
        sg.MeanField(text, np.ones(count), bias_var).propagate(300, activity2=activity2, weight_var=weights)
        for count in (1, 200)
    )
    for name in ("activity", "activity2", "distance"):
        np.testing.assert_allclose(getattr(deep, name)[:, 0], getattr(stepped, name)[:, 0], rtol=1e-10)


def test_the_distance_through_a_deep_relu_network():
    c = mp.mpf(0.5)
    for _ in range(5000):
        c = (mp.sqrt(1 - c * c) + c * mp.acos(-c)) / mp.pi
    assert sg.MeanField("relu", 2).propagate(5000).distance[-1] == near(float(2 - 2 * c), rel=1e-10)


def test_a_dying_network_reaches_zero():
    last = sg.MeanField("erf", 0.5).propagate(2000, activity2=2)
    assert (last.activity[-1], last.distance[-1]) == (0, 0)


def test_a_small_distance_at_unequal_activities_across_a_jump():
    laws, second = sg.derive("hardshrink"), 1 + 2.0**-20
    found = sg.MeanField(laws, 1).propagate(1, activity2=second, distance=1e-12).distance[1]
    c = (1 + mp.mpf(second) - 1e-12) / (2 * mp.sqrt(second))
    parts = [laws.chi0.evalf(40, q=1), laws.chi0.evalf(40, q=second), laws.kernel.evalf(40, q1=1, q2=second, c=c)]
    assert found == near(float(mp.fdot(parts, [1, 1, -2])), rel=1e-9, abs=0)


@pytest.mark.parametrize(
    "arguments",
    [("relu", "1.9999999999999999", 0), ("relu", "1.9999999999999999", "0.1"), ("erf", "0.78539816339744830962", 0)],
)
def test_digits_do_not_take_a_regime_on_trust_from_float64(arguments):
    with pytest.raises(sg.AccuracyError, match="change of regime"):
        sg.MeanField(*arguments).fixed_point(digits=30)


def test_a_ray_through_relu_stays_straight():
    assert list(sg.MeanField("relu", 2).propagate(2, curve=(1, 1, 0, 0, 0)).curvature) == [0, 0, 0]
    assert not sg.simulate("relu", 2, widths=[50] * 2, curve=(1, 1, 0, 0, 0), networks=3).curvature.any()


@pytest.mark.parametrize("text", ["sign", "normal_cdf"])
def test_a_network_without_weights_has_one_fixed_point_at_any_precision(text):
    rough, fine = (sg.MeanField(text, 0, 0).fixed_point(digits=digits) for digits in (None, 20))
    assert (fine.phase, fine.chi1, fine.chi2) == (rough.phase, rough.chi1, rough.chi2) == ("ordered", 0, 0)
