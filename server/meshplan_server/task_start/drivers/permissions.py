"""What a docker task asks for that a client must allow, and reports as an attribute if it does."""

import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from meshplan.v1.task_pb2 import Task
from meshplan_server.base.text import quote
from meshplan_server.nomad.target import Target
from meshplan_server.nomad.versions import Trait
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.schema import values
from meshplan_server.schema.paths import Path, Steps
from meshplan_server.task_start.drivers import mounts
from meshplan_server.task_start.drivers.decoding import Decoder
from meshplan_server.task_start.drivers.schemas import SCHEMAS
from meshplan_server.task_start.drivers.subject import Resolve, Settings, Subject, value_of

PRIVILEGED = "driver.docker.privileged.enabled"
_MODES = ("ipc_mode", "pid_mode", "userns_mode", "uts_mode")
_KEYS = ("privileged", "volumes", "volume_driver", "mount", "mounts", *_MODES)
_FOR_VOLUMES = "use a host volume, or set volumes { enabled = true } in the clients' docker plugin"


class Permission(NamedTuple):
    attribute: str
    at: Path
    cause: str
    fix: str
    is_for_a_mode: bool = False  # a client may also allow it in a list that no node reports


def of_docker(side: GroupVersion, task: Task, at: Path, resolve: Resolve) -> Iterator[Permission]:
    if task.driver != "docker" or not any(key in task.config for key in _KEYS):
        return
    subject = Subject(side, task, at, resolve)
    settings = Decoder(subject).decode(values.load_all(task.config), SCHEMAS["docker"])
    if value_of(settings, "privileged"):
        here = at.child(*settings["privileged"].at)
        fix = "set allow_privileged = true in the clients' docker plugin, if it must be privileged"
        yield Permission(PRIVILEGED, here, "it is privileged", fix)
    for steps, cause in _outside_mounts(subject, settings):
        yield Permission("driver.docker.volumes.enabled", at.child(*steps), cause, _FOR_VOLUMES)
    for key in _MODES if subject.has(Trait.DOCKER_RESTRICTS_NAMESPACE_MODES) else ():
        if subject.is_filled(settings.get(key)):
            fix = (
                f"list the mode under allowed_modes.{key.removesuffix('_mode')} in the clients'"
                f" docker plugin, or remove {quote(key)}"
            )
            here = at.child(*settings[key].at)
            yield Permission(PRIVILEGED, here, f"it sets {quote(key)}", fix, is_for_a_mode=True)


def upgrade_restricts_modes(target: Target) -> bool:
    trait = Trait.DOCKER_RESTRICTS_NAMESPACE_MODES
    return bool(target.previous and target.has(trait) and not target.previous.has(trait))


def _outside_mounts(subject: Subject, settings: Settings) -> Iterator[tuple[Steps, str]]:
    if subject.text(settings.get("volume_driver")):
        yield settings["volume_driver"].at, "it names a volume_driver"
    for mount in mounts.of_config(subject, settings):
        if mount.kind == "bind" and mount.source and _leaves_the_allocation(mount.source):
            yield mount.at, f"it mounts the host path {quote(mount.source)}"
        elif mount.kind == "volume":
            yield mount.at, "it mounts a Docker volume"


def _leaves_the_allocation(path: str) -> bool:
    """A relative path starts in the task's folder, which is in the allocation's."""
    return path.startswith("/") or posixpath.normpath(f"task/{path}").split("/")[0] == ".."
