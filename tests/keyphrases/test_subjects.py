"""These tests check that keyphrases name a story's subject: whole names, and nothing from around the story."""

import random

import pytest
from in_process import replay, snapshots
from support import ordinary, published, write_lines

from phrasetide import Extractor, Miner
from phrasetide.keyphrases.methods.candidates import candidates
from phrasetide.keyphrases.names import with_names
from phrasetide.keyphrases.parts_of_speech import PartOfSpeech
from phrasetide.keyphrases.selection import written
from phrasetide.keyphrases.texts import Document, Texts
from phrasetide.text.languages.chinese import Segmenter

FOOTER = "Subscribe to the Harbour Gazette newsletter"


def phrases_of(keyphrases):
    return [each.phrase for each in keyphrases]


def stories(count):
    chance = random.Random(0)
    return [
        {"id": str(number), "text": f"{ordinary(chance)}. {ordinary(chance)} by a tidal lagoon. {FOOTER}."}
        for number in range(count)
    ]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Bank of America lent it. The bank fell.", "bank of america"),
        ("Thousands of Texans flew to Rio de Janeiro on Friday.", "texan rio de janeiro"),
        ("It sued First Interstate over a Swedish loan.", "first interstate"),
        ("Rivers Rise In Reading\n\nThe rivers rise fast in Reading today.", "reading reading"),
    ],
)
def test_names_are_told_by_their_capitals(text, names):
    texts = with_names(Texts([Document(text, max(text.find("\n"), 0))], Segmenter()))
    assert " ".join(texts.folded[word] for word in texts.words[texts.pos == PartOfSpeech.NAME]) == names


def test_a_late_noun_phrase_is_a_candidate_only_whole():
    text = "The river is there. " * 60 + "They fear a coastal storm surge in the night."
    found = candidates(Texts([Document(text)], Segmenter()))
    phrases = written(found, found.first, found.last)
    assert "coastal storm surge" in phrases and "coastal storm" not in phrases


def test_a_name_is_not_cut_and_places_in_passing_do_not_lead():
    text = (
        "Floods closed the branches of a lender in the valley, and the floods are still rising, the council said. "
        "Bank of America moved its staff to dry offices. Customers of Bank of America queued in the rain, and "
        "the flood damage at Bank of America will take months to repair. Rescue boats came from Norway, Peru and Chad."
    )
    best = phrases_of(Extractor().extract(text, top=6)[0])
    assert {"floods", "Bank of America"} <= set(best)
    assert not {"America", "Bank", "Norway", "Peru", "Chad"} & set(best)


def test_a_chinese_title_is_not_echoed():
    story = {
        "title": "市长主持召开会议",
        "text": "市长昨天主持召开会议，研究养老服务和老旧小区改造。养老服务要覆盖社区，老旧小区改造要加装电梯。"
        "各区要增加养老服务的床位，把老旧小区改造作为民生工程。",
    }
    best = phrases_of(Extractor().extract(story, top=4)[0])
    assert "养老服务" in best and not {"主持", "召开", "主持召开"} & set(best)


def test_another_language_keeps_its_own_stop_words():
    text = (
        "Die Regierung will die Wärmepumpe fördern, weil die Wärmepumpe mit dem Strom aus der Region läuft."
    )
    best = phrases_of(Extractor().extract(text, top=20)[0])
    assert {"Wärmepumpe", "Regierung", "Strom"} <= set(best)
    assert not {"die", "weil", "mit", "dem", "aus", "der"} & set(" ".join(best).lower().split())


def test_a_footer_is_no_keyphrase_even_of_the_first_documents():
    rows = stories(12)
    for row, found in zip(rows, Extractor().extract(rows, top=50), strict=True):
        assert not any("Gazette" in phrase for phrase in phrases_of(found))
        (lagoon,) = (each for each in found if each.phrase == "tidal lagoon")
        assert row["text"][slice(*lagoon.offsets[0])] == "tidal lagoon"
    assert "Harbour Gazette" in phrases_of(Extractor(keep_copies=True).extract(rows, top=50)[-1])


def test_two_sightings_are_not_boilerplate_and_calls_teach_nothing():
    extractor = Extractor()
    for row in range(3):
        for found in extractor.extract(stories(6)[2 * row : 2 * row + 2], top=50):
            assert "Harbour Gazette" in phrases_of(found)


def test_a_corpus_teaches_what_is_boilerplate():
    *corpus, last = stories(12)
    assert "Harbour Gazette" not in phrases_of(Extractor(corpus=corpus).extract(last, top=50)[0])


def test_a_blocked_phrase_that_runs_into_a_footer_still_blocks():
    rows = [{"text": row["text"].replace("lagoon. S", "lagoon S")} for row in stories(12)]
    assert "tidal lagoon" in phrases_of(Extractor().extract(rows, top=50)[-1])
    assert "tidal lagoon" not in phrases_of(Extractor(block=["lagoon subscribe"]).extract(rows, top=50)[-1])


def test_the_command_and_a_run_leave_out_a_footer(tmp_path):
    path = write_lines(tmp_path / "feed.jsonl", stories(12))
    command = ("keyphrases", path, "--format", "json", "--top", 50)
    assert "Gazette" not in str(snapshots(*command))
    assert "Gazette" in str(snapshots(*command, "--keep-copies"))
    replay(path, "--tagged", tmp_path / "tagged")
    lines = published(tmp_path / "tagged")
    assert "Gazette" in str(lines[0]) and "Gazette" not in str(lines[2:])


def test_a_miner_and_a_restarted_run_know_their_boilerplate(tmp_path):
    *earlier, last = stories(13)
    miner = Miner(window="all")
    miner.add(earlier)
    assert "Gazette" not in str(Extractor(corpus=miner).extract(last, top=50))
    path, tagged = write_lines(tmp_path / "feed.jsonl", earlier), tmp_path / "tagged"
    replay(path, "--state", tmp_path / "state", "--tagged", tagged)
    replay(write_lines(path, [last], "a"), "--state", tmp_path / "state", "--tagged", tagged)
    line = published(tagged)[-1]
    assert line["id"] == last["id"] and "Gazette" not in str(line)
