"""What a job tells its tasks and services through `${...}`, apart from what placement adds."""

import re
from collections.abc import Callable, Iterator

from meshplan.v1.connect_pb2 import Upstream
from meshplan.v1.group_pb2 import Group
from meshplan.v1.job_pb2 import Job
from meshplan.v1.service_pb2 import Service

REFERENCE = re.compile(r"\$\{([A-Za-z0-9_.-]+)\}")
UPSTREAM_PREFIX = "NOMAD_UPSTREAM_"
MOST_FILLED_IN = 8_192  # characters, in one text
_NOT_IN_A_VARIABLE_NAME = re.compile(r"[^A-Za-z0-9_.]|^[0-9]")


def interpolate(text: str, look_up: Callable[[str], str | None], room: int = MOST_FILLED_IN) -> str:
    """As in Nomad, a reference to anything unknown stays as it is.

    The values put in are cut off at `room` characters in all, since they can double at each step.
    """

    def value_of(found: re.Match[str]) -> str:
        nonlocal room
        value = look_up(found[1])
        if value is None:
            return found[0]
        value = value[:room]
        room -= len(value)
        return value

    return REFERENCE.sub(value_of, text)


def variable_name(text: str) -> str:
    return _NOT_IN_A_VARIABLE_NAME.sub(lambda found: "_" * len(found[0].encode()), text)


def sidecar_upstreams(group: Group) -> Iterator[tuple[Service, Upstream]]:
    for service in group.services:
        for upstream in service.connect.sidecar_service.proxy.upstreams:
            yield service, upstream


def upstream_variables(upstream: Upstream) -> dict[str, str]:
    # The address is always the loopback one, whatever `local_bind_address` says.
    port = upstream.local_bind_port
    parts = {"ADDR": f"127.0.0.1:{port}", "IP": "127.0.0.1", "PORT": str(port)}
    names = dict.fromkeys((variable_name(upstream.destination_name), upstream.destination_name))
    return {f"{UPSTREAM_PREFIX}{part}_{name}": parts[part] for name in names for part in parts}


def job_variables(job: Job, group: Group) -> dict[str, str]:
    """The variables that the job alone settles for all of a group, without meta."""
    variables = {
        "NOMAD_JOB_ID": job.id,
        "NOMAD_JOB_NAME": job.name,
        "NOMAD_GROUP_NAME": group.name,
        "NOMAD_REGION": job.region,
        "node.region": job.region,
    }
    if job.parent_id:
        variables["NOMAD_JOB_PARENT_ID"] = job.parent_id
    for _, upstream in sidecar_upstreams(group):
        variables.update(upstream_variables(upstream))
    return variables
