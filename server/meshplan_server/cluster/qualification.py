"""The one test of whether a node qualifies for a group. The room on the node plays no part."""

from collections.abc import Iterator

from msgspec import UNSET

from meshplan.v1.common_pb2 import Constraint
from meshplan.v1.group_pb2 import Group
from meshplan.v1.job_pb2 import Job
from meshplan.v1.task_pb2 import Task
from meshplan_server.base.text import first_few, quote
from meshplan_server.cluster import devices, node_values, operators, probing
from meshplan_server.cluster.node_classes import classes_of
from meshplan_server.cluster.node_filter import NodeFilter
from meshplan_server.cluster.records import Node
from meshplan_server.cluster.refusals import Certainty, Refusal, not_given, strongest
from meshplan_server.cluster.state import ClusterState
from meshplan_server.cluster.volumes import VolumeRequest
from meshplan_server.nomad.target import Target
from meshplan_server.schema.paths import ROOT, Path

_DISTINCT = ("distinct_hosts", "distinct_property")
_UNIQUE = ("${node.unique.", "${attr.unique.", "${meta.unique.")
_MOST_DATACENTERS = 3  # that a refusal names
_WOULD_PROBE = (
    "could read a node's meta piece by piece, so it is tested only for a call that sends a Nomad"
    " token"
)


def constraint_text(constraint: Constraint) -> str:
    value = f" {quote(constraint.value)}" if constraint.value else ""
    return f"{quote(constraint.attribute)} {constraint.operator}{value}"


class _ConstraintTest:
    """Tests nodes against one constraint. They have few different values, so answers are kept."""

    def __init__(self, constraint: Constraint, at: Path, cluster: ClusterState) -> None:
        self.constraint, self.at = constraint, at
        trusted = cluster.trusted_tests
        self._may_probe = trusted is not None and probing.as_test(constraint) not in trusted
        self.sides = constraint.attribute, constraint.value
        self._left, self._right = map(node_values.getter, self.sides)
        self._answers: dict[tuple[node_values.Value, node_values.Value], Refusal | None] = {}

    def refusal(self, node: Node) -> Refusal | None:
        sides = left, right = self._left(node), self._right(node)
        if sides not in self._answers:
            answer, rule = None, self.constraint
            if left is UNSET or right is UNSET:
                side = rule.attribute if left is UNSET else rule.value
                answer = not_given("constraint", f"the node's {quote(side)}", self.at)
            elif self._may_probe and probing.tells_of_a_part(rule, left, right):
                text = f"constraint {constraint_text(rule)} {_WOULD_PROBE}"
                answer = Refusal("constraint", text, self.at, Certainty.UNKNOWN)
            elif not operators.holds(rule.operator, left, right):
                answer = Refusal(
                    "constraint", f"constraint {constraint_text(rule)} is not met", self.at
                )
            self._answers[sides] = answer
        return self._answers[sides]


