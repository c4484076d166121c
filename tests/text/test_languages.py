"""Each document is read by the rules of its own language."""

import logging
import random

import numpy as np
import pytest

from phrasetide import Miner
from phrasetide.state.log.numbering import PortableTokens, as_tokens, spelt
from phrasetide.state.log.tokens import MARKS, STOP, document_languages, unmarked
from phrasetide.state.log.vocabulary import TRAITS, Vocabulary
from phrasetide.text.fold import fold
from phrasetide.text.languages import libraries
from phrasetide.text.languages.chinese import Segmenter
from phrasetide.text.tokenizer import languages_of, tokenize

SAMPLES = {
    "fr": "Le président de la République est à Paris",
    "de": "Die Preise steigen wieder",
    "es": "Los precios de la vivienda suben",
    "it": "Il governo non ha ancora deciso",
    "pl": "Rząd nie podjął jeszcze decyzji",
    "ru": "Apple представила новый iPhone в Москве",
    "uk": "Уряд ще не ухвалив рішення",
    "ar": "هل ترتفع أسعار النفط؟",
    "fa": "قیمت نفت در بازار افزایش یافت",
    "ja": "電気自動車の普及",
    "zh": "奈雪の茶发布 iPhone 15 Pro",
    "ko": "정말 최고의 영화",
    "th": "รัฐบาลประกาศมาตรการใหม่",
    "und": "2024 :-)",
}
ENGLISH = [
    *(
        "Two die in war",
        "Los Angeles",
        "El Salvador",
        "Rio de Janeiro",
        "Tour de France",
        "Ursula von der Leyen",
    ),
    *(
        "Oscar de la Renta dies",
        "Erdoğan meets Müller",
        "Die Hard",
        "Linux plus BSD plus Plan 9",
        "A naïve café owner",
    ),
    "MAN BITES DOG",
]


def words(text, *, stop=None):
    vocabulary = Vocabulary(fold)
    ids = vocabulary.intern(tokenize([text], Segmenter()))
    ids = ids[ids >= 0]
    if stop is not None:
        ids = ids[(vocabulary.rows[ids, TRAITS] & STOP != 0) == stop]
    return [vocabulary.words[word] for word in vocabulary.words_of(ids)]


def feed(pattern, phrases, documents=30, letters="bcdfgklmnprstvz"):
    """Put each phrase into a pattern, among words that never repeat."""
    choose = random.Random(pattern).choices
    return [
        pattern.format(phrase, *("".join(choose(letters, k=7)) for _ in range(4)))
        for phrase in phrases
        for _ in range(documents)
    ]


def listed(texts, **settings):
    with Miner(window="all", min_pmi=0.5, **settings) as miner:
        miner.add(texts)
        return {row.phrase: row.count for row in miner.snapshot(50).phrases}


@pytest.fixture
def without_extras(monkeypatch):
    for language, library in libraries.LIBRARIES.items():
        monkeypatch.setitem(libraries.LIBRARIES, language, library._replace(modules=("not_installed",)))
    caches = (libraries.is_installed, libraries._warn)
    for each in caches:
        each.cache_clear()
    yield
    for each in caches:
        each.cache_clear()


def test_languages_are_detected_and_names_do_not_mislead():
    assert languages_of(list(SAMPLES.values())) == list(SAMPLES)
    assert languages_of(ENGLISH) == ["en"] * len(ENGLISH)


def test_a_text_is_read_alike_alone_in_a_batch_and_in_another_process():
    texts = [*SAMPLES.values(), "", "L'Ukraine et l’Italie sont d'accord", "中文 한국어 Tシャツです ไทย"]
    together, vocabulary = tokenize(texts, Segmenter()), Vocabulary(fold)
    ids = vocabulary.intern(together).tolist()
    assert vocabulary.intern(PortableTokens.of(together)).tolist() == ids
    assert [token for text in texts for token in vocabulary.intern(tokenize([text], Segmenter()))] == ids


@pytest.mark.parametrize(
    ("text", "content"),
    [
        ("Die Katze war in dem Haus", "katze haus"),
        ("Cats die in the war", "cat die war"),
        ("Los países y los Estados Unidos", "países estados unidos"),
        ("L'Ukraine et l’Italie sont d'accord", "ukraine italie accord"),
        ("Россия и Москва не знают, что такое tokens", "россия москва знают token"),
        ("電気自動車の普及が進む", "電気自動車 普及"),
        ("정말 최고의 영화를 봤다", "최고 영화"),
        ("รัฐบาลและประชาชน", "รัฐบาล ประชาชน"),
    ],
)
def test_each_language_has_its_own_stop_words_and_folding(text, content):
    assert "".join(words(text, stop=False)) == content.replace(" ", "")


def test_an_arabic_question_mark_ends_a_sentence():
    arabic, latin = (tokenize([f"النفط{mark} الذهب"], None).starts for mark in "؟?")
    assert arabic.tolist() == latin.tolist()


