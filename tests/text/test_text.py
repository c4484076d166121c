"""The default settings tokenize, fold and list the inputs that trip other tools."""

import json
import random
import textwrap

import pytest
from support import OpenMiner, among_ordinary, counts_of, ordinary, table_counts

from phrasetide.support.arrays import as_text
from phrasetide.text.fold import fold
from phrasetide.text.languages.chinese import Segmenter
from phrasetide.text.tokenizer import tokenize


def mined(texts, **settings):
    miner = OpenMiner(window="all", **settings)
    miner.add(texts)
    return counts_of(miner.snapshot(top=500).to_dict())


def cut(text, segmenter=None):
    """Tokenize a text, and write its words with spaces between and | for a break."""
    tokens = tokenize([text], segmenter or Segmenter())
    spans = list(zip(tokens.starts, tokens.ends, strict=True))[1:-1]
    return " ".join(as_text(tokens.chars[a:b]).strip() if a >= 0 else "|" for a, b in spans)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("the C++ compiler, C++17", "the C++ compiler | C++17"),
        ("use .NET Core", "use .NET Core"),
        ("团队用C#开发", "团队 用 C# 开发"),
        ("COVID-19 booster", "COVID-19 booster"),
        ("U.S. Senate passes GPT-4.5.", "U.S. Senate passes GPT-4.5"),
        ("John F. Kennedy of St. Louis", "John F. Kennedy of St. Louis"),
        ("take vitamin C. Doctors agree", "take vitamin C | Doctors agree"),
        ("Moore’s law, don't", "Moore ’s law | don't"),
        ("TCP/IP by rail/bus", "TCP/IP by rail | bus"),
        ("$1,200 or 3.5% at 9:30", "$1,200 or 3.5% at 9:30"),
        ("Prices fell.Bank shares -- up", "Prices fell | Bank shares | up"),
        ("邮轮星澜·远航靠港", "邮轮 星 澜·远航 靠港"),
        ("Home · Sport · Weather", "Home | Sport | Weather"),
        ("到货了👩‍🚀固态电池真不错👍🏽", "到货 了 | 固态 电池 真不错"),
        ("step 1️⃣ red ❤️ fox \ud83d den", "step | red | fox | den"),
        ("Map at https://example.com/a7?x=1. Go", "Map at | Go"),
        ("详见https://example.com/b2暴雨预警", "详见 | 暴雨 预警"),
        ("see www.example.org or example.com/a-b or a@example.com now", "see | or | or | now"),
        ("见 https://example.org/wiki/暴雨 吧", "见 | 吧"),
        ("<div>R&amp;D&nbsp;budget</div><div>Rail strike</div>", "R&D budget | Rail strike"),
        ('<P class="a>b">heat <b>pump</b><script>var x</script><!-- no -->den', "heat pump | den"),
        ("if a < b and c > d, <Acme Inc> wins", "if a | b and c | d | Acme Inc | wins"),
        ("if a<b then x>y", "if a | b then x | y"),
        ("#城市马拉松#今天开跑[加油]", "城市 马拉松 | 今天 开 跑"),
        ("#维生素C#好", "维生素 C | 好"),
        ("RT @name: red fox via @some_one", "red fox via"),
        ("回复@张三:暴雨预警", "暴雨 预警"),
        ("道路条例(草案)", "道路 条例 | 草案"),
        ("俄军进攻 乌军撤退", "俄军 进攻 | 乌 军 撤退"),
        ("interest\r\nrate\r\n\r\nrise\n \nagain", "interest rate | rise | again"),
        ("的" * 34 + "暴\n雨预警", "的 " * 34 + "暴雨 预警"),
        ("国内快讯\n暴雨预警", "国内 快讯 | 暴雨 预警"),
        ("in\u00adter\u200best \x1b[31mrate\x1b[0m\0rise", "interest rate | rise"),
        ("red " + "x" * 65 + " fox", "red | fox"),
        ("买了T恤和𠀀", "买 了 T恤 和 𠀀"),
    ],
)
def test_words_and_breaks(text, expected):
    assert cut(text) == expected


