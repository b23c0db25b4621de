"""Which words the reader of a reply already has, and which are withheld from that reader.

A text is judged piece by piece. A piece is what stands between spaces, quotes and the punctuation
of URLs and settings, such as `web-2.example.com`. It is withheld whole if one of its words is.
"""

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple, Self

from meshplan_server.base.text import MASK, WORD
from meshplan_server.masking.known import SHORTEST_IN_A_WORD, KnownSecrets
from meshplan_server.masking.spans import Span
from meshplan_server.schema.table import all_blocks

_PIECE = re.compile(r"[^\s\"'`=:,;/@?&()\[\]{}<>|$\\]+")
_VERSION = re.compile(
    r"(?<![^\W_])(?<!\d\.)(?:v?\d{1,4}(?:\.\d{1,4}){1,2}|v\d{1,3})"
    r"(?:[-+]?(?:rc|alpha|beta|dev|ent)\.?\d{0,3})?(?![^\W_]|\.\d)"
)
_PLAIN_WORD = re.compile(r"[^\W\d_][a-z]{0,14}|[A-Z]{1,15}|\w{1,5}")
_TOKEN = re.compile(r"\S+")
_OUR_LINKS = "https://github.com/hashicorp/"
# The words that Nomad itself writes into jobs and registrations, and those that it gives a meaning.
_NOMADS_WORDS = """true false null nomad consul vault io job alloc local secrets var file localhost
    127.0.0.1 0.0.0.0 http https tcp grpc bridge host none batch system sysbatch default external
    nomadproject envoy bootstrap json concurrency disable hot stats -c -l"""
# A message may cut a word short, change its case or join it to another. So a withheld word is also
# recognised by this many of its first letters, wherever they stand.
_STEM = 6
_SHORTEST_ALONE = 4  # a shorter word, such as the `10` of an address, counts only in its own piece


def words_in(texts: Iterable[str]) -> frozenset[str]:
    return frozenset(WORD.findall(" ".join(texts)))


class Pieces(NamedTuple):
    """The pieces of some texts, and their words, but for those that Nomad itself uses."""

    whole: frozenset[str]
    words: frozenset[str]
    words_outside_versions: frozenset[str]

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        whole = frozenset(_PIECE.findall(" ".join(texts)))
        without_versions, own = _VERSION.sub(" ", " ".join(whole)), _own_words()
        return cls(whole, words_in(whole) - own, words_in([without_versions]) - own)


class Vocabulary:
    """The allowed and the withheld words. An allowed word is shown wherever it stands."""

    def __init__(self, *, shows_versions: bool) -> None:
        self._shows_versions = shows_versions
        self._allowed: set[str] = set()
        self._withheld_pieces: set[str] = set()
        self._withheld_stems: set[str] = set()
        self._withheld_short_words: set[str] = set()
        self._withheld_values = KnownSecrets()

    def allow(self, sets_of_words: Iterable[frozenset[str]]) -> None:
        self._allowed.update(*sets_of_words)

    def withhold(self, sets_of_pieces: Iterable[Pieces]) -> None:
        """Withholds those words of the pieces that are not allowed."""
        words: set[str] = set()
        for pieces in sets_of_pieces:
            own = pieces.words_outside_versions if self._shows_versions else pieces.words
            if not own <= self._allowed:
                self._withheld_pieces |= pieces.whole
                words |= own
        words -= self._allowed
        self._withheld_short_words.update(word.lower() for word in words if len(word) < _STEM)
        self._withheld_stems.update(
            word[:_STEM].lower()
            for word in words
            if len(word) >= (_STEM if word.isdigit() else _SHORTEST_ALONE)
        )

    def withhold_whole(self, value: str) -> None:
        """Withholds a value with its punctuation and its common words, if any of it is withheld."""
        if len(value) >= SHORTEST_IN_A_WORD and self.spans(value):
            self._withheld_values.add(value, anywhere=True)

    def spans(self, text: str) -> list[Span]:
        """The withheld parts of a value, or of what a message quotes."""
        if not self._withheld_pieces:
            return []
        spans: list[Span] = []
        follows_one = False
        for piece in _PIECE.finditer(text):
            is_withheld = self._withholds(piece[0])
            if is_withheld and follows_one:
                spans[-1] = spans[-1][0], piece.end()
            elif is_withheld:
                spans.append(piece.span())
            follows_one = is_withheld or (follows_one and not WORD.search(piece[0]))
        return spans + self._withheld_values.spans(text)

    def spans_of_short_words(self, text: str) -> list[Span]:
        """The pieces with a withheld word that `spans` knows only in the piece where it stood."""
        if not self._withheld_short_words:
            return []
        return [
            piece.span()
            for piece in _PIECE.finditer(text)
            if any(map(self._has_short_word, self._unknown_words(piece[0])))
        ]

    def spans_in_prose(self, text: str) -> list[Span]:
        """The withheld parts of a message outside its quotes, where a plain word counts as ours."""
        if not self._withheld_pieces:
            return []
        return [
            piece.span()
            for token in _TOKEN.finditer(text)
            if _OUR_LINKS not in token[0]
            for piece in _PIECE.finditer(text, *token.span())
            if self._withholds_in_prose(piece[0].strip("."), is_in_a_path="/" in token[0])
        ]

    def _withholds(self, piece: str) -> bool:
        words = self._unknown_words(piece)
        return bool(words) and (piece in self._withheld_pieces or any(map(self._has_stem, words)))

    def _withholds_in_prose(self, piece: str, *, is_in_a_path: bool) -> bool:
        if is_in_a_path or (piece in self._withheld_pieces and not _PLAIN_WORD.fullmatch(piece)):
            return self._withholds(piece)
        odd = (word for word in self._unknown_words(piece) if not _PLAIN_WORD.fullmatch(word))
        return any(map(self._has_stem, odd))

    def _unknown_words(self, piece: str) -> list[str]:
        if piece in self._allowed:
            return []
        if self._shows_versions:
            piece = _VERSION.sub(" ", piece)
        own = _own_words()
        return [one for one in WORD.findall(piece) if one not in self._allowed and one not in own]

    def _has_stem(self, word: str) -> bool:
        lower = word.lower()
        starts = range(max(len(lower) - _STEM, 0) + 1)
        return any(lower[start : start + _STEM] in self._withheld_stems for start in starts)

    def _has_short_word(self, word: str) -> bool:
        lower = word.lower()
        sizes = range(_SHORTEST_ALONE, _STEM)
        inside = (lower[start : start + size] for size in sizes for start in range(len(lower)))
        return not self._withheld_short_words.isdisjoint([lower, *inside])


@functools.cache
def _own_words() -> frozenset[str]:
    titles = (title for block in all_blocks() for title in block.by_title)
    return words_in([*titles, _NOMADS_WORDS, MASK])
