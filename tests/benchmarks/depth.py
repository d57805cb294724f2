"""Fixed points, the edge of chaos and simulated networks, against scripts."""

import numpy as np
import scripts
from timing import MILLION, Race, afresh, first, timed

import symgeom as sg

RNG = np.random.default_rng(0)


def networks(_):
    for name in ("tanh", "silu", "gelu"):
        (ours, found), (theirs, other) = afresh(_edge, name), timed(lambda: scripts.edge(name, 0.05), 3)
        both = first(lambda: [_miss_of_edge(name, q) for q in (found, other)])[1]
        work = f"a first `edge_of_chaos` of {name}, against `brentq` and `quad` in a bracket"
        yield Race(work, ours, theirs, 0.1, *both)
    yield from _phase_diagram()
    yield from _simulation()


def _edge(name):
    return sg.edge_of_chaos(name, 0.05)[0].q


def _miss_of_edge(name, q):
    """One step of Newton's method, over q."""
    drift = sg.derive(name).formula("E[phi(u)^2]/E[phi'(u)^2] + 0.05 - q")
    return abs(float(drift.evalf(5, q=q) / drift.diff("q").evalf(5, q=q))) / q


def _phase_diagram():
    w, b = np.linspace(0.5, 5, 200), np.linspace(0.01, 1, 200)
    ours, found = first(lambda: sg.MeanField("tanh", w[:, None], b).fixed_point().distance)
    cells = RNG.integers(200, size=(400, 2))
    i, k = max(cells[:40], key=lambda cell: found[*cell])
    exact = float(sg.MeanField("tanh", w[i], b[k]).fixed_point(digits=17).distance)
    for peer, is_adaptive, count, goal in [("`quad`", True, 40, 1000), ("Gauss–Hermite", False, 400, None)]:
        theirs, _ = timed(lambda: [scripts.tanh_distance(w[i], b[k], is_adaptive) for i, k in cells[:count].tolist()])
        both = [abs(value / exact - 1) for value in (found[i, k], scripts.tanh_distance(w[i], b[k], is_adaptive))]
        work = f"a 200 × 200 phase diagram of tanh, against `brentq` and {peer} in each cell"
        yield Race(work, ours, theirs * found.size / count, goal, *both)


def _simulation():
    def simulated(width, depth, count):
        return timed(lambda: sg.simulate("tanh", 2.5, 0.05, widths=[width] * depth, networks=count))[0]

    theirs = 200 * timed(lambda: scripts.tanh_network(2.5, 0.05, 1000, 50, RNG), 2)[0]
    yield Race("`simulate`, 200 networks of 50 × 1000, against weight matrices", simulated(1000, 50, 200), theirs, 50)
    wide, narrow = (simulated(width, 5, 2 * MILLION // width) for width in (MILLION, 1000))
    yield Race("`simulate` at width 10⁶, against itself with as many neurons at width 1000", wide, narrow)
