"""Finds the service that a name was most likely meant to be.

Services of one fleet are often named alike on purpose, so this is far stricter than
`base.spelling`: one slip, and not in a number.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from meshplan_server.base.spelling import suggest

_LONGEST_NAME = 64
_SHORTEST_TO_MISTYPE = 5  # "api" and "app" are two words
_SHORTEST_STEM = 5  # as in "postgres" and "postgresql"


class Names:
    """An index of service names, so that not every call is compared with every service."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_variant: dict[str, list[str]] = defaultdict(list)
        for name in names:
            for variant in _variants(_letters(name)):
                self._by_variant[variant].append(name)

    def like(self, name: str) -> list[str]:
        mine = _letters(name)
        near = {other for variant in _variants(mine) for other in self._by_variant.get(variant, ())}
        return sorted(other for other in near if _is_a_slip(mine, _letters(other)))


def is_related(name: str, other: str) -> bool:
    """Whether two names are loosely alike, which suffices if one replaces the other in a job."""

    return name.startswith(other) or other.startswith(name) or bool(suggest(name, [other]))


def _letters(name: str) -> str:
    return re.sub(r"[-_.]", "", name.lower())


def _variants(word: str) -> Iterator[str]:
    if len(word) <= _LONGEST_NAME:
        yield from {word, word[:-2] or word, *(word[:i] + word[i + 1 :] for i in range(len(word)))}


def _is_a_slip(one: str, other: str) -> bool:
    if one == other:
        return True
    if re.findall(r"\d+", one) != re.findall(r"\d+", other):
        return False
    short, long = sorted((one, other), key=len)
    at = next((i for i, letter in enumerate(short) if letter != long[i]), len(short))
    if len(long) - len(short) == 2:
        # "grafana" and "grafanadb" are two services.
        return at == len(short) >= _SHORTEST_STEM and long[at:] in ("ql", "es", "er")
    if len(long) > len(short):
        return short[at:] == long[at + 1 :] and len(short) > 1
    if short[at : at + 2] == long[at : at + 2][::-1] and short[at + 2 :] == long[at + 2 :]:
        return True
    # The last letter often tells siblings apart, as in "web-a" and "web-b".
    is_mistyped = len(short) >= _SHORTEST_TO_MISTYPE and at < len(short) - 1
    return is_mistyped and short[at + 1 :] == long[at + 1 :]