@pytest.mark.parametrize(
    "same",
    [
        "Issue issues ISSUES",
        "city cities",
        "bus buses",
        "movie movies",
        "LLM LLMs",
        "child children",
        "U.S. US U.S",
        "５Ｇ 5g",
        "電動 电动",
        "café cafe\u0301",
        "don't don’t",
    ],
)
def test_spellings_that_fold_together(same):
    assert len(set(fold(same.split())[0])) == 1


@pytest.mark.parametrize(
    "different", ["news new", "C C++ C#", ".NET net", "US us", "its it", "goods good", "乾隆 干隆"]
)
def test_spellings_that_stay_apart(different):
    assert len(set(fold(different.split())[0])) == len(different.split())


@pytest.mark.parametrize(
    ("snippets", "present", "absent"),
    [
        (["the C++ compiler", "the C compiler"], ["C++ compiler", "C compiler"], []),
        (
            [".NET Core", "COVID-19 booster", "U.S. Senate"],
            [".NET Core", "COVID-19 booster", "U.S. Senate"],
            ["19 booster"],
        ),
        (["邮轮星澜·远航靠港", "Home · Sport · Weather"], [], ["Home Sport", "Sport Weather"]),
        (["到货了👩‍🚀固态电池👍🏽"], ["固态电池"], []),
        (
            ["Map at https://example.com/a7?x=1.", "详见https://example.com/b2暴雨预警"],
            ["暴雨预警"],
            ["example.com"],
        ),
        (
            ["<div>R&amp;D&nbsp;budget</div><div>Rail strike</div>"],
            ["R&D budget", "Rail strike"],
            ["budget Rail"],
        ),
        (["#城市马拉松#今天开跑[加油]", "RT @name:"], ["城市马拉松"], ["加油", "RT", "name"]),
        (["Prices fell. Bank shares rose.", "道路条例(草案)"], ["道路条例"], ["fell Bank", "条例草案"]),
        (
            ["the cost of living is", "的新能源汽车在"],
            ["cost of living", "新能源汽车"],
            ["cost living", "cost of"],
        ),
        (["the large language model"], ["large language model"], ["large language", "language model"]),
        (
            ["the large language model", "a language model"],
            ["large language model", "language model"],
            ["large language"],
        ),
        (
            ["тепловой насос", "pompe à chaleur", "مضخة حرارية", "ヒート ポンプ"],
            ["тепловой насос", "pompe à chaleur", "مضخة حرارية", "ヒート ポンプ"],
            [],
        ),
    ],
)
def test_the_list(snippets, present, absent):
    counts = mined(among_ordinary(*snippets))
    assert [phrase for phrase in present if counts.get(phrase, 0) < 30] == []
    assert [phrase for phrase in absent if phrase in counts] == []


def test_a_latin_name_inside_chinese_keeps_its_spaces_and_case():
    assert mined(among_ordinary("新款iPhone 15 Pro今天开售"))["iPhone 15 Pro"] == 30


@pytest.mark.parametrize(
    ("common", "rare"),
    [
        ("5G基站", "５Ｇ基站"),
        ("电动汽车补贴", "電動汽車補貼"),
        ("電動汽車補貼", "电动汽车补贴"),
        ("café owner", "cafe\u0301 owner"),
        ("supply chain issues", "Supply Chain Issue"),
        ("New York", "new york"),
        ("5G 基站", "5G基站"),
    ],
)
def test_one_row_in_the_commonest_spelling(common, rare):
    counts = mined(among_ordinary(rare, each=10) + among_ordinary(common, each=20, seed=1))
    assert counts[common] == 30
    assert rare not in counts


