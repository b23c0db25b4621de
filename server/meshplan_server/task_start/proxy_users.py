"""Which users a transparent proxy's redirect passes by, and as which users its tasks run.

The redirect tells Envoy's own connections from all others only by the user who makes them.
"""

import re
from typing import NamedTuple

from meshplan.v1.connect_pb2 import TransparentProxy
from meshplan.v1.task_pb2 import Task
from meshplan_server.base.remembered import remembered
from meshplan_server.base.text import quote
from meshplan_server.cluster.inventory import Nodes
from meshplan_server.nomad import formats, mesh
from meshplan_server.schema.paths import Path
from meshplan_server.task_start.group import GroupStart, TaskStart

USUAL_UID = 101  # Nomad's default for the redirect, and the user of Envoy's and nginx's images
_DEFAULT_UID, _SIDECAR_IMAGE = "connect.transparent_proxy.default_uid", "connect.sidecar_image"
_ON_DOCKER_HUB = r"(?:docker://)?(?:docker\.io/)?(?:{})(?:[:@].*)?"
# Started as root, this image turns into the user that ENVOY_UID names.
_ENVOY = _ON_DOCKER_HUB.format("envoyproxy/envoy")
# Started as root, the first of these still makes its calls from workers that have the usual ID.
_NGINX = _ON_DOCKER_HUB.format("(?:library/)?nginx|nginxinc/nginx-unprivileged")


class User(NamedTuple):
    id: int
    at: Path  # the field that decides it
    in_words: str
    is_of_the_image: bool = False


class Redirect(NamedTuple):
    settings: TransparentProxy
    at: Path
    proxy: TaskStart | None
    uid: int | None  # the user that it takes for Envoy; None if the clients differ in that

    @property
    def excluded(self) -> set[int | None]:
        return {_number(text) for text in self.settings.exclude_uids}


def redirect_of(group: GroupStart) -> Redirect | None:
    for index, service in enumerate(group.group.services):
        proxy = service.connect.sidecar_service.proxy
        if not proxy.HasField("transparent_proxy"):
            continue
        settings = proxy.transparent_proxy
        at = group.at.child("services", index, "connect", "sidecar_service", "proxy")
        task = next((one for one in group.tasks if mesh.is_proxy(one.task)), None)
        uid = _number(settings.uid or _on_every_client(group, _DEFAULT_UID, str(USUAL_UID)))
        return Redirect(settings, at.child("transparent_proxy"), task, uid)
    return None


def user_of(group: GroupStart, start: TaskStart) -> User | None:
    """The user that makes the task's calls, if the job shows it."""
    task, image = start.task, _image(group, start.task)
    name = task.user.partition(":")[0]
    written = 0 if name == "root" else _number(name)
    as_written = User(written or 0, start.at.child("user"), f"user {quote(task.user)}")
    if written:
        return as_written
    is_envoy = bool(re.fullmatch(_ENVOY, image))
    if not (is_envoy or re.fullmatch(_NGINX, image)):
        return None if written is None else as_written
    starts_as_root = not name or written == 0
    if starts_as_root and task.config.keys() & {"entrypoint", "command"}:
        return None
    if starts_as_root and is_envoy and (chosen := task.env.get("ENVOY_UID")):
        number, at = _number(chosen), start.at.child("env", "ENVOY_UID")
        return None if number is None else User(number, at, f"user {quote(chosen)}, by ENVOY_UID")
    if starts_as_root and is_envoy and any(template.env for template in task.templates):
        return None
    if starts_as_root or name == ("envoy" if is_envoy else "nginx"):
        at = start.at.child("config", "image")
        return User(USUAL_UID, at, f"its image's user {USUAL_UID}", is_of_the_image=True)
    return None


def _image(group: GroupStart, task: Task) -> str:
    image = task.config["image"].string_value if "image" in task.config else ""
    if image == f"${{meta.{_SIDECAR_IMAGE}}}":
        return _on_every_client(group, _SIDECAR_IMAGE, "envoyproxy/envoy")
    return image


def _on_every_client(group: GroupStart, key: str, default: str) -> str:
    """A setting in the clients' meta. It is empty if they differ, and the default if unread."""
    values = _settings_of(group.nodes)[key] if group.nodes else set()
    return "" if len(values) > 1 else next(iter(values), default)


@remembered
def _settings_of(nodes: Nodes) -> dict[str, set[str]]:
    metas = [node.meta for node in nodes.values() if isinstance(node.meta, dict)]
    return {
        key: {one[key] for one in metas if key in one} for key in (_DEFAULT_UID, _SIDECAR_IMAGE)
    }


def _number(text: str) -> int | None:
    return formats.unsigned(text, 32)
