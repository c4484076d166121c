"""`mine`: count whole files, whatever their times and order."""

import logging
import os
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from phrasetide.cli.console import progress_bar
from phrasetide.ledger import Bookkeeper, Tally, digest
from phrasetide.miner import Miner
from phrasetide.snapshot import Snapshot
from phrasetide.sources.base import Lane
from phrasetide.sources.documents import Fault, Fields
from phrasetide.sources.pipe import open_input
from phrasetide.sources.reader import Reader
from phrasetide.state.errors import InputError

log = logging.getLogger(__name__)


def mine_files(paths: Sequence[str], encoding: str | None, top: int, settings: dict[str, Any]) -> Snapshot:
    miner = Miner(window="all", **settings)
    count_files(miner, paths, encoding)
    snapshot = miner.moment().snapshot("", 1, top)
    # Named after its contents, so that equal input gives equal output and no name has two contents.
    return msgspec.structs.replace(snapshot, stream=digest(snapshot.to_json()))


def count_files(miner: Miner, paths: Sequence[str], encoding: str | None) -> None:
    books = Bookkeeper(Tally())
    with progress_bar() as progress:
        for done, path in enumerate(paths):
            for share in _count_file(path, encoding, miner, books):
                progress((done + share) / len(paths))
    if books.tally.rejects and not books.tally.documents:
        raise InputError(f"every record was set aside ({books.summary()}); see the warnings above")
    if books.tally.rejects:
        log.warning("set aside: %s", books.summary())


def _count_file(path: str, encoding: str | None, miner: Miner, books: Bookkeeper) -> Iterator[float]:
    """Yields the share that has been read, where the size is known."""
    file, name = open_input(path)
    with file:
        size = os.fstat(file.fileno()).st_size if file.seekable() else 0
        for batch in Reader(
            file, name, Lane(name), Fields(miner.settings.text_field, None, dated=False), encoding
        ):
            good = batch.faults == Fault.NONE
            miner.ingest(batch.texts[good].tolist(), batch.times[good])
            books.enter(batch)
            if size:
                yield file.tell() / size
