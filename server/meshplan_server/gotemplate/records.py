"""What the analyses report.

`certain` means that every rendering gets that far, unless it has failed or is still waiting for
data. So the body of `with secret` is certain: nothing is written until the secret is there.
Code that can never run, such as the body of `if false` or an unused `define`, is left out.
"""

from collections.abc import Mapping
from typing import NamedTuple

from .nodes import Constant


class Failure(NamedTuple):
    """Something that fails whenever it is reached."""

    offset: int
    message: str
    fix: str
    certain: bool
    lookup: "Call | None" = None  # one whose answer is used before it has come


class Call(NamedTuple):
    offset: int
    function: str
    arguments: tuple[Constant | None, ...]  # None where unknown; a piped value comes last
    certain: bool
    handles_empty: bool  # the result is tested, compared or given a default


class Mention(NamedTuple):
    """A name or a piece of text, and where it starts."""

    offset: int
    text: str
    certain: bool


class Trace(NamedTuple):
    """All that one walk found, each in order of offset."""

    calls: tuple[Call, ...]
    failures: tuple[Failure, ...]
    # Each `.Name`, and each `.` that is written out, where dot is still the absent top-level data.
    # It is written as "<no value>" and is false. With `error_on_missing_key` a field fails instead.
    fields_of_nothing: tuple[Mention, ...]
    texts: tuple[Mention, ...]  # the literal text, in which offsets run on from that of its piece
    conditions: Mapping[int, bool]  # by offset, the main template's arms whose outcome is known
    outputs: Mapping[int, tuple[str, ...]]  # likewise, all that an action can write
    # Each `index` of a list that a lookup has just given, with no test of the list in between.
    untested_indexes: tuple[tuple[Call, Call], ...]
    templates_run: frozenset[str]  # the names of those that are reached
