"""What every sink promises, and the delivery that keeps a slow one from holding up the miner."""

import logging
import threading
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
    """Sends on a thread of its own: in order, at least once, and after an outage only the newest."""

    def __init__(self, sink: Sink) -> None:
        self.sink = sink
        self.failures = 0
        self.error: Exception | None = None
        """Why the last attempt failed, until one succeeds."""
        self._newest: bytes | None = None
        self._closing = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._deliver, name="phrasetide-sink", daemon=True)
        self._thread.start()

    def offer(self, message: bytes) -> None:
        with self._changed:
            self._newest = message
            self._changed.notify_all()

    def wait(self, timeout_s: float, *, through_failures: bool = False) -> bool:
        """Whether the newest message is out of the way, or the sink is failing, within the time."""
        with self._changed:
            return self._changed.wait_for(
                lambda: self._newest is None or (self.error is not None and not through_failures), timeout_s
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
                if not retry and self._newest is message:
                    self._newest = None
                self._changed.notify_all()
                if retry:
                    self._changed.wait_for(lambda: self._closing, _RETRY_S[min(attempts, len(_RETRY_S) - 1)])
            attempts = attempts + 1 if retry else 0
        self.sink.close()

    def _next(self) -> bytes | None:
        with self._changed:
            self._changed.wait_for(lambda: self._closing or self._newest is not None)
            return None if self._closing else self._newest

    def _attempt(self, message: bytes) -> Exception | None:
        try:
            self.sink.send(message)
        except Exception as error:  # the publisher raises those that are not OutputError
            self.failures += 1
            if self.error is None and isinstance(error, OutputError):
                log.warning("%s", error)
            return error
        if self.error is not None:
            log.info("%s takes snapshots again", self.sink.name)
        return None
