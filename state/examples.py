"""The newest documents as they were written, for `explain`. Bounded, and gone with the window."""

from collections import deque
from collections.abc import Iterable, Iterator

from phrasetide.state.changes import Shelf

MOST_DOCUMENTS = 20_000
MOST_CHARACTERS = 4_000_000


class Examples:
    """Whole shelves come and go, so that no work is done for each document until it is saved or shown."""

    def __init__(self, stored: Iterable[Shelf] = ()) -> None:
        self._shelves: deque[tuple[Shelf, int]] = deque()
        self._documents = self._characters = self._next = 0
        for shelf in stored:
            self._next = shelf.number
            self.add(shelf, sum(map(len, shelf.texts)))
        self._saved_before = self._next

    def __iter__(self) -> Iterator[Shelf]:
        return (shelf for shelf, _ in self._shelves)

    def add(self, shelf: Shelf, characters: int) -> None:
        self._shelves.append((shelf._replace(number=self._next), characters))
        self._next += 1
        self._documents += len(shelf.texts)
        self._characters += characters
        while len(self._shelves) > 1 and (
            self._documents > MOST_DOCUMENTS or self._characters > MOST_CHARACTERS
        ):
            self._drop(*self._shelves.popleft())

    def expire(self, buckets: range) -> None:
        for entry in self._shelves:
            if entry[0].bucket in buckets:
                self._drop(*entry)
        self._shelves = deque(entry for entry in self._shelves if entry[0].bucket not in buckets)

    def take_unsaved(self) -> tuple[list[Shelf], int]:
        """The new shelves, and the number of the oldest that is still kept."""
        unsaved = [shelf for shelf in self if shelf.number >= self._saved_before]
        self._saved_before = self._next
        return unsaved, self._shelves[0][0].number if self._shelves else self._next

    def _drop(self, shelf: Shelf, characters: int) -> None:
        self._documents -= len(shelf.texts)
        self._characters -= characters
