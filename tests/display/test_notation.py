"""No two things are printed alike."""

import re

import pytest
import sympy as sp

import symgeom as sg
from symgeom.display import latex, text
from symgeom.display.layout import halved
from symgeom.display.notation import Notation
from symgeom.display.style import IMAGE, Bracket
from symgeom.gaussian.steps import mirrored
from symgeom.symbols import ARGUMENTS, parameter

NOTATIONS = ["amari", "poole", {"q": r"\kappa", "c": r"\rho", "kernel": "h", "weight_var": "a^2"}]
NAMES = "sigma sigma_A sigma_b sigma_w A C D K E e delta psi xi chi0 chi_1 q_1 kappa rho h a Theta varphi"


@pytest.mark.parametrize("choice", NOTATIONS, ids=str)
def test_a_parameter_never_looks_like_a_symbol_of_ours(choice):
    notation = Notation.of(choice)
    ours = [*ARGUMENTS.values(), *sp.symbols("chi0 chi1 psi xi kernel phi Heaviside"), sp.E]
    for printer, fixed in ((latex, {r"\delta"}), (text, {"E"})):
        looks = {printer.inline(power, notation) for s in ours for power in (s, sp.sqrt(s))} | fixed
        theirs = {printer.inline(parameter(name) ** n, notation) for name in NAMES.split() for n in (1, 2)}
        assert not {re.sub("[{}]", "", look) for look in looks} & {re.sub("[{}]", "", look) for look in theirs}


def test_sigma_and_twins_are_told_apart():
    assert sg.derive("sigma*x").chi1.latex() == r"\chi_{1} = \sigma_{\varphi}^{2}\,\sigma^{2}"
    assert sg.derive("sigma*x").chi1.latex(notation="poole") == r"\chi_{1} = \sigma^{2}\,\sigma_w^{2}"
    twins = sg.derive("a1*x + a_1").chi0.latex()
    assert r"\mathit{a1}" in twins and twins.count("a_{1}") == 1


@pytest.mark.parametrize("steps", [False, True])
def test_a_helper_is_defined_once_and_takes_no_letter_of_a_parameter(steps):
    page = sg.derive("selu(x) + kappa + h + F*x").document(steps).text()
    defined = re.findall(r"^ +(?:where| {5}) (\S+) =", page, re.M)
    assert len(defined) == len(set(defined)) >= 2
    assert not [name for name in defined if name[0] in "κh"] and "F(u" not in page


def test_a_mapping_renames_everywhere():
    source = sg.derive("gelu").latex(steps=True, notation={"q": "q^{*}", "c": r"\varrho", "phi": "f"})
    assert r"\sigma_A" not in source and r"\varphi" not in source and r"\left(q^{*}\right)^{2}" in source


@pytest.mark.parametrize(
    ("notation", "message"),
    [
        ("pool", "amari or poole"),
        ({"sigma": "s"}, "our names are"),
        ({"q": "A"}, "both be printed"),
        ({"q": r"\sqrt{q"}, "one symbol"),
        ({"q": "q$ %"}, "one symbol"),
        ({"q": 3}, "one symbol"),
        *(({"q": tex}, "one symbol") for tex in (r"2\sigma^2", r"C_W\kappa^2", r"1-\epsilon", r"\cos\theta", "-r")),
        *(({"q": tex}, "one symbol") for tex in (r"\frac{1}{n}", r"\sigma_{w}^{2}+\sigma_{b}^{2}", "s_{1}t_{2}")),
    ],
)
def test_a_bad_notation_is_refused(notation, message):
    with pytest.raises(sg.ArgumentError, match=message):
        sg.derive("relu").latex(notation=notation)


@pytest.mark.parametrize("phi", ["elu", "selu", "hardswish", "relu6"])
def test_a_half_and_its_image_are_the_whole(phi):
    def whole(total):
        half = total - IMAGE
        return half + mirrored(half)

    kernel = sg.derive(phi).kernel.expr
    restored = halved(kernel).replace(lambda e: e.is_Add and IMAGE in e.args, whole).replace(Bracket, lambda e: e)
    assert halved(kernel).has(IMAGE) and sp.expand(mirrored(restored) - mirrored(kernel)) == 0


def test_a_constant_has_one_name_in_all_the_laws_of_an_activation():
    laws = sg.derive("selu")
    assert all(r"\kappa_{2} = 1.673" in formula.latex() for formula in (laws.kernel, laws.psi))


@pytest.mark.parametrize(
    "tex", [r"\bar q", r"\tilde{q}^{(\ell+1)}", r"\mathcal{K}_{\mathrm{in}}", "q^*", "q'", r"q_\ell"]
)
def test_a_letter_may_have_accents_and_indices(tex):
    assert tex in sg.derive("relu").chi0.latex(notation={"q": tex})


def test_a_case_has_its_own_line_where_the_general_one_divides_by_zero():
    assert "= b²   otherwise" in repr(sg.derive("max(a*x, b*x + 1)").derivative_kernel)


def test_a_constant_integral_of_a_series_gets_a_name():
    page = str(sg.derive("x*exp(-exp(-x))").chi0.document(steps=True))
    assert re.search(r"κ\d = ∫", page)
