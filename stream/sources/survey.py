"""What a sample of a file's times says about how to replay it."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from phrasetide.settings import SECOND
from phrasetide.sources.base import Batch
from phrasetide.sources.documents import Fault
from phrasetide.sources.reader import Reader
from phrasetide.state.arrays import Bools, Longs
from phrasetide.state.errors import InputError
from phrasetide.state.timeline import UNDATED

_LOOKALIKES = (
    (1900, 2100, "years"),
    (30_000, 60_000, "a spreadsheet's day numbers"),
    (19_000_101, 20_991_231, "dates without hyphens"),
)
_SAMPLE = 8192
_RUN = 8
"""Neighbours are sampled together, which tells a stray date from a jump."""


class Survey(NamedTuple):
    records: int
    times: Longs
    """Of dated records from all over the file, in its order."""

    def span(self) -> int:
        """The time that the file covers. A stray date does not stretch it."""
        return int(np.ptp(np.quantile(self.times, [0.01, 0.99]))) if len(self.times) else 0

    def is_out_of_order(self, window: int | None) -> bool:
        """Whether more than one record in a hundred would come with half of its window gone."""
        times = self.times
        if window is None or len(times) < 3:
            return False
        believed = np.maximum.accumulate(np.minimum(times[:-1], times[1:]))  # a lone time moves nothing
        return bool(np.mean(believed[:-1] - times[2:] > window // 2) > 0.01)


def survey(reader: Reader, name: str) -> Survey:
    """Read on to the end, decoding ever fewer records. A file that starts with no times is taken to have none."""
    stride, first = 1, reader.count + 1

    def wanted(cursors: Longs) -> Bools:
        return np.equal((cursors - first) // _RUN % stride, 0)

    reader.wanted = wanted
    cursors = times = np.zeros(0, np.int64)
    for batch in chain(reader.whole_records(), reader.last_records()):
        refuse_ambiguous_dates(batch, name)
        if not len(times) and (batch.times == UNDATED).all() and not batch.faults.all():
            break
        cursors, times = np.append(cursors, batch.cursors), np.append(times, batch.times)
        while len(times) > _SAMPLE:
            stride *= 2
            cursors, times = cursors[wanted(cursors)], times[wanted(cursors)]
    times = times[times != UNDATED]
    for low, high, what in _LOOKALIKES if first == 1 and len(times) else ():
        if low * SECOND <= times.min() and times.max() <= high * SECOND:
            raise InputError(
                f"{name}: times such as {times[0] // SECOND} could be {what}, or epoch seconds of 1970; "
                "write dates as 2027-01-31"
            )
    return Survey(reader.count, times)


def refuse_ambiguous_dates(batch: Batch, name: str) -> None:
    if (unclear := np.flatnonzero(batch.faults == Fault.AMBIGUOUS_DATE)).size:
        raise InputError(
            f"{name}: the date on line {batch.places[unclear[0]]} could have its day and month "
            "either way round; write dates as 2027-01-31"
        )
