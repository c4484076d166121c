"""What a source puts around its documents is not counted, and names in the news are."""

import copy
import random

import pytest

from phrasetide import Miner
from phrasetide.text.boilerplate.remover import BoilerplateRemover
from phrasetide.text.markup import FILLER, strip_markup

WHO = "Pilots Tenants Growers Judges Dentists Anglers Plumbers Curators Brewers Rangers".split()
DID = "inspected mocked funded blamed mapped priced visited audited".split()
WHERE = "overnight upstream abroad indoors lately twice quietly again downtown".split()
PLANTED = ["wind farm", "toll bridge", "seed bank"]
CHINESE = "村民 渔船 码头 修好 参观 灯塔 大桥 春天 集市 稻田 学校 暴雨 列车 果园 工厂 湖泊 医院".split()
OUTLETS = ["Quay Courier", "Moor Gazette", "Fen Observer"]


def headlines(count, seed=0):
    chance = random.Random(seed)
    return [
        f"{chance.choice(WHO)} {chance.choice(DID)} {chance.choice(['a', 'the', 'their'])} {PLANTED[number % 3]} "
        f"{chance.choice(['and', 'but', 'or'])} {chance.choice(DID)} it {chance.choice(WHERE)}"
        for number in range(count)
    ]


def listed(documents, **settings):
    with Miner(min_pmi=0, **settings) as miner:
        miner.add(documents)
        return {row.phrase: row.documents for row in miner.snapshot(None).phrases}


def stripped(texts, titles=None, sources=None):
    nothing = [None] * len(texts)
    found = BoilerplateRemover().strip(texts, titles or nothing, sources or nothing)
    assert list(map(len, found)) == list(map(len, texts))
    return found


DRESSES = {
    "outlet": lambda text, outlet, n: {"title": f"{text} - {outlet}"},
    "bar before": lambda text, outlet, n: {"title": f"{outlet} | {text}"},
    "bracket": lambda text, outlet, n: {"text": f"[{outlet}] {text}"},
    "label": lambda text, outlet, n: {"text": f"Quay Courier: {text}"},
    "no stop": lambda text, outlet, n: {"text": f"{text} Subscribe to Quay Courier today"},
    "after a short word": lambda text, outlet, n: {"text": f"{text} too. Quay Courier"},
    "in capitals": lambda text, outlet, n: {"text": f"{text} Quay Courier Newsletter"},
    "after a comma": lambda text, outlet, n: {"text": f"{text}, more in the Quay Courier app"},
    "before a comma": lambda text, outlet, n: {"text": f"Thanks for reading Quay Courier, {text}"},
    "with a handle": lambda text, outlet, n: {
        "text": f"{text}. Tell Quay Courier at @quay or https://q.test now."
    },
    "very long": lambda text, outlet, n: {
        "text": f"{text} This Quay Courier page {'is no advice and ' * 40}may err"
    },
    "own line": lambda text, outlet, n: {"text": f"{text}\nQuay Courier"},
    "numbered": lambda text, outlet, n: {"text": f"{text} (Quay Courier {n} views)"},
    "address": lambda text, outlet, n: {"text": f"{text}. Quay Courier app https://quay.test/{WHO[n % 9]}"},
    "dateline": lambda text, outlet, n: {
        "title": WHO[n % 9],
        "text": f"{WHO[n % 7]} (Quay Courier) - {text}",
    },
    "title again": lambda text, outlet, n: {
        "title": text,
        "text": f"<p>{WHO[n % 9]} left.</p><p>Our piece <a href='/{n}'>{text}</a> ran earlier in {outlet}.</p>",
    },
    "link to itself": lambda text, outlet, n: {
        "title": f"{text} - {outlet} {WHO[n % 10]}",
        "text": f"<a href='/{n}'>{text}</a>&nbsp;&nbsp;<font>{outlet} {WHO[n % 10]}</font>",
        "source": f"{outlet} {WHO[n % 10]}",
    },
}


@pytest.mark.parametrize("dress", DRESSES)
def test_thirty_dressed_items_list_what_the_bare_ones_do(dress):
    bare = headlines(30, seed=len(dress))
    dressed = [DRESSES[dress](text, OUTLETS[n % 3], n) for n, text in enumerate(bare)]
    found = listed(dressed)
    assert {phrase: found.get(phrase) for phrase in PLANTED} == dict.fromkeys(PLANTED, 10)
    marks = ("Courier", "Gazette", "Observer", "Quay", "piece", "earlier", "https", "Subscribe")
    assert [phrase for phrase in found if any(mark in phrase for mark in marks)] == []
    assert any(mark in phrase for phrase in listed(dressed, keep_copies=True) for mark in marks)


@pytest.mark.parametrize(
    "lead",
    ["Mara Lindqvist {}", "Mara Lindqvist: {}", "{} #Mara Lindqvist#", "{} says Mara Lindqvist", "U.S. {}"],
)
def test_a_name_that_is_on_half_of_the_headlines_stays(lead):
    texts = [lead.format(text) if n % 2 else text for n, text in enumerate(headlines(60))]
    assert stripped(texts) == texts


@pytest.mark.parametrize(
    ("edge", "inside"),
    [
        ("{} - Mara Lindqvist", "Critics of Mara Lindqvist {}"),
        ("Mara Lindqvist | {}", "Why Mara Lindqvist {}"),
        ("{} joining Lindqvist strike", "Lindqvist strike {}"),
        ("【林海月】{}", "记者说林海月夺冠{}"),
        ("{} after Lindqvist strike", "{}"),
        ("{}, Mara Lindqvist says", "{}"),
    ],
)
def test_a_name_at_an_edge_stays_if_it_also_stands_inside_sentences_or_goes_on_from_one(edge, inside):
    texts = [(edge, inside, inside, "{}")[n % 4].format(text) for n, text in enumerate(headlines(200))]
    assert stripped(texts) == texts


