"""Holds a batch of documents as columns with a row for each token. Every method starts from this."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from phrasetide.keyphrases.parts_of_speech import PartOfSpeech, spelling_pos, token_pos
from phrasetide.sources.documents import TITLE_END
from phrasetide.state.event_time import UNDATED
from phrasetide.state.log.vocabulary import TRAITS, WORD, Vocabulary
from phrasetide.support.arrays import Bools, Bytes, Ints, Longs
from phrasetide.text.fold import fold
from phrasetide.text.keys import WordKeys, word_keys
from phrasetide.text.languages.chinese import Segmenter
from phrasetide.text.tokenizer import source_origins, tokenize


class Document(NamedTuple):
    """A text to find keyphrases in, with any that it came with."""

    text: str
    """The whole text, with the title, if there is one, at its start."""
    title_length: int = 0
    keyphrases: Sequence[str] = ()
    domain: str = ""
    time: int = UNDATED
    source: str = ""
    original: str = ""
    """The text as it was given, if boilerplate has been blanked in `text`."""

    @property
    def body_start(self) -> int:
        return self.title_length and self.title_length + len(TITLE_END)


class Texts:
    """A tokenized batch of documents. Its columns are computed when first read."""

    def __init__(self, documents: Sequence[Document], segmenter: Segmenter) -> None:
        self.documents = documents
        self.segmenter = segmenter
        self.sources = [document.text for document in documents]
        self.tokens = tokenize(self.sources, segmenter)
        self.bounds = self.tokens.bounds

    def anew(self) -> "Texts":
        """Make a copy that shares the tokens, so that the columns computed on it need not be kept."""
        return copy(self)

    @property
    def originals(self) -> list[str]:
        """The texts with their boilerplate, whose characters stand where those of `sources` do."""
        return [document.original or document.text for document in self.documents]

    @cached_property
    def _interned(self) -> tuple[Vocabulary, Ints]:
        vocabulary = Vocabulary(fold)
        return vocabulary, vocabulary.intern(self.tokens)

    @property
    def folded(self) -> list[str]:
        """The batch's words, which `words` numbers."""
        return self._interned[0].words

    @cached_property
    def words(self) -> Ints:
        """Each token's number in `folded`. A break is negative, and holds its flags."""
        vocabulary, ids = self._interned
        return vocabulary.words_of(ids)

    @cached_property
    def table(self) -> WordKeys:
        """The keys of the words in `folded`."""
        return word_keys(self.folded)

    @cached_property
    def traits(self) -> Ints:
        vocabulary, ids = self._interned
        return np.where(ids < 0, 0, vocabulary.rows[ids.clip(0), TRAITS])

    @cached_property
    def pos(self) -> Bytes:
        """Each token's `PartOfSpeech`."""
        vocabulary, ids = self._interned
        words, traits = vocabulary.rows[: len(vocabulary), [WORD, TRAITS]].T
        columns = (self.table.keys[words], traits, self.table.ends_han[words])
        pos = spelling_pos(vocabulary.spellings, *columns)
        return token_pos(ids, *(np.append(column, column.dtype.type(0)) for column in (pos, *columns)))

    @cached_property
    def document(self) -> Ints:
        """The number of each token's document."""
        return np.repeat(np.arange(len(self.documents), dtype=np.int32), np.diff(self.bounds))

    @cached_property
    def place(self) -> Ints:
        """How many words come before a token in its document."""
        before = np.cumsum(self.words >= 0, dtype=np.int32) - (self.words >= 0)
        return before - before[self.bounds[:-1]][self.document]

    @cached_property
    def sizes(self) -> Ints:
        """The number of words in each document."""
        return self.place[self.bounds[1:] - 1]

    @cached_property
    def sentence(self) -> Ints:
        """The number of each token's sentence, counted through the whole batch."""
        return np.cumsum(self.pos == PartOfSpeech.FULL_STOP, dtype=np.int32)

    @cached_property
    def in_title(self) -> Bools:
        tokens = self.tokens
        ends = source_origins(self.sources) + [document.title_length for document in self.documents]
        ends -= np.searchsorted(tokens.dropped + np.arange(len(tokens.dropped)), ends)
        inside: Bools = (tokens.starts >= 0) & (tokens.starts < ends[self.document])
        return inside

    @cached_property
    def is_chinese(self) -> Bools:
        """For each document, whether at least a third of its words are Chinese."""
        chinese: Bools = 3 * self.by_document(self.of_words(self.table.ends_han)) >= np.maximum(self.sizes, 1)
        return chinese

    def of_words(self, values: np.ndarray) -> np.ndarray:
        """Spread a value for each word of `folded` to its tokens. A break gets 0."""
        spread: np.ndarray = np.append(values, values.dtype.type(0))[np.maximum(self.words, -1)]
        return spread

    def by_document(self, flags: Bools) -> Longs:
        """Count the flagged tokens of each document."""
        counts: Longs = np.add.reduceat(flags, self.bounds[:-1], dtype=np.int64)
        return counts
