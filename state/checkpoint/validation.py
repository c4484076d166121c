"""Checks stored spans and images, and raises ValueError for what no miner could have written.

Kernels do not check their indices, so nothing reaches one unchecked.
"""

import re
from itertools import islice

import numpy as np
from msgspec.structs import astuple

from phrasetide.state.changes import Span
from phrasetide.state.checkpoint.rows import require
from phrasetide.state.event_time import is_time
from phrasetide.state.log.tokens import LANGUAGE_SHIFT, LANGUAGES, MARKS, STARTS_DOCUMENT, unmarked
from phrasetide.state.log.vocabulary import LAST_VARIANT
from phrasetide.state.ngrams.frequent import Frequent
from phrasetide.state.ngrams.image import parts_of, read_header
from phrasetide.state.ngrams.nodes import (
    AFTER_BREAK,
    AFTER_STOP,
    AS_NAME,
    BEFORE_BREAK,
    BEFORE_STOP,
    COLUMNS,
    COUNT,
    DOCUMENTS,
    IN_PROSE,
    LAST_WORD,
    PARENT,
)
from phrasetide.support.arrays import Ints
from phrasetide.support.files.temp_arrays import TempArrays
from phrasetide.support.jit import brief_kernel

_BREAKS = len(LANGUAGES) << LANGUAGE_SHIFT
_NO_WORD = re.compile(f"\0[{MARKS}]*\0")


def checked(span: Span, now: int) -> Span:
    """Return a stored span if it is sound, and no later than `now`."""
    require(is_time(span.bucket) and span.bucket <= now, "a span lies outside the window")
    documents, is_closed, lowest, highest = _survey(span.tokens)
    require(documents == span.documents > 0, "a span has miscounted its documents")
    require(is_closed, "a document lacks its closing break")
    require(not span.spellings or not _NO_WORD.search(f"\0{span.spellings}\0"), "a spelling is no word")
    require(
        lowest > -_BREAKS and highest < span.spellings.count("\0") + bool(span.spellings),
        "a span has a word that is not among the spellings",
    )
    return span


@brief_kernel
def _survey(tokens: Ints) -> tuple[int, bool, int, int]:
    """Return the number of documents, whether a break closes each, and the lowest and highest tokens.

    There are no documents unless one opens the span.
    """
    documents, is_closed, may_end, lowest, highest = 0, True, True, -1, -1
    for token in tokens:
        opens = token < 0 and -token & STARTS_DOCUMENT != 0
        if not opens and not documents:
            break
        documents, is_closed, may_end = (
            documents + opens,
            is_closed and (may_end or not opens),
            token < 0 and not opens,
        )
        # Only an opening break has a language.
        lowest = min(lowest, token if opens or -token >> LANGUAGE_SHIFT <= 0 else -_BREAKS)
        highest = max(highest, token)
    return documents, is_closed and may_end, lowest, highest


def check_image(image: TempArrays, tokens_in_image: int) -> None:
    """Check that an image's arrays have the right shapes, and that its nodes form a trie with possible counts."""
    _require(
        [len(arrays) for arrays in image][:1] == [4]
        and all(len(each) == 3 for each in islice(image, 1, None))
        and all(isinstance(array, np.ndarray) for each in image for array in each)
    )
    header, (_, spellings, words, variants) = read_header(image), next(iter(image))
    texts = spellings.tobytes().decode().split("\0")[: len(words)]
    _require(
        words.dtype == variants.dtype == np.int32 and words.shape == variants.shape == (len(set(texts)),)
    )
    _require(all(map(unmarked, texts)) and _within(words, 1 << 27) and _within(variants, LAST_VARIANT + 1))
    _require(is_time(header.oldest_bucket) and 0 <= tokens_in_image <= header.position)
    _require(
        min(header.totals) >= 0
        and all(0 <= each < 1 << 62 for term in header.error_bound for each in astuple(term))
    )
    first_words: list[Ints] = []
    for nodes, respellings, births in parts_of(image):
        _require(nodes.dtype == respellings.dtype == np.int32 and births.dtype == np.int64)
        _require(nodes.shape == (*births.shape, COLUMNS) and respellings.shape[1:] == (3,) and len(nodes))
        _require(
            _within(nodes[:, PARENT], len(nodes))
            and not nodes[0].any()
            and np.isin(nodes[1:, LAST_WORD], words).all()
        )
        _require(_within(respellings[:, 0] - 1, len(nodes) - 1) and (respellings[:, 2] > 0).all())
        counts, parents = nodes[:, COUNT], nodes[:, PARENT]
        _require(
            (nodes[1:, DOCUMENTS] > 0).all()
            and (nodes[:, DOCUMENTS] <= np.minimum(counts, header.totals.documents)).all()
        )
        _require(((counts <= counts[parents]) | (parents == 0)).all() and (nodes[:, AFTER_BREAK:] >= 0).all())
        wide = nodes.astype(np.int64)
        _require((wide[:, AS_NAME] <= wide[:, IN_PROSE]).all() and (counts >= wide[:, AFTER_BREAK:].T).all())
        _require(
            (counts >= wide[:, [AFTER_BREAK, BEFORE_BREAK]].T + wide[:, [AFTER_STOP, BEFORE_STOP]].T).all()
        )
        _require(sum(map(len, Frequent(nodes, respellings).levels(header.depth))) == len(nodes) - 1)
        _require(_distinct(parents[1:].astype(np.int64) << 32 | nodes[1:, LAST_WORD]))
        first_words.append(nodes[1:][parents[1:] == 0, LAST_WORD])
    _require(bool(first_words) and _distinct(np.concatenate(first_words)))


def _within(values: Ints, stop: int) -> bool:
    return bool(((values >= 0) & (values < stop)).all())


def _distinct(values: np.ndarray) -> bool:
    return bool(np.diff(np.sort(values)).all())


def _require(holds: object) -> None:
    require(holds, "the image of the table is impossible")
