"""The features of the `quality` scorer. `docs/method.md` says what each is worth.

A feature is a function from candidates to an array, and its name appears in outputs. To add one, list it in
`_FROM_TEXT` and run `bench/fit_curves.py`: the scorer skips a feature that has no curve.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from phrasetide.ranking.knowledge.base import KnowledgeBase
from phrasetide.ranking.phrases.candidates import PAPER_FEATURES, Candidates, Feature
from phrasetide.state.ngrams import nodes
from phrasetide.support.arrays import Bools, Floats, Hashes, Ints, Longs
from phrasetide.text.keys import locate
from phrasetide.text.languages.lexicon import WordClass


def _log_odds(some: np.ndarray, of: np.ndarray) -> Floats:
    """Compute smoothed log-odds, so that 5 of 5 says less than 500 of 500, and 0 of 0 says nothing."""
    odds: Floats = np.log((some + 0.5) / (of - some + 0.5))
    return odds


def _share(found: Candidates, *columns: int) -> Floats:
    """Compute the log-odds that an occurrence is counted in one of these columns."""
    return _log_odds(sum(map(found.column, columns[1:]), found.column(columns[0])), found.count)


def length(found: Candidates) -> Floats:
    return found.length.astype(np.float64)


def burstiness(found: Candidates) -> Floats:
    """The log of its mean count in the documents that have it."""
    return np.log(found.count / found.column(nodes.DOCUMENTS))


def forward_pull(found: Candidates) -> Floats:
    """The forward transition probability, ln P(last word | the words before it)."""
    grams = found.grams
    return np.log(found.count / np.maximum(grams.count[grams.prefix[found.rows]], found.count))


def backward_pull(found: Candidates) -> Floats:
    """The backward transition probability, ln P(first word | the words after it)."""
    grams = found.grams
    return np.log(found.count / np.maximum(grams.count[grams.suffix[found.rows]], found.count))


def free_start(found: Candidates) -> Floats:
    """The log-odds that it follows a break or a stop word. A fragment follows the rest of its phrase."""
    return _share(found, nodes.AFTER_BREAK, nodes.AFTER_STOP)


def free_end(found: Candidates) -> Floats:
    """The log-odds that a break or a stop word follows it."""
    return _share(found, nodes.BEFORE_BREAK, nodes.BEFORE_STOP)


def starts_clause(found: Candidates) -> Floats:
    """The log-odds that it follows a break."""
    return _share(found, nodes.AFTER_BREAK)


def ends_clause(found: Candidates) -> Floats:
    """The log-odds that a break follows it."""
    return _share(found, nodes.BEFORE_BREAK)


def after_article(found: Candidates) -> Floats:
    return _share(found, nodes.AFTER_ARTICLE)


def after_preposition(found: Candidates) -> Floats:
    return _share(found, nodes.AFTER_PREPOSITION)


def quoted(found: Candidates) -> Floats:
    """The square root of the share of its occurrences that stand alone in quotes, 《》 or #…#."""
    return np.sqrt(found.column(nodes.QUOTED) / found.count)


def capitals(found: Candidates) -> Floats:
    """The log-odds that it has capitals in the middle of a sentence."""
    return _log_odds(found.column(nodes.AS_NAME), found.column(nodes.IN_PROSE))


def plural(found: Candidates) -> Floats:
    """The share of its occurrences that are plural."""
    return found.column(nodes.AS_PLURAL) / found.count


def parts_of_speech(found: Candidates) -> Floats:
    """A categorical code for the word classes of its first and last words."""
    classes = found.grams.words.classes
    codes: Floats = classes[found.first] * float(len(WordClass)) + classes[found.last]
    return codes


def first_word_usualness(found: Candidates) -> Floats:
    """The log of its first word's frequency in a billion words of ordinary text."""
    return np.asarray(found.grams.words.usualness[found.first], np.float64)


def last_word_usualness(found: Candidates) -> Floats:
    return np.asarray(found.grams.words.usualness[found.last], np.float64)


def reach(found: Candidates) -> Floats:
    """The log of its document frequency."""
    return np.log(found.column(nodes.DOCUMENTS))


