"""A container's mounts, however the job writes them, and what is refused about their targets."""

import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from meshplan_server.base.text import quote
from meshplan_server.nomad.versions import Trait
from meshplan_server.schema.paths import Steps
from meshplan_server.task_start.drivers import docker_network, formats
from meshplan_server.task_start.drivers.subject import (
    Problems,
    Setting,
    Settings,
    Subject,
    listed,
    mapped,
    value_of,
)

# Nomad's own mounts: the source of each, from the task's folder, by its target.
OF_NOMAD = {"/alloc": "../alloc", "/local": "local", "/secrets": "secrets"}
# Some release of runc lets a container mount over each of these files.
FILES_IN_PROC = """
    /proc/cpuinfo /proc/diskstats /proc/loadavg /proc/meminfo /proc/net/dev /proc/slabinfo
    /proc/stat /proc/swaps /proc/sys/crypto/fips_enabled /proc/sys/kernel/ns_last_pid /proc/uptime
""".split()  # noqa: SIM905 (a list would take a line for each)


class Mount(NamedTuple):
    """A field is None if it cannot be known."""

    at: Steps
    kind: str | None  # "bind", "tmpfs" or "volume"
    source: str | None  # a relative path starts in the task's folder
    target: str | None
    is_read_only: bool = False
    mode: str | None = None  # only an entry of "volumes" has one, which may be empty
    volume_driver: str | None = ""


def blocks(settings: Settings) -> list[Setting]:
    return listed(settings, "mount") + listed(settings, "mounts")


def of_task(subject: Subject, settings: Settings) -> Iterator[Mount]:
    yield from of_config(subject, settings)
    for index, mount in enumerate(subject.task.volume_mounts):
        target = subject.filled(mount.destination) or None
        yield Mount(("volume_mounts", index, "destination"), "bind", None, target)


def of_config(subject: Subject, settings: Settings) -> Iterator[Mount]:
    for setting in listed(settings, "volumes"):
        yield _of_volumes(subject, setting, subject.text(settings.get("volume_driver")))
    for at, block in blocks(settings):
        kind, source, target = (
            subject.text(block.get(key)) for key in ("type", "source", "target")
        )
        driver = mapped(mapped(block, "volume_options"), "driver_config").get("name")
        is_read_only = bool(value_of(block, "readonly"))
        kind = "volume" if kind == "" else kind
        yield Mount(at, kind, source, target, is_read_only, None, subject.text(driver))


def _of_volumes(subject: Subject, setting: Setting, driver: str | None) -> Mount:
    parts = (subject.text(setting) or "").split(":")
    if len(parts) < 2 or _may_have_a_drive(parts):
        return Mount(setting.at, None, None, None)
    source, target, mode = (*parts, "")[:3]
    kind = None if driver is None else "bind"
    if driver and not source.startswith("/"):
        kind, source = "volume", posixpath.normpath(source)
    return Mount(setting.at, kind, source, target, "ro" in mode.split(","), mode, driver)


def _may_have_a_drive(parts: list[str]) -> bool:
    """In a path for Windows the colons mean something else."""
    return any(len(part) == 1 and part.isalpha() for part in parts[:2])


def cleaned(path: str) -> str:
    """An absolute path, as Go spells it. Python alone keeps two slashes at the start."""
    return posixpath.normpath("/" + path.lstrip("/"))


def volumes(subject: Subject, settings: Settings) -> Problems:
    for at, volume in subject.texts(settings, "volumes"):
        if ":" not in volume:
            cause = f'{quote(volume)} in "volumes" needs both a source and a target'
            yield subject.refusal(at, cause, 'write "source:/target"')


def targets(subject: Subject, settings: Settings) -> Problems:
    known = (mount for mount in of_task(subject, settings) if mount.target is not None)
    engine, of_nomad, taken = subject.engine, _taken_by_nomad(subject, settings), set()
    for mount in known:
        at, written = mount.at, mount.target or ""
        target = cleaned(written)
        if not written:
            fix = "give it a full path in the container as its target"
            yield subject.engine_refusal(at, "one of its mounts has no target", fix)
            continue
        if not formats.may_be_absolute(written):
            cause = f"{engine} refuses the mount target {quote(written)}, which is not absolute"
            fix = "give the full path in the container"
            yield subject.engine_refusal(at, cause, fix, written[0] != formats.HOME)
            continue
        if target == "/":
            cause = f"{engine} refuses a mount on the container's root"
            yield subject.engine_refusal(at, cause, "choose a folder in the container")
        elif target in of_nomad:
            cause = (
                f"Nomad already mounts {quote(target)}, and {engine} refuses a second mount there"
            )
            yield subject.engine_refusal(at, cause, of_nomad[target])
        elif target in taken:
            cause = f"it has two mounts on {quote(target)}, which {engine} refuses"
            yield subject.engine_refusal(at, cause, "give each mount a target of its own")
        elif target.startswith("/proc/") and target not in FILES_IN_PROC:
            cause = f"{engine} refuses a mount on {quote(target)}, which is inside /proc"
            yield subject.runtime_refusal(at, cause, "choose another target, such as /host/proc")
        elif target == "/proc" and mount.source and not mount.source.startswith("/"):
            cause = f"{engine} mounts only a file system of processes on {quote(target)}"
            yield subject.runtime_refusal(at, cause, "choose another target")
        taken.add(target)


def _taken_by_nomad(subject: Subject, settings: Settings) -> dict[str, str]:
    """The targets of Nomad's own mounts, each with the fix for a second mount there."""
    fixes = {
        target: f"choose another target, or remove it if the task's own {target[1:]}/ is meant"
        for target in OF_NOMAD
    }
    if subject.task.driver == "docker":
        fixes |= docker_network.files_mounted_by_nomad(subject, settings)
        if subject.has(Trait.LOG_FOLDER_IS_READ_ONLY):
            fixes["/alloc/logs"] = "choose another target, or remove it if Nomad's logs are meant"
    return fixes
