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
# The commonly set ones that take numbers. Many others do too, but a few take words.
_NUMERIC_SYSCTLS = (
    rf"{_SYSCTLS['ipc_mode']}|net\.core\.somaxconn"
    r"|net\.ipv4\.(ip_forward|ip_local_port_range|ip_unprivileged_port_start|ping_group_range)"
    r"|net\.ipv4\.tcp_(fin_timeout|keepalive_\w+|max_syn_backlog|syncookies|tw_reuse)"
    r"|net\.ipv[46]\.conf\.\w+\.(disable_ipv6|forwarding|rp_filter|src_valid_mark)"
)
_STARTS_WITH_A_NUMBER = r"(?i)\s*+(-?(0x[0-9a-f]++|[0-9]++)(\s|$)|$)"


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
    for at, name, value in subject.entries(settings, "sysctl"):
        dotted = name.replace("/", ".")
        key = next((key for key, names in _SYSCTLS.items() if re.fullmatch(names, dotted)), None)
        if key is None:
            cause = f"the sysctl {quote(name)} is not one that a container has for itself"
            fix = "remove it; if the task needs it, set it on the nodes"
            yield subject.runtime_refusal(at, cause, fix)
        elif subject.text(settings.get(key)) == "host":
            cause = f'with {key} = "host" the sysctl {quote(name)} is the node\'s, and is refused'
            yield subject.runtime_refusal(at, cause, "remove it, and set it on the nodes")
        elif re.fullmatch(_NUMERIC_SYSCTLS, dotted) and not re.match(
            _STARTS_WITH_A_NUMBER, value or ""
        ):
            cause = f"the sysctl {quote(name)} takes only numbers"
            yield subject.runtime_refusal(at, cause, "write digits with no unit, and 1 for true")
