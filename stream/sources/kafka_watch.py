"""Ask the broker about a topic on a thread of its own, so that an outage never blocks the miner."""

import logging
import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError, KafkaTimeoutError

from phrasetide.brokers import CONNECT_TIMEOUT_MS, Topic, connect
from phrasetide.sources.times import wall_clock
from phrasetide.state.errors import InputError

log = logging.getLogger(__name__)

_INTERVAL_S = 1.0
_PROBE_TIMEOUT_MS = 5000


class TopicView(NamedTuple):
    identity: str
    """The topic's id, where the broker has one."""
    starts: dict[int, int]
    ends: dict[int, int]


class TopicWatch:
    """Keeps `view` fresh, and tells the consumer group what has been checkpointed."""

    def __init__(self, topic: Topic, group: str, options: Mapping[str, Any]) -> None:
        self._topic = topic
        self._client = connect(
            KafkaConsumer, topic, {"retry_backoff_ms": 10, **options, "group_id": group}, InputError
        )
        self._to_commit: dict[int, int] = {}
        self._committed: dict[int, int] = {}
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="kafka-watch", daemon=True)
        self.reachable = True
        try:
            # Some brokers create any topic that is asked for by name, whatever the client says.
            if topic.name not in self._client.topics():
                raise LookupError("there is no such topic")
            self.view = self._look(CONNECT_TIMEOUT_MS)
        except (KafkaError, LookupError) as error:
            self._client.close(timeout_ms=1000)
            raise InputError(
                f"cannot read {topic} ({error}); check the name, and that this user may read it"
            ) from error

    def start(self) -> None:
        self._thread.start()

    def offsets_at(self, time_ms: int) -> dict[int, int]:
        """The first offset of each partition whose timestamp is not before `time_ms`."""
        wanted = {TopicPartition(self._topic.name, number): max(time_ms, 0) for number in self.view.ends}
        found = self._client.offsets_for_times(wanted, timeout_ms=CONNECT_TIMEOUT_MS)
        return {
            partition.partition: self.view.ends[partition.partition] if first is None else first.offset
            for partition, first in found.items()
        }

    def commit(self, offsets: dict[int, int]) -> None:
        self._to_commit = offsets

    def close(self) -> None:
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join(timeout=3)

    def _look(self, timeout_ms: int) -> TopicView:
        # The client has no public call for a topic's id, nor for fresh metadata with a time limit.
        cluster, manager = self._client._cluster, self._client._manager
        cluster.add_topic(self._topic.name)
        self._client._net.run(manager.wait_for, cluster.request_update(), timeout_ms)
        numbers = sorted(cluster.partitions_for_topic(self._topic.name) or ())
        if not numbers:
            raise LookupError("there is no such topic")
        partitions = [TopicPartition(self._topic.name, number) for number in numbers]
        starts = self._client.beginning_offsets(partitions, timeout_ms=timeout_ms)
        ends = self._client.end_offsets(partitions, timeout_ms=timeout_ms)
        if len(starts) < len(numbers) or len(ends) < len(numbers):
            raise KafkaTimeoutError("a partition has no leader")
        self.heard = wall_clock()
        return TopicView(
            str(cluster.topic_id(self._topic.name) or ""),
            {partition.partition: offset for partition, offset in starts.items()},
            {partition.partition: offset for partition, offset in ends.items()},
        )

    def _watch(self) -> None:
        while not self._closing.wait(_INTERVAL_S):
            try:
                self.view = self._look(_PROBE_TIMEOUT_MS)
            except Exception as error:  # whatever it is, this thread must live to see the broker return
                if self.reachable:
                    log.warning("cannot reach %s (%s); still trying", self._topic, error)
                self.reachable = False
                continue
            if not self.reachable:
                log.info("%s is back", self._topic)
            self.reachable = True
            self._commit()
        if self.reachable:
            self._commit()
        self._client.close(timeout_ms=1000)

    def _commit(self) -> None:
        """Only for lag tools: the checkpoint is the truth, so a failure here costs nothing."""
        offsets = self._to_commit
        if offsets == self._committed:
            return
        marks = {
            TopicPartition(self._topic.name, n): OffsetAndMetadata(at, "", -1) for n, at in offsets.items()
        }
        try:
            self._client.commit(marks, timeout_ms=2000)
            self._committed = offsets
        except KafkaError as error:
            log.debug("could not commit offsets to the group: %s", error)
