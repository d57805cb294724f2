"""A series is right to its order: halving the step shrinks the miss by the power that it claims."""

import pytest
import sympy as sp
from support import mp

import symgeom as sg
from symgeom.special import Density
from symgeom.symbols import c, q


def value_of(series, at):
    """Integrals by mpmath."""
    expr = series.replace(lambda node: node.is_Order, lambda node: sp.S.Zero)
    expr = expr.subs({symbol: at[symbol.name] for symbol in expr.free_symbols})

    def by_quadrature(integral):
        [(variable, lo, hi)] = integral.limits
        f = sp.lambdify(variable, integral.function.replace(Density, lambda *z: Density(*z).doit()), "mpmath")
        return sp.Float(mp.quad(lambda z: f(float(z)), sorted({max(lo, -15), 0, min(hi, 15)}), maxdegree=5), 20)

    return mp.mpf(expr.xreplace({part: by_quadrature(part) for part in expr.atoms(sp.Integral)}).evalf(30))


@pytest.mark.parametrize(
    ("phi", "text", "variable", "point", "side", "order", "at"),
    [
        ("elu", "psi", "c", 1, -1, 4, {"q": 2}),
        ("selu", "psi", "c", -1, 1, 3, {"q": 2}),
        ("hardtanh", "psi", "c", 1, -1, 4, {"q": 2}),
        ("relu6", "xi", "c", 1, -1, 3, {"q": 9}),
        ("hardshrink", "psi", "c", 1, -1, 3, {"q": 1}),
        ("hardtanh", "kernel", "c", 1, -1, 3, {"q1": 1, "q2": 4}),
        ("hardtanh", "derivative_kernel", "c", -1, 1, 2, {"q1": 1, "q2": 1}),
        ("tanh", "psi", "c", 1, -1, 3, {"q": 1}),
        ("softsign", "psi", "c", 1, -1, 3, {"q": 1}),
        ("geglu", "psi", "c", 1, -1, 3, {"q": 1}),
        ("tanh(a*x)", "psi", "a", 0, 1, 6, {"q": 1, "c": sp.S.Half}),
        ("max(x, a*x)", "psi", "a", 1, -1, 3, {"q": 1, "c": sp.S.Half}),
        ("snake(x, a)", "chi0", "a", 0, -1, 4, {"q": 1}),
        ("tanh(relu(x - a))", "chi0", "a", 0, 1, 3, {"q": 1}),
        ("tanh", "E[phi(u)^2]/(q - E[phi(u)^2])", "q", 0, 1, 2, {}),
    ],
)
def test_the_miss_falls_as_the_order_says(phi, text, variable, point, side, order, at):
    formula = sg.derive(phi).formula(text)
    series = formula.series(variable, point, order)
    places = [at | {variable: point + side * sp.Rational(1, steps)} for steps in (200, 400)]
    first, second = (abs(value_of(series, place) - formula.evalf(25, **place)) for place in places)
    assert first < 1000 / 200**order and second < first / 2 ** (order - 0.2)


@pytest.mark.parametrize(("point", "activity"), [(0, "1/1000"), (sp.oo, "1000")])
def test_the_series_of_a_block_in_its_activity(point, activity):
    chi0 = sg.Residual(sg.Dense(2), "tanh", sg.Dense(1)).laws.chi0 + sg.Serial(sg.Dense(1, 0.5), "sigmoid").laws.chi0
    miss = value_of(chi0.series("activity", point, 2), {"activity": sp.S(activity)}) - chi0.evalf(20, activity=activity)
    assert abs(miss) < 1e-5


def test_the_first_terms_at_a_kink():
    """χ0 − q·E[φ′²]·(1 − c) + √2·q/(3π)·Σ J²·exp(−x²/2q)·(1 − c)^(3/2), for jumps J of the slope."""
    laws, gap = sg.derive("hardtanh"), sp.Symbol("gap", positive=True)
    found = laws.kernel.subs(q=q).series("c", 1, 2).removeO().subs(c, 1 - gap)
    expected = laws.chi0.expr - laws.formula("q*E[phi'(u)^2]").expr * gap
    assert (
        sp.expand(found - expected - 2 * sp.sqrt(2) * q / (3 * sp.pi) * sp.exp(-1 / (2 * q)) * gap ** sp.S("3/2")) == 0
    )


def test_a_growing_factor_costs_no_order_at_large_variance():
    formula = sg.derive("sign(x)*tanh(abs(x))").formula("q^2*(1 - chi0)")
    assert abs(value_of(formula.series("q", sp.oo, 0), {"q": 10**4}) - formula.evalf(20, q=10**4)) < 0.1


def test_coefficients_are_as_short_as_the_laws():
    laws = sg.derive("gelu")
    assert sp.count_ops(laws.psi.series("c", 1, 2).removeO()) < sp.count_ops(laws.chi0.expr + laws.chi1.expr) + 10


def test_the_two_sides_of_a_point_merge_where_they_agree():
    assert not sg.derive("max(x, a*x)").psi.series("a", 0, 2).has(sp.Piecewise)
    assert sg.derive("erf(abs(a)*x) + 1").formula("E[u*phi(u)]").series("a", 0, 2).has(sp.Piecewise)


@pytest.mark.parametrize(
    ("phi", "name"),
    [
        ("tanh", "psi"),
        ("tanh(x - 1)", "derivative_kernel"),
        ("silu", "kernel"),
        ("silu", "chi2"),
        ("sigmoid(3*x)*relu(x + 1)", "derivative_kernel"),
        ("where(x > 0, x^2, tanh(x))", "kernel"),
    ],
)
def test_at_large_variance_the_miss_falls_as_the_order_says(phi, name):
    formula = sg.derive(phi)[name]
    series, at = formula.series("q", sp.oo, 2).removeO(), {"c": 0.25} if name != "chi2" else {"weight_var": 1}
    series = series.subs({symbol: at[symbol.name] for symbol in series.free_symbols - {q}})
    series = series.xreplace({constant: constant.evalf() for constant in series.atoms(sp.Integral)})
    misses = [abs(series.subs(q, size).evalf(20) - float(formula(q=size, **at))) for size in (400, 1600)]
    assert 0 < 14 * misses[1] < misses[0] < 1e-3


def test_logistic_tails_give_exact_constants():
    assert sg.derive("silu").chi0.series("q", sp.oo, 1).removeO() == q / 2 - sp.pi**2 / (3 * sp.sqrt(2 * sp.pi * q))


def test_a_root_at_a_kink_has_no_series_in_these_powers():
    with pytest.raises(sg.UndefinedError, match="no expansion"):
        sg.derive("sqrt(abs(x))").psi.series("c", 1, 3)


def test_nothing_is_divided_by_a_remainder():
    assert sg.derive("x^2").formula("E[phi(u)]^2/chi0").series("q", 0, 1).removeO() == sp.Rational(1, 3)
    assert sg.derive("x^3").formula("E[u*phi(u)]^2/chi0").series("q", 0, 2).removeO() == 3 * q / 5


@pytest.mark.parametrize(("phi", "text", "variable"), [("tanh", "E[phi(u - v)^2]", "q1"), ("celu(x, a)", "chi0", "a")])
def test_taylors_series_needs_the_next_derivative(phi, text, variable):
    """The first has a term in √q1, and the second grows as exp(1/a²) on the left."""
    with pytest.raises(sg.UndefinedError, match="no expansion"):
        sg.derive(phi).formula(text).series(variable, 0, 1)
