"""An image holds the nodes of a table as they stood at one position of the log.

A window that never expires keeps this in place of the documents that it has spilled.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated

import msgspec
import numpy as np

from phrasetide.state.log.extents import Totals
from phrasetide.state.log.numbering import as_tokens
from phrasetide.state.log.vocabulary import VARIANT, WORD, Vocabulary
from phrasetide.state.ngrams.error_bound import ErrorTerm
from phrasetide.state.ngrams.nodes import LAST_WORD
from phrasetide.state.ngrams.protocol import Counts, NodeDump
from phrasetide.support.files.temp_arrays import TempArrays


class ImageHeader(msgspec.Struct):
    """The state of the window when its image was taken."""

    position: Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]
    depth: Annotated[int, msgspec.Meta(ge=2, le=11)]
    totals: Totals
    error_bound: list[ErrorTerm] = msgspec.field(name="losses")
    oldest_bucket: int


def take_image(header: ImageHeader, counts: Counts, vocabulary: Vocabulary) -> TempArrays:
    """Write an image: first the header with every spelling of the nodes' words, then each shard's nodes."""
    ids = np.flatnonzero(vocabulary.spells(counts.words()))
    texts = (
        msgspec.json.encode(header),
        "\0".join(map(vocabulary.spellings.__getitem__, ids.tolist())).encode(),
    )
    image = TempArrays()
    image.append(
        [*(np.frombuffer(text, np.uint8) for text in texts), *vocabulary.rows[ids][:, [WORD, VARIANT]].T]
    )
    for part in counts.parts():
        image.append(part)
    return image


def read_header(image: TempArrays) -> ImageHeader:
    return msgspec.json.decode(next(iter(image))[0].tobytes(), type=ImageHeader)


def load_image(image: TempArrays, counts: Counts, vocabulary: Vocabulary) -> None:
    """Load an image into an empty table and an empty vocabulary."""
    _, spellings, words, variants = next(iter(image))
    ids = vocabulary.intern(as_tokens(spellings.tobytes().decode()))
    vocabulary.set_variants(ids, variants)
    new_words = np.zeros(words.max(initial=0) + 1, np.int32)
    new_words[words] = vocabulary.rows[ids, WORD]
    for part in parts_of(image):
        part.nodes[1:, LAST_WORD] = new_words[part.nodes[1:, LAST_WORD]]
        counts.load(part)


def parts_of(image: TempArrays) -> Iterator[NodeDump]:
    """Yield the nodes of each shard that an image holds."""
    return map(NodeDump._make, islice(image, 1, None))
