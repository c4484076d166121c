"""Tell the user which fields of an input are read, and which are passed over though they look as if they should be."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

from phrasetide.sources.fields import names
from phrasetide.sources.fields.columns import Columns, Row
from phrasetide.sources.fields.guess import has_other_role, leaves, may_enclose
from phrasetide.sources.fields.layout import Found, Layout
from phrasetide.sources.fields.values import as_text, has_letters, is_prose, is_time

log = logging.getLogger(__name__)

_FIRST_ROWS = 100
_MAX_STRIDE = 2048
_MAX_KEYS = 300
_MAX_TOPICS = 60
_MAX_LISTED = 8
_OBVIOUS = {"title", "text", "time"}
_COMPARED = 40


class Notes:
    """Logs each finding about one input once. What it samples changes only the log, and never a result."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._said: set[tuple[str, str]] = set()
        self._rows = 0
        self._keys: set[object] = set()

    def say(self, origin: str, message: str, paths: Iterable[str], level: int = logging.INFO) -> None:
        """Log a message, with the paths that it has not yet been logged for in place of its "{}"."""
        if new := self._new(message, paths):
            log.log(level, "%s: %s", origin, message.format(_listed(new)))

    def note(self, origin: str, found: Found) -> None:
        self._note_choice(origin, found)
        rows = found.columns.rows
        for index in self._sample(found.columns):
            title, body, stamp = (
                each[index] if each else None for each in (found.titles, found.bodies, found.stamps)
            )
            self._note_texts(origin, rows[index], str(title or ""), str(body or ""))
            if self._layout.is_dated and not self._layout.named_time:
                self._note_times(origin, rows[index], stamp, found.choice.times)

    def _sample(self, columns: Columns) -> list[int]:
        """Pick the first rows of the input, ever fewer of the later ones, and one for each field that is new."""
        rows, before = columns.rows, self._rows
        self._rows += len(rows)
        stride = min(_MAX_STRIDE, 1 + self._rows // _FIRST_ROWS)
        sampled = {*range(min(len(rows), _FIRST_ROWS - before)), *range(-before % stride, len(rows), stride)}
        for key in list(columns.keys - self._keys)[: _MAX_KEYS - len(self._keys)]:
            self._keys.add(key)
            filled = (index for index, row in enumerate(rows) if type(row.get(key)) is str and row[key])
            sampled.add(next(filled, 0))
        return sorted(sampled)

    def _note_choice(self, origin: str, found: Found) -> None:
        layout, (envelopes, *chosen) = self._layout, found.choice
        obvious = _OBVIOUS | {layout.named_text, layout.named_time}
        paths = [path for each in chosen for path in each]
        if self._new(
            "read",
            [*envelopes, *(path for path in paths if path.lower() not in obvious and path not in obvious)],
        ):
            roles = zip(("title", "text", "time"), chosen, strict=True)
            parts = [f"the {role} from {_listed(each)}" for role, each in roles if each]
            inside = f", in {_listed(envelopes)}" if envelopes else ""
            log.info("%s: reading %s%s", origin, ", ".join(parts) or "the fields", inside)

    def _note_texts(self, origin: str, row: Row, title: str, body: str) -> None:
        for path, key, value in leaves(row):
            if has_other_role(key) and key not in names.TITLE:
                continue
            if key in names.SUBJECT and has_letters(value) and value not in f"{title} {body}":
                self.say(
                    origin,
                    "passing over {}, which is a title only in a mail; to count it, name it 'title'",
                    [path],
                )
                continue
            if isinstance(value, list) and may_enclose(key) and (inner := self._text_in(value)):
                value, message = inner, "passing over the texts in {}; to count them, save each as a record"
            else:
                message = "passing over {}, which looks like text; to read it instead, give --text-field"
            if isinstance(value, str) and value[:_COMPARED] not in f"{title} {body}" and is_prose(value):
                is_main = len(value) > 2 * len(body) and (body or title) and not self._layout.named_text
                self.say(origin, message, [path], logging.WARNING if is_main else logging.INFO)

    def _text_in(self, items: list[Any]) -> str:
        """Give the first texts in a list, such as a post's replies."""
        bodies = self._layout.find([each for each in items[:3] if isinstance(each, Mapping)]).bodies
        return " ".join(filter(is_prose, map(as_text, bodies or items[:3])))

    def _note_times(self, origin: str, row: Row, stamp: object, used: list[str]) -> None:
        paths = [
            path
            for path, key, value in leaves(row)
            if path not in used and not has_other_role(key) and not names.LABELS.end(key) and is_time(value)
            if str(value) not in str(stamp)
        ]
        level = logging.INFO if used else logging.WARNING
        self.say(origin, "passing over the time in {}; to use it, give --time-field", paths, level)

    def _new(self, topic: str, paths: Iterable[str]) -> list[str]:
        new = [path for path in dict.fromkeys(paths) if (topic, path) not in self._said]
        new = new[: max(0, _MAX_TOPICS - len(self._said))]
        self._said.update((topic, path) for path in new)
        return new


def _listed(paths: Iterable[str]) -> str:
    return " or ".join(f"{path[:80]!r}" for path in list(dict.fromkeys(paths))[:_MAX_LISTED])
