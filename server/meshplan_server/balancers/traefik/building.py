"""Builds the routes from all that the registrations define."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from meshplan_server.balancers.model import Fault, Part, Place, Registration, Route, Table, Trouble
from meshplan_server.balancers.traefik.choosing import Chooser, Defaults, Entry
from meshplan_server.balancers.traefik.definitions import Reference
from meshplan_server.balancers.traefik.flaws import MOST_FLAWS, Case, Cases, any_certain
from meshplan_server.balancers.traefik.merging import Merged, merge
from meshplan_server.balancers.traefik.reading import Reader
from meshplan_server.balancers.traefik.references import Reach, References
from meshplan_server.balancers.traefik.rules import MOST_ADDRESSES
from meshplan_server.balancers.traefik.ties import ties
from meshplan_server.balancers.traefik.values import items

# A service that nothing calls often has a made-up port, or none, so its server is not judged.
_HARMS_ANY_USER = (Trouble.CONFLICT, Trouble.INVALID, Trouble.IGNORED)
_REDIRECTS = frozenset({"redirectScheme", "redirectRegex"})


@dataclass
class _Draft:
    """A route whose faults are still being collected."""

    router: Merged
    reach: Reach
    service: Merged | None
    stoppers: list[Case]
    cases: list[Case] = field(default_factory=list)

    @property
    def is_broken(self) -> bool:
        return any_certain(self.stoppers)


@dataclass(frozen=True)
class Traefik:
    reader: Reader
    defaults: Defaults
    name = "Traefik"

    @property
    def prefix(self) -> str:
        return self.reader.prefix

    def build(self, registrations: Sequence[Registration]) -> Table:
        cases = Cases()
        merged = merge(Chooser(self.reader, self.defaults, cases).sources(registrations), cases)
        references = References(merged, self.reader, cases)
        drafts = {
            part: _draft(one, merged, references)
            for part, one in merged.items()
            if part.kind == "router"
            and any(entry.source.tags.is_for_traefik for entry in one.entries)
        }
        _add_unused(drafts, merged.values())
        _add_ties(drafts)
        for part, draft in drafts.items():
            for case in draft.cases:
                case.routers[part] = None
        faults = {
            case: case.fault()
            for case in dict.fromkeys(case for draft in drafts.values() for case in draft.cases)
        }
        return Table(
            {part: _route(draft, faults) for part, draft in drafts.items()},
            {
                part: _places(one.live)
                for part, one in merged.items()
                if part.kind != "router" and one.live
            },
        )


def _draft(router: Merged, merged: Mapping[Part, Merged], references: References) -> _Draft:
    reach = references.reach(router)
    used = [router, *reach.found]
    stoppers = [case for one in used for case in one.stoppers]
    stoppers += (case for case in reach.cases if case.flaw.trouble is not Trouble.IGNORED)
    cases = [*stoppers, *reach.cases, *(case for one in used for case in one.cases)]
    if _may_only_redirect(router, reach):
        entries = (entry for one in used for entry in one.live)
        harmless = {flaw for entry in entries for flaw in entry.definition.no_server}
        stoppers = [case for case in stoppers if case.flaw not in harmless]
        cases = [case for case in cases if case.flaw not in harmless]
    name = router.definition.value("service")
    service = references.target(router.part, Reference("service", name, None))
    return _Draft(router, reach, merged.get(service) if service else None, stoppers, cases)


def _may_only_redirect(router: Merged, reach: Reach) -> bool:
    """Such a router sends every request on to HTTPS, so it needs no server that answers."""
    kinds = (path[0] for one in reach.found for path in one.definition.settings if path)
    seems_to = any(re.search("(?i)redirect|https", name) for name in reach.outside)
    return not router.definition.value("tls") and (seems_to or not _REDIRECTS.isdisjoint(kinds))


def _add_unused(drafts: Mapping[Part, _Draft], merged: Iterable[Merged]) -> None:
    """Shows the flaws of what no router in sight uses on the routes that are defined beside it."""
    attached = {case for draft in drafts.values() for case in draft.cases}
    by_source: dict[object, list[Case]] = {}
    for one in merged:
        for case in one.cases if one.part.kind != "router" else ():
            if case not in attached and case.flaw.trouble in _HARMS_ANY_USER:
                case.is_used = False
                for entry in one.entries:
                    by_source.setdefault(entry.source, []).append(case)
    for draft in drafts.values():
        for entry in draft.router.entries:
            draft.cases += by_source.get(entry.source, [])[:MOST_FLAWS]


def _add_ties(drafts: Mapping[Part, _Draft]) -> None:
    working = {draft.router: draft.service for draft in drafts.values() if not draft.is_broken}
    for case, routers in ties(working):
        for router in routers:
            drafts[router.part].cases.append(case)


def _route(draft: _Draft, faults: Mapping[Case, Fault]) -> Route:
    definition, reach = draft.router.definition, draft.reach
    # The definitions of a router in conflict may name different addresses.
    addresses = (one for _, own in draft.router.counted for one in own.rule.addresses)
    return Route(
        rule=definition.value("rule"),
        addresses=tuple(islice(dict.fromkeys(addresses), MOST_ADDRESSES)),
        entry_points=tuple(items(definition.value("entryPoints"))),
        middlewares=tuple(items(definition.value("middlewares"))),
        has_tls=bool(definition.value("tls")),
        options=(
            *(one.definition.behaviour for one in (draft.router, *reach.found)),
            *reach.outside,
        ),
        uses=tuple(dict.fromkeys(reach.parts)),
        places=_places(draft.router.entries),
        servers=draft.service.servers if draft.service and not draft.is_broken else (),
        faults=tuple(faults[case] for case in dict.fromkeys(draft.cases)),
        stopped_by=tuple(faults[case] for case in dict.fromkeys(draft.stoppers)),
    )


def _places(entries: Iterable[Entry]) -> tuple[Place, ...]:
    return tuple(
        {place.registration: place for entry in entries for place in entry.places()}.values()
    )
