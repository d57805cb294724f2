"""The built-in functions of a typed formula."""

import itertools
import math
from collections import ChainMap, defaultdict
from collections.abc import Callable

import sympy as sp

from symgeom.activation.limits import MAX_CASES, checked_power
from symgeom.errors import ReadingError
from symgeom.special import Choice, LongDecimal, Phi, Phi2, Unspecified, normal_pdf, sigmoid


def _extreme(kind: type[sp.Max | sp.Min], pick: Callable[..., sp.Expr], values: list[sp.Expr]) -> sp.Expr:
    """SymPy would spend seconds trying to order the arguments, so only constants are compared."""
    constants, varying = sp.sift(values, lambda value: value.is_number, binary=True)
    best = pick(constants, key=lambda value: value.evalf(300), default=kind.identity)
    kept = [best] if best == kind.zero or not varying else varying + [best] * (best != kind.identity)
    return kind(*kept, evaluate=False) if len(kept) > 1 else kept[0]


def _maximum(first: sp.Expr, second: sp.Expr, *others: sp.Expr) -> sp.Expr:
    return _extreme(sp.Max, max, [first, second, *others])


def _minimum(first: sp.Expr, second: sp.Expr, *others: sp.Expr) -> sp.Expr:
    return _extreme(sp.Min, min, [first, second, *others])


def _clip(value: sp.Expr, min: sp.Expr | None = None, max: sp.Expr | None = None) -> sp.Expr:
    value = value if min is None else _maximum(value, min)
    return value if max is None else _minimum(value, max)


def _log_add_exp(first: sp.Expr, second: sp.Expr) -> sp.Expr:
    return sp.log(sp.exp(first) + sp.exp(second))


def added(*terms: sp.Expr) -> sp.Expr:
    """A sum. Programs write log(eᵃ + eᵇ) as max(a, b) + log(1 + exp(−|a − b|)), whose kink is none of φ's."""
    for top, rest in itertools.permutations(terms) if len(terms) == 2 else ():
        if top.func == sp.Max and len(top.args) == 2 and rest.func == sp.log:
            a, b = top.args
            if rest.args[0] in (1 + sp.exp(-_absolute(a - b)), 1 + sp.exp(-_absolute(b - a))):
                return _log_add_exp(a, b)
    return sp.Add(*terms)


def _absolute(value: sp.Expr) -> sp.Expr:
    return sp.Abs(value, evaluate=value.is_number)


def _root(value: sp.Expr, degree: sp.Expr) -> sp.Expr:
    """An odd root is real on both sides."""
    return sp.sign(value) * sp.Abs(value) ** (1 / degree) if degree.is_odd else checked_power(value, 1 / degree)


def where(condition: sp.Expr, yes: sp.Expr, no: sp.Expr) -> sp.Expr:
    """A branch need not ask the same question again, and the last of several that cover every case need not ask."""
    yes, no = (
        branch.xreplace({inner: inner.args[side] for inner in branch.atoms(Choice) if inner.args[0] == condition})
        for side, branch in ((1, yes), (2, no))
    )
    chain = [Choice(condition, yes, no)]
    while isinstance(chain[-1], Choice):
        chain.append(chain[-1].args[2])
    if len(chain) > 2 and chain[-1] == Unspecified(0) and never_holds(sp.Mul(*(1 - c.args[0] for c in chain[:-1]))):
        return chain[0].xreplace({chain[-2]: chain[-2].args[1]})
    return chain[0]


def compare(left: sp.Expr, operator: str, right: sp.Expr) -> sp.Expr:
    """The indicator of a comparison."""
    if operator in ("==", "!="):
        equal = compare(left, ">=", right) * compare(left, "<=", right)
        return equal if operator == "==" else 1 - equal
    difference = left - right if operator[0] == ">" else right - left
    return sp.Heaviside(difference, int(operator.endswith("=")))


def is_indicator(value: sp.Expr) -> bool:
    if value.func in (sp.Mul, sp.Max, sp.Min, sp.Abs) or (value.is_Pow and value.exp.is_positive):
        return all(map(is_indicator, [value.base] if value.is_Pow else value.args))
    if isinstance(value, Choice):
        return all(map(is_indicator, value.args[1:]))
    if value.is_Add:
        return not (1 - value).is_Add and is_indicator(1 - value)
    return (value.args[1] if value.func == sp.Heaviside else value) in (0, 1)


def condition(value: sp.Expr) -> sp.Expr:
    """The value itself, which must be 1 where something holds and 0 elsewhere."""
    if not is_indicator(value):
        raise ReadingError(f"{value} is not a condition (beside & or |, a comparison needs its own brackets)")
    return value


def both(*conditions: sp.Expr) -> sp.Expr:
    return sp.Mul(*map(condition, conditions))


def negated(value: sp.Expr) -> sp.Expr:
    return 1 - condition(value)


def either(*conditions: sp.Expr) -> sp.Expr:
    return 1 - both(*map(negated, conditions))


def piecewise(*branches: tuple[sp.Expr, sp.Expr]) -> sp.Expr:
    """The value of the first pair (value, condition) whose condition holds."""
    result = Unspecified(0)
    for value, when in reversed(branches):
        result = where(condition(when), value, result)
    return result


