"""Event time: where the window stands, and which documents may enter it. Times are epoch milliseconds."""

from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np

from phrasetide.state.arrays import Longs

UNDATED = -(1 << 62)
"""The time, and the bucket, of a document that has no time."""

_MOST_HELD = 1000
_MOST_HELD_TEXT = 4_000_000
_YEARS = range(-40_000_000_000_000, 200_000_000_000_000)
"""From about 700 to 8300: all that a document can be dated, with room for any window around it."""


def is_time(time: int) -> bool:
    return time == UNDATED or time in _YEARS


class Clock(msgspec.Struct):
    """All that a timeline has to remember."""

    now: int = UNDATED
    """The window reaches just past this time."""
    newest: int = UNDATED
    oldest: int = UNDATED
    first: int = UNDATED
    """The time of the first dated document, which the undated ones before it share."""
    admitted: int = 0
    unpublished: bool = False
    has_lost: bool = False
    """Whether any document has expired or come too late."""
    held: list[tuple[int, str]] = []
    """Lone documents from far ahead, which count once the window reaches them."""
    suspect: int = UNDATED
    """The time of the previous document, if that one was held."""
    founder: str | None = None
    """The text of the only document so far, in case it turns out to be the one that is far ahead."""
    straggler: tuple[int, str] | None = None
    """The last document that came too late for the founder's window."""

    def __post_init__(self) -> None:
        waiting = [time for time, _ in (*self.held, *filter(None, [self.straggler]))]
        if not all(map(is_time, [self.now, self.newest, self.oldest, self.first, self.suspect, *waiting])):
            raise ValueError("a time is out of range")
        if self.straggler is not None and self.founder is None:
            raise ValueError("a straggler has no founder")


class Taken(NamedTuple):
    texts: list[str]
    times: Longs
    rows: Longs
    """Where each stood in its batch, or -1 if it had been held."""


class Admission(NamedTuple):
    """The fate of a batch. Rows are its indices."""

    consumed: int
    """Rows after these wait until a snapshot that is due has been taken."""
    taken: Taken
    late: list[int]
    too_far_ahead: list[int]
    restarted: bool
    """The window's only document has been taken back, and must be subtracted first."""


