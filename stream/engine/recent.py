"""Copies the newest documents out of the live window, so that trends can be found on any thread."""

import numpy as np

from phrasetide.ranking.trends.recent import SPANS_COPIED, Recent
from phrasetide.settings import DAY, HOUR
from phrasetide.state.event_time import UNDATED
from phrasetide.state.log.reader import LogReader

_CYCLES = (DAY, 7 * DAY)
_MIN_BASELINE_TEXTS = 20


def exposure(log: LogReader, end: int, length: int) -> tuple[float, int]:
    """Measure the recent span against the baseline, which is the rest of the window.

    Returns `Recent.exposure` and `Recent.baseline_texts`. The first is 0 while there is too little to compare
    with.
    """
    oldest = log.oldest_bucket()
    extents, since = log.newest_extents(end - length)
    texts = sum(extent.totals.texts for extent in extents)
    baseline = log.totals.texts - texts
    if oldest is None or baseline < _MIN_BASELINE_TEXTS or 2 * (since - oldest) < end - since:
        return 0.0, baseline
    # Neither a rise in all traffic nor a fall in the rest of it makes a steady phrase trend.
    return max(texts / baseline, (end - since) / (since - oldest)), baseline


def copy_recent(log: LogReader, end: int, length: int) -> Recent | None:
    """Copy what trend detection reads, for a recent span of `length` ms up to `end`.

    Returns None if that span is empty, or if there is too little before it to compare with.
    """
    share, baseline = exposure(log, end, length)
    extents = log.newest_extents(max(end - SPANS_COPIED * length, UNDATED + 1))[0] if share else []
    if not extents or extents[-1].bucket < end - length:
        return None
    sizes = [len(extent.authors) for extent in extents]
    buckets = np.repeat([extent.bucket for extent in extents], sizes)
    first_token = sum(extent.stop - extent.start for extent in extents if extent.bucket < end - length)
    around = [
        [log.hours_between(end - length - ago, end - ago + HOUR // 2) for ago in (cycle, 2 * cycle)]
        for cycle in _CYCLES
        if cycle >= 2 * length
    ]
    authors = np.concatenate([extent.authors for extent in extents])
    firsts = (first_token, int(np.searchsorted(buckets, end - length)))
    past_cycles = [(once, twice) for once, twice in around if once and twice]
    return Recent(end, length, log.tokens(extents), buckets, authors, *firsts, share, baseline, past_cycles)
