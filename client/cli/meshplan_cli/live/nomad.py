"""Reads jobs, allocations and nodes from one region of Nomad."""

from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple, NotRequired, TypeVar

from pydantic import TypeAdapter
from typing_extensions import TypedDict

from meshplan.v1.input_pb2 import JobFile, JobInput
from meshplan_cli.exits import UsageError
from meshplan_cli.live.api import Api, NotFoundError, segment
from meshplan_cli.live.phrases import Phrase
from meshplan_server.api.nomad_replies import (
    IN_NOMAD,
    AllocationReply,
    AllocationStub,
    AllocationSummary,
    DeploymentReply,
    NodeReply,
    Shape,
    WholeJob,
    records,
)

_Result = TypeVar("_Result")

_PAGE_SIZE = "1000"
READ_JOB = "the read-job capability in the namespace"
READ_NODES = 'node { policy = "read" }'


class JobStub(TypedDict):
    ID: str
    Namespace: str
    Status: str
    Type: NotRequired[str]
    ParentID: NotRequired[str]
    Priority: NotRequired[int]
    JobModifyIndex: NotRequired[int]


class _JobHead(TypedDict):
    ID: str
    Status: str
    Version: int
    Region: NotRequired[str]
    JobModifyIndex: NotRequired[int]


class _Versions(TypedDict):
    Versions: list[WholeJob]


class _AllocationsJob(TypedDict):
    Job: WholeJob


class StoredJob(NamedTuple):
    id: str
    version: int
    region: str
    json: bytes
    modify_index: int | None = None

    def as_input(self) -> JobInput:
        return JobInput(file=JobFile(name=self.id + IN_NOMAD, data=self.json))


class JobAllocations(NamedTuple):
    summaries: list[AllocationSummary]
    json: str
    read_at: datetime | None  # None: the reply was saved without its date


_ANYTHING: TypeAdapter[Any] = TypeAdapter(Any)
_JOB, _JOBS, _VERSIONS = Shape(_JobHead, WholeJob), Shape(list[JobStub]), Shape(_Versions)
_SUMMARIES: Shape[list[AllocationSummary] | None] = Shape(list[AllocationSummary] | None)
_ALLOCATIONS = Shape(list[AllocationReply])
# These two read the same reply, so each saves what the other needs.
_ALLOCATION = Shape(AllocationReply, _AllocationsJob)
_ALLOCATIONS_JOB = Shape(_AllocationsJob, AllocationReply)
_DEPLOYMENT: Shape[dict[str, Any] | None] = Shape(dict[str, Any] | None, DeploymentReply)
_NODE, _NODES = Shape(NodeReply, records.Node), Shape(list[NodeReply])


def as_json(value: object) -> str:
    return _ANYTHING.dump_json(value).decode()


def as_array(jobs: list[StoredJob]) -> str:
    return f"[{','.join(job.json.decode() for job in jobs)}]"


class Nomad:
    def __init__(self, api: Api, region: str) -> None:
        """With no region, the agent's own is read."""
        self.api, self.region = api, region

    def read(self, path: str, shape: Shape[_Result], needs: str, **query: str) -> _Result:
        return self.api.decode(self.api.get(path, {"region": self.region, **query}, needs), shape)

    def job(self, namespace: str, job_id: str) -> StoredJob | None:
        query = {"region": self.region, "namespace": namespace}
        try:
            response = self.api.get(f"/v1/job/{segment(job_id)}", query, READ_JOB)
        except NotFoundError as error:
            # Any other 404 is not from Nomad, and must not make a running job look new.
            if error.answer == Phrase.NO_JOB:
                return None
            raise
        head = self.api.decode(response, _JOB)
        region, index = head.get("Region", ""), head.get("JobModifyIndex")
        return StoredJob(head["ID"], head["Version"], region, _JOB.kept(response.content), index)

    def deployment_json(self, namespace: str, job_id: str) -> str:
        path = f"/v1/job/{segment(job_id)}/deployment"
        return as_json(self.read(path, _DEPLOYMENT, READ_JOB, namespace=namespace))

    def versions(self, namespace: str, job_id: str) -> list[StoredJob]:
        path = f"/v1/job/{segment(job_id)}/versions"
        reply = self.read(path, _VERSIONS, READ_JOB, namespace=namespace)
        return [_stored(job_id, job) for job in reply["Versions"]]

    def job_of(self, allocation: AllocationStub) -> StoredJob:
        """The version that it runs, which the job's history may have dropped."""
        reply = self._of_allocation(allocation, _ALLOCATIONS_JOB)
        return _stored(allocation["JobID"], reply["Job"])

    def jobs(self, namespace: str) -> list[JobStub]:
        needs = "the list-jobs capability in the namespace"
        return self.pages("jobs", _JOBS, needs, namespace=namespace)

    def allocations_of(self, namespace: str, job_id: str) -> JobAllocations:
        query = {"region": self.region, "namespace": namespace}
        response = self.api.get(f"/v1/job/{segment(job_id)}/allocations", query, READ_JOB)
        summaries = self.api.decode(response, _SUMMARIES) or []
        # Nomad's clock, not this machine's, decides when a reschedule is due.
        read_at = None if self.api.is_replaying else datetime.now(UTC)
        with suppress(ValueError):
            read_at = parsedate_to_datetime(response.headers.get("Date", ""))
        return JobAllocations(summaries, as_json(summaries), read_at)

    def allocations(self, namespace: str) -> list[AllocationReply]:
        return self.pages(
            "allocations", _ALLOCATIONS, READ_JOB, namespace=namespace, resources="true"
        )

    def allocation(self, stub: AllocationStub) -> AllocationReply:
        return self._of_allocation(stub, _ALLOCATION)

    def nodes(self) -> list[NodeReply]:
        return self.pages("nodes", _NODES, READ_NODES)

    def node(self, node_id: str) -> NodeReply:
        return self.read(f"/v1/node/{segment(node_id)}", _NODE, READ_NODES)

    def _of_allocation(self, stub: AllocationStub, shape: Shape[_Result]) -> _Result:
        path = f"/v1/allocation/{segment(stub['ID'])}"
        return self.read(path, shape, READ_JOB, namespace=stub.get("Namespace", ""))

    def pages(
        self, what: str, shape: Shape[list[_Result]], needs: str, **query: str
    ) -> list[_Result]:
        items: list[_Result] = []
        query |= {"region": self.region, "per_page": _PAGE_SIZE}
        token, asked = "", set()
        while token not in asked:
            asked.add(token)
            response = self.api.get(f"/v1/{what}", query | {"next_token": token}, needs)
            items += self.api.decode(response, shape)
            self.api.progress.show(f"reading {what}: {len(items)}")
            if not (token := response.headers.get("X-Nomad-NextToken", "")):
                return items
        raise UsageError(f"Nomad's list of {what} does not end: it gave the same page twice")


def _stored(job_id: str, job: dict[str, Any]) -> StoredJob:
    # A job inside another reply can lack the status by which a stored job is known.
    text = as_json(_JOB.allowed.kept(job | {"Status": job.get("Status") or "running"}))
    version = job.get("Version")
    return StoredJob(job_id, version if isinstance(version, int) else 0, "", text.encode())
