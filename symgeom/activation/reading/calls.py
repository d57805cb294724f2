"""The meaning of calls and of dotted names: our functions, the frameworks', methods, layers and primes."""

import ast
import functools
import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NoReturn

import sympy as sp

from symgeom.activation.reading import agreement, classes, frameworks, names, python, vocabulary
from symgeom.activation.reading.evaluation import Evaluator, dotted
from symgeom.activation.reading.functions import FLOAT_TYPES, Function, Truth, Value, extended, finite
from symgeom.activation.reading.spelling import GREEK, PAIR, VARIABLES, parameter_name
from symgeom.errors import ReadingError

_MAKERS = ("ones", "zeros", "full", "tensor", "Tensor", "FloatTensor", "array")
_RESHAPES = ("view", "reshape", "unsqueeze", "expand", "expand_as")


class Reader(Evaluator):
    """The whole evaluator. The notation's chain of equal forms is a call of "=", and its primes are a call of "'"."""

    def _attribute(self, node: ast.Attribute) -> Value:
        *path, name = dotted(node) or ["", node.attr]
        if path == ["self"] and "self." in self.defined:
            return self._member(name)
        if path == ["self"]:
            if name in (*VARIABLES, *PAIR):
                raise ReadingError(f"a parameter may not be called {name!r}, the name of a variable")
            return self._parameter(parameter_name(name))
        if name in ("dtype", "device"):
            return None if name == "device" else "bool" if isinstance(self.value(node.value), Truth) else "float"
        prefix = ".".join(path)
        is_library = path[0] not in self.defined and (prefix in frameworks.TABLES or prefix in frameworks.SYMPY)
        if is_library and (name in names.CONSTANTS or name in FLOAT_TYPES):
            return names.CONSTANTS.get(name, name)
        if not self._is_module(node.value):
            raise ReadingError(f"{names.method(name).name} is a method, and must be called: write .{name}()")
        return function_of(names.prefixed(prefix, name))

    def _class(self, node: ast.ClassDef) -> Function:
        return classes.layer_of(node, self)

    def _member(self, name: str) -> Value:
        """In a class, what the text does not define is no free parameter."""
        if f"self.{name}" not in self.defined:
            raise ReadingError(f"the class does not set self.{name}: pass the object itself")
        self.record.reads[value := self.defined[f"self.{name}"]] += 1
        return value

    def _is_module(self, node: ast.expr) -> bool:
        """Whether what stands before a dot is a prefix, and not a number whose method is called."""
        first, *rest = dotted(node) or [""]
        if first == "self" or not first or first in self.defined or first in self.scope:
            return first == "self" and not rest
        return not (first in (*VARIABLES, *PAIR, *GREEK) or re.fullmatch("[a-z][0-9]?", first))

    def _callee(self, name: str) -> Function:
        if isinstance(defined := self.defined.get(name), Function):
            return defined
        if name in self.defined:
            raise ReadingError(f"{name} is a number here: to multiply, write {name}*(...)")
        if (own := names.in_scope(name, self.scope)) is not None:
            return Function(name, inspect.signature(self.scope[own]), functools.partial(_on_numbers, self.scope[own]))
        return function_of(names.bare(name))

    def _call(self, node: ast.Call) -> Value:
        name = getattr(node.func, "id", "")
        if name == "=":
            return agreement.common(*map(self._finite, node.args))
        if name == "'":
            return self._derivative(*node.args)
        *prefix, last = dotted(node.func) or [getattr(node.func, "attr", "")]
        if last in ("piecewise", "select") and frameworks.TABLES.get(".".join(prefix)) is frameworks.TABLES["np"]:
            return self._of_lists(node, last)
        if last.lower() == "piecewise" and dotted(node.func):
            return self._piecewise(node)
        if (uniform := self._uniform(node, ".".join(prefix), last)) is not None:
            return uniform
        arguments = [self.value(argument) for argument in node.args]
        keywords = {str(word.arg): self.value(word.value) for word in node.keywords}
        if dotted(node.func) in (["partial"], ["functools", "partial"]):
            return _partial(arguments, keywords)
        if name == "float" and arguments in (["inf"], ["-inf"]):
            return sp.S(float(str(arguments[0])))
        function = self._callee(name) if name else self._called(node, arguments)
        if name and name not in self.defined and name not in self.scope:
            function = _following_torch(function, name, arguments, keywords)
        if function.is_layer and arguments and _has_input(arguments[0]):  # nn.Tanh(x), for nn.Tanh()(x).
            function, arguments, keywords = _built(function, arguments[1:], keywords), arguments[:1], {}
        if function.is_layer:
            return _built(function, arguments, keywords)
        given = zip(
            [*node.args, *(word.value for word in node.keywords)], [*arguments, *keywords.values()], strict=False
        )
        outer = self.record.lent
        self.record.lent = outer + [value for part, value in given if dotted(part)]
        result, self.record.lent = function(*arguments, **keywords), outer
        is_marked = (name or getattr(node.func, "attr", "")).endswith("_")
        if is_marked or function.in_place or function.bound(arguments, keywords).arguments.get("inplace"):
            self.record.overwritten.append((arguments[0] if arguments else None, result, node))
        return result

    def _called(self, node: ast.Call, arguments: list[Value]) -> Function:
        """The function of a call that is not by a bare name. A method's receiver joins the arguments."""
        match node.func:
            case ast.Attribute(value=ast.Name(id="self"), attr=name) if "self." in self.defined:
                function, reduces = self._member(name), False
            case ast.Attribute(value=owner, attr=name) if self._is_module(owner):
                function = function_of(names.prefixed(".".join(dotted(owner) or ()), name))
                reduces = dotted(owner) == ["torch"]
            case ast.Attribute(value=receiver, attr=name):
                arguments.insert(0, self.value(receiver))
                function, reduces = function_of(names.method(name)), True
            case _:
                function, name, reduces = self.layer(node.func), "", False
        if reduces and name in ("max", "min") and not any(map(_is_tensor, node.args[-1:])):
            raise ReadingError(f"PyTorch's {name} of a tensor and a number runs along an axis: write clamp")
        if not isinstance(function, Function):
            raise ReadingError("a number is called like a function: to multiply, write *")
        return function

    def layer(self, node: ast.expr) -> Value:
        """The value of a node that stands where a function may: there `ELU(0.5)` is PyTorch's constructor."""
        match node:
            case ast.Call(func=ast.Name(id=name)) if python.makes_layer(node) and name not in self.defined:
                made = ast.Call(ast.Attribute(ast.Name("nn"), name), node.args, node.keywords)
                return self.value(made)
        return self.value(node)

    def _piecewise(self, node: ast.Call) -> sp.Expr:
        pairs = [pair.elts if isinstance(pair, ast.Tuple) else [] for pair in node.args]
        if node.keywords or not pairs or any(len(pair) != 2 for pair in pairs):
            raise ReadingError("Piecewise takes pairs (value, condition)")
        return vocabulary.piecewise(*((extended(self.value(value)), self._finite(when)) for value, when in pairs))

    def _of_lists(self, node: ast.Call, name: str) -> Value:
        """In `np.select` the first condition that holds decides, and in `np.piecewise` the last."""
        default = [word.value for word in node.keywords if (name, word.arg) == ("select", "default")]
        match name, [*node.args, *default] if len(default) == len(node.keywords) else []:
            case "select", [ast.List(tests), ast.List(nodes), *rest] if len(tests) == len(nodes) and not rest[1:]:
                values = [self.value(part) for part in (*nodes, *rest)]
            case "piecewise", [x, ast.List(tests), ast.List(nodes)] if len(nodes) - len(tests) in (0, 1):
                if isinstance(self.value(x), Truth):
                    raise ReadingError(
                        "the first argument of piecewise must be a float, since the result takes its type"
                    )
                tests, nodes = tests[::-1], nodes[: len(tests)][::-1] + nodes[len(tests) :]
                values = [f(self.value(x)) if isinstance(f := self.value(part), Function) else f for part in nodes]
            case _:
                raise ReadingError(f"{name} takes a list of conditions, and a list with a value for each")
        pieces, conditions = [*map(extended, values), sp.S.Zero], [*map(self._finite, tests), sp.S.One]
        result = vocabulary.piecewise(*zip(pieces, conditions, strict=False))
        return Truth(result) if name == "select" and all(isinstance(v, Truth | bool) for v in values) else result

    def _uniform(self, node: ast.Call, prefix: str, name: str) -> Value:
        """A constant or a learnt parameter with one value for all channels, whose shape then does not matter."""
        is_made = prefix in ("torch", "np", "jnp") and name in _MAKERS
        match node.func, node.args:
            case ast.Attribute(value=owner), _ if name in _RESHAPES and not self._is_module(owner):
                return None if _has_input(value := self._finite(owner)) else value
            case _, [data] if name == "Parameter" and prefix in ("", "nn", "torch.nn", "nn.parameter"):
                pass
            case _, [_, *more] if is_made and name in ("ones", "zeros") and (prefix == "torch" or not more):
                data = ast.Constant(sp.Integer(name == "ones"))
            case _, [_, data] if is_made and name == "full":
                pass
            case _, [ast.List([data])] if is_made:
                pass
            case _ if is_made and name.endswith("Tensor"):
                raise ReadingError(f"{name} takes a shape, and holds no value yet: write torch.tensor")
            case _:
                return None
        return self.value(ast.Call(ast.Attribute(ast.Name("torch"), "tensor"), [data], node.keywords))

    def _derivative(self, head: ast.expr, count: ast.expr, *arguments: ast.expr) -> sp.Expr:
        if "'" not in self.scope or len(arguments) != 1 or not isinstance(head, ast.Name):
            raise ReadingError("a prime has a meaning only on a function of one argument inside a mean")
        function = self.scope.get(head.id) or self._callee(head.id)
        return self.scope["'"](function, int(self._finite(count)), self._finite(arguments[0]))


