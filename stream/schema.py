"""The results that phrasetide publishes and returns. `docs/outputs.md` describes each field."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

import msgspec

from phrasetide.support.errors import SettingsError
from phrasetide.support.tables import Table, as_frame, as_text

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_SHOWN_ROWS = 100

# These bounds describe the JSON Schema. They are not checked in decoding, so that every stored snapshot opens.
Count = Annotated[int, msgspec.Meta(extra_json_schema={"minimum": 0})]
Positive = Annotated[int, msgspec.Meta(extra_json_schema={"minimum": 1})]
Text = Annotated[str, msgspec.Meta(extra_json_schema={"minLength": 1})]
Time = Annotated[str, msgspec.Meta(extra_json_schema={"pattern": r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$"})]


class WindowSummary(msgspec.Struct, frozen=True):
    """The span of time that a snapshot covers, and how many documents it holds."""

    start: Time | None
    end: Time | None
    newest: Time | None
    documents: Count
    min_count: Positive
    max_error: Count = 0


class Weight(msgspec.Struct, frozen=True):
    """What one feature weighs in the score: its contribution times its penalty."""

    contribution: float
    penalty: Annotated[float, msgspec.Meta(extra_json_schema={"minimum": 0, "maximum": 1})]
    weight: float


class Phrase(msgspec.Struct, frozen=True):
    """A row of the ranked list of phrases."""

    rank: Positive
    phrase: Text
    score: float
    count: Positive
    documents: Positive
    features: dict[str, float]


class Trend(msgspec.Struct, frozen=True, kw_only=True):
    """A story that is rising, under its best phrase. Its id is the same for as long as it lasts."""

    rank: Positive
    id: str = ""
    phrase: Text
    score: float
    recent: Positive
    expected: Annotated[float, msgspec.Meta(extra_json_schema={"minimum": 0})]
    related: list[str]
    since: Time
    texts: Positive
    authors: int | None
    series: list[int]


class Event(msgspec.Struct, frozen=True, kw_only=True):
    """The news that a story has started, peaked or ended."""

    schema: int = 1
    id: str
    event: str
    stream: str
    time: str
    story: Trend


class Watched(msgspec.Struct, frozen=True):
    """The counts of a phrase of the watch list."""

    phrase: str
    count: int
    documents: int
    recent: int
    expected: float | None


class Mention(msgspec.Struct, frozen=True):
    """A place in a text where a phrase stands: `text[start:end]` is a spelling of `phrase`."""

    start: int
    end: int
    phrase: str
    score: float


_BLANK_ROWS = {
    "phrases": Phrase(0, "", 0.0, 0, 0, {}),
    "trending": Trend(
        rank=0,
        phrase="",
        score=0.0,
        recent=0,
        expected=0.0,
        related=[""],
        since="",
        texts=0,
        authors=0,
        series=[0],
    ),
    "watched": Watched("", 0, 0, 0, 0.0),
}


class _Tabular(msgspec.Struct, frozen=True):
    """A result that prints as tables, in a terminal and in a notebook."""

    def tables(self) -> list[Table]:
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """The result in its JSON form, as plain dicts and lists."""
        plain: dict[str, Any] = msgspec.to_builtins(self)
        return plain

    def __repr__(self) -> str:
        return as_text(self._shortened())

    def _repr_html_(self) -> str:
        return "".join(table.as_html() for table in self._shortened())

    def _shortened(self) -> list[Table]:
        return [
            Table(
                header,
                rows[:_MAX_SHOWN_ROWS],
                f"the first {_MAX_SHOWN_ROWS} of {len(rows):,} rows; {caption}",
            )
            if len(rows) > _MAX_SHOWN_ROWS
            else Table(header, rows, caption)
            for header, rows, caption in self.tables()
        ]


class Snapshot(_Tabular, frozen=True, kw_only=True):
    """The ranked phrases and the rising stories of a window at one time.

    `stream` names a state. Together with `sequence`, it never has two contents.
    Later versions may add fields without changing `schema`.
    """

    schema: Annotated[int, msgspec.Meta(extra_json_schema={"const": 1})] = 1
    stream: str
    sequence: Positive
    window: WindowSummary
    weights: dict[str, Weight]
    phrases: list[Phrase]
    trending: list[Trend]
    watched: list[Watched]

    def to_json(self) -> bytes:
        return msgspec.json.encode(self)

    @classmethod
    def from_json(cls, data: bytes) -> "Snapshot":
        return msgspec.json.decode(data, type=cls)

    def to_frame(
        self,
        part: Literal["phrases", "trending", "watched"] = "phrases",
        *,
        library: Literal["pandas", "polars"] | None = None,
    ) -> Any:
        """One of its lists as a data frame. The phrases have a column for each feature too."""
        if part not in _BLANK_ROWS:
            raise SettingsError(f"part is {part!r}; give one of {', '.join(_BLANK_ROWS)}")
        listed = getattr(self, part)
        rows = listed or [
            _BLANK_ROWS[part]
        ]  # an empty frame gets its columns' types from a row that is then dropped
        columns = {name: [getattr(row, name) for row in rows] for name in rows[0].__struct_fields__}
        if (features := columns.pop("features", None)) is not None:
            for name in self.weights:
                columns[f"{name}_feature" if name in columns else name] = [
                    each.get(name, 0.0) for each in features
                ]
        return as_frame(columns, library).head(len(listed))

    def tables(self) -> list[Table]:
        """The tables that show it: what is trending and what is watched, if anything, and then the phrases."""
        window = self.window
        span = f", {window.start} to {window.end}" if window.start else ""
        trending = Table(
            ("trending", "recent", "expected", "related"),
            [(row.phrase, row.recent, row.expected, ", ".join(row.related[:3])) for row in self.trending],
        )
        watched = Table(
            ("watched", "recent", "documents"),
            [(row.phrase, row.recent, row.documents) for row in self.watched],
        )
        phrases = Table(
            ("#", "phrase", "score", "count", "documents"),
            [(row.rank, row.phrase, row.score, row.count, row.documents) for row in self.phrases],
            f"{window.documents:,} document{'s' * (window.documents != 1)}{span}",
        )
        return [*(table for table in (trending, watched) if table.rows), phrases]


class Verdict(msgspec.Struct, frozen=True):
    """Why a phrase is listed or not. `rule` is "listed", or the first rule that keeps it off the list."""

    rule: str
    reason: str
    value: float | None = None
    limit: float | None = None


class FeaturePart(msgspec.Struct, frozen=True):
    """What one feature adds to a phrase's score."""

    value: float
    weight: float
    part: float


