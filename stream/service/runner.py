"""The loop of `phrasetide run`: take a batch from the inputs, count it, and commit when that is due."""

import logging
import secrets
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from phrasetide.engine.engine import Engine
from phrasetide.engine.ingest.notices import rough_duration
from phrasetide.schema import timestamp
from phrasetide.service.commit import Committer
from phrasetide.service.inputs import Inputs, MakeSources
from phrasetide.service.monitor import InputStatus, Monitor, OutputStatus, Progress, SinkStatus
from phrasetide.service.publisher import Publisher
from phrasetide.service.queries import QueryService
from phrasetide.service.schedule import DEFAULT_EVERY, Due, Schedule, replay_step
from phrasetide.service.stored.migration import migrate
from phrasetide.service.stored.published import Published
from phrasetide.service.stored.run_state import RankingDigest, RunState, digest
from phrasetide.settings import SECOND
from phrasetide.sinks.protocol import Sink
from phrasetide.sources.protocol import Batch
from phrasetide.sources.times.dates import CLOCK_TOLERANCE, WIDEST_ZONE_GAP
from phrasetide.state.checkpoint.store import Store
from phrasetide.state.event_time import UNDATED
from phrasetide.state.strays import Ending
from phrasetide.support.errors import InputError
from phrasetide.support.zones import next_multiple

if TYPE_CHECKING:
    from phrasetide.service.tagging import KeyphraseOutput

log = logging.getLogger(__name__)

_POLL_S = 0.1
_EARLY_BACKLOG = 0.3
"""Checkpoint early once this share of the memory for pending spans is used, so that the last checkpoint is short."""


