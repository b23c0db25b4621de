"""Caches the result of a function on the object that it was called with.

`functools.cached_property` does this for an object's own methods. This is for a function of a later
stage, which the object's class may not import.
"""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

_T = TypeVar("_T")


class _Remembers(Protocol):
    @property
    def answers(self) -> dict[object, Any]: ...


_Owner = TypeVar("_Owner", bound=_Remembers)


def remembered(compute: Callable[[_Owner], _T]) -> Callable[[_Owner], _T]:
    """Makes a function run once for each owner. Its result is freed together with the owner."""

    def answer(owner: _Owner) -> _T:
        if compute not in (answers := owner.answers):
            answers[compute] = compute(owner)
        found: _T = answers[compute]
        return found

    return answer
