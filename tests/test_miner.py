"""`Miner` as a notebook uses it: frames and other inputs, printing, saving, copying and closing."""

import copy
import inspect
import json
import multiprocessing
import pickle
import random
import signal
import threading
import weakref
from dataclasses import fields
from importlib import resources

import numpy as np
import pandas as pd
import polars as pl
import pytest
from in_process import from_file, replay, run
from support import (
    JANUARY,
    FakeClock,
    among_ordinary,
    call,
    contents,
    feed,
    ordinary,
    table_counts,
    write_lines,
)

from phrasetide import Extractor, Miner, PhrasetideError
from phrasetide.engine import engine
from phrasetide.schema import json_schema
from phrasetide.service import embedded
from phrasetide.settings import Settings
from phrasetide.state.checkpoint.store import Store

ROWS = feed(300, step=3600)


def mined(documents=ROWS, **settings):
    (miner := Miner(**settings)).add(documents)
    return miner


def result(miner):
    return contents(miner.snapshot().to_dict())


def test_every_setting_is_a_named_keyword_with_the_default_of_the_commands():
    keywords = inspect.signature(Miner).parameters
    defaults = {field.name: keywords[field.name].default for field in fields(Settings)}
    assert Settings(**defaults) == Settings(window="all")


@pytest.mark.parametrize(
    "shape",
    [
        pd.DataFrame,
        lambda rows: pd.DataFrame(rows).convert_dtypes(),
        lambda rows: pd.DataFrame(rows).assign(time=lambda frame: pd.to_datetime(frame.time)),
        lambda rows: pd.DataFrame(rows).set_index("time"),
        lambda rows: pd.DataFrame(
            {"text": [row["text"] for row in rows]}, pd.to_datetime([row["time"] for row in rows])
        ),
        lambda rows: pd.DataFrame(rows).itertuples(),
        lambda rows: [row | {"time": np.datetime64(row["time"][:-1])} for row in rows],
        lambda rows: pd.DataFrame(rows).pipe(
            lambda frame: frame[["text"]].set_index(pd.to_datetime(frame.time).rename("when"))
        ),
        lambda rows: (pd.DataFrame(rows[start : start + 100]) for start in range(0, 300, 100)),
        lambda rows: (row for _, row in pd.DataFrame(rows).iterrows()),
        pl.DataFrame,
        lambda rows: pl.LazyFrame(rows).with_columns(pl.col("time").str.to_datetime(time_zone="UTC")),
    ],
)
def test_the_rows_of_a_dated_archive_all_count_in_any_shape(shape):
    assert result(mined(shape(ROWS))) == result(mined())
    assert result(mined())["window"]["documents"] == len(ROWS)


@pytest.mark.parametrize(
    "shape",
    [
        pd.Series,
        pl.Series,
        np.array,
        lambda texts: pl.Series(texts).str.split(" "),
        lambda texts: (text.split() for text in texts),
    ],
)
def test_columns_and_token_lists_are_texts(shape):
    texts = [row["text"] for row in ROWS]
    assert table_counts(mined(shape(texts)).engine) == table_counts(mined(texts).engine)


@pytest.mark.parametrize("window", ["all", "6h"])
@pytest.mark.parametrize("shape", [list, tuple, pd.DataFrame, pl.LazyFrame])
def test_documents_that_come_newest_first_are_sorted(shape, window):
    rows = feed(1000, step=90)
    rows[500] = rows[500] | {"time": "2026-01-01T00:00:00Z"}
    assert result(mined(shape(rows[::-1]), window=window)) == result(mined(rows, window=window))


def test_a_mistyped_text_field_is_named_though_the_titles_can_be_read(caplog):
    mined([{"title": row["text"], "summary": "red fox"} for row in ROWS], text_field="sumary")
    assert "'sumary' (they have: 'title', 'summary')" in caplog.text


