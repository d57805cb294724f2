"""Run generated source. It holds only what the printer wrote: numbers, operators and checked names."""

import hashlib
import linecache
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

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


def load(
    plan: Plan, evaluate: Callable[..., Any], exact: bool, rescue: Callable[[Mapping[str, float]], float] | None = None
) -> Compiled:
    generator = Generator(plan.parameters, exact)
    law = generator.law(plan)
    generator.entry_point(plan, law)
    namespace = run(generator.source, _evaluate=evaluate)
    namespace[law] = replace(namespace[law], rescue=rescue)
    return Compiled(namespace[law], namespace[plan.name], partial(evaluate, namespace[law]))


def load_together(plans: Sequence[Plan]) -> Callable[..., Any]:
    generator = Generator((), exact=False)
    name = generator.together(plans)
    return run(generator.source)[name]


def load_integrands(functions: Sequence[Distribution]) -> list[Callable[..., blueprint.Integrand]]:
    generator = Generator((), exact=False)
    names = [generator.integrand(f) for f in functions]
    namespace = run(generator.source)
    return [namespace[name] for name in names]
