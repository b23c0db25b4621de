"""The one sequence of reads behind a plan of one job, of many or of nodes, and a snapshot."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from meshplan.v1 import unread_pb2 as pb
from meshplan.v1.consul_pb2 import ConsulKnowledge
from meshplan.v1.input_pb2 import Cluster, Target
from meshplan.v1.job_pb2 import Job
from meshplan.v1.runbook_pb2 import Revert
from meshplan_server import jobspec
from meshplan_server.cluster import facts, requests
from meshplan_server.cluster.inventory import Inventory, Load, Nodes
from meshplan_server.cluster.records import Allocation
from meshplan_server.nomad import target as targets
from meshplan_server.nomad.versions import Version
from meshplan_server.reader import (
    callers,
    endpoints,
    intentions,
    manifest,
    on_nodes,
    refusals,
    room,
    servers,
    volumes,
)
from meshplan_server.reader.api import Api
from meshplan_server.reader.config_entries import read_config_entries
from meshplan_server.reader.directory import Directory
from meshplan_server.reader.errors import NoSuchPlaceError, UnreadLog
from meshplan_server.reader.jobs import FoundJob, JobName, StoredJob, changed_meanwhile, find_job
from meshplan_server.reader.lookups.answering import answer_lookups
from meshplan_server.reader.nomad import Nomad
from meshplan_server.reader.on_nodes import OnNodes
from meshplan_server.reader.reverts import version_to_revert_to
from meshplan_server.reader.settings import Settings
from meshplan_server.reader.shared import Shared, Source

# An older Nomad answers a request for these with a 500 or an empty body, as in an outage.
_FIRST_WITH_POOLS, _FIRST_WITH_HOST_VOLUMES = Version.parse("1.6.0"), Version.parse("1.10.0")
# What a plan is about: some jobs as they are written, a stored version, or what runs on some nodes.
Wanted = Sequence[Job] | Revert | OnNodes


@dataclass
class Reading:
    """All that was read of a cluster."""

    # What the jobs share, but for the inventory. Its `unread` has each shared fact that is missing.
    cluster: Cluster = field(default_factory=Cluster)
    inventory: Inventory = field(default_factory=lambda: Inventory(Nodes(), Load()))
    consul: ConsulKnowledge = field(default_factory=ConsulKnowledge)
    target: Target = field(default_factory=Target)
    jobs: list[FoundJob] = field(default_factory=list)  # in the order in which they were asked for
    other_jobs: list[StoredJob] = field(default_factory=list)  # those that run besides
    servers_version: Version | None = None


def read_consul(settings: Settings) -> Reading:
    """Reads only Consul's config entries and default policy, as for a plan without Nomad."""
    reading, log = Reading(), UnreadLog()
    if settings.with_consul:
        with Api(endpoints.consul(settings), settings) as api:
            reading.consul = read_config_entries(api, log)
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


def read_cluster(
    settings: Settings,
    given: Target,
    wanted: Wanted | None,
    source: Source | None = None,
) -> Reading:
    """Reads what a plan of these jobs needs, or with None what a plan of any job may need.

    The jobs are as written. Raises ReadError if none of them can be planned.
    """
    named = [Job(id=wanted.job_id)] if isinstance(wanted, Revert) else wanted
    jobs = None if isinstance(named, OnNodes) else named
    target = _scoped(settings, given, jobs)
    endpoint = endpoints.nomad(settings)  # this may refuse the token, so it precedes any request
    with Api(endpoint, settings) as api:
        directory = Directory(nomad := Nomad(api, target.region))
        withheld = settings.with_consul and callers.why_others_are_withheld(
            directory.access, settings
        )
        if withheld:
            nomad.unread.note(pb.FACT_CONFIG_ENTRIES, withheld)
        reading = Reading() if withheld else read_consul(settings)
        reading.target = target
        names_global = target.region and any(job.region == "global" for job in jobs or ())
        agents_region = servers.agents_region(nomad) if names_global else ""
        reading.servers_version = servers.complete(target, nomad, with_settings=True)
        nomad.region = target.region

        shared = None
        if isinstance(wanted, OnNodes):
            target.ClearField("namespace")  # a node runs the jobs of all of them
            shared = _read_shared(directory, source, ())
            reading.jobs = on_nodes.find_jobs(directory, shared, wanted)
        else:
            written = _every_job(directory) if jobs is None else jobs
            reading.jobs = _find_jobs(directory, target, written, agents_region)
        here = _plannable(reading.jobs, is_any_required=jobs is not None)
        if isinstance(wanted, Revert):  # the volumes and lookups that count are the old version's
            here[0].written = jobspec.read(version_to_revert_to(here[0], wanted)).job
        regions = (job.stored.region for job in here if job.stored)
        target.region = target.region or next(regions, "")
        planned = {job.key for job in here}
        shared = shared or _read_shared(directory, source, planned)
        others = shared.running_jobs.items()
        reading.other_jobs = [job for name, job in others if name not in planned]

        _read_room(directory, here, shared, reading)
        submitted = here if jobs else ()
        refusals.read_refusals(directory, submitted, reading.servers_version, reading.cluster)
        if wanted is None:
            _read_for_any_job(directory, reading)
        load = (shared.load or Load()).without(shared.stranded)
        if isinstance(wanted, OnNodes):
            on_nodes.settle(reading.jobs, load, nomad.unread)
        else:
            if not reading.cluster.HasField("age"):  # a snapshot has done this when it was taken
                reading.jobs = [_up_to_date(directory, job, load) for job in reading.jobs]
            here = _plannable(reading.jobs, is_any_required=jobs is not None)
            nodes = shared.nodes or Nodes()
            answer_lookups(directory, here, target, nodes, for_any_job=wanted is None)
            _check_calls(settings, here, reading, nomad.unread)
        reading.cluster.index = max(api.index, shared.index)
    load = room.join_allocations(here, load)
    listed = [allocation for job in here for allocation in job.allocations]
    reading.inventory = Inventory(shared.nodes or Nodes(), load, listed)
    if shared.load or any(job.stored for job in here):
        reading.cluster.allocations_json = "[]"
    reading.cluster.unread.extend(nomad.unread.entries())
    return reading


