"""Tell the derivation of a law, step by step."""

from collections.abc import Iterator

import sympy as sp

from symgeom.gaussian.expectation import integrated, means_in, without_spreads
from symgeom.gaussian.language import Rate, phi
from symgeom.gaussian.steps import Step
from symgeom.laws.definitions import Definition
from symgeom.laws.derivation import Solution
from symgeom.special import with_piecewise
from symgeom.symbols import x


def steps(definition: Definition, solutions: list[Solution]) -> Iterator[Step]:
    name, variables = definition.symbol, definition.expr.has(Rate)
    yield Step("Definition", definition.description, ((name, definition.general),))
    for solution in solutions:
        *guards, part = solution.parts
        if len(solutions) > 1 and solution.phi is not None:
            pieces = sp.Piecewise((with_piecewise(solution.phi.as_expr()), solution.case.condition), evaluate=False)
            yield Step("Case", "The parameters decide the shape of the activation.", ((phi(x), pieces),))
        for guard in guards:
            if not guard.condition.has(sp.Eq):
                region = sp.Piecewise((guard.expr, guard.condition), evaluate=False)
                yield Step("Divergence", f"Here {guard.reason}.", ((name, region),))
        if part.reason:
            yield Step("No finite value", f"Here {part.reason}.", ((name, part.expr),))
            continue
        form = without_spreads(part.integrals[0])
        means = means_in(form)
        text = "Differentiate under the integral, and put in the activation." if variables else "Put in the activation."
        yield Step("Substitution", text, ((name, integrated(form, 0)),))
        for mean in means:
            yield from mean.steps()
        yield Step("Result", "Add the terms and collect.", ((name, part.expr),))
