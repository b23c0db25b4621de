"""Finds the secret parts of a value by its name and its shape, wherever the value came from."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from meshplan_server.base.text import WORD
from meshplan_server.masking import shapes
from meshplan_server.masking.actions import actions
from meshplan_server.masking.assignments import Assignments
from meshplan_server.masking.names import FILLER, Names, Part, Rank, secret_in
from meshplan_server.masking.spans import Span
from meshplan_server.schema.values import Plain

_INTERPOLATION = re.compile(r"\$\{[\w.-]{1,256}\}")
_BETWEEN_FILLERS = re.compile(r"[^\x01]+")
_IMAGE = re.compile(
    r"(?:docker://)?[\w./${}-]{1,256}(?::\d+/[\w./${}-]+)?(?::[\w.${}-]+)?(?:@sha256:\w+)?"
)
_IMAGE_KEYS, _LOGIN_BLOCK = ("image", "infra_image"), "auth"  # in a driver's config
_WITHIN_ONE_ARGUMENT = str.maketrans('"\\\n', "'/ ")


def is_image(key: str, value: Plain) -> bool:
    return key in _IMAGE_KEYS and isinstance(value, str) and bool(_IMAGE.fullmatch(value))


class Structure:
    """Finds the secret parts of texts. It caches the texts, so it must not outlive its request."""

    def __init__(self, names: Names) -> None:
        self.names = names
        self._texts: dict[tuple[str, Rank], Sequence[Part]] = {}
        self.delimiters: dict[str, tuple[str, str]] = {}  # of templates, by their text

    def rank_under(self, keys: Iterable[str | int]) -> Rank:
        """The rank of a value that lies under these keys of nested maps."""
        rank, outer = Rank.NONE, ""
        for key in keys:
            if isinstance(key, str):
                section = max(rank, Rank.LIKELY) if outer == _LOGIN_BLOCK else rank
                rank, outer = self.names.rank_inside(section, key), key
        return rank

    def members(self, value: dict[str, Plain]) -> Iterator[tuple[str, str]]:
        """Each key of a map, with the name that its value goes by."""
        # Environment lists and the like pair a name with a value under neutral keys.
        name = value.get("name", value.get("key"))
        for key in value:
            is_its_value = isinstance(name, str) and key in ("value", "default", "data")
            yield key, str(name) if is_its_value else key

    def text(self, text: str, rank: Rank = Rank.NONE) -> Sequence[Part]:
        """The secret parts of a text, which may overlap. `rank` is that of the text's own name."""
        if (found := self._texts.get((text, rank))) is None:
            found = self._texts[text, rank] = list(self._read(text, rank))
        return found

    def arguments(self, items: Sequence[Plain]) -> dict[int, list[Part]]:
        """The secret parts of a list's items, by index, when it is read as a command's words."""
        words = [str(item) if isinstance(item, (str, int, float)) else "" for item in items]
        if len(words) < 2:
            return {}
        line = " ".join(f'"{word.translate(_WITHIN_ONE_ARGUMENT)}"' for word in words)
        starts = list(accumulate((len(word) + len('"" ') for word in words[:-1]), initial=1))
        found: dict[int, list[Part]] = {}
        for start, end, is_certain in self.text(line):
            index = max(bisect_right(starts, start) - 1, 0)
            start, end = max(start - starts[index], 0), min(end - starts[index], len(words[index]))
            if start < end:
                found.setdefault(index, []).append(Part(start, end, is_certain))
        return found

    def _read(self, text: str, rank: Rank) -> Iterator[Part]:
        # The outline is the text with FILLER in place of each template action and `${...}`.
        pieces, values, done = [], list[Span](), 0
        for action in actions(text, *self.delimiters.get(text, ())):
            pieces += [text[done : action.span[0]], FILLER * (action.span[1] - action.span[0])]
            values += action.values
            done = action.span[1]
            own_rank = max(map(self.names.rank, action.names), default=Rank.NONE)
            for start, end in action.values:
                for part in self._in_plain_text(text[start:end], own_rank):
                    yield Part(start + part.start, start + part.end, part.is_certain)
        outline = "".join([*pieces, text[done:]])
        outline = _INTERPOLATION.sub(lambda found: FILLER * len(found[0]), outline)
        for part in self._in_plain_text(outline, rank):
            yield from _around_actions(part, outline, values)

    def _in_plain_text(self, text: str, rank: Rank) -> Iterator[Part]:
        if whole := secret_in(text, rank):
            yield whole
        yield from Assignments(text, self.names).parts()
        yield from shapes.parts(text)


def _around_actions(part: Part, outline: str, values: list[Span]) -> Iterator[Part]:
    """Splits a secret around its template actions, and adds the string values inside them."""
    if outline.find(FILLER, part.start, part.end) < 0:
        yield part
        return
    for piece in _BETWEEN_FILLERS.finditer(outline, part.start, part.end):
        if WORD.search(piece[0]):
            yield Part(*piece.span())
    inside = values[bisect_left(values, (part.start,)) : bisect_left(values, (part.end,))]
    yield from (Part(start, end) for start, end in inside if start < end)
