"""Formulas as a page: their closed forms, or an appendix that derives them."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import sympy as sp

from symgeom.activation.reading.parser import parse
from symgeom.activation.reading.reader import Activation
from symgeom.arguments import Kind
from symgeom.display import text
from symgeom.display.blocks import Equation, Span, Statement, equals, sentence
from symgeom.display.document import Document
from symgeom.display.layout import LINE, halved, width
from symgeom.display.naming import labelled
from symgeom.display.notation import Notation, NotationChoice
from symgeom.display.style import IMAGE, Call, Letter, indices, ordered_terms
from symgeom.errors import SymgeomError
from symgeom.gaussian.language import phi
from symgeom.gaussian.steps import By, PhiPrime, Step
from symgeom.laws import narration
from symgeom.laws.definitions import coordinate_definitions
from symgeom.laws.narration import Passage
from symgeom.special import Density, Phi, Phi2, sigmoid, softplus
from symgeom.symbols import activity, bias_var, c, distance, overlap, q, q1, q2, u, v, weight_var, x, x1, x2

if TYPE_CHECKING:
    from symgeom.laws.formula import Formula

# The place of each series that is given where there is no closed form, and the powers of its error that are tried.
_SERIES = {sp.S.Zero: (3, 4), sp.oo: (1, 2)}
_WIDEST_COEFFICIENT = 3 * LINE


_y, _z, _rho, _w = map(Letter, ("y", "z", "rho", "w"))
_INSIDE = sp.Lt(abs(c), 1, evaluate=False)
_GLOSSARY: dict[type | sp.Expr, tuple[Span, ...]] = {
    Phi: sentence(" {} is the standard normal CDF.", Phi(x)),
    Phi2: sentence(" {} is the CDF of two standard normals with correlation {}.", Phi2(_y, _z, _rho), _rho),
    sp.erf: sentence(" {}.", equals(sp.erf(x), 2 * Phi(sp.sqrt(2) * x) - 1)),
    sigmoid: sentence(" {}.", equals(sigmoid(x), sigmoid(x).rewrite(sp.exp))),
    softplus: sentence(" {}.", equals(softplus(x), softplus(x).rewrite(sp.exp))),
    sp.zeta: sentence(" {} is Riemann's zeta function.", sp.zeta(x)),
    sp.EulerGamma: sentence(" {} is Euler's constant.", sp.EulerGamma),
    sp.Heaviside: sentence(" {} is the unit step.", sp.Heaviside(x)),
    sp.DiracDelta: sentence(" {} is Dirac's delta.", sp.DiracDelta(x)),
}


def title(activation: Activation) -> str:
    """Which φ was read, on one line."""
    return f"{activation.name}: " * bool(activation.name) + text.inline(equals(_phi(activation), activation.shown))


def _phi(activation: Activation) -> sp.Expr:
    return phi(x1, x2) if activation.is_gated else phi(x)


def of_formulas(
    activation: Activation | None,
    formulas: Sequence["Formula"],
    steps: bool,
    notation: NotationChoice = "amari",
    heading: str = "A Gaussian mean",
) -> Document:
    """`heading` is for formulas that are not those of one activation."""
    chosen, name = Notation.of(notation), activation and activation.name
    page = Document(notation=chosen, prefix=_prefix(name or "phi", formulas, steps, chosen))
    page.heading(1, f"Mean-field laws of {name or 'an activation'}" if activation else heading)
    if activation and steps:
        page.say("The activation is")
    if activation:
        page.blocks.append(Equation((_phi(activation), activation.shown), keys=(phi,), name="phi"))
    if (assumed := sp.And(*(formula.definition.assumed for formula in formulas))) != sp.true:
        page.say("It is assumed that ", assumed, ".")
    derived = narration.derivations(formulas) if steps else [(formula, []) for formula in formulas]
    all_steps = [step for _, passages in derived for passage in passages for step in passage.steps]
    shown = [*([activation.shown] if activation else ()), *(formula.shown for formula in formulas)]
    series = {formula: _series(formula) for formula, passages in derived if passages and not formula.closed_form}
    shown += [terms for found in series.values() for terms in found.values()]
    glossary(page, [*shown, *(labelled(side) for step in all_steps for side in step.shown)])
    if activation and activation.is_gated:
        page.say(
            *sentence("{} stands for {} at two independent copies of {}, ", phi(u), sp.Symbol("phi"), u),
            *sentence("each with its own {}, so a mean is a sum of products of two means. ", v),
            *sentence("{} is the gradient and {} the Hessian, ", *(sp.Derivative(phi(u), (u, n)) for n in (1, 2))),
            "and a product of two of them is summed over their entries.",
        )
    if steps and not all(formula.closed_form for formula in formulas):
        page.say("The calculus knows no closed form for a mean that remains in a result. Series are asymptotic.")
    if steps:
        _lemmas(page, all_steps)
    for formula, passages in derived:
        _section(page, formula, passages)
        for point, terms in series.get(formula, {}).items():
            _show_series(page, formula, point, terms)
    return page


def _prefix(name: str, formulas: Sequence["Formula"], *options: object) -> str:
    """Of the labels. The same input gives the same, and another input gives another."""
    defined = [(formula.definition.expr, formula.definition.assumed) for formula in formulas]
    digest = hashlib.sha256(repr((defined, options)).encode()).hexdigest()
    return "-".join((*re.findall("[A-Za-z0-9]+", name), digest[:6]))


def glossary(page: Document, expressions: list[sp.Expr]) -> None:
    """The symbols, and those of the functions that occur in these expressions."""
    variance = coordinate_definitions(Kind.ONE_POINT)[q]
    by_overlap = coordinate_definitions(Kind.OVERLAP)[c].subs(variance, q)
    by_distance = 1 - sp.factor(1 - coordinate_definitions(Kind.DISTANCE)[c]).subs(variance, q)
    whole = sp.Tuple(*expressions)
    page.heading(2, "Notation")
    page.say(
        *sentence("Weights have variance {} divided by the fan-in, and biases {}. ", weight_var, bias_var),
        *sentence("The activity {} of an input is the mean square of its entries. ", activity),
        *sentence(
            "Two such inputs have the overlap {}, the mean product of their entries divided by {}, ", overlap, activity
        ),
        *sentence("and the distance {}, the mean square of their difference. ", distance),
        *sentence("Their pre-activations {} and {} are centred Gaussians, of variance and correlation", u, v),
    )
    page.equation(q, variance)
    page.blocks.append(Equation((c, by_overlap, by_distance)))
    page.say(
        *sentence("E is the mean over {} and {}.", u, v),
        *(sentence(" In a kernel their variances are {} and {}.", q1, q2) if whole.has(q1, q2) else ()),
        " Indices on E give other variances and, last, another correlation." * any(map(indices, whole.atoms(Density))),
        *(span for function, spans in _GLOSSARY.items() if whole.has(function) for span in spans),
    )


def _lemmas(page: Document, steps: list[Step]) -> None:
    """Those that the steps use."""
    from symgeom.display.lemmas import LEMMAS, F  # SymPy takes a while to build them.

    rules = {step.rule for step in steps} & LEMMAS.keys()
    rules |= {needed for rule in rules for needed in LEMMAS[By(rule)].needs}
    if not rules:
        return
    sides = sp.Tuple(*(labelled(side) for step in steps for side in step.shown))
    image = sentence(" {} adds the image of the terms before it in its bracket, with names written out.", IMAGE)
    page.heading(2, "Lemmas")
    page.say(
        *sentence("Here {} and {} have any positive variances {} and {}, ", u, v, q1, q2),
        *sentence("and {}; for one variable, leave {} out. ", _INSIDE, v),
        *sentence("{} is a piecewise smooth function or a derivative of one, in the sense of distributions, ", F),
        *sentence("and every mean is taken to converge absolutely. "),
        "An equation between means holds at other variances and correlations too, which then stand as indices on E. ",
        "Over an equals sign stands the lemma (L) or the equations by which it holds; without a mark, it is algebra. ",
        *sentence("Any equation stays true when {} and {} are exchanged, ", sp.Tuple(u, q1), sp.Tuple(v, q2)),
        "so of two such images only one is given.",
        *(image if any(halved(side).has(IMAGE) for side in sides) else ()),
    )
    for rule, lemma in LEMMAS.items():
        remarks = (lemma.remark,) if lemma.remark and sides.has(lemma.subject) else ()
        for index, part in enumerate((*lemma.statement, *remarks) if rule in rules else ()):
            if not isinstance(part, tuple):
                page.equation(part.lhs, part.rhs)
            elif index:
                page.say(*part)
            else:
                page.blocks.append(Statement(rule, lemma.title, part))


def _section(page: Document, formula: "Formula", passages: list[Passage]) -> None:
    definition, name = formula.definition, formula.name * bool(formula.symbol.is_Symbol)
    words = definition.description.rstrip(".") or "A formula"
    is_defined_here = not passages and formula.symbol != definition.general
    page.heading(2, words, *((", ", equals(formula.symbol, definition.general)) if is_defined_here and name else ()))
    equations = [(passage, equation) for passage in passages for equation in _equations(formula, passage)]
    equations = _joined(equations) or [(Passage(()), Equation((formula.symbol, formula.shown), keys=(formula.symbol,)))]
    case, previous = sp.true, None
    for passage, equation in equations:
        is_own = equation.sides[0] == formula.symbol
        if passage.case != case:
            page.say(*(("If ", passage.case, ", then") if passage.case != sp.true else ("In all,",)))
        elif previous and is_own != (previous.sides[0] == formula.symbol):
            page.say("So" if is_own else "Here")
        elif passages and not previous:
            page.say("By definition," if is_own else "The activation gives")
        case, previous = passage.case, equation
        page.blocks.append(replace(equation, name=name * (equation is equations[-1][1]), is_halved=bool(passages)))
    if formula.note:
        page.say("Here " if formula.shown.is_infinite else "Where it is not finite, ", *_typeset(formula.note), ".")
    if not formula.closed_form and not passages:
        page.say("No closed form is known to the calculus; the expectation is evaluated by quadrature.")


def _typeset(note: str) -> Iterator[Span]:
    """A note is plain text, since it is a message too. Its φ and its places are mathematics."""
    for part in re.split(r"(φ|\bx = [^,;]+(?=[,;]|$))", note):
        shown: Span = sp.Symbol("phi") if part == "φ" else part
        if part.startswith("x = "):
            with suppress(SymgeomError):
                shown = equals(x, parse(part.removeprefix("x = ")))
        yield shown


def _equations(formula: "Formula", passage: Passage) -> Iterator[Equation]:
    # A long closed form that only puts in others is not printed again.
    is_cut = passage.is_reference and (width(formula.shown) > LINE or not formula.closed_form)
    for step in passage.steps[:1] if is_cut else passage.steps:
        sides = tuple(map(labelled, step.shown[:2] if is_cut else step.shown))
        cites = ((step.rule, *step.uses), *[()] * (len(sides) - 2))
        if sides[0] == formula.definition.general != formula.symbol:
            sides, cites = (formula.symbol, *sides), ((), *cites)
        weights = (equals(_w, _weight(step.shown[0])),) if step.rule == By.STEIN_WITH_WEIGHT else ()
        yield Equation(sides, cites, step.shown[:1], asides=weights)


def _weight(mean: sp.Integral) -> sp.Expr:
    factors = sp.Mul.make_args(mean.function)
    return sp.Mul(*(f for f in factors if f.func == sp.exp or f.as_base_exp()[0].func == PhiPrime))


def _joined(equations: list[tuple[Passage, Equation]]) -> list[tuple[Passage, Equation]]:
    """An equation that starts where the last one ended continues it."""
    chains: list[tuple[Passage, Equation]] = []
    for passage, equation in equations:
        if chains and (last := chains[-1][1]).sides[-1] == equation.sides[0] and chains[-1][0].case == passage.case:
            parts = last.sides + equation.sides[1:], last.cites + equation.cites, last.keys + equation.keys
            chains[-1] = passage, Equation(*parts, asides=last.asides + equation.asides)
        else:
            chains.append((passage, equation))
    return chains


def _series(formula: "Formula") -> dict[sp.Expr, sp.Expr]:
    """At each place where it has one, far enough to show a term; at 0, to fill half a line."""
    found = {}
    for point, orders in _SERIES.items():
        with suppress(SymgeomError):
            for order in orders:
                series = formula.series("q", point, order)
                if not (series.is_Order or (point == 0 and width(series) < LINE / 2)):
                    break
            found[point] = _cut(series, point, with_integrals=c not in formula.definition.expr.free_symbols)
    return found


def _show_series(page: Document, formula: "Formula", point: sp.Expr, series: sp.Expr) -> None:
    is_far_pair = point.is_infinite and c in formula.definition.expr.free_symbols
    page.say("As ", q, " tends to ", point, *((" at a fixed ", _INSIDE) if is_far_pair else ()), ",")
    is_kernel = formula.kind is Kind.TWO_POINTS and formula.symbol.is_Symbol
    page.blocks.append(
        Equation((Call(formula.symbol, q, q, c) if is_kernel else formula.symbol, series), keys=(series,))
    )


def _cut(series: sp.Expr, point: sp.Expr, with_integrals: bool) -> sp.Expr:
    """It ends before a coefficient that nobody would read; unless `with_integrals`, a later one that holds any."""
    terms = ordered_terms(series)
    for index, term in enumerate(terms if series.is_Add and terms[-1].is_Order else ()):
        if width(term) > _WIDEST_COEFFICIENT or (index and term.has(sp.Integral) and not with_integrals):
            power = term.as_independent(q)[1]
            kept = [other for other in terms[:index] if other.as_independent(q)[1] != power]
            return sp.Add(*kept, sp.Order(power, (q, point)), evaluate=False)
    return series
