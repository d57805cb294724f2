"""Follow a PyTorch function through the operations that it dispatches, on a real tensor."""

import copy
import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import sympy as sp
import torch
from numpy.typing import NDArray
from torch.utils._python_dispatch import TorchDispatchMode

from symgeom.activation.reading import frameworks
from symgeom.activation.reading.callables import operations
from symgeom.activation.reading.callables.operations import Entries, Floats, Foreign, Subject, each, only
from symgeom.activation.reading.functions import Value, extended
from symgeom.errors import ReadingError
from symgeom.special import LongDecimal, Unspecified

_COPIES = ("clone", "_to_copy", "lift_fresh_copy")
_JOINS: dict[str, Callable[..., Entries]] = {"stack": np.stack, "cat": np.concatenate}
_REDUCTIONS = {"sum": "add", "prod": "mul", "amax": "max", "amin": "min", "max": "max", "min": "min"}


def _places(tensor: torch.Tensor) -> NDArray[np.int_]:
    """Where each entry lies in the tensor's storage."""
    indices = np.indices(tensor.shape)
    return np.asarray(tensor.storage_offset() + np.tensordot(np.array(tensor.stride(), int), indices, 1))


class _Tracer(TorchDispatchMode):
    """Keeps an expression for each entry of each storage, so that views and work in place need no rule of their own."""

    def __init__(self) -> None:
        super().__init__()
        self.held: dict[torch.UntypedStorage, Entries] = {}
        self.varying: set[torch.UntypedStorage] = set()
        self.selections: dict[torch.UntypedStorage, Value] = {}  # by a mask that none of our points meets
        self.neurons = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Skipping it would import it, which takes seconds.

    def hold(self, tensor: torch.Tensor, entries: Entries | Value, varies: bool = True) -> None:
        storage = tensor.untyped_storage()
        if not tensor.numel():
            self.selections[storage] = only(entries)
        if storage not in self.held:
            self.held[storage] = np.full(storage.nbytes() // tensor.element_size(), None)
        self.held[storage][_places(tensor).ravel()] = np.broadcast_to(np.asarray(entries, object), tensor.shape).ravel()
        self.varying |= {storage} if varies else set()

    def entries(self, argument: object) -> Entries | Value:
        if isinstance(argument, torch.Tensor):
            if argument.untyped_storage() in self.selections:
                return self.selections[argument.untyped_storage()]
            held = self.held.get(argument.untyped_storage())
            known = None if held is None else held[_places(argument)]
            return each(_entry, known, np.array(argument.tolist(), object))
        if isinstance(argument, bool | str | None):
            return argument
        return _entry(None, argument) if isinstance(argument, int | float | complex) else repr(argument)

    def __torch_dispatch__(
        self, operation: torch._ops.OpOverload, _: object, arguments: Sequence[object] = (), options: dict | None = None
    ) -> object:
        name, options = operation.overloadpacket.__name__.removeprefix("special_"), options or {}
        if operation.is_view or name == "_unsafe_view":
            return operation(*arguments, **options)
        given = [part for item in (*arguments, *options.values()) for part in (item if type(item) is list else [item])]
        tensors = [tensor for tensor in given if isinstance(tensor, torch.Tensor)]
        is_blank = name.endswith("_like") or name.startswith("new_")
        varies = not is_blank and any(tensor.untyped_storage() in self.varying for tensor in tensors)
        meaning = self._meaning(name, arguments, options) if varies else None
        if not varies and tensors and all(tensor.numel() == 1 for tensor in tensors):
            # 1/α of a float32 0.2 is 5. A longer constant, such as a softplus of a learnt one, is taken as computed.
            with suppress(ReadingError):
                exact = extended(only(self._meaning(name, arguments, options)))
                meaning = None if exact.has(LongDecimal, sp.Function) else exact
        result = operation(*arguments, **options)
        first = result[0] if isinstance(result, tuple | list) else result
        if isinstance(first, torch.Tensor):
            if varies and name in (*_REDUCTIONS, "mm", "mv") and first.numel() < self.neurons:
                raise operations.mixing(name)
            kind = "f" if first.is_floating_point() else "b" if first.dtype == torch.bool else "i"
            if varies:
                self.hold(first, each(lambda value: operations.cast(value, kind), meaning))
            else:
                self.hold(first, Unspecified(0) if "empty" in name else meaning if kind == "f" else None, varies)
        return result

    def _meaning(self, name: str, arguments: Sequence[object], options: dict[str, object]) -> Entries | Value:
        def applied(*values: Value) -> sp.Expr:
            keywords = {key: only(self.entries(value)) for key, value in options.items() if key != "out"}
            return operations.applied(_REDUCTIONS.get(name, name), frameworks.ATEN, values, keywords)

        match name, *arguments:
            case "_local_scalar_dense", _:
                raise ReadingError("it takes a Python number or truth value from its input: use torch.where")
            case _, tensor, *_ if name in _COPIES:
                return self.entries(tensor)
            case _, list(tensors), *axis if name in _JOINS:
                return _JOINS[name](list(map(self.entries, tensors)), *axis)
            case _, tensor, int(axis) | [int(axis)], *keep if name in _REDUCTIONS:
                folded = operations.folded(applied, self.entries(tensor), axis)
                return np.expand_dims(folded, axis) if keep == [True] else folded
            case "mm" | "mv", left, right:
                return np.asarray(self.entries(left)) @ np.asarray(self.entries(right))
            case _, tensor, [torch.Tensor(dtype=torch.bool) as mask], *values if name.startswith("index"):
                return applied(*(only(self.entries(part)) for part in (tensor, mask, *values)))
            case _ if name in _REDUCTIONS or name.startswith("index"):
                raise operations.unknown(name)
            case "rrelu_with_noise" | "rrelu_with_noise_", tensor, _, *settings:
                arguments = [tensor, 0, *settings]
        return each(applied, *map(self.entries, arguments))


def _entry(known: sp.Expr | None, number: complex) -> sp.Expr:
    return operations.constant(number) if known is None else known


def prepared(function: Foreign) -> Foreign:
    """A module as a copy in float64; an autograd function as its forward rule; anything else as it is."""
    if isinstance(function, type) and issubclass(function, torch.autograd.Function):
        return function.apply  # type: ignore[attr-defined]
    owner = getattr(function, "__self__", None)
    if isinstance(owner, torch.nn.Module):
        return getattr(prepared(owner), function.__name__)
    if not isinstance(function, torch.nn.Module):
        return function
    # Tensors that were computed with a gradient cannot be copied, so they are detached.
    held = [item for module in function.modules() for item in vars(module).values() if isinstance(item, torch.Tensor)]
    return copy.deepcopy(function, {id(item): item.detach().clone() for item in held}).to("cpu", torch.float64)


def channels(function: Foreign) -> str | None:
    """Why a module that does not run on an arbitrary tensor may not."""
    named = [*function.named_parameters(), *function.named_buffers()] if isinstance(function, torch.nn.Module) else []
    wide = [f"{name} has {tensor.numel()} entries" for name, tensor in named if tensor.numel() > 1]
    return f"{operations.PER_CHANNEL}, or mixes channels ({wide[0]})" if wide else None


def subject(function: Foreign, dtype: str = "float64") -> Subject:
    seeds = itertools.count()

    def called(tensors: list[torch.Tensor]) -> torch.Tensor:
        with torch.no_grad():
            result = function(*tensors)
        if not isinstance(result, torch.Tensor):
            raise TypeError(f"it returns {type(result).__name__}, not a tensor")
        return result

    def tensors(points: Sequence[Floats]) -> list[torch.Tensor]:
        return [torch.tensor(array, dtype=getattr(torch, dtype), device="cpu") for array in points]

    def run(points: Sequence[Floats]) -> Floats:
        with torch.random.fork_rng(devices=[]):  # The caller's random numbers stay as they were.
            torch.default_generator.manual_seed(next(seeds))
            return called(tensors(points)).detach().double().numpy()

    def trace(points: Sequence[Floats], variables: Sequence[sp.Symbol]) -> sp.Expr:
        tracer, inputs = _Tracer(), tensors(points)
        tracer.neurons = inputs[0].numel()
        for tensor, symbol in zip(inputs, variables, strict=True):
            tracer.hold(tensor, symbol)
        with torch.random.fork_rng(devices=[]), tracer:
            result = called(inputs)
        return extended(only(tracer.entries(result)))

    return Subject(run, trace)
