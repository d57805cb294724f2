"""Exported JAX modules in users' scripts, under the interpreter that has neural-tangents and no symgeom."""

import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from timing import Wait, errors

import symgeom as sg

GUIDE = Path(__file__).parents[2] / "docs" / "guide.md"
MOST_GIGABYTES = 2
# Variances and correlations as a layer gives them. The gradient is taken in both, so it needs three more matrices.
MATRIX = """
import jax, numpy as np, laws
jax.config.update("jax_enable_x64", True)
X = np.random.default_rng(0).normal(size=(1000, 30))
S = 1.5 * X @ X.T / 30 + 0.05
q = S.diagonal()
c = S / np.sqrt(np.outer(q, q))
start = time.process_time()
kernel, pull_back = jax.vjp(jax.jit(lambda q, c: laws.kernel(q1=q[:, None], q2=q, c=c)), q, c)
slope = jax.block_until_ready(pull_back(np.ones_like(S)))[1]
"""


def modules(options):
    [example] = re.findall(r"```python\n([^`]*neural_tangents[^`]*)```", GUIDE.read_text(encoding="utf-8"))
    script = "import neural_tangents\nstart = time.process_time()\n" + example
    found = _run(options, script, "X nngp ntk", mish_laws=sg.derive("mish").code("jax"))
    dense = sg.Dense(1.5, 0.05)
    right = sg.Serial(dense, "mish", dense, "mish", dense).gram(found["X"])
    error = max(
        np.abs(found[name] - matrix).max() / matrix.max() for name, matrix in (("nngp", right.nngp), ("ntk", right.ntk))
    )
    yield Wait("the guide's neural-tangents example, in float32, against `gram`", found["seconds"], None, error)

    for text in ("tanh", "mish", "max(tanh(x), 0.3*x - 0.1)"):
        kernel = sg.derive(text).kernel
        found = _run(options, MATRIX, "q c kernel slope", laws=kernel.code("jax"))
        at = {"q1": found["q"][0], "q2": found["q"], "c": found["c"][0]}
        error = max(*errors(kernel, at, found["kernel"]), *errors(kernel.diff("c"), at, found["slope"]))
        memory = f"{found['gigabytes']:.1f} GB" + f", over the goal of {MOST_GIGABYTES}" * int(
            found["gigabytes"] > MOST_GIGABYTES
        )
        yield Wait(f"`{text}`: a 1000 × 1000 kernel and its gradient ({memory})", found["seconds"], None, error)


def _run(options, script, wanted, **sources):
    """The wanted variables of a script, the seconds since its `start`, and its peak of memory."""
    results = ", ".join(f"{name}=np.asarray({name})" for name in wanted.split())
    peak = "resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20"
    ending = f"np.savez('found.npz', {results}, seconds=time.process_time() - start, gigabytes={peak})"
    with tempfile.TemporaryDirectory() as folder:
        for name, source in {**sources, "script": f"import resource, time\n{script}\n{ending}\n"}.items():
            Path(folder, f"{name}.py").write_text(source, encoding="utf-8")
        script, results = Path(folder, "script.py"), Path(folder, "found.npz")
        process = subprocess.run(
            [Path(options.neural_tangents).absolute(), script], cwd=folder, capture_output=True, text=True
        )
        if process.returncode:
            raise RuntimeError(process.stderr)
        return {name: array[()] for name, array in np.load(results).items()}
