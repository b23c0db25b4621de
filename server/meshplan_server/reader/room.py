"""Reads what decides a fit besides the nodes and their load: priorities, queues and pools."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec import UNSET, Raw

from meshplan.v1 import unread_pb2 as pb
from meshplan.v1.input_pb2 import Cluster
from meshplan_server.cluster.decoding import scheduler_in
from meshplan_server.cluster.inventory import Load
from meshplan_server.cluster.records import Allocation, JobStub, Named, Node, WaitingJob
from meshplan_server.cluster.statuses import ENDED
from meshplan_server.reader.api import as_json
from meshplan_server.reader.directory import Directory
from meshplan_server.reader.errors import UnreadError, lacking_in_saved_reply
from meshplan_server.reader.jobs import FoundJob, JobName, StoredJob, stored_job


def read_priorities(directory: Directory, jobs: Sequence[FoundJob], cluster: Cluster) -> None:
    """They are of use only if a job may preempt, or if that is not known."""
    preemption = scheduler_in(cluster.scheduler_json).preemption_config
    job_types = {job.written.type or "service" for job in jobs}
    if preemption and not any(getattr(preemption, kind, False) for kind in job_types):
        return
    with directory.nomad.unread.noting(pb.FACT_PRIORITIES):
        cluster.jobs_json = as_json(
            [
                JobStub(id=job.id, namespace=job.namespace, priority=job.priority)
                for job in directory.jobs()
                if job.status != "dead"
            ]
        )


def read_waiting_jobs(
    directory: Directory, stored: Mapping[JobName, StoredJob], cluster: Cluster
) -> None:
    """`stored` has the jobs that have been read. A launched job asks for what its parent does."""
    log, listed = directory.nomad.unread, directory.listed_jobs
    if isinstance(listed, UnreadError):
        if not listed.is_outage:  # an outage is reported as that of the other jobs
            log.note(pb.FACT_WAITING_JOBS, listed)
        return
    if directory.nomad.api.is_replaying and any(job.job_summary is UNSET for job in listed):
        log.note(pb.FACT_WAITING_JOBS, lacking_in_saved_reply("JobSummary"))
    queued: dict[JobName, Counter[str]] = {}
    for job in listed:
        groups = (job.job_summary and job.status != "dead" and job.job_summary.summary) or {}
        if counts := {name: group.queued for name, group in groups.items() if group.queued > 0}:
            queued.setdefault((job.namespace, job.parent_id or job.id), Counter()).update(counts)
    nomad = directory.nomad
    lacking = sorted(queued.keys() - stored.keys())
    results = nomad.read_each(
        pb.FACT_WAITING_JOBS, lacking, lambda name: stored_job(nomad, *name), lambda name: name[1]
    )
    found = {**stored, **dict(zip(lacking, results, strict=True))}
    waiting = [
        WaitingJob(job=Raw(one.json), queued=dict(queued[name]))
        for name in sorted(queued)
        if isinstance(one := found[name], StoredJob)
    ]
    if waiting:
        cluster.waiting_jobs_json = as_json(waiting)


def read_pools(
    directory: Directory, jobs: Iterable[FoundJob], nodes: Collection[Node], cluster: Cluster
) -> None:
    """The list that is sent need only be right about the pools that the jobs name."""
    named = {job.written.node_pool for job in jobs}
    in_use = {"", "default", "all", *(node.node_pool or "" for node in nodes)}
    absent = set()
    for name in sorted(named - in_use):
        with directory.nomad.unread.noting(pb.FACT_NODE_POOLS, name):
            if directory.lacks_pool(name):
                absent.add(name)
    if absent:
        pools = {*in_use, *named, *directory.pools} - {"", *absent}
        cluster.node_pools_json = as_json([Named(name=name) for name in sorted(pools)])


def join_allocations(jobs: Iterable[FoundJob], load: Load) -> Load:
    """Joins the load with the planned jobs' own lists, which tell more but lack resources.

    Where the two differ on whether an allocation takes up room, the job's own list is believed.
    """
    differing: list[Allocation] = []
    for job in jobs:
        placed = {allocation.id: allocation for allocation in load.of_job.get(job.key, ())}
        stopping = {allocation.id: allocation for allocation in load.stopping.get(job.key, ())}
        for own in job.allocations:
            held = placed.pop(own.id, None)
            if listed := held or stopping.get(own.id):
                own.allocated_resources = listed.allocated_resources
            if own.holds_room != bool(held) or (listed and own.client_status in ENDED):
                differing.append(own)
        if job.stored:
            job.allocations += placed.values()  # these were placed after its own list was read
    return load.updated(differing)
