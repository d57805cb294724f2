"""Derivations, series and many digits, against SymPy and mpmath."""

import signal
import sys

import mpmath
import sympy as sp
from timing import FORK, Race, first, timed

import symgeom as sg
from symgeom.checks.reference.values import integrated
from symgeom.special import elementary

COMMON = """normal_cdf erf relu leaky_relu(x,a) abs sign relu2 hardtanh relu6 hardswish elu gelu sin exp(-x^2) snake
x^3-3*x tanh sigmoid softplus silu""".split()
SECONDS_AN_INTEGRAL = 2


def derivation(_):
    def closed_forms():
        every = [sg.derive(text)[law] for text in COMMON for law in ("chi0", "chi1", "chi2", "kernel")]
        return [formula.expr for formula in every if formula.closed_form]

    def is_answered(phi, law):
        process = FORK.Process(target=_integrate, args=(phi, law))
        process.start()
        process.join()
        return process.exitcode == 0

    ours, closed = first(lambda: len(closed_forms()))
    series, _ = first(lambda: str(sg.derive("mish").chi0.series("q", 0, 4)))
    functions = [elementary(sg.derive(text).phi) for text in COMMON]
    sp.integrate(sp.exp(-(sg.symbols.x**4)), (sg.symbols.x, -sp.oo, sp.oo))  # Its tables are built once.
    theirs, answered = timed(lambda: sum(is_answered(phi, law) for phi in functions for law in range(4)))
    peer = f"{answered} from `sympy.integrate` within {SECONDS_AN_INTEGRAL} s each"
    yield Race(f"80 laws: {closed} closed forms, against {peer}", ours, theirs, 30)
    theirs, _ = timed(lambda: sp.series(elementary(sg.derive("mish").phi) ** 2, sg.symbols.x, 0, 8))
    yield Race("`series` of mish χ0 to q⁴, against `sympy.series` of φ² alone", series, theirs)


def _integrate(phi, law):
    signal.setitimer(signal.ITIMER_PROF, SECONDS_AN_INTEGRAL)
    sys.stderr = None  # SymPy crashes on a few of these, which counts as no answer.
    x, q, q2, z, c = sg.symbols.x, sg.symbols.q, sg.symbols.q2, sp.Symbol("z", real=True), sp.Symbol("c", positive=True)
    weight = sp.exp(-(x**2) / (2 * q)) / sp.sqrt(2 * sp.pi * q)
    if law < 3:
        result = sp.integrate(phi.diff(x, law) ** 2 * weight, (x, -sp.oo, sp.oo))
    else:
        other = phi.subs(x, c * sp.sqrt(q2 / q) * x + sp.sqrt(q2 * (1 - c**2)) * z)
        integrand = phi * other * weight * sp.exp(-(z**2) / 2) / sp.sqrt(2 * sp.pi)
        result = sp.integrate(integrand, (z, -sp.oo, sp.oo), (x, -sp.oo, sp.oo))
    sys.exit(int(result.has(sp.Integral)))


def digits(_):
    yield _two_point_check()
    mp, chi0 = mpmath.MPContext(), sg.derive("tanh").chi0
    for mp.dps in (30, 300):
        ours, value = timed(lambda: chi0.evalf(mp.dps, q=1))
        theirs, other = timed(
            lambda: mp.quad(lambda z: mp.tanh(z) ** 2 * mp.exp(-z * z / 2), [0, mp.inf]) * mp.sqrt(2 / mp.pi)
        )
        exact = mp.mpf(chi0.evalf(mp.dps + 5, q=1))
        both = [abs(exact - found) / exact + mp.eps for found in (value, other)]
        yield Race(f"`evalf` of tanh χ0 to {mp.dps} digits, against `mpmath.quad`", ours, theirs, None, *both)


def _two_point_check():
    mp, kernel, at = mpmath.MPContext(), sg.derive("gelu").kernel, {"q1": "1.5", "q2": "0.7", "c": "0.6"}
    mp.dps = 30
    s1, s2, c = mp.sqrt(at["q1"]), mp.sqrt(at["q2"]), mp.mpf(at["c"])
    sine = mp.sqrt(1 - c * c)

    def mean(f):
        """Beyond 12 deviations the density is below 30 digits, and a finite range suits Gauss–Legendre."""
        total = mp.quad(lambda z: f(z) * mp.exp(-z * z / 2), [-12, 0, 12], method="gauss-legendre")
        return total / mp.sqrt(2 * mp.pi)

    def phi(u):
        return u * mp.ncdf(u)

    ours, value = timed(lambda: integrated(kernel, at, 30).value)
    theirs, other = timed(lambda: mean(lambda a: phi(s1 * a) * mean(lambda b: phi(s2 * (c * a + sine * b)))))
    exact = value.context.mpf(kernel.evalf(45, **at))
    both = [abs(exact - found) / exact for found in (value, other)]
    return Race("a 30-digit two-point check of gelu, against `mpmath.quad`", ours, theirs, 5, *both)
