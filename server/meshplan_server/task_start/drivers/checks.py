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

# By driver, its checks. Each runs only for a task that sets one of the keys beside it, in its
# `config` or among its own fields. That keeps a plain task from paying for all of them.
_Checks: TypeAlias = dict[str, dict[Callable[[Subject, Settings], Problems], set[str]]]

_ALWAYS = {"driver"}
_PROGRAM = {"command", "entrypoint"}
_MOUNTS = {"mount", "mounts", "volumes", "volume_mounts"}
_ADDRESSES = {"ipv4_address", "ipv6_address", "mac_address"}
_OF_CONTAINERS = {
    containers.name: _ALWAYS,
    containers.ulimit_numbers: {"ulimit"},
    capabilities.added: {"cap_add"},
    capabilities.dropped: {"cap_drop"},
    mounts.volumes: {"volumes"},
}
_OF_CONTAINERS_ON_LINUX = {
    containers.sysctls: {"sysctl"},
    mounts.targets: _MOUNTS,
    mounted_files.sources: _MOUNTS,
}
_OF_ISOLATED_PROCESSES = {
    capabilities.added: {"cap_add"},
    processes.namespaces: {"ipc_mode", "pid_mode"},
    processes.work_dir: {"work_dir"},
    log_folder.writes: _ALWAYS,
}

_CHECKS: _Checks = {
    "docker": {
        docker.image: _ALWAYS,
        docker.pull_timeout: {"image_pull_timeout"},
        docker.command: {"command"},
        docker.limits: {"cpu_cfs_period", "memory_hard_limit"},
        docker.security: {"isolation", "security_opt"},
        docker.work_dir: {"work_dir"},
        **_OF_CONTAINERS,
        docker_mounts.blocks: _MOUNTS,
        docker_mounts.devices: {"devices"},
        docker_network.ports: {"ports"},
        docker_network.port_map: {"port_map"},
        docker_network.addresses: _ADDRESSES,
        docker_network.extra_hosts: {"extra_hosts"},
        docker_network.leaving: {"network_mode"},
        docker_logging.options: {"logging"},
        secrets_folder.program: _PROGRAM,
        log_folder.writes: _ALWAYS,
    },
    "podman": {
        podman.image: _ALWAYS,
        podman.ports: _ALWAYS,
        podman.amounts: _ALWAYS,
        podman.choices: _ALWAYS,
        podman.lists: _ALWAYS,
        **_OF_CONTAINERS,
        **_OF_CONTAINERS_ON_LINUX,
    },
    "exec": {processes.program: _ALWAYS, **_OF_ISOLATED_PROCESSES, secrets_folder.program: _ALWAYS},
    "raw_exec": {
        processes.program: _ALWAYS,
        processes.raw_exec: _ALWAYS,
        processes.work_dir: {"work_dir"},
        processes.no_volume_mounts: _MOUNTS,
        secrets_folder.program: _ALWAYS,
    },
    "java": {processes.java: _ALWAYS, **_OF_ISOLATED_PROCESSES},
    "qemu": {
        processes.program: _ALWAYS,
        processes.qemu: _ALWAYS,
        processes.no_volume_mounts: _MOUNTS,
    },
    "exec2": {processes.no_volume_mounts: _MOUNTS},
}
# Docker on Windows has other rules for these, which meshplan does not know.
_CHECKS_ON_LINUX: _Checks = {
    "docker": {
        docker_linux.namespaces: {"cgroupns", "ipc_mode", "network_mode", "pid_mode", "uts_mode"},
        docker_linux.hostname: {"hostname"},
        docker_linux.limits: {"cpu_cfs_period", "oom_score_adj", "shm_size"},
        docker_linux.ulimits: {"ulimit"},
        docker_linux.users: {"group_add", "user"},
        docker_linux.security: {"security_opt"},
        **_OF_CONTAINERS_ON_LINUX,
        docker_mounts.modes: {"volumes"},
        docker_mounts.volume_names: _MOUNTS,
        docker_network.own_address: {*_ADDRESSES, "network_aliases"},
        docker_network.joined: _ALWAYS,
        mounted_files.places: _MOUNTS,
        programs.in_container: _PROGRAM,
        programs.work_dir: {"work_dir"},
    },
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
        checks = checks | _CHECKS_ON_LINUX.get(task.driver, {})
    present = settings.keys() | {field.name for field, _ in task.ListFields()}
    for check, keys in checks.items():
        if keys & present:
            yield from check(subject, settings)
