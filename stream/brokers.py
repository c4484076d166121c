"""Kafka addresses, client options and the causes of failed connections, for sources and sinks alike."""

import logging
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from phrasetide.state.errors import PhrasetideError, SettingsError

Client = TypeVar("Client")

CONNECT_TIMEOUT_MS = 10_000
_ADDRESS = re.compile(r"kafka://([\w.:,\[\]-]+)/([A-Za-z0-9._-]{1,249})/?", re.IGNORECASE)
_OURS = frozenset(
    (
        "bootstrap_servers group_id enable_auto_commit auto_offset_reset key_deserializer "
        "value_deserializer key_serializer value_serializer transactional_id isolation_level"
    ).split()
)


class Topic(NamedTuple):
    servers: list[str]
    name: str

    @classmethod
    def parse(cls, address: str) -> "Topic":
        match = _ADDRESS.fullmatch(address)
        if not match:  # not echoed, since it may hold a password
            raise SettingsError(
                "a Kafka address is malformed; write kafka://host:port/topic, "
                "and put any credentials in the [kafka] table of --config"
            )
        return cls(match[1].split(","), match[2])

    def __str__(self) -> str:
        return f"kafka://{','.join(self.servers)}/{self.name}"


def is_kafka(address: str) -> bool:
    return address.lower().startswith("kafka://")


def client_options(options: Mapping[str, Any], side: str) -> dict[str, Any]:
    """The `[kafka]` table as the consumer ("input") or the producer ("output") takes it."""
    from kafka import KafkaConsumer, KafkaProducer

    defaults = {"input": KafkaConsumer.DEFAULT_CONFIG, "output": KafkaProducer.DEFAULT_CONFIG}
    merged = {name: value for name, value in options.items() if name not in defaults} | options.get(side, {})
    chosen = {}
    for written, value in merged.items():
        name = re.sub("[.-]", "_", written.lower())
        if name in _OURS:
            raise SettingsError(f"the Kafka option {written!r} is set by phrasetide itself; remove it")
        if not any(name in known for known in defaults.values()):
            raise SettingsError(f"the Kafka option {written!r} is unknown; use the names of kafka-python")
        if name in defaults[side]:
            chosen[name] = _like(defaults[side][name], name, value)
    return chosen


def _like(default: Any, name: str, value: Any) -> Any:
    """Variables hold only text, and TOML has no tuples."""
    if name == "api_version":
        return tuple(map(int, re.findall(r"\d+", str(value))))
    if isinstance(value, str) and isinstance(default, bool):
        return value.lower() not in ("0", "false", "no", "off")
    if isinstance(value, str) and isinstance(default, int | float) and value.lstrip("-").isdecimal():
        return int(value)
    return value


class _Causes(logging.Handler):
    """The client raises "Unable to bootstrap" for everything, and only logs why."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.last = ""

    def emit(self, record: logging.LogRecord) -> None:
        if found := re.match(
            r"Bootstrap (?:connection|attempt) to \S+ failed: (.+?) \(backoff", record.getMessage()
        ):
            timed_out = "timeout" in found[1].lower() or "timed out" in found[1].lower()
            self.last = self.last if timed_out and self.last else found[1]


def connect(
    client: Callable[..., Client], topic: Topic, options: Mapping[str, Any], failure: type[PhrasetideError]
) -> Client:
    from kafka.errors import KafkaError

    causes = _Causes()
    logging.getLogger("kafka").addHandler(causes)
    defaults = {"client_id": "phrasetide", "metrics_enabled": False, "reconnect_backoff_max_ms": 2000}
    try:
        return client(
            bootstrap_servers=topic.servers,
            **defaults | {"bootstrap_timeout_ms": CONNECT_TIMEOUT_MS, **options},
        )
    except (KafkaError, OSError, ValueError, TypeError, AssertionError) as error:
        raise failure(
            f"cannot connect to {topic} ({causes.last or error}); check the address and the [kafka] table of --config"
        ) from error
    finally:
        logging.getLogger("kafka").removeHandler(causes)
