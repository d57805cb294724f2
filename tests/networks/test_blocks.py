"""Networks of blocks, against reference values, the plain recursion in mpmath, and real networks in PyTorch."""

import itertools
import pickle
import tracemalloc
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import EFFORT, data, mp, near

import symgeom as sg
from symgeom import Dense, Dropout, LayerNorm, Residual, RMSNorm, Serial
from symgeom.activation.gated import products
from symgeom.networks import parts

D = Dense(1.7, 0.08)
X, CHANGE = np.random.default_rng(1).normal(size=(2, 5))


def number(value):
    return mp.mpf(value.p) / value.q


@cache
def factors_of(laws):
    terms = products(laws.activation.expr) if laws.activation.is_gated else [[laws]]
    return [list(map(sg.expect, term)) for term in terms]


def mean_of(laws, q):
    return mp.fsum(mp.fprod(mp.mpf(mean.evalf(55, q=q)) for mean in term) for term in factors_of(laws))


def precise(part, state, wants_ntk=True):
    """(μ1, μ2, A1, A2, P, Θ) after this part, as textbooks have it."""
    m1, m2, a1, a2, p, ntk = state
    match part:
        case parts.Dense():
            w, b = number(part.weight_var), number(part.bias_var)
            return 0, 0, w * a1 + b, w * a2 + b, w * p + b, w * (ntk + p) + b
        case parts.Unit():
            laws, at = part.laws, {"q1": a1, "q2": a2, "c": max(-1, min(1, p / mp.sqrt(a1 * a2)))}
            found = [mean_of(laws, a1), mean_of(laws, a2), *(laws.chi0.evalf(55, q=q) for q in (a1, a2))]
            slope = laws.derivative_kernel.evalf(20, **at) if wants_ntk else 0
            return *map(mp.mpf, [*found, laws.kernel.evalf(55, **at)]), ntk * slope
        case parts.Dropout():
            return m1, m2, a1 / (1 - number(part.rate)), a2 / (1 - number(part.rate)), p, ntk
        case parts.LayerNorm():
            return precise(RMSNorm(), (0, 0, a1 - m1 * m1, a2 - m2 * m2, p - m1 * m2, ntk))
        case parts.RMSNorm():
            return m1 / mp.sqrt(a1), m2 / mp.sqrt(a2), 1, 1, p / mp.sqrt(a1 * a2), ntk / mp.sqrt(a1 * a2)
        case parts.Residual():
            s, (n1, n2, *added) = number(part.skip), precise(part.branch, state, wants_ntk)
            shared = 2 * m1 * n1, 2 * m2 * n2, m1 * n2 + m2 * n1, 0
            return (
                s * m1 + n1,
                s * m2 + n2,
                *(s * s * x + y + s * z for x, y, z in zip(state[2:], added, shared, strict=True)),
            )
    for inner in part.parts:
        state = precise(inner, state, wants_ntk)
    return state


def state_of(x, y):
    x, y = (list(map(mp.mpf, row)) for row in (x, y))
    return (
        *(mp.fsum(row) / len(x) for row in (x, y)),
        *(mp.fdot(*rows) / len(x) for rows in ((x, x), (y, y), (x, y))),
        0,
    )


def assert_entry_is_right(net, x, y, rel=1e-10):
    found, (*_, nngp, ntk) = net.gram([x, y]), precise(net, state_of(x, y))
    assert found.nngp[0, 1] == near(float(nngp), abs=1e-12 * np.sqrt(found.nngp.diagonal().prod()))
    assert found.ntk[0, 1] == near(float(ntk), rel=rel)


@pytest.mark.parametrize("row", data("blocks")["rows"], ids=lambda row: row["network"])
def test_reference_networks(row):
    net = eval(row["network"])
    found = net.gram(data("blocks")["X"])
    for name in ("nngp_00", "nngp_01", "ntk_00", "ntk_01"):
        assert getattr(found, name[:-3])[0, int(name[-1])] == near(row[name], rel=1e-12)
    assert eval(repr(net)) == net == pickle.loads(pickle.dumps(net))