def test_a_run_keeps_the_settings_of_a_saved_miner_but_for_those_that_it_is_given(tmp_path):
    rows = [{"headline": row["text"], "time": row["time"]} for row in ROWS[:100]]
    mined(rows, text_field="headline", block=["heat pump"], user_dict=["暴雨预警"]).save(tmp_path / "state")
    for stop, options, min_count in ((200, (), 3), (300, ("--min-count", 7), 7)):
        path = write_lines(tmp_path / "a.jsonl", ROWS[100:stop])
        last = replay(path, "--state", tmp_path / "state", *options)[-1]
        assert (last["window"]["documents"], last["window"]["min_count"]) == (stop, min_count)
        assert "heat pump" not in str(last)
    assert replay(path, "--state", tmp_path / "state", "--window", "30m")[-1]["window"]["documents"] == 1


def test_the_last_dates_of_a_list_settle_the_order_of_its_first(monkeypatch):
    monkeypatch.setattr(embedded, "_BUFFERED", 64)
    rows = [
        {"text": row["text"], "time": f"{number // 15 + 1:02}/03/2026"} for number, row in enumerate(ROWS)
    ]
    for documents in (rows, rows[::-1]):
        window = mined(documents, window="7d").snapshot().window
        assert (window.documents, window.newest) == (105, "2026-03-20T00:00:00Z")


def test_labelled_texts_are_many_documents_and_a_row_is_never_tokens():
    assert (
        mined(pd.Series(["a", "b", "c"], ["Intro", "Description", "Usage"])).snapshot().window.documents == 3
    )
    rows = (row for _, row in pd.DataFrame(ROWS).rename(columns={"text": "headline"}).iterrows())
    assert result(mined(rows, text_field="headline")) == result(mined())


def test_chinese_tokens_are_joined_again():
    assert (
        mined([["固态", "电池", str(number)] for number in range(5)], keep_copies=True)
        .explain("固态电池")
        .count
        == 5
    )


@pytest.mark.parametrize("documents", [pd.DataFrame(ROWS).iterrows(), [(1, "a text")], b"a text", 7])
def test_what_cannot_be_documents_is_an_error(documents):
    with pytest.raises(PhrasetideError, match="give"):
        Miner().add(documents)


@pytest.mark.parametrize(
    "missing", [None, float("nan"), np.float32("nan"), pd.NA, pd.NaT, np.datetime64("NaT", "s")]
)
def test_missing_values_are_missing(missing):
    rows = [row | {"title": row["text"], "text": missing, "author": missing, "id": missing} for row in ROWS]
    rows[100] |= {"time": missing}
    miner = mined([*rows, missing])
    assert (miner.snapshot().window.documents, miner.rejects) == (300, {"empty": 1})
    assert not any(extent.authors.any() for extent in miner.engine.settled_window().reader().extents())
    assert {example.id for example in miner.explain("heat pump").examples} == {None}


def test_a_deleted_account_is_no_author():
    window = mined([row | {"author": "[deleted]"} for row in ROWS]).engine.settled_window()
    assert not any(extent.authors.any() for extent in window.reader().extents())


@pytest.mark.parametrize("count", [10, 5000])
def test_documents_that_came_before_an_error_count(count):
    def failing():
        yield from (f"red fox {number}" for number in range(count))
        raise ConnectionError

    with pytest.raises(ConnectionError):
        (miner := Miner()).add(failing())
    assert miner.snapshot().window.documents == count


def test_the_extractor_reads_a_frame():
    assert Extractor().extract(pd.DataFrame(ROWS[:20])) == Extractor().extract(ROWS[:20])


def test_lists_may_be_given_as_lists(tmp_path):
    miner = mined(
        block=["heat pumps"], watch={"rail strike"}, alias={"prices": ["cost of living", "interest rate"]}
    )
    miner.save(tmp_path)
    for snapshot in (miner.snapshot(top=None), Miner.load(tmp_path).snapshot(top=None)):
        phrases = [row.phrase for row in snapshot.phrases]
        assert "heat pump" not in phrases and "prices" in phrases
        assert [row.phrase for row in snapshot.watched] == ["rail strike"]
    assert "heat pump" not in call("top", "--state", tmp_path).stdout
    with pytest.raises(PhrasetideError, match="the block list, line 2"):
        Miner(block=["red fox", "!!"])


