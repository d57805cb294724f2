"""Write the source that describes laws. The library runs this same source that it exports."""

import itertools
from collections.abc import Sequence

import sympy as sp

from symgeom.activation import taylor
from symgeom.activation.distribution import Distribution
from symgeom.activation.features import cancels_at_zero, inner_arguments
from symgeom.codegen.plan import Part, Plan
from symgeom.codegen.python import PythonPrinter, python_name
from symgeom.codegen.stable import for_close_inputs, one_minus_c, one_plus_c, plain_sqrt, stabilised, with_shared_tails
from symgeom.errors import UndefinedError
from symgeom.gaussian.expectation import Expectation, Spread, all_means_in
from symgeom.special import LongDecimal, Root
from symgeom.symbols import c, x

_TAYLOR_TERMS = 18
_MOST_FACTORED = 60
LINE_LENGTH = 120
_SHORT_PIECE = 40
_FOR_A_SIGN = 0.1  # the relative error that will do
# Conditions and values, of which the first that applies decides. The last condition is true.
Choices = tuple[tuple[sp.Basic, sp.Expr], ...]


class Generator:
    """Collects functions of an arithmetic `xp`, each written once however many laws use it."""

    def __init__(self, parameters: tuple[sp.Symbol, ...], exact: bool) -> None:
        self.parameters, self.exact = parameters, exact
        self._print = PythonPrinter(exact).doprint
        self._names: dict[str, str] = {}
        self.integrands: dict[Distribution, str] = {}
        self.functions: list[str] = []
        self.records: list[str] = []

    @property
    def source(self) -> str:
        return "\n\n\n".join(self.functions + self.records) + "\n"

    def law(self, plan: Plan, tolerance: float | None = None) -> str:
        """Define the `Law` record and return its name."""
        branches = "".join(f"    {self._branch(plan.name, part)},\n" for part in plan.parts)
        options = {
            "parameters": tuple(python_name(p.name) for p in plan.parameters),
            "needs": plan.needs,
            "tolerance": tolerance or plan.tolerance,
            "signed": plan.signed,
            "symmetric": plan.symmetric,
            "can_cancel": plan.can_cancel,
        }
        settings = "".join(f", {name}={value!r}" for name, value in options.items() if value)
        if margins := [f"({self.law(margin, _FOR_A_SIGN)}, {margin.description!r})" for margin in plan.margins]:
            settings += f", margins=[{', '.join(margins)}]"
        return self.record(plan.name, f"Law({plan.name!r}, {plan.kind}, [\n{branches}]{settings})")

    def record(self, law: str, value: str) -> str:
        """Define a constant and return its name."""
        if value not in self._names:
            self._names[value] = self._free_name(f"{law.upper()}_LAW")
            self.records.append(f"{self._names[value]} = {value}")
        return self._names[value]

    def entry_point(self, plan: Plan, law: str) -> None:
        names = list(dict.fromkeys([*plan.kind.value, *plan.needs, *(python_name(p.name) for p in plan.parameters)]))
        leading = "digits=30, " if self.exact else ""
        passed = ", ".join(f"{name}={name}" for name in names)
        passed = f"**without_fixed({plan.fixed!r}, {passed})" if plan.fixed else passed
        self.functions.append(
            f"def {plan.name}({leading}*, {', '.join(f'{name}=None' for name in names)}):\n"
            f'    """{docstring_text(plan.description)}"""\n'
            f"    return _evaluate({law}, {'digits, ' * self.exact}{passed})"
        )

    def together(self, plans: Sequence[Plan]) -> str:
        """One function for several closed forms, which share their work. It takes c as exact."""
        exprs = [stabilised(plan.parts[-1].expr) for plan in plans]
        gaps = {one_minus_c: "1 - c", one_plus_c: "1 + c"}
        lines = [f"{gap} = {value}" for gap, value in gaps.items() if any(expr.has(gap) for expr in exprs)]
        template = ", ".join(["{}"] * len(exprs))
        return self._define(
            "together", f"(xp, q1, q2, c):\n{_indented(lines + self._returning(*exprs, template=template))}"
        )

    def form(self, name: str, choices: Choices, may_be_lambda: bool = False) -> str:
        """A function with no branch on a value: its name, or a lambda, if it may be one and is short."""
        exprs = [stabilised(expr) for _, expr in choices]
        tests = [_in_gaps(when) for when, _ in choices[:-1]]
        template = "".join(f"xp.where({self._print(test)[1:-1]}, {{}}, " for test in tests) + "{}" + ")" * len(tests)
        names = ", ".join(["xp", *sorted(map(self._print, sp.Tuple(*exprs, *tests).free_symbols)), "**_"])
        if may_be_lambda and len(short := template.format(*map(self._print, exprs))) < LINE_LENGTH - 8:
            return f"lambda {names}: {short}"
        return self._define(name, f"({names}):\n{_indented(self._returning(*exprs, template=template))}")

    def _branch(self, law: str, part: Part) -> str:
        fields = {} if part.condition == sp.true else {"when": self.route("case", part.condition)}
        if part.expr in (sp.oo, -sp.oo):
            fields["infinite"] = str(sp.sign(part.expr))
        elif part.expr is sp.nan:
            fields["refused" if part.is_refused else "undefined"] = repr(part.reason)
        else:
            if part.is_closed:
                fields["closed"] = self.route(
                    f"{law}_closed", part.expr if self.exact else with_shared_tails(part.expr)
                )
            if not self.exact:  # Only the float64 evaluator bounds its errors, and picks a route.
                if part.is_closed and (close := for_close_inputs(part.expr)).has(one_minus_c, one_plus_c):
                    fields["close"] = self.route(f"{law}_close", close)
                if part.squares:
                    fields["scale"] = self.route(f"{law}_scale", sp.Mul(*map(plain_sqrt, part.squares)))
            fields["integrals"] = f"[{', '.join(self.route(f'{law}_integral', e) for e in part.integrals)}]"
        return f"Branch({', '.join(f'{name}={value}' for name, value in fields.items())})"

    def route(self, name: str, expr: sp.Basic) -> str:
        if expr.atoms(sp.core.function.AppliedUndef):
            raise UndefinedError("the activation has an undefined function in it, so its laws have no numbers")
        means = all_means_in(expr)
        slots = {mean: sp.Dummy(f"_mean{index}") for index, mean in enumerate(means)}
        lines, used = [], set()
        for mean in means:
            arguments = [stabilised(argument.xreplace(slots)) for argument in _numeric_arguments(mean)]
            names = [*map(self.integrand, mean.functions), *map(self._print, arguments)]
            method = "spread" if isinstance(mean, Spread) else "pair" if mean.is_pair else "mean"
            lines.append(f"{slots[mean].name} = xp.{method}({', '.join(names)})")
            used |= sp.Tuple(*arguments).free_symbols
        expr = stabilised(expr.xreplace(slots)) if isinstance(expr, sp.Expr) else _in_gaps(expr)
        names = sorted(self._print(symbol) for symbol in used | expr.free_symbols if not symbol.is_Dummy)
        if means and expr == slots[means[-1]]:
            body = _indented([*lines[:-1], f"return {lines[-1].partition(' = ')[2]}"])
        else:
            body = _indented(lines + self._returning(expr))
        return self._define(name, f"(xp, {''.join(f'{name}, ' for name in names)}**_):\n{body}")

    def _returning(self, *exprs: sp.Basic, template: str = "{}") -> list[str]:
        temporaries = (sp.Dummy(f"t{index}", real=True) for index in itertools.count())
        numbers = {n: sp.Dummy() for n in sp.Tuple(*exprs).atoms(sp.Function, sp.Pow, Root, LongDecimal) if n.is_number}
        masked = [expr.xreplace(numbers) for expr in exprs]
        shared, results = sp.cse(masked, temporaries) if isinstance(exprs[0], sp.Expr) else ([], masked)
        back = {slot: number for number, slot in numbers.items()}
        lines = []
        for name, value in shared:
            value = value.xreplace(back)
            if value.is_number or (-value).is_Symbol:  # Not worth a line, and constants are folded when printed.
                back[name] = value
            else:
                lines.append(f"{name.name} = {self._print(value)}")
        return [
            *lines,
            "return " + template.format(*(self._print(result.xreplace(back)) for result in results)),
        ]

    def integrand(self, f: Distribution) -> str:
        if f not in self.integrands:
            lines, pieces = [], []
            for index, (lo, hi, piece) in enumerate(f.spans()):
                if piece.atoms(sp.core.function.AppliedUndef):
                    raise UndefinedError("the activation has an undefined function in it, so its laws have no numbers")
                body = self._returning(stabilised(piece), template=self._patch(piece, lo, hi))
                if len(body) == 1 and len(body[0]) < _SHORT_PIECE:
                    value = f"lambda x: {body[0].removeprefix('return ')}"
                else:
                    value = f"_piece{index}"
                    lines += [f"def {value}(x):", _indented(body), ""]
                inner = ", ".join(self._print(stabilised(e)) for e in inner_arguments(piece, (lo, hi)))
                pieces.append(f"Piece({value}{f', lambda x: [{inner}]' if inner else ''})")
            fields = {
                "breaks": ", ".join(map(self._print, f.breaks)),
                "deltas": ", ".join(f"({self._print(d.place)}, {d.order}, {self._print(d.weight)})" for d in f.deltas),
            }
            extras = "".join(f", {name}=[{value}]" for name, value in fields.items() if value)
            lines.append(f"return Integrand([{', '.join(pieces)}]{extras}{f', parity={f.parity}' if f.parity else ''})")
            arguments = ", ".join(["xp", *map(self._print, self.parameters)])
            self.integrands[f] = self._define("integrand", f"({arguments}):\n{_indented(lines)}")
        return self.integrands[f]

    def _patch(self, piece: sp.Expr, lo: sp.Expr, hi: sp.Expr) -> str:
        """A template that mends the value near 0, where a narrow Gaussian puts all its weight, if it cancels there."""
        if self.exact or lo.is_positive or hi.is_negative:
            return "{}"
        side = -1 if hi == 0 else 1
        near = piece.xreplace({x: side * taylor.t})
        try:
            if not cancels_at_zero(near):
                return "{}"
            start = min(taylor.powers(near, _TAYLOR_TERMS, exact=False), default=_TAYLOR_TERMS)
            length = int(start) + (_TAYLOR_TERMS - 6 if self.parameters else _TAYLOR_TERMS)
            found = taylor.powers(near, length, exact=False)
        except taylor.NoSeries:
            return "{}"
        if not all(power.is_Integer and power >= 0 for power in found):
            return "{}"
        coefficients = ", ".join(self._print(found.get(n, sp.S.Zero) * side**n) for n in range(length))
        return f"xp.near_zero(x, {{}}, [{coefficients}])"

    def _define(self, name: str, rest: str) -> str:
        if rest not in self._names:
            self._names[rest] = self._free_name(name)
            self.functions.append(f"def {self._names[rest]}{rest}")
        return self._names[rest]

    def _free_name(self, name: str) -> str:
        taken = set(self._names.values())
        return next(
            free for count in itertools.count(1) if (free := f"_{name}{count if count > 1 else ''}") not in taken
        )


