"""Decodes the JSON strings of a request's Cluster into records, and words what is wrong in them."""

from typing import Any, TypeVar

import msgspec

from meshplan.v1.input_pb2 import Cluster
from meshplan_server.base.problems import bad_input
from meshplan_server.cluster import records

_T = TypeVar("_T")
_AS_AN_ARRAY = "send a JSON array, with each element as Nomad's API returns it"
_FIXES = {
    "deployment_json": "send what Nomad answers at /v1/job/ID/deployment",
    "scheduler_json": "send it as Nomad's API returns it",
    "versions_json": "send the `Versions` array of what Nomad answers at /v1/job/ID/versions",
}


def listed(given: Cluster, field: str, record: type[_T]) -> list[_T]:
    """The records in the JSON array that a field holds. An unset field has none."""
    shape: type[list[_T]] = list[record]  # type: ignore[valid-type]
    return _decode(getattr(given, field) or "[]", shape, field)


class _JobCarrier(msgspec.Struct):
    ID: str
    Job: msgspec.Raw = msgspec.Raw(b"null")


def jobs_inside(allocations_json: str) -> dict[str, msgspec.Raw]:
    """The text of each full allocation's `Job`, by the allocation's ID."""
    carriers = msgspec.json.decode(allocations_json, type=list[_JobCarrier])
    return {carrier.ID: carrier.Job for carrier in carriers}


def deployment(given: Cluster) -> records.Deployment | None:
    shape: Any = records.Deployment | None
    found: records.Deployment | None = _decode(given.deployment_json, shape, "deployment_json")
    return found


def versions(given: Cluster) -> list[tuple[records.VersionHeader, bytes]]:
    """Each version's header and its whole text, which is read only if an allocation runs it."""
    headers = listed(given, "versions_json", records.VersionHeader)
    return list(zip(headers, map(bytes, listed(given, "versions_json", msgspec.Raw)), strict=True))


def scheduler_in(scheduler_json: str) -> records.SchedulerConfig:
    reply = _decode(scheduler_json or "{}", records.SchedulerReply, "scheduler_json")
    return reply.scheduler_config or reply


def problem_in(name: str, error: Exception) -> str:
    """Says where the JSON text called `name` is wrong and how, given what msgspec raised.

    msgspec's messages name types and places, and quote no value.
    """
    if not isinstance(error, msgspec.ValidationError):
        return f"{name}: invalid JSON"
    problem, _, place = str(error).partition(" - at `$")
    return f"{name}{place.rstrip('`')}: {problem[0].lower()}{problem[1:]}"


def _decode(text: str, shape: type[_T], name: str) -> _T:
    """`name` is the field of Cluster that the text came in."""
    try:
        return msgspec.json.decode(text, type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        fix = _FIXES.get(name, _AS_AN_ARRAY)
        raise bad_input("cluster", "invalid-cluster", problem_in(name, error), fix) from None
