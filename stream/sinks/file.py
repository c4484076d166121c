"""A message a line, to a file or to standard output."""

import mmap
import os
import sys
import threading
from pathlib import Path

from phrasetide.sinks.base import Sink
from phrasetide.state.errors import OutputError

_OPENINGS = (b'{"schema":', b'{"id":"')


class StandardOutput(Sink):
    name = "standard output"
    _turn = threading.Lock()  # snapshots and events may both come here

    def send(self, message: bytes) -> None:
        # Not through sys.stdout, whose lock a stalled reader would make this thread keep at exit.
        with self._turn, open(sys.stdout.fileno(), "wb", closefd=False) as output:
            output.write(message + b"\n")


class FileSink(Sink):
    """Appends. The file is opened for each message, so it may be rotated at any time."""

    def __init__(self, path: Path, *, durable: bool = False) -> None:
        self._durable = durable
        self.name = str(path)
        self._path = path
        if not path.is_fifo():
            self._append(b"")

    def send(self, message: bytes) -> None:
        self._append(message + b"\n")

    def _append(self, data: bytes) -> None:
        try:
            separator = self._mend() if self._path.is_file() and data else b""
            with self._path.open("ab") as file:
                file.write(separator + data)
                if self._durable and self._path.is_file():
                    file.flush()
                    os.fsync(file.fileno())
        except OSError as error:
            raise OutputError(
                f"cannot write to {self._path}: {error.strerror}; check its folder and disk"
            ) from error

    def _mend(self) -> bytes:
        """Remove a message that a crash left half written. Anyone else's unended line is only ended."""
        if not self._path.stat().st_size:
            return b""
        with self._path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            start = data.rfind(b"\n") + 1
            unended = data[start : start + 16]
        if unended and any(opening.startswith(unended[: len(opening)]) for opening in _OPENINGS):
            os.truncate(self._path, start)
            return b""
        return b"\n" if unended else b""
