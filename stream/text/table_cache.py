"""Caches tables that are derived from installed packages: they are built once, and then mapped from disk."""

import hashlib
import logging
import mmap
import os
import threading
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from importlib import metadata, resources
from pathlib import Path
from typing import Any, TypeVar, cast

from phrasetide.support.files.cache_folder import cache_folder, note_use, remove_stale, warn_unwritable
from phrasetide.support.files.packed_arrays import packed, unpacked
from phrasetide.support.jit import source_digest

Table = TypeVar("Table", bound=tuple[Any, ...])
log = logging.getLogger(__name__)

_END = "end of table"
SOURCE_PACKAGES = "babel jieba msgspec numba numpy opencc pyspellchecker rjieba stopwordsiso textblob".split()
"""The packages whose data or code goes into a table. Tables build on each other, so they share one list."""


def cached_table(kind: type[Table]) -> Callable[[Callable[[], Table]], Callable[[], Table]]:
    """Keep the named tuple that a function builds, until anything that it was built from changes."""

    def decorate(build: Callable[[], Table]) -> Callable[[], Table]:
        lock = threading.Lock()

        @cache
        @wraps(build)
        def load() -> Table:
            path = table_path(build.__name__, build.__module__)
            with lock:  # threads that ask at once wait for one of them to build it
                try:
                    values = _map(path)
                except (OSError, ValueError):  # it is missing, or cut short
                    log.info("preparing the %s table; this happens once", build.__name__.replace("_", " "))
                    values = _keep(packed((*build(), _END)), path)
            return cast(Table, cast(Any, kind)(*values))

        return load

    return decorate


def table_path(name: str, module: str) -> Path:
    """Name the file for a table that `module` builds, and mark it as in use.

    Its name changes with the module's source, the installed packages, our word lists and Python's Unicode data.
    """
    digest = hashlib.sha256(source_digest(module).encode() + _inputs_digest()).hexdigest()[:16]
    path = cache_folder() / f"{name}-{digest}-{unicodedata.unidata_version}.table"
    note_use(path)
    return path


@cache
def _inputs_digest() -> bytes:
    """Hash the versions of `SOURCE_PACKAGES`, none of which is imported, and our own word lists."""
    versions = [metadata.version(name) for name in SOURCE_PACKAGES]
    word_lists = [file for file in resources.files("phrasetide.data").iterdir() if file.name.endswith(".gz")]
    contents = sorted(file.read_bytes() for file in word_lists)
    return hashlib.sha256(b"".join([repr(versions).encode(), *contents])).digest()


def _map(path: Path) -> list[Any]:
    with path.open("rb") as file:
        *values, end = unpacked(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    if not isinstance(end, str) or end != _END:
        raise ValueError("the table is cut short")
    return values


def _keep(data: bytes, path: Path) -> list[Any]:
    """Write a packed table atomically and map it. If it cannot be written, unpack it in memory."""
    remove_stale(path.parent)
    draft = path.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        return _map(draft.replace(path))
    except OSError as error:
        warn_unwritable(path.parent, error.strerror)
        with suppress(OSError):
            draft.unlink()
        return unpacked(data)[:-1]
