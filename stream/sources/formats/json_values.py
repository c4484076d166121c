"""Parse JSON that is not cut into lines. A wrapper is read a member at a time, so it may have any length."""

import json
import re
from typing import Any

from phrasetide.sources.documents import Fault, Fields, Record, as_record
from phrasetide.sources.fields import names
from phrasetide.sources.formats.lines_and_json import UNDECODED, EndFinder, JsonScanner, Parsed, size_of
from phrasetide.sources.formats.mark import Nesting
from phrasetide.sources.formats.wrappers import Role, Wrappers
from phrasetide.support.errors import InputError
from phrasetide.support.limits import LONG_RECORD, MAX_VALUES

HEAD = LONG_RECORD // 4
"""A longer value gets its role from so many characters, however many more have arrived."""
SCRIPT = (
    r"(?:window\.[\w.$]++|(?:var|let|const) [\w$]++|module\.exports)\s*+=|export default|[A-Za-z_$][\w.$]*+\("
)
"""What a script puts before its data, as a Twitter archive does."""
REPLIES = re.compile(rf'"(?:{"|".join(names.REPLIES)})"\s*:\s*[\[{{]')

_BETWEEN_VALUES = re.compile(rf"(?:[\s,;)\[\]\ufeff]++|{SCRIPT})*+")
_BETWEEN_MEMBERS = re.compile(r"[\s,]*+")
_KEY = re.compile(r'"((?:[^"\\]++|\\.)*+)"\s*+(:|\Z)')
_MAX_LITERAL_CHARACTERS = 40
_MAX_KEY_CHARACTERS = 80
_MAX_NESTING = 900
_LIST, _RECORD = Role.LIST, Role.RECORD  # looking up a member is slow
_decode = json.JSONDecoder(strict=False).raw_decode


