"""A program in a task's secrets/ folder, which a Linux client running as root mounts noexec."""

import posixpath

from meshplan_server.base.text import quote
from meshplan_server.task_start.drivers.subject import (
    COMMAND_IN_SECRETS,
    Problems,
    Setting,
    Settings,
    Subject,
    listed,
)

_VARIABLE = "${NOMAD_SECRETS_DIR}"
# Where each driver finds the folder. In a container a relative path depends on the image.
_FOLDERS = {"docker": ("/secrets/",), "exec": ("/secrets/", "secrets/"), "raw_exec": ("secrets/",)}


def program(subject: Subject, settings: Settings) -> Problems:
    entrypoint = listed(settings, "entrypoint")
    setting = entrypoint[0] if entrypoint else settings.get("command")
    if setting is None or not (path := _path_in_secrets(subject, setting)):
        return
    cause = f"its program {quote(path)} is in the secrets folder, where nothing may be executed"
    if subject.task.driver == "docker" and not entrypoint:
        cause += ", unless the image's entrypoint reads it as a script"
    fix = "pass a script to an interpreter such as /bin/sh; keep a program with no secret in local/"
    yield subject.failure(COMMAND_IN_SECRETS, setting.at, cause, fix, certain=False)


def _path_in_secrets(subject: Subject, setting: Setting) -> str:
    """The program's path, less any arguments that were written with it: they may be secret."""
    written = setting.value or ""
    path = written if written.startswith(_VARIABLE) else subject.text(setting) or ""
    path = posixpath.normpath(path.partition(" ")[0])
    return path if path.startswith((f"{_VARIABLE}/", *_FOLDERS[subject.task.driver])) else ""
