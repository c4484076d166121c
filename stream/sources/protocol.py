"""The interface of every source, and the positions and batches that sources hand out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import PurePath
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import msgspec
import numpy as np

from phrasetide.sources.documents import Documents, Fault
from phrasetide.sources.times.dates import Habits
from phrasetide.state.event_time import UNDATED
from phrasetide.support.arrays import Bytes, Longs, Objects

ON_ARRIVAL = 1 << 50
"""A placeholder for the time at which the miner gets a record, by its own clock."""


class Position(msgspec.Struct, eq=False, tag_field="kind", tag="plain"):
    """The name of one ordered run of records, such as a file or a partition, and how far it has been counted.

    It is saved as JSON in every checkpoint. A source that must save more subclasses it with a `tag` of its own,
    gives each new field a default, and lists the subclass in `stored.POSITION_TYPES`.
    """

    name: str
    identity: str = ""
    """A text that tells this file or topic from another of the same name."""
    cursor: int = 0
    """The place to go on from: the next offset, or the number of records counted."""

    is_polled: ClassVar[bool] = False
    """Whether the input is a list that is fetched at the present time, however old its items are."""

    @classmethod
    def among(cls, positions: Mapping[str, "Position"]) -> dict[str, Self]:
        """Pick the positions of this type from those of all inputs."""
        return {name: position for name, position in positions.items() if isinstance(position, cls)}

    def describe(self, place: int) -> str:
        """Say where a person would find the record at one of `Batch.places`.

        >>> Position("news.csv").describe(7)
        'news.csv, line 7'
        """
        return f"{self.name}, line {place}"

    def input_name(self) -> str:
        """Name the input for readers of the results, who are shown no path and no address.

        >>> Position("/home/ann/news.csv").input_name()
        'news.csv'
        """
        return PurePath(self.name).name

    def counts(self) -> list[int]:
        """List the numbers in it that cannot be negative, so that a damaged state can be refused."""
        return [self.cursor]

    def split_memory(self) -> tuple[Self, bytes]:
        """Return the position without its large data, and that data, which is saved only when it changes."""
        return self, b""

    def attach_memory(self, memory: bytes) -> None:
        """Take back the data that `split_memory` gave. Raises ValueError if it is malformed."""


class Health(NamedTuple):
    """The condition of one input, as the status page shows it."""

    name: str
    problem: str = ""
    heard: int | None = None
    """The time at which it last answered."""


@dataclass(frozen=True)
class Batch:
    """Some records, as columns of equal length."""

    texts: Objects
    times: Longs
    delivered: Longs
    """The time at which a live input got each record: Kafka's timestamp, or ON_ARRIVAL. UNDATED in a file."""
    faults: Bytes
    """The `Fault` for which each record is rejected, or `Fault.NONE`."""
    time_faults: Bytes
    """The `Fault` for which a document does not count at the time that it names, or `Fault.NONE`."""
    places: Longs
    """The line or offset by which a person would find the record."""
    cursors: Longs
    """The cursor that the record's position has once the record is counted."""
    positions: Objects
    ids: Objects
    authors: Objects
    urls: Objects
    titles: Objects
    keyphrases: Objects
    sources: Objects
    """The outlet that each record comes from, or None where only its input's name is known."""

    @classmethod
    def of(
        cls, documents: Documents, position: Position, places: Sequence[int] | Longs, cursors: Longs
    ) -> "Batch":
        """Make a batch of documents that all come from one input."""
        size = len(cursors)
        texts, *details = (
            np.fromiter(column, np.object_, size) if column else np.empty(size, np.object_)
            for column in (documents.texts, *documents[3:-1])
        )
        positions = np.empty(size, np.object_)
        positions.fill(position)
        if isinstance(places, range):  # NumPy would walk it in Python
            places = np.arange(places.start, places.stop)
        whereabouts = (np.asarray(places, np.int64), cursors)
        time_faults = np.zeros(size, np.uint8) if documents.time_faults is None else documents.time_faults
        times = (documents.times, np.full(size, UNDATED))
        return cls(texts, *times, documents.faults, time_faults, *whereabouts, positions, *details)

    @classmethod
    def moving(cls, position: Position, cursor: int) -> "Batch":
        """Make a batch that holds no record, and only moves a position to `cursor`."""
        nothing = Documents([""], np.array([UNDATED]), np.array([Fault.NO_RECORD], np.uint8))
        return cls.of(nothing, position, [cursor], np.array([cursor]))

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        if len(batches) == 1:
            return batches[0]
        return cls(
            *(np.concatenate([getattr(batch, column.name) for batch in batches]) for column in fields(cls))
        )

    def ids_or_places(self) -> list[str]:
        """List each record's id, or its line or offset if it has none."""
        return [
            str(place if id_ in (None, "") else id_)
            for id_, place in zip(self.ids, self.places.tolist(), strict=True)
        ]

    def sources_or_inputs(self) -> list[str]:
        """List each record's source, or its input's name if it has none."""
        positions = self.positions.tolist()
        names = {position: position.input_name() for position in set(positions)}
        return [
            source or names[position]
            for source, position in zip(self.sources.tolist(), positions, strict=True)
        ]

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: Any) -> "Batch":
        return Batch(*(getattr(self, column.name)[rows] for column in fields(self)))


