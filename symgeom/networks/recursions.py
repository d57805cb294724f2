"""The recursions through depth, as formulas. The map of an activation runs those of a curve as they stand here."""

import sympy as sp

from symgeom.display.document import Displayed, Document
from symgeom.symbols import activity, distance, overlap

chi0, chi1, chi2 = (sp.Function(f"chi{k}")(activity) for k in range(3))
m, g, p, r, h, d, n, gamma = sp.symbols("m g p r h d n gamma")
curvature = n * gamma**2


def _prime(law: sp.Expr, order: int = 1) -> sp.Expr:
    return law.diff(activity, order)


# With position x, tangent e and second derivative H: (A, m, g, p, r, h) = (x·x, x·e, e·e, x·H, e·H, H·H)/n.
_metric = chi1 * g + 2 * _prime(chi1) * m**2
CURVE = {
    m: _prime(chi0) * m,
    g: _metric,
    p: _prime(chi0) * (p + g) + 2 * _prime(chi0, 2) * m**2 - _metric,
    r: chi1 * r + _prime(chi1) * m * (3 * g + 2 * p) + 2 * _prime(chi1, 2) * m**3,
    h: chi1 * h
    + 3 * chi2 * g**2
    + 2 * _prime(chi1) * (p * (p + g) + 2 * r * m)
    + 4 * _prime(chi1, 2) * m**2 * p
    + 12 * _prime(chi2) * g * m**2
    + 4 * _prime(chi2, 2) * m**4,
}
SPHERE = {g: chi1 * g, curvature: curvature / chi1 + d * (d + 2) * chi2 / chi1**2}
CURVATURE_LIMIT = d * (d + 2) * chi2 / (chi1 * (chi1 - 1))


class Recursions(Displayed):
    """Each maps a quantity to its value one layer on, in the laws of the present layer's activity A."""

    points = {activity: chi0, overlap: sp.Function("psi")(overlap), distance: sp.Function("xi")(distance)}  # noqa: RUF012
    sphere = SPHERE
    curve = CURVE
    curvature_limit = CURVATURE_LIMIT

    def document(self) -> Document:
        page, following = Document(), sp.Function("next")
        for title, recursions in (
            ("Two inputs of equal activity", self.points),
            ("A manifold of dimension d on which the activity is constant", self.sphere),
            (
                "Any curve: m, g, p, r, h are x·e, e·e, x·H, e·H, H·H per neuron, for tangent e and its derivative H",
                self.curve,
            ),
        ):
            page.say(title + ".")
            for quantity, value in recursions.items():
                page.equation(following(quantity), value)
        page.say("In the chaotic phase, at the fixed point of the activity, the curvature tends to")
        page.equation(curvature, self.curvature_limit)
        return page


def recursions() -> Recursions:
    """The recursions of activity, overlap, distance, metric and curvature, and the limit of the curvature.

    >>> sg.recursions().points
    {activity: chi0(activity), overlap: psi(overlap), distance: xi(distance)}
    """
    return Recursions()
