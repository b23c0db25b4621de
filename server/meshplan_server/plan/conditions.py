"""Reads the condition of each allocation that a caller gives, and so sorts them into cohorts."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from operator import itemgetter

from msgspec import UNSET

from meshplan.v1.group_pb2 import Group
from meshplan_server.cluster import timing
from meshplan_server.cluster.history import History
from meshplan_server.cluster.records import Allocation, DeploymentStatus, DesiredTransition
from meshplan_server.nomad.versions import Trait
from meshplan_server.plan.cohorts import Cohort, Condition
from meshplan_server.plan.hosts import Host

_NO_MARKS, _NO_PROGRESS = DesiredTransition(), DeploymentStatus()


class CohortSorter:
    """Sorts the given allocations of one group into cohorts."""

    def __init__(
        self, history: History, name: str, job_type: str, hosts: Mapping[str, Host], unlisted: Host
    ) -> None:
        self._history, self._name, self._type = history, name, job_type
        self._hosts, self._unlisted = hosts, unlisted
        self._all = history.allocations.get(name, [])

    def cohorts(self, names_wanted: int | None = None) -> list[Cohort]:
        """For a job that runs on every node, `names_wanted` is the group's count on each."""
        per_node = names_wanted is not None
        counted = self._latest_on_each_node() if per_node else self._still_counted()
        alike: dict[Condition, list[tuple[int, Allocation]]] = defaultdict(list)
        for allocation in counted:
            index = allocation.index
            unwanted = names_wanted is not None and index >= names_wanted
            condition = self._condition(allocation, per_node=per_node, unwanted=unwanted)
            alike[condition].append((index, allocation))
        return [_cohort(condition, pairs) for condition, pairs in alike.items()]

    def _condition(self, allocation: Allocation, *, per_node: bool, unwanted: bool) -> Condition:
        deployment, version = self._history.deployment, self._history.version_of(allocation)
        progress = allocation.deployment_status or _NO_PROGRESS
        # A stub names no deployment, but a deployment includes every allocation of its version.
        is_inside = deployment is not None and (
            allocation.deployment_id == deployment.id
            if allocation.deployment_id is not UNSET and deployment.id
            else version == deployment.version
        )
        condition = Condition(
            version,
            self._hosts.get(allocation.node_id, self._unlisted),
            status=allocation.client_status if allocation.desired_status == "run" else "stopped",
            healthy=progress.healthy,
            canary=progress.canary if per_node else allocation.id in self._canaries,
            in_deployment=is_inside,
            unwanted_name=unwanted,
        )
        return self._with_troubles(allocation, condition)

    @cached_property
    def _canaries(self) -> frozenset[str]:
        deployment = self._history.deployment
        state = deployment.groups.get(self._name) if deployment else None
        return state.canaries if state else frozenset()

    def _still_counted(self) -> list[Allocation]:
        """The allocations that the scheduler counts in a service or batch group.

        It forgets those that are stopped or replaced, and batch work of an earlier version.
        """
        history, is_batch = self._history, self._type == "batch"
        return [
            allocation
            for allocation in self._all
            if allocation.is_live
            or (
                allocation.desired_status == "run"
                and not allocation.next_allocation
                and not (is_batch and history.version_of(allocation) != history.version)
            )
        ]

    def _latest_on_each_node(self) -> list[Allocation]:
        """The live allocations, and each ended one that is the last of its name on its node."""
        live = [allocation for allocation in self._all if allocation.is_live]
        ended = (allocation for allocation in self._all if not allocation.is_live)
        last = {
            (allocation.node_id, allocation.name): allocation
            for allocation in sorted(ended, key=lambda allocation: allocation.create_index)
        }
        for allocation in live:
            last.pop((allocation.node_id, allocation.name), None)
        # To a sysbatch job, even a stopped allocation is work that has been done.
        if self._type == "sysbatch":
            return [*live, *last.values()]
        return live + [newest for newest in last.values() if newest.desired_status == "run"]

    def _with_troubles(self, allocation: Allocation, condition: Condition) -> Condition:
        """Adds to a condition what failures, marks and disconnected nodes decide."""
        marks = allocation.desired_transition or _NO_MARKS
        needs_policy = condition.status in ("failed", "unknown") or condition.host.is_out_of_touch
        group = self._group(condition.version) if needs_policy else None
        now, retry, expired = self._history.cluster.now, None, False
        if not condition.is_live:
            if group and condition.status == "failed":
                retry = timing.retry_of(allocation, group, now)
            return condition._replace(retry=retry, released=bool(marks.reschedule))
        no_successor = marks.reschedule or marks.migrate_disable_placement
        if group and condition.status == "running" and condition.host.is_out_of_touch:
            retry = timing.retry_on_disconnect(allocation, group, now)
        if group and condition.status == "unknown":
            expired = self._has_expired(allocation, group)
        return condition._replace(
            migrates=bool(marks.migrate),
            gets_no_successor=self._type == "batch" and bool(no_successor),
            retry=retry,
            expired=expired,
            lost=expired or _is_lost(condition, group),
            reconnects=self._reconnects(allocation),
            gives_way=self._gives_way.get(allocation.id, False),
        )

    def _has_expired(self, allocation: Allocation, group: Group) -> bool:
        current, patience = self._history.current, timing.lost_after(group)
        overruled = current is not None and current.target.has(Trait.EXPIRY_OVERRULES_REPLACE)
        if not (overruled or timing.is_replaced_when_silent(group)):
            return False
        # A stub does not say since when, but it was no later than its last change.
        since = timing.silent_since(allocation) or allocation.modify_time
        now = self._history.cluster.now
        return not patience or bool(since and now is not None and since + patience <= now)

    def _reconnects(self, allocation: Allocation) -> bool:
        if not (host := self._hosts.get(allocation.node_id)) or host.is_out_of_touch:
            return False
        if allocation.alloc_states is not UNSET:
            return (
                allocation.client_status != "pending"
                and timing.silent_since(allocation) is not None
            )
        # Of a stub, the only signs are that it is still silent, or runs beside its replacement.
        successor = self._by_id.get(allocation.next_allocation)
        return allocation.client_status == "unknown" or bool(successor and successor.is_live)

    @cached_property
    def _by_id(self) -> dict[str, Allocation]:
        return {allocation.id: allocation for allocation in self._all}

    @cached_property
    def _gives_way(self) -> dict[str, bool | None]:
        """Whether each reconnected allocation, and each one's successor, must stop. By ID."""
        gives_way: dict[str, bool | None] = {}
        for original in self._all:
            if not (original.next_allocation and original.is_live):
                continue
            if self._reconnects(original) and (successor := self._live_successor(original)):
                group = self._group(self._history.version)
                choice = group.disconnect.reconcile if group else ""
                keeps = {"keep_original": True, "keep_replacement": False}.get(choice)
                if self._history.version_of(original) != self._history.version:
                    keeps = False
                gives_way[original.id] = None if keeps is None else not keeps
                gives_way[successor.id] = keeps
        return gives_way

    def _live_successor(self, allocation: Allocation) -> Allocation | None:
        seen = {allocation.id}
        successor = self._by_id.get(allocation.next_allocation)
        while successor and successor.id not in seen:
            if successor.is_live:
                return successor
            seen.add(successor.id)
            successor = self._by_id.get(successor.next_allocation)
        return None

    def _group(self, version: int | None) -> Group | None:
        admitted = self._history.job(version)
        groups = admitted.job.groups if admitted else ()
        return next((group for group in groups if group.name == self._name), None)


def _is_lost(condition: Condition, group: Group | None) -> bool:
    if not condition.host.is_out_of_touch:
        return False
    if condition.status == "pending":
        return True
    if condition.host.status == "down":
        return not group or timing.is_replaced_when_silent(group)
    return condition.status == "running" and not (group and timing.lost_after(group))


def _cohort(condition: Condition, pairs: list[tuple[int, Allocation]]) -> Cohort:
    indexes, members = zip(*sorted(pairs, key=itemgetter(0)), strict=True)
    return Cohort(condition, indexes, members)
