"""Takes a task through the client's decoding of `config`, and then its driver's own checks."""

from collections.abc import Callable

from meshplan.v1.task_pb2 import Task
from meshplan_server.nomad.target import Target
from meshplan_server.registrations.placement import Placement
from meshplan_server.schema import values
from meshplan_server.schema.paths import Path
from meshplan_server.task_start.drivers import (
    capabilities,
    docker,
    docker_mounts,
    docker_network,
    processes,
    secrets_folder,
)
from meshplan_server.task_start.drivers.decoding import Decoder
from meshplan_server.task_start.drivers.schemas import SCHEMAS
from meshplan_server.task_start.drivers.subject import Problems, Resolve, Settings, Subject

_CHECKS: dict[str, tuple[Callable[[Subject, Settings], Problems], ...]] = {
    "docker": (
        docker.image,
        docker.pull_timeout,
        docker.command,
        docker.limits,
        docker.ulimits,
        docker.security,
        capabilities.added,
        docker_mounts.volumes,
        docker_mounts.mounts,
        docker_mounts.devices,
        docker_mounts.targets,
        docker_network.ports,
        docker_network.port_map,
        docker_network.addresses,
        docker_network.shared_network,
        secrets_folder.program,
    ),
    "exec": (
        processes.program,
        capabilities.added,
        processes.namespaces,
        processes.work_dir,
        secrets_folder.program,
    ),
    "raw_exec": (
        processes.program,
        processes.raw_exec,
        processes.work_dir,
        processes.no_volume_mounts,
        secrets_folder.program,
    ),
    "java": (processes.java, capabilities.added, processes.namespaces, processes.work_dir),
    "qemu": (processes.program, processes.qemu, processes.no_volume_mounts),
    "exec2": (processes.no_volume_mounts,),
}


def is_checked(driver: str) -> bool:
    return driver in SCHEMAS


def check_config(
    placement: Placement, task: Task, at: Path, target: Target, resolve: Resolve
) -> Problems:
    """Why a client would not start this task of an admitted job; nothing for an unknown driver.

    `resolve` gives a string's value once the client has filled it in, or None if that cannot be
    known or is not a string.
    """
    if not is_checked(task.driver):
        return
    subject = Subject(placement.group, task, at, target.version, resolve, placement.labels)
    decoder = Decoder(subject)
    settings = decoder.decode(values.load_all(task.config), SCHEMAS[task.driver])
    yield from decoder.problems
    for check in _CHECKS.get(task.driver, ()):
        yield from check(subject, settings)
