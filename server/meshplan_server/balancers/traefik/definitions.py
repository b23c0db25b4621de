"""A router, middleware or service as one registration defines it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from meshplan_server.balancers.model import Part
from meshplan_server.balancers.traefik.decoding import Path, Setting
from meshplan_server.balancers.traefik.flaws import Flaw
from meshplan_server.balancers.traefik.rules import Rule
from meshplan_server.balancers.traefik.values import items

SERVER = ("loadBalancer", "server")
NO_RULE = Rule()


class Reference(NamedTuple):
    kind: str
    name: str  # as it is written, with any "@" and provider
    tag: int | None


@dataclass(frozen=True, eq=False)
class Definition:
    part: Part
    settings: Mapping[Path, Setting]  # by the steps after its name; the empty path is itself
    rule: Rule = NO_RULE
    dropped_for: tuple[Flaw, ...] = ()  # why it is left out before registrations are merged
    disabled_for: tuple[Flaw, ...] = ()  # why it cannot be built
    no_server: tuple[Flaw, ...] = ()  # why this instance of a service does not answer
    remarks: tuple[Flaw, ...] = ()  # the flaws that stop nothing

    @property
    def tag(self) -> int | None:
        """The tag of its rule, or else its first. It is unset if no tag names it."""
        return self.settings.get(("rule",), self.settings[()]).tag

    def value(self, *path: str) -> str:
        return self.settings[path].value if path in self.settings else ""

    def is_set(self, *path: str) -> bool:
        """Whether an option has another value than it would have without a tag."""
        setting = self.settings.get(path)
        return setting is not None and setting.value not in setting.option.defaults

    def tag_of(self, *path: str) -> int | None:
        tag = self.settings[path].tag if path in self.settings else None
        return self.tag if tag is None else tag

    @cached_property
    def compared(self) -> frozenset[tuple[Path, str]]:
        """What must be equal in all registrations. Of a service, that is its load balancer."""
        is_service = self.part.kind == "service"
        return frozenset(
            (path, setting.value)
            for path, setting in self.settings.items()
            if path and self.is_set(*path)
            if not is_service or (path[0] == SERVER[0] and path[:2] != SERVER)
        )

    @cached_property
    def behaviour(self) -> frozenset[tuple[Path, str]]:
        """What it does to a request, whatever the parts that it refers to are called."""
        return frozenset(one for one in self.compared if not self.settings[one[0]].option.names)

    @cached_property
    def references(self) -> tuple[Reference, ...]:
        return tuple(self._references())

    def _references(self) -> Iterator[Reference]:
        for value, tag, option in self.settings.values():
            if option.names and value:
                names = items(value) if "list" in option.types else [value]
                yield from (Reference(option.names, name, tag) for name in names)
