"""The laws of one activation, and any other mean of it."""

import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from typing import TYPE_CHECKING

import sympy as sp

from symgeom.activation.cases import NeedsValues, explore
from symgeom.activation.distribution import Unbounded
from symgeom.activation.gated import products
from symgeom.activation.reading.reader import Activation, read
from symgeom.display.document import Document
from symgeom.display.notation import NotationChoice
from symgeom.errors import ArgumentError, ReadingError
from symgeom.gaussian.integrands import pieces_of
from symgeom.gaussian.language import PHI, Applied, Mean
from symgeom.gaussian.reduction import Reduction
from symgeom.gaussian.steps import Step
from symgeom.laws import documents, hermite, narration
from symgeom.laws.definitions import Definition
from symgeom.laws.formula import Formula
from symgeom.laws.operands import Number
from symgeom.laws.texts import LAWS, law, law_name, read_assumption, read_formula, read_integrand
from symgeom.special import plain_numbers
from symgeom.symbols import c, q, q1, q2, u, v, x, x1, x2

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from symgeom.numerics.float64.floats import Array


def _named_law(name: str) -> "cached_property[Formula]":
    return cached_property(lambda laws: laws[name])


class Laws:
    """χ0, χ1, χ2, ψ, ξ and the two kernels of an activation, as Formulas. Each is derived on first use.

    >>> sg.derive("relu").chi0
    χ0 = q/2
    """

    chi0, chi1, chi2, psi, xi = map(_named_law, ("chi0", "chi1", "chi2", "psi", "xi"))
    kernel, derivative_kernel = map(_named_law, ("kernel", "derivative_kernel"))

    def __init__(self, activation: Activation) -> None:
        self.activation = activation
        functions = (
            [f for term in products(activation.expr) for f in term] if activation.is_gated else [activation.expr]
        )
        with suppress(NeedsValues):  # Binding the parameters will mend that.
            explore(sp.Tuple(*functions), lambda fs, case: [pieces_of(f, case, False) for f in fs], activation.assumed)
        self._law = cache(lambda name: Formula(law(name).for_activation(activation)))

    def __reduce__(self) -> tuple[type["Laws"], tuple[Activation]]:
        return Laws, (self.activation,)

    @property
    def phi(self) -> sp.Expr:
        """The activation as it was read, in `symbols.x`; or in `symbols.x1` and `x2`."""
        return plain_numbers(self.activation.shown)

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.activation.parameters)

    def __iter__(self) -> Iterator[Formula]:
        return map(self._law, LAWS)

    def __getitem__(self, name: str) -> Formula:
        if (key := law_name(str(name))) is None:
            raise ArgumentError(f"unknown quantity {name!r}; the laws are {', '.join(LAWS)}")
        return self._law(key)

    def formula(self, text: str) -> Formula:
        """The Formula that the text spells, in E[f], Var[f], Cov[f, g] and the laws' names. Inside a mean, `phi` is the
        activation, primes are its derivatives, and u and v are the pre-activations.

        >>> sg.derive("relu").formula("3*E[phi'(u)^4]/E[phi'(u)^2]^2 - 1").expr
        5
        """
        definition = read_formula(text, self.parameters)
        if definition.name in LAWS:
            return self._law(definition.name)
        return _formula(definition.for_activation(self.activation))

    def hermite(self, n: int) -> Formula:
        """The Formula of E[φ(u)·Heₙ(u/√q)]/√n!, for n up to 64. The squares of these add up to χ0.

        >>> sg.derive("relu").hermite(1).expr
        sqrt(q)/2
        """
        with suppress(Unbounded):  # A root has no n-th derivative for Stein's lemma.
            return _formula(hermite.definition(self.activation, n, self.chi0.closed_form))
        return _formula(hermite.definition(self.activation, n, False))

    def hermite_coefficients(self, count: int, /, q: "ArrayLike" = 1.0, **parameters: Number) -> "Array":
        """The first `count` Hermite coefficients, from n = 0, along the last axis. Each is right to 1e-12 of √χ0.

        >>> sg.derive("x^2").hermite_coefficients(3, q=1).round(12)
        array([1.        , 0.        , 1.41421356])
        """
        return hermite.coefficients(bound(self.bind(parameters)).activation, count, q)

    def bind(self, values: Mapping[str | sp.Symbol, Number] | None = None, /, **more: Number) -> "Laws":
        """The laws with some parameters fixed. Floats and text are read as the decimals that they show.

        >>> sg.derive("max(x, a*x)").bind({"a": 0.5}).chi0
        χ0 = 5q/8
        """
        if not isinstance(values, Mapping | None):
            raise ArgumentError('bind takes a mapping, such as {"a": 0.2}')
        return _laws(self.activation.bind({**(values or {}), **more}))

    def code(self, target: str = "numpy") -> str:
        """A stand-alone module with the seven functions, for numpy, jax, torch or mpmath.

        >>> "def kernel(" in sg.derive("relu").code("numpy")
        True
        """
        from symgeom.laws.exports import code  # It needs SciPy, which is slow to import.

        return code(list(self), documents.title(self.activation), target)

    @property
    def steps(self) -> tuple[Step, ...]:
        """The steps of the appendix, in which the kernel is derived once and the other laws refer to it."""
        return narration.steps(list(self))

    def latex(self, steps: bool = False, fragment: bool = False, notation: NotationChoice = "amari") -> str:
        r"""A whole LaTeX document, or with `fragment` its body; with `steps`, an appendix that derives the laws.

        `notation` is "amari", "poole", or a mapping from our names to LaTeX.

        >>> r"\chi_{0} &= \frac{\tau}{2}" in sg.derive("relu").latex(notation={"q": r"\tau"})
        True
        """
        return self.document(steps, notation=notation).latex(fragment)

    def markdown(self, steps: bool = False, notation: NotationChoice = "amari") -> str:
        """The same page as `latex` gives, for GitHub.

        >>> sg.derive("relu").markdown().splitlines()[0]
        '# Mean-field laws of relu'
        """
        return self.document(steps, notation=notation).markdown()

    def document(self, steps: bool = False, only: Sequence[str] = (), notation: NotationChoice = "amari") -> Document:
        """The page itself, which prints as text and which Jupyter shows. `only` names its laws, or spells formulas.

        >>> print(sg.derive("relu").document(steps=True, only=["chi1"]).text().splitlines()[-1].strip())
        (5) χ1 = σ²/2   [(4)]
        """
        formulas = list(dict.fromkeys(map(self.formula, only))) or list(self)
        return documents.of_formulas(self.activation, formulas, steps, notation)

    def _repr_markdown_(self) -> str:
        return self.document().markdown(fenced=False)

    def __str__(self) -> str:
        return self.document().text()

    def __repr__(self) -> str:
        return f"<Laws of {documents.title(self.activation)}>"


