"""Private mpmath contexts, extended by the special functions of the laws."""

import threading
from collections.abc import Callable
from functools import lru_cache, partial

from mpmath import MPContext, mpf


def context(digits: int) -> MPContext:
    """A context for this thread alone, so that mpmath's global precision is never touched. Do not change it."""
    return _context(digits, threading.get_ident())


@lru_cache(maxsize=64)
def _context(digits: int, thread: int) -> MPContext:
    mp = MPContext()
    mp.dps = digits
    for name in ("exp", "sinh", "cosh", "tanh", "sin", "cos", "erf"):
        setattr(mp, name, _saturating(mp, getattr(mp, name)))
    erfc, huge, root = mp.erfc, mp.ldexp(1, 400), -mp.sqrt(2)  # It squares a large argument as a float.
    mp.erfc = lambda z: erfc(z) if abs(z) < huge else 1 - mp.sign(z)
    mp.Phi = lambda z: mp.erfc(z / root) / 2
    mp.Phi2 = partial(_bivariate_normal_cdf, mp)
    mp.softplus = lambda z: mp.log1p(mp.exp(z))
    mp.sigmoid = lambda z: 1 / (1 + mp.exp(-z))
    mp.root_between = partial(_root_between, mp)
    mp.Abs = mp.abs = abs
    return mp


def _saturating(mp: MPContext, function: Callable[..., mpf]) -> Callable[..., mpf]:
    """mpmath needs as many bits as its argument is large, so a tower such as exp(exp(1e7)) would never return."""
    ceiling = mp.ldexp(1, 2000)
    return lambda z, **options: function(z if abs(z) < ceiling else mp.sign(z) * ceiling, **options)


def _root_between(mp: MPContext, g: Callable[..., mpf], lo: mpf, hi: mpf) -> mpf:
    """mpmath stops where g is small and its steps short, so both are put on the scale of the bracket."""
    margin = mp.eps**0.8
    ends = (margin, 1 - margin)
    first, last = (g(lo + (hi - lo) * share) for share in ends)
    if first * last >= 0:  # The root is within a rounding of one end.
        return lo if abs(first) < abs(last) else hi

    def scaled(share: mpf) -> mpf:
        return g(lo + (hi - lo) * share) / (last - first)

    share = mp.findroot(scaled, ends, solver="anderson", verify=False)
    if not (0 <= share <= 1 and scaled(share - margin) * scaled(share + margin) <= 0):
        share = mp.findroot(scaled, ends, solver="bisect", verify=False, maxsteps=mp.prec)
    return lo + (hi - lo) * share


def _owens_t(mp: MPContext, h: mpf, a: mpf) -> mpf:
    """Owen's T by a series of positive terms, which for h = 0 is Euler's for the arctangent."""
    h = abs(h)
    if abs(a) > 1:
        tail, far = mp.Phi(-h), mp.Phi(-h * abs(a))
        return mp.sign(a) * ((tail + far) / 2 - tail * far - _owens_t(mp, h * abs(a), 1 / abs(a)))
    reach = mp.sqrt(2 * mp.prec)
    a = a if h * abs(a) < reach else mp.sign(a) * reach / h  # The integrand has died away by then.
    ratio, level = a * a / (1 + a * a), h * h * (1 + a * a) / 2
    bits = mp.prec + 20  # The sum is at least 1, so fixed point serves, and is ten times as quick.
    fall, rise = (int(mp.ldexp(factor, bits)) for factor in (ratio, ratio * level))
    k, lead, term, total = 0, 1 << bits, 1 << bits, 1 << bits
    while k < rise >> bits or term > total >> mp.prec:
        k += 1
        lead = (lead * rise >> bits) * 2 // (2 * k + 1)
        term = (term * fall >> bits) * 2 * k // (2 * k + 1) + lead
        total += term
    return a / (1 + a * a) * mp.exp(-level) * mp.ldexp(total, -bits) / (2 * mp.pi)


def _bivariate_normal_cdf(mp: MPContext, h: mpf, k: mpf, rho: mpf) -> mpf:
    """To the working precision relative to Φ(max(h, k))."""
    spread = mp.sqrt((1 - rho) * (1 + rho))
    if h == 0 and k == 0:
        return mp.acos(-rho) / (2 * mp.pi)
    if h > 0:
        return mp.Phi(k) - _bivariate_normal_cdf(mp, -h, k, -rho)
    if k > 0:
        return _bivariate_normal_cdf(mp, k, h, rho)
    if mp.im(spread) or not spread:
        raise ZeroDivisionError
    return mp.fsum(mp.Phi(s) / 2 - _owens_t(mp, s, (t - rho * s) / (s * spread)) for s, t in ((h, k), (k, h)) if s != 0)
