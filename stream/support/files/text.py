"""Turn a file, perhaps compressed and in any encoding, into blocks of UTF-8 whose lines end in a line feed."""

import codecs
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from os import PathLike
from pathlib import Path

from phrasetide.support.addresses import is_address, without_path
from phrasetide.support.errors import InputError, SettingsError
from phrasetide.support.files.unzip import DamagedError, Unzipped
from phrasetide.support.limits import MAX_EMPTY_LINES, MAX_KNOWLEDGE_BYTES, MAX_LIST_LINE_BYTES, MB

BLOCK = 1 << 19
ZIP_MAGIC, PARQUET_MAGIC = b"PK\x03\x04", b"PAR1"
UNDECODED = "\ufffd"
_SURELY_UTF8 = re.compile("[\u0800-\U0010ffff]|[a-z]{2}[À-ɏ]")
"""Matches what a line in another encoding hardly ever spells by chance."""
_ENCODINGS = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 gb18030 big5hkscs cp1252 cp1251 cp932 cp949"
_NOT_TEXT = {
    ZIP_MAGIC: "a zip archive or a spreadsheet, which is not read in this way; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an old or encrypted Office file; save it as CSV or .xlsx",
    b"%PDF-": "a PDF; extract its text",
    PARQUET_MAGIC: "a Parquet file, which is not read in this way; give its own path as an input",
    bytes(
        16
    ): "blank at its start, as after a truncation under a writer that does not append; make it append",
}

# Bytes that do not decode stay undecodable, so that their record is rejected and not garbled.
codecs.register_error("phrasetide.mark", lambda error: ("\udc80", error.end))


class Text:
    """Reads a file or a pipe in blocks of UTF-8, and can go on once the file has grown."""

    def __init__(self, file: BufferedReader, name: str, encoding: str | None = None) -> None:
        self._file = file
        self._name = name
        self._bytes = Unzipped(file)
        self.encoding = encoding
        """The encoding, or None to detect it. It may be set until the first `read`."""
        self._decoder: codecs.IncrementalDecoder | None = None
        self._has_begun = False
        self._newline = b""
        self._peeked = b""

    def peek(self) -> bytes:
        """Return the next bytes, unzipped but not decoded, and leave them to be read."""
        self._peeked = self.read_raw()
        return self._peeked

    def read_raw(self) -> bytes:
        """Read the next bytes, unzipped but not decoded."""
        with explained(self._name):
            data, self._peeked = self._peeked or self._bytes.read(BLOCK), b""
        return data

    def read(self) -> bytes | None:
        """Read the next block, which may end anywhere. Returns None at the present end of the file."""
        if not (data := self.read_raw()):
            return None
        data = self._recode(data) if self._has_begun else self._begin(data)
        if not self._newline:
            self._newline = b"\n" if b"\n" in data else b"\r" if b"\r" in data[:-1] else b""
        return data.replace(b"\r", b"\n") if self._newline == b"\r" else data

    def skip(self, size: int) -> bytes:
        """Pass over so much of what `read` would give. Returns what had to be read beyond it."""
        if self._bytes.is_plain_file and not self._decoder:
            self._file.seek(size, os.SEEK_CUR)
            return b""
        while (data := self.read()) is not None:
            if size <= len(data):
                return data[size:]
            size -= len(data)
        return b""

    def half_character(self) -> bytes:
        """Return a byte that is no UTF-8 if the file ends inside a character, else nothing."""
        return b"\xff" if self._decoder and self._decoder.getstate()[0] else b""

    @property
    def is_unfinished(self) -> bool:
        return bool(self._bytes.unfinished)

    def check_end(self) -> None:
        """Raise InputError if the file ends inside a compressed member."""
        if codec := self._bytes.unfinished:
            raise InputError(
                f"{self._name} is an unfinished {codec} file; fetch it again, or let it be finished"
            )

    def _begin(self, sample: bytes) -> bytes:
        try:
            codec = codecs.lookup(self.encoding or _detect(sample, self._name))
            "".encode(codec.name)
        except LookupError:
            raise SettingsError(
                f"--encoding {self.encoding!r} is unknown; try utf-8, gb18030 or cp1252"
            ) from None
        if not codec.name.startswith("utf-8"):
            self._decoder = codec.incrementaldecoder("phrasetide.mark")
        self._has_begun = True
        return self._recode(sample).removeprefix(codecs.BOM_UTF8)

    def _recode(self, data: bytes) -> bytes:
        with explained(self._name):
            return self._decoder.decode(data).encode("utf-8", "surrogatepass") if self._decoder else data


def _detect(sample: bytes, name: str) -> str:
    """Guess the encoding of a file's first block, and refuse a file that is not text."""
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


def _has_utf8_line(sample: bytes) -> bool:
    lines = sample.decode(errors="replace").splitlines()
    return any(_SURELY_UTF8.search(line) for line in lines if UNDECODED not in line and "\0" not in line)


def read_list(
    path: str | PathLike[str], max_bytes: int = MAX_KNOWLEDGE_BYTES, *, lenient: bool = False
) -> Iterator[str]:
    """Yield the lines of a file that is not a feed, such as a knowledge base or a dictionary.

    If `lenient`, a line in another encoding than the rest is no error, and holds `UNDECODED`.
    """
    errors = "replace" if lenient else "strict"
    with explained(str(path)), Path(path).open("rb") as file:
        text, rest, size, blanks = Text(file, str(path)), b"", 0, 0
        if lenient and _has_utf8_line(text.peek()):  # in a short list, one such line can outweigh the rest
            text.encoding = "utf-8"
        for block in iter(text.read, None):
            size += len(block)
            blanks = blanks + block.count(b"\n") if block.isspace() else 0
            data = rest + block
            for passed, limit in (
                (size > max_bytes, f"over {max_bytes // MB:,} MB of text"),
                (blanks > MAX_EMPTY_LINES, f"over {MAX_EMPTY_LINES:,} empty lines in a row"),
                (len(rest + block.partition(b"\n")[0]) > MAX_LIST_LINE_BYTES, "a line of over 1 MB"),
            ):
                if passed:
                    raise InputError(f"{path} has {limit}; check that it is the right file")
            end = data.rfind(b"\n") + 1
            # Joined files have a byte-order mark at each joint.
            yield from data[:end].decode(errors=errors).replace("\ufeff", "").splitlines()
            rest = data[end:]
        text.check_end()
        yield from (rest + text.half_character()).decode("utf-8-sig", errors).splitlines()


def is_comment(line: str) -> bool:
    """Whether a line of a list is a comment, which takes a space after its "#".

    Without one, "#" may start a topic. A spreadsheet quotes a comment that has a comma.
    """
    return line.lstrip(' \t"')[:2].rstrip(" \t,;") == "#"


def name_of(path: str | PathLike[str]) -> str:
    """Spell a path so that it can be stored and printed, though its bytes may be no UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turn the errors of reading a file into an InputError with advice."""
    try:
        yield
    except DamagedError as error:
        raise InputError(f"{name} is {error}; fetch it again") from error
    except OSError as error:
        if is_address(name):
            raise InputError(
                f"{without_path(name)} is not a file; download it first, or follow a feed with `run --input URL`"
            ) from None
        raise InputError(
            f"cannot read {name}: {error.strerror}; check the path and its permissions"
        ) from error
    except UnicodeError as error:
        raise InputError(
            f"{name} is not text in the encoding that it seems to have; save it as UTF-8"
        ) from error
