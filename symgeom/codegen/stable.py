"""Equal forms of an expression that lose fewer digits in floating point."""

import itertools
from functools import lru_cache

import sympy as sp

from symgeom.special import Phi, Phi2
from symgeom.symbols import c, q1, q2, x

one_minus_c, one_plus_c = sp.Symbol("one_minus_c", positive=True), sp.Symbol("one_plus_c", positive=True)
# Functions that are only printed. A group is a pair of brackets, across which SymPy does not rearrange.
plain_sqrt, _expm1, _log1p, _orthant, _tailed, group = (
    type(name, (sp.Function,), {}) for name in ("sqrt", "expm1", "log1p", "orthant", "Phi2", "group")
)
_MAX_REGROUPED = 60


def stabilised(expr: sp.Expr) -> sp.Expr:
    """The same value, in the form that rounds least and repeats least work."""
    near_one = {1 - c: one_minus_c, 1 + c: one_plus_c, 1 - c**2: group(one_minus_c * one_plus_c)}
    return _rewritten(_fewer_orthants(expr).xreplace(near_one | {-key: -value for key, value in near_one.items()}))


def with_shared_tails(expr: sp.Expr) -> sp.Expr:
    """In float64 an orthant needs Φ(−|h|) and Φ(−|k|), which a formula with kinks holds several times over."""
    expr = _fewer_orthants(expr)
    known = [call for call in expr.atoms(Phi2) if all(edge.is_nonpositive for edge in call.args[:2])]
    return expr.xreplace({call: _tailed(*call.args, *map(Phi, call.args[:2])) for call in known})


def _fewer_orthants(expr: sp.Expr) -> sp.Expr:
    """Two orthants that make up a half-plane cost only one."""
    orthants, known = sorted(expr.atoms(Phi2), key=sp.default_sort_key), {}
    for first, second in itertools.combinations(orthants, 2):
        h, k, rho = first.args
        for edge, other in ((h, Phi2(h, -k, -rho)), (k, Phi2(-h, k, -rho))):
            if second == other and first not in known:
                known[second] = group(Phi(edge) - first)
    return expr.xreplace(known)


@lru_cache(maxsize=4096)
def _rewritten(expr: sp.Basic) -> sp.Basic:
    if expr.is_Atom or expr.is_number or not expr.args:
        return expr
    if expr.is_Add and (offset := _as_offset(expr)) is not None:
        return offset
    arguments = [_rewritten(argument) for argument in expr.args]
    if expr.is_Pow and expr.exp.is_Rational and expr.exp.q == 2:
        whole = int(expr.exp)
        return plain_sqrt(arguments[0]) ** sp.sign(expr.exp) * arguments[0] ** whole
    if expr.func == sp.log and 1 in sp.Add.make_args(expr.args[0]):
        return _log1p(arguments[0] - 1)
    if expr.is_Add:
        constant = sp.Add(*(term for term in arguments if term.is_number))
        for term in sorted(arguments, key=lambda term: not term.has(one_minus_c)):
            if constant != 0 and (ratio := -term / constant).func == sp.exp:
                return sp.Add(*arguments) - constant - term - constant * _expm1(ratio.args[0])
    if expr.is_Mul and len(arguments) > 2:
        return _grouped(sp.Mul.make_args(sp.Mul(*arguments)))
    return expr.func(*arguments)


def _as_offset(total: sp.Expr) -> sp.Expr | None:
    """A steep slope·x + b as slope·((x − near) − rest), where the first subtraction is exact."""
    constant, term = total.as_independent(x, as_Add=True)
    slope = term / x
    if not (slope.is_number and constant.is_number and abs(constant) > 30 and abs(constant / slope) < 2**20):
        return None
    near = sp.Rational(round(float(-constant / slope) * 2**30), 2**30)
    return slope * group(group(x - near) + (constant / slope + near))


