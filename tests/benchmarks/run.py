"""Print each speed ratio from one run, with the error of both sides. See docs/performance.md."""

import argparse
import multiprocessing
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import mpmath
import numpy as np
import sympy as sp
from scipy import integrate, optimize, special

import symgeom as sg
from symgeom.checks.reference.values import integrated
from symgeom.networks.simulation.neuron import neuron
from symgeom.special import elementary

RNG = np.random.default_rng(0)
MILLION = 10**6
COMMON = """normal_cdf erf relu leaky_relu(x,a) abs sign relu2 hardtanh relu6 hardswish elu gelu sin exp(-x^2) snake
x^3-3*x tanh sigmoid softplus silu""".split()


def timed(work, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def report(work, ours, theirs, goal, our_error=None, their_error=None):
    errors = ["–" if error is None else f"{float(error):.0e}" for error in (our_error, their_error)]
    print(
        f"| {work} | {ours:.3g} s | {theirs:.3g} s | {theirs / ours:.3g}× | {goal} | {' | '.join(errors)} |", flush=True
    )


def precise_errors(formula, arguments, results, count=6):
    """The largest error of each result on the first few points, against 20 digits."""
    points = [{name: float(np.broadcast_to(v, MILLION)[i]) for name, v in arguments.items()} for i in range(count)]
    exact = np.array([float(formula.evalf(20, **point)) for point in points])
    return [np.abs(result[:count] - exact).max() / np.abs(exact).max() for result in results]


def _sympy_integral(text, law):
    sys.stderr = None  # SymPy crashes on a few of these, which counts as no answer.
    x, q, q2, z = sg.symbols.x, sg.symbols.q, sg.symbols.q2, sp.Symbol("z", real=True)
    phi, c = elementary(sg.derive(text).phi), sp.Symbol("c", positive=True)
    weight = sp.exp(-(x**2) / (2 * q)) / sp.sqrt(2 * sp.pi * q)
    if law < 3:
        result = sp.integrate(phi.diff(x, law) ** 2 * weight, (x, -sp.oo, sp.oo))
    else:
        other = phi.subs(x, c * sp.sqrt(q2 / q) * x + sp.sqrt(q2 * (1 - c**2)) * z)
        result = sp.integrate(
            phi * other * weight * sp.exp(-(z**2) / 2) / sp.sqrt(2 * sp.pi), (z, -sp.oo, sp.oo), (x, -sp.oo, sp.oo)
        )
    sys.exit(int(result.has(sp.Integral)))


def derivation(_):
    def ours():
        return [
            f
            for text in COMMON
            for laws in [sg.derive(text)]
            for f in (laws.chi0, laws.chi1, laws.chi2, laws.kernel)
            if f.closed_form
        ]

    def theirs(text, law):
        process = multiprocessing.get_context("fork").Process(target=_sympy_integral, args=(text, law))
        process.start()
        process.join(8)
        process.kill()
        return process.exitcode == 0

    seconds, closed = timed(ours)
    their_seconds, answered = timed(lambda: sum(theirs(text, law) for text in COMMON for law in range(4)))
    report(
        f"80 laws: {len(closed)} closed forms, against {answered} from `sympy.integrate`", seconds, their_seconds, "30×"
    )


def closed_forms(_):
    layer = {"weight_var": 1.0, "q": RNG.uniform(0.1, 10, MILLION)}
    pair = {"q1": RNG.uniform(0.5, 2, MILLION), "q2": RNG.uniform(0.5, 2, MILLION), "c": RNG.uniform(-1, 1, MILLION)}
    for text, law, arguments in [
        ("gelu", "chi1", layer),
        ("elu", "chi0", layer),
        ("erf", "kernel", pair),
        ("relu", "kernel", pair),
        ("gelu", "kernel", pair),
        ("snake", "kernel", pair),
    ]:
        formula = sg.derive(text)[law]
        plain = sp.lambdify(
            [sg.symbols.ARGUMENTS[name] for name in arguments], formula.expr, [{"Phi": special.ndtr}, "numpy"]
        )
        ours, values = timed(lambda: formula(**arguments), 5)
        theirs, plain_values = timed(lambda: plain(*arguments.values()), 5)
        report(
            f"{text} {law} on 10⁶ points, against `lambdify`",
            ours,
            theirs,
            "1×",
            *precise_errors(formula, arguments, (values, plain_values)),
        )


def two_point_check(_):
    mp, laws = mpmath.MPContext(), sg.derive("gelu")
    mp.dps, at = 30, {"q1": "1.5", "q2": "0.7", "c": "0.6"}
    s1, s2, c = mp.sqrt("1.5"), mp.sqrt("0.7"), mp.mpf("0.6")
    sine, line = mp.sqrt(1 - c * c), [-mp.inf, 0, mp.inf]

    def phi(u):
        return u * mp.ncdf(u)

    def theirs():
        return mp.quad(
            lambda a, b: phi(s1 * a) * phi(s2 * (c * a + sine * b)) * mp.exp(-(a * a + b * b) / 2), line, line
        ) / (2 * mp.pi)

    ours, value = timed(lambda: integrated(laws.kernel, at, 30).value)
    their_seconds, their_value = timed(theirs)
    exact = value.context.mpf(laws.kernel.evalf(45, **at))
    report(
        "a 30-digit two-point check of gelu, against `mpmath.quad`",
        ours,
        their_seconds,
        "5×",
        abs(exact - value) / exact,
        abs(exact - their_value) / exact,
    )


def open_kernels(_):
    nodes, weights = special.roots_hermitenorm(100)
    weights /= weights.sum()

    def hermite(phi, q1, q2, c):
        inner = phi(np.sqrt(q2) * (c * nodes[:, None] + np.sqrt(1 - c * c) * nodes)) @ weights
        return (phi(np.sqrt(q1) * nodes) * inner) @ weights

    for text, phi in [
        ("tanh", np.tanh),
        ("mish", lambda u: u * np.tanh(np.logaddexp(0, u))),
        ("max(x, tanh(x))", lambda u: np.maximum(u, np.tanh(u))),
        ("tanh(relu(x - 0.3))", lambda u: np.tanh(np.maximum(u - 0.3, 0))),
    ]:
        for name, goal, q1, q2 in [
            ("one pair of variances", "300×", 1.3, 0.8),
            ("scattered", "30×", *RNG.uniform(0.5, 2, (2, MILLION))),
        ]:
            arguments = {"q1": q1, "q2": q2, "c": RNG.uniform(-1, 1, MILLION)}
            sample = np.array(np.broadcast_arrays(*arguments.values())).T[:2000]
            ours, values = timed(lambda: sg.derive(text).kernel(**arguments))
            theirs, rough = timed(lambda: np.array([hermite(phi, *row) for row in sample]))
            errors = precise_errors(sg.derive(text).kernel, arguments, (values, rough), 3)
            report(
                f"{text} kernel on 10⁶ points, {name}, against Gauss–Hermite",
                ours,
                theirs * MILLION / len(sample),
                goal,
                *errors,
            )


def gram(options):
    if not options.neural_tangents:
        return print("(gram is skipped: give --neural-tangents)")
    data = RNG.normal(size=(1000, 30))
    for name, goal, rows in [("erf", "4×", 1000), ("relu", "4×", 1000), ("gelu", "4×", 1000), ("tanh", "30×", 200)]:
        with tempfile.TemporaryDirectory() as folder:
            np.save(f"{folder}/x.npy", data[:rows])
            peer = [options.neural_tangents, Path(__file__).with_name("neural_tangents_peer.py")]
            subprocess.run([*peer, f"{folder}/x.npy", name, "10", f"{folder}/out.npz"], check=True, capture_output=True)
            theirs = dict(np.load(f"{folder}/out.npz"))
        net = sg.MeanField(name, 1.5, 0.05)
        seconds, ours = timed(lambda: net.gram(data, depth=10), 8 if rows == 1000 else 1)
        exact = _precise_nngp(net, data[0], data[1])
        errors = [abs(matrix[0, 1] / exact - 1) for matrix in (ours.nngp, theirs["nngp"])]
        apart = np.abs(ours.ntk[:rows, :rows] - theirs["ntk"])[~np.eye(rows, dtype=bool)].max()
        work = f"`gram` of {name}, 1000 inputs, depth 10, against neural-tangents (NTKs {apart:.0e} apart)"
        report(work, seconds, float(theirs["seconds"]) * (1000 / rows) ** 2, goal, *errors)


def _precise_nngp(net, x, y):
    w, b = float(net.weight_var), float(net.bias_var)
    q1, q2, r = (w * np.mean(product) + b for product in (x * x, y * y, x * y))
    for _ in range(10):
        r = w * float(net.laws.kernel.evalf(17, q1=q1, q2=q2, c=r / np.sqrt(q1 * q2))) + b
        q1, q2 = (w * float(net.laws.chi0.evalf(17, q=q)) + b for q in (q1, q2))
    return r


def mean(f):
    return integrate.quad(lambda z: f(z) * np.exp(-z * z / 2), -np.inf, np.inf)[0] / np.sqrt(2 * np.pi)


def _scipy_distance(w, b):
    def following(c):
        return (
            w * mean(lambda z: np.tanh(s * z) * mean(lambda e: np.tanh(s * (c * z + np.sqrt(1 - c * c) * e)))) + b
        ) / s**2

    s = np.sqrt(optimize.brentq(lambda q: w * mean(lambda z: np.tanh(np.sqrt(q) * z) ** 2) + b - q, 1e-9, 100))
    is_chaotic = w * mean(lambda z: (1 - np.tanh(s * z) ** 2) ** 2) > 1
    return 2 * s**2 * (1 - optimize.brentq(lambda c: following(c) - c, 0, 1 - 1e-6)) / w if is_chaotic else 0


def phase_diagram(_):
    w, b = np.linspace(0.5, 5, 200)[:, None], np.linspace(0.01, 1, 200)
    ours, points = timed(lambda: sg.MeanField("tanh", w, b).fixed_point())
    cells = RNG.integers(200, size=(24, 2))
    theirs, distances = timed(lambda: [_scipy_distance(w[i, 0], b[k]) for i, k in cells])
    (i, k), distance = cells[np.argmax(distances)], max(distances)
    exact = float(sg.MeanField("tanh", w[i, 0], b[k]).fixed_point(digits=17).distance)
    errors = [abs(value / exact - 1) for value in (points.distance[i, k], distance)]
    report(
        "a 200 × 200 phase diagram of tanh, against SciPy per cell",
        ours,
        theirs * points.q.size / len(cells),
        "1000×",
        *errors,
    )


def simulation(_):
    phi = neuron(sg.derive("tanh").activation)

    def with_matrices():
        vectors = RNG.normal(size=(1000, 4))
        for _ in range(50):
            u, v, e, h = (RNG.standard_normal((1000, 1000)) @ vectors * np.sqrt(2.5 / 1000)).T
            bias = RNG.normal(0, np.sqrt(0.05), 1000)
            value, slope, bend = (phi(order, u + bias) for order in range(3))
            vectors = np.array([value, phi(0, v + bias), slope * e, slope * h + bend * e * e]).T

    ours, _ = timed(lambda: sg.simulate("tanh", 2.5, 0.05, widths=[1000] * 50, networks=200, workers=1))
    report(
        "`simulate`, 200 networks of 50 × 1000, one core, against weight matrices",
        ours,
        200 * timed(with_matrices, 3)[0],
        "50×",
    )
    wide, narrow = (
        timed(lambda: sg.simulate("tanh", 2.5, 0.05, widths=[n] * 5, networks=2 * MILLION // n, workers=1))[0]
        for n in (MILLION, 1000)
    )
    report("`simulate` at width 10⁶, against as many neurons at width 1000", wide, narrow, "about 1×")


def start_up(_):
    def process(*arguments):
        return timed(lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True), 3)[0]

    importing = process("-c", "import sympy")
    report(
        "`symgeom derive 'x*Phi(1.3*x) + 0.1*x'`, against `import sympy`",
        process("-m", "symgeom", "derive", "x*Phi(1.3*x) + 0.1*x"),
        importing,
        "0.25×",
    )
    report("`symgeom --help`, against `import sympy`", process("-m", "symgeom", "--help"), importing, "1×")


def other_paths(_):
    gelu, tanh, mp = sg.derive("gelu"), sg.derive("tanh"), mpmath.MPContext()
    for laws, phi in ((gelu, lambda u: u * special.ndtr(u)), (tanh, np.tanh)):
        ours, value = timed(lambda: laws.chi0(q=1.3), 20)
        theirs, rough = timed(lambda: mean(lambda z: phi(1.3**0.5 * z) ** 2), 20)
        errors = precise_errors(laws.chi0, {"q": 1.3}, np.array([[value], [rough]]), 1)
        report(f"one value of {laws.activation.name} chi0, against SciPy's `quad`", ours, theirs, "–", *errors)
    for mp.dps in (30, 300):
        ours, value = timed(lambda: tanh.chi0.evalf(mp.dps, q=1))
        theirs, rough = timed(lambda: mp.quad(lambda z: mp.tanh(z) ** 2 * mp.npdf(z), [-mp.inf, 0, mp.inf]))
        exact = mp.mpf(tanh.chi0.evalf(mp.dps + 5, q=1))
        errors = [abs(exact - found) / exact + mp.eps for found in (value, rough)]
        report(f"`evalf` of tanh chi0 to {mp.dps} digits, against `mpmath.quad`", ours, theirs, "–", *errors)
    mish, x = sg.derive("mish"), sg.symbols.x
    report(
        "`series` of mish chi0 to q⁴, against `sympy.series` of φ² alone",
        timed(lambda: mish.chi0.series("q", 0, 4))[0],
        timed(lambda: sp.series(elementary(mish.phi) ** 2, x, 0, 8))[0],
        "–",
    )

    def drift(q):
        return mean(lambda z: np.tanh(q**0.5 * z) ** 2) / mean(lambda z: (1 - np.tanh(q**0.5 * z) ** 2) ** 2) + 0.05 - q

    report(
        "`edge_of_chaos` of tanh, over all q, against SciPy in a given bracket",
        timed(lambda: sg.edge_of_chaos(tanh, 0.05))[0],
        timed(lambda: optimize.brentq(drift, 0.01, 10))[0],
        "–",
    )
    exported, pair = {"__name__": __name__}, {"q1": 1.3, "q2": 0.8, "c": RNG.uniform(-1, 1, MILLION)}
    exec(tanh.code("numpy"), exported)
    times = [timed(lambda: kernel(**pair), 3)[0] for kernel in (exported["kernel"], tanh.kernel)]
    report("the exported tanh kernel on 10⁶ points, against the library", *times, "about 1×")


def ten_times_the_size(_):
    """The ratio is 0.1 where the time grows as the size does."""

    def ramps(count, spacing=5):
        return sg.derive(
            " + ".join(f"{(-1) ** k * (k % 4 + 1)}/10*relu(x - {k}/{spacing} + 1)" for k in range(count - 1))
        )

    data = RNG.normal(size=(1000, 30))
    for work, size, job in [
        ("χ0, χ1 and χ2 of {} pieces", 3, lambda n: [f.expr for f in list(ramps(n))[:3]]),
        ("a first float64 kernel value of {} pieces", 3, lambda n: ramps(n).kernel(q1=1, q2=2, c=0.3)),
        ("the kernel's formula for {} pieces", 3, lambda n: ramps(n, 7).kernel.expr),
        ("the kernel's formula at degree {}", 2, lambda n: sg.derive(f"(x + 1)^{n} + relu(x)").kernel.expr),
        ("the tanh kernel to {} digits", 30, lambda n: sg.derive("tanh").kernel.evalf(n, q1=1, q2=2, c="0.3")),
        ("`propagate` at tanh's edge, depth {}", 1000, lambda n: sg.MeanField("tanh", 1.76095, 0.05).propagate(n)),
        ("`gram` of relu, depth {}", 100, lambda n: sg.MeanField("relu", 2).gram(data, depth=n)),
    ]:
        usual, large = (timed(lambda: job(n))[0] for n in (size, 10 * size))
        report(f"{work.format(10 * size)}, against {size}", large, usual, "–")


if __name__ == "__main__":
    with_goals = derivation, closed_forms, two_point_check, open_kernels, gram, phase_diagram, simulation, start_up
    parts = {f.__name__: f for f in (*with_goals, other_paths, ten_times_the_size)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--neural-tangents", metavar="PYTHON", help="an interpreter that has neural-tangents")
    options = parser.parse_args()
    sg.MeanField("relu", 1).fixed_point()  # Imports are no part of any timing but the last.
    print("| Work | symgeom | Beside | Ratio | Goal | Our error | Its error |\n|---|---|---|---|---|---|---|")
    for name in options.only:
        parts[name](options)
