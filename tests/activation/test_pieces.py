"""Kinks, jumps and limits."""

import numpy as np
import pytest
from support import near

import symgeom as sg

a = sg.symbols.parameter("a")


def test_a_zero_without_a_formula_is_still_a_zero():
    with pytest.raises(sg.ReadingError, match=r"pole at x = -0\.739085$"):
        sg.derive("1/(cos(x) + x)")
    assert sg.derive("abs(cos(x) + x)/(cos(x) + x)").chi0(q=2) == near(1, rel=1e-12)
    assert sg.derive("cbrt(log(softplus(x)))").chi1(weight_var=1, q=1) == np.inf


def test_a_parameter_value_that_makes_a_complex_constant_is_no_case():
    laws = sg.derive("max(x, a) + acosh(abs(a))")
    assert laws.chi0(q=1, a=2) == near(laws.bind(a=2).chi0(q=1), rel=1e-12)


def test_a_limit_that_sympy_cannot_finish_is_refused():
    with pytest.raises(sg.UndefinedError, match="too hard to find"):
        sg.derive("Phi(0.5/x)^x")


def test_a_crossing_deep_in_a_tail_is_a_kink_and_not_a_jump():
    assert sg.derive("max(gelu(x - 0.3), 0.05*x + 2.5)").chi1(weight_var=1, q=1e-3) == near(0.0025, rel=1e-12)


def test_kinks_that_crowd_toward_a_point_are_refused():
    with pytest.raises(sg.ReadingError, match="at most 100 kinks"):
        sg.derive("elu(sin(1/x))")
