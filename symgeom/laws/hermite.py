"""The Hermite coefficients of an activation: one as a formula, or many as numbers."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import sympy as sp

from symgeom.activation.cases import Case
from symgeom.activation.reading.reader import Activation
from symgeom.arguments import whole
from symgeom.codegen.loader import load_integrand
from symgeom.errors import ArgumentError, UndefinedError
from symgeom.gaussian.integrands import pieces_of
from symgeom.gaussian.language import PHI, Applied, Mean
from symgeom.laws.definitions import Definition
from symgeom.symbols import q, u

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from symgeom.numerics.float64.floats import Array

MAX_DEGREE = 64
MAX_COUNT = 100_000


def definition(activation: Activation, n: int, is_closed: bool) -> Definition:
    """By Stein's lemma it is q^(n/2)·E[φ⁽ⁿ⁾(u)]/√n!, which is the shorter form where that mean has a closed one."""
    n = whole(n, "n", 0, MAX_DEGREE)
    _refuse_gated(activation)
    plain = Definition.of(Mean(Applied(PHI, sp.S.Zero, u) * sp.hermite_prob(n, u / sp.sqrt(q)), q))
    mean = q ** sp.Rational(n, 2) * Mean(Applied(PHI, sp.Integer(n), u), q) if is_closed else plain.expr
    name = f"h_{n}"
    found = Definition(mean / sp.sqrt(math.factorial(n)), plain.kind, sp.Symbol(name), name, is_relative=True)
    return replace(found, description=f"The Hermite coefficient of degree {n}.").for_activation(activation)


def coefficients(activation: Activation, count: int, variances: "ArrayLike") -> "Array":
    # SciPy is slow to import, so it waits until numbers are wanted.
    from symgeom.numerics.float64.arrays import real_array
    from symgeom.numerics.float64.ball import BALLS
    from symgeom.numerics.float64.hermite import hermite_coefficients

    count, variances = whole(count, "the number of coefficients", 1, MAX_COUNT), real_array(variances, "q")
    _refuse_gated(activation)
    if not np.all((variances > 0) & np.isfinite(variances)):
        raise ArgumentError("q must be positive and finite")
    make = load_integrand(pieces_of(activation.expr, Case(), False))
    with np.errstate(all="ignore"):
        rows = [hermite_coefficients(make(BALLS), float(variance), count) for variance in variances.flat]
    return np.reshape(rows, (*variances.shape, count))


def _refuse_gated(activation: Activation) -> None:
    if activation.is_gated:
        raise UndefinedError("an activation of two inputs has no one Hermite series: take those of its factors")
