"""The frozen copy of a window's counts that ranking reads."""

from typing import NamedTuple

from phrasetide.state.ngrams.frequent import Frequent
from phrasetide.support.arrays import Ints, Longs


class WindowCounts(NamedTuple):
    """A window's frequent N-grams and their words. What ranking reads of it stays as the window moves on."""

    frequent: Frequent
    depth: int
    """The most words that an N-gram has, which is one more than any phrase."""
    documents: int
    min_count: int
    max_error: int
    words: list[str]
    """The folded words, by their ids."""
    spellings: list[str]
    """The words as they were written, by their ids."""
    spelling_rows: Ints
    """A row for each spelling, with its word's id and its traits, as in `Vocabulary.rows`."""
    languages: Longs
    """How many of the documents in memory that have words are in each of `LANGUAGES`."""
