"""Name the source of each document: the outlet that has published it."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import Any

_MAX_CHARACTERS = 200
_URL = re.compile(r"\s*+[A-Za-z][\w+.:-]{0,40}://([^/]*)", re.ASCII)


def sources_of(given: Sequence[Any], urls: Sequence[Any]) -> list[str | None]:
    """Take each record's own `source`, or else its URL's host. Either column may be empty.

    >>> sources_of([{"id": None, "name": "BBC News"}, None, None], [None, "https://www.example.org/a", "/b"])
    ['BBC News', 'example.org', None]
    """
    try:
        names = {each: _name(each) for each in set(given)}
        sources = list(map(names.__getitem__, given))
    except TypeError:  # some are objects
        sources = list(map(_name, given))
    if not urls or (sources and all(sources)):
        return sources
    return [source or _host(url) for source, url in zip_longest(sources, urls)]


def _name(source: object) -> str | None:
    if isinstance(source, Mapping):
        source = source.get("name") or source.get("title")
    if type(source) is int:
        return str(source)
    # Twitter's is a link to the app that was used for posting.
    if not isinstance(source, str) or source.startswith("<a "):
        return None
    return _host(source) if _URL.match(source) else " ".join(source[:_MAX_CHARACTERS].split()) or None


def _host(url: object) -> str | None:
    return _bare(found[1]) if isinstance(url, str) and (found := _URL.match(url)) else None


@lru_cache(maxsize=4096)
def _bare(authority: str) -> str | None:
    """Take the host out of what follows a URL's "//"."""
    host = authority.partition("?")[0].partition("#")[0].rpartition("@")[2].strip().lower()
    name, colon, port = host.rpartition(":")
    if colon and not host.endswith("]"):
        host = name if port.isdecimal() or not port else ""  # else it is a password, cut at a "/" of its own
    return host.removeprefix("www.") or None
