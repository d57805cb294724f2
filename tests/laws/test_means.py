"""Any Gaussian mean as a Formula."""

import pickle

import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats
from support import EFFORT, agrees, data, gaussian_mean, near, run_module

import symgeom as sg
from symgeom.symbols import activity, c, distance, overlap, q, q1, q2

BETA = "3*E[phi'(u)^4]/E[phi'(u)^2]^2 - 1"
DENSITY_AT_ZERO = 1 / sp.sqrt(2 * sp.pi * q)


def formula_of(row):
    if "activation" not in row:
        return sg.expect(row["formula"])
    laws, (word, _, degree) = sg.derive(row["activation"]), row["formula"].partition(" ")
    return laws.hermite(int(degree)) if word == "hermite" else laws.formula(row["formula"])


def pair_mean(f, first, second, correlation, nodes=90):
    """By Gauss–Hermite, for a smooth f(u, v)."""
    z, weights = np.polynomial.hermite_e.hermegauss(nodes)
    v = np.sqrt(second) * (correlation * z[:, None] + np.sqrt(1 - correlation**2) * z)
    return weights @ f(np.sqrt(first) * z[:, None], v) @ weights / (2 * np.pi)


@pytest.mark.parametrize("row", data("means"), ids=lambda row: f"{row.get('activation', '')} {row['formula']}")
def test_reference_means(row):
    formula = formula_of(row)
    assert agrees(formula.evalf(25, **row["at"]), row["value"], 23)
    assert agrees(formula(**{name: float(value) for name, value in row["at"].items()}), row["value"], 12)


@pytest.mark.parametrize(
    ("text", "share"),
    [("E[phi'(u)^2*phi''(u)]", "1/3"), ("E[phi(u)*phi'''(u)]", "-1/2"), ("E[cos(u)*phi'(2*u)*phi''(2*u)]", "1/4")],
)
def test_a_step_times_a_delta_is_the_limit_of_smoothed_activations(text, share):
    assert sp.simplify(sg.derive("relu").formula(text).expr - sp.Rational(share) * DENSITY_AT_ZERO) == 0
    assert sg.derive("softplus(x, 1e5)").formula(text)(q=1) == near(sg.derive("relu").formula(text)(q=1), rel=1e-3)


@pytest.mark.parametrize(
    ("phi", "text", "reason"),
    [
        ("relu", "E[phi''(u)^3]", "product of deltas"),
        ("relu", "E[phi'(u)*phi'''(u)]", "product of deltas"),
        ("relu", "E[step(u)*phi''(u)]", "how each is smoothed"),
        ("relu", "E[exp(phi''(u))]", "holds a delta"),
        ("relu", "phi'(0)*chi0", "no one value"),
        ("tanh", "E[phi(u)*phi(v)*phi(w)]", "third variable"),
        ("tanh", "E[phi(u*v)]", "sum of products"),
        ("tanh", "E[tanh(u - E[u^2*phi(u)^2])]", "factor inside another"),
        ("tanh", "phi(u)^2", "outside every mean"),
        ("tanh", "psi(psi)", "takes no argument"),
        ("tanh", r"\chi_{0}\left(2\right)", "takes no argument"),
        ("tanh", "psi'(c)", "takes no argument"),
        ("tanh", "E[phi(sqrt(q)*z)^2]", "standard normal"),
        ("tanh", "chi3", "unknown quantity"),
        ("swiglu", "E[phi'(u)]", "in pairs"),
        ("swiglu", "E[u*phi(u)]", "nowhere else"),
    ],
)
def test_what_is_outside_the_language_says_so(phi, text, reason):
    with pytest.raises(sg.SymgeomError, match=reason):
        sg.derive(phi).formula(text)