CHAOTIC = [
    Serial(Dense(4), *[Residual(RMSNorm(), Dense(30), "erf", Dense(4), skip=0.3)] * 15),
    Serial(*[Serial(Dense(2, 0.1), "relu", LayerNorm())] * 25, D),
    Serial(LayerNorm(), *[Serial(Dense(60), "normal_cdf", LayerNorm())] * 15),
    Serial(*[Residual(LayerNorm(), Dense(9, 0.1), "abs", skip=-0.5)] * 12, RMSNorm(), D),
    Serial(*[Serial(Dense(2, 0.1), "reglu", RMSNorm())] * 10, D),
    Serial(*[Serial(Dense(9), "erf(x1)*cos(x2) + x2/5", LayerNorm())] * 6, D),
]


@pytest.mark.parametrize("net", CHAOTIC, ids=repr)
@pytest.mark.parametrize(
    "y", [X + 1e-9 * CHANGE, 1e-9 * CHANGE - X, 1.5 * X + 1e-9 * CHANGE], ids=["equal", "opposite", "parallel"]
)
def test_nearly_equal_opposite_and_parallel_rows(net, y):
    assert_entry_is_right(net, X, y)


@pytest.mark.parametrize(
    ("text", "x", "y"),
    [
        ("relu6", [0.5], [0.25]),
        ("relu6", [0.7], [0.7001]),
        ("hardtanh", [0.1], [0.05]),
        ("gelu", [1e5], [3e5]),
        ("hardshrink", [1], [1 + 1e-12]),
        ("heaviside(x - 0.5)", [1, 0.5], [1, 0.5 + 1e-13]),
        ("relu6(x1)*x2", [0.5], [0.25]),
    ],
)
def test_rows_that_an_activation_leaves_all_but_parallel(text, x, y):
    assert_entry_is_right(Serial(Dense(2), text, Dense(1), text, Dense(1), "relu", D), x, y, rel=1e-11)


@pytest.mark.parametrize("y", [X + 5, X + 5 + 1e-7 * CHANGE, 3 - 2 * X + 1e-7 * CHANGE])
def test_rows_that_differ_by_little_but_their_means(y):
    assert_entry_is_right(Serial(*[Residual(LayerNorm(), Dense(2), "abs", D)] * 3, D), X, y, rel=1e-12)


@pytest.mark.parametrize("y", [1.7 * X + 1e-12 * CHANGE, 1 + 1.0001 * X + 1e-12 * CHANGE])
def test_a_tiny_angle_between_rows_of_different_length(y):
    assert_entry_is_right(Serial(LayerNorm(), D, "sign", D), X, y)


def test_layer_norm_of_data_far_from_zero_and_of_a_nearly_constant_activation():
    assert_entry_is_right(Serial(LayerNorm(), D, "relu", D), 1e9 + X, CHANGE - 1e7, rel=1e-12)
    assert_entry_is_right(Serial(Dense(1e-8), "normal_cdf", LayerNorm(), D), X, CHANGE, rel=1e-11)


SMOOTH = [
    Serial(D, "gelu", LayerNorm()),
    Residual(RMSNorm(), D, "erf", Dense(0.3), skip=0.8),
    Residual("gelu", D),
    Residual(LayerNorm(), Residual(D, "cos(x)"), D, "gelu", skip=-0.7),
    Residual(RMSNorm(), D, "geglu", LayerNorm()),
]


@pytest.mark.parametrize("block", SMOOTH, ids=repr)
def test_a_curve_is_the_taylor_series_of_the_kernel(block):
    x, e, h = np.random.default_rng(0).integers(-9, 9, size=(3, 8)) / 4
    x, e, h = x - x.mean(), e - e.mean(), h - h.mean()
    step, net = mp.mpf(10) ** -8, Serial(block, block)
    places = [[a + t * step * b + (t * step) ** 2 * c / 2 for a, b, c in zip(x, e, h, strict=True)] for t in (-1, 0, 1)]
    kernel = mp.matrix([[precise(net, state_of(u, v), False)[4] for u in places] for v in places])
    first, second = mp.matrix([-1, 0, 1]) / (2 * step), mp.matrix([1, -2, 1]) / step**2
    g, r, hh = (float((a.T * kernel * b)[0]) for a, b in ((first, first), (first, second), (second, second)))
    run = block.propagate(2, x @ x / 8, curve=np.array([x @ e, e @ e, x @ h, e @ h, h @ h]) / 8)
    assert (run.metric[2], run.curvature[2], run.tangential_curvature[2]) == near(
        (g, hh / g**2, r * r / g**3), rel=1e-11
    )
    sphere, circle = block.propagate(4, 2), block.propagate(4, 2, curve=(0, 1, -1, 0, 0.5))
    assert (*sphere.metric, *sphere.curvature) == near((*circle.metric, *circle.curvature), rel=1e-13)


