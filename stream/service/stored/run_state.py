"""What a run remembers beside the counts: positions, totals, and the settings that shaped the state."""

import dataclasses
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from phrasetide.engine.engine import Engine
from phrasetide.engine.phrase_lists import Lists
from phrasetide.service.stored.recut import SEGMENTATION, Recutter
from phrasetide.settings import Settings, describe
from phrasetide.sources.documents import REASONS, Fault
from phrasetide.sources.protocol import Position
from phrasetide.sources.stored import decode_position
from phrasetide.sources.times.dates import Habits
from phrasetide.state.changes import Saved
from phrasetide.state.checkpoint import records
from phrasetide.state.checkpoint.reader import StateReader
from phrasetide.state.event_time import UNDATED, EventTime, KeptDocument, Timeline
from phrasetide.support.arrays import Longs
from phrasetide.support.errors import StateError


class RunTotals(msgspec.Struct):
    """The totals of a state, and the position of each of its inputs."""

    documents: int = 0
    rejects: dict[str, int] = {}
    redated: dict[str, int] = {}
    missed: int = 0
    positions: dict[str, Position] = msgspec.field(default_factory=dict, name="lanes")

    def add(self, counts: Longs) -> None:
        """Add the counts of faults that `count_faults` gives."""
        self.documents += int(counts[0, Fault.NONE])
        for by_reason, row in zip((self.rejects, self.redated), counts.tolist(), strict=True):
            for fault, reason in REASONS.items():
                if total := by_reason.pop(reason, 0) + row[fault]:
                    by_reason[reason] = total


class _OldClock(msgspec.Struct):
    """The documents that formats 1 and 2 held back for being far ahead."""

    held: list[tuple[int, str]] = []


class _OldRunState(msgspec.Struct):
    """What formats 1 and 2 kept in another way."""

    present: bool = False
    clock: _OldClock = msgspec.field(default_factory=_OldClock)


