"""Shows an N-gram in its commonest spelling."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from phrasetide.ranking.grams import Grams
from phrasetide.state.log.tokens import unmarked
from phrasetide.state.log.vocabulary import VARIANT, WORD
from phrasetide.state.ngrams.frequent import variant_bits
from phrasetide.state.ngrams.nodes import FIRST_SPELLING, LAST_WORD
from phrasetide.text.characters import HAN, characters


def spell(grams: Grams, rows: Sequence[int]) -> list[str]:
    """Give each row's commonest spelling. Of equally common ones, the first in code-point order wins."""
    window_counts = grams.window_counts
    words = {row: grams.nodes[grams.path(row), LAST_WORD].tolist() for row in rows}
    ids = np.flatnonzero(
        np.isin(window_counts.spelling_rows[:, WORD], [word for each in words.values() for word in each])
    )
    variants = {
        (word, variant): unmarked(window_counts.spellings[number])
        for number, (word, variant) in zip(
            ids.tolist(), window_counts.spelling_rows[ids][:, [WORD, VARIANT]].tolist(), strict=True
        )
    }
    codes: dict[int, dict[int, int]] = defaultdict(dict)
    respellings = window_counts.frequent.respellings
    for row, code, count in respellings[np.isin(respellings[:, 0], rows)].tolist():
        codes[row][code] = count

    spelt = []
    for row in rows:
        counts = codes[row] | {
            int(grams.nodes[row, FIRST_SPELLING]): int(grams.count[row]) - sum(codes[row].values())
        }
        bits = variant_bits(window_counts.depth)
        texts: Counter[str] = Counter()
        for code, count in counts.items():
            numbers = [code >> bits * place & (1 << bits) - 1 for place in reversed(range(len(words[row])))]
            texts[
                join(
                    [
                        variants.get(key) or window_counts.words[key[0]]
                        for key in zip(words[row], numbers, strict=True)
                    ]
                )
            ] += count
        spelt.append(min(texts.items(), key=lambda item: (-item[1], item[0]))[0])
    return spelt


def join(spellings: Sequence[str]) -> str:
    """Put words together as they were written. Beside a segmented word, a spelling brings its own space."""
    kinds = characters().kinds
    text = spellings[0].lstrip()
    for word in spellings[1:]:
        touches = word[0] in "'’" or text[-1] in "'’" or HAN in (kinds[ord(text[-1])], kinds[ord(word[0])])
        text += word if touches and not word[0].isspace() else " " + word.lstrip()
    return unicodedata.normalize("NFC", text)
