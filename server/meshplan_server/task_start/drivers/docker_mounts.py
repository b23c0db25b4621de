"""What the docker driver, and then Docker, make of the options of mounts and devices."""

import re

from meshplan_server.base.text import quote
from meshplan_server.task_start.drivers import mounts
from meshplan_server.task_start.drivers.subject import (
    Problems,
    Settings,
    Subject,
    listed,
    mapped,
    value_of,
)

_PROPAGATIONS = ("private", "rprivate", "shared", "rshared", "slave", "rslave")
# The mode of an entry in "volumes" has at most one word of each of these rows.
_MODES = (("ro", "rw"), ("z", "Z"), ("cached", "consistent", "delegated"))
_MODES_BY_KIND = {"bind": (*_MODES, _PROPAGATIONS), "volume": (*_MODES, ("nocopy",))}
_STARTS_OF_A_PATH = ("/", ".", "local/", "secrets/")


def blocks(subject: Subject, settings: Settings) -> Problems:
    for _, mount in mounts.blocks(settings):
        kind = subject.text(mount.get("type"))
        if kind and kind not in ("bind", "tmpfs", "volume"):
            cause = f"the docker driver has no mount of the type {quote(kind)}"
            fix = 'write "bind" for a path on the node, "volume" for a Docker volume, or "tmpfs"'
            yield subject.refusal(mount["type"].at, cause, fix)
        elif kind == "tmpfs":
            yield from _tmpfs(subject, mount)
        elif kind == "bind":
            yield from _propagation(subject, mapped(mount, "bind_options"))


def _tmpfs(subject: Subject, mount: Settings) -> Problems:
    if subject.is_filled(mount.get("source")):
        cause = 'a mount of the type "tmpfs" cannot have a "source"'
        fix = 'remove "source", or choose another type if the data must be kept'
        yield subject.refusal(mount["source"].at, cause, fix)
    options = mapped(mount, "tmpfs_options")
    if (value_of(options, "size") or 0) < 0:
        cause = 'a mount of the type "tmpfs" cannot have a negative "size"'
        yield subject.runtime_refusal(options["size"].at, cause, "remove it to use the default")


def _propagation(subject: Subject, options: Settings) -> Problems:
    if (name := subject.text(options.get("propagation"))) and name not in _PROPAGATIONS:
        cause = f'Docker has no "propagation" {quote(name)}'
        fix = f"write one of {', '.join(_PROPAGATIONS)}"
        yield subject.engine_refusal(options["propagation"].at, cause, fix)


def modes(subject: Subject, settings: Settings) -> Problems:
    for mount in mounts.of_config(subject, settings):
        if not mount.mode or mount.kind is None:
            continue
        rows, words = _MODES_BY_KIND[mount.kind], mount.mode.split(",")
        if sum(any(word in row for word in words) for row in rows) < len(words):
            cause = f'Docker refuses the mode {quote(mount.mode)} in "volumes"'
            choices = "; ".join(" or ".join(row) for row in rows)
            fix = f"write at most one word of each kind, with commas between: {choices}"
            yield subject.engine_refusal(mount.at, cause, fix)


def volume_names(subject: Subject, settings: Settings) -> Problems:
    for mount in mounts.of_config(subject, settings):
        name, driver = mount.source, mount.volume_driver
        if mount.kind != "volume" or not name or driver not in ("", "local"):
            continue
        if not re.fullmatch("[a-zA-Z0-9][a-zA-Z0-9_.-]+", name):
            cause = f"it mounts a Docker volume, and {quote(name)} is no name for one"
            fix = (
                'to mount a path, write a mount block with type = "bind"; a volume\'s name has two'
                " or more letters, digits, dots, dashes and underscores"
            )
            # With no driver named, a plugin on the node may have a volume of that name.
            certain = driver == "local" or name.startswith(_STARTS_OF_A_PATH)
            yield subject.engine_refusal(mount.at, cause, fix, certain)


def devices(subject: Subject, settings: Settings) -> Problems:
    for at, device in listed(settings, "devices"):
        path = subject.text(device.get("host_path"))
        if path == "":
            cause = 'one of its "devices" has no "host_path"'
            yield subject.refusal(at, cause, 'set "host_path" to the device\'s path on the node')
        elif path and _is_no_devices_path(path) and not subject.is_for_windows:
            cause = f"Docker will look for a device at {quote(path)}, which is no path of a device"
            fix = 'give the full path on the node alone, and any other in "container_path"'
            yield subject.engine_refusal(device["host_path"].at, cause, fix, certain=False)
        permissions = subject.text(device.get("cgroup_permissions"))
        if permissions and permissions.strip("rwm"):
            cause = f'a device has the unknown "cgroup_permissions" {quote(permissions)}'
            fix = "use only the letters r (read), w (write) and m (mknod)"
            yield subject.refusal(device["cgroup_permissions"].at, cause, fix)


def _is_no_devices_path(path: str) -> bool:
    """The docker command takes "from:to" apart, but the daemon does not."""
    return not path.startswith("/") or ":/" in path
