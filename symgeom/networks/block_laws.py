"""The laws of a block, as Formulas of its input's activity, and overlap or distance."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache

import sympy as sp

from symgeom import symbols
from symgeom.activation.reading.reader import parameter_name
from symgeom.codegen.plan import Part, Plan
from symgeom.codegen.python import python_name
from symgeom.display.blocks import Heading, Paragraph
from symgeom.display.document import Displayed, Document
from symgeom.display.notation import Notation, NotationChoice
from symgeom.errors import ArgumentError
from symgeom.laws import documents
from symgeom.laws.definitions import Definition
from symgeom.laws.derivation import Solution
from symgeom.laws.exports import code
from symgeom.laws.formula import Formula
from symgeom.laws.laws import Laws
from symgeom.laws.texts import law_name
from symgeom.networks import parts
from symgeom.networks.maps.compose import reads_means
from symgeom.networks.moments import Arithmetic, Moments, Value, is_nil

NAMES = ("chi0", "chi1", "chi2", "psi", "xi")
# Each activation holds all that came before it two or three times, so the formulas grow geometrically.
MAX_ACTIVATIONS = 4
MAX_PARTS = 200


class BlockLaw(Formula):
    """A Formula that checks the names of its block, and may be given also those on which it does not depend."""

    def __init__(self, definition: Definition, names: tuple[sp.Symbol, ...] = ()) -> None:
        super().__init__(definition)
        # The functions of one module share their parameters, so each has them all.
        self._names, self._shared = names, tuple(name for name in names if name.name not in symbols.ARGUMENTS)

    def __reduce__(self) -> tuple[type["BlockLaw"], tuple[object, ...]]:
        return BlockLaw, (self.definition, self._names)

    def _plan(self, solutions: list[Solution]) -> Plan:
        """The formulas take the sign of a variance for granted, so a call is checked against it first."""
        plan = super()._plan(solutions)
        checks = [
            Part(sp.Lt(name, 0, evaluate=False), sp.nan, reason=f"{name} must not be negative", is_refused=True)
            for name in self.definition.parameters
            if name.is_nonnegative
        ]
        return replace(plan, parts=(*checks, *plan.parts), parameters=self._shared or plan.parameters)

    def _margins(self) -> dict[sp.Expr, str]:
        return {}  # Its variances and correlations are those of a network.

    def _python_names(self, arguments: dict[str, Value]) -> dict[str, Value]:
        unused = {name.name for name in self._names} - {*self.parameters, *self.plan.needs}
        given = super()._python_names({n: value for n, value in arguments.items() if parameter_name(n) not in unused})
        return {python_name(name.name): 1 for name in self._shared if name.name in unused} | given


class BlockLaws(Displayed):
    """χ0, χ1, χ2, ψ and ξ of a block, for inputs whose mean over the neurons is 0. Each is derived on first use.

    χ1 and χ2 are the first two derivatives of the outputs' product in the inputs', where those are equal. They belong
    to a curve, which keeps one dropout mask; ψ and ξ belong to two inputs, which get a mask each.
    """

    def __init__(self, block: parts.Part) -> None:
        parts.check_arrangement(block, depth=1)
        if block.size > MAX_PARTS or sum(isinstance(part, parts.Unit) for part in block.walk()) > MAX_ACTIVATIONS:
            raise ArgumentError(
                f"laws are written out for at most {MAX_ACTIVATIONS} activations and {MAX_PARTS} parts: "
                "take those of one block, or use propagate for numbers"
            )
        self.block, self.parameters = block, block.parameters
        self._names = _by_name(block)
        self._reads_means = reads_means(block)

    @cached_property
    def chi0(self) -> Formula:
        """The activity of the output."""
        return self._named("chi0", self._after(lambda laws, now: {}).activity)

    @cached_property
    def chi1(self) -> Formula:
        """The gain of the metric."""
        return self._named("chi1", self._after(_slope, slope=sp.S.One).slope)

    @cached_property
    def chi2(self) -> Formula:
        """The curvature that the block creates."""
        return self._named("chi2", self._after(_slope_and_bend, slope=sp.S.One).bend)

    @cached_property
    def psi(self) -> Formula:
        """The overlap of two outputs."""
        found = self._after(_product, product=symbols.activity * symbols.overlap)
        return self._named("psi", found.product / found.activity)

    @cached_property
    def xi(self) -> Formula:
        """The distance between two outputs."""
        return self._named("xi", self._after(_distance, distance=symbols.distance).distance)

    def _after(self, follow: Callable[[Laws, Moments], dict[str, Value]], **start: Value) -> Moments:
        def unit(part: parts.Unit, now: Moments) -> Moments:
            mean = _at(part.laws.formula("E[phi(u)]"), now) if self._reads_means else 0
            return Moments(_at(part.laws.chi0, now), mean, **follow(part.laws, now))

        arithmetic = Arithmetic(self._setting, unit, lambda value: value**sp.S.Half)
        return arithmetic.after(self.block, Moments(symbols.activity, **start))

    def _setting(self, setting: sp.Expr) -> sp.Expr:
        return setting.xreplace({name: self._names[name.name] for name in setting.free_symbols})

    def _named(self, name: str, value: Value) -> Formula:
        formula = value if isinstance(value, Formula) else Formula(Definition.of(sp.sympify(value)))
        definition = formula.named(name, getattr(type(self), name).__doc__).definition
        rates = {self._setting(part.rate) for part in self.block.walk() if isinstance(part, parts.Dropout)}
        ranges = [rate < 1 for rate in rates if rate.free_symbols <= definition.expr.free_symbols]
        signed = {
            self._names[name.name] for name in sp.Tuple(*self.block.settings()).free_symbols if name.is_nonnegative
        }
        ranges += [name >= 0 for name in signed & definition.expr.free_symbols]  # It may be a parameter of φ too.
        return BlockLaw(replace(definition, assumed=sp.And(definition.assumed, *ranges)), tuple(self._names.values()))

    def __iter__(self) -> Iterator[Formula]:
        return (getattr(self, name) for name in NAMES)

    def __getitem__(self, name: str) -> Formula:
        if (key := law_name(str(name))) not in NAMES:
            raise ArgumentError(f"unknown quantity {name!r}; the laws of a block are {', '.join(NAMES)}")
        return getattr(self, key)

    def code(self, target: str = "numpy") -> str:
        """A stand-alone module with the five functions, for numpy, jax, torch or mpmath.

        >>> "def psi(" in sg.Residual(sg.Dense(2), "relu", sg.Dense("w")).laws.code("numpy")
        True
        """
        return code(list(self), repr(self.block), target)

    def latex(self, steps: bool = False, fragment: bool = False, notation: NotationChoice = "amari") -> str:  # type: ignore[override]
        """A whole LaTeX document, or its body; with `steps`, an appendix. The arguments are those of `Laws.latex`.

        >>> "Stein" in sg.Serial(sg.Dense(2), "relu").laws.latex(steps=True)
        True
        """
        return self.document(steps, notation).latex(fragment)

    def markdown(self, steps: bool = False, notation: NotationChoice = "amari") -> str:
        return self.document(steps, notation).markdown()

    def __repr__(self) -> str:
        return f"<Laws of {self.block!r}>"

    def document(self, steps: bool = False, notation: NotationChoice = "amari") -> Document:
        title = "Mean-field laws of a block"
        if steps:
            activation = next((formula.activation for formula in self if formula.activation), None)
            page = documents.of_formulas(activation, list(self), steps, notation)
            page.blocks[:1] = Heading(1, (title,)), Paragraph((f"The block is {self.block!r}.",))
            return page
        page = Document(notation=Notation.of(notation))
        page.heading(1, title)
        page.say(
            *(f"The block is {self.block!r}. Two inputs of activity ", symbols.activity, " have overlap "),
            *(symbols.overlap, " and distance ", symbols.distance, ". The indices of a mean E are the variances of "),
            *("the centred Gaussians ", symbols.u, " and ", symbols.v, " and, last, their correlation."),
        )
        for formula in self:
            page.heading(2, formula.definition.description.rstrip("."))
            page.equation(formula.symbol, formula.shown)
            if formula.note:
                page.say(f"Where it is not finite, {formula.note}.")
        return page


@lru_cache(maxsize=32)
def laws_of(block: parts.Part) -> BlockLaws:
    return BlockLaws(block)


def _by_name(block: parts.Part) -> dict[str, sp.Symbol]:
    """One symbol for each name. If it stands in places of different ranges, it has the widest."""
    return {
        s.name: s
        for s in sorted(block.parameter_symbols(), key=lambda s: (s.name, not s.is_positive, not s.is_nonnegative))
    }


def _at(law: Formula, now: Moments, **values: Value) -> Formula:
    """A name keeps the left side of its equation, which nobody will see, from growing with the block."""
    return law.subs(q=now.activity, **values).named("term")


def _slope(laws: Laws, now: Moments) -> dict[str, Value]:
    return {"slope": 0 if is_nil(now.slope) else _at(laws.chi1, now, weight_var=1) * now.slope}


def _slope_and_bend(laws: Laws, now: Moments) -> dict[str, Value]:
    if is_nil(now.slope):
        return {}
    gain, bend = (_at(law, now, weight_var=1) for law in (laws.chi1, laws.chi2))
    return {"slope": gain * now.slope, "bend": bend * now.slope**2 + (0 if is_nil(now.bend) else gain * now.bend)}


def _product(laws: Laws, now: Moments) -> dict[str, Value]:
    return {"product": _at(laws.kernel, now, c=now.product / now.activity)}


def _distance(laws: Laws, now: Moments) -> dict[str, Value]:
    return {"distance": _at(laws.xi, now, c=1 - now.distance / (2 * now.activity))}
