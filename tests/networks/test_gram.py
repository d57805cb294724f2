"""The NNGP and NTK of a data set, against neural-tangents and against the recursion in mpmath."""

import mpmath
import numpy as np
import pytest
from support import data, near

import symgeom as sg
from symgeom.networks.gram import matrices
from symgeom.networks.maps.mehler import MehlerSeries
from symgeom.networks.maps.traits import traits


def precise_entry(net, x, y, depth):
    mp, laws = mpmath.MPContext(), net.laws
    mp.dps = 60
    w, b = mp.mpf(float(net.weight_var)), mp.mpf(float(net.bias_var))
    q1, q2, nngp = (w * mp.fdot(u.tolist(), v.tolist()) / len(u) + b for u, v in ((x, x), (y, y), (x, y)))
    ntk = nngp
    for _ in range(depth):
        at = {"q1": q1, "q2": q2, "c": nngp / mp.sqrt(q1 * q2)}
        nngp = w * laws.kernel.evalf(50, **at) + b
        ntk = nngp + ntk * w * laws.derivative_kernel.evalf(20, **at)
        q1, q2 = (w * laws.chi0.evalf(50, q=q) + b for q in (q1, q2))
    return float(nngp), float(ntk)


@pytest.fixture
def fits(monkeypatch):
    """What each call of `gram` fitted."""
    made, real = [], matrices.deep_fit
    monkeypatch.setattr(matrices, "deep_fit", lambda *arguments: made.append(real(*arguments)) or made[-1])
    return made


@pytest.mark.parametrize(("text", "bias_var"), [("relu", 0), ("abs", 0.1), ("hardtanh", 0), ("hardtanh", 1e-14)])
@pytest.mark.parametrize("sign", [1, -1])
def test_nearly_equal_and_nearly_opposite_rows_across_a_kink(text, bias_var, sign):
    (x, change), net = np.random.default_rng(1).normal(size=(2, 5)), sg.MeanField(text, 1.5, bias_var)
    for size in (1e-3, 1e-5, 1e-8):
        y = sign * x + size * change
        ntk = net.gram([x, y], depth=3).ntk
        assert ntk[0, 1] == near(precise_entry(net, x, y, 3)[1], abs=1e-12 * ntk[0, 0])


@pytest.mark.parametrize(
    ("text", "weight_var", "bias_var", "depth"),
    [("erf", 6, 0.05, 50), ("2*Phi(x) - 1", 20, 0, 40), ("exp(-x^2)", 30, 0, 15), ("sign", 1, 0, 6)],
)
def test_a_chaotic_network_magnifies_the_true_distance_and_not_its_rounding(text, weight_var, bias_var, depth):
    (x, change), net = np.random.default_rng(1).normal(size=(2, 5)), sg.MeanField(text, weight_var, bias_var)
    for y in (x + 1e-7 * change, 1e-11 * change - x):
        found, (nngp, ntk) = net.gram([x, y], depth=depth), precise_entry(net, x, y, depth)
        assert found.nngp[0, 1] == near(nngp, abs=1e-12 * found.nngp[0, 0])
        assert found.ntk[0, 1] == near(ntk, rel=1e-10)


def test_equal_opposite_and_parallel_rows_stay_so():
    x = np.tile([0.3, 0], 512)
    for text in ("tanh", "sigmoid(4*x) - 1/2"):
        found = sg.MeanField(text, 4).gram([x, -x, np.where(x, x, -0.0)], depth=100)
        for matrix in (found.nngp, found.ntk):
            assert matrix[0] / matrix[0, 0] == near([1, -1, 1], rel=1e-11)
    ntk = sg.MeanField("relu", 2).gram([x, 3 * x], depth=20).ntk
    assert ntk[0, 1] == near(3 * ntk[0, 0], rel=1e-13)
    found = sg.MeanField("sign", 1).gram([[0.7], [-0.3], [0.701]], depth=8)
    assert found.nngp[0] == near([1, -1, 1], rel=1e-12) and list(found.ntk[0]) == [np.inf, -np.inf, np.inf]


@pytest.mark.parametrize(("text", "weight_var", "scale"), [("relu", 2, 1e90), ("relu", 2, 1e-81), ("sign", 1, 1e-100)])
def test_a_fit_holds_at_any_scale(text, weight_var, scale, fits):
    x, net = scale * np.sign(np.random.default_rng(0).normal(size=(300, 16))), sg.MeanField(text, weight_var)
    assert net.gram(x, depth=5).nngp[0, 1] == near(net.gram(x[:2], depth=5).nngp[0, 1], rel=1e-12, abs=1e-300)
    assert fits[0] is not None


