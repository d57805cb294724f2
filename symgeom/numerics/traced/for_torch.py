"""The operations as a PyTorch function. Inside it the numbers are float64."""

from collections.abc import Sequence
from functools import reduce
from types import SimpleNamespace

import torch
from torch.autograd.function import FunctionCtx

from symgeom.numerics.traced.operations import Dot, Operation, Tensor, batch_first


def _widened(values: Sequence[Tensor]) -> tuple[list[Tensor], torch.dtype, bool]:
    tensors = [value for value in values if torch.is_tensor(value)]
    # As in PyTorch's own functions, a scalar on the CPU may go with tensors on another device.
    device = max(tensors, key=lambda tensor: (tensor.ndim > 0, not tensor.is_cpu)).device if tensors else None
    floats = [tensor for tensor in tensors if tensor.is_floating_point()]
    # As there too, a scalar does not widen the type of a vector.
    types = [tensor.dtype for tensor in floats if tensor.ndim] or [tensor.dtype for tensor in floats] or [torch.float64]
    arrays = [torch.as_tensor(value, dtype=torch.float64, device=device) for value in values]
    return arrays, reduce(torch.promote_types, types), set(types) != {torch.float64}


class _Law(torch.autograd.Function):
    @staticmethod
    def forward(operation: Operation, *arrays: Tensor) -> Tensor:
        return operation(TORCH, arrays)

    @staticmethod
    def setup_context(ctx: FunctionCtx, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        ctx.operation, ctx.shape = inputs[0], output.shape
        ctx.save_for_backward(*inputs[1:])
        ctx.save_for_forward(*inputs[1:])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: FunctionCtx, change: Tensor | None) -> tuple[Tensor | None, ...]:
        arrays, gradients = ctx.saved_tensors, []
        for index, is_wanted in enumerate(ctx.needs_input_grad[1:]):
            slope = ctx.operation.slope(TORCH, arrays, index) if is_wanted and change is not None else None
            gradients.append(
                None if slope is None else _Law.apply(Dot(), slope, change).sum_to_size(arrays[index].shape)
            )
        return None, *gradients

    @staticmethod
    def jvp(ctx: FunctionCtx, _: None, *tangents: Tensor | None) -> Tensor:
        arrays = ctx.saved_tensors
        moves = [(ctx.operation.slope(TORCH, arrays, k), t) for k, t in enumerate(tangents) if t is not None]
        factors = [factor for pair in moves if pair[0] is not None for factor in pair]
        # One operation, since an outer forward derivative would not see PyTorch's own here. Zeros give it its shape.
        zeros = torch.zeros((), dtype=torch.float64, device=arrays[0].device).expand(ctx.shape)
        return _Law.apply(Dot(), zeros, zeros, *factors)

    @staticmethod
    def vmap(_: object, axes: tuple[int | None, ...], operation: Operation, *arrays: Tensor) -> tuple[Tensor, int]:
        return _Law.apply(operation, *batch_first(TORCH, arrays, axes[1:])), 0


TORCH = SimpleNamespace(**vars(torch))
TORCH.widened, TORCH.cast, TORCH.apply, TORCH.moveaxis = _widened, torch.Tensor.to, _Law.apply, torch.movedim
# Between two plain numbers, PyTorch would choose in float32.
TORCH.where = lambda test, yes, no: torch.where(test, yes, torch.as_tensor(no, dtype=torch.float64, device=test.device))
