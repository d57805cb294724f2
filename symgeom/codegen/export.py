"""A stand-alone module: the formulas first, and then as much of our own source as they need."""

import builtins
import itertools
import json
import re
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import sympy as sp

from symgeom.arguments import Kind, check_names
from symgeom.codegen.bundle import bundle
from symgeom.codegen.generator import LINE_LENGTH, Generator, docstring_text
from symgeom.codegen.plan import Plan
from symgeom.codegen.python import python_name
from symgeom.codegen.survey import WIDEST, Form, can_be_surveyed, surveyed
from symgeom.codegen.targets import function_name
from symgeom.errors import ArgumentError
from symgeom.symbols import ARGUMENTS

TARGETS = ("numpy", "mpmath", "jax", "torch")
TRACED = ("jax", "torch")
# A formula under the key (), and for a framework that traces, its derivatives under their sorted variables.
Family = Mapping[tuple[str, ...], Plan]

# Where the module's own lines find the names that they use.
_HOMES = {
    name: f"symgeom.{path}"
    for path, names in {
        "arguments": "Kind without_fixed",
        "numerics.blueprint": "Branch Integrand Law Piece",
        "numerics.traced.operations": "Traced traced_value",
        "numerics.traced.for_numpy": "NUMPY SCIPY Plain plain_value",
        "numerics.traced.for_jax": "JAX",
        "numerics.traced.for_torch": "TORCH",
        "numerics.traced.jax_host": "jax_host",
        "numerics.traced.torch_host": "torch_host",
    }.items()
    for name in names.split()
}
_EVALUATORS = {"numpy": "symgeom.numerics.float64.arrays", "mpmath": "symgeom.numerics.precise.digits"}
# A closed form is trusted on a device if its bound on the grid is a tenth of the promise.
_TRACED_TOLERANCE = 1e-10
# Traced code must hold this far without help; NumPy code, which has no promise to give NaN, much farther.
_LEAST_REACH = 1e8

_LAYER = "q, or weight_var, bias_var and activity, with q = weight_var*activity + bias_var"
_PAIR = "c, or the inputs' overlap or distance"
_ARGUMENTS = {
    Kind.ONE_POINT: [_LAYER],
    Kind.OVERLAP: [_LAYER, _PAIR],
    Kind.DISTANCE: [_LAYER, _PAIR],
    Kind.TWO_POINTS: ["q1, q2 and c, or q for both"],
    Kind.INPUTS: ["the activity of the inputs, and their overlap or distance"],
}
_PROMISES = {
    "numpy": "Arrays broadcast. Values are right to 1e-12 (xi to 1e-10; psi and the kernels relative to their value at "
    "c = 1), or else an AccuracyError is raised.",
    "mpmath": "The first argument is the number of digits, 30 by default. Text is read as an exact decimal. Values "
    "have that many right digits, or else an AccuracyError is raised.",
    "traced": "Values and their first and second derivatives are right to 1e-9 in float64 and about 1e-5 in float32, "
    "or else they are NaN, as for a bad argument.",
}


@dataclass
class _Text:
    """What is written for one module: its formulas, and the records that must follow the code that evaluates them."""

    formulas: list[str]
    records: list[str]
    promise: str
    homes: dict[str, str] = field(default_factory=_HOMES.copy)


def module(families: Sequence[Family], title: str, target: str) -> str:
    plans = [family[()] for family in families]
    generator = Generator(plans[0].parameters, exact=target == "mpmath")
    if target in TRACED:
        text = _traced(generator, families, target)
    else:
        text = (_plain(generator, plans) if target == "numpy" else None) or _checked(generator, plans, target)
    own, names = "\n".join([*text.formulas, *text.records]), [plan.name for plan in plans]
    roots = {name: home for name, home in text.homes.items() if re.search(rf"(?<![\w.\"]){name}\b", own)}
    code = bundle(roots, own)
    for name in names:
        function_name(name, {*roots, *code.imported, *dir(builtins), "math", *(n for n in names if n[0] == "_")})
    kinds = dict.fromkeys(words for plan in plans for words in _ARGUMENTS[plan.kind])
    intro = f"Arguments are keywords: {'; '.join(kinds)}. {text.promise}"
    paragraphs = (f"Mean-field laws of {docstring_text(title)}, derived by symgeom.", intro)
    imports = sorted({"import math", *code.imports}, key=lambda line: (line.startswith("from"), line))
    head = '"""' + "\n\n".join(textwrap.fill(paragraph, LINE_LENGTH - 4) for paragraph in paragraphs) + '\n"""'
    head += "\n\n" + "\n".join(imports) + f"\n\n__all__ = {names!r}"
    return "\n\n\n".join([head, *text.formulas, code.source, *text.records]) + "\n"


