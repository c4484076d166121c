"""Every partition of a Kafka topic, from the offsets in the checkpoint."""

import codecs
import logging
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from kafka import KafkaConsumer, TopicPartition
from kafka.errors import (
    AuthorizationError,
    CorruptRecordError,
    KafkaError,
    LogTruncationError,
    OffsetOutOfRangeError,
    UnsupportedCodecError,
)
from msgspec.structs import replace

from phrasetide.brokers import Topic, client_options, connect
from phrasetide.sources.base import Batch, Health, Lane, Source, fill_times
from phrasetide.sources.documents import Fault, Fields, Record, decode_json, decode_text
from phrasetide.sources.kafka_identity import Identity
from phrasetide.sources.kafka_watch import TopicView, TopicWatch
from phrasetide.sources.times import wall_clock, without_future
from phrasetide.state.errors import InputError

log = logging.getLogger(__name__)

_decode_object: Callable[[bytes], Record] = msgspec.json.Decoder(dict).decode
_FIXED = {
    "enable_auto_commit": False,
    "auto_offset_reset": "none",  # any other choice skips or rereads in silence
    "isolation_level": "read_committed",
}
_DEFAULTS = {
    "allow_auto_create_topics": False,
    "max_poll_records": 12_000,
    "max_partition_fetch_bytes": 4 << 20,
    "fetch_max_wait_ms": 100,
}
_OUT_OF_TOUCH_S = 3.0
_WITNESS_TIMEOUT_MS = 10_000


