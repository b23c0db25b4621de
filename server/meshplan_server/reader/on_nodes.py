"""Finds and reads the jobs that run on some nodes, for a plan that drains or loses those."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec

from meshplan.v1 import unread_pb2 as pb
from meshplan.v1.job_pb2 import Job
from meshplan_server.cluster import facts
from meshplan_server.cluster.inventory import Load, Nodes
from meshplan_server.cluster.lookup_records import GroupCount, ListedJob
from meshplan_server.cluster.records import Allocation, Record
from meshplan_server.reader.directory import Directory
from meshplan_server.reader.errors import UnreadError, UnreadLog
from meshplan_server.reader.jobs import FoundJob, JobName, StoredJob, find_job
from meshplan_server.reader.shared import Shared


class OnNodes(NamedTuple):
    """Stands for the jobs that run on some nodes, which are known only once the load is read."""

    choose: Callable[[Nodes], Iterable[str]]  # gives the IDs of those nodes


class _VolumeUse(Record):
    type: str | None = None
    source: str | None = None
    per_alloc: bool | None = None


class _Group(GroupCount):
    volumes: dict[str, _VolumeUse | None] | None = None


class _Version(Record):
    type: str | None = None
    task_groups: list[_Group] | None = None


def find_jobs(directory: Directory, shared: Shared, wanted: OnNodes) -> list[FoundJob]:
    """The jobs on the nodes, and those that may compete with them for room.

    A snapshot lacks the jobs that others have launched. Such a job comes with only its allocations,
    and its parent is read as well. Raises UnreadError if the nodes or the load were not read.
    """
    if shared.nodes is None or shared.load is None:
        raise _why_unread(shared, pb.FACT_NODES if shared.nodes is None else pb.FACT_ALLOCATIONS)
    load = shared.load
    stubs = () if isinstance(shared.listed_jobs, UnreadError) else shared.listed_jobs
    listed = {(stub.namespace, stub.id): stub for stub in stubs}
    # Room is also wanted by the drains and rollouts that are under way, by a service that is about
    # to be rescheduled, and by a system job that is missing somewhere, since Nomad evaluates all
    # system jobs when it loses a node.
    draining = (node.id for node in shared.nodes.values() if node.availability == "draining")
    leaving = (load.on_node.get(one, ()) for one in (*wanted.choose(shared.nodes), *draining))
    names = {(one.namespace, one.job_id) for placed in leaving for one in placed}
    rolling = {
        name
        for name, stored in shared.running_jobs.items()
        if not all(_is_rolled_out(one, stored) for one in load.of_job.get(name, ()))
    }
    for name, stored in shared.running_jobs.items():
        is_short = len(load.of_job.get(name, ())) < sum(group.count or 0 for group in stored.counts)
        kind = listed[name].type
        if name in rolling or kind == "system" or (kind == "service" and is_short):
            names.add(name)

    def find(name: JobName) -> FoundJob:
        (namespace, job_id), known = name, shared.running_jobs.get(name)
        found = find_job(directory, Job(id=job_id), namespace, known, with_history=name in rolling)
        _add_outline(found)
        return found

    found = directory.nomad.api.each("the jobs on the nodes", find, sorted(names))
    parents: set[JobName] = set()
    for job in found:
        if parent := _parent_in_its_place(job, listed):
            job.failure, job.allocations = None, list(load.of_job.get(job.key, ()))
            parents.add(parent)
    return found + [find(name) for name in sorted(parents - names)]


def settle(jobs: Sequence[FoundJob], load: Load, log: UnreadLog) -> None:
    """Notes each job that was not read, and makes the others' allocations agree with the load.

    The jobs are read one after another while the cluster goes on changing, whereas the load shows
    all of them at one instant. So it decides which allocations take up room.
    """
    for job in jobs:
        if job.failure or not (job.stored or job.allocations):
            log.note(pb.FACT_JOB, _failure_of(job), job.written.id)
        placed = {allocation.id for allocation in load.of_job.get(job.key, ())}
        job.allocations = [one for one in job.allocations if one.holds_room == (one.id in placed)]


def _parent_in_its_place(job: FoundJob, listed: Mapping[JobName, ListedJob]) -> JobName | None:
    """The job that launched this one, if this one was not saved or not found."""
    is_unsaved = _failure_of(job).cause == pb.UNREAD_CAUSE_NOT_SAVED
    if job.stored or (job.failure and not is_unsaved):
        return None
    # One that was launched while a snapshot was taken is not listed, but its ID has its parent's.
    stub = listed.get(job.key)
    parent = job.namespace, stub.parent_id if stub else job.written.id.rpartition("/")[0]
    return parent if parent in listed else None


def _is_rolled_out(allocation: Allocation, job: StoredJob) -> bool:
    """Whether the allocation is known to run the current version, and is no canary."""
    if allocation.version is None:  # it came by the event stream
        return not allocation.is_canary and allocation.create_index >= (job.modify_index or 0)
    return not allocation.is_canary and allocation.version == job.version


def _failure_of(job: FoundJob) -> UnreadError:
    """Why a job that has no stored version lacks it."""
    if isinstance(job.failure, UnreadError):
        return job.failure
    return UnreadError("Nomad lists an allocation of it, but did not have the job")


def _why_unread(shared: Shared, fact: pb.Fact.ValueType) -> UnreadError:
    unread = next(one for one in shared.unread.entries() if one.fact == fact)
    said = facts.not_checked(unread)
    return UnreadError(said.why, unread.cause, advice=said.fix, answer=unread.detail)


def _add_outline(found: FoundJob) -> None:
    """Fills in what decides the later reads: the job's type, and the volumes of its versions.

    The planner reads the whole job, which takes far longer.
    """
    try:
        versions = msgspec.json.decode(found.state.versions_json or "[]", type=list[_Version])
    except msgspec.ValidationError:
        return  # the planner says that the job cannot be read
    for version in versions:
        found.written.type = version.type or ""
        for group in version.task_groups or ():
            outline = found.written.groups.add(name=group.name, count=group.count)
            for name, use in (group.volumes or {}).items():
                if use:
                    volume = outline.volumes[name]
                    volume.type, volume.source = use.type or "", use.source or ""
                    volume.per_alloc = bool(use.per_alloc)
