"""Turn what a Python program passes as documents into records: frames, named tuples, token lists and so on.

pandas, Polars and Arrow are recognized by their methods, so that none of them is imported.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

import numpy as np

from phrasetide.sources.documents import Fault, Fields, Record
from phrasetide.sources.fields.values import is_missing, text_of
from phrasetide.support.errors import InputError

log = logging.getLogger(__name__)

DocumentsLike = Iterable[Any] | Mapping[str, Any] | str
"""One document, or an iterable or a data frame of them."""

_ROWS_AT_ONCE = 4096
_FIRST_BATCH = 256
_MAX_BATCH = 1 << 15
_BATCH_CHARACTERS = 1 << 19


def records_of(documents: DocumentsLike) -> Iterator[Record]:
    """Give a record for each document, which stays as it is if the caller then changes the document."""
    if type(documents) in (str, dict):
        return iter([_record(documents)])
    if type(documents) is list and set(map(type, documents)) == {str}:  # the usual case needs no copies
        return iter(documents)
    return map(_record, _rows(documents))


def texts_of(documents: DocumentsLike, fields: Fields) -> Iterator[list[str]]:
    """Give the texts of documents, in batches that fit the processor's cache. A missing text is an empty one."""
    records, size = records_of(documents), _FIRST_BATCH
    while batch := list(islice(records, size)):
        texts: Any = batch if set(map(type, batch)) == {str} else _read_texts(batch, fields)
        yield texts
        sample = texts[:: len(texts) // _FIRST_BATCH + 1]
        size = min(len(sample) * _BATCH_CHARACTERS // (sum(map(len, sample)) + 1) + 1, 8 * size, _MAX_BATCH)
    fields.finish("the documents")


def is_frame(value: Any) -> bool:
    """Whether it is a table of pandas, Polars or Arrow."""
    return any(hasattr(type(value), name) for name in ("itertuples", "collect_schema", "to_batches"))


def _read_texts(records: list[Record], fields: Fields) -> list[str]:
    documents = fields.read(records, "the documents")
    if unread := int(np.count_nonzero(documents.faults == Fault.TEXT_NOT_A_STRING)):
        log.warning("%d texts are not strings, and give no tokens", unread)
    return documents.texts


def _rows(documents: Any) -> Iterable[Any]:
    """Give the single documents, in whatever form each has."""
    if isinstance(documents, str | Mapping) or hasattr(documents, "_asdict"):
        return [documents]
    if _is_labelled(documents) and ("text" in documents.index or "title" in documents.index):
        return [documents.to_dict()]
    if hasattr(documents, "collect_schema") and hasattr(documents, "collect"):  # a lazy frame of Polars
        documents = documents.collect()
    if hasattr(documents, "iter_rows"):
        return (row for row in documents.iter_rows(named=True))
    if hasattr(documents, "itertuples"):
        return _pandas_rows(documents)
    if hasattr(documents, "to_batches"):
        return (row for batch in documents.to_batches(_ROWS_AT_ONCE) for row in batch.to_pylist())
    if isinstance(documents, bytes) or not isinstance(documents, Iterable):
        raise InputError(
            f"the documents are a {type(documents).__name__}; give strings, mappings, token lists or a data frame"
        )
    rows = iter(documents)
    first = list(islice(rows, 1))
    if first and is_frame(first[0]):  # as when a file is read in chunks
        return chain.from_iterable(map(_rows, chain(first, rows)))
    return chain(first, rows)


def _is_labelled(value: Any) -> bool:
    """Whether it is a pandas Series with strings for labels, as a row of a frame is."""
    return hasattr(value, "iloc") and value.ndim == 1 and value.index.inferred_type == "string"


def _pandas_rows(frame: Any) -> Iterator[dict[Any, Any]]:
    """Give a frame's rows. Its index is a column too, if it has a name, and is `date` if it holds times."""
    named = [*enumerate(frame.index.names), *[(0, "date")] * (frame.index.dtype.kind == "M")]
    levels = {name: level for level, name in named if name and name not in frame.columns}
    keys = [*levels, *frame.columns]
    for start in range(0, len(frame), _ROWS_AT_ONCE):
        part = frame.iloc[start : start + _ROWS_AT_ONCE]
        columns = [
            *map(part.index.get_level_values, levels.values()),
            *(column for _, column in part.items()),
        ]
        for values in zip(*map(_values, columns), strict=True):
            yield dict(zip(keys, values, strict=True))


def _values(column: Any) -> Any:
    # A pandas Timestamp takes ten times as long to make and to read as a datetime.
    return column.array.to_pydatetime() if hasattr(column.array, "to_pydatetime") else column.tolist()


def _record(document: Any) -> Record:
    if type(document) is str:
        return document
    if type(document) is dict or isinstance(document, Mapping):  # the first test is far quicker
        return dict(document)
    if hasattr(document, "_asdict"):
        return dict(document._asdict())
    if _is_labelled(document):
        return dict(document.to_dict())
    if isinstance(document, list | tuple | np.ndarray) or hasattr(document, "to_list"):
        try:
            return text_of(document)
        except TypeError:
            raise InputError(
                f"a document is a {type(document).__name__} that holds more than strings; "
                "give the data frame itself, or a mapping for each document"
            ) from None
    if isinstance(document, str):
        return str(document)
    return Fault.EMPTY if is_missing(document) else Fault.TEXT_NOT_A_STRING
