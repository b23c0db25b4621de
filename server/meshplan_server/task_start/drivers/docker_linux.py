"""What Docker on Linux refuses among a container's namespaces, limits, users and security."""

import re

from meshplan_server.base.spelling import Guesses, did_you_mean
from meshplan_server.base.text import quote
from meshplan_server.task_start.drivers import formats
from meshplan_server.task_start.drivers.subject import Problems, Settings, Subject, value_of

_MODES = {
    "cgroupns": ("host", "private"),
    "ipc_mode": ("host", "none", "private", "shareable", "container:NAME"),
    "pid_mode": ("host", "container:NAME"),
    "uts_mode": ("host",),
}
_CHECKED_ONLY_BY_RECENT_DOCKER = ("pid_mode", "uts_mode")
_BUILT_IN_NETWORKS = ("bridge", "default", "host", "none")
_LONGEST_HOSTNAME = 64
_SHORTEST_CFS_PERIOD = 1000
_HIGHEST_OOM_SCORE = 1000
_HIGHEST_ID = _MOST_OPEN_FILES = 2**31 - 1
_ULIMITS = """
    as core cpu data fsize locks memlock msgqueue nice nofile nproc rss rtprio rttime sigpending
    stack
""".split()  # noqa: SIM905 (a list would take a line for each)
_SECURITY_SWITCHES = ("no-new-privileges", "writable-cgroups")
_SECURITY_OPTIONS = ("apparmor", "credentialspec", "label", "seccomp", *_SECURITY_SWITCHES)


def namespaces(subject: Subject, settings: Settings) -> Problems:
    for key in (*_MODES, "network_mode"):
        if key not in settings or not (mode := subject.text(settings[key])):
            continue
        at, known = settings[key].at, _MODES.get(key, ("container:NAME",))
        kind, colon, other = mode.partition(":")
        what, fix = f"the {quote(key)} {quote(mode)}", f"remove it, or write {' or '.join(known)}"
        if kind == "container" and "container:NAME" in known and (colon or key == "network_mode"):
            yield from _other_container(subject, settings, key, other)
        elif key == "network_mode":
            # Any other word may be a network of the node's.
            if mode not in _BUILT_IN_NETWORKS and (colon or mode.lower() in _BUILT_IN_NETWORKS):
                cause = f"Docker takes {what} for the name of a network that a user has made"
                fix = "write bridge, host, none, or the name of a network that the nodes have"
                yield subject.engine_refusal(at, cause, fix, certain=False)
        elif mode not in known and key in _CHECKED_ONLY_BY_RECENT_DOCKER:
            yield subject.ignored_by_older_docker(at, what, fix)
        elif mode not in known:
            yield subject.engine_refusal(at, f"Docker refuses {what}", fix)


def _other_container(subject: Subject, settings: Settings, key: str, name: str) -> Problems:
    at = settings[key].at
    if not name:
        cause = f"{quote(key)} names no container"
        yield subject.engine_refusal(at, cause, 'write "container:NAME"')
    elif name in subject.side.tasks:
        cause = f"{quote(key)} names the task {quote(name)}, whose container has a longer name"
        fix = 'add "-${NOMAD_ALLOC_ID}" to the name'
        yield subject.engine_refusal(at, cause, fix, certain=False)


def hostname(subject: Subject, settings: Settings) -> Problems:
    setting = settings["hostname"]
    if subject.is_filled(setting) and subject.text(settings.get("uts_mode")) == "host":
        cause = 'Docker refuses "hostname" beside uts_mode = "host"'
        yield subject.engine_refusal(setting.at, cause, "remove one of the two")
    elif subject.least_size(setting) > _LONGEST_HOSTNAME:
        cause = f'"hostname" is longer than the {_LONGEST_HOSTNAME} bytes that Linux allows'
        yield subject.engine_refusal(setting.at, cause, "shorten it")


