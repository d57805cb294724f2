"""The rules of the calculus, as a paper states them. F is any function of u and v for which the means exist."""

from dataclasses import dataclass

import sympy as sp

from symgeom.display.blocks import Cite, Span, equals, sentence
from symgeom.display.style import Call, Letter
from symgeom.gaussian.steps import By, PhiPrime
from symgeom.special import Density, Phi, Phi2, normal_pdf
from symgeom.symbols import c, q1, q2, u, v, x

F, W, k, rho, y, z = map(Letter, ("F", "w", "k", "rho", "y", "z"))
alpha1, alpha2, beta1, beta2, Z = map(Letter, ("alpha_1", "alpha_2", "beta_1", "beta_2", "Z"))
m1, m2, V11, V12, V22 = map(Letter, ("m_1", "m_2", "V_11", "V_12", "V_22"))
G1, G2, y1, y2, e1, e2 = map(Letter, ("G_1", "G_2", "y_1", "y_2", "epsilon_1", "epsilon_2"))
_LINE = (-sp.oo, sp.oo)
_r, _F, _w, _delta = c * sp.sqrt(q1) * sp.sqrt(q2), Call(F, u, v), Call(W, u, v), sp.DiracDelta(u - k)
_given, _spread = c * k * sp.sqrt(q2) / sp.sqrt(q1), q2 * (1 - c**2)


@dataclass(frozen=True)
class Lemma:
    """Its statement is sentences and displayed equations. A `remark` is made only if the steps hold its `subject`."""

    title: str
    statement: tuple[tuple[Span, ...] | sp.Eq, ...]
    remark: tuple[Span, ...] = ()
    subject: type | sp.Basic = sp.DiracDelta

    @property
    def needs(self) -> list[By]:
        """The lemmas that it cites."""
        spans = [span for part in self.statement if isinstance(part, tuple) for span in part]
        return [By(str(span.key)) for span in spans if isinstance(span, Cite)]


def _mean(integrand: sp.Expr, *where: sp.Expr) -> sp.Expr:
    names = (v,) if len(where) == 1 else (u, v)
    return sp.Integral(integrand * Density(*names, *(where or (q1, q2, c))), *((name, *_LINE) for name in names))


def _stein(weight: sp.Expr, mean: sp.Expr, along_u: sp.Expr, along_v: sp.Expr) -> sp.Expr:
    rates = zip((along_u, along_v), (u, v), strict=True)
    return mean * _mean(weight * _F) + sp.Add(*(rate * _mean(weight * sp.Derivative(_F, z)) for rate, z in rates))


_tilt = sp.exp(alpha1 * u + alpha2 * v - beta1 * u**2 / 2 - beta2 * v**2 / 2)
_determinant = (1 + beta1 * q1) * (1 + beta2 * q2) - beta1 * beta2 * _r**2
_moved, _gain = Call(F, u + m1, v + m2), sp.exp(alpha1 * m1 / 2 + alpha2 * m2 / 2)
_scores = m1 / sp.sqrt(V11 + e1), m2 / sp.sqrt(V22 + e2)
_deltas = [sp.DiracDelta(u - k, order) for order in range(3)]
_price = equals(sp.Derivative(_mean(_F), c), sp.sqrt(q1) * sp.sqrt(q2) * _mean(sp.Derivative(_F, u, v)))

