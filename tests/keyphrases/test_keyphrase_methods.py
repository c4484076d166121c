"""Each method must give what its formulas give on a small example."""

import json
import math
from importlib import resources

import numpy as np
import pytest

from phrasetide.keyphrases.background import Background
from phrasetide.keyphrases.embeddings.word_vectors import WordVectors
from phrasetide.keyphrases.methods import cnkprank, signals
from phrasetide.keyphrases.methods.auto import Auto, shipped_network
from phrasetide.keyphrases.methods.baselines import textrank, tf_idf
from phrasetide.keyphrases.methods.candidates import candidates
from phrasetide.keyphrases.methods.den_idf import den_idf
from phrasetide.keyphrases.methods.neural_network import NeuralNetwork, TrainingSet, fit, joined
from phrasetide.keyphrases.methods.stat_textrank import stat_textrank, word_ranks
from phrasetide.keyphrases.methods.take import take
from phrasetide.keyphrases.new_words import new_words
from phrasetide.keyphrases.parts_of_speech import PartOfSpeech
from phrasetide.keyphrases.phrases import find_phrases
from phrasetide.keyphrases.selection import Cutoff, Ranked, choose, written
from phrasetide.keyphrases.texts import Document, Texts
from phrasetide.text.languages.chinese import Segmenter


def texts_of(*documents):
    return Texts([Document(each) if isinstance(each, str) else each for each in documents], Segmenter())


def scores_of(ranked, document=0):
    found = ranked.phrases
    rows = zip(written(found, found.first, found.last), ranked.scores, found.document, strict=True)
    return {phrase.lower(): score for phrase, score, number in rows if number == document}


def settled(links, restart):
    """Solve rank = 0.15 restart + 0.85 Σ w(j, i) / out(j) · rank(j), where links[j][i] is w(j, i)."""
    shares = np.array(links, float) / np.sum(links, axis=1, keepdims=True).clip(1e-12)
    return np.linalg.solve(np.eye(len(restart)) - 0.85 * shares.T, 0.15 * np.array(restart))


def test_a_part_of_speech_depends_on_the_neighbours():
    texts = texts_of("We model the distributed systems of a model, using the return. 新的数据")
    assert [PartOfSpeech(pos).name for pos in texts.pos[1:-1]] == (
        "STOP VERB DETERMINER ADJECTIVE NOUN OF DETERMINER NOUN PAUSE VERB DETERMINER NOUN FULL_STOP ADJECTIVE OF NOUN"
    ).split()


def test_take():
    texts = texts_of(
        "The river bridge, the river bridge, the river, the old river garden, the bridge is old."
    )
    # The runs are river bridge (twice), river, old river garden and bridge; "old" has no noun.
    # Phraseness is the length's prior (a word is two characters) times P(last word | the words before).
    phraseness = np.array([0.39 * 2 / 4, 0.14, 0.07 * 1 / 1, 0.14])
    purity = np.array([0.29, 0.56, 0.29, 0.56])
    # Uses over uses alone: river 4 / 1, bridge 3 / 1, old 2 / 1, garden 1 / 1 (never alone).
    degree = np.array([4 + 3, 4, 2 + 4 + 1, 3])
    expected = sum(
        weight * (each - each.min()) / np.ptp(each)
        for weight, each in ((0.4, phraseness), (0.2, purity), (0.4, degree))
    )
    phrases = ["river bridge", "river", "old river garden", "bridge"]
    assert scores_of(take(texts)) == pytest.approx(dict(zip(phrases, expected, strict=True)))
    assert expected[0] == pytest.approx(0.8)


def test_take_wants_two_uses_where_there_are_enough():
    nouns = "river garden museum engine farmer island doctor forest kitchen village".split()
    found = scores_of(take(texts_of(", ".join([*nouns, *nouns, "castle"]))))
    assert set(found) == set(nouns)


def test_new_words():
    around = ["城市", "学生", "公司", "记者"]
    first = [f"{left}数据湖{right}" for left, right in zip(around, around[::-1], strict=True)]
    first += ["城市氢燃料学生", "公司氢燃料记者"]
    everywhere = ["学生锂电池公司", "城市锂电池记者"]
    documents = [Document(text, domain="a") for text in first + everywhere]
    documents += [Document(text, domain="b") for text in everywhere]
    lake, fuel = new_words([texts_of(*documents)], 5)
    # Domain a has 30 words. Neither half of these words occurs elsewhere, so each pᵢ − p is 1 / 30 with its
    # smoothing. 数据湖 has four different neighbours on each side, and 氢燃料 two.
    assert (lake.word, lake.domain, lake.count, lake.entropy) == ("数据湖", "a", 4, 2)
    assert (fuel.word, fuel.count, fuel.entropy) == ("氢燃料", 2, 1)
    assert [lake.emi, fuel.emi] == pytest.approx([math.log2(4 * 30), math.log2(2 * 30)], abs=0.01)
    assert (lake.score, fuel.score) == (0.4 + 0.3 + 0.3, 0)


