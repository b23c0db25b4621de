"""Finds the edits that updates in place have handed to an allocation, and that are not in effect.

Each consumer of the job, such as a task's environment, holds the version at which it was last
refreshed. It lacks whatever an update from that version to the last one would need.
"""

from collections.abc import Callable, Iterator

from meshplan.v1.input_pb2 import Cluster
from meshplan.v1.plan_pb2 import ACTION_IN_PLACE, ACTION_NONE, ACTION_REPLACE
from meshplan.v1.registration_pb2 import REGISTRATION_KIND_CHECK
from meshplan_server.admission import AdmittedJob
from meshplan_server.cluster import ClusterState
from meshplan_server.cluster.history import History
from meshplan_server.cluster.starts import COLLECTED, Start, Submissions
from meshplan_server.plan.analysis import GroupAnalysis, analyse
from meshplan_server.plan.job_update import JobUpdate, reconcile
from meshplan_server.plan.needs import Consumer, Need
from meshplan_server.registrations.entry import Entry

_CATALOGS = (Consumer.REGISTRATION, Consumer.NOMAD_CATALOG)


class Timeline:
    """The versions of one stored job. Each pair is compared at most once."""

    def __init__(
        self,
        history: History,
        update: JobUpdate | None = None,
        settled: Callable[[list[GroupAnalysis]], list[GroupAnalysis]] = list,
    ) -> None:
        """With an `update`, the timeline ends with the desired job instead of the current one.

        `settled` corrects an analysis by what is known of Consul.
        """
        self._settled = settled
        assert history.current
        self.history, self.submissions = history, Submissions(history.current.job, history.cluster)
        self._desired = update.after if update else None
        self._is_submitted = bool(update and update.changes)
        self.last = (history.version or 0) + self._is_submitted
        self._updates: dict[tuple[int, int], dict[str, GroupAnalysis]] = {}

    def _job(self, version: int) -> AdmittedJob | None:
        if self._desired and version == self.last:
            return self._desired
        return None if version == COLLECTED else self.history.job(version)

    def in_place(self, old: int, new: int, group: str) -> GroupAnalysis | None:
        """Analyses a group's update in place from `old` to `new`.

        It gives None if a version is missing, or if that update would replace the allocations.
        """
        if (old, new) not in self._updates:
            self._updates[old, new] = self._analysed(old, new)
        found = self._updates[old, new].get(group)
        return found if found and found.update.action in (ACTION_NONE, ACTION_IN_PLACE) else None

    def knows(self, start: Start, last: int, group: str) -> bool:
        return start.allocation == last or bool(self.in_place(start.allocation, last, group))

    def lacks(self, start: Start, last: int, group: str) -> Iterator[tuple[int, GroupAnalysis]]:
        """What an allocation lacks of `last`, the version that it runs or is about to be handed.

        It yields each version that some consumers hold, and their needs from there to `last`.
        """
        if start.allocation == last:
            return
        consumers = _Consumers(self, start, last, group)
        for held in consumers.versions():
            if not (update := self.in_place(held, last, group)):
                continue
            unmet = (need for need in update.needs if need.level > ACTION_IN_PLACE)
            if needs := [need for need in unmet if consumers.holds(need, update) == held]:
                yield held, update._replace(needs=needs, level=max(need.level for need in needs))

    def _analysed(self, old: int, new: int) -> dict[str, GroupAnalysis]:
        if not (before := self._job(old)) or not (after := self._job(new)):
            return {}
        update = reconcile(before, after, ClusterState(Cluster()))
        # Advice is worded by whether there is a submission to wait for.
        told = update._replace(changes=self._is_submitted and new == self.last)
        return {one.update.name: one._replace(job=told) for one in self._settled(analyse(update))}


class _Consumers:
    """The version at which each consumer in one allocation was last refreshed."""

    def __init__(self, timeline: Timeline, start: Start, last: int, group: str) -> None:
        self._start, self._tasks = start, dict(start.tasks)
        known = [v for v in timeline.submissions.unbroken_to(start.runs) if v >= start.allocation]
        self._first_known = self._previous = min(known, default=start.runs)
        # An edit that is sent to a catalog takes along all that was skipped before it.
        self._sent: dict[object, int] = {}
        at = self._first_known
        for version in known[1:] if last == start.runs else [*known[1:], last]:
            # A version that would have replaced the allocation was never handed to it.
            if step := timeline.in_place(at, version, group):
                sent = (d.after for d in step.deltas if not (d.skipped or d.with_allocation))
                self._sent |= {_sent_as(entry): version for entry in sent if entry}
                self._previous, at = at, version
        self._last = last

    def versions(self) -> list[int]:
        held = {self._start.allocation, self._previous, *self._tasks.values(), *self._sent.values()}
        return sorted(held - {COLLECTED, self._last})

    def holds(self, need: Need, update: GroupAnalysis) -> int | None:
        """The version that the need's consumer holds. None if unknown, or if it does not run."""
        if need.level == ACTION_REPLACE:
            return self._start.allocation
        started = self._started(_task_of(need, update))
        if started is None:
            return None
        if need.consumer is Consumer.DISARMED_WATCHER:
            # Any later update arms it again.
            return self._previous if started <= self._previous else None
        if need.consumer in _CATALOGS and need.delta:
            held = max(started, self._sent.get(_sent_as(need.delta.entry), COLLECTED))
            return held if held >= self._first_known else None
        return started

    def _started(self, task: str) -> int | None:
        """The version on which a task started. For the group, it is that of the oldest task."""
        if self._start.allocation == self._start.runs:
            return self._start.runs
        return self._tasks.get(task) if task else min(self._tasks.values(), default=None)


def _sent_as(entry: Entry) -> object:
    """The key under which the entry is sent. A sidecar is sent as a part of its service."""
    return entry.key if entry.kind == REGISTRATION_KIND_CHECK else (entry.service or entry).key


def _task_of(need: Need, update: GroupAnalysis) -> str:
    """The task whose restart meets the need. It is empty if all tasks must be restarted."""
    old, new = update.update.old, update.update.new
    assert old
    assert new
    if entry := need.entry or (need.delta and need.delta.entry):
        service = entry.service or entry
        if need.consumer is not Consumer.BOOTSTRAP:
            return service.task
        proxies = (n for n, task in new.tasks.items() if task.kind.endswith(f":{service.name}"))
        return next(proxies, "")
    if need.difference and (task := need.difference.path.task):
        return str(task.read((new if need.difference.new_path else old).job).name)
    return need.task
