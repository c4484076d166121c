"""Tokenize, intern and count on other threads, while the caller reads the next batch."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Prepared = TypeVar("Prepared")
Encoded = TypeVar("Encoded")

_IN_FLIGHT = 5


class Pipeline:
    """Three stages. Jobs are prepared side by side, then encoded and applied in the order given.

    Once a job has failed, the state may be half changed, so every later call fails too.
    """

    def __init__(self) -> None:
        self._preparers = ThreadPoolExecutor(2, "phrasetide-prepare")
        self._encoder = ThreadPoolExecutor(1, "phrasetide-encode")
        self._applier = ThreadPoolExecutor(1, "phrasetide-apply")
        self._jobs: deque[Future[Any]] = deque()

    def submit(
        self,
        prepare: Callable[[], Prepared],
        encode: Callable[[Prepared], Encoded],
        apply: Callable[[Encoded], None],
    ) -> None:
        self._wait(_IN_FLIGHT - 1)
        prepared = self._preparers.submit(prepare)
        encoded = self._encoder.submit(lambda: encode(prepared.result()))
        self._jobs.append(self._applier.submit(lambda: apply(encoded.result())))

    def then(self, job: Callable[[], object]) -> None:
        """Run a job in the last stage alone."""
        self._wait(_IN_FLIGHT - 1)
        self._jobs.append(self._applier.submit(job))

    def drain(self) -> None:
        self._wait(0)

    def _wait(self, most: int) -> None:
        while len(self._jobs) > most:
            self._jobs[0].result()
            self._jobs.popleft()
