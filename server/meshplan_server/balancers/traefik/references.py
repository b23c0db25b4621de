"""Follows the names by which routers, middlewares and services refer to each other."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import islice
from typing import NamedTuple

from meshplan_server.balancers.model import Part
from meshplan_server.balancers.traefik import wording
from meshplan_server.balancers.traefik.choosing import Source
from meshplan_server.balancers.traefik.definitions import Reference
from meshplan_server.balancers.traefik.flaws import Case, Cases, Flaw
from meshplan_server.balancers.traefik.merging import Merged
from meshplan_server.balancers.unknowns import has_unknown
from meshplan_server.base.spelling import is_one_slip_from

_BUILT_IN = ("set of TLS options", "default")
_MOST_FOLLOWED = 100  # for one router
_MOST_UNUSED = 30  # of one registration, as what a missing name may have been meant to be


class Reach(NamedTuple):
    """All that a router leads to."""

    parts: list[Part]  # what it looks up among the registrations, in order
    found: list[Merged]
    outside: list[str]  # the names that no registration defines, such as those of other providers
    stoppers: list[Case]


class References:
    def __init__(self, merged: Mapping[Part, Merged], provider_name: str, cases: Cases) -> None:
        self._merged, self._suffix, self._cases = merged, f"@{provider_name}", cases
        self._used = {
            self.target(part, reference)
            for part, one in merged.items()
            for entry in one.entries
            for reference in entry.definition.references
        }
        self._missing = cache(self._find_missing)
        self._unused = cache(self._find_unused)

    def target(self, referrer: Part, reference: Reference) -> Part | None:
        """What a name stands for among the registrations. It is unset for another provider's."""
        name = reference.name.removesuffix(self._suffix)
        if not name or "@" in name or (reference.kind, name) == _BUILT_IN:
            return None
        return Part(referrer.protocol, reference.kind, name)

    def reach(self, router: Merged) -> Reach:
        reach = Reach([], [], [], [])
        self._follow(router, reach, (router.part,))
        return reach

    def _follow(self, referrer: Merged, reach: Reach, way: tuple[Part, ...]) -> None:
        reach.stoppers.extend(self._missing(referrer))
        for reference in islice(referrer.definition.references, _MOST_FOLLOWED):
            if len(reach.parts) + len(reach.outside) >= _MOST_FOLLOWED:
                return
            part = self.target(referrer.part, reference)
            found = self._merged.get(part) if part else None
            reach.parts.extend([part] if part else [])
            if not found:
                reach.outside.append(reference.name)
            elif found.part in way:
                flaw = wording.circle(found.part).at(reference.tag)
                reach.stoppers.append(
                    self._cases.of(flaw, referrer.counted[0].source.registrations)
                )
            else:
                reach.found.append(found)
                self._follow(found, reach, (*way, found.part))

    def _find_missing(self, referrer: Merged) -> list[Case]:
        found: dict[Case, None] = {}
        for source, definition in referrer.counted:
            for reference in islice(definition.references, _MOST_FOLLOWED):
                part = self.target(referrer.part, reference)
                if part and part not in self._merged and not has_unknown(part.name):
                    flaw = self._flaw(part, source).at(reference.tag)
                    found[self._cases.of(flaw, source.registrations)] = None
        return list(found)

    def _flaw(self, missing: Part, source: Source) -> Flaw:
        if missing.kind not in ("middleware", "service"):
            # For a service in the mesh, Traefik itself defines a transport that is named so.
            is_for_mesh = missing.kind == "servers transport" and missing.name.startswith("tls-")
            return wording.only_in_a_file(missing).certain_if(not is_for_mesh)
        meant = next(self._near(missing, source), "")
        # Names that differ in a number, as versions do, are often meant to.
        is_slip = meant and re.sub("[0-9]", "", meant) != re.sub("[0-9]", "", missing.name)
        return wording.missing(missing, meant).certain_if(is_slip and source.tags.is_whole)

    def _near(self, missing: Part, source: Source) -> Iterator[str]:
        for part in self._unused(source):
            if part[:2] == missing[:2] and is_one_slip_from(missing.name, part.name):
                yield part.name

    def _find_unused(self, source: Source) -> list[Part]:
        unused = (
            one for one in source.definitions if one.kind != "router" and one not in self._used
        )
        return list(islice(unused, _MOST_UNUSED))
