"""What each node is to a group of the desired job."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from meshplan.v1.job_pb2 import Job
from meshplan_server.cluster import Node
from meshplan_server.cluster.node_filter import NodeFilter
from meshplan_server.nomad.target import Target
from meshplan_server.plan.group_version import GroupVersion

if TYPE_CHECKING:
    from meshplan_server.cluster.feasibility import Feasibility, Requirement


class Host(NamedTuple):
    # Nomad's status of the node, but "draining" or "ineligible" for a ready one that is so.
    status: str = "ready"
    excluded_by: frozenset[str] = frozenset()  # the fields of the job that rule it out
    unmet: Requirement | None = None
    assumed_in_reach: bool = False  # it is only assumed that no field of the job rules it out
    assumed_feasible: bool = True  # it is only assumed that it meets every requirement

    @property
    def qualifies(self) -> bool:
        return not self.excluded_by and not self.unmet

    @property
    def takes_allocations(self) -> bool:
        return self.status == "ready" and self.qualifies


class Hosts:
    def __init__(
        self, current: Job | None, desired: Job | None, nodes: dict[str, Node], target: Target
    ) -> None:
        self._nodes = nodes
        self._was, self._now = (
            NodeFilter(job, target) if job else None for job in (current, desired)
        )
        # Any node on which the current job runs, if no more is known of it.
        self.unlisted = Host()
        if self._was and self._now:
            excluded_by = frozenset(self._now.disjoint_from(self._was))
            is_assumed = not excluded_by and not self._now.covers(self._was)
            self.unlisted = Host(excluded_by=excluded_by, assumed_in_reach=is_assumed)
        self._listed: dict[tuple[Requirement, ...], Mapping[str, Host]] = {}

    def listed(self, side: GroupVersion | None) -> Mapping[str, Host]:
        """By the node's ID. Groups that ask the same of a node share the answer."""
        if not self._nodes:
            return {}
        from meshplan_server.cluster.feasibility import Checker, requirements_of

        asked = tuple(requirements_of(side.job, side.group, side.at)) if side else ()
        if asked not in self._listed:
            self._listed[asked] = _Listed(self._nodes, self._now, partial(Checker().check, asked))
        return self._listed[asked]

    def is_newly_in_reach(self, node_id: str) -> bool:
        return not self._was or bool(self._was.excludes(self._nodes[node_id]))


class _Listed(Mapping[str, Host]):
    """A node is judged when it is first asked for, since most jobs run on few of them."""

    def __init__(
        self, nodes: dict[str, Node], reach: NodeFilter | None, check: Callable[[Node], Feasibility]
    ) -> None:
        self._nodes, self._reach, self._check = nodes, reach, check
        self._judged: dict[str, Host] = {}
        self._distinct: dict[Host, Host] = {}  # equal ones are one object, to be told apart quickly

    def __getitem__(self, node_id: str) -> Host:
        if node_id not in self._judged:
            unmet, is_certain = self._check(node := self._nodes[node_id])
            excluded_by = frozenset(self._reach.excludes(node) if self._reach else ())
            host = Host(_status(node), excluded_by, unmet, False, not is_certain)
            self._judged[node_id] = self._distinct.setdefault(host, host)
        return self._judged[node_id]

    def get(self, node_id: str, default: Any = None) -> Any:
        """As Mapping's own, with no call for a node that has been judged."""
        return self._judged.get(node_id) or (self[node_id] if node_id in self._nodes else default)

    def __iter__(self) -> Iterator[str]:
        return iter(self._nodes)

    def __len__(self) -> int:
        return len(self._nodes)


def _status(node: Node) -> str:
    status = node.status if isinstance(node.status, str) else "ready"
    if status in ("down", "disconnected"):
        return status
    if node.is_draining:
        return "draining"
    is_eligible = (node.scheduling_eligibility or "eligible") == "eligible"
    return "ready" if status == "ready" and is_eligible else "ineligible"
