"""Time neural-tangents. It needs an old JAX, so the benchmark starts this file with another interpreter.

The argument is a folder. Its jobs.json lists (shape, activation, depth, rows), x.npy holds the inputs, and job n
leaves n.npz. The activation "exported" is the module exported.py in that folder.
"""

import importlib
import json
import sys
import time
from pathlib import Path

import jax
import numpy as np

jax.config.update("jax_enable_x64", True)

from neural_tangents import stax  # noqa: E402

WEIGHT_VAR, BIAS_VAR = 1.5, 0.05
DEGREE = 25


def dense():
    return stax.Dense(1, W_std=WEIGHT_VAR**0.5, b_std=BIAS_VAR**0.5)


def exported():
    laws = importlib.import_module("exported")

    def of(law):
        return lambda cov12, var1, var2: law(q1=var1, q2=var2, c=cov12 / (var1 * var2) ** 0.5)

    return stax.Elementwise(nngp_fn=of(laws.kernel), d_nngp_fn=of(laws.derivative_kernel))


def layer(name):
    """A Dense and the activation."""
    if name == "swiglu":
        return stax.serial(stax.FanOut(2), stax.parallel(layer("silu"), dense()), stax.FanInProd())
    if name in ("tanh", "silu"):
        return stax.serial(dense(), stax.ElementwiseNumerical(getattr(jax.nn, name), deg=DEGREE))
    return stax.serial(dense(), {"erf": stax.Erf, "relu": stax.Relu, "gelu": stax.Gelu, "exported": exported}[name]())


def network(shape, name, depth):
    if shape == "plain":
        return stax.serial(*[layer(name)] * depth, dense())
    # The stream has mean 0, so LayerNorm is RMSNorm there.
    branch = stax.serial(stax.LayerNorm(eps=0), layer(name), dense())
    block = stax.serial(stax.FanOut(2), stax.parallel(stax.Identity(), branch), stax.FanInSum())
    return stax.serial(dense(), *[block] * depth)


folder = Path(sys.argv[1])
sys.path.append(str(folder))
for number, (*description, rows) in enumerate(json.loads((folder / "jobs.json").read_text())):
    kernel_fn, data, times = network(*description)[2], np.load(folder / "x.npy")[:rows], []
    jitted = jax.jit(lambda x: kernel_fn(x, None, ("nngp", "ntk")))
    for _ in range(4):  # The first run compiles.
        start = time.process_time()
        result = jax.block_until_ready(jitted(data))
        times.append(time.process_time() - start)
    np.savez(folder / f"{number}.npz", nngp=result.nngp, ntk=result.ntk, seconds=min(times[1:]))
