"""The meaning of a syntax tree, as a SymPy expression. A node that is not listed here is an error."""

import ast
import inspect
import itertools
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import sympy as sp

from symgeom import symbols
from symgeom.activation.limits import checked_power, past_limit
from symgeom.activation.reading import frameworks, names, vocabulary
from symgeom.activation.reading.functions import FLOAT_TYPES, Function, Truth, Value, checked, extended, finite
from symgeom.activation.reading.spelling import GREEK, parameter_name
from symgeom.errors import ReadingError
from symgeom.special import plain_numbers

# Definitions that call one another, and nested `if`s, could otherwise take exponential time.
_MAX_STEPS = 2000
_LOGIC: dict[type, Callable[..., sp.Expr]] = {
    ast.BitAnd: vocabulary.both,
    ast.BitOr: vocabulary.either,
    ast.And: vocabulary.both,
    ast.Or: vocabulary.either,
    ast.Not: vocabulary.negated,
    ast.Invert: vocabulary.negated,
}
_COMPARISONS: dict[type, str] = {ast.Gt: ">", ast.GtE: ">=", ast.Lt: "<", ast.LtE: "<=", ast.Eq: "==", ast.NotEq: "!="}
_HARMLESS_DECORATORS = ("jit", "script", "function", "staticmethod", "compile", "compact")
_CUSTOMARY = {
    *("torch.nn nn", "sympy sp", "functools.partial partial", "torch.Tensor Tensor", "torch.nn.Module Module"),
    *("torch.nn.Parameter Parameter", "torch.nn.parameter.Parameter Parameter", "flax.linen nn"),
}
Ending: TypeAlias = Callable[["Evaluator"], Value]


@dataclass
class Record:
    """What one reading has met so far."""

    free: set[str] = field(default_factory=set)
    reads: Counter[Value] = field(default_factory=Counter)
    overwritten: list[tuple[Value, Value, ast.expr]] = field(default_factory=list)  # before, after, and the call
    lent: list[Value] = field(default_factory=list)  # to the calls under way, by callers that have names for them
    steps: int = 0


