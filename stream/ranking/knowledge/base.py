"""Builds knowledge bases, which hold the keys of phrases that are known to be good."""

import gzip
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from itertools import islice
from typing import NamedTuple

import numpy as np

from phrasetide.settings import MAX_WORDS
from phrasetide.state.log.vocabulary import Vocabulary
from phrasetide.support.arrays import Hashes, Ints, Longs
from phrasetide.support.jit import kernel
from phrasetide.text.fold import fold
from phrasetide.text.keys import WordKeys, extended, word_keys
from phrasetide.text.languages.chinese import Segmenter
from phrasetide.text.languages.wordlists import jieba_dictionary
from phrasetide.text.table_cache import cached_table
from phrasetide.text.tokenizer import tokenize

_ENTRIES_AT_ONCE = 20_000
_MAX_PIECE_WORDS = 3


class KnowledgeBase(NamedTuple):
    """The sorted keys of the entries, and of the pieces that longer entries start or end with."""

    keys: Hashes
    starts: Hashes
    start_counts: Ints
    """How many entries start with each piece of `starts`."""
    ends: Hashes
    end_counts: Ints
    is_example: bool = True
    """Whether phrases like its entries are wanted. A dictionary knows no news, and would favour the stale."""

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self[:5])


def from_phrases(phrases: Iterable[str]) -> KnowledgeBase:
    """Build a knowledge base, tokenizing and folding its entries like English or Chinese text.

    An entry with a break inside, or with too many words, could never match and is left out.
    """
    vocabulary, segmenter = Vocabulary(fold), Segmenter()
    pieces = [np.full(1, -1, np.int32)]
    remaining = iter(phrases)
    while some := list(islice(remaining, _ENTRIES_AT_ONCE)):
        tokens = tokenize(some, segmenter, "en")
        ids, sizes = vocabulary.intern(tokens), np.diff(tokens.bounds)
        breaks = np.add.reduceat(ids < 0, tokens.bounds[:-1], dtype=np.int32)
        pieces.append(ids[np.repeat((breaks == 2) & (sizes <= MAX_WORDS + 2), sizes)])
    words = vocabulary.words_of(np.concatenate(pieces))
    table = word_keys(vocabulary.words)
    firsts = np.flatnonzero((words[:-1] < 0) & (words[1:] >= 0)) + 1
    stops = np.flatnonzero((words[:-1] >= 0) & (words[1:] < 0)) + 1

    keys, distinct = np.unique(_keys(table, words, firsts, stops), return_index=True)
    firsts, stops = firsts[distinct], stops[distinct]
    longer = [(size, stops - firsts > size) for size in range(1, _MAX_PIECE_WORDS + 1)]
    starts = (_keys(table, words, firsts[rows], firsts[rows] + size) for size, rows in longer)
    ends = (_keys(table, words, stops[rows] - size, stops[rows]) for size, rows in longer)
    return KnowledgeBase(keys, *_counted(starts), *_counted(ends))


def merged(bases: Sequence[KnowledgeBase]) -> KnowledgeBase:
    """Join knowledge bases. An entry that is in two of them counts twice towards its pieces."""
    if len(bases) == 1:
        return bases[0]
    keys, starts, start_counts, ends, end_counts = (
        np.concatenate(column) for column in list(zip(*bases, strict=True))[:5]
    )
    return KnowledgeBase(np.unique(keys), *_summed(starts, start_counts), *_summed(ends, end_counts))


@cached_table(KnowledgeBase)
def built_in_knowledge() -> KnowledgeBase:
    """Build the default base: WordNet's nouns of several words, and the nouns and terms of jieba's dictionary."""
    packed = resources.files("phrasetide.data").joinpath("wordnet-phrases.txt.gz").read_bytes()
    chinese = [word for word, _, pos in jieba_dictionary() if len(word) >= 3 and pos[0] in "njl"]
    keys = from_phrases(gzip.decompress(packed).decode().splitlines() + chinese).keys
    no_pieces = (np.zeros(0, np.uint64), np.zeros(0, np.int32))
    return KnowledgeBase(keys, *no_pieces, *no_pieces, is_example=False)


def _keys(table: WordKeys, words: Ints, firsts: Longs, stops: Longs) -> Hashes:
    """Compute the key of each run `words[first:stop]`."""
    keys: Hashes = table.keys[words[firsts]]
    _extend_all(table, words, firsts, stops, keys)
    return keys


@kernel
def _extend_all(table: WordKeys, words: Ints, firsts: Longs, stops: Longs, keys: Hashes) -> None:
    """Extend each key, which is that of a run's first word, over the rest of the run."""
    for entry in range(len(keys)):
        for at in range(firsts[entry] + 1, stops[entry]):
            keys[entry] = extended(table, keys[entry], words[at - 1], words[at])


def _summed(keys: Hashes, counts: Ints) -> tuple[Hashes, Ints]:
    distinct, places = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(places, counts).astype(np.int32)


def _counted(pieces: Iterator[Hashes]) -> tuple[Hashes, Ints]:
    keys, counts = np.unique(np.concatenate(list(pieces)), return_counts=True)
    return keys, counts.astype(np.int32)
