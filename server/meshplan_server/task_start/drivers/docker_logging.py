"""What Docker's own logging drivers refuse. No message shows a value, which may hold a password."""

import re
from collections.abc import Callable, Mapping
from typing import TypeAlias

from meshplan_server.base.spelling import Guesses, did_you_mean, suggest
from meshplan_server.base.text import quote
from meshplan_server.schema.paths import Steps
from meshplan_server.task_start.drivers import formats
from meshplan_server.task_start.drivers.subject import Problems, Settings, Subject, mapped

_Given: TypeAlias = Mapping[str, tuple[Steps, str | None]]  # each option's place and value

# An option is here if any release of Docker from 20.10 to 29 takes it.
_OF_EVERY_DRIVER = """cache-compress cache-disabled cache-max-file cache-max-size env env-regex
    labels labels-regex max-buffer-size mode tag"""
_READ_BY_THE_DAEMON = ("cache-disabled", "max-buffer-size", "mode")  # whatever the driver is
_OPTIONS = {
    "json-file": "compress max-file max-size",
    "local": "compress max-file max-size",
    "journald": "",
    "syslog": """syslog-address syslog-facility syslog-format syslog-tls-ca-cert syslog-tls-cert
        syslog-tls-key syslog-tls-skip-verify""",
    "gelf": """gelf-address gelf-compression-level gelf-compression-type gelf-tcp-max-reconnect
        gelf-tcp-reconnect-delay""",
    "fluentd": """fluentd-address fluentd-async fluentd-async-connect
        fluentd-async-reconnect-interval fluentd-buffer-limit fluentd-max-retries
        fluentd-read-timeout fluentd-request-ack fluentd-retry-wait fluentd-sub-second-precision
        fluentd-write-timeout""",
}
_BUILT_IN = (*_OPTIONS, "awslogs", "etwlogs", "gcplogs", "logentries", "none", "splunk")
_FACILITIES = "kern|user|mail|daemon|auth|syslog|lpr|news|uucp|cron|authpriv|ftp|local[0-7]"
_FIELDS_OF_A_TAG = (
    "Command|Config|Container(Args|Created|Entrypoint|Env|ID|ImageID|ImageName|Labels|Name)"
    "|DaemonName|FullID|Hostname|ID|ImageFullID|ImageID|ImageName|LogPath|Name"
)


def _may_be_tag(text: str) -> bool:
    """A tag is a Go template. Only actions that start with a field are judged."""
    fields = re.findall(r"\{\{-? *\.(\w+)", text)
    has_branches = re.search(r"\b(with|range|if|define)\b", text)
    return bool(has_branches) or all(re.fullmatch(_FIELDS_OF_A_TAG, one) for one in fields)


def _matches(pattern: str) -> Callable[[str], object]:
    return lambda text: re.fullmatch(pattern, text, re.DOTALL)


# For each option whose value is checked: the test, and what it asks for in words.
_VALUES: Mapping[str, tuple[Callable[[str], object], str]] = {
    "mode": (_matches("|blocking|non-blocking"), '"blocking" or "non-blocking"'),
    "max-buffer-size": (formats.may_be_size, 'a size such as "4m"'),
    "max-size": (formats.may_be_size, 'a size such as "10m"'),
    "max-file": (formats.is_integer, "a whole number"),
    "compress": (formats.is_bool, "true or false"),
    "cache-disabled": (lambda text: not text or formats.is_bool(text), "true or false"),
    "tag": (_may_be_tag, "only fields that Docker has, such as {{.Name}} and {{.ImageName}}"),
    "gelf-address": (_matches("(?i)(tcp|udp)://.*"), 'an address such as "udp://host:12201"'),
    "gelf-compression-type": (_matches("gzip|none|zlib"), '"gzip", "zlib" or "none"'),
    "syslog-address": (
        _matches(r"(?i)|(tcp|tcp\+tls|udp|unix|unixgram):.*"),
        'an address such as "udp://host:514"',
    ),
    "syslog-facility": (_matches(f"|[+-]?[0-9]+|{_FACILITIES}"), 'a facility such as "local0"'),
    "syslog-format": (
        _matches("|rfc3164|rfc5424|rfc5424micro"),
        '"rfc3164", "rfc5424" or "rfc5424micro"',
    ),
}


