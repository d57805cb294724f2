"""The seven laws, and the reading of any other formula that is written as they are."""

import functools
import re
from collections.abc import Callable, Collection
from dataclasses import replace

import sympy as sp

from symgeom import symbols
from symgeom.activation.reading.parser import parse
from symgeom.activation.reading.reader import rebuilt
from symgeom.arguments import MAX_DERIVATIVES, Kind
from symgeom.errors import ArgumentError, ReadingError
from symgeom.gaussian.language import PHI, Applied, Mean, Outside, in_sympy, outermost
from symgeom.laws.definitions import Definition
from symgeom.special import Choice, Phi
from symgeom.symbols import ARGUMENTS, c, q, q1, q2, u, v, x

LAWS = {
    "chi0": ("E[phi(u)^2]", Kind.ONE_POINT, "The activity of a layer's output."),
    "chi1": ("weight_var*E[phi'(u)^2]", Kind.ONE_POINT, "The gain of the metric."),
    "chi2": ("weight_var^2*E[phi''(u)^2]", Kind.ONE_POINT, "The curvature that a layer creates."),
    "psi": ("E[phi(u)*phi(v)]/E[phi(u)^2]", Kind.OVERLAP, "The overlap of two outputs."),
    "xi": ("E[(phi(u) - phi(v))^2]", Kind.DISTANCE, "The distance between two outputs."),
    "kernel": ("E[phi(u)*phi(v)]", Kind.TWO_POINTS, "The kernel at unequal variances."),
    "derivative_kernel": ("E[phi'(u)*phi'(v)]", Kind.TWO_POINTS, "The kernel of the derivative."),
}
_OTHER_NAMES = {f"chi_{k}": f"chi{k}" for k in range(3)} | {"K": "kernel", "Kdot": "derivative_kernel"}
# The paper's symbols, where no parameter has the name.
PAPER_NAMES = {
    "sigma": sp.sqrt(symbols.weight_var),
    "sigma_w": sp.sqrt(symbols.weight_var),
    "sigma_b": sp.sqrt(symbols.bias_var),
    "sigma_A": sp.sqrt(q),
    "A": symbols.activity,
    "C": symbols.overlap,
    "D": symbols.distance,
}
# The variance of u, until the whole formula shows whether that is q or q1.
_OF_U = sp.Dummy(positive=True)
_LIKE_A_VARIABLE = re.compile("[uvz]_?[12]|[yzUVXYZ]")  # as papers name pre-activations
_MAX_PRIMES = 8 * MAX_DERIVATIVES


@functools.cache
def law(name: str) -> Definition:
    text, kind, description = LAWS[name]
    # Spelled as Python, it is read without the grammar, which takes longer to set up than many a derivation.
    text = re.sub(r"phi('+)\(", lambda call: f"primed({len(call[1])}, ", text).replace("[", "(").replace("]", ")")
    scope = _SCOPE | {"primed": lambda order, z: Applied(PHI, order, z)}
    definition = Definition.of(_in_coordinates(parse(text, scope)), sp.Symbol(name), kind)
    return replace(definition, name=name, description=description)


def law_name(spelling: str) -> str | None:
    """The name of a law, from any usual way to write it."""
    key = re.sub(r"[\s_\-{}\\]", "", spelling.lower().translate(str.maketrans("₀₁₂", "012")))
    key = key.replace("χ", "chi").replace("ψ", "psi").replace("ξ", "xi")
    return {name.replace("_", "").lower(): _OTHER_NAMES.get(name, name) for name in (*LAWS, *_OTHER_NAMES)}.get(key)


def read_formula(text: str, parameters: Collection[str] = ()) -> Definition:
    """A formula in means of `phi`, in the laws' names, and in arguments and parameters."""
    if not isinstance(text, str):
        raise ArgumentError("""a formula is text, such as "E[phi'(u)^4]" """.strip())
    if text.strip() not in parameters and (name := law_name(text)):
        return law(name)
    names = {name: sp.Symbol(_OTHER_NAMES.get(name, name)) for name in (*LAWS, *_OTHER_NAMES)} | PAPER_NAMES
    for word in re.findall(r"(\\?\w[\w{}]*)['′]*(?:\\left)?\(", text):
        if (name := law_name(word)) and word not in parameters:
            raise ReadingError(f"{name} takes no argument here: write * for a product, or use .subs and .diff")
    scope = _SCOPE | {name: value for name, value in names.items() if name not in parameters}
    written = _in_coordinates(parse(text, scope, is_formula=True))
    laws = {sp.Symbol(name): law(name) for name in LAWS if written.has(sp.Symbol(name))}
    expr = written.xreplace({symbol: definition.expr for symbol, definition in laws.items()})
    if not expr.has(Mean, Applied) and (unknown := expr.free_symbols - set(ARGUMENTS.values())):
        raise ArgumentError(
            f"unknown quantity {str(min(unknown, key=str))!r}; the laws are {', '.join(LAWS)}, and a mean is E[...]"
        )
    kind = Kind.DISTANCE if any(definition.kind is Kind.DISTANCE for definition in laws.values()) else Kind.INPUTS
    return Definition.of(expr, in_sympy(written), kind)


def read_integrand(f: str | sp.Expr) -> Definition:
    """The mean of a function of u, or of u and v."""
    scope = {name: value for name, value in _SCOPE.items() if name != "phi"}
    expr = parse(f, scope) if isinstance(f, str) else _own_symbols(rebuilt(f, {}))
    is_mean = expr.has(Mean) and not expr.free_symbols & {u, v, x}
    return Definition.of(_in_coordinates(expr if is_mean else _mean(expr)))