def _checked(generator: Generator, plans: Sequence[Plan], target: str) -> _Text:
    """With the library's own evaluator."""
    for plan in plans:
        generator.entry_point(plan, generator.law(plan))
    records = [*generator.records, "_evaluate = evaluate"]
    return _Text(
        _in_reading_order(generator.functions, plans),
        records,
        _PROMISES[target],
        _HOMES | {"evaluate": _EVALUATORS[target]},
    )


def _plain(generator: Generator, plans: Sequence[Plan]) -> _Text | None:
    """For NumPy, if every formula is a closed form that needs no check."""
    forms = []
    for plan in plans:
        form = surveyed(plan, plan.tolerance / 2)
        if form is None or form.reach < WIDEST or not form.holds_at_zero:
            return None
        forms.append(form)
    for plan, form in zip(plans, forms, strict=True):
        function, reasons = generator.form(plan.name, form.choices), [part.reason for part in plan.parts if part.reason]
        needs = (*plan.needs, *(python_name(p.name) for p in plan.parameters))
        fields = [repr(plan.name), str(plan.kind), repr(needs), f"{form.reach:g}", function, *map(repr, reasons[:1])]
        generator.entry_point(plan, generator.record(plan.name, f"Plain({', '.join(fields)})"))
    library = "SCIPY" if any("xp.erf" in function for function in generator.functions) else "NUMPY"
    glue = f"def _evaluate(law, /, **arguments):\n    return plain_value({library}, law, arguments)"
    return _Text(generator.functions, ["\n".join(generator.records), glue], _PROMISES["numpy"])


def _traced(generator: Generator, families: Sequence[Family], target: str) -> _Text:
    plans = {(family[()].name, *order): plan for family in families for order, plan in family.items()}
    plans = {key: plan for key, plan in sorted(plans.items(), key=lambda item: len(item[0]) > 1) if plan.has_values}
    forms: dict[tuple[str, ...], Form] = {}
    reaches: dict[str, float] = {}  # A law has the least reach of its forms, so none needs more.
    for key in plans:
        if form := _traced_form(plans, key, reaches.get(key[0], WIDEST)):
            forms[key], reaches[key[0]] = form, form.reach
    helped = {key[0] for key in plans if not _suffices(forms.get(key), is_derivative=len(key) > 1)}
    zeros = [key for key, form in forms.items() if form.choices == ((sp.true, 0),)]
    table = {
        key: generator.form("_d_".join(key), form.choices, True) for key, form in forms.items() if key not in zeros
    }
    for family in families:
        generator.entry_point(family[()], f'"{family[()].name}"')
    hosted = {key: generator.law(_for_host(plan, key)) for key, plan in plans.items() if key[0] in helped}
    laws = []
    for family in families:
        plan, variables = family[()], " ".join(sorted({name for order in family for name in order}))
        reach = reaches.get(plan.name, 1)
        signatures = json.dumps(_signatures(plan))
        gap = " " if len(signatures) < LINE_LENGTH // 2 else "\n" + " " * 11
        host = ", _ON_HOST" * (plan.name in helped) + ", is_symmetric=True" * plan.symmetric
        laws.append(f'    Traced("{plan.name}", "{variables}", {reach:g}, _FORMS,{gap}{signatures}{host}),\n')
    records = [*generator.records]
    if hosted:
        records.append(f"{_table('_HOSTED', hosted)}\n_ON_HOST = lambda *arguments: {target}_host(_HOSTED, *arguments)")
    call = f"traced_value({target.upper()}, _LAWS[name], at)"
    glue = f"_evaluate = lambda name, /, **at: {call}"
    heading = "# The closed forms, by name and then by the variables of a derivative.\n" * bool(table)
    named = [function for function in generator.functions if function[4:].partition("(")[0] in table.values()]
    others = _in_reading_order([f for f in generator.functions if f not in named], [family[()] for family in families])
    listing = heading + _table("_FORMS", table, zeros)
    formulas = [*named, listing, *others] if table else [*others, listing]
    if target == "torch":  # Its compiler cannot read a forward rule from source, so it is told to trace the call.
        start = "@torch.compiler.allow_in_graph\ndef "
        formulas = [re.sub(r"^def (?!_)", start, text) for text in formulas]
        glue = f"\n\n{start}_evaluate(name, /, **at):\n    return {call}"
    records.append(f"_LAWS = {{law.name: law for law in [\n{''.join(laws)}]}}\n{glue}")
    remark = " What has no safe closed form is computed on the host, with NumPy and SciPy." * bool(hosted)
    return _Text(formulas, records, _PROMISES["traced"] + remark)


