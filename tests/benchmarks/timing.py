"""The clock, the rows of the tables, and the errors that they show."""

import gc
import importlib
import math
import multiprocessing
import pkgutil
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from operator import itemgetter

import numpy as np

import symgeom as sg

MILLION = 10**6
FORK = multiprocessing.get_context("fork")


def import_everything():
    """So that an import is part of no timing. The modules that need a framework or Matplotlib are left out."""
    for module in pkgutil.walk_packages(sg.__path__, "symgeom."):
        if not any(word in module.name for word in ("__main__", "jax", "torch", "stack", "plot")):
            importlib.import_module(module.name)
    sg.derive("2*atan(x)").chi0(q=1)  # SymPy imports some of itself on first use, and the grammar is built.


def clock():
    """Seconds of CPU, of all threads and finished subprocesses. On one quiet core that is the time that passes."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed(work, repeats=1):
    """The least time of some runs, and the result."""
    least = math.inf
    for _ in range(repeats):
        start = clock()
        result = work()
        least = min(least, clock() - start)
    return least, result


def first(work):
    """As `timed`, in a copy of this process, so that the work leaves nothing in a cache for later rows."""
    receiver, sender = FORK.Pipe(duplex=False)
    process = FORK.Process(target=lambda: sender.send(_in_the_copy(work)))
    process.start()
    sender.close()
    result = receiver.recv()
    process.join()
    return result


def afresh(work, *arguments):
    """The best of three new interpreters, for a first call of a few milliseconds, to which a fork would add a fifth."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), import_everything, max_tasks_per_child=1) as pool:
        return min((pool.submit(_in_the_copy, partial(work, *arguments)).result() for _ in range(3)), key=itemgetter(0))


def _in_the_copy(work):
    gc.collect()  # A fork copies each page when it is first touched, which no user's process pays for.
    return timed(work)


def errors(formula, arguments, *results, count=4):
    """The largest error of each result on its first few points, relative to the largest value of `evalf` there."""
    points = [{name: float(np.ravel(v)[i % np.size(v)]) for name, v in arguments.items()} for i in range(count)]
    exact = np.array(first(lambda: [float(formula.evalf(20, **point)) for point in points])[1])
    return [np.abs(np.ravel(result)[:count] - exact).max() / np.abs(exact).max() for result in results]


@dataclass
class Race:
    """Our time and a peer's. The goal is the least ratio of theirs to ours."""

    HEADER = "| Work | symgeom | Peer | Ratio | Goal | Our error | Its error |"

    work: str
    ours: float
    theirs: float
    goal: float | None = None
    our_error: float | None = None
    their_error: float | None = None

    def __str__(self):
        ratio = self.theirs / self.ours
        goal = "–" if self.goal is None else f"{self.goal:g}×" + ", missed" * (ratio < self.goal)
        times = _time(self.ours), _time(self.theirs), f"{_rounded(ratio)}×"
        return _line(self.work, *times, goal, _error(self.our_error), _error(self.their_error))


@dataclass
class Wait:
    """Work that has no peer. The goal is the most seconds."""

    HEADER = "| Work | Time | Goal | Error |"

    work: str
    seconds: float
    goal: float | None = None
    error: float | None = None

    def __str__(self):
        goal = "–" if self.goal is None else _time(self.goal) + ", missed" * (self.seconds > self.goal)
        return _line(self.work, _time(self.seconds), goal, _error(self.error))


@dataclass
class Growth:
    """The same work at some size and at ten times that."""

    HEADER = "| Work | Small | Large | Growth |"

    work: str
    small: float
    large: float

    def __str__(self):
        return _line(self.work, _time(self.small), _time(self.large), f"{_rounded(self.large / self.small)}×")


def _line(*cells):
    return f"| {' | '.join(cells)} |"


def _rounded(number):
    return f"{float(f'{number:.3g}'):g}"


def _time(seconds):
    scale, unit = (1, "s") if seconds >= 0.1 else (1e3, "ms") if seconds >= 1e-4 else (1e6, "µs")
    return f"{_rounded(seconds * scale)} {unit}"


def _error(error):
    return "–" if error is None else f"{float(error):.0e}" if error else "0"