def test_arithmetic():
    erf, relu = sg.derive("erf"), sg.derive("relu")
    assert sp.simplify((3 * erf.chi2 / erf.chi1**2 - 1).expr - (3 * sp.pi * q / sp.sqrt(1 + 4 * q) - 1)) == 0
    assert (3 * relu.chi2 / relu.chi1**2 - 1).expr is sp.oo and (1 - relu.chi2).expr == -sp.oo
    assert (np.float64(0.5) * relu.chi0 + 1 / relu.chi0.diff("q"))(q=2) == 2.5
    assert (relu.chi0 / sg.derive("tanh").chi0)(q=2) == near(1 / gaussian_mean(lambda u: np.tanh(u) ** 2, 2), rel=1e-11)
    assert (erf.kernel / erf.chi0)(q=2, c=0.3) == near(erf.psi(q=2, c=0.3), rel=1e-13)
    assert (2 * erf.chi0 * (1 - erf.psi) - erf.xi).evalf(q=2, c="0.3") == 0
    with pytest.raises(sg.UndefinedError, match="infinite"):
        (relu.chi2 - sg.derive("abs").chi2)(weight_var=1, q=1)


def test_terms_that_cancel_keep_twelve_digits():
    assert sg.derive("sigmoid").formula("Var[phi(u)]")(q=[1e-8, 0]) == near([1e-8 / 16 - 1e-16 / 32, 0], rel=1e-12)
    assert sg.derive("tanh").formula("E[(phi(u) - phi(v))^4]")(q=1e-8, c=0.99999) == near(3 * 2e-13**2, rel=1e-6)
    gain = sg.derive("gelu").formula("chi1 - 1")
    assert agrees(gain(weight_var=2.1937, q=1), gain.evalf(weight_var=2.1937, q=1), 12)
    assert sg.derive("tanh").formula("Cov[phi(u)^2, phi(v)^2]")(q=1, c=0) == 0


def test_what_cannot_be_shown_to_be_zero_is_not_zero():
    with pytest.raises(sg.AccuracyError, match="cannot be told from 0"):
        sg.expect("tanh(u) + 1e-99*u^2*sech(u)").evalf(10, q=1)
    laws = sg.derive("tanh(relu(x)) + 1e-60")
    assert laws.chi0(q=0) == near(1e-120, rel=1e-12) and agrees(laws.kernel.evalf(10, q=0, c=0.5), "1e-120", 9)
    assert laws.kernel(q1=0, q2=[0, 1], c=0.5) == near([1e-120, 1e-60 * sg.expect(laws)(q=1)], rel=1e-12)
    assert sg.derive("relu").derivative_kernel.evalf(q1=1, q2=2, c=-1) == 0


def test_assumptions():
    laws, a = sg.derive("max(x, a*x)", assume="0 < a < 1"), sg.symbols.parameter("a")
    assert laws.chi2.expr is sp.oo and sp.expand(laws.chi0.expr - q * (1 + a**2) / 2) == 0
    assert not sg.expect("relu(a*u + 1)", assume="a > 0").expr.has(sp.Piecewise)
    for call in (lambda: laws.psi(q=1, c=0, a=[0.5, 1]), lambda: laws.chi0.evalf(q=1, a=-1), lambda: laws.bind(a=2)):
        with pytest.raises(sg.ArgumentError, match="assume"):
            call()
    for assume, reason in (("b > 0", "not a parameter"), ("a", "inequalities"), ("a > 1, a < 0", "no values")):
        with pytest.raises(sg.SymgeomError, match=reason):
            sg.derive("max(x, a*x)", assume=assume)


def test_a_linear_form_at_the_ends_of_its_variance():
    assert sg.expect("max(u, v)")(q=2, c=[1, 1 - 2.0**-50, -1]) == near(
        np.sqrt(2 * np.array([0, 2.0**-50, 2]) / np.pi), rel=1e-12
    )
    assert sg.expect("tanh(u - v)^2")(q=1, c=[1, 1 - 2.0**-50]) == near([0, 2.0**-49], rel=1e-12)
    assert sg.expect("sech(u - v)").evalf(q=1, c=1) == 1


