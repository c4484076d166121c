"""Explains why a phrase is where it is in the list, or which rule dropped it."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from phrasetide.engine.examples import examples_of
from phrasetide.engine.phrase_lists import Group, Lists
from phrasetide.engine.phrase_tracker import BUCKET, DOCUMENTS, OCCURRENCES, PhraseTracker
from phrasetide.engine.story_tracker import StoryTracker
from phrasetide.engine.view import WindowView
from phrasetide.ranking.phrases.candidates import from_rows, is_long_enough
from phrasetide.ranking.phrases.shapes import Shape
from phrasetide.ranking.spelling import spell
from phrasetide.schema import Explanation, FeaturePart, Verdict, timestamp
from phrasetide.state.changes import ExampleChunk
from phrasetide.state.event_time import UNDATED, Timeline
from phrasetide.state.window import Bookmark, Window
from phrasetide.support.arrays import Longs
from phrasetide.support.errors import SettingsError
from phrasetide.text.keys import word_keys
from phrasetide.text.languages.chinese import ByCharacter, Segmenter
from phrasetide.text.searching import PhraseSearch, typed_forms
from phrasetide.text.tokenizer import tokenize

_SERIES_POINTS = 24
_MAX_TYPED_WORDS = 1000
_SHAPES = {
    Shape.STOP_WORD_AT_EDGE: "it starts or ends with a stop word",
    Shape.CLAUSE: "it reads as a clause",
    Shape.QUANTITY: "it reads as a quantity",
    Shape.DATE: "it is nothing but numbers, units and words of time",
    Shape.MODIFIER: "it nearly always leans on the next word",
    Shape.RUNS_ON: "it is a stretch of something longer than --max-words",
}


class PhraseEvidence(NamedTuple):
    """What the window holds of one phrase. It is gathered on the main thread, and read on any."""

    group: Group
    folded: str
    counts: Longs
    series: tuple[str | None, int | None, list[int]]
    chunks: list[ExampleChunk]


def gather_evidence(
    phrase: str,
    window: Window,
    timeline: Timeline,
    lists: Lists,
    segmenter: Segmenter,
    as_of: Bookmark | None = None,
) -> PhraseEvidence:
    """Count a phrase and its aliases in the window, as that is now or as it was at a bookmark."""
    as_of = as_of or window.bookmark()
    (forms,) = typed_forms([phrase], segmenter, _MAX_TYPED_WORDS)
    if not forms:
        raise SettingsError(f"that is no phrase; give 1 to {_MAX_TYPED_WORDS:,} words")
    group = next((each for each in lists.aliases if {*forms} & {*each.folded}), Group(phrase, forms))
    counts = PhraseTracker([group]).count(window, as_of.position)
    return PhraseEvidence(group, forms[0], counts, _series(counts, timeline), as_of.chunks)


def explain(
    evidence: PhraseEvidence,
    view: WindowView,
    segmenter: Segmenter,
    top: int,
    stories: StoryTracker | None = None,
) -> Explanation:
    """Explain a phrase from its evidence, which must be of the same window as the view.

    With `stories`, a story is one of those that it follows, and has its id.
    """
    group, folded, counts, (start, step, series), chunks = evidence
    keys = word_keys(group.folded).keys
    count, documents = (int(counts[:, column].sum()) for column in (OCCURRENCES, DOCUMENTS))

    grams, scored = view.scored.found.grams, view.scored
    rows = np.flatnonzero(np.isin(grams.key, keys))
    row = int(view.curated.same[rows[np.argmax(grams.count[rows])]]) if len(rows) else 0
    if row:  # past the memory limit, the table knows of documents that can no longer be read
        count, documents = np.maximum(view.curated.totals(np.array([row]))[0], (count, documents)).tolist()
    index = np.flatnonzero(scored.found.rows == row)
    found = scored.found.where(index)
    weights = scored.contribution * scored.penalty
    features = {
        name: FeaturePart(
            *(round(float(value), 6) for value in (feature(found)[0], weight, weight * scale[0]))
        )
        for (name, feature), weight, scale in zip(
            scored.features.items(), weights, scored.scale(found), strict=True
        )
        if len(index)
    }
    score = round(float(scored.scores[index[0]]), 6) if len(index) else None
    blocklist = view.lists.blocklist
    name = view.curated.shown_as([row])[0] if row else group.name
    (phrase,) = blocklist.masked([name])
    if is_blocked := phrase != name:
        verdict = Verdict("block", "it is on the block list, or holds a phrase that is")
    else:
        verdict = _verdict(view, row, index, count, _words(view, row, folded, segmenter), top)
    trending = [] if is_blocked else view.stories if stories is None else view.announced(stories)
    story = next((each for each in trending if set(keys.tolist()) & set(each.keys)), None)
    return Explanation(
        phrase=phrase,
        verdict=verdict,
        count=count,
        documents=documents,
        score=score,
        baseline=None if score is None else round(score - sum(part.part for part in features.values()), 4),
        features=features,
        story=story.trend if story else None,
        series_start=start,
        series_step_seconds=step,
        series=series,
        examples=[]
        if is_blocked or not count
        else examples_of(chunks, PhraseSearch(group.folded), blocklist, ByCharacter()),
    )


def _words(view: WindowView, row: int, folded: str, segmenter: Segmenter) -> int:
    """Count a phrase's words as `max_words` does. A Chinese name is one, unless it has too many pieces."""
    scored = view.scored
    pieces = scored.found.grams.length[row] if row else np.sum(tokenize([folded], segmenter).starts >= 0)
    if pieces >= view.window_counts.depth:
        return int(pieces)
    return int(scored.shapes.sizes[row]) if row else len(folded.split())