class Source(Protocol):
    """A reader of one or more inputs, each with a named `Position`. The checkpoint, not the source, saves those.

    A source that subclasses this gets the defaults, which suit one that has no broker behind it.
    """

    live: bool
    """Whether snapshots follow the wall clock, and not the times of the documents."""
    is_pipe: bool = False
    """Whether it is a pipe, whose records could have been sorted by time had they been given as a file."""

    def open(self, saved: Mapping[str, Position]) -> list[Position]:
        """Resume after the positions that were saved with the counts, and return those that must be saved anew.

        `saved` holds the positions of every source. `Position.among` picks those of one type.
        """

    def poll(self, timeout_s: float, paused: Collection[str]) -> list[Batch]:
        """Return at most one batch for each input, or none if all are idle for `timeout_s`.

        The inputs named in `paused` are read no further, though a fetch that is under way may still arrive.
        """

    def behind(self) -> set[str]:
        """Name the inputs that are known to have more records waiting."""

    def finished(self) -> bool:
        """Whether there is nothing more to wait for."""

    def health(self) -> list[Health]:
        """Report the condition of each input. Any thread may call this."""

    def position_names(self) -> set[str]:
        """Name the positions that are in use, besides those that `open` has returned."""
        return {each.name for each in self.health()}

    def size(self) -> int:
        """Return the bytes that a replay has to read, or 0 if that is not known."""
        return 0

    def time_span(self) -> int:
        """Return the milliseconds that a replay's records cover, as far as that is known after `open`."""
        return 0

    def progress(self) -> float:
        """Return the share of a replay that has been handed out, from 0 to 1."""
        return 0.0

    def digest(self) -> bytes:
        """Hash a replay's contents, so that the same input gives the same stream id. It may precede `open`."""
        return b""

    def secret_urls(self) -> list[str]:
        """List the addresses that may hold keys, as far as they are known before `open`."""
        return []

    def ready(self) -> bool:
        """Whether at least one input works."""
        return any(not each.problem for each in self.health())

    def lag(self) -> int:
        """Return the number of records that wait at the broker."""
        return 0

    def missed(self) -> int:
        """Return the number of records, since the last call, that were gone before they could be read."""
        return 0

    def committed(self, cursors: Mapping[str, int]) -> None:
        """Learn that these cursors are safe in a checkpoint. Any thread may call this."""
        return

    def drain(self) -> Batch | None:
        """Stop reading, and hand out what has been read but could not be read again. None if all can be."""
        return None

    def close(self) -> None:
        """Release files and connections. Safe to call twice."""
        return


def note_delivery(batch: Batch, delivered: int | Longs, habits: Habits) -> None:
    """Say when a live input got these records. That is their time, if nine in ten of the input's have none."""
    batch.delivered[:] = delivered
    is_document = batch.faults == Fault.NONE
    is_undated = is_document & (batch.times == UNDATED)
    habits.undated += (undated := int(np.count_nonzero(is_undated)))
    habits.dated += int(np.count_nonzero(is_document)) - undated
    if habits.undated >= 9 * habits.dated:
        np.copyto(batch.times, batch.delivered, where=is_undated)
