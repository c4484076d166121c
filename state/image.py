"""The nodes of a table as they stood at one position of the log.

A window that never expires keeps this in place of the documents that it has forgotten.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated

import msgspec
import numpy as np
from msgspec.structs import astuple

from phrasetide.state.arrays import Ints
from phrasetide.state.counts import Counts, Part
from phrasetide.state.extents import Totals
from phrasetide.state.frequent import Frequent
from phrasetide.state.losses import Loss
from phrasetide.state.nodes import (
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
from phrasetide.state.numbering import as_tokens
from phrasetide.state.spool import Spool
from phrasetide.state.timeline import is_time
from phrasetide.state.vocabulary import LAST_VARIANT, VARIANT, WORD, Vocabulary


class Header(msgspec.Struct):
    position: Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]
    depth: Annotated[int, msgspec.Meta(ge=2, le=11)]
    totals: Totals
    losses: list[Loss]
    oldest_bucket: int


def take_image(header: Header, counts: Counts, vocabulary: Vocabulary) -> Spool:
    """The header with every spelling of the nodes' words, and then the parts."""
    ids = np.flatnonzero(vocabulary.spells(counts.words()))
    texts = (
        msgspec.json.encode(header),
        "\0".join(map(vocabulary.spellings.__getitem__, ids.tolist())).encode(),
    )
    image = Spool()
    image.append(
        [*(np.frombuffer(text, np.uint8) for text in texts), *vocabulary.rows[ids][:, [WORD, VARIANT]].T]
    )
    for part in counts.parts():
        image.append(part)
    return image


def read_header(image: Spool) -> Header:
    return msgspec.json.decode(next(iter(image))[0].tobytes(), type=Header)


def load_image(image: Spool, counts: Counts, vocabulary: Vocabulary) -> None:
    """Into an empty table and an empty vocabulary."""
    _, spellings, words, variants = next(iter(image))
    ids = vocabulary.intern(as_tokens(spellings.tobytes().decode()))
    vocabulary.set_variants(ids, variants)
    new_words = np.zeros(words.max(initial=0) + 1, np.int32)
    new_words[words] = vocabulary.rows[ids, WORD]
    for part in _parts(image):
        part.nodes[1:, LAST_WORD] = new_words[part.nodes[1:, LAST_WORD]]
        counts.load(part)


def check_image(image: Spool, tokens_in_image: int) -> None:
    """Kernels do not check their indices, so raise ValueError on what no table could have written."""
    _require(
        [len(arrays) for arrays in image][:1] == [4]
        and all(len(each) == 3 for each in islice(image, 1, None))
    )
    header, (_, spellings, words, variants) = read_header(image), next(iter(image))
    texts = spellings.tobytes().decode().split("\0")[: len(words)]
    _require(
        words.dtype == variants.dtype == np.int32 and words.shape == variants.shape == (len(set(texts)),)
    )
    _require(all(texts) and _within(words, 1 << 27) and _within(variants, LAST_VARIANT + 1))
    _require(is_time(header.oldest_bucket) and 0 <= tokens_in_image <= header.position)
    _require(
        min(header.totals) >= 0
        and all(0 <= each < 1 << 62 for loss in header.losses for each in astuple(loss))
    )
    first_words: list[Ints] = []
    for nodes, respellings, births in _parts(image):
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
        tallies = nodes.astype(np.int64)
        _require(
            (tallies[:, AS_NAME] <= tallies[:, IN_PROSE]).all()
            and (counts >= tallies[:, AFTER_BREAK:].T).all()
        )
        _require(
            (
                counts >= tallies[:, [AFTER_BREAK, BEFORE_BREAK]].T + tallies[:, [AFTER_STOP, BEFORE_STOP]].T
            ).all()
        )
        _require(sum(map(len, Frequent(nodes, respellings).levels(header.depth))) == len(nodes) - 1)
        _require(_distinct(parents[1:].astype(np.int64) << 32 | nodes[1:, LAST_WORD]))
        first_words.append(nodes[1:][parents[1:] == 0, LAST_WORD])
    _require(bool(first_words) and _distinct(np.concatenate(first_words)))


def _parts(image: Spool) -> Iterator[Part]:
    return map(Part._make, islice(image, 1, None))


def _within(values: Ints, stop: int) -> bool:
    return bool(((values >= 0) & (values < stop)).all())


def _distinct(values: np.ndarray) -> bool:
    return bool(np.diff(np.sort(values)).all())


def _require(holds: object) -> None:
    if not holds:
        raise ValueError("the image of the table is impossible")
