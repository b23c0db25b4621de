"""Keeps the little of a group that a load balancer can see: its services that have route tags."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from meshplan.v1.diagnostic_pb2 import SourceRange
from meshplan_server.balancers import unknowns
from meshplan_server.balancers.model import Provider
from meshplan_server.base.remembered import remembered
from meshplan_server.base.source import Span, export_span
from meshplan_server.callers.model import Site, Tenancy
from meshplan_server.callers.sites import Workload, key_of
from meshplan_server.nomad.environment import REFERENCE
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.registrations.addresses import advertised_mode
from meshplan_server.registrations.declared import Declared
from meshplan_server.registrations.placement import UNKNOWN, readable
from meshplan_server.registrations.services import WorkloadService, declared_services
from meshplan_server.routes import has_route_tags
from meshplan_server.schema.paths import Path
from meshplan_server.task_start.destinations import Destination, Role
from meshplan_server.task_start.group import GroupStart
from meshplan_server.task_start.listeners import Listeners, listeners_of

_UNFILLED = re.compile(f"({UNKNOWN}?){REFERENCE.pattern}")
_OF_ONE_ALLOCATION = re.compile(r"NOMAD_(SHORT_)?ALLOC_ID|NOMAD_ALLOC_NAME|NOMAD_HOST_PORT_.*")
# The allocations of a group are spread over nodes, so these differ between them too.
_OF_ONE_INDEX = re.compile(r"NOMAD_ALLOC_INDEX|NOMAD_HOST_IP_.*|(node|attr)\.unique\..*")
_OF_ANY_JOB = ("attr.", "meta.", "node.", "NOMAD_DC")


@dataclass(frozen=True)
class Tags:
    """One list of tags. What differs between allocations is still marked with UNKNOWN."""

    texts: tuple[str, ...]
    site: Site = field(compare=False)
    ranges: tuple[bytes, ...] = field(compare=False)  # of each tag, if it is written by itself
    is_in_doubt: bool  # a value that is not known may add, remove or rewrite a tag

    def site_of(self, tag: int | None) -> Site:
        if tag is None or len(self.ranges) != len(self.texts):
            return self.site
        return self.site._replace(range=self.ranges[tag])


@dataclass(frozen=True, kw_only=True)
class TaggedService:
    name: str
    task: str  # empty for a service of the group
    provider: Provider
    tenancy: Tenancy
    tags: Tags
    canary_tags: Tags | None
    sidecar_tags: Tags | None  # None if it has no sidecar
    is_native: bool
    has_port: bool
    has_check: bool
    closed_ports: frozenset[int]
    closed_ports_of_sidecar: frozenset[int]

    @property
    def readable_name(self) -> str:
        return unknowns.readable(readable(self.name))

    @property
    def differs_by_allocation(self) -> bool:
        lists = filter(None, (self.tags, self.canary_tags, self.sidecar_tags))
        return UNKNOWN in self.name or any(UNKNOWN in tag for one in lists for tag in one.texts)


@remembered
def declared_with_route_tags(side: GroupVersion) -> list[Declared]:
    """With those whose tags are not known, since a job's route tags may have moved there."""
    made_up = unknown.made_up if (unknown := side.admitted.written.unknowns) else {}
    declared = declared_services(side.anywhere, side.at)
    return [one for one in declared if has_route_tags(one.spec) or one.at.child("tags") in made_up]


@remembered
def tagged_services(side: GroupVersion) -> tuple[TaggedService, ...]:
    return tuple(_ServiceReader(side, one).read() for one in declared_with_route_tags(side))


def in_one_allocation(text: str, allocation: object, index: int) -> str:
    """Fills in the values that differ between allocations."""

    def value(reference: re.Match[str]) -> str:
        if not reference[1]:
            return reference[0]
        owner = index if _OF_ONE_INDEX.fullmatch(reference[2]) else allocation
        return unknowns.distinct_value(reference[0].removeprefix(UNKNOWN), owner)

    return _UNFILLED.sub(value, text) if UNKNOWN in text else text


