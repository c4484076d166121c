"""A place in a file from which its records can be read on."""

import msgspec

Nesting = tuple[str, ...]
"""The JSON containers that are open, the outermost first. Each is its `Role`, and then its last key if it has keys."""


class Mark(msgspec.Struct, frozen=True):
    """A place between two records of a file, with a checksum that shows whether it still holds."""

    offset: int
    """The bytes of text before it, unzipped and as UTF-8."""
    line: int
    records: int
    checksum: int
    """The checksum of the last bytes before it."""
    is_mid_line: bool = False
    """Whether the record before it had no line end."""
    nesting: Nesting = ()
