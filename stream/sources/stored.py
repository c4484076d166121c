"""Read what a state holds of its inputs. Only through this does the service learn which kinds there are."""

from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import urljoin

import msgspec

from phrasetide.sources.feeds.memory import FeedPosition
from phrasetide.sources.feeds.names import upgraded_name
from phrasetide.sources.feeds.secrets import Secrets
from phrasetide.sources.files.position import FilePosition, FolderPosition
from phrasetide.sources.formats.feed_items import absolute
from phrasetide.sources.kafka.identity import NAME_PREFIX, PartitionPosition
from phrasetide.sources.protocol import Position
from phrasetide.state.changes import ExampleChunk
from phrasetide.state.checkpoint.rows import MAX_EXAMPLE_CHARACTERS, label

POSITION_TYPES = (Position, FeedPosition, FilePosition, FolderPosition, PartitionPosition)
_BY_TAG = {kind.__struct_config__.tag: kind for kind in POSITION_TYPES}


class _Envelope(msgspec.Struct):
    """The fields of a stored position that tell its type."""

    name: str
    identity: str = ""
    kind: str = ""


def decode_position(data: bytes) -> Position:
    """Decode a position's JSON as the type that its tag names. Raises ValueError if it is malformed.

    >>> decode_position(b'{"kind": "kafka", "name": "kafka:news/0", "cursor": 5}').describe(4)
    'kafka:news/0, offset 4'
    """
    envelope = msgspec.json.decode(data, type=_Envelope)
    if not (kind := _BY_TAG.get(envelope.kind) if envelope.kind else _type_of_untagged(envelope)):
        raise ValueError("an input is of an unknown kind")
    position = msgspec.json.decode(data, type=kind)
    if not all(0 <= count < 1 << 63 for count in position.counts()):
        raise ValueError("a number is out of range")
    return position


def _type_of_untagged(position: _Envelope) -> type[Position]:
    """Tell the type of a position of format 1 or 2, which stored no tags."""
    if position.name.startswith(("http://", "https://")):
        return FeedPosition
    if position.name.startswith(NAME_PREFIX):
        return PartitionPosition
    return FilePosition if position.identity else Position  # a pipe and the demo have no identity


def upgraded_names(names: Iterable[str]) -> dict[str, str]:
    """Map the names that an earlier format gave to inputs to their present ones."""
    return {name: upgraded_name(name) for name in names}


def without_feed_keys(
    chunks: Iterable[ExampleChunk], renamed: Mapping[str, str], secret_urls: Iterable[str]
) -> Iterator[ExampleChunk]:
    """Remove from an earlier format's examples the keys that are in the feeds' old names or present URLs."""
    old_urls = [old.partition("?")[0] for old, new in renamed.items() if old != new]
    secrets = Secrets("", *old_urls, *secret_urls)
    folders = {folder for url in old_urls if (folder := urljoin(url, ".")).count("/") > 3}
    return filter(None, (_cleaned(chunk, secrets, folders) for chunk in chunks))


def _cleaned(chunk: ExampleChunk, secrets: Secrets, folders: set[str]) -> ExampleChunk | None:
    """Hide the keys in one chunk. Examples that were cut are dropped, since `--block` cannot judge their rest."""
    rows = [row for row, text in enumerate(chunk.texts) if len(text) != MAX_EXAMPLE_CHARACTERS]
    if not rows:
        return None
    items = []
    for row in rows:
        id_, url = chunk.ids[row], label(chunk.urls[row]) or ""
        # A bare guid was taken for a relative link, and so got the feed's folder.
        is_guid = url.removesuffix(str(id_)) in folders and url.endswith(str(id_))
        link = {"url": url if absolute(url, "") and not is_guid else None, "href": url}
        items.append(
            secrets.item({"title": None, "author": None, "text": chunk.texts[row], "id": id_} | link)
        )
    texts, ids, urls = ([item[key] for item in items] for key in ("text", "id", "url"))
    return chunk._replace(times=chunk.times[rows], texts=texts, ids=ids, urls=urls)
