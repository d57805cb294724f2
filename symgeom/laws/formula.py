"""One law of one activation."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import sympy as sp

from symgeom import symbols
from symgeom.activation.cases import Case
from symgeom.activation.reading.reader import Activation, exact_number, parameter_name
from symgeom.arguments import SIGNATURES, VARIANCES, whole
from symgeom.codegen.loader import Compiled, load
from symgeom.codegen.plan import Part, Plan
from symgeom.codegen.python import python_name
from symgeom.display import latex, text
from symgeom.errors import ArgumentError, UndefinedError
from symgeom.gaussian.expansion import expansion
from symgeom.gaussian.steps import Step
from symgeom.laws import derivation, narration
from symgeom.laws.definitions import Quantity
from symgeom.numerics.precise import digits as precise
from symgeom.special import plain_numbers

MAX_DERIVATIVES = 8
MAX_SERIES_ORDER = 30
_MAX_FLOAT_SIZE = 500


class Formula:
    """An expression with its derivation, and the code that evaluates it."""

    def __init__(self, activation: Activation, quantity: Quantity, variables: tuple[sp.Symbol, ...] = ()) -> None:
        self.activation, self.quantity, self.variables = activation, quantity, variables
        self.name = "d_" * len(variables) + quantity.name
        self._derivatives: dict[sp.Symbol, Formula] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Formula, (self.activation, self.quantity, self.variables)

    @cached_property
    def solutions(self) -> list[derivation.Solution]:
        return derivation.solve(self.activation.expr, self.quantity, self.variables)

    @cached_property
    def shown(self) -> sp.Expr:
        """`expr`, with long decimals kept whole for printing."""
        return derivation.merged(self.solutions)

    @cached_property
    def expr(self) -> sp.Expr:
        """In q (or q1 and q2) and c; `definitions` gives those in the arguments."""
        return plain_numbers(self.shown)

    @property
    def definitions(self) -> dict[sp.Symbol, sp.Expr]:
        return derivation.coordinate_definitions(self.quantity.kind)

    @property
    def closed_form(self) -> bool:
        return all(part.is_closed for solution in self.solutions for part in solution.parts)

    @property
    def note(self) -> str:
        """Why the law is infinite or has no value, where it is so."""
        parts = [part for solution in self.solutions for part in solution.parts if not part.condition.has(sp.Eq)]
        return "; ".join(dict.fromkeys(part.reason for part in parts if part.reason))

    @property
    def symbol(self) -> sp.Expr:
        """The left side of the law's equation."""
        name = sp.Symbol(self.quantity.name)
        return sp.Derivative(name, *self.variables) if self.variables else name

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        return tuple(narration.steps(self.symbol, self.quantity, self.variables, self.solutions))

    @cached_property
    def plan(self) -> Plan:
        """For float64. A very long closed form is slower to derive, and to evaluate, than quadrature."""
        return self._plan(
            derivation.solve(self.activation.expr, self.quantity, self.variables, max_size=_MAX_FLOAT_SIZE)
        )

    def _plan(self, solutions: list[derivation.Solution]) -> Plan:
        parts = [
            replace(part, condition=sp.And(self.activation.assumed, s.case.condition, part.condition))
            for s in solutions
            for part in s.parts
        ]
        quantity, is_plain = self.quantity, not self.variables
        return Plan(
            self.name,
            quantity.description if is_plain else f"A derivative of {quantity.name}.",
            quantity.kind,
            tuple(parts),
            self.activation.parameters,
            quantity.tolerance if is_plain else 1e-12,
            signed=quantity.signed or not is_plain,
            symmetric=is_plain and quantity.name.endswith("kernel"),
        )

    @cached_property
    def compiled(self) -> Compiled:
        # SciPy takes as long to import as a derivation takes to run, so it waits until numbers are wanted.
        from symgeom.numerics.float64.arrays import evaluate

        return load(self.plan, evaluate, exact=False)

    @cached_property
    def _precise(self) -> Compiled:
        return load(self._plan(self.solutions), precise.evaluate, exact=True)

    def lambdify(self) -> Callable[..., Any]:
        """The float64 function on its own."""
        return self.compiled.function

    def __call__(self, /, *positional: Any, **arguments: Any) -> Any:
        """Float64 values. Arguments are keywords, and broadcast."""
        if positional:
            raise ArgumentError(f"{self.name} takes keywords only: {', '.join(SIGNATURES[self.quantity.kind])}")
        return self.compiled.evaluate(**self._python_names(arguments))

    def evalf(self, digits: int = 30, /, **arguments: Any) -> Any:
        """An mpmath number with so many right digits. Text is read as an exact decimal."""
        digits = precise.check_digits(arguments.pop("digits", digits) if not self._is_parameter("digits") else digits)
        for name, value in arguments.items():  # A parameter is the decimal that it shows, as in `bind`.
            arguments[name] = (
                str(value) if isinstance(value, float) and self._is_parameter(parameter_name(name)) else value
            )
        exact = {name: _rational(value, name, digits) for name, value in self._python_names(arguments).items()}
        return self._precise.evaluate(digits, **exact)

    def diff(self, variable: str | sp.Symbol, order: int = 1) -> "Formula":
        """In an argument or a parameter, with the other arguments fixed; or in q or c, with the other one fixed."""
        known = {name: symbols.ARGUMENTS[name] for name in SIGNATURES[self.quantity.kind]}
        known |= {parameter.name: parameter for parameter in self.activation.parameters}
        symbol = known.get(parameter_name(str(variable)))
        if symbol is None:
            raise ArgumentError(f"{self.name} has no argument {str(variable)!r}; it has {', '.join(known)}")
        order = whole(order, "the order of a derivative", 1, MAX_DERIVATIVES - len(self.variables))
        once = self._derivatives.setdefault(symbol, Formula(self.activation, self.quantity, (*self.variables, symbol)))
        return once if order == 1 else once.diff(symbol, order - 1)

    def series(self, variable: str | sp.Symbol = "q", point: Any = 0, order: int = 5) -> sp.Expr:
        """An asymptotic expansion, with no claim of convergence: in a variance about 0 or ∞, or in c about 0."""
        names = [name for name in SIGNATURES[self.quantity.kind] if name in (*VARIANCES, "c")]
        if str(variable) not in names:
            raise ArgumentError(f"{self.name} expands in {' or '.join(names)}, not in {variable}")
        order = whole(order, "the order of a series", 0, MAX_SERIES_ORDER)
        point = sp.oo if str(point).lower() in ("oo", "inf", "∞") else exact_number(point, "the point")

        def expanded(parts: tuple[Part, ...], case: Case) -> tuple[Part, ...]:
            *guards, part = parts
            if point == sp.oo and any(not guard.condition.has(sp.Eq) for guard in guards):
                raise UndefinedError(f"{self.name} has no expansion at large variance: {guards[-1].reason}")
            if not part.integrals:
                return (part,)
            return (
                replace(part, expr=expansion(part.integrals[0], case, symbols.ARGUMENTS[str(variable)], point, order)),
            )

        solutions = derivation.solve(self.activation.expr, self.quantity, self.variables, expanded)
        return plain_numbers(derivation.merged(solutions))

    def latex(self) -> str:
        """The equation for math mode, broken into lines where it is long."""
        return latex.fragment(self.symbol, self.shown)

    def _repr_latex_(self) -> str:
        return f"$\\displaystyle {self.latex()}$"

    def __repr__(self) -> str:
        remark = self.note or ("" if self.closed_form else "no closed form")
        return text.equation(self.symbol, self.shown) + (f"\n    ({remark})" if remark else "")

    def _is_parameter(self, name: str) -> bool:
        return any(parameter.name == name for parameter in self.activation.parameters)

    def _python_names(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if symbols.q in self.variables and {"q", "distance"} <= arguments.keys():
            raise ArgumentError(
                "this derivative in q is at fixed c, not at fixed distance: give c, or vary the activity"
            )
        if not self.activation.parameters:
            return arguments
        names = {name: parameter_name(name) for name in arguments}
        return {python_name(names[n]) if self._is_parameter(names[n]) else n: value for n, value in arguments.items()}


def _rational(value: Any, name: str, digits: int) -> Any:
    """Constants such as `sqrt(2)` and `pi/4` are taken far beyond the digits asked for."""
    try:
        return (
            value if value is None else precise.fraction(value if not isinstance(value, sp.Basic) else str(value), name)
        )
    except ArgumentError:
        if not isinstance(value, str | sp.Basic):
            raise
    return str(exact_number(value, name).evalf(3 * digits + 50))
