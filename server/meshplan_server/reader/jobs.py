"""Reads where one job stands: the stored job, its allocations, its versions and its deployment."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from meshplan.v1 import unread_pb2 as pb
from meshplan.v1.input_pb2 import Cluster, JobFile, JobInput
from meshplan.v1.job_pb2 import Job
from meshplan_server.base.source import IN_NOMAD
from meshplan_server.base.text import quote
from meshplan_server.cluster import requests
from meshplan_server.cluster.lookup_records import GroupCount, JobHead
from meshplan_server.cluster.records import Allocation
from meshplan_server.cluster.shapes import DECODING_ERRORS
from meshplan_server.reader.api import as_json
from meshplan_server.reader.directory import Directory
from meshplan_server.reader.errors import (
    NoSuchPlaceError,
    NotFoundError,
    ReadError,
    UnreadError,
    UnreadLog,
)
from meshplan_server.reader.nomad import Nomad

_ATTEMPTS = 3
# Nomad takes /v1/job/team/services for the services of job "team", even with the slash escaped. A
# job whose ID has one of these endings can be read only from its versions.
_ENDPOINTS_OF_A_JOB = (
    *("/action", "/actions", "/allocations", "/deployment", "/deployments", "/dispatch"),
    *("/dispatch/payload", "/evaluate", "/evaluations", "/periodic/force", "/plan", "/revert"),
    *("/scale", "/services", "/stable", "/submission", "/summary", "/tag", "/versions"),
)
JobName = tuple[str, str]  # a namespace and a job's ID


@dataclass(frozen=True)
class StoredJob:
    """One version of a job, as Nomad stores it."""

    id: str
    version: int
    json: bytes
    region: str = ""
    modify_index: int | None = None
    counts: Sequence[GroupCount] = ()
    # What has been worked out from the text. It lasts for as long as a server keeps the job.
    answers: dict[object, Any] = field(default_factory=dict, compare=False)

    def as_input(self) -> JobInput:
        return JobInput(file=JobFile(name=self.id + IN_NOMAD, data=self.json))


@dataclass
class FoundJob:
    """What Nomad has of a job that is to be planned."""

    written: Job
    namespace: str
    stored: StoredJob | None = None  # None: the job is new, or was not read
    state: Cluster = field(default_factory=Cluster)  # the facts of this job alone
    allocations: list[Allocation] = field(default_factory=list)
    history: list[StoredJob] | None = None  # the versions that Nomad keeps, if they were read
    failure: ReadError | None = None  # why the job cannot be planned
    other_region: str = ""  # set if the job is in one, and so was not looked for

    @property
    def key(self) -> JobName:
        return self.namespace, self.written.id

    @property
    def absence(self) -> str:
        """The words for a job that Nomad does not have."""
        return f"Nomad has no job {quote(self.written.id)} in namespace {quote(self.namespace)}"


def stored_job(nomad: Nomad, namespace: str, job_id: str) -> StoredJob | None:
    """The job's current version, or None if Nomad does not have the job."""
    if job_id.endswith(_ENDPOINTS_OF_A_JOB):
        return _newest_version(nomad, namespace, job_id)
    reply = nomad.find(requests.JOB, job_id, namespace=namespace)
    return _stored(reply.value, requests.JOB.shape.kept(reply.response.content)) if reply else None


def _newest_version(nomad: Nomad, namespace: str, job_id: str) -> StoredJob | None:
    if not (reply := nomad.find(requests.VERSIONS, job_id, namespace=namespace)):
        return None
    versions = (_earlier(job_id, job) for job in reply.value.versions)
    try:
        text = max(versions, key=lambda job: job.version).json
        return _stored(requests.JOB.shape.decode(text), text)
    except (ValueError, *DECODING_ERRORS):
        raise UnreadError(f"Nomad's versions of job {quote(job_id)} hold no job") from None


def _stored(head: JobHead, text: bytes) -> StoredJob:
    return StoredJob(
        head.id,
        head.version,
        text,
        region=head.region,
        modify_index=head.job_modify_index,
        counts=head.task_groups or (),
    )