def options(subject: Subject, settings: Settings) -> Problems:
    block = mapped(settings, "logging")
    key = "type" if subject.text(block.get("type")) != "" else "driver"
    driver = subject.text(block.get(key))
    given = {name: (at, value) for at, name, value in subject.entries(block, "config")}
    if driver is None or driver == "none":
        return
    if driver and driver not in _BUILT_IN and (meant := _meant_driver(driver)):
        cause = f"Docker has no logging driver {quote(driver)}, unless a plugin has that name"
        yield subject.engine_refusal(block[key].at, cause, f"did you mean {quote(meant)}?", False)
    if driver and driver not in _OPTIONS:
        given = {name: given[name] for name in _READ_BY_THE_DAEMON if name in given}
    yield from _names_and_values(subject, driver, given)
    yield from _together(subject, driver, given)


def _meant_driver(name: str) -> str | None:
    return "json-file" if name == "json" else suggest(name, _BUILT_IN)


def _names_and_values(subject: Subject, driver: str, given: _Given) -> Problems:
    """With no driver named, the daemon's default applies, which is json-file unless it is set."""
    known = f"{_OF_EVERY_DRIVER} {_OPTIONS.get(driver or 'json-file', '')}".split()
    guesses = Guesses()
    for name, (at, value) in given.items():
        if name not in known:
            fix = did_you_mean(name, known) if guesses.allow(name) else ""
            if driver or fix:
                cause = f"the {driver or 'json-file'} logging driver has no option {quote(name)}"
                yield subject.engine_refusal(at, cause, fix or "remove it", bool(driver))
        elif name in _VALUES and value is not None and not _VALUES[name][0](value):
            cause = f"Docker refuses the value of the logging option {quote(name)}"
            yield subject.engine_refusal(at, cause, f"write {_VALUES[name][1]}", bool(driver))


def _together(subject: Subject, driver: str, given: _Given) -> Problems:
    """An option that the task leaves out may be set among the daemon's defaults."""
    values = {name: value or "" for name, (_, value) in given.items() if value is not None}
    files = values.get("max-file", "")
    count = formats.integer(files) if formats.is_integer(files) else None
    # By the option at fault: what is wrong with it, the fix, and whether no default can mend it.
    faults: dict[str, tuple[str, str, bool]] = {}
    has_mode = "mode" in given
    if "max-buffer-size" in given and (not has_mode or values.get("mode") in ("", "blocking")):
        faults["max-buffer-size"] = ("needs another mode", 'set mode = "non-blocking"', has_mode)
    if driver == "json-file":
        if re.fullmatch("[0.]+ ?[A-Za-z]*", values.get("max-size", "")):
            faults["max-size"] = ("must be above zero", "remove it to have no limit", True)
        if count is not None and count < 1:
            faults["max-file"] = ("must be 1 or more", "raise it", True)
        elif formats.is_true(values.get("compress", "")) and (
            count == 1 or not {"max-file", "max-size"} <= given.keys()
        ):
            fix = 'set "max-size", and a "max-file" of 2 or more'
            faults["compress"] = ("needs files that are rotated", fix, count == 1)
    elif driver == "local" and count is not None and count < 2:
        # This driver compresses unless it is told not to.
        is_compressed = formats.is_true(values.get("compress", ""))
        if count < 0 or is_compressed or "compress" not in given:
            faults["max-file"] = ("must be 2 or more", "raise it", count < 0 or is_compressed)
    for name, (what, fix, certain) in faults.items():
        cause = f"the logging option {quote(name)} {what}"
        yield subject.engine_refusal(given[name][0], cause, fix, certain)
    if driver == "gelf" and "gelf-address" not in given:
        cause = 'the gelf logging driver needs a "gelf-address"'
        yield subject.engine_refusal(("config", "logging"), cause, "add it to its config", False)
