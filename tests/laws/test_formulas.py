"""The symbolic side: closed forms, cases, derivatives and series."""

import pickle

import mpmath
import numpy as np
import pytest
import sympy as sp
from support import agrees, data, gaussian_mean, mp, near

import symgeom as sg
from symgeom.symbols import c, q, q1, q2, weight_var

a = sg.symbols.parameter("a")
ROWS = data("integrals")
OPEN = {"tanh", "sigmoid", "softplus", "silu", "mish", "softsign"}


def formula_and_point(row):
    laws, order = sg.derive(row["activation"]), row["derivative"]
    if "q" in row:
        return laws[f"chi{order}"], {"weight_var": 1, "q": row["q"]}
    return (laws.kernel, laws.derivative_kernel)[order], {name: row[name] for name in ("q1", "q2", "c")}


@pytest.mark.parametrize("activation", sorted({row["activation"] for row in ROWS}))
def test_reference_integrals(activation):
    for row in (row for row in ROWS if row["activation"] == activation):
        formula, at = formula_and_point(row)
        assert formula.closed_form == (activation not in OPEN)
        assert agrees(formula.evalf(30, **at), row["value"], 28), row
        assert agrees(formula(**{name: float(value) for name, value in at.items()}), row["value"], 12), row


def test_textbook_forms():
    assert sg.derive("normal_cdf").chi0.expr == sp.acos(-q / (1 + q)) / (2 * sp.pi)
    assert sg.derive("normal_cdf").chi1.expr == weight_var / (2 * sp.pi * sp.sqrt(1 + 2 * q))
    assert sg.derive("erf").chi0.expr == 2 * sp.asin(2 * q / (1 + 2 * q)) / sp.pi
    assert sg.derive("relu").psi.expr == (sp.sqrt(1 - c**2) + c * sp.acos(-c)) / sp.pi
    assert sp.count_ops(sg.derive("gelu").kernel.expr) < 55


def test_a_delta_is_never_dropped():
    chi2 = sg.derive("relu").chi2
    assert chi2.expr is sp.oo and "delta" in chi2.note
    assert sg.derive("relu2").chi2.expr == 2 * weight_var**2
    assert sg.derive("sqrt(abs(x))").chi1(weight_var=1, q=1) == np.inf


@pytest.mark.parametrize("a", [-2, -1, 0, 0.3, 1, 2.5])
@pytest.mark.parametrize("text", ["max(x, a*x)", "relu(a*x + 0.5)", "clip(x, a, 1)", "erf(a*x)"])
def test_parameters_of_either_sign_and_order(text, a):
    laws, at = sg.derive(text), {"q1": 0.8, "q2": 1.7, "c": 0.4}
    phi = sp.lambdify(sg.symbols.x, laws.phi.subs(sg.symbols.parameter("a"), a))
    assert laws.chi0(q=1.3, a=a) == near(gaussian_mean(lambda u: phi(u) ** 2, 1.3, [a, 1, -0.5 / (a or 1)]), rel=1e-10)
    expected = laws.bind({"a": a}).kernel(**at)
    assert laws.kernel(**at, a=a) == near(expected, rel=1e-12)
    values = {q1: 0.8, q2: 1.7, c: 0.4, sg.symbols.parameter("a"): sp.Rational(str(a))}
    assert float(laws.kernel.expr.subs(values)) == near(expected, rel=1e-11)


def test_a_kink_that_vanishes_at_one_value():
    assert list(sg.derive("max(x, a*x)").chi2(weight_var=1, q=1, a=[0.5, 1, 2])) == [np.inf, 0, np.inf]


def test_an_undefined_activation_gives_the_general_integrals():
    f = sp.Function("f")
    chi1 = sg.derive(f(sp.Symbol("x"))).chi1
    assert not chi1.closed_form
    concrete = chi1.expr.replace(f, lambda z: z**2).subs({q: 2, weight_var: 1}).doit()
    assert float(concrete) == near(8, rel=1e-12)
    with pytest.raises(sg.UndefinedError, match="undefined function"):
        chi1(weight_var=1, q=1)


def test_what_can_be_integrated_is():
    chi0 = sg.derive("x + tanh(x)").chi0
    assert not chi0.closed_form and q in chi0.expr.args
    assert float(chi0.expr.subs(q, 2).evalf(8)) == near(chi0(q=2), rel=1e-7)


