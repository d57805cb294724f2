"""Gram matrices and exported kernels, against neural-tangents."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from timing import MILLION, Race, errors, first, timed

import symgeom as sg

WEIGHT_VAR, BIAS_VAR = 1.5, 0.05  # as in neural_tangents_peer.py
DATA = np.random.default_rng(0).normal(size=(1000, 30))
# Its numerical rule is timed on so many inputs.
SAMPLE = 150


def gram(options):
    goals = {
        ("plain", "erf", 10, len(DATA)): 6,
        ("plain", "relu", 10, len(DATA)): 10,
        ("plain", "gelu", 10, len(DATA)): 10,
        ("plain", "tanh", 10, SAMPLE): 30,
        ("residual", "relu", 10, len(DATA)): 4,
        ("residual", "gelu", 10, len(DATA)): 4,
        ("residual", "swiglu", 10, SAMPLE): 30,
    }
    for (job, goal), theirs in zip(goals.items(), _by_neural_tangents(options, list(goals)), strict=True):
        shape, name, depth, rows = job
        network = _network(shape, name, depth)
        ours, found = timed(lambda: network.gram(DATA), 6 if rows == len(DATA) else 1)
        exact = first(lambda: precise_nngp(shape, name, depth))[1]
        both = [abs(matrix[0, 1] / exact - 1) for matrix in (found.nngp, theirs["nngp"])]
        apart = np.abs(found.ntk[:rows, :rows] / theirs["ntk"] - 1)[~np.eye(rows, dtype=bool)].max()
        layers = f"{depth} layers" if shape == "plain" else f"{depth} residual blocks with a norm"
        yield Race(f"{name}, {layers} (NTKs {apart:.0e} apart)", ours, theirs["seconds"], goal, *both)


def exports(options):
    tanh, jobs = sg.derive("tanh"), [("plain", "exported", 1, len(DATA)), ("plain", "tanh", 1, 2 * SAMPLE)]
    ours, theirs = _by_neural_tangents(options, jobs, tanh.code("jax"))
    both = [abs(result["nngp"][0, 1] / precise_nngp("plain", "tanh", 1) - 1) for result in (ours, theirs)]
    work = "the JAX module of tanh in `stax.Elementwise`, 1000 inputs, against `ElementwiseNumerical`"
    yield Race(work, ours["seconds"], theirs["seconds"], 10, *both)

    module, at = {"__name__": __name__}, {"q1": 1.3, "q2": 0.8, "c": np.random.default_rng(0).uniform(-1, 1, MILLION)}
    exec(tanh.code("numpy"), module)
    (ours, found), (theirs, other) = (timed(lambda: kernel(**at), 3) for kernel in (module["kernel"], tanh.kernel))
    work = "the NumPy module's tanh kernel on 10⁶ points, against the library"
    yield Race(work, ours, theirs, None, *errors(tanh.kernel, at, found, other))


def _network(shape, name, depth):
    dense = sg.Dense(WEIGHT_VAR, BIAS_VAR)
    if shape == "plain":
        return sg.Serial(*[dense, name] * depth, dense)
    return sg.Serial(dense, *[sg.Residual(sg.RMSNorm(), dense, name, dense)] * depth)


def precise_nngp(shape, name, depth, w=WEIGHT_VAR, b=BIAS_VAR):
    """Entry [0, 1], by `evalf` in each layer. A state is (q1, q2, their covariance)."""
    laws, (x, y) = sg.derive(name), DATA[:2]

    def layer(q1, q2, covariance):
        kernel = laws.kernel.evalf(17, q1=q1, q2=q2, c=covariance / np.sqrt(q1 * q2))
        return w * np.array([laws.chi0.evalf(17, q=q1), laws.chi0.evalf(17, q=q2), kernel], float) + b

    state = w * np.mean([x * x, y * y, x * y], axis=1) + b
    for _ in range(depth):
        normed = np.array([1, 1, state[2] / np.sqrt(state[0] * state[1])])
        state = layer(*state) if shape == "plain" else state + layer(*(w * normed + b))
    return state[2]


def _by_neural_tangents(options, jobs, module=""):
    """The matrices of each job, and its seconds scaled to all of the data."""
    with tempfile.TemporaryDirectory() as name:
        folder, peer = Path(name), Path(__file__).with_name("neural_tangents_peer.py")
        np.save(folder / "x.npy", DATA)
        (folder / "jobs.json").write_text(json.dumps(jobs))
        (folder / "exported.py").write_text(module, encoding="utf-8")
        process = subprocess.run([options.neural_tangents, peer, folder], capture_output=True, text=True)
        if process.returncode:
            raise RuntimeError(process.stderr)
        results = [dict(np.load(folder / f"{number}.npz")) for number in range(len(jobs))]
    return [r | {"seconds": float(r["seconds"]) * len(DATA) ** 2 / r["nngp"].size} for r in results]