NOUN, PAIR = PartOfSpeech.NOUN + 1, (PartOfSpeech.NOUN + 1) * 32 + PartOfSpeech.NOUN + 1
SHARES = cnkprank.Shares({NOUN: 0.3, PAIR: 0.7}, {2: 0.4, 4: 0.6}, {0: 0.5, 1: 0.3, 6: 0.2})
VECTORS = WordVectors(["river", "bridge", "garden"], np.array([[1, 0], [0, 1], [0.6, 0.8]], np.float32))


@pytest.mark.parametrize("ablation", ["", *cnkprank.ABLATIONS])
def test_cnkprank(ablation):
    texts = texts_of("river bridge of the garden. Garden")
    # Candidates: river, river bridge, bridge, garden. The topic is the mean of the four nouns' vectors.
    topic = np.array([1 + 0 + 0.6 + 0.6, 0 + 1 + 0.8 + 0.8])
    vectors = np.array([[1, 0], [0.5, 0.5], [0, 1], [0.6, 0.8]])
    cosines = vectors @ topic / np.linalg.norm(vectors, axis=1) / np.linalg.norm(topic)
    sim = np.full(4, 0.25) if ablation == "same-sim" else cosines / cosines.sum()
    # Within five words and one sentence, and not overlapping. The second garden is in another sentence.
    gr = settled([[0, 0, 1, 1], [0, 0, 0, 1], [1, 0, 0, 1], [1, 1, 1, 0]], sim)
    # They start at words 0, 0, 1 and 4 of 6, which are the tenths 0, 0, 1 and 6.
    shares = np.array([0.3 + 0.4 + 0.5, 0.7 + 0.6 + 0.5, 0.3 + 0.4 + 0.3, 0.3 + 0.4 + 0.2])
    expected = {"sim-based": sim, "gr-based": gr}.get(ablation, gr + shares)
    found = scores_of(cnkprank.cnkprank(texts, cnkprank.Statistics(SHARES, SHARES), VECTORS, ablation))
    assert found == pytest.approx(
        dict(zip(["river", "river bridge", "bridge", "garden"], expected, strict=True)), 1e-4
    )


def test_cnkprank_learns_shares_and_takes_only_common_patterns():
    labelled = texts_of(
        Document("river bridge of the garden, old museum", 0, ["River Bridges", "garden", "absent"])
    )
    learnt = cnkprank.learn([labelled], cnkprank.Statistics(cnkprank.Shares(), SHARES))
    assert learnt.english == cnkprank.Shares({NOUN: 0.5, PAIR: 0.5}, {2: 0.5, 4: 0.5}, {0: 0.5, 5: 0.5})
    assert learnt.chinese.patterns == pytest.approx(SHARES.patterns)
    assert "old museum" not in scores_of(cnkprank.cnkprank(labelled, learnt, VECTORS))
    assert "old museum" in scores_of(cnkprank.cnkprank(labelled, learnt, VECTORS, "pos-removed"))


def test_den_idf():
    texts = texts_of("river, the bridge, garden, river", "a river", "the bridge and the river")
    # With stop words gone, all three pairs are somewhere adjacent, so each edge is its cosine over 1.
    edges = np.array([[0, 0, 0.6], [0, 0, 0.8], [0.6, 0.8, 0]])
    paths = (edges + edges @ edges).sum(axis=1)
    density = paths / paths.sum()
    idf = np.log(4 / np.array([3, 2, 1]))
    expected = 0.6 * (density - density.min()) / np.ptp(density) + 0.4 * (idf - idf.min()) / np.ptp(idf)
    found = scores_of(den_idf(texts, Background.of([texts]), VECTORS))
    assert found == pytest.approx(dict(zip(["river", "bridge", "garden"], expected, strict=True)), abs=1e-6)


def test_den_idf_divides_by_the_least_distance():
    texts = texts_of("river bridge garden")
    edges = np.array([[0, 0, 0.6 / 2], [0, 0, 0.8], [0.6 / 2, 0.8, 0]])
    paths = (edges + edges @ edges).sum(axis=1)
    expected = 0.6 * (paths - paths.min()) / np.ptp(paths) + 0.4
    assert list(scores_of(den_idf(texts, Background(), VECTORS)).values()) == pytest.approx(
        expected, abs=1e-6
    )


def test_stat_textrank():
    texts = texts_of("River bridge. River bridge. Museum of art. Garden, river.", "the garden", "a garden")
    background = Background.of([texts])
    rare, garden = math.log(4 / 1), math.log(4 / 3)
    river, bridge, museum, art = 3 * rare, 2 * rare, rare, rare
    links = [
        [0, bridge, 0, 0, garden],
        [river, 0, 0, 0, 0],
        [0, 0, 0, art, 0],
        [0, 0, museum, 0, 0],
        [river, 0, 0, 0, 0],
    ]
    ranks = scores_of(word_ranks(texts, background))
    assert list(ranks.values()) == pytest.approx(settled(links, np.ones(5)), 1e-4)
    # So short a text needs a count of 1, and ln(count) becomes ln(count + 2). Only garden is in no phrase.
    assert scores_of(stat_textrank(texts, background)) == pytest.approx(
        {
            "river bridge": 0.9 * math.log(2 + 2) * rare,
            "museum of art": 0.7 * math.log(1 + 2) * rare,
            "garden": 0.4 * math.log(1 + 2) * garden,
        }
    )


