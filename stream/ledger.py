"""What a run remembers beside the counts: positions, totals, and the settings that shaped the state."""

import hashlib
import logging
import time
from collections import Counter
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from phrasetide.miner import Miner
from phrasetide.settings import Settings, describe
from phrasetide.sources.base import Batch, Lane
from phrasetide.sources.documents import ADVICE, REASONS, Fault
from phrasetide.sources.feed_memory import FeedMemory
from phrasetide.state.changes import Saved
from phrasetide.state.checkpoint import Reject, StateReader
from phrasetide.state.errors import StateError
from phrasetide.state.store import KEPT_REJECTS
from phrasetide.state.timeline import UNDATED, Clock, Timeline, is_time
from phrasetide.text.characters import encodable

log = logging.getLogger(__name__)

MOST_LANES = 4000
"""Twice the most feeds, whose lanes are known to be in use only once they are polled."""
_LOGGED_A_MINUTE = 10


class Tally(msgspec.Struct):
    documents: int = 0
    rejects: dict[str, int] = {}
    missed: int = 0
    lanes: dict[str, Lane] = {}


class Ledger(msgspec.Struct, kw_only=True):
    """Stored as JSON in every checkpoint. A field that is added needs a default."""

    stream: str
    sequence: int = 0
    window: int | None
    bucket: int
    every: int | None = None
    """The step that was chosen for a replay that named none."""
    segmenter: str
    user_dictionary: str
    keep_copies: bool
    ranking: str = ""
    """A digest of the settings behind the stored snapshot."""
    settings: dict[str, Any] = {}
    top: int = 50
    """With these `explain` ranks as the run does."""
    present: bool = False
    clock: Clock = msgspec.field(default_factory=Clock)
    tally: Tally = msgspec.field(default_factory=Tally)

    def __post_init__(self) -> None:
        durations = [each for each in (self.window, self.bucket, self.every) if each is not None]
        tally = self.tally
        counts = [self.sequence, self.top, tally.documents, tally.missed, *tally.rejects.values()]
        for lane in tally.lanes.values():
            counts += [lane.cursor, lane.sorted_records, lane.span]
            counts += [lane.mark.offset, lane.mark.line, lane.mark.records] if lane.mark else []
            if lane.mark and not is_time(lane.mark.time):
                raise ValueError("a time is out of range")
        if not all(0 < each < 1 << 42 for each in durations) or not all(
            0 <= each < 1 << 63 for each in counts
        ):
            raise ValueError("a number is out of range")

    @classmethod
    def load(cls, reader: StateReader) -> "Ledger | None":
        """None if the state has no checkpoint yet."""
        return reader.decoded("ledger", cls._decode)

    def memories(self, reader: StateReader) -> dict[str, bytes]:
        """Those of its lanes, which are stored apart from it."""
        for name in self.tally.lanes:
            if "://" in name:
                reader.decoded(f"memory {name}", partial(FeedMemory.restore, counted=0))
        return {name: reader.fact(f"memory {name}") or b"" for name in self.tally.lanes}

    def saved(self, reader: StateReader) -> Saved:
        """The counts that were stored with it."""
        return reader.saved(self.clock.now)

    @classmethod
    def new(cls, miner: Miner, stream: str, every: int | None) -> "Ledger":
        settings = miner.settings
        return cls(
            stream=stream,
            window=settings.window_ms,
            bucket=settings.bucket_ms(every),
            segmenter=settings.segmenter,
            user_dictionary=digest(miner.segmenter.user_words),
            keep_copies=settings.keep_copies,
        )

    def adopt(self, miner: Miner, folder: Path) -> None:
        """Take on the miner's settings, or refuse them if the counts could not be what they would give."""
        wanted, clock = Ledger.new(miner, self.stream, None), self.clock
        longer = self.window is not None and (wanted.window is None or wanted.window > self.window)
        start = Timeline(self.window, self.bucket, clock).start
        has_lost = clock.has_lost or (clock.now != UNDATED and clock.oldest < start)
        fits = not (wanted.window or 0) % self.bucket and not miner.settings.recent_ms % self.bucket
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
        clock.has_lost, self.window = has_lost, wanted.window

    def facts(self, stored_memories: dict[str, bytes]) -> dict[str, bytes]:
        """Itself, and apart from it the lanes' memories that have changed, which may be large."""
        lanes = self.tally.lanes
        memories = dict.fromkeys(stored_memories, b"") | {name: lane.memory for name, lane in lanes.items()}
        changed = {name: data for name, data in memories.items() if data != stored_memories.get(name, b"")}
        stored_memories.clear()
        stored_memories |= {name: data for name, data in memories.items() if data}
        bare = replace(self.tally, lanes={name: replace(lane, memory=b"") for name, lane in lanes.items()})
        return {"ledger": replace(self, tally=bare)._encode()} | {
            f"memory {name}": data for name, data in changed.items()
        }

    @classmethod
    def _decode(cls, data: bytes) -> "Ledger":
        ledger = msgspec.json.decode(data, type=cls)
        try:
            Settings(**ledger.settings).portable()
        except TypeError as error:
            raise ValueError(error) from error
        return ledger

    def _encode(self) -> bytes:
        clock = self.clock
        # A held text may have a lone surrogate, which cannot be stored and is a break anyway.
        clock.held = [(time, encodable(text)) for time, text in clock.held]
        clock.founder = clock.founder and encodable(clock.founder)
        clock.straggler = clock.straggler and (clock.straggler[0], encodable(clock.straggler[1]))
        return msgspec.json.encode(self)


def digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:8]


class Bookkeeper:
    """Enters consumed records in a tally, and reports the ones that were set aside."""

    def __init__(self, tally: Tally) -> None:
        self.tally = tally
        self._unsaved: list[Reject] = []
        self._logged: Counter[Fault] = Counter()
        self._minute = 0

    def enter(self, batch: Batch) -> None:
        tally = self.tally
        for lane, cursor in dict(zip(batch.lanes.tolist(), batch.cursors.tolist(), strict=True)).items():
            tally.lanes[lane.name] = replace(lane, cursor=cursor)
        counts = np.bincount(batch.faults, minlength=len(Fault)).tolist()
        tally.documents += counts[Fault.NONE]
        for fault, reason in REASONS.items():
            if counts[fault]:
                tally.rejects[reason] = tally.rejects.get(reason, 0) + counts[fault]
        for row in np.flatnonzero(batch.faults > Fault.NO_RECORD).tolist():
            fault = Fault(batch.faults[row])
            self._unsaved.append(Reject(batch.lanes[row].name, int(batch.places[row]), REASONS[fault]))
            if fault != Fault.LATE or not batch.lanes[row].memory:  # most feeds list more than a window
                self._log(self._unsaved[-1], fault)
        del self._unsaved[:-KEPT_REJECTS]

    def forget_lanes(self, in_use: Collection[str]) -> None:
        """Keep the lanes in the order of their last use, and drop the first if there are too many."""
        lanes = self.tally.lanes
        names = sorted(lanes, key=in_use.__contains__)
        gone = {name for name in names[:-MOST_LANES] if name not in in_use}
        if gone:
            log.warning("forgetting %d inputs that have long been absent; they would be read anew", len(gone))
        self.tally.lanes = {name: lanes[name] for name in names if name not in gone}

    def take_rejects(self) -> list[Reject]:
        rejects, self._unsaved = self._unsaved, []
        return rejects

    def summary(self) -> str:
        rejects = self.tally.rejects
        return ", ".join(f"{count} {reason}" for reason, count in sorted(rejects.items()))

    def _log(self, reject: Reject, fault: Fault) -> None:
        if (minute := int(time.monotonic() // 60)) != self._minute:
            self._minute, self._logged = minute, Counter()
        self._logged[fault] += 1
        if self._logged[fault] <= _LOGGED_A_MINUTE:
            unit = (
                "offset" if reject.input.startswith("kafka:") else "item" if "://" in reject.input else "line"
            )
            advice = f" ({ADVICE[fault]})" if fault in ADVICE else ""
            more = (
                "; more like it are counted, but not logged"
                if self._logged[fault] == _LOGGED_A_MINUTE
                else ""
            )
            log.warning(
                "%s, %s %d: set aside as %s%s%s",
                reject.input,
                unit,
                reject.position,
                reject.reason,
                advice,
                more,
            )
