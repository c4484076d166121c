"""Exact counts of chosen phrases, however rare, read from the token log a stretch at a time."""

from collections.abc import Sequence

import numpy as np

from phrasetide.engine.phrase_lists import Group
from phrasetide.state.log.extents import Extent
from phrasetide.state.window import Window
from phrasetide.support.arrays import Longs
from phrasetide.text.matching import FIRST, PHRASE, without_overlaps
from phrasetide.text.searching import DOCUMENT, PLACES_A_TOKEN, PhraseSearch, Units

BUCKET, GROUP, OCCURRENCES, DOCUMENTS, _POSITION = range(5)
_TOKENS_AT_ONCE = 1 << 20


class PhraseTracker:
    """Counts the occurrences and the documents of each group of phrases.

    It remembers what it found in each extent of the log, so a snapshot reads only the documents that are new.
    """

    def __init__(self, groups: Sequence[Group]) -> None:
        self.groups = tuple(groups)
        numbers = {text: n for n, text in enumerate({text for group in groups for text in group.folded})}
        self._phrases = PhraseSearch(list(numbers))
        self._members = [[numbers[text] for text in group.folded] for group in groups]
        """The numbers of each group's phrases. Groups may share one, as 巴黎奥运 and 巴黎 奥运 do."""
        self._rows: Longs = np.zeros((0, 5), np.int64)
        self._read_up_to = 0

    def count(self, window: Window, before: int | None = None) -> Longs:
        """Return rows of (BUCKET, GROUP, OCCURRENCES, DOCUMENTS), whose sums are the window's.

        With `before`, the documents from that position of the log on are left out.
        """
        if not self.groups:
            return self._rows[:, :4]
        log = window.reader()
        extents = log.extents()
        unread = sorted(
            (each for each in extents if each.start >= self._read_up_to), key=lambda each: each.start
        )
        parts = self._still_held(extents, log.spilled_buckets if window.slides else None)
        if unread:
            units = Units.of(log.words)
            sizes = np.cumsum([extent.stop - extent.start for extent in unread]) // _TOKENS_AT_ONCE
            for numbers in np.split(np.arange(len(unread)), np.flatnonzero(np.diff(sizes)) + 1):
                some = [unread[number] for number in numbers.tolist()]
                found = self._phrases.search(log.words_of(log.tokens(some)), units)
                parts += self._count_by_extent(some, found)
        self._rows, self._read_up_to = np.concatenate(parts), log.position
        return self._rows[:, :4] if before is None else self._rows[self._rows[:, _POSITION] < before, :4]

    def _still_held(self, extents: list[Extent], spilled: list[int] | None) -> list[Longs]:
        """Keep the rows of extents in memory and of `spilled` buckets, or join the latter if nothing expires."""
        is_live = np.isin(self._rows[:, _POSITION], [extent.start for extent in extents])
        live, others = self._rows[is_live], self._rows[~is_live]
        if spilled is not None:
            return [live, others[np.isin(others[:, BUCKET], spilled)]]
        _, firsts, groups = np.unique(others[:, GROUP], return_index=True, return_inverse=True)
        joined = others[firsts]
        for column in (OCCURRENCES, DOCUMENTS):
            joined[:, column] = np.bincount(groups, others[:, column])
        return [live, joined]

    def _count_by_extent(self, extents: list[Extent], found: Longs) -> list[Longs]:
        """Turn the matches in these extents into a row for each group and extent."""
        ends = np.cumsum([extent.stop - extent.start for extent in extents])
        buckets, positions = np.array([(extent.bucket, extent.start) for extent in extents]).T
        seen, rows = set(np.unique(found[:, PHRASE]).tolist()), []
        for group, members in enumerate(self._members):
            if seen.isdisjoint(members):
                continue
            # "Trump" in "Donald Trump" is one mention.
            mentions = without_overlaps(found[np.isin(found[:, PHRASE], members)])
            holders, firsts, occurrences = np.unique(
                np.searchsorted(ends, mentions[:, FIRST] // PLACES_A_TOKEN, "right"),
                return_index=True,
                return_counts=True,
            )
            is_new_document = np.diff(mentions[:, DOCUMENT], prepend=-1) != 0
            documents = np.add.reduceat(is_new_document, firsts, dtype=np.int64)
            columns = (
                buckets[holders],
                np.full(len(holders), group),
                occurrences,
                documents,
                positions[holders],
            )
            rows.append(np.column_stack(columns))
        return rows
