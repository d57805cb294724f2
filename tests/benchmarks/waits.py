"""Work that has no peer: how long the first answer takes, in Python and at the command line, and how that grows."""

import subprocess
import sys

import numpy as np
from matrices import DATA, precise_nngp
from timing import MILLION, Growth, Race, Wait, errors, first, timed
from values import scattered

import symgeom as sg

OSCILLATION = "x*Phi(1.5*x) + 0.2*sin(x)"
KURTOSIS = "3*E[phi'(u)^4]/E[phi'(u)^2]^2 - 1"
AT = {"q1": 1, "q2": 2, "c": 0.3}


def ramps(pieces):
    return sg.derive(" + ".join(f"{(-1) ** k * (k % 4 + 1)}/10*relu(x - {k}/7 + 1)" for k in range(pieces - 1)))


def waits(_):
    at = scattered(MILLION)
    for text in ("elu", "hardswish"):
        kernel = sg.derive(text).kernel
        seconds, found = timed(lambda: kernel(**at), 2)
        yield Wait(f"{text} kernel on 10⁶ scattered points, warm", seconds, 0.3, *errors(kernel, at, found))

    for text, w, b, depth, goal in [
        ("hardtanh", 1.5, 0.05, 100, 3),
        ("relu(x - 2)", 1.5, 0, 10, 3),
        ("relu(x - 2)", 1.5, 0, 2, 3),
        ("softshrink", 1.5, 0, 5, 3),
    ]:
        seconds, found = first(lambda: sg.MeanField(text, w, b).gram(DATA, depth=depth).nngp[0, 1])
        exact = first(lambda: precise_nngp("plain", text, depth, w, b))[1] if found else 0
        work = f'`MeanField("{text}", {w}, {b}).gram` of 1000 inputs, depth {depth}'
        yield Wait(work, seconds, goal, abs(found / exact - 1) if found else None)

    block = sg.Residual(sg.RMSNorm(), sg.Dense(1.7, 0.08), "swiglu", sg.Dense(0.2))
    for work, goal, job in [
        ("the kernel's formula for 30 pieces", 3, lambda: ramps(30).kernel.expr),
        (f"`fixed_point` of {OSCILLATION}", 3, lambda: sg.MeanField(OSCILLATION, 1.5, 0.1).fixed_point()),
        ("`gram` of tanh for 1000 points of the square [−10, 10]², depth 5", None, _in_a_square),
        ("the steps of gelu's seven laws, in LaTeX", None, lambda: sg.derive("gelu").latex(steps=True)),
        ("`verify` of gelu", None, lambda: sg.verify("gelu")),
        ("`verify` of gelu, with every step", None, lambda: sg.verify("gelu", steps=True)),
        ("`verify` of mish", None, lambda: sg.verify("mish")),
        ("`fixed_point` of a residual SwiGLU block", None, block.fixed_point),
        ("`propagate` through 100 such blocks", None, lambda: block.propagate(depth=100, overlap=0.5)),
        ("`solve` for SELU's constants, to 32 digits", None, _selu),
        ("`initialize` of silu, depth 50", None, lambda: sg.initialize("silu", depth=50)),
        ("writing the JAX module of gelu", None, lambda: sg.derive("gelu").code("jax")),
        ("writing the JAX module of mish", None, lambda: sg.derive("mish").code("jax")),
    ]:
        yield Wait(work, _seconds(job), goal)


def _in_a_square():
    return sg.MeanField("tanh", 2, 0.1).gram(np.random.default_rng(0).uniform(-10, 10, (1000, 2)), depth=5)


def _selu():
    return sg.solve("s*elu(x, a)", ["E[phi(u)] = 0", "E[phi(u)^2] = 1"], q=1, assume="s > 0", digits=32)


def commands(_):
    def process(*arguments):
        return timed(lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True), 2)[0]

    importing = process("-c", "import sympy")
    for goal, *arguments in [
        (1, "--help"),
        (0.25, "derive", "x*Phi(1.3*x) + 0.1*x"),
        (None, "eval", "mish", KURTOSIS, "q=1"),
        (None, "edge", "silu"),
        (None, "tailor", "tanh", "--depth", "50"),
    ]:
        typed = " ".join(f'"{word}"' if " " in word else word for word in arguments)
        yield Race(f"`symgeom {typed}`", process("-m", "symgeom", *arguments), importing, goal)


def growth(_):
    for work, size, job in [
        ("χ0, χ1 and χ2 of {} pieces", 3, lambda n: [f.expr for f in list(ramps(n))[:3]]),
        ("a first float64 kernel value of {} pieces", 3, lambda n: ramps(n).kernel(**AT)),
        ("the kernel's formula at degree {}", 2, lambda n: sg.derive(f"(x + 1)^{n} + relu(x)").kernel.expr),
        ("the tanh kernel to {} digits", 30, lambda n: sg.derive("tanh").kernel.evalf(n, **AT)),
        ("`propagate` at tanh's edge, depth {}", 1000, lambda n: sg.MeanField("tanh", 1.76095, 0.05).propagate(n)),
        ("`propagate` of elu as it dies away, depth {}", 2000, lambda n: sg.MeanField("elu", 1).propagate(n)),
        ("`gram` of relu, depth {}", 100, lambda n: sg.MeanField("relu", 2).gram(DATA, depth=n)),
        ("`gram` of relu, {} inputs", 500, lambda n: sg.MeanField("relu", 2).gram(_inputs(n), depth=10)),
    ]:
        yield Growth(work.format(f"{size} and {10 * size}"), *(_seconds(job, n) for n in (size, 10 * size)))


def _inputs(count):
    return np.random.default_rng(0).normal(size=(count, 30))


def _seconds(job, *arguments):
    """The result stays behind, since not every result can be pickled."""
    return first(lambda: job(*arguments) is None)[0]