def _verdict(view: WindowView, row: int, index: Longs, count: int, words: int, top: int) -> Verdict:
    """Name the first rule that drops a phrase, or else its place in the list.

    `row` is its row among the frequent N-grams, or 0. `index` holds its index among the candidates, if it is one.
    """
    settings, scored, min_count = view.settings, view.scored, view.window_counts.min_count
    grams = scored.found.grams
    if words > settings.max_words:
        return Verdict(
            "max_words",
            f"it has {words} words, and --max-words is {settings.max_words}",
            words,
            settings.max_words,
        )
    if not row and count >= min_count:
        reason = (
            f"its count of {count} takes in aliases, or mentions across punctuation or inside longer words; "
            f"one plain form needs {min_count}"
        )
        return Verdict("split", reason, count, min_count)
    if not row:
        note = "" if settings.keep_copies else ", not counting copies and boilerplate"
        return Verdict(
            "min_count", f"its count is {count}{note}, and {min_count} are needed", count, min_count
        )
    found = from_rows(grams, np.array([row]), settings)
    if not len(index):
        shape = Shape(view.scored.shapes.by_row[row])
        at_edge = grams.words.is_stop[[grams.first[row], grams.last[row]]].any()
        if settings.scorer == "paper":
            shape = Shape.STOP_WORD_AT_EDGE if at_edge else Shape.PLAIN
        if shape == Shape.FRAGMENT:
            return _inseparable(view, row)
        if shape in _SHAPES:
            return Verdict(shape.name.lower(), _SHAPES[shape])
        if words == 1:
            return Verdict("spelling", "it is a single word that is in no word list")
        pmi = round(float(found.pmi[0]), 3)
        return Verdict(
            "min_pmi", f"its PMI is {pmi}, and {settings.min_pmi} is needed", pmi, settings.min_pmi
        )
    if not scored.presentable[index[0]] and row not in view.curated.aliases:
        return _inseparable(view, row)
    if not is_long_enough(found, settings.min_words)[0] and row not in view.curated.aliases:
        fewest = settings.min_words or 2
        return Verdict("min_words", f"it has too few words; --min-words {words} would list it", words, fewest)
    return _place(view, row, float(scored.scores[index[0]]), top)


def _inseparable(view: WindowView, row: int) -> Verdict:
    """Name the phrase that this one is a fragment of, or only pads."""
    scored = view.scored
    grams, text = scored.found.grams, "".join(scored.found.grams.folded(row))
    shown = scored.found.rows[scored.presentable]
    alike = shown[np.abs(np.log(grams.count[shown] / grams.count[row])) < 0.7].tolist()
    others = [
        each
        for each in alike
        if text in (joined := "".join(grams.folded(each))) or (joined in text and grams.length[each] > 1)
    ]
    others = list(compress(others, view.lists.blocklist.allows(spell(grams, others))))
    if not others:
        return Verdict("fragment", "it nearly always stands inside a longer phrase")
    other = max(others, key=lambda each: (grams.count[each], grams.length[each]))
    rule, relation = (
        ("fragment", "stands inside") if grams.length[other] > grams.length[row] else ("padded", "only pads")
    )
    share = round(float(min(grams.count[[row, other]]) / max(grams.count[[row, other]])), 3)
    return Verdict(
        rule, f"it {relation} {spell(grams, [other])[0]!r}; they come together {share:.0%} of the time", share
    )


def _place(view: WindowView, row: int, score: float, top: int) -> Verdict:
    """Give the place of a phrase that no rule drops, or say why it is not among the `top`."""
    scored = view.scored
    ranking = view.ranking(top)
    keys = scored.found.grams.key
    if (places := np.flatnonzero(keys[ranking.rows] == keys[row])).size:
        return Verdict("listed", f"it is number {places[0] + 1} of the list", int(places[0]) + 1)
    last = ranking.phrases[-1].score
    if len(ranking.phrases) < top or score > last:
        return Verdict("duplicate", "a near-duplicate of it scores higher")
    eligible = scored.presentable & is_long_enough(scored.found, view.settings.min_words)
    place = int(np.count_nonzero(scored.scores[eligible] > score)) + 1
    reason = f"it is about number {max(place, top + 1)}, and scores {last - score:.3f} less than number {top}"
    return Verdict("top", reason, round(score, 6), round(last, 6))


def _series(counts: Longs, timeline: Timeline) -> tuple[str | None, int | None, list[int]]:
    """Count documents in equal steps that end with the window. Returns the start, the step (s) and the counts."""
    if timeline.time.now == UNDATED:
        return None, None, []
    buckets = (timeline.end - timeline.start) // timeline.bucket
    step = -(-buckets // _SERIES_POINTS) * timeline.bucket
    points = -(-(timeline.end - timeline.start) // step)
    start = timeline.end - points * step
    places = ((counts[:, BUCKET] - start) // step).clip(0)
    return (
        timestamp(start),
        step // 1000,
        np.bincount(places, counts[:, DOCUMENTS], points).astype(int).tolist(),
    )
