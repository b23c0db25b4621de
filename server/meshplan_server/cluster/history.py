"""A job's past as the cluster shows it: its allocations, their versions, and its deployment."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from meshplan.v1.input_pb2 import JobFile, JobInput
from meshplan_server import jobspec
from meshplan_server.admission import AdmittedJob, as_kept
from meshplan_server.cluster import Allocation, ClusterState
from meshplan_server.jobspec.positions import NOWHERE
from meshplan_server.nomad.target import Target

# A deployment of several regions is pending or initializing until the others are ready.
_PAUSED = ("paused", "pending", "initializing")
_ENDED = ("successful", "failed", "cancelled")


class GroupDeployment(NamedTuple):
    """One group's part in a deployment."""

    wants_canaries: bool = False
    promoted: bool = False
    canaries: frozenset[str] = frozenset()  # their IDs

    @property
    def awaits_promotion(self) -> bool:
        return self.wants_canaries and not self.promoted


class Deployment(NamedTuple):
    """The job's latest deployment, as it was given or as its canaries show it."""

    id: str  # empty if the deployment was not given
    version: int | None
    status: str
    groups: dict[str, GroupDeployment]

    @property
    def is_active(self) -> bool:
        return self.status not in _ENDED

    @property
    def is_paused(self) -> bool:
        return self.status in _PAUSED

    @property
    def has_failed(self) -> bool:
        return self.status == "failed"


class History:
    def __init__(self, current: AdmittedJob | None, cluster: ClusterState) -> None:
        self.current, self.cluster = current, cluster
        self.is_given = bool(current and cluster.has_allocations)
        self.allocations = cluster.allocations_by_group(current.job) if current else {}
        self._texts = cluster.versions_of(current.job) if current else {}
        self._read: dict[int, AdmittedJob | None] = {}

    @cached_property
    def version(self) -> int | None:
        """The current job's version. A file has none, and counts as the newest that is known."""
        if self.current and self.current.job.HasField("version"):
            return self.current.job.version
        seen = {*self._texts, *(allocation.version for allocation in self._all_allocations())}
        return max((number for number in seen if number is not None), default=None)

    def version_of(self, allocation: Allocation) -> int | None:
        number = allocation.version
        return self.version if number is None else number

    def job(self, version: int | None) -> AdmittedJob | None:
        """One version of the job, or None if it was not given. Each is read only once."""
        if version is None or version == self.version:
            return self.current
        if version not in self._read:
            self._read[version] = self._stored(version)
        return self._read[version]

    def earlier_jobs(self) -> list[AdmittedJob]:
        """The earlier versions that have been read so far."""
        return [job for job in self._read.values() if job]

    @cached_property
    def deployment(self) -> Deployment | None:
        """The job's latest deployment. It counts only if the job's allocations are given too."""
        if not (self.current and self.is_given):
            return None
        if not self.cluster.knows_deployment:
            return self._deployment_of_the_canaries()
        if not (given := self.cluster.deployment_of(self.current.job)):
            return None
        groups = {
            name: GroupDeployment(
                bool(state.desired_canaries), state.promoted, frozenset(state.placed_canaries or ())
            )
            for name, state in (given.task_groups or {}).items()
            if state is not None
        }
        version = given.job_version if self.version is not None else None
        return Deployment(given.id, version, given.status, groups)

    def _deployment_of_the_canaries(self) -> Deployment | None:
        """Infers a deployment that was not given.

        Promotion takes the mark off a canary, so an allocation that has it is still waiting.
        """
        groups = {}
        for name, allocations in self.allocations.items():
            if canaries := frozenset(
                allocation.id
                for allocation in allocations
                if allocation.is_canary
                and allocation.desired_status == "run"
                and self.version_of(allocation) == self.version
            ):
                groups[name] = GroupDeployment(wants_canaries=True, canaries=canaries)
        return Deployment("", self.version, "running", groups) if groups else None

    def _all_allocations(self) -> Iterator[Allocation]:
        return (allocation for of_group in self.allocations.values() for allocation in of_group)

    def _stored(self, version: int) -> AdmittedJob | None:
        assert self.current
        if not (text := self._texts.get(version)):
            full = (a for a in self._all_allocations() if a.job)
            if not (carrier := next((a for a in full if a.version == version), None)):
                return None
            text = self.cluster.job_inside(carrier)
        return stored_job(text, self.current.target)


def stored_job(text: bytes, target: Target) -> AdmittedJob | None:
    """A job that the cluster gave as JSON, or None if that cannot be read."""
    written = jobspec.read(JobInput(file=JobFile(data=text, public=False)))
    if not (written.is_readable and written.job.groups):
        return None
    written.positions = NOWHERE  # the caller has no file that they could point into
    return as_kept(written, target)
