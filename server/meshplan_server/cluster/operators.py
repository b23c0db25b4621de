"""Whether two values satisfy a constraint's operator."""

import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from meshplan_server.base.patterns import compile_re2
from meshplan_server.cluster import node_values

ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_VERSION = re.compile(r"v?([0-9]{1,18}(?:\.[0-9]{1,18})*)(?:-?([\w~.-]+))?(?:\+[\w~.-]+)?", re.A)
_TERM = re.compile(r"(~>|[<>!]=|[<>=]|)\s*(.*)", re.S)


def holds(name: str, left: str | None, right: str | None) -> bool:
    """Whether the operator `name` holds. A side is None if the node lacks that value."""
    if name in ("is_set", "is_not_set"):
        return (left is not None) == (name == "is_set")
    if name in ("!=", "not"):
        return (left or "") != (right or "")
    if left is None or right is None:
        return False
    if name in ORDERS:
        return _in_order(ORDERS[name], left, right)
    if name in ("version", "semver"):
        return all(_meets(left, term.strip(), name == "semver") for term in right.split(","))
    if name == "regexp":
        return _is_found(right, left)
    if name.startswith("set_contains"):
        has, wanted = ({item.strip() for item in side.split(",")} for side in (left, right))
        return bool(has & wanted) if name == "set_contains_any" else wanted <= has
    return name in ("=", "==", "is") and left == right


def _in_order(compare: Callable[[Any, Any], bool], left: str, right: str) -> bool:
    for read in (node_values.integer, node_values.real):
        if None not in (numbers := (read(left), read(right))):
            return compare(*numbers)
    return compare(left, right)


def _is_found(pattern: str, text: str) -> bool:
    try:
        return compile_re2(pattern).search(text) is not None
    except ValueError:
        return False


class _Version(NamedTuple):
    numbers: tuple[int, ...]  # as many as were written
    prerelease: str

    def padded(self, length: int) -> tuple[int, ...]:
        return self.numbers + (0,) * (length - len(self.numbers))

    def key(self, length: int) -> tuple[tuple[int, ...], bool, list[tuple[int, int, str]]]:
        """The sort key. A pre-release precedes its release, and in it numbers precede words."""
        parts = [
            (0, len(part), part) if part.isdigit() else (1, 0, part)
            for part in self.prerelease.split(".")
        ]
        return self.padded(length), not self.prerelease, parts


def _version(text: str) -> _Version | None:
    found = _VERSION.fullmatch(text)
    return _Version(tuple(map(int, found[1].split("."))), found[2] or "") if found else None


def _meets(text: str, term: str, is_semver: bool) -> bool:
    sign, bound = _TERM.findall(term)[0]
    has, wanted = _version(text), _version(bound)
    if not has or not wanted:
        return False
    length = max(len(has.numbers), len(wanted.numbers))
    left, right = has.key(length), wanted.key(length)
    if sign in ("", "=", "!="):
        return left != right if sign == "!=" else left == right
    if has.prerelease and not is_semver and not (wanted.prerelease and left[0] == right[0]):
        return False
    if sign != "~>":
        return ORDERS[sign](left, right)
    fixed = len(wanted.numbers) - 1
    alike = bool(has.prerelease) == bool(wanted.prerelease) and left[0][:fixed] == right[0][:fixed]
    return not is_semver and alike and left >= right
