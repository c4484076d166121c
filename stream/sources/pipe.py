"""Standard input, or a named pipe, as a live source."""

import queue
import sys
import threading
from collections.abc import Collection, Mapping
from io import BufferedReader
from pathlib import Path

from phrasetide.sources.base import Batch, Health, Lane, Source, fill_times
from phrasetide.sources.documents import Fields
from phrasetide.sources.lines import explained
from phrasetide.sources.reader import Reader
from phrasetide.sources.times import wall_clock

STANDARD_INPUT = "standard input"


def open_input(path: str) -> tuple[BufferedReader, str]:
    """The file at a path, or standard input for "-", and the name by which to speak of it."""
    with explained(path):
        if path == "-":
            return open(sys.stdin.fileno(), "rb", closefd=False), STANDARD_INPUT
        return Path(path).open("rb"), path


class PipeSource(Source):
    """A pipe cannot be read twice, so it has no position to resume from."""

    live = True

    def __init__(self, path: str, fields: Fields, encoding: str | None) -> None:
        self._lane = Lane(STANDARD_INPUT if path == "-" else path)
        self._arrivals: queue.Queue[Batch | Exception | None] = queue.Queue(maxsize=16)
        self._reader = threading.Thread(target=self._read, args=(path, fields, encoding), daemon=True)
        self._ended = False

    def open(self, saved: Mapping[str, Lane]) -> list[Lane]:
        self._reader.start()
        return [self._lane]

    def poll(self, timeout_s: float, paused: Collection[str]) -> list[Batch]:
        batches: list[Batch] = []
        while not self._ended and self._lane.name not in paused and len(batches) < self._arrivals.maxsize:
            try:
                arrival = self._arrivals.get(timeout=0 if batches else timeout_s)
            except queue.Empty:
                break
            if isinstance(arrival, Exception):
                raise arrival
            self._ended = arrival is None
            batches += [arrival] if arrival else []
        return [Batch.joined(batches)] if batches else []

    def behind(self) -> set[str]:
        return set() if self._arrivals.empty() else {self._lane.name}

    def health(self) -> list[Health]:
        return [Health(self._lane.name)]

    def finished(self) -> bool:
        return self._ended

    def _read(self, path: str, fields: Fields, encoding: str | None) -> None:
        try:
            for batch in Reader(*open_input(path), self._lane, fields, encoding):
                fill_times(batch, wall_clock())
                self._arrivals.put(batch)
            self._arrivals.put(None)
        except Exception as error:  # raised again by `poll`, where it can stop the run
            self._arrivals.put(error)
