"""Printed forms are equal to the derived ones, and as short as those in the literature."""

import re

import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from support import EFFORT, agrees

import symgeom as sg
from symgeom.display.decimals import with_decimals
from symgeom.gaussian.decimals import for_decimals
from symgeom.gaussian.fractions import Field, factored
from symgeom.gaussian.shorten import shortened, size
from symgeom.gaussian.tidy import product
from symgeom.special import Phi
from symgeom.symbols import c, parameter, q, q1, q2

a = parameter("a")
POINT = {
    a: sp.Rational(-3, 7),
    q: sp.Rational(5, 3),
    q1: sp.Rational(2, 7),
    q2: sp.Rational(9, 4),
    c: sp.Rational(-2, 5),
}
r, sine = c * sp.sqrt(q1) * sp.sqrt(q2), sp.sqrt(1 - c**2)
D = (1 + q1) * (1 + q2)
PUBLISHED = [
    ("relu", "kernel", sp.sqrt(q1 * q2) * (sine + (sp.pi - sp.acos(c)) * c) / (2 * sp.pi)),
    ("max(x, a*x)", "psi", c + (1 - a) ** 2 * (sine - c * sp.acos(c)) / (sp.pi * (1 + a**2))),
    (
        "max(x, a*x)",
        "kernel",
        a * r + (1 - a) ** 2 * sp.sqrt(q1 * q2) * (sine + (sp.pi - sp.acos(c)) * c) / (2 * sp.pi),
    ),
    ("erf", "kernel", 2 * sp.asin(2 * r / sp.sqrt((1 + 2 * q1) * (1 + 2 * q2))) / sp.pi),
    ("sin", "kernel", sp.exp(-(q1 + q2) / 2) * sp.sinh(r)),
    ("snake", "derivative_kernel", 1 + sp.exp(-2 * (q1 + q2)) * sp.sinh(4 * r)),
    (
        "gelu",
        "kernel",
        r / 4
        + r * sp.atan(r / sp.sqrt(D - r**2)) / (2 * sp.pi)
        + q1 * q2 * (1 + c**2 + q1 + q2 + q1 * q2 * (1 - c**2)) / (2 * sp.pi * D * sp.sqrt(D - r**2)),
    ),
]


def at_point(expr):
    return expr.xreplace(POINT).evalf(40)


@pytest.mark.parametrize(("phi", "name", "published"), PUBLISHED, ids=[f"{row[0]} {row[1]}" for row in PUBLISHED])
def test_forms_are_as_short_as_the_usual_ones(phi, name, published):
    ours = sg.derive(phi)[name].expr
    assert agrees(at_point(ours), at_point(published), 30)
    assert size(ours) <= size(published)


@pytest.mark.parametrize(
    ("phi", "name", "printed"),
    [
        ("leaky_relu", "derivative_kernel", "K̇ = 0.01 + 0.49005·arccos(−c)/π"),
        ("max(x, 0.2*x)", "psi", "ψ = c + 8·(√(1 − c²) − c·arccos(c))/(13π)"),
        ("erf(0.7*x)", "chi0", "χ0 = 2·arcsin(0.98·q/(1 + 0.98·q))/π"),
        ("elu(x, 0.2)", "chi0", "χ0 = 0.02 + 0.5·q + 0.04·exp(2q)·Φ(−2·√q) − 0.08·exp(q/2)·Φ(−√q)"),
        ("max(x - 0.4, a*(x - 0.4)) + 0.1", "chi1", "χ1 = σ²·(a² + (1 − a²)·Φ(−0.4/√q))   if a < 1"),
        ("max(x - 0.4, a*(x - 0.4)) + 0.1", "chi2", "φ′ jumps at x = 2/5,"),
        ("exp(-x^2/(2*s^2))", "kernel", "K = s²/√((q1 + s²)·(q2 + s²) − c²·q1·q2)"),
        ("((1 + a)*x + (1 - a)*x*erf(m*(1 - a)*x))/2", "chi2", "(1 + 4m²·q·(1 − a)²)^(5/2)"),
        ("0.01*x + x^2/3", "chi1", "σ²·(9 + 40000q)/90000"),
    ],
)
def test_printed_forms(phi, name, printed):
    assert printed in str(sg.derive(phi)[name])


@pytest.mark.parametrize("phi", ["0.01*x + x^2/3", "elu(x, 0.3)", "0.0625*x + relu(x)/5", "x*Phi(1.3*x) + 0.1*x"])
def test_a_formula_has_decimals_or_fractions(phi):
    for formula in map(str, sg.derive(phi)):
        assert not (re.search(r"\d\.\d", formula) and re.search(r"/\(?(?![248](?!\d)|1 |0\.)\d", formula)), formula


FACTORS = [a, q, c, 1 - a, 1 + q, -1 - c, sine, sp.sqrt(q), sp.pi, sp.sqrt(2), sp.acos(-c), Phi(-sp.sqrt(q))]
FACTORS += [sp.exp(c * q - q), sp.exp(-c * q - q), sp.sqrt(1 + 2 * q), c + sp.asin(c), 1 + a]
FACTORS += [100 + 169 * q, sp.sqrt(50 + 49 * q), Phi(2 / (5 * sp.sqrt(q))), 9 + 25 * Phi(c), sp.exp(-q / 2)]
numbers = st.sampled_from([1, -1, 2, -6, sp.Rational(1, 2), sp.Rational(-3, 4), sp.Rational(7, 50)])
powers = st.builds(pow, st.sampled_from(FACTORS), st.sampled_from([1, 1, 1, 2, -1]))
sums = st.lists(st.builds(lambda n, fs: sp.Mul(n, *fs), numbers, st.lists(powers, max_size=4)), min_size=1, max_size=6)


@settings(max_examples=120 * EFFORT)
@given(sums, powers)
def test_shortening_keeps_the_value(terms, factor):
    expr = factor * sp.Add(*terms)
    short = shortened(expr)
    assert size(short) <= size(expr) and abs(at_point(short) - at_point(expr)) < 1e-30 * (1 + abs(at_point(expr)))
    assert abs(at_point(with_decimals(for_decimals(short))) - at_point(expr)) < 1e-30 * (1 + abs(at_point(expr)))


@given(numbers, st.lists(st.one_of(powers, st.sampled_from([sp.sqrt(3), sp.I, sp.E])), min_size=2, max_size=5))
def test_the_quick_product_is_sympys(number, factors):
    whole = sp.Mul(number, *factors)
    assert whole.is_Add or product(sp.S(number), *factors) == whole


@settings(max_examples=60 * EFFORT)
@given(st.lists(st.tuples(numbers, st.lists(st.sampled_from([a, q, c]), max_size=3)), min_size=1, max_size=4))
def test_the_quick_factorisation_is_sympys(terms):
    if polynomial := Field([a, q, c])(sp.Add(*(sp.Mul(number, *factors) for number, factors in terms))).top:
        (unit, factors), (own_unit, own) = polynomial.factor_list(), factored(polynomial)
        assert (own_unit, set(own)) == (unit, set(factors))
