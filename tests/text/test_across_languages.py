"""A name is one name, whichever language and form it comes in."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from phrasetide import Miner
from phrasetide.text.blocking import Blocklist
from phrasetide.text.tokenizer import languages_of

ENGLISH = "The {1} of {2} said that {0} was with the {3} and {4}"
FRENCH = "Les {1} sont dans une {2} avec {0} pour les {3} qui {4}"


def texts(pattern, phrase, count):
    choose = random.Random(pattern + phrase).choices
    return [
        pattern.format(phrase, *("".join(choose("bcdfgklmnprt", k=7)) for _ in range(4)))
        for _ in range(count)
    ]


@pytest.mark.parametrize(
    ("forms", "other"),
    [
        (["Istanbul", "İstanbul", "istanbul", "İSTANBUL", "I\u0307stanbul"], "Istanbullu"),
        (["Işık", "IŞIK", "ışık"], "aşık"),
        (["Paris", "PARİS"], "pari"),
        (["Дональд Трамп", "Дональда Трампа", "Дональдом Трампом"], "Дональд трамплин"),
        (["Вадим", "Вадима"], "Вадик"),
    ],
)
def test_any_form_of_a_name_blocks_the_others(forms, other):
    for form in forms:
        assert Blocklist([form]).allows([*forms, other]).tolist() == [False] * len(forms) + [True]


def test_a_blocked_arabic_name_is_blocked_with_its_particles():
    allowed = Blocklist(["الكويت"]).allows(["والكويت", "بالكويت", "للكويت", "وللكويت", "بيت"])
    assert allowed.tolist() == [False] * 4 + [True]


@pytest.mark.parametrize(
    ("pattern", "phrase", "blocked"),
    [
        ("Bu {1} için bir {2} ve {0} ile daha çok {3} olarak", "İstanbul Belediyesi", "Istanbul"),
        ("Это не {1} и что для {0} он был {2} но", "Дональда Трампа", "Трамп"),
    ],
)
def test_a_blocked_name_is_not_listed_in_another_form(pattern, phrase, blocked):
    for block in ([], [blocked]):
        with Miner(block=block) as miner:
            miner.add(texts(pattern, phrase, 9))
            assert (phrase in [row.phrase for row in miner.snapshot().phrases]) == (not block)


@pytest.mark.parametrize("name", ["Hamas Brigades", "Tour de France", "Hamas", "Vingegaards"])
def test_a_name_in_two_languages_is_one_story_of_its_full_size(name):
    old = texts(ENGLISH, "it", 300) + texts(FRENCH, "lui", 300)
    random.Random(0).shuffle(old)
    new, start = texts(ENGLISH, name, 8) + texts(FRENCH, name, 8), datetime(2026, 1, 1, tzinfo=UTC)
    minutes = [*range(0, 1200, 2), *[1400] * len(new)]
    with Miner(window="1d", recent="1h") as miner:
        miner.add(
            {"text": text, "time": (start + timedelta(minutes=minute)).isoformat()}
            for text, minute in zip(old + new, minutes, strict=True)
        )
        stories = miner.snapshot().trending
    assert [(story.phrase, story.recent, story.expected) for story in stories] == [(name, 16, 0)]


@pytest.mark.parametrize("pattern", [ENGLISH, FRENCH])
def test_a_name_from_one_language_is_joined_in_another(pattern):
    with Miner() as miner:
        miner.add(texts(pattern, "Hamas Brigades", 9))
        for (text,) in (texts(each, "Hamas Brigades", 1) for each in (ENGLISH, FRENCH)):
            assert "Hamas_Brigades" in miner.transform(text)
            assert [mention.phrase for mention in miner.tag(text)] == ["Hamas Brigades"]


def test_a_borrowed_name_or_symbol_does_not_change_the_language():
    samples = {
        "zh": ["周末去看了ドラえもん的新电影，真的很好看", "初音ミク上海演唱會門票今天開售"],
        "ja": ["東京タワー", "ありがとう", "綺麗な薔薇です", "東京五輪男子マラソン日本代表選考会"],
        "en": ["β-blockers cut deaths", "θ-join algorithms", "α β γ decay rates"],
        "el": ["Η Apple και η Google", "Η κυβέρνηση αποφάσισε"],
    }
    for language, each in samples.items():
        assert languages_of(each) == [language] * len(each)
