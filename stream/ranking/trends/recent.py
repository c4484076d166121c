"""Holds a copy of the newest documents, and finds which of them have each frequent N-gram."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from phrasetide.ranking.grams import Grams
from phrasetide.state.changes import Period
from phrasetide.state.log.tokens import document_starts
from phrasetide.state.log.vocabulary import WORD
from phrasetide.support.arrays import Ints, Longs
from phrasetide.support.hash_table import VALUE, empty_table, find, insert_all
from phrasetide.support.jit import kernel
from phrasetide.text.matching import PHRASE
from phrasetide.text.searching import DOCUMENT, PhraseSearch, Units

SPANS_COPIED = 3
"""A story's series and its beginning are read from this many recent spans."""


class Recent(NamedTuple):
    """A frozen copy of the window's last `SPANS_COPIED` recent spans, which `engine.recent` makes."""

    end: int
    length: int
    """The length of the recent span in milliseconds. It stops at `end`."""
    tokens: Ints
    buckets: Longs
    authors: Ints
    """This and `buckets` have an entry for each document of `tokens`, in order of time."""
    first_token: int
    first_document: int
    """This and `first_token` say where the recent span itself starts."""
    exposure: float
    """The documents that the recent span would hold for each one before it, if nothing had changed."""
    baseline_texts: int
    """The number of texts in the window before the recent span."""
    past_cycles: list[tuple[list[Period], list[Period]]]
    """For a day and for a week: the hourly counts around this time one cycle ago, and two."""


class Scanner:
    """Finds the frequent N-grams in the copied documents, by walking a trie of them from every token."""

    def __init__(self, grams: Grams, recent: Recent) -> None:
        self._recent = recent
        rows = np.flatnonzero(grams.length < grams.window_counts.depth)[1:].astype(np.int32)
        self._edges = empty_table(len(rows) * 3 // 2)
        insert_all(self._edges, np.column_stack([grams.prefix[rows], grams.last[rows], rows]))
        self._numbers = np.full(len(grams.window_counts.words) + 1, -1, np.int32)
        self._numbers[grams.words.ids] = np.arange(len(grams.unigrams))
        tokens = recent.tokens
        self._words = np.where(tokens < 0, tokens, grams.window_counts.spelling_rows[tokens.clip(0), WORD])
        self._starts = np.append(document_starts(tokens), len(tokens))

    def recent_documents(self, labels: Ints) -> Ints:
        """Count, for each label, the documents of the recent span that have it. Each row has a label, or -1."""
        counts = np.zeros(int(labels.max()) + 1, np.int32)
        first = self._recent.first_token
        words, starts = (
            self._numbers[self._words[first:].clip(-1)],
            self._starts[self._recent.first_document :],
        )
        _scan(self._edges, words, starts - first, labels, counts, np.full_like(counts, -1))
        return counts

    def postings(self, groups: Sequence[Sequence[str]], units: Units) -> list[Longs]:
        """List, for each group of folded phrases, the copied documents in which a search finds one."""
        numbers = {text: n for n, text in enumerate({text for group in groups for text in group})}
        found = PhraseSearch(list(numbers)).search(self._words, units)
        found = found[np.argsort(found[:, PHRASE], kind="stable")]
        holders = np.split(found[:, DOCUMENT], np.searchsorted(found[:, PHRASE], np.arange(1, len(numbers))))
        return [np.unique(np.concatenate([holders[numbers[text]] for text in group])) for group in groups]

    def distinct_texts(self, documents: Longs) -> int:
        """Count the distinct sequences of folded words among these documents."""
        pieces = (
            self._words[self._starts[number] : self._starts[number + 1]] for number in documents.tolist()
        )
        return len({piece[piece >= 0].tobytes() for piece in pieces})


@kernel
def _scan(edges: Ints, words: Ints, starts: Longs, labels: Ints, counts: Ints, last_seen: Ints) -> None:
    """Count each label once for each document that has it."""
    for document in range(len(starts) - 1):
        for start in range(starts[document], starts[document + 1]):
            row, at = 0, start
            while words[at] >= 0:
                row = edges[find(edges, row, words[at]), VALUE]
                if row == 0:
                    break
                label, at = labels[row], at + 1
                if label >= 0 and last_seen[label] != document:
                    last_seen[label] = document
                    counts[label] += 1
