"""The bytes of a file or a pipe, unzipped if they are compressed.

`gzip.GzipFile` and its like cannot go on once they have met the present end of a file that is still being written.
"""

import re
import sys
import zlib
from collections.abc import Callable
from io import BufferedReader
from typing import Any, NamedTuple

from phrasetide.support.limits import MAX_UNZIP_WINDOW_BYTES

GZIP_MAGIC = b"\x1f\x8b"
ZIPPED_SUFFIX = r"\.(?:gz|zst|zstd|bz2|xz)"
_STEP = 1 << 15


class DamagedError(Exception):
    """A compressed file cannot be unzipped. The message says what the file is."""


class _Codec(NamedTuple):
    """A kind of compression: its name, the first bytes of its files, and the maker of a decompressor."""

    name: str
    magic: bytes
    new: Callable[[], Any]


def _zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    # Reddit's dumps are packed with the longest window, which zstd refuses by default.
    window: dict[int, int] = {
        zstd.DecompressionParameter.window_log_max: MAX_UNZIP_WINDOW_BYTES.bit_length() - 1
    }
    return zstd.ZstdDecompressor(options=window)


def _bzip2() -> Any:
    import bz2

    return bz2.BZ2Decompressor()


def _xz() -> Any:
    import lzma

    return lzma.LZMADecompressor(memlimit=MAX_UNZIP_WINDOW_BYTES)


_CODECS = (
    _Codec("gzip", GZIP_MAGIC, lambda: zlib.decompressobj(zlib.MAX_WBITS | 16)),
    _Codec("zstd", rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", _zstd),
    _Codec("bzip2", rb"BZh[1-9](?:1AY&SY|\x17rE8P)", _bzip2),
    _Codec("xz", rb"\xfd7zXZ", _xz),
)


def unzipped_name(name: str) -> str:
    """Take the ending of a compressed file off its name.

    >>> unzipped_name("news.csv.zst")
    'news.csv'
    """
    return re.sub(f"{ZIPPED_SUFFIX}$", "", name)


class Unzipped:
    """Reads a file, and unzips it if its first bytes are those of gzip, zstd, bzip2 or xz."""

    def __init__(self, file: BufferedReader) -> None:
        self._file = file
        self._is_pipe = not file.seekable()
        self._has_begun = False
        self._codec: _Codec | None = None
        self._member: Any = None
        self._zipped = b""

    @property
    def is_plain_file(self) -> bool:
        """Whether the bytes are those of a file that can seek, as far as is known yet."""
        return not self._is_pipe and not self._codec

    @property
    def unfinished(self) -> str:
        """The name of the compression if what has been read ends inside one of its members, and else nothing."""
        return self._codec.name if self._codec and self._member is not None else ""

    def read(self, max_bytes: int) -> bytes:
        """Read up to `max_bytes`, or nothing at the present end.

        A pipe hands over what it has, since more may be long in coming.
        """
        if not self._has_begun:
            if not (head := self._file.peek(2)):
                return b""
            self._codec = next((codec for codec in _CODECS if re.match(codec.magic, head)), None)
            self._has_begun = True
        if not self._codec:
            return self._file.read1(max_bytes) if self._is_pipe else self._file.read(max_bytes)
        data = bytearray()
        while len(data) < max_bytes:
            if more := self._inflate(self._codec, max_bytes - len(data)):
                data += more
            elif not self._zipped:
                self._zipped = b"" if data and self._is_pipe else self._file.read1(_STEP)
                if not self._zipped:
                    break
        return bytes(data)

    def _inflate(self, codec: _Codec, max_bytes: int) -> bytes:
        if self._member is None:
            self._zipped = self._zipped.lstrip(b"\0")  # a member may be padded
            if not self._zipped:
                return b""
            self._member = codec.new()
        try:
            data: bytes = self._member.decompress(self._zipped, max_bytes)
        except MemoryError:
            raise
        except Exception as error:  # each library has errors of its own
            raise DamagedError(f"a damaged {codec.name} file ({error})") from error
        self._zipped = getattr(self._member, "unconsumed_tail", b"")  # the others keep theirs
        if self._member.eof:
            self._zipped, self._member = self._member.unused_data, None
        return data
