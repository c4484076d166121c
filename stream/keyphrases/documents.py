"""Turn records into the documents that the keyphrase methods read."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from phrasetide.keyphrases.texts import Document
from phrasetide.sources.documents import Documents, Fault, Fields
from phrasetide.sources.protocol import Batch
from phrasetide.sources.python import DocumentsLike, records_of
from phrasetide.sources.times.dates import Dates
from phrasetide.state.event_time import UNDATED

_AT_ONCE = 4096
_MAX_LIST_CHARACTERS = 100_000


def as_documents(
    given: DocumentsLike, text_field: str | None, domain_field: str | None, dates: Dates | None = None
) -> Iterator[Document]:
    """A document for each that a Python program has given. One that cannot be read has no text."""
    fields, records = fields_for(text_field, domain_field, dates), records_of(given)
    while some := list(islice(records, _AT_ONCE)):
        yield from documents_of(fields.read(some, "the documents"), None if domain_field else "")
    fields.finish("the documents")


def fields_for(
    text_field: str | None,
    domain_field: str | None,
    dates: Dates | None = None,
    time_field: str | None = None,
) -> Fields:
    """Make the reader of fields, which with `dates` reads times too. A domain travels in the author's column."""
    return Fields(text_field, time_field, domain_field, dated=dates is not None, dates=dates)


def documents_of(rows: Batch | Documents, domain: str | None = "") -> list[Document]:
    """A document for each row. With `domain` None, each has a domain of its own."""
    nothing = [None] * len(rows.texts)
    titles, labels, authors = (
        each if len(each) else nothing for each in (rows.titles, rows.keyphrases, rows.authors)
    )
    sources = rows.sources_or_inputs() if isinstance(rows, Batch) else rows.sources or nothing
    return [
        Document(
            text if fault == Fault.NONE else "",
            len(title) if isinstance(title, str) else 0,
            _listed(label) if label else (),
            domain if domain is not None else "" if author is None else str(author).strip(),
            time if fault == Fault.NONE else UNDATED,
            source or "",
        )
        for text, fault, title, label, author, time, source in zip(
            rows.texts,
            rows.faults.tolist(),
            titles,
            labels,
            authors,
            rows.times.tolist(),
            sources,
            strict=True,
        )
    ]


def _listed(value: object) -> list[str]:
    """Read gold keyphrases from a list, or from a cell that holds one.

    A cell has them in brackets, or else between semicolons, bars, lines or commas.
    """
    if isinstance(value, str) and value.lstrip().startswith("[") and len(value) < _MAX_LIST_CHARACTERS:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = ast.literal_eval(value.strip())
    if isinstance(value, str):
        parts = re.split("[;；|\n]", value)
        value = parts if len(parts) > 1 else re.split("[,，、]", value)
    phrases = value if isinstance(value, list | tuple | set) else [value]
    return [text for phrase in phrases if (text := str(phrase).strip())]
