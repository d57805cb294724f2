import contextlib

import numpy as np
import pytest
import sympy as sp
from dialects import formulas
from hypothesis import given, settings
from hypothesis import strategies as st
from support import EFFORT, data, gaussian_mean, near

import symgeom as sg

TYPED = data("typed")
MUST_NAME = {
    "": "empty",
    "tahn(x)": "tahn.*tanh",
    "rleu": "rleu.*relu",
    "tanh(x": "bracket.*position 5",
    "softmax": "not a function of one number",
    "log(x)": "not real for x <= 0",
    "1/x": "pole at x = 0",
    "tan(x)": "poles",
    "0,5*x": "decimal comma",
    "9**9**9*x": "size limit",
    "x^100000": "size limit",
    "__import__('math').pi*x": "not a formula",
}


@pytest.mark.parametrize("spellings", TYPED["same"], ids=lambda spellings: spellings[0])
def test_spellings_of_one_function_give_the_same_laws(spellings):
    first, *others = map(sg.derive, spellings)
    for laws in others:
        assert [formula.expr for formula in laws] == [formula.expr for formula in first]


@pytest.mark.parametrize(("text", "names"), TYPED["parameters"].items())
def test_other_names_are_parameters(text, names):
    assert list(sg.derive(text).parameters) == names


@pytest.mark.parametrize("text", TYPED["refused"])
def test_bad_text_is_refused_with_its_cause(text):
    with pytest.raises(sg.SymgeomError, match=MUST_NAME[text]):
        sg.derive(text)


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        (r"\frac{x}{1 + e^{-x}}", "silu"),
        ("f(x) = 2x(x + 1)^2", "2*x*(x + 1)**2"),
        ("sin²(x) + √|x|", "sin(x)^2 + sqrt(abs(x))"),
        ("nn.LeakyReLU()", "leaky_relu"),
        ("F.elu(x, alpha=2)", "elu(x, 2)"),
        ("e^x/(1 + e^x)", "sigmoid"),
        ("\ufeffTanh\u00a0(X)", "tanh"),
        ("½ x", "x/2"),
        ("max(x, α x)", "max(x, alpha*x)"),
        ("cos", "cos(x)"),
        ("x*max(0.5, 3) + relu(2)", "3*x + 2"),
    ],
)
def test_input_as_people_type_it(typed, clean):
    assert sg.derive(typed).chi0.expr == sg.derive(clean).chi0.expr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1/2x", "ambiguous"),
        ("e^2x", "ambiguous"),
        ("sin(ax) + x", "ambiguous"),
        ("max(x, 0,5)", "decimal comma"),
        ("q*x", "may not be called 'q'"),
        ("1/(cosh(x) - 1)", "pole at x = 0"),
        ("sqrt(1 - x^2)", "not real for x < -1"),
        ("abs(sin(x))", "kinks"),
        ("atanh(sign(x))", "no finite value"),
        ("0^x", "not real"),
        ("Piecewise((x, x > 0))", "no value for x < 0"),
        ("(" * 60 + "x" + ")" * 60, "nesting"),
        ("x" + "+x" * 3000, "characters"),
        ("exp(exp(exp(exp(9))))*x", "size limit"),
        ("((x^9 + 1)^9 + 1)^9", "degree"),
        ("1e999999*x", "size limit"),
        ("mish(" * 30 + "x" + ")" * 30, "size limit"),
    ],
    ids=lambda value: value[:20],
)
def test_ambiguous_undefined_and_oversized_input(text, cause):
    with pytest.raises(sg.ReadingError, match=cause):
        sg.derive(text)


def test_sympy_expressions_and_functions_are_read_like_text():
    t = sp.Symbol("t")
    expected = sg.derive("max(x, 0.1*x)").kernel.expr
    for phi in (sp.Max(t, 0.1 * t), sp.Piecewise((t, t > 0), (t / 10, True)), lambda x: sp.Max(x, x / 10)):
        assert sp.expand(sg.derive(phi).kernel.expr - expected) == 0


def test_decimals_are_exact():
    assert sg.derive("0.1*x").chi0.expr == sg.symbols.q / 100


def test_a_kink_without_a_formula_is_found():
    expected = gaussian_mean(lambda u: max(u, np.cos(u)) ** 2, 2.0, [0.7390851332151607])
    assert sg.derive("max(x, cos(x))").chi0(q=2) == near(expected, rel=1e-11)


@settings(max_examples=40 * EFFORT)
@given(st.text(max_size=20) | formulas("plain", 2).map(lambda formula: formula.text))
def test_any_text_gives_laws_or_our_own_error(text):
    with contextlib.suppress(sg.SymgeomError):
        assert "χ0" in repr(sg.derive(text).chi0)
