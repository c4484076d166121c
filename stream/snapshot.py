"""What the miner publishes. `data/snapshot.schema.json` describes the same form."""

from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class WindowSummary(msgspec.Struct, frozen=True):
    start: str | None
    end: str | None
    newest: str | None
    documents: int
    min_count: int
    max_error: int = 0


class Weight(msgspec.Struct, frozen=True):
    contribution: float
    penalty: float
    weight: float


class Phrase(msgspec.Struct, frozen=True):
    rank: int
    phrase: str
    score: float
    count: int
    documents: int
    features: dict[str, float]


class Mention(msgspec.Struct, frozen=True):
    """`text[start:end]` is a spelling of `phrase`."""

    start: int
    end: int
    phrase: str
    score: float


class Snapshot(msgspec.Struct, frozen=True, kw_only=True):
    schema: int = 1
    stream: str
    sequence: int
    window: WindowSummary
    weights: dict[str, Weight]
    phrases: list[Phrase]
    trending: list[Any] = []

    def to_dict(self) -> dict[str, Any]:
        plain: dict[str, Any] = msgspec.to_builtins(self)
        return plain

    def to_json(self) -> bytes:
        return msgspec.json.encode(self)

    @classmethod
    def from_json(cls, data: bytes) -> "Snapshot":
        return msgspec.json.decode(data, type=cls)


def timestamp(milliseconds: int) -> str:
    """
    >>> timestamp(86_400_500)
    '1970-01-02T00:00:00Z'
    """
    return (_EPOCH + timedelta(seconds=milliseconds // 1000)).isoformat().replace("+00:00", "Z")