@settings(max_examples=12 * EFFORT)
@given(
    st.sampled_from(["u*v^2", "1", "u^3 - v", "(u - v)^2"]),
    st.sampled_from(["tanh({})", "erf({})", "exp(-({})^2/4)", "cos({})"]),
    st.sampled_from(["u - v", "u/2 + v/3 + 1", "v - u/4"]),
    st.floats(0.2, 0.8),
    st.floats(-0.9, 0.9),
)
def test_a_polynomial_times_a_function_of_a_linear_form(polynomial, function, form, variance, correlation):
    text = f"({polynomial})*{function.format(form)}"
    f = sp.lambdify(sp.symbols("u v"), sp.sympify(text))
    expected = pair_mean(f, variance, 0.5, correlation)
    assert sg.expect(text)(q1=variance, q2=0.5, c=correlation) == near(expected, rel=1e-8, abs=1e-10)


def test_coordinates_and_means_inside_a_mean():
    laws = sg.derive("tanh")
    assert laws.formula("E[phi(u/sqrt(q))^2]")(q=[0.1, 7]) == near([laws.chi0(q=1)] * 2, rel=1e-12)
    assert laws.formula("E[(u^2 - q)*phi(u)^2]")(q=2) == near(8 * laws.chi0.diff("q")(q=2), rel=1e-12)
    assert laws.formula("E[(phi(u)^2 - chi0)^2]")(q=2) == near(laws.formula("Var[phi(u)^2]")(q=2), rel=1e-12)


@pytest.mark.parametrize("name", ["gelu", "tanh"])
def test_formulas_in_place_of_coordinates(name):
    laws = sg.derive(name)
    twice = laws.chi0.subs(q=3 * laws.chi0.subs(q=2 * activity))
    assert twice(activity=[0.1, 5]) == near(laws.chi0(q=3 * laws.chi0(q=[0.2, 10])), rel=1e-12)
    slope = 6 * laws.chi0.diff("q")(q=3 * laws.chi0(q=2)) * laws.chi0.diff("q")(q=2)
    assert agrees(twice.diff("activity").evalf(15, activity=1), slope, 11)
    gain = laws.kernel.subs(q=2 * activity, c=overlap).diff("overlap").subs(overlap=1)
    assert gain(activity=1) == near(laws.chi1(weight_var=2, q=2), rel=1e-12)
    small = laws.xi.subs(q=2 * activity, c=1 - distance / (2 * activity))(activity=1, distance=1e-30)
    assert small == near(1e-30 * gain(activity=1), rel=1e-10)


@pytest.mark.parametrize("text", ["geglu", "tanh(x1)*sigmoid(x2)", "tanh(x1)*x2 + x1*erf(x2 - 1)", "sin(x1 + x2)"])
def test_the_laws_of_a_gated_unit(text):
    laws, inputs = sg.derive(text), (sg.symbols.x1, sg.symbols.x2)
    gradient = [laws.phi.diff(name) for name in inputs]
    hessian = [slope.diff(name) for slope in gradient for name in inputs]
    for law, tensor in ((laws.chi0, [laws.phi]), (laws.chi1, gradient), (laws.chi2, hessian)):
        square = sp.lambdify(inputs, sum(part**2 for part in tensor))
        assert law(weight_var=1, q=0.4) == near(pair_mean(square, 0.4, 0.4, 0), rel=1e-9)
    z, weights = np.polynomial.hermite_e.hermegauss(30)
    a, b, a2, b2 = np.meshgrid(*[np.sqrt(0.4) * z] * 4, sparse=True)
    phi, grid = sp.lambdify(inputs, laws.phi), np.einsum("i,j,k,l->ijkl", *[weights / weights.sum()] * 4)
    expected = np.sum(grid * (phi(a, b) - phi(0.6 * a + 0.8 * a2, 0.6 * b + 0.8 * b2)) ** 2)
    assert laws.xi(q=0.4, c=0.6) == near(expected, rel=1e-6)
    assert laws.kernel.diff("c")(q=0.4, c=0.6) == near(0.4 * laws.derivative_kernel(q=0.4, c=0.6), rel=1e-11)
    assert laws.xi(weight_var=1, q=0.4, distance=1e-30) == near(1e-30 * laws.chi1(weight_var=1, q=0.4), rel=1e-10)