def versions_of(nomad: Nomad, namespace: str, job_id: str) -> list[StoredJob]:
    reply = nomad.read(requests.VERSIONS, job_id, namespace=namespace)
    return [_earlier(job_id, job) for job in reply.versions]


def job_of(nomad: Nomad, allocation: Allocation) -> StoredJob:
    """The version that an allocation runs, which the job's history may have dropped."""
    reply = nomad.read(requests.JOB_OF_ALLOCATION, allocation.id, namespace=allocation.namespace)
    return _earlier(allocation.job_id, reply.job)


def as_array(jobs: Iterable[StoredJob]) -> str:
    return f"[{','.join(job.json.decode() for job in jobs)}]"


def find_job(
    directory: Directory,
    written: Job,
    namespace: str,
    just_read: StoredJob | None = None,
    *,
    with_history: bool = True,
) -> FoundJob:
    """Reads a job again if it changes between the requests, so that its facts agree.

    Without `with_history`, its earlier versions are read only if an allocation runs one of them.
    """
    try:
        for _ in range(_ATTEMPTS):
            stored, just_read = just_read or _current(directory, namespace, written.id), None
            found = FoundJob(written, namespace, stored)
            if not found.stored:
                # A misspelt namespace must not make a running job look new.
                if directory.lacks_namespace(namespace):
                    found.failure = NoSuchPlaceError(f"Nomad has no namespace {quote(namespace)}")
                return found
            newest = _read_state(directory.nomad, found, found.stored, with_history)
            if newest <= found.stored.version:
                return found
        raise changed_meanwhile(written.id)
    except UnreadError as error:
        return FoundJob(written, namespace, failure=error)


def changed_meanwhile(job_id: str) -> UnreadError:
    detail = f"job {quote(job_id)} changed while it was being read"
    return UnreadError(detail, advice="read the cluster again once the job has settled")


def _current(directory: Directory, namespace: str, job_id: str) -> StoredJob | None:
    try:
        return stored_job(directory.nomad, namespace, job_id)
    except UnreadError as error:
        if error.cause == pb.UNREAD_CAUSE_NOT_SAVED and directory.lacks_job(namespace, job_id):
            return None
        raise


def _read_state(nomad: Nomad, found: FoundJob, stored: StoredJob, with_history: bool) -> int:
    """Fills in `found`, and returns the newest version that the replies show."""
    namespace, state, log = found.namespace, found.state, UnreadLog()
    listed, response = nomad.get(requests.JOB_ALLOCATIONS, stored.id, namespace=namespace)
    found.allocations = listed or []
    if now := date_of(response) or (not nomad.api.is_replaying and datetime.now(UTC)):
        state.now.FromDatetime(now)
    nomad.fill(state, log, stored.id, namespace)

    running = {one.version: one for one in found.allocations if one.desired_status == "run"}
    if with_history or running.keys() - {stored.version}:
        with log.noting(pb.FACT_VERSIONS):
            found.history = versions_of(nomad, namespace, stored.id) if stored.version else [stored]
    versions = {job.version: job for job in (*(found.history or ()), stored)}
    for version, allocation in running.items():
        if version is not None and version not in versions:
            # If the allocation has gone since, the plan itself names the version that it lacks.
            with log.noting(pb.FACT_VERSIONS), suppress(NotFoundError):
                job = job_of(nomad, allocation)
                versions.setdefault(job.version, job)
    state.versions_json = as_array(versions[number] for number in sorted(versions, reverse=True))
    state.unread.extend(log.entries())
    return max([*versions, *(allocation.version or 0 for allocation in found.allocations)])


def date_of(response: httpx.Response) -> datetime | None:
    """Nomad's clock, and not this machine's, decides when a reschedule is due."""
    with suppress(ValueError):
        return parsedate_to_datetime(response.headers.get("Date", ""))
    return None


def _earlier(job_id: str, job: Mapping[str, Any]) -> StoredJob:
    # A job inside another reply can lack the status by which a stored job is known.
    whole = requests.JOB.shape.allowed.kept({**job, "Status": job.get("Status") or "running"})
    version = job.get("Version")
    return StoredJob(job_id, version if isinstance(version, int) else 0, as_json(whole).encode())
