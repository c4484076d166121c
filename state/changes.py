"""The records that pass between a window and its checkpoints."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from phrasetide.support.arrays import Hashes, Ints, Longs
from phrasetide.support.files.temp_arrays import TempArrays


class Span(NamedTuple):
    """Documents of one time bucket that stand together in the log."""

    bucket: int
    tokens: Ints
    authors: Ints
    """A hash for each document, or 0 if it names no author."""
    fingerprints: Hashes
    """The hashes of the passages that first counted here."""
    spellings: str = ""
    """In a checkpoint a span has ids of its own, from 0 up. These are their spellings, with NULs between."""

    @property
    def documents(self) -> int:
        return len(self.authors)


class Period(NamedTuple):
    """The hourly counts of one hour: its commonest words and pairs, sorted by key."""

    start: int
    documents: int
    keys: Ints
    counts: Ints


class ExampleChunk(NamedTuple):
    """Example documents of one time bucket, as columns."""

    number: int
    bucket: int
    times: Longs
    texts: Sequence[str]
    ids: Sequence[Any]
    urls: Sequence[Any]
    sources: Sequence[Any] = ()
    """This is empty in a chunk of an earlier format."""


class Changes(NamedTuple):
    """What a checkpoint must store to catch up with the window."""

    spans: Iterable[Span]
    expired: list[int]
    """Buckets to delete before `spans` are added."""
    periods: list[Period]
    chunks: list[ExampleChunk]
    oldest_chunk: int
    """The number of the oldest example chunk that is still kept."""
    image: TempArrays | None
    tokens_in_memory: int
    """With an image, only the newest spans that hold this many tokens are still needed."""
    entries: int
    """How many entries the N-gram table has."""
    boilerplate: bytes = b""
    """What is known of the sources' boilerplate, if that has changed."""


class Saved(NamedTuple):
    """What a checkpoint gives back, for `restore` to fill a window from."""

    spans: Callable[[], Iterable[Span]]
    newest_bucket: int
    periods: list[Period]
    chunks: list[ExampleChunk]
    image: TempArrays | None
    tokens_in_image: int
    """How many tokens of the first spans the image has counted already."""
    entries: int
    """How many entries the N-gram table had, so that a restart can make it at its full size."""
    boilerplate: bytes
    spans_in_image: Callable[[], Iterable[Span]] | None = None
    """The spans as the image has counted them, if `spans` have been cut anew."""