def read_assumption(text: str | sp.Basic | None, parameters: Collection[sp.Symbol]) -> sp.Basic:
    """Inequalities in the parameters, joined by `and` or by commas."""
    if text is None:
        return sp.true
    if not isinstance(text, str | sp.Basic):
        raise ArgumentError('assume is text, such as "0 < a < 1"')
    if isinstance(text, str):
        indicator = sp.Mul(*(parse(part, {}) for part in re.split(r"[,;](?![^(]*\))", text)))
    else:
        indicator = rebuilt(text, {})
    steps = [factor.as_base_exp()[0] for factor in sp.Mul.make_args(indicator)]
    if not all(isinstance(step, sp.Heaviside) for step in steps):
        raise ArgumentError(f'cannot assume {text!r}: give inequalities that all hold, such as "0 < a < 1 and b >= 0"')
    if unknown := sorted(map(str, indicator.free_symbols - set(parameters))):
        raise ArgumentError(f"the assumption is about {unknown[0]}, which is not a parameter")
    return sp.And(*((sp.Ge if step.args[1] else sp.Gt)(step.args[0], 0).simplify() for step in steps))


def _own_symbols(expr: sp.Expr) -> sp.Expr:
    return expr.xreplace({s: ARGUMENTS[s.name] for s in expr.free_symbols if s.name in ARGUMENTS})


def _mean(integrand: sp.Expr) -> sp.Expr:
    names = {symbol.name: symbol for symbol in integrand.free_symbols}
    other = None if {"u", "v"} & names.keys() else names.get("x", names.get("z"))
    if other is not None:
        roots = sp.Tuple(*(p.base for p in integrand.atoms(sp.Pow) if p.exp == sp.S.Half and not p.has(other)))
        is_scaled = roots.has(*ARGUMENTS.values()) or (roots.free_symbols and other.name == "z" and integrand.has(PHI))
        if is_scaled or (other.name == "z" and integrand.has(q)):
            raise ReadingError(f"{other} may be a standard normal: write u, whose variance is q, for sqrt(q)*{other}")
        integrand = _renamed(integrand, other)
    used = integrand.free_symbols
    if {u, v} <= used and "w" in names:
        raise Outside("a mean is over u and v, and w would be a third variable; if it is a parameter, rename it")
    if x in used:
        raise ReadingError("x stands beside u or v: the variables of a mean are u and v")
    own = sorted(map(str, used - {*ARGUMENTS.values(), PHI, _OF_U, u, v}))
    is_constant = not used & {u, v}
    if stray := [
        name
        for name in own
        if (is_constant and not integrand.has(Mean)) or (not other and _LIKE_A_VARIABLE.fullmatch(name))
    ]:
        raise ReadingError(f"the variables of a mean are u and v, so {stray[0]} would be a constant: rename it")
    if is_constant:
        return integrand
    return Mean(integrand, _OF_U, q2, c) if v in used else Mean(integrand, _OF_U)


def _renamed(integrand: sp.Expr, variable: sp.Symbol) -> sp.Expr:
    """With u for the variable, but not in the functions that carry primes, which have an x of their own."""
    kept = {function: function for function in outermost(integrand, sp.Lambda)}
    return integrand.xreplace(kept | {variable: u})


def _covariance(f: sp.Expr, g: sp.Expr) -> sp.Expr:
    return _mean(f * g) - _mean(f) * _mean(g)


def _primed(function: Callable[[sp.Expr], sp.Expr], order: int, argument: sp.Expr) -> sp.Expr:
    if order > _MAX_PRIMES:
        raise ReadingError(f"past the size limit: a derivative may be of order {_MAX_PRIMES} at most")
    if not callable(function):
        raise ReadingError("only a function takes a prime")
    value = function(x)
    return Applied(PHI if isinstance(value, Applied) else sp.Lambda(x, value), sp.Integer(order), argument)


_SCOPE: dict[str, sp.Expr | Callable[..., sp.Expr]] = {
    **ARGUMENTS,
    "q_1": q1,
    "q_2": q2,
    "E": _mean,
    "Var": lambda f: _covariance(f, f),
    "Cov": _covariance,
    "phi": lambda z: Applied(PHI, sp.S.Zero, z),
    "'": _primed,
}


def _in_coordinates(expr: sp.Expr) -> sp.Expr:
    """Check what stands outside the means, and give u its variance."""
    if stray := sorted(map(str, expr.free_symbols & {u, v, x})):
        raise ReadingError(f"{stray[0]} stands outside every mean: write E[...] around it")
    slots = {part: sp.Dummy(real=True) for part in outermost(expr, Mean, Applied)}
    outer = expr.xreplace(slots)
    if outer.has(sp.Heaviside, sp.sign, Choice):
        raise Outside("a comparison or a step may stand only inside a mean")
    outer = outer.replace(sp.erfc, lambda z: 2 * Phi(-sp.sqrt(2) * z))
    outer = outer.replace(lambda node: node.func in (sp.Max, sp.Min), lambda node: node.rewrite(sp.Abs))
    expr = outer.xreplace({slot: part for part, slot in slots.items()})
    is_pair = expr.has(q1, q2, sp.Symbol("kernel"), sp.Symbol("derivative_kernel"))
    return expr.xreplace({_OF_U: q1 if is_pair else q})
