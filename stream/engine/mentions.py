"""Find a list of phrases in texts, in any of their spellings, and mark them or join their words."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import overload

from phrasetide.schema import Mention, Phrase
from phrasetide.sources.documents import Fields
from phrasetide.sources.fields.values import is_missing
from phrasetide.sources.python import DocumentsLike, texts_of
from phrasetide.state.log.vocabulary import Vocabulary
from phrasetide.support.allocator import collector_paused
from phrasetide.support.threads import side_by_side
from phrasetide.text.fold import fold
from phrasetide.text.joining import PhraseJoiner
from phrasetide.text.keys import word_keys
from phrasetide.text.languages.chinese import Segmenter
from phrasetide.text.matching import FIRST, LAST, PHRASE, PhraseSet, without_overlaps
from phrasetide.text.tokenizer import source_spans, tokenize


class Tagger:
    """Finds a fixed list of phrases in texts. Where phrases overlap, the first to start wins, and then the longest.

    `folded` has each phrase's folded texts, of which there may be one for each language.
    Threads may share it, and it can be pickled.
    """

    def __init__(
        self,
        phrases: Sequence[Phrase],
        folded: Sequence[Collection[str]],
        segmenter: Segmenter,
        text_field: str | None = None,
    ) -> None:
        self.phrases = [row.phrase for row in phrases]
        """The phrases that it finds, best first."""
        self._rows = [row for row, texts in zip(phrases, folded, strict=True) for _ in texts]
        self._set = PhraseSet([text for texts in folded for text in texts])
        self._segmenter = segmenter
        self._text_field = text_field

    @overload
    def tag(self, texts: str) -> list[Mention]: ...  # type: ignore[overload-overlap]
    @overload
    def tag(self, texts: DocumentsLike) -> list[list[Mention]]: ...
    def tag(self, texts: DocumentsLike) -> list[Mention] | list[list[Mention]]:
        """Find the mentions in one text, or a list of them for each of many texts."""
        mentions: list[list[Mention]] = []
        for batch in self._batches(texts):
            found: list[list[Mention]] = [[] for _ in batch]
            for document, start, end, index in find_spans(batch, self._set, self._segmenter):
                phrase = self._rows[index]
                found[document].append(Mention(start, end, phrase.phrase, phrase.score))
            mentions += found
        return mentions[0] if _is_one(texts) else mentions

    @overload
    def transform(self, texts: str, *, delimiter: str = ...) -> list[str]: ...  # type: ignore[overload-overlap]
    @overload
    def transform(self, texts: DocumentsLike, *, delimiter: str = ...) -> list[list[str]]: ...
    def transform(self, texts: DocumentsLike, *, delimiter: str = "_") -> list[str] | list[list[str]]:
        """Cut one text, or each of many texts, into words, with each phrase joined into one token."""
        joiner, lists = PhraseJoiner(self._set, delimiter), []
        with collector_paused():
            for tokens in side_by_side(partial(tokenize, segmenter=self._segmenter), self._batches(texts)):
                lists += joiner.join(tokens)
        return lists[0] if _is_one(texts) else lists

    def __repr__(self) -> str:
        return f"<Tagger of {len(self.phrases):,} phrases>"

    def _batches(self, texts: DocumentsLike) -> Iterator[list[str]]:
        return texts_of([texts] if _is_one(texts) else texts, Fields(self._text_field, None, dated=False))


def _is_one(texts: object) -> bool:
    """Whether it is one text, which may be missing, as `Series.apply` passes it."""
    return isinstance(texts, str) or is_missing(texts)


def find_spans(
    texts: Sequence[str], phrases: PhraseSet, segmenter: Segmenter
) -> list[tuple[int, int, int, int]]:
    """Find phrases in texts. For each mention: the index of its text, its start and end, and its phrase's index."""
    tokens, vocabulary = tokenize(texts, segmenter), Vocabulary(fold)
    words = vocabulary.words_of(vocabulary.intern(tokens))
    found = without_overlaps(phrases.find(words, word_keys(vocabulary.words)))
    spans = source_spans(texts, tokens, found[:, FIRST], found[:, LAST])
    return list(zip(*(column.tolist() for column in (*spans, found[:, PHRASE])), strict=True))