LEMMAS = {
    By.SYMMETRY: Lemma(
        "Symmetry",
        (
            sentence("The pair {} has the law of {}. ", sp.Tuple(-u, -v), sp.Tuple(u, v))
            + sentence("So {}, and an odd integrand has mean 0.", equals(_mean(Call(F, -u, -v)), _mean(_F))),
        ),
    ),
    By.STEIN: Lemma(
        "Stein's lemma",
        (
            sentence("Integration by parts against the density gives"),
            equals(_mean(u * _F), _stein(sp.S.One, sp.S.Zero, q1, _r)),
        ),
        sentence(
            "A step in {} leaves a delta, and beside {} any other factor is taken at {}.", F, _delta, equals(u, k)
        ),
    ),
    By.SHIFT: Lemma(
        "Shift of the mean",
        (
            sentence("With {} and {},", equals(m1, alpha1 * q1 + alpha2 * _r), equals(m2, alpha1 * _r + alpha2 * q2)),
            equals(_mean(sp.exp(alpha1 * u + alpha2 * v) * _F), _gain * _mean(_moved)),
        ),
        sentence("If {} is constant, {} and {} may be complex.", F, alpha1, alpha2),
        sp.I,
    ),
    By.SQUARE: Lemma(
        "Completing the square",
        (
            sentence("A weight is a constant times"),
            equals(_w, _tilt),
            sentence("such as the normal density {}, or a product of those. ", equals(PhiPrime(x), normal_pdf(x)))
            + sentence("Let {} and {} be positive. ", 1 + beta1 * q1, equals(Z, _determinant))
            + sentence("Then {} times the density is a multiple of the Gaussian with the variances and covariance", W),
            equals(V11, q1 * (1 + beta2 * q2 * (1 - c**2)) / Z),
            equals(V22, q2 * (1 + beta1 * q1 * (1 - c**2)) / Z),
            equals(V12, _r / Z),
            sentence("and the means {} ", equals(m1, V11 * alpha1 + V12 * alpha2))
            + sentence("and {}. So", equals(m2, V12 * alpha1 + V22 * alpha2)),
            equals(_mean(_w * _F), _gain * _mean(_moved, V11, V22, V12 / sp.sqrt(V11 * V22)) / sp.sqrt(Z)),
        ),
    ),
    By.CONDITIONING: Lemma(
        "Conditioning",
        (
            sentence("Given {}, {} has mean {} and variance {}. So", equals(u, k), v, _given, _spread),
            equals(_mean(_delta * _F), Density(k, q1).doit() * _mean(Call(F, k, v + _given), _spread)),
            sentence("Applied twice, this says that the mean of two deltas is the joint density at their place."),
        ),
    ),
    By.STEIN_AT_DELTA: Lemma(
        "Stein's lemma at a delta",
        (
            sentence("Under the conditional law of {}, Stein's lemma reads", Cite(By.CONDITIONING)),
            equals(_mean(v * _delta * _F), _stein(_delta, _given, sp.S.Zero, _spread)),
        ),
    ),
    By.STEIN_WITH_WEIGHT: Lemma(
        "Stein's lemma with a weight",
        (
            sentence("With {} and its Gaussian as in {},", W, Cite(By.SQUARE)),
            equals(_mean(u * _w * _F), _stein(_w, m1, V11, V12)),
        ),
        sentence("If the integrand holds a delta too, that Gaussian is first conditioned on it."),
    ),
    By.PARTS: Lemma(
        "Derivatives of a delta",
        (
            sentence("{}, {}, ", *(equals(u * _deltas[n], k * _deltas[n] - n * _deltas[n - 1]) for n in (1, 2)))
            + sentence("and so on. Put this into the left side of {}, ", Cite(By.STEIN))
            + sentence("and solve for the highest derivative; with a delta in each variable, solve that equation ")
            + sentence("together with its image."),
        ),
    ),
    By.REGRESSION: Lemma(
        "Regression",
        (
            sentence("In law, {}, ", equals(u, c * sp.sqrt(q1) / sp.sqrt(q2) * v + sp.sqrt(q1) * sp.sqrt(1 - c**2) * z))
            + sentence("with {} standard normal and independent of {}. ", z, v)
            + sentence("So the mean of a polynomial in {} times a function of {} is a mean over one variable.", u, v),
        ),
    ),
    By.ORTHANT: Lemma(
        "Orthant probabilities",
        (
            sentence("Let {} and {} be jointly Gaussian, of means {} and {}, ", y1, y2, m1, m2)
            + sentence("variances {} and {} and covariance {}. ", V11, V22, V12)
            + sentence("Let {} be the unit step {}, with {}, ", G1, sp.Symbol("Heaviside"), equals(e1, 0))
            + sentence("or {}, with {}; and so for {}. ", sp.Symbol("Phi"), equals(e1, 1), G2)
            + sentence("Since {} is the chance that {} exceeds one more standard normal, ", Phi(y), y)
            + sentence("{} and", equals(_mean(Call(G1, y1)), Phi(_scores[0]))),
            equals(_mean(Call(G1, y1) * Call(G2, y2)), Phi2(*_scores, V12 / sp.sqrt((V11 + e1) * (V22 + e2)))),
            sentence("Here {} is the CDF of two standard normals of correlation {}. ", Phi2(y, z, rho), rho)
            + sentence("At zero, {}, ", equals(Phi2(0, 0, rho, evaluate=False), sp.acos(-rho) / (2 * sp.pi)))
            + sentence("which is {}.", Phi2(0, 0, rho)),
        ),
    ),
    By.PRICE: Lemma(
        "Price's theorem",
        (sentence("The density's derivative in the covariance is its mixed derivative, so"), _price),
    ),
    By.DIFFERENTIATION: Lemma(
        "Derivatives of a mean",
        (
            sentence("A derivative in a parameter is taken under the mean, and"),
            _price,
            equals(sp.Derivative(_mean(_F), q1), _mean(u * sp.Derivative(_F, u)) / (2 * q1)),
            sentence("By {}, the factor {} may be traded for one more derivative.", Cite(By.STEIN), u),
        ),
    ),
    By.DIAGONAL: Lemma(
        "The diagonal",
        (
            sentence("At equal variances, {} tends to {} as {} tends to 1, ", v, u, c)
            + sentence("and {} to {} if {} holds no delta. ", _mean(_F), _mean(Call(F, u, u)), F)
            + sentence("So a closed form at {} means its limit.", equals(c, 1)),
        ),
        sentence("There {}, ", equals(Phi2(y, z, 1), Phi(sp.Min(y, z))))
        + sentence("and {}.", equals(Phi2(y, z, -1), sp.Max(0, Phi(y) - Phi(-z)))),
        Phi2,
    ),
}
