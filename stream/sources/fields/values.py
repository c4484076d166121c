"""Read the values of fields as text, and tell by their looks whether they are prose or times."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from numbers import Real
from typing import Any

import numpy as np

_NEVER_MISSING = {str, int, list, dict, datetime, type(None)}
_TEXT_KEYS = ("rendered", "raw", "main", "value", "$t", "#text", "_")
"""The keys under which WordPress, Blogger and converted XML keep the text of a field that is an object."""
_NAME_KEYS = ("handle", "acct", "username", "screen_name", "login", "name", "displayName", "id")
_REMOVED = re.compile(r"\[ ?(?:removed|deleted)(?: by \w+)? ?\]", re.IGNORECASE)
_MAX_REMOVED_CHARACTERS = 30
_MAX_TOKEN_CHARACTERS = 12
_SPACE_BESIDE_CHINESE = re.compile("(?<=[\u3400-\u9fff]) (?=[\u3400-\u9fff])")
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")
_TAG = re.compile(r"<[^<>]*>")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\b"
_DAY = re.compile(
    rf"(?<![\d.])(?:(?:19|20)\d\d ?[-/.年] ?\d\d? ?[-/.月] ?\d|\d\d?[-/.]\d\d?[-/.](?:19|20)\d\d|\d\d?/\d\d?/\d\d\b)"
    rf"|{_MONTH}\.? \d.*\b(?:19|20)\d\d\b|\d[ /-]{_MONTH}\.?,?[ /-](?:19|20)\d\d\b",
    re.IGNORECASE,
)
_TIME_PIECES = re.compile(
    rf"(?:[\d\s\-/.,:+()年月日时分秒上下午]|(?i:{_MONTH}|(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{{0,6}}\b"
    r"|[ap]m|at|st|nd|rd|th)|[A-Z]{1,5}+)++"
)
_EPOCH = re.compile(r"(?:1\d|20)\d{8}(?:\d{3}){0,3}(?:\.\d*)?")
"""Seconds, or thousandths of those, from 2001 to 2036."""


def is_missing(value: object) -> bool:
    """Whether a value stands for none, as NaN, NaT and pandas's NA do."""
    if isinstance(value, float | np.floating | np.datetime64):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def without_missing(column: list[Any]) -> list[Any]:
    if set(map(type, column)) <= _NEVER_MISSING:
        return column
    return [
        None if is_missing(value) else value.tolist() if type(value) is np.ndarray else value
        for value in column
    ]


def without_removed(texts: list[str]) -> list[str]:
    """Empty the texts that only say that they were taken down, as Reddit's `[removed]` does."""
    return [
        ""
        if "[" in text and len(text) < _MAX_REMOVED_CHARACTERS and _REMOVED.fullmatch(text.strip())
        else text
        for text in texts
    ]


def text_of(tokens: Iterable[str]) -> str:
    """Join a list of tokens into the text that they spell.

    >>> text_of(["a", "heat", "pump"]), text_of(["固态", "电池"])
    ('a heat pump', '固态电池')
    """
    text = " ".join(tokens)
    return text if text.isascii() else _SPACE_BESIDE_CHINESE.sub("", text)


def as_text(value: Any) -> Any:
    """Give the text that a list or an object spells. Any other value stays as it is.

    >>> as_text(["The ", {"type": "bold", "text": "heat"}, " pump"]), as_text({"rendered": "A title"})
    ('The heat pump', 'A title')
    """
    if isinstance(value, Mapping):
        return next((value[key] for key in _TEXT_KEYS if isinstance(value.get(key), str)), value)
    if isinstance(value, list | tuple | np.ndarray):
        pieces = [
            each.get("text", each.get("value")) if isinstance(each, Mapping) else each for each in value
        ]
        texts = [piece for piece in pieces if isinstance(piece, str)]
        objects = sum(isinstance(each, Mapping) for each in value)
        # An object with no text is a picture or the like.
        if len(texts) == len(pieces) or (texts and objects):
            return _joined(texts, objects, len(pieces))
    return value


def _joined(texts: Sequence[str], objects: int, pieces: int) -> str:
    """Join the styled runs of a rich text, or its paragraphs, or its tokens."""
    has_own_spaces = any(text[:1] == " " or text[-1:] == " " for text in texts)
    if objects and (objects < pieces or has_own_spaces):
        return "".join(texts)
    are_paragraphs = objects or sum(map(len, texts)) > _MAX_TOKEN_CHARACTERS * len(texts)
    return "\n\n".join(texts) if are_paragraphs and not has_own_spaces else text_of(texts)


def as_name(value: Any) -> Any:
    """Give the name of an author who is described by an object."""
    if isinstance(value, Mapping):
        return next((value[key] for key in _NAME_KEYS if value.get(key)), value)
    return value


def has_letters(value: object) -> bool:
    return isinstance(value, str) and any(map(str.isalpha, value))


def is_prose(value: object, min_words: int = 4) -> bool:
    """Whether it reads as a sentence or a headline, and not as a name, an address, a date or code.

    >>> is_prose("the heat pump broke"), is_prose("Mary Jane Watson Parker"), is_prose("固态电池即将量产")
    (True, False, True)
    """
    if (
        not isinstance(value, str)
        or len(value) < 2 * min_words - 1
        or value.startswith(("{", "[{", "['", '["'))
    ):
        return False
    head = _TAG.sub(" ", value[:1000])[:200]
    if head.isascii() or len(_UNSPACED.findall(head)) < 2 * min_words - 1:
        tokens = head.split()
        words = [token for token in tokens if token[0].isalpha() and "/" not in token]
        needed = min_words + 2 * all(word[0].isupper() for word in words)
        if len(words) < max(needed, len(tokens) / 2):
            return False
    return not is_time(value)


def is_epoch(time: object) -> bool:
    """Whether a value that `is_time` is a bare number."""
    return bool(_EPOCH.fullmatch(time)) if isinstance(time, str) else isinstance(time, Real)


def is_time(value: object) -> bool:
    """Whether it looks like a date with its year, or like an epoch time of our age.

    >>> is_time("Mon, 2 Mar 2026 09:05 GMT"), is_time(1772409600), is_time("1.2.3"), is_time("2026-03-02 it rained")
    (True, True, False, False)
    """
    if isinstance(value, str):
        if not 6 <= len(value) <= 60:
            return False
        return bool(_EPOCH.fullmatch(value) or (_TIME_PIECES.fullmatch(value) and _DAY.search(value)))
    if isinstance(value, Real):
        return not value < 1e9 and value < 1e19 and bool(_EPOCH.fullmatch(f"{float(value):.0f}"))
    if isinstance(value, date | np.datetime64):
        return not is_missing(value)
    return isinstance(value, Mapping) and "$date" in value
