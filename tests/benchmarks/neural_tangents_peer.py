"""Time neural-tangents. It needs an old JAX, so `run.py` starts this file with another interpreter.

Arguments: an .npy file of inputs, the activation, the depth, and the .npz file to write.
"""

import sys
import time

import jax
import numpy as np

jax.config.update("jax_enable_x64", True)

from neural_tangents import stax  # noqa: E402

WEIGHT_VAR, BIAS_VAR = 1.5, 0.05
ACTIVATIONS = {
    "erf": stax.Erf,
    "relu": stax.Relu,
    "gelu": stax.Gelu,
    "tanh": lambda: stax.ElementwiseNumerical(jax.numpy.tanh, deg=25),
}

inputs, name, depth, output = sys.argv[1:]
dense = stax.Dense(1, W_std=WEIGHT_VAR**0.5, b_std=BIAS_VAR**0.5)
kernel_fn = stax.serial(*[dense, ACTIVATIONS[name]()] * int(depth), dense)[2]
jitted, data, times = jax.jit(lambda x: kernel_fn(x, None, ("nngp", "ntk"))), np.load(inputs), []
for _ in range(4 if name == "tanh" else 8):
    start = time.perf_counter()
    result = jax.block_until_ready(jitted(data))
    times.append(time.perf_counter() - start)
np.savez(output, nngp=result.nngp, ntk=result.ntk, seconds=min(times[1:]))