@pytest.mark.parametrize("name", ["relu", "elu", "mish", "hardshrink"])
def test_many_hermite_coefficients_give_the_kernel(name):
    laws = sg.derive(name)
    values = laws.hermite_coefficients(200, q=[1, 30])
    assert values.shape == (2, 200) and values[1, 5] == near(laws.hermite(5)(q=30), abs=1e-12)
    assert values**2 @ 0.8 ** np.arange(200) == near(laws.kernel(q=[1, 30], c=0.8), rel=1e-12)


def test_a_closed_form_is_at_home_in_sympy():
    kernel = sg.derive("hardtanh").kernel
    expected = kernel(q1=[1, 3], q2=2, c=0.3)
    assert sp.lambdify([q1, q2, c], kernel.expr)(np.array([1, 3]), 2, 0.3) == near(expected, rel=1e-12)
    assert float(sp.N(kernel.expr, subs={q1: 1, q2: 2, c: 0.3})) == near(expected[0], rel=1e-12)
    chi0 = sg.derive("elu").chi0
    assert agrees(chi0.evalf(40, q=sp.nsolve(chi0.expr - 1, q, 1, prec=40)), 1, 38)
    kinked = sg.derive("relu(x^3 - x - 1)").chi0
    for modules in (None, "math", "mpmath"):
        assert float(sp.lambdify(q, kinked.expr, modules)(2)) == near(kinked(q=2), rel=1e-12)


def test_a_formula_travels():
    beta = sg.derive("elu").formula(BETA)
    assert run_module(beta.code("numpy", name="beta"))["beta"](q=1.3) == near(3.119022636312738, rel=1e-12)
    assert pickle.loads(pickle.dumps(beta.diff("q")))(q=1) == beta.diff("q")(q=1)
    assert str(pickle.loads(pickle.dumps(beta.evalf(25, q="1.3")))) == "3.11902263631273831168431"
    slope = run_module(sg.derive("relu").derivative_kernel.code("mpmath"))["derivative_kernel"]
    assert slope(q1=1, q2=2, c=-1) == 0


def test_one_formula_at_two_places_is_two_factors():
    laws = sg.derive("relu")
    assert repr(laws.chi0.subs(q=2) * laws.chi0.subs(q=3)) == "(χ0 at q = 2)·(χ0 at q = 3) = 3/2"
    inner = laws.kernel.subs(q1=2 * laws.chi0, q2=laws.chi0.subs(q=4 * laws.chi0), c=laws.psi)
    assert (inner * laws.chi0)(q=2, c=1) == near(1, rel=1e-12)


@pytest.mark.parametrize("place", ["1.3", "2"])
@pytest.mark.parametrize("decades", [9, 22])
def test_evalf_finds_a_narrow_bump(place, decades):
    """So narrow a bump adds its width times the density at its place, times an integral over its shape."""
    at, base = float(place), (1 + np.exp(-float(place))) ** -3
    shape = integrate.quad(lambda t: np.tanh(base + np.exp(-t * t) * np.tanh(at)) - np.tanh(base), -7, 7)[0]
    bumped = sg.expect(f"tanh(sigmoid(x)^3 + exp(-1e{2 * decades}*(x - {place})^2)*tanh(x))")
    added = bumped.evalf(decades + 9, q=1) - sg.expect("tanh(sigmoid(x)^3)").evalf(decades + 9, q=1)
    assert agrees(added, 10.0**-decades * shape * stats.norm.pdf(at), 7)


@pytest.mark.parametrize("phi", ["relu", "2*tanh(x)"])
@pytest.mark.parametrize(
    "text", ["sqrt(1 - chi0) + 1", "log(1 - chi0)", "asin(chi0)", "(1 - chi0)^(1/3)", "sqrt(-chi0)"]
)
def test_what_is_not_real_has_no_value(phi, text):
    formula = sg.derive(phi).formula(text)
    for evaluate in (formula, lambda **at: formula.evalf(10, **at)):
        with pytest.raises(sg.SymgeomError, match="not real"):
            evaluate(q=5)


@pytest.mark.parametrize("phi", ["gelu", "tanh"])
def test_an_angle_stays_real_next_to_the_end_of_its_domain(phi):
    angle = sg.derive(phi).formula("acos(psi)")
    assert 0.5 < angle(q=1, c=1 - 2.0**-50) * 2**24.5 < 2
    assert angle(q=1, c=0.5) == near(np.arccos(sg.derive(phi).psi(q=1, c=0.5)), rel=1e-11)


