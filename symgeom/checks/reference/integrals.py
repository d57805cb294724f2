"""From SymPy's notation, in which steps and printed formulas are written, back to the language of means."""

import sympy as sp

from symgeom.errors import ArgumentError
from symgeom.gaussian.language import Applied, At, Mean, Rate
from symgeom.special import Choice, Density, plain_numbers
from symgeom.symbols import u, v, x

_STEP = sp.Lambda(x, sp.Heaviside(x))


def in_means(expr: sp.Expr) -> sp.Expr:
    """Each `Integral` must be against a `Density`."""
    return _converted(plain_numbers(expr), ())


def _converted(node: sp.Basic, bound: tuple[sp.Symbol, ...]) -> sp.Basic:
    """`bound` are the variables of the mean around it."""
    if isinstance(node, sp.Integral):
        return _mean(node)
    if node.is_Atom or not node.has(sp.Integral, sp.Derivative, sp.DiracDelta, *[sp.Piecewise] * bool(bound)):
        return node
    if isinstance(node, sp.Subs) and bound and isinstance(inner := node.expr, sp.Derivative):
        return _applied(inner, node.point[0])
    if isinstance(node, sp.Subs):
        return At(_converted(node.expr, bound), *map(sp.Tuple, node.variables, _converted(node.point, bound)))
    if isinstance(node, sp.Derivative):
        if node.variables[0] in bound:
            return _applied(node, node.variables[0])
        found = _converted(node.expr, bound)
        for variable in node.variables:
            found = Rate(found, sp.Tuple(variable, 1))
        return found
    if isinstance(node, sp.DiracDelta) and node.has(*bound):
        return Applied(_STEP, 1 + sp.Add(*node.args[1:]), node.args[0])
    if isinstance(node, sp.Piecewise) and bound:
        found = sp.S.Zero
        for branch, condition in reversed(node.args):
            found = Choice(_indicator(condition), _converted(branch, bound), found)
        return found
    return node.func(*(_converted(argument, bound) for argument in node.args))


def _applied(derivative: sp.Derivative, argument: sp.Expr) -> Applied:
    name = derivative.variables[0]
    f = _converted(derivative.expr, (name,)).xreplace({name: x})
    return Applied(sp.Lambda(x, f), sp.Integer(derivative.derivative_count), argument)


def _indicator(condition: sp.Basic) -> sp.Expr:
    if condition in (sp.true, sp.false):
        return sp.Integer(bool(condition))
    if isinstance(condition, sp.And):
        return sp.Mul(*map(_indicator, condition.args))
    if isinstance(condition, sp.Or):
        return 1 - sp.Mul(*(1 - _indicator(part) for part in condition.args))
    if isinstance(condition, sp.Eq | sp.Ne):
        differs = sp.Heaviside(abs(condition.lhs - condition.rhs), 0)
        return differs if isinstance(condition, sp.Ne) else 1 - differs
    return sp.Heaviside(condition.gts - condition.lts, int(isinstance(condition, sp.Ge | sp.Le)))


def _is_partial(f: sp.Expr, name: sp.Symbol) -> bool:
    """Whether it may have no value beyond the limits of its integral."""
    parts = (p for p in f.atoms(sp.Pow, sp.log) if not (p.is_Pow and p.exp.is_Integer and p.exp > 0))
    return any(p.args[0].has(name) for p in parts) and not f.has(sp.Derivative, sp.DiracDelta)


def _mean(integral: sp.Integral) -> Mean:
    factors = list(sp.Mul.make_args(integral.function))
    density = next((f for f in factors if isinstance(f, Density) and f.args[0] in integral.variables), None)
    count = len(integral.limits)
    if density is None or len(density.args) != 3 * count - 1 or any(len(limit) != 3 for limit in integral.limits):
        raise ArgumentError("an integral must be a Gaussian mean: write it as E[...]")
    factors.remove(density)
    for name, lo, hi in integral.limits:
        for inside in (sp.Heaviside(gap) for gap, end in ((name - lo, lo), (hi - name, hi)) if not end.is_infinite):
            factors = [Choice(inside, f, 0) if _is_partial(f, name) else f for f in factors] + [inside]
    names = density.args[:count]
    integrand = _converted(sp.Mul(*factors), names).xreplace(dict(zip(names, (u, v), strict=False)))
    return Mean(integrand, *(_converted(argument, ()) for argument in density.args[count:]))
