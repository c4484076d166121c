"""Rank, commit, then send: in that order, and beside ingest."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import msgspec

from phrasetide.desk import Desk
from phrasetide.moment import Moment
from phrasetide.sinks.base import Delivery, Sink
from phrasetide.snapshot import Event, Snapshot
from phrasetide.state.checkpoint import StateReader
from phrasetide.state.errors import OutputError
from phrasetide.state.store import Checkpoint, Store
from phrasetide.stories import Stories

log = logging.getLogger(__name__)

MOST_EVENTS = 20_000
_LAST_DELIVERY_S = 15.0
_LAST_DELIVERY_ON_STOP_S = 3.0


class Issue(NamedTuple):
    """A snapshot that is yet to be ranked."""

    moment: Moment
    stream: str
    sequence: int
    top: int


class Published(NamedTuple):
    """What a checkpoint holds of the publisher's."""

    snapshot: bytes | None
    stories: Stories
    outbox: list[bytes]

    @classmethod
    def load(cls, reader: StateReader) -> "Published":
        # Messages go out as the bytes that were stored, but only if they can be read.
        reader.decoded("snapshot", Snapshot.from_json)
        reader.decoded(
            "events", lambda data: list(map(msgspec.json.Decoder(Event).decode, data.splitlines()))
        )
        stories = reader.decoded("stories", msgspec.json.Decoder(Stories).decode) or Stories()
        return cls(reader.fact("snapshot"), stories, (reader.fact("events") or b"").splitlines())


class Timing(NamedTuple):
    ended: float
    """By the monotonic clock."""
    seconds: float


class Publisher:
    """A snapshot leaves only once it is in a checkpoint, so its sequence number never has other contents."""

    def __init__(
        self,
        store: Store,
        desk: Desk,
        sinks: Sequence[Sink],
        event_sinks: Sequence[Sink],
        stopping: threading.Event,
        *,
        keep_pace: bool,
    ) -> None:
        self._snapshots = [Delivery(sink) for sink in sinks]
        self.events = [Delivery(sink, MOST_EVENTS) for sink in event_sinks]
        self.deliveries = self._snapshots + self.events
        self.lost_events = 0
        self._unsent, self._stories, self._outbox = Published.load(store)
        self._withdrawn: dict[str, bytes] = {}
        self._desk = desk
        self.last_checkpoint: Timing | None = None
        self.last_publish: Timing | None = None
        self._store = store
        self._stopping = stopping
        self._keep_pace = keep_pace
        self._worker = ThreadPoolExecutor(1, "phrasetide-publish")
        self._job: Future[None] | None = None

    def resend(self) -> None:
        """The last run may have died between its commit and its send."""
        if self._unsent:
            self._send(Snapshot.from_json(self._unsent), self._unsent, None)
        for delivery in self.events:
            delivery.offer(*self._outbox)

    def withdraw(self) -> None:
        """Drop the stored snapshot, since later ones may have been sent."""
        self._unsent, self._withdrawn = None, {"snapshot": b""}

    def idle(self) -> bool:
        """Raises whatever stopped the last job, or a sink."""
        if self._job is not None and self._job.done():
            self._job.result()
        for delivery in self.deliveries:
            if (error := delivery.error) is not None and not isinstance(error, OutputError):
                raise error
        return self._job is None or self._job.done()

    def submit(self, checkpoint: Checkpoint, issue: Issue | None, committed: Callable[[], None]) -> None:
        self.wait()
        self._job = self._worker.submit(self._run, checkpoint, issue, committed)

    def wait(self) -> None:
        if self._job is not None:
            self._job.result()

    def finish(self) -> None:
        """Wait for the last snapshot to be delivered. One that is not goes out at the next start."""
        self.wait()
        start = time.monotonic()
        for delivery in self.deliveries:
            while not delivery.wait(0.1, through_failures=True) and not self._gives_up(
                delivery, time.monotonic() - start
            ):
                pass
        if facts := self._update_outbox([]):
            self._store.commit(Checkpoint(None, facts, []))
        for delivery in self.deliveries:
            if delivery.error is not None and not self._stopping.is_set():
                raise delivery.error

    def close(self) -> None:
        self._worker.shutdown()
        for delivery in self.deliveries:
            delivery.close()

    def _run(self, checkpoint: Checkpoint, issue: Issue | None, committed: Callable[[], None]) -> None:
        started = time.monotonic()
        checkpoint.facts.update(self._withdrawn)
        self._withdrawn = {}
        snapshot, events = issue.moment.publish(*issue[1:], self._stories) if issue else (None, [])
        if snapshot:
            checkpoint.facts.update(snapshot=snapshot.to_json(), stories=msgspec.json.encode(self._stories))
        messages = list(map(msgspec.json.encode, events))
        checkpoint.facts.update(self._update_outbox(messages))
        ranked = time.monotonic()
        self._store.commit(checkpoint)
        now = time.monotonic()
        self.last_checkpoint = Timing(now, now - ranked)
        committed()
        for delivery in self.events:
            delivery.offer(*messages)
        if snapshot:
            self.last_publish = Timing(now, now - started)
            self._send(snapshot, checkpoint.facts["snapshot"], issue.moment if issue else None)

    def _gives_up(self, delivery: Delivery, waited_s: float) -> bool:
        if self._stopping.is_set():
            return waited_s > _LAST_DELIVERY_ON_STOP_S
        return delivery.error is not None and waited_s > _LAST_DELIVERY_S

    def _update_outbox(self, messages: list[bytes]) -> dict[str, bytes]:
        """Keep the events that some sink has yet to take. Returns the fact to store, if it has changed."""
        if not self.events:
            return {}
        waiting = max(map(len, self.events))
        outbox = self._outbox[len(self._outbox) - waiting :] + messages
        if (excess := len(outbox) - MOST_EVENTS) > 0:
            log.warning(
                "over %d events are waiting to be delivered; dropping the oldest %d", MOST_EVENTS, excess
            )
            self.lost_events += excess
        changed, self._outbox = outbox != self._outbox, outbox[-MOST_EVENTS:]
        return {"events": b"\n".join(self._outbox)} if changed else {}

    def _send(self, snapshot: Snapshot, message: bytes, moment: Moment | None) -> None:
        self._desk.post(snapshot, message, moment)
        for delivery in self._snapshots:
            # A replay skips no snapshot for a sink that works. A live run waits only a moment.
            while not delivery.wait(0.2) and self._keep_pace and not self._stopping.is_set():
                pass
            delivery.offer(message)