def test_stat_textrank_keeps_the_papers_thresholds_for_a_full_paper():
    text = (
        "the " * 8200
        + ". river bridge" * 3
        + ". castle garden" * 2
        + ". art museum" * 3
        + ". art. museum" * 20
    )
    # river bridge has log2(3 N / 9) = 11.4 bits. art museum has log2(3 N / 529) = 5.6, and castle garden two uses.
    found = scores_of(stat_textrank(texts_of(text), Background()))
    assert set(found) == {"river bridge", "castle", "garden", "art", "museum"}
    assert found["river bridge"] == pytest.approx(0.9 * math.log(3) * math.log(2))


def test_auto():
    texts = texts_of(Document("River bridge\n\nThe river bridge is there. We cross the river.", 12))
    found = candidates(texts)
    names = [name for name, _ in signals.signals(found, Background())]
    inputs = np.zeros((2, len(names)), np.float32)
    inputs[0, [names.index("count"), names.index("in_title")]] = 1, 0.5
    inputs[1, names.index("closes")] = 2
    network = NeuralNetwork(inputs, np.float32([-1, -1]), np.float32([1, 3]))
    # ln(count) + 0.5 if in the title − 1, plus 3 · max(0, 2 · the share of its uses that end a noun phrase − 1).
    log_odds = {
        "river": math.log(3) + 0.5 - 1 + 3 * max(0, 2 / 3 - 1),
        "river bridge": math.log(2) + 0.5 - 1 + 3,
        "bridge": math.log(2) + 0.5 - 1 + 3,
        "cross": -1 + 3,
    }
    ranked = Auto(prior=network)(texts, Background())
    chance = {phrase: 1 / (1 + math.exp(-value)) for phrase, value in log_odds.items()}
    assert scores_of(ranked) == pytest.approx(chance, 1e-5)
    # All of bridge's uses overlap the first phrase, and two of river's three.
    chosen = choose(ranked, Cutoff(4))
    assert written(found, found.first[chosen.rows], found.last[chosen.rows]) == [
        "River bridge",
        "cross",
        "bridge",
        "River",
    ]
    assert chosen.scores[2:] == pytest.approx(
        [chance["bridge"] * (1 - 0.4), chance["river"] * (1 - 0.4 * (2 / 3) ** 2)], 1e-5
    )


def test_the_shipped_network_was_fitted_on_these_signals():
    stored = json.loads(resources.files("phrasetide.data").joinpath("keyphrase-network.json").read_text())
    names = [name for name, _ in signals.signals(candidates(texts_of("a river")), Background())]
    assert stored["signals"] == names
    assert shipped_network().inputs.shape[1] == len(names)


def test_a_network_learns_what_no_line_can():
    points = np.random.default_rng(0).normal(size=(2000, 2)).astype(np.float32)
    labels = points[:, 0] * points[:, 1] > 0
    training = TrainingSet(points, labels, np.ones(2000, np.float32), np.zeros(2000, np.float32))
    networks = [fit(training, 16, 600, 1e-5, seed) for seed in range(2)]
    assert np.mean((joined(networks)(points.T) > 0) == labels) > 0.95
    assert joined(networks)(points.T) == pytest.approx(
        np.mean([each(points.T) for each in networks], 0), abs=1e-4
    )


def test_the_baselines():
    texts = texts_of("river bridge, a river. The garden", "the garden")
    rare, common = math.log(3 / 1), math.log(3 / 2)
    expected = {"river": 2 * rare, "river bridge": rare, "bridge": rare, "garden": common}
    assert scores_of(tf_idf(texts, Background.of([texts]))) == pytest.approx(expected)
    assert scores_of(textrank(texts)) == pytest.approx({"river bridge": 2, "river": 1, "garden": 0.15}, 1e-4)


@pytest.mark.parametrize(
    ("cutoff", "kept"),
    [
        (Cutoff(2), [0.9, 0.5]),
        (Cutoff(9, 1, "mean"), [0.9, 0.5]),
        (Cutoff(9, 1, "mode"), [0.9, 0.5, 0.3, 0.3]),
        (Cutoff(9, 1, 0.6), [0.9]),
        (Cutoff(9, 3, 0.6), [0.9, 0.5, 0.3]),
        (Cutoff(2, 1, 0.1), [0.9, 0.5]),
    ],
)
def test_cutoffs(cutoff, kept):
    texts = texts_of("river bridge garden museum castle")
    ranked = Ranked(find_phrases(texts, texts.words >= 0, 1), np.array([0.3, 0.9, 0.1, 0.5, 0.3]))
    assert choose(ranked, cutoff).scores.tolist() == kept
