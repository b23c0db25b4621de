"""Bugs of the task drivers, and of the networks that they run in."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from meshplan_server.findings.bugs.bug import Harm, as_written
from meshplan_server.nomad.versions import Trait
from meshplan_server.schema import values
from meshplan_server.schema.paths import Path
from meshplan_server.task_start import texts
from meshplan_server.task_start.group import GroupStart, TaskStart
from meshplan_server.task_start.mentions import mentions

_IN_A_CHROOT = ("exec", "java")
_MOST_CPU_SHARES = 262_144  # that Linux takes for one cgroup
# What a client copies into an exec task's chroot by default, where a command is found all the same.
_CHROOT_FOLDERS = ("/bin/", "/etc/", "/lib/", "/lib32/", "/lib64/", "/sbin/", "/usr/")
# An image whose registry has a port, and that has no tag.
_UNTAGGED_BEHIND_A_PORT = r"[^/:@]+:[0-9]+/[^:@]+"
_ADDRESS_PREFIX = "NOMAD_ALLOC_ADDR_"
_READS_HOME = r"\$(?:HOME|USER)\b|(?<![\w/])~/"


def _tasks_of(group: GroupStart, *drivers: str) -> Iterator[TaskStart]:
    return (one for one in group.tasks if one.task.driver in drivers)


def _setting(one: TaskStart, key: str) -> Any:
    return values.load(one.task.config[key]) if key in one.task.config else None


def _text(one: TaskStart, key: str) -> str:
    """A string of `config` as the driver gets it. Empty if it is unset or cannot be known."""
    written = _setting(one, key)
    return (one.resolve(written) or "") if isinstance(written, str) else ""


def _blocks(one: TaskStart, key: str) -> list[dict[str, Any]]:
    written = _setting(one, key)
    listed = written if isinstance(written, list) else [written]
    return [block for block in listed if isinstance(block, dict)]


def _pulled_images(group: GroupStart, pattern: str) -> Iterator[Path]:
    for one in _tasks_of(group, "docker"):
        if "load" not in one.task.config and re.fullmatch(pattern, _text(one, "image")):
            yield one.at.child("config", "image")


def _bridge_held_by_docker(group: GroupStart) -> Iterator[Path]:
    networks = group.group.networks
    if networks and networks[0].mode == "bridge" and any(_tasks_of(group, "docker")):
        yield group.at.child("networks", 0, "mode")


@as_written(
    24547,
    "1.9.0-1.9.5",
    "an image with a registry port and no tag cannot be pulled, so the task cannot start",
    'give the image a tag, even if it is "latest"',
    Harm.BREAKS,
)
def image_has_port_and_no_tag(group: GroupStart) -> Iterator[Path]:
    return _pulled_images(group, _UNTAGGED_BEHIND_A_PORT)


@as_written(
    24926,
    "1.9.5-1.9.7",
    "an image with a registry port and a digest but no tag cannot be pulled, so the task cannot"
    " start",
    "name the image by a tag",
    Harm.BREAKS,
)
def image_has_port_and_only_a_digest(group: GroupStart) -> Iterator[Path]:
    return _pulled_images(group, _UNTAGGED_BEHIND_A_PORT + "@.+")


@as_written(
    24215,
    "1.9.0-1.9.1",
    "the credentials in auth do not reach the registry, so a private image cannot be pulled",
    "pull the image on each node beforehand",
)
def image_needs_credentials(group: GroupStart) -> Iterator[Path]:
    for one in _tasks_of(group, "docker"):
        if any(block.get("password") for block in _blocks(one, "auth")):
            yield one.at.child("config", "auth")


@as_written(
    24991,
    "1.9.0-1.9.6",
    "image_pull_timeout is ignored, so a slow pull is never given up",
    "remove image_pull_timeout, and rely on the update block's healthy_deadline",
    Harm.MAY_NEVER_SHOW,
)
def pull_has_timeout(group: GroupStart) -> Iterator[Path]:
    for one in _tasks_of(group, "docker"):
        if "image_pull_timeout" in one.task.config:
            yield one.at.child("config", "image_pull_timeout")


@as_written(
    16811,
    "-1.5.4",
    "a device with no container_path does not appear in the container at its host_path",
    "set container_path too",
)
def device_has_no_container_path(group: GroupStart) -> Iterator[Path]:
    for one in _tasks_of(group, "docker"):
        if any(not device.get("container_path") for device in _blocks(one, "devices")):
            yield one.at.child("config", "devices")


@as_written(
    16352,
    "1.3.10-1.3.11 1.4.5-1.4.6 1.5.0-1.5.1",
    "Nomad removes the pause container that holds the bridge network, and then no task can restart",
    "turn dangling_containers off in the clients' docker plugin",
)
def pause_container_is_collected(group: GroupStart) -> Iterator[Path]:
    return _bridge_held_by_docker(group)


@as_written(
    20189,
    "1.5.16-1.5.17 1.6.9-1.6.10 1.7.6-1.7.7",
    "containers on a bridge network get the host's resolv.conf, not the DNS servers that the Docker"
    " daemon is set to",
    "name the servers in the network's dns block",
    Harm.MAY_NEVER_SHOW,
)
def bridge_relies_on_dockers_dns(group: GroupStart) -> Iterator[Path]:
    return (
        at for at in _bridge_held_by_docker(group) if not group.group.networks[0].HasField("dns")
    )


@as_written(
    16921,
    "1.1.5-1.3.14 1.4.0-1.4.9 1.5.0-1.5.4",
    "the Nomad client panics on a bridge network in a task's resources, if the group has none",
    "move the network block to the group",
    Harm.BREAKS,
)
def task_has_its_own_bridge(group: GroupStart) -> Iterator[Path]:
    for one in () if group.group.networks else _tasks_of(group, *_IN_A_CHROOT, "raw_exec", "qemu"):
        networks = one.task.resources.networks
        if networks and networks[0].mode.startswith(("bridge", "cni/")):
            yield one.at.child("resources", "networks", 0, "mode")


@as_written(
    27305,
    "1.8.0-1.8.20 1.9.0-1.10.8 1.11.0-1.11.2",
    'the NOMAD_ALLOC_ADDR_ variable of a port that has no "to" ends in port 0',
    "join that port's NOMAD_ALLOC_IP_ and NOMAD_PORT_ variables instead",
)
def task_reads_address_of_unmapped_port(group: GroupStart) -> Iterator[Path]:
    networks = group.group.networks
    if not networks or not networks[0].mode.startswith(("bridge", "cni/")):
        return
    names = {_ADDRESS_PREFIX + port.label for port in networks[0].ports if not port.to}
    for one in group.tasks:
        may_read = _ADDRESS_PREFIX.encode() in one.task.SerializeToString()
        if may_read and any(mention.among(names) for mention in mentions(group.side, one.task)):
            yield one.at


@as_written(
    14851,
    "-1.4.3",
    "the exec driver does not look for its command in a mounted volume, so the task cannot start",
    "run the command through a shell",
    Harm.BREAKS,
)
def command_is_in_a_volume(group: GroupStart) -> Iterator[Path]:
    for one in _tasks_of(group, "exec"):
        command, mounts = _text(one, "command"), one.task.volume_mounts
        folders = tuple(posixpath.join("/", mount.destination, "") for mount in mounts)
        if command.startswith(folders) and not command.startswith(_CHROOT_FOLDERS):
            yield one.at.child("config", "command")


@as_written(
    16643,
    "1.1.0-1.3.14 1.4.0-1.4.9 1.5.0-1.5.4",
    "the capabilities in cap_add are not given to a task that does not run as root",
    "set them on the program's file with setcap",
    Harm.DROPS_A_SETTING,
)
def unprivileged_task_adds_capabilities(group: GroupStart) -> Iterator[Path]:
    for one in _tasks_of(group, *_IN_A_CHROOT):
        if _setting(one, "cap_add") and one.task.user != "root":
            yield one.at.child("config", "cap_add")


@as_written(
    22518,
    "1.6.0-1.6.12 1.7.0-1.7.9 1.8.0-1.8.1",
    "the task's cgroup does not allow the device that it is assigned, so it cannot open it",
    "run the task with the docker driver",
)
def chrooted_task_has_device(group: GroupStart) -> Iterator[Path]:
    """Earlier releases may have this too, but the fix does not say since when."""
    for one in _tasks_of(group, *_IN_A_CHROOT):
        if one.task.resources.devices:
            yield one.at.child("resources", "devices", 0)


def _too_much_cpu(group: GroupStart, *drivers: str) -> Iterator[Path]:
    for one in _tasks_of(group, *drivers):
        if one.task.resources.cpu > _MOST_CPU_SHARES:
            yield one.at.child("resources", "cpu")


_TOO_MUCH_CPU = f"Linux refuses a cpu above {_MOST_CPU_SHARES}, so the task cannot start"
_LESS_CPU = f"set cpu = {_MOST_CPU_SHARES}"


@as_written(19935, "-1.7.5", _TOO_MUCH_CPU, _LESS_CPU, Harm.BREAKS)
def chrooted_task_has_too_much_cpu(group: GroupStart) -> Iterator[Path]:
    return _too_much_cpu(group, *_IN_A_CHROOT)


@as_written(25963, "-1.8.14 1.9.0-1.9.10 1.10.0-1.10.2", _TOO_MUCH_CPU, _LESS_CPU)
def container_has_too_much_cpu(group: GroupStart) -> Iterator[Path]:
    return _too_much_cpu(group, "docker")


@as_written(
    27354,
    "1.7.3-1.11.2",
    "only raw_exec reads memory_max = -1 as no limit, so this task is still limited to its memory",
    "set memory_max to the most that the task may use",
    Harm.DROPS_A_SETTING,
)
def memory_is_unlimited(group: GroupStart) -> Iterator[Path]:
    for one in _tasks_of(group, "docker", *_IN_A_CHROOT):
        if one.task.resources.memory_max == -1 and "memory_hard_limit" not in one.task.config:
            yield one.at.child("resources", "memory_max")


@as_written(
    28330,
    Trait.JAVA_CHECKS_WORK_DIR.other_releases,
    "the java driver ignores work_dir",
    "remove work_dir, and give the program absolute paths",
    Harm.DROPS_A_SETTING,
)
def java_task_has_work_dir(group: GroupStart) -> Iterator[Path]:
    for one in _tasks_of(group, "java"):
        at = one.at.child("config", "work_dir")
        # Before Nomad 1.9.2 the driver has no such key, which is an error of its own.
        if _setting(one, "work_dir") and all(at != problem.at for problem in one.driver_problems):
            yield at


@as_written(
    23466,
    "1.8.0-1.8.2",
    "no qemu task can start on Linux",
    "start qemu from a raw_exec task",
    Harm.BREAKS,
)
def task_is_of_qemu(group: GroupStart) -> Iterator[Path]:
    return (one.at.child("driver") for one in _tasks_of(group, "qemu"))


@as_written(
    27246,
    Trait.QEMU_SEES_THE_HOST.other_releases,
    "NOMAD_TASK_DIR and its kin are filled in as a container's paths, which qemu does not find",
    "write the path relative to the task's folder, such as local/disk.img",
)
def qemu_is_given_a_task_folder(group: GroupStart) -> Iterator[Path]:
    for one in _tasks_of(group, "qemu"):
        for _, at, text in texts.of_config(one.task, one.at, ("image_path", "args")):
            if re.search(r"\$\{NOMAD_(?:TASK|ALLOC|SECRETS)_DIR\}", text):
                yield at


@as_written(
    25859,
    "-1.8.17 1.9.0-1.9.13 1.10.0-1.10.5",
    "HOME and USER are the Nomad client's, and not those of the task's user",
    "set HOME and USER in the task's env",
)
def task_with_a_user_reads_its_home(group: GroupStart) -> Iterator[Path]:
    """The fix was meant for raw_exec too, where a real client shows that it has no effect."""
    for one in _tasks_of(group, *_IN_A_CHROOT):
        if one.task.user in ("", "root") or "HOME" in one.task.env:
            continue
        words = (word.text for word in texts.of_config(one.task, one.at, ("command", "args")))
        scripts = (template.data for template in one.task.templates)
        if any(re.search(_READS_HOME, text) for text in (*words, *scripts)):
            yield one.at.child("user")