def test_results_print_as_tables_in_which_text_stays_text():
    miner = mined(among_ordinary("heat pump", "AT&T <i>stock</i> $5"))
    snapshot, explanation = miner.snapshot(), miner.explain("AT&T stock")
    assert ["#", "phrase", "score", "count", "documents"] in map(str.split, str(snapshot).splitlines())
    assert "heat pump" in repr(snapshot) and "360 documents" in repr(miner)
    assert explanation.verdict.reason in repr(explanation)
    assert "AT&amp;T" in snapshot._repr_html_() and "<i>" not in explanation._repr_html_()


@pytest.mark.parametrize(("library", "kind"), [(None, pd.DataFrame), ("polars", pl.DataFrame)])
def test_a_snapshot_gives_frames(library, kind):
    snapshot = mined().snapshot()
    frame = snapshot.to_frame(library=library)
    assert isinstance(frame, kind) and list(frame["phrase"]) == [row.phrase for row in snapshot.phrases]
    assert len(frame.columns) == 5 + len(snapshot.weights)
    assert len(Miner().snapshot().to_frame("trending", library=library)["phrase"].str.contains("a")) == 0


def test_the_shipped_schema_is_that_of_the_types():
    """To renew it, write `json.dumps(json_schema(), indent=1)` to the file."""
    assert (
        json.loads((resources.files("phrasetide.data") / "snapshot.schema.json").read_text()) == json_schema()
    )


def saved_and_loaded(miner, folder):
    miner.save(folder)
    return Miner.load(folder)


@pytest.mark.parametrize("window", ["all", "3d"])
@pytest.mark.parametrize(
    "duplicate",
    [
        saved_and_loaded,
        lambda miner, _: pickle.loads(pickle.dumps(miner)),
        lambda miner, _: copy.deepcopy(miner),
    ],
)
def test_a_copy_goes_on_as_the_original_does(duplicate, window, tmp_path):
    miner = mined([*ROWS[:200], ""], window=window, min_count=2, user_dict=["暴雨预警"])
    twin = duplicate(miner, tmp_path)
    more = [*ROWS[200:], ROWS[-1] | {"text": ROWS[199]["text"]}]
    twin.add(more)
    assert miner.snapshot().window.newest == ROWS[199]["time"]
    miner.add(more)
    assert (result(twin), twin.rejects) == (result(miner), {"empty": 1})
    assert twin.explain("heat pump") == miner.explain("heat pump")


@pytest.mark.parametrize("window", ["all", "1h"])
def test_a_miner_at_its_memory_limit_can_be_saved(window, tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "BESIDE_THE_WINDOW", 0)
    monkeypatch.setattr(engine, "MIN_WINDOW", 0)
    rows = [row | {"text": f"{row['text']}, serial{n}"} for n, row in enumerate(feed(4000, step=1))]
    before = (miner := mined(rows, window=window, memory=600_000)).snapshot().window
    after = saved_and_loaded(miner, tmp_path).snapshot().window
    assert before.max_error and after.documents == before.documents


def test_the_commands_open_a_saved_miner_and_a_miner_opens_a_run(tmp_path):
    state, miner = tmp_path / "state", mined(ROWS[:100])
    for _ in range(2):  # a second save replaces the first
        miner.save(state)
    assert contents(json.loads(call("top", "--state", state, "--format", "json").stdout)) == result(miner)
    assert not (state / "state.sqlite").stat().st_mode & 0o077

    source = from_file(tmp_path / "a.jsonl", ROWS[100:200])
    assert run(source, state=state, window="all").snapshots[-1]["window"]["documents"] == 200
    with pytest.raises(PhrasetideError, match="documents that this miner lacks"):
        miner.save(state)
    (loaded := Miner.load(state)).add(ROWS[200:])
    loaded.save(state)
    assert run(source, state=state, window="all").snapshots[-1]["window"]["documents"] == 300
    assert result(Miner.load(state, min_count=9)) == result(mined(min_count=9))