def test_a_curve_keeps_one_dropout_mask_and_two_inputs_do_not():
    run, plain = Serial(D, "tanh", Dropout(0.2)).propagate(1, overlap=1), Serial(D, "tanh").propagate(1)
    assert (run.metric[1], run.curvature[1], run.overlap[1]) == near(
        (plain.metric[1] / 0.8, plain.curvature[1] * 0.8, 0.8), rel=1e-14
    )
    net = Serial(D, "tanh", Dropout(0.2), D)
    twice, between = net.gram([X, X]), net.gram([X], [X])
    assert twice.ntk[0, 1] == near(between.ntk[0, 0], rel=1e-13) and twice.ntk[0, 1] < 0.9 * twice.ntk[0, 0]
    deep = Serial("tanh", Dropout(0.1), Dense(1.5, 0.05)).propagate(200)
    assert deep.overlap[-1] == near(0.45927084488, abs=1e-11)


def test_a_norm_stops_a_ray():
    assert Serial(Dense(2), "relu", RMSNorm()).propagate(2, curve=(1, 1, 0, 0, 0)).metric.tolist() == [1, 0, 0]


def test_depth_1000():
    block, y = Residual(RMSNorm(), D, "relu", Dense(0.2)), 2 * CHANGE
    state = precise(Serial(*[block] * 1000), state_of(X, y))
    assert block.gram([X, y], depth=1000).ntk[0, 1] == near(float(state[5]), rel=1e-11)
    run = block.propagate(1000, X @ X / 5, activity2=y @ y / 5, distance=(X - y) @ (X - y) / 5)
    assert (run.activity2[-1], run.distance[-1]) == near(
        (float(state[3]), float(state[2] + state[3] - 2 * state[4])), rel=1e-11
    )


@pytest.mark.parametrize("block", SMOOTH[:4], ids=repr)
def test_repeating_a_block_is_writing_it_out(block):
    deep, long = (
        block.propagate(150, activity2=3, dimension=2),
        Serial(*[block] * 150).propagate(1, activity2=3, dimension=2),
    )
    for name in ("activity", "activity2", "distance", "log_metric", "curvature"):
        assert getattr(deep, name)[-1] == near(getattr(long, name)[-1], rel=1e-10)


def blocks(activations):
    dense = st.builds(Dense, st.sampled_from([0.5, 2, 6]), st.sampled_from([0, 0.1] if "relu" in activations else [0]))
    units = st.builds(Serial, dense, st.sampled_from(activations))
    others = st.sampled_from([RMSNorm(), LayerNorm(), Dropout(0.25)])
    return st.recursive(
        units,
        lambda inner: (
            st.builds(Serial, inner | others, inner | others)
            | st.builds(Residual, inner | others, units, skip=st.sampled_from([1, 0.5, -1]))
        ),
        max_leaves=5,
    )


SEEDED = settings(max_examples=20 * EFFORT, derandomize=True, deadline=None, database=None)


@SEEDED
@given(
    blocks(["relu", "erf", "gelu", "reglu"]), st.sampled_from([1, -1, 1.001, -3]), st.sampled_from([0, 1e-9, 1e-3, 1])
)
def test_propagate_agrees_with_gram(block, factor, noise):
    x, y = (row - row.mean() for row in (X, factor * X + noise * CHANGE))
    nngp, (a1, a2) = block.gram([x, y], depth=2).nngp, (x @ x / 5, y @ y / 5)
    run = block.propagate(2, a1, x @ y / 5 / np.sqrt(a1 * a2), activity2=a2)
    assert (run.activity[2], run.activity2[2]) == near(nngp.diagonal(), rel=1e-12)
    assert run.overlap[2] == near(nngp[0, 1] / np.sqrt(nngp.diagonal().prod()), abs=1e-11)