@pytest.mark.parametrize("text", ["x^2 + tanh(x - 1)", "relu(x) + sin(x)", "where(x > 0, x, tanh(x))"])
def test_a_partly_integrated_kernel_is_the_whole_kernel(text):
    kernel, values = sg.derive(text).kernel, {q1: 0.8, q2: 1.7, c: 0.4}
    nodes, weights = np.polynomial.legendre.leggauss(60)
    points, weights = np.r_[-5 - 5 * nodes, 5 + 5 * nodes], np.r_[5 * weights, 5 * weights]

    def by_gauss(integral):
        integrand = sg.special.with_piecewise(integral.function).subs(values).doit()
        grids = np.meshgrid(*[points] * len(integral.limits), indexing="ij")
        total = sp.lambdify(integral.variables, integrand)(*grids)
        for _, lo, hi in reversed(integral.limits):
            total = total @ (weights * (points > float(lo)) * (points < float(hi)))
        return total

    found = kernel.expr.xreplace({i: by_gauss(i) for i in kernel.expr.atoms(sp.Integral)}).subs(values)
    assert float(found) == near(kernel(q1=0.8, q2=1.7, c=0.4), rel=1e-9)


@pytest.mark.parametrize("text", ["gelu", "softsign", "tanh(relu(x - 0.3))", "hardshrink"])
@pytest.mark.parametrize(
    ("law", "variable"), [("chi0", "activity"), ("psi", "activity"), ("xi", "distance"), ("kernel", "q1")]
)
def test_derivatives_agree_with_differences(text, law, variable):
    at = {"weight_var": 1.5, "bias_var": 0.2, "activity": 0.8} | {"psi": {"overlap": 0.3}, "xi": {"distance": 0.4}}.get(
        law, {}
    )
    at, formula = {"q1": 0.8, "q2": 1.7, "c": 0.4} if law == "kernel" else at, sg.derive(text)[law]
    around = formula(**at | {variable: at[variable] + 1e-3 * np.array([-2, -1, 1, 2])})
    assert formula.diff(variable)(**at) == near(around @ [1, -8, 8, -1] / 12e-3, rel=1e-7)


def test_derivatives_keep_their_digits_at_both_ends():
    second = sg.derive("tanh").chi0.diff("q", 2)
    assert second(q=1e-8) == near(-4 + 34e-8, rel=1e-12)
    assert second(q=1e8) == near(-0.75 * np.sqrt(2 / np.pi) * 1e-20, rel=1e-7)
    assert second(q=0) == near(-4, rel=1e-12)


def test_a_derivative_in_a_parameter_moves_the_kink():
    assert sg.expect("step(x - a)").diff("a")(q=1, a=1) == near(-np.exp(-0.5) / np.sqrt(2 * np.pi), rel=1e-12)
    assert sg.derive("max(x, a*x)").chi0.diff("a")(q=2, a=1) == near(2, rel=1e-12)


def test_series_at_small_variance():
    assert sg.derive("tanh").chi0.series("q", 0, 4) == q - 2 * q**2 + 17 * q**3 / 3 + sp.O(q**4)
    assert sg.derive("softsign").chi0.series("q", 0, 2).removeO() == q - 4 * sp.sqrt(2 / sp.pi) * q ** sp.Rational(3, 2)


@pytest.mark.parametrize("text", ["tanh", "elu", "softsign", "gelu", "snake", "hardtanh"])
def test_series_at_large_variance(text):
    chi0 = sg.derive(text).chi0
    assert float(chi0.series("q", sp.oo, 1).removeO().subs(q, 10**6)) == near(chi0(q=1e6), abs=1e-5)


def test_mehler_series():
    assert sg.derive("relu").psi.series("c", 0, 3).removeO() == 1 / sp.pi + c / 2 + c**2 / (2 * sp.pi)
    kernel = sg.derive("tanh").kernel
    first_term = kernel.series("c", 0, 2).removeO().subs({q1: 1, q2: 1, c: 1e-3})
    assert float(first_term.evalf(7)) == near(kernel(q1=1, q2=1, c=1e-3), rel=1e-6)


@pytest.mark.parametrize("text", ["relu", "elu", "erf"])
def test_evalf_sees_the_rounding_of_c_near_one(text):
    laws, at = sg.derive(text), {"weight_var": 1, "bias_var": "0.1", "activity": "0.1"}
    assert agrees(mp.mpf(laws.xi.evalf(30, **at, distance="1e-80")) * mp.mpf("1e80"), laws.chi1.evalf(30, **at), 29)