@pytest.mark.parametrize("phi", ["erf", "tanh"])
def test_what_is_put_in_must_be_a_variance_or_a_correlation(phi):
    laws = sg.derive(phi)
    doubled, lowered = laws.psi.subs(c=2 * laws.psi), laws.psi.diff("c").subs(q=laws.chi0 - 0.1)
    assert doubled(q=1, c=0.2) == near(laws.psi(q=1, c=2 * laws.psi(q=1, c=0.2)), abs=1e-11)
    assert laws.psi.subs(c=laws.psi)(q=1, c=[-1, 1]) == near(np.array([-1, 1]), abs=1e-11)
    assert not laws.psi.subs(c=laws.psi).plan.margins
    for formula in (doubled, lowered):
        modules = {"numpy": {}, "mpmath": {}}
        for target, module in modules.items():
            exec(formula.code(target, name="f"), module)
            assert float(module["f"](q=1, c=0.2)) == near(formula(q=1, c=0.2), rel=1e-11)
        for evaluate in (formula, formula.lambdify(), formula.evalf, *(module["f"] for module in modules.values())):
            with pytest.raises(ValueError, match="put in") as caught:
                evaluate(q=0.01, c=0.9)
            assert caught.typename == "UndefinedError"  # A module has its own.
    for values in ({"c": 2}, {"q1": -1}):
        with pytest.raises(sg.UndefinedError, match="put in"):
            laws.kernel.subs(**values)


def test_a_derivative_of_a_delta_on_a_jump_diverges_at_equal_inputs():
    laws = sg.derive("selu")
    assert laws.formula("E[phi'''(u)*phi'(v)]").evalf(10, q=1, c=1) == -np.inf
    with pytest.raises(sg.AccuracyError):
        sg.derive("relu(x) + tanh(x)").formula("E[phi'''(u)*phi'(v)]")(q=1, c=1)
    on_a_kink = laws.formula("E[phi'''(u)*phi(v)]")
    assert agrees(on_a_kink.evalf(10, q=1, c=1), on_a_kink.evalf(10, q=1, c="0." + "9" * 24), 9)


def test_a_coefficient_of_zero_takes_the_value_from_that_case_alone():
    slope = sg.derive("relu").formula("E[phi'(a*u)]")
    assert slope(q=1, a=-2) == 0.5 and sg.derive("erf").formula("E[u^2*phi(m)]")(q=2, m=30) == 2
    with pytest.raises(sg.UndefinedError, match="no one value at 0"):
        slope(q=1, a=0)


@pytest.mark.parametrize(
    "f",
    [
        lambda u, v: u * v**3,
        lambda v, u: u * v**3,
        "lambda u, v: u*v**3",
        "def f(u: float, v: float): return u*v**3",
        sp.Lambda(sp.symbols("u v"), sp.Symbol("u") * sp.Symbol("v") ** 3),
    ],
)
def test_a_function_of_u_and_v_is_of_the_correlated_pair(f):
    assert sg.expect(f)(q1=1, q2=4, c=0.5) == near(12, rel=1e-14)


def test_a_hermite_coefficient_of_a_root():
    expected = gaussian_mean(lambda z: abs(z) ** 1.5 * (z**4 - 6 * z**2 + 3), 1) / np.sqrt(24)
    assert sg.derive("abs(x)^1.5").hermite(4)(q=1) == near(expected, rel=1e-9)


def test_the_activation_itself_is_at_home_in_sympy():
    assert sp.lambdify(sg.symbols.x, sg.derive("selu").phi)(2.0) == near(2 * 1.0507009873554805, rel=1e-15)


def test_what_has_no_one_value_is_an_error():
    relu = sg.derive("relu")
    slope = abs(relu.chi0 - 1).diff("q")
    assert list(slope(q=[1, 3])) == [-0.5, 0.5]
    for corner in (slope, slope.evalf):
        with pytest.raises(sg.AccuracyError):
            corner(q=2)
    with pytest.raises(sg.UndefinedError, match="no one value at 0"):
        relu.formula("E[phi'(phi(u))]")(q=1)
    with pytest.raises(sg.ArgumentError, match="floor"):
        relu.chi0 * sp.floor(q)


