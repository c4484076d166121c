"""Merge the lanes of all sources by time, so that one that lags loses nothing to the others."""

import time
from collections.abc import Sequence

import numpy as np

from phrasetide.sources.base import Batch, Source
from phrasetide.state.arrays import Longs
from phrasetide.state.timeline import UNDATED

_PATIENCE_S = 60.0
_ENOUGH_ROWS = 2000


class Intake:
    """A record is released once every lane with a backlog has been read up to its time."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources = sources
        self._waiting: dict[str, Batch] = {}
        self._heard: dict[str, float] = {}

    def next(self, timeout_s: float) -> Batch | None:
        behind = self._behind()
        paused = {name for name, batch in self._waiting.items() if len(batch) >= _ENOUGH_ROWS}
        for source in self.sources:
            # A source with nothing to say must not slow the others.
            patient = bool(source.behind() - paused) or not (self._waiting or behind)
            for batch in source.poll(timeout_s / len(self.sources) * patient, paused):
                name = batch.lanes[0].name
                self._waiting[name] = (
                    Batch.joined([self._waiting[name], batch]) if name in self._waiting else batch
                )
                self._heard.pop(name, None)
        return self._release(self._behind())

    def caught_up(self) -> bool:
        return not self._waiting and not self._behind()

    def finished(self) -> bool:
        return not self._waiting and all(source.finished() for source in self.sources)

    def lag(self) -> int:
        return sum(source.lag() for source in self.sources) + sum(map(len, list(self._waiting.values())))

    def _behind(self) -> set[str]:
        return set().union(*(source.behind() for source in self.sources))

    def _release(self, behind: set[str]) -> Batch | None:
        if len(behind | self._waiting.keys()) <= 1:
            return self._waiting.popitem()[1] if self._waiting else None
        keys = {name: _merge_keys(batch.times) for name, batch in self._waiting.items()}
        horizon = min((self._read_up_to(name, keys) for name in behind), default=-UNDATED)
        released, released_keys = [], []
        for name in sorted(keys):
            batch = self._waiting.pop(name)
            count = int(np.searchsorted(keys[name], horizon, side="right"))
            released.append(batch[:count])
            released_keys.append(keys[name][:count])
            if count < len(batch):
                self._waiting[name] = batch[count:]
        if not any(released):
            return None
        return Batch.joined(released)[np.argsort(np.concatenate(released_keys), kind="stable")]

    def _read_up_to(self, name: str, keys: dict[str, Longs]) -> int:
        if len(keys.get(name, ())) > 1:
            return int(keys[name][-2])  # the last may be a lone time from far ahead
        # A partition whose leader is down holds up the others, but not for ever.
        silent_s = time.monotonic() - self._heard.setdefault(name, time.monotonic())
        return UNDATED - 1 if silent_s < _PATIENCE_S else -UNDATED


def _merge_keys(times: Longs) -> Longs:
    """Times that never fall, and that one stray date does not lift."""
    return np.maximum.accumulate(np.minimum(times, np.append(times[1:], times[-1])))