@pytest.mark.parametrize(
    ("text", "weight_var", "rows", "depth"),
    [
        ("hardshrink", 2, [[1], [1.01]], 2),
        ("heaviside(x - 0.5)", 4, [[1, 0.5], [1, 0.5001]], 2),
        ("erf", 4, [[100], [1000]], 10),
        ("gelu", 4, [[1, 0.5], [1, 0.5 + 1e-8]], 40),
    ],
)
def test_close_rows_at_a_jump_or_a_large_variance(text, weight_var, rows, depth):
    net = sg.MeanField(text, weight_var, 0.05)
    found = net.gram(rows, depth=depth)
    assert (found.nngp[0, 1], found.ntk[0, 1]) == near(precise_entry(net, *np.array(rows), depth), rel=1e-10)


def test_a_zero_row_beside_a_small_one():
    found, limit = (sg.MeanField("cos(x)", 8, bias).gram([[0], [1e-4]], depth=25).nngp for bias in (0, 1e-30))
    assert found == near(limit, rel=1e-9)


def test_opposite_rows_through_an_activation_that_is_nearly_odd():
    net, rows = sg.MeanField("erf(x) + 1e-7", 4), np.array([[1, 0.5], [-1, -0.5]])
    found = net.gram(rows, depth=100)
    assert (found.nngp[0, 1], found.ntk[0, 1]) == near(precise_entry(net, *rows, 100), rel=1e-10)


@pytest.mark.parametrize(
    ("text", "weight_var", "bias_var", "depth"),
    [("relu(x - 1)", 1.5, 0.1, 4), ("relu(x - 2)", 1.5, 0.05, 8), ("relu", 0.5, 0.1, 40), ("relu", 0.5, 0.1, 70)],
)
def test_a_network_that_forgets_its_input(text, weight_var, bias_var, depth):
    x, net = np.random.default_rng(5).normal(size=(3, 6)), sg.MeanField(text, weight_var, bias_var)
    found = net.gram(x, depth=depth)
    assert (found.nngp[0, 1], found.ntk[0, 1]) == near(precise_entry(net, *x[:2], depth), rel=1e-13)


def test_rows_that_die_beside_rows_that_live():
    x, net = np.array([[0.1, 0], [9, 2], [0, 0.2], [3, 9]]), sg.MeanField("relu(x - 2)", 3)
    for found in (net.gram(x, depth=3).ntk, net.gram(x[:2], x, depth=3).ntk):
        assert not found[0].any() and not found[:, 2].any()
        assert found[1, 3] == near(precise_entry(net, x[1], x[3], 3)[1], rel=1e-12)


def test_networks_without_layers_or_without_weights():
    x = np.random.default_rng(0).normal(size=(200, 3))
    for text in ("relu", "tanh"):
        assert sg.MeanField(text, 1.5, 0.1).gram(x, depth=0).ntk == near(x @ x.T / 2 + 0.1, rel=1e-12)
    assert sg.MeanField("sign", 0, 1).gram(x, depth=3).ntk == near(np.ones((200, 200)), rel=1e-12)


@pytest.mark.parametrize(("text", "depth"), [("erf", 10), ("leaky_relu", 12), ("hardtanh", 3), ("x*sigmoid(x)", 2)])
@pytest.mark.parametrize("shift", [0, 1.5])
def test_a_large_matrix_agrees_with_small_ones_of_its_rows(text, depth, shift, fits):
    x = np.random.default_rng(2).normal(shift, size=(420, 40))
    x[0], x[1], x[3], x[5], x[6], x[8] = 0, x[2], -x[4], 30 * x[5], x[7] + 1e-7, 2 * x[9]
    net, picked = sg.MeanField(text, 1.7, 0.02), [*range(12), 111, 112, 300, 419]
    whole, between, small = net.gram(x, depth=depth), net.gram(x[2:], x, depth=depth), net.gram(x[picked], depth=depth)
    assert [fit is not None for fit in fits] == [True, True, False]
    for name in ("nngp", "ntk"):
        matrix, expected = getattr(whole, name), getattr(small, name)
        scale = np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
        assert np.array_equal(matrix, matrix.T)
        assert np.all(np.abs(matrix[np.ix_(picked, picked)] - expected) <= 1e-12 * scale[np.ix_(picked, picked)])
        assert np.all(np.abs(getattr(between, name) - matrix[2:]) <= 1e-12 * scale[2:])


def test_rows_of_one_length(fits):
    x, net = np.random.default_rng(3).normal(size=(300, 8)), sg.MeanField("relu", 2, 0.1)
    for rows in (np.sign(x), x / np.linalg.norm(x, axis=1, keepdims=True)):
        found = net.gram(rows, depth=6)
        assert (found.nngp[0, 1], found.ntk[0, 1]) == near(precise_entry(net, *rows[:2], 6), rel=1e-13)
    assert all(fits)


