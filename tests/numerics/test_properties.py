"""Identities that hold for every activation, so that they need no reference. Each case is seeded."""

import random

import numpy as np
import pytest
from support import EFFORT, near

import symgeom as sg

NAMES = """relu abs gelu elu erf hardswish hardtanh relu2 tanh sigmoid softplus silu softsign atan mish squareplus
tanhshrink Phi asinh sech""".split()
NUMBERS = "0.3 -0.7 1 2.5 -2 0.05 7 -4".split()
# The last three may have kinks without a formula, which cannot be found while a parameter is symbolic.
FORMS = ["{}", "{} + 0.3*{}", "{}*{}", "max({}, {})", "abs({} - {})", "f({})"]


def activation(rng, forms=FORMS):
    """In the variable X, for which each test puts something else."""

    def line():
        return rng.choice(["X", f"({rng.choice(NUMBERS)})*X + {rng.choice(NUMBERS)}", f"X - {rng.choice(NUMBERS)}"])

    def atom():
        return f"{rng.choice(NAMES)}({line()})"

    outer = rng.choice(NAMES)
    return rng.choice(forms).replace("f(", f"{outer}(").format(atom(), atom())


def case(seed):
    rng = random.Random(seed)
    c = rng.choice([rng.uniform(-1, 1), 1 - 10 ** rng.uniform(-12, -2), -1 + 10 ** rng.uniform(-12, -2)])
    return activation(rng), 10 ** rng.choice([rng.uniform(-1, 1), rng.uniform(-6, 6)]), 2 ** rng.uniform(-2, 2), c


@pytest.mark.parametrize("seed", range(12 * EFFORT))
def test_mirroring_and_rescaling_x_and_phi(seed):
    text, q, ratio, c = case(seed)
    stretch, height = random.Random(-seed).choice([(-1, 1), (-1, -1), (8, 1000), (-1 / 8, 1), (1, -1 / 1024)])
    laws, other = sg.derive(text.replace("X", "x")), sg.derive(f"{height}*({text.replace('X', f'({stretch}*x)')})")
    for order in (0, 1):
        name, factor = f"chi{order}", height**2 * stretch ** (2 * order)
        expected = factor * laws[name](weight_var=1, q=q)
        assert other[name](weight_var=1, q=q / stretch**2) == near(expected, rel=2e-12, abs=1e-290), text
    scale = height**2 * np.prod(np.sqrt(laws.chi0(q=[q, ratio * q])))
    expected = height**2 * laws.kernel(q1=q, q2=ratio * q, c=c)
    found = other.kernel(q1=ratio * q / stretch**2, q2=q / stretch**2, c=c)
    assert found == near(expected, abs=2e-12 * scale + 1e-290), text


@pytest.mark.parametrize("seed", range(10_000, 10_000 + 8 * EFFORT))
def test_float64_agrees_with_evalf_and_with_its_tables(seed):
    text, q, _, _ = case(seed)
    laws, many = sg.derive(text.replace("X", "x")), q * np.geomspace(1, 30, 4000)
    for formula in (laws.chi0, laws.chi1):
        expected = near(float(formula.evalf(15, weight_var=1, q=q)), rel=1e-12, abs=1e-300)
        assert formula(weight_var=1, q=q) == expected, text
        assert formula(weight_var=1, q=many[:9])[0] == expected and formula(weight_var=1, q=many)[0] == expected, text


@pytest.mark.parametrize("seed", range(20_000, 20_000 + 4 * EFFORT))
def test_a_parameter_agrees_with_its_value_put_in(seed):
    text, q = activation(random.Random(seed), FORMS[:3]), case(seed)[1]
    inner, rng = random.Random(-seed).choice(["(x + M)", "(M*x)", "(x/2 + M^2)"]), np.random.default_rng(seed)
    square = f"({text.replace('X', inner)})^2"
    m, many = rng.integers(1, 2**13, 3000) / 2**12, q * rng.uniform(1, 3, 3000)
    formula = sg.expect(square.replace("M", "m"), assume="m > 0")
    for value, at, found in zip(m[:2], many, formula(q=many, m=m), strict=False):
        expected = near(sg.expect(square.replace("M", str(value)))(q=at), rel=2e-12, abs=1e-290)
        assert found == expected and formula(q=at, m=value) == expected, square
