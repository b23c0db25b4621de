"""The verdict on one group, for each version that its allocations run."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

from meshplan.options.v1.options_pb2 import READ_NEVER
from meshplan.v1.plan_pb2 import (
    ACTION_CREATE,
    ACTION_IN_PLACE,
    ACTION_NONE,
    ACTION_REPLACE,
    ACTION_STOP,
    ACTION_UNKNOWN,
    FATE_IN_PLACE,
    FATE_REPLACED,
    FATE_UNKNOWN,
    FATE_UNTOUCHED,
    Action,
)
from meshplan_server.diff import Difference
from meshplan_server.plan import quirks
from meshplan_server.plan.cohorts import Cohort, total
from meshplan_server.plan.comparison import Comparison, Judged, sets_the_count
from meshplan_server.plan.fates import Fates, Situation
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.plan.reasons import Reason
from meshplan_server.plan.rollout import DesiredUpdates, Step

_STRONGEST_FIRST = (
    (FATE_UNKNOWN, ACTION_UNKNOWN),
    (FATE_REPLACED, ACTION_REPLACE),
    (FATE_IN_PLACE, ACTION_IN_PLACE),
    (FATE_UNTOUCHED, ACTION_NONE),
)


@dataclass
class GroupUpdate(Comparison):
    """What Nomad does to a group's allocations that run one version of the job."""

    name: str
    side: GroupVersion  # the new one, or else the old
    cohorts: list[Cohort]  # the allocations that run `old`
    action: Action.ValueType  # what is done to them

    # These are of the whole group, whichever versions it runs.
    allocs: Fates
    overall: Action.ValueType
    counts: DesiredUpdates  # over the whole rollout
    steps: list[Step]

    # The version of `old`, if that is not the current job. If that version was not given, the
    # current job stands in for it.
    earlier_version: int | None = None
    earlier: list[GroupUpdate] = field(default_factory=list)  # set only on the current job's update

    @property
    def is_count_unknown(self) -> bool:
        """Whether a version's count rests on a stand-in, so that the numbers here are made up."""
        return any(
            version.at in version.admitted.groups_of_unknown_count
            for version in filter(None, (self.old, self.new))
        )

    @property
    def in_place(self) -> int:
        """How many allocations of `old` are updated in place. `counts` covers every version."""
        return total(cohort for cohort in self.cohorts if cohort.fate == FATE_IN_PLACE)

    @property
    def versions(self) -> list[GroupUpdate]:
        return [self, *self.earlier]

    @property
    def leading(self) -> list[GroupUpdate]:
        """The updates of those versions to which the group owes its overall action."""
        return [one for one in self.versions if one.action == self.overall]

    @property
    def is_unchanged(self) -> bool:
        if self.own or self.action not in (ACTION_NONE, ACTION_IN_PLACE):
            return False
        return all(d.declared.read in (0, READ_NEVER) for d in self.version.differences)

    @property
    def is_unchanged_overall(self) -> bool:
        touched = (one for one in self.earlier if one.action != ACTION_NONE)
        return self.is_unchanged and all(one.is_unchanged for one in touched)

    @cached_property
    def causes(self) -> list[Judged]:
        if self.action == ACTION_NONE:
            return []
        if self.action in (ACTION_CREATE, ACTION_STOP):
            found = [Judged(d, self.action) for d, _ in self.judged if sets_the_count(d)]
        elif self._not_given:
            found = []
        else:
            found = [judged for judged in self.judged if judged.effect == self.action]
        return found or [Judged(self._cause_outside_the_fields(), self.action)]

    @property
    def causes_left_out(self) -> int:
        sizes = [one.size for one, effect in self.left_out if effect == self.action]
        return sum(sizes) if sizes and not self._not_given else 0

    @property
    def _not_given(self) -> int:
        return total(one for one in self.cohorts if one.reason is Reason.VERSION_NOT_GIVEN)

    def _cause_outside_the_fields(self) -> Difference:
        reasons = {cohort.reason for cohort in self.cohorts}
        if self._not_given:
            reason = "allocations-on-older-version"
            note = (
                f"version {self.earlier_version} was not given, and Nomad compares"
                f" {self._not_given} of its allocations with that"
            )
        elif self.action == ACTION_UNKNOWN:
            reason, note = "unrecognized-field", "the job may or may not get a new version"
        elif self.action == ACTION_IN_PLACE:
            reason, note = "new-job-version", "a new version of a job is handed to all its groups"
        elif Reason.NODE_REFUSES in reasons:
            why = next(one.condition.refusal for one in self.cohorts if one.condition.refusal)
            reason, note = "node-refuses", f"a node cannot update it in place: {why}"
        elif Reason.NODE_INELIGIBLE in reasons:
            reason, note = "node-ineligible", "it runs on a node that is not eligible"
        elif Reason.NODE_EXCLUDED in reasons:
            reason, note = "node-excluded", "it runs outside the job's datacenters or node pool"
        else:
            reason, note = "allocations-off-count", "its allocations are not those that it wants"
        cause = quirks.unchanged(self.side.at, reason, note)
        if not self.new:
            cause.old_path, cause.new_path = cause.new_path, None
        return cause


