"""Which checks `verify` runs."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

from symgeom.checks.claim_check import claim_check
from symgeom.checks.claim_text import is_name_of
from symgeom.checks.claims import Claim, Claimed, read_claim
from symgeom.checks.fixed_points import fixed_point_checks
from symgeom.checks.formulas import formula_checks
from symgeom.checks.points import Space
from symgeom.checks.report import Check, Job, Report
from symgeom.checks.steps import step_jobs
from symgeom.display import text
from symgeom.errors import ArgumentError
from symgeom.laws.documents import title
from symgeom.laws.formula import Formula
from symgeom.laws.laws import Laws, derive
from symgeom.laws.operands import Number
from symgeom.networks.block_laws import BlockLaws
from symgeom.networks.blocks import Block
from symgeom.networks.mean_field import MeanField
from symgeom.numerics.precise.digits import check_digits

Subject = Laws | Formula | BlockLaws


def verify(
    phi: object,
    digits: int = 30,
    *,
    claims: Mapping[str, Claimed] | Mapping[Formula, Claimed] | None = None,
    steps: bool = False,
    weight_var: Number | None = None,
    bias_var: Number | None = None,
    progress: Callable[..., Iterable[Job]] | None = None,
) -> Report:
    r"""Check formulas to so many `digits`, against quadrature of their definitions. The result is a `Report`.

    `phi` is a Formula, a block, or anything that `derive` takes: then every law is checked, and the fixed point at
    `weight_var` and `bias_var`. `claims` maps formulas to what they are said to be, as text, LaTeX, SymPy or a function
    of mpmath numbers; then those are checked instead. `steps` adds every step of the derivation. `progress` wraps the
    work, as `tqdm` does.

    >>> sg.verify("relu", claims={"E[phi'(u)^4]": r"\frac{1}{2}"}).passed
    True
    >>> sg.verify("relu", claims={"chi0": "q^2/2"}).checks[0].detail.split("; ")[-1]
    'yours is q times ours'
    >>> sg.verify(sg.expect("u*relu(u)"), 15, steps=True).passed
    True
    """
    subject, digits = _subject(phi), check_digits(digits)
    if not isinstance(claims, Mapping | None):
        raise ArgumentError('claims is a mapping, such as {"chi1": "weight_var/2"}')
    if weight_var is None and bias_var is not None:
        raise ArgumentError("give weight_var as well as bias_var")
    if weight_var is not None and (claims or not isinstance(subject, Laws)):
        raise ArgumentError("weight_var chooses the fixed point of an activation, and none is checked here")
    formulas = [subject] if isinstance(subject, Formula) else list(subject)
    formulas[0].lambdify()  # An undefined function has no numbers: that is bad input, not an inconclusive check.
    jobs: list[Job] = []
    for key, claim in (claims or {}).items():
        formula = _spelled(key, subject, formulas)
        name = _name(formula) if isinstance(key, Formula) or formula in formulas else key.strip()
        jobs.append(partial(_claim_checks, formula, read_claim(claim, formula), digits, name))
    if not claims:
        jobs += [partial(formula_checks, formula, digits, _name(formula)) for formula in formulas]
    if not claims and isinstance(subject, Laws):
        parameters = Space(subject.chi0).settings[0]
        bound = subject.bind({name: str(value) for name, value in parameters.items()})
        network = None if weight_var is None else MeanField(bound, weight_var, bias_var or 0)  # type: ignore[arg-type]
        jobs.append(partial(fixed_point_checks, bound, parameters, network, digits))
    if steps and isinstance(subject, BlockLaws):
        jobs += [job for law in formulas for job in step_jobs(law.steps, law, digits, f"{law.name} step")]
    elif steps and not isinstance(subject, BlockLaws):
        jobs += step_jobs(subject.steps, formulas[0], digits)
    checks = [check for job in (jobs if progress is None else progress(jobs, total=len(jobs))) for check in job()]
    return Report(_title(subject), digits, tuple(checks))


def _subject(phi: object) -> Subject:
    return phi.laws if isinstance(phi, Block) else phi if isinstance(phi, Formula | BlockLaws) else derive(phi)


def _title(subject: Subject) -> str:
    if isinstance(subject, BlockLaws):
        return repr(subject.block)
    if isinstance(subject, Laws):
        return title(subject.activation)
    return title(subject.activation) if subject.activation else _name(subject)


def _spelled(key: object, subject: Subject, formulas: list[Formula]) -> Formula:
    if isinstance(key, Formula):
        return key
    if not isinstance(key, str):
        raise ArgumentError(f"the key of a claim is text or a Formula, not {type(key).__name__}")
    if own := [formula for formula in formulas if is_name_of(formula, key)]:
        return own[0]
    if isinstance(subject, BlockLaws):
        return subject[key]
    if subject.activation is None:
        raise ArgumentError("this Formula has no activation, so the key of a claim must be a Formula")
    return (subject if isinstance(subject, Laws) else derive(subject.activation)).formula(key)


def _name(formula: Formula) -> str:
    return formula.name if formula.symbol.is_Symbol else text.inline(formula.symbol)


def _claim_checks(formula: Formula, claim: Claim, digits: int, name: str) -> Iterator[Check]:
    yield claim_check(formula, claim, digits, name)
