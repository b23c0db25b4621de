"""A job as a server holds it, and the side table that says where each value came from."""

import copy
from collections.abc import Collection
from functools import cached_property
from typing import Any, NamedTuple

from meshplan.v1.job_pb2 import Job
from meshplan.v1.plan_pb2 import (
    ORIGIN_DEFAULT,
    ORIGIN_INHERITED,
    ORIGIN_INJECTED,
    ORIGIN_STORED,
    ORIGIN_WRITTEN,
    Origin,
)
from meshplan_server.base.problems import Problem
from meshplan_server.base.source import Span
from meshplan_server.jobspec import WrittenJob
from meshplan_server.nomad.meta import Meta
from meshplan_server.nomad.target import Target
from meshplan_server.schema.paths import Path, Steps, is_set


class Provenance(NamedTuple):
    origin: Origin.ValueType
    written_at: Path  # the field itself, or the one that gave rise to it


# A block whose fields, where written, are copied here; and what made the server add it.
_Derivation = tuple[Path | None, Path | None]


class AdmittedJob:
    """`job` starts as the written job; the steps of admission complete it."""

    def __init__(self, written: WrittenJob, target: Target, submission: int = 0) -> None:
        self.written, self.target, self.submission = written, target, submission
        self.job: Job = written.job
        self.problems: list[Problem[Path]] = []
        self.random_task_names: set[Path] = set()
        self.stock_proxies: set[Path] = set()  # sidecars that it adds, with no `sidecar_task`
        # Fields that the server fills in only after it has compared the job with the stored one.
        self.completed_late: list[Path] = []
        # The trees of its templates, by text and delimiters, for the later stages that parse them.
        self.templates: dict[tuple[str, str, str], Any] = {}
        self.is_from_an_older_release = False
        self.tries_a_count = False  # a number was chosen for each count that is not known
        self._derivations: dict[Steps, _Derivation] = {}
        self.answers: dict[object, Any] = {}

    @cached_property
    def meta(self) -> Meta:
        return Meta(self.job.meta)

    def copy(self) -> "AdmittedJob":
        """With a job of its own, for changing values but not its shape."""
        twin = copy.copy(self)
        twin.job, twin.answers = Job(), {}
        twin.job.CopyFrom(self.job)
        return twin

    @property
    def groups_of_unknown_count(self) -> Collection[Path]:
        """The groups whose count rests on a stand-in."""
        return self.written.unknowns.groups_of_unknown_count if self.written.unknowns else ()

    def with_unknown_counts_as(self, count: int) -> "AdmittedJob":
        twin = self.copy()
        twin.tries_a_count = True
        for group in self.groups_of_unknown_count:
            group.read(twin.job).count = count
        return twin

    def share_templates(self, other: "AdmittedJob") -> None:
        """With another version for the same target, since most are the same in both."""
        other.templates |= self.templates
        self.templates = other.templates

    def inherited(self, path: Path, source: Path) -> None:
        self._derivations[path] = source, None

    def injected(self, path: Steps, cause: Path, overlay: Path | None = None) -> None:
        self._derivations[path] = overlay, cause

    def provenance(self, path: Path) -> Provenance:
        written = self.written.job
        if is_set(written, path):
            return Provenance(ORIGIN_STORED if self.written.is_stored else ORIGIN_WRITTEN, path)
        for length in range(len(path), 0, -1):
            if derivation := self._derivations.get(path[:length]):
                mirror, cause = derivation
                source = self.provenance(mirror.child(*path[length:])) if mirror else None
                if source and source.origin != ORIGIN_DEFAULT:
                    return Provenance(ORIGIN_INJECTED if cause else ORIGIN_INHERITED, source[1])
                if cause:
                    return Provenance(ORIGIN_INJECTED, cause)
        return Provenance(ORIGIN_DEFAULT, path)

    def span(self, path: Path) -> Span | None:
        return self.written.positions.span(self.provenance(path).written_at)

    def rests_on_a_stand_in(self, path: Path, message: str = "") -> bool:
        """Whether what is said of a field may be so only because a value is not known."""
        if not (unknowns := self.written.unknowns):
            return False
        places = (path, self.provenance(path).written_at)
        if not self.tries_a_count and any(map(unknowns.count_bears_on, places)):
            return True
        return unknowns.excuse(places, message)

    def is_random(self, path: Path) -> bool:
        """Whether the value will be another one at every submission."""
        if self.written.has_volatile_values:
            written_at = self.provenance(path).written_at
            if self.written.positions.is_volatile(written_at):
                return True
        return path in self.random_task_names
