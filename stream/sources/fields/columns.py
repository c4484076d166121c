"""Take fields out of many records at once."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any

from phrasetide.sources.fields.names import Names, field_key
from phrasetide.sources.fields.values import without_missing

SCALARS = {str, int, float, bool, type(None)}

Row = Mapping[Any, Any]
Cleaner = Callable[[object, list[Any]], list[Any]]
"""A function that is given a key and its column, and gives the column as its role needs it."""


class Columns:
    """Some records, read a field at a time."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self.keys: set[Any] = set().union(*rows)
        self._string_keys: set[Any] = set()
        """The keys under which `first` has met only strings."""

    def has_objects(self) -> bool:
        """Whether any field may hold further fields."""
        if self.keys <= self._string_keys:
            return False
        return not set(map(type, chain.from_iterable(row.values() for row in self.rows))) <= SCALARS

    def first(self, names: Names, clean: Cleaner | None = None, used: list[str] | None = None) -> list[Any]:
        """Take from each row the first of these fields that is filled in. The result is empty if no row has any.

        The paths of the fields that gave a value are added to `used`.
        """
        merged: list[Any] = []
        for key, rest in names.among(self.keys):
            column = [row.get(key) for row in self.rows]
            if rest:
                column = [dig(value, rest) for value in column]
            elif key == "_source":  # Elasticsearch keeps the whole record there
                continue
            if not rest and set(map(type, column)) == {str}:
                self._string_keys.add(key)
            else:
                column = without_missing(column)
            column = clean(key, column) if clean else column
            before = merged
            if before:
                pairs = zip(before, column, strict=True)
                column = [old if new is None or old not in (None, "") else new for old, new in pairs]
            merged = column
            if used is not None and merged != before and any(merged):
                used.append(".".join([str(key), *rest]))
            if all(merged):
                break
        return merged


def dig(value: Any, path: Sequence[str]) -> Any:
    """Follow a path of keys and indexes into a value. Gives None where it leads nowhere."""
    for step in path:
        if isinstance(value, Mapping):
            value = value.get(
                step if step in value else next((k for k in value if field_key(k) == field_key(step)), None)
            )
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return None
    return value
