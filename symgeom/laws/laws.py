"""The laws of one activation."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import sympy as sp

from symgeom.activation.cases import NeedsValues, explore
from symgeom.activation.pieces import decompose
from symgeom.activation.reading.reader import Activation, read
from symgeom.display.document import Document
from symgeom.errors import ArgumentError
from symgeom.laws import documents
from symgeom.laws.definitions import EXPECTATION, QUANTITIES
from symgeom.laws.formula import Formula


class Laws:
    """χ0, χ1, χ2, ψ, ξ and the two kernels. Each is derived on first use."""

    def __init__(self, activation: Activation) -> None:
        self.activation = _checked(activation)
        self._formulas = {name: Formula(activation, quantity) for name, quantity in QUANTITIES.items()}
        self.chi0, self.chi1, self.chi2, self.psi, self.xi, self.kernel, self.derivative_kernel = (
            self._formulas.values()
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Laws, (self.activation,)

    @property
    def phi(self) -> sp.Expr:
        """The activation as it was read, in `symbols.x`."""
        return self.activation.shown

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.activation.parameters)

    def __iter__(self) -> Iterator[Formula]:
        return iter(self._formulas.values())

    def __getitem__(self, name: str) -> Formula:
        return self._formulas[quantity_name(str(name))]

    def bind(self, values: Mapping[Any, Any] | None = None, /, **more: Any) -> "Laws":
        """The laws with some parameters fixed. Floats and text are read as the decimals that they show."""
        if not isinstance(values, Mapping | None):
            raise ArgumentError('bind takes a mapping, such as {"a": 0.2}')
        return _laws(self.activation.bind({**(values or {}), **more}))

    def code(self, target: str = "numpy") -> str:
        """A stand-alone module with the seven functions, for numpy, jax, torch or mpmath."""
        from symgeom.codegen.export import module  # It checks traced code with SciPy, which is slow to import.

        return module([formula.plan for formula in self], documents.title(self.activation), target)

    def latex(self, steps: bool = False, fragment: bool = False) -> str:
        """A whole LaTeX document, or its body."""
        return self.document(steps).latex(fragment)

    def markdown(self, steps: bool = False) -> str:
        return self.document(steps).markdown()

    def document(self, steps: bool = False, only: Sequence[str] = ()) -> Document:
        return documents.of_laws(self.activation, [self[name] for name in only] or list(self), steps)

    def _repr_markdown_(self) -> str:
        return self.document().markdown(fenced=False)

    def __str__(self) -> str:
        return self.document().text()

    def __repr__(self) -> str:
        return f"<Laws of {documents.title(self.activation)}>"


def quantity_name(spelling: str) -> str:
    """The name of a law, from any usual way to write it."""
    key = "".join(filter(str.isalnum, spelling.lower().translate(str.maketrans("₀₁₂", "012"))))
    key = key.replace("χ", "chi").replace("ψ", "psi").replace("ξ", "xi")
    names = {name.replace("_", ""): name for name in QUANTITIES} | {"kdot": "derivative_kernel"}
    if spelling.strip() in ("K", "k"):
        return "kernel"
    if key not in names:
        raise ArgumentError(f"unknown quantity {spelling!r}; the laws are {', '.join(QUANTITIES)}")
    return names[key]


def _checked(activation: Activation, allows_poles: bool = False) -> Activation:
    with suppress(NeedsValues):  # Binding the parameters will mend that.
        explore(activation.expr, partial(decompose, allows_poles=allows_poles))
    return activation


@lru_cache(maxsize=32)
def _laws(activation: Activation) -> Laws:
    return Laws(activation)


def derive(phi: Any) -> Laws:
    """The laws of φ: a catalogue name, a typed formula, a SymPy expression, or a function of a SymPy symbol."""
    return phi if isinstance(phi, Laws) else _laws(read(phi))


def bound(phi: Any) -> Laws:
    """The laws of an activation whose parameters must all have values."""
    laws = derive(phi)
    if laws.parameters:
        raise ArgumentError(f"give {', '.join(laws.parameters)} a value first, with .bind({{...}}) or --set")
    return laws


def expect(f: Any) -> Formula:
    """E[f(u)] for u ~ N(0, q)."""
    return Formula(f.activation if isinstance(f, Laws) else _checked(read(f), allows_poles=True), EXPECTATION)
