"""These tests call `keyphrases`, `new-words`, `evaluate --gold` and `Extractor` as users do."""

import csv
import io
import json
import random
from subprocess import PIPE

import pytest
from in_process import from_file, output_of, replay, run, snapshots
from support import (
    CHINESE_WORDS,
    PLAIN_WORDS,
    call,
    eventually,
    feed,
    ordinary,
    published,
    running,
    write_lines,
)

from phrasetide import Extractor, Miner, PhrasetideError
from phrasetide.engine.engine import new_segmenter
from phrasetide.keyphrases.embeddings import bert
from phrasetide.keyphrases.embeddings.word_vectors import has_word2vec
from phrasetide.keyphrases.texts import Document, Texts
from phrasetide.settings import METHODS, Settings

STORY = {
    "id": "a",
    "title": "Heat Pumps Reach Rural Homes",
    "text": "<p>The heat pump is cheap.</p> Owners of a heat&nbsp;pump told the council that heat\r\npumps work.",
}
CHINESE = {
    "id": "b",
    "title": "固态电池量产",
    "text": "👩‍🚀固态电池的成本下降。专家说，固態電池是汽车的未来，固态电池很安全。",
}
ODD = [
    "",
    " ",
    "the of and",
    "。！",
    "x",
    "7",
    "\ud83d heat pump",
    "a\0b river",
    "https://example.com/a",
    "ß İ ﬁ river",
]
FRAGMENTS = [
    *PLAIN_WORDS[:8],
    *CHINESE_WORDS[:8],
    *"the of , . 的 。 5G 12 <b> &amp; \u200b \n\n é".split(" "),
]


needs_word2vec = pytest.mark.skipif(not has_word2vec(), reason="gensim has no build for this Python")
EACH_METHOD = [
    pytest.param(each, marks=[needs_word2vec] * (each in ("cnkprank", "den-idf"))) for each in METHODS
]


@pytest.fixture(autouse=True)
def _no_encoder(monkeypatch):
    monkeypatch.setattr(bert, "is_installed", lambda: False)


def phrases_of(keyphrases):
    return [each.phrase for each in keyphrases]


def labelled(count, seed):
    """Make documents whose keyphrase is the word after "near", which no method could guess."""
    chance, rows = random.Random(seed), []
    for _ in range(count):
        place = chance.choice(["quay", "wharf", "ridge", "marsh", "dune", "ravine", "plaza", "lagoon"])
        sentences = [ordinary(chance) for _ in range(4)]
        text = ". ".join([*sentences[:3], f"It is near {place}, we hear", sentences[3]])
        rows.append({"text": text, "keyphrases": [place, "absent words"]})
    return rows


def test_offsets_point_into_the_text_and_the_title():
    english, chinese = (each[0] for each in Extractor().extract([STORY, CHINESE]))
    assert (english.phrase, chinese.phrase) == ("heat pump", "固态电池")
    assert [STORY["text"][slice(*at)] for at in english.offsets] == [
        "heat pump",
        "heat&nbsp;pump",
        "heat\r\npumps",
    ]
    assert [STORY["title"][slice(*at)] for at in english.title_offsets] == ["Heat Pumps"]
    assert [CHINESE["text"][slice(*at)] for at in chinese.offsets] == ["固态电池", "固態電池", "固态电池"]


@pytest.mark.parametrize("method", EACH_METHOD)
def test_any_documents_give_sound_lists_alone_and_in_a_batch(method):
    chance = random.Random(1)
    texts = ODD + [" ".join(chance.choices(FRAGMENTS, k=chance.randrange(60))) for _ in range(60)]
    extractor = Extractor(method, corpus=texts, keep_copies=True)  # only a batch can show boilerplate
    lists = extractor.extract(texts, top=7)
    assert len(lists) == len(texts) and sum(map(len, lists)) > 150
    for text, found in zip(texts, lists, strict=True):
        assert len(set(phrases_of(found))) == len(found) <= 7
        assert [each.score for each in found] == sorted((each.score for each in found), reverse=True)
        for each in found:
            assert 0 <= each.score < 100
            assert any(
                text[start] == each.phrase[0] and text[end - 1] == each.phrase[-1]
                for start, end in each.offsets
            )
        alone = extractor.extract(text, top=7)[0]
        assert [each.score for each in alone] == pytest.approx([each.score for each in found], abs=2e-4)


@pytest.mark.parametrize("method", EACH_METHOD)
def test_nothing_to_find(method):
    assert Extractor(method).extract([]) == []
    assert Extractor(method).extract(["", "the of"]) == [[], []]


def test_labels_teach_what_people_choose():
    tests = labelled(40, seed=1)

    def hits(extractor):
        lists = extractor.extract(tests, top=1)
        return sum(
            phrases_of(found) == row["keyphrases"][:1] for found, row in zip(lists, tests, strict=True)
        )

    assert hits(Extractor(train=labelled(150, seed=0))) >= 38 > 20 >= hits(Extractor())


