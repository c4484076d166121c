"""`mine`: count whole files, whatever their times and order."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from operator import length_hint
from pathlib import Path
from typing import Any

import msgspec

from phrasetide.cli.console import progress_bar
from phrasetide.engine.engine import Engine
from phrasetide.engine.story_tracker import StoryTracker
from phrasetide.schema import Snapshot
from phrasetide.service.record_counter import RecordCounter, summary
from phrasetide.service.stored.run_state import RunTotals, digest
from phrasetide.sources.documents import Fault, Fields
from phrasetide.sources.files.folder import FolderReader, WholeFile, files_in, read_articles
from phrasetide.sources.files.pipe import open_input
from phrasetide.sources.files.reader import Reader
from phrasetide.sources.protocol import Batch, Position
from phrasetide.support.errors import InputError

log = logging.getLogger(__name__)


def mine_files(paths: Sequence[str], encoding: str | None, top: int, settings: dict[str, Any]) -> Snapshot:
    engine = Engine.from_options(window="all", **settings)
    count_files(engine, paths, encoding)
    snapshot, _ = engine.view().publish("", 1, top, StoryTracker())
    # Named after its contents, so that equal input gives equal output and no name has two contents.
    return msgspec.structs.replace(snapshot, stream=digest(snapshot.to_json()))


def count_files(
    engine: Engine, paths: Sequence[str], encoding: str | None, keep: Callable[[Batch], None] | None = None
) -> None:
    """Count whole files into an engine. `keep` is given the accepted documents of each batch."""
    settings = engine.settings
    engine.expect(sum(file.stat().st_size for file in map(Path, paths) if file.is_file()))
    fields = partial(Fields, settings.text_field, None, settings.author_field, dated=False)
    for batch in read_files(paths, encoding, fields):
        engine.ingest(batch)
        if keep:
            keep(batch[batch.faults == Fault.NONE])


def read_files(
    paths: Sequence[str], encoding: str | None, new_fields: Callable[[], Fields]
) -> Iterator[Batch]:
    """Read whole files and folders as batches. It shows the progress, and reports what is rejected."""
    counter = RecordCounter(RunTotals())
    with progress_bar() as progress:
        for batch, share in _batches(paths, encoding, new_fields):
            yield batch
            counter.enter(batch)
            progress(share)
    if counter.totals.rejects and not counter.totals.documents:
        raise InputError(
            f"every record was rejected ({summary(counter.totals.rejects)}); see the warnings above"
        )
    if counter.totals.rejects:
        log.warning("rejected: %s", summary(counter.totals.rejects))


def _batches(
    paths: Sequence[str], encoding: str | None, new_fields: Callable[[], Fields]
) -> Iterator[tuple[Batch, float]]:
    """Yield the batches of files and folders, each with the share of them that has been read."""
    done = 0
    for are_articles, group in groupby(
        paths, lambda path: isinstance(path, WholeFile) and not _is_folder(path)
    ):
        if are_articles:
            done += len(articles := list(group))
            yield from ((batch, done / len(paths)) for batch in read_articles(articles, encoding))
            continue
        for path in group:
            read = _read_folder if _is_folder(path) else _read_file
            yield from (
                (batch, (done + share) / len(paths)) for batch, share in read(path, new_fields(), encoding)
            )
            done += 1


def _is_folder(path: str) -> bool:
    return path != "-" and os.path.isdir(path)  # noqa: PTH112, since Path raises for a URL that is too long


def _read_file(path: str, fields: Fields, encoding: str | None) -> Iterator[tuple[Batch, float]]:
    file, name = open_input(path)
    with file:
        size = os.fstat(file.fileno()).st_size if file.seekable() else 0
        for batch in Reader(file, name, Position(name), fields, encoding):
            yield batch, file.tell() / size if size else 0


def _read_folder(path: str, fields: Fields, encoding: str | None) -> Iterator[tuple[Batch, float]]:
    files, is_empty = files_in(Path(path)), True
    left = iter(files)
    for batch in FolderReader(path, fields, encoding, whole_files=isinstance(path, WholeFile)).read(left):
        is_empty = False
        yield batch, 1 - length_hint(left) / len(files)
    if is_empty:
        raise InputError(f"the folder {path} has no file with documents; check its path")
