"""Removes HTML, Markdown and terminal escapes without moving any other character.

Feeds mix markup with text that only looks like it ("a < b", "<Acme Inc>"), which an HTML parser
would swallow. So only the names of real elements make an HTML tag.
"""

import html
import re
from functools import lru_cache

from phrasetide.text.characters import FILLER

_INLINE = "a abbr b big cite code del em font i ins kbd mark s small span strike strong sub sup tt u var wbr"
_BLOCK = (
    "address article aside audio blockquote body br button caption center dd details div dl dt embed "
    "figcaption figure footer form h1 h2 h3 h4 h5 h6 head header hr html iframe img input label li link main "
    "meta nav noscript object ol option p param path picture pre q script section select source style "
    "summary svg table tbody td tfoot th thead time title tr ul video o:p"
)
_INLINE_NAMES = frozenset(_INLINE.split())
_VALUE = r"""(?:"[^"\0]{0,100000}+"|'[^'\0]{0,100000}+'|[^\s<>\0]++)"""
_FLAG = (
    "allowfullscreen|async|autoplay|checked|controls|defer|disabled|hidden|itemscope|loop|muted|nowrap|open"
)
_ATTRIBUTES = rf"(?:\s*+(?:[\w:.@-]++\s*+=\s*+{_VALUE}|(?:{_FLAG})\b|data-[\w-]++))*+"
# NUL parts documents, so nothing may match across one. No repeat passes the next opening of its own
# kind, which keeps the search linear.
_HTML_TAG = re.compile(
    r"<(?:(?i:(script|style)\b(?:[^<\0]++|<(?!/?\1))*+</\1\s*>)"
    r"|!--(?:[^<\0-]++|-(?!->)|<(?!!--))*+-->|!(?i:doctype)[^<>\0]*+>|\?xml[^<>\0]*+>|!\[CDATA\["
    rf"|/?(?i:({'|'.join((_INLINE + ' ' + _BLOCK).split())})(?![\w:.-]){_ATTRIBUTES})\s*+/?>)"
)
_ENTITY = re.compile(r"&(?:amp;)*(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});")
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\0]*+(?:\x07|\x1b\\))")
_LINK = re.compile(
    r"\[(?P<text>[^\[\]\n\0]{1,500}+)\]\((?:\w{2,10}:|[/#])(?:[^()\n\0]|\([^()\n\0]*+\)){0,2000}+\)"
)
# Emphasis hugs its words and is no part of one, unlike the signs in "2*3*4", "f**k" and "snake_case_name".
_EMPHASIS = {
    sign: re.compile(
        rf"[{sign}](?<![A-Za-z0-9{sign}].)(?P<more>[{sign}]{{{more}}}+)"
        rf"(?P<text>[^\s{sign}\0][^{sign}\n\0]{{0,500}}+)(?<!\s)(?P=more)[{sign}](?![0-9{sign}]{runs_on})"
    )
    for sign, more, runs_on in (("*", "0,2", ""), ("_", "0,2", r"|\w"), ("~", "1", r"|[^\0-\x7f]"))
}
PARAGRAPH = "\u2029"


def strip_markup(text: str) -> str:
    """Replace markup so that the length stays: blocks become breaks, and entities are decoded."""
    text = strip_tags_and_links(text)
    for sign, pattern in _EMPHASIS.items():
        if sign in text:
            text = pattern.sub(_keep_text, text)
    return text


def strip_tags_and_links(text: str) -> str:
    """Do the part of `strip_markup` that changes where a text's pieces start and end."""
    text = _strip_html(text)
    return _LINK.sub(_keep_text, text) if "]" in text and "](" in text else text


def _strip_html(text: str) -> str:
    if "<" in text:
        text = _HTML_TAG.sub(_replace_html_tag, text)
    if "&" in text:
        text = _ENTITY.sub(lambda match: _decode(match[0]), text)
    if "\x1b" in text:
        text = _ESCAPE.sub(lambda match: FILLER * len(match[0]), text)
    return text


def as_plain_text(markup: str) -> str:
    """Turn HTML into text for people to read, with a blank line between paragraphs."""
    return join_paragraphs(_strip_html(markup).replace(FILLER, ""))


def join_paragraphs(text: str) -> str:
    """Put a blank line for each run of paragraph separators."""
    return "\n\n".join(filter(None, map(str.strip, text.split(PARAGRAPH))))


def end_of_character(text: str, at: int) -> int:
    """Find where the character at `at` ends, since it may be written as an entity."""
    entity = text[at] == "&" and _ENTITY.match(text, at)
    return entity.end() if entity else at + 1


def _keep_text(match: re.Match[str]) -> str:
    """Give filler for all of a match but its text."""
    return (FILLER * (match.start("text") - match.start()) + match["text"]).ljust(len(match[0]), FILLER)


def _replace_html_tag(match: re.Match[str]) -> str:
    """Give filler for an inline element's tag, and a paragraph separator with filler for any other."""
    inline = (match[2] or "").lower() in _INLINE_NAMES
    if inline and match[0][1] == "/" and match.string.startswith("<", match.end()):
        inline = match.string.startswith("</", match.end())  # links side by side are a menu
    return ("" if inline else PARAGRAPH).ljust(len(match[0]), FILLER)


@lru_cache(maxsize=4096)
def _decode(entity: str) -> str:
    """Decode an entity, even one that was escaped again ("&amp;amp;lt;"), and pad it to its old length."""
    once = html.unescape(re.sub(r"^&(?:amp;)+(?=.)", "&", entity))
    return once.ljust(len(entity), FILLER)
