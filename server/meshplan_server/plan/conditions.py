"""Reads the condition of each allocation that a caller gives, and so sorts them into cohorts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from operator import itemgetter
from typing import Any

from msgspec import UNSET

from meshplan.v1.group_pb2 import Group
from meshplan_server.cluster import Allocation, timing
from meshplan_server.cluster.history import History
from meshplan_server.cluster.records import DeploymentStatus, DesiredTransition
from meshplan_server.nomad.versions import Trait
from meshplan_server.plan.cohorts import Cohort, Condition
from meshplan_server.plan.hosts import Host

_NO_MARKS, _NO_PROGRESS = DesiredTransition(), DeploymentStatus()
_PLAIN = {("run", "running", "ready"), ("run", "pending", "ready")}


class ConditionReader:
    """For one group."""

    def __init__(
        self, history: History, name: str, job_type: str, hosts: Mapping[str, Host], unlisted: Host
    ) -> None:
        self._history, self._name, self._type = history, name, job_type
        self._hosts, self._unlisted = hosts, unlisted
        self._all = history.allocations.get(name, [])
        self._groups: dict[int | None, Group | None] = {}

    def cohorts(self, names_wanted: int | None = None) -> list[Cohort]:
        """`names_wanted` is the count on each node, for a job that runs on every node."""
        per_node = names_wanted is not None
        counted = self._latest_on_each_node() if per_node else self._still_counted()
        canaries, has_rivals = self._canaries, bool(self._rivals)
        hosts, unlisted = self._hosts, self._unlisted
        # There may be thousands, and most run plainly. Those are told apart by a few raw values,
        # and the condition of only the first of each kind is read.
        plain: dict[tuple[Any, ...], list[tuple[int, Allocation]]] = {}
        alike: dict[Condition, list[tuple[int, Allocation]]] = defaultdict(list)
        for one in counted:
            index, host = one.index, hosts.get(one.node_id, unlisted)
            unwanted = names_wanted is not None and index >= names_wanted
            marks, progress = one.desired_transition, one.deployment_status or _NO_PROGRESS
            if (
                (one.desired_status, one.client_status, host.status) not in _PLAIN
                or (
                    marks and (marks.migrate or marks.reschedule or marks.migrate_disable_placement)
                )
                or has_rivals
                or one.next_allocation
                or one.alloc_states
                or one.id in canaries
            ):
                known = self._outline(one, host, per_node=per_node, unwanted=unwanted)
                alike[self._in_full(one, known)].append((index, one))
                continue
            health = one.deployment_id, progress.healthy, progress.canary
            kind = one.version, one.client_status, id(host), unwanted, health
            if (pairs := plain.get(kind)) is None:
                known = self._outline(one, host, per_node=per_node, unwanted=unwanted)
                pairs = plain[kind] = alike[known]
            pairs.append((index, one))
        return [_cohort(condition, pairs) for condition, pairs in alike.items()]

    def _outline(self, one: Allocation, host: Host, *, per_node: bool, unwanted: bool) -> Condition:
        deployment, version = self._history.deployment, self._history.version_of(one)
        progress = one.deployment_status or _NO_PROGRESS
        # A stub names no deployment, but one takes in all that it places or updates.
        is_inside = deployment is not None and (
            one.deployment_id == deployment.id
            if one.deployment_id is not UNSET and deployment.id
            else version == deployment.version
        )
        return Condition(
            version,
            host,
            status=one.client_status if one.desired_status == "run" else "stopped",
            healthy=progress.healthy,
            canary=progress.canary if per_node else one.id in self._canaries,
            in_deployment=is_inside,
            unwanted_name=unwanted,
        )

    @cached_property
    def _canaries(self) -> frozenset[str]:
        deployment = self._history.deployment
        state = deployment.groups.get(self._name) if deployment else None
        return state.canaries if state else frozenset()

    def _still_counted(self) -> list[Allocation]:
        """Without those that are stopped or replaced, and batch work of an earlier version."""
        history, is_batch = self._history, self._type == "batch"
        return [
            one
            for one in self._all
            if one.is_live
            or (
                one.desired_status == "run"
                and not one.next_allocation
                and not (is_batch and history.version_of(one) != history.version)
            )
        ]

    def _latest_on_each_node(self) -> list[Allocation]:
        """One that has ended counts if it is the last of its name on its node."""
        live = [one for one in self._all if one.is_live]
        ended = (one for one in self._all if not one.is_live)
        last = {
            (one.node_id, one.name): one for one in sorted(ended, key=lambda one: one.create_index)
        }
        for one in live if last else ():
            last.pop((one.node_id, one.name), None)
        # To a sysbatch job even a stopped one is work done.
        done = self._type == "sysbatch"
        return live + [one for one in last.values() if done or one.desired_status == "run"]

    def _in_full(self, one: Allocation, known: Condition) -> Condition:
        marks = one.desired_transition or _NO_MARKS
        group, now = self._group(known.version, is_needed=_rests_on_policy(known)), self._now
        if not known.is_live:
            failed = known.status == "failed" and group
            retry = timing.retry_of(one, group, now) if group and failed else None
            return known._replace(retry=retry, released=bool(marks.reschedule))
        no_heir = marks.reschedule or marks.migrate_disable_placement
        going_silent = known.status == "running" and known.host.status in ("down", "disconnected")
        expired = known.status == "unknown" and group is not None and self._has_expired(one, group)
        return known._replace(
            migrates=bool(marks.migrate),
            leaves_no_heir=self._type == "batch" and bool(no_heir),
            retry=timing.retry_on_disconnect(one, group, now) if group and going_silent else None,
            expired=expired,
            lost=expired or _is_lost(known, group),
            reconnects=self._reconnects(one),
            gives_way=self._rivals.get(one.id, False),
        )

    @property
    def _now(self) -> int | None:
        return self._history.cluster.now

    def _has_expired(self, one: Allocation, group: Group) -> bool:
        current, patience = self._history.current, timing.lost_after(group)
        overruled = current is not None and current.target.has(Trait.EXPIRY_OVERRULES_REPLACE)
        if not (overruled or timing.is_replaced_when_silent(group)):
            return False
        # A stub does not say since when, but it was no later than its last change.
        since, now = timing.silent_since(one) or one.modify_time, self._now
        return not patience or bool(since and now is not None and since + patience <= now)

    def _reconnects(self, one: Allocation) -> bool:
        if not (host := self._hosts.get(one.node_id)) or host.status in ("down", "disconnected"):
            return False
        if one.alloc_states is not UNSET:
            return one.client_status != "pending" and timing.silent_since(one) is not None
        # Of a stub, the only signs are that it is still silent, or runs beside its replacement.
        heir = self._by_id.get(one.next_allocation)
        return one.client_status == "unknown" or bool(heir and heir.is_live)

    @cached_property
    def _by_id(self) -> dict[str, Allocation]:
        return {one.id: one for one in self._all}

    @cached_property
    def _rivals(self) -> dict[str, bool | None]:
        """Allocations that reconnect and those placed for them, and whether each gives way."""
        rivals: dict[str, bool | None] = {}
        for original in self._all:
            if not (original.next_allocation and original.is_live):
                continue
            if self._reconnects(original) and (heir := self._live_heir(original)):
                group = self._group(self._history.version, is_needed=True)
                choice = group.disconnect.reconcile if group else ""
                keeps = {"keep_original": True, "keep_replacement": False}.get(choice)
                if self._history.version_of(original) != self._history.version:
                    keeps = False
                rivals[original.id] = None if keeps is None else not keeps
                rivals[heir.id] = keeps
        return rivals

    def _live_heir(self, one: Allocation) -> Allocation | None:
        seen = {one.id}
        while (heir := self._by_id.get(one.next_allocation)) and heir.id not in seen:
            if heir.is_live:
                return heir
            one = heir
            seen.add(heir.id)
        return None

    def _group(self, version: int | None, *, is_needed: bool) -> Group | None:
        if is_needed and version not in self._groups:
            admitted = self._history.job(version)
            groups = admitted.job.groups if admitted else ()
            self._groups[version] = next((g for g in groups if g.name == self._name), None)
        return self._groups[version] if is_needed else None


def _is_lost(known: Condition, group: Group | None) -> bool:
    if known.host.status not in ("down", "disconnected"):
        return False
    if known.status == "pending":
        return True
    if known.host.status == "down":
        return not group or timing.is_replaced_when_silent(group)
    return known.status == "running" and not (group and timing.lost_after(group))


def _rests_on_policy(known: Condition) -> bool:
    return known.status in ("failed", "unknown") or known.host.status in ("down", "disconnected")


def _cohort(condition: Condition, pairs: list[tuple[int, Allocation]]) -> Cohort:
    pairs.sort(key=itemgetter(0))
    indexes, members = zip(*pairs, strict=True)
    return Cohort(condition, indexes, members)
