"""Checks that Docker and Podman share, of a container's name and of what it asks of the kernel."""

import re

from meshplan_server.base.text import quote
from meshplan_server.task_start.drivers import formats
from meshplan_server.task_start.drivers.subject import Problems, Settings, Subject, mapped

LONGEST_CFS_PERIOD = 1_000_000
# The kernel's settings that a container has for itself, by the key that can share the host's.
_SYSCTLS = {
    "network_mode": r"net\..*",
    "ipc_mode": r"fs\.mqueue\..*|kernel\.(msg(max|mnb|mni)|sem|shm(all|max|mni|_rmid_forced))",
    "uts_mode": r"kernel\.domainname",
    "userns_mode": r"user\..*",
}


def name(subject: Subject, settings: Settings) -> Problems:
    if not re.fullmatch("[a-zA-Z0-9][a-zA-Z0-9_./-]*", subject.task.name):
        cause = f"its container is named after it, and {subject.engine} refuses that name"
        fix = (
            "name the task with ASCII letters, digits, dots, dashes and underscores, and start with"
            " a letter or a digit"
        )
        yield subject.engine_refusal(("name",), cause, fix)


def ulimit_numbers(subject: Subject, settings: Settings) -> Problems:
    for name, setting in mapped(settings, "ulimit").items():
        limit = subject.text(setting)
        if limit is not None and not all(map(formats.is_integer, limit.split(":", 1))):
            cause = f"the ulimit {quote(name)} is {quote(limit)}, not one or two whole numbers"
            fix = 'write "limit" or "soft:hard" in digits; "-1" stands for unlimited'
            yield subject.refusal(setting.at, cause, fix)


def sysctls(subject: Subject, settings: Settings) -> Problems:
    for at, name, _ in subject.entries(settings, "sysctl"):
        dotted = name.replace("/", ".")
        key = next((key for key, names in _SYSCTLS.items() if re.fullmatch(names, dotted)), None)
        if key is None:
            cause = f"the sysctl {quote(name)} is not one that a container has for itself"
            fix = "remove it; if the task needs it, set it on the nodes"
            yield subject.runtime_refusal(at, cause, fix)
        elif subject.text(settings.get(key)) == "host":
            cause = f'with {key} = "host" the sysctl {quote(name)} is the node\'s, and is refused'
            yield subject.runtime_refusal(at, cause, "remove it, and set it on the nodes")
