"""The NOMAD_META_* variables, looked up by name so that no task needs a copy of the job's."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property

from meshplan_server.nomad.environment import variable_name

_PREFIX = "NOMAD_META_"
_DEEPEST_REFERENCE = 32


def meta_names(keys: Iterable[str]) -> Iterator[tuple[str, str]]:
    """The variables that each key gives, each with its key."""
    for key in keys:
        yield variable_name(_PREFIX + key.upper()), key
        yield variable_name(_PREFIX + key), key


class Meta:
    """That of a job, group or task, over that of the blocks around it."""

    def __init__(self, entries: Mapping[str, str], outer: Meta | None = None) -> None:
        self._entries, self._outer = entries, outer

    def under(self, entries: Mapping[str, str]) -> Meta:
        return Meta(entries, self) if entries else self

    def entry(self, name: str) -> tuple[str, str] | None:
        """The key and value behind a variable. Of keys that give one name, the last wins."""
        if not name.startswith(_PREFIX):
            return None
        key, outer = self._keys.get(name), self._outer.entry(name) if self._outer else None
        return outer if key is None or (outer and outer[0] > key) else (key, self._entries[key])

    def get(self, name: str) -> str | None:
        """With the references in it not yet filled in."""
        entry = self.entry(name)
        return entry[1] if entry else None

    @cached_property
    def _keys(self) -> dict[str, str]:
        return dict(meta_names(sorted(self._entries)))


class FilledMeta:
    """Each value may refer to those whose keys come before its own."""

    def __init__(self, meta: Meta) -> None:
        self._meta = meta
        self._values: dict[str, str] = {}
        self.being_filled: list[str] = []

    def get(self, name: str, fill: Callable[[str], str]) -> str | None:
        """`fill` may call this in turn."""
        if not (entry := self._meta.entry(name)):
            return None
        (key, text), pending = entry, self.being_filled
        if pending and key >= pending[-1]:
            return None
        if key not in self._values and len(pending) < _DEEPEST_REFERENCE:
            pending.append(key)
            self._values[key] = fill(text)
            pending.pop()
        return self._values.get(key)