class KafkaSource(Source):
    """`start_ms` is how far back a topic that is new to the state is read: 0 for the end, None for all."""

    live = True

    def __init__(
        self,
        topic: Topic,
        fields: Fields,
        options: Mapping[str, Any],
        *,
        group: str,
        start_ms: int | None,
        until_end: bool,
    ) -> None:
        self._topic = topic
        self._fields = fields
        self._options = _DEFAULTS | client_options(options, "input") | _FIXED
        self._group = group
        self._start_ms = start_ms
        self._until_end = until_end
        self._lanes: dict[int, Lane] = {}
        self._next: dict[int, int] = {}
        self._goal: dict[int, int] = {}
        self._suspects: list[int] = []
        self._views_to_await = 0
        """While there is doubt about the offsets, nothing is read."""
        self._was_out_of_touch = False
        self._moves: list[Batch] = []
        """Changes of position that the checkpoint has yet to learn of."""
        self._missed = 0
        self._consumer: Any = None

    def open(self, saved: Mapping[str, Lane]) -> list[Lane]:
        self._watch = TopicWatch(self._topic, self._group, self._options)
        self._consumer = connect(KafkaConsumer, self._topic, self._options, InputError)
        view = self._view = self._watch.view
        self._viewed_at = time.monotonic()
        numbers = (int(last) for name in saved if (last := name.rpartition("/")[2]).isdecimal())
        known = {n: saved[name] for n in numbers if (name := self._lane_name(n)) in saved}
        if self._start_ms is None and not self._fields.trusted:
            known = {}  # nothing has been read, so the choice is still open
        first = {} if known else self._first_offsets(view)
        self._lanes = known or {n: Lane(self._lane_name(n), view.identity, at) for n, at in first.items()}
        self._next = {n: lane.cursor for n, lane in self._lanes.items()}
        self._goal = view.ends
        self._reconcile(view)
        self._watch.start()
        moves, self._moves = self._moves, []
        starts = {
            batch.lanes[0].name: replace(batch.lanes[0], cursor=int(batch.cursors[0])) for batch in moves
        }
        starts |= {lane.name: replace(lane, cursor=self._next[n]) for n, lane in self._lanes.items()}
        return list(starts.values())

    def poll(self, timeout_s: float, paused: Collection[str]) -> list[Batch]:
        self._follow_changes(self._watch.view)
        if self._moves:
            moves, self._moves = self._moves, []
            return moves
        if self._views_to_await:
            time.sleep(timeout_s)
            return []
        wanted = self._suspects[:1] or [n for n, lane in self._lanes.items() if lane.name not in paused]
        self._read_only(wanted)
        try:
            fetched = self._consumer.poll(timeout_ms=timeout_s * 1000)
        except AuthorizationError as error:
            raise InputError(
                f"{self._topic} refuses this user ({error}); grant it the right to read"
            ) from error
        except Exception as error:  # a codec raises whatever it likes
            return self._recover(error)
        if fetched and self._is_out_of_touch() and self._may_be_another_topic(fetched):
            return []
        batches = [self._batch(partition.partition, records) for partition, records in fetched.items()]
        if self._suspects and (
            batches or self._next[self._suspects[0]] >= self._watch.view.ends.get(self._suspects[0], 0)
        ):
            self._suspects.pop(0)
        return batches or self._skip_holes()

    def behind(self) -> set[str]:
        ends = self._watch.view.ends
        return {
            lane.name
            for n, lane in self._lanes.items()
            if self._next[n] < ends.get(n, 0) or self._views_to_await
        }

    def finished(self) -> bool:
        if not self._until_end or self._moves or any(self._next[n] < end for n, end in self._goal.items()):
            return False
        self._fields.finish(str(self._topic))
        return True

    def health(self) -> list[Health]:
        return [
            Health(str(self._topic), "" if self._watch.reachable else "cannot be reached", self._watch.heard)
        ]

    def lag(self) -> int:
        return sum(max(end - self._next.get(n, 0), 0) for n, end in self._watch.view.ends.items())

    def missed(self) -> int:
        missed, self._missed = self._missed, 0
        return missed

    def committed(self, cursors: Mapping[str, int]) -> None:
        names = {n: self._lane_name(n) for n in self._watch.view.ends}
        self._watch.commit({n: cursors[name] for n, name in names.items() if name in cursors})

    def close(self) -> None:
        if self._consumer is not None:
            self._watch.close()
            self._consumer.close(timeout_ms=1000)
            self._consumer = None

    def _lane_name(self, number: int) -> str:
        """Without the host, so that the state survives a change of brokers."""
        return f"kafka:{self._topic.name}/{number}"

    def _partition(self, number: int) -> TopicPartition:
        return TopicPartition(self._topic.name, number)

    def _first_offsets(self, view: TopicView) -> dict[int, int]:
        if self._start_ms is None:
            return view.starts
        try:
            offsets = self._watch.offsets_at(wall_clock() - self._start_ms) if self._start_ms else view.ends
        except KafkaError as error:
            raise InputError(
                f"cannot search {self._topic} by time ({error}); use --start earliest or latest"
            ) from error
        if older := sum(offsets.values()) - sum(view.starts.values()):
            log.info(
                "%s: starting after %d older records; on a fresh state, --start earliest reads them too",
                self._topic,
                older,
            )
        return offsets

    def _assign(self) -> None:
        self._consumer.assign(list(map(self._partition, self._lanes)))
        for number, offset in self._next.items():
            self._seek(number, offset)

    def _seek(self, number: int, offset: int) -> None:
        self._next[number] = int(offset)
        self._consumer.seek(self._partition(number), int(offset))

    def _read_only(self, numbers: Collection[int]) -> None:
        self._consumer.pause(*map(self._partition, self._lanes.keys() - numbers))
        self._consumer.resume(*map(self._partition, numbers))

    def _doubt(self) -> None:
        """Offsets are judged only by a view that was wholly taken after the last record was read."""
        self._view, self._views_to_await = self._watch.view, 2

    def _follow_changes(self, view: TopicView) -> None:
        if view is (previous := self._view):
            return
        self._was_out_of_touch = self._is_out_of_touch()
        self._view, self._viewed_at = view, time.monotonic()
        if self._views_to_await:
            self._views_to_await -= 1
            if not self._views_to_await:
                self._reconcile(view)
        elif (
            view.identity != previous.identity
            or view.ends.keys() != self._lanes.keys()
            or any(end < previous.ends.get(n, 0) for n, end in view.ends.items())
        ):
            self._doubt()

    def _is_out_of_touch(self) -> bool:
        """Whether the topic may have been made again and refilled while no one was looking."""
        return self._was_out_of_touch or time.monotonic() - self._viewed_at > _OUT_OF_TOUCH_S

    def _may_be_another_topic(self, fetched: Mapping[TopicPartition, list[Any]]) -> bool:
        verdicts = (self._has_witness(number, self._view) for number in self._lanes)
        differs = next((verdict for verdict in verdicts if verdict is not None), None) is False
        self._was_out_of_touch = False
        self._assign()
        if differs:
            self._doubt()
        else:
            for partition, records in fetched.items():
                self._consumer.seek(partition, records[-1].offset + 1)
        return differs

    def _identity(self, number: int) -> Identity:
        return Identity.parse(self._lanes[number].identity)

    def _has_witness(self, number: int, view: TopicView) -> bool | None:
        """Whether the partition still has a record that was read from it. It moves the consumer."""
        identity, partition = self._identity(number), self._partition(number)
        if identity.offset < view.starts.get(number, 0):
            return None
        self._consumer.assign(list(map(self._partition, self._lanes)))
        for each, offset in (self._next | {number: identity.offset}).items():
            self._consumer.seek(self._partition(each), offset)
        self._read_only([number])
        with suppress(Exception):  # whatever it is, the next fetch will meet it too
            for record in self._consumer.poll(_WITNESS_TIMEOUT_MS, max_records=1).get(partition, ()):
                if record.offset == identity.offset:  # or else it was compacted away
                    return Identity.of(identity.topic_id, record) == identity
        return None

    def _is_same(self, number: int, view: TopicView) -> bool | None:
        """Whether a partition is the one that was read, if it can tell."""
        identity = self._identity(number)
        if has_id := identity.has_id(view.identity):
            return True
        if identity.offset >= view.ends[number]:
            return False
        # The witness outranks another id: it may have been read from the new topic before that was noticed.
        if (has_witness := self._has_witness(number, view)) is not None:
            return has_witness
        return False if self._next[number] > view.ends[number] else has_id

    def _reconcile(self, view: TopicView) -> None:
        """Move every partition to an offset that the broker has, and say why."""
        gone = self._lanes.keys() - view.ends.keys()
        if any(self._identity(number).has_id(view.identity) for number in gone):
            self._assign()
            self._doubt()  # a topic never loses a partition, so this broker has yet to hear of it
            return
        was_read = sum(self._next.pop(number) for number in gone) > 0
        self._moves += [Batch.moving(Lane(self._lanes.pop(number).name), 0) for number in gone]
        same = {number: self._is_same(number, view) for number in self._lanes}
        if was_read or False in same.values():
            log.warning("%s was deleted and made again; reading it from its start", self._topic)
            self._goal = view.ends
            anew = [number for number in view.ends if not same.get(number)]
        elif anew := [number for number in view.ends if number not in same]:
            log.info("%s has new partitions; reading them from their start", self._topic)
        self._goal = {n: min(end, view.ends[n]) for n, end in self._goal.items() if n in view.ends}
        for number, end in view.ends.items():
            name, start = self._lane_name(number), view.starts[number]
            identity, offset = (
                (Identity(), start) if number in anew else (self._identity(number), self._next[number])
            )
            if offset < start:
                log.warning(
                    "%s has a gap: offsets %d to %d expired before they were read", name, offset, start - 1
                )
                self._missed += start - offset
            elif offset > end:
                log.warning("%s has lost its records from offset %d on; going on from there", name, end)
            if identity.offset >= end:  # another record will take its place
                identity = Identity()
            self._lanes[number] = Lane(name, str(identity._replace(topic_id=view.identity)))
            self._next[number] = min(max(offset, start), end)
            self._moves.append(Batch.moving(self._lanes[number], self._next[number]))
        self._suspects = []
        self._assign()

    def _batch(self, number: int, records: list[Any]) -> Batch:
        identity = self._identity(number)
        # An old witness is the better one: a broker that loses its last records still has it.
        if identity.offset < self._view.starts.get(number, 0):
            self._lanes[number] = Lane(
                self._lane_name(number), str(Identity.of(identity.topic_id, records[0]))
            )
        offsets = np.fromiter(map(attrgetter("offset"), records), np.int64, len(records))
        stamps = np.array([record.timestamp or 0 for record in records], np.int64)
        batch = self._rows(number, _decode(list(map(attrgetter("value"), records))), offsets)
        fill_times(batch, np.where(without_future(stamps) > 0, stamps, wall_clock()))
        return batch

    def _rows(self, number: int, records: list[Record], offsets: np.ndarray) -> Batch:
        self._next[number] = int(offsets[-1]) + 1
        return Batch.of(
            self._fields.read(records, str(self._topic)), self._lanes[number], offsets, offsets + 1
        )

    def _skip_holes(self) -> list[Batch]:
        """Transaction markers and aborted records take offsets, but are never handed out."""
        batches: list[Batch] = []
        for number, lane in self._lanes.items():
            if self._next[number] < self._watch.view.ends.get(number, 0):
                try:
                    position = self._consumer.position(self._partition(number), timeout_ms=0) or 0
                except KafkaError as error:
                    return batches + self._recover(error)
                if position > self._next[number]:
                    self._next[number] = position
                    batches.append(Batch.moving(lane, position))
        return batches

    def _recover(self, error: Exception) -> list[Batch]:
        self._assign()  # the failed call may have dropped records that it had already passed
        if isinstance(error, LogTruncationError):
            for partition, diverged in error.divergent_offsets.items():
                offset = diverged.offset if diverged else self._next[partition.partition]
                log.warning(
                    "%s lost records to a change of leader; going on from offset %d", self._topic, offset
                )
                self._seek(partition.partition, offset)
        elif isinstance(error, OffsetOutOfRangeError):
            self._doubt()
        elif isinstance(error, KafkaError) and not isinstance(
            error, CorruptRecordError | UnsupportedCodecError
        ):
            log.warning("%s: %s; trying again", self._topic, error)
            time.sleep(0.5)
        elif not self._suspects:
            # The client would now spin on the batch, and does not say where it is: try each partition alone.
            self._consumer.close(timeout_ms=1000)
            self._consumer = connect(KafkaConsumer, self._topic, self._options, InputError)
            self._assign()
            self._suspects = list(self._lanes)
        else:
            number = self._suspects[0]
            batch = self._rows(number, [Fault.CORRUPT], np.array([self._next[number]]))
            self._seek(number, self._next[number])
            return [batch]
        return []


def _decode(values: list[bytes | None]) -> list[Record]:
    try:
        records = list(map(_decode_object, values))  # type: ignore[arg-type]
    except (ValueError, TypeError, RecursionError):
        records = list(map(_decode_one, values))
    return records


def _decode_one(value: bytes | None) -> Record:
    if value is None:
        return Fault.TOMBSTONE
    value = value.removeprefix(codecs.BOM_UTF8).strip()
    return decode_json(value) if value.startswith(b"{") else decode_text(value)
