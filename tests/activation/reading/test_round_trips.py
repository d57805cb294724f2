"""Random formulas in each dialect, and all that we print, are read back as the same function."""

import contextlib
import math
import re
import types

import numpy as np
import pytest
import sympy as sp
from dialects import ALPHA, DIALECTS, formulas, values_of
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special
from support import EFFORT, near

import symgeom as sg
from symgeom.activation.reading import agreement
from symgeom.activation.reading.catalogue import NAMES
from symgeom.activation.reading.parser import parse
from symgeom.activation.reading.reader import read, rebuilt
from symgeom.display import latex, text

PRINTERS = {"text": text.inline, "latex": latex.inline, "str": str}
HEADS = {"latex": ("{}", "f(x) = {}", r"$\displaystyle \phi(x) := {}\,.$"), "unicode": ("{}", "φ(x) = {}")}
CODE_HEADS = ("{}", "return {}", "lambda x: {}", "y = {}")


@pytest.mark.parametrize("dialect", DIALECTS)
@settings(max_examples=60 * EFFORT)
@given(st.data())
def test_random_text(dialect, data):
    formula = data.draw(formulas(dialect))
    typed = data.draw(st.sampled_from(HEADS.get(dialect, CODE_HEADS))).replace("{}", formula.text)
    assert values_of(read(typed).expr, alpha=ALPHA) == near(formula.values, rel=1e-10, abs=1e-12)


@pytest.mark.parametrize("dialect", ["torch", "methods", "numpy", "jax"])
@settings(max_examples=10 * EFFORT)
@given(st.data())
def test_random_callables(dialect, data):
    space = {"np": np, "special": special, "math": math, "self": types.SimpleNamespace(alpha=ALPHA)}
    if dialect == "jax":
        jax = pytest.importorskip("jax")
        space |= {"jax": jax, "jnp": jax.numpy, "lax": jax.lax}
    elif dialect != "numpy":
        torch = pytest.importorskip("torch")
        space |= {"torch": torch, "nn": torch.nn, "F": torch.nn.functional}
    formula = data.draw(formulas(dialect))
    function = eval(f"lambda x: {formula.text}", space)
    assert values_of(read(function).expr) == near(formula.values, rel=1e-10, abs=1e-12)


@settings(max_examples=40 * EFFORT)
@given(formulas("plain"), st.sampled_from([*PRINTERS.values(), sp.latex]))
def test_printed_random_activations(formula, printer):
    printed = printer(read(formula.text).shown).replace(r"\theta", r"\Theta")
    assert values_of(read(printed).expr, alpha=ALPHA) == near(formula.values, rel=1e-10, abs=1e-12)


@pytest.mark.parametrize("printer", PRINTERS)
def test_printed_catalogue(printer):
    for activation in map(read, [*NAMES, "max(x, lambda*x) + sigma*A*negative_slope*(x + 1)"]):
        again = read(PRINTERS[printer](activation.shown))
        assert again.parameters == activation.parameters
        agreement.common(activation.expr, again.expr)


@pytest.mark.parametrize(
    "phi", ["relu", "gelu", "erf", "elu", "selu", "hardtanh", "snake", "max(x, a*x)", "Phi(a*x + b)"]
)
def test_printed_closed_forms(phi):
    q, w, b = map(sg.symbols.parameter, ("q", "weight_var", "bias_var"))
    scope = {"sigma": sp.sqrt(w), "sigma_A": sp.sqrt(q), "sigma_b": sp.sqrt(b)}
    scope |= {name: sg.symbols.parameter(name) for name in ("q1", "q2")}
    laws = sg.derive(phi)
    for formula in (laws.chi0, laws.chi1, laws.kernel, laws.derivative_kernel):
        expr = rebuilt(formula.expr, {})
        variables = sorted(expr.free_symbols, key=str)
        points = np.random.default_rng(0).uniform(0.1, 0.9, (2, len(variables)))
        expected = np.array(agreement.values(expr, variables, points, 20), float)
        for printer in PRINTERS.values():
            found = agreement.values(parse(printer(formula.expr), scope), variables, points, 20)
            assert np.array(found, float) == near(expected, rel=1e-14)


PIECES = r"""x a 2 0.5 ( ) [ ] { } + - * / ^ _ , ; . | < = & ' " : $ \\ ² max if else lambda not self. nn. None inf
    \frac \sqrt \left \right. \text{ \begin{cases} \end{cases} \mathbb{1} \in \quad where""".split()


@settings(max_examples=400 * EFFORT)
@given(st.sampled_from(DIALECTS).flatmap(lambda dialect: formulas(dialect, 2)), st.data())
def test_damaged_text_gives_an_activation_or_our_own_error(formula, data):
    words = re.findall(r"\\?\w+|.", data.draw(st.sampled_from(["", "f(x) = ", "def f(x): return "])) + formula.text)
    for _ in range(data.draw(st.integers(1, 2))):
        place = data.draw(st.integers(0, len(words)))
        words[place : place + data.draw(st.integers(0, 3))] = data.draw(st.lists(st.sampled_from(PIECES), max_size=2))
    with contextlib.suppress(sg.ReadingError):
        assert isinstance(read("".join(words)).expr, sp.Expr)