def _read_shared(
    directory: Directory, source: Source | None, planned: Collection[JobName]
) -> Shared:
    shared = (source or Source()).shared_for(directory, planned)
    directory.listed_jobs = shared.listed_jobs
    if shared.unread is not directory.nomad.unread:
        directory.nomad.unread.extend(shared.unread)
    return shared


def _check_calls(
    settings: Settings, jobs: Sequence[FoundJob], reading: Reading, log: UnreadLog
) -> None:
    calling = [job for job in jobs if intentions.may_call(job.written)]
    is_down = any(map(facts.is_outage, reading.cluster.unread))
    if calling and reading.consul.HasField("intention_answers") and not is_down:
        with Api(endpoints.consul(settings), settings) as api:
            target = targets.Target(reading.target)
            intentions.check_new_calls(api, reading.consul, calling, target, log)


def _read_room(
    directory: Directory, jobs: Sequence[FoundJob], shared: Shared, reading: Reading
) -> None:
    cluster, nodes = reading.cluster, (shared.nodes or Nodes()).values()
    directory.nomad.fill(cluster, directory.nomad.unread)
    if shared.nodes is not None:
        cluster.nodes_json, cluster.whole_cluster = "[]", shared.is_whole
        if directory.nomad.api.settings.with_fit:
            room.read_priorities(directory, jobs, cluster)
            stored = shared.running_jobs | {job.key: job.stored for job in jobs if job.stored}
            room.read_waiting_jobs(directory, stored, cluster)
            volumes.read_volumes(directory, volumes.named_by(jobs, nodes), cluster, stored)
    if (reading.servers_version or _FIRST_WITH_POOLS) >= _FIRST_WITH_POOLS:
        room.read_pools(directory, jobs, nodes, cluster)


def _scoped(settings: Settings, given: Target, jobs: Sequence[Job] | None) -> Target:
    """As with `nomad job run`, the files win over the request, and that over the environment."""

    def chosen(in_files: set[str], *otherwise: str | None) -> str:
        return next(filter(None, (in_files.pop() if len(in_files) == 1 else "", *otherwise)), "")

    target, environ = Target(), settings.environ
    target.CopyFrom(given)
    namespaces, regions = {job.namespace for job in jobs or ()}, {job.region for job in jobs or ()}
    target.namespace = chosen(
        namespaces, given.namespace, environ.get("NOMAD_NAMESPACE"), "default"
    )
    if target.namespace == "*" and jobs is not None:
        raise NoSuchPlaceError("a job is in one namespace: name it in the file or with --namespace")
    region = chosen(regions, given.region, environ.get("NOMAD_REGION"))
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
    volumes.read_volumes(directory, names, reading.cluster, {})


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


def _up_to_date(directory: Directory, job: FoundJob, load: Load) -> FoundJob:
    """Reads a job again if the nodes' load, which was read after it, shows that it has changed.

    The second read is believed, since the load can also have allocations of a purged job.
    """
    version = job.stored.version if job.stored else -1
    listed = {allocation.id for allocation in job.allocations}

    def is_newer(placed: Allocation) -> bool:
        # An allocation that came by the event stream does not tell its version.
        return placed.id not in listed if placed.version is None else placed.version > version

    if job.failure or job.other_region or not any(map(is_newer, load.of_job.get(job.key, ()))):
        return job
    if job.stored and directory.nomad.api.is_replaying:
        return FoundJob(job.written, job.namespace, failure=changed_meanwhile(job.written.id))
    return find_job(directory, job.written, job.namespace)
