"""The parts of a real network, acting on a signal.

If the k vectors that enter a dense layer are V = QR, then WV has the law of ZR·√(σ²/n) for a standard normal Z with k
columns. So a layer costs O(n·k²), and no weight matrix is drawn.
"""

import functools
import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import sympy as sp

from symgeom.errors import AccuracyError, ArgumentError, UndefinedError
from symgeom.networks import parts
from symgeom.networks.simulation.neuron import neurons
from symgeom.networks.simulation.signals import Signal, triangular

_MOST_OUTPUT = 1e150  # whose square is still a float


@dataclass(frozen=True)
class Repetition:
    """One repetition of a block in a batch of networks. `values` are the numbers that names stand for in it."""

    number: int
    width: int
    values: Mapping[sp.Expr, float]
    rng: np.random.Generator

    def run(self, block: parts.Serial, signal: Signal) -> Signal:
        """The output is as wide as the block's next repetition needs it."""
        for part, width in self._with_widths(block, self.width_before(block, self.width)):
            signal = self._apply(part, signal if isinstance(part, parts.Unit) else signal.steadied(), width)
        self._check_range(signal)
        return signal

    def width_before(self, part: parts.Part, width: int) -> int:
        """What gives an output of this width. A gated unit halves the layer."""
        if isinstance(part, parts.Serial):
            return functools.reduce(lambda after, inner: self.width_before(inner, after), part.parts[::-1], width)
        if isinstance(part, parts.Dense):
            return self.width
        return 2 * width if isinstance(part, parts.Unit) and part.activation.is_gated else width

    def _with_widths(self, block: parts.Serial, width: int) -> list[tuple[parts.Part, int]]:
        """Each part, and how wide its output should be."""
        found = []
        for part in reversed(block.parts):
            found.append((part, width))
            width = self.width_before(part, width)
        return found[::-1]

    def _apply(self, part: parts.Part, signal: Signal, width: int) -> Signal:
        match part:
            case parts.Dense():
                return self._dense(signal, self._number(part.weight_var), self._number(part.bias_var), width)
            case parts.Unit():
                return _activated(part, signal)
            case parts.Dropout():
                return signal * self._masks(signal, self._number(part.rate))
            case parts.Residual():
                branch = signal
                for inner, inner_width in self._with_widths(part.branch, signal.width):
                    branch = self._apply(inner, branch, inner_width)
                return signal.holding(self._number(part.skip) * signal.vectors) + branch
            case parts.LayerNorm():
                signal = signal.holding(signal.vectors - signal.vectors.mean(axis=2, keepdims=True))
        return self._normalised(signal)

    def _number(self, setting: sp.Expr) -> float:
        return self.values[setting] if setting.is_Symbol else float(setting)

    def _dense(self, signal: Signal, weight_var: float, bias_var: float, width: int) -> Signal:
        self._check_range(signal)
        bias = np.zeros((*signal.frame.shape[:2], 1))
        # The bias is one more input neuron, which x and y have alike.
        bias[:, :2, 0] = math.sqrt(bias_var) * np.array([1, 1 - signal.sign])
        frame = triangular(np.concatenate([signal.frame * math.sqrt(weight_var), bias], axis=2))
        return signal.holding(frame @ self.rng.standard_normal((len(frame), frame.shape[2], width)))

    def _masks(self, signal: Signal, rate: float) -> Signal:
        """One for each input; the patch keeps that of the first."""
        masks = np.zeros_like(signal.vectors)
        masks[:, :2] = (self.rng.random(masks[:, :2].shape) >= rate) / (1 - rate)
        masks[:, 1] -= masks[:, 0]
        return Signal(masks, 1, signal.dimension)

    def _normalised(self, signal: Signal) -> Signal:
        self._check_range(signal)
        x, step = signal.vectors[:, 0], signal.vectors[:, 1]
        first, second = (np.sqrt(np.mean(row**2, axis=1, keepdims=True)) for row in (x, signal.sign * x + step))
        if not (first.all() and second.all()):
            raise UndefinedError(f"in some network a norm is given a layer of zeros, at layer {self.number}")
        squares = signal * signal
        activity = squares.holding(squares.vectors.mean(axis=2, keepdims=True))
        # Relative to its value, so that the powers of a huge or tiny activity stay in range.
        relative = activity.holding(activity.vectors / activity.vectors[:, :1])
        change = -activity.vectors[:, 1] / (first + second) / first / second
        return signal * relative.chained(1 / first, change, -0.5 / first, 0.75 / first)

    def _check_range(self, signal: Signal) -> None:
        if not np.all(np.abs(signal.frame[:, :2]) < _MOST_OUTPUT):
            raise AccuracyError(
                f"the activity grows without bound, and leaves the range of float64 at layer {self.number}"
            )


def _activated(unit: parts.Unit, signal: Signal) -> Signal:
    """A gated unit takes its inputs from the two halves of the layer."""
    products, count = neurons(unit.activation), 1 + unit.activation.is_gated
    if not (size := signal.width // count):
        raise ArgumentError(f"the layer before {unit!r} needs a width of at least 2")
    inputs = [signal.holding(signal.vectors[..., k * size : (k + 1) * size]) for k in range(count)]
    terms = (functools.reduce(operator.mul, map(Signal.mapped, inputs, factors)) for factors in products)
    return functools.reduce(operator.add, terms)


def embedded(signal: Signal, width: int, rng: np.random.Generator) -> Signal:
    """The same inner products in so many neurons, of mean 0 and otherwise in random directions, as if Gaussian."""
    count, _, size = signal.frame.shape
    if width <= size:
        raise ArgumentError(f"a block that does not begin with a Dense needs a width of more than {size}")
    noise = rng.standard_normal((count, width, size))
    directions, triangle = np.linalg.qr(noise - noise.mean(axis=1, keepdims=True))
    directions *= np.sign(np.diagonal(triangle, axis1=1, axis2=2))[:, None]
    return signal.holding(signal.frame @ directions.mT * math.sqrt(width))
