"""Checks a TOML document against a declared shape, and finds all its mistakes in one pass.

Importing a validation library would take longer than the plan that the file is read for.
"""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from meshplan_server.api.reading import durations
from meshplan_server.api.wording import did_you_mean, member

Keys = tuple[str | int, ...]


class Mistake(NamedTuple):
    keys: Keys
    cause: str  # never quotes a value, which may be a secret
    fix: str = ""


# Returns the value as it is to be used, which means nothing once it has added a mistake.
Shape = Callable[[Any, Keys, list[Mistake]], Any]


def _name(keys: Keys) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else member(key) for key in keys).lstrip(".")


def _missing(keys: Keys) -> Mistake:
    return Mistake(keys, f"{_name(keys)} is required, and cannot be empty")


def _where(holds: Callable[[Any], object], in_words: str) -> Shape:
    def check(value: Any, keys: Keys, mistakes: list[Mistake]) -> Any:
        if not holds(value):
            mistakes.append(Mistake(keys, f"{_name(keys)}: it must be {in_words}"))
        return value

    return check


def _is_duration(value: Any) -> bool:
    try:
        return isinstance(value, str) and durations.parse(value) in durations.RANGE
    except ValueError:
        return False


string = _where(lambda value: isinstance(value, str), "a string")
boolean = _where(lambda value: isinstance(value, bool), "true or false")
duration = _where(_is_duration, 'a duration such as "1h"')
count = _where(lambda value: type(value) is int and 0 < value < 10**7, "a number from 1 to 9999999")


def one_of(*words: str) -> Shape:
    listed = f"{', '.join(map(repr, words[:-1]))} or {words[-1]!r}"
    return _where(lambda value: value in words, listed)


def text(value: Any, keys: Keys, mistakes: list[Mistake]) -> Any:
    """A string with something in it, without the spaces around it."""
    if not isinstance(value, str):
        return string(value, keys, mistakes)
    if not value.strip():
        mistakes.append(_missing(keys))
    elif "\0" in value:
        mistakes.append(Mistake(keys, f"{_name(keys)}: it must have no null character"))
    return value.strip()


def list_of(item: Shape) -> Shape:
    def check(value: Any, keys: Keys, mistakes: list[Mistake]) -> Any:
        if isinstance(value, list):
            return [item(one, (*keys, index), mistakes) for index, one in enumerate(value)]
        mistakes.append(Mistake(keys, f"{_name(keys)}: it must be a valid list"))
        return value

    return check


def map_of(item: Shape) -> Shape:
    """A table whose keys are the user's own."""

    def check(value: Any, keys: Keys, mistakes: list[Mistake]) -> Any:
        if isinstance(value, dict):
            return {key: item(one, (*keys, key), mistakes) for key, one in value.items()}
        mistakes.append(Mistake(keys, f"{_name(keys)} must be a table"))
        return value

    return check


def table(required: Collection[str] = (), /, **known: Shape) -> Shape:
    def entry(value: Any, keys: Keys, mistakes: list[Mistake]) -> Any:
        if shape := known.get(key := str(keys[-1])):
            return shape(value, keys, mistakes)
        fix = did_you_mean(key, known) or f"the keys here are {', '.join(known)}"
        mistakes.append(Mistake(keys, f"there is no key {_name(keys)}", fix))
        return value

    def check(value: Any, keys: Keys, mistakes: list[Mistake]) -> Any:
        if isinstance(value, dict):
            mistakes += [_missing((*keys, key)) for key in required if value.get(key, []) == []]
        return map_of(entry)(value, keys, mistakes)

    return check
