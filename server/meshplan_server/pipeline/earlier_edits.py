"""Weighs a plan against what its running allocations really hold.

The other stages take an allocation to hold the version that it runs. One that was updated in place
may still hold values of the version from which it started. Then it needs more than this update
shows, or less, if this update undoes an edit that it never took up.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from meshplan.v1 import plan_pb2 as pb
from meshplan_server.cluster import Allocation
from meshplan_server.findings import catalog, stale
from meshplan_server.pipeline.plan import EarlierEdit, PlannedGroup, fate_in_the_end
from meshplan_server.plan import GroupUpdate, JobUpdate
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.stale import Timeline

_LEFT_RUNNING = (pb.ACTION_NONE, pb.ACTION_IN_PLACE)
_ABOUT_UNMET_NEEDS = frozenset(rule.code for rule in catalog.STALE_RULES)


class EarlierEdits:
    def __init__(
        self,
        update: JobUpdate,
        with_entries: Callable[[list[GroupAnalysis]], list[GroupAnalysis]],
        reason_to_suppress: Callable[[pb.Finding], str],
    ) -> None:
        self._update, self._reason_to_suppress = update, reason_to_suppress
        self._timeline = Timeline(update.history, update, with_entries)
        self.edits: list[EarlierEdit] = []
        # By group, how many allocations started from a version that Nomad no longer has.
        self.unknown_starts: dict[str, int] = {}

    def weigh(
        self, groups: list[PlannedGroup], findings: list[pb.Finding]
    ) -> tuple[list[PlannedGroup], list[pb.Finding]]:
        """The groups and the findings about their updates, as they are for what really runs."""
        by_group = defaultdict(list)
        for finding in findings:
            by_group[finding.group].append(finding)
        weighed = [self._weigh(group, by_group[group.update.name]) for group in groups]
        return [group for group, _ in weighed], [one for _, found in weighed for one in found]

    def _weigh(
        self, group: PlannedGroup, findings: list[pb.Finding]
    ) -> tuple[PlannedGroup, list[pb.Finding]]:
        timeline, name, needs = self._timeline, group.update.name, group.needs
        staying = list(self._staying(group.update))
        running = [pair for pair in staying if pair[0].client_status == "running"]
        cohorts = stale.by_start(timeline, running)
        if all(start.allocation == start.runs for start in cohorts):
            return group, findings
        after = stale.find_stale(timeline, name, cohorts, timeline.last)
        if after.not_known:
            self.unknown_starts[name] = len(after.not_known)
        elif len(running) == len(staying):
            # What each allocation lacks is known, and takes the place of what was inferred.
            findings = [one for one in findings if one.code not in _ABOUT_UNMET_NEEDS]
            needs = min(needs, pb.ACTION_IN_PLACE) if group.action in _LEFT_RUNNING else needs
        if needs != pb.ACTION_UNKNOWN:
            needs = max(needs, after.level)
        if after.analysis:
            findings = [
                *findings,
                *self._unsaid(findings, after, stale.find_stale(timeline, name, cohorts)),
            ]
            # A remedy is weighed against this update and its cluster, not against an earlier one.
            today = GroupAnalysis(self._update, group.update, [], [], group.needs)
            stale.give_one_remedy(today, [f for f in findings if not self._reason_to_suppress(f)])
        return replace(group, needs=needs), findings

    def _unsaid(
        self, said: list[pb.Finding], after: stale.StaleGroup, before: stale.StaleGroup
    ) -> Iterator[pb.Finding]:
        """What is stale after this update. What was so before it too is an earlier edit."""
        keys = set(map(stale.key_of, said))
        for key, found in after.found.items():
            if key in keys:
                continue
            if old := before.found.get(key):
                found.finding.details.insert(0, stale.since(old))
                if not self._reason_to_suppress(found.finding):
                    self.edits.append(EarlierEdit(found.finding, old.allocation_ids, old.held))
            yield found.finding

    def _staying(self, group: GroupUpdate) -> Iterator[tuple[Allocation, int]]:
        """The allocations that go on running with the last version, each with its version now."""
        versions: dict[str, int] = {}
        for cohort in group.allocs.cohorts:
            fate, version = fate_in_the_end(cohort), cohort.condition.version
            is_current = fate == pb.FATE_UNTOUCHED and version == self._timeline.last
            if fate == pb.FATE_IN_PLACE or is_current:
                versions |= {member.id: max(version or 0, 0) for member in cohort.members}
        for allocation in self._update.history.allocations.get(group.name, ()):
            if allocation.id in versions and allocation.is_live:
                yield allocation, versions[allocation.id]
