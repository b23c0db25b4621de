"""Merges what all registrations define under each name."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from meshplan_server.balancers.model import Part, Registration
from meshplan_server.balancers.traefik import wording
from meshplan_server.balancers.traefik.choosing import Entry, Source
from meshplan_server.balancers.traefik.conflicts import conflict_of
from meshplan_server.balancers.traefik.definitions import SERVER, Reference
from meshplan_server.balancers.traefik.flaws import MOST_FLAWS, Case, Cases, Flaw, any_certain


class Merged:
    """One router, middleware or service, with all that bears on it."""

    def __init__(self, part: Part, entries: Sequence[Entry], cases: Cases) -> None:
        self.part, self._cases = part, cases
        # For each entry, why Traefik may leave it out.
        drops = {
            one: [*one.source.obstacles, *self._of(one, one.definition.dropped_for)]
            for one in entries
        }
        tagged = {one: reasons for one, reasons in drops.items() if one.source.tags.is_for_traefik}
        if part.kind == "router" and tagged and all(map(any_certain, tagged.values())):
            drops = (
                tagged  # the router of an untagged registration is not the one that was asked for
            )
        self.entries = list(drops)
        # Those that Traefik takes, or may take.
        self.live = [one for one, reasons in drops.items() if not any_certain(reasons)]
        sure = [one for one in self.live if not drops[one]]
        conflict = conflict_of(sure, True) or conflict_of(self.live, False)
        conflicts = [conflict] if conflict else []
        survivors = _served_by_one_version(sure) if conflict else []
        # Those that say what it is.
        self.counted = survivors or sure or self.live or self.entries
        self.definition = self.counted[0].definition

        self.stoppers = [
            *_if_all_fail(list(drops.values())),
            *([] if survivors else conflicts),
            *(case for one in self.counted for case in self._of(one, one.definition.disabled_for)),
            *_if_all_fail([self._of(one, one.definition.no_server) for one in self.live or drops]),
        ]
        self.stoppers = self._foremost(self.stoppers)

        found = [*self.stoppers, *conflicts, *self._sidecars_in_pool()]
        for entry, reasons in drops.items():
            own = entry.definition
            found += self._of(entry, (*own.disabled_for, *own.no_server, *own.remarks))
            if part.kind == "router":
                found += [*reasons, *self._of(entry, entry.source.tags.remarks)]
        self.cases = self._foremost(found)

    @cached_property
    def servers(self) -> tuple[Registration, ...]:
        """A registration that gives its service a URL sends the requests elsewhere."""
        sources = (source for source, own in self.live if not own.value(*SERVER, "url"))
        return tuple(dict.fromkeys(one for source in sources for one in source.registrations))

    @cached_property
    def references(self) -> list[tuple[Reference, Source]]:
        """Each name that it uses, with a registration that does. In a conflict, all sides count."""
        found: dict[tuple[str, str], tuple[Reference, Source]] = {}
        for source, definition in self.counted:
            for reference in definition.references:
                found.setdefault((reference.kind, reference.name), (reference, source))
        return list(found.values())

    def _foremost(self, cases: Iterable[Case]) -> list[Case]:
        """The cases of a middleware or a service are limited, since each user repeats them."""
        distinct = list(dict.fromkeys(cases))
        if self.part.kind == "router" or len(distinct) <= MOST_FLAWS:
            return distinct
        return sorted(distinct, key=lambda case: not case.flaw.is_certain)[:MOST_FLAWS]

    def _of(self, entry: Entry, flaws: Iterable[Flaw]) -> list[Case]:
        return [self._cases.of(flaw, entry.source.registrations) for flaw in flaws]

    def _sidecars_in_pool(self) -> Iterator[Case]:
        """A service that tags name also gets the port of a sidecar that inherits them."""
        for entry in self.live if self.part.kind == "service" else ():
            own, owner = entry.definition, entry.source.inherits_from
            has_address = own.value(*SERVER, "port") or own.value(*SERVER, "url")
            if owner and own.tag is not None and not has_address:
                yield from self._of(entry, [wording.sidecar_in_pool(owner.name).at(own.tag)])


def merge(sources: Iterable[Source], cases: Cases) -> dict[Part, Merged]:
    entries: dict[Part, list[Entry]] = defaultdict(list)
    for source in sources:
        for part, definition in source.definitions.items():
            entries[part].append(Entry(source, definition))
    return {part: Merged(part, found, cases) for part, found in entries.items()}


def _served_by_one_version(entries: Sequence[Entry]) -> list[Entry]:
    """Those that agree once a version has dropped the services that it cannot read, if any do."""
    dropped = {entry.source.name for entry in entries if entry.source.tags.suits_one_version}
    left = [entry for entry in entries if entry.source.name not in dropped]
    return left if dropped and not conflict_of(left, True) else []


def _if_all_fail(reasons: Sequence[Sequence[Case]]) -> list[Case]:
    """Why no entry works, from the reasons of each. One that may work makes it uncertain."""
    if not all(reasons):
        return []
    doubtful = [own for own in reasons if not any_certain(own)]
    return [case for own in doubtful or reasons for case in own]
