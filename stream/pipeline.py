"""Tokenize and count on other threads, while the caller reads the next batch."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Prepared = TypeVar("Prepared")

_IN_FLIGHT = 4


class Pipeline:
    """Prepares jobs side by side, and applies them one at a time in the order given.

    Once a job has failed, the state may be half changed, so every later call fails too.
    """

    def __init__(self) -> None:
        self._preparers = ThreadPoolExecutor(2, "phrasetide-prepare")
        self._applier = ThreadPoolExecutor(1, "phrasetide-apply")
        self._jobs: deque[Future[Any]] = deque()

    def submit(self, prepare: Callable[[], Prepared], apply: Callable[[Prepared], None]) -> None:
        self._wait(_IN_FLIGHT - 1)
        prepared = self._preparers.submit(prepare)
        self._jobs.append(self._applier.submit(lambda: apply(prepared.result())))

    def then(self, job: Callable[[], None]) -> None:
        self._wait(_IN_FLIGHT - 1)
        self._jobs.append(self._applier.submit(job))

    def drain(self) -> None:
        self._wait(0)

    def _wait(self, most: int) -> None:
        while len(self._jobs) > most:
            self._jobs[0].result()
            self._jobs.popleft()
