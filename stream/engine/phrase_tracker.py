"""Exact counts of chosen phrases, however rare, read from the token log a stretch at a time."""

from collections.abc import Sequence

import numpy as np

from phrasetide.engine.phrase_lists import Group
from phrasetide.state.log.extents import Extent
from phrasetide.state.log.tokens import document_starts
from phrasetide.state.window import Window
from phrasetide.support.arrays import Ints, Longs
from phrasetide.text.keys import word_keys
from phrasetide.text.matching import FIRST, PHRASE, PhraseSet, without_overlaps

BUCKET, GROUP, OCCURRENCES, DOCUMENTS, _POSITION = range(5)
_TOKENS_AT_ONCE = 1 << 20


class PhraseTracker:
    """Counts the occurrences and the documents of each group of phrases.

    It remembers what it found in each extent of the log, so a snapshot reads only the documents that are new.
    """

    def __init__(self, groups: Sequence[Group]) -> None:
        self.groups = tuple(groups)
        self._phrases = PhraseSet([text for group in groups for text in group.folded])
        self._owners = np.repeat(np.arange(len(groups)), [len(group.folded) for group in groups])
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
            table = word_keys(log.words)
            sizes = np.cumsum([extent.stop - extent.start for extent in unread]) // _TOKENS_AT_ONCE
            for numbers in np.split(np.arange(len(unread)), np.flatnonzero(np.diff(sizes)) + 1):
                some = [unread[number] for number in numbers.tolist()]
                tokens = log.tokens(some)
                found = self._phrases.find(log.words_of(tokens), table)
                parts += self._count_by_extent(some, tokens, found)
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

    def _count_by_extent(self, extents: list[Extent], tokens: Ints, found: Ints) -> list[Longs]:
        """Turn the matches in these extents into a row for each group and extent."""
        openings = document_starts(tokens)
        ends = np.cumsum([extent.stop - extent.start for extent in extents])
        buckets, positions = np.array([(extent.bucket, extent.start) for extent in extents]).T
        owners, rows = self._owners[found[:, PHRASE]], []
        for group in np.unique(owners).tolist():
            # "Trump" in "Donald Trump" is one mention.
            places = without_overlaps(found[owners == group])[:, FIRST]
            holders, firsts, occurrences = np.unique(
                np.searchsorted(ends, places, "right"), return_index=True, return_counts=True
            )
            is_new_document = np.diff(np.searchsorted(openings, places), prepend=-1) != 0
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
