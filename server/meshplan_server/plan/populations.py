"""Finds the allocations of each group. If none are given, it assumes `count` healthy ones."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple, Self

from meshplan.v1.job_pb2 import Job
from meshplan_server.base.problems import bad_input
from meshplan_server.cluster.history import History
from meshplan_server.nomad.job_types import launches_children, runs_on_every_node
from meshplan_server.nomad.target import Target
from meshplan_server.plan.cohorts import Cohort, Condition
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.plan.hosts import Host, Hosts
from meshplan_server.plan.reasons import PAST_THE_LIMIT

_LARGEST_COUNT = 2**31


class Population(NamedTuple):
    """The allocations that a group has, and how many it wants."""

    cohorts: list[Cohort]
    wanted: int  # on each node, if the job runs on every node
    nodes: int = 1  # how many nodes take allocations of such a job
    doubtful_nodes: int = 0  # further nodes whose records leave open whether they do

    def refusing(self, refused: Mapping[str, str] | None) -> Self:
        """Splits off the allocations whose nodes refuse an update in place.

        `refused` gives the reason by allocation ID. In each cohort the first reason stands for
        all, apart from the one that leaves an allocation with no successor.
        """
        if not refused:
            return self
        cohorts = []
        for cohort in self.cohorts:
            for part in (
                cohort.only(lambda one: one.id not in refused),
                cohort.only(lambda one: refused.get(one.id, PAST_THE_LIMIT) != PAST_THE_LIMIT),
                cohort.only(lambda one: refused.get(one.id) == PAST_THE_LIMIT),
            ):
                if part.members:
                    refusal = refused.get(part.members[0].id, "")
                    cohorts.append(
                        part._replace(condition=part.condition._replace(refusal=refusal))
                    )
        return self._replace(cohorts=cohorts)


class Populations:
    def __init__(self, history: History, desired: Job | None, target: Target) -> None:
        current, cluster = history.current.job if history.current else None, history.cluster
        job = desired or current
        assert job
        self._history, self._job, self._per_node = history, job, runs_on_every_node(job)
        self._hosts = Hosts(current, job, cluster, target)
        # A system job knows its allocations by names that start with its own.
        self._renamed = bool(current and current.name != job.name)
        self.was_stopped = bool(current and (current.stop or cluster.job_stopped))
        self.will_stop = not desired or desired.stop
        self.counts_per_node = (
            self._per_node
            and not launches_children(job)
            and not (cluster.node_count or cluster.nodes or self._occupied)
        )

    def of(self, name: str, old: GroupVersion | None, new: GroupVersion | None) -> Population:
        if launches_children(self._job):
            return Population([], 0)
        count = new.group.count if new and not self.will_stop else 0
        side = new or old
        assert side
        # Most jobs run on few of the nodes, and only those few decide their fates.
        own = {allocation.node_id for allocation in self._history.allocations.get(name, ())}
        listed = self._hosts.listed(side, self._history.cluster.nodes if self._per_node else own)
        if self._history.is_given:
            found = self._given(name, count, listed)
        else:
            nodes = self._nodes_unseen(listed) if self._per_node else 1
            found = Population(self._assumed(old, count, nodes) if old else [], count, nodes)
        _check(found.wanted * found.nodes)
        return found

    def _assumed(self, old: GroupVersion, count: int, nodes: int) -> list[Cohort]:
        """The allocations that the group is taken to have when none are given."""
        had = old.group.count * nodes
        healthy = Condition(self._history.version, self._hosts.unlisted)
        if self.was_stopped:
            if self._job.type != "sysbatch":
                return []
            healthy, had = healthy._replace(status="stopped"), max(min(had, count * nodes), 0)
        _check(had)
        keepable = had if not self._per_node else 0 if self._renamed else min(had, count * nodes)
        cohorts = (
            Cohort(healthy, range(keepable)),
            Cohort(healthy._replace(unwanted_name=True), range(keepable, had)),
        )
        return [cohort for cohort in cohorts if cohort.indexes]

    def _given(self, name: str, count: int, listed: Mapping[str, Host]) -> Population:
        # A plan without a cluster needs no msgspec.
        from meshplan_server.plan.conditions import CohortSorter

        sorter = CohortSorter(self._history, name, self._job.type, listed, self._hosts.unlisted)
        if not self._per_node:
            return Population(sorter.cohorts(), count)
        cohorts = sorter.cohorts(0 if self._renamed else count)
        if listed:
            # A node that has left the list has left the cluster, unless something runs on it.
            known = (
                c if c.condition.is_live else c.only(lambda one: one.node_id in listed)
                for c in cohorts
            )
            cohorts = [cohort for cohort in known if cohort.members]
        own = {one.node_id for cohort in cohorts for one in cohort.members}
        # Where the job runs shows which nodes qualify, if their records do not.
        if not (shown := own or self._occupied):
            return Population(cohorts, count, self._nodes_unseen(listed))
        open_nodes = [node_id for node_id, host in listed.items() if host.takes_allocations]
        doubtful = sum(
            listed[node_id].assumed_feasible
            and node_id not in shown
            and not self._hosts.is_newly_in_reach(node_id)
            for node_id in open_nodes
        )
        unlisted = len((own if listed and own else shown) - listed.keys())
        return Population(cohorts, count, len(open_nodes) - doubtful + unlisted, doubtful)

    @cached_property
    def _occupied(self) -> set[str]:
        """The IDs of the nodes on which the job has allocations."""
        return {
            allocation.node_id
            for allocations in self._history.allocations.values()
            for allocation in allocations
            if allocation.is_live
            or (
                not self._history.cluster.nodes
                and (self._job.type == "sysbatch" or allocation.desired_status == "run")
            )
        }

    def _nodes_unseen(self, listed: Mapping[str, Host]) -> int:
        """How many nodes a system job runs on, when no allocation shows that."""
        open_nodes = sum(host.takes_allocations for host in listed.values())
        return self._history.cluster.node_count or (open_nodes if listed else 1)


def _check(count: int) -> None:
    if not 0 <= count < _LARGEST_COUNT:
        cause = f"a group cannot have fewer than 0 or more than {_LARGEST_COUNT:,} allocations"
        raise bad_input("cluster", "limit-exceeded", cause)
