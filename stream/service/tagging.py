"""`run --tagged`: each incoming document's keyphrases, sent before its position is committed."""

import threading
from collections.abc import Sequence

import msgspec

from phrasetide.engine.engine import Engine
from phrasetide.engine.view import WindowView
from phrasetide.keyphrases.background import Background
from phrasetide.keyphrases.documents import documents_of
from phrasetide.keyphrases.finder import KeyphraseFinder
from phrasetide.keyphrases.selection import Keyphrase, KeyphraseLine, keyphrase_line, screened
from phrasetide.sinks.protocol import Delivery, Sink
from phrasetide.sources.documents import Fault
from phrasetide.sources.protocol import Batch
from phrasetide.state.checkpoint.rows import label
from phrasetide.support.clock import SYSTEM_CLOCK, Clock
from phrasetide.support.errors import OutputError
from phrasetide.support.threads import Pipeline

_MAX_OFFSETS = 100
"""A line has at most so many offsets of one phrase, which keeps it far below Kafka's usual limit."""


class KeyphraseOutput:
    """Finds and sends each document's keyphrases, beside ingest.

    While a sink fails it holds ingest up, since a line that it dropped would be lost.
    """

    def __init__(
        self,
        finder: KeyphraseFinder,
        sinks: Sequence[Sink],
        stopping: threading.Event,
        *,
        waits_for_ever: bool,
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        self.deliveries = [Delivery(sink, screen=self._screen, clock=clock) for sink in sinks]
        self._clock = clock
        self._finder = finder
        self._cut = finder.cut(None, None, 1)
        self._stopping = stopping
        self._waits_for_ever = waits_for_ever
        self._pipeline = Pipeline()
        self._view: WindowView | None = None

    def resume(self, engine: Engine) -> None:
        """Go on from what a restored engine knows of phrases and of boilerplate."""
        self._finder.boilerplate = engine.copy_of_boilerplate()
        self.flush(learn_from=engine.view())

    def offer(self, batch: Batch) -> None:
        """Start on the documents of a batch that has been counted."""
        if batch := batch[(batch.faults == Fault.NONE) | (batch.faults == Fault.LATE)]:
            view, self._view = self._view, None
            self._pipeline.submit(lambda: batch, lambda batch: self._lines(batch, view), self._send)

    def flush(self, learn_from: WindowView | None = None) -> None:
        """Wait until every line is delivered. Later documents are judged against the window of `learn_from`."""
        self._pipeline.drain()
        if learn_from and learn_from.window_counts.documents:
            self._view = learn_from

    def _lines(self, batch: Batch, view: WindowView | None) -> bytes:
        if view:
            self._finder.background = Background(view.quality)
        batches = self._finder.batches(iter(documents_of(batch)), self._cut, learn=False)
        lists = (list(map(_shortened, keyphrases)) for some in batches for keyphrases in some)
        names = zip(batch.ids, batch.positions, batch.places.tolist(), strict=True)
        ids = (label(id_) or f"{position.name}:{place}" for id_, position, place in names)
        return b"\n".join(map(keyphrase_line, ids, lists))

    def _screen(self, lines: bytes) -> bytes:
        """Screen lines again, since the block list may have grown while they waited for their sink."""
        if not (blocklist := self._finder.blocklist()):
            return lines
        rows = msgspec.json.Decoder(KeyphraseLine).decode_lines(lines)
        ids = blocklist.masked([row.id for row in rows])
        return b"\n".join(map(keyphrase_line, ids, screened([row.keyphrases for row in rows], blocklist)))

    def _send(self, lines: bytes) -> None:
        for delivery in self.deliveries:
            delivery.offer(lines)
        started = self._clock.monotonic()
        for delivery in self.deliveries:
            is_sent = delivery.drain(self._stopping, started, waits_for_ever=self._waits_for_ever)
            if delivery.error or not is_sent:
                raise delivery.error or OutputError(
                    f"{delivery.sink.name} takes no keyphrases; check its reader"
                )


def _shortened(keyphrase: Keyphrase) -> Keyphrase:
    if max(len(keyphrase.offsets), len(keyphrase.title_offsets)) <= _MAX_OFFSETS:
        return keyphrase
    return msgspec.structs.replace(
        keyphrase,
        offsets=keyphrase.offsets[:_MAX_OFFSETS],
        title_offsets=keyphrase.title_offsets[:_MAX_OFFSETS],
    )