class Example(msgspec.Struct, frozen=True):
    """A piece of a document, in which `text[start:end]` is the phrase."""

    text: str
    start: int
    end: int
    time: str | None
    id: str | None
    url: str | None
    source: str | None = None
    language: str = "und"
    """The ISO 639-1 code of the document's language, or "und" if that is not known."""


class Explanation(_Tabular, frozen=True, kw_only=True):
    """Why a phrase is where it is, with its series and examples. `score` is `baseline` plus the features' parts."""

    phrase: str
    verdict: Verdict
    count: int
    documents: int
    score: float | None
    baseline: float | None
    features: dict[str, FeaturePart]
    story: Trend | None
    series_start: str | None
    series_step_seconds: int | None
    series: list[int]
    examples: list[Example]

    def feature_table(self) -> Table:
        """The parts of the score, the largest first."""
        parts = sorted(self.features.items(), key=lambda item: -abs(item[1].part))
        rows = [(name, *msgspec.structs.astuple(part)) for name, part in parts]
        return Table(
            ("feature", "value", "weight", "part"), rows and [("baseline", None, None, self.baseline), *rows]
        )

    def tables(self) -> list[Table]:
        summary = Table(
            ("phrase", "count", "documents", "score", "verdict"),
            [(self.phrase, self.count, self.documents, self.score, self.verdict.reason)],
        )
        examples = Table(("time", "example"), [(each.time, each.text) for each in self.examples])
        return [table for table in (summary, self.feature_table(), examples) if table.rows]


def json_schema() -> dict[str, Any]:
    """The JSON Schema of a snapshot, which ships as `data/snapshot.schema.json`."""
    _, definitions = msgspec.json.schema_components([Snapshot], ref_template="#/$defs/{name}")
    for definition in definitions.values():
        definition["required"] = list(definition["properties"])  # a field with a default is written too
        definition["description"] = " ".join(definition["description"].split())
    snapshot = definitions.pop("Snapshot")
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **snapshot, "$defs": definitions}


def timestamp(milliseconds: int) -> str:
    """Write epoch milliseconds as ISO 8601, to the second.

    >>> timestamp(86_400_500)
    '1970-01-02T00:00:00Z'
    """
    return (_EPOCH + timedelta(seconds=milliseconds // 1000)).isoformat().replace("+00:00", "Z")
