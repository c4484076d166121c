"""`explain`."""

import json

import pytest
from support import JANUARY, among_ordinary, call, iso, replay, snapshots, write_lines
from trend_feeds import HOUR, background, documents, surge

from phrasetide import Miner
from phrasetide.state import examples


@pytest.fixture(scope="module")
def miner():
    texts = among_ordinary(
        "heat pump", "the large language model", "30 percent", "prices jumped", "zzqv", "health care bill"
    )
    counted = Miner(window="all")
    counted.add(
        [*texts, "tidal lagoon", "tidal lagoons", *among_ordinary("health-care bill", each=4, seed=1)]
    )
    return counted


@pytest.mark.parametrize(
    ("phrase", "rule", "value", "limit"),
    [
        ("Tidal Lagoon", "min_count", 2, 3),
        ("never seen", "min_count", 0, 3),
        ("one two three four five six seven", "max_words", 7, 6),
        ("the large", "stop_word_at_edge", None, None),
        ("30 percent", "date", None, None),
        ("prices jumped", "clause", None, None),
        ("zzqv", "spelling", None, None),
        ("large language", "fragment", 1, None),
        ("harbour", "min_words", 1, 2),
        ("health-care bill", "duplicate", None, None),
    ],
)
def test_the_rule_that_dropped_a_phrase_and_by_how_much(phrase, rule, value, limit, miner):
    verdict = miner.explain(phrase, top=10_000).verdict
    assert (verdict.rule, verdict.value, verdict.limit) == (rule, value, limit)


def test_the_pmi_cut_and_the_end_of_the_list(miner):
    second = miner.snapshot(2).phrases
    verdict = miner.explain(second[1].phrase, top=1).verdict
    assert (verdict.rule, verdict.value, verdict.limit) == (
        "top",
        *(pytest.approx(row.score, abs=1e-6) for row in second[::-1]),
    )
    strict = Miner(window="all", min_pmi=50)
    strict.add(among_ordinary("heat pump"))
    verdict = strict.explain("heat pump").verdict
    assert (verdict.rule, verdict.limit, 3 < verdict.value < 50) == ("min_pmi", 50, True)


@pytest.mark.parametrize("scorer", ["quality", "paper"])
def test_the_parts_add_up_to_the_published_score(scorer):
    miner = Miner(window="all", scorer=scorer)
    miner.add(among_ordinary("heat pump", "rail strike"))
    snapshot = miner.snapshot()
    explanations = [miner.explain(row.phrase) for row in snapshot.phrases[:2]]
    assert len({each.baseline for each in explanations}) == 1
    for row, each in zip(snapshot.phrases, explanations, strict=False):
        assert (each.verdict.value, each.count, each.documents) == (row.rank, row.count, row.documents)
        assert each.baseline + sum(part.part for part in each.features.values()) == pytest.approx(
            row.score, abs=1e-3
        )
        assert {name: part.value for name, part in each.features.items()} == pytest.approx(
            row.features, abs=1e-5
        )


def test_series_story_and_examples_from_a_state_and_their_expiry(tmp_path):
    rows = documents(background(0, 24), surge("grid outage", 23 * HOUR, 30))
    rows.append(
        {
            "text": "<b>Grid outages</b> \x1b[2J \ud83d",
            "time": iso(JANUARY + 24 * HOUR - 1),
            "url": "https://example.com/a",
        }
    )
    path, state = write_lines(tmp_path / "a.jsonl", rows[:-1]), ("--state", tmp_path / "state")
    with path.open("a") as file:
        file.write(json.dumps(rows[-1]) + "\n")
    replay(path, *state)
    (told,) = snapshots("explain", "grid", "outage", *state, "--format", "json")
    assert (told["series"], told["series_start"], told["series_step_seconds"]) == (
        [0] * 23 + [31],
        iso(JANUARY),
        HOUR,
    )
    assert told["story"]["recent"] == 31
    assert [each["text"][each["start"] : each["end"]] for each in told["examples"]] == ["Grid outages"] + [
        "grid outage"
    ] * 4
    assert told["examples"][0]["url"] == "https://example.com/a"
    shown = call("explain", "grid outage", *state).stdout
    assert "trending under 'grid outage'" in shown
    assert "\x1b" not in shown
    assert call("explain", "grid outage", *state, "--format", "csv").stdout.startswith("phrase,rule")

    replay(write_lines(path, documents(background(24 * HOUR, 25)), "a"), *state)
    (told,) = snapshots("explain", "grid outage", *state, "--format", "json")
    assert (told["count"], told["examples"]) == (0, [])
    assert b"example.com" not in (tmp_path / "state/state.sqlite").read_bytes()


def test_the_store_of_examples_is_bounded(monkeypatch):
    monkeypatch.setattr(examples, "MOST_DOCUMENTS", 100)
    miner = Miner()
    miner.add(documents(background(0, 10)))
    assert miner.explain("bus fare").examples[0].time == iso(JANUARY + 10 * HOUR - 300)
    assert sum(len(shelf.texts) for shelf in miner.window.examples) == 100
