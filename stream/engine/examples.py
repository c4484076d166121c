"""Chooses the example documents that are shown for a phrase, and on the dashboard."""

from collections.abc import Iterable
from itertools import compress, groupby
from operator import itemgetter
from typing import Any

import numpy as np

from phrasetide.engine.mentions import find_spans
from phrasetide.schema import Example, timestamp
from phrasetide.state.changes import ExampleChunk
from phrasetide.state.checkpoint.rows import MAX_EXAMPLE_CHARACTERS, label
from phrasetide.state.event_time import UNDATED
from phrasetide.support.arrays import Bools
from phrasetide.text.blocking import Blocklist
from phrasetide.text.characters import encodable
from phrasetide.text.languages.chinese import Segmenter
from phrasetide.text.matching import PhraseSet
from phrasetide.text.tokenizer import languages_of

_EXAMPLES = 5
_NEWEST = 10
_CONTEXT = 120
_TEXTS_AT_ONCE = 2000

_Row = tuple[int, str, Any, Any, Any]
"""A document's time, text, id, URL and source."""


def examples_of(
    chunks: list[ExampleChunk], phrases: PhraseSet, blocklist: Blocklist, segmenter: Segmenter
) -> list[Example]:
    """Find the newest documents that have a phrase, each as the words around the first mention, and no two alike."""
    rows = _newest_first(chunks)
    examples: dict[str, Example] = {}
    for first in range(0, len(rows), _TEXTS_AT_ONCE):
        some = rows[first : first + _TEXTS_AT_ONCE]
        texts = [row[1][:MAX_EXAMPLE_CHARACTERS] for row in some]
        spans = find_spans(texts, phrases, segmenter)
        firsts = [next(mentions) for _, mentions in groupby(spans, key=itemgetter(0))]
        for document, start, end, _ in compress(
            firsts, _allowed([some[span[0]] for span in firsts], blocklist)
        ):
            left = max(0, start - _CONTEXT)
            example = _example(some[document], blocklist, left, end + _CONTEXT, start - left, end - left)
            examples.setdefault(example.text, example)
            if len(examples) == _EXAMPLES:
                return list(examples.values())
    return list(examples.values())


def newest_examples(chunks: Iterable[ExampleChunk], blocklist: Blocklist) -> list[Example]:
    """Take the first paragraph of a few of the newest documents, but of none that has a blocked phrase."""
    latest = sorted(chunks, key=lambda chunk: chunk.bucket)[-_NEWEST:]
    rows = _newest_first(latest, _NEWEST)[:_NEWEST]
    return [
        _example(row, blocklist, 0, len(row[1][: 2 * _CONTEXT].partition("\n\n")[0]), 0, 0)
        for row in compress(rows, _allowed(rows, blocklist))
    ]


def _allowed(rows: list[_Row], blocklist: Blocklist) -> Bools:
    """Mark the documents that have no blocked phrase anywhere in their text, id or URL."""
    if not blocklist:
        return np.ones(len(rows), np.bool_)
    return blocklist.allows(
        ["\n\n".join([text, *(label(value) or "" for value in labels)]) for _, text, *labels, _ in rows]
    )


def _newest_first(chunks: list[ExampleChunk], last_of_each: int = 0) -> list[_Row]:
    last = slice(-last_of_each, None)
    columns = (
        (
            each.times[last].tolist(),
            each.texts[last],
            each.ids[last],
            each.urls[last],
            each.sources[last] or [None] * len(each.texts[last]),
        )
        for each in chunks
    )
    rows = [row for chunk in columns for row in zip(*chunk, strict=True)]
    return sorted(rows, key=itemgetter(0))[::-1]


def _example(row: _Row, blocklist: Blocklist, left: int, right: int, start: int, end: int) -> Example:
    """Cut an example from `left` to `right` of a document's text. The mention is from `start` to `end` of the cut."""
    time, text, *labels = row
    id_, url, source = (value and encodable(value) for value in map(label, labels))
    source = (
        source and blocklist.masked([source])[0]
    )  # to block an outlet's name is not to hide its documents
    (language,) = languages_of([text[:MAX_EXAMPLE_CHARACTERS]])
    before, after = "…" * (left > 0), "…" * (right < len(text) and text[right] != "\n")
    when = None if time == UNDATED else timestamp(time)
    return Example(
        encodable(before + text[left:right] + after),
        start + len(before),
        end + len(before),
        when,
        id_,
        url,
        source,
        language,
    )
