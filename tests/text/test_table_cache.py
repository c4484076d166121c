"""A cached table is built again when anything that it was built from changes."""

import marshal
import re
import sys
import unicodedata
from importlib import metadata, resources
from typing import NamedTuple

import pytest
from support import ROOT

from phrasetide.text import table_cache as cache
from phrasetide.text.languages.chinese import Segmenter

TEXT = ROOT / "stream/text"


class Edition(NamedTuple):
    number: int


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path)
    yield tmp_path
    cache._inputs_digest.cache_clear()


@pytest.fixture
def start(folder):
    """Loads a table as a new process would, and says which build it got."""
    builds = []

    def edition():
        builds.append(Edition(len(builds) + 1))
        return builds[-1]

    def load():
        cache._inputs_digest.cache_clear()
        return cache.cached_table(Edition)(edition)().number

    return load


@pytest.fixture
def upgrade(tmp_path, monkeypatch):
    def install(package):
        record = tmp_path / f"site/{package}-999.dist-info/METADATA"
        record.parent.mkdir(parents=True)
        record.write_text(f"Name: {package}\nVersion: 999\n")
        monkeypatch.syspath_prepend(tmp_path / "site")
        cache._inputs_digest.cache_clear()

    return install


@pytest.mark.parametrize("package", "jieba opencc pyspellchecker rjieba stopwordsiso textblob".split())
def test_an_upgraded_word_list_builds_the_table_again(package, start, upgrade):
    assert [start(), start()] == [1, 1]
    upgrade(package)
    assert [start(), start()] == [2, 2]


def test_an_unrelated_upgrade_keeps_the_table(start, upgrade):
    assert start() == 1
    upgrade("rich")
    assert start() == 1


def test_another_unicode_version_builds_the_table_again(start, monkeypatch):
    assert start() == 1
    monkeypatch.setattr(unicodedata, "unidata_version", "99.0.0")
    assert start() == 2


def test_a_changed_word_list_of_our_own_builds_the_table_again(start, folder, monkeypatch):
    monkeypatch.setattr(resources, "files", lambda _: folder)
    (folder / "phrases.txt.gz").write_bytes(b"heat pump")
    assert [start(), start()] == [1, 1]
    (folder / "phrases.txt.gz").write_bytes(b"heat sink")
    assert start() == 2


def test_jieba_does_not_read_the_dictionary_that_an_older_version_cached(folder, upgrade):
    older = marshal.dumps(({"跨": 0, "跨海": 0, "跨海大": 9}, 9))
    cache.table_path("jieba", Segmenter.__module__).write_bytes(older)
    assert Segmenter("jieba")._cut("跨海大桥") == ["跨海大", "桥"]
    upgrade("jieba")
    assert Segmenter("jieba")._cut("跨海大桥")[-1].endswith("大桥")


def test_every_package_that_the_word_rules_use_is_in_the_key():
    # The optional segmenters go into no table.
    source = "".join(path.read_text("utf-8") for path in TEXT.rglob("*.py") if path.name != "libraries.py")
    used = re.findall(
        r'(?:^ *import |^ *from (?=[\w.]+ import )|(?:_lines|_path)\(")(\w+)', source, re.MULTILINE
    )
    owners = metadata.packages_distributions()
    outside = set(used) - sys.stdlib_module_names - {"phrasetide"}
    assert {"jieba", "textblob", "spellchecker"} <= outside
    assert {owners[module][0].lower() for module in outside} <= set(cache.SOURCE_PACKAGES)
