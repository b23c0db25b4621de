"""Collects the problems of one job, and words the kinds of rule that recur."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

from google.protobuf.duration_pb2 import Duration

from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING, Severity
from meshplan_server.admission import AdmittedJob
from meshplan_server.base.problems import Problem
from meshplan_server.base.spelling import suggest
from meshplan_server.base.text import quote
from meshplan_server.schema import durations
from meshplan_server.schema.paths import Path, is_set

MISSING = "missing-field"
INVALID = "invalid-value"
INVALID_NAME = "invalid-name"
DUPLICATE = "duplicate-name"
PORT_COLLISION = "port-collision"
UNKNOWN_PORT = "unknown-port-label"
UNKNOWN_REFERENCE = "unknown-reference"
CONFLICT = "conflicting-fields"
NOT_ALLOWED = "not-allowed-here"
UNSUITABLE_NETWORK = "unsuitable-network"
NEEDS_ENTERPRISE = "needs-enterprise"
LIMIT_EXCEEDED = "limit-exceeded"
IGNORED = "ignored-field"

JOB_TYPES = ("service", "batch", "system", "sysbatch")

_LONGEST_NAME = 80
_MOST_LISTED = 6
# Looking for a near miss is slow, and a job with this many problems has other troubles.
_MOST_SUGGESTIONS = 50


class NameRule(NamedTuple):
    pattern: re.Pattern[str]
    in_words: str


PLAIN_NAME = NameRule(re.compile(r"[A-Za-z0-9_-]{1,128}"), "1 to 128 letters, digits, - and _")


def named(name: str) -> str:
    """A name, label or enumerated word, fit for a message. Never use it for a free value."""
    return quote(name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + "...")


def either(words: Iterable[str]) -> str:
    *others, last = [named(word) for word in words if word]
    return f"{', '.join(others)} or {last}" if others else last


def time_text(nanoseconds: int) -> str:
    return durations.text(durations.message(nanoseconds))


class Report:
    """In each method, `at` is a block and `field` is one of its fields."""

    def __init__(self, admitted: AdmittedJob) -> None:
        self.admitted = admitted
        self.job, self.written, self.target = admitted.job, admitted.written.job, admitted.target
        self.job_type = admitted.job.type
        self.has = admitted.target.has
        self.problems: list[Problem[Path]] = []
        self._suggestions_left = _MOST_SUGGESTIONS

    def error(self, code: str, path: Path, cause: str, fix: str) -> None:
        self.problems.append(Problem(code, path, cause, fix))

    def warn(
        self,
        code: str,
        path: Path,
        cause: str,
        fix: str,
        severity: Severity.ValueType = SEVERITY_WARNING,
    ) -> None:
        self.problems.append(Problem(code, path, cause, fix, severity))

    def is_written(self, path: Path) -> bool:
        """Whether the user wrote it in this very place."""
        return is_set(self.written, path)

    def blame(self, at: Path, *fields: str) -> Path:
        """The first of several fields that the user wrote, since a default is never at fault."""
        for field in fields:
            source = self.admitted.provenance(at.child(field)).written_at
            if source[-1] == field and self.is_written(source):
                return at.child(field)
        return at

    def did_you_mean(self, word: str, choices: Iterable[str]) -> str:
        self._suggestions_left -= 1
        choice = suggest(word, choices) if word and self._suggestions_left >= 0 else None
        return f"did you mean {named(choice)}?" if choice else ""

    def missing(self, at: Path, field: str, owner: str, fix: str = "") -> None:
        self.error(MISSING, at.child(field), f"{owner} has no {field}", fix or f"set {field}")

    def one_of(self, at: Path, field: str, word: str, choices: Sequence[str]) -> bool:
        if word in choices:
            return True
        fix = self.did_you_mean(word, choices) or f"set {field} to {either(choices)}"
        if word:
            self.error(INVALID, at.child(field), f"{field} cannot be {named(word)}", fix)
        else:
            self.error(
                MISSING, at.child(field), f"{field} is needed here, and cannot be empty", fix
            )
        return False

    def name(self, path: Path, kind: str, name: str, rule: NameRule = PLAIN_NAME) -> None:
        if not rule.pattern.fullmatch(name):
            cause = f"{named(name)} cannot be the name of {kind}"
            self.error(INVALID_NAME, path, cause, f"use {rule.in_words}")

    def at_least(self, at: Path, field: str, number: int, least: int) -> None:
        if number < least:
            cause = f"{field} is {number}, and cannot be less than {least}"
            self.error(INVALID, at.child(field), cause, f"write {least} or more")

    def within(self, at: Path, field: str, number: int, least: int, most: int) -> None:
        if not least <= number <= most:
            fix = f"write a number from {least} to {most}"
            self.error(INVALID, at.child(field), f"{field} is {number}, which is out of range", fix)

    def lasts(self, at: Path, field: str, duration: Duration, least: int = 0) -> int:
        """Checks that a duration is `least` nanoseconds or more, and returns it in that unit."""
        total = durations.nanoseconds(duration)
        if total < least:
            bound = {0: "zero or more", 1: "more than zero"}.get(least)
            bound = bound or f"at least {time_text(least)}"
            cause = f"{field} is {time_text(total)}, and must be {bound}"
            # A number without a unit counts nanoseconds, which is seldom what was meant.
            lacks_unit = 0 < total < 10**6
            fix = f'give it a unit, as in "{total}s"' if lacks_unit else f"make it {bound}"
            self.error(INVALID, at.child(field), cause, fix)
        return total

    def unique(
        self, at: Path, field: str, blocks: Sequence[Any], kind: str, key: str = "name"
    ) -> None:
        """Checks that no two blocks of the list `field` have the same `key`."""
        seen = set()
        for index, block in enumerate(blocks):
            name = getattr(block, key)
            if name in seen and name:
                cause = f"there is already {kind} {named(name)}"
                fix = f"remove one of the two, or change its {key}"
                self.error(DUPLICATE, at.child(field, index, key), cause, fix)
            seen.add(name)

    def unknown(
        self,
        path: Path,
        cause: str,
        name: str,
        known: Collection[str],
        fix: str,
        code: str = UNKNOWN_REFERENCE,
    ) -> None:
        """For a name that should be one of `known`. `fix` says how to declare it."""
        if choices := [choice for choice in islice(known, _MOST_LISTED) if choice]:
            fix = f"use {either(choices)}, or {fix}" if len(known) <= _MOST_LISTED else fix
        self.error(code, path, cause, self.did_you_mean(name, known) or fix)

    def not_for_job_type(self, path: Path, what: str, fix: str = "remove it") -> None:
        """Stays silent about a job whose type is itself refused."""
        if self.job_type in JOB_TYPES:
            self.error(NOT_ALLOWED, path, f"a {self.job_type} job cannot have {what}", fix)

    def needs_enterprise(self, path: Path, what: str) -> None:
        if not self.target.enterprise:
            fix = "remove it, or say that the target is Nomad Enterprise"
            self.error(NEEDS_ENTERPRISE, path, f"{what} needs Nomad Enterprise", fix)
