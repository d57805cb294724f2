"""A stand-alone module with the laws: the generated functions, and the source of what evaluates them."""

import ast
import importlib.resources
import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from symgeom.codegen.generator import Generator
from symgeom.codegen.plan import Plan
from symgeom.errors import ArgumentError
from symgeom.numerics.blueprint import ELEMENTARY

_SHARED = ("errors", "arguments", "numerics/blueprint")
_RUNTIME = "floats ball scalar bounds mesh profile pair fit table single one_value quadrature means evaluator arrays"
_SAME_NAMES = " ".join([*ELEMENTARY, "where", "clip", "logaddexp", "zeros_like"])


@dataclass(frozen=True)
class Backend:
    modules: tuple[str, ...]
    promise: str
    glue: str = "_evaluate = evaluate"
    imports: tuple[str, ...] = ()


_TRACED = """The functions need float64. They can be jitted, batched and differentiated. Traced code cannot raise, so
each gives NaN for a bad argument, and outside the variances at which its docstring says that it was checked."""

BACKENDS = {
    "numpy": Backend(
        tuple(f"numerics/float64/{name}" for name in _RUNTIME.split()),
        """Arrays broadcast. Values are right to 1e-12 (xi to 1e-10; psi and the kernels relative to their value at
c = 1), or else an AccuracyError is raised.""",
    ),
    "mpmath": Backend(
        ("mpfunctions", "numerics/precise/panels", "numerics/precise/gaussian", "numerics/precise/digits"),
        """The first argument is the number of digits, 30 by default. Text is read as an exact decimal. Values have that
many right digits, or else an AccuracyError is raised.""",
    ),
    "jax": Backend(
        ("numerics/traced/rule",),
        _TRACED,
        f'''def _float64(values):
    arrays = [jnp.asarray(value) for value in values]
    is_short = any(jnp.issubdtype(a.dtype, jnp.floating) and a.dtype != jnp.float64 for a in arrays)
    if is_short or not jax.config.jax_enable_x64:
        raise TypeError('these laws need float64 arrays: call jax.config.update("jax_enable_x64", True)')
    return jnp.broadcast_arrays(*(array.astype(jnp.float64) for array in arrays))


_XP = SimpleNamespace(
    **{{name: getattr(jnp, name) for name in "{_SAME_NAMES} sort concatenate".split()}},
    erf=jax.scipy.special.erf,
    erfc=jax.scipy.special.erfc,
    sigmoid=jax.nn.sigmoid,
    stop_gradient=jax.lax.stop_gradient,
    constant=lambda values, like: jnp.asarray(values, jnp.float64),
    arrays=_float64,
)
# A clipped value keeps its whole gradient up to the bound.
_XP.clip = lambda value, lo, hi: jnp.where(value < lo, lo, jnp.where(value > hi, hi, value))
_evaluate = partial(evaluate_traced, _XP)''',
        (
            "import jax",
            "import jax.numpy as jnp",
            "import jax.scipy.special",
            "from functools import partial",
            "from types import SimpleNamespace",
        ),
    ),
    "torch": Backend(
        ("numerics/traced/rule",),
        _TRACED,
        f'''def _float64(values):
    tensors = [value for value in values if torch.is_tensor(value)]
    if any(tensor.is_floating_point() and tensor.dtype != torch.float64 for tensor in tensors):
        raise TypeError("these laws need float64 tensors: call .double()")
    device = tensors[0].device if tensors else None
    return torch.broadcast_tensors(*(torch.as_tensor(value, dtype=torch.float64, device=device) for value in values))


_XP = SimpleNamespace(
    **{{name: getattr(torch, name) for name in "{_SAME_NAMES} erf erfc sigmoid".split()}},
    sort=lambda tensor: torch.sort(tensor).values,
    concatenate=torch.cat,
    stop_gradient=torch.Tensor.detach,
    constant=lambda values, like: torch.tensor(values, dtype=torch.float64, device=like.device),
    arrays=_float64,
)
_evaluate = partial(evaluate_traced, _XP)''',
        ("import torch", "from functools import partial", "from types import SimpleNamespace"),
    ),
}
_SYNONYMS = {"np": "numpy", "scipy": "numpy", "pytorch": "torch", "jnp": "jax", "mp": "mpmath"}


def target_name(target: str) -> str:
    name = str(target).strip().lower()
    if (name := _SYNONYMS.get(name, name)) not in BACKENDS:
        raise ArgumentError(f"unknown target {target!r}; code can be written for {', '.join(BACKENDS)}")
    return name


def module(plans: Sequence[Plan], title: str, target: str) -> str:
    backend = BACKENDS[target_name(target)]
    generator = Generator(plans[0].parameters, exact=backend is BACKENDS["mpmath"])
    for plan in plans:
        if backend.modules == ("numerics/traced/rule",):
            _add_traced(generator, plan)
        else:
            generator.entry_point(plan, generator.law(plan))
    imports, bodies = {"import math", *backend.imports}, []
    for path in (*_SHARED, *backend.modules):
        own_imports, body = _embedded(path)
        imports |= own_imports
        bodies.append(body)
    intro = f"""Mean-field laws of {title}, derived by symgeom.

Arguments are keywords: weight_var, bias_var and activity (or q = weight_var*activity + bias_var), with overlap for psi
and distance for xi; q1, q2 and c for the kernels.
{backend.promise}"""
    docstring = "\n\n".join(textwrap.fill(paragraph, 116) for paragraph in intro.split("\n\n"))
    return (
        "\n\n\n".join(
            [
                f'"""{docstring}\n"""\n\n'
                + "\n".join(sorted(imports, key=lambda line: (line.startswith("from"), line))),
                f"__all__ = {[plan.name for plan in plans]!r}",
                *generator.functions,
                "# Below is what evaluates the formulas above. It is the same for every activation.",
                *bodies,
                backend.glue,
                *generator.records,
            ]
        )
        + "\n"
    )


def _add_traced(generator: Generator, plan: Plan) -> None:
    from symgeom.codegen.calibration import calibrate  # Only traced code needs SciPy to be written.

    found = calibrate(plan)
    law = generator.law(plan, [found.route])
    cuts = "".join(f"    {generator.integrands[f]}: {edges},\n" for f, edges in found.cuts.items())
    generator.records.append(f"{law} = Checked({law}, {found.lo!r}, {found.hi!r}, {{{chr(10) * bool(cuts)}{cuts}}})")
    if found.lo > found.hi:
        remark = "No fixed rule is accurate for this activation, so this gives NaN; use the NumPy module."
    else:
        bound = 10.0 ** math.ceil(math.log10(max(found.error, 1e-15)))
        remark = f"Checked for variances from {found.lo:g} to {found.hi:g}: the error was below {bound:g}."
        remark += f" The parameters tried: {list(found.samples)}." if plan.parameters else ""
    generator.entry_point(plan, law, f"\n\n    {remark}\n    ")


def _embedded(path: str) -> tuple[set[str], str]:
    """The outside imports of one of our modules, and the rest of its source."""
    source = importlib.resources.files("symgeom").joinpath(f"{path}.py").read_text(encoding="utf-8")
    tree = ast.parse(source)
    imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    start = max(node.end_lineno or 0 for node in (tree.body[0], *imports))
    header = textwrap.indent(ast.get_docstring(tree) or "", "# ", lambda line: True).replace("# \n", "#\n")
    body = "\n".join(source.splitlines()[start:]).strip("\n")
    return {line for line in map(ast.unparse, imports) if not line.startswith("from symgeom")}, f"{header}\n\n{body}"
