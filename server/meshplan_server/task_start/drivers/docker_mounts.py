"""What the docker driver, and then Docker, make of volumes, mounts and devices."""

import posixpath
from collections.abc import Iterator

from meshplan_server.base.text import quote
from meshplan_server.schema.paths import Steps
from meshplan_server.task_start.drivers import formats
from meshplan_server.task_start.drivers.subject import Problems, Setting, Settings, Subject, listed

_MOUNTED_BY_NOMAD = ("/alloc", "/local", "/secrets")


def volumes(subject: Subject, settings: Settings) -> Problems:
    for setting in listed(settings, "volumes"):
        volume = subject.text(setting)
        if volume is not None and ":" not in volume:
            cause = f'{quote(volume)} in "volumes" needs both a source and a target'
            yield subject.refusal(setting.at, cause, 'write "source:/target"')


def mounts(subject: Subject, settings: Settings) -> Problems:
    for _, mount in _mounts(settings):
        kind = subject.text(mount.get("type"))
        if kind and kind not in ("bind", "tmpfs", "volume"):
            cause = f"the docker driver has no mount of the type {quote(kind)}"
            fix = 'write "bind" for a path on the node, "volume" for a Docker volume, or "tmpfs"'
            yield subject.refusal(mount["type"].at, cause, fix)
        elif kind == "tmpfs" and subject.is_filled(mount.get("source")):
            cause = 'a mount of the type "tmpfs" cannot have a "source"'
            fix = 'remove "source", or choose another type if the data must be kept'
            yield subject.refusal(mount["source"].at, cause, fix)


def devices(subject: Subject, settings: Settings) -> Problems:
    for at, device in listed(settings, "devices"):
        if subject.text(device.get("host_path")) == "":
            cause = 'one of its "devices" has no "host_path"'
            yield subject.refusal(at, cause, 'set "host_path" to the device\'s path on the node')
        permissions = subject.text(device.get("cgroup_permissions"))
        if permissions and permissions.strip("rwm"):
            cause = f'a device has the unknown "cgroup_permissions" {quote(permissions)}'
            fix = "use only the letters r (read), w (write) and m (mknod)"
            yield subject.refusal(device["cgroup_permissions"].at, cause, fix)


def targets(subject: Subject, settings: Settings) -> Problems:
    taken = set()
    for at, written in _targets(subject, settings):
        target = posixpath.normpath(written)
        if not formats.may_be_absolute(written):
            cause = f"Docker refuses the mount target {quote(written)}, which is not absolute"
            yield subject.docker_refusal(at, cause, "give the full path in the container")
        elif target in _MOUNTED_BY_NOMAD:
            cause = f"Nomad already mounts {quote(target)}, and Docker refuses a second mount there"
            fix = f"choose another target, or remove it if the task's own {target[1:]}/ is meant"
            yield subject.docker_refusal(at, cause, fix)
        elif target in taken:
            cause = f"it has two mounts on {quote(target)}, which Docker refuses"
            yield subject.docker_refusal(at, cause, "give each mount a target of its own")
        taken.add(target)


def _mounts(settings: Settings) -> list[Setting]:
    return listed(settings, "mount") + listed(settings, "mounts")


def _targets(subject: Subject, settings: Settings) -> Iterator[tuple[Steps, str]]:
    """The known paths in the container on which the task mounts something."""
    for setting in listed(settings, "volumes"):
        parts = (subject.text(setting) or "").split(":")
        # A part of one letter may be a Windows drive, and then the colons mean something else.
        if len(parts) > 1 and not any(len(part) == 1 and part.isalpha() for part in parts[:2]):
            yield setting.at, parts[1]
    for _, mount in _mounts(settings):
        if target := subject.text(mount.get("target")):
            yield mount["target"].at, target
    for index, volume_mount in enumerate(subject.task.volume_mounts):
        if volume_mount.destination and "${" not in volume_mount.destination:
            yield ("volume_mounts", index, "destination"), volume_mount.destination