def never_holds(indicator: sp.Expr) -> bool:
    """Tried between the thresholds of each quantity that is compared. False where that does not show it."""
    steps: dict[sp.Expr, list[tuple[sp.Expr, sp.Expr, sp.Expr]]] = defaultdict(list)
    for step in indicator.atoms(sp.Heaviside):
        constant, varying = step.args[0].as_coeff_Add()
        scale, quantity = varying.primitive()
        if quantity.could_extract_minus_sign():
            scale, quantity = -scale, -quantity
        steps[quantity].append((step, scale, -constant / scale))
    choices = []
    for group in steps.values():
        # Each threshold stands for the stretch above it.
        places = [-sp.oo, *{threshold for _, _, threshold in group}]
        choices.append([{step: int((at >= edge) == (scale > 0)) for step, scale, edge in group} for at in places])
    tried = itertools.product(*choices)
    return math.prod(map(len, choices)) <= MAX_CASES and all(
        indicator.xreplace(ChainMap(*values)) == 0 for values in tried
    )


_UNARY = "exp sin cos tan sinh cosh tanh sech atan asin acos asinh acosh atanh erf erfc sign sqrt"

# Keys are in lower case, without underscores.
FUNCTIONS: dict[str, Callable[..., sp.Expr]] = {
    **{name: (lambda function: lambda value: function(value))(getattr(sp, name)) for name in _UNARY.split()},
    "abs": _absolute,
    "cbrt": lambda value: _root(value, sp.S(3)),
    "clip": _clip,
    "exp2": lambda value: checked_power(sp.S(2), value),
    "expm1": lambda value: sp.exp(value) - 1,
    "heaviside": lambda value, at_zero=sp.S.Half: sp.Heaviside(value, at_zero),
    "log": lambda value, base=sp.E: sp.log(value) / sp.log(base),
    "log10": lambda value: sp.log(value) / sp.log(10),
    "log1p": lambda value: sp.log(1 + value),
    "log2": lambda value: sp.log(value) / sp.log(2),
    "logaddexp": _log_add_exp,
    "max": _maximum,
    "min": _minimum,
    "normalcdf": lambda value: Phi(value),
    "normalpdf": normal_pdf,
    "piecewise": piecewise,
    "pow": checked_power,
    "rational": lambda numerator, denominator: numerator / denominator,
    "rsqrt": lambda value: 1 / sp.sqrt(value),
    "sigmoid": lambda value: sigmoid(value),
    "square": lambda value: value**2,
    "where": where,
}


def _equal(left: sp.Expr, right: sp.Expr) -> sp.Expr:
    return compare(left, "==", right)


def _unequal(left: sp.Expr, right: sp.Expr) -> sp.Expr:
    return compare(left, "!=", right)


def _long_decimal(value: sp.Expr) -> sp.Expr:
    return LongDecimal(value) if value.is_Rational and value > 0 else value


def _bivariate(h: sp.Expr, k: sp.Expr, rho: sp.Expr) -> sp.Expr:
    return Phi2(h, k, rho)


def _same(value: sp.Expr) -> sp.Expr:
    return value


def _integer(value: sp.Expr) -> sp.Expr:
    if not (value.is_Integer or is_indicator(value)):
        raise ReadingError(f"a cast of {value} to integers {REFUSED['floor']}")
    return value


# What SymPy and our own printers write, in this case only; and the notation that has no name.
LITERAL: dict[str, Callable[..., sp.Expr]] = {
    "And": both,
    "Choice": where,
    "Eq": _equal,
    "ITE": where,
    "LongDecimal": _long_decimal,
    "Ne": _unequal,
    "Not": negated,
    "Or": either,
    "Phi": FUNCTIONS["normalcdf"],
    "Phi2": _bivariate,
    "Theta": FUNCTIONS["heaviside"],
    "float": _same,
    "int": _integer,
    "√": _root,
    "𝟙": condition,
}
# Infinity may be a bound or a branch, and nothing else.
UNBOUNDED = (_clip, _maximum, _minimum, where)
# These make a number of a truth value.
CASTS = (_same, _integer, condition)

SYNONYMS = {
    **{"arc" + name[1:]: name for name in ("atan", "asin", "acos", "asinh", "acosh", "atanh")},
    **{"ar" + name[1:]: name for name in ("asinh", "acosh", "atanh")},
    "absolute": "abs",
    "clamp": "clip",
    "fabs": "abs",
    "ln": "log",
    "maximum": "max",
    "minimum": "min",
    "normpdf": "normalpdf",
    "power": "pow",
    "sgn": "sign",
}

REFUSED = {
    **dict.fromkeys(
        ("softmax", "logsoftmax", "softmin", "sparsemax", "maxout", "standardize"),
        "is not a function of one number: it mixes several neurons",
    ),
    **dict.fromkeys(("floor", "ceil", "ceiling", "round", "mod"), "has infinitely many jumps, past the size limit"),
    **dict.fromkeys(
        ("layernorm", "rmsnorm", "batchnorm", "normalize"), "is not a function of one number: it mixes several neurons"
    ),
    "dropout": "is not a fixed function of one number: it is random",
    "sinc": "has two conventions: write sin(x)/x or sin(pi*x)/(pi*x)",
}
