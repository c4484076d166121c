"""Segments runs of Chinese into words, by jieba's algorithm and dictionary."""

import logging
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from phrasetide.state.log.numbering import as_tokens
from phrasetide.support.arrays import Bools, Bytes, Chars, Ints, Longs, as_text
from phrasetide.support.errors import InputError
from phrasetide.support.jit import helper, kernel
from phrasetide.text.characters import HAN, SPACE, characters, to_plain
from phrasetide.text.languages.scripts import Script, scripts
from phrasetide.text.table_cache import table_path
from phrasetide.text.word_rules import MAX_WORD_CHARACTERS

# A spreadsheet saves the columns with commas or semicolons, and perhaps in quotes.
_ENTRY = re.compile(r'(.+?)(?:[\s,;"]++([0-9]+)(?:\.0+)?)?(?:[\s,;"]++[a-z]+)?')
_MAX_ENTRY_CHARACTERS = 1000
_MAX_ENTRIES = 2_000_000
_NAME_DOT = ord("·")
_COMMA, _NEWLINE, _BLANK = map(ord, ",\n ")
_CHARACTERS_AT_ONCE = 8192
"""The characters given to the segmenter in one call. The words of so many stay in the processor's cache."""
_SHORT_RUN = re.compile("[^,]{1,1000},?|,")
"""Matches a bounded piece, since jieba takes quadratic time over characters that make no known word."""
_MAX_FREQUENCY = 10**9

UserWord = tuple[str, int | None]


def parse_user_dictionary(lines: Iterable[str]) -> list[UserWord]:
    """Read jieba's format: on each line a word, then an optional frequency and part of speech."""
    words: list[UserWord] = []
    for line in lines:
        if len(line) > _MAX_ENTRY_CHARACTERS or len(words) == _MAX_ENTRIES:
            raise InputError(
                f"the user dictionary has over {_MAX_ENTRIES:,} words, or a line of over {_MAX_ENTRY_CHARACTERS:,} "
                "characters; give it a word on each line"
            )
        if not (entry := _ENTRY.fullmatch(line.strip().strip(',;"'))):
            continue
        if entry[2] and int(entry[2]) > _MAX_FREQUENCY:
            raise InputError(
                f"the user dictionary gives {entry[1]!r} a frequency over {_MAX_FREQUENCY}; lower it"
            )
        words.append((to_plain(entry[1]), int(entry[2]) if entry[2] else None))
    return words


def is_ideograph(chars: Chars) -> Bools:
    """Tell which characters are Chinese, and not of another script that is written without spaces."""
    found: Bools = (
        (chars >= 0x3400) & (chars < 0xA000) | (chars >= 0xF900) & (chars < 0xFB00) | (chars == 0x3007)
    )
    return found | (chars >= 0x20000) & (chars < 0x323B0)


class Segmenter:
    """Cuts Chinese into words with rjieba or jieba, which it loads at the first Chinese text.

    What the dictionary lacks falls into single characters, and so is cut alike wherever it stands. With `guesses`,
    jieba's hidden Markov model joins those into words, which suits one text but gives a name many forms in a corpus.
    """

    def __init__(
        self, library: str = "rjieba", user_words: Sequence[UserWord] = (), guesses: bool = False
    ) -> None:
        self.library = library
        self.user_words = user_words
        self.guesses = guesses

    def __reduce__(self) -> tuple[Any, ...]:
        # Its library cannot be pickled.
        return type(self), (self.library, self.user_words, self.guesses)

    def guessing(self, guesses: bool = True) -> "Segmenter":
        """Give a segmenter with the same dictionary that guesses unknown words, or one that does not."""
        return self if guesses == self.guesses else Segmenter(self.library, self.user_words, guesses)

    def split(
        self, chars: Chars, kinds: Bytes, plain: Chars, starts: Ints, ends: Ints, bounds: Longs
    ) -> tuple[Ints, Ints]:
        """Give the tokens' starts and ends with each run of Chinese cut into words. `bounds` is updated in place."""
        runs, sources = (
            np.empty(len(chars) + len(starts), np.uint32),
            np.empty(len(chars) + len(starts), np.int32),
        )
        size = _gather(chars, kinds, plain, starts, ends, runs, sources)
        # Joining the words and finding the joints in a kernel is faster than asking each for its length.
        lines = as_text(runs[:size]).split("\n")
        joined = "\0\n\0".join(["\0".join(self._cut(line)) for line in lines]).encode("utf-16-le")
        cuts = np.zeros(len(chars), np.bool_)
        words = _mark_cuts(np.frombuffer(joined, np.uint16), sources[:size], cuts)
        room = len(starts) + words + len(chars) // MAX_WORD_CHARACTERS + 1
        word_starts, word_ends = np.empty(room, np.int32), np.empty(room, np.int32)
        count = _apply_cuts(chars, kinds, plain, cuts, starts, ends, bounds, word_starts, word_ends)
        return word_starts[:count], word_ends[:count]

    def pieces(self, spellings: Sequence[str]) -> list[list[str]]:
        """Cut each spelling of a word as if it stood alone. Beside Chinese, a spelling brings its own space."""
        kinds, plain = characters()
        chinese = [
            each
            for each in spellings
            if len(word := each.lstrip()) > 1 and scripts().of[ord(word[0])] == Script.HAN
        ]
        cut = {}
        if chinese:
            chars, starts, ends, *_ = as_tokens("\0".join(map(str.lstrip, chinese)))
            bounds = np.arange(len(chinese) + 1)
            starts, ends = self.split(chars, kinds, plain, starts, ends, bounds)
            sizes = (ends - starts).tolist()
            for each, (first, stop) in zip(chinese, pairwise(bounds.tolist()), strict=True):
                _, *edges = accumulate(sizes[first:stop], initial=len(each) - len(each.lstrip()))
                cut[each] = [each[start:end] for start, end in pairwise([0, *edges])]
        return [cut.get(each, [each]) for each in spellings]

    @cached_property
    def _cut(self) -> Callable[[str], list[str]]:
        """The library's function from a line to its words, with the user's words added."""
        engine: Any
        if self.library == "jieba":
            import jieba

            jieba.setLogLevel(logging.WARNING)
            engine = jieba.Tokenizer()
            # Its default is a file that any user can write, and that it goes on reading after an upgrade.
            engine.cache_file = str(table_path("jieba", __name__).absolute())
            engine.initialize()
        else:
            import rjieba

            if not self.user_words:
                return partial(rjieba.cut, hmm=self.guesses)
            engine = rjieba.Jieba()
        for word, frequency in self.user_words:
            engine.add_word(word, frequency, None)
        if self.library == "jieba":
            cut = partial(engine.cut, HMM=self.guesses)
            return lambda line: [word for part in _SHORT_RUN.findall(line) for word in cut(part)]
        return partial(engine.cut, hmm=self.guesses)


