"""Turn a file, perhaps gzipped and in any encoding, into blocks of UTF-8 lines."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

from phrasetide.settings import File
from phrasetide.state.errors import InputError, SettingsError

BLOCK = 1 << 19
LONGEST_LINE = 256 << 20
_ENCODINGS = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 gb18030 big5hkscs cp1252 cp1251 cp932 cp949"
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or a spreadsheet; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "a spreadsheet or an Office file; save it as CSV",
    b"%PDF-": "a PDF; extract its text",
    b"PAR1": "a Parquet file; export it as JSON Lines",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; pipe it through `zstd -dc`",
    b"\xfd7zXZ": "compressed with xz; pipe it through `xz -dc`",
    b"BZh91AY": "compressed with bzip2; pipe it through `bzip2 -dc`",
}

# Bytes that do not decode stay undecodable, so that their record is set aside and not garbled.
codecs.register_error("phrasetide.mark", lambda error: ("\udc80", error.end))


class Lines:
    """Hands out the whole lines that have arrived, and keeps an unfinished one for later."""

    def __init__(self, file: BufferedReader, name: str, encoding: str | None = None) -> None:
        self.name = name
        self._stream: BufferedReader | gzip.GzipFile = file
        self._encoding = encoding
        self._decoder: codecs.IncrementalDecoder | None = None
        self._newline = b""
        self._rest: list[bytes] = []
        with explained(name):
            if file.peek(2).startswith(b"\x1f\x8b"):
                self._stream = gzip.GzipFile(fileobj=file)
        # A pipe hands over what it has, since more may be long in coming.
        self._read = self._stream.read if file.seekable() else self._stream.read1

    def peek(self) -> bytes:
        """The first bytes, unzipped but not decoded."""
        with explained(self.name):
            return self._stream.peek(1)

    def read_raw(self, most: int) -> bytes:
        with explained(self.name):
            return self._stream.read(most)

    def read(self) -> list[bytes] | None:
        """The next lines, or None at the present end of the file."""
        with explained(self.name):
            data = self._read(BLOCK)
        if not data:
            return None
        data = self._recode(data) if self._newline else self._begin(data)
        lines = data.split(self._newline)
        self._rest.append(lines[0])
        if len(lines) == 1:
            if sum(map(len, self._rest)) > LONGEST_LINE:
                raise InputError(
                    f"{self.name} has a line of over {LONGEST_LINE >> 20} MB; put one record on each line"
                )
            return []
        lines[0] = b"".join(self._rest)
        self._rest = [lines.pop()]
        return lines

    def flush(self) -> list[bytes]:
        """The last line, if nothing ended it."""
        rest, self._rest = b"".join(self._rest), []
        return [rest] if rest else []

    def _begin(self, sample: bytes) -> bytes:
        try:
            codec = codecs.lookup(self._encoding or _detect(sample, self.name))
            "".encode(codec.name)
        except LookupError:
            raise SettingsError(
                f"--encoding {self._encoding!r} is unknown; try utf-8, gb18030 or cp1252"
            ) from None
        if not codec.name.startswith("utf-8"):
            self._decoder = codec.incrementaldecoder("phrasetide.mark")
        sample = self._recode(sample).removeprefix(codecs.BOM_UTF8)
        self._newline = b"\r" if b"\n" not in sample and b"\r" in sample[:-1] else b"\n"
        return sample

    def _recode(self, data: bytes) -> bytes:
        with explained(self.name):
            return self._decoder.decode(data).encode("utf-8", "surrogatepass") if self._decoder else data


def _detect(sample: bytes, name: str) -> str:
    for magic, what in _NOT_TEXT.items():
        if sample.startswith(magic):
            raise InputError(f"{name} is {what}")
    # One damaged record must not change how all the others are read, as it would with a detector.
    text = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(sample)
    intact = text.encode("utf-8", "ignore")
    damaged = len(text) - len(intact.decode())
    beyond_ascii = len(text) - damaged - len(text.encode("ascii", "ignore"))
    if beyond_ascii >= damaged and sample.count(0) * 100 <= len(sample):
        return "utf-8"
    import chardet

    found = chardet.detect(sample, max_bytes=BLOCK, compat_names=False, include_encodings=_ENCODINGS.split())
    return found["encoding"] or "utf-8"


def read_list(path: File) -> Iterator[str]:
    """The lines of a file that is not a feed, such as a knowledge base or a dictionary."""
    with explained(str(path)), Path(path).open("rb") as file:
        lines = Lines(file, str(path))
        for block in iter(lines.read, None):
            yield from b"\n".join(block).decode().splitlines()
        yield from b"".join(lines.flush()).decode().splitlines()


@contextmanager
def explained(name: str) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name} is a damaged or unfinished gzip file ({error}); fetch it again") from error
    except OSError as error:
        raise InputError(
            f"cannot read {name}: {error.strerror}; check the path and its permissions"
        ) from error
    except UnicodeError as error:
        raise InputError(
            f"{name} is not text in the encoding that it seems to have; save it as UTF-8"
        ) from error
