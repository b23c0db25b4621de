"""The task under check, its decoded settings, and the problems that can be raised about it."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan.v1.group_pb2 import Group
from meshplan.v1.task_pb2 import Task
from meshplan_server.base.problems import Problem
from meshplan_server.base.text import quote
from meshplan_server.hcl import HclError
from meshplan_server.hcl.client_text import parse_client_text
from meshplan_server.nomad.versions import OLDEST_WITH_OWN_RULES, Trait, Version, rules_of
from meshplan_server.schema.paths import Path, Steps
from meshplan_server.task_start.drivers.schemas import PLUGINS

INVALID_CONFIG = "invalid-driver-config"
REFUSED = "driver-refuses-task"
DOCKER_CONFLICT = "docker-conflict"
COMMAND_IN_SECRETS = "command-in-secrets"
_DIRECTORIES = [(f"NOMAD_{name}_DIR",) for name in ("ALLOC", "TASK", "SECRETS")]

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


class Subject(NamedTuple):
    group: Group
    task: Task
    at: Path
    version: Version
    resolve: Resolve
    labels: Collection[str] = ()  # of the ports in the group's first network

    def has(self, trait: Trait) -> bool:
        return trait in rules_of(self.version).traits

    def filled(self, text: str) -> str | None:
        return self.resolve(text) if "${" in text or "%{" in text else text

    def text(self, setting: Setting | None) -> str | None:
        """A string as the driver gets it: empty if it is unset, None if it cannot be known."""
        if setting is None:
            return ""
        return None if setting.value is None else self.filled(setting.value)

    def is_filled(self, setting: Setting | None) -> bool:
        """Whether a string is surely not empty, even if what it holds cannot be known."""
        if (text := self.text(setting)) is not None or not setting or setting.value is None:
            return bool(text)
        try:
            parts = parse_client_text(setting.value).parts or ()
        except HclError:
            return False
        return any(part and (isinstance(part, str) or part in _DIRECTORIES) for part in parts)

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

    def docker_refusal(self, at: Steps, cause: str, fix: str) -> Problem[Path]:
        """What Nomad passes on and the Docker daemon refuses, which its releases may differ in."""
        return self.failure(DOCKER_CONFLICT, at, cause, fix, certain=False)
