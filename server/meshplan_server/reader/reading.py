"""The one sequence of reads behind a plan of one job, a plan of many, and a snapshot."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from meshplan.v1 import unread_pb2 as pb
from meshplan.v1.consul_pb2 import ConfigEntryText
from meshplan.v1.input_pb2 import Cluster, Target
from meshplan.v1.job_pb2 import Job
from meshplan_server.cluster import requests
from meshplan_server.cluster.lookup_records import ListedJob
from meshplan_server.nomad.versions import Version
from meshplan_server.reader import endpoints, manifest, servers, volumes
from meshplan_server.reader.api import Api
from meshplan_server.reader.config_entries import read_config_entries
from meshplan_server.reader.directory import Directory
from meshplan_server.reader.errors import ReadError, UnreadLog
from meshplan_server.reader.jobs import FoundJob, StoredJob, changed_meanwhile, find_job, stored_job
from meshplan_server.reader.nomad import Nomad
from meshplan_server.reader.room import Room
from meshplan_server.reader.settings import Settings

# An older Nomad answers a request for these with a 500 or an empty body, as in an outage.
_FIRST_WITH_POOLS, _FIRST_WITH_HOST_VOLUMES = Version.parse("1.6.0"), Version.parse("1.10.0")


@dataclass
class Reading:
    """All that was read of a cluster."""

    # What the jobs share. Its `unread` has each of those facts that is missing.
    cluster: Cluster = field(default_factory=Cluster)
    config_entries: list[ConfigEntryText] = field(default_factory=list)
    target: Target = field(default_factory=Target)
    jobs: list[FoundJob] = field(default_factory=list)  # in the order in which they were asked for
    other_jobs: list[StoredJob] = field(default_factory=list)  # those that run besides
    node_count: int = 0
    servers_version: Version | None = None
    nomad_address: str = ""  # it holds no login


def read_consul(settings: Settings) -> Reading:
    """Reads only Consul's config entries, for a plan that does not read Nomad."""
    reading, log = Reading(), UnreadLog()
    if settings.with_consul:
        with Api(endpoints.consul(settings), settings) as api:
            reading.config_entries = read_config_entries(api, log)
    else:
        reading.cluster.unread.add(fact=pb.FACT_CONFIG_ENTRIES, cause=pb.UNREAD_CAUSE_NOT_ASKED)
    reading.cluster.unread.extend(log.entries())
    if settings.replies:
        add_snapshots_state(settings.replies, reading.cluster)
    return reading


def add_snapshots_state(folder: str, cluster: Cluster) -> None:
    """Tells how old a snapshot is, and which of its files are lost."""
    taken, missing = manifest.inspect(Path(folder))
    if taken:
        cluster.age.FromTimedelta(max(datetime.now(UTC) - taken, timedelta()))
    if missing:
        detail = f"the copy in {folder} is not whole"
        cluster.unread.add(
            fact=pb.FACT_SNAPSHOT, cause=pb.UNREAD_CAUSE_FAILED, detail=detail, names=missing
        )


def read_cluster(settings: Settings, given: Target, jobs: Sequence[Job] | None) -> Reading:
    """Reads what a plan of these jobs needs, or with None what a plan of any job may need.

    The jobs are as written. Raises ReadError if none of them can be planned.
    """
    target = _scoped(settings, given, jobs)
    endpoint = endpoints.nomad(settings)  # this may refuse the token, so it precedes any request
    reading = read_consul(settings)
    reading.target, reading.nomad_address = target, endpoint.url
    with Api(endpoint, settings) as api:
        directory = Directory(nomad := Nomad(api, target.region))
        names_global = target.region and any(job.region == "global" for job in jobs or ())
        agents_region = servers.agents_region(nomad) if names_global else ""
        reading.servers_version = servers.complete(target, nomad, with_settings=True)
        nomad.region = target.region

        wanted = _every_job(directory) if jobs is None else jobs
        reading.jobs = _find_jobs(directory, target, wanted, agents_region)
        here = _plannable(reading.jobs, is_any_required=jobs is not None)
        regions = (job.stored.region for job in here if job.stored)
        target.region = target.region or next(regions, "")
        reading.other_jobs = _other_jobs(directory, {job.key for job in here})

        nomad.fill(reading.cluster, nomad.unread)
        room = Room(directory, reading.cluster)
        room.read(here)
        if (reading.servers_version or _FIRST_WITH_POOLS) >= _FIRST_WITH_POOLS:
            room.read_pools(here)
        if jobs is None:
            _read_for_any_job(directory, reading)
        if not reading.cluster.HasField("age"):  # a snapshot has done this when it was taken
            reading.jobs = _up_to_date(directory, reading.jobs, room)
    room.add_allocations(_plannable(reading.jobs, is_any_required=jobs is not None))
    reading.node_count = len(room.nodes)
    reading.cluster.unread.extend(nomad.unread.entries())
    return reading