@SEEDED
@given(
    blocks(["erf", "sin", "erf(x1)*abs(x2)"]),
    st.sampled_from([1, 1 - 1e-13, 0.9999, 0.3]),
    st.sampled_from([1, 1 + 1e-9, 4]),
)
def test_an_odd_network_is_its_own_mirror_image(block, overlap, second):
    same, mirrored = (block.propagate(5, overlap=sign * overlap, activity2=second) for sign in (1, -1))
    assert mirrored.overlap == near(-same.overlap, abs=1e-12)


def test_opposite_inputs_in_a_chaotic_network():
    assert sg.MeanField("tanh", 4).propagate(200, overlap=-1).overlap[-1] == -1
    start = -1 + 1e-12
    *_, a, _, p, _ = precise(Serial(*[Dense(10), "erf"] * 40), (0, 0, 1, 1, mp.mpf(start), 0), False)
    assert sg.MeanField("erf", 10).propagate(40, overlap=start).overlap[-1] == near(float(p / a), rel=1e-11)


@pytest.mark.parametrize(
    "net",
    [
        Serial(D, *[Residual(RMSNorm(), D, "geglu", Dense(0.2))] * 5),
        Serial(RMSNorm(), Dropout(0.1), D, *[Residual("gelu", D), LayerNorm()] * 5),
        Serial(*[Residual(RMSNorm(), D, "relu", Dense(0.2))] * 5),
        Serial(*[Residual(LayerNorm(), D, "relu")] * 5),
    ],
    ids=repr,
)
def test_a_large_matrix_agrees_with_small_ones_of_its_rows(net):
    x, picked = np.random.default_rng(2).normal(0.3, size=(330, 40)), [*range(8), 112, 329]
    x[0], x[2], x[4], x[6] = x[1], -x[3], 30 * x[5], x[7] + 1e-7
    whole, small = net.gram(x), net.gram(x[picked])
    for matrix, expected in ((whole.nngp, small.nngp), (whole.ntk, small.ntk)):
        scale = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
        assert np.array_equal(matrix, matrix.T)
        assert np.all(np.abs(matrix[np.ix_(picked, picked)] - expected) <= 1e-12 * scale)


@pytest.mark.parametrize(("height", "width"), [(3000, None), (200_000, 16)])
def test_memory_stays_near_the_size_of_the_result(height, width):
    x, net = np.random.default_rng(0).normal(size=(height, 4)), Serial(*[Residual(RMSNorm(), D, "erf", D)] * 10)
    net.gram(x[:2])
    tracemalloc.start()
    found = net.gram(x, width and x[:width])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * found.ntk.nbytes + 1e8
    assert found.ntk[-1, 1] == near(net.gram(x[[-1, 1]]).ntk[0, 1], rel=1e-11)


def test_dask_arrays_give_lazy_matrices_on_a_cluster():
    da, distributed = pytest.importorskip("dask.array"), pytest.importorskip("distributed")
    x, net = np.random.default_rng(0).normal(size=(50, 6)), Serial(D, "gelu", Dropout(0.1), Residual(LayerNorm(), D))
    rows = da.from_array(x, chunks=((20, 0, 30), (4, 2)))
    among, between = net.gram(rows), sg.MeanField("relu", 2).gram(x[:7], rows, depth=2)
    huge = net.gram(da.ones((300_000, 6))).ntk
    assert isinstance(among.nngp, da.Array) and huge.shape == (300_000, 300_000) and max(huge.chunksize) <= 4096
    options = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster):
        ntk, nngp = da.compute(among.ntk, between.nngp)
    assert np.array_equal(ntk, ntk.T) and ntk == near(net.gram(x).ntk, rel=1e-12)
    assert nngp == near(sg.MeanField("relu", 2).gram(x[:7], x, depth=2).nngp, rel=1e-12)
    with pytest.raises(sg.ArgumentError, match="compute_chunk_sizes"):
        net.gram(rows[rows[:, 0] > 0])