def test_a_loaded_miner_can_be_copied_and_saved_in_turn_to_two_folders(tmp_path):
    run(from_file(tmp_path / "a.jsonl", ROWS[:100]), state=tmp_path / "a", window="all")
    miner = copy.deepcopy(Miner.load(tmp_path / "a", min_count=np.int64(4), min_pmi=np.float64(2)))
    for start, name in ((100, "b"), (150, "a"), (200, "b")):
        miner.add(ROWS[start : start + 50])
        miner.save(tmp_path / name)
    assert result(Miner.load(tmp_path / "b")) == result(mined(ROWS[:250], min_count=4, min_pmi=2))


def test_an_interrupted_save_loses_nothing_for_the_next(tmp_path, monkeypatch):
    write = Store._write_spans

    def interrupted(store, spans):
        monkeypatch.undo()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        write(store, spans)

    monkeypatch.setattr(Store, "_write_spans", interrupted)
    with pytest.raises(KeyboardInterrupt):
        (miner := mined()).save(tmp_path)
    assert result(saved_and_loaded(miner, tmp_path)) == result(miner)


def test_one_row_is_one_document_and_its_cells_may_be_arrays():
    frame = pd.DataFrame(ROWS[:3]).assign(author=[np.array(["one writer", "another"])] * 3)
    for row in (frame.iloc[0], next(frame.itertuples())):
        assert mined(row).snapshot().window.documents == 1


def test_loading_what_is_no_state_says_so(tmp_path):
    with pytest.raises(PhrasetideError, match="holds no state"):
        Miner.load(tmp_path / "absent")


def _add_in_child(miner, results):
    miner.add(ROWS[200:])
    results.put(result(pickle.loads(pickle.dumps(miner))))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_can_go_on():
    miner, context = mined(ROWS[:200]), multiprocessing.get_context("fork")
    miner.snapshot()
    child = context.Process(target=_add_in_child, args=(miner, results := context.Queue()), daemon=True)
    child.start()
    assert results.get(timeout=60) == result(mined())
    assert miner.snapshot().window.documents == 200


def test_a_closed_miner_has_no_threads_and_says_that_it_is_closed():
    before = set(threading.enumerate())
    with mined(clock=FakeClock(JANUARY + 10**7)) as miner:
        miner.snapshot()
        log = weakref.ref(miner.engine.window._counter.log)
    miner.close()
    assert log() is None
    assert set(threading.enumerate()) <= before
    with pytest.raises(PhrasetideError, match="closed"):
        miner.add("red fox")


def test_transform_joins_the_words_of_each_phrase():
    miner = mined()
    texts = ["The Heat  Pumps broke, as the cost of living rose.", "", None, "新的固态电池 and a heat. Pump"]
    assert miner.transform(texts) == [
        ["The", "Heat_Pumps", "broke", "as", "the", "cost_of_living", "rose"],
        [],
        [],
        ["新", "的", "固态电池", "and", "a", "heat", "Pump"],
    ]
    assert miner.transform("heat pump rail strike", delimiter="+") == ["heat+pump", "rail+strike"]
    assert miner.transform([["a", "heat", "pump"]]) == miner.transform(
        pd.DataFrame({"text": ["a heat pump"]})
    )
    assert miner.transform(float("nan")) == []
    assert miner.tagger().tag("a heat pump") == miner.tag("a heat pump") != []


@pytest.mark.parametrize("seed", range(2))
def test_transform_joins_just_what_tag_finds_in_any_number_of_batches(seed):
    chance, tagger = random.Random(seed), mined().tagger()
    pieces = ["heat pump", "heat", "pump", "cost of living", "of", "rail strike", ","]
    texts = [" ".join([*chance.choices(pieces, k=6), ordinary(chance)]) for _ in range(3000)]
    for text, tokens, mentions in zip(texts, tagger.transform(texts), tagger.tag(texts), strict=True):
        spans = [text[each.start : each.end].replace(" ", "_") for each in mentions]
        assert [token for token in tokens if "_" in token] == [span for span in spans if "_" in span]
        assert " ".join(tokens).replace("_", " ").split() == text.replace(",", "").split()
