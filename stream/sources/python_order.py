"""Put a list or a frame of documents in order of time if it is far out of order, as is done for a file."""

from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np

from phrasetide.sources.documents import Fields, Record
from phrasetide.sources.fields.layout import Layout
from phrasetide.sources.files.survey import Survey
from phrasetide.sources.formats.wrappers import Role, Wrappers
from phrasetide.sources.python import DocumentsLike, is_frame, records_of
from phrasetide.state.event_time import UNDATED
from phrasetide.state.strays import FEW
from phrasetide.support.errors import InputError

_USUAL = Wrappers(Layout())
_SAMPLE = 4096
_RUN = 8
"""Neighbours are sampled together, which tells a stray date from a jump."""


def records_in_order(
    documents: DocumentsLike, new_fields: Callable[[], Fields], window: int | None
) -> Iterator[Record]:
    """Give the documents' records, sorted by time if a sample shows that they would be late or redated."""
    # A mapping may be a wrapper, such as an API's reply.
    if (
        type(documents) is dict
        and not _USUAL.is_like_the_last(documents)
        and _USUAL.role(documents) != Role.RECORD
    ):
        documents = list(Wrappers(new_fields().layout).records(documents))
    if type(documents) in (str, dict):
        return records_of(documents)
    documents = (
        cast(Any, documents).collect()
        if is_frame(documents) and hasattr(type(documents), "collect")
        else documents
    )
    try:
        sample = _sample(documents)
    except InputError:  # it is raised again, once the documents before the bad one have counted
        sample = []
    if not sample:
        return records_of(documents)
    times = new_fields().read_times(sample)
    if not (survey := Survey(len(sample), times[times != UNDATED])).is_out_of_order(window):
        return records_of(documents)
    records = list(records_of(documents))
    times = new_fields().read_times(records)
    # An undated record or a stray stays behind the one before it, and so takes its time.
    is_credible = (times != UNDATED) & (times <= survey.latest())
    keys = times[np.maximum.accumulate(np.arange(len(times)) * is_credible)]
    keys[: is_credible.argmax()] = times[is_credible.argmax()]
    return map(records.__getitem__, np.argsort(keys, kind="stable").tolist())


def _sample(documents: Any) -> list[Record]:
    """Take runs of records from all over a list or a frame. Anything else can be read only once, and gives none."""
    is_list = type(documents) in (list, tuple)
    if not (is_list or is_frame(documents)) or len(documents) <= FEW:
        return []
    places = np.arange(len(documents))
    places = np.union1d(places[places // _RUN % -(-len(places) // _SAMPLE) == 0], places[-1:]).tolist()
    if is_list:
        return (
            [] if isinstance(documents[0], str) else list(records_of([documents[place] for place in places]))
        )
    return list(records_of(documents.take(places) if hasattr(documents, "take") else documents[places]))
