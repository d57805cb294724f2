"""An expression in Gaussian means, with all that can be done with it."""

import keyword
import numbers
import operator
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, update_wrapper
from typing import TYPE_CHECKING, TypeVar

import sympy as sp

from symgeom.activation.reading.reader import Activation, exact_number, parameter_name
from symgeom.activation.reading.spelling import refuse_repeats
from symgeom.arguments import MAX_DERIVATIVES, Kind, whole, without_fixed
from symgeom.codegen.loader import Compiled, load
from symgeom.codegen.plan import Plan
from symgeom.codegen.python import python_name
from symgeom.display import equations, text
from symgeom.display.document import Document
from symgeom.display.naming import Namer
from symgeom.display.notation import AMARI, Notation, NotationChoice
from symgeom.errors import ArgumentError
from symgeom.gaussian.decimals import for_decimals, has_decimals
from symgeom.gaussian.language import Rate, substituted
from symgeom.gaussian.shorten import shortened
from symgeom.gaussian.steps import Step
from symgeom.laws import derivation, documents, narration, ranges
from symgeom.laws.definitions import Definition, coordinate_definitions, joined, with_values
from symgeom.laws.operands import Number, definition_of, rational
from symgeom.laws.plans import MAX_FLOAT_SIZE, plan_of, with_margins
from symgeom.laws.series import series_of
from symgeom.laws.zeros import vanishes
from symgeom.numerics.precise import digits as precise
from symgeom.special import plain_numbers
from symgeom.symbols import ARGUMENTS, q

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from symgeom.numerics.float64.floats import Array

MAX_SERIES_ORDER = 30
# Enough to round to the nearest float64.
_FLOAT_DIGITS = 17
T = TypeVar("T")


def _operator(operation: Callable[[sp.Expr, sp.Expr], sp.Expr]) -> Callable[["Formula", "Formula | Number"], "Formula"]:
    def apply(self: "Formula", other: "Formula | Number") -> "Formula":
        if not isinstance(other, Formula | numbers.Real | sp.Expr):
            return NotImplemented
        return Formula(joined(operation, self.definition, _definition(other)))

    return apply


