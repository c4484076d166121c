"""Chinese names are whole, and their counts are those of a search of the text."""

import json
import random

import pytest
from in_process import invoke, output_of
from support import CHINESE_WORDS, JANUARY, OpenMiner, among_ordinary, counts_of, iso, ordinary, write_lines
from trend_feeds import HOUR, documents

from phrasetide import Extractor
from phrasetide.engine import chinese_copier, engine

NAMES = [
    "郑钦文",
    "张本智和",
    "易烊千玺",
    "台风格美",
    "邹市明",
    "吴亦凡",
    "任嘉伦",
    "星澜·远航",
    "唐纳德·特朗普",
]


def around(name, count=30):
    chance = random.Random(name)
    return [name.join(chance.sample(CHINESE_WORDS, 2)) for _ in range(count)]


def searched(phrase, texts):
    return sum(text.count(phrase) for text in texts), sum(phrase in text for text in texts)


@pytest.mark.parametrize("max_words", [1, 2, 6])
def test_names_are_listed_whole_whatever_the_limit_of_words(max_words):
    miner = OpenMiner(window="all", max_words=max_words)
    miner.add(among_ordinary() + [text for name in NAMES for text in around(name)])
    listed = counts_of(miner.snapshot(top=500).to_dict())
    assert {name: listed.get(name) for name in NAMES} == dict.fromkeys(NAMES, 30)
    assert not [phrase for phrase in listed for name in NAMES if phrase in name and phrase != name]
    verdict = miner.explain("张本智").verdict
    assert verdict.rule == "fragment" and "张本智和" in verdict.reason


def test_a_name_of_too_many_pieces_is_left_out_and_not_cut_short():
    miner, name = OpenMiner(window="all"), "鑫淼焱垚犇骉羴猋"
    miner.add(among_ordinary() + around(name))
    assert not [row for row in miner.snapshot(top=500).phrases if row.phrase in name]
    assert (miner.explain(name).verdict.rule, miner.explain(name).count) == ("max_words", 30)
    assert Extractor().new_words(["你好"]) == []


def test_a_stop_word_that_only_follows_a_name_is_no_part_of_it():
    miner = OpenMiner(window="all")
    texts = [f"郑钦文{verb}，{word}" for word in CHINESE_WORDS for verb in "和晒谈赢"]
    miner.add(among_ordinary("易烊千玺的", "固态电池很久") + texts)
    listed = counts_of(miner.snapshot().to_dict())
    assert {"郑钦文", "易烊千玺", "固态电池"} <= listed.keys() and not any(
        "很" in phrase for phrase in listed
    )


def test_the_list_watching_and_explain_agree_with_a_search_as_the_window_slides(monkeypatch):
    monkeypatch.setattr(chinese_copier, "_BLOCK_TOKENS", 300)
    chance, phrases = random.Random(1), ["巴黎奥运", "格美", "邹市明"]
    snippets = ["巴黎奥运", "巴黎奥运", "巴黎奥运会和巴黎奥运", "台风格美", "邹市明天", "邹市明", "red fox"]
    miner, texts = OpenMiner(window="2h", keep_copies=True, watch=phrases), []
    for start in range(0, 1080, 120):
        texts += [f"{ordinary(chance, n % 2)}，{chance.choice(snippets)}" for n in range(120)]
        miner.add({"text": texts[n], "time": iso(JANUARY + 20 * n)} for n in range(start, start + 120))
        snapshot = miner.snapshot(top=500)
        inside = texts[-snapshot.window.documents :]
        rows = [row for row in snapshot.phrases if not row.phrase.isascii()]
        assert "巴黎奥运" in [row.phrase for row in rows]
        for row in [*rows, *snapshot.watched, *map(miner.explain, phrases)]:
            assert (row.count, row.documents) == searched(row.phrase, inside), row.phrase
    example = miner.explain("格美").examples[0]
    assert example.text[example.start : example.end] == "格美"


def test_past_the_memory_limit_a_count_lies_between_that_of_whole_words_and_a_search(monkeypatch):
    monkeypatch.setattr(engine, "BESIDE_THE_WINDOW", 0)
    monkeypatch.setattr(engine, "MIN_WINDOW", 0)
    texts = among_ordinary("巴黎奥运", "巴黎奥运会", each=1500)
    miner = OpenMiner(window="all", keep_copies=True, memory=600_000)
    miner.add(texts)
    snapshot = miner.snapshot()
    assert snapshot.window.max_error and 1500 < counts_of(snapshot.to_dict())["巴黎奥运"] < 3000