def test_deep_in_the_ordered_phase_with_a_kink_away_from_zero():
    x, net = np.random.default_rng(4).normal(size=(12, 6)), sg.MeanField("hardtanh", 0.8, 0.3)
    found = net.gram(x, depth=40)
    assert (found.nngp[0, 1], found.ntk[0, 1]) == near(precise_entry(net, *x[:2], 40), rel=1e-12)


@pytest.mark.parametrize("name", ["erf", "relu", "gelu"])
def test_gram_agrees_with_neural_tangents(name):
    stored = data("neural_tangents")
    ours, inputs = sg.MeanField(name, 1.5, 0.05).gram(stored["inputs"], depth=10), len(stored["inputs"])
    assert ours.nngp == near(np.array(stored[name]["nngp"]), rel=1e-10)
    # Its ReLU diagonal has the square root of a rounding error in it.
    apart = ~np.eye(inputs, dtype=bool)
    assert ours.ntk[apart] == near(np.array(stored[name]["ntk"])[apart], rel=1e-10)


@pytest.mark.parametrize("text", ["relu", "tanh", "elu"])
def test_gram_with_zero_duplicate_and_parallel_rows(text):
    x = np.random.default_rng(0).normal(size=(7, 3))
    x[0], x[1], x[3] = 0, x[2], 3 * x[4]
    net = sg.MeanField(text, 2, 0)
    whole, between = net.gram(x, depth=3), net.gram(x[:3], x[2:], depth=3)
    for matrix, block in ((whole.nngp, between.nngp), (whole.ntk, between.ntk)):
        assert np.array_equal(matrix, matrix.T) and np.linalg.eigvalsh(matrix)[0] > -1e-11
        assert block == near(matrix[:3, 2:], abs=1e-11) and matrix[1, 2] == near(matrix[2, 2], rel=1e-12)
    if text == "relu":
        assert whole.ntk[3, 4] == near(3 * whole.ntk[4, 4], rel=1e-12)


def test_gram_of_nearly_equal_rows_across_a_kink():
    angle = 3e-9
    ntk = sg.MeanField("relu", 2, 0).gram([[1, 0], [np.cos(angle), np.sin(angle)]], depth=1).ntk
    assert ntk[0, 1] == near(2 - angle / np.pi, rel=1e-12)


def test_gram_in_blocks():
    x, net = np.random.default_rng(1).normal(size=(600, 5)), sg.MeanField("gelu", 1.5, 0.1)
    picked = [0, 70, 300, 599]
    assert net.gram(x, depth=3).ntk[np.ix_(picked, picked)] == near(net.gram(x[picked], depth=3).ntk, rel=1e-12)


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        ([1, 2], "one input in each row"),
        ([[1, np.nan]], "not finite"),
        ([[1], [1, 2]], "real number"),
        ([[1e-170]], "too small"),
        ([[1e170]], "too large"),
    ],
)
def test_gram_refuses_bad_data(x, cause):
    with pytest.raises(sg.ArgumentError, match=cause):
        sg.MeanField("relu", 2).gram(x, depth=1)


@pytest.mark.parametrize("text", ["relu(x - 2)", "threshold", "sigmoid", "x^3 + cos(x)", "silu(x1)*x2 + relu(x1 - 1)"])
def test_mehlers_series_is_right_wherever_it_says_so(text):
    laws, rng = sg.derive(text), np.random.default_rng(3)
    q, c = np.r_[0, 10 ** rng.uniform(-2.5, 1.5, 7)], rng.uniform(-0.9, 0.9, (8, 8))
    activity, gain = laws.chi0(q=q), laws.chi1(q=q, weight_var=1)
    with np.errstate(all="ignore"):
        series = MehlerSeries(traits(laws.activation).terms, q, activity, np.where(q > 0, gain, 0))
        kernel, slope, is_good = series(np.arange(8)[:, None], np.arange(8), c)
    i, k = np.nonzero(is_good)
    assert len(i) > 10 and q[i].all() and q[k].all()
    for found, law, norms in ((kernel, laws.kernel, activity), (slope, laws.derivative_kernel, gain)):
        expected = law(q1=q[i], q2=q[k], c=c[i, k])
        scale = np.where(np.isinf(norms[i]), np.abs(expected), np.sqrt(norms[i]) * np.sqrt(norms[k]))
        assert np.all(np.abs(found[i, k] - expected) <= 1e-12 * scale)


@pytest.mark.parametrize(
    ("text", "weight_var", "bias_var", "depth"), [("relu(x - 2)", 1.5, 0, 2), ("threshold", 1, 0.05, 7)]
)
def test_rows_that_die_keep_digits_of_their_own(text, weight_var, bias_var, depth):
    x, net = np.random.default_rng(0).normal(size=(12, 30)), sg.MeanField(text, weight_var, bias_var)
    found = net.gram(x, depth=depth)
    assert (found.nngp[0, 1], found.ntk[0, 1]) == near(precise_entry(net, *x[:2], depth), rel=1e-10)
