"""What a job's own plan takes from around the job: config entries, and the calls within it.

Most plans have neither, so this imports the rest only when there is something to do.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from meshplan.v1.consul_pb2 import ConsulKnowledge
from meshplan.v1.diagnostic_pb2 import Assumption
from meshplan.v1.job_pb2 import Job
from meshplan.v1.plan_pb2 import Finding
from meshplan_server.callers import markers
from meshplan_server.plan import JobUpdate
from meshplan_server.plan.analysis import GroupAnalysis

if TYPE_CHECKING:
    from meshplan_server.callers.entries import Consul


class Surroundings(NamedTuple):
    consul: Consul | None = None
    # In a fleet, the rules across jobs speak of the calls within each job too.
    is_alone: bool = False

    @classmethod
    def of(cls, given: ConsulKnowledge, *, is_alone: bool) -> Surroundings:
        if not given.ByteSize():
            return cls(None, is_alone)
        from meshplan_server.callers.entries import Consul

        return cls(Consul(given), is_alone)

    def settled(self, groups: list[GroupAnalysis]) -> list[GroupAnalysis]:
        if not (self.consul and self.consul.after):
            return groups
        from meshplan_server.callers.defaults import without_what_is_supplied

        return [without_what_is_supplied(group, self.consul.after) for group in groups]

    def findings(self, update: JobUpdate, own: list[Finding]) -> list[Finding]:
        """`own` are those of the job's rules. The worst come first."""
        if not (self.consul or (self.is_alone and _may_call_itself(update))):
            return own
        from meshplan_server.findings import one_job

        if self.consul:
            own = [one for one in own if not one_job.is_supplied(one, update, self.consul.after)]
        within = one_job.find_within(update, self.consul) if self.is_alone else []
        return sorted([*own, *within], key=lambda finding: -finding.severity)

    def assumptions(self) -> Iterator[Assumption]:
        if self.consul and self.is_alone:
            yield from self.consul.assumptions()


def _may_call_itself(update: JobUpdate) -> bool:
    job = update.desired
    if not job or not update.changes or update.will_stop:
        return False
    services = max(_count_services(one) for one in (job, update.current) if one)
    if not services:
        return False
    # An upstream or a listener matters here only if the job has a second service for it to mean.
    if services > 1 and (elsewhere := _called_elsewhere(job)):
        was = update.current
        if not was or _reachable(was) - _reachable(job) or elsewhere - _called_elsewhere(was):
            return True
    templates = (one for group in job.groups for task in group.tasks for one in task.templates)
    return markers.may_hold_dns_name(job.SerializeToString()) or any(
        markers.may_look_up(one.data, one.left_delimiter, one.right_delimiter) for one in templates
    )


def _count_services(job: Job) -> int:
    return sum(len(g.services) + sum(len(task.services) for task in g.tasks) for g in job.groups)


def _called_elsewhere(job: Job | None) -> set[str]:
    """The names that its blocks call, less those to which it plainly gives a sidecar."""
    called, offered = set(), set()
    for group in job.groups if job else ():
        for service in group.services:
            connect, gateway = service.connect, service.connect.gateway
            called |= {one.destination_name for one in connect.sidecar_service.proxy.upstreams}
            called |= {one.name for port in gateway.ingress.listeners for one in port.services}
            called |= {one.name for one in gateway.terminating.services}
            if group.count and connect.HasField("sidecar_service"):
                offered.add(service.name)
    return called - offered


def _reachable(job: Job) -> set[tuple[str, bool, bytes]]:
    """Enough of each service to tell that a call which it answered may now go unanswered."""
    return {
        (
            one.name,
            one.connect.native or one.connect.HasField("sidecar_service"),
            one.connect.gateway.terminating.SerializeToString(deterministic=True),
        )
        for group in job.groups
        for owner in (group.services, *(task.services for task in group.tasks))
        for one in owner
        if group.count
    }
