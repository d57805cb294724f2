"""One line on a terminal that shows a long command to be at work: the time so far, and a bar where work is counted."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
PATIENCE = 1.5  # seconds before the line appears
_TICK = 0.2


class _Waiting:
    def __init__(self) -> None:
        self._done = self._total = 0
        self._ended = threading.Event()
        self._painter: threading.Thread | None = None

    @contextmanager
    def shown(self) -> Iterator[None]:
        self._ended.clear()
        self._painter = threading.Thread(target=self._paint, daemon=True)
        self._painter.start()
        try:
            yield
        finally:
            self.end()

    def end(self) -> None:
        """Wipe the line, so that what is printed next has the terminal to itself."""
        self._ended.set()
        if self._painter is not None:
            self._painter.join()

    def count(self, items: Iterable[T], total: int) -> Iterator[T]:
        self._done, self._total = 0, total
        for item in items:
            yield item
            self._done += 1
        self._total = 0

    def _paint(self) -> None:
        if self._ended.wait(PATIENCE):
            return
        from tqdm import tqdm

        with tqdm(disable=None, leave=False, bar_format="Working") as line:
            if not line.disable:
                line.start_t -= PATIENCE
            while not (line.disable or self._ended.is_set()):
                line.n, line.total = self._done, self._total or None
                line.bar_format = "Working: {elapsed}" + (" |{bar}| {n}/{total}" if line.total else "")
                line.refresh()
                self._ended.wait(_TICK)


WAITING = _Waiting()
