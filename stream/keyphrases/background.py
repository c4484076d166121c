"""The background corpus: what a miner's window knows of words and phrases, such as their IDF."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from phrasetide.keyphrases.texts import Texts
from phrasetide.ranking.grams import Grams
from phrasetide.ranking.knowledge.base import built_in_knowledge
from phrasetide.ranking.phrases.scorers import Scored, quality_scores
from phrasetide.settings import Settings
from phrasetide.state.encoder import Arrivals
from phrasetide.state.event_time import UNDATED
from phrasetide.state.log.tokens import Tokens
from phrasetide.state.ngrams.nodes import DOCUMENTS
from phrasetide.state.window import Window
from phrasetide.support.arrays import Floats, Hashes, Singles
from phrasetide.text.fold import fold
from phrasetide.text.keys import KeyIndex

_SETTINGS = Settings(window="all", max_words=5)


class PhraseStatistics(NamedTuple):
    """What the corpus says of some phrases, with a row for each. One that is too rare to be counted has zeros."""

    elsewhere: Singles
    """Its document frequency, less one for the document at hand."""
    quality: Singles
    """The miner's score, as a share from 0 to 1."""
    nested_share: Singles
    """The largest share of its uses that stand inside one longer phrase."""


class Background:
    """A frozen table from the keys of a corpus's N-grams to their statistics. With no corpus it is empty."""

    def __init__(self, scored: Scored | None = None) -> None:
        self.documents = 0
        keys, self._rows = np.zeros(0, np.uint64), np.zeros((1, len(PhraseStatistics._fields)), np.float32)
        if scored is not None:
            grams = scored.found.grams
            self.documents = grams.window_counts.documents
            order = np.argsort(grams.count[1:], kind="stable") + 1  # of two ways to cut Chinese, the commoner
            keys, self._rows = grams.key[order], _statistics_table(scored)[np.append(order, 0)]
        self._index = KeyIndex(keys)

    @classmethod
    def of(cls, batches: Iterable[Texts]) -> "Background":
        """Count and score these documents as a corpus. Fewer than two give an empty background."""
        counts = CorpusCounter()
        for texts in batches:
            counts.add(texts.tokens, len(texts.documents))
        if counts.documents < 2:
            return cls()
        return cls(quality_scores(counts.grams(), built_in_knowledge(), _SETTINGS))

    def statistics(self, keys: Hashes) -> PhraseStatistics:
        return PhraseStatistics(*self._rows.take(self._index.rows(keys), axis=0).T)

    def idf(self, keys: Hashes) -> Floats:
        """Compute ln((documents + 1) / df), which is above 0 even in a corpus of one."""
        return np.log((max(self.documents, 1) + 1) / (self.statistics(keys).elsewhere.astype(np.float64) + 1))


class CorpusCounter:
    """Counts a corpus in a window that never slides. Copies count, since boilerplate must have a low IDF."""

    def __init__(self) -> None:
        self._window = Window(_SETTINGS.max_words + 1, fold, _min_count, slides=False, keep_copies=True)

    @property
    def documents(self) -> int:
        return self._window.totals.documents

    def add(self, tokens: Tokens, documents: int) -> None:
        undated = np.full(documents, UNDATED)
        self._window.count(
            self._window.encode(tokens, Arrivals(undated, undated, np.zeros(documents, np.int32)))
        )

    def grams(self) -> Grams:
        return Grams(self._window.freeze())


def _min_count(words: int) -> int:
    return max(2, _SETTINGS.min_count_for(words) // 2)


def _statistics_table(scored: Scored) -> Singles:
    """Compute the columns of `PhraseStatistics` for every frequent N-gram. Row 0 has zeros."""
    grams = scored.found.grams
    quality, longer = np.zeros(len(grams.count)), np.zeros_like(grams.count)
    quality[scored.found.rows] = scored.presentable / (1 + np.exp(-scored.scores.clip(-30, 30) / 2))
    is_stop = grams.words.is_stop
    for part, added in ((grams.prefix, grams.last), (grams.suffix, grams.first)):
        np.maximum.at(longer, part[1:], grams.count[1:] * ~is_stop[added[1:]])
    table = np.column_stack([grams.nodes[:, DOCUMENTS] - 1, quality, longer / grams.count.clip(1)])
    table[0] = 0
    return table.astype(np.float32)
