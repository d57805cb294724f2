"""Which checks `verify` runs."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

from symgeom.checks.claim_check import claim_check
from symgeom.checks.claims import Claim, Claimed, read_claim
from symgeom.checks.fixed_points import fixed_point_checks
from symgeom.checks.formulas import formula_checks
from symgeom.checks.points import Space
from symgeom.checks.report import Check, Report
from symgeom.checks.steps import step_checks
from symgeom.display import text
from symgeom.errors import ArgumentError
from symgeom.laws.documents import title
from symgeom.laws.formula import Formula, Number
from symgeom.laws.laws import Laws, derive
from symgeom.laws.texts import law_name
from symgeom.networks.mean_field import MeanField
from symgeom.numerics.precise.digits import check_digits

Job = Callable[[], Iterable[Check]]


def verify(
    phi: object,
    digits: int = 30,
    *,
    claims: Mapping[str | Formula, Claimed] | None = None,
    steps: bool = False,
    weight_var: Number | None = None,
    bias_var: Number | None = None,
    progress: Callable[..., Iterable[Job]] | None = None,
) -> Report:
    r"""Check formulas to so many `digits`, against quadrature of their definitions. The result is a `Report`.

    `phi` is a Formula, or anything that `derive` takes: then every law is checked, and the fixed point at `weight_var`
    and `bias_var`. With `claims`, a mapping from formulas to what they are said to be, those are checked instead.
    `steps` adds every step of the derivation. `progress` wraps the work, as `tqdm` does.

    >>> sg.verify("relu", claims={"E[phi'(u)^4]": r"\frac{1}{2}"}).passed
    True
    >>> sg.verify(sg.expect("max(u, v)"), 15).passed
    True
    """
    subject, digits = phi if isinstance(phi, Formula) else derive(phi), check_digits(digits)
    if not isinstance(claims, Mapping | None):
        raise ArgumentError('claims is a mapping, such as {"chi1": "weight_var/2"}')
    if weight_var is None and bias_var is not None:
        raise ArgumentError("give weight_var as well as bias_var")
    if weight_var is not None and isinstance(subject, Formula):
        raise ArgumentError("weight_var chooses the fixed point of an activation, and a Formula has none")
    formulas = [subject] if isinstance(subject, Formula) else list(subject)
    formulas[0].lambdify()  # An undefined function has no numbers: that is bad input, not an inconclusive check.
    jobs: list[Job] = []
    for key, claim in (claims or {}).items():
        formula = key if isinstance(key, Formula) else _spelled(key, subject)
        name = _name(formula) if isinstance(key, Formula) else law_name(key) or key.strip()
        jobs.append(partial(_claim_checks, formula, read_claim(claim, formula), digits, name))
    if not claims:
        jobs += [partial(formula_checks, formula, digits, _name(formula)) for formula in formulas]
    if not claims and isinstance(subject, Laws):
        parameters = Space(subject.chi0).settings[0]
        bound = subject.bind({name: str(value) for name, value in parameters.items()})
        network = None if weight_var is None else MeanField(bound, weight_var, bias_var or 0)
        jobs.append(partial(fixed_point_checks, bound, parameters, network, digits))
    if steps:
        jobs.append(lambda: step_checks(subject.steps, formulas[0], digits))
    checks = [check for job in (jobs if progress is None else progress(jobs, total=len(jobs))) for check in job()]
    return Report(title(subject.activation) if subject.activation else _name(formulas[0]), digits, tuple(checks))


def _spelled(key: str, subject: Laws | Formula) -> Formula:
    if isinstance(subject, Formula) and key == subject.name:
        return subject
    if subject.activation is None:
        raise ArgumentError("this Formula has no activation, so the key of a claim must be a Formula")
    return (subject if isinstance(subject, Laws) else derive(subject.activation)).formula(key)


def _name(formula: Formula) -> str:
    return formula.name if formula.symbol.is_Symbol else text.inline(formula.symbol)


def _claim_checks(formula: Formula, claim: Claim, digits: int, name: str) -> Iterator[Check]:
    yield claim_check(formula, claim, digits, name)
