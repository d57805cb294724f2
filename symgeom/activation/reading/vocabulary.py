"""The built-in functions of a typed formula."""

from collections.abc import Callable

import sympy as sp

from symgeom.activation.limits import checked_power
from symgeom.special import Choice, Phi, Unspecified, normal_pdf, sigmoid
from symgeom.symbols import x


def _extreme(kind: type, pick: Callable[..., sp.Expr], values: list[sp.Expr]) -> sp.Expr:
    """SymPy would spend seconds trying to order the arguments, so only constants are compared."""
    constants, varying = sp.sift(values, lambda value: value.is_number, binary=True)
    kept = varying + ([pick(constants, key=lambda value: value.evalf(300))] if constants else [])
    return kind(*kept, evaluate=False) if len(kept) > 1 else kept[0]


def _maximum(first: sp.Expr, second: sp.Expr, *others: sp.Expr) -> sp.Expr:
    return _extreme(sp.Max, max, [first, second, *others])


def _minimum(first: sp.Expr, second: sp.Expr, *others: sp.Expr) -> sp.Expr:
    return _extreme(sp.Min, min, [first, second, *others])


def _clip(value: sp.Expr, min: sp.Expr | None = None, max: sp.Expr | None = None) -> sp.Expr:
    value = value if min is None else _maximum(value, min)
    return value if max is None else _minimum(value, max)


def where(condition: sp.Expr, yes: sp.Expr, no: sp.Expr) -> sp.Expr:
    return Choice(condition, yes, no)


def compare(left: sp.Expr, operator: str, right: sp.Expr) -> sp.Expr:
    """The indicator of a comparison."""
    if operator in ("==", "!="):
        equal = compare(left, ">=", right) * compare(left, "<=", right)
        return equal if operator == "==" else 1 - equal
    difference = left - right if operator[0] == ">" else right - left
    return sp.Heaviside(difference, int(operator.endswith("=")))


def either(*indicators: sp.Expr) -> sp.Expr:
    return 1 - sp.Mul(*(1 - indicator for indicator in indicators))


def piecewise(*branches: tuple[sp.Expr, sp.Expr]) -> sp.Expr:
    result = Unspecified(x)
    for value, condition in reversed(branches):
        result = where(condition, value, result)
    return result


_UNARY = "exp sin cos tan sinh cosh tanh sech atan asin acos asinh acosh atanh erf erfc sign sqrt"

# Keys are in lower case, without underscores.
FUNCTIONS: dict[str, Callable[..., sp.Expr]] = {
    **{name: (lambda function: lambda value: function(value))(getattr(sp, name)) for name in _UNARY.split()},
    "abs": lambda value: sp.Abs(value, evaluate=value.is_number),
    "cbrt": lambda value: sp.sign(value) * sp.Abs(value) ** sp.Rational(1, 3),
    "clip": _clip,
    "exp2": lambda value: checked_power(sp.S(2), value),
    "expm1": lambda value: sp.exp(value) - 1,
    "heaviside": lambda value, at_zero=sp.S.Half: sp.Heaviside(value, at_zero),
    "log": lambda value, base=sp.E: sp.log(value) / sp.log(base),
    "log10": lambda value: sp.log(value) / sp.log(10),
    "log1p": lambda value: sp.log(1 + value),
    "log2": lambda value: sp.log(value) / sp.log(2),
    "logaddexp": lambda first, second: sp.log(sp.exp(first) + sp.exp(second)),
    "max": _maximum,
    "min": _minimum,
    "normalcdf": lambda value: Phi(value),
    "normalpdf": normal_pdf,
    "piecewise": piecewise,
    "pow": checked_power,
    "rational": lambda numerator, denominator: numerator / denominator,
    "sigmoid": lambda value: sigmoid(value),
    "square": lambda value: value**2,
    "where": where,
}

SYNONYMS = {
    **{"arc" + name[1:]: name for name in ("atan", "asin", "acos", "asinh", "acosh", "atanh")},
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
        ("softmax", "logsoftmax", "softmin", "sparsemax", "glu", "geglu", "swiglu", "reglu", "maxout", "standardize"),
        "is not a function of one number: it mixes several neurons",
    ),
    **dict.fromkeys(("floor", "ceil", "ceiling", "round", "mod"), "has infinitely many jumps, past the size limit"),
    "sinc": "has two conventions: write sin(x)/x or sin(pi*x)/(pi*x)",
}
