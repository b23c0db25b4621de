"""Decodes the JSON strings of a request's Cluster into records, and words what is wrong in them."""

from typing import Any, TypeVar

import msgspec

from meshplan.v1.input_pb2 import Cluster
from meshplan_server.base.problems import bad_input
from meshplan_server.cluster import records

_T = TypeVar("_T")
_AS_NOMAD_RETURNS_IT = "send it as Nomad's API returns it"
_AS_AN_ARRAY = "send a JSON array, with each element as Nomad's API returns it"


def nodes(given: Cluster) -> list[records.Node]:
    return _decode(given.nodes_json or "[]", list[records.Node], "nodes_json", _AS_AN_ARRAY)


def allocations(given: Cluster) -> list[records.Allocation]:
    text = given.allocations_json or "[]"
    return _decode(text, list[records.Allocation], "allocations_json", _AS_AN_ARRAY)


class _JobCarrier(msgspec.Struct):
    ID: str
    Job: msgspec.Raw = msgspec.Raw(b"null")


def jobs_inside(allocations_json: str) -> dict[str, msgspec.Raw]:
    """The text of each full allocation's `Job`, by the allocation's ID."""
    carriers = msgspec.json.decode(allocations_json, type=list[_JobCarrier])
    return {carrier.ID: carrier.Job for carrier in carriers}


def deployment(given: Cluster) -> records.Deployment | None:
    text = given.deployment_json or "null"
    shape: Any = records.Deployment | None
    fix = "send what Nomad answers at /v1/job/ID/deployment"
    found: records.Deployment | None = _decode(text, shape, "deployment_json", fix)
    return found


def versions(given: Cluster) -> list[tuple[records.VersionHeader, bytes]]:
    """Each version's header and its whole text, which is read only if an allocation runs it."""
    text = given.versions_json or "[]"
    fix = "send the `Versions` array of what Nomad answers at /v1/job/ID/versions"
    headers = _decode(text, list[records.VersionHeader], "versions_json", fix)
    texts = msgspec.json.decode(text, type=list[msgspec.Raw])
    return list(zip(headers, map(bytes, texts), strict=True))


def preemption_in(scheduler_json: str) -> records.Preemption | None:
    reply = _decode(scheduler_json or "{}", records.SchedulerReply, "scheduler_json")
    return (reply.scheduler_config or reply).preemption_config


def priorities(given: Cluster) -> dict[tuple[str, str], int | None]:
    jobs = _decode(given.jobs_json or "[]", list[records.JobStub], "jobs_json")
    return {(job.namespace, job.id): job.priority for job in jobs}


def volumes(text: str, name: str) -> dict[tuple[str, str], records.Volume] | None:
    if not text:
        return None
    listed = _decode(text, list[records.Volume], name)
    return {(volume.namespace or "default", volume.id): volume for volume in listed}


def names(text: str, name: str) -> list[str] | None:
    """The names in a list of namespaces or node pools.

    Every cluster has some of both, so an empty list is one that the token could not read.
    """
    return [item.name for item in _decode(text or "[]", list[records.Named], name)] or None


def problem_in(name: str, error: Exception) -> str:
    """Says where the JSON text called `name` is wrong and how, given what msgspec raised.

    msgspec's messages name types and places, and quote no value.
    """
    if not isinstance(error, msgspec.ValidationError):
        return f"{name}: invalid JSON"
    problem, _, place = str(error).partition(" - at `$")
    return f"{name}{place.rstrip('`')}: {problem[0].lower()}{problem[1:]}"


def _decode(text: str, shape: type[_T], name: str, fix: str = _AS_NOMAD_RETURNS_IT) -> _T:
    """`name` is the field of Cluster that the text came in."""
    try:
        return msgspec.json.decode(text, type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        raise bad_input("cluster", "invalid-cluster", problem_in(name, error), fix) from None