class Timeline:
    """Moves the window by the times of documents, in the same way however they are batched.

    A document that is a whole window ahead would empty the window, so it is believed only if
    the next one is that far ahead too.
    """

    def __init__(self, length: int | None, bucket: int, clock: Clock | None = None) -> None:
        self.length = length
        self.bucket = bucket
        self.clock = clock or Clock()

    @property
    def end(self) -> int:
        return self._end_at(self.clock.now)

    @property
    def start(self) -> int:
        return (
            self._end_at(self.clock.oldest) - self.bucket if self.length is None else self.end - self.length
        )

    def expired(self) -> range:
        """The buckets that are behind the window. Undated documents share the time of the first dated one."""
        if self.length is None or self.clock.now == UNDATED:
            return range(0)
        return range(UNDATED if self.clock.first < self.start else UNDATED + 1, self.start)

    def buckets(self, times: Longs) -> Longs:
        return np.where(times == UNDATED, UNDATED, times - times % self.bucket)

    def starts(self, times: Longs, before: int) -> Longs:
        """Where the window began as each document arrived, given where event time stood before them."""
        if self.length is None:
            return np.full(len(times), UNDATED)
        nows = np.maximum(np.maximum.accumulate(times), before)
        return np.where(nows == UNDATED, UNDATED, self.buckets(nows) + self.bucket - self.length)

    def admit(self, texts: list[str], times: Longs, every: int | None = None) -> Admission:
        """Take rows until they run out or, with `every`, until event time is about to pass a multiple."""
        taken: list[Taken] = []
        late: list[int] = []
        refused: list[int] = []
        clock, row, restarted = self.clock, 0, False
        while row < len(texts):
            if self._founder_is_far_ahead(int(times[row])):
                assert clock.founder is not None and clock.straggler is not None
                held = [*clock.held, (clock.newest, clock.founder), clock.straggler]
                clock = self.clock = Clock(held=held, admitted=1)
                taken, restarted = [], True
            stop = row + self._ordinary_rows(times[row:], every)
            if stop > row:
                taken.append(self._take(texts[row:stop], times[row:stop], row, late))
                taken.append(self._release())
                row = stop
                continue
            time = int(times[row])
            if self.length is None or time - clock.now <= self.length:
                break
            if clock.suspect == UNDATED:
                if (
                    len(clock.held) < _MOST_HELD
                    and sum(len(text) for _, text in clock.held) < _MOST_HELD_TEXT
                ):
                    clock.held.append((time, texts[row]))
                else:
                    refused.append(row)
                clock.suspect = time
                row += 1
                continue
            confirmed = min(time, clock.suspect)
            if every and clock.unpublished and confirmed // every > clock.now // every:
                break
            clock.suspect = UNDATED
            taken.append(self.advance(confirmed))
        none = np.zeros(0, np.int64)
        columns = zip(Taken([], none, none), *taken, strict=True)
        whole = Taken(list(chain.from_iterable(next(columns))), *map(np.concatenate, columns))
        return Admission(row, whole, late, refused, restarted)

    def advance(self, time: int) -> Taken:
        """Move the window up to `time`. Returns the held documents that it now covers."""
        self.clock.now = max(self.clock.now, time)
        return self._release()

    def _end_at(self, time: int) -> int:
        return (time // self.bucket + 1) * self.bucket

    def _founder_is_far_ahead(self, time: int) -> bool:
        """Whether a second document in a row is too old for a window that rests on only one."""
        straggler = self.clock.straggler
        if self.length is None or straggler is None:
            return False
        return time < self.start and abs(time - straggler[0]) <= self.length

    def _ordinary_rows(self, times: Longs, every: int | None) -> int:
        """How many rows lead `times` before one is far ahead or makes a snapshot due."""
        if self.clock.admitted <= 1:
            times = times[:1]
        nows = np.maximum.accumulate(np.concatenate([[self.clock.now], times]))
        before, after = nows[:-1], nows[1:]
        special = np.zeros(len(times), np.bool_)
        if every:
            special = after // every > before // every
            special[0] &= self.clock.unpublished
        if self.length is not None:
            special |= after - before > self.length
        special &= before != UNDATED
        return int(special.argmax()) if special.any() else len(times)

    def _take(self, texts: list[str], times: Longs, first_row: int, late: list[int]) -> Taken:
        clock = self.clock
        clock.suspect = UNDATED
        nows = np.maximum(np.maximum.accumulate(times), clock.now)
        times = np.where(times == UNDATED, nows, times)
        clock.now = int(nows[-1])
        rows = np.arange(first_row, first_row + len(texts))
        if self.length is not None:
            in_time = times >= (nows // self.bucket + 1) * self.bucket - self.length
            in_time |= times == UNDATED
            if not in_time.all():
                clock.has_lost = True
                if clock.founder is not None:
                    clock.straggler = (int(times[0]), texts[0])
                late += (first_row + np.flatnonzero(~in_time)).tolist()
                texts, times = [texts[row] for row in np.flatnonzero(in_time).tolist()], times[in_time]
                rows = rows[in_time]
        return self._record(texts, times, rows)

    def _release(self) -> Taken:
        due = [held for held in self.clock.held if held[0] < self.end]
        self.clock.held = [held for held in self.clock.held if held[0] >= self.end]
        return self._record(
            [text for _, text in due], np.array([time for time, _ in due], np.int64), np.full(len(due), -1)
        )

    def _record(self, texts: list[str], times: Longs, rows: Longs) -> Taken:
        clock = self.clock
        dated = times[times != UNDATED]
        if len(dated):
            if clock.first == UNDATED:
                clock.first = clock.oldest = int(dated[0])
            clock.oldest = min(clock.oldest, int(dated.min()))
            clock.newest = max(clock.newest, int(dated.max()))
        if texts:
            clock.admitted += len(texts)
            clock.founder = texts[0] if clock.admitted == 1 else None
            clock.straggler = None
            clock.unpublished = True
        return Taken(texts, times, rows)
