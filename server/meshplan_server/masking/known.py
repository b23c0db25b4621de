"""Values that are known to be secret, and a search for all of them at once."""

import json
from collections.abc import Iterator
from urllib.parse import quote

from meshplan_server.masking.spans import Span
from meshplan_server.registrations.entry import URL_PATH_CHARACTERS

SHORTEST_IN_A_WORD = 6
# A longer secret is kept in pieces of this length. That bounds the work at each place in a text,
# and finds a secret that a message has cut short.
_PIECE = 32
_HEAD = 3  # pieces are indexed by this many of their first characters
_FEW = 24  # up to this many pieces, it is quicker to search for each than to use the index


class KnownSecrets:
    def __init__(self) -> None:
        self._anywhere: dict[str, bool] = {}  # by piece; False if it counts only as a whole word
        self._lengths: dict[str, set[int]] = {}  # of the pieces, by their first characters
        self._head_sizes: set[int] = set()

    def __bool__(self) -> bool:
        return bool(self._anywhere)

    def add(self, secret: str, *, anywhere: bool) -> None:
        """Adds a secret, its lines, and the spellings that a message or a URL may give it.

        Unless `anywhere` is set, it is found only as a whole word.
        """
        spellings = {secret}
        if not secret.isalnum():
            data = secret.encode(errors="replace")
            spellings |= {json.dumps(secret, ensure_ascii=flag)[1:-1] for flag in (False, True)}
            spellings |= {quote(data, safe=safe) for safe in ("", URL_PATH_CHARACTERS)}
        if "\n" in secret:
            lines = (line.strip() for line in secret.splitlines())
            spellings |= {line for line in lines if len(line) >= 16 and line[:5] != "-----"}
        for text in filter(None, spellings):
            last = max(len(text) - _PIECE, 0)
            for start in (*range(0, last, _PIECE), last):
                piece = text[start : start + _PIECE]
                self._anywhere[piece] = anywhere or bool(last) or self._anywhere.get(piece, False)
                self._lengths.setdefault(piece[:_HEAD], set()).add(len(piece))
                self._head_sizes.add(min(len(piece), _HEAD))

    def spans(self, text: str, *, words_too: bool = True) -> list[Span]:
        """Where the secrets stand in a text. `words_too` includes those found only as a word."""
        if not self._anywhere:
            return []
        return [
            (start, start + len(piece))
            for start, piece in self._occurrences(text)
            if self._anywhere[piece] or (words_too and _is_alone(text, start, start + len(piece)))
        ]

    def _occurrences(self, text: str) -> Iterator[tuple[int, str]]:
        if len(self._anywhere) <= _FEW:
            for piece in self._anywhere:
                start = -1
                while (start := text.find(piece, start + 1)) >= 0:
                    yield start, piece
            return
        for size in self._head_sizes:
            for start in range(len(text)):
                for length in self._lengths.get(text[start : start + size], ()):
                    if (piece := text[start : start + length]) in self._anywhere:
                        yield start, piece


def _is_alone(text: str, start: int, end: int) -> bool:
    """Whether a span is a whole word, as "postgres" is not in `postgres:16` or `postgres-db`."""
    before, after = text[start - 1] if start else " ", text[end : end + 1] or " "
    return not (before.isalnum() or before in "-_./" or after.isalnum() or after in "-_./:=")
