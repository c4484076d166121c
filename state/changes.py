"""What passes between a window and its checkpoints."""

from typing import NamedTuple

from phrasetide.state.arrays import Ints


class Span(NamedTuple):
    """Documents of one time bucket that stand together in the log."""

    bucket: int
    documents: int
    tokens: Ints


class Changes(NamedTuple):
    """What a checkpoint must store to catch up with the window."""

    spans: list[Span]
    expired: list[int]
    """Buckets to delete before `spans` are added."""
    replaces_spellings: bool
    spelling_ids: Ints
    spellings: list[str]
