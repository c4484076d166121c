"""Converts between a batch's rows and the documents that a checkpoint keeps in order to count them again."""

import msgspec
import numpy as np

from phrasetide.sources.documents import Documents, Fault
from phrasetide.sources.protocol import Batch, Position
from phrasetide.state.checkpoint.rows import label
from phrasetide.state.event_time import KeptDocument
from phrasetide.support.arrays import Bools, Longs
from phrasetide.text.characters import encodable


def as_kept(batch: Batch, counted_at: Longs, chosen: Bools) -> list[KeptDocument]:
    """Copy the chosen rows, each with its own time and the time at which it was counted.

    A text loses any lone surrogate, which cannot be stored and is a break anyway.
    """
    rows = batch[chosen]
    is_late = (rows.faults == Fault.LATE).tolist()
    columns = (
        rows.times.tolist(),
        rows.texts,
        rows.ids,
        rows.authors,
        rows.urls,
        is_late,
        counted_at[chosen].tolist(),
        [encodable(title) if isinstance(title, str) else None for title in rows.titles],
        map(_storable, rows.sources),
    )
    return [
        KeptDocument(time, encodable(text), _storable(id_), _storable(author or None), _storable(url), *rest)
        for time, text, id_, author, url, *rest in zip(*columns, strict=True)
    ]


def as_batch(kept: list[KeptDocument]) -> Batch:
    """Make a batch of kept documents, with their own times. It belongs to no input."""
    times, texts, ids, authors, urls, _, _, titles, sources = zip(
        *map(msgspec.structs.astuple, kept), strict=True
    )
    documents = Documents(
        list(texts),
        np.array(times),
        np.zeros(len(kept), np.uint8),
        ids,
        authors,
        urls,
        titles,
        sources=sources,
    )
    return Batch.of(documents, Position(""), range(len(kept)), np.zeros(len(kept), np.int64))


def _storable(value: object) -> str | None:
    return (text := label(value)) and encodable(text)
