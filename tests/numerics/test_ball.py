"""Every operation on balls holds the true value, for every point of the balls that it was given."""

import operator

import numpy as np
import pytest
from support import EFFORT, agrees

import symgeom as sg
from symgeom import mpfunctions
from symgeom.numerics.float64.ball import BALLS, FLOAT_ERRORS, Ball, Balls
from symgeom.numerics.float64.floats import FLOATS

mp = mpfunctions.context(50)
COUNT = 240 * EFFORT


def anywhere(rng):
    """A third each: near the origin, of middling size, and of any size."""
    sizes = [rng.uniform(0, 5, COUNT), 10 ** rng.uniform(-3, 3, COUNT), 10 ** rng.uniform(-250, 4.5, COUNT)]
    return np.choose(np.arange(COUNT) % 3, sizes) * rng.choice([-1, 1], COUNT)


def positive(rng):
    return np.abs(anywhere(rng))


def within_one(rng):
    return np.where(np.arange(COUNT) % 2, rng.uniform(-1, 1, COUNT), np.tanh(rng.uniform(-17, 17, COUNT)))


def moderate(rng):
    return rng.uniform(-1, 1, COUNT) * rng.choice([1, 5, 12], COUNT)


def blurred(rng, mid, blur):
    """Balls of many widths, and a true value at one end of each."""
    rad = blur * np.abs(mid) * rng.choice([0, 0, 1e-16, 1e-11, 1e-6, 3e-4], len(mid)) * (np.abs(mid) < 1e4)
    return Ball(mid, rad), [mp.mpf(m) + int(rng.choice([-1, 1])) * mp.mpf(r) for m, r in zip(mid, rad, strict=True)]


def check(operation, exact, *domains, blur=1, floor=0):
    rng = np.random.default_rng(1)
    balls, points = zip(*(blurred(rng, domain(rng), blur) for domain in domains), strict=True)
    with np.errstate(all="ignore"):
        found = operation(*balls)
    mid, rad, shift = np.broadcast_arrays(found.mid, found.rad, 0 if found.shift is None else found.shift)
    rows = np.flatnonzero(np.isfinite(mid) & np.isfinite(rad))
    assert len(rows) > 0.7 * COUNT
    for row in rows:
        at = [point[row] for point in points]
        scaled = mp.ldexp(1, -int(shift[row])) * exact(*at) if shift[row] > -1e299 else exact(*at)
        assert abs(scaled - mid[row]) <= rad[row] * (1 + 1e-12) + floor, (list(map(float, at)), mid[row], rad[row])


DOMAINS = {
    **dict.fromkeys("exp expm1 sin cos tan sinh cosh tanh sech atan asinh erf abs".split(), anywhere),
    **dict.fromkeys("sigmoid softplus Phi".split(), anywhere),
    **dict.fromkeys("log sqrt".split(), positive),
    **dict.fromkeys("asin acos atanh".split(), within_one),
    "log1p": lambda rng: np.where(np.arange(COUNT) % 3, positive(rng), within_one(rng)),
    "acosh": lambda rng: 1 + positive(rng),
}


def test_no_function_is_left_out():
    assert {name for name in vars(Balls) if name[0] != "_"} == {*DOMAINS, "Phi2", "orthant", "near_zero"}


@pytest.mark.parametrize("name", DOMAINS)
def test_functions(name):
    check(getattr(BALLS, name), getattr(mp, name), DOMAINS[name])


@pytest.mark.parametrize("name", "log log1p sqrt tanh atan sigmoid".split())
def test_functions_of_numbers_beyond_float64(name):
    check(lambda z: getattr(BALLS, name)(BALLS.exp(90 * z)), lambda z: getattr(mp, name)(mp.exp(90 * z)), moderate)


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_arithmetic(operation):
    check(operation, operation, anywhere, anywhere)
    check(lambda z: operation(0.1, z), lambda z: operation(mp.mpf("0.1"), z), anywhere)
    check(
        lambda a, b: operation(BALLS.exp(a), BALLS.exp(b)),
        lambda a, b: operation(mp.exp(a), mp.exp(b)),
        anywhere,
        anywhere,
    )


@pytest.mark.parametrize("exponent", ["2", "-1", "1/2", "3", "-3/2", "1/3", "64", "-7/10"])
def test_powers(exponent):
    check(lambda z: z ** float(mp.mpf(exponent)), lambda z: z ** mp.mpf(exponent), positive)


def test_a_ball_as_an_exponent():
    check(operator.pow, operator.pow, positive, moderate)


def test_a_taylor_polynomial_near_zero():
    series = [0, 0, *(1 / float(mp.factorial(n)) for n in range(2, 20))]
    exact = mpfunctions.context(600)
    check(lambda z: BALLS.near_zero(z, BALLS.exp(z) - 1 - z, series), lambda z: exact.expm1(z) - z, anywhere, blur=0)


@pytest.mark.parametrize("arithmetic", [BALLS, FLOAT_ERRORS])
def test_orthants(arithmetic):
    exact, edge = mpfunctions.context(120), 1 - mp.mpf(10) ** -40
    check(
        arithmetic.Phi2,
        lambda h, k, rho: exact.Phi2(exact.mpf(h), exact.mpf(k), exact.mpf(max(-edge, min(rho, edge)))),
        moderate,
        moderate,
        within_one,
        floor=1e-110,  # The reference has no more digits.
    )


def test_plain_orthants_lie_within_their_bound():
    rng = np.random.default_rng(2)
    h, rho = moderate(rng), within_one(rng)
    k = np.choose(np.arange(COUNT) % 5, [h, -h, 0 * h, rho * h, moderate(rng)])
    with np.errstate(all="ignore"):
        bounds = FLOAT_ERRORS.Phi2(Ball(h), Ball(k), Ball(rho)).rad
        for *at, bound in zip(h, k, rho, bounds, strict=True):
            assert abs(float(FLOATS.Phi2(*at)) - mp.Phi2(*map(mp.mpf, at))) <= bound + 1e-50, at


def test_an_orthant_is_the_same_with_its_tails_given_and_in_any_shape():
    rng = np.random.default_rng(3)
    h, k, rho = -3 * rng.random((5, 1, 1)), -3 * rng.random((4, 1)), rng.uniform(-1, 1, 3)
    found = FLOATS.Phi2(h, k, rho, FLOATS.Phi(h), FLOATS.Phi(k))
    assert np.array_equal(found, FLOATS.Phi2(h, k, rho))
    for value, *at in np.broadcast(found, h, k, rho):
        assert abs(value - mp.Phi2(*map(mp.mpf, at))) < 3e-16


def test_a_far_gate_keeps_its_digits():
    assert agrees(sg.derive("Phi(x - 4)").chi0(q=0.38), "2.1338083035309774e-6", 12)


@pytest.mark.parametrize(("k", "rho"), [(-6.5, -0.5), (-6.5, 0), (-6.5, 0.85), (-12, 0.95), (-5, 0.83), (-9, 0.99)])
def test_a_far_orthant_keeps_digits_of_its_own(k, rho):
    with np.errstate(all="ignore"):
        found = BALLS.Phi2(Ball(np.array([-12.0])), Ball(np.array([float(k)])), Ball(np.array([rho])))
    exact = mpfunctions.context(120)
    assert abs(found.mid[0] - exact.Phi2(*map(exact.mpf, (-12, k, rho)))) <= found.rad[0] < 1e-12 * found.mid[0]
