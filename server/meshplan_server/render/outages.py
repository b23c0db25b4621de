"""Which groups go down during a rollout, and which jobs call each group."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from meshplan.v1.fleet_pb2 import MESH_LINK_STATE_ADDED, MESH_LINK_STATE_KEPT, MeshLink
from meshplan.v1.plan_pb2 import ACTION_REPLACE, ACTION_UNKNOWN, Finding, GroupPlan, JobSummary
from meshplan.v1.plan_service_pb2 import FleetJob, PlanFleetResponse
from meshplan_server.base.text import first_few, plural
from meshplan_server.render import words

SERVICE_GAP, HAS_CALLERS = "service-gap", "replaced-service-has-callers"
# The findings that say that all of a group's allocations stop before any new one is up.
_OUTAGE_CODES = (SERVICE_GAP, "group-renamed", "terraform-recreates-job")
_MOST_CALLERS = 10


class Outage(NamedTuple):
    """A group of which no allocation runs for a while."""

    job: FleetJob
    group: str
    callers: list[str]
    # The plan of one job has no links, and so no `callers`. These lines of a note describe them.
    calls: list[str]


class Impact:
    """Tells of each job of a plan which findings concern it, what goes down, and who calls it."""

    def __init__(self, fleet: PlanFleetResponse) -> None:
        self._across: dict[bytes, list[Finding]] = defaultdict(list)
        for found in fleet.findings:
            self._across[_key(found.job)].append(found.finding)
        self._by_group: dict[tuple[bytes, str], list[MeshLink]] = defaultdict(list)
        self._by_service: dict[tuple[bytes, str], list[MeshLink]] = defaultdict(list)
        for link in fleet.links:
            if link.state in (MESH_LINK_STATE_KEPT, MESH_LINK_STATE_ADDED):
                called = link.destination
                self._by_group[_key(called.job), called.group].append(link)
                self._by_service[_key(called.job), called.service].append(link)
        found_outages = (outage for job in fleet.jobs for outage in self.outages_of(job))
        self.outages = sorted(found_outages, key=lambda outage: -len(outage.callers))

    def findings(self, job: FleetJob) -> list[Finding]:
        """The job's own findings, and the findings across jobs that it sets off."""
        return [*job.plan.findings, *self._across.get(_key(job.job), ())]

    def outages_of(self, job: FleetJob) -> list[Outage]:
        down = {one.group for one in self.findings(job) if one.code in _OUTAGE_CODES}
        calls: dict[str, list[str]] = defaultdict(list)
        for finding in job.plan.findings:
            if finding.code == HAS_CALLERS:
                calls[finding.group] += finding.details
        return [
            Outage(job, group.name, self._callers(job.job, group), calls[group.name])
            for group in job.plan.groups
            if group.name in down or ("" in down and group.running)
            if group.action != ACTION_UNKNOWN
        ]

    def callers_of(self, job: FleetJob) -> dict[str, list[str]]:
        """The callers of each of the job's groups that is replaced or goes down."""
        replaced = (group for group in job.plan.groups if group.action == ACTION_REPLACE)
        callers = {group.name: self._callers(job.job, group) for group in replaced}
        return callers | {outage.group: outage.callers for outage in self.outages_of(job)}

    def _callers(self, job: JobSummary, group: GroupPlan) -> list[str]:
        links = self._by_group.get((_key(job), group.name), [])
        if not group.wanted:  # the calls of a renamed group lead to its new name
            services = {change.before.name for change in group.registrations}
            links = [
                one for name in services for one in self._by_service.get((_key(job), name), ())
            ]
        names = {
            f"{words.job(job)} › {link.caller.group}"
            if link.caller.job == job
            else words.job(link.caller.job)
            for link in links
            if (link.caller.job, link.caller.group) != (job, link.destination.group)
        }
        return sorted(names)

    def headline_fact(self) -> str:
        return plural(len(self.outages), "outage") if self.outages else ""


def caller_names(callers: Iterable[str]) -> str:
    return first_few(list(callers), _MOST_CALLERS)


def _key(job: JobSummary) -> bytes:
    return job.SerializeToString()
