"""Samples and batches the documents that the methods learn from, and learns from them on demand."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial

from phrasetide.keyphrases.background import Background
from phrasetide.keyphrases.embeddings.word_vectors import WordVectors
from phrasetide.keyphrases.texts import Document, Texts
from phrasetide.support.threads import in_groups, side_by_side
from phrasetide.text.languages.chinese import Segmenter

MAX_SAMPLE_CHARACTERS = 30_000_000
"""A corpus is the first so many characters of an input, so memory does not grow with the rest."""
_CHARACTERS_AT_ONCE = 1 << 19


def in_batches(documents: Iterable[Document]) -> Iterator[list[Document]]:
    """Group documents into batches of about equal work.

    A character of Chinese makes more work than a letter, and even an empty document makes some.
    """
    return in_groups(
        documents, lambda each: len(each.text) * (2 - each.text.isascii()) + 50, _CHARACTERS_AT_ONCE
    )


def tokenized(documents: Iterable[Document], segmenter: Segmenter) -> Iterator[Texts]:
    return side_by_side(partial(Texts, segmenter=segmenter), in_batches(documents))


def sample(documents: Iterator[Document], characters: int | None = None) -> Iterator[Document]:
    """Yield the first documents, up to `characters` or else `MAX_SAMPLE_CHARACTERS`, and leave the rest."""
    size = 0
    for document in documents:
        yield document
        if (size := size + len(document.text) + 100) >= (characters or MAX_SAMPLE_CHARACTERS):
            return


class Corpus:
    """The unlabelled and labelled documents to learn from. What is learnt is computed when first asked for."""

    def __init__(self, batches: Sequence[Texts], labelled: Sequence[Texts]) -> None:
        self.labelled = labelled
        sources = {text for texts in batches for text in texts.originals} if labelled else set()
        self.batches = [*batches, *(texts for texts in labelled if not sources.issuperset(texts.originals))]

    @cached_property
    def background(self) -> Background:
        return Background.of(self.batches)

    @cached_property
    def vectors(self) -> WordVectors:
        return WordVectors.train([texts.anew() for texts in self.batches])
