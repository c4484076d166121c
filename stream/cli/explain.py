"""`explain`: load the last checkpoint beside the miner, and ask about one phrase."""

from pathlib import Path
from typing import Any

import msgspec

from phrasetide.cli.console import printable
from phrasetide.cli.show import write, write_csv, write_table
from phrasetide.schema import Explanation
from phrasetide.service.stored.loading import load_as_published

_BARS = "▁▂▃▄▅▆▇█"


def explain_phrase(phrase: str, state: str, form: str) -> None:
    engine, run_state, stories = load_as_published(Path(state))
    explanation = engine.explain(phrase, run_state.top, stories)
    header = ["feature", "value", "weight", "part"]
    rows: list[tuple[Any, ...]] = [
        (name, *msgspec.structs.astuple(part)) for name, part in explanation.features.items()
    ]
    if form == "json":
        write(msgspec.json.encode(explanation).decode() + "\n")
    elif form == "csv":
        facts = {
            "phrase": explanation.phrase,
            "rule": explanation.verdict.rule,
            "reason": explanation.verdict.reason,
        }
        facts |= {name: getattr(explanation, name) for name in ("count", "documents", "score")}
        write_csv([*facts, *header], [(*facts.values(), *row) for row in rows or [("",) * len(header)]])
    else:
        write("".join(printable(line) + "\n" for line in _summary(explanation)))
        if rows:
            write("\n")
            write_table(*explanation.feature_table()[:2])
        for example in explanation.examples:
            source = " ".join(filter(None, (example.time, example.source, example.id, example.url)))
            write(
                f"\n{printable(source)}" * bool(source) + f"\n  {printable(' '.join(example.text.split()))}\n"
            )


def _summary(explanation: Explanation) -> list[str]:
    score = "" if explanation.score is None else f", score {explanation.score:.3f}"
    lines = [
        f"{explanation.phrase}: {explanation.verdict.reason}",
        f"count {explanation.count:,}, documents {explanation.documents:,}{score}",
    ]
    if story := explanation.story:
        lines.append(
            f"trending under {story.phrase!r}: {story.recent} recent documents, {story.expected:g} expected"
        )
    if any(series := explanation.series):
        bars = "".join(_BARS[-(-count * (len(_BARS) - 1) // max(series))] for count in series)
        lines.append(f"{bars} from {explanation.series_start}, up to {max(series):,} documents a step")
    return lines
