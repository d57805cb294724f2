"""JAX's way to the host."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np

from symgeom.numerics.blueprint import Law
from symgeom.numerics.float64.floats import Array
from symgeom.numerics.traced.host import on_host, with_tolerance
from symgeom.numerics.traced.operations import Tensor


def jax_host(
    laws: Mapping[str, Law], key: str, found: Tensor, is_valid: Tensor, given: Mapping[str, Tensor], is_short: bool
) -> Tensor:
    """Numbers travel as pairs of 32-bit words, since JAX may round float64 on the way."""
    if key not in laws:
        return found
    law, is_open = with_tolerance(laws[key], is_short), is_valid & jnp.isnan(found)
    names = list(law.own(given))

    def callback(is_open: Array, *words: Array) -> Array:
        arrays = [np.ascontiguousarray(array).view(np.float64)[..., 0] for array in words]
        return on_host(law, names, np.asarray(is_open), arrays)[..., None].view(np.uint32)

    def filled() -> Tensor:
        words = [jax.lax.bitcast_convert_type(given[name], jnp.uint32) for name in names]
        result = jax.pure_callback(callback, jax.ShapeDtypeStruct((*found.shape, 2), jnp.uint32), is_open, *words)
        return jnp.where(is_open, jax.lax.bitcast_convert_type(result, jnp.float64), found)

    return jax.lax.cond(is_open.any(), filled, lambda: found)
