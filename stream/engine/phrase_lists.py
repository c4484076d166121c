"""The user's block, watch and alias lists, read again when their files change."""

import logging
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress, islice
from os import PathLike
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple

from phrasetide.engine.list_lines import phrases_of
from phrasetide.settings import SECOND, PhraseList, Settings
from phrasetide.support.clock import SYSTEM_CLOCK, Clock
from phrasetide.support.errors import InputError
from phrasetide.support.files.text import UNDECODED, is_comment, read_list
from phrasetide.support.limits import MAX_KNOWLEDGE_BYTES, MAX_LIST_BYTES, MAX_LISTED
from phrasetide.text.blocking import Blocklist
from phrasetide.text.languages.chinese import Segmenter
from phrasetide.text.searching import typed_forms

log = logging.getLogger(__name__)

MAX_WATCHED = 500
UNBLOCK_AFTER_S = 10
"""A file that changed less long ago may be half written."""
_MAX_NAMED_LINES = 10
_MAX_WORDS = 30


class Group(NamedTuple):
    """A phrase as the user wrote it, and the folded texts that count as it."""

    name: str
    folded: tuple[str, ...]


@dataclass(frozen=True)
class Lists:
    """The three lists as they are in force at one time."""

    blocked: tuple[str, ...] = ()
    """The phrases of the block list, and their aliases."""
    watched: tuple[Group, ...] = ()
    aliases: tuple[Group, ...] = ()
    blocklist: Blocklist = field(default_factory=Blocklist, repr=False, compare=False)
    """Finds the phrases of `blocked` in texts."""


class _Entry(NamedTuple):
    """One phrase of a list, as written and as folded, with the number of its line."""

    line: int
    phrase: str
    folded: tuple[str, ...]


class _Stamp(NamedTuple):
    """What shows that a file has changed."""

    inode: int
    mode: int
    """A file that could not be read is tried again once its permissions change."""
    modified_ns: int
    size: int


