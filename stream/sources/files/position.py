"""What a checkpoint saves of a file or a folder."""

import os
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from phrasetide.sources.formats.mark import Mark
from phrasetide.sources.protocol import ON_ARRIVAL, Position

FILE_KEY_BYTES = 8


class FilePosition(Position, eq=False, tag="file"):
    """How far a file has been counted, with what is needed to find it again and to replay it in the same order."""

    sorted_records: int = 0
    """The number of records at the start of the file that are replayed in order of time."""
    mark: Mark | None = None
    """A place at or before the cursor, to which a restart can seek."""
    span: int = 0
    """The milliseconds that the file covers."""
    origin: tuple[bytes, int] | None = None
    """The file's real path, and its time of change in nanoseconds, when it was opened."""
    latest: int = ON_ARRIVAL
    """In a file that is sorted, any time after this is a stray (an outlier timestamp)."""

    @property
    def location(self) -> Path:
        """The real path that the file had when it was opened."""
        return Path(os.fsdecode(self.origin[0]) if self.origin else self.name)

    def counts(self) -> list[int]:
        marked = [self.mark.offset, self.mark.line, self.mark.records] if self.mark else []
        return [self.cursor, self.sorted_records, self.span, *marked]


class FolderPosition(Position, eq=False, tag="folder"):
    """The files of a folder that have been taken, and how far the last round of them has been counted."""

    files: bytes = b""
    """A hash of each file's path, in the order in which they were found."""
    round_files: int = 0
    """The number of the last files whose records are not all counted yet."""
    round_start: int = 0
    """The cursor before their first record."""
    changed: int = 0
    """The latest time of change, in nanoseconds, that a file had when it was taken."""
    span: int = 0

    def file_keys(self) -> list[bytes]:
        return [self.files[at : at + FILE_KEY_BYTES] for at in range(0, len(self.files), FILE_KEY_BYTES)]

    def describe(self, place: int) -> str:
        return f"a file in {self.name}, line {place}"

    def counts(self) -> list[int]:
        return [self.cursor, self.round_files, self.round_start, self.span]

    def split_memory(self) -> tuple[Self, bytes]:
        return replace(self, files=b""), self.files

    def attach_memory(self, memory: bytes) -> None:
        if len(memory) % FILE_KEY_BYTES:
            raise ValueError("a folder's list of files is cut short")
        self.files = memory
