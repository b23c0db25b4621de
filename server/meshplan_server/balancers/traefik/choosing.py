"""Chooses the registrations that Traefik reads, by the tags of all instances of each service."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from meshplan_server.balancers.model import Part, Place, Registration, Trouble
from meshplan_server.balancers.traefik import wording
from meshplan_server.balancers.traefik.definitions import Definition
from meshplan_server.balancers.traefik.flaws import MOST_FLAWS, Case, Cases, any_certain
from meshplan_server.balancers.traefik.reading import Reader, Tags, plain_name
from meshplan_server.balancers.traefik.switches import Switches


class Defaults(NamedTuple):
    """Traefik's `exposedByDefault` and `connectByDefault`."""

    exposed: bool
    connect: bool

    def reads(self, switches: Switches) -> bool:
        return switches.enable is not False and (self.exposed or switches.passes_filter)


@dataclass(frozen=True, eq=False)
class Source:
    """Registrations that define the same things."""

    name: str  # that of the service, as Traefik sees it
    registrations: Sequence[Registration]
    tags: Tags
    definitions: Mapping[Part, Definition]
    obstacles: Sequence[Case]  # why Traefik may take nothing from them

    @property
    def inherits_from(self) -> Registration | None:
        """Its service, if it is a sidecar with that one's tags which is read under its own name."""
        first = self.registrations[0]
        owner = first.sidecar_of
        return owner if owner and self.name == first.name and owner.tags == first.tags else None


class Entry(NamedTuple):
    """One definition, with the registrations that have it."""

    source: Source
    definition: Definition

    def places(self, *path: str) -> Iterator[Place]:
        tag = self.definition.tag_of(*path) if path else self.definition.tag
        return (Place(one, tag) for one in self.source.registrations)


