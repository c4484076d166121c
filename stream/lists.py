"""The user's block, watch and alias lists, read again when their files change."""

import logging
import re
from collections.abc import Iterator
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

from phrasetide.settings import MOST_WORDS, File, Settings
from phrasetide.sources.limits import LARGEST_LIST, MOST_LISTED
from phrasetide.sources.lines import is_comment, read_list
from phrasetide.state.arrays import Hashes
from phrasetide.state.errors import InputError
from phrasetide.text.chinese import Segmenter
from phrasetide.text.keys import word_keys
from phrasetide.text.tokenizer import fold_phrases

log = logging.getLogger(__name__)

MOST_WATCHED = 500
_SEPARATOR = re.compile(r"=>|[=＝,，;；、\t|]")


class Group(NamedTuple):
    """A phrase as the user wrote it, and the folded texts that count as it."""

    name: str
    folded: tuple[str, ...]


class Lists(NamedTuple):
    blocked: tuple[Group, ...] = ()
    watched: tuple[Group, ...] = ()
    aliases: tuple[Group, ...] = ()

    def blocked_keys(self) -> Hashes:
        return word_keys([group.folded[0] for group in self.blocked]).keys


class ListFiles:
    """A list that is bad at the start is an error. One that turns bad later leaves the last good one in force."""

    def __init__(self, settings: Settings, segmenter: Segmenter) -> None:
        self._paths = (settings.block, settings.watch, settings.alias)
        self._segmenter = segmenter
        self._stamps = self._look()
        self._lists = self._read()

    def current(self) -> Lists:
        if (stamps := self._look()) != self._stamps:
            self._stamps = stamps
            try:
                self._lists = self._read()
                log.info("the phrase lists have changed, and are read again")
            except InputError as error:
                log.warning("%s; keeping the lists as they were", error)
        return self._lists

    def _look(self) -> list[object]:
        return [_stamp(path) for path in self._paths if path]

    def _read(self) -> Lists:
        block, watch, alias = self._paths
        aliases = self._groups(alias, joined=True)
        owners: dict[str, Group] = {}
        for group in aliases:
            for folded in group.folded:
                if owners.setdefault(folded, group) != group:
                    raise InputError(
                        f"{alias}: {folded!r} stands under both {owners[folded].name!r} and {group.name!r}; keep one"
                    )
        watched = {
            group.folded: group
            for each in self._groups(watch)
            for group in [owners.get(each.folded[0], each)]
        }
        if len(watched) > MOST_WATCHED:
            raise InputError(f"{watch} has {len(watched)} phrases; keep it to {MOST_WATCHED}")
        return Lists(self._groups(block), tuple(watched.values()), aliases)

    def _groups(self, path: File | None, *, joined: bool = False) -> tuple[Group, ...]:
        """A group for each line if `joined`, else for each phrase."""
        lines = list(_lines(path)) if path else []
        folded = iter(
            fold_phrases([each for _, phrases in lines for each in phrases], self._segmenter) if lines else ()
        )
        groups = []
        for number, phrases in lines:
            texts = list(takewhile(bool, (text or "" for text in islice(folded, len(phrases)))))
            if len(texts) < len(phrases):
                raise InputError(
                    f"{path}, line {number}: {phrases[len(texts)][:100]!r} could never be found; "
                    f"write 1 to {MOST_WORDS} words with no punctuation between, or start a comment with '# '"
                )
            if joined:
                groups.append(Group(phrases[0], tuple(dict.fromkeys(texts))))
            else:
                groups += [Group(phrase, (text,)) for phrase, text in zip(phrases, texts, strict=True)]
        return tuple(dict.fromkeys(groups))


def _lines(path: File) -> Iterator[tuple[int, list[str]]]:
    """The number and the phrases of each line that has any."""
    count = 0
    for number, line in enumerate(read_list(path, LARGEST_LIST), 1):
        phrases = [cell for each in _SEPARATOR.split(line) if (cell := " ".join(each.split()).strip('"“” '))]
        if phrases and not is_comment(line):
            if (count := count + len(phrases)) > MOST_LISTED:
                raise InputError(f"{path} has over {MOST_LISTED:,} phrases; shorten it")
            yield number, phrases


def _stamp(path: File) -> object:
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return (status.st_ino, status.st_mtime_ns, status.st_size) if Path(path).is_file() else "not a file"
