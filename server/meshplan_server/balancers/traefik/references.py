"""Follows the names by which routers, middlewares and services refer to each other."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from itertools import islice
from typing import NamedTuple

from meshplan_server.balancers.model import Part
from meshplan_server.balancers.traefik import wording
from meshplan_server.balancers.traefik.choosing import Source
from meshplan_server.balancers.traefik.definitions import Reference
from meshplan_server.balancers.traefik.flaws import Case, Cases, Flaw
from meshplan_server.balancers.traefik.labels import PROVIDER_NAMES
from meshplan_server.balancers.traefik.merging import Merged
from meshplan_server.balancers.traefik.reading import Reader, plain_name
from meshplan_server.balancers.traefik.values import is_miswritten
from meshplan_server.balancers.unknowns import differ, has_unknown
from meshplan_server.base.spelling import is_one_slip_from

_DEFINED_BY_TAGS = ("middleware", "service")
_OF_TRAEFIK_ITSELF = ("file", "internal")
_BUILT_IN = ("set of TLS options", "default")
_MOST_FOLLOWED = 100  # for one router
_MOST_COMPARED = 50  # names that a missing one may have been meant to be


class Reach(NamedTuple):
    """All that a router leads to."""

    parts: list[Part]  # what it looks up among the registrations, in order
    found: list[Merged]
    outside: list[str]  # the names that no registration defines, such as those of other providers
    cases: list[Case]  # those of the references themselves


class References:
    def __init__(self, merged: Mapping[Part, Merged], reader: Reader, cases: Cases) -> None:
        self._merged, self._cases = merged, cases
        self._suffix = f"@{PROVIDER_NAMES[reader.provider]}"
        self._providers = reader.dialect.providers
        self._names: dict[tuple[str, str], list[str]] = defaultdict(list)
        for part in merged:
            if len(self._names[part[:2]]) < _MOST_COMPARED:
                self._names[part[:2]].append(part.name)
        self._used = {
            self.target(part, reference)
            for part, one in merged.items()
            for entry in one.entries
            for reference in entry.definition.references
        }
        self._cases_of = cache(self._find_cases)
        self._unused = cache(self._find_unused)

    def target(self, referrer: Part, reference: Reference) -> Part | None:
        """What a name stands for among the registrations. It is unset for another provider's."""
        name = reference.name.removesuffix(self._suffix)
        if not name or "@" in name or (reference.kind, reference.name) == _BUILT_IN:
            return None
        return Part(referrer.protocol, reference.kind, name)

    def reach(self, router: Merged) -> Reach:
        reach = Reach([], [], [], [])
        self._follow(router, reach, (router.part,))
        return reach

    def _follow(self, referrer: Merged, reach: Reach, way: tuple[Part, ...]) -> None:
        reach.cases.extend(self._cases_of(referrer))
        for reference, source in referrer.references:
            if len(reach.parts) + len(reach.outside) >= _MOST_FOLLOWED:
                return
            part = self.target(referrer.part, reference)
            found = self._merged.get(part) if part else None
            reach.parts.extend([part] if part else [])
            if not found:
                reach.outside.append(reference.name)
            elif found.part in way:
                flaw = wording.circle(found.part).at(reference.tag)
                reach.cases.append(self._cases.of(flaw, source.registrations))
            else:
                reach.found.append(found)
                self._follow(found, reach, (*way, found.part))

    def _find_cases(self, referrer: Merged) -> list[Case]:
        found: dict[Case, None] = {}
        for source, definition in referrer.counted:
            for reference in islice(definition.references, _MOST_FOLLOWED):
                if flaw := self._flaw(referrer.part, reference, source):
                    found[self._cases.of(flaw.at(reference.tag), source.registrations)] = None
        return list(found)

    def _flaw(self, referrer: Part, reference: Reference, source: Source) -> Flaw | None:
        part = self.target(referrer, reference)
        if part in self._merged or not differ(reference.name, ""):
            return None
        if not part:
            written = Part(referrer.protocol, reference.kind, reference.name)
            return self._of_another_provider(written, source)
        if is_miswritten(part.name):
            return wording.impossible_name(part, is_miswritten=True)
        if part.kind not in _DEFINED_BY_TAGS:
            # For a service in the mesh, Traefik itself defines a transport that is named so.
            is_for_mesh = part.kind == "servers transport" and part.name.startswith("tls-")
            return wording.only_in_a_file(part).certain_if(not is_for_mesh)
        if has_unknown(part.name):
            return None
        own = (one.name for one in self._unused(source) if one[:2] == part[:2])
        if meant := next((name for name in own if _may_be_slip(part.name, name)), ""):
            # Names that differ in a number, as versions do, are often meant to.
            is_slip = re.sub("[0-9]", "", meant) != re.sub("[0-9]", "", part.name)
        else:
            meant = next((name for name in self._names[part[:2]] if _is_typo(part.name, name)), "")
            is_slip = bool(meant)
        if not meant and re.fullmatch(r"[\w.-]*\.[\w.-]*", part.name):
            return wording.impossible_name(part, is_miswritten=False)
        return wording.missing(part, meant, is_slip and source.tags.is_whole)

    def _of_another_provider(self, written: Part, source: Source) -> Flaw | None:
        """What another provider defines is not known, but its name can be seen to be a slip."""
        name, _, provider = written.name.rpartition("@")
        if not name or has_unknown(provider) or written in self._merged:
            return None
        if is_miswritten(written.name):
            return wording.joined_names(written)
        if provider.partition("-")[0] not in self._providers:
            near = (one for one in self._providers if is_one_slip_from(provider, one))
            if meant := next(near, ""):
                return wording.unknown_provider(written, meant)
        own = written._replace(name=name)
        if provider not in _OF_TRAEFIK_ITSELF and own in self._unused(source):
            return wording.own_is_passed_over(own, written.name)
        return None

    def _find_unused(self, source: Source) -> list[Part]:
        parts = (part for part in source.definitions if part.kind in _DEFINED_BY_TAGS)
        return list(islice((part for part in parts if part not in self._used), _MOST_COMPARED))


def _may_be_slip(name: str, other: str) -> bool:
    return is_one_slip_from(name, other) or plain_name(name) == other


def _is_typo(name: str, other: str) -> bool:
    """Whether long names differ by case, by a swap, or by a letter in the middle of a word.

    Other slips also tell real names apart, such as "auth" and "oauth", or "app-a" and "app-b".
    """
    shorter, longer = sorted((name, other), key=len)
    if len(longer) < 5 or not is_one_slip_from(name, other):
        return False
    if re.findall("[0-9]", name) != re.findall("[0-9]", other):
        return False
    if len(shorter) == len(longer):
        return sorted(name.lower()) == sorted(other.lower())
    words, others = (re.findall("[A-Za-z]+", one) for one in (shorter, longer))
    is_within_a_word = (one not in two for one, two in zip(words, others, strict=True))
    return len(words) == len(others) and any(is_within_a_word)
