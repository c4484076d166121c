"""A record for each line of a message."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from kafka import KafkaProducer
from kafka.errors import KafkaError, MessageSizeTooLargeError

from phrasetide.brokers import Topic, client_options, connect
from phrasetide.sinks.base import Sink, UndeliverableError
from phrasetide.snapshot import Event
from phrasetide.state.errors import OutputError


def snapshot_key(_message: bytes) -> bytes:
    """All under one key, so that compaction keeps the newest."""
    return b"snapshot"


def event_key(message: bytes) -> bytes:
    """The story's id, so that its events keep their order."""
    return msgspec.json.decode(message, type=Event).story.id.encode()


class _Tagged(msgspec.Struct):
    id: str


def tagged_key(message: bytes) -> bytes:
    """The document's id, so that compaction drops the repeats after a crash."""
    return msgspec.json.decode(message, type=_Tagged).id.encode()


_DEFAULTS = {"max_block_ms": 5000, "request_timeout_ms": 5000, "delivery_timeout_ms": 8000}
_RECORD_OVERHEAD = 200


class KafkaSink(Sink):
    """Has one message in flight at a time, which keeps them in order and bounds the send buffer."""

    def __init__(self, topic: Topic, options: Mapping[str, Any], key: Callable[[bytes], bytes]) -> None:
        self._key = key
        self.name = str(topic)
        self._topic = topic
        self._options = _DEFAULTS | client_options(options, "output")
        self._producer: Any = connect(KafkaProducer, topic, self._options, OutputError)
        self._largest = self._producer.config["max_request_size"] - _RECORD_OVERHEAD

    def send(self, message: bytes) -> None:
        records = message.split(b"\n")
        too_large = UndeliverableError(
            f"a message of {max(map(len, records)):,} bytes is too large for {self.name}; "
            "lower --top, or raise max_request_size and the topic's max.message.bytes"
        )
        if max(map(len, records)) > self._largest:
            raise too_large
        if self._producer is None:
            self._producer = connect(KafkaProducer, self._topic, self._options, OutputError)
        try:
            for sent in [
                self._producer.send(self._topic.name, each, key=self._key(each)) for each in records
            ]:
                sent.get(timeout=self._options["delivery_timeout_ms"] / 1000 + 1)
        except KafkaError as error:
            self.close()  # an idempotent producer may be unusable now, and must not send this one late
            if isinstance(error, MessageSizeTooLargeError):
                raise too_large from error
            raise OutputError(
                f"cannot write to {self.name} ({error}); check the broker and the topic"
            ) from error

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            producer.close(timeout=0)
