"""What is stored of one feed: its title, its validators, and the articles that have been counted."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, ClassVar, Self
from urllib.parse import urlsplit

import msgspec
import numpy as np

from phrasetide.sources.feeds.identity import (
    DIGEST_BYTES,
    Matcher,
    Version,
    digest,
    is_edit,
    is_home_page,
    wording,
)
from phrasetide.sources.protocol import Position
from phrasetide.support.arrays import Longs

_OLD_ARTICLES = 1000
_OLD_VERSIONS = 200
_FIELDS = len(Version._fields)

FindElsewhere = Callable[[Version, bool, Collection[int]], int | None]
"""A function that finds an item's article in the other feeds.

It takes the item, whether the item's link is its own, and the articles that it cannot be.
"""


class FeedMemory(msgspec.Struct, omit_defaults=True):
    """What is remembered of a feed between polls. It is saved with the feed's position."""

    etag: str = ""
    modified: str = ""
    seen: dict[int, int] = {}
    """What version 0.2.0 remembered: for each key, the number of the item that brought it."""
    title: str = ""
    versions: bytes = b""
    """The items that have been seen, as packed rows of `Version`. Those last seen in the feed come last."""
    numbers: dict[int, int] = {}
    """For each article that was new in the last poll, the cursor from which on it has been counted."""
    borrowed: list[int] = []
    """Articles that were left to another feed, whose counting of them is not known to be in a checkpoint."""
    renumbers: bool = False
    """Whether the feed gives its articles other guids from poll to poll."""
    wordings: dict[int, frozenset[int]] = {}
    """The wordings of the last articles of a feed that lists one item, with no guid. Only they tell an edit there."""

    def __post_init__(self) -> None:
        if len(self.versions) % (_FIELDS * DIGEST_BYTES):
            raise ValueError("a feed's memory is cut short")

    @classmethod
    def restore(cls, stored: bytes, counted: int) -> "FeedMemory":
        """Decode a memory as it was once `counted` items had been counted. A checkpoint may fall inside a poll."""
        memory = msgspec.msgpack.decode(stored, type=cls) if stored else cls()
        memory.forget([article for article, number in memory.numbers.items() if number > counted])
        memory.seen = {key: number for key, number in memory.seen.items() if number <= counted}
        if not memory.versions:  # also a memory of version 0.2.0, which needs one whole poll to be converted
            memory.etag = memory.modified = ""
        return memory

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)

    def validators(self) -> tuple[str, str]:
        return self.etag, self.modified

    def table(self) -> Longs:
        """Unpack `versions`, with a row for each version and a column for each of its fields."""
        packed = np.frombuffer(self.versions, np.uint8).reshape(-1, _FIELDS, DIGEST_BYTES)
        padded = np.zeros((len(packed), _FIELDS, 8), np.uint8)
        padded[..., :DIGEST_BYTES] = packed
        return padded.view("<i8")[..., 0]

    def forget(self, articles: Sequence[int]) -> None:
        """Make articles new again. The validators go too, or the server would not send them."""
        if articles:
            table = self.table()
            self.versions = _packed(table[~np.isin(table[:, -1], articles)])
            self.numbers = {key: self.numbers[key] for key in self.numbers.keys() - set(articles)}
            self.etag = self.modified = ""

    def take_new(
        self,
        items: list[dict[str, Any]],
        counted: int,
        elsewhere: FindElsewhere = lambda *_: None,
        were_counted: Callable[[list[dict[str, Any]]], Collection[int]] = lambda _: (),
    ) -> list[dict[str, Any]]:
        """Remember a poll's items, and return the new ones, which get the numbers after `counted`.

        `were_counted` takes the items that are unknown, and returns the indices of those that `seen` holds.
        """
        known, poll = list(map(Version._make, self.table().tolist())), list(map(Version.of, items))
        matcher = Matcher(known, poll, self.renumbers)
        unknown = [row for row, version in enumerate(poll) if self.seen and not matcher.find(version)]
        old = {unknown[index] for index in were_counted([items[row] for row in unknown])} if unknown else ()
        is_lone = len(poll) == 1 and not poll[0].guid
        held, new, self.numbers = {each.article for each in known}, [], {}
        for row, (item, version) in enumerate(zip(items, poll, strict=True)):
            article = matcher.find(version) or (digest(version.content) if row in old else None)
            if is_lone and known and not matcher.unchanged(version) and self._replaces(version, known[-1]):
                last = known[-1].article
                article = last if is_edit(self.wordings[last], wording(item["text"])) else None
            if not article and not version.is_empty:
                article = elsewhere(
                    version, matcher.owns_link(version) and not is_home_page(item["url"]), held
                )
            if not article:
                new.append(item)
                article = digest((version.content, counted + len(new)))
                self.numbers[article] = counted + len(new)
            poll[row] = version._replace(article=article)
            matcher.add(poll[row])
            held.add(article)
        if is_lone:  # the one before is needed again if a crash undoes this poll
            earlier = {
                key: self.wordings[key]
                for key in self.wordings.keys() & {each.article for each in known[-1:]}
            }
            self.wordings = earlier | {poll[0].article: wording(items[0]["text"])}
        self.versions, self.renumbers = _packed(np.array(_kept(known, poll), np.int64)), matcher.renumbers
        if len(held) > len(poll) + _OLD_ARTICLES:
            self.seen = {}
        return new

    def _replaces(self, item: Version, last: Version) -> bool:
        """Whether an item has taken the link and title of the last one, under a new date."""
        is_in_place = bool(item.link) and (item.link, item.title) == (last.link, last.title)
        return is_in_place and item.stamp != last.stamp and last.article in self.wordings


class FeedPosition(Position, eq=False, tag="feed"):
    """The number of a feed's items that have been counted, and the memory by which they are known again."""

    memory: bytes = b""
    """An encoded `FeedMemory`. A feed has no offsets, so it must remember its items instead."""

    is_polled: ClassVar[bool] = True

    def recall(self) -> FeedMemory:
        """Decode the memory as it was at the cursor."""
        return FeedMemory.restore(self.memory, self.cursor)

    def describe(self, place: int) -> str:
        title = self.recall().title
        return f"{title} ({self.name}), item {place}" if title else f"{self.name}, item {place}"

    def input_name(self) -> str:
        return urlsplit(self.name).hostname or ""

    def split_memory(self) -> tuple[Self, bytes]:
        return msgspec.structs.replace(self, memory=b""), self.memory

    def attach_memory(self, memory: bytes) -> None:
        FeedMemory.restore(memory, counted=0)  # raises if it is malformed
        self.memory = memory


def _kept(known: list[Version], poll: list[Version]) -> list[Version]:
    """Choose the versions to remember: all that are listed, and the newest of the rest.

    An item that is edited often pushes no other out.
    """
    listed = {each.content: each for each in poll}
    articles, earlier = {each.article for each in poll}, []
    room = {True: _OLD_VERSIONS, False: _OLD_ARTICLES}
    for version in reversed(known):
        is_superseded = version.article in articles
        if version.content not in listed and room[is_superseded]:
            room[is_superseded] -= 1
            articles.add(version.article)
            earlier.append(version)
    return [*reversed(earlier), *listed.values()]


def _packed(table: Longs) -> bytes:
    return table.astype("<i8").reshape(-1, 1).view(np.uint8)[:, :DIGEST_BYTES].tobytes()