def test_a_trend_is_a_whole_name_with_every_document_that_has_it():
    texts = (
        around("邹市明", 12) + [f"{word}，邹市明天" for word in CHINESE_WORDS[:8]] + around("张本智和", 12)
    )
    miner, chance = OpenMiner(), random.Random(0)
    quiet = [(time, ordinary(chance, True), None) for time in range(0, 12 * HOUR, 60)]
    miner.add(documents(quiet, [(11 * HOUR + 60 * n, text, None) for n, text in enumerate(texts)]))
    rows = {row.phrase: (row.recent, sum(row.series)) for row in miner.snapshot().trending}
    assert rows == {"邹市明": (20, 20), "张本智和": (12, 12)}


def test_a_typed_phrase_may_hold_punctuation():
    watch = ["$63,000", "Washington, D.C.", "巴黎 奥运", "巴黎奥运", '"Paris, Texas", fox, heron']
    miner = OpenMiner(window="all", watch=watch)
    miner.add(
        [
            "it cost $63,000",
            "to Washington, D.C. today",
            "Washington DC",
            "in Washington. D.C. said",
            "Washington",
        ]
    )
    miner.add(["D.C.", "巴黎奥运会", "巴黎 奥运", "巴黎。奥运", "Paris, Texas", "a fox in Paris"])
    expected = {
        "$63,000": 1,
        "Washington, D.C.": 2,
        "巴黎 奥运": 2,
        "巴黎奥运": 1,
        "Paris, Texas": 1,
        "fox": 1,
        "heron": 0,
    }
    assert {row.phrase: row.count for row in miner.snapshot().watched} == expected
    assert {phrase: miner.explain(phrase).count for phrase in expected} == expected
    examples = miner.explain("Washington, D.C.").examples
    assert {each.text[each.start : each.end] for each in examples} == {"Washington, D.C.", "Washington DC"}


def test_a_blocked_phrase_may_hold_punctuation():
    blocklist = OpenMiner(block=['"Paris, Texas"', "$63,000"]).lists.current().blocklist
    texts = ["in Paris, Texas", "Paris Texas", "$63,000", "$63", "Paris", "Texas"]
    assert blocklist.allows(texts).tolist() == [False, False, False, True, True, True]


@pytest.fixture
def dated(tmp_path):
    """Write 30 days of one name, and from the 26th another, which is first seen beside a third."""
    rows = [(day, text) for day, text in enumerate(around("郑钦文"))] + [(25, "邹市明天见易烊千玺")]
    rows += [(26 + n % 4, text) for name in ("邹市明", "张本智和") for n, text in enumerate(around(name, 12))]
    records = [{"text": text, "time": iso(JANUARY + day * 86_400)} for day, text in reversed(rows)]
    return records, write_lines(tmp_path / "rows.jsonl", records)


def new_words(*arguments):
    return {
        row["word"]: row
        for row in json.loads(output_of("new-words", *arguments, "--format", "json"))["words"]
    }


def test_new_words_have_a_first_date_and_an_example_with_no_blocked_phrase(dated, tmp_path):
    words = new_words(dated[1])
    assert {word: row["count"] for word, row in words.items()} == {"郑钦文": 30, "邹市明": 13, "张本智和": 12}
    first = iso(JANUARY + 25 * 86_400)
    assert (words["邹市明"]["first_seen"], words["邹市明"]["example"]) == (first, "邹市明天见易烊千玺")
    (tmp_path / "block").write_text("易烊千玺", "utf-8")
    row = new_words(dated[1], "--block", tmp_path / "block")["邹市明"]
    assert row["first_seen"] == first and row["example"] in around("邹市明", 12)


def test_since_keeps_the_words_that_were_not_seen_before(dated, tmp_path):
    records, path = dated
    assert new_words(path, "--since", "4d").keys() == {"邹市明", "张本智和"}
    assert new_words(path, "--since", iso(JANUARY + 26 * 86_400)[:10]).keys() == {"张本智和"}
    assert [each.word for each in Extractor().new_words(records, since="3d")] == ["张本智和"]
    assert "--since is 'soon'" in invoke("new-words", path, "--since", "soon", status=2).stderr
    undated = write_lines(tmp_path / "undated.jsonl", [{"text": row["text"]} for row in records])
    assert "--time-field" in invoke("new-words", undated, "--since", "7d", status=1).stderr
    assert new_words(undated)["郑钦文"]["first_seen"] is None
