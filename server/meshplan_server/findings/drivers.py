"""Rules about a task's `config`, which only the client reads."""

from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan_server.findings import inputs
from meshplan_server.findings.rules import At, Concern, Fix, rule
from meshplan_server.task_start.drivers import subject
from meshplan_server.task_start.group import GroupStart


def _with_code(group: GroupStart, code: str) -> Iterator[Concern]:
    for task in group.tasks:
        for problem in task.driver_problems:
            if problem.code == code:
                at, fix = At(problem.at), Fix(problem.fix)
                yield Concern(at, problem.message, fix, problem.details, problem.severity)


@rule(
    subject.INVALID_CONFIG,
    SEVERITY_ERROR,
    SEVERITY_WARNING,
    inputs=[inputs.driver_schemas],
    does_harm=True,
)
def invalid_driver_config(group: GroupStart) -> Iterator[Concern]:
    """The client cannot decode a task's `config`, so the task fails.

    A key is unknown, missing, repeated or of the wrong type. The server accepts the job, and in a
    replacement the old allocation has stopped by then. It is a warning for podman and exec2, which
    are plugins whose version is not known, and on a Nomad newer than meshplan knows.
    """
    return _with_code(group, subject.INVALID_CONFIG)


@rule(subject.REFUSED, SEVERITY_ERROR, SEVERITY_WARNING, does_harm=True)
def driver_refuses_task(group: GroupStart) -> Iterator[Concern]:
    """A task's `config` has valid keys and types, but its driver refuses a value in it.

    The usual causes are an invalid image name, a port label that the group lacks, a bad mount,
    device or ulimit, and a `volume_mount` under raw_exec. It is a warning if the task fails only on
    some nodes. What depends on a client's settings, such as `privileged`, is not reported here.
    """
    return _with_code(group, subject.REFUSED)


@rule(subject.DOCKER_CONFLICT, SEVERITY_WARNING, does_harm=True)
def docker_conflict(group: GroupStart) -> Iterator[Concern]:
    """A task's Docker setting clashes with what Nomad itself sets up.

    Docker refuses `dns_servers`, `hostname` and `mac_address` for a task that joins its group's
    network. It also refuses two mounts on one target, and Nomad already mounts `/alloc`, `/local`
    and `/secrets`. A `network_mode` takes the task out of its group's network, where its sidecar
    and the group's ports are.
    """
    return _with_code(group, subject.DOCKER_CONFLICT)


@rule(subject.COMMAND_IN_SECRETS, SEVERITY_WARNING, does_harm=True)
def command_in_secrets(group: GroupStart) -> Iterator[Concern]:
    """A task's program is in `secrets/`, from where nothing can be run.

    A Linux client that runs as root mounts that folder `noexec`. A script there can still be passed
    to its interpreter.
    """
    return _with_code(group, subject.COMMAND_IN_SECRETS)
