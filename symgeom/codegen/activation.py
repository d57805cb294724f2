"""An activation itself, as a few lines of NumPy, JAX or PyTorch."""

import re
from dataclasses import dataclass

import sympy as sp

from symgeom.activation.cases import Case, number_sign
from symgeom.activation.distribution import Distribution, is_regular_at, limit
from symgeom.activation.pieces import decompose
from symgeom.activation.reading.reader import Activation
from symgeom.codegen.python import PythonPrinter
from symgeom.codegen.stable import stabilised
from symgeom.codegen.targets import function_name, target_name
from symgeom.errors import ArgumentError, UndefinedError
from symgeom.special import softplus
from symgeom.symbols import x


@dataclass(frozen=True)
class _Dialect:
    """The module that has the usual functions, and templates for the others."""

    module: str
    calls: dict[str, str]


_INVERSES = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_DIALECTS = {
    "numpy": _Dialect(
        "np",
        {
            "erf": "special.erf({})",
            "Phi": "special.ndtr({})",
            "sigmoid": "special.expit({})",
            "softplus": "np.logaddexp(0, {})",
            **{f"a{name}": f"np.arc{name}({{}})" for name in _INVERSES},
        },
    ),
    "jax": _Dialect(
        "jnp",
        {
            "erf": "jax.scipy.special.erf({})",
            "Phi": "jax.scipy.special.ndtr({})",
            "sigmoid": "jax.nn.sigmoid({})",
            "softplus": "jax.nn.softplus({})",
        },
    ),
    # PyTorch's softplus is cut off at 20, and its ndtr loses the left tail.
    "torch": _Dialect(
        "torch", {"Phi": "(torch.erfc(-({})/math.sqrt(2))/2)", "softplus": "(-torch.nn.functional.logsigmoid(-({})))"}
    ),
}
_IMPORTS = {
    "math": "import math",
    "np": "import numpy as np",
    "special": "from scipy import special",
    "jax": "import jax",
    "jnp": "import jax.numpy as jnp",
    "torch": "import torch",
}


class _Printer(PythonPrinter):
    def __init__(self, dialect: _Dialect) -> None:
        super().__init__(exact=False)
        self._dialect = dialect

    def doprint(self, expr: sp.Expr) -> str:
        return re.sub(r"\bxp\.", f"{self._dialect.module}.", super().doprint(expr))

    def _print_Function(self, call: sp.Function) -> str:
        if call.func == sp.sech:  # 1/cosh overflows, and its gradient is then NaN.
            return f"({self._print(2 * sp.exp(call.args[0] - softplus(2 * call.args[0])))})"
        template = self._dialect.calls.get(call.func.__name__)
        return template.format(self._print(call.args[0])) if template else super()._print_Function(call)


def activation_code(activation: Activation, target: str = "numpy", name: str = "activation") -> str:
    """Source that defines the activation as one function of an array `x`, for "numpy", "jax" or "torch".

    No piece sees the points of another, so an overflow there cannot spoil a gradient.

    >>> from symgeom.codegen.activation import activation_code
    >>> print(activation_code(sg.derive("elu").activation, "torch", "elu").splitlines()[-1].strip())
    return torch.where(x < 0, torch.expm1(x0), x)
    """
    dialect = _DIALECTS[target_name(target, _DIALECTS)]
    name = function_name(name, _IMPORTS)
    if activation.is_gated:
        raise ArgumentError("only an activation of one input can be written as a function of x")
    if activation.parameters:
        raise ArgumentError(f"give {', '.join(map(str, activation.parameters))} a value first, with .bind({{...}})")
    if activation.expr.atoms(sp.core.function.AppliedUndef):
        raise UndefinedError("the activation has an undefined function in it, so it has no numbers")
    body = "".join(f"    {line}\n" for line in _body(activation.expr, _Printer(dialect), dialect.module))
    imports = [line for module, line in _IMPORTS.items() if re.search(rf"(?<![\w.]){module}\.", body)]
    return "\n".join([*imports, *["\n"] * bool(imports), f"def {name}(x):\n{body}"])


def _body(expr: sp.Expr, printer: _Printer, module: str) -> list[str]:
    phi, show = decompose(expr, Case()), printer.doprint
    owners = [_owner(expr, phi, index) for index in range(len(phi.breaks))]
    # Each breakpoint goes with the piece that has the activation's value there.
    below = [f"x {'<=' if owner < 0 else '<'} {show(k)}" for k, owner in zip(phi.breaks, owners, strict=True)]
    above = [f"x {'>=' if owner > 0 else '>'} {show(k)}" for k, owner in zip(phi.breaks, owners, strict=True)]
    lines, values = [], []
    for index, (lo, hi, piece) in enumerate(phi.spans()):
        form = stabilised(piece)
        if phi.breaks and not (piece.is_polynomial(x) and sp.degree(piece, x) < 2):
            tests = [*above[index - 1 : index], *below[index : index + 1]]
            inside = tests[0] if len(tests) == 1 else " & ".join(f"({test})" for test in tests)
            harmless = hi - 1 if lo.is_infinite else lo + 1 if hi.is_infinite else (lo + hi) / 2
            lines.append(f"x{index} = {module}.where({inside}, x, {float(harmless)!r})")
            form = form.xreplace({x: sp.Symbol(f"x{index}", real=True)})
        values.append(show(form) if piece.has(x) else f"{float(piece)!r}")
    if not any(piece.has(x) for piece in phi.pieces):  # The result takes its shape and type from x.
        values[-1] = f"{module}.zeros_like(x) + {values[-1]}"
    choices = [(f"x == {show(k)}", repr(float(value))) for k, value in _isolated(expr, phi, owners)]
    choices += zip(below, values, strict=False)
    result = values[-1]
    for test, value in choices[:0:-1]:
        lines.append(f"y = {module}.where({test}, {value}, {result})")
        result = "y"
    return [*lines, f"return {module}.where({', '.join(choices[0])}, {result})" if choices else f"return {result}"]


def _value_at(expr: sp.Expr, phi: Distribution, index: int) -> sp.Expr:
    """At a breakpoint: the formula's value, or where that is 0/0 its limit from the right."""
    place = phi.breaks[index]
    value = expr.subs(x, place) if place.is_Rational else sp.nan
    return value if value.is_finite else limit(phi.pieces[index + 1], place, 1)


def _owner(expr: sp.Expr, phi: Distribution, index: int) -> int:
    """The side (1 or −1) whose piece can be evaluated at a breakpoint and is right there, or 0."""
    place, value = phi.breaks[index], _value_at(expr, phi, index)
    for side, piece in ((1, phi.pieces[index + 1]), (-1, phi.pieces[index])):
        if is_regular_at(piece, place) and number_sign(piece.subs(x, place) - value) == 0:
            return side
    return 0


def _isolated(expr: sp.Expr, phi: Distribution, owners: list[int]) -> list[tuple[sp.Expr, sp.Expr]]:
    return [(phi.breaks[index], _value_at(expr, phi, index)) for index, owner in enumerate(owners) if not owner]
