"""Repeats of one text count once, by default."""

import random
from contextlib import closing

import pytest
from support import JANUARY, PLAIN_WORDS, OpenMiner, ordinary, table_counts
from trend_feeds import FOOTER, WIRE
from windows import ingest, reopen, save

from phrasetide.state.checkpoint.store import Store


def count(phrase, texts, **settings):
    miner = OpenMiner(window="all", **settings)
    miner.add(texts)
    return miner.explain(phrase).count


def stories(number, seed=0):
    chance = random.Random(seed)
    return [f"{ordinary(chance)}, heat pump." for _ in range(number)]


def test_a_footer_counts_once_and_the_stories_count():
    texts = [f"{story} {FOOTER}" for story in stories(100)]
    assert [count(phrase, texts) for phrase in ("heat pump", "Harbour Post", "morning briefing")] == [
        100,
        1,
        1,
    ]
    assert count("Harbour Post", texts, keep_copies=True) == 100


def test_short_stories_survive_a_long_footer():
    texts = [
        f"The {word} {other} opens. Heat pump sales rise. {FOOTER}"
        for word in PLAIN_WORDS[:5]
        for other in PLAIN_WORDS[5:11]
    ]
    assert count("heat pump", [f"A new {text}" for text in texts]) == 30


@pytest.mark.parametrize(
    "form", ["{place} (Wire) - {text}", "{place}: {text}", "{place}, Jan 2 - {text} Edited in {place}."]
)
def test_a_wire_story_counts_once_under_any_dateline(form):
    texts = [
        {"title": "Lagoon wall cracks", "text": form.format(place=place.upper(), text=WIRE)}
        for place in PLAIN_WORDS[:40]
    ]
    assert [
        count(phrase, texts) for phrase in ("tidal lagoon", "lagoon wall", "repairs may take", "turbines")
    ] == [1] * 4


def test_case_links_and_tags_do_not_hide_a_copy():
    text = "the night train to the coast is running again at last"
    texts = [text, text.upper(), f"{text} https://example.com/1", f"{text}! #rail", f"Wow: {text}"]
    assert count("night train", texts) == 1


def test_a_quoted_repost_counts_once_and_each_comment_counts():
    chance = random.Random(0)
    texts = [f"{ordinary(chance, True)}，暴雨预警//@甲:转发微博//@乙:跨海大桥今日通车" for _ in range(200)]
    assert [count(phrase, texts) for phrase in ("暴雨预警", "跨海大桥", "转发微博")] == [200, 1, 1]
    assert count("rail strike", [f"{story} RT @name: rail strike today" for story in stories(50)]) == 1


def test_short_posts_are_not_copies():
    assert count("night train", ["save night trains"] * 300) == 300


def test_once_the_first_has_expired_the_next_copy_counts():
    miner, counts = OpenMiner(window="1h"), []
    for minute in range(0, 100, 10):
        miner.add(
            {"text": text, "time": JANUARY + 60 * minute}
            for text in [*stories(1, minute), FOOTER * (minute != 60)]
        )
        counts.append(miner.explain("Harbour Post").count)
    assert counts == [1, 1, 1, 1, 1, 1, 0, 1, 1, 1]


@pytest.mark.parametrize("seed", range(10))
def test_discounting_is_the_same_for_any_batching_and_restart(seed, tmp_path):
    chance = random.Random(seed)
    pieces = [ordinary(chance) for _ in range(12)] + ["red fox", "grey heron", "//@name: old news"]
    documents = [
        (
            (JANUARY + 5 * number - chance.choice([0, 0, 90])) * 1000,
            chance.choice([". ", ", "]).join(chance.choices(pieces, k=chance.randint(1, 6))),
        )
        for number in range(400)
    ]
    settings = {"window": "3m", "min_count": 1}
    whole = OpenMiner(**settings)
    ingest(whole, documents)
    with closing(Store(tmp_path)) as store:
        done = 0
        while done < len(documents):
            miner = reopen(store, settings)
            ingest(miner, documents[done : (done := done + chance.choice([1, 9, 70]))])
            save(miner, store)
    assert table_counts(miner) == table_counts(whole) != {}


def test_old_fingerprints_do_not_pile_up():
    chance, miner = random.Random(0), OpenMiner(window="10s")
    for second in range(100):
        ingest(miner, [((JANUARY + second) * 1000, f"{ordinary(chance)} {second} {n}") for n in range(2000)])
    assert len(miner.settled_window()._encoder.copies) < 100_000