class Runner:
    """Drives an engine from its inputs until they end or `stopping` is set. It is the main thread's loop.

    `every` is the time between snapshots in milliseconds, and `top` the length of their lists.
    """

    def __init__(
        self,
        engine: Engine,
        store: Store,
        make_sources: MakeSources,
        sinks: Sequence[Sink],
        event_sinks: Sequence[Sink],
        stopping: threading.Event,
        *,
        every: int | None,
        top: int,
        keyphrases: "KeyphraseOutput | None" = None,
        monitor: Monitor | None = None,
    ) -> None:
        clock, saved = engine.clock.system, RunState.load(store)
        self.engine = engine
        self.monitor = monitor or Monitor(engine.settings, every or DEFAULT_EVERY, clock)
        self._store, self._stopping, self._keyphrases = store, stopping, keyphrases
        self._inputs = inputs = Inputs(make_sources, engine.settings, saved, clock)
        self._replay_every = None if inputs.live else every
        self._ranking = RankingDigest(engine, top)
        self.run_state = state = RunState.resumed(
            saved, engine, store.folder, self._new_stream, self._replay_every
        )
        state.settings, state.top = engine.settings.portable(), top
        state.totals, state.habits = inputs.totals, inputs.habits
        self._queries = QueryService(engine, top, self.monitor)
        self.publisher = Publisher(
            Published.load(store),
            self._queries,
            sinks,
            event_sinks,
            stopping,
            keep_pace=not inputs.live,
            clock=clock,
        )
        self.publisher.deliveries += keyphrases.deliveries if keyphrases else []
        self._committer = Committer(engine, store, state, inputs, self.publisher, self._queries, keyphrases)
        self._has_changed = False
        self.monitor.live, self.monitor.outputs = inputs.live, self._output_status
        self._post_progress()
        self.monitor.has_totals = True

    def run(self, on_progress: Callable[[float], None] = lambda share: None) -> None:
        """Run to the end. `on_progress` is given the share of a replay that is done."""
        try:
            self._load()
            self._open_inputs()
            self._consume(on_progress)
            if self._stopping.is_set():
                self._stop()
            else:
                self._publish_last()
            self._committer.finish()
        finally:
            self._committer.close()
            self._inputs.close()
        self._inputs.counter.log_totals()

    def _new_stream(self) -> str:
        """Name a new state. A replay is named after all that decides its output, so that it can repeat."""
        if self._inputs.live:
            return secrets.token_hex(4)
        contents = [source.digest() for source in self._inputs.replayed]
        return digest(contents, self._ranking.current(), self._replay_every)

    def _load(self) -> None:
        """Send what the last checkpoint holds, and count its window anew."""
        engine, state, store, inputs = self.engine, self.run_state, self._store, self._inputs
        self._check_clock(state.time.now - (0 if state.time.is_present else WIDEST_ZONE_GAP))
        if inputs.live and store.was_restored:  # its next sequence numbers may have had other contents
            state.stream = secrets.token_hex(4)
            log.info("%s was restored, so it goes on as stream %s", store.folder, state.stream)
            self.publisher.withdraw()
        self.publisher.resend()
        engine.resume(state.bucket, state.time, state.saved(store, engine))
        engine.ingester.timestamps.is_live = inputs.live
        engine.ingester.timestamps.may_run_ahead = not inputs.live or len(inputs.sources) == 1
        migrate(store, state, engine, inputs.sources)
        self._committer.memories = state.attach_memories(store)
        if self._keyphrases:
            self._keyphrases.resume(engine)
        if (
            state.time.is_present
            and state.window
            and (idle := engine.clock.now() - state.time.now) > state.window
        ):
            log.warning(
                "by the clock, the last checkpoint is %d s old, so all of its window expires", idle // SECOND
            )

    def _open_inputs(self) -> None:
        inputs, state = self._inputs, self.run_state
        inputs.open()
        if inputs.is_fresh and state.window is None:
            self.engine.expect(sum(source.size() for source in inputs.replayed))
        if not (inputs.live or self._replay_every or state.every):
            state.every = replay_step(max(source.time_span() for source in inputs.replayed))
        self._commit(publish=False)  # so that "the latest offset" means the same after a crash
        self.monitor.inputs, self.monitor.started = self._input_status, True

    def _consume(self, on_progress: Callable[[float], None]) -> None:
        """Count batches, answer questions and commit on schedule, until the inputs end or the run is stopped."""
        inputs, merger, monitor = self._inputs, self._inputs.merger, self.monitor
        schedule = Schedule(
            monitor.every_s, live=inputs.live, has_documents=inputs.totals.documents > 0, clock=monitor.clock
        )
        while not self._stopping.is_set() and not merger.finished():
            batch = merger.next(_POLL_S)
            self._check_clock()
            ending = Ending.PAUSE if merger.caught_up() else Ending.MORE
            self._ingest(batch, Ending.END if merger.finished() else ending)
            inputs.note_gaps()
            self._post_progress()
            if batch and inputs.replayed:
                on_progress(inputs.progress())
            self._queries.answer(busy=not merger.caught_up())
            if self.engine.window.backlog > (_EARLY_BACKLOG if self._committer.is_idle() else 1):
                self._commit(publish=False)
            if self._committer.is_idle() and not merger.finished():
                due = schedule.take_due(
                    # A followed file that has gone quiet would otherwise keep its last documents to itself.
                    may_publish=inputs.live or (merger.caught_up() and self._has_news()),
                    has_documents=inputs.totals.documents > 0,
                    has_changed=self._has_changed,
                )
                if due != Due.NOTHING:
                    self._commit(publish=due == Due.SNAPSHOT)

    def _ingest(self, batch: Batch | None, ending: Ending) -> None:
        """Count a batch. In a replay, publish each period of event time that it passes."""
        for counted in self.engine.ingester.admit(batch, ending, self._next_snapshot):
            self._inputs.counter.enter(counted.batch, counted.counts)
            if self._keyphrases:
                self._keyphrases.offer(counted.batch)
            self._has_changed = True
            if counted.is_snapshot_due:
                self._publish_period()
                if self._stopping.is_set():
                    return

    def _commit(self, *, publish: bool) -> None:
        if publish:
            self._committer.wait()
            self._catch_up_with_clock()
            self.run_state.ranking = self._ranking.current()
        self._committer.commit(publish=publish)
        self._has_changed = False
        self._post_progress()

    def _catch_up_with_clock(self) -> None:
        """Before a snapshot, let silence age a live window, and give notice of times that run ahead."""
        inputs, ingester = self._inputs, self.engine.ingester
        if inputs.live and inputs.merger.caught_up():
            self._ingest(None, Ending.PAUSE)
            ingester.age()
        if inputs.live or inputs.merger.caught_up():  # until then a replay's lead grows
            inputs.counter.notices.note_leads(ingester.timestamps.lead, ingester.timestamps.doubted_lead)

    @property
    def _next_snapshot(self) -> Callable[[int], int] | None:
        """In a replay, the function that gives the event time of the first snapshot after a given time."""
        every = None if self._inputs.live else self._replay_every or self.run_state.every
        return partial(next_multiple, step=every, zone=self.engine.zone) if every else None

    def _publish_period(self, after: int = UNDATED) -> None:
        """Move the window to the end of the replay's period, and publish it if that is later than `after`."""
        next_snapshot, time = self._next_snapshot, self.engine.timeline.time
        assert next_snapshot
        self.engine.ingester.advance(next_snapshot(time.now) - 1)
        if time.now > after:
            self._commit(publish=True)
        time.unpublished = False

    def _has_news(self) -> bool:
        return self.engine.timeline.time.unpublished or self.run_state.ranking != self._ranking.current()

    def _stop(self) -> None:
        if self._inputs.live:  # a replay goes on from its cursors, with the same records to look ahead at
            self._ingest(self._inputs.merger.drain(), Ending.PAUSE)
        self._commit(publish=False)

    def _publish_last(self) -> None:
        self._ingest(None, Ending.END)
        self._inputs.check_order()
        publishes = self._inputs.live or self._has_news()
        if publishes and self.engine.timeline.time.uncounted:
            self._conclude()
        self._commit(publish=publishes)

    def _conclude(self) -> None:
        """Follow the input's last few documents in the snapshots, but not in the state, in case they are strays."""
        ingester = self.engine.ingester
        if (lead := ingester.timestamps.doubted_lead) > ingester.timestamps.safe_step:
            log.warning(
                "the input's last few documents are dated %s after the others, so the last snapshot is of that time",
                rough_duration(lead),
            )
        stored, published_to = self._committer.freeze_window(), ingester.timestamps.published_ahead
        for counted in ingester.conclude(self._next_snapshot if stored.unpublished else None):
            if counted.is_snapshot_due:
                self._publish_period(after=published_to)
        stored.unpublished = False

    def _check_clock(self, reached: int = UNDATED) -> None:
        """Stop if the clock has gone back, since documents would seem to be from the future, and lose their times."""
        clock = self.engine.clock
        now = clock.now()
        if clock.skew < 0 or reached > now + CLOCK_TOLERANCE:
            if self.monitor.started:
                self._commit(publish=False)
                self._committer.wait()
            raise InputError(
                f"the clock has gone back from {timestamp(max(now, reached))} to {timestamp(now + clock.skew)}; "
                "set it right, or, if it is right now, restore a backup or choose another --state"
            )

    def _post_progress(self) -> None:
        engine, totals = self.engine, self._inputs.totals
        self.monitor.progress = Progress(
            totals.documents,
            dict(totals.rejects),
            dict(totals.redated),
            totals.missed,
            engine.timeline.time.newest,
            engine.clock.skew,
            self._inputs.counter.notices.current(),
            engine.window.stats(),
        )

    def _input_status(self) -> InputStatus:
        sources = self._inputs.sources
        health = [each for source in sources for each in source.health()]
        return InputStatus(health, self._inputs.merger.lag(), all(source.ready() for source in sources))

    def _output_status(self) -> OutputStatus:
        outbox, committer = self.publisher.outbox, self._committer
        return OutputStatus(
            [
                SinkStatus(each.sink.name, str(error) if (error := each.error) else None, each.failures)
                for each in self.publisher.deliveries
            ],
            max(map(len, outbox.deliveries), default=0),
            outbox.lost,
            committer.last_checkpoint,
            committer.last_publish,
            self._store.size,
        )
