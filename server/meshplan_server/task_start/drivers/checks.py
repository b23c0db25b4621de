"""Takes a task through the client's decoding of `config`, and then its driver's own checks."""

from collections.abc import Callable
from typing import TypeAlias

from meshplan.v1.task_pb2 import Task
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.schema import values
from meshplan_server.schema.paths import Path
from meshplan_server.task_start.drivers import (
    capabilities,
    containers,
    docker,
    docker_linux,
    docker_logging,
    docker_mounts,
    docker_network,
    log_folder,
    mounted_files,
    mounts,
    podman,
    processes,
    programs,
    secrets_folder,
)
from meshplan_server.task_start.drivers.decoding import Decoder
from meshplan_server.task_start.drivers.schemas import SCHEMAS
from meshplan_server.task_start.drivers.subject import Problems, Resolve, Settings, Subject

_Checks: TypeAlias = dict[str, tuple[Callable[[Subject, Settings], Problems], ...]]

_CHECKS: _Checks = {
    "docker": (
        docker.image,
        docker.pull_timeout,
        docker.command,
        docker.limits,
        docker.security,
        docker.work_dir,
        containers.name,
        containers.ulimit_numbers,
        capabilities.added,
        capabilities.dropped,
        mounts.volumes,
        docker_mounts.blocks,
        docker_mounts.devices,
        docker_network.ports,
        docker_network.port_map,
        docker_network.addresses,
        docker_network.extra_hosts,
        docker_network.leaving,
        docker_logging.options,
        secrets_folder.program,
        log_folder.writes,
    ),
    "podman": (
        podman.image,
        podman.ports,
        podman.amounts,
        podman.choices,
        podman.lists,
        containers.name,
        containers.ulimit_numbers,
        containers.sysctls,
        capabilities.added,
        capabilities.dropped,
        mounts.volumes,
        mounts.targets,
        mounted_files.sources,
    ),
    "exec": (
        processes.program,
        capabilities.added,
        processes.namespaces,
        processes.work_dir,
        secrets_folder.program,
        log_folder.writes,
    ),
    "raw_exec": (
        processes.program,
        processes.raw_exec,
        processes.work_dir,
        processes.no_volume_mounts,
        secrets_folder.program,
    ),
    "java": (
        processes.java,
        capabilities.added,
        processes.namespaces,
        processes.work_dir,
        log_folder.writes,
    ),
    "qemu": (processes.program, processes.qemu, processes.no_volume_mounts),
    "exec2": (processes.no_volume_mounts,),
}
# Docker on Windows has other rules for these, which meshplan does not know.
_CHECKS_ON_LINUX: _Checks = {
    "docker": (
        docker_linux.namespaces,
        docker_linux.hostname,
        docker_linux.limits,
        docker_linux.ulimits,
        docker_linux.users,
        docker_linux.security,
        containers.sysctls,
        mounts.targets,
        docker_mounts.modes,
        docker_mounts.volume_names,
        docker_network.own_address,
        docker_network.joined,
        mounted_files.sources,
        mounted_files.places,
        programs.in_container,
        programs.work_dir,
    ),
}


def is_checked(driver: str) -> bool:
    return driver in SCHEMAS


def check_config(side: GroupVersion, task: Task, at: Path, resolve: Resolve) -> Problems:
    """Why a client would not start this task of an admitted job; nothing for an unknown driver.

    `resolve` gives a string's value once the client has filled it in, or None if that cannot be
    known or is not a string.
    """
    if not is_checked(task.driver):
        return
    subject = Subject(side, task, at, resolve)
    decoder = Decoder(subject)
    settings = decoder.decode(values.load_all(task.config), SCHEMAS[task.driver])
    yield from decoder.problems
    checks = _CHECKS[task.driver]
    # Where a key is misspelt, what Docker would make of the others is only a guess.
    if not (any(problem.is_error for problem in decoder.problems) or subject.is_for_windows):
        checks += _CHECKS_ON_LINUX.get(task.driver, ())
    for check in checks:
        yield from check(subject, settings)
