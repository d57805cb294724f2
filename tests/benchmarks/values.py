"""Float64 values, on arrays and one at a time, against `lambdify` and quadrature."""

import math

import numpy as np
import scripts
import sympy as sp
from scipy import special
from timing import MILLION, Race, afresh, errors, first, timed

import symgeom as sg

RNG = np.random.default_rng(0)
SAMPLE = 4000


def scattered(count):
    return {"q1": RNG.uniform(0.5, 2, count), "q2": RNG.uniform(0.5, 2, count), "c": RNG.uniform(-1, 1, count)}


def lambdified(formula, names, modules, cse=True):
    return sp.lambdify([sg.symbols.ARGUMENTS[name] for name in names], formula.expr, modules, cse=cse)


def closed_forms(_):
    layer, pair = {"weight_var": 1.0, "q": RNG.uniform(0.1, 10, MILLION)}, scattered(MILLION)
    kernels = [(text, "kernel", pair) for text in ("erf", "relu", "gelu", "snake")]
    for text, law, at in [("gelu", "chi1", layer), ("elu", "chi0", layer), *kernels]:
        formula = sg.derive(text)[law]
        plain = lambdified(formula, at, [{"Phi": special.ndtr}, "scipy", "numpy"])
        (ours, found), (theirs, other) = timed(lambda: formula(**at), 7), timed(lambda: plain(*at.values()), 7)
        yield Race(f"{text} {law}, against `lambdify`", ours, theirs, 1, *errors(formula, at, found, other))


def open_forms(_):
    for text, phi in [
        ("tanh", np.tanh),
        ("mish", scripts.mish),
        ("max(x, tanh(x))", lambda u: np.maximum(u, np.tanh(u))),
        ("tanh(relu(x - 0.3))", lambda u: np.tanh(np.maximum(u - 0.3, 0))),
    ]:
        for name, goal, variances in [("one pair of variances", 300, {"q1": 1.3, "q2": 0.8}), ("scattered", 30, {})]:
            at = scattered(MILLION) | variances
            sample = [values[:SAMPLE] for values in np.broadcast_arrays(*at.values())]
            ours, found = first(lambda: sg.derive(text).kernel(**at)[:SAMPLE])
            theirs, other = timed(lambda: scripts.hermite_kernels(phi, *sample), 2)
            both = errors(sg.derive(text).kernel, at, found, other, count=3)
            yield Race(f"{text} kernel, {name}", ours, theirs * MILLION / SAMPLE, goal, *both)

    at = {"q": RNG.uniform(0.1, 4, MILLION), "m": RNG.uniform(-2, 2, MILLION)}
    for text, f in [
        ("tanh(x + m)", lambda u, m: np.tanh(u + m)),
        ("sigmoid(m*x + 1)", lambda u, m: 1 / (1 + np.exp(-1 - m * u))),
    ]:
        ours, found = first(lambda: sg.expect(text)(**at)[:SAMPLE])
        theirs, other = timed(lambda: scripts.hermite_means(f, **at), 2)
        both = errors(sg.expect(text), at, found, other, count=12)
        yield Race(f'`expect("{text}")`, an m and a q for each point', ours, theirs, 1, *both)


def single_values(_):
    variances = (10 ** RNG.uniform(-1, 1, 500)).tolist()
    for text, phi in [("tanh", math.tanh), ("silu", lambda u: u / (1 + math.exp(-u)))]:
        ours, found = afresh(_one_by_one, text, variances)
        theirs, other = timed(lambda: [_mean_square(phi, q) for q in variances], 3)
        both = errors(sg.derive(text).chi0, {"q": variances}, found, other)
        yield Race(f"500 values of {text} χ0, set-up included, against SciPy's `quad`", ours, theirs, 2, *both)

    for text, phi in [("gelu", lambda u: u * math.erfc(-u / math.sqrt(2)) / 2), ("tanh", math.tanh)]:
        chi0 = sg.derive(text).chi0
        (ours, found), (theirs, other) = timed(lambda: chi0(q=1.3), 50), timed(lambda: _mean_square(phi, 1.3), 50)
        both = errors(chi0, {"q": 1.3}, found, other, count=1)
        yield Race(f"one more value of {text} χ0, against SciPy's `quad`", ours, theirs, None, *both)

    kernel, at = sg.derive("relu").kernel, scattered(2000)
    points = np.transpose(list(at.values())).tolist()
    ours, found = timed(lambda: [kernel(q1=q1, q2=q2, c=c) for q1, q2, c in points], 5)
    for peer, modules, goal in [("plain `lambdify`", None, 0.05), ("`lambdify` to `math`", "math", None)]:
        plain = lambdified(kernel, at, modules)
        theirs, other = timed(lambda: [plain(q1, q2, c) for q1, q2, c in points], 5)
        times = ours / len(points), theirs / len(points)
        yield Race(f"one value of the relu kernel, against {peer}", *times, goal, *errors(kernel, at, found, other))


def _one_by_one(text, variances):
    chi0 = sg.derive(text).chi0
    return [chi0(q=q) for q in variances]


def _mean_square(phi, q):
    s = math.sqrt(q)
    return scripts.by_quad(lambda z: phi(s * z) ** 2)