class _ServiceReader:
    def __init__(self, side: GroupVersion, declared: Declared) -> None:
        self._side, self._declared = side, declared
        self._workload, self._job = Workload(side, declared.task), key_of(side.job)
        self._unknowns = side.admitted.written.unknowns

    def read(self) -> TaggedService:
        declared, workload = self._declared, self._workload
        spec, at = declared.spec, declared.at
        registered = WorkloadService(declared, self._side.target)
        sidecar_at = at.child("connect", "sidecar_service", "tags")
        mode = spec.address_mode if spec.address_mode != "auto" else ""
        is_at_the_host = not spec.address and (mode or advertised_mode(declared.task)) == "host"
        closed = self._closed_at_the_host()
        return TaggedService(
            name=self._filled(spec.name),
            task=declared.task.name if declared.task else "",
            provider=Provider.NOMAD if declared.in_nomad else Provider.CONSUL,
            tenancy=workload.in_nomad() if declared.in_nomad else workload.in_consul(spec.cluster),
            tags=self._tags(at.child("tags")),
            canary_tags=self._tags(at.child("canary_tags")) if spec.canary_tags else None,
            sidecar_tags=self._tags(sidecar_at) if registered.has_sidecar else None,
            is_native=spec.connect.native,
            has_port="port" in registered.service.body or self._may_hide(at.child("port")),
            has_check=bool(spec.checks) or self._may_hide(at.child("checks")),
            closed_ports=closed if is_at_the_host else frozenset(),
            closed_ports_of_sidecar=closed,
        )

    def _tags(self, at: Path) -> Tags:
        texts = tuple(map(self._filled, at.read(self._side.job)))
        has_an_unknown_key = any(unknowns.has_unknown(text[:1]) for text in texts)
        is_in_doubt = has_an_unknown_key or self._declared.spec.enable_tag_override
        ranges = tuple(map(_serialized, self._side.admitted.written.positions.item_spans(at)))
        return Tags(texts, self._workload.site(at), ranges, is_in_doubt or self._may_hide(at))

    def _may_hide(self, at: Path) -> bool:
        return bool(self._unknowns and self._unknowns.may_hide_more_than_words(at))

    def _filled(self, text: str) -> str:
        text = self._declared.env.fill(text)
        if self._unknowns and self._unknowns.are_named_in(text):
            for shown in sorted(self._unknowns.stand_ins.shown, key=len, reverse=True):
                text = text.replace(shown, unknowns.any_value(shown, self._job))
        return _UNFILLED.sub(self._left_to_the_client, text)

    def _left_to_the_client(self, reference: re.Match[str]) -> str:
        mark, name = reference.groups()
        written = reference[0].removeprefix(UNKNOWN)
        if not mark:
            # A task may see more variables than its job shows, such as the client's own.
            may_be_set = self._declared.task or name.startswith("NOMAD_ALLOC_PORT_")
            return unknowns.any_value(written, self._job) if may_be_set else written
        if _OF_ONE_ALLOCATION.fullmatch(name) or _OF_ONE_INDEX.fullmatch(name):
            return reference[0]
        return unknowns.any_value(written, "" if name.startswith(_OF_ANY_JOB) else self._job)

    def _closed_at_the_host(self) -> frozenset[int]:
        """The ports that are open inside the allocation, and not at its node's address."""
        declared, side = self._declared, self._side
        inside = [port.to for port in side.anywhere.ports.values() if port.to != port.value]
        closed = set()
        for number in (one for one in inside if one and isinstance(one, int)):
            at_the_host = Destination(Role.SERVICE, declared, "", declared.at, "host", number)
            listeners = _listeners(side)
            if not (listeners.has_unknown_ports or any(listeners.reached_by(at_the_host))):
                closed.add(number)
        return frozenset(closed)


def _serialized(span: Span) -> bytes:
    export_span(span, written := SourceRange())
    return written.SerializeToString()


@remembered
def _listeners(side: GroupVersion) -> Listeners:
    return listeners_of(GroupStart(side))