def _scoped(settings: Settings, given: Target, jobs: Sequence[Job] | None) -> Target:
    """As with `nomad job run`, the files win over the settings, and those over the environment."""

    def chosen(in_files: set[str], *otherwise: str | None) -> str:
        return next(filter(None, (in_files.pop() if len(in_files) == 1 else "", *otherwise)), "")

    target, environ = Target(), settings.environ
    target.CopyFrom(given)
    namespaces, regions = {job.namespace for job in jobs or ()}, {job.region for job in jobs or ()}
    target.namespace = chosen(
        namespaces, settings.namespace, environ.get("NOMAD_NAMESPACE"), given.namespace, "default"
    )
    if target.namespace == "*" and jobs is not None:
        raise ReadError("a job is in one namespace: name it in the file or with --namespace")
    region = chosen(regions, settings.region, environ.get("NOMAD_REGION"), given.region)
    # A job that is submitted to "global" goes to the agent's region, whatever that is called.
    target.region = "" if region == "global" else region
    return target


def _every_job(directory: Directory) -> list[Job]:
    """The jobs that a file may hold, which leaves out those that another job has launched."""
    stubs = directory.jobs()
    return [Job(id=stub.id, namespace=stub.namespace) for stub in stubs if not stub.parent_id]


def _read_for_any_job(directory: Directory, reading: Reading) -> None:
    """Reads every namespace, pool and volume, where a plan reads only those that its jobs name."""
    nomad, version = directory.nomad, reading.servers_version
    with nomad.unread.noting(pb.FACT_NAMESPACES):
        nomad.find(requests.NAMESPACES)
    if version and version >= _FIRST_WITH_POOLS:
        with nomad.unread.noting(pb.FACT_NODE_POOLS):
            nomad.find(requests.NODE_POOLS)
    names = volumes.listed(nomad, is_csi=True)
    if version and version >= _FIRST_WITH_HOST_VOLUMES:
        names += volumes.listed(nomad, is_csi=False)
    volumes.read_volumes(directory, names, reading.cluster)


def _find_jobs(
    directory: Directory, target: Target, jobs: Sequence[Job], agents_region: str
) -> list[FoundJob]:
    def find(job: Job) -> FoundJob:
        namespace = job.namespace or target.namespace
        region = agents_region if job.region == "global" else job.region
        if region and region != (target.region or region) and not job.HasField("multiregion"):
            return FoundJob(job, namespace, other_region=region)
        return find_job(directory, job, namespace)

    return directory.nomad.api.each("jobs", find, jobs)


def _plannable(jobs: Sequence[FoundJob], *, is_any_required: bool) -> list[FoundJob]:
    """If every job has failed, as with a bad token, the cause is said once and not for each."""
    here = [job for job in jobs if not (job.other_region or job.failure)]
    failures = [job.failure for job in jobs if job.failure]
    if is_any_required and failures and not here:
        raise failures[0]
    return here


def _other_jobs(directory: Directory, planned: set[tuple[str, str]]) -> list[StoredJob]:
    nomad, stubs = directory.nomad, list[ListedJob]()
    with nomad.unread.noting(pb.FACT_OTHER_JOBS):
        # A launched job makes the calls of its parent, which is listed too.
        running = (stub for stub in directory.jobs() if stub.status != "dead")
        stubs = [s for s in running if not s.parent_id and (s.namespace, s.id) not in planned]
        directory.access.require_everywhere("list-jobs")

    def read(stub: ListedJob) -> StoredJob | None:
        return stored_job(nomad, stub.namespace, stub.id)

    results = nomad.read_each(pb.FACT_OTHER_JOBS, stubs, read, lambda stub: stub.id)
    return [result for result in results if isinstance(result, StoredJob)]


def _up_to_date(directory: Directory, jobs: Sequence[FoundJob], room: Room) -> list[FoundJob]:
    """Reads a job again if the nodes' load, which was read after it, has a newer version of it.

    The second read is believed, since the load can also have allocations of a purged job.
    """
    newest: dict[tuple[str, str], int] = {}
    for placed in (room.load or {}).values():
        key = placed.namespace, placed.job_id
        newest[key] = max(newest.get(key, 0), placed.version or 0)

    def refreshed(job: FoundJob) -> FoundJob:
        is_current = newest.get(job.key, -1) <= (job.stored.version if job.stored else -1)
        if is_current or job.failure or job.other_region:
            return job
        if job.stored and directory.nomad.api.is_replaying:
            return FoundJob(job.written, job.namespace, failure=changed_meanwhile(job.written.id))
        return find_job(directory, job.written, job.namespace)

    return list(map(refreshed, jobs))
