"""Fit what `auto` and `cnkprank` know without --train, and write it to stream/data/.

    uv run bench/fit_keyphrases.py FILE[:WEIGHT]... [--shares FILE...] [--check]

The files have documents with `keyphrases`. Each is also shown with no corpus, with no titles and cut short,
so that the network relies on none of these. --check writes nothing. It prints F1@10 on each file, for a
network that has seen the file's other half and for one that has not seen the file at all.
docs/keyphrases.md gives the sets and weights of the shipped network.
"""

import argparse
import json
from pathlib import Path

import msgspec
import numpy as np

from phrasetide.cli.mine import read_files
from phrasetide.keyphrases.background import Background
from phrasetide.keyphrases.boilerplate import without_boilerplate
from phrasetide.keyphrases.documents import documents_of, fields_for
from phrasetide.keyphrases.evaluation import measures, present_keyphrases
from phrasetide.keyphrases.methods import auto, cnkprank
from phrasetide.keyphrases.methods.candidates import candidates
from phrasetide.keyphrases.methods.neural_network import TrainingSet, fit, joined
from phrasetide.keyphrases.methods.signals import signal_table, signals
from phrasetide.keyphrases.parts_of_speech import NOUNS
from phrasetide.keyphrases.texts import Texts
from phrasetide.text.boilerplate.remover import BoilerplateRemover
from phrasetide.text.languages.chinese import Segmenter

DATA = Path(__file__).parent.parent / "stream" / "data"
UNITS, NETWORKS, STEPS, DECAY = 32, 3, 12000, 2e-4
SEGMENTER = Segmenter(guesses=True)
UNWANTED = ("piece_of_name", "named_once", "speaker")


def read(path):
    batches = read_files([path], None, lambda: fields_for(None, None))
    documents = (document for batch in batches for document in documents_of(batch))
    return list(without_boilerplate(documents, BoilerplateRemover(), look_ahead=True))


def wanted(found, columns):
    """Tell which keyphrases to learn from.

    Crowds also mark bare English verbs and adjectives, pieces of names, and names that a story only mentions or
    quotes. None of those is its subject.
    """
    texts = found.texts
    is_term = NOUNS[texts.pos[found.last]] | texts.is_chinese[found.document] | (found.length > 1)
    return found.is_gold & is_term & ~np.any([columns[name] for name in UNWANTED], axis=0)


def training_sets(documents, weight):
    """Yield three training sets of the documents: whole, with no corpus and fewer titles, and cut short."""
    random = np.random.default_rng(0)
    whole = Texts(documents, SEGMENTER)
    background = Background.of([whole])
    shares = np.exp(random.uniform(np.log(0.1), 0, len(documents)))
    short = [
        each._replace(text=each.text[: each.body_start + int(share * len(each.text))])
        for each, share in zip(documents, shares, strict=True)
    ]
    untitled = [
        each._replace(text=each.text[each.body_start :], title_length=0) if random.random() < 0.5 else each
        for each in documents
    ]
    for shown, known, share in (
        (documents, background, 1),
        (untitled, Background(), 0.4),
        (short, background, 0.3),
    ):
        found = candidates(Texts(shown, SEGMENTER))
        labels = wanted(found, dict(signals(found, known)))
        _, training = auto.sampled(
            found, labels, signal_table(found, known), np.zeros(len(found), np.float32)
        )
        yield training._replace(
            weights=training.weights * (weight * share / training.weights[training.labels].sum())
        )


def network_of(parts):
    """Train an ensemble on all the training sets together."""
    training = TrainingSet._make(map(np.concatenate, zip(*parts, strict=True)))
    return joined([fit(training, UNITS, STEPS, DECAY, seed) for seed in range(NETWORKS)])


def f1(documents, network):
    texts = Texts(documents, SEGMENTER)
    background = Background.of([texts])
    return measures(auto.Auto(prior=network)(texts, background), present_keyphrases(texts))[1, 2].mean()


def check(sets):
    """Print each file's F1@10 by two-fold cross-validation, and with the file held out."""
    halves = [
        network_of(
            each for documents, weight in sets.values() for each in training_sets(documents[half::2], weight)
        )
        for half in (1, 0)
    ]
    parts = {name: list(training_sets(*each)) for name, each in sets.items()}
    for name, (documents, _) in sets.items():
        seen = np.mean([f1(documents[half::2], network) for half, network in enumerate(halves)])
        unseen = f1(documents, network_of(each for other in sets if other != name for each in parts[other]))
        print(f"{Path(name).name}: {seen:.3f} with its other half, {unseen:.3f} without it", flush=True)


def write_network(sets):
    network = network_of(training for each in sets.values() for training in training_sets(*each))
    found = candidates(Texts(next(iter(sets.values()))[0][:1], SEGMENTER))
    stored = {"signals": [name for name, _ in signals(found, Background())]}
    stored |= {name: values.astype(float).round(4).tolist() for name, values in network._asdict().items()}
    (DATA / "keyphrase-network.json").write_text(json.dumps(stored, separators=(",", ":")) + "\n")


def write_shares(share_paths):
    nothing = cnkprank.Statistics(cnkprank.Shares(), cnkprank.Shares())
    statistics = cnkprank.learn([Texts(read(path), SEGMENTER) for path in share_paths], nothing)
    rounded = [
        {
            name: {key: round(share, 4) for key, share in table.items() if share > 1e-3}
            for name, table in tables.items()
        }
        for tables in map(msgspec.structs.asdict, statistics)
    ]
    (DATA / "keyphrase-shares.json").write_text(json.dumps(rounded, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--shares", nargs="+", default=[], help="the files for cnkprank's shares")
    parser.add_argument("--check", action="store_true")
    options = parser.parse_args()
    named = (each.partition(":") for each in options.files)
    sets = {path: (read(path), float(weight or 1)) for path, _, weight in named}
    if options.check:
        check(sets)
    else:
        write_network(sets)
        if options.shares:
            write_shares(options.shares)
