"""The rules of the calculus, as a paper states them. F is any function of u and v for which the means exist."""

from dataclasses import dataclass

import sympy as sp

from symgeom.display.style import Call, Letter
from symgeom.gaussian.steps import By, PhiPrime
from symgeom.special import Density, Phi, Phi2, normal_pdf
from symgeom.symbols import c, q1, q2, u, v, x

F, W, k, rho, y, z = map(Letter, ("F", "w", "k", "rho", "y", "z"))
alpha1, alpha2, beta1, beta2, zeta = map(Letter, ("alpha_1", "alpha_2", "beta_1", "beta_2", "zeta"))
m1, m2, V11, V12, V22 = map(Letter, ("m_1", "m_2", "V_11", "V_12", "V_22"))
G1, G2, y1, y2, e1, e2 = map(Letter, ("G_1", "G_2", "y_1", "y_2", "epsilon_1", "epsilon_2"))
_LINE = (-sp.oo, sp.oo)
_r, _F, _w, _delta = c * sp.sqrt(q1) * sp.sqrt(q2), Call(F, u, v), Call(W, u, v), sp.DiracDelta(u - k)
_given, _spread = c * k * sp.sqrt(q2) / sp.sqrt(q1), q2 * (1 - c**2)


@dataclass(frozen=True)
class Lemma:
    """Its statement is sentences, as tuples of text and mathematics, between equations. It may use those it `needs`."""

    title: str
    statement: tuple[tuple[str | sp.Basic | By, ...] | sp.Eq, ...]
    needs: tuple[By, ...] = ()


def _mean(integrand: sp.Expr, *where: sp.Expr) -> sp.Expr:
    names = (v,) if len(where) == 1 else (u, v)
    return sp.Integral(integrand * Density(*names, *(where or (q1, q2, c))), *((name, *_LINE) for name in names))


def _is(left: sp.Expr, right: sp.Expr) -> sp.Eq:
    return sp.Eq(left, right, evaluate=False)


def _stein(weight: sp.Expr, mean: sp.Expr, along_u: sp.Expr, along_v: sp.Expr) -> sp.Expr:
    rates = zip((along_u, along_v), (u, v), strict=True)
    return mean * _mean(weight * _F) + sp.Add(*(rate * _mean(weight * sp.Derivative(_F, z)) for rate, z in rates))


_tilt = sp.exp(alpha1 * u + alpha2 * v - beta1 * u**2 / 2 - beta2 * v**2 / 2)
_moved, _gain = Call(F, u + m1, v + m2), sp.exp(alpha1 * m1 / 2 + alpha2 * m2 / 2)
_scores = m1 / sp.sqrt(V11 + e1), m2 / sp.sqrt(V22 + e2)
_deltas = [sp.DiracDelta(u - k, order) for order in range(3)]
_Theta, _Phi = sp.Symbol("Heaviside"), sp.Symbol("Phi")

