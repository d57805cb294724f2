"""Fill a PyTorch model, once a trial run of a copy has shown that it is a plain stack."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import nn

from symgeom.codegen.activation import activation_code
from symgeom.codegen.loader import run
from symgeom.errors import ArgumentError

if TYPE_CHECKING:
    from symgeom.design.initialize import Initialization

_ROWS = 64
# Wide enough for constants that were rounded, and for GELU's tanh form in place of GELU.
_SAME = 2e-3
# What may follow the last layer, beside φ.
_HEADS = (torch.clone, torch.sigmoid, partial(torch.softmax, dim=-1), partial(torch.log_softmax, dim=-1))


@dataclass(frozen=True)
class _Call:
    """What a Linear layer was given, and the random numbers that took the place of its output."""

    name: str
    given: torch.Tensor
    put_out: torch.Tensor


def fill(model: nn.Module, plan: "Initialization") -> None:
    if not isinstance(model, nn.Module):
        raise ArgumentError(f"apply takes a PyTorch module, not {type(model).__name__}; `code` has the lines for JAX")
    layers = {name: module for name, module in model.named_modules() if isinstance(module, nn.Linear)}
    if not layers:
        raise _refusal("it has no Linear layer")
    _need_plain(layers)
    names, has_read_out = _stacked(
        model, layers, run(activation_code(plan.laws.activation, "torch"))["activation"], plan.q
    )
    hidden = names[: len(names) - has_read_out]
    if plan.bias_var * len(hidden) > _SAME * plan.q and (
        bare := [name for name in hidden if layers[name].bias is None]
    ):
        raise _refusal(f"its layer {bare[0]!r} has no bias, and this activation needs one")
    if not plan.stable and len(hidden) > plan.depth:
        raise _refusal(f"it has {len(hidden)} layers, and this initialisation holds for {plan.depth} only")
    for index, layer in enumerate(map(layers.__getitem__, names)):
        variance = plan.weight_var if index else plan.input_weight_var
        nn.init.normal_(layer.weight, std=math.sqrt(variance / layer.in_features))
        if layer.bias is not None:
            nn.init.normal_(layer.bias, std=plan.bias_std)


def _refusal(reason: str) -> ArgumentError:
    return ArgumentError(f"the model is left as it was, since it is no plain stack of this activation: {reason}")


def _need_plain(layers: dict[str, nn.Linear]) -> None:
    for name, layer in layers.items():
        is_own = all(type(tensor) is nn.Parameter for tensor in (layer.weight, layer.bias) if tensor is not None)
        if not is_own or type(layer).forward is not nn.Linear.forward or layer._forward_hooks or layer.weight.is_meta:
            raise _refusal(f"its layer {name!r} is lazy, hooked or computes its weights, unlike a plain Linear")
        if not (layer.weight.numel() and layer.weight.is_floating_point()):
            raise _refusal(f"its layer {name!r} has no real weights")
    tensors = [tensor for layer in layers.values() for tensor in (layer.weight, layer.bias) if tensor is not None]
    if len({tensor.data_ptr() for tensor in tensors}) < len(tensors):
        raise _refusal("two of its layers share their weights or their bias")


def _stacked(
    model: nn.Module, layers: dict[str, nn.Linear], phi: Callable[[torch.Tensor], torch.Tensor], q: float
) -> tuple[list[str], bool]:
    """The layers in the order in which they run, and whether the last is a read-out, which no φ follows."""
    failure: Exception | None = None
    for width in dict.fromkeys(layer.in_features for layer in layers.values()):  # The first to run may be any of them.
        try:
            data, calls, result = _trial(model, list(layers), width, math.sqrt(q))
            break
        except Exception as error:  # The model's own code may raise anything.
            failure = failure or error
    else:
        raise _refusal(f"it does not run on one batch of vectors ({failure})") from failure
    names = [call.name for call in calls]
    if odd := [name for name in layers if names.count(name) != 1]:
        raise _refusal(f"its layer {odd[0]!r} runs {names.count(odd[0])} times")
    for before, call in zip([None, *calls], calls, strict=False):
        if not _is_same(call.given, phi(before.put_out) if before else data):
            source = f"the activation of layer {before.name!r}" if before else "the model's input"
            raise _refusal(f"what goes into its layer {call.name!r} is not {source}")
    has_read_out = any(_is_same(result, head(calls[-1].put_out)) for head in _HEADS)
    if not (has_read_out or _is_same(result, phi(calls[-1].put_out))):
        raise _refusal(f"something else than the activation, a sigmoid or a softmax follows its layer {names[-1]!r}")
    return names, has_read_out


def _trial(
    model: nn.Module, names: list[str], width: int, deviation: float
) -> tuple[torch.Tensor, list[_Call], object]:
    """Each output is replaced by fresh numbers, so that a path round a layer shows as well as a part after it."""
    generator, calls = torch.Generator().manual_seed(0), []

    def replaced(name: str, layer: nn.Module, given: tuple[torch.Tensor], output: torch.Tensor) -> torch.Tensor:
        fresh = 2 * deviation * torch.randn(output.shape, generator=generator, device="cpu", dtype=torch.float64)
        calls.append(_Call(name, given[0].clone(), fresh))
        return fresh.to(output.dtype, copy=True)

    twin = copy.deepcopy(model).to("cpu", torch.float32).train()
    for name in names:
        twin.get_submodule(name).register_forward_hook(partial(replaced, name))
    data = torch.randn(_ROWS, width, generator=generator, device="cpu", dtype=torch.float32)
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        return data, calls, twin(data.clone())


def _is_same(found: object, expected: torch.Tensor) -> bool:
    if not isinstance(found, torch.Tensor) or found.numel() != expected.numel():
        return False
    return bool((found.flatten() - expected.flatten()).abs().max() <= _SAME * expected.std())
