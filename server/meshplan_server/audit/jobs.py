"""Reads the jobs of an audit, and finds the version that each allocation runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from meshplan.v1.audit_pb2 import AuditRegistrationsRequest
from meshplan.v1.input_pb2 import Target as TargetMessage
from meshplan.v1.job_pb2 import Job
from meshplan.v1.unread_pb2 import FACT_CONSUL_SERVICES, FACT_NOMAD_SERVICES, Fact
from meshplan_server.admission import AdmittedJob
from meshplan_server.base.problems import bad_input
from meshplan_server.base.text import quote
from meshplan_server.cluster import Allocation, ClusterState, Node
from meshplan_server.cluster.history import History
from meshplan_server.intake import Intake
from meshplan_server.nomad.target import Target
from meshplan_server.nomad.versions import OLDEST, Version

_JobKey = tuple[str, str]


class GivenJob(NamedTuple):
    job: Job
    target: Target
    version: int | None  # None: it did not come from a server
    admitted: AdmittedJob


class Jobs:
    def __init__(
        self,
        request: AuditRegistrationsRequest,
        intake: Intake,
        allocations: Iterable[Allocation],
    ) -> None:
        self.target = Target(request.target)
        self._versions: dict[_JobKey, dict[int | None, GivenJob]] = defaultdict(dict)
        self._namespaces: dict[str, str] = {}
        for index, given in enumerate(request.jobs):
            admitted = intake.one_running(given, request.target, f"jobs[{index}]")
            job = admitted.job
            version = job.version if admitted.written.is_stored else None
            versions = self._versions[job.namespace, job.id]
            if version in versions and versions[version].job != job:
                cause = f"job {quote(job.id)} is given twice, with nothing to say which one runs"
                raise bad_input(f"jobs[{index}]", "duplicate-job", cause)
            versions[version] = GivenJob(job, admitted.target, version, admitted)
            self._namespaces[job.id] = job.namespace

        self._newest_running: dict[_JobKey, int] = defaultdict(int)
        self._running: set[tuple[_JobKey, int | None]] = set()
        self._with_canaries: set[tuple[_JobKey, str]] = set()
        for allocation in (one for one in allocations if one.is_live):
            key = self._key(allocation)
            self._newest_running[key] = max(self._newest_running[key], allocation.version or 0)
            self._running.add((key, allocation.version))
            if allocation.is_canary:
                self._with_canaries.add((key, allocation.task_group))
        self._exposed: dict[_JobKey, set[str]] = {}
        self._client_targets: dict[str, Target | None] = {}

    def histories(self) -> Iterator[list[GivenJob]]:
        """The given versions of each job, the newest first. A file counts as the newest."""
        for versions in self._versions.values():
            yield sorted(
                versions.values(), key=lambda v: (v.version is not None, -(v.version or 0))
            )

    def once_exposed(self, given: GivenJob, cluster: ClusterState) -> set[str]:
        """The paths that a proxy exposes in any known version of the job."""
        key = given.job.namespace, given.job.id
        if key not in self._exposed:
            history = History(given.admitted, cluster)
            known = [one.admitted for one in self._versions[key].values()]
            known += filter(None, map(history.job, cluster.versions_of(given.job)))
            self._exposed[key] = {
                exposed.path
                for one in known
                for group in one.job.groups
                for service in group.services
                for exposed in service.connect.sidecar_service.proxy.expose.paths
            }
        return self._exposed[key]

    def catalogs_in_use(self) -> set[Fact.ValueType]:
        """The fact of each catalog in which a running job registers a service."""
        return {
            FACT_NOMAD_SERVICES if service.provider == "nomad" else FACT_CONSUL_SERVICES
            for history in self.histories()
            for given in history
            if self.still_runs(given) or (given is history[0] and not given.job.stop)
            for group in given.job.groups
            for services in (group.services, *(task.services for task in group.tasks))
            for service in services
        }

    def still_runs(self, given: GivenJob) -> bool:
        return ((given.job.namespace, given.job.id), given.version) in self._running

    def run_by(self, allocation: Allocation) -> GivenJob | str:
        """The job that an allocation runs, or else the code of the reason why it is not known."""
        key, version = self._key(allocation), allocation.version
        if not (versions := self._versions.get(key)):
            return "job-not-given"
        if version is not None and version in versions:
            return versions[version]
        # What has no number is taken to be the newest, which beside a canary only canaries run.
        if version is None:
            beside_canary = (key, allocation.task_group) in self._with_canaries
            if len(versions) == 1 and (allocation.is_canary or not beside_canary):
                return next(iter(versions.values()))
        elif None in versions and version == self._newest_running[key]:
            return versions[None]
        return "version-not-given"

    def client_target(self, given: GivenJob, node: Node | None) -> Target:
        """The release of the node's client, which registers services and may lag the servers."""
        version = ((node.attributes if node else None) or {}).get("nomad.version", "")
        if version not in self._client_targets:
            self._client_targets[version] = self._target_of(version)
        return self._client_targets[version] or given.target

    def _target_of(self, version: str) -> Target | None:
        try:
            if Version.parse(version) < OLDEST:
                return None
        except ValueError:
            return None
        return Target(TargetMessage(nomad_version=version, enterprise=self.target.enterprise))

    def _key(self, allocation: Allocation) -> _JobKey:
        job_id = allocation.job_id
        return allocation.namespace or self._namespaces.get(job_id, ""), job_id
