"""The docker driver's checks of the image and of the container's process and limits."""

import re

from meshplan_server.base.text import WHITE_SPACE, quote
from meshplan_server.nomad.versions import Trait
from meshplan_server.task_start.drivers import formats
from meshplan_server.task_start.drivers.containers import LONGEST_CFS_PERIOD
from meshplan_server.task_start.drivers.subject import (
    Problems,
    Settings,
    Subject,
    listed,
    value_of,
)

_ONE_WORD_FROM_THE_NODE = re.compile(
    r"(?<!\$)\$\{(?:NOMAD_(?:DC|ALLOC_INDEX|ALLOC_ID)|node\.datacenter|attr\.cpu\.arch)\}"
)


def image(subject: Subject, settings: Settings) -> Problems:
    if "image" not in settings or (written := settings["image"].value) is None:
        return
    # A digit fits any part of a name, so with it in their place only the rest can be at fault.
    if (name := subject.filled(_ONE_WORD_FROM_THE_NODE.sub("1", written))) is None:
        return
    at, as_shown = settings["image"].at, subject.filled(written) or written
    if not name:
        yield subject.refusal(at, '"image" is empty', "name the image to run")
    elif not formats.is_image(name.removeprefix("https://")):
        # An @ before a slash may follow a password.
        shown = "" if "/" in name.partition("@")[2] else f" {quote(as_shown)}"
        cause = f"the image{shown} is not a valid image name"
        fix = (
            "write [registry/]name[:tag][@digest], with the name in lower case, and only letters, "
            "digits, dots, dashes and underscores in the tag"
        )
        if subject.has(Trait.DOCKER_PARSES_IMAGE):
            yield subject.refusal(at, cause, fix)
        else:  # older releases take the name apart more loosely, and leave the rest to Docker
            yield subject.engine_refusal(at, cause, fix, certain=False)


def pull_timeout(subject: Subject, settings: Settings) -> Problems:
    timeout = subject.text(settings.get("image_pull_timeout"))
    if not timeout or formats.is_duration(timeout) or subject.text(settings.get("load")) != "":
        return
    # The timeout is read only for a pull, and a node that has the image may need none.
    name = (subject.text(settings.get("image")) or "").removeprefix("https://")
    pulls = bool(value_of(settings, "force_pull")) or formats.is_latest(name)
    cause = f'"image_pull_timeout" is {quote(timeout)}, which is not a duration'
    cause += "" if pulls else ", so it fails on any node that must pull the image"
    at = settings["image_pull_timeout"].at
    yield subject.refusal(at, cause, 'give it a unit, as in "10m"', certain=pulls)


def command(subject: Subject, settings: Settings) -> Problems:
    text = subject.text(settings.get("command"))
    if text and text != text.strip(WHITE_SPACE):
        cause = '"command" starts or ends with white space, which the docker driver refuses'
        fix = 'give the program alone in "command", and its arguments in "args"'
        yield subject.refusal(settings["command"].at, cause, fix)


def limits(subject: Subject, settings: Settings) -> Problems:
    period = value_of(settings, "cpu_cfs_period") or 0
    if value_of(settings, "cpu_hard_limit") and not 0 <= period <= LONGEST_CFS_PERIOD:
        cause = f'"cpu_cfs_period" must be from 0 to {LONGEST_CFS_PERIOD:,} microseconds'
        yield subject.refusal(settings["cpu_cfs_period"].at, cause, "remove it to use the default")
    hard_limit, resources = value_of(settings, "memory_hard_limit") or 0, subject.task.resources
    if 0 < hard_limit < resources.memory and not resources.memory_max:
        cause = f'"memory_hard_limit" is below the {resources.memory} MB in its resources'
        at, fix = settings["memory_hard_limit"].at, f"raise it to {resources.memory} or more"
        if subject.has(Trait.DOCKER_COMPARES_MEMORY_LIMITS):
            yield subject.refusal(at, cause, fix)
        elif not subject.is_for_windows:
            yield subject.engine_refusal(at, cause, fix)


def work_dir(subject: Subject, settings: Settings) -> Problems:
    path = subject.text(settings.get("work_dir"))
    if path and not formats.may_be_absolute(path):
        cause = f'Docker needs an absolute "work_dir", and {quote(path)} is not'
        fix = "give the full path in the container; ${NOMAD_TASK_DIR} is that of the task's local/"
        yield subject.engine_refusal(settings["work_dir"].at, cause, fix, path[0] != formats.HOME)


def security(subject: Subject, settings: Settings) -> Problems:
    for setting in listed(settings, "security_opt"):
        option = subject.text(setting)
        if option not in (None, "no-new-privileges") and not {"=", ":"} & set(option or ""):
            cause = f'{quote(option or "")} in "security_opt" has no value'
            yield subject.refusal(setting.at, cause, 'write "name=value" or "no-new-privileges"')
    mode = subject.text(settings.get("isolation"))
    if mode and mode not in ("hyperv", "process") and subject.has(Trait.DOCKER_CHECKS_ISOLATION):
        cause = f'"isolation" is {quote(mode)}, which the docker driver does not know'
        fix = 'write "hyperv" or "process" for Windows nodes, and remove it for any other'
        yield subject.refusal(settings["isolation"].at, cause, fix)
