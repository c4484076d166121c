"""Tell a partition from one of the same name in a topic that was deleted and made again."""

import zlib
from typing import Any, NamedTuple

from phrasetide.sources.protocol import Position

NAME_PREFIX = "kafka:"


class PartitionPosition(Position, eq=False, tag="kafka"):
    """The next offset of one partition, named `kafka:topic/number`. Its `identity` is an `Identity` as text."""

    def describe(self, place: int) -> str:
        return f"{self.name}, offset {place}"

    def input_name(self) -> str:
        return self.name.rpartition("/")[0]


class Identity(NamedTuple):
    """A topic's id, and the offset and checksum of a witness: one record that was read. Not every broker has ids."""

    topic_id: str = ""
    offset: int = -1
    checksum: int = 0

    @classmethod
    def of(cls, topic_id: str, record: Any) -> "Identity":
        return cls(
            topic_id, record.offset, zlib.crc32(ascii((record.timestamp, record.key, record.value)).encode())
        )

    @classmethod
    def parse(cls, text: str) -> "Identity":
        topic_id, *witness = text.split(" ")
        is_whole = len(witness) == 2 and all(map(str.isdecimal, witness))
        return cls(topic_id, *map(int, witness)) if is_whole else cls(topic_id)

    def __str__(self) -> str:
        return self.topic_id if self.offset < 0 else f"{self.topic_id} {self.offset} {self.checksum}"

    def has_id(self, topic_id: str) -> bool | None:
        """Whether the topic's id is this one, or None unless both are known."""
        return self.topic_id == topic_id if self.topic_id and topic_id else None