class _Refusal(Exception):
    """A table's reason, to which the function's name is yet to be added."""


def _refuse(reason: str = "") -> NoReturn:
    raise _Refusal(reason)


@functools.cache
def function_of(meaning: names.Meaning) -> Function:
    """A built-in function, or one that the catalogue or a framework's table defines."""
    if not isinstance(meaning, names.Definition):
        name = next(name for name, known in (vocabulary.FUNCTIONS | vocabulary.LITERAL).items() if known is meaning)
        return Function(name, inspect.signature(meaning), functools.partial(_built_in, meaning))
    formula = f"lambda x: {meaning.formula}" if meaning.is_layer else meaning.formula
    [statement] = python.parsed(f"def f({meaning.parameters}): return {formula}")
    assert isinstance(statement, ast.FunctionDef)
    function = Reader({"refuse": _refuse}, is_table=True).function(meaning.name, statement.args, statement.body)
    return replace(_naming_refusals(function, meaning.name), is_layer=meaning.is_layer)


def _on_numbers(function: Callable[..., sp.Expr], *arguments: Value, **keywords: Value) -> sp.Expr:
    return function(*(value.indicator if isinstance(value, Truth) else value for value in arguments), **keywords)


def _built_in(function: Callable[..., sp.Expr], *arguments: Value) -> Value:
    """Of truth values, `max`, `where` and their like give truth values."""
    result = _on_numbers(function, *(arguments if function in vocabulary.UNBOUNDED else map(finite, arguments)))
    is_kept = any(isinstance(value, Truth) for value in arguments[-1:]) and function not in vocabulary.CASTS
    return Truth(result) if is_kept and vocabulary.is_indicator(result) else result


