"""The task under check, its decoded settings, and the problems that can be raised about it."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_INFO, SEVERITY_WARNING
from meshplan.v1.task_pb2 import Task
from meshplan_server.base.problems import Problem
from meshplan_server.base.text import quote
from meshplan_server.hcl import HclError
from meshplan_server.hcl.client_text import parse_client_text
from meshplan_server.nomad.versions import OLDEST_WITH_OWN_RULES, Trait
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.schema.paths import Path, Steps
from meshplan_server.task_start.drivers.schemas import PLUGINS

INVALID_CONFIG = "invalid-driver-config"
REFUSED = "driver-refuses-task"
DOCKER_CONFLICT = "docker-conflict"
COMMAND_IN_SECRETS = "command-in-secrets"
COMMAND_CANNOT_RUN = "command-cannot-run"
SOURCE_MISSING = "mount-source-missing"
LOG_FOLDER = "log-folder-is-read-only"
FOLDERS_IN_A_CONTAINER = {"ALLOC": "/alloc", "TASK": "/local", "SECRETS": "/secrets"}
_FOLDER = r"(?<!\$)\$\{NOMAD_(ALLOC|TASK|SECRETS)_DIR\}"
_SIZES_OF_IDS = {"NOMAD_ALLOC_ID": 36, "NOMAD_SHORT_ALLOC_ID": 8, "node.unique.id": 36}
_NEVER_EMPTY = (
    r"attr\.unique\.(hostname|network\.ip-address)|node\.(datacenter|region|unique\.name)"
    "|NOMAD_(ALLOC_INDEX|ALLOC_NAME|DC|GROUP_NAME|JOB_ID|JOB_NAME|NAMESPACE|REGION|TASK_NAME)"
)
_CONTAINERS = ("docker", "podman")

Resolve: TypeAlias = Callable[[str], str | None]
Problems: TypeAlias = Iterator[Problem[Path]]


class Setting(NamedTuple):
    """One decoded value. A list holds settings, and so does the dict of a map or a block.

    A string is still as written. None stands for a value that is invalid or cannot be known.
    """

    at: Steps  # from the task
    value: Any


Settings: TypeAlias = Mapping[str, Setting]


def listed(settings: Settings, key: str) -> list[Setting]:
    """The items of a list, or the blocks of one type, as far as they are known."""
    return (settings[key].value or []) if key in settings else []


def mapped(settings: Settings, key: str) -> Settings:
    """The entries of a map, as far as they are known."""
    return (settings[key].value or {}) if key in settings else {}


def value_of(settings: Settings, key: str) -> Any:
    """A number or a bool; None if it is unset or unknown."""
    return settings[key].value if key in settings else None


class Subject:
    def __init__(self, side: GroupVersion, task: Task, at: Path, resolve: Resolve) -> None:
        self.side, self.task, self.at, self._resolve = side, task, at, resolve
        self.group, self.version = side.group, side.target.version
        self.engine = task.driver.capitalize()  # what runs a container, as a message calls it

    @cached_property
    def is_for_windows(self) -> bool:
        """A task is taken to run on Linux unless its job says otherwise."""
        holders = (self.side.job, self.group, self.task)
        return "isolation" in self.task.config or any(
            "windows" in one.value.lower() and one.operator != "!="
            for holder in holders
            for one in holder.constraints
        )

    def has(self, trait: Trait) -> bool:
        return self.side.target.has(trait)

    def filled(self, text: str) -> str | None:
        if "${NOMAD_" in text and self.task.driver in _CONTAINERS and not self.is_for_windows:
            text = re.sub(_FOLDER, lambda found: FOLDERS_IN_A_CONTAINER[found[1]], text)
        return self._resolve(text) if "${" in text or "%{" in text else text

    def texts(self, settings: Settings, key: str) -> Iterator[tuple[Steps, str]]:
        """The known strings of a list, each with its place."""
        for setting in listed(settings, key):
            if (text := self.text(setting)) is not None:
                yield setting.at, text

    def entries(self, settings: Settings, key: str) -> Iterator[tuple[Steps, str, str | None]]:
        """The entries of a map whose names are known, each with its place."""
        for written, setting in mapped(settings, key).items():
            if (name := self.filled(written)) is not None:
                yield setting.at, name, self.text(setting)

    def text(self, setting: Setting | None) -> str | None:
        """A string as the driver gets it: empty if it is unset, None if it cannot be known."""
        if setting is None:
            return ""
        return None if setting.value is None else self.filled(setting.value)

    def is_filled(self, setting: Setting | None) -> bool:
        """Whether a string is surely not empty, even if what it holds cannot be known."""
        return self.least_size(setting) > 0

    def least_size(self, setting: Setting | None) -> int:
        """How many bytes a string has at least, whatever its variables hold."""
        if (text := self.text(setting)) is not None or not setting or setting.value is None:
            return len((text or "").encode(errors="replace"))
        try:
            parts = parse_client_text(setting.value).parts or ()
        except HclError:
            return 0
        pieces = (part if isinstance(part, str) else self._shortest(part) for part in parts)
        return len("".join(pieces).encode(errors="replace"))

    def _shortest(self, variable: tuple[str, ...]) -> str:
        name = ".".join(variable)
        size = _SIZES_OF_IDS.get(name, 1 if re.fullmatch(_NEVER_EMPTY, name) else 0)
        return self.filled(f"${{{name}}}") or "0" * size

    def failure(
        self, code: str, at: Steps, cause: str, fix: str, certain: bool = True
    ) -> Problem[Path]:
        """An error if it is certain, and if we know the rules of the driver's release."""
        known = self.version >= OLDEST_WITH_OWN_RULES and self.task.driver not in PLUGINS
        verdict = "cannot start" if certain and known else "may not start"
        severity = SEVERITY_ERROR if certain and known else SEVERITY_WARNING
        message = f"task {quote(self.task.name)} {verdict}: {cause}"
        return Problem(code, self.at.child(*at), message, fix, severity)

    def refusal(self, at: Steps, cause: str, fix: str, certain: bool = True) -> Problem[Path]:
        return self.failure(REFUSED, at, cause, fix, certain)

    def engine_refusal(
        self, at: Steps, cause: str, fix: str, certain: bool = True
    ) -> Problem[Path]:
        """What the driver passes on, and Docker or Podman refuses."""
        code = DOCKER_CONFLICT if self.task.driver == "docker" else REFUSED
        return self.failure(code, at, cause, fix, certain)

    def runtime_refusal(self, at: Steps, cause: str, fix: str) -> Problem[Path]:
        """What runc or the kernel refuses. Another runtime may bring a kernel of its own."""
        runtime = self.task.config.get("runtime")
        is_runc = runtime is None or runtime.string_value == "runc"
        return self.engine_refusal(at, cause, fix, is_runc)

    def ignored_by_older_docker(self, at: Steps, what: str, fix: str) -> Problem[Path]:
        """A setting that has never had an effect, and that Docker has come to refuse."""
        cause = f"a recent Docker refuses {what}, which an older one ignores"
        return self.engine_refusal(at, cause, fix, certain=False)._replace(severity=SEVERITY_INFO)
