"""The laws of an activation as a page."""

import sympy as sp

from symgeom.activation.reading.reader import Activation
from symgeom.arguments import Kind
from symgeom.display import text
from symgeom.display.document import Document
from symgeom.display.naming import LINE, width
from symgeom.gaussian.language import phi
from symgeom.laws.definitions import coordinate_definitions
from symgeom.laws.formula import Formula
from symgeom.special import Phi, Phi2, sigmoid, softplus
from symgeom.symbols import activity, bias_var, c, distance, overlap, q, q1, q2, u, v, weight_var, x, x1, x2

_h, _k, _rho = sp.symbols("h k rho")
_GLOSSARY = {
    Phi: (Phi(x), " is the standard normal CDF. "),
    Phi2: (Phi2(_h, _k, _rho), " is the CDF of two standard normals with correlation ", _rho, ". "),
    sigmoid: (sp.Eq(sigmoid(x), sigmoid(x).rewrite(sp.exp), evaluate=False), ". "),
    softplus: (sp.Eq(softplus(x), softplus(x).rewrite(sp.exp), evaluate=False), ". "),
    sp.Heaviside: (sp.Heaviside(x), " is the unit step. "),
}


def title(activation: Activation) -> str:
    """Which φ was read, on one line."""
    return (
        f"{activation.name}: " if activation.name else ""
    ) + f"φ({'x1, x2' if activation.is_gated else 'x'}) = {text.inline(activation.shown)}"


def of_laws(activation: Activation, formulas: list[Formula], steps: bool) -> Document:
    page = Document()
    page.heading(1, f"Mean-field laws of {activation.name or 'an activation'}")
    page.equation(phi(x1, x2) if activation.is_gated else phi(x), activation.shown)
    shown = [activation.shown, *(formula.shown for formula in formulas)]
    notation(
        page,
        shown + [e for f in formulas for step in (f.steps if steps else ()) for pair in step.equations for e in pair],
    )
    for formula in formulas:
        quantity = formula.definition
        page.heading(
            2, quantity.description.rstrip(".") + ", ", sp.Eq(formula.symbol, quantity.general, evaluate=False)
        )
        page.equation(formula.symbol, formula.shown)
        if formula.note:
            page.say(f"{'Here' if formula.shown.is_infinite else 'Where it is not finite,'} {formula.note}.")
        if not formula.closed_form:
            page.say("No closed form is known to the calculus; the expectation is evaluated by quadrature.")
    for formula in formulas if steps else ():
        page.heading(2, "Derivation of ", formula.symbol)
        for before, step in zip((None, *formula.steps), formula.steps, strict=False):
            if before is None or before.text != step.text:
                page.say(f"{step.rule}. {step.text}")
            short = [pair for pair in step.equations[:-1] if width(pair[1]) < LINE / 3]
            if short:
                page.say("With ", *(span for pair in short for span in (sp.Eq(*pair, evaluate=False), ", ")))
            for left, right in (pair for pair in step.equations if pair not in short):
                page.equation(left, right)
    return page


def notation(page: Document, expressions: list[sp.Expr]) -> None:
    def equals(left: sp.Expr, right: sp.Expr) -> sp.Expr:
        return sp.Eq(left, right, evaluate=False)

    variance = coordinate_definitions(Kind.ONE_POINT)[q]
    by_overlap, by_distance = (
        coordinate_definitions(kind)[c].subs(variance, q) for kind in (Kind.OVERLAP, Kind.DISTANCE)
    )
    page.heading(2, "Notation")
    page.say(
        *("Weights have variance ", weight_var, " over the fan-in, and biases ", bias_var, ". Two inputs of activity "),
        *(activity, " have overlap ", overlap, " and distance ", distance, ". Their pre-activations ", u, " and ", v),
        *(" are centred Gaussians of variance ", equals(q, variance), " and correlation ", equals(c, by_overlap)),
        *(", or ", equals(c, by_distance), ". In the kernels their variances are ", q1, " and ", q2, ". "),
        *(span for function, spans in _GLOSSARY.items() if any(e.has(function) for e in expressions) for span in spans),
    )
