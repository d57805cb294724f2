"""Randomly composed activations against the mpmath reference, which integrates the typed expression itself."""

from fractions import Fraction

from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import EFFORT, mp, near

import symgeom as sg
from symgeom.checks.reference.values import Evaluation, integrated

NUMBERS = st.sampled_from(["0.3", "-0.7", "1", "2.5", "-2", "0.05", "7"])
LINES = st.just("x") | st.builds("{}*x + {}".format, NUMBERS, NUMBERS) | st.builds("x - {}".format, NUMBERS)
IN_FAMILY = "relu abs gelu elu erf hardswish hardtanh relu2 sign".split()
OUTSIDE = "tanh sigmoid softplus silu softsign atan mish squareplus tanhshrink".split()


def applied(names, inner):
    return st.builds("{}({})".format, st.sampled_from(names), inner)


def combined(parts):
    return st.builds("({}) {} {}*({})".format, parts, st.sampled_from("+*"), NUMBERS, parts)


ATOMS = applied(IN_FAMILY + OUTSIDE, LINES)
ACTIVATIONS = (
    ATOMS
    | combined(ATOMS)
    | applied(["relu", "tanh", "softplus", "elu"], ATOMS)
    | st.builds("max({}, {})".format, ATOMS, LINES)
)
CLOSED = applied([*IN_FAMILY, "sin", "cosh"], LINES) | st.builds("x*exp(-({})^2) + relu({})".format, LINES, LINES)
VARIANCES = st.integers(-16, 16).map(lambda k: 10 ** (k / 2))
CORRELATIONS = st.sampled_from([-0.999999, -0.6, 0.1, 0.9, 0.9995, 1 - 1e-10])


@settings(max_examples=30 * EFFORT)
@given(ACTIVATIONS, VARIANCES)
def test_one_point_laws_keep_twelve_digits(text, q):
    laws = sg.derive(text)
    for formula in (laws.chi0, laws.chi1, laws.chi2):
        expected = integrated(formula, {"q": q, "weight_var": 1}, 14).value
        assert formula(weight_var=1, q=q) == near(float(expected), rel=1e-12, abs=1e-300)


@settings(max_examples=10 * EFFORT)
@given(ACTIVATIONS, VARIANCES, VARIANCES, CORRELATIONS, st.booleans())
def test_kernels_keep_twelve_digits_of_their_norm(text, q1, q2, c, of_slope):
    laws = sg.derive(text)
    formula = laws.derivative_kernel if of_slope else laws.kernel
    norms = [integrated(laws[f"chi{int(of_slope)}"], {"q": q, "weight_var": 1}, 5).value for q in (q1, q2)]
    assume(max(norms) < mp.inf)
    expected = Evaluation({"q1": Fraction(q1), "q2": Fraction(q2), "c": Fraction(c)}, 15)(formula.definition.expr).value
    allowed = 1e-12 * float(mp.sqrt(norms[0] * norms[1])) + 1e-300
    assert formula(q1=q1, q2=q2, c=c) == near(float(expected), rel=0, abs=allowed)


@settings(max_examples=8 * EFFORT)
@given(CLOSED, st.sampled_from([1e-2, 1.0, 30.0]), st.sampled_from([1e-60, 1e-12, 1e-5, 1e-2, 3.0]))
def test_small_distances_keep_ten_digits(text, q, share):
    at = {"weight_var": 1, "bias_var": 0, "activity": q, "distance": q * share}
    xi = sg.derive(text).xi
    assert xi(**at) == near(float(xi.evalf(14, **at)), rel=1e-10, abs=1e-300)


@settings(max_examples=8 * EFFORT)
@given(CLOSED | combined(applied(["relu", "hardtanh", "abs"], LINES)), st.booleans())
def test_the_calculus_agrees_with_quadrature(text, of_slope):
    laws = sg.derive(text)
    formula, at = (
        laws.derivative_kernel if of_slope else laws.kernel,
        {"q1": Fraction(3, 5), "q2": Fraction(7, 4), "c": Fraction(-2, 5)},
    )
    expected = integrated(formula, at, 20)
    assert formula.closed_form
    assert abs(mp.mpf(formula.evalf(22, **at)) - expected.value) <= expected.error + abs(expected.value) / 10**20