def byline(found: Candidates) -> Floats:
    """The share of all documents in which it seems to stand as a clause of its own, as a byline does."""
    breaks = found.column(nodes.AFTER_BREAK) + found.column(nodes.BEFORE_BREAK)
    alone = np.maximum(breaks - found.count - found.column(nodes.QUOTED), 0)
    return (
        alone / found.count * found.column(nodes.DOCUMENTS) / max(found.grams.window_counts.documents, 1000)
    )


class KnowledgeFeatures:
    """The features that come from the knowledge base. Each leaves out the candidate's own entry, its label."""

    def __init__(self, found: Candidates, knowledge: KnowledgeBase) -> None:
        grams = found.grams
        self._knowledge = knowledge
        self._labels: Bools = np.zeros(len(grams.count), np.bool_)
        self._labels[found.rows] = locate(grams.english_key[found.rows], knowledge.keys)[0]
        self._words = grams.words.keys.keys
        phrases = found.where(found.length > 1)
        labels = self.labels(phrases)
        self._usual = np.count_nonzero(labels) / max(len(labels), 1)
        self._by_first, self._by_last = (
            (
                np.bincount(words[labels], minlength=len(self._words)),
                np.bincount(words, minlength=len(self._words)),
            )
            for words in (phrases.first, phrases.last)
        )

    def labels(self, found: Candidates) -> Bools:
        """Tell which candidates are entries."""
        return self._labels[found.rows]

    def known_start(self, found: Candidates) -> Floats:
        """The log of 1 + the number of entries that start with its first word."""
        return np.log1p(np.maximum(self._starts[found.first] - self._own(found), 0))

    def known_end(self, found: Candidates) -> Floats:
        return np.log1p(np.maximum(self._ends[found.last] - self._own(found), 0))

    def known_piece(self, found: Candidates) -> Floats:
        """The log of 1 + the number of longer entries that start or end with the whole of it."""
        keys, knowledge = found.grams.english_key[found.rows], self._knowledge
        starting = _counts(keys, knowledge.starts, knowledge.start_counts)
        return np.asarray(
            np.log1p(starting + _counts(keys, knowledge.ends, knowledge.end_counts)), np.float64
        )

    def known_siblings_start(self, found: Candidates) -> Floats:
        """The log of how much more often than usual the other candidates with its first word are entries."""
        return self._siblings(found, found.first, *self._by_first)

    def known_siblings_end(self, found: Candidates) -> Floats:
        return self._siblings(found, found.last, *self._by_last)

    @cached_property
    def _starts(self) -> Ints:
        return _counts(self._words, self._knowledge.starts, self._knowledge.start_counts)

    @cached_property
    def _ends(self) -> Ints:
        return _counts(self._words, self._knowledge.ends, self._knowledge.end_counts)

    def _own(self, found: Candidates) -> Bools:
        """Tell which candidates have themselves added to the counts of entries by first and last word."""
        own: Bools = self.labels(found) & (found.length > 1)
        return own

    def _siblings(self, found: Candidates, words: Ints, known: Longs, total: Longs) -> Floats:
        """Compute the smoothed log ratio of observed to expected entries, among other candidates with a word."""
        others = total[words] - (found.length > 1)
        return np.log((known[words] - self._own(found) + 0.5) / (others * self._usual + 0.5))


def _counts(keys: Hashes, known: Hashes, counts: Ints) -> Ints:
    """Look up the count of each key in the sorted `known`, or 0."""
    present, places = locate(keys, known)
    return (counts[places] * present) if len(known) else np.zeros(len(keys), np.int32)


IMPORTANCE: tuple[Feature, ...] = (reach, byline)
"""The features whose weights are not learnt: a knowledge base tells good phrases, not those that matter now."""

_FROM_TEXT: tuple[Feature, ...] = (
    *(length, burstiness, forward_pull, backward_pull),
    *(free_start, free_end, starts_clause, ends_clause, after_article, after_preposition),
    *(quoted, capitals, plural, parts_of_speech, first_word_usualness, last_word_usualness),
)


def quality_features(known: KnowledgeFeatures) -> dict[str, Callable[[Candidates], Floats]]:
    """List all the features by name, in the order of the outputs."""
    from_knowledge = (
        *(known.known_start, known.known_end, known.known_piece),
        *(known.known_siblings_start, known.known_siblings_end),
    )
    return {each.__name__: each for each in (*PAPER_FEATURES, *_FROM_TEXT, *from_knowledge, *IMPORTANCE)}
