"""PyTorch's way to the host: an operator that its compiler does not look into."""

import uuid
from collections.abc import Mapping

import torch

from symgeom.numerics.blueprint import Law
from symgeom.numerics.traced.host import on_host, with_tolerance
from symgeom.numerics.traced.operations import Tensor

# An operator takes only tensors and plain values, so a law is passed by its id.
_LAWS_BY_ID: dict[int, Law] = {}


@torch.library.custom_op(f"symgeom::on_host_{uuid.uuid4().hex}", mutates_args=())
def _on_host(law: int, names: str, is_open: torch.Tensor, tensors: list[torch.Tensor]) -> torch.Tensor:
    if not is_open.any():
        return torch.zeros(is_open.shape, dtype=torch.float64, device=is_open.device)
    arrays = [tensor.numpy(force=True) for tensor in tensors]
    values = on_host(_LAWS_BY_ID[law], names.split(), is_open.numpy(force=True), arrays)
    return torch.from_numpy(values).contiguous().to(is_open.device)


_on_host.register_fake(lambda law, names, is_open, tensors: is_open.new_empty(is_open.shape, dtype=torch.float64))


def torch_host(
    laws: Mapping[str, Law], key: str, found: Tensor, is_valid: Tensor, given: Mapping[str, Tensor], is_short: bool
) -> Tensor:
    if key not in laws:
        return found
    law, is_open = with_tolerance(laws[key], is_short), is_valid & found.isnan()
    _LAWS_BY_ID[id(law)], names = law, list(law.own(given))
    return torch.where(is_open, _on_host(id(law), " ".join(names), is_open, [given[name] for name in names]), found)
