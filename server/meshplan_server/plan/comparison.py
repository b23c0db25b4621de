"""Holds the desired job against each version that an allocation runs, once for each."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from meshplan.v1.job_pb2 import Job
from meshplan.v1.plan_pb2 import (
    ACTION_CREATE,
    ACTION_IN_PLACE,
    ACTION_NONE,
    ACTION_REPLACE,
    ACTION_STOP,
    ACTION_UNKNOWN,
    Action,
)
from meshplan_server.admission import AdmittedJob
from meshplan_server.cluster.history import History
from meshplan_server.diff import Difference, compare_jobs
from meshplan_server.diff.difference import EMPTY_OR_UNSET
from meshplan_server.nomad.target import Target
from meshplan_server.plan import quirks
from meshplan_server.plan.effects import Context, effect_of
from meshplan_server.plan.group_version import GroupVersion, groups_of
from meshplan_server.plan.job_edits import JobEdits, LeftOut
from meshplan_server.schema.paths import ROOT


class Judged(NamedTuple):
    difference: Difference
    effect: Action.ValueType


class NewVersion(NamedTuple):
    """Whether the desired job is another version to an allocation, which alone touches it."""

    certain: bool
    possible: bool
    # The job's own differences, and the reasons for a new version that are no differences.
    differences: list[Difference]


class Comparison(NamedTuple):
    """One group, from one version to the desired one."""

    old: GroupVersion | None
    new: GroupVersion | None
    own: list[Difference]  # those inside the group
    version: NewVersion
    context: Context | None  # where it has both versions
    judged: list[Judged]
    verdict: Action.ValueType  # on a running allocation whose node still qualifies
    left_out: list[tuple[LeftOut, Action.ValueType]]  # the job's differences that `judged` lacks


class JobComparison:
    """The whole job, from one version to the desired one."""

    def __init__(
        self,
        before: AdmittedJob | None,
        desired: Job | None,
        differences: list[Difference],
        hidden: list[Difference],
        *,
        is_earlier: bool = False,
    ) -> None:
        """`hidden` is the reasons for a new version that are no differences."""
        self.olds = groups_of(before)
        self._by_group: dict[str | None, list[Difference]] = defaultdict(list)
        for one in differences:
            job = desired if one.new_path else before.job if before else None
            group = one.path.group
            self._by_group[group.read(job).name if job and group else None].append(one)
        recognized = any(one.field.name != "unrecognized" for one in differences)
        certain = is_earlier or bool(hidden) or recognized
        possible = certain or bool(differences)
        self.version = NewVersion(certain, possible, self._by_group[None] + hidden)
        groups = max(len(self.olds), len(desired.groups) if desired else 0)
        self._edits = JobEdits(self.version.differences, groups)

    def of_group(self, name: str, new: GroupVersion | None, target: Target) -> Comparison:
        old, own, version = self.olds.get(name), self._by_group[name], self.version
        of_the_job, rest = self._edits.for_group(old, new)
        if rest:
            version = version._replace(differences=of_the_job)
        differences = [*of_the_job, *own]
        context = Context(old, new, target, {}) if old and new else None
        if context:
            judged = [Judged(one, effect_of(one, context)) for one in differences]
            if version.certain:
                judged += [Judged(one, ACTION_REPLACE) for one in quirks.replacing(context)]
        else:
            fate = ACTION_CREATE if new else ACTION_STOP
            judged = [Judged(one, fate) for one in differences if sets_the_count(one)]
        left_out = [(one, effect_of(one.like, context)) for one in rest] if context else []
        verdict = _verdict(judged, version)
        return Comparison(old, new, own, version, context, judged, verdict, left_out)


class Comparisons:
    def __init__(
        self, history: History, after: AdmittedJob | None, current: JobComparison, target: Target
    ) -> None:
        self._history, self._target = history, target
        self._desired = after.job if after else None
        self.news = groups_of(after)
        self._jobs: dict[int | None, JobComparison | None] = {history.version: current}
        self._groups: dict[tuple[str, int | None], Comparison | None] = {}

    def of(self, name: str, version: int | None) -> Comparison | None:
        """None if that version cannot be had."""
        if (name, version) not in self._groups:
            job = self._job(version)
            found = None
            if job and (name in job.olds or version == self._history.version):
                found = job.of_group(name, self.news.get(name), self._target)
            self._groups[name, version] = found
        return self._groups[name, version]

    def _job(self, version: int | None) -> JobComparison | None:
        if version not in self._jobs:
            self._jobs[version] = None
            if before := self._history.job(version):
                found = differences_between(before.job, self._desired, self._target)
                self._jobs[version] = JobComparison(
                    before, self._desired, found, [], is_earlier=True
                )
        return self._jobs[version]


def differences_between(old: Job, desired: Job | None, target: Target) -> list[Difference]:
    """Apart from whether the job is stopped."""
    unsteady = target.rules.unsteady_lists
    return [
        one
        for one in (compare_jobs(old, desired) if desired else ())
        if one.path != ("stop",)
        and not (one.reason == EMPTY_OR_UNSET and one.field.full_name in unsteady)
    ]


def sets_the_count(difference: Difference) -> bool:
    path = difference.path
    return path.in_group in ((), ("count",)) if path.group else path in (ROOT, ("stop",))


def _verdict(judged: list[Judged], version: NewVersion) -> Action.ValueType:
    effects = {effect for _, effect in judged}
    if ACTION_REPLACE in effects:
        return ACTION_REPLACE
    if ACTION_UNKNOWN in effects or (version.possible and not version.certain):
        return ACTION_UNKNOWN
    return ACTION_IN_PLACE if version.certain else ACTION_NONE
