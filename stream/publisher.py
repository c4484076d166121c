"""Rank, commit, then send: in that order, and beside ingest."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from phrasetide.sinks.base import Delivery, Sink
from phrasetide.snapshot import Snapshot
from phrasetide.state.checkpoint import Checkpoint, Store
from phrasetide.state.errors import OutputError

_LAST_DELIVERY_S = 15.0
_LAST_DELIVERY_ON_STOP_S = 3.0


class Timing(NamedTuple):
    ended: float
    """By the monotonic clock."""
    seconds: float


class Publisher:
    """A snapshot leaves only once it is in a checkpoint, so its sequence number never has other contents."""

    def __init__(
        self, store: Store, sinks: Sequence[Sink], stopping: threading.Event, *, keep_pace: bool
    ) -> None:
        self.deliveries = [Delivery(sink) for sink in sinks]
        self.latest: tuple[Snapshot, bytes] | None = None
        self.last_checkpoint: Timing | None = None
        self.last_publish: Timing | None = None
        self._store = store
        self._stopping = stopping
        self._keep_pace = keep_pace
        self._worker = ThreadPoolExecutor(1, "phrasetide-publish")
        self._job: Future[None] | None = None

    def resend(self) -> None:
        """The last run may have died between its commit and its send."""
        if stored := self._store.fact("snapshot"):
            self._send(Snapshot.from_json(stored), stored)

    def idle(self) -> bool:
        """Raises whatever stopped the last job, or a sink."""
        if self._job is not None and self._job.done():
            self._job.result()
        for delivery in self.deliveries:
            if (error := delivery.error) is not None and not isinstance(error, OutputError):
                raise error
        return self._job is None or self._job.done()

    def submit(
        self, checkpoint: Checkpoint, rank: Callable[[], Snapshot] | None, committed: Callable[[], None]
    ) -> None:
        self.wait()
        self._job = self._worker.submit(self._run, checkpoint, rank, committed)

    def wait(self) -> None:
        if self._job is not None:
            self._job.result()

    def finish(self) -> None:
        """Wait for the last snapshot to be delivered. One that is not goes out at the next start."""
        self.wait()
        start = time.monotonic()
        for delivery in self.deliveries:
            while not delivery.wait(0.1, through_failures=True):
                stopping, waited = self._stopping.is_set(), time.monotonic() - start
                if (
                    waited > _LAST_DELIVERY_ON_STOP_S
                    if stopping
                    else delivery.error and waited > _LAST_DELIVERY_S
                ):
                    break
            if delivery.error is not None and not self._stopping.is_set():
                raise delivery.error

    def close(self) -> None:
        self._worker.shutdown()
        for delivery in self.deliveries:
            delivery.close()

    def _run(
        self, checkpoint: Checkpoint, rank: Callable[[], Snapshot] | None, committed: Callable[[], None]
    ) -> None:
        started = time.monotonic()
        snapshot = rank() if rank else None
        if snapshot:
            checkpoint.facts["snapshot"] = snapshot.to_json()
        ranked = time.monotonic()
        self._store.commit(checkpoint)
        now = time.monotonic()
        self.last_checkpoint = Timing(now, now - ranked)
        committed()
        if snapshot:
            self.last_publish = Timing(now, now - started)
            self._send(snapshot, checkpoint.facts["snapshot"])

    def _send(self, snapshot: Snapshot, message: bytes) -> None:
        self.latest = (snapshot, message)
        for delivery in self.deliveries:
            # A replay skips no snapshot for a sink that works. A live run waits only a moment.
            while not delivery.wait(0.2) and self._keep_pace and not self._stopping.is_set():
                pass
            delivery.offer(message)
