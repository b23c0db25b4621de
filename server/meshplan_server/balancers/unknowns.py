"""Values in tags that only a client, a node or the deploy can fill in.

Such a value stands in a tag as its name, spelled in halves of surrogate pairs, which no job can
hold. So it has no dot, comma or bracket at which a tag could be split, and no case.
"""

import re

from meshplan_server.base.text import quote

_ANY, _DISTINCT, _OWNERS = 0xD800, 0xD900, 0xDC01
_READABLE: dict[int, int | None] = {
    **{start + code: code for start in (_ANY, _DISTINCT) for code in range(256)},
    **dict.fromkeys(range(_OWNERS, 0xE000)),
}
_UNKNOWN = re.compile("[\ud800-\ud9ff]")
_ANY_VALUE = re.compile("[\ud800-\ud8ff]+")


def any_value(name: str) -> str:
    """A value that may be any text. It is taken to be the same wherever it has this name."""
    return _spelled(name, _ANY)


def distinct_value(name: str, owner: int) -> str:
    """A value that differs between owners, such as an allocation's ID. `owner` is below 1,000."""
    return _spelled(name, _DISTINCT) + chr(_OWNERS + owner)


def has_unknown(text: str) -> bool:
    return bool(_UNKNOWN.search(text))


def differ(one: str, other: str) -> bool:
    """Whether the texts are sure to differ once their values are filled in."""
    return one != other and _ANY_VALUE.findall(one) == _ANY_VALUE.findall(other)


def readable(text: str) -> str:
    """The text with each unknown value's name in its place."""
    return text.translate(_READABLE)


def quoted(text: str) -> str:
    return quote(readable(text))


def _spelled(name: str, start: int) -> str:
    return "".join(chr(start + byte) for byte in name.encode("latin-1", "replace"))
