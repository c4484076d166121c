"""What a checkpoint saves of a file."""

import os
from pathlib import Path

from phrasetide.sources.formats.mark import Mark
from phrasetide.sources.protocol import ON_ARRIVAL, Position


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