class JsonValues:
    """The format that is an array of records, records one after another, or either of those inside wrappers."""

    def __init__(self, name: str, fields: Fields, first_line: int | None) -> None:
        self._name = name
        self._first_line = first_line
        """The line on which the first value starts. None if the values are in an array."""
        self._layout = fields.layout
        self._notes = fields.notes
        self._wrappers = Wrappers(fields.layout)

    def parse(self, data: bytes, line: int, final: bool, nesting: Nesting = ()) -> Parsed:
        text = data.decode(errors="surrogateescape")
        is_damaged = not text.isascii() and UNDECODED.search(text)
        has_replies = any(name in text for name in names.REPLIES) and REPLIES.search(text)
        records: list[Record] = []
        numbers: list[int] = []
        stack, number, start, end = list(nesting), line, 0, 0
        while True:
            separators = _BETWEEN_MEMBERS if stack else _BETWEEN_VALUES
            previous, start = start, separators.match(text, end).end()  # type: ignore[union-attr]
            number += text.count("\n", previous, start)
            within, key = (Role(stack[-1][0]), stack[-1][1:]) if stack else (_LIST, "")
            if stack and text.startswith(("]", "}"), start):
                stack.pop()
                end = start + 1
            elif within is not _LIST and (name := _KEY.match(text, start)) and (name[2] or not final):
                if not name[2]:  # it may be a key or a value
                    break
                stack[-1], end = within + _key_of(name[1]), name.end()
            elif not (found := self._value(text, start, number, final, within, key, bool(stack))):
                break
            else:
                role, value, end = found
                if role is _RECORD or role is Role.FRAME:
                    is_bad = is_damaged and UNDECODED.search(text, start, end)
                    is_alone = role is _RECORD and not (has_replies and REPLIES.search(text, start, end))
                    rows = [value] if is_alone else list(self._wrappers.records(value))
                    records += [Fault.BAD_ENCODING] * len(rows) if is_bad else map(as_record, rows)
                    numbers += [number] * len(rows)
                    continue
                self._note(role, value, stack)
                if end == start + 1 and text[start] in "[{":
                    stack.append(role.value)
                if len(stack) > _MAX_NESTING:
                    raise self._broken(number, "nested too deeply")
        return Parsed(
            records, numbers, len(data) - size_of(text[start:]), number - line, nesting=tuple(stack)
        )

    def decode(self, rows: list[Record]) -> list[Record]:
        return rows

    def end_finder(self, line: int) -> EndFinder:
        value = JsonScanner()

        def find(block: bytes) -> int:
            end = value.end(block)
            if value.is_crowded:
                raise self._broken(line, f"it has over {MAX_VALUES:,} values")
            return end

        return find

    def is_crowded(self, record: bytes) -> bool:
        return False  # `end_finder` has seen to it

    def unfinished(self, rest: bytes, line: int) -> Fault:
        raise self._broken(line, "it is malformed, or has no end")

    def _value(
        self, text: str, start: int, line: int, final: bool, within: Role, key: str, is_nested: bool
    ) -> tuple[Role, Any, int] | None:
        """Give the role of the value at `start`, the value, and the place to go on from. None if more must arrive.

        For a container that is to be entered, that place is just after its bracket.
        """
        value = problem = None
        try:
            value, end = _decode(text, start)
        except json.JSONDecodeError as error:
            end = len(text) if error.msg.startswith("Unterminated") else error.pos
            problem = error.msg
        except (RecursionError, ValueError):
            raise self._broken(line, "nested too deeply, or with too long a number") from None
        if within is _LIST and end - start <= HEAD and self._wrappers.is_like_the_last(value):
            return _RECORD, value, end
        is_first = not is_nested and line == self._first_line
        if end - start > HEAD and text[start] in "[{":
            role = self._wrappers.role_of_head(text[start : start + HEAD], within, key, is_alone=is_first)
            if role not in (Role.RECORD, Role.FRAME):
                return role, None, start + 1
        is_at_end = len(text) - end < _MAX_LITERAL_CHARACTERS
        if problem and not is_at_end:
            raise self._broken(line, f"{problem} on line {line + text.count(chr(10), start, end)}")
        if problem or (is_at_end and not final and not isinstance(value, dict | list | str)):
            return None  # a number may go on
        role = self._wrappers.role(value, within, key)
        is_only = is_first and _BETWEEN_VALUES.fullmatch(text, end)
        if is_only and role != self._wrappers.role(value, is_alone=True):
            if not final:
                return None  # it is a record if another follows
            role = Role.WRAPPER
        return role, value, start + 1 if role in (Role.LIST, Role.KEYED, Role.WRAPPER) else end

    def _note(self, role: Role, value: Any, stack: list[str]) -> None:
        """Say where in a wrapper the records are, and which others are left out."""
        if not stack or stack[-1][0] != Role.WRAPPER or role == Role.WRAPPER:
            return
        path = [".".join(level[1:] for level in stack if level[0] == Role.WRAPPER)]
        if role != Role.OTHER:
            self._notes.say(self._name, "reading the records in {}", path)
        elif self._layout.is_headed({stack[-1][1:]: value}):
            self._notes.say(self._name, "passing over {}, which describes the records beside it", path)
        elif (
            isinstance(value, dict | list)
            and value
            and self._wrappers.role(value, Role.WRAPPER) != Role.OTHER
        ):
            self._notes.say(
                self._name, "passing over the texts in {}, which are taken for no documents", path
            )

    def _broken(self, line: int, cause: str) -> InputError:
        # Without line ends to go by, there is no telling where the next record starts.
        return InputError(f"{self._name}: the JSON record at line {line} is broken ({cause}); mend it")


def _key_of(written: str) -> str:
    """Decode a key, as far as it can be a name that is known. The result can be stored."""
    try:
        key: str = _decode(f'"{written}"')[0]
    except ValueError:
        key = written
    return key[:_MAX_KEY_CHARACTERS].encode(errors="replace").decode()