@dataclass
class Evaluator(ABC):
    """Evaluates nodes, given the caller's `scope` and the names that the text itself has `defined`."""

    scope: names.Scope
    defined: dict[str, Value] = field(default_factory=dict)
    record: Record = field(default_factory=Record)
    is_table: bool = False  # whether the text is one of our own definitions, and not the user's

    def run(self, body: list[ast.stmt], ending: Ending | None = None) -> Value:
        """`ending` gives the result of a body that returns none."""
        self.record.steps += 1
        if self.record.steps > _MAX_STEPS:
            raise past_limit(f"the text may take at most {_MAX_STEPS} calls and branches of its own")
        for index, statement in enumerate(body):
            match statement:
                case ast.Return(value=ast.expr() as result):
                    return self.value(result)
                case ast.If(test=test, body=yes, orelse=no):
                    return self._chosen(test, yes + body[index + 1 :], no + body[index + 1 :], ending)
            self._execute(statement)
        if ending is None:
            raise ReadingError("the code must end by returning a value")
        return ending(self)

    def _execute(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                self.defined[name] = self.value(value)
            case ast.AugAssign(target=ast.Name(id=name) as target, op=op, value=value):
                if self._has_other_name(name, self.value(target)):
                    raise located(ReadingError(f"{name} is changed in place while it has another name"), statement)
                self.defined[name] = self.value(ast.BinOp(target, op, value))
            case ast.FunctionDef(decorator_list=decorators) if all(
                (dotted(decorator) or [""])[-1] in _HARMLESS_DECORATORS for decorator in decorators
            ):
                self.defined[statement.name] = self.function(statement.name, statement.args, statement.body)
            case ast.ClassDef(name=name):
                self.defined[name] = self._class(statement)
            case ast.Expr(value=ast.Constant(value=str())) | ast.Pass():
                pass
            case ast.Import() | ast.ImportFrom() if all(_is_customary(statement, alias) for alias in statement.names):
                pass
            case ast.ImportFrom(module=str(module), names=aliases) if module in frameworks.TABLES:
                owner = ast.parse(module, mode="eval").body
                for alias in (alias for alias in aliases if not _is_customary(statement, alias)):
                    self.defined[alias.asname or alias.name] = self.value(ast.Attribute(owner, alias.name))
            case _:
                raise located(ReadingError("this statement has no meaning in a formula"), statement)

    def _chosen(self, test: ast.expr, yes: list[ast.stmt], no: list[ast.stmt], ending: Ending | None = None) -> Value:
        condition = finite(self.value(test))
        taken = [yes, no] if not condition.is_Number else [yes if condition else no]
        results = [replace(self, defined=dict(self.defined)).run(branch, ending) for branch in taken]
        return results[0] if len(taken) == 1 else checked(vocabulary.where(condition, *map(extended, results)))

    def function(
        self, name: str, arguments: ast.arguments, body: list[ast.stmt], ending: Ending | None = None
    ) -> Function:
        if arguments.vararg or arguments.kwarg:
            raise ReadingError(f"{name} must name each of its arguments")
        kind = inspect.Parameter
        slots: list[tuple[str, inspect._ParameterKind]] = [
            (slot.arg, kind.POSITIONAL_ONLY) for slot in arguments.posonlyargs
        ]
        slots += [(slot.arg, kind.POSITIONAL_OR_KEYWORD) for slot in arguments.args]
        defaults = [*[None] * (len(slots) - len(arguments.defaults)), *arguments.defaults, *arguments.kw_defaults]
        slots += [(slot.arg, kind.KEYWORD_ONLY) for slot in arguments.kwonlyargs]
        if len(dict(slots)) < len(slots):
            raise ReadingError(f"{name} has two arguments of one name")
        signature = inspect.Signature(
            [
                kind(slot, passing, default=self.value(default) if default else kind.empty)
                for (slot, passing), default in zip(slots, defaults, strict=True)
                if slot not in ("self", "ctx")
            ]
        )

        def run(*given: Value, **keywords: Value) -> Value:
            # A table's functions outlive a reading, so each of their calls keeps its own record.
            record = Record() if self.is_table else self.record
            defined = self.defined | signature.bind(*given, **keywords).arguments
            return replace(self, defined=defined, record=record).run(body, ending)

        return Function(name, signature, run)

    def value(self, node: ast.expr) -> Value:
        try:
            return checked(self._value(node))
        except ReadingError as error:
            if not self.is_table:
                located(error, node)
            raise

    def _has_other_name(self, name: str, value: Value) -> bool:
        """An input that the text never defines goes by its own name too."""
        is_input = isinstance(value, sp.Symbol) and value.name != name and value.name not in self.defined
        return is_input or value in self.record.lent or list(self.defined.values()).count(value) > 1

    def _finite(self, node: ast.expr) -> sp.Expr:
        return extended(self._operand(node))

    def _operand(self, node: ast.expr) -> sp.Expr | Truth:
        value = self.value(node)
        try:
            return Truth(finite(value)) if isinstance(value, Truth | bool) else finite(value)
        except ReadingError as error:
            raise error if self.is_table else located(error, node) from None

    def _value(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(value=sp.Expr() | bool() | str() | None as constant):
                return constant
            case ast.Name(id=name):
                self.record.reads[value := self._named(name)] += 1
                return value
            case ast.Attribute():
                return self._attribute(node)
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                terms = []
                while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):  # Long sums nest deeply.
                    term = self._operand(node.right)
                    terms.append(term if isinstance(node.op, ast.Add) else -extended(term))
                    node = node.left
                return self._sum(self._operand(node), *reversed(terms))
            case ast.BinOp(op=ast.Mult() | ast.Div()):
                product = sp.Mul(*map(extended, factors := self._factors(node)))
                return Truth(product) if _are_truths(*factors) else product
            case ast.BinOp(op=ast.FloorDiv() | ast.Mod()):
                raise ReadingError(f"this is not a formula: // or % {vocabulary.REFUSED['floor']}")
            case ast.BinOp(op=ast.Pow(), left=ast.Name(id=name)) if self._ends_in_e(name):
                raise ReadingError(f"{name!r} is ambiguous: write {name[:-1]}*e, or give the parameter another name")
            case ast.BinOp(op=ast.Pow(), left=left, right=right):
                if _are_truths(base := self._operand(left), exponent := self._operand(right)):
                    raise ReadingError("between comparisons, ^ is a power here and XOR in Python: write != for that")
                return checked_power(extended(base), extended(exponent))
            case ast.BinOp(op=op, left=left, right=right) if type(op) in _LOGIC:
                return _logic(op, self._operand(left), self._operand(right))
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                return extended(self.value(operand)) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.UnaryOp(op=op, operand=operand):
                return _logic(op, self._operand(operand))
            case ast.BoolOp(op=op, values=values):
                return _logic(op, *map(self._operand, values))
            case ast.Compare(left=left, ops=ops, comparators=rights):
                sides = [self.value(side) for side in (left, *rights)]
                return Truth(sp.Mul(*map(_compared, sides, ops, sides[1:])))
            case ast.IfExp(test=test, body=yes, orelse=no):
                return self._chosen(test, [ast.Return(yes)], [ast.Return(no)])
            case ast.Lambda(args=arguments, body=body):
                return self.function("lambda", arguments, [ast.Return(body)])
            case ast.Call():
                return self._call(node)
            case ast.Tuple():
                raise ReadingError("this is not a formula: brackets are empty, or a comma stands outside a function")
        raise ReadingError("this is not a formula; nothing was executed")

    def _sum(self, *terms: sp.Expr | Truth) -> sp.Expr | Truth:
        """Comparisons may be added where no two hold together, or in a mean, which is nobody's array code."""
        truths = [extended(term) for term in itertools.takewhile(_are_truths, terms)]
        is_code = self.is_table or not self.scope
        if is_code and not all(vocabulary.never_holds(a * b) for a, b in itertools.combinations(truths, 2)):
            raise ReadingError(
                "a sum of comparisons counts them in mathematics, but is their OR in NumPy, PyTorch and JAX: "
                "write | for that, or 1*(...) + 1*(...) to count"
            )
        total = vocabulary.added(*map(extended, terms))
        return Truth(total) if _are_truths(*terms) else total

    def _factors(self, node: ast.expr) -> list[sp.Expr | Truth]:
        """A long fraction is printed around its other factors, and only the whole of it is within the size limits."""
        match node:
            case ast.BinOp(op=ast.Mult(), left=left, right=right):
                return self._factors(left) + self._factors(right)
            case ast.BinOp(op=ast.Div(), left=left, right=right):
                above, below = self._factors(left), self._factors(right)
                if sp.S.Zero in below:
                    raise ReadingError("the formula divides by zero")
                return above + [1 / extended(factor) for factor in below]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return [sp.S.NegativeOne, *self._factors(operand)]
            case ast.Constant(value=sp.Expr() as number) if plain_numbers(number).is_Integer:
                return [plain_numbers(number)]
        return [self._operand(node)]

    def _ends_in_e(self, name: str) -> bool:
        is_known = name in self.defined or name in self.scope or name in names.CONSTANTS
        return not is_known and name[-1] == "e" and (len(name) == 2 or name[:-1] in GREEK)

    def _named(self, name: str) -> Value:
        if name in self.defined:
            return self.defined[name]
        name = parameter_name(name)
        if (own := names.in_scope(name, self.scope)) is not None:
            return self.scope[own] if isinstance(self.scope[own], sp.Basic) else self._callee(name)
        if name in names.CONSTANTS or name in FLOAT_TYPES:
            return names.CONSTANTS.get(name, name)
        if names.is_function(name) and names.squeezed(name) not in names.DUAL:
            return self._callee(name)
        if name.lower() in ("inf", "nan", "infinity", "none"):
            raise ReadingError(f"{name} is not a finite number")
        if self.scope and not self.is_table and re.fullmatch("[uvqc]{2,3}", name):
            raise ReadingError(f"{name!r} is ambiguous: write {'*'.join(name)}, or give the parameter another name")
        return self._parameter(name)

    def _parameter(self, name: str) -> sp.Symbol:
        self.record.free.add(name)
        return symbols.parameter(name)

    @abstractmethod
    def _attribute(self, node: ast.Attribute) -> Value: ...

    @abstractmethod
    def _class(self, node: ast.ClassDef) -> Function: ...

    @abstractmethod
    def _callee(self, name: str) -> Function: ...

    @abstractmethod
    def _call(self, node: ast.Call) -> Value: ...


def _are_truths(*values: Value) -> bool:
    return all(isinstance(value, Truth) for value in values)


def _logic(op: ast.AST, *operands: Value) -> sp.Expr | Truth:
    result = _LOGIC[type(op)](*map(extended, operands))
    if isinstance(op, ast.Invert) and not _are_truths(*operands):
        raise ReadingError("~ of a number flips its bits: put it before the comparison, or write 1 - (...)")
    return Truth(result)


def _compared(left: Value, op: ast.cmpop, right: Value) -> sp.Expr:
    is_option = isinstance(left, str | None) or isinstance(right, str | None)
    if is_option and isinstance(op, ast.Eq | ast.NotEq | ast.Is | ast.IsNot):
        return sp.Integer((left == right) == isinstance(op, ast.Eq | ast.Is))
    if type(op) not in _COMPARISONS:
        raise ReadingError("numbers are compared by <, <=, >, >=, == and !=")
    return vocabulary.compare(extended(left), _COMPARISONS[type(op)], extended(right))


def dotted(node: ast.expr) -> list[str] | None:
    if isinstance(node, ast.Attribute):
        return (path := dotted(node.value)) and [*path, node.attr]
    return [node.id] if isinstance(node, ast.Name) else None


def _is_customary(statement: ast.Import | ast.ImportFrom, alias: ast.alias) -> bool:
    """Whether an import gives a module the name under which we know it."""
    module = ".".join(filter(None, (getattr(statement, "module", None), alias.name)))
    if f"{module} {alias.asname or alias.name}" in _CUSTOMARY or module.startswith(("typing.", "__future__.")):
        return True
    return frameworks.TABLES.get(module) is frameworks.TABLES.get(alias.asname or alias.name) and (
        module in frameworks.TABLES or module == (alias.asname or alias.name)
    )


def located(error: ReadingError, node: ast.AST) -> ReadingError:
    if getattr(node, "position", 0) and "at position " not in str(error):
        error.args = (f"at position {node.position}: {error}",)  # type: ignore[attr-defined]
    return error