def test_any_mix_of_scripts_loses_no_letter_and_keeps_its_documents_apart():
    pieces = [*"ab'’ \n,の気這カー한글ไท้я", "l'", " de la ", "これは", "영화를 ", "ア" * 70]
    choose = random.Random(0).choices
    texts = ["".join(choose(pieces, k=size % 12)) + " " for size in range(1500)]
    tokens, whole = tokenize(texts, Segmenter()), tokenize(texts, None, "en")
    assert len(document_languages(tokens.starts)) == len(texts)
    rows = np.flatnonzero(tokens.starts >= 0)
    assert as_tokens(spelt(tokens, rows)).hashes.tolist() == tokens.hashes[rows].tolist()
    for document in range(len(texts)):
        assert letters_of(tokens, document) == letters_of(whole, document)


def letters_of(tokens, document):
    rows = np.arange(*tokens.bounds[document : document + 2])
    assert tokens.starts[rows[0]] < 0 > tokens.starts[rows[-1]]
    return "".join(map(unmarked, spelt(tokens, rows[tokens.starts[rows] >= 0]).split("\0"))).replace(" ", "")


def test_foreign_stop_words_make_no_phrase_and_stay_words_in_english():
    english = feed("{1} the {0} is {2} of {3}", ["trade war"])
    french = feed("{1} est de la {2} et les {0} sont dans {3}", ["pommes de terre"])
    german = feed("{1} war in der {2} und die {3} ist mit {0} nicht {4}", ["Olaf Scholz"])
    assert listed(english + french + german) == {"trade war": 30, "pommes de terre": 30, "Olaf Scholz": 30}


def test_a_name_has_one_row_and_one_tag_in_all_languages():
    names = ["Tour de France", "Jonas Vingegaards"]
    english, french = (feed(each, names) for each in ("{1} at the {0} is {2}", "{1} est dans le {0} et {2}"))
    with Miner(window="all", min_pmi=0.5) as miner:
        miner.add(english + french)
        assert {row.phrase: row.count for row in miner.snapshot().phrases} == dict.fromkeys(names, 60)
        assert [len(miner.tag(text)) for text in (english[-1], french[-1])] == [1, 1]


@pytest.mark.parametrize(
    ("pattern", "phrase"),
    [
        ("{1}は{0}を{2}に、{3}", "電子書籍リーダー"),
        ("{1} 그리고 {0}를 {2} 그냥 {3}", "로맨틱 코미디"),
        ("{1} และ{0}ของ {2} {3}", "รถยนต์ไฟฟ้า"),
        ("{1} que los {0} son {2} para {3}", "Países Bajos"),
        ("{1} dans une {0} est {2} pour {3}", "prise d'otages"),
    ],
)
def test_a_phrase_is_listed_watched_joined_and_blocked_as_it_is_written(pattern, phrase):
    texts = feed(pattern, [phrase])
    with Miner(window="all", min_pmi=0.5, watch=[phrase]) as miner:
        miner.add(texts)
        snapshot = miner.snapshot()
        assert [(row.phrase, row.count) for row in snapshot.phrases] == [(phrase, 30)]
        assert snapshot.watched[0].count == miner.explain(phrase).count == 30
        joined = miner.transform(texts[0])
        assert phrase.replace(" ", "_") in joined
        assert not set("".join(joined)) & set(MARKS)
    assert listed(texts, block=[phrase]) == {}


def test_without_its_extra_a_language_gives_no_phrases_and_one_notice(without_extras, caplog):
    texts = feed("{1}は電気自動車と「{0}」の新しいバージョンです{2}", ["heat pump"])
    with caplog.at_level(logging.WARNING), Miner(window="all", min_pmi=0.5) as miner:
        miner.add(texts[:15])
        miner.add(texts[15:])
        assert [row.phrase for row in miner.snapshot().phrases] == ["heat pump"]
        assert "の新しいバージョンです" in miner.transform(texts[0])
    assert [".[japanese]" in record.message for record in caplog.records] == [True]


def test_languages_are_stored_and_outlast_the_removal_of_copies(tmp_path):
    texts = [*SAMPLES.values(), *[SAMPLES["fr"] + " et il y reste ce soir"] * 2]
    with Miner(window="all", min_count=1) as miner:
        miner.add(texts)
        miner.save(tmp_path / "saved")
        phrases = miner.snapshot().phrases
    with Miner.load(tmp_path / "saved") as miner:
        log = miner.engine.settled_window().reader()
        assert document_languages(log.tokens(log.extents())) == [*SAMPLES, "fr", "fr"]
        assert miner.snapshot().phrases == phrases


@pytest.mark.parametrize("russian_phrases", [20, 80])
def test_a_language_has_about_its_share_of_the_list(russian_phrases):
    def corpus(pattern, letters, phrases):
        choose = random.Random(letters).choices
        pairs = [" ".join("".join(choose(letters, k=6)) for _ in range(2)) for _ in range(phrases)]
        return [
            text
            for n, pair in enumerate(pairs)
            for text in feed(pattern + f" {n}", [pair], 5 + 20 * n // phrases)
        ]

    english = corpus("{1} of the {0} is {2}", "bcdfgklmnprt", 100 - russian_phrases)
    russian = corpus("{1} и что {0} не {2}", "бвгджзклнпрст", russian_phrases)
    rows = sum(not phrase.isascii() for phrase in listed(english + russian))
    assert abs(rows - russian_phrases / 2) <= 7


def test_the_cases_of_a_russian_name_share_a_row():
    texts = feed("{1} и что {0} не {2}", ["Дональд Трамп", "Дональда Трампа"], letters="бвгджзклнпрст")
    assert len(listed(texts)) == 1
