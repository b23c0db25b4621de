"""Reads one registration as Traefik does, with no regard to the others."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from meshplan_server.balancers.model import Part, Provider, Registration, Trouble
from meshplan_server.balancers.traefik import checks, slips, wording
from meshplan_server.balancers.traefik.decoding import Path, Setting, decode
from meshplan_server.balancers.traefik.definitions import SERVER, Definition
from meshplan_server.balancers.traefik.flaws import Flaw, foremost
from meshplan_server.balancers.traefik.labels import labels_of, part_of
from meshplan_server.balancers.traefik.options import Dialect, Option
from meshplan_server.balancers.traefik.prefixes import prefixes_of
from meshplan_server.balancers.traefik.switches import Switches, switches_of
from meshplan_server.balancers.traefik.values import TRUE
from meshplan_server.balancers.unknowns import differ, distinct_value, has_unknown, may_be_anything

_SUPPLIED = Setting(TRUE, None, Option(name=""))
_SERVICE = Option(name="service", names="service")
_TRANSPORT = ("loadBalancer", "serversTransport")


@dataclass(frozen=True, eq=False)
class Tags:
    """What a list of tags says, whichever registration has it."""

    switches: Switches
    is_for_traefik: bool  # it has a tag that Traefik reads, or that was meant for it
    is_whole: bool  # no unknown value stands where it could be any option
    suits_one_version: bool  # the release is not known, and version 2 or 3 would drop it all
    definitions: Mapping[Part, Definition]
    dropped_for: tuple[Flaw, ...]  # why Traefik may take nothing from it
    remarks: tuple[Flaw, ...]  # those that are about none of the definitions


class Reading(NamedTuple):
    """All that one registration defines, with what Traefik adds to its tags."""

    definitions: Mapping[Part, Definition]
    dropped_for: tuple[Flaw, ...]


class Reader:
    """Reads for one prefix. It keeps what it has read, for every setup and every step."""

    def __init__(
        self,
        provider: Provider,
        prefix: str,
        stated_prefix: str,
        dialect: Dialect,
        entry_points: Collection[str],
    ) -> None:
        self.provider, self.prefix = provider, prefix
        self._stated_prefix = stated_prefix
        self.dialect, self._entry_points = dialect, entry_points
        self._tags: dict[tuple[str, ...], Tags] = {}
        self._readings: dict[object, Reading] = {}
        self._canaries: dict[tuple[str, ...], int] = {}

    def tags(self, registration: Registration) -> Tags:
        if (tags := self._tags.get(registration.tags)) is None:
            tags = self._tags[registration.tags] = self._read(registration.tags)
        return tags

    def reading(self, registration: Registration, name: str, connects: bool) -> Reading:
        """`name` is that of the service in the catalog, which for a sidecar may be its owner."""
        tags = self.tags(registration)
        key = (tags, name, connects, registration.has_port, registration.closed_ports)
        if (reading := self._readings.get(key)) is None:
            reading = self._readings[key] = self._complete(tags, registration, name, connects)
        return reading

    def _read(self, tags: Sequence[str]) -> Tags:
        labels = labels_of(tags, self.prefix, self.provider)
        switches = switches_of(tags, labels, self.prefix, self.provider, self.dialect)
        routing = [label for label in labels if label.is_for_routing]
        settings, flaws = decode(routing, self.dialect.tags, self.dialect)
        parts: dict[Part, dict[Path, Setting]] = defaultdict(dict)
        for path, setting in settings.items():
            if part := part_of(path):
                parts[part][path[3:]] = setting

        meant = prefixes_of(tags, self._stated_prefix).slips
        slipped = [one for one in meant if meant[one] == self.prefix]
        strays = list(slips.stray_tags(tags, labels, self.prefix, slipped, self.provider))
        is_whole = not any(_may_be_any_option(tag, self.prefix) for tag in tags)
        unreadable = {flaw.part for flaw in flaws if flaw.trouble is Trouble.UNREADABLE}
        flaws += strays
        flaws += (flaw.certain_if(is_whole) for flaw in slips.split_routers(parts))
        remarks: dict[Part | None, list[Flaw]] = defaultdict(list)
        for flaw in foremost(flaw for flaw in flaws if flaw.trouble is Trouble.IGNORED):
            remarks[flaw.part if flaw.part in parts else None].append(flaw)

        definitions = {}
        for part, own in parts.items():
            definition = Definition(part, own, remarks=tuple(remarks[part]))
            is_all_read = is_whole and part not in unreadable
            definitions[part] = checks.checked(
                definition, self.dialect, self._entry_points, is_all_read
            )
            if part.kind == "service":
                flaws += self._service_flaws(definition) if is_all_read else ()
        return Tags(
            switches,
            bool(routing or strays or switches.is_tagged),
            is_whole,
            not self.dialect.release and any(one.suits_one_version for one in settings.values()),
            definitions,
            foremost(flaw for flaw in flaws if flaw.trouble is Trouble.UNREADABLE),
            tuple(remarks[None]),
        )

    def _service_flaws(self, service: Definition) -> Iterable[Flaw]:
        if SERVER[:1] not in service.settings:
            yield wording.no_load_balancer(service.part).at(service.tag)
        has_both = service.value(*SERVER, "url") and any(
            service.value(*SERVER, option) for option in ("port", "scheme")
        )
        if has_both and self.dialect.release:  # older releases ignore the URL
            yield wording.url_beside_port(service.part).at(service.tag_of(*SERVER, "url"))

    def _complete(
        self, tags: Tags, registration: Registration, name: str, connects: bool
    ) -> Reading:
        implied_name = self._implied_name(tags, registration, name)
        protocols = {part.protocol for part in tags.definitions if part.kind != "middleware"}
        if not protocols or any(part.protocol == "http" for part in tags.definitions):
            protocols.add("http")
        dropped_for = list(tags.dropped_for)
        definitions = dict(tags.definitions)
        for protocol in sorted(protocols):
            services = _of_kind(tags, protocol, "service") or [
                Definition(
                    Part(protocol, "service", implied_name),
                    {(): _SUPPLIED, SERVER[:1]: _SUPPLIED._replace(option=Option(name=SERVER[0]))},
                )
            ]
            for service in services:
                service = checks.with_server(service, registration)
                if connects and protocol == "http":
                    transport = Setting(
                        f"the mesh's own for {name}", None, Option(name=_TRANSPORT[1])
                    )
                    service = replace(service, settings={**service.settings, _TRANSPORT: transport})
                elif protocol == "http":
                    service = checks.with_scheme(service)
                if self.provider is Provider.NOMAD and not service.value(*SERVER, "port"):
                    lacks = wording.no_port(name, drops_all=True).certain_if(tags.is_whole)
                    dropped_for += [lacks] if service.no_server else []
                    service = replace(service, no_server=())
                definitions[service.part] = service
            routers = _of_kind(tags, protocol, "router")
            if protocol == "http" and not routers and len(services) == 1:
                routers = [_implied_router(implied_name)]
            for router in routers:
                definitions[router.part] = _linked(router, services, tags.is_whole)
        is_dropped = any(flaw.is_certain for flaw in (*dropped_for, *tags.switches.refused_for))
        if is_dropped and not any(part.kind == "router" for part in definitions):
            router = _implied_router(implied_name)  # so that there is a route to show the flaw on
            definitions[router.part] = router
        return Reading(definitions, foremost(dropped_for))

    def _implied_name(self, tags: Tags, registration: Registration, name: str) -> str:
        """A canary's has a hash of its tags at the end."""
        implied = plain_name(name)
        if not tags.switches.is_canary:
            return implied
        # The real hash is not worked out, since it would tell something of secrets in the tags.
        number = self._canaries.setdefault(tuple(sorted(registration.tags)), len(self._canaries))
        return f"{implied}-{distinct_value('HASH', number)}"