def limits(subject: Subject, settings: Settings) -> Problems:
    period = value_of(settings, "cpu_cfs_period") or 0
    if 0 < period < _SHORTEST_CFS_PERIOD and value_of(settings, "cpu_hard_limit"):
        cause = f'Docker needs a "cpu_cfs_period" of {_SHORTEST_CFS_PERIOD:,} microseconds or more'
        at = settings["cpu_cfs_period"].at
        yield subject.engine_refusal(at, cause, "remove it to use the default")
    if abs(value_of(settings, "oom_score_adj") or 0) > _HIGHEST_OOM_SCORE:
        bounds = f"from {-_HIGHEST_OOM_SCORE} to {_HIGHEST_OOM_SCORE}"
        cause = f'Docker needs an "oom_score_adj" {bounds}'
        yield subject.engine_refusal(
            settings["oom_score_adj"].at, cause, "set it within that range"
        )
    if (value_of(settings, "shm_size") or 0) < 0:
        cause = 'Docker refuses a negative "shm_size"'
        yield subject.engine_refusal(settings["shm_size"].at, cause, "remove it, or write bytes")


def ulimits(subject: Subject, settings: Settings) -> Problems:
    guesses = Guesses()
    for at, name, limit in subject.entries(settings, "ulimit"):
        parts = (limit or "").split(":", 1)
        if name.lower() not in _ULIMITS:
            fix = guesses.allow(name) and did_you_mean(name, _ULIMITS)
            cause = f"Linux has no ulimit {quote(name)}"
            yield subject.runtime_refusal(at, cause, fix or f"write one of {', '.join(_ULIMITS)}")
        elif all(map(formats.is_integer, parts)):
            # The kernel takes them as unsigned, which makes -1 the highest.
            soft, hard = (formats.integer(part) % 2**64 for part in (parts[0], parts[-1]))
            if soft > hard:
                cause = f"the ulimit {quote(name)} has a soft limit above its hard limit"
                yield subject.runtime_refusal(at, cause, 'write "soft:hard", with the lower first')
            elif name.lower() == "nofile" and hard > _MOST_OPEN_FILES:
                cause = f"the ulimit {quote(name)} is unlimited or nearly so, which Linux refuses"
                yield subject.runtime_refusal(at, cause, 'write a number such as "1048576"')


def users(subject: Subject, settings: Settings) -> Problems:
    """Names are looked up in the image, so only numbers can be judged."""
    ids = [(("user",), part) for part in subject.task.user.split(":", 2)[:2] if part]
    for at, text in (*ids, *subject.texts(settings, "group_add")):
        if not text or (formats.is_integer(text) and not 0 <= formats.integer(text) <= _HIGHEST_ID):
            cause = f"no user or group can be {quote(text)}"
            fix = f"write a name, or a number from 0 to {_HIGHEST_ID}"
            yield subject.engine_refusal(at, cause, fix)


def security(subject: Subject, settings: Settings) -> Problems:
    for at, option in subject.texts(settings, "security_opt"):
        name, separator, value = option.partition("=" if "=" in option else ":")
        if not separator:
            continue  # the driver has judged it
        if name not in _SECURITY_OPTIONS:
            fix = f"write one of {', '.join(_SECURITY_OPTIONS)} before the value"
            yield subject.engine_refusal(at, f'Docker has no "security_opt" {quote(name)}', fix)
        elif name in _SECURITY_SWITCHES and not formats.is_bool(value):
            cause = f'{quote(name)} in "security_opt" must be true or false'
            yield subject.engine_refusal(at, cause, f"write {quote(f'{name}=true')}")
        elif name == "seccomp" and re.fullmatch("|builtin|/?(local|secrets)/.*", value):
            cause = f"the client reads the seccomp profile {quote(value)} outside the task's folder"
            fix = 'give the full path of a file on the node, or "unconfined"'
            yield subject.refusal(at, cause, fix, certain=not value)