class Qualification:
    """Tests nodes for one group. Each test gives the reason against the node, or None."""

    def __init__(
        self, cluster: ClusterState, job: Job, at: Path, target: Target, waived: Path | None = None
    ) -> None:
        """`at` is the group's path, and `waived` that of a constraint to pass over."""
        group: Group = at.read(job)
        self._cluster, self._job, self._group, self._at = cluster, job, group, at
        self._node_classes = classes_of(cluster.nodes)
        self._filter = NodeFilter(job, target)
        datacenters = first_few(list(map(quote, job.datacenters)), _MOST_DATACENTERS)
        self._outside_the_datacenters = Refusal(
            "datacenter", f"not in the job's datacenters: {datacenters}", ROOT.child("datacenters")
        )
        tasks = [(task, at.child("tasks", index)) for index, task in enumerate(group.tasks)]
        owners: list[tuple[Job | Group | Task, Path]] = [(job, ROOT), (group, at), *tasks]
        constraints = [
            (constraint, here)
            for owner, owner_at in owners
            for index, constraint in enumerate(owner.constraints)
            if (here := owner_at.child("constraints", index)) != waived
        ]
        self.distinct = [pair for pair in constraints if pair[0].operator in _DISTINCT]
        self._constraints = [
            _ConstraintTest(*one, cluster) for one in constraints if one not in self.distinct
        ]
        self._is_judged_by_class = not any(
            side.startswith(_UNIQUE)
            for rule, here in constraints
            for side in (rule.attribute, rule.value)
            if here.group
        )
        read = [side for one in self._constraints for side in one.sides]
        read += [port.host_network for network in group.networks for port in network.ports]
        self._tells_nodes_apart = any(side.startswith(_UNIQUE) for side in read)
        self._drivers = {task.driver: here.child("driver") for task, here in reversed(tasks)}
        self._devices = [
            (request, here.child("resources", "devices", index))
            for task, here in tasks
            for index, request in enumerate(task.resources.devices)
        ]
        self.volumes = [
            VolumeRequest(cluster, job, group.volumes[name], at.child("volumes", name))
            for name in sorted(group.volumes)
        ]
        self._by_location: dict[tuple[str, object], Refusal | None] = {}
        self._by_node: dict[str, tuple[Refusal | None, Refusal | None]] = {}
        self._by_class: dict[str, Refusal | None] = {}

    @property
    def key(self) -> object:
        """A value that two groups share only if `for_new` rules out the same nodes for both."""
        networks = (
            (one.mode, *sorted({port.host_network for port in one.ports}))
            for one in self._group.networks[:1]
        )
        return (
            tuple(self._job.datacenters),
            self._job.node_pool,
            frozenset((*test.sides, test.constraint.operator) for test in self._constraints),
            frozenset(self._drivers),
            tuple(request.SerializeToString() for request, _ in self._devices),
            tuple(networks),
            (self._job.id, self._is_judged_by_class) if self._node_classes.mixed else None,
        )

    def for_new(self, node: Node) -> Refusal | None:
        """Tests a node for a new allocation. Volumes are tested apart, by `of_volumes`."""
        return strongest(self._of_location(node), readiness(node), self._of_features(node))

    def for_update(self, node: Node) -> Refusal | None:
        """Tests a node for an update in place, which a node that takes no new work may allow."""
        return strongest(self._of_location(node), self._of_features(node))

    def of_node_alone(self, node: Node) -> Refusal | None:
        """Tests what the node itself must offer: attributes, equipment and host volumes.

        This leaves out where the node is, what other nodes of its class are like, and the volumes
        that depend on which allocation asks.
        """
        volumes = (
            request.refusal(node, 0, 0)
            for request in self.volumes
            if request.volume.type == "host" and not request.volume.per_alloc
        )
        return strongest(*self._own_refusals(node), *volumes)

    def is_left_to_its_class(self, node: Node) -> bool:
        """Whether Nomad's answer for the node rests on which node of its class it tries first."""
        return bool(doubt := self._of_class(node)) and self.for_update(node) == doubt

    def of_volumes(self, node: Node, index: int, adding: int = 0) -> Refusal | None:
        """Tests a node for the volumes of the allocation that has this index in its name."""
        return strongest(*(one.refusal(node, index, adding) for one in self.volumes))

    def _of_location(self, node: Node) -> Refusal | None:
        key = node.datacenter, node.node_pool
        if key not in self._by_location:
            self._by_location[key] = self._test_location(node)
        return self._by_location[key]

    def _test_location(self, node: Node) -> Refusal | None:
        fields = self._filter.excludes(node)
        if "datacenters" in fields:
            return self._outside_the_datacenters
        if node.node_pool is UNSET and self._job.node_pool not in ("", "default", "all"):
            return not_given("pool", "the node's pool")
        text = f"not in node pool {quote(self._job.node_pool or 'default')}"
        return Refusal("pool", text, ROOT.child("node_pool")) if fields else None

    def _of_features(self, node: Node) -> Refusal | None:
        of_constraints, of_equipment = self._own_refusals(node)
        if of_constraints and of_constraints.is_certain:
            return of_constraints
        return strongest(self._of_class(node) or of_equipment, of_constraints)

    def _own_refusals(self, node: Node) -> tuple[Refusal | None, Refusal | None]:
        """What the constraints have against the node, and what its equipment lacks."""
        if not self._tells_nodes_apart:
            node = self._node_classes.representative(node)
        if node.id not in self._by_node:
            of_constraints = strongest(*(test.refusal(node) for test in self._constraints))
            is_settled = of_constraints and of_constraints.is_certain
            of_equipment = None if is_settled else self._of_equipment(node)
            self._by_node[node.id] = of_constraints, of_equipment
        return self._by_node[node.id]

    def _of_class(self, node: Node) -> Refusal | None:
        """Tells if Nomad may judge the node by another of its computed class, which differs."""
        kinds = self._node_classes.mixed.get(node.computed_class)
        if not kinds or not self._is_judged_by_class:
            return None
        if node.computed_class not in self._by_class:
            own = self._cluster.load.on_node
            tried = [
                kind
                for kind in kinds
                if not readiness(kind)
                or any(one.job_id == self._job.id for one in own.get(kind.id, ()))
            ]
            answers = [self._of_equipment(kind) for kind in tried]
            refusal = strongest(*answers)
            if refusal and refusal.is_certain and None in answers:
                text = (
                    "Nomad lets one node answer for all of its computed class, and on some of"
                    f" them {refusal.text}"
                )
                refusal = refusal._replace(text=text, certainty=Certainty.CHANCE)
            else:
                refusal = None
            self._by_class[node.computed_class] = refusal
        return self._by_class[node.computed_class]

    def _of_equipment(self, node: Node) -> Refusal | None:
        return strongest(*self._of_drivers(node), *self._of_devices(node), self.of_network(node))

    def _of_drivers(self, node: Node) -> Iterator[Refusal]:
        for name, at in self._drivers.items():
            works = node_values.has_driver(node, name)
            if works is UNSET:
                yield not_given("driver", f"the state of driver {quote(name)}", at)
            elif not works:
                yield Refusal("driver", f"driver {quote(name)} is missing or unhealthy", at)

    def _of_devices(self, node: Node) -> Iterator[Refusal]:
        for request, at in self._devices:
            found = node.node_resources.devices if node.node_resources else UNSET
            if found is UNSET:
                yield not_given("devices", "the node's devices", at)
            elif (
                sum(len(devices.healthy_instances(d, request)) for d in found or ()) < request.count
            ):
                text = f"too few healthy devices match {quote(request.name)}"
                yield Refusal("devices", text, at)

    def of_network(self, node: Node) -> Refusal | None:
        if not self._group.networks or (network := self._group.networks[0]).mode == "none":
            return None
        at, mode = self._at.child("networks", 0), network.mode or "host"
        resources = node.node_resources
        if not resources or resources.networks is UNSET:
            return not_given("network", "the node's networks", at)
        if all((one.mode or "host") != mode for one in resources.networks or ()):
            return Refusal("network", f"network mode {quote(mode)} is missing", at.child("mode"))
        for index, port in enumerate(network.ports):
            alias = node_values.getter(port.host_network or "default")(node)
            if alias is UNSET or resources.node_networks is UNSET:
                return not_given("network", "the node's host networks", at)
            networks = resources.node_networks or ()
            if all(one.alias != alias for each in networks for one in each.addresses or ()):
                text = f"host network {quote(port.host_network)} is missing"
                return Refusal("network", text, at.child("ports", index))
        return None


def readiness(node: Node) -> Refusal | None:
    """Why the node takes no new allocations of any job, or None if it does."""
    if (availability := node.availability) != "ready":
        if node.status not in ("ready", UNSET):
            return Refusal("status", "not ready")
        return Refusal("status", "draining" if availability == "draining" else "not eligible")
    if node.status is UNSET or node.scheduling_eligibility is UNSET:
        return not_given("status", "the node's status")
    return None
