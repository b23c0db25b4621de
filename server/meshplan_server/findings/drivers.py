"""Rules about a task's `config`, which only the client reads."""

from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_INFO, SEVERITY_WARNING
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
    some nodes, and for podman, whose version is not known. What depends on a client's settings,
    such as `privileged`, is not reported here.
    """
    return _with_code(group, subject.REFUSED)


@rule(subject.DOCKER_CONFLICT, SEVERITY_ERROR, SEVERITY_WARNING, SEVERITY_INFO, does_harm=True)
def docker_conflict(group: GroupStart) -> Iterator[Concern]:
    """Docker refuses a task's container, or a setting clashes with what Nomad itself sets up.

    Nomad passes most settings on unread. The usual causes are two mounts on one target, `hostname`
    or `dns_servers` on the group's network, a misspelt option of a mount or of logging, a `sysctl`
    of the whole node, and a task name that no container can have.

    It is an error if every Docker on Linux refuses it, and a warning if that depends on the node or
    on Docker's release. It is information if a setting that older releases ignore is refused by
    recent ones. A `network_mode` that takes the task out of its group's network, where its sidecar
    and the group's ports are, is a warning.
    """
    return _with_code(group, subject.DOCKER_CONFLICT)


@rule(subject.SOURCE_MISSING, SEVERITY_ERROR, SEVERITY_WARNING, does_harm=True)
def mount_source_missing(group: GroupStart) -> Iterator[Concern]:
    """A container mounts a path of its task that nothing writes.

    Docker refuses such a `mount` block, which is an error. For an entry of `volumes` it makes an
    empty folder, which is a warning if the path is named like a file. A source that starts with
    `${NOMAD_TASK_DIR}` or its like is a warning too, since it is looked for at the node's root.
    Nothing is said if an artifact, an earlier task or a sticky disk may bring the path.
    """
    return _with_code(group, subject.SOURCE_MISSING)


@rule(subject.COMMAND_CANNOT_RUN, SEVERITY_ERROR, SEVERITY_WARNING, does_harm=True)
def command_cannot_run(group: GroupStart) -> Iterator[Concern]:
    """A container's program is written with its arguments, is missing, or is not executable.

    Docker runs no shell, so it takes all of `command = "sleep 300"` for the name of a program. That
    is a warning, since the image's entrypoint may take the text apart. It is an error if
    `entrypoint` names a file of the task that nothing writes, or that its template's `perms` do not
    make executable. The image's own files are not checked.
    """
    return _with_code(group, subject.COMMAND_CANNOT_RUN)


@rule(subject.LOG_FOLDER, SEVERITY_WARNING, does_harm=True)
def log_folder_is_read_only(group: GroupStart) -> Iterator[Concern]:
    """A task seems to write to `alloc/logs`, which the target mounts read-only.

    That holds from Nomad 2.0.1 (Enterprise: 1.11.5 and 1.10.11), for the docker, exec and java
    drivers. The task's `config`, `env` or templates name a file there that is not one of Nomad's
    own logs, or the only task of a group names the folder.
    """
    return _with_code(group, subject.LOG_FOLDER)


@rule(subject.COMMAND_IN_SECRETS, SEVERITY_WARNING, does_harm=True)
def command_in_secrets(group: GroupStart) -> Iterator[Concern]:
    """A task's program is in `secrets/`, from where nothing can be run.

    A Linux client that runs as root mounts that folder `noexec`. A script there can still be passed
    to its interpreter.
    """
    return _with_code(group, subject.COMMAND_IN_SECRETS)
