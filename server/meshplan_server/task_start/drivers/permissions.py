"""What a docker task asks for that a client must allow, and reports as an attribute if it does."""

import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from meshplan.v1.group_pb2 import Group
from meshplan.v1.task_pb2 import Task
from meshplan_server.base.text import quote
from meshplan_server.nomad.target import Target
from meshplan_server.schema import values
from meshplan_server.schema.paths import Path, Steps
from meshplan_server.task_start.drivers.decoding import Decoder
from meshplan_server.task_start.drivers.schemas import SCHEMAS
from meshplan_server.task_start.drivers.subject import Resolve, Settings, Subject, listed, value_of

_KEYS = ("privileged", "volumes", "volume_driver", "mount", "mounts")
_FOR_VOLUMES = "use a host volume, or set volumes { enabled = true } in the clients' docker plugin"


class Permission(NamedTuple):
    attribute: str
    at: Path
    cause: str
    fix: str


def of_docker(
    group: Group, task: Task, at: Path, target: Target, resolve: Resolve
) -> Iterator[Permission]:
    if task.driver != "docker" or not any(key in task.config for key in _KEYS):
        return
    subject = Subject(group, task, at, target.version, resolve)
    settings = Decoder(subject).decode(values.load_all(task.config), SCHEMAS["docker"])
    if value_of(settings, "privileged"):
        here = at.child(*settings["privileged"].at)
        fix = "set allow_privileged = true in the clients' docker plugin, if it must be privileged"
        yield Permission("driver.docker.privileged.enabled", here, "it is privileged", fix)
    for steps, cause in _outside_mounts(subject, settings):
        yield Permission("driver.docker.volumes.enabled", at.child(*steps), cause, _FOR_VOLUMES)


def _outside_mounts(subject: Subject, settings: Settings) -> Iterator[tuple[Steps, str]]:
    if subject.text(settings.get("volume_driver")):
        yield settings["volume_driver"].at, "it names a volume_driver"
    for setting in listed(settings, "volumes"):
        source, colon, _ = (subject.text(setting) or "").partition(":")
        if colon and _leaves_the_allocation(source):
            yield setting.at, f"it mounts the host path {quote(source)}"
    for at, mount in listed(settings, "mount") + listed(settings, "mounts"):
        kind, path = (subject.text((mount or {}).get(key)) for key in ("type", "source"))
        if kind == "bind" and path and _leaves_the_allocation(path):
            yield at, f"it mounts the host path {quote(path)}"
        elif mount and kind in ("", "volume"):
            yield at, "it mounts a Docker volume"


def _leaves_the_allocation(path: str) -> bool:
    """A relative path starts in the task's folder, which is in the allocation's."""
    return path.startswith("/") or posixpath.normpath(f"task/{path}").split("/")[0] == ".."
