"""Every step, and every lemma, is true by a quadrature that knows no rule of the calculus."""

import functools

import numpy as np
import pytest
import sympy as sp
from scipy.special import ndtr

import symgeom as sg
from symgeom.display.lemmas import LEMMAS
from symgeom.display.style import Call
from symgeom.gaussian.steps import By
from symgeom.special import Density, sigmoid
from symgeom.symbols import q1, q2, u, v

R = sp.Rational
POINT = {"q": R(7, 10), "q1": R(9, 5), "q2": R(6, 5), "c": R(3, 10), "weight_var": R(3, 2), "x": R(-2, 5)}
NODES, WEIGHTS = np.polynomial.legendre.leggauss(48)
FUNCTIONS = {"Phi": ndtr, "Choice": lambda test, yes, no: np.where(test, yes, no), "sech": lambda z: 1 / np.cosh(z)}


def sifted(integrand, variable):
    """The terms that a delta in this variable leaves, and the terms without one."""
    pinned, free = sp.S.Zero, integrand
    for delta in (d for d in integrand.atoms(sp.DiracDelta) if d.has(variable)):
        order, slope, slot = int(sum(delta.args[1:])), delta.args[0].diff(variable), sp.Dummy()
        factor, free = free.xreplace({delta: slot}).diff(slot), free.xreplace({delta: 0})
        place = variable - delta.args[0] / slope
        pinned += (factor.diff(variable, order) * (-slope) ** -order / abs(slope)).xreplace({variable: place})
    return pinned, free


def quadrature(integrand, limits):
    for index, (variable, _, _) in enumerate(limits):
        if any(delta.has(variable) for delta in integrand.atoms(sp.DiracDelta)):
            pinned, free = sifted(integrand, variable)
            return quadrature(pinned, limits[:index] + limits[index + 1 :]) + quadrature(free, limits)
    if not limits or integrand == 0:
        return complex(integrand.evalf())
    grids, weight = [], 1
    for index, (variable, lo, hi) in enumerate(limits):
        steps = [step.args[0] for step in integrand.atoms(sp.Heaviside) if step.has(variable)]
        cuts = [-16, -5, 0.1, 5, 16, *(float(variable - level / level.diff(variable)) for level in steps)]
        cuts = np.unique(np.clip(cuts, float(lo), float(hi)))
        half, shape = np.diff(cuts)[:, None] / 2, (-1, *[1] * index)
        grids.append((cuts[:-1, None] + half * (1 + NODES)).reshape(shape))
        weight = weight * (half * WEIGHTS).reshape(shape)
    function = sp.lambdify([variable for variable, _, _ in limits], integrand, [FUNCTIONS, "scipy"], docstring_limit=0)
    return complex(np.sum(weight * function(*grids)))


@functools.cache
def mean(integral):
    integrand = integral.function.replace(Density, lambda *where: Density(*where).doit()).rewrite(sigmoid, sp.exp)
    return sp.sympify(quadrature(integrand, integral.limits))


def value(side, point):
    side = side.replace(lambda e: isinstance(e, sp.Derivative) and not e.has(sp.Integral), lambda e: e.doit())
    side = side.xreplace({symbol: point[symbol.name] for symbol in side.free_symbols})
    return complex(side.xreplace({integral: mean(integral) for integral in side.atoms(sp.Integral)}).evalf())


def holds(left, right, point=POINT):
    a, b = value(left, point), value(right, point)
    return a == b or abs(a - b) <= 1e-9 * max(abs(a), abs(b)) + 1e-13


def check(steps, **parameters):
    point, count = POINT | parameters, 0
    for step in steps:
        if step.condition.xreplace({s: point[s.name] for s in step.condition.free_symbols}) == sp.true:
            assert holds(step.lhs, step.rhs, point), str(step)
            count += 1
    assert count >= 2


@pytest.mark.parametrize("phi", ["gelu", "selu", "snake", "erf", "hardswish", "sign", "x - tanh(x)", "gelu(x1)*x2"])
def test_every_step_of_an_appendix_holds(phi):
    check(sg.derive(phi).steps)


@pytest.mark.parametrize("phi", ["x*Phi(2*x - 1) + exp(-x^2 + x)*relu(x - 1)", "x*sin(x + 1) + step(x)*x"])
def test_every_step_of_a_law_on_its_own_holds(phi):
    laws = sg.derive(phi)
    check([*laws.chi0.steps, *laws.derivative_kernel.steps])


@pytest.mark.parametrize("a", [R(1, 5), R(1), R(3)])
def test_steps_hold_in_their_case(a):
    check(sg.derive("max(x, a*x)").steps, a=a)


def test_any_formula_has_steps():
    laws = sg.derive("relu(x - 1)")
    for formula in (
        laws.formula("3*E[phi'(u)^4]/E[phi'(u)^2]^2 - 1"),
        laws.formula("E[u^2*phi(u)*phi'''(v)]"),
        laws.kernel.diff("c", 3),
        laws.kernel.diff("q1"),
        laws.chi0.subs(q=2 * laws.chi0),
        sg.expect("max(u, v)"),
    ):
        check(formula.steps)
        assert formula.steps[-1].rhs == formula.expr


def test_a_wrong_step_would_be_seen():
    step = next(step for step in sg.derive("gelu").kernel.steps if step.rule == By.STEIN_WITH_WEIGHT)
    assert not holds(step.lhs, step.rhs.xreplace({q1: q2}))


def test_gelu_takes_four_rules():
    rules = [step.rule for step in sg.derive("gelu").chi0.steps if step.rule in LEMMAS]
    assert rules == [By.STEIN, By.STEIN_WITH_WEIGHT, By.ORTHANT, By.SQUARE]


@pytest.mark.parametrize("phi", ["gelu", "elu", "hardswish", "max(x, a*x)"])
def test_no_mean_is_derived_twice(phi):
    steps = sg.derive(phi).steps
    lefts = [step.lhs for step in steps if step.rule in (By.STEIN, By.STEIN_AT_DELTA, By.STEIN_WITH_WEIGHT, By.SHIFT)]
    assert len(lefts) == len(set(lefts)) > 1
    assert [step.rule for step in steps].count(By.DIAGONAL) == 2


@pytest.mark.parametrize("rule", [By.SYMMETRY, By.STEIN, By.SHIFT, By.SQUARE, By.STEIN_AT_DELTA, By.STEIN_WITH_WEIGHT])
def test_the_lemmas_are_true_as_printed(rule):
    """With one function for F, and the letters as this lemma and those that it needs define them."""
    parts = [part for source in (*LEMMAS[rule].needs, rule) for part in LEMMAS[source].statement]
    stated = [e for part in parts for e in (part if isinstance(part, tuple) else [part]) if isinstance(e, sp.Eq)]
    meanings = {e.lhs: e.rhs for e in stated if e.lhs not in (u, v) and (e.lhs.is_Symbol or isinstance(e.lhs, Call))}
    numbers = {"k": R(1, 2), "alpha_1": R(1, 3), "alpha_2": R(-1, 4), "beta_1": R(2, 3), "beta_2": R(1, 5)}

    def concrete(side):
        while side.has(*meanings):
            side = side.xreplace(meanings)
        return side.replace(Call, lambda _, a, b: sp.cos(a - b / 2 + 1) + a**2 * b)

    for equation in (e for e in stated if e.has(sp.Integral)):
        assert holds(concrete(equation.lhs), concrete(equation.rhs), POINT | numbers)
