"""Parse the items of an RSS, Atom or JSON Feed document, and the feeds that an OPML document lists."""

import html
import io
import json
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import urljoin, urlsplit

from phrasetide.sources.formats.feed_bounds import check_xml
from phrasetide.sources.formats.feed_encoding import as_utf8
from phrasetide.sources.formats.lines_and_json import is_crowded_json
from phrasetide.sources.times.dates import Dates
from phrasetide.sources.times.feed_times import FeedTimes
from phrasetide.support.errors import InputError
from phrasetide.support.limits import MAX_ITEMS, MAX_VALUES
from phrasetide.text.markup import PARAGRAPH, as_plain_text, join_paragraphs

SNIFFED = 2048
DATE_KEYS = ("published", "created", "updated")

_FEED = re.compile(
    rb"\W*(?:<!--.*?-->\s*)?<(?:\?xml|!DOCTYPE (?:rss|rdf|feed)|(?:\w+:)?(?:rss|feed|RDF)\b)", re.DOTALL
)
_JSON_FEED = re.compile(rb'\W*\{.*"version"\s*:\s*"https?:\\?/\\?/jsonfeed\.org', re.DOTALL)
_FLAW = re.compile(
    rb"<!\[CDATA\[.*?(?:\]\]>|\Z)|(&)(?!#?[\w.:-]{1,40};)"
    rb"|(</?)(?:\w{1,20}:)?(?i:category|keywords|subject|tags)(?=[\s/>])",
    re.DOTALL,
)
_OPML = re.compile(rb"\W*(?:<[?!][^>]*>\s*)*<opml\b", re.IGNORECASE)
_DIV = re.compile(rb"<!\[CDATA\[.*?(?:\]\]>|\Z)|(</?(?:xhtml:)?(?i:div)[\s/>])", re.DOTALL)
_ROOT = re.compile(rb"<!--.*?(?:-->|\Z)|<(\w[\w:.-]*+)[^<>]*?(/?)(?:>|(?=<)|\Z)", re.DOTALL)
_ITEM_END = re.compile(
    rb"<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)|(</(?:\w{1,20}:)?(?i:item|entry)\s*>)", re.DOTALL
)
_LINK = re.compile(r"https?://|/", re.IGNORECASE)
_LISTED = re.compile(
    rb"""<!--.*?(?:-->|\Z)|\bxmlUrl\s*+=\s*+(?:"([^"\n]*+)|'([^'\n]*+))""", re.DOTALL | re.IGNORECASE
)
_REFERENCE = re.compile(r"&(?:amp|lt|gt|quot|apos|#\w{1,8});")


class Listed(NamedTuple):
    """An entry of an OPML list."""

    address: str
    number: int
    line: int


class Feed(NamedTuple):
    """A parsed feed."""

    items: list[dict[str, Any]]
    """The items as records with our own field names, the oldest first.

    Each also has its `place` in the document, and its link and date as they are written, in `href` and `stamp`.
    """
    refresh_s: float
    """The time that the publisher asks readers to wait between polls."""
    title: str
    is_cut: bool = False
    """Whether the document breaks off before its end."""


def is_feed(head: bytes) -> bool:
    head = head[:SNIFFED].replace(b"\0", b"")  # UTF-16
    return bool(_FEED.match(head) or _JSON_FEED.match(head))


def is_opml(head: bytes) -> bool:
    return bool(_OPML.match(head[:SNIFFED].replace(b"\0", b"")))


def parse_opml(data: bytes, name: str, content_type: str = "") -> list[Listed]:
    """List an OPML document's addresses as they are written. An XML parser would give up at the first flawed one."""
    check_xml(xml := as_utf8(data, content_type), name)
    listed, line, position = [], 1, 0
    for number, entry in enumerate((each for each in _LISTED.finditer(xml) if each.lastindex), 1):
        if address := (entry[1] or entry[2] or b"").decode().strip():
            line, position = line + xml.count(b"\n", position, entry.start()), entry.start()
            listed.append(
                Listed(_REFERENCE.sub(lambda match: html.unescape(match[0]), address), number, line)
            )
    if not listed:
        raise InputError(f"{name} lists no feed; each needs an xmlUrl that starts with http")
    return listed


def parse_feed(
    data: bytes,
    name: str,
    content_type: str = "",
    base: str = "",
    times: FeedTimes | None = None,
    hide: Callable[[str], str] = str,
) -> Feed:
    """Read a feed that came from the URL `base`.

    `hide` takes secrets out of a date, which a warning may quote.
    """
    data = as_utf8(data, content_type).lstrip()
    feed = _parse_json(data, name) if data.startswith(b"{") else _parse_xml(data, name)
    for place, item in enumerate(feed.items):
        href = item["href"].strip() if isinstance(item["href"], str) else ""
        item |= {"href": href, "url": absolute(href, base), "place": place}
        item["stamp"] = hide(item["stamp"]) if isinstance(item["stamp"], str) else item["stamp"]
    return feed._replace(items=(times or FeedTimes(Dates())).in_order(feed.items, name))


