"""Compares the desired job with each version that an allocation runs, once for each version."""

from collections import defaultdict
from dataclasses import dataclass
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
    """A difference, and the action that it forces on a group."""

    difference: Difference
    effect: Action.ValueType


class NewVersion(NamedTuple):
    """Whether the desired job is a new version to an allocation, which is untouched otherwise."""

    certain: bool
    possible: bool
    # The job's own differences, and the reasons for a new version that show in no field.
    differences: list[Difference]


@dataclass
class Comparison:
    """The comparison of one group in one version with the same group in the desired job."""

    old: GroupVersion | None
    new: GroupVersion | None
    own: list[Difference]  # the differences inside the group
    version: NewVersion
    context: Context | None  # None unless both versions have the group
    judged: list[Judged]
    verdict: Action.ValueType  # for a running allocation whose node still qualifies
    left_out: list[tuple[LeftOut, Action.ValueType]]  # the job's differences that `judged` lacks


class JobComparison:
    """The comparison of one version of the whole job with the desired job."""

    def __init__(
        self,
        before: AdmittedJob | None,
        desired: Job | None,
        differences: list[Difference],
        hidden: list[Difference],
        *,
        is_earlier: bool = False,
    ) -> None:
        """`hidden` holds the reasons for a new version that show in no field's value."""
        self.olds = groups_of(before)
        self._by_group: dict[str | None, list[Difference]] = defaultdict(list)
        for difference in differences:
            job = desired if difference.new_path else before.job if before else None
            group = difference.path.group
            self._by_group[group.read(job).name if job and group else None].append(difference)
        recognized = any(difference.field.name != "unrecognized" for difference in differences)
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
        """Compares a group in one version with the desired job. None if that version is missing."""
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
    """The differences between two jobs, apart from whether they are stopped."""
    unsteady = target.rules.unsteady_lists
    return [
        difference
        for difference in (compare_jobs(old, desired) if desired else ())
        if difference.path != ("stop",)
        and not (difference.reason == EMPTY_OR_UNSET and difference.field.full_name in unsteady)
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