def test_evalf_gives_any_number_of_digits_and_leaves_mpmath_alone():
    value = sg.derive("normal_cdf").chi0.evalf(300, q=1)
    assert isinstance(value, mpmath.mpf) and str(value) == "0." + "3" * 300 and mpmath.mp.dps == 15
    assert agrees(sg.derive("elu").chi0.evalf(20, q="1e-200"), "1e-200", 20)
    assert sg.derive("tanh").kernel.evalf(10, q1=1, q2=2, c=0) == 0


def test_steps_end_in_the_result():
    kernel = sg.derive("gelu").kernel
    assert any("Stein" in step.rule for step in kernel.steps)
    assert kernel.steps[-1].equations[0][1] == kernel.expr


def test_laws_can_be_pickled():
    assert pickle.loads(pickle.dumps(sg.derive("selu"))).chi0(q=1) == near(1, rel=1e-12)
    for formula in [*sg.derive("selu"), sg.expect("relu(x)")]:
        assert pickle.loads(pickle.dumps(formula)).expr == formula.expr


def test_kinks_found_numerically_compile():
    assert sg.derive("max(erf(x), x)").chi0(q=2) == near(
        float(sg.derive("max(erf(x), x)").chi0.evalf(15, q=2)), rel=1e-12
    )


def test_a_second_derivative_across_a_jump():
    second = sg.derive("step(x)*cos(x)").chi0.diff("q", np.int64(2))
    assert second(q=[0, 1e-8, 1e-6]) == near(np.exp([0, -2e-8, -2e-6]), rel=1e-12)


def test_assumptions_on_a_symbol_are_enforced():
    positive = sp.Symbol("a", positive=True)
    formula = sg.expect(sp.Abs(positive) * sp.Symbol("x") ** 2)
    assert formula(q=1, a=2) == 2
    with pytest.raises(sg.ArgumentError, match="assumed"):
        formula(q=1, a=-1)


def test_special_values_of_a_parameter():
    with pytest.raises(sg.UndefinedError, match="divides by a mean that is 0"):
        sg.derive("a*relu(x)").psi(q=1, c=0.5, a=0)
    with pytest.raises(sg.UndefinedError, match="changes shape"):
        sg.derive("sign(a*x)").chi0.diff("a")(q=1, a=0)
    assert sg.derive("cos(a*x)").chi0.series("q", sp.oo, 1).subs(a, 0).removeO() == 1
    assert sg.derive("relu(x - a)").chi0.series("q", 0, 3).subs(a, -2).removeO() == 4 + q


@pytest.mark.parametrize("text", ["x/(1 + a*exp(-x))", "mish(x + a)", "log(a + exp(x))", "celu(x, a)"])
def test_parameters_inside_functions(text):
    laws = sg.derive(text)
    around = [laws.bind(a=value).chi0(q=0.7) for value in (1.9999, 2, 2.0001)]
    assert laws.chi0(q=0.7, a=2) == near(around[1], rel=1e-12)
    assert laws.chi0.diff("a")(q=0.7, a=2) == near((around[2] - around[0]) / 2e-4, rel=1e-6)


def test_a_derivative_in_q_does_not_pass_for_one_at_fixed_distance():
    with pytest.raises(sg.ArgumentError, match="fixed c"):
        sg.derive("erf").xi.diff("q")(weight_var=2, q=1, distance=0.3)


def test_a_high_degree_between_kinks():
    laws = sg.derive("relu(1 - abs(x))^8")
    assert laws.kernel.closed_form and laws.kernel(q1=1, q2=2, c=0) == near(
        np.prod(sg.expect(laws)(q=[1, 2])), rel=1e-11
    )


def test_singular_expectations():
    assert sg.expect("log(abs(x))")(q=1) == near(-(np.euler_gamma + np.log(2)) / 2, rel=1e-12)
    assert sg.expect("1/x^2")(q=1) == sg.expect("a*exp(x^2)")(q=1, a=1) == np.inf
    with pytest.raises(sg.UndefinedError):
        sg.expect("1/x")(q=1)


def test_fast_growth():
    assert sg.MeanField("exp(x)", 1).fixed_point().status == "unbounded"
    [point] = sg.edge_of_chaos("exp(x)", bias_var=0.1)
    assert (point.q, point.weight_var) == near((1.1, np.exp(-2.2)), rel=1e-12)
