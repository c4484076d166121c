"""Knowledge bases are read, compiled and downloaded by `kb`, and scored against by `evaluate`."""

import gzip
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from in_process import output_of, snapshots
from support import OpenMiner, among_ordinary, call

from phrasetide.ranking.evaluation import baselines
from phrasetide.ranking.grams import Grams
from phrasetide.ranking.knowledge.base import from_phrases
from phrasetide.ranking.knowledge.files import read_knowledge
from phrasetide.ranking.phrases.candidates import from_rows, short_enough

ENTRIES = ["heat pump", "Rail strike", "固态电池", "cost of living"]
DUMP = gzip.compress(
    "page_title\n!!!\nHeat_pump\nRail_strike_(1989)\n固態電池\nList_of_birds\nCost_of_living\n".encode()
)


def same(one, other):
    return [column.tolist() for column in one[:5]] == [column.tolist() for column in other[:5]]


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "text.txt").write_text(
        "\n".join(among_ordinary("heat pump", "rail strike", "tidal lagoon")), encoding="utf-8"
    )
    (tmp_path / "list.txt").write_text("\n".join(ENTRIES), encoding="utf-8")
    return tmp_path / "text.txt"


@pytest.fixture
def mirror(tmp_path):
    for language, data in (("en", DUMP), ("de", DUMP[:-9]), ("fr", b"<html>Please sign in</html>")):
        folder = tmp_path / f"mirror/{language}wiki/latest"
        folder.mkdir(parents=True)
        (folder / f"{language}wiki-latest-all-titles-in-ns0.gz").write_bytes(data)
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    "data",
    [
        DUMP,
        "\r\n".join(ENTRIES).encode("utf-16"),
        "\n\n".join(f' "{entry}",' for entry in ENTRIES).encode("utf-8-sig"),
        "\n".join(f"{entry}\t12" for entry in ENTRIES).encode(),
        "\n".join(f"{entry},12" for entry in ENTRIES * 2).encode(),
    ],
)
def test_lists_as_people_save_them(data, tmp_path):
    (tmp_path / "list").write_bytes(data)
    assert same(read_knowledge([tmp_path / "list"]), from_phrases(ENTRIES))


@pytest.mark.parametrize("row", ["{1},a note", '{0};"{1}";1,5', "{1}"])
def test_a_spreadsheet_gives_its_first_column_of_words(row, tmp_path):
    rows = ["# my terms,", *(row.format(*each) for each in enumerate(ENTRIES))]
    (tmp_path / "terms.CSV").write_text("\r\n".join(rows), encoding="utf-8-sig")
    assert same(read_knowledge([tmp_path / "terms.CSV"]), from_phrases(ENTRIES))


def test_a_compiled_base_ranks_like_its_list_and_merges_with_others(corpus, tmp_path):
    call("kb", "list.txt", cwd=tmp_path)
    miners = [OpenMiner(window="all", kb=tmp_path / name) for name in ("phrases.kb", "list.txt")]
    for miner in miners:
        miner.add(corpus.read_text("utf-8").splitlines())
    compiled, listed = (miner.snapshot() for miner in miners)
    assert compiled.phrases and (compiled.phrases, compiled.weights) == (listed.phrases, listed.weights)
    (tmp_path / "more.txt").write_text("heat wave")
    assert same(
        read_knowledge([tmp_path / "phrases.kb", tmp_path / "more.txt"]),
        from_phrases([*ENTRIES, "heat wave"]),
    )
    (tmp_path / "cut.kb").write_bytes((tmp_path / "phrases.kb").read_bytes()[:-70])
    assert "build it again" in call("mine", corpus, "--kb", tmp_path / "cut.kb", status=1).stderr


def test_a_download_and_its_failures_leave_the_last_good_file(mirror, tmp_path):
    build = partial(
        call, "kb", "--mirror", mirror, "--output", tmp_path / "wiki.kb", "--language", env={"no_proxy": "*"}
    )
    build("en")
    for language, cause in (("de", "unfinished gzip"), ("fr", "not a title dump"), ("xx", "404")):
        assert cause in build(language, status=1).stderr
    assert same(read_knowledge([tmp_path / "wiki.kb"]), from_phrases(ENTRIES))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mirror", "wiki.kb"]


def test_evaluate_runs_the_three_experiments_and_plots(corpus, tmp_path):
    arguments = ["evaluate", corpus, "--kb", tmp_path / "list.txt", "--min-count", 20]
    (report,) = snapshots(*arguments, "--format", "json", "--plot", tmp_path / "curves.svg")
    results = {(each["experiment"], each["method"]): each for each in report["results"]}
    assert [experiment for experiment, _ in results] == ["stages"] * 3 + ["measures"] * 3 + ["methods"] * 5
    # Three phrases occur 30 times each, and two of them are entries.
    assert [results["methods", "TF-IDF"][key] for key in ("precision", "recall", "f1")] == [0.6667, 1, 0.8]
    assert "TextRank" in (tmp_path / "curves.svg").read_text()
    assert "ToPMine" in output_of(*arguments)


def test_the_baselines_on_a_worked_example():
    miner = OpenMiner(window="all", min_count=1, keep_copies=True)
    miner.add(["red fox"] * 4 + ["red oak"] * 2 + ["fox", "oak", "elm", "elm"])
    grams = Grams(miner.view().window_counts)
    found = from_rows(grams, short_enough(grams, miner.settings), miner.settings)
    at = [grams.folded(row) for row in found.rows].index(["red", "fox"])
    # 16 words: red 6, fox 5, together 4. The table is [[4, 2], [1, 9]].
    assert baselines.t_score(found)[at] == pytest.approx((4 - 6 * 5 / 16) / 2)
    assert baselines.chi_square(found)[at] == pytest.approx(16 * (4 * 9 - 2 * 1) ** 2 / (6 * 10 * 5 * 11))
    assert baselines.tf_idf(found)[at] == pytest.approx(4 * 0.916290732)
    # red = 0.15 + 0.85 (fox + oak), fox = 0.15 + 0.85 · 2/3 red, oak = 0.15 + 0.85 · 1/3 red
    red = 0.405 / (1 - 0.85**2)
    assert baselines.textrank(found)[at] == pytest.approx(red + 0.15 + 0.85 * 2 / 3 * red, rel=1e-3)


def test_a_file_that_version_0_2_compiled_still_loads():
    earlier = read_knowledge([Path(__file__).parent.parent / "data/format-1.kb"])
    assert same(earlier, from_phrases(["heat pump", "night train service", "固态电池"]))
