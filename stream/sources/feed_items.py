"""The items of an RSS, Atom or JSON Feed document, and the feeds that an OPML document lists."""

import calendar
import io
import json
import logging
import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urljoin
from xml.etree import ElementTree

from phrasetide.settings import SECOND
from phrasetide.sources.feed_bounds import check_xml
from phrasetide.sources.formats import is_crowded_json
from phrasetide.sources.limits import MOST_ITEMS, MOST_VALUES
from phrasetide.sources.times import AMBIGUOUS, UNREADABLE, read_times
from phrasetide.state.errors import InputError
from phrasetide.text.markup import as_plain_text

log = logging.getLogger(__name__)

SNIFFED = 2048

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


class Feed(NamedTuple):
    items: list[dict[str, Any]]
    """Records with our own field names, the oldest first."""
    refresh_s: float
    """How long the publisher asks readers to wait between polls."""


def is_feed(head: bytes) -> bool:
    head = head[:SNIFFED].replace(b"\0", b"")  # UTF-16
    return bool(_FEED.match(head) or _JSON_FEED.match(head))


def is_opml(head: bytes) -> bool:
    return bool(_OPML.match(head[:SNIFFED].replace(b"\0", b"")))


def parse_opml(data: bytes, name: str) -> list[str]:
    try:
        outlines = ElementTree.fromstring(_mended(data, name)).iter("outline")
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{name} is broken OPML ({error}); export it again, as UTF-8") from error
    listed = (
        value.strip() for outline in outlines for key, value in outline.items() if key.lower() == "xmlurl"
    )
    urls = [url for url in dict.fromkeys(listed) if url.lower().startswith(("http://", "https://"))]
    if not urls:
        raise InputError(f"{name} lists no feed; each needs an xmlUrl that starts with http")
    return urls


def parse_feed(data: bytes, name: str, content_type: str = "", base: str = "") -> Feed:
    if data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        feed = Feed(_json_items(data, name), 0)
    else:
        feed = _parse_xml(data, name, content_type)
    times = read_times([item["time"] for item in feed.items]).tolist()
    if unread := [
        item["time"] for item, time in zip(feed.items, times, strict=True) if time in (UNREADABLE, AMBIGUOUS)
    ]:
        log.warning(
            "%s: cannot read the date %.40r; taking it as missing, in %d items", name, unread[0], len(unread)
        )
    for item, time in zip(feed.items, times, strict=True):
        item["time"] = time / SECOND if time > AMBIGUOUS else None  # a bad date must not cost the item
        item["url"] = _absolute(item["url"], base)
    feed.items.reverse()  # feeds list their newest first, which settles ties
    feed.items.sort(key=lambda item: item["time"] or float("inf"))
    return feed


def _parse_xml(data: bytes, name: str, content_type: str) -> Feed:
    import feedparser

    # Given only "text/xml", feedparser would take the text for ASCII whatever it declares.
    headers = {"content-type": content_type if "charset" in content_type.lower() else "application/xml"}
    xml = io.BytesIO(_mended(data, name))
    try:
        parsed = feedparser.parse(
            xml,
            response_headers=headers,
            sanitize_html=False,
            resolve_relative_uris=False,
        )
    except Exception as error:  # its lenient parser raises whatever it trips on
        raise InputError(f"{name} is a broken feed ({type(error).__name__}); tell its publisher") from error
    if not parsed.get("version") and not parsed.entries:
        raise InputError(f"{name} is no RSS, Atom or JSON feed; give the feed's own address, not its site's")
    minutes = str(parsed.feed.get("ttl", ""))
    return Feed(
        list(map(_xml_item, parsed.entries)), 60.0 * int(minutes) if re.fullmatch(r"\d{1,6}", minutes) else 0
    )


def _xml_item(entry: Mapping[str, Any]) -> dict[str, Any]:
    entry = dict(entry)  # its own lookups fall back from one date to another, with warnings
    bodies = [
        each
        for each in (*entry.get("content", ()), entry.get("summary_detail"))
        if each and each.get("value")
    ]
    bodies = [each for each in bodies if re.search("text|html|xml", each.get("type", "text"))]
    stamp = next((key for key in ("published", "created", "updated") if entry.get(key)), "")
    parsed = entry.get(f"{stamp}_parsed")
    return {
        "id": entry.get("id"),
        "url": entry.get("link"),
        "author": entry.get("author"),
        "title": _readable(entry.get("title_detail")),
        "text": _readable(bodies[0] if bodies else None),
        "time": calendar.timegm(parsed) if parsed and parsed[0] > 0 else entry.get(stamp),
    }


def _readable(detail: Mapping[str, Any] | None) -> str:
    if not detail:
        return ""
    return (
        str(detail["value"]).strip() if detail.get("type") == "text/plain" else as_plain_text(detail["value"])
    )


def _json_items(data: bytes, name: str) -> list[dict[str, Any]]:
    if is_crowded_json(data):
        raise InputError(f"{name} has over {MOST_VALUES:,} values; tell its publisher")
    try:
        items = [item for item in json.loads(data)["items"] if isinstance(item, dict)]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{name} is JSON, but no JSON Feed; it needs a list of items") from None
    if len(items) > MOST_ITEMS:
        raise InputError(f"{name} has over {MOST_ITEMS:,} items; tell its publisher")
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
                "url": item.get("url") or item.get("external_url"),
                "author": author.get("name") if isinstance(author, dict) else None,
                "title": item.get("title"),
                "text": body or "",
                "time": item.get("date_published") or item.get("date_modified"),
            }
        )
    return records


def _mended(xml: bytes, name: str) -> bytes:
    """Publishers often leave an & bare. Categories are renamed: feedparser compares each with every other."""
    check_xml(xml := xml.lstrip(), name)
    if b"\0" in xml[:SNIFFED]:  # UTF-16
        return xml
    return _FLAW.sub(lambda flaw: b"&amp;" if flaw[1] else flaw[2] + b"unread" if flaw[2] else flaw[0], xml)


def _absolute(url: object, base: str) -> str | None:
    try:
        return urljoin(base, url.strip()) if isinstance(url, str) and url else None
    except ValueError:
        return None
