"""What passes between a window and its checkpoints."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from phrasetide.state.arrays import Hashes, Ints, Longs


class Span(NamedTuple):
    """Documents of one time bucket that stand together in the log."""

    bucket: int
    tokens: Ints
    authors: Ints
    """A hash for each document, or 0 if it names no author."""
    fingerprints: Hashes
    """Of the passages that first counted here."""

    @property
    def documents(self) -> int:
        return len(self.authors)


class Period(NamedTuple):
    """The commonest words and pairs of one hour, sorted by key."""

    start: int
    documents: int
    keys: Ints
    counts: Ints


class Shelf(NamedTuple):
    """Example documents of one time bucket, as columns."""

    number: int
    bucket: int
    times: Longs
    texts: Sequence[str]
    ids: Sequence[Any]
    urls: Sequence[Any]


class Changes(NamedTuple):
    """What a checkpoint must store to catch up with the window."""

    spans: list[Span]
    expired: list[int]
    """Buckets to delete before `spans` are added."""
    periods: list[Period]
    shelves: list[Shelf]
    oldest_shelf: int
    replaces_spellings: bool
    spelling_ids: Ints
    spellings: list[str]


class Saved(NamedTuple):
    """What a checkpoint gives back."""

    spellings: list[str]
    """Every spelling at the index of its id, with "" for the ids that are free."""
    spans: Iterable[Span]
    periods: list[Period]
    shelves: list[Shelf]