def test_one_labelled_document_does_no_harm():
    assert Extractor(train=labelled(1, seed=0)).extract(STORY)[0][0].phrase == "heat pump"


def test_a_miner_knows_what_is_common(tmp_path):
    chance = random.Random(0)
    common = [f"{ordinary(chance)}, the sea wall" for _ in range(200)]
    text = "The sea wall. The sea wall. The sea wall. A tidal lagoon. A tidal lagoon."
    miner = Miner(window="all")
    miner.add(common)
    assert Extractor("stat-textrank").extract(text)[0][0].phrase == "sea wall"
    for method in ("auto", "stat-textrank"):
        assert Extractor(method, corpus=miner).extract(text)[0][0].phrase == "tidal lagoon"
    run(from_file(tmp_path / "feed.jsonl", common), state=tmp_path / "state")
    (line,) = snapshots(
        "keyphrases", "-", "--state", tmp_path / "state", "--format", "json", stdin=text.encode()
    )
    assert line["keyphrases"][0]["phrase"] == "tidal lagoon"


def test_every_record_has_its_line_in_each_format(tmp_path):
    path = write_lines(
        tmp_path / "a.jsonl", [STORY, {"id": "=x\x1b[2J", "text": ""}, CHINESE, {"text": "a river"}]
    )
    output = output_of("keyphrases", path, "--format", "json", "--top", 2)
    lines = list(map(json.loads, output.splitlines()))
    assert [(line["id"], len(line["keyphrases"])) for line in lines] == [
        ("a", 2),
        ("=x\x1b[2J", 0),
        ("b", 2),
        ("4", 1),
    ]
    assert set(lines[0]["keyphrases"][0]) == {"phrase", "score", "offsets", "title_offsets"}
    rows = list(csv.DictReader(io.StringIO(output_of("keyphrases", path, "--format", "csv"))))
    assert [rows[0][name] for name in ("id", "phrase", "field", "start", "end")] == [
        "a",
        "heat pump",
        "text",
        "7",
        "16",
    ]
    table = call("keyphrases", path).stdout
    assert table.startswith("a  heat pump; ") and "\x1b" not in table