class Formula:
    """An expression in Gaussian means, with its derivation and the code that evaluates it.

    The laws are Formulas, and `Laws.formula` and `expect` make others. So does arithmetic on Formulas and numbers.

    >>> laws = sg.derive("erf")
    >>> print((laws.chi2 / laws.chi1**2)(weight_var=1, q=0.5).round(12))
    0.906899682117
    """

    # NumPy and SymPy then leave their arithmetic with a Formula to us.
    __array_ufunc__ = None
    _op_priority = 100.0

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self._derivatives: dict[sp.Symbol, Formula] = {}

    def __reduce__(self) -> tuple[type["Formula"], tuple[object, ...]]:
        return Formula, (self.definition,)

    __add__, __radd__ = _operator(operator.add), _operator(lambda a, b: b + a)
    __sub__, __rsub__ = _operator(operator.sub), _operator(lambda a, b: b - a)
    __mul__, __rmul__ = _operator(operator.mul), _operator(lambda a, b: b * a)
    __truediv__, __rtruediv__ = _operator(operator.truediv), _operator(lambda a, b: b / a)
    __pow__, __rpow__ = _operator(operator.pow), _operator(lambda a, b: b**a)

    def __neg__(self) -> "Formula":
        return Formula(joined(operator.neg, self.definition))

    def __abs__(self) -> "Formula":
        return Formula(joined(sp.Abs, self.definition))

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def kind(self) -> Kind:
        return self.definition.kind

    @property
    def activation(self) -> Activation | None:
        return self.definition.activation

    @property
    def symbol(self) -> sp.Expr:
        """The left side of its equation."""
        return self.definition.symbol

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        """The names that it takes beside the arguments."""
        return tuple(symbol.name for symbol in self.definition.parameters)

    @cached_property
    def solutions(self) -> list[derivation.Solution]:
        return derivation.solve(self.definition)

    @cached_property
    def shown(self) -> sp.Expr:
        """`expr`, with long decimals kept whole for printing."""
        short = shortened(derivation.merged(self.solutions))
        return for_decimals(short) if has_decimals(self.definition.expr) else short

    @cached_property
    def expr(self) -> sp.Expr:
        """In q (or q1 and q2) and c; `definitions` gives those in the arguments."""
        return plain_numbers(self.shown)

    @property
    def definitions(self) -> dict[sp.Symbol, sp.Expr]:
        return coordinate_definitions(self.kind)

    @property
    def closed_form(self) -> bool:
        """Whether no integral remains in `expr`."""
        return all(part.is_closed for solution in self.solutions for part in solution.parts)

    @property
    def note(self) -> str:
        """Why it is infinite or has no value, where it is so."""
        parts = [part for solution in self.solutions for part in solution.parts if not part.condition.has(sp.Eq)]
        return "; ".join(dict.fromkeys(part.reason for part in parts if part.reason))

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        """Its derivation: equations with a `rule`, an `lhs` and an `rhs`, the last of which is `expr`.

        >>> [str(step.rule) for step in sg.derive("gelu").chi0.steps][1:3]
        ["Stein's lemma", "Stein's lemma with a weight"]
        """
        return narration.steps([self])

    @cached_property
    def plan(self) -> Plan:
        """For float64."""
        return self._plan(derivation.solve(self.definition, max_size=MAX_FLOAT_SIZE))

    def _plan(self, solutions: list[derivation.Solution]) -> Plan:
        return with_margins(plan_of(self.definition, solutions), self.definition, self._margins())

    def _margins(self) -> dict[sp.Expr, str]:
        return ranges.margins(self.definition.expr)

    @cached_property
    def compiled(self) -> Compiled:
        # SciPy takes as long to import as a derivation takes to run, so it waits until numbers are wanted.
        from symgeom.numerics.float64.arrays import evaluate

        return load(self.plan, evaluate, exact=False, rescue=self._rescued if self.plan.can_cancel else None)

    def _rescued(self, at: Mapping[str, float]) -> float:
        """Where its terms cancel, float64 needs more digits of them than it has."""
        return float(self._in_digits(_FLOAT_DIGITS, at))

    @cached_property
    def _precise(self) -> Compiled:
        return load(self._plan(self.solutions), precise.evaluate, exact=True)

    def lambdify(self) -> Callable[..., "Array"]:
        """The float64 function on its own. It takes the same keywords, and can be pickled.

        >>> float(sg.derive("relu").chi0.lambdify()(q=3))
        1.5
        """
        return _Lambdified(self)

    def __call__(self, /, *positional: object, **arguments: "ArrayLike") -> "Array":
        """Float64 values. The arguments and parameters are keywords, and broadcast.

        >>> sg.derive("relu").kernel(q=2, c=[1, -1])
        array([1., 0.])
        """
        if positional:
            raise ArgumentError(f"{self.name} takes keywords only: {', '.join((*self.kind.value, *self.parameters))}")
        return self.compiled.evaluate(**self._python_names(arguments))

    def evalf(self, digits: int = 30, /, **arguments: Number) -> precise.Digits:
        """An mpmath number with so many right digits. Text is an exact decimal; a float is the number that it holds.

        >>> print(sg.derive("tanh").chi0.evalf(25, q="0.1"))
        0.08421392842110724163192939
        """
        digits = precise.check_digits(digits if "digits" in self.parameters else arguments.pop("digits", digits))
        for name, value in arguments.items():  # A parameter is the decimal that it shows, as in `bind`.
            is_decimal = isinstance(value, float) and parameter_name(name) in self.parameters
            arguments[name] = rational(str(value) if is_decimal else value, name, digits)
        return self._in_digits(digits, self._python_names(arguments))

    def _in_digits(self, digits: int, arguments: Mapping[str, Number]) -> precise.Digits:
        try:
            return self._precise.evaluate(digits, **arguments)
        except precise.Unresolved as unresolved:
            names = ARGUMENTS | {python_name(symbol.name): symbol for symbol in self.definition.parameters}
            values = {names[name]: sp.Rational(value) for name, value in unresolved.at.items() if name in names}
            if not vanishes(self.definition, values):
                raise
        return precise.Digits.of(0, digits)

    def diff(self, variable: str | sp.Symbol, order: int = 1) -> "Formula":
        """The derivative of this order in an argument or a parameter, with the other arguments fixed; or in q or c,
        with the other one fixed.

        >>> sg.derive("relu").psi.diff("c")
        ∂ψ/∂c = arccos(−c)/π
        """
        symbol = self._variable(variable)
        order = whole(order, "the order of a derivative", 1, MAX_DERIVATIVES - _order(self.definition.expr))
        if symbol not in self._derivatives:
            self._derivatives[symbol] = Formula(self.definition.derivative(symbol))
        return self._derivatives[symbol] if order == 1 else self._derivatives[symbol].diff(symbol, order - 1)

    def subs(self, /, **values: "Formula | Number") -> "Formula":
        """With numbers, SymPy expressions or other Formulas for q, q1, q2, c or another symbol of `expr`, all at once.

        >>> laws = sg.derive("relu")
        >>> laws.chi0.subs(q=3 * laws.chi0).expr
        3*q/4
        """
        definition = self.definition
        if self.kind is Kind.TWO_POINTS and "q" in values:
            definition = definition.at_equal_variances()
        known = {symbol.name: symbol for symbol in definition.expr.free_symbols - set(definition.parameters)}
        if unknown := [name for name in values if name not in known]:
            raise ArgumentError(
                f"it holds no {unknown[0]}, only {', '.join(sorted(known)) or 'constants'}; give the rest in the call"
            )
        given = {known[name]: _definition(value) for name, value in values.items()}
        ranges.margins(substituted(definition.expr, {s: d.expr for s, d in given.items() if d.expr.is_number}))
        return Formula(with_values(definition, given))

    def named(self, name: str, description: str = "") -> "Formula":
        """The same formula under this name, which is then the left side of its equation.

        >>> (2 * sg.derive("relu").chi0).named("twice")
        twice = q
        """
        if not (isinstance(name, str) and name.isascii() and name.isidentifier()) or keyword.iskeyword(name):
            raise ArgumentError(
                f"{name!r} cannot be a name: use letters, digits and underscores, and no Python keyword"
            )
        return Formula(replace(self.definition, name=name, symbol=sp.Symbol(name), description=description))

    def series(self, variable: str | sp.Symbol = "q", point: Number = 0, order: int = 5) -> sp.Expr:
        """An asymptotic expansion, with no claim of convergence: in a variance, in c or in a parameter, about any
        point of its range: 0, ±1 and `sympy.oo` too. Its error is of the power `order`.

        >>> sg.derive("tanh").chi0.series("q", 0, 4)
        q - 2*q**2 + 17*q**3/3 + O(q**4)
        """
        point = sp.oo if str(point).lower() in ("oo", "inf", "∞") else exact_number(point, "the point")
        order = whole(order, "the order of a series", 0, MAX_SERIES_ORDER)
        return series_of(self.definition, self._variable(variable), point, order)

    def code(self, target: str = "numpy", name: str | None = None) -> str:
        """A stand-alone module with this one function, for numpy, jax, torch or mpmath.

        >>> "def gain(" in sg.derive("relu").chi1.code("numpy", name="gain")
        True
        """
        from symgeom.laws.exports import code  # It needs SciPy, which is slow to import.

        title = text.inline(self.activation.shown if self.activation else self.symbol)
        return code([self if name is None else self.named(name, self.plan.description)], title, target)

    def latex(self, steps: bool = False, notation: NotationChoice = "amari") -> str:
        r"""The equation for math mode, broken into lines where it is long; or, with `steps`, its derivation as a
        fragment for the body of a document. `notation` is as in `Laws.latex`.

        >>> print(sg.derive("relu").chi1.latex(notation="poole"))
        \chi_{1} = \frac{\sigma_w^{2}}{2}
        """
        if steps:
            return self.document(steps, notation).latex(fragment=True)
        return equations.in_math_mode(self._equation(chosen := Notation.of(notation)), chosen)

    def document(self, steps: bool = False, notation: NotationChoice = "amari") -> Document:
        """A page with this formula, or with its derivation. It prints as text, and Jupyter shows it.

        >>> "Stein's lemma" in sg.derive("gelu").chi0.document(steps=True).markdown()
        True
        """
        return documents.of_formulas(self.activation, [self], steps, notation)

    def _equation(self, notation: Notation) -> equations.Chain:
        """The constants of an activation have the same names in all its formulas."""
        phi = self.activation.shown if self.activation else sp.S.Zero
        namer = Namer(sp.Tuple(self.symbol, self.shown, phi).atoms(sp.Symbol), notation)
        namer.reserve(phi)
        return equations.Chain.of((self.symbol, self.shown), namer)

    def _repr_latex_(self) -> str:
        return f"$\\displaystyle {self.latex()}$"

    def __repr__(self) -> str:
        remark = self.note or ("" if self.closed_form else "no closed form")
        return equations.in_text(self._equation(AMARI)) + (f"\n    ({remark})" if remark else "")

    def _variable(self, name: str | sp.Symbol) -> sp.Symbol:
        known = {name: ARGUMENTS[name] for name in self.kind.value if name not in self.definition.fixed}
        known |= {s.name: s for s in (*self.definition.expr.free_symbols, *self.definition.parameters)}
        if (symbol := known.get(parameter_name(str(name)))) is None:
            raise ArgumentError(f"{self.name} has no argument {str(name)!r}; it has {', '.join(known)}")
        return symbol

    def _python_names(self, arguments: dict[str, T]) -> dict[str, T]:
        if "distance" in arguments and "q" in arguments and self._varies_q:
            raise ArgumentError(
                "this derivative in q is at fixed c, not at fixed distance: give c, or vary the activity"
            )
        if self.definition.replaced and self.plan.fixed:
            arguments = without_fixed(self.plan.fixed, **arguments)
        if not self.parameters:
            return arguments
        names = {name: parameter_name(name) for name in arguments}
        if len(set(names.values())) < len(names):
            refuse_repeats(names)
        return {python_name(names[n]) if names[n] in self.parameters else n: value for n, value in arguments.items()}

    @cached_property
    def _varies_q(self) -> bool:
        return any(rate.variable == q for rate in self.definition.expr.atoms(Rate))


class _Lambdified:
    """Generated code has no module from which it could be unpickled, so its formula travels in its place."""

    def __init__(self, formula: Formula) -> None:
        self._formula, self._function = formula, formula.compiled.function
        update_wrapper(self, self._function)

    def __call__(self, /, **arguments: "ArrayLike") -> "Array":
        return self._function(**arguments)

    def __reduce__(self) -> tuple[type["_Lambdified"], tuple[Formula]]:
        return _Lambdified, (self._formula,)


def _order(expr: sp.Basic) -> int:
    """How deeply its derivatives are nested."""
    return isinstance(expr, Rate) + max(map(_order, expr.args), default=0) if expr.has(Rate) else 0


def _definition(value: Formula | Number) -> Definition:
    return value.definition if isinstance(value, Formula) else definition_of(value)
