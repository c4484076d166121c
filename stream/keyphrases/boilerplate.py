"""Blanks out of documents what their sources put around them, so that it is no keyphrase."""

from collections.abc import Iterator, Sequence

from phrasetide.keyphrases.corpus import in_batches, sample
from phrasetide.keyphrases.texts import Document
from phrasetide.text.boilerplate.remover import BoilerplateRemover

_HEAD_CHARACTERS = 2_000_000


def without_boilerplate(
    documents: Iterator[Document], remover: BoilerplateRemover, *, look_ahead: bool
) -> Iterator[Document]:
    """Yield the documents with their boilerplate blanked, while `remover` learns from them.

    The remover lets the first sightings through. With `look_ahead`, the first documents are also read backwards,
    which catches those. A second pass in the same order would count two sightings as four.
    """
    if look_ahead:
        head = list(sample(documents, _HEAD_CHARACTERS))
        backwards = _stripped(head[::-1], remover, learn=False)[::-1]
        for pair in zip(_stripped(head, remover), backwards, strict=True):
            yield max(pair, key=lambda each: each.text.count(" ") if each.original else 0)
    for batch in in_batches(documents):
        yield from _stripped(batch, remover)


def _stripped(
    documents: Sequence[Document], remover: BoilerplateRemover, *, learn: bool = True
) -> list[Document]:
    texts = remover.strip(
        [each.text for each in documents],
        [each.text[: each.title_length] for each in documents],
        [each.source for each in documents],
        learn=learn,
    )
    return [
        each if text is each.text else each._replace(text=text, original=each.text)
        for each, text in zip(documents, texts, strict=True)
    ]
