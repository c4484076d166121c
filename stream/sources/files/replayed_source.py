"""What the sources of a file and of a folder share: one generator of batches, which each poll advances."""

from collections.abc import Collection, Generator

from phrasetide.sources.protocol import Batch, Health, Source
from phrasetide.support.clock import Clock


class ReplayedSource(Source):
    """A source whose `open` sets `_batches`, which yields None whenever there is nothing to read."""

    live = False

    def __init__(self, name: str, *, follow: bool, clock: Clock) -> None:
        self._name, self._follow, self._clock = name, follow, clock
        self._batches: Generator[Batch | None, None, None] | None = None
        self._caught_up = False
        self._span = 0

    def time_span(self) -> int:
        return self._span

    def poll(self, timeout_s: float, paused: Collection[str]) -> list[Batch]:
        if self._name in paused or not self._batches:
            return []
        batch = next(self._batches, None)
        self._caught_up = batch is None
        if batch is None and self._follow:
            self._clock.wait(timeout_s)
        return [batch] if batch else []

    def behind(self) -> set[str]:
        return set() if self._caught_up else {self._name}

    def health(self) -> list[Health]:
        return [Health(self._name)]

    def finished(self) -> bool:
        return self._caught_up and not self._follow

    def close(self) -> None:
        if self._batches:
            self._batches.close()