@pytest.mark.parametrize("cell", ["{};absent", "{}, absent", "['{}', 'absent']", '["{}"]', "{} | absent"])
def test_labels_in_a_cell(cell):
    rows = [
        {"text": row["text"], "Keywords": cell.format(row["keyphrases"][0])} for row in labelled(60, seed=0)
    ]
    assert (
        phrases_of(Extractor(train=rows).extract(rows[0], top=1)[0])
        == labelled(1, seed=0)[0]["keyphrases"][:1]
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Extractor("rake"), "--method must be"),
        (lambda: Extractor(train=["no labels"]), "has keyphrases"),
        (
            lambda: Extractor(train=[{"text": "a river", "keyphrases": ["sea"]}]).extract("a"),
            "stand in the text",
        ),
        (lambda: Extractor(encoder="some/model"), r"extra \[bert\]"),
        (lambda: Extractor(vectors="missing.txt"), "cannot read missing.txt" if has_word2vec() else "gensim"),
        (lambda: Extractor(vectors=__file__), "does not hold word vectors" if has_word2vec() else "gensim"),
        (lambda: Extractor().extract("a", cut="median"), "mean, mode or a score"),
        (lambda: Extractor().extract("a", top=0), "1 or more"),
        (lambda: Extractor().extract([{"story": "a"}]), "--text-field"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(PhrasetideError, match=message):
        make()


@pytest.mark.parametrize("name", ["sizes.txt", "glove.txt", "packed.txt.gz", "binary.bin"])
@needs_word2vec
def test_vectors_from_a_file(name, tmp_path):
    from gensim.models import KeyedVectors

    vectors = KeyedVectors(2)
    vectors.add_vectors(["Rivers", "bridge", "garden", "..."], [[1, 0], [1, 0.1], [0, 1], [1, 1]])
    vectors.save_word2vec_format(
        str(tmp_path / name), binary=name == "binary.bin", write_header=name != "glove.txt"
    )
    (found,) = Extractor("den-idf", vectors=tmp_path / name).extract("river garden bridge castle")
    assert phrases_of(found) == ["bridge", "river", "garden", "castle"]


@needs_word2vec
def test_cnkprank_says_when_it_has_no_encoder(caplog):
    caplog.set_level("INFO")
    assert "heat pump" in phrases_of(Extractor("cnkprank").extract(STORY)[0])
    assert "word2vec" in caplog.text


def test_new_words_make_a_user_dictionary(tmp_path):
    chance = random.Random(0)

    def rows(word, domain):
        return [{"text": word.join(chance.sample(CHINESE_WORDS, 2)), "desk": domain} for _ in range(30)]

    first, second = rows("数据湖", "it") + rows("氢燃料", "it"), rows("星澜号", "sea") + rows("氢燃料", "sea")
    paths = [write_lines(tmp_path / name, each) for name, each in (("a.jsonl", first), ("b.jsonl", second))]
    both = write_lines(tmp_path / "c.jsonl", first + second)
    by_field = json.loads(output_of("new-words", both, "--domain-field", "desk", "--format", "json"))
    assert {(each["word"], each["domain"]) for each in by_field["words"]} == {
        ("数据湖", "it"),
        ("星澜号", "sea"),
    }
    (tmp_path / "words.txt").write_text(output_of("new-words", *paths, "--format", "jieba"), "utf-8")
    assert sorted((tmp_path / "words.txt").read_text("utf-8").splitlines()) == ["数据湖 n", "星澜号 n"]
    extractor = Extractor(user_dict=tmp_path / "words.txt")
    segmenter = new_segmenter(Settings(user_dict=tmp_path / "words.txt"))
    assert "数据湖" in Texts([Document(first[0]["text"])], segmenter).folded
    assert [each.word for each in extractor.new_words(first)] == ["氢燃料"]
    assert "--domain-field" in call("new-words", *paths, "--domain-field", "dsek", status=1).stderr


def test_take_cuts_again_with_its_new_words():
    chance = random.Random(0)
    texts = [
        f"{left}摸鱼办{right}"
        for left, right in (chance.sample(["和", "的", "与", "在", "是"], 2) for _ in range(20))
    ]
    assert [each.word for each in Extractor().new_words(texts)] == ["摸鱼办"]
    assert phrases_of(Extractor("take").extract(texts)[0]) == ["摸鱼办"]


def test_evaluate_against_gold(tmp_path):
    rows = [
        {
            "text": "The river, the river, the garden",
            "keyphrases": ["Rivers", "garden", "the garden", "absent"],
        },
        {"text": "a castle", "keyphrases": ["castle"]},
        {"text": "a museum", "keyphrases": ["absent"]},
    ]
    path = write_lines(tmp_path / "gold.jsonl", rows)
    report = json.loads(output_of("evaluate", path, "--gold", "--format", "json"))
    results = {(each.pop("method"), each.pop("k")): each for each in report["results"]}
    assert len(results) == 2 * (5 + 4 + 2 if has_word2vec() else 3 + 2)
    # Two of three found in the first document, and one of one in the second. The third does not count.
    expected = {"precision": (2 / 5 + 1 / 5) / 2, "recall": (2 / 3 + 1) / 2, "f1": (4 / 8 + 2 / 6) / 2}
    assert results["TF-IDF", 5] == pytest.approx(expected, abs=1e-4)
    assert results["auto", 10]["precision"] == pytest.approx(0.15)


def test_a_run_sends_each_documents_keyphrases_once_and_in_order(tmp_path):
    rows = [{"id": f"d{number}", **row} for number, row in enumerate(feed(300))]
    path, tagged = write_lines(tmp_path / "feed.jsonl", [*rows, {"text": 7}]), tmp_path / "tagged"
    replay(path, "--state", tmp_path / "state", "--tagged", tagged)
    write_lines(path, [STORY, {"text": "river bridge. " * 200}], "a")
    with tagged.open("a") as file:
        file.write('{"id":"torn","keyph')
    replay(path, "--state", tmp_path / "state", "--tagged", tagged)
    *lines, story, long = published(tagged)
    assert [line["id"] for line in lines] == [row["id"] for row in rows]
    assert all(line["keyphrases"] for line in lines)
    assert (story["keyphrases"][0]["phrase"], story["keyphrases"][0]["title_offsets"]) == (
        "heat pump",
        [[0, 10]],
    )
    assert long["id"] == f"{path}:303" and len(long["keyphrases"][0]["offsets"]) == 100


def test_keyphrases_that_cannot_be_sent_are_not_passed_over(tmp_path):
    path, folder = write_lines(tmp_path / "feed.jsonl", feed(5)), tmp_path / "out"
    arguments = ("--state", tmp_path / "state", "--tagged", folder / "tagged")
    folder.mkdir()
    with running("run", "--input", path, "--no-listen", *arguments, stdout=PIPE, stderr=PIPE) as process:
        eventually(lambda: len(published(folder / "tagged")) == 5)
        folder.rename(tmp_path / "gone")
        write_lines(path, [STORY], "a")
        assert b"cannot write" in process.stderr.readline()
        process.terminate()
        assert process.wait() == 1
    folder.mkdir()
    replay(path, *arguments)
    assert published(folder / "tagged")[-1]["id"] == "a"
