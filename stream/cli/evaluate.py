"""`evaluate`: count files once, and compare the ways to rank them."""

import logging
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

from phrasetide.cli.mine import count_files
from phrasetide.cli.show import write, write_csv, write_table
from phrasetide.engine.engine import Engine
from phrasetide.ranking.evaluation.experiments import MIN_COUNT, PRECISION_RANKS, Evaluation, evaluate
from phrasetide.settings import Settings
from phrasetide.support.errors import InputError, OutputError, SettingsError

log = logging.getLogger(__name__)


def evaluate_files(
    paths: Sequence[str], encoding: str | None, form: str, plot: str | None, options: dict[str, Any]
) -> None:
    if plot and Path(plot).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise SettingsError(f"--plot is {plot!r}; end the name with .png, .svg or .pdf")
    if plot and not find_spec("matplotlib"):
        raise SettingsError("--plot needs Matplotlib; install phrasetide with its extra [plot]")
    settings = Settings(window="all", **options)
    options["min_count"] = min(MIN_COUNT, settings.min_count or MIN_COUNT)
    engine = Engine.from_options(window="all", **options)
    count_files(engine, paths, encoding)
    window = engine.settled_window()
    counts = window.freeze(settings.min_count_for(window.totals.words))
    evaluation = evaluate(counts, window.freeze(options["min_count"]), engine.knowledge, settings)
    if not any(result.recall for result in evaluation.results):
        raise InputError(
            "no entry of the knowledge base occurs twice in the text; name a fitting one with --kb"
        )

    header = [
        "experiment",
        "method",
        "threshold",
        "precision",
        "recall",
        "f1",
        *(f"p@{rank}" for rank in PRECISION_RANKS),
    ]
    rows = [
        (*msgspec.structs.astuple(each)[:-1], *map(each.precision_at.get, PRECISION_RANKS))
        for each in evaluation.results
    ]
    if form == "json":
        write(msgspec.json.encode({"results": evaluation.results}).decode() + "\n")
    else:
        (write_csv if form == "csv" else write_table)(header, rows)
    if plot:
        _plot(evaluation, plot)


def _plot(evaluation: Evaluation, path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    for method, (recall, precision) in evaluation.curves.items():
        first = min(9, len(recall) // 10)  # the precision of a few phrases is noise
        axes.plot(recall[first:], precision[first:], label=method)
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    axes.grid(alpha=0.3)
    axes.legend()
    try:
        figure.savefig(path, dpi=150)
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror}; check its folder") from error