class RunState(msgspec.Struct, kw_only=True):
    """What a run remembers beside the counts. It is stored as JSON, so a new field needs a default."""

    stream: str
    sequence: int = 0
    window: int | None
    bucket: int
    every: int | None = None
    """The step that was chosen for a replay that named none."""
    segmenter: str
    segmentation: int = 1
    """The version of the rules by which the stored Chinese was cut."""
    user_dictionary: str
    keep_copies: bool
    ranking: str = ""
    """A digest of the settings behind the stored snapshot."""
    settings: dict[str, Any] = {}
    top: int = 50
    """The length of the run's lists. With this and `settings`, `explain` ranks as the run does."""
    lends_settings: bool = False
    """Whether a run takes from `settings` those that it is not given, as it does once Python has saved the state."""
    time: EventTime = msgspec.field(default_factory=EventTime, name="clock")
    habits: dict[str, Habits] = {}
    """How each input but the feeds writes its times, under a digest of its address."""
    totals: RunTotals = msgspec.field(default_factory=RunTotals, name="tally")

    def __post_init__(self) -> None:
        durations = [each for each in (self.window, self.bucket, self.every) if each is not None]
        totals = self.totals
        counts = [self.sequence, self.top, totals.documents, totals.missed, *totals.rejects.values()]
        counts += [
            *totals.redated.values(),
            *(n for each in self.habits.values() for n in (each.dated, each.undated)),
        ]
        if not all(0 < each < 1 << 42 for each in durations) or not all(
            0 <= each < 1 << 63 for each in counts
        ):
            raise ValueError("a number is out of range")

    @classmethod
    def load(cls, reader: StateReader) -> "RunState | None":
        """Read the run state of a checkpoint of any format, or None if there is no checkpoint yet."""
        run_state = reader.decoded(records.RUN_STATE, cls._decode)
        if run_state and reader.format < 3:
            old, time = (
                reader.decoded(records.RUN_STATE, msgspec.json.Decoder(_OldRunState).decode)
                or _OldRunState(),
                run_state.time,
            )
            time.is_present, time.dated, time.first_documents = (
                old.present,
                time.admitted * (time.now != UNDATED),
                None if time.admitted else [],
            )
            time.doubted = [KeptDocument(*held) for held in old.clock.held]
        return run_state

    def attach_memories(self, reader: StateReader) -> dict[str, bytes]:
        """Give its positions their memories, which are stored apart from it, and return those by name."""
        positions = self.totals.positions
        for name, position in positions.items():
            reader.decoded(records.input_memory(name), position.attach_memory)
        return {name: position.split_memory()[1] for name, position in positions.items()}

    def saved(self, reader: StateReader, engine: Engine | None = None) -> Saved:
        """The counts that were stored with it. For an engine, Chinese that an earlier version cut is cut anew."""
        saved = reader.saved(self.time.now + 1)  # a provisional bucket starts a millisecond late
        if engine is None or self.segmentation == SEGMENTATION:
            return saved
        return Recutter(engine.segmenter, engine.settings).saved(saved)

    @classmethod
    def new(cls, engine: Engine, stream: str, every: int | None) -> "RunState":
        """Make the run state of an empty window. Its time buckets divide `every`."""
        settings = engine.settings
        return cls(
            stream=stream,
            window=settings.window_ms,
            bucket=settings.bucket_ms(every),
            segmenter=settings.segmenter,
            segmentation=SEGMENTATION,
            user_dictionary=digest(engine.segmenter.user_words),
            keep_copies=settings.keep_copies,
        )

    @classmethod
    def resumed(
        cls,
        saved: "RunState | None",
        engine: Engine,
        folder: Path,
        new_stream: Callable[[], str],
        every: int | None,
    ) -> "RunState":
        """Choose the run state with which a run goes on from a checkpoint, or starts if there is none."""
        if saved is None:
            return cls.new(engine, new_stream(), every)
        if not saved.time.admitted:  # nothing is counted yet, so any settings will do
            return replace(
                cls.new(engine, saved.stream, every),
                sequence=saved.sequence,
                lends_settings=saved.lends_settings,
            )
        saved.adopt(engine, folder)
        return saved

    def adopt(self, engine: Engine, folder: Path) -> None:
        """Take on the engine's settings, or refuse them if the counts could not be what they would give."""
        wanted, time = RunState.new(engine, self.stream, None), self.time
        longer = self.window is not None and (wanted.window is None or wanted.window > self.window)
        start = Timeline(self.window, self.bucket, time).start
        has_lost = time.has_lost or (time.now != UNDATED and time.oldest < start)
        # Documents in doubt are yet to be dated, and a window that never expires cannot take them back.
        has_lost |= wanted.window is None and longer and len(time.doubted) > time.uncounted
        fits = not (wanted.window or 0) % self.bucket and not engine.settings.recent_ms % self.bucket
        refusals = (
            (wanted.segmenter != self.segmenter, f"was cut with --segmenter {self.segmenter}"),
            (wanted.user_dictionary != self.user_dictionary, "was cut with another --user-dict"),
            (
                wanted.keep_copies != self.keep_copies,
                f"was counted with{'' if self.keep_copies else 'out'} --keep-copies",
            ),
            (longer and has_lost, f"has kept only a --window of {describe(self.window)}"),
            (
                not fits,
                f"keeps time in steps of {describe(self.bucket)}, which must divide --window and --recent",
            ),
        )
        for refused, reason in refusals:
            if refused:
                raise StateError(f"the state in {folder} {reason}; keep to that, or choose another --state")
        if self.window is None and wanted.window is not None:
            del time.doubted[: len(time.doubted) - time.uncounted]  # they were counted for good
        time.has_lost, self.window = has_lost, wanted.window

    def facts(self, stored_memories: dict[str, bytes]) -> dict[str, bytes]:
        """The facts to store: itself, and apart from it those of the inputs' memories that have changed."""
        parts = {name: position.split_memory() for name, position in self.totals.positions.items()}
        memories = dict.fromkeys(stored_memories, b"") | {name: memory for name, (_, memory) in parts.items()}
        changed = {name: data for name, data in memories.items() if data != stored_memories.get(name, b"")}
        stored_memories.clear()
        stored_memories |= {name: data for name, data in memories.items() if data}
        bare = replace(self.totals, positions={name: position for name, (position, _) in parts.items()})
        return {records.RUN_STATE: msgspec.json.encode(replace(self, totals=bare))} | {
            records.input_memory(name): data for name, data in changed.items()
        }

    @classmethod
    def _decode(cls, data: bytes) -> "RunState":
        fields = msgspec.json.decode(data, type=dict[str, Any])
        # The positions are decoded apart, since each kind of source has its own type for them.
        totals = fields["tally"] = msgspec.convert(fields.get("tally", {}), dict[str, Any])
        stored = msgspec.convert(totals.pop("lanes", {}), dict[str, Any])
        run_state = msgspec.convert(fields, cls)
        run_state.totals.positions = {
            name: decode_position(msgspec.json.encode(each)) for name, each in stored.items()
        }
        try:
            Settings(**run_state.settings).portable()
        except TypeError as error:
            raise ValueError(error) from error
        return run_state


class RankingDigest:
    """A digest of all but the documents that a snapshot depends on: the settings, the word lists and `top`."""

    def __init__(self, engine: Engine, top: int) -> None:
        files: dict[str, Any] = {"kb": (), "user_dict": None, "block": None, "watch": None, "alias": None}
        settings = dataclasses.replace(engine.settings, **files, memory=engine.settings.memory_bytes)
        self._fixed = digest(settings, engine.knowledge_digest(), engine.segmenter.user_words, top)
        self._files = engine.lists
        self._lists, self._of_lists = Lists(), ""

    def current(self) -> str:
        if (lists := self._files.current()) is not self._lists:
            self._lists, self._of_lists = lists, digest(lists)
        return self._fixed + self._of_lists


def digest(*values: object) -> str:
    """Hash the reprs of some values into eight hexadecimal digits."""
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:8]
