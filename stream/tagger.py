"""Find a list of phrases in texts, in any of their spellings."""

from collections.abc import Sequence

import numpy as np

from phrasetide.settings import MOST_WORDS
from phrasetide.snapshot import Mention, Phrase
from phrasetide.state.arrays import Hashes, Ints
from phrasetide.state.compiled import kernel
from phrasetide.state.vocabulary import Vocabulary
from phrasetide.text.chinese import Segmenter
from phrasetide.text.fold import fold
from phrasetide.text.keys import WordKeys, extended, word_keys
from phrasetide.text.tokenizer import source_spans, tokenize


class Tagger:
    """Where phrases overlap, the one that starts first wins, and then the longest."""

    def __init__(self, phrases: Sequence[Phrase], keys: Hashes, segmenter: Segmenter) -> None:
        self._keys, firsts = np.unique(keys, return_index=True)
        self._phrases = [phrases[index] for index in firsts.tolist()]
        self._segmenter = segmenter

    def tag(self, texts: Sequence[str]) -> list[list[Mention]]:
        tokens, vocabulary = tokenize(texts, self._segmenter), Vocabulary(fold)
        words = vocabulary.words_of(vocabulary.intern(tokens))
        found = np.empty((len(words), 3), np.int32)
        found = found[: _match(words, word_keys(vocabulary.words), self._keys, found)]
        mentions: list[list[Mention]] = [[] for _ in texts]
        spans = source_spans(texts, tokens, found[:, 0], found[:, 1])
        for (document, start, end), index in zip(spans, found[:, 2].tolist(), strict=True):
            phrase = self._phrases[index]
            mentions[document].append(Mention(start, end, phrase.phrase, phrase.score))
        return mentions


@kernel
def _match(words: Ints, table: WordKeys, keys: Hashes, found: Ints) -> int:
    """Fill `found` with rows of (first token, last token, phrase), and return how many."""
    count = start = 0
    while start < len(words) and len(keys):
        key, stop = np.uint64(0), start + 1
        found[count, 0] = -1
        for at in range(start, start + MOST_WORDS):
            if words[at] < 0:
                break
            key = extended(table, key, words[at - 1], words[at]) if at > start else table.keys[words[at]]
            low, high = 0, len(keys) - 1
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if keys[middle] < key else (low, middle)
            if keys[low] == key:
                found[count, 0], found[count, 1], found[count, 2] = start, at, low
                stop = at + 1
        count += found[count, 0] >= 0
        start = stop
    return count
