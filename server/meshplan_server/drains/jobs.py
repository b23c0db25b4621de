"""Reads the running jobs of a request, and finds the job of each allocation on the nodes."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from meshplan import InvalidInputError
from meshplan.v1.nodes_pb2 import PlanNodesRequest
from meshplan.v1.unread_pb2 import Unread
from meshplan_server.admission import AdmittedJob
from meshplan_server.base.cancellation import stop_if_cancelled
from meshplan_server.base.source import IN_NOMAD
from meshplan_server.callers.entries import Consul
from meshplan_server.callers.graph import Mesh
from meshplan_server.cluster import ClusterState
from meshplan_server.displacement.standing import StandingJob
from meshplan_server.intake import Intake
from meshplan_server.intake.others import OtherJob
from meshplan_server.masking import Masker
from meshplan_server.nomad.job_types import launches_children
from meshplan_server.pipeline.roster import Roster, SeenJob

JobName = tuple[str, str]  # a namespace and a job's ID
_LAUNCHED = re.compile(r"(?P<parent>.+)/(?:periodic-\d+|dispatch-.+)", re.DOTALL)


class RunningJobs:
    def __init__(
        self,
        request: PlanNodesRequest,
        cluster: ClusterState,
        others: Sequence[OtherJob],
        masker: Masker,
    ) -> None:
        """Raises InvalidInputError for a job with errors, unless the reader found it in Nomad."""
        self._request, self._cluster, self._others = request, cluster, others
        self._given: dict[JobName, tuple[AdmittedJob, ClusterState]] = {}
        self.unread: list[Unread] = list(request.cluster.unread)
        self.standing: dict[JobName, StandingJob] = {}
        self.taken_from_parents: list[JobName] = []
        self.has_unreadable_jobs = False
        for running in request.jobs:
            stop_if_cancelled()
            try:
                admitted = Intake(masker).one_running(running.job, request.target, "jobs")
            except InvalidInputError:
                if not running.job.file.name.endswith(IN_NOMAD):
                    raise
                self.has_unreadable_jobs = True
                continue
            name = admitted.job.namespace, admitted.job.id
            self._given[name] = admitted, cluster.for_job(running.cluster)
            self.unread += running.cluster.unread
        # With no live allocation, a job may still be about to place one.
        may_place = (
            name
            for name, (one, its_cluster) in self._given.items()
            if one.job.type in ("service", "system") or its_cluster.allocations_by_group(one.job)
        )
        for name in sorted({*map(_with_namespace, cluster.load.of_job), *may_place}):
            stop_if_cancelled()
            if found := self._given.get(name) or self._launched(*name):
                self.standing[name] = job = StandingJob(*found)
                masker.learn_versions(job.history)
        for other in others:
            if other.words:
                masker.meet_words(other.words)

    def _launched(self, namespace: str, job_id: str) -> tuple[AdmittedJob, ClusterState] | None:
        """A job that is not given, made of the periodic or parameterized job that launched it."""
        parts = _LAUNCHED.fullmatch(job_id)
        parent, cluster = self._given.get(
            (namespace, parts["parent"] if parts else ""), (None, None)
        )
        if not (parent and cluster and launches_children(parent.job)):
            return None
        child = parent.copy()
        child.job.id, child.job.version, child.job.stop = job_id, 0, False
        child.job.ClearField("periodic")
        child.job.ClearField("parameterized")
        self.taken_from_parents.append((namespace, job_id))
        return child, self._cluster

    def not_given(self, node_ids: Collection[str]) -> list[JobName]:
        """The jobs that have an allocation on one of the nodes, and that the request lacks."""
        on_node = self._cluster.load.on_node
        placed = (allocation for node_id in node_ids for allocation in on_node.get(node_id, ()))
        names = {_with_namespace((one.namespace, one.job_id)) for one in placed}
        return sorted(names - self.standing.keys())

    def mesh(self, consul: Consul, *, enterprise: bool) -> Mesh:
        roster = Roster()
        for seen in {seen.key: seen for seen in self._seen()}.values():
            roster.add_running(self._as_it_runs(seen))
        return Mesh(
            roster.members,
            consul,
            consul_datacenters=self._request.consul_datacenters,
            enterprise=enterprise,
            is_whole_cluster=self._cluster.is_whole,
            unread=self.unread,
            has_unreadable_jobs=self.has_unreadable_jobs,
        )

    def _seen(self) -> Iterator[SeenJob]:
        yield from (other.seen for other in self._others if other.seen)
        yield from (SeenJob.of(admitted) for admitted, _ in self._given.values())
        launched = (self.standing[name].history.current for name in self.taken_from_parents)
        yield from map(SeenJob.of, filter(None, launched))

    def _as_it_runs(self, seen: SeenJob) -> SeenJob:
        """A group with no allocation neither calls nor answers, whatever its count is."""
        placed = self._cluster.load.of_job.get((seen.key.namespace, seen.key.id), ())
        idle = seen.footprint.groups - {allocation.task_group for allocation in placed}
        if seen.summary.launches_children:  # its launches will call, but it offers nothing itself
            return seen._replace(footprint=replace(seen.footprint, offers=[]))
        return seen._replace(footprint=replace(seen.footprint, idle_groups=idle))


def _with_namespace(name: JobName) -> JobName:
    return name[0] or "default", name[1]