@lru_cache(maxsize=32)
def _laws(activation: Activation) -> Laws:
    return Laws(activation)


@lru_cache(maxsize=256)
def _formula(definition: Definition) -> Formula:
    """What is outside the language is refused now, and not at the first use."""
    with suppress(NeedsValues):
        explore(definition.expr, lambda expr, case: Reduction(case)(expr, None), definition.assumed)
    return Formula(definition)


def derive(phi: object, assume: str | None = None) -> Laws:
    """The laws of φ: a catalogue name, a typed formula, a SymPy expression, or a function or module of a framework.

    `assume` gives inequalities in the parameters. Only those cases are derived, and a call outside them is an error.

    >>> sg.derive("max(x, a*x)", assume="0 < a < 1").chi0
    χ0 = q·(1 + a²)/2
    """
    if isinstance(phi, Laws) and assume is None:
        return phi
    activation = read(phi)
    return _laws(replace(activation, assumed=activation.assumed & read_assumption(assume, activation.parameters)))


def bound(phi: object) -> Laws:
    """The laws of an activation whose parameters must all have values."""
    laws = derive(phi)
    if laws.parameters:
        raise ArgumentError(f"give {', '.join(laws.parameters)} a value first, with .bind({{...}}) or --set")
    return laws


def expect(f: object, assume: str | None = None) -> Formula:
    """The Formula of E[f], for a function of u ~ N(0, q); or of u and v, of variances q1 and q2 and correlation c.

    f is given as an activation is, but may have poles. In two variables it is a sum of products f(u)·g(v), or of
    polynomials times a function of a·u + b·v. `assume` is as in `derive`.

    >>> sg.expect("(u + m)^2").expr
    m**2 + q
    """
    try:
        definition = _mean_of(read(f), _argument_names(f))
    except ReadingError as error:
        if not isinstance(f, str | sp.Expr):
            raise
        definition = read_integrand(f)
        if not definition.expr.has(Mean):
            raise error from None
    assumed = definition.assumed & read_assumption(assume, definition.parameters)
    return _formula(replace(definition, name="expectation", assumed=assumed))


def _argument_names(f: object) -> list[str]:
    """The first two, of a function that names them."""
    if isinstance(f, str):
        head = re.search(r"(?:lambda\s|def\s+\w+\s*\()\s*(\w+)[^,:)]*(?::[^,)]*(?=,))?,\s*(\w+)", f)
        return list(head.groups()) if head else []
    if isinstance(f, sp.Lambda):
        return [symbol.name for symbol in f.variables]
    with suppress(TypeError, ValueError):
        return list(inspect.signature(f).parameters)[:2] if callable(f) else []
    return []


def _mean_of(f: Activation, names: list[str]) -> Definition:
    """Two inputs are the independent ones of a gated unit, unless they are called u and v."""
    if f.is_gated and sorted(names) == ["u", "v"]:
        pair = dict(zip((x1, x2), (u, v) if names[0] == "u" else (v, u), strict=True))
        return replace(Definition.of(Mean(f.expr.xreplace(pair), q1, q2, c)), assumed=f.assumed)
    if f.is_gated:
        return Definition.of(Mean(Applied(PHI, sp.S.Zero, u), q)).for_activation(f)
    return replace(Definition.of(Mean(f.expr.xreplace({x: u}), q)), assumed=f.assumed)
