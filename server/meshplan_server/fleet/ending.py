"""The end of a fleet's reply: the totals, what was not checked, and the one conclusion."""

from collections import Counter
from collections.abc import Iterable, Iterator

from meshplan.v1 import fleet_pb2 as pb
from meshplan.v1.conclusion_pb2 import NotChecked
from meshplan.v1.diagnostic_pb2 import Assumption
from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.plan_pb2 import JobSummary
from meshplan.v1.plan_service_pb2 import FleetNotes, PlanFleetResponse
from meshplan_server.callers.graph import Catalog, Mesh
from meshplan_server.callers.model import Way
from meshplan_server.callers.order import order_of
from meshplan_server.findings import inputs
from meshplan_server.findings.mesh_words import name_jobs
from meshplan_server.fleet.jobs import SettledJob
from meshplan_server.nomad.target import Target
from meshplan_server.pipeline import assumptions, not_checked
from meshplan_server.pipeline.gate import Concluded, Gate, Tally
from meshplan_server.pipeline.roster import Roster

_ONLY_THESE_JOBS = "only the given jobs offer and call services"
_NO_ENTRIES = "; Consul's own routers and resolvers are not known"
_INCOMPLETE = "a job that could not be planned stays as it is, or is missing, in the mesh"
_ENTRIES_PER_MESSAGE = 500  # which keeps a message far below what gRPC clients accept


class Ending:
    def __init__(self, options: pb.FleetOptions, gate: Gate, tally: Tally) -> None:
        self._options, self._gate, self._tally = options, gate, tally
        self._statuses: Counter[int] = Counter()
        self._tolerated = 0
        self._assumptions = list(assumptions.of_the_cluster(options.cluster))
        self._not_checked: list[NotChecked] = []
        self._add(inputs.whatever_the_change(options.cluster.unread))
        # What is missing from the cluster that the jobs share is said once, and not for each job.
        self._shared = {(entry.code, entry.why) for entry in inputs.worded(options.cluster.unread)}

    def add_job(self, settled: SettledJob, cluster: Cluster) -> None:
        """`cluster` is what came with the job's own file."""
        job = settled.job
        self._statuses[job.status] += 1
        self._tolerated += job.tolerated
        self._assumptions += assumptions.of_the_cluster(cluster)
        own = self._gate.marked(inputs.whatever_the_change(cluster.unread), job.job)
        for entry in (*settled.not_checked, *own):
            if (entry.code, entry.why) not in self._shared:
                entry.job.CopyFrom(job.job)
            self._not_checked.append(entry)
        # A broken job that the change does not touch does not bear on it. One that it removes may
        # have to be stopped.
        if job.status == pb.FLEET_JOB_STATUS_INVALID and not (job.tolerated and job.desired_file):
            self._add([not_checked.of_invalid_job(job)])
            self._tally.unread_changes += job.tolerated

    def add_notes(self, notes: FleetNotes) -> None:
        unread = [one for one in notes.passed_over if one.may_hide_changes or one.required]
        self._tally.unread_changes += len(unread)
        self._add([*map(not_checked.of_passed_over, unread), *notes.not_checked])
        self._assumptions += notes.assumptions

    def conclude(self, across_jobs: Iterable[NotChecked]) -> Concluded:
        self._add(across_jobs)
        return self._gate.conclude(self._tally, self._not_checked)

    def replies(
        self, concluded: Concluded, target: Target, roster: Roster, mesh: Mesh
    ) -> Iterator[PlanFleetResponse]:
        for name in ("not_checked", "suppressed_not_checked"):
            entries = getattr(concluded, name)
            for start in range(0, len(entries), _ENTRIES_PER_MESSAGE):
                yield PlanFleetResponse(**{name: entries[start : start + _ENTRIES_PER_MESSAGE]})
        yield PlanFleetResponse(
            summary=self._summary(target, roster, mesh),
            conclusion=concluded.conclusion,
            conclusion_reasons=concluded.conclusion_reasons,
        )

    def _add(self, entries: Iterable[NotChecked]) -> None:
        self._not_checked += self._gate.marked(entries, JobSummary())

    def _summary(self, target: Target, roster: Roster, mesh: Mesh) -> pb.FleetSummary:
        assumed = [*target.assumptions(), *roster.assumptions(), *_assumed_across(mesh)]
        if roster.has_unreadable_jobs:
            assumed.append(Assumption(code="incomplete-mesh", message=_INCOMPLETE))
        distinct = {one.SerializeToString(): one for one in (*assumed, *self._assumptions)}
        summary = pb.FleetSummary(
            unchanged=self._statuses[pb.FLEET_JOB_STATUS_UNCHANGED],
            changed=self._statuses[pb.FLEET_JOB_STATUS_CHANGED],
            added=self._statuses[pb.FLEET_JOB_STATUS_ADDED],
            removed=self._statuses[pb.FLEET_JOB_STATUS_REMOVED],
            invalid=self._statuses[pb.FLEET_JOB_STATUS_INVALID],
            unmanaged=self._statuses[pb.FLEET_JOB_STATUS_UNMANAGED],
            tolerated=self._tolerated,
            cluster_index=self._options.cluster.index,
            assumptions=distinct.values(),
        )
        target.export(summary.target)
        if name := self._options.environment:
            target.export(summary.environments[name])
        for stage in order_of(mesh).stages:
            summary.order.add(jobs=[mesh.members[key].summary for key in stage])
        return summary


def _assumed_across(mesh: Mesh) -> Iterator[Assumption]:
    consul = mesh.consul
    if consul.before == consul.after and not any(m.is_submitted for m in mesh.members.values()):
        return
    message = _ONLY_THESE_JOBS if consul.before or consul.after else _ONLY_THESE_JOBS + _NO_ENTRIES
    yield Assumption(code="only-these-jobs", message=message)
    yield from consul.assumptions()
    afters = ((key, member.after) for key, member in mesh.members.items())
    transparent = [key for key, after in afters if after and after.has_transparent_proxy]
    if transparent and _names_in_the_mesh(mesh.before) - _names_in_the_mesh(mesh.after):
        message = (
            f"a transparent proxy, as in {name_jobs(transparent)}, calls only the services that"
            " its job names"
        )
        yield Assumption(code="transparent-proxy-calls", message=message)


def _names_in_the_mesh(side: Catalog) -> set[str]:
    return {offer.name for offer in side.every_offer() if offer.way is Way.DIRECTLY}