def parse_xml(xml: bytes, name: str, content_type: str) -> Any:
    """Give a document to feedparser, once it is known to be within bounds and has been mended."""
    import feedparser

    check_xml(xml, name)
    if b"\0" not in xml[:4]:  # UTF-16
        xml = _FLAW.sub(_mend, xml)
    try:
        return feedparser.parse(
            io.BytesIO(xml),
            response_headers={"content-type": content_type},
            sanitize_html=False,
            resolve_relative_uris=False,
        )
    except Exception as error:  # its lenient parser raises whatever it trips on
        raise InputError(f"{name} is a broken feed ({type(error).__name__}); tell its publisher") from error


def _closed_early(xml: bytes, name: str) -> bytes | None:
    """End a feed that breaks off after its last whole item. Returns None for any other document."""
    root = next((tag for tag in _ROOT.finditer(xml) if tag[1]), None)
    if not root or root[2] or (kind := root[1].rpartition(b":")[2].lower()) not in (b"rss", b"feed", b"rdf"):
        return None
    if re.search(rb"</%b\s*>" % re.escape(root[1]), xml, re.IGNORECASE):
        return None
    check_xml(xml, name)
    if not (end := max((tag.end() for tag in _ITEM_END.finditer(xml) if tag[1]), default=0)):
        raise InputError(f"{name} breaks off before its first whole item; if that lasts, tell its publisher")
    return xml[:end] + b"</channel>" * (kind == b"rss") + b"</%b>" % root[1]


def _parse_xml(xml: bytes, name: str) -> Feed:
    xml = (closed := _closed_early(xml, name)) or xml
    # feedparser drops a <div> that is not escaped, and so joins the words on either side.
    xml = _DIV.sub(lambda match: (PARAGRAPH.encode() if match[1] else b"") + match[0], xml)
    parsed = parse_xml(xml, name, "application/xml; charset=utf-8")
    if not parsed.get("version") and not parsed.entries:
        raise InputError(f"{name} is no RSS, Atom or JSON feed; give the feed's own address, not its site's")
    minutes = str(parsed.feed.get("ttl", ""))
    refresh_s = 60.0 * int(minutes) if re.fullmatch(r"\d{1,6}", minutes) else 0
    title = _readable(parsed.feed.get("title_detail"))
    return Feed(list(map(xml_item, parsed.entries)), refresh_s, title, is_cut=bool(closed))


def xml_item(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Turn one of feedparser's entries into a record with our own field names."""
    entry = dict(entry)  # its own lookups fall back from one date to another, with warnings
    bodies = [
        each
        for each in (*entry.get("content", ()), entry.get("summary_detail"))
        if each and each.get("value")
    ]
    bodies = [each for each in bodies if re.search("text|html|xml", each.get("type", "text"))]
    link = entry.get("link") or ""
    # With no link, feedparser takes the guid for one, even if it is only a number.
    is_bare_guid = entry.get("guidislink") and link == entry.get("id") and not _LINK.match(link)
    return {
        "id": entry.get("id"),
        "href": None if is_bare_guid else link,
        "author": entry.get("author"),
        "source": _readable_source(entry.get("source")),
        "title": _readable(entry.get("title_detail")),
        "text": _readable(bodies[0] if bodies else None),
        "stamp": next(filter(None, map(entry.get, DATE_KEYS)), None),
    }


def _readable_source(source: object) -> str:
    """Give the name in an item's <source>, which an aggregator writes to say where the item is from."""
    return as_plain_text(str(source.get("title") or "")) if isinstance(source, Mapping) else ""


def _readable(detail: Mapping[str, Any] | None) -> str:
    if not detail:
        return ""
    value = str(detail["value"])
    return join_paragraphs(value) if detail.get("type") == "text/plain" else as_plain_text(value)


def _parse_json(data: bytes, name: str) -> Feed:
    """Read a JSON Feed document."""
    if is_crowded_json(data):
        raise InputError(f"{name} has over {MAX_VALUES:,} values; tell its publisher")
    try:
        feed = json.loads(data)
        items = [item for item in feed["items"] if isinstance(item, dict)]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{name} is JSON, but no JSON Feed; it needs a list of items") from None
    if len(items) > MAX_ITEMS:
        raise InputError(f"{name} has over {MAX_ITEMS:,} items; tell its publisher")
    records = []
    for item in items:
        authors = item.get("authors") or [item.get("author")]
        author = authors[0] if isinstance(authors, list) else None
        body = (
            item.get("content_text")
            or as_plain_text(str(item.get("content_html") or ""))
            or item.get("summary")
        )
        records.append(
            {
                "id": item.get("id"),
                "href": item.get("url") or item.get("external_url"),
                "author": author.get("name") if isinstance(author, dict) else None,
                "title": item.get("title"),
                "text": body or "",
                "stamp": item.get("date_published") or item.get("date_modified"),
            }
        )
    return Feed(records, 0, title if isinstance(title := feed.get("title"), str) else "")


def _mend(flaw: re.Match[bytes]) -> bytes:
    """Escape a bare &, which publishers often leave, or rename a category: feedparser compares each with all others."""
    return b"&amp;" if flaw[1] else flaw[2] + b"unread" if flaw[2] else flaw[0]


def absolute(link: str, base: str) -> str | None:
    """Resolve a link against `base`. Returns None if it is empty or malformed."""
    try:
        url = urljoin(base, link)
        urlsplit(url)  # with no base, a malformed link is not noticed otherwise
    except ValueError:
        return None
    return url if link else None
