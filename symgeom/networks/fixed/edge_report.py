"""The edge of chaos in tables and words."""

from symgeom.display.document import Document
from symgeom.networks.fixed.edge import CriticalCurve, CriticalPoint, Stretch


def of_points(page: Document, points: list[CriticalPoint]) -> None:
    """The points at one bias variance, and the calls that initialise a network at the first stable one."""
    if not points:
        return page.say("There is no point with χ1 = 1 at this bias variance.")
    _tabulate(page, points)
    if (point := next((point for point in points if point.stable), None)) is None:
        return page.say("No point at this bias variance is stable: a deep network drifts away from it.")
    return page.table(
        ("initialise with", "weights", "biases"),
        ("torch.nn.init", f"normal_(w, std={point.gain:.8g}/fan_in**0.5)", f"normal_(b, std={point.bias_std:.8g})"),
        (
            "jax.nn.initializers",
            f'variance_scaling({point.weight_var:.8g}, "fan_in", "normal")',
            f"normal({point.bias_std:.8g})",
        ),
    )


def of_curve(page: Document, curve: CriticalCurve) -> None:
    """Where the whole edge is stable, and its marginal points."""
    page.heading(2, "The whole edge")
    if not (stretches := curve.stretches):
        return page.say("There is no edge of chaos: every point with χ1 = 1 would need a negative bias variance.")
    if stretches[0].start is stretches[0].end is not None:
        return page.say("It is one point, without a bias, at which every activity is fixed.")
    page.table(("stable", "from", "to"), *map(_row, stretches))
    if not any(stretch.stable for stretch in stretches):
        page.say("No point of it is stable.")
    if not (marginal := curve.marginal_points):
        return page.say("It has no marginal point, at which stability would change.")
    page.heading(2, "Its marginal points, at which stability changes")
    return _tabulate(page, marginal)


def _row(stretch: Stretch) -> tuple[str, ...]:
    ends = (
        f"weight_var {point.weight_var:.7g}, bias_var {point.bias_var:.7g}, q {point.q:.7g}"
        if point
        else f"q → {limit}"
        for point, limit in ((stretch.start, "0"), (stretch.end, "∞"))
    )
    return "yes" if stretch.stable else "no", *ends


def _tabulate(page: Document, points: list[CriticalPoint]) -> None:
    rows = [
        (
            *(f"{v:.13g}".replace("nan", "any") for v in (p.weight_var, p.bias_var, p.q, p.activity_slope)),
            "yes" if p.stable else "no",
        )
        for p in points
    ]
    page.table(("weight_var", "bias_var", "q", "activity slope", "stable"), *rows)
