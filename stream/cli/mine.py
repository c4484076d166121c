"""`mine`: count whole files, whatever their times and order."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec

from phrasetide.cli.console import progress_bar
from phrasetide.ledger import Bookkeeper, Tally, digest
from phrasetide.miner import Miner
from phrasetide.settings import Settings
from phrasetide.snapshot import Snapshot
from phrasetide.sources.base import Batch, Lane
from phrasetide.sources.documents import Fault, Fields
from phrasetide.sources.pipe import open_input
from phrasetide.sources.reader import Reader
from phrasetide.state.errors import InputError
from phrasetide.stories import Stories

log = logging.getLogger(__name__)


def mine_files(paths: Sequence[str], encoding: str | None, top: int, settings: dict[str, Any]) -> Snapshot:
    miner = Miner(window="all", **settings)
    count_files(miner, paths, encoding)
    snapshot, _ = miner.moment().publish("", 1, top, Stories())
    # Named after its contents, so that equal input gives equal output and no name has two contents.
    return msgspec.structs.replace(snapshot, stream=digest(snapshot.to_json()))


def count_files(
    miner: Miner, paths: Sequence[str], encoding: str | None, keep: Callable[[Batch], None] | None = None
) -> None:
    books = Bookkeeper(Tally())
    with progress_bar() as progress:
        for done, path in enumerate(paths):
            for batch, share in _read_file(path, encoding, miner.settings):
                miner.ingest(batch)
                books.enter(batch)
                progress((done + share) / len(paths))
                if keep:
                    keep(batch[batch.faults == Fault.NONE])
    if books.tally.rejects and not books.tally.documents:
        raise InputError(f"every record was set aside ({books.summary()}); see the warnings above")
    if books.tally.rejects:
        log.warning("set aside: %s", books.summary())


def _read_file(path: str, encoding: str | None, settings: Settings) -> Iterator[tuple[Batch, float]]:
    """Each batch comes with the share that has been read, or 0 if the size is unknown."""
    file, name = open_input(path)
    with file:
        size = os.fstat(file.fileno()).st_size if file.seekable() else 0
        fields = Fields(settings.text_field, None, settings.author_field, dated=False)
        for batch in Reader(file, name, Lane(name), fields, encoding):
            yield batch, file.tell() / size if size else 0
