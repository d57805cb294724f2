"""Follow a PyTorch function through the operations that it dispatches, on a real tensor."""

import copy
import itertools
from collections.abc import Sequence
from contextlib import suppress

import sympy as sp
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from symgeom.activation.reading import frameworks
from symgeom.activation.reading.callables import operations
from symgeom.activation.reading.callables.operations import Floats, Foreign, Subject
from symgeom.activation.reading.constants import recognised
from symgeom.activation.reading.functions import Value
from symgeom.errors import ReadingError
from symgeom.special import LongDecimal, Unspecified

_COPIES = ("clone", "_to_copy", "_unsafe_view", "lift_fresh_copy")


class _Tracer(TorchDispatchMode):
    """Keeps an expression for each storage, so that views and work in place need no rule of their own."""

    def __init__(self) -> None:
        super().__init__()
        self.varying: dict[torch.UntypedStorage, sp.Expr] = {}
        self.exact: dict[torch.UntypedStorage, sp.Expr] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Skipping it would import it, which takes seconds.

    def value(self, argument: object) -> Value:
        if isinstance(argument, list | tuple) and len(argument) == 1:  # The one mask of x[mask].
            if getattr(argument[0], "dtype", None) != torch.bool:
                raise operations.unknown("index")
            return self.value(argument[0])
        if isinstance(argument, torch.Tensor):
            known = self.varying.get(argument.untyped_storage(), self.exact.get(argument.untyped_storage()))
            return operations.constant(argument.detach().double().numpy()) if known is None else known
        if isinstance(argument, bool | str | None):
            return argument
        return recognised(float(argument)) if isinstance(argument, int | float) else repr(argument)

    def __torch_dispatch__(
        self, operation: torch._ops.OpOverload, _: object, arguments: Sequence[object] = (), options: dict | None = None
    ) -> object:
        name, options = operation.overloadpacket.__name__, options or {}
        given = [part for item in (*arguments, *options.values()) for part in (item if type(item) is list else [item])]
        tensors = [tensor for tensor in given if isinstance(tensor, torch.Tensor)]
        varies = any(tensor.untyped_storage() in self.varying for tensor in tensors)
        is_blank = name.endswith("_like") or name.startswith("new_")
        expr = None
        if varies and not (is_blank or operation.is_view):
            expr = self._meaning(name, arguments, options)
        elif tensors and all(tensor.numel() == 1 for tensor in tensors) and not operation.is_view:
            with suppress(ReadingError):
                expr = self._meaning(name, arguments, options)
        result = operation(*arguments, **options)
        first = result[0] if isinstance(result, tuple | list) else result
        if operation.is_view:
            if varies and first.numel() != tensors[0].numel():
                raise operations.unknown(name)
        elif isinstance(first, torch.Tensor):
            storage = first.untyped_storage()
            is_one_float = first.is_floating_point() and storage.nbytes() == first.element_size()
            self.exact.pop(storage, None)
            if "empty" in name:
                self.exact[storage] = Unspecified(0)
            elif varies and expr is not None:
                is_whole = not (first.is_floating_point() or first.dtype == torch.bool)
                kind = "i" if is_whole else "f" if first.is_floating_point() else "b"
                self.varying[storage] = operations.cast(expr, kind)
            # 1/α of a float32 0.2 is 5. A longer constant, such as a softplus of a learnt one, is taken as computed.
            elif expr is not None and is_one_float and not expr.has(LongDecimal, sp.Function):
                self.exact[storage] = expr
        return result

    def _meaning(self, name: str, arguments: Sequence[object], options: dict[str, object]) -> sp.Expr:
        if name == "_local_scalar_dense":
            raise ReadingError("it takes a Python number or truth value from its input: use torch.where")
        arguments = arguments[:1] if name in _COPIES else arguments
        if name.startswith("rrelu"):  # Its second argument is a buffer for the noise.
            arguments = [arguments[0], 0, *arguments[2:]]
        values = [self.value(argument) for argument in arguments]
        if name in _COPIES:
            return values[0]
        keywords = {key: self.value(option) for key, option in options.items() if key != "out" and option is not None}
        return operations.applied(name, frameworks.ATEN, values, keywords)


def prepared(function: Foreign) -> Foreign:
    """A module as a copy in float64; an autograd function as its forward rule; anything else as it is."""
    if isinstance(function, type) and issubclass(function, torch.autograd.Function):
        return function.apply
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
        tracer.varying = {tensor.untyped_storage(): symbol for tensor, symbol in zip(inputs, variables, strict=True)}
        with torch.random.fork_rng(devices=[]), tracer:
            result = called(inputs)
        return tracer.value(result)

    return Subject(run, trace)