@pytest.mark.parametrize("text", ["Var[phi(X)]", "E[h^2]", "Cov[phi(u1), phi(u2)]", "E[phi(u)*phi(z_2)]"])
def test_a_variable_of_another_name_is_no_constant(text):
    with pytest.raises(sg.ReadingError, match="are u and v"):
        sg.derive("relu").formula(text)


@pytest.mark.parametrize(
    "text",
    [
        *(r"\mathbb{E}[\sigma(u)^2]", r"E[\sigma'(u)^2]", "E[σ²(u)]", "E[A'(u)]", r"\frac{d}{dq} E[\phi(u)^2]"),
        *(r"\frac{\mathrm{d}\chi_{0}}{\mathrm{d}q}", r"E[\phi(\sqrt{q}x)^2]", r"E[\phi(\sqrt{Q} z)]", "chi0/q* - 1"),
        *(r"E[\phi(\sigma z)]", r"E[\phi(u^{(1)})\phi(u^{(2)})]", "E[phi(u)*phi(y)]", "E[z*phi(u)]", "chi0 < 1"),
    ],
)
def test_what_papers_write_with_another_meaning_is_refused(text):
    with pytest.raises(sg.ReadingError):
        sg.derive("erf").formula(text)


def test_their_neighbours_are_read():
    relu, at = sg.derive("relu"), {"q": 2, "weight_var": 3}
    assert relu.formula(r"\sigma^2 (1 + E[\phi(u)^2]) \frac{d}{d + 1}")(d=1, **at) == 3
    assert sg.expect("relu(sqrt(a)*x)^2 + y")(q=2, a=4, y=1) == 5


@pytest.mark.parametrize(
    ("name", "values", "rest"),
    [
        ("kernel", {"q1": 2}, {"q2": 3, "c": 0.5}),
        ("kernel", {"c": 0.5}, {"q1": 2, "q2": 3}),
        ("kernel", {"q": 2}, {"c": 0.5}),
        ("psi", {"q": 2}, {"c": 0.5}),
    ],
)
def test_what_is_put_in_is_no_argument_any_more(name, values, rest):
    law = sg.derive("erf")[name]
    formula = 1 * law.subs(**values)
    modules = [run_module(formula.code(target, name="f"))["f"] for target in ("numpy", "mpmath")]
    for evaluate in (formula, formula.evalf, formula.lambdify(), *modules):
        assert float(evaluate(**rest)) == near(law(**values, **rest), rel=1e-12)
        with pytest.raises(ValueError, match="no argument any more"):
            evaluate(**values, **rest)
    with pytest.raises(sg.ArgumentError, match="has no argument"):
        formula.diff(*values)
    assert sg.verify(formula, digits=10).passed


def test_an_argument_that_was_put_in_may_still_make_a_coordinate():
    laws = sg.derive("erf")
    assert laws.kernel.subs(q1=2)(q=3, c=0.5) == near(laws.kernel(q1=2, q2=3, c=0.5), rel=1e-12)
    assert laws.psi.subs(q=2)(weight_var=1, bias_var=1, activity=1, overlap=0) == near(laws.psi(q=2, c=0.5), rel=1e-12)
    with pytest.raises(sg.ArgumentError, match="no argument any more"):
        laws.chi1.subs(weight_var=2)(q=1, weight_var=5)
    with pytest.raises(sg.ArgumentError, match="the distance does not fix c"):
        laws.xi.subs(q=2)(weight_var=1, distance=0.5)


def test_the_function_on_its_own_can_be_pickled():
    for formula, at in [
        (sg.derive("max(x, a*x)").kernel, {"q": 1, "c": [0.2, 0.5], "a": 0.1}),
        (sg.Residual(sg.Dense("w"), "relu", sg.Dense()).laws.psi, {"activity": 1, "overlap": 0.5, "w": 2}),
    ]:
        assert np.array_equal(pickle.loads(pickle.dumps(formula.lambdify()))(**at), formula(**at))
