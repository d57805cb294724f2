"""Random formulas, each with its value in plain Python and its text in every dialect that we read."""

import math
import re
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from symgeom import symbols
from symgeom.activation.reading import agreement

POINTS = (-4.37, -1.61, -0.731, -0.113, 0.0719, 0.617, 1.43, 3.91)
ALPHA = 0.375
DIALECTS = ("torch", "methods", "numpy", "jax", "plain", "unicode", "latex")

# For each operation: its value, then its spellings in each dialect, parted by " @ ". A and B are operands with brackets
# where they need them, and P and Q the same without. Each is defined for all real operands.
OPERATIONS = [
    (lambda a, b: a + b, "P + Q @ torch.add(P, Q)", "A.add(Q)", "np.add(P, Q)", "P + Q", "P+Q", "P + Q", "P + Q"),
    (lambda a, b: a - b, "P - B", "A.sub(Q)", "P - B", "lax.sub(P, Q)", "P - B", "P − B", "P - B"),
    (
        lambda a, b: a * b,
        *("A * B", "A.mul(Q)", "np.multiply(P, Q)", "A*B", "A*B @ (P)(Q)", "A·B @ A × B"),
        r"A \cdot B @ A \times B @ \left(P\right)\left(Q\right) @ A\,\bigl[Q\bigr]",
    ),
    (
        lambda a, b: a / (1 + b * b),
        *("A / (1 + B**2)", "A.div(B.pow(2).add(1))", "A / (1 + np.square(Q))", "A / (1 + B**2)", "A/(1 + B^2)"),
        *("A/(1 + B²)", r"\frac{P}{1 + B^2} @ \dfrac{P}{1+B^{2}} @ A(1 + B^2)^{-1}"),
    ),
    (
        lambda a, b: max(a, b),
        *("torch.maximum(P, Q)", "A.max(Q)", "np.maximum(P, Q)", "jnp.maximum(P, Q)", "max(P, Q)", "Max(P, Q)"),
        r"\max(P, Q) @ \max\{P, Q\} @ \max\left\{P,\, Q\right\} @ \operatorname{max}{\left(P, Q \right)}",
    ),
    (
        lambda a, b: a if b > 0.5 else -a,
        *("torch.where(Q > 0.5, P, -A)", "A.where(B.gt(0.5), A.neg())", "np.where(Q > .5, P, -A)"),
        *("jnp.where(Q <= 0.5, -A, P)", "(P if Q > 0.5 else -A) @ Piecewise((P, Q > 1/2), (-A, True))"),
        "{P if Q > ½; −A otherwise}",
        r"\begin{cases} P, & \text{if } Q > 0.5 \\ -A, & \text{otherwise.} \end{cases} @ "
        r"\left\{\begin{array}{ll} -A & Q \le \frac12 \\ P & Q \in (0.5, \infty) \end{array}\right.",
    ),
    (
        lambda a, b: a * (b < 1),
        *("A * (Q < 1).float()", "A.masked_fill(B.ge(1), 0)", "A * (Q < 1)", "A * (Q < 1).astype(jnp.float32)"),
        *("A*(Q < 1)", "A·𝟙(Q < 1)", r"A \mathbb{1}_{Q < 1} @ A\,\mathbf{1}\{Q \lt 1\}"),
    ),
    (lambda a: -a, "-A", "A.neg()", "np.negative(P)", "-A", "-A", "−A", "-A"),
    (lambda a: a**3, "torch.pow(P, 3.0)", "A.pow(3)", "np.power(P, 3)", "A**3", "A^3", "A³", "A^3 @ {A}^{3}"),
    (
        lambda a: abs(a),
        *("torch.abs(P)", "A.abs()", "np.abs(P) @ abs(P)", "jnp.abs(P)", "abs(P) @ |A|", "|A|"),
        r"\left|P\right| @ \lvert P \rvert",
    ),
    (
        lambda a: max(a, 0),
        *("F.relu(P) @ nn.ReLU()(P)", "A.relu() @ A.clamp(min=0)", "np.clip(P, 0, None)", "jax.nn.relu(P)", "relu(P)"),
        *("(P)₊", r"\mathrm{ReLU}(P) @ \left[P\right]_+ @ (P)^{+}"),
    ),
    (
        lambda a: math.tanh(a),
        *("torch.tanh(P)", "A.tanh()", "np.tanh(P)", "jax.nn.tanh(P)", "tanh(P) @ Tanh (P)", "tanh(P)"),
        r"\tanh(P) @ \text{Tanh}\left(P\right) @ \tanh{(P)}",
    ),
    (
        lambda a: math.sin(a) ** 2,
        *("torch.sin(P)**2", "A.sin().square()", "np.sin(P)**2", "jnp.sin(P)**2", "sin^2(P) @ sin(P)^2", "sin²(P)"),
        r"\sin^2(P) @ \sin^{2}\!\left(P\right)",
    ),
    (
        lambda a: (1 + math.tanh(a / 2)) / 2,
        *("torch.sigmoid(P)", "A.sigmoid()", "special.expit(P)", "jax.nn.sigmoid(P)", "1/(1 + e^-A)", "σ(P)"),
        r"\sigma(P) @ \frac{1}{1 + \mathrm{e}^{-A}}",
    ),
    (
        lambda a: math.log2(1 + a * a),
        *("torch.log2(1 + A**2)", "A.square().add(1).log2()", "np.log2(1 + A**2)", "jnp.log2(1 + A**2)"),
        *("log(1 + A^2, 2)", "log₂(1 + A²)", r"\log_2(1 + A^2) @ \frac{\ln(1 + A^2)}{\ln 2}"),
    ),
    (
        lambda a: math.sqrt(2 + a * a),
        *("torch.sqrt(2 + A**2)", "A.square().add(2).sqrt()", "np.sqrt(2 + A**2)", "jnp.sqrt(2 + A**2)"),
        *("(2 + A^2)^0.5", "√(2 + A²)", r"\sqrt{2 + A^2} @ \sqrt[4]{(2 + A^2)^2}"),
    ),
    (
        lambda a: a if a > 0 else 0.2 * a,
        *("nn.LeakyReLU(0.2)(P) @ F.leaky_relu(P, negative_slope=0.2)", "A.relu().sub(A.neg().relu(), alpha=0.2)"),
        *("np.maximum(P, 0.2*A)", "jax.nn.leaky_relu(P, 0.2)", "leaky_relu(P, 0.2)", "LeakyReLU(P, 0.2)"),
        r"\text{Leaky ReLU}(P, 0.2) @ \mathrm{PReLU}_{0.2}(P)",
    ),
    (
        lambda a: math.erfc(-a / math.sqrt(2)) / 2,
        *("0.5 * (1 + torch.erf(A / math.sqrt(2)))", "A.div(2**0.5).erf().add(1).mul(0.5)", "special.ndtr(P)"),
        *("lax.erfc(-A / np.sqrt(2)) / 2", "Phi(P)", "Φ(P)", r"\Phi(P) @ \tfrac12\left(1 + \erf(A/\sqrt2)\right)"),
    ),
]
# Each leaf has x, so that in the frameworks it is an array.
LEAVES = [
    (lambda x: x, *["x"] * 7),
    (lambda x: 2 * x, "2*x", "x.mul(2)", "2*x", "2.*x", "2x", "2 x", "2x"),
    (lambda x: x - 0.25, "x - 0.25", "x.sub(0.25)", "x - 2.5e-1", "x - 1/4", "x - .25", "x − ¼", r"x - \frac14"),
    (lambda x: ALPHA * x, *["self.alpha * x"] * 4, "alpha*x @ alpha x", "αx", r"\alpha x @ x\alpha"),
    (
        lambda x: x / math.pi,
        "x / math.pi",
        "x.div(torch.pi)",
        "x / np.pi",
        "x / jnp.pi",
        "x/pi",
        "x/π",
        r"\frac{x}{\pi}",
    ),
]


class Formula(NamedTuple):
    text: str
    values: list


def _bracketed(text):
    return text if text == "x" else f"({text})"


@st.composite
def formulas(draw, dialect, depth=3):
    function, *spellings = draw(st.sampled_from(OPERATIONS if depth else LEAVES))
    text = draw(st.sampled_from(spellings[DIALECTS.index(dialect)].split(" @ ")))
    if not depth:
        return Formula(text, [function(x) for x in POINTS])
    parts = [draw(formulas(dialect, draw(st.integers(0, depth - 1)))) for _ in range(function.__code__.co_argcount)]
    slots = {"P": parts[0].text, "Q": parts[-1].text, "A": _bracketed(parts[0].text), "B": _bracketed(parts[-1].text)}
    text = re.sub(r"(?<![A-Za-z])[ABPQ](?![A-Za-z])", lambda match: slots[match[0]], text)
    return Formula(text, [function(*point) for point in zip(*(part.values for part in parts), strict=True)])


def values_of(expr, points=POINTS, **others):
    """Of an expression in x, with the given values for its other symbols."""
    variables = [symbols.x, *map(symbols.parameter, others)]
    return np.array(agreement.values(expr, variables, [(x, *others.values()) for x in points], 40), float)