def sampled(part, x, width, weights, torch):
    """A real network in the NTK parametrisation. Each Dense has `width` outputs, or twice that before a gated unit."""
    functions = {"gelu": torch.nn.functional.gelu, "relu": torch.relu, "tanh": torch.tanh}
    for inner, following in itertools.pairwise([*part.parts, None]):
        match inner:
            case parts.Dense():
                size = width * (1 + (isinstance(following, parts.Unit) and following.activation.is_gated))
                w, b = (torch.randn(shape, requires_grad=True) for shape in ((x.shape[1], size), (size,)))
                weights += [w, b]
                x = x @ w * float(inner.weight_var / x.shape[1]) ** 0.5 + b * float(inner.bias_var) ** 0.5
            case parts.Unit() if inner.activation.is_gated:
                x = torch.nn.functional.silu(x[:, :width]) * x[:, width:]
            case parts.Unit():
                x = functions[inner.activation.name](x)
            case parts.Dropout():
                x = torch.nn.functional.dropout(x, float(inner.rate))
            case parts.Residual():
                x = float(inner.skip) * x + sampled(inner.branch, x, width, weights, torch)
            case _:
                norm = (
                    torch.nn.functional.layer_norm
                    if isinstance(inner, parts.LayerNorm)
                    else torch.nn.functional.rms_norm
                )
                x = norm(x, x.shape[1:], eps=0.0)
    return x


@pytest.mark.parametrize(
    "net",
    [
        Serial(D, *[Residual(RMSNorm(), D, "swiglu", Dense(0.5))] * 2, Dense(1)),
        Serial(LayerNorm(), D, "relu", Residual(Dropout(0.3), D, "gelu", skip=0.7), LayerNorm(), Dense(1)),
    ],
    ids=repr,
)
def test_real_networks_with_the_ntk_by_autograd(net):
    torch = pytest.importorskip("torch")
    x, samples = torch.tensor(np.array([X, X + CHANGE]), dtype=torch.float32, requires_grad=True), []
    with torch.random.fork_rng():
        torch.manual_seed(0)
        for _ in range(100):
            out = sampled(net, x, 384, weights := [], torch)
            slopes = [torch.autograd.grad(value, weights, retain_graph=True) for value in out[:, 0]]
            jacobian = torch.stack([torch.cat([part.flatten() for part in row]) for row in slopes])
            samples.append([(out @ out.T / out.shape[1]).detach().numpy(), (jacobian @ jacobian.T).numpy()])
    found, mean, error = net.gram(x), np.mean(samples, axis=0), np.std(samples, axis=0) / 10
    assert np.all(np.abs([found.nngp, found.ntk] - mean) < 4 * error) and np.all(error < 0.02 * mean)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: Residual("relu"), "needs a Dense"),
        (lambda: Residual(Residual(D)), "every path"),
        (lambda: Serial("relu", D).gram([X]), "given the input of the network"),
        (lambda: Residual("relu", D).gram([X]), "given the input of the network"),
        (lambda: Serial(Residual(D), "relu").gram([X]), "centred Gaussian"),
        (lambda: Serial(D, Dropout(0.1), "relu").propagate(), "output of Dropout"),
        (lambda: Serial(D, "relu", LayerNorm(), "tanh").gram([X]), "output of 'relu'"),
        (lambda: Serial("relu").propagate(), "centred Gaussian"),
        (lambda: Serial(RMSNorm(), D).gram([X, 0 * X]), "all 0"),
        (lambda: Serial(Dense(1), "relu", RMSNorm()).propagate(2, activity2=0), "all 0"),
        (lambda: LayerNorm().gram([[0.1, 0.1, 0.1]]), "all equal"),
        (lambda: Serial(Dense(1e-12), "normal_cdf", Dropout(0), LayerNorm()).gram([X]), "lost in rounding"),
        (lambda: Serial(D, "geglu").propagate(1, curve=(0.5, 1, 0, 0, 0)), "two inputs"),
        (lambda: Serial(Dense("w"), "max(x, a*x)").gram([X]), "give a, w a value"),
        (lambda: Residual(Dense(9)).propagate(400), "without bound.*layer 300"),
        (lambda: D.gram(np.ones((3_000_000, 1))), "more memory than there is"),
        (lambda: Dense(-1), "negative"),
        (lambda: Dense([1, 2]), "one number"),
        (lambda: Dropout(1), "less than 1"),
        (lambda: Serial([D, "relu"]), "one by one"),
        (lambda: Serial(D, RMSNorm), "is a class"),
        (lambda: Residual(D, 0.5), "skip is a keyword"),
        (lambda: Serial(), "at least one"),
    ],
)
def test_what_is_refused_and_why(call, reason):
    with pytest.raises(sg.SymgeomError, match=reason):
        call()
