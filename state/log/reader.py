"""Read a window's documents back from its token log."""

import numpy as np

from phrasetide.state.counter import SpanCounter
from phrasetide.state.event_time import UNDATED
from phrasetide.state.hourly_counts import HourlyCounts
from phrasetide.state.log.extents import Extent


class LogReader:
    """What may be read of a window's documents while nothing changes it. `max_tokens` of them fit in a copy."""

    def __init__(self, counter: SpanCounter, hourly_counts: HourlyCounts, max_tokens: int) -> None:
        self.totals = counter.totals
        self.position = counter.log.stop
        """Where in the log the next document will stand."""
        self.spilled_buckets = counter.spilled.buckets
        """The buckets that have documents which are no longer in memory."""
        self.words = counter.vocabulary.words
        """The folded words, by their ids."""
        self.words_of = counter.vocabulary.words_of
        self.extents = counter.extents
        self.tokens = counter.tokens
        self.oldest_bucket = counter.oldest_bucket
        self.hours_between = hourly_counts.between
        self._max_tokens = max_tokens

    def newest_extents(self, since: int) -> tuple[list[Extent], int]:
        """List the extents from `since` on, or as many of the newest as there is memory to copy.

        Also returns the time from which the list is complete.
        """
        extents = self.extents(since)
        sizes = np.cumsum([extent.stop - extent.start for extent in reversed(extents)])
        kept = extents[len(extents) - int(np.searchsorted(sizes, self._max_tokens, "right")) :]
        is_whole = len(kept) == len(extents) and max(self.spilled_buckets, default=UNDATED) < since
        return kept, since if is_whole or not kept else kept[0].bucket