class Chooser:
    def __init__(self, reader: Reader, defaults: Defaults, cases: Cases) -> None:
        self._reader, self._defaults, self._cases = reader, defaults, cases

    def sources(self, registrations: Sequence[Registration]) -> Iterator[Source]:
        by_name: dict[str, list[Registration]] = defaultdict(list)
        sidecars: dict[str, list[Registration]] = defaultdict(list)
        for one in registrations:
            by_name[one.name].append(one)
            if one.sidecar_of:
                sidecars[one.sidecar_of.name].append(one)
        for name, instances in by_name.items():
            yield from self._of_service(name, instances, sidecars[name])

    def _of_service(
        self, name: str, instances: Sequence[Registration], sidecars: Sequence[Registration]
    ) -> Iterator[Source]:
        groups = self._grouped(instances)
        wanted = [(tags, group) for tags, group in groups if self._is_wanted(tags.switches)]
        if not wanted:
            return
        obstacles = list(dict.fromkeys(self._obstacles(groups)))[:MOST_FLAWS]
        stated = {tags.switches.connect for tags, _ in groups}
        connects = True in stated or (self._defaults.connect and False not in stated)
        if not connects or any_certain(obstacles):
            # A mistyped enable does not count if that of another instance comes last in the list.
            refused = [tags.switches for tags, _ in groups if tags.switches.refused_for]
            is_for_all = any(one.enable is not None for one in refused)
            hiding = [case for case in obstacles if case.flaw.trouble is Trouble.HIDDEN]
            for tags, group in wanted:
                may_pass = tags.switches.enable and not is_for_all
                yield self._source(name, tags, group, hiding if may_pass else obstacles)
            return
        # Traefik now asks the catalog for the proxies of the service, and reads their tags.
        for tags, group in self._grouped([*sidecars, *(one for one in instances if one.is_native)]):
            if self._is_wanted(tags.switches):
                yield self._source(name, tags, group, obstacles)
        sidecar_of = {sidecar.sidecar_of: sidecar for sidecar in sidecars}
        for tags, group in wanted:
            if tags.switches.connect:
                unread: dict[Tags | None, list[Registration]] = defaultdict(list)
                for one in group:
                    if not (one.is_native or one.sidecar_of):
                        sidecar = sidecar_of.get(one)
                        unread[self._reader.tags(sidecar) if sidecar else None].append(one)
                for sidecars_tags, owners in unread.items():
                    yield self._unread(name, tags, owners, sidecars_tags)

    def _grouped(self, instances: Iterable[Registration]) -> list[tuple[Tags, list[Registration]]]:
        groups: dict[tuple[Tags, object], list[Registration]] = defaultdict(list)
        for one in instances:
            inherits = one.sidecar_of and one.sidecar_of.tags == one.tags
            likeness = (one.name, one.has_port, one.closed_ports, inherits)
            groups[self._reader.tags(one), likeness].append(one)
        return [(tags, group) for (tags, _), group in groups.items()]

    def _is_wanted(self, switches: Switches) -> bool:
        """Whether Traefik reads the tags, or would if it could make sense of their switches."""
        is_refused = any(flaw.is_certain for flaw in switches.refused_for)
        return self._defaults.reads(switches) or (is_refused and switches.enable is not False)

    def _obstacles(self, groups: Sequence[tuple[Tags, list[Registration]]]) -> Iterator[Case]:
        """Traefik first reads the tags of all the instances as one list, in no fixed order."""
        for tags, group in groups:
            switches = tags.switches
            yield from (self._cases.of(flaw, group) for flaw in switches.refused_for)
            if switches.off_tag is not None:
                service = group[0].sidecar_of or group[0]
                flaw = wording.hidden(service.name).at(switches.off_tag)
                yield self._cases.of(flaw.certain_if(switches.enable is False), group)

    def _source(
        self, name: str, tags: Tags, group: Sequence[Registration], obstacles: Sequence[Case]
    ) -> Source:
        connect = tags.switches.connect
        connects = self._defaults.connect if connect is None else connect
        reading = self._reader.reading(group[0], name, connects)
        own = (self._cases.of(flaw, group) for flaw in reading.dropped_for)
        return Source(name, group, tags, reading.definitions, (*obstacles, *own))

    def _unread(
        self, name: str, tags: Tags, owners: Sequence[Registration], sidecars_tags: Tags | None
    ) -> Source:
        """What a service's own tags define in vain, since they send Traefik to its sidecar."""
        definitions = self._reader.reading(owners[0], name, True).definitions
        is_whole = not sidecars_tags or sidecars_tags.is_whole
        if sidecars_tags and self._is_wanted(sidecars_tags.switches):
            lost = tags.definitions.keys() - sidecars_tags.definitions.keys()
            definitions = {part: one for part, one in definitions.items() if part in lost}
        flaw = wording.sidecar_is_read(name, bool(sidecars_tags))
        case = self._cases.of(flaw.at(tags.switches.connect_tag).certain_if(is_whole), owners)
        return Source(name, owners, tags, definitions, (case,))


def possible_defaults(reader: Reader, registrations: Sequence[Registration]) -> list[Defaults]:
    """The settings under which these registrations may have other routes, the likeliest first."""
    tags = {one: reader.tags(one) for one in registrations}
    tagged = {own for own in tags.values() if own.is_for_traefik}
    if not tagged:
        return []
    strict, exposing = Defaults(False, False), Defaults(True, False)
    # A registration without tags matters only as a server: as an instance or the sidecar of a
    # service that has them, or because a router names its service.
    names = {one.name for one, own in tags.items() if own in tagged}
    named = {
        reference.name.partition("@")[0]
        for own in tagged
        for definition in own.definitions.values()
        for reference in definition.references
        if reference.kind == "service"
    }
    may_expose = may_connect = False
    for one, own in tags.items():
        owner = one.sidecar_of or one
        if own in tagged or owner.name in names or plain_name(one.name) in named:
            may_expose |= exposing.reads(own.switches) != strict.reads(own.switches)
            deciders = [reader.tags(owner), *([own] if own in tagged else [])]
            is_open = any(decider.switches.connect is None for decider in deciders)
            may_connect |= is_open and (one is not owner or one.is_native)
    return [
        Defaults(exposed, connect)
        for connect in ((False, True) if may_connect else (False,))
        for exposed in ((False, True) if may_expose else (False,))
    ]
