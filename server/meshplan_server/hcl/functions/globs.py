"""The patterns of `fileset`: `*`, `**`, `?`, `[a-z]`, `[^a-z]` and `{one,other}`.

They are translated for RE2, since `fnmatch` knows neither `**` nor braces and a backtracking
matcher could be made to run for ever.
"""

import posixpath
import re
from collections.abc import Iterable
from itertools import takewhile

from meshplan_server.base.patterns import any_number_of

from ..files import clean_path
from ..limits import Budget
from . import invalid
from .patterns import compile_pattern

_CLASS_MEMBERS = any_number_of(r"[^\\\]]++|\\.")
_TOKEN = re.compile(
    rf"(?<![^/])\*\*(?:/|\Z)|\*+|\[\^?(?!\]){_CLASS_MEMBERS}\]|\\.|.",
    re.DOTALL,
)
_CLASS_MEMBER = re.compile(r"(\\?.)(?:-(\\?.))?", re.DOTALL)


def matching_paths(budget: Budget, folder: str, pattern: str, paths: Iterable[str]) -> list[str]:
    """Those of the clean paths that the pattern matches, when it is read from the folder."""
    whole = clean_path(posixpath.join(folder, pattern.lstrip("/")))
    budget.spend(2 * len(whole))
    compiled = compile_pattern(budget, _translated(whole))
    found = []
    for path in paths:
        budget.spend(10 + (len(path) * compiled.programsize >> 6))
        if _root(path) == _root(whole) and compiled.fullmatch(path.encode(errors="replace")):
            found.append(path)
    return found


def _root(path: str) -> str:
    """Where a path starts from. No wildcard leads out of the tree that it is in."""
    start = re.match(r"/|~/|(?:\.\./)*", path)
    return start[0] if start else ""


def relative_path(path: str, folder: str) -> str:
    """Like `posixpath.relpath`, which would ask for the working directory."""
    folder = clean_path(folder)
    steps, base = path.split("/"), [] if folder == "." else folder.rstrip("/").split("/")
    shared = sum(takewhile(bool, map(str.__eq__, steps, base)))
    return "/".join([".."] * (len(base) - shared) + steps[shared:]) or "."


def _translated(pattern: str) -> str:
    pieces = []
    open_braces = 0
    for token in _TOKEN.findall(pattern):
        if token == "**/":
            pieces.append("(?:[^/]+/)*")
        elif token == "**" and pattern.rpartition("/")[2] == "**":
            pieces.append("(?s:.+)")
        elif token[0] == "*" or token == "?":
            pieces.append("[^/]" if token == "?" else "[^/]*")
        elif token in ("[", "\\"):
            raise invalid("the pattern is malformed")
        elif token[0] == "[":
            pieces.append(_character_class(token[1:-1]))
        elif token == "{" or (token in ",}" and open_braces):
            pieces.append({"{": "(?:", ",": "|", "}": ")"}[token])
            open_braces += {"{": 1, ",": 0, "}": -1}[token]
        else:
            pieces.append(_literal(token))
    if open_braces:
        raise invalid("the pattern is malformed")
    return "".join(pieces)


def _character_class(members: str) -> str:
    ranges = _CLASS_MEMBER.findall(members.removeprefix("^"))
    listed = "".join(_literal(low) + (f"-{_literal(high)}" if high else "") for low, high in ranges)
    return f"[^/{listed}]" if members.startswith("^") else f"[{listed}]"


def _literal(token: str) -> str:
    char = token[-1]
    return char if char.isalnum() or not char.isascii() else f"\\x{ord(char):02x}"
