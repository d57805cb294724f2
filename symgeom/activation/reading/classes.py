"""A pasted class, as a layer: `__init__` gives its constants, and `forward` its function. Nothing is executed."""

import ast
import copy
import re
from collections import ChainMap
from dataclasses import replace
from typing import cast

from symgeom import symbols
from symgeom.activation.reading.evaluation import Evaluator, dotted, located
from symgeom.activation.reading.functions import Function, Value
from symgeom.activation.reading.spelling import parameter_name
from symgeom.errors import ReadingError

_BASES = re.compile(r"((torch\.)?nn\.|nnx\.)?Module|((tf\.)?(keras\.)?layers\.)?Layer|object")
_ENTRIES = ("forward", "call", "__call__")
# These describe the layer, and the forward pass never runs them.
_DESCRIPTIONS = ("extra_repr", "__repr__", "__str__", "get_config", "compute_output_shape", "__constants__")
_REGISTERS = ("register_buffer", "register_parameter")


def layer_of(node: ast.ClassDef, reader: Evaluator) -> Function:
    """Its attributes and methods are defined under the names `self.alpha` and `self.forward`, and `self.` marks its
    inside. An argument of `__init__` that has no default is a free parameter."""
    if node.keywords or node.decorator_list or not all(_BASES.fullmatch(".".join(dotted(b) or "")) for b in node.bases):
        raise ReadingError(f"what {node.name} inherits, or its decorator does, does not show: pass the object itself")
    used = {part.attr for part in ast.walk(node) if isinstance(part, ast.Attribute) and dotted(part.value) == ["self"]}
    arguments, setup, methods = ast.arguments([], [], None, [], [], None, []), list[ast.stmt](), []
    fields, body = [_stored("", ast.Constant(None))], replace(reader, defined=dict(reader.defined))
    for member in node.body:
        match member:
            case ast.FunctionDef(name=name) | ast.Assign(targets=[ast.Name(id=name)]) if name in _DESCRIPTIONS:
                pass
            case ast.Expr(value=ast.Constant(value=str())) | ast.AnnAssign(value=None) | ast.Pass():
                pass
            case ast.FunctionDef(name="__init__", args=given, decorator_list=[]):
                required = given.args[: len(given.args) - len(given.defaults)]
                free = [ast.Constant(symbols.parameter(parameter_name(slot.arg))) for slot in required]
                arguments, setup = copy.copy(given), _setup(member.body)
                arguments.vararg, arguments.kwarg, arguments.defaults = None, None, [*free, *given.defaults]
            case ast.FunctionDef(name=name) if name in (*_ENTRIES, *used):
                methods.append(copy.copy(member))
                methods[-1].name = f"self.{name}"
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                body.defined[name] = body.value(value)
                fields.append(_stored(name, ast.Constant(body.defined[name])))  # type: ignore[arg-type]
            case _:
                raise located(
                    ReadingError("we cannot tell what this does to the layer: pass the object itself"), member
                )
    if len(entries := [method.name for method in methods if method.name[len("self.") :] in _ENTRIES]) != 1:
        raise ReadingError(f"{node.name} must have one of the methods {', '.join(_ENTRIES)}")

    def built(constructor: Evaluator) -> Value:
        own = {name: value for name, value in constructor.defined.items() if name.startswith("self.")}
        instance = replace(reader, defined=cast(dict[str, Value], ChainMap(own, reader.defined)))  # Globals may change.
        return instance.run([*methods, ast.Return(ast.Name(entries[0]))])

    return replace(reader.function(node.name, arguments, [*fields, *setup], built), is_layer=True)


def _stored(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(f"self.{name}")], value)


def _setup(body: list[ast.stmt]) -> list[ast.stmt]:
    """The statements of `__init__` as plain assignments. Any other stays, and is refused when it is reached."""
    found: list[ast.stmt] = []
    for statement in body:
        match statement:
            case ast.Expr(value=ast.Call(func=ast.Attribute(ast.Call(func=ast.Name("super")), "__init__"))):
                pass
            case ast.Assign(targets=[ast.Attribute(ast.Attribute(ast.Name("self")), "requires_grad")]):
                pass
            case ast.Assign(targets=[ast.Attribute(ast.Name("self"), name)], value=value):
                found.append(_stored(name, value))
            case ast.Expr(ast.Call(ast.Attribute(ast.Name("self"), how), [ast.Constant(str(name)), value, *_])) if (
                how in _REGISTERS
            ):
                found.append(_stored(name, value))
            case ast.Return():
                raise located(ReadingError("__init__ may not return"), statement)
            case ast.If(test=test, body=yes, orelse=no):
                found.append(ast.If(test, _setup(yes), _setup(no)))
            case _:
                found.append(statement)
    return found