LEMMAS = {
    By.SYMMETRY: Lemma(
        "Symmetry",
        (
            (
                *("The pair ", sp.Tuple(-u, -v), " has the law of ", sp.Tuple(u, v), ". So "),
                *(_is(_mean(Call(F, -u, -v)), _mean(_F)), ", and an odd integrand has mean 0."),
            ),
        ),
    ),
    By.STEIN: Lemma(
        "Stein's lemma",
        (
            ("Integration by parts against the density gives",),
            _is(_mean(u * _F), _stein(sp.S.One, sp.S.Zero, q1, _r)),
            (
                *("The derivative of a step is a delta, and beside ", _delta, " any other factor is taken at "),
                *(_is(u, k), "."),
            ),
        ),
    ),
    By.SHIFT: Lemma(
        "Shift of the mean",
        (
            ("With ", _is(m1, alpha1 * q1 + alpha2 * _r), " and ", _is(m2, alpha1 * _r + alpha2 * q2), ","),
            _is(_mean(sp.exp(alpha1 * u + alpha2 * v) * _F), _gain * _mean(_moved)),
            ("If ", F, " is constant, ", alpha1, " and ", alpha2, " may be complex."),
        ),
    ),
    By.SQUARE: Lemma(
        "Completing the square",
        (
            (
                *(
                    "Let ",
                    _is(_w, _tilt),
                    ". The normal density ",
                    _is(PhiPrime(x), normal_pdf(x)),
                    " is such a weight, ",
                ),
                *("up to a constant. With ", _is(zeta, (1 + beta1 * q1) * (1 + beta2 * q2) - beta1 * beta2 * _r**2)),
                ", the weight times the density is a multiple of the Gaussian density of variances and covariance",
            ),
            _is(V11, q1 * (1 + beta2 * q2 * (1 - c**2)) / zeta),
            _is(V22, q2 * (1 + beta1 * q1 * (1 - c**2)) / zeta),
            _is(V12, _r / zeta),
            (
                "and of means ",
                _is(m1, V11 * alpha1 + V12 * alpha2),
                " and ",
                _is(m2, V12 * alpha1 + V22 * alpha2),
                ". So",
            ),
            _is(_mean(_w * _F), _gain * _mean(_moved, V11, V22, V12 / (sp.sqrt(V11) * sp.sqrt(V22))) / sp.sqrt(zeta)),
        ),
    ),
    By.CONDITIONING: Lemma(
        "Conditioning",
        (
            ("Given ", _is(u, k), ", ", v, " has mean ", _given, " and variance ", _spread, ". So"),
            _is(
                _mean(_delta * _F),
                normal_pdf(k / sp.sqrt(q1)) / sp.sqrt(q1) * _mean(Call(F, k, v + _given), _spread),
            ),
            ("Applied twice, this says that the mean of two deltas is the joint density at their place.",),
        ),
    ),
    By.STEIN_AT_DELTA: Lemma(
        "Stein's lemma at a delta",
        (
            ("Under the conditional law of ", By.CONDITIONING, ", Stein's lemma reads"),
            _is(_mean(v * _delta * _F), _stein(_delta, _given, sp.S.Zero, _spread)),
        ),
        (By.CONDITIONING,),
    ),
    By.STEIN_WITH_WEIGHT: Lemma(
        "Stein's lemma with a weight",
        (
            ("Under the Gaussian of ", By.SQUARE, ", Stein's lemma reads"),
            _is(_mean(u * _w * _F), _stein(_w, m1, V11, V12)),
            ("If the weight also holds a delta, that Gaussian is conditioned on it.",),
        ),
        (By.SQUARE,),
    ),
    By.PARTS: Lemma(
        "Derivatives of a delta",
        (
            (
                *(
                    _is(u * _deltas[1], k * _deltas[1] - _delta),
                    ", ",
                    _is(u * _deltas[2], k * _deltas[2] - 2 * _deltas[1]),
                ),
                *(", and so on. Put this into the left side of ", By.STEIN, ", and solve for the highest derivative;"),
                " with a delta in each variable, solve that equation together with its image.",
            ),
        ),
        (By.STEIN,),
    ),
    By.REGRESSION: Lemma(
        "Regression",
        (
            (
                *(
                    "In law, ",
                    _is(u, c * sp.sqrt(q1) / sp.sqrt(q2) * v + sp.sqrt(q1) * sp.sqrt(1 - c**2) * z),
                    ", with ",
                ),
                *(z, " standard normal and independent of ", v, ". So the mean of a polynomial in ", u, " times a "),
                *("function of ", v, " is a mean over ", v, " alone."),
            ),
        ),
    ),
    By.ORTHANT: Lemma(
        "Orthant probabilities",
        (
            (
                *("Let ", y1, " and ", y2, " be jointly Gaussian, of means ", m1, " and ", m2, ", variances ", V11),
                *(" and ", V22, " and covariance ", V12, ". Let ", G1, " be the step ", _Theta, ", with ", _is(e1, 0)),
                *(
                    ", or ",
                    _Phi,
                    ", with ",
                    _is(e1, 1),
                    "; and so for ",
                    G2,
                    ". Since ",
                    Phi(y),
                    " is the chance that ",
                ),
                *(y, " exceeds one more standard normal, ", _is(_mean(Call(G1, y1)), Phi(_scores[0])), " and"),
            ),
            _is(_mean(Call(G1, y1) * Call(G2, y2)), Phi2(*_scores, V12 / (sp.sqrt(V11 + e1) * sp.sqrt(V22 + e2)))),
            (
                *("Here ", Phi2(y, z, rho), " is the CDF of two standard normals of correlation ", rho, ". At zero, "),
                _is(Phi2(0, 0, rho, evaluate=False), sp.acos(-rho, evaluate=False) / (2 * sp.pi)),
                *(", which is ", sp.Rational(1, 4) + sp.asin(rho) / (2 * sp.pi), "."),
            ),
        ),
    ),
    By.PRICE: Lemma(
        "Price's theorem",
        (
            ("The derivative of the density in the covariance is its mixed derivative in the two variables, so",),
            _is(sp.Derivative(_mean(_F), c), sp.sqrt(q1) * sp.sqrt(q2) * _mean(sp.Derivative(_F, u, v))),
        ),
    ),
    By.DIFFERENTIATION: Lemma(
        "Derivatives of a mean",
        (
            ("A derivative in a parameter is taken under the mean, and",),
            _is(sp.Derivative(_mean(_F), c), sp.sqrt(q1) * sp.sqrt(q2) * _mean(sp.Derivative(_F, u, v))),
            _is(sp.Derivative(_mean(_F), q1), _mean(u * sp.Derivative(_F, u)) / (2 * q1)),
            ("By ", By.STEIN, ", the factor ", u, " may be traded for one more derivative."),
        ),
        (By.STEIN,),
    ),
    By.DIAGONAL: Lemma(
        "The diagonal",
        (
            (
                *("At equal variances, ", v, " tends to ", u, " as ", c, " tends to 1, and ", _mean(_F), " to "),
                *(_mean(Call(F, u, u)), ". In a closed form, take the limit; "),
                *(
                    _is(Phi2(y, z, 1), Phi(sp.Min(y, z))),
                    ", and ",
                    _is(Phi2(y, z, -1), sp.Max(0, Phi(y) - Phi(-z))),
                    ".",
                ),
            ),
        ),
    ),
}
