"""A gated activation under a mean. Its two inputs are independent, so the mean is a sum of products of two means."""

import sympy as sp

from symgeom.activation.gated import products, separated
from symgeom.gaussian.language import Applied, Outside, outermost
from symgeom.symbols import u, v, x

_CHANNELS = {name: sp.symbols(f"{name}1 {name}2", cls=sp.Dummy, real=True) for name in (u, v)}


def by_channel(integrand: sp.Expr) -> list[tuple[sp.Expr, sp.Expr]]:
    """Its terms, each as a function of the first inputs and one of the second, both written in u and v."""
    opened = _contracted(integrand)
    if opened.has(u, v):
        raise Outside("an activation of two inputs takes u or v alone, and they may stand nowhere else")
    channels = list(zip(_CHANNELS[u], _CHANNELS[v], strict=True))
    back = {copy: name for name, copies in _CHANNELS.items() for copy in copies}
    return [(first.xreplace(back), second.xreplace(back)) for first, second in separated(opened, channels)]


def _contracted(expr: sp.Expr) -> sp.Expr:
    """Two derivatives of one order make a scalar product: φ′(u)² is ‖∇φ(u)‖², and φ″(u)² is ‖∇²φ(u)‖²."""
    nodes = [node for node in outermost(expr, Applied) if node.is_gated]
    if not any(node.order for node in nodes):
        return expr.xreplace({node: _component(node, 0) for node in nodes})
    slots = {node: sp.Dummy() for node in nodes if node.order}
    if (polynomial := expr.xreplace(slots).as_poly(*slots.values())) is None:
        raise Outside("the derivative of an activation of two inputs is a vector, and may only be multiplied")
    total = sp.S.Zero
    for powers, factor in polynomial.terms():
        unpaired = [node for node, power in zip(slots, powers, strict=True) if power % 2]
        if len(unpaired) not in (0, 2) or len({node.order for node in unpaired}) > 1:
            raise Outside("the derivatives of an activation of two inputs must come in pairs of one order")
        squares = (_dot(node, node) ** (power // 2) for node, power in zip(slots, powers, strict=True))
        total += _contracted(factor) * sp.Mul(*squares) * (_dot(*unpaired) if unpaired else 1)
    return total


def _dot(a: Applied, b: Applied) -> sp.Expr:
    return sp.Add(*(sp.binomial(a.order, k) * _component(a, k) * _component(b, k) for k in range(a.order + 1)))


def _component(node: Applied, second: int) -> sp.Expr:
    """The derivative that is taken so many times in the second input, and otherwise in the first."""
    if node.argument not in _CHANNELS:
        raise Outside("an activation of two inputs takes u or v alone")
    orders, inputs = (node.order - second, second), _CHANNELS[node.argument]
    return sp.Add(*(sp.Mul(*map(_applied, factors, orders, inputs)) for factors in products(node.function.expr)))


def _applied(f: sp.Expr, order: int, argument: sp.Symbol) -> sp.Expr:
    if f.is_polynomial(x):
        return f.diff(x, order).xreplace({x: argument})
    return Applied(sp.Lambda(x, f), sp.Integer(order), argument)