class ByCharacter(Segmenter):
    """A segmenter that makes a token of each Chinese character."""

    def split(
        self, chars: Chars, kinds: Bytes, plain: Chars, starts: Ints, ends: Ints, bounds: Longs
    ) -> tuple[Ints, Ints]:
        is_han = (starts >= 0) & (kinds[chars[starts.clip(0)]] == HAN)
        sizes = np.where(is_han, ends - starts, 1)
        firsts = np.append(0, np.cumsum(sizes))
        bounds[:] = firsts[bounds]
        new_starts = np.repeat(starts - firsts[:-1], sizes) + np.arange(firsts[-1])
        new_ends = np.where(np.repeat(is_han, sizes), new_starts + 1, np.repeat(ends, sizes))
        return new_starts.astype(np.int32), new_ends.astype(np.int32)


@helper
def _touches_next(starts: Ints, ends: Ints, token: int) -> bool:
    return bool(token + 1 < len(starts) and starts[token] >= 0 and starts[token + 1] == ends[token])


@kernel
def _gather(
    chars: Chars, kinds: Bytes, plain: Chars, starts: Ints, ends: Ints, runs: Chars, sources: Ints
) -> int:
    """Copy the runs of Chinese to `runs` with commas between, and each character's origin to `sources`.

    Latin that touches a run goes with it, for words like "T恤". Returns the length of the copy.
    """
    size = line_start = 0
    for token in range(len(starts)):
        if starts[token] < 0:
            continue
        wanted = kinds[chars[starts[token]]] == HAN
        wanted |= _touches_next(starts, ends, token) and kinds[chars[ends[token]]] == HAN
        wanted |= _touches_next(starts, ends, token - 1) and kinds[chars[starts[token] - 1]] == HAN
        if wanted:
            for index in range(starts[token], ends[token]):
                runs[size], sources[size] = plain[chars[index]], index
                size += 1
            if not _touches_next(starts, ends, token):
                runs[size], sources[size] = _COMMA, ends[token]
                if size - line_start > _CHARACTERS_AT_ONCE:
                    runs[size], line_start = _NEWLINE, size
                size += 1
    return size


@kernel
def _mark_cuts(joined: np.ndarray, sources: Ints, cuts: Bools) -> int:
    """Set `cuts` at each character that starts a word. Returns the number of words."""
    seen, words = 0, 1
    for unit in joined:
        if unit == 0 and seen < len(sources):
            cuts[sources[seen]] = True
            words += 1
        elif unit and not 0xDC00 <= unit <= 0xDFFF:  # the second half of a surrogate pair is no character
            seen += 1
    return words


@kernel
def _apply_cuts(
    chars: Chars,
    kinds: Bytes,
    plain: Chars,
    cuts: Bools,
    starts: Ints,
    ends: Ints,
    bounds: Longs,
    word_starts: Ints,
    word_ends: Ints,
) -> int:
    """Split Chinese tokens at `cuts`, and join those of two scripts that make one word. Returns their number."""
    count, document = 0, 1
    for token in range(len(starts)):
        start, stop = starts[token], ends[token]
        if start >= 0:
            is_han = kinds[chars[start]] == HAN
            if starts[token - 1] >= 0 and is_han != (kinds[chars[starts[token - 1]]] == HAN):
                fits = (start + 1 if is_han else stop) - word_starts[count - 1] <= MAX_WORD_CHARACTERS
                if ends[token - 1] == start and not cuts[start] and fits:
                    count -= 1
                    start = word_starts[count]
                elif kinds[chars[start - 1]] == SPACE:
                    start -= 1  # between scripts a space is optional, so it belongs to the spelling
                    chars[start] = _BLANK  # and a tab does not
            for index in range(starts[token] + 1, stop if is_han else 0):
                in_name = _NAME_DOT in (plain[chars[index]], plain[chars[index - 1]])
                if (cuts[index] and not in_name) or index - start >= MAX_WORD_CHARACTERS:
                    word_starts[count], word_ends[count] = start, index
                    count += 1
                    start = index
        word_starts[count], word_ends[count] = start, stop
        count += 1
        if token + 1 == bounds[document]:
            bounds[document] = count
            document += 1
    return count
