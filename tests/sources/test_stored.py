"""Stored positions get their own types: by their tags, or by their names in the formats that had no tags."""

import msgspec
import pytest

from phrasetide.sources.formats.mark import Mark
from phrasetide.sources.stored import POSITION_TYPES, decode_position

EVERY_FIELD = {
    "identity": "",
    "cursor": 9,
    "sorted_records": 5,
    "memory": "",
    "mark": {"offset": 100, "line": 8, "records": 7, "checksum": 1, "is_mid_line": True},
    "span": 60_000,
    "origin": ["L2E=", 3],
    "latest": 4,
}


def decoded(name, **fields):
    return decode_position(msgspec.json.encode(EVERY_FIELD | {"name": name} | fields))


@pytest.mark.parametrize(
    ("name", "identity", "unit"),
    [("/a", "file 4 1", "line"), ("standard input", "", "line"), ("kafka:news/0", "id 1 2", "offset"),
     ("kafka:news/1", "", "offset"), ("https://news.test#0a", "", "item")],
)  # fmt: skip
def test_each_kind_names_a_place_in_its_own_way(name, identity, unit):
    position = decoded(name, identity=identity)
    assert (position.identity, position.cursor, position.is_polled) == (identity, 9, unit == "item")
    assert position.describe(3) == f"{name}, {unit} 3"


@pytest.mark.parametrize("kind", POSITION_TYPES)
def test_a_position_keeps_its_type_whatever_its_name(kind):
    for name in ("kafka:a/0", "https://news.test", "/a"):
        assert type(decode_position(msgspec.json.encode(kind(name, "x")))) is kind


def test_a_file_keeps_all_of_its_fields():
    position = decoded("/link", identity="file 4 1")
    assert (position.sorted_records, position.span, position.latest) == (5, 60_000, 4)
    assert (position.mark, position.origin) == (Mark(100, 8, 7, 1, True), (b"/a", 3))


@pytest.mark.parametrize("damage", [{"cursor": -1}, {"span": -1}, {"mark": 7}, {"kind": "tape"}])
def test_a_damaged_position_is_refused(damage):
    with pytest.raises(ValueError):
        decoded("/a", identity="file 4 1", **damage)
