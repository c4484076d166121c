"""The knowledge base: phrases that are known to be good, from which the weights are learnt."""

import gzip
from collections.abc import Sequence
from importlib import resources
from typing import NamedTuple

import numpy as np

from phrasetide.state.arrays import Hashes
from phrasetide.state.vocabulary import WORD, Vocabulary
from phrasetide.text.cache import cached_table
from phrasetide.text.fold import fold
from phrasetide.text.keys import word_keys
from phrasetide.text.tokenizer import tokenize
from phrasetide.text.wordlists import jieba_dictionary

_ENTRIES_AT_ONCE = 100_000
_MOST_WORDS = 16


class KnowledgeBase(NamedTuple):
    keys: Hashes
    """Sorted."""


def from_phrases(phrases: Sequence[str]) -> KnowledgeBase:
    """Entries are read and folded like any text. One with a break inside could never match, and is left out."""
    vocabulary = Vocabulary(fold)
    pieces = [np.full(1, -1, np.int32)]
    for start in range(0, len(phrases), _ENTRIES_AT_ONCE):
        tokens = tokenize(phrases[start : start + _ENTRIES_AT_ONCE], None)
        ids = vocabulary.intern(tokens)
        breaks = np.add.reduceat(ids < 0, tokens.bounds[:-1], dtype=np.int32)
        pieces.append(ids[np.repeat(breaks == 2, np.diff(tokens.bounds))])
    ids = np.concatenate(pieces)
    words = np.where(ids < 0, -1, vocabulary.rows[ids.clip(0), WORD]).astype(np.int32)
    table = word_keys(vocabulary.words)

    at = np.flatnonzero((words[:-1] < 0) & (words[1:] >= 0)) + 1
    growing, whole = table.keys[words[at]], []
    for _ in range(_MOST_WORDS):
        goes_on = words[at + 1] >= 0
        whole.append(growing[~goes_on])
        at = at[goes_on] + 1
        growing = table.extend(growing[goes_on], words[at - 1], words[at])
    return KnowledgeBase(np.unique(np.concatenate(whole)))


@cached_table(KnowledgeBase)
def built_in_knowledge() -> KnowledgeBase:
    """WordNet's nouns of several words, and the nouns and terms of jieba's dictionary."""
    packed = resources.files("phrasetide.data").joinpath("wordnet-phrases.txt.gz").read_bytes()
    chinese = [word for word, _, tag in jieba_dictionary() if len(word) >= 3 and tag[0] in "njl"]
    return from_phrases(gzip.decompress(packed).decode().splitlines() + chinese)