def _grouped(factors: tuple[sp.Expr, ...]) -> sp.Expr:
    """Factors of one variance go together: when it is a row or a column, their product is small."""
    groups: dict[sp.Expr, list[sp.Expr]] = {}
    for factor in factors:
        if len(factor.free_symbols) == 1 and (symbol := next(iter(factor.free_symbols))).name in ("q1", "q2"):
            groups.setdefault(symbol, []).append(factor)
    rest = [factor for factor in factors if not any(factor in group for group in groups.values())]
    if len(groups) < 2 or not any(factor.free_symbols for factor in rest):
        return sp.Mul(*factors)
    first, second = (_with_one_root(group) for group in groups.values())
    constant, varying = sp.Mul(*rest).as_independent(*sp.Mul(*rest).free_symbols, as_Add=False)
    return varying * group(group(constant * first) * group(second))


def _with_one_root(factors: list[sp.Expr]) -> sp.Expr:
    """Each root here is of a variance, or of a factor that is positive wherever the law is finite."""
    roots = [f for f in factors if f.as_base_exp()[0].func == plain_sqrt]
    radicand = sp.Mul(*(f.as_base_exp()[0].args[0] ** f.as_base_exp()[1] for f in roots))
    return sp.Mul(*(f for f in factors if f not in roots), plain_sqrt(radicand) if roots else 1)


@lru_cache(maxsize=4096)
def for_close_inputs(expr: sp.Expr) -> sp.Expr:
    """The same value in terms of 1 ∓ c and q1 − q2, which keep their digits where c nears ±1 and q2 nears q1."""
    if expr.is_Atom or not expr.has(c):
        return expr
    if expr.is_Add and not expr.has(sp.Function) and expr.is_polynomial(c) and sp.count_ops(expr) < _MAX_REGROUPED:
        return _in_gaps(expr)
    if expr.args[-1] in (c, -c) and expr.func in (Phi2, sp.acos):
        below, above = (one_minus_c, one_plus_c) if expr.args[-1] == c else (one_plus_c, one_minus_c)
        if expr.func == Phi2:
            return _orthant(*map(for_close_inputs, expr.args), below, above)
        return 2 * sp.atan(sp.sqrt(below / above))
    if expr.func in (sp.acos, sp.asin):
        top, bottom = sp.fraction(sp.together(1 - expr.args[0] ** 2))
        angle = sp.atan(expr.args[0] * sp.sqrt(_whole(bottom)) / sp.sqrt(_whole(for_close_inputs(top))))
        return angle if expr.func == sp.asin else sp.pi / 2 - angle
    return expr.func(*map(for_close_inputs, expr.args))


def _whole(expr: sp.Expr) -> sp.Expr:
    return group(expr) if expr.args and not expr.is_number else expr


@lru_cache(maxsize=256)
def _in_gaps(polynomial: sp.Expr) -> sp.Expr:
    """In Bernstein's basis (1 − c)^i·(1 + c)^k, so that whatever cancels at c = ±1 cancels on paper."""
    t, expanded = sp.Dummy(), sp.expand(polynomial)
    degree = max(0, sp.degree(expanded, c))
    powers = (expanded.coeff(c, n) * (t - 1) ** n * (t + 1) ** (degree - n) for n in range(degree + 1))
    total = sp.expand(sp.Add(*powers) / 2**degree)
    return sp.Add(
        *(_in_steps(total.coeff(t, k)) * one_plus_c**k * one_minus_c ** (degree - k) for k in range(degree + 1))
    )


def _in_steps(expr: sp.Expr) -> sp.Expr:
    """In powers of √q2 − √q1, if it vanishes with that."""
    if expr.xreplace({q2: q1}) != 0:
        return _whole(expr)
    root, step = sp.symbols("root step", cls=sp.Dummy, positive=True)
    shifted = sp.expand(expr.xreplace({q1: root**2, q2: (root + step) ** 2}))
    return _whole(shifted.xreplace({root: sp.sqrt(q1), step: group((q2 - q1) / (sp.sqrt(q1) + sp.sqrt(q2)))}))
