"""The integrands to which the rules apply: in each variable, a power times a shape."""

from dataclasses import dataclass, replace

import sympy as sp

from symgeom.gaussian.steps import PhiPrime
from symgeom.gaussian.terms import Gate, Shape
from symgeom.symbols import x


@dataclass(frozen=True)
class Monomial:
    powers: tuple[int, ...]
    shapes: tuple[Shape, ...]

    @property
    def gates(self) -> list[Gate]:
        return [gate for shape in self.shapes for gate in shape.gates]

    @property
    def orders(self) -> tuple[int, ...]:
        return tuple(gate.order for gate in self.gates)

    @property
    def is_basic(self) -> bool:
        """Whether no rule is left that would lower a power, or the order of a delta."""
        return not any(self.powers) and max(self.orders, default=0) <= 1

    def at(self, powers: tuple[int, ...], orders: tuple[int, ...]) -> "Monomial":
        """With other powers, and its gates differentiated so often."""
        order = iter(orders)
        shapes = (replace(s, gates=tuple(replace(gate, order=next(order)) for gate in s.gates)) for s in self.shapes)
        return Monomial(powers, tuple(shapes))

    def exchanged(self) -> "Monomial":
        return Monomial(self.powers[::-1], self.shapes[::-1])

    def reflected(self) -> tuple[sp.Expr, "Monomial"]:
        """At −u and −v, as in `plain`."""
        shapes = [
            Shape((s.exponent[0], -s.exponent[1], s.exponent[2]), tuple(replace(g, slope=-g.slope) for g in s.gates))
            for s in self.shapes
        ]
        factor, image = Monomial(self.powers, tuple(shapes)).plain()
        return factor * (-1) ** sum(self.powers), image

    def plain(self) -> tuple[sp.Expr, "Monomial"]:
        """A constant factor, and the one way to write the rest, so that equal integrands compare equal."""
        factors, powers, shapes = zip(*map(_plain, self.powers, self.shapes), strict=True)
        return sp.Mul(*factors), Monomial(powers, shapes)

    def integrands(self) -> tuple[sp.Expr, ...]:
        return tuple(
            x**power * replace(shape, gates=()).as_expr() * sp.Mul(*map(written, shape.gates))
            for power, shape in zip(self.powers, self.shapes, strict=True)
        )


def written(gate: Gate) -> sp.Expr:
    if gate.order and gate.noise != 0:
        return PhiPrime((gate.slope * x + gate.offset) / sp.sqrt(gate.noise)) / sp.sqrt(gate.noise)
    return gate.as_expr()


def _plain(power: int, shape: Shape) -> tuple[sp.Expr, int, Shape]:
    factor, gates = sp.exp(shape.exponent[0]), []
    for gate in shape.gates:
        if gate.order and gate.slope.could_extract_minus_sign():  # δ and Φ′ are even.
            factor, gate = factor * (-1) ** (gate.order - 1), replace(gate, slope=-gate.slope, offset=-gate.offset)
        gates.append(gate)
    gates.sort(key=lambda gate: (gate.order, sp.default_sort_key(sp.Tuple(gate.noise, gate.slope, gate.offset))))
    shape = Shape((sp.S.Zero, *shape.exponent[1:]), tuple(gates))
    delta = next((gate for gate in gates if gate.order == 1 and gate.noise == 0), None)
    if delta is None:
        return factor, power, shape
    # f(x)·δ(x − k) = f(k)·δ(x − k).
    [others] = Monomial((power,), (replace(shape, gates=tuple(g for g in gates if g is not delta)),)).integrands()
    return factor * others.xreplace({x: -delta.offset / delta.slope}), 0, Shape(gates=(delta,))
