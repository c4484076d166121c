"""Read a file as one document, and a folder of such articles and of files of records."""

import logging
import mimetypes
import os
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

import numpy as np

from phrasetide.sources.documents import Fault, Fields, Record, decode_text
from phrasetide.sources.files.pipe import open_input
from phrasetide.sources.files.reader import Reader
from phrasetide.sources.protocol import Batch, Position
from phrasetide.support.errors import InputError
from phrasetide.support.files.text import BLOCK, Text, explained, name_of
from phrasetide.support.files.unzip import unzipped_name
from phrasetide.support.limits import MAX_FOLDER_FILES, MAX_RECORD_BYTES

log = logging.getLogger(__name__)

_RECORD_SUFFIXES = frozenset(".json .jsonl .ndjson .js .csv .tsv .tab .xml .rss .atom .xlsx .parquet".split())
_MEDIA = ("image/", "audio/", "video/", "font/")
_MAX_LOGGED = 10


class WholeFile(str):
    """The path of a file that is one document, or of a folder all of whose files are."""


class _Articles(Position, eq=False, tag="articles"):
    """Some files of one folder, each of which is a document. It is never stored."""

    paths: tuple[str, ...] = ()

    def describe(self, place: int) -> str:
        return self.paths[place - 1]


def files_in(folder: Path) -> list[Path]:
    """List the files in and below a folder, in order of their names. Hidden ones and an office's locks are left out."""

    def refuse(error: OSError) -> None:
        raise error

    found: list[Path] = []
    with explained(str(folder)):
        for parent, folders, files in os.walk(folder, onerror=refuse):
            folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
            paths = (Path(parent, name) for name in sorted(files) if not name.startswith((".", "~$")))
            found += filter(Path.is_file, paths)
            if len(found) > MAX_FOLDER_FILES:
                raise InputError(f"{folder} has over {MAX_FOLDER_FILES:,} files; join them into JSON Lines")
    return found


def read_articles(paths: Iterable[str], encoding: str | None) -> Iterator[Batch]:
    """Read files as one document each, with its path for an id."""
    return _in_batches((path, _read_whole(path, encoding)) for path in paths)


class FolderReader:
    """Reads the files of a folder. One that has no documents, such as a picture or a list of users, is skipped."""

    def __init__(self, name: str, fields: Fields, encoding: str | None, *, whole_files: bool = False) -> None:
        self._name = name
        self._fields = fields
        self._encoding = encoding
        self._whole_files = whole_files
        self._skipped = 0

    def read(self, paths: Iterable[Path]) -> Iterator[Batch]:
        self._skipped = 0
        for are_articles, some in groupby(paths, self._is_article):
            if are_articles:
                yield from _in_batches(self._articles(some))
            else:
                for path in some:
                    yield from self._records(path)
        if self._skipped > _MAX_LOGGED:
            log.warning("%s: %d files were skipped in all", self._name, self._skipped)

    def _is_article(self, path: Path) -> bool:
        return self._whole_files or Path(unzipped_name(path.name.lower())).suffix not in _RECORD_SUFFIXES

    def _articles(self, paths: Iterable[Path]) -> Iterator[tuple[str, Record]]:
        for path in paths:
            try:
                if (mimetypes.guess_type(path.name)[0] or "").startswith(_MEDIA):
                    raise InputError(f"{path} is not text")
                yield str(path), _read_whole(str(path), self._encoding)
            except InputError as error:
                self._skip(error)

    def _records(self, path: Path) -> Iterator[Batch]:
        """Read a file of records. An error stops the command only once the file has given a document."""
        held: list[Batch] = []
        self._fields.check_anew()
        is_taken = False
        try:
            file, name = open_input(str(path))
            with file:
                for batch in Reader(file, name, Position(name_of(path)), self._fields, self._encoding):
                    held.append(batch)
                    if is_taken := self._fields.trusted:
                        yield from held
                        held.clear()
        except InputError as error:
            if is_taken:
                raise
            self._skip(error)
        else:
            yield from held

    def _skip(self, error: InputError) -> None:
        self._skipped += 1
        if self._skipped <= _MAX_LOGGED:
            log.warning("skipping a file: %s", error)


def _read_whole(path: str, encoding: str | None) -> Record:
    file, name = open_input(path)
    with file:
        text, data = Text(file, name, encoding), bytearray()
        for block in iter(text.read, None):
            if b"\0" in block:
                raise InputError(f"{name} is not text; extract its text")
            data += block
            if len(data) > MAX_RECORD_BYTES:
                return Fault.TOO_LONG
        text.check_end()
    return decode_text(bytes(data + text.half_character()).rstrip())


def _in_batches(articles: Iterable[tuple[str, Record]]) -> Iterator[Batch]:
    """Gather articles into batches. Their input is their folder, which so is their domain."""
    for folder, group in groupby(articles, lambda article: Path(article[0]).parent):
        waiting: list[tuple[str, Record]] = []
        size = 0
        for path, text in group:
            waiting.append((name_of(path), text))
            if (size := size + len(path) + len(str(text))) >= BLOCK:
                yield _as_batch(waiting, folder)
                waiting, size = [], 0
        if waiting:
            yield _as_batch(waiting, folder)


def _as_batch(articles: list[tuple[str, Record]], folder: Path) -> Batch:
    paths, texts = zip(*articles, strict=True)
    documents, numbers = (
        Fields(None, None, check=False).read(texts, str(folder)),
        np.arange(1, len(paths) + 1),
    )
    return Batch.of(documents._replace(ids=paths), _Articles(name_of(folder), paths=paths), numbers, numbers)