def group_update(
    situation: Situation, current_version: int | None, fates: Fates, steps: list[Step]
) -> GroupUpdate:
    """Builds the update from the current job, which holds those from earlier versions."""
    by_version: dict[int | None, list[Cohort]] = {current_version: []}
    for cohort in fates.cohorts:
        if cohort.condition.is_live or cohort.fate != FATE_UNTOUCHED:
            by_version.setdefault(cohort.condition.version, []).append(cohort)
    counts, current = fates.counts(), situation.compared(current_version)
    assert current
    side = current.new or current.old
    assert side
    staying = _action(fates.cohorts)
    overall = _comes_or_goes(counts) if staying is None else staying

    def update(version: int | None, cohorts: list[Cohort]) -> GroupUpdate:
        is_current = version == current_version
        compared = situation.compared(version) or current
        action = _action(cohorts)
        if action is None:
            action = overall if is_current and staying is None else ACTION_NONE
        return GroupUpdate(
            **vars(replace(compared, judged=_with_the_nodes(compared, cohorts))),
            name=situation.name,
            side=side,
            cohorts=cohorts,
            action=action,
            allocs=fates,
            overall=overall,
            counts=counts,
            steps=steps,
            earlier_version=None if is_current else version,
        )

    first, *earlier = (update(*pair) for pair in by_version.items())
    first.earlier = sorted(earlier, key=lambda one: -(one.earlier_version or 0))
    return first


def _action(cohorts: list[Cohort]) -> Action.ValueType | None:
    """The strongest action among the fates, or None if no allocation stays wanted."""
    fates = {c.fate for c in cohorts if c.condition.is_live or c.fate != FATE_UNTOUCHED}
    return next((action for fate, action in _STRONGEST_FIRST if fate in fates), None)


def _comes_or_goes(counts: DesiredUpdates) -> Action.ValueType:
    if counts.place:
        return ACTION_REPLACE if counts.stop else ACTION_CREATE
    return ACTION_STOP if counts.stop else ACTION_NONE


def _with_the_nodes(compared: Comparison, cohorts: list[Cohort]) -> list[Judged]:
    """Marks an edit that rules out an allocation's node as a cause of replacement."""
    judged, new = compared.judged, compared.new
    if not new or all(cohort.condition.host.qualifies for cohort in cohorts):
        return judged
    fates = Fates(cohorts, wanted=0)
    excluded_by = fates.excluded_by
    judged = [Judged(d, ACTION_REPLACE if d.declared.rule in excluded_by else e) for d, e in judged]
    for refusal in fates.unmet:
        at = refusal.at or new.at
        edits = {id(d) for d, _ in judged if d.new_path and d.new_path[: len(at)] == at}
        judged = [Judged(d, ACTION_REPLACE if id(d) in edits else e) for d, e in judged]
        if not edits:
            note = f"a node that it runs on no longer qualifies: {refusal.text}"
            judged.append(Judged(quirks.unchanged(at, "node-infeasible", note), ACTION_REPLACE))
    return judged
