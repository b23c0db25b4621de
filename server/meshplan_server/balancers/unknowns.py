"""Values in tags that only a client, a node or the deploy can fill in.

Such a value stands in a tag as its name, spelled in halves of surrogate pairs, which no job can
hold. So it has no dot, comma or bracket at which a tag could be split, and no case.
"""

import re

from meshplan_server.base.text import quote

# Each is the first of 256 characters, in which a name or its owner is spelled.
_ANY, _OWNER_OF_ANY, _DISTINCT, _OWNER_OF_DISTINCT = 0xD800, 0xD900, 0xDA00, 0xDB00
_READABLE = {
    start + code: code if start in (_ANY, _DISTINCT) else None
    for start in (_ANY, _OWNER_OF_ANY, _DISTINCT, _OWNER_OF_DISTINCT)
    for code in range(256)
}
_UNKNOWN = re.compile("[\ud800-\udbff]")
_ANY_VALUE = re.compile("[\ud800-\ud9ff]+")


def any_value(name: str, owner: object = "") -> str:
    """A value that may be any text. It is the same wherever it has this name and this owner."""
    return _spelled(name, _ANY) + _spelled(str(owner), _OWNER_OF_ANY)


def distinct_value(name: str, owner: object) -> str:
    """A value that is sure to differ between owners, such as an allocation's ID."""
    return _spelled(name, _DISTINCT) + _spelled(str(owner), _OWNER_OF_DISTINCT)


def has_unknown(text: str) -> bool:
    return bool(_UNKNOWN.search(text))


def may_be_anything(text: str) -> bool:
    """Whether the text has nothing but values that may be any text."""
    return bool(_ANY_VALUE.fullmatch(text))


def differ(one: str, other: str) -> bool:
    """Whether the texts are sure to differ once their values are filled in."""
    return one != other and _ANY_VALUE.findall(one) == _ANY_VALUE.findall(other)


def readable(text: str) -> str:
    """The text with each unknown value's name in its place."""
    return text.translate(_READABLE)


def quoted(text: str) -> str:
    return quote(readable(text))


def _spelled(name: str, start: int) -> str:
    return "".join(chr(start + byte) for byte in name.encode("latin-1", "backslashreplace"))