def test_nothing_spans_a_title_and_its_body():
    miner = OpenMiner(window="all", keep_copies=True)
    miner.add([{"title": "Prices fell", "text": "Bank shares"}] * 3)
    assert {gram for gram in table_counts(miner) if len(gram) > 1} == {("price", "fell"), ("bank", "share")}


def test_wrapped_prose_counts_like_unwrapped():
    chance = random.Random(0)
    texts = [" ".join(f"{ordinary(chance)} with an interest rate," for _ in range(6)) for _ in range(30)]
    assert mined([textwrap.fill(text, 72) for text in texts]) == mined(texts)


@pytest.mark.parametrize("texts", [[], ["你好"], ["red fox"], ["👍"], ["red fox"] * 3, ["the the the the"]])
@pytest.mark.parametrize("scorer", ["quality", "paper"])
def test_too_little_text_gives_finite_figures(texts, scorer):
    miner = OpenMiner(window="all", scorer=scorer, min_pmi=0, min_words=1, keep_copies=True)
    miner.add(texts)
    snapshot = miner.snapshot().to_dict()
    json.dumps(snapshot, allow_nan=False)
    assert snapshot["window"]["documents"] == len(texts)


@pytest.mark.parametrize("library", ["rjieba", "jieba"])
def test_a_user_dictionary_changes_the_cut_for_one_miner_only(library):
    text = "星澜电池和5G基站上市"
    assert cut(text, Segmenter(library, [("星澜电池", None), ("5G基站", 500)])) == "星澜电池 和 5G基站 上市"
    assert "星澜电池" not in cut(text)


@pytest.mark.parametrize(
    "text",
    ["星瀾電池 100 nz\r\n\r\n远航号\r\n", "星瀾電池,100,nz\n,,\n远航号,,", '"星瀾電池";"100"\n远航号\t\tn'],
)
def test_a_user_dictionary_is_read_as_jieba_or_a_spreadsheet_writes_it(text, tmp_path):
    (tmp_path / "words.txt").write_bytes(text.encode("utf-8-sig"))
    miner = OpenMiner(window="all", user_dict=tmp_path / "words.txt", keep_copies=True)
    miner.add(["星澜电池，远航号"] * 3)
    assert set(table_counts(miner)) == {("星澜电池",), ("远航号",)}


@pytest.mark.parametrize("library", ["rjieba", "jieba"])
def test_a_long_run_with_no_punctuation_is_cut_into_words(library):
    assert cut("暴雨预警" * 600, Segmenter(library)).split().count("预警") == 600


def test_a_text_is_cut_the_same_alone_and_in_any_batch():
    chance = random.Random(0)
    pieces = [
        *" \n\r\0.,:/-'&#@[]<>+$%·。“”",
        "a",
        "B",
        "1",
        "s",
        "电池",
        "暴",
        "𠀀",
        "\ud83d",
        "\ufe0f",
        "\u200d",
        "\u0301",
    ]
    pieces += [
        "http://",
        "www.",
        "RT",
        "&amp;",
        "<b>",
        "<script>",
        "<!--",
        "\x1b[",
        "NET",
        "回复",
        "é",
        "ﬁ",
        "x" * 40,
    ]
    texts = ["".join(chance.choices(pieces, k=chance.randrange(25))) for _ in range(1500)]
    tokens = tokenize(texts, Segmenter())
    words = [
        as_text(tokens.chars[a:b]) if a >= 0 else a for a, b in zip(tokens.starts, tokens.ends, strict=True)
    ]
    for number, text in enumerate(texts):
        alone = tokenize([text], Segmenter())
        expected = [
            as_text(alone.chars[a:b]) if a >= 0 else a for a, b in zip(alone.starts, alone.ends, strict=True)
        ]
        assert words[tokens.bounds[number] : tokens.bounds[number + 1]] == expected, ascii(text)
    assert all(fold([word for word in words if isinstance(word, str)])[0])
