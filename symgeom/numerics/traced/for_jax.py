"""The operations as a JAX primitive. Inside it the numbers are float64, even where JAX has those turned off."""

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from symgeom.numerics.traced.operations import Dot, Operation, Tensor, batch_first


def _in_float64(function: Callable[..., Tensor], *args: Tensor, **options: Operation) -> Tensor:
    with (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(True):
        return function(*args, **options)


def _widened(values: Sequence[Tensor]) -> tuple[list[Tensor], jnp.dtype, bool]:
    arrays = [jnp.asarray(value) for value in values]
    is_short = any(jnp.result_type(array, 1.0) != jnp.float64 for array in arrays)
    return [array.astype(float) for array in arrays], jnp.result_type(*arrays, 1.0), is_short


def _value(*arrays: Tensor, operation: Operation) -> Tensor:
    return operation(JAX, [array.astype(float) for array in arrays]).astype(arrays[0].dtype)


def _tangent(arrays: Sequence[Tensor], tangents: Sequence[Tensor], *, operation: Operation) -> tuple[Tensor, Tensor]:
    value = JAX.apply(operation, *arrays)
    moves = [(operation.slope(JAX, arrays, k), t) for k, t in enumerate(tangents) if not isinstance(t, ad.Zero)]
    factors = [jnp.broadcast_to(factor, value.shape) for pair in moves if pair[0] is not None for factor in pair]
    return value, JAX.apply(Dot(), *factors) if factors else jnp.zeros_like(value)


def _cotangents(cotangent: Tensor, *arrays: Tensor, operation: Dot) -> list[Tensor | None]:
    change, is_linear = ad.instantiate_zeros(cotangent), map(ad.is_undefined_primal, arrays)
    return [JAX.apply(operation, change, arrays[k ^ 1]) if wanted else None for k, wanted in enumerate(is_linear)]


JAX = SimpleNamespace(**vars(jnp), erf=jax.scipy.special.erf, erfc=jax.scipy.special.erfc, widened=_widened)
JAX.cast, JAX.apply = jnp.astype, lambda operation, *arrays: _LAW.bind(*arrays, operation=operation)
_LAW: Primitive = Primitive("symgeom")
_LAW.def_impl(partial(_in_float64, jax.jit(_value, static_argnames="operation")))
_LAW.def_abstract_eval(lambda *a, **_: jax.core.ShapedArray(jnp.broadcast_shapes(*(b.shape for b in a)), a[0].dtype))
mlir.register_lowering(_LAW, partial(_in_float64, mlir.lower_fun(_value, multiple_results=False)))
ad.primitive_jvps[_LAW], ad.primitive_transposes[_LAW] = _tangent, _cotangents
batching.primitive_batchers[_LAW] = lambda a, axes, operation: (JAX.apply(operation, *batch_first(JAX, a, axes)), 0)