def plain_name(name: str) -> str:
    """What Traefik calls a service: its letters, digits and unknown values, joined by hyphens."""
    return re.sub(r"[^\w\ud800-\udfff]+", "-", name.replace("_", "-")).strip("-")


def _of_kind(tags: Tags, protocol: str, kind: str) -> list[Definition]:
    return [one for part, one in tags.definitions.items() if part[:2] == (protocol, kind)]


def _implied_router(name: str) -> Definition:
    return Definition(Part("http", "router", name), {(): _SUPPLIED})


def _linked(router: Definition, services: Sequence[Definition], is_whole: bool) -> Definition:
    """A router that names no service gets the only one."""
    if router.value("service"):
        return router
    if len(services) == 1:
        link = Setting(services[0].part.name, None, _SERVICE)
        return replace(router, settings={**router.settings, ("service",): link})
    first, second = services[0].part.name, services[1].part.name
    flaw = wording.no_service(router.part, first, len(services)).at(router.tag)
    is_certain = is_whole and differ(first, second)
    return replace(router, dropped_for=(*router.dropped_for, flaw.certain_if(is_certain)))


def _may_be_any_option(tag: str, prefix: str) -> bool:
    """Whether an unknown value stands where it may fill in the prefix or an option's name."""
    key = tag.partition("=")[0]
    if key.startswith(f"{prefix}."):
        steps = key[len(prefix) + 1 :].split(".", 4)
        return any(has_unknown(step) for step in (*steps[:2], *steps[3:]))
    return may_be_anything(key.partition(".")[0])
