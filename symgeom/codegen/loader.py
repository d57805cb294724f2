"""Run generated source. It holds only what the printer wrote: numbers, operators and checked names."""

import hashlib
import linecache
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from typing import Any

import sympy as sp

from symgeom.activation.distribution import Distribution
from symgeom.arguments import Kind, without_fixed
from symgeom.codegen.generator import Generator
from symgeom.codegen.plan import Plan
from symgeom.numerics import blueprint


@dataclass(frozen=True)
class Compiled:
    law: blueprint.Law
    function: Callable[..., Any]
    evaluate: Callable[..., Any]  # unlike the function, it names an unknown keyword in our own words


def run(source: str, **names: Any) -> dict[str, Any]:
    filename = f"<symgeom {hashlib.sha256(source.encode()).hexdigest()[:12]}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    namespace = {"math": math, "Kind": Kind, "without_fixed": without_fixed, **vars(blueprint), **names}
    exec(compile(source, filename, "exec"), namespace)
    return namespace


@lru_cache(maxsize=512)
def load_integrand(
    f: Distribution, parameters: tuple[sp.Symbol, ...] = (), exact: bool = False
) -> Callable[..., blueprint.Integrand]:
    """It is written on first use, since most laws never need most of their integrands."""

    @cache
    def written() -> Callable[..., blueprint.Integrand]:
        generator = Generator(parameters, exact)
        name = generator.integrand(f)
        return run(generator.source)[name]

    return lambda *arguments: written()(*arguments)


class _Linker(Generator):
    """It only names the integrands."""

    def integrand(self, f: Distribution) -> str:
        return self.integrands.setdefault(f, f"_integrand{len(self.integrands)}")


def load(
    plan: Plan, evaluate: Callable[..., Any], exact: bool, rescue: Callable[[Mapping[str, float]], float] | None = None
) -> Compiled:
    generator = _Linker(plan.parameters, exact)
    law = generator.law(plan)
    generator.entry_point(plan, law)
    makers = {name: load_integrand(f, plan.parameters, exact) for f, name in generator.integrands.items()}
    namespace = run(generator.source, _evaluate=evaluate, **makers)
    namespace[law] = replace(namespace[law], rescue=rescue)
    return Compiled(namespace[law], namespace[plan.name], partial(evaluate, namespace[law]))


def load_together(plans: Sequence[Plan]) -> Callable[..., Any]:
    generator = Generator((), exact=False)
    name = generator.together(plans)
    return run(generator.source)[name]
