"""The commands `keyphrases`, `new-words` and `evaluate --gold`."""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from datetime import tzinfo
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec

from phrasetide.cli.console import masking_messages, printable
from phrasetide.cli.mine import read_files
from phrasetide.cli.show import write, write_csv, write_table
from phrasetide.engine.engine import Engine
from phrasetide.keyphrases.documents import documents_of, fields_for
from phrasetide.keyphrases.evaluation import Result, evaluate
from phrasetide.keyphrases.finder import KeyphraseFinder
from phrasetide.keyphrases.new_words import NewWord
from phrasetide.keyphrases.selection import Keyphrase, keyphrase_line
from phrasetide.keyphrases.sightings import parse_since
from phrasetide.keyphrases.texts import Document
from phrasetide.service.stored.loading import load_as_published
from phrasetide.settings import Settings
from phrasetide.sources.documents import Fault, Fields
from phrasetide.sources.protocol import Batch
from phrasetide.sources.times.dates import Dates
from phrasetide.support.errors import InputError

log = logging.getLogger(__name__)


class KeyphraseOptions:
    """A keyphrase command's options. Some say how to read documents, and the rest go to its `KeyphraseFinder`."""

    def __init__(
        self,
        encoding: str | None,
        text_field: str | None,
        domain_field: str | None = None,
        time_field: str | None = None,
        time_zone: Sequence[str] = (),
        date_order: str | None = None,
        author_field: str | None = None,
        train: Sequence[str] = (),
        **options: Any,
    ) -> None:
        self._settings, self._time_field = Settings(time_zone=time_zone, date_order=date_order), time_field
        self._encoding, self._text_field, self._domain_field = encoding, text_field, domain_field
        self._train, self._options = train, options

    def new_finder(self, engine: Engine | None = None) -> KeyphraseFinder:
        """Make the finder, trained on any `--train` files. With `engine`, it takes its statistics from that window."""
        labelled = (
            KeyphraseOptions(self._encoding, self._text_field).read(self._train) if self._train else None
        )
        return KeyphraseFinder(engine=engine, train=labelled, **self._options)

    def dates(self, zone: tzinfo | None = None) -> Dates:
        """Make a reader of times, by default in the zone that holds for all inputs."""
        return Dates(zone or self._settings.zones.default, order=self._settings.date_order)

    def read(
        self, paths: Sequence[str], ids: deque[str] | None = None, *, dated: bool = False
    ) -> Iterator[Document]:
        """Read files as documents, with their times if `dated`, and add the id of each to `ids`.

        A record that is rejected is a document with no text, so that every record has its line.
        """
        field, has_domains = self._domain_field, False
        for batch in self._batches(paths, dated):
            if batch := batch[batch.faults != Fault.NO_RECORD]:
                if ids is not None:
                    ids += batch.ids_or_places()
                documents = documents_of(batch, None if field else batch.positions[0].name)
                has_domains = has_domains or any(document.domain for document in documents)
                yield from documents
        if field and not has_domains:
            raise InputError(f"no document has the field {field!r}; correct --domain-field")

    def _batches(self, paths: Sequence[str], dated: bool) -> Iterator[Batch]:
        def new_fields(zone: tzinfo) -> Fields:
            dates = self.dates(zone) if dated else None
            return fields_for(self._text_field, self._domain_field, dates, self._time_field)

        for zone, some in groupby(paths, self._settings.zones.of):
            yield from read_files(list(some), self._encoding, partial(new_fields, zone))


def print_keyphrases(
    paths: Sequence[str],
    format: str,
    top: int | None,
    cut: str | None,
    least: int,
    state: str | None,
    **options: Any,
) -> None:
    given, ids = KeyphraseOptions(**options), deque[str]()
    finder = given.new_finder(load_as_published(Path(state)).engine if state else None)
    batches = finder.batches(given.read(paths, ids), finder.cut(top, cut, least), learn=True)
    if format == "csv":
        write_csv(["id", "rank", "phrase", "score", "field", "start", "end"], [])
    for lists in batches:
        rows = list(zip(finder.blocklist().masked([ids.popleft() for _ in lists]), lists, strict=True))
        if format == "json":
            write(b"".join(keyphrase_line(*row) + b"\n" for row in rows).decode())
        elif format == "csv":
            write_csv(None, [(id_, *_cells(*entry)) for id_, found in rows for entry in enumerate(found, 1)])
        else:
            lines = (f"{id_}  {'; '.join(each.phrase for each in found)}".rstrip() for id_, found in rows)
            write("".join(printable(line) + "\n" for line in lines))


def _cells(rank: int, keyphrase: Keyphrase) -> tuple[object, ...]:
    field = "text" if keyphrase.offsets else "title"
    return rank, keyphrase.phrase, keyphrase.score, field, *(keyphrase.offsets or keyphrase.title_offsets)[0]


def print_new_words(paths: Sequence[str], format: str, top: int, since: str | None, **options: Any) -> None:
    given = KeyphraseOptions(**options)
    finder, start = given.new_finder(), parse_since(since, given.dates())
    with masking_messages(finder.blocklist().masked):  # a warning may quote a bad time
        words = finder.new_words(given.read(paths, dated=True), top, start)
    if not words:
        log.info(
            "no new word was found; one must be Chinese, and occur in two documents%s",
            ", none of them before --since" if since else "",
        )
    if format == "jieba":
        write("".join(f"{word} n\n" for word in dict.fromkeys(each.word for each in words)))
    else:
        _show("words", NewWord, words, format)


def print_evaluation(paths: Sequence[str], format: str, **options: Any) -> None:
    given = KeyphraseOptions(**options)
    _show("results", Result, evaluate(given.new_finder(), given.read(paths)), format)


def _show(name: str, kind: type[msgspec.Struct], rows: Sequence[msgspec.Struct], form: str) -> None:
    if form == "json":
        write(msgspec.json.encode({name: rows}).decode() + "\n")
    else:
        (write_csv if form == "csv" else write_table)(
            kind.__struct_fields__, map(msgspec.structs.astuple, rows)
        )
