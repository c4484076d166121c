"""What every sink promises, and the delivery that keeps a slow one from holding up the miner."""

import logging
import threading
from collections import deque
from typing import Protocol

from phrasetide.state.errors import OutputError

log = logging.getLogger(__name__)

_RETRY_S = (0.2, 0.5, 1.0, 2.0, 5.0)


class UndeliverableError(OutputError):
    """No retry could deliver this message, though the sink may take the next."""


class Sink(Protocol):
    name: str

    def send(self, message: bytes) -> None:
        """Return once the message is delivered, or raise OutputError. BrokenPipeError ends the run."""

    def close(self) -> None:
        """Safe to call twice."""
        return


class Delivery:
    """Sends on a thread of its own, in order and at least once.

    Only the newest `backlog` messages wait out a failure.
    """

    def __init__(self, sink: Sink, backlog: int = 1) -> None:
        self.sink = sink
        self.failures = 0
        self.error: Exception | None = None
        """Why the last attempt failed, until one succeeds."""
        self._waiting: deque[bytes] = deque(maxlen=backlog)
        self._closing = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._deliver, name="phrasetide-sink", daemon=True)
        self._thread.start()

    def __len__(self) -> int:
        return len(self._waiting)

    def offer(self, *messages: bytes) -> None:
        with self._changed:
            self._waiting += messages
            self._changed.notify_all()

    def wait(self, timeout_s: float, *, through_failures: bool = False) -> bool:
        """Whether every message is out of the way, or the sink is failing, within the time."""
        with self._changed:
            return self._changed.wait_for(
                lambda: not self._waiting or (self.error is not None and not through_failures), timeout_s
            )

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._thread.join(timeout=2)

    def _deliver(self) -> None:
        attempts = 0
        while (message := self._next()) is not None:
            error = self._attempt(message)
            retry = isinstance(error, OutputError) and not isinstance(error, UndeliverableError)
            with self._changed:
                self.error = error
                if not retry and self._waiting[0] is message:
                    self._waiting.popleft()
                self._changed.notify_all()
                if retry:
                    self._changed.wait_for(lambda: self._closing, _RETRY_S[min(attempts, len(_RETRY_S) - 1)])
            attempts = attempts + 1 if retry else 0
        self.sink.close()

    def _next(self) -> bytes | None:
        with self._changed:
            self._changed.wait_for(lambda: self._closing or bool(self._waiting))
            return None if self._closing else self._waiting[0]

    def _attempt(self, message: bytes) -> Exception | None:
        try:
            self.sink.send(message)
        except Exception as error:  # the publisher raises those that are not OutputError
            self.failures += 1
            if self.error is None and isinstance(error, OutputError):
                log.warning("%s", error)
            return error
        if self.error is not None:
            log.info("%s works again", self.sink.name)
        return None
