"""The checks of the drivers that run a process on the node: exec, raw_exec, java and qemu."""

import posixpath

from meshplan_server.base.text import quote
from meshplan_server.nomad.versions import Trait
from meshplan_server.task_start.drivers import formats
from meshplan_server.task_start.drivers.subject import Problems, Settings, Subject, mapped, value_of

_QEMU_MEMORY = range(128, 4_000_001)
_DRIVE_INTERFACES = ("floppy", "ide", "mtd", "none", "pflash", "scsi", "sd", "virtio")


def program(subject: Subject, settings: Settings) -> Problems:
    for key in ("command", "image_path"):
        if key in settings and subject.text(settings[key]) == "":
            yield subject.refusal(settings[key].at, f"{quote(key)} is empty", "name what to run")


def namespaces(subject: Subject, settings: Settings) -> Problems:
    for key in ("ipc_mode", "pid_mode"):
        mode = subject.text(settings.get(key))
        if mode and mode not in ("host", "private"):
            cause = f'{quote(key)} must be "private" or "host", not {quote(mode)}'
            yield subject.refusal(settings[key].at, cause, "remove it to use the client's default")


def work_dir(subject: Subject, settings: Settings) -> Problems:
    path, driver = subject.text(settings.get("work_dir")), subject.task.driver
    if not path or (driver == "java" and not subject.has(Trait.JAVA_CHECKS_WORK_DIR)):
        return
    # Of these drivers, exec alone never runs on Windows.
    if not (posixpath.isabs if driver == "exec" else formats.may_be_absolute)(path):
        cause = f'"work_dir" must be an absolute path, and {quote(path)} is not'
        fix = "give the full path; ${NOMAD_TASK_DIR} is that of the task's local/"
        yield subject.refusal(settings["work_dir"].at, cause, fix)


def no_volume_mounts(subject: Subject, settings: Settings) -> Problems:
    for index, mount in enumerate(subject.task.volume_mounts):
        cause = (
            f"the {subject.task.driver} driver cannot mount volumes, and it has a volume_mount "
            f"of {quote(mount.volume)}"
        )
        fix = "use a driver that can, such as exec or docker"
        yield subject.refusal(("volume_mounts", index), cause, fix)


def raw_exec(subject: Subject, settings: Settings) -> Problems:
    if mapped(settings, "cgroup_v1_override") and subject.text(settings.get("cgroup_v2_override")):
        cause = 'it sets both "cgroup_v1_override" and "cgroup_v2_override"'
        fix = "keep the one for the nodes' version of cgroups"
        yield subject.refusal(settings["cgroup_v2_override"].at, cause, fix)
    if (value_of(settings, "oom_score_adj") or 0) < 0:
        cause = 'the raw_exec driver refuses a negative "oom_score_adj"'
        yield subject.refusal(settings["oom_score_adj"].at, cause, "remove it, or write 0 or more")


def java(subject: Subject, settings: Settings) -> Problems:
    if all(subject.text(settings.get(key)) == "" for key in ("class", "jar_path")):
        cause = 'the java driver needs "jar_path" or "class" in its config'
        yield subject.refusal(("config",), cause, "name the jar or the class to run")


def qemu(subject: Subject, settings: Settings) -> Problems:
    resources = subject.task.resources
    if resources.memory not in _QEMU_MEMORY:
        cause = f"the qemu driver needs from 128 to 4,000,000 MB of memory, not {resources.memory}"
        yield subject.refusal(("resources", "memory"), cause, "set memory within those bounds")
    interface = subject.text(settings.get("drive_interface"))
    if interface and interface not in _DRIVE_INTERFACES:
        cause = f'the qemu driver has no "drive_interface" {quote(interface)}'
        fix = f"write one of {', '.join(_DRIVE_INTERFACES)}"
        yield subject.refusal(settings["drive_interface"].at, cause, fix)
    if not resources.networks:
        return  # the driver then ignores "port_map"
    labels = {port.label for port in resources.networks[0].ports}
    for name, setting in mapped(settings, "port_map").items():
        if (label := subject.filled(name)) is not None and label not in labels:
            cause = f'"port_map" names {quote(label)}, but its network has no port with that label'
            fix = f"add port {quote(label)} to the network block in the task's resources"
            yield subject.refusal(setting.at, cause, fix)
