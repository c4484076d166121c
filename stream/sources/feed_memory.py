"""Which items of a feed have been counted. Publishers reuse ids, change them, and edit their items."""

import hashlib
from collections import Counter
from typing import Any

import msgspec

_OLD_KEYS = 3000


class FeedMemory(msgspec.Struct):
    etag: str = ""
    modified: str = ""
    seen: dict[int, int] = {}
    """For each key, the number of the item that brought it. Those last seen in the feed come last."""

    @classmethod
    def restore(cls, stored: bytes, counted: int) -> "FeedMemory":
        """As it was once `counted` items had been counted. A checkpoint may fall inside a poll."""
        memory = msgspec.msgpack.decode(stored, type=cls) if stored else cls()
        seen = {key: number for key, number in memory.seen.items() if number <= counted}
        return memory if len(seen) == len(memory.seen) else cls(seen=seen)

    def validators(self) -> tuple[str, str]:
        return self.etag, self.modified

    def take_new(self, items: list[dict[str, Any]], counted: int) -> list[dict[str, Any]]:
        """The items that are new, which get the numbers after `counted`."""
        keys = list(map(_keys, items))
        uses = Counter(key for own in {tuple(each) for each in keys} for key in own)
        new = []
        for item, (content, *labels) in zip(items, keys, strict=True):
            telling = [content, *(key for key in labels if uses[key] == 1)]
            numbers = [self.seen.pop(key) for key in telling if key in self.seen]
            if not numbers:
                new.append(item)
            self.seen |= dict.fromkeys(telling, min(numbers, default=counted + len(new)))
        self.seen = dict(list(self.seen.items())[-len(uses) - _OLD_KEYS :])
        return new


def _keys(item: dict[str, Any]) -> list[int]:
    """Its text; and, since an edit keeps the title or the date, each of those with its address."""
    address = item["url"] or item["id"]
    labels = [(address, item["title"]), (address, item["id"] or "none", item["time"])]
    parts = [(item["title"], item["text"]), *(label for label in labels if all(label))]
    return [int.from_bytes(hashlib.blake2b(ascii(each).encode(), digest_size=7).digest()) for each in parts]
