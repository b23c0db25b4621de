"""What the podman driver refuses. Its version is never known, so each of these is a warning."""

import re

from meshplan_server.base.text import quote
from meshplan_server.task_start.drivers import docker_network, formats
from meshplan_server.task_start.drivers.containers import LONGEST_CFS_PERIOD
from meshplan_server.task_start.drivers.subject import (
    Problems,
    Settings,
    Subject,
    listed,
    mapped,
    value_of,
)

_ARCHIVES = ("docker-archive:", "oci-archive:")
# For a key: the pattern of its values, and the same in words.
_CHOICES = {
    "ipc_mode": (
        "host|none|private|shareable|(container|ns|task):.*",
        "host, none, private, shareable, container:NAME, ns:PATH or task:NAME",
    ),
    "userns": ("(|auto|host|keep-id|nomap|ns)(:.*)?", "auto, host, keep-id, nomap or ns:PATH"),
}
_ITEMS = {
    "extra_hosts": ("[^:]+:.+", '"name:address"'),
    "security_opt": (
        "no-new-privileges([=:].*)?|(apparmor|label|mask|proc-opts|seccomp|unmask)[=:].*"
        "|systempaths[=:]unconfined",
        'an option that Podman has, such as "no-new-privileges" or "label=disable"',
    ),
}


def image(subject: Subject, settings: Settings) -> Problems:
    name = subject.text(settings["image"]) if "image" in settings else None
    if name is None or name.startswith(_ARCHIVES):
        return
    if not formats.is_image(name.removeprefix("docker://")):
        fix = "write [docker://][registry/]name[:tag][@digest], with the name in lower case"
        yield subject.refusal(settings["image"].at, '"image" is not a valid image name', fix)


def ports(subject: Subject, settings: Settings) -> Problems:
    """Unlike the docker driver, this one reads the labels on every kind of network."""
    yield from docker_network.unknown_labels(subject, settings)
    if not mapped(settings, "port_map"):
        return
    if listed(settings, "ports"):
        cause = 'the podman driver refuses "port_map" beside "ports"'
        fix = 'remove it, and set "to" on the ports of the group\'s network'
        yield subject.refusal(settings["port_map"].at, cause, fix)
    elif not subject.task.resources.networks:
        yield docker_network.port_map_without_a_network(subject, settings)


def amounts(subject: Subject, settings: Settings) -> Problems:
    for key in ("memory_reservation", "memory_swap", "shm_size"):
        size = subject.text(settings.get(key))
        if size and not (size[-1] in "bkmg" and formats.is_integer(size[:-1])):
            cause = f"the podman driver cannot read the size {quote(size)} in {quote(key)}"
            fix = 'write a whole number and one of b, k, m and g, as in "512m"'
            yield subject.refusal(settings[key].at, cause, fix)
    timeout = subject.text(settings.get("image_pull_timeout"))
    if timeout and not formats.is_duration(timeout):
        cause = f'"image_pull_timeout" is {quote(timeout)}, which is not a duration'
        yield subject.refusal(
            settings["image_pull_timeout"].at, cause, 'give it a unit, as in "10m"'
        )
    period = value_of(settings, "cpu_cfs_period") or 0
    if value_of(settings, "cpu_hard_limit") and period > LONGEST_CFS_PERIOD:
        cause = f'"cpu_cfs_period" must be at most {LONGEST_CFS_PERIOD:,} microseconds'
        yield subject.refusal(settings["cpu_cfs_period"].at, cause, "remove it to use the default")


def choices(subject: Subject, settings: Settings) -> Problems:
    for key, (pattern, words) in _CHOICES.items():
        if (text := subject.text(settings.get(key))) and not re.fullmatch(pattern, text):
            cause = f"the podman driver has no {quote(key)} {quote(text)}"
            yield subject.refusal(settings[key].at, cause, f"write {words}")
    mode = subject.text(settings.get("ipc_mode"))
    if (
        mode
        and mode not in ("private", "shareable")
        and subject.is_filled(settings.get("shm_size"))
    ):
        cause = '"shm_size" needs an "ipc_mode" of private or shareable'
        yield subject.refusal(settings["shm_size"].at, cause, "remove one of the two")
    logging = mapped(settings, "logging")
    if (driver := subject.text(logging.get("driver"))) and driver not in ("journald", "nomad"):
        cause = f"the podman driver has no logging driver {quote(driver)}"
        yield subject.refusal(logging["driver"].at, cause, 'write "nomad" or "journald"')


def lists(subject: Subject, settings: Settings) -> Problems:
    for key, (pattern, words) in _ITEMS.items():
        for at, item in subject.texts(settings, key):
            if not re.fullmatch(pattern, item):
                cause = f"the podman driver refuses {quote(item)} in {quote(key)}"
                yield subject.refusal(at, cause, f"write {words}")