def test_a_slogan_that_spreads_stays_and_a_new_footer_goes():
    texts = [f"{text}. Save the pier" if n > 200 and n % 3 else text for n, text in enumerate(headlines(600))]
    assert stripped(texts) == texts
    texts = [f"{text}. Get the app" if n > 200 else text for n, text in enumerate(headlines(600))]
    assert 20 <= sum("Get the app" in text for text in stripped(texts)) < 30


def test_chinese_openings_closings_and_column_titles_go():
    chance = random.Random(1)
    news = [
        "".join(
            chance.sample(
                CHINESE,
                5,
            )
        )
        for _ in range(200)
    ]
    titles = ["港口简讯" if n % 5 == 0 else news[-n] for n in range(200)]
    texts = [
        f"{title}\n\n海港网消息（晚间）：{news[n]}{' 点击查看原文' * (n % 6 == 0)}"
        for n, title in enumerate(titles)
    ]
    found = stripped(texts, titles)
    assert all(each in text for each, text in zip(news, found, strict=True))
    assert [sum(mark in text for text in found) for mark in ("海港网", "晚间", "原文", "简讯")] == [
        2,
        2,
        2,
        15,
    ]


def test_a_small_source_has_its_own_share():
    texts = [f"{text} | Tide Notes" if n % 50 == 49 else text for n, text in enumerate(headlines(1000))]
    sources = ["tides.test" if n % 50 == 49 else "big.test" for n in range(1000)]
    assert sum("Tide" in text for text in stripped(texts, sources=sources)) == 2
    assert stripped(texts) == texts


def test_outlets_go_even_if_each_is_rare_but_second_halves_that_never_recur_stay():
    names = [f"{one} {other}" for one in WHO for other in WHERE]
    chance = random.Random(2)
    found = stripped([f"{text} - {chance.choice(names)}" for text in headlines(400)])
    assert not any(text.split()[-1] != "-" for text in found[200:])
    songs = [f"{text} - {name}" for text, name in zip(headlines(90), names, strict=True)]
    assert stripped(songs) == songs


def test_repeats_of_one_text_and_texts_that_are_all_template_are_left_to_the_copy_filter():
    for texts in (
        ["Wind farm opens - village cheers"] * 20,
        [f"Lot {n}: wind farm. Sold" for n in range(20)],
    ):
        assert stripped(texts) == texts


@pytest.mark.parametrize("seed", range(3))
def test_batches_and_restarts_change_nothing(seed):
    chance = random.Random(seed)
    rows = [
        chance.choice(list(DRESSES.values()))(text, OUTLETS[n % 3], n)
        for n, text in enumerate(headlines(300))
    ]
    titles, sources = ([row.get(name) for row in rows] for name in ("title", "source"))
    texts = [
        "\n\n".join(filter(None, (row.get("title"), row.get("text")))) + chance.choice(["", "#"])
        for row in rows
    ]
    remover, found = BoilerplateRemover(), []
    while (done := len(found)) < len(texts):
        some = slice(done, done + chance.randint(1, 20))
        remover.strip(texts[some], titles[some], sources[some], learn=False)
        found += remover.strip(texts[some], titles[some], sources[some])
        remover = BoilerplateRemover(remover.to_bytes())
    assert found == stripped(texts, titles, sources) != texts


def test_a_saved_miner_knows_the_boilerplate_and_its_examples_are_whole():
    texts = [{"text": f"{text} - Quay Courier", "source": "quay.test"} for text in headlines(12)]
    with Miner() as miner:
        miner.add(texts[:6])
        with copy.deepcopy(miner) as loaded:
            loaded.add(texts[6:])
            assert loaded.explain("Quay Courier").count == 2
            example = loaded.explain("wind farm").examples[0]
    assert example.text.endswith("Quay Courier") and (example.source, example.language) == ("quay.test", "en")


def test_a_blocked_outlet_is_masked_and_its_documents_are_still_examples():
    with Miner(block=["Quay Courier"]) as miner:
        miner.add([{"text": text, "source": "The Quay Courier"} for text in headlines(9)])
        assert {example.source for example in miner.explain("wind farm").examples} == {"The ████████████"}


@pytest.mark.parametrize("seed", range(3))
def test_any_text_keeps_its_length(seed):
    chance = random.Random(seed)
    pieces = [*" -|:.([])\n\0#@/<>&*_", "Quay", "wind farm", "港口", "https://", "\ud800", "12", "&amp;"]
    texts = ["".join(chance.choices(pieces, k=chance.randrange(12))) for _ in range(2000)]
    titles = [text[: chance.randrange(8)] for text in texts]
    assert stripped(texts, titles, chance.choices([None, "Quay", "", 7, " - "], k=len(texts))) != texts


@pytest.mark.parametrize(
    ("text", "seen"),
    [
        ("a **heat** pump, *night* __train__ and ~~old~~ _lamp_", "a heat pump, night train and old lamp"),
        ("the [night](https://a.test/x_(y)) train, 固态**电池**", "the night train, 固态电池"),
        *(
            (same, same)
            for same in ("2*3*4 f**k s**t snake_case_name", "* one\n* two * three", "[加油](真的) a~b~c")
        ),
    ],
)
def test_markdown_is_left_out_where_it_is_markdown(text, seen):
    assert len(strip_markup(text)) == len(text) and strip_markup(text).replace(FILLER, "") == seen
