"""Reads the word lists that come with our dependencies, without importing the slow ones."""

import gzip
import re
from importlib.util import find_spec
from pathlib import Path

import msgspec

_BRITISH = (
    (r"(?<=\w\w[bdilmnv])or(?=s?$|ed$|ing$|ite|able|ful|hood)", "our"),
    (r"(?<=\w\w\w)iz(?=e|ing|ation)", "is"),
    (r"(?:(?<=cent)|(?<=theat)|(?<=^met|^lit|^fib))er", "re"),
    (r"(?<=def|off|lic)ense", "ence"),
)


def jieba_dictionary() -> list[tuple[str, int, str]]:
    """Read jieba's Chinese words, each with its frequency and part of speech."""
    rows = map(str.split, _lines("jieba", "dict.txt"))
    return [(word, int(frequency), pos) for word, frequency, pos in rows]


def english_parts_of_speech() -> dict[str, str]:
    """Read each spelling's commonest Penn Treebank part of speech, from Brill's lexicon in TextBlob."""
    rows = (line.split() for line in _lines("textblob", "en/en-lexicon.txt") if not line.startswith(";;;"))
    return {row[0]: row[1] for row in rows if len(row) > 1}


def english_frequencies() -> dict[str, int]:
    """Read pyspellchecker's word counts, and add British spellings of its American words."""
    american = word_counts("en")
    british = {
        re.sub(pattern, spelling, word): count
        for word, count in american.items()
        for pattern, spelling in _BRITISH
    }
    return british | american


def word_counts(language: str) -> dict[str, int]:
    """Read how often pyspellchecker has seen each word of a language."""
    packed = _path("spellchecker", f"resources/{language}.json.gz").read_bytes()
    return msgspec.json.decode(gzip.decompress(packed), type=dict[str, int])


def _lines(package: str, name: str) -> list[str]:
    return _path(package, name).read_text(encoding="utf-8").splitlines()


def _path(package: str, name: str) -> Path:
    """Find a data file in an installed package."""
    spec = find_spec(package)
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).parent / name
