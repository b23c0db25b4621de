"""Merges what all registrations define under each name."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from meshplan_server.balancers.model import Part, Place, Registration
from meshplan_server.balancers.traefik import wording
from meshplan_server.balancers.traefik.choosing import Source
from meshplan_server.balancers.traefik.decoding import Path
from meshplan_server.balancers.traefik.definitions import SERVER, Definition
from meshplan_server.balancers.traefik.flaws import Case, Cases, Flaw
from meshplan_server.balancers.unknowns import differ, has_unknown, readable

_MOST_COMPARED = 8  # each definition is compared with this many others


class Entry(NamedTuple):
    source: Source
    definition: Definition

    def places(self, *path: str) -> Iterator[Place]:
        tag = self.definition.tag_of(*path) if path else self.definition.tag
        return (Place(one, tag) for one in self.source.registrations)


class Merged:
    """One router, middleware or service, with all that bears on it."""

    def __init__(self, part: Part, entries: Sequence[Entry], cases: Cases) -> None:
        self.part, self.entries, self._cases = part, entries, cases
        drops = [
            [*one.source.obstacles, *self._of(one, one.definition.dropped_for)] for one in entries
        ]
        sure = [entry for entry, reasons in zip(entries, drops, strict=True) if not reasons]
        # Those that Traefik takes, or may take.
        self.live = [
            entry
            for entry, reasons in zip(entries, drops, strict=True)
            if not _any_certain(reasons)
        ]
        self.counted = sure or self.live or entries
        self.definition = self.counted[0].definition

        self.stoppers = _if_all_fail(drops)
        if conflict := _conflict(part, sure, True) or _conflict(part, self.live, False):
            self.stoppers.append(conflict)
        for entry in self.counted:
            self.stoppers += self._of(entry, entry.definition.disabled_for)
        self.stoppers += _if_all_fail(
            [self._of(one, one.definition.no_server) for one in self.counted]
        )
        self.stoppers = list(dict.fromkeys(self.stoppers))

        found = [*self.stoppers, *self._sidecars_in_pool()]
        for entry, reasons in zip(entries, drops, strict=True):
            own = entry.definition
            found += self._of(entry, (*own.disabled_for, *own.no_server, *own.remarks))
            if part.kind == "router":
                found += [*reasons, *self._of(entry, entry.source.tags.remarks)]
        self.cases = list(dict.fromkeys(found))

    @cached_property
    def registrations(self) -> tuple[Registration, ...]:
        return tuple(dict.fromkeys(one for live in self.live for one in live.source.registrations))

    def _of(self, entry: Entry, flaws: Iterable[Flaw]) -> list[Case]:
        return [self._cases.of(flaw, entry.source.registrations) for flaw in flaws]

    def _sidecars_in_pool(self) -> Iterator[Case]:
        """A service that tags name also gets the port of a sidecar that inherits them."""
        for entry in self.live if self.part.kind == "service" else ():
            own, owner = entry.definition, entry.source.registrations[0].sidecar_of
            has_address = own.value(*SERVER, "port") or own.value(*SERVER, "url")
            if (
                owner
                and entry.source.is_inheriting_sidecar
                and own.tag is not None
                and not has_address
            ):
                yield from self._of(entry, [wording.sidecar_in_pool(owner.name).at(own.tag)])


def merge(sources: Iterable[Source], cases: Cases) -> dict[Part, Merged]:
    entries: dict[Part, list[Entry]] = defaultdict(list)
    for source in sources:
        for part, definition in source.definitions.items():
            entries[part].append(Entry(source, definition))
    return {part: Merged(part, found, cases) for part, found in entries.items()}


def _any_certain(cases: Iterable[Case]) -> bool:
    return any(case.flaw.is_certain for case in cases)


def _if_all_fail(reasons: Sequence[Sequence[Case]]) -> list[Case]:
    """Why no entry works, from the reasons of each. One that may work makes it uncertain."""
    if not all(reasons):
        return []
    doubtful = [own for own in reasons if not _any_certain(own)]
    return [case for own in doubtful or reasons for case in own]


def _conflict(part: Part, entries: Sequence[Entry], is_certain: bool) -> Case | None:
    if len(entries) < 2:
        return None
    sides = _sides(entries)
    # A sidecar is to blame only if the others agree.
    others = _sides([entry for entry in entries if not entry.source.is_inheriting_sidecar])
    difference = _difference(others) or _difference(sides)
    if not difference:
        return None
    one, other, path = difference
    if path not in one.definition.settings and path not in other.definition.settings:
        is_certain = False  # the default rule is a setting, which may be the same for all
    flaw = _conflict_flaw(part, one, other, path).certain_if(is_certain)
    places = tuple(
        tuple(place for entry in side for place in entry.places(*path)) for side in sides
    )
    case = Case(flaw, sides=places)
    case.places = dict.fromkeys(
        (*other.places(*path), *(place for side in places for place in side))
    )
    return case


def _sides(entries: Iterable[Entry]) -> list[list[Entry]]:
    sides: dict[object, list[Entry]] = defaultdict(list)
    for entry in entries:
        sides[entry.definition.compared, _default_rule_of(entry)].append(entry)
    return list(sides.values())


def _default_rule_of(entry: Entry) -> str:
    """The name that Traefik makes the rule of an HTTP router from, if the tags give it none."""
    is_router = entry.definition.part[:2] == ("http", "router")
    return entry.source.name if is_router and not entry.definition.value("rule") else ""


def _difference(sides: Sequence[Sequence[Entry]]) -> tuple[Entry, Entry, Path] | None:
    """Two entries that are sure to differ, and an option in which they do."""
    by_default_rule = None
    for at, (one, *_) in enumerate(islice(sides, _MOST_COMPARED)):
        for other in (side[0] for side in sides[at + 1 :]):
            values, others = dict(one.definition.compared), dict(other.definition.compared)
            if paths := _differing_paths(values, others):
                return (
                    one,
                    other,
                    min(paths, key=lambda path: (path == ("service",), len(path), path)),
                )
            if values == others and differ(_default_rule_of(one), _default_rule_of(other)):
                by_default_rule = by_default_rule or (one, other, ("rule",))
    return by_default_rule


def _differing_paths(values: Mapping[Path, str], others: Mapping[Path, str]) -> list[Path]:
    paths = [path for path in values.keys() & others.keys() if differ(values[path], others[path])]
    for own, rest in ((values, others), (others, values)):
        for path in own.keys() - rest.keys():
            # An unknown value may turn out to be the default, unless there is more to the text.
            is_set = differ(own[path], "") or not all(map(has_unknown, own[path])) or not own[path]
            if is_set and not has_unknown("".join(path)):
                paths.append(path)
    return paths


def _conflict_flaw(part: Part, one: Entry, other: Entry, path: Path) -> Flaw:
    for entry in (other, one):
        owner = entry.source.registrations[0].sidecar_of
        if owner and entry.source.is_inheriting_sidecar:
            return wording.conflict_with_sidecar(part, owner.name)
    names = one.source.name, other.source.name
    settings = [entry.definition.settings.get(path) for entry in (one, other)]
    if path == ("service",) and all(setting and setting.tag is None for setting in settings):
        return wording.conflict_of_services(part, *names)
    texts = [readable(entry.definition.value(*path)) for entry in (one, other)]
    holder = one.definition if path in one.definition.settings else other.definition
    steps = (holder.settings.get(path[: end + 1]) for end in range(len(path)))
    # The steps that tags name, such as a header, are left out.
    option = ".".join(step.option.name for step in steps if step and step.option.name) or "rule"
    return wording.conflict(part, *names, option, varies=bool(texts[0]) and texts[0] == texts[1])
