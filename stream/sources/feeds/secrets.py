"""Keep the keys in a feed's address out of what the feed itself says, which is stored and shown."""

import hashlib
import re
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

_HIDDEN = "…"
_MAX_TITLE_CHARACTERS = 80
_SECRET_PARAMETER = re.compile(r"(?:key|token|secret|auth|pass|password|sig|signature)$", re.IGNORECASE)
_PIECE = re.compile(r"[A-Za-z0-9_-]{6,}")
_DIGIT_EDGE = re.compile(r"(?<=[A-Za-z])\d|(?<=\d)[A-Za-z]")
_END_OF_URL = r"(?![\w/?&%=-]|\.\w)"
_CASE_EDGE = re.compile(r"(?<=[a-z])[A-Z]")


class Secrets:
    """Hides the secret parts of the address that was given, and of others, such as the one that it led to."""

    def __init__(self, given: str, *others: str) -> None:
        urls = {given, *others}
        self._given_path = set(_segments(given))
        self._addresses = _any_of({each for url in urls for each in _spellings(url)}, _END_OF_URL)
        keys = {key for url in urls for key in _keys(url)}
        self._keys = _any_of(keys)
        # A title can spare a word more easily than an article can.
        numbered = {piece for url in urls for piece in _pieces(url) if re.search(r"\d", piece)}
        self._in_titles = _any_of(keys | numbered)

    def are_in(self, text: str) -> bool:
        """Whether the text holds any of the keys."""
        return bool(self._keys.search(unquote(text)))

    def title(self, title: str) -> str:
        """Make a feed's title one short line with no address in it."""
        title = re.sub(r"https?://\S*", _HIDDEN, self._in_titles.sub(_HIDDEN, self.hide(title)))
        title = " ".join("".join(char if char.isprintable() else " " for char in title[:1000]).split())
        return title[:_MAX_TITLE_CHARACTERS] if title.strip(_HIDDEN) else ""

    def source(self, item: dict[str, Any], feed_title: str) -> str:
        """Name an item's source: the one that it gives, or else its feed, whose title is already made safe."""
        return (item.get("source") and self.title(item["source"])) or feed_title

    def item(self, item: dict[str, Any], feed_title: str = "") -> dict[str, Any]:
        """Return the item with its source, and with no secret in its texts, its id or its link."""
        texts = {
            key: self.hide(item[key]) for key in ("title", "text", "author") if isinstance(item[key], str)
        }
        id_ = item["id"]
        if id_ is not None and self.hide(unquote(str(id_))) != unquote(str(id_)):
            id_ = hashlib.sha256(ascii(id_).encode()).hexdigest()[:16]
        url = item["url"] and self._link(item["url"], item["href"])
        return item | texts | {"id": id_, "url": url, "source": self.source(item, feed_title)}

    def hide(self, text: str) -> str:
        return self._keys.sub(_HIDDEN, self._addresses.sub(_HIDDEN, text))

    def _link(self, url: str, href: str) -> str | None:
        """Return the link without the parameters that hold a key, or None if there may be one elsewhere in it."""
        parts, written = urlsplit(url), urlsplit(href)
        # A key need not look like one, so a relative link may take nothing from the given path or a query.
        inherited = set(_segments(url)) - set(_segments(href))
        if inherited & self._given_path or parts.query != written.query:
            return None
        kept = [pair for pair in parts.query.split("&") if not self.are_in(pair)]
        if self.are_in(parts.query):
            url = parts._replace(query="&".join(kept)).geturl()
        return url if self.hide(unquote(url)) == unquote(url) else None


def without_credentials(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def _spellings(url: str) -> set[str]:
    """List the ways in which a feed may quote its own address, unless that is only a host."""
    parts = urlsplit(without_credentials(url))._replace(fragment="")
    return {parts.geturl(), unquote(parts.geturl())} if parts.query or parts.path.strip("/") else set()


def _segments(url: str) -> list[str]:
    return [unquote(segment) for segment in urlsplit(url).path.split("/") if segment]


def _pieces(url: str) -> set[str]:
    parts = urlsplit(url)
    return set(_PIECE.findall(unquote(f"{parts.username or ''} {parts.path} {parts.query}")))


def _keys(url: str) -> set[str]:
    """Pick the parts of an address that are probably keys, by their names or their looks."""
    parts = urlsplit(url)
    named = [value for name, value in parse_qsl(parts.query) if _SECRET_PARAMETER.search(name)]
    named.append(unquote(parts.password or parts.username or ""))
    # One that is a plain word, such as "public", would be struck out of every article.
    distinct = {value for value in named if len(value) >= 6 and not re.fullmatch(r"[a-z]{,11}", value)}
    return distinct | set(filter(_looks_random, _pieces(url)))


def _looks_random(piece: str) -> bool:
    """Whether it is more like "9f8e7d6c" than like "formula1" or "MachineLearning"."""
    digits, cases = len(_DIGIT_EDGE.findall(piece)), len(_CASE_EDGE.findall(piece))
    if len(piece) >= 16 and (piece.isdecimal() or 5 * (digits + cases) >= len(piece)):
        return True
    return len(piece) >= 8 and digits >= 3


def _any_of(words: set[str], ending: str = "") -> re.Pattern[str]:
    choices = "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"
    return re.compile(f"(?:{choices}){ending}")