def _naming_refusals(function: Function, name: str) -> Function:
    def run(*arguments: Value, **keywords: Value) -> Value:
        try:
            result = function.run(*arguments, **keywords)
        except _Refusal as refusal:
            raise ReadingError(f"{name} {refusal}") from None
        if not isinstance(result, Function):
            return result
        in_place = bool(function.signature.bind(*arguments, **keywords).arguments.get("inplace"))
        return replace(_naming_refusals(result, name), in_place=in_place)

    return replace(function, name=name, run=run)


def _built(layer: Function, arguments: list[Value], keywords: Mapping[str, Value]) -> Function:
    function = layer(*arguments, **keywords)
    assert isinstance(function, Function)
    return function


def _partial(arguments: list[Value], keywords: Mapping[str, Value]) -> Function:
    if len(arguments) != 1 or not isinstance(function := arguments[0], Function):
        raise ReadingError("partial takes a function, and its settings by keyword")
    if function.is_layer:
        return _built(function, [], keywords)
    in_place = function.in_place or bool(keywords.get("inplace"))
    return Function(function.name, inspect.signature(lambda x: x), lambda x: function(x, **keywords), False, in_place)


def _following_torch(function: Function, name: str, arguments: list[Value], keywords: Mapping[str, Value]) -> Function:
    """A bare name takes PyTorch's options too, as in `gelu(x, approximate="tanh")`."""
    has_options = any(isinstance(value, bool | str) for value in (*arguments, *keywords.values()))
    if has_options or not keywords.keys() <= function.signature.parameters.keys():
        theirs = names.in_table(name, frameworks.TABLES["F"])
        if theirs and "name=" not in theirs.parameters:
            return function_of(theirs)
    return function


def _has_input(value: Value) -> bool:
    return isinstance(value, sp.Expr | Truth) and any(
        s.name in (*VARIABLES, *PAIR) for s in extended(value).free_symbols
    )


def _is_tensor(node: ast.expr) -> bool:
    return any(isinstance(part, ast.Name) for part in ast.walk(node))