def _in_reading_order(functions: Sequence[str], plans: Sequence[Plan]) -> list[str]:
    """The closed forms, the functions to call, and only then the integrals and other aids."""
    names = "|".join(plan.name for plan in plans)
    patterns = (rf"def _({names})_closed\d*\(", rf"def ({names})\(", "")
    return sorted(functions, key=lambda function: [re.match(p, function) is not None for p in patterns].index(True))


def _traced_form(plans: Mapping[tuple[str, ...], Plan], key: tuple[str, ...], enough: float) -> Form | None:
    """In a variance, the derivative of a closed form is often plainer than the closed form of a derivative."""
    plan, (name, *order) = plans[key], key
    if not order:
        return surveyed(plan, _TRACED_TOLERANCE)
    lower = plans.get((name, "c") if order.count("c") == 1 else (name,))
    variables = [ARGUMENTS.get(variable) for variable in order if variable != "c"]
    equal = plan.parts[-1].expr
    if lower and lower.is_closed and (last := lower.parts[-1]).integrals and variables and all(variables):
        equal = last.expr.diff(*variables) if can_be_surveyed(last.expr) else equal
    # Where the formula itself is NaN at a point, its derivatives may as well be their limits.
    parts = [part for part in plan.parts if not (part.expr is sp.nan and isinstance(part.condition, sp.Eq))]
    return surveyed(replace(plan, parts=tuple(parts)), _TRACED_TOLERANCE, equal, enough)


def _for_host(plan: Plan, key: tuple[str, ...]) -> Plan:
    """A derivative that brings a scale is held to it, and may take any route to get there."""
    parts = (replace(part, can_cancel=True) if part.squares and len(key) > 1 else part for part in plan.parts)
    return replace(plan, name="_d_".join(key), parts=tuple(parts))


def _suffices(form: Form | None, is_derivative: bool) -> bool:
    """At a variance of 0, a derivative need not have a value."""
    return form is not None and form.reach >= _LEAST_REACH and (form.holds_at_zero or is_derivative)


def _table(name: str, entries: Mapping[tuple[str, ...], str], zeros: Sequence[tuple[str, ...]] = ()) -> str:
    rows = [f'"{" ".join(key)}": {value},' for key, value in entries.items()]
    rows = [row if len(row) <= LINE_LENGTH - 4 else row.replace("**_: ", "**_:\n    ", 1) for row in rows]
    if zeros:
        keys = ", ".join(f'"{"~".join(key)}"' for key in zeros)
        line = f"**dict.fromkeys([{keys}], lambda~xp,~**_:~0),"
        rows.append(textwrap.fill(line, LINE_LENGTH - 4, subsequent_indent="    ").replace("~", " "))
    return f"{name} = {{\n{textwrap.indent(chr(10).join(rows), '    ')}\n}}" if rows else f"{name} = {{}}"


def _signatures(plan: Plan) -> list[str]:
    """Each set of arguments that fixes the formula."""
    needs = [*plan.needs, *(python_name(p.name) for p in plan.parameters)]
    optional, found = [name for name in plan.kind.value if name not in needs], []
    for count in range(len(optional) + 1):
        for names in itertools.combinations(optional, count):
            with suppress(ArgumentError):
                check_names(plan.kind, needs, [*names, *needs])
                found.append(
                    " ".join(name for name in dict.fromkeys([*plan.kind.value, *needs]) if name in (*names, *needs))
                )
    return found