def docstring_text(text: str) -> str:
    """Users' words stay words between triple quotes."""
    return "".join(char if char.isprintable() else " " for char in text).replace("\\", "\\\\").replace('"', '\\"')


def _in_gaps(condition: sp.Basic) -> sp.Basic:
    """c rounds to 1 long before the distance is 0."""
    ends = {sp.Eq(c, 1): one_minus_c, sp.Eq(c, -1): one_plus_c}
    return condition.xreplace({end: sp.Eq(gap, 0, evaluate=False) for end, gap in ends.items()})


def _numeric_arguments(mean: Expectation) -> list[sp.Expr]:
    """Its variances, and 1 − c and 1 + c in place of c, each in a form that keeps its digits near c = ±1."""
    arguments = list(mean.arguments)
    if mean.is_pair:
        correlation = arguments.pop()
        arguments += [gap if correlation == c else _factored(gap) for gap in (1 - correlation, 1 + correlation)]
    return arguments if mean.is_plain else list(map(for_close_inputs, arguments))


def _factored(expr: sp.Expr) -> sp.Expr:
    return sp.factor(expr) if sp.count_ops(expr) < _MOST_FACTORED else expr


def _indented(lines: Sequence[str]) -> str:
    return "\n".join(f"    {part}" if part else "" for line in lines for part in line.split("\n"))
