"""Event time: where the window stands, and which documents may enter it. Times are epoch milliseconds."""

from collections.abc import Callable
from typing import NamedTuple, overload

import msgspec
import numpy as np

from phrasetide.support.arrays import Bools, Longs

UNDATED = -(1 << 62)
"""The time, and the bucket, of a document that has no time."""

_YEARS = range(-40_000_000_000_000, 200_000_000_000_000)
"""The years from about 700 to 8300, which cover any document's date with room for any window around it."""


def is_time(time: int) -> bool:
    """Whether a number is UNDATED or a time that a document could have."""
    return time == UNDATED or time in _YEARS


@overload
def is_provisional(bucket: int) -> bool: ...
@overload
def is_provisional(bucket: Longs) -> Bools: ...
def is_provisional(bucket: int | Longs) -> bool | Bools:
    """Whether a bucket holds documents that will be taken back. Such a bucket starts a millisecond late."""
    return bucket & 1 == 1


class KeptDocument(msgspec.Struct):
    """A document with its own time, kept whole because it may have to be counted again."""

    time: int
    text: str
    id: str | None = None
    author: str | None = None
    url: str | None = None
    is_late: bool = False
    counted_at: int = UNDATED
    title: str | None = None
    source: str | None = None


class EventTime(msgspec.Struct):
    """All that has to be remembered about a stream's time. It is stored in every checkpoint."""

    now: int = UNDATED
    """The window reaches just past this time."""
    newest: int = UNDATED
    oldest: int = UNDATED
    first: int = UNDATED
    """The time of the first dated document, which the undated ones before it share."""
    admitted: int = 0
    """How many documents have entered the window."""
    unpublished: bool = False
    """Whether any has entered since the last snapshot."""
    has_lost: bool = False
    """Whether any document has expired or come too late."""
    is_present: bool = False
    """Whether the stream has caught up with the clock, which then moves the window too."""
    dated: int = 0
    """How many documents have had a time of their own."""
    steps: list[int] = []
    """The last few amounts by which documents have moved the window."""
    doubted: list[KeptDocument] = []
    """The last documents, if nothing has borne out their times yet. They count provisionally at `now`."""
    uncounted: int = 0
    """How many of the last of those are not in the window, because the input ended with them."""
    concluded: int = UNDATED
    """The event time of the last snapshot that followed documents in doubt."""
    is_lone: bool = False
    """Whether those come from an input that had fallen silent long before the others."""
    first_documents: list[KeptDocument] | None = []
    """Every document so far, while they are so few that later ones may outvote them."""

    def __post_init__(self) -> None:
        kept = (
            at
            for each in (*self.doubted, *(self.first_documents or ()))
            for at in (each.time, each.counted_at)
        )
        if not all(map(is_time, [self.now, self.newest, self.oldest, self.first, self.concluded, *kept])):
            raise ValueError("a time is out of range")
        if not all(0 <= each < 1 << 50 for each in (self.admitted, self.dated, self.uncounted, *self.steps)):
            raise ValueError("a number is out of range")


class Admission(NamedTuple):
    """Which rows of a batch enter the window, and which are too late."""

    consumed: int
    """How many rows were judged. The others wait until a snapshot that is due has been taken."""
    taken: Longs
    late: Longs


class Timeline:
    """Moves the window to the highest time that it has been given. The main thread owns it.

    `strays.py` decides which times those are. `length` is None for a window in which nothing expires.
    """

    def __init__(self, length: int | None, bucket: int, time: EventTime | None = None) -> None:
        self.length = length
        self.bucket = bucket
        self.time = time or EventTime()

    @property
    def end(self) -> int:
        return self._end_at(self.time.now)

    @property
    def start(self) -> int:
        return self._end_at(self.time.oldest) - self.bucket if self.length is None else self.end - self.length

    @property
    def provisional_bucket(self) -> int:
        """The bucket for documents that count for now, and will be taken back."""
        return self.end - self.bucket + 1

    def expired(self) -> range:
        """Return the buckets that are behind the window. Undated documents share the time of the first dated one."""
        if self.length is None or self.time.now == UNDATED:
            return range(0)
        return range(UNDATED if self.time.first < self.start else UNDATED + 1, self.start)

    def buckets(self, times: Longs) -> Longs:
        """Round each time down to the start of its bucket."""
        return np.where(times == UNDATED, UNDATED, times - times % self.bucket)

    def starts(self, times: Longs, before: int) -> Longs:
        """Work out where the window began as each document arrived, given the event time `before` them."""
        if self.length is None:
            return np.full(len(times), UNDATED)
        nows = np.maximum(np.maximum.accumulate(times), before)
        return np.where(nows == UNDATED, UNDATED, self.buckets(nows) + self.bucket - self.length)

    def admit(self, times: Longs, next_snapshot: Callable[[int], int] | None = None) -> Admission:
        """Take rows until they run out, or until event time is about to reach the next snapshot's."""
        time = self.time
        if next_snapshot:
            times = times[: self._before_snapshot(times, next_snapshot)]
        in_time = times >= self.starts(times, time.now)
        if len(dated := times[in_time & (times != UNDATED)]):
            if time.first == UNDATED:
                time.first = time.oldest = int(dated[0])
            time.oldest = min(time.oldest, int(dated.min()))
            time.newest = max(time.newest, int(dated.max()))
            self.advance(time.newest)
        taken, late = np.flatnonzero(in_time), np.flatnonzero(~in_time)
        time.admitted += len(taken)
        time.unpublished |= bool(len(taken))
        time.has_lost |= bool(len(late))
        return Admission(len(times), taken, late)

    def advance(self, now: int) -> None:
        self.time.now = max(self.time.now, now)

    def _before_snapshot(self, times: Longs, next_snapshot: Callable[[int], int]) -> int:
        """Count the rows before the next snapshot. One is due only if an unpublished document comes before it."""
        nows = np.maximum.accumulate(np.append(self.time.now, times))
        since = max(int(not self.time.unpublished), int(np.searchsorted(nows, UNDATED, "right")))
        return (
            len(times)
            if since >= len(nows)
            else int(np.searchsorted(nows[1:], next_snapshot(int(nows[since]))))
        )

    def _end_at(self, time: int) -> int:
        return (time // self.bucket + 1) * self.bucket