class _ListFile:
    """One list: its good lines, and what is wrong with the rest. No problem quotes a line, which may be secret."""

    def __init__(self, given: PhraseList | None, name: str, segmenter: Segmenter, clock: Clock) -> None:
        self.path = given if isinstance(given, str | PathLike) else None
        self.name = f"the {name} list" if self.path is None else str(self.path)
        self._given, self._is_watch_list = given, name == "watch"
        self.lines: list[list[_Entry]] = []
        self.problems: list[str] = []
        self._segmenter = segmenter
        self._clock = clock
        self._stamp = self._look()
        self._read()

    def refresh(self) -> bool:
        """Read the file again if it has changed. Returns whether it has."""
        if (stamp := self._look()) == self._stamp:
            return False
        self._stamp = stamp
        self._read()
        return True

    def is_whole(self) -> bool:
        """Whether a phrase that it lacks can be taken as removed on purpose."""
        if self.problems or not self._stamp:
            return not self.problems
        # The second measure is for a file whose time is ahead of our clock.
        age_s = (self._clock.now() - self._stamp.modified_ns // 1_000_000) / SECOND
        return max(age_s, self._clock.monotonic() - self._read_at) >= UNBLOCK_AFTER_S

    def _look(self) -> _Stamp | None:
        try:
            status = Path(self.path).stat() if self.path else None
        except OSError:
            return None
        if not status or not S_ISREG(status.st_mode):  # a pipe can be read only once
            return None
        return _Stamp(status.st_ino, status.st_mode, status.st_mtime_ns, status.st_size)

    def _read(self) -> None:
        """Read the list. A file that cannot be read at all keeps its last lines."""
        self._read_at = self._clock.monotonic()
        try:
            lines = list(_phrases(self._given, self.name, self._is_watch_list))
        except InputError as error:
            self.problems = [str(error)]
            return
        phrases = [phrase for _, phrases in lines for phrase in phrases]
        folded = iter(typed_forms(phrases, self._segmenter, _MAX_WORDS) if phrases else ())
        self.lines, self.problems = [], []
        for number, phrases in lines:
            pairs = zip(phrases, islice(folded, len(phrases)), strict=True)
            entries = [
                _Entry(number, phrase, text) for phrase, text in pairs if text and UNDECODED not in phrase
            ]
            if entries:
                self.lines.append(entries)
            if any(UNDECODED in phrase for phrase in phrases):
                self.problems.append(
                    f"{self.name}, line {number}: it is in another encoding than the rest; save it all as UTF-8"
                )
            elif len(entries) < len(phrases):
                self.problems.append(
                    f"{self.name}, line {number}: a phrase there could never be found; "
                    f"write 1 to {_MAX_WORDS} words, or start a comment with '# '"
                )


class ListFiles:
    """Follows the files of the three lists. Any thread may use it.

    A bad line is an error at the start, unless `strict` is off. Later it is left out, and named in `problems`.
    A phrase is blocked at once, but unblocked only by files that are sound and have stopped changing.
    """

    def __init__(
        self, settings: Settings, segmenter: Segmenter, *, strict: bool = True, clock: Clock = SYSTEM_CLOCK
    ) -> None:
        self.problems: list[str] = []
        """Sentences that name a file and a line, as of the last `current`. Replaced whole, and never changed."""
        self._files = self._block, self._watch, self._alias = [
            _ListFile(getattr(settings, name), name, segmenter, clock) for name in ("block", "watch", "alias")
        ]
        self._lock = threading.Lock()
        self._lists = Lists()
        self._held: set[str] = set()
        self._combine()
        if self.problems and strict:
            raise InputError(self.problems[0])
        self._warn([])

    def current(self) -> Lists:
        """Read any file that has changed, and return the lists. Unchanged lists are the same object."""
        with self._lock:
            changed = [file.path for file in self._files if file.refresh()]
            for path in changed:
                log.info("%s has changed, and is read again", path)
            if changed or (self._held and self._may_unblock()):
                known = self.problems
                self._combine()
                self._warn(known)
            return self._lists

    def masked(self, texts: Sequence[str]) -> list[str]:
        """Mask what was blocked at the last `current`. It takes no lock, so a log may call it."""
        return self._lists.blocklist.masked(texts)

    def keep_blocked(self, phrases: Iterable[str]) -> None:
        """Start from what an earlier run blocked, in case the files are being written just now."""
        with self._lock:
            if self._block.path:
                self._combine(phrases)

    def _may_unblock(self) -> bool:
        return self._block.is_whole() and self._alias.is_whole()

    def _combine(self, earlier: Iterable[str] = ()) -> None:
        """Work out the lists in force from the three files. `earlier` holds phrases that a former run blocked."""
        aliases, conflicts = self._distinct_aliases()
        blocked = self._blocked()
        held = set() if self._may_unblock() else {*self._lists.blocked, *earlier} - blocked
        if held - self._held:
            log.info(
                "phrases that have left the block list stay blocked until it has been sound and unchanged for %d s",
                UNBLOCK_AFTER_S,
            )
        self._held = held
        phrases = tuple(sorted(blocked | held))
        blocklist = self._lists.blocklist if phrases == self._lists.blocked else Blocklist(phrases)
        groups = _named(aliases, blocklist)
        watched, excess = self._watched(groups)
        if (lists := Lists(phrases, watched, groups, blocklist)) != self._lists:
            self._lists = lists
        found = (self._block.problems, self._watch.problems + excess, self._alias.problems + conflicts)
        self.problems = [
            problem for file, some in zip(self._files, found, strict=True) for problem in _few(file, some)
        ]

    def _warn(self, known: list[str]) -> None:
        for problem in self.problems:
            if problem not in known:
                log.warning("%s", problem)

    def _blocked(self) -> set[str]:
        """Collect the blocked phrases with their aliases, which are the same phrases under other names."""
        entries = [entry for line in self._block.lines for entry in line]
        folded = set(_forms(entries))
        for line in self._alias.lines:
            if folded.intersection(_forms(line)):
                entries += line
        return {entry.phrase for entry in entries}

    def _distinct_aliases(self) -> tuple[list[list[_Entry]], list[str]]:
        """Return the alias lines that apply, and the conflicts. Of two lines that share a phrase, the first applies."""
        owners: dict[str, list[_Entry]] = {}
        lines, problems = [], []
        for line in self._alias.lines:
            other = next((owners[form] for form in _forms(line) if form in owners), None)
            if other is None:
                lines.append(line)
                owners |= dict.fromkeys(_forms(line), line)
            elif _group(other[0].phrase, other) != _group(line[0].phrase, line):
                problems.append(
                    f"{self._alias.name}, line {line[0].line}: a phrase there also stands on line {other[0].line}; "
                    "keep one"
                )
        return lines, problems

    def _watched(self, aliases: tuple[Group, ...]) -> tuple[tuple[Group, ...], list[str]]:
        owners = {folded: group for group in aliases for folded in group.folded}
        watched: dict[tuple[str, ...], Group] = {}
        for entry in (entry for line in self._watch.lines for entry in line):
            group = owners.get(entry.folded[0]) or _group(entry.phrase, [entry])
            if len(watched) == MAX_WATCHED and group.folded not in watched:
                problem = f"{self._watch.name}, line {entry.line}: the list has too many phrases"
                return tuple(watched.values()), [f"{problem}; keep it to {MAX_WATCHED}"]
            watched[group.folded] = group
        return tuple(watched.values()), []


def _group(name: str, entries: list[_Entry]) -> Group:
    return Group(name, _forms(entries))


def _forms(entries: list[_Entry]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(form for entry in entries for form in entry.folded))


def _named(aliases: list[list[_Entry]], blocklist: Blocklist) -> tuple[Group, ...]:
    """Name each alias line by the first of its phrases that may be shown. One that has none is left out."""
    phrases = [entry.phrase for line in aliases for entry in line]
    allowed = set(compress(phrases, blocklist.allows(phrases)))
    names = (next((entry.phrase for entry in line if entry.phrase in allowed), None) for line in aliases)
    return tuple(_group(name, line) for name, line in zip(names, aliases, strict=True) if name)


def _few(file: _ListFile, problems: list[str]) -> list[str]:
    """Keep a file's first few problems, and sum up the rest."""
    rest = f"{file.name} has {len(problems):,} bad lines in all; check that it is the right file"
    return problems[:_MAX_NAMED_LINES] + [rest] * (len(problems) > _MAX_NAMED_LINES)


def lines_of(
    given: PhraseList | None, max_bytes: int = MAX_KNOWLEDGE_BYTES, *, lenient: bool = False
) -> Iterable[str]:
    """Give the lines of a list, which is a file's path or the lines themselves."""
    if not given:
        return ()
    return read_list(given, max_bytes, lenient=lenient) if isinstance(given, str | PathLike) else given


def _phrases(given: PhraseList | None, name: str, is_watch_list: bool) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the phrases of each line that has any."""
    count = 0
    for number, line in enumerate(lines_of(given, MAX_LIST_BYTES, lenient=True), 1):
        phrases = phrases_of(line, keep_abbreviations=is_watch_list)
        if phrases and not is_comment(line):
            if (count := count + len(phrases)) > MAX_LISTED:
                raise InputError(f"{name} has over {MAX_LISTED:,} phrases; shorten it")
            yield number, phrases
