"""Makes the records of a large cluster small, by giving their equal parts one object."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import msgspec

from meshplan_server.cluster.records import Allocation, Node
from meshplan_server.cluster.shapes import Shape

_Part = TypeVar("_Part")


class Sharing:
    """It lasts for one reading, which several threads may make. No shared part may be edited."""

    def __init__(self) -> None:
        self._parts: dict[object, Any] = {}

    def of_allocation(self, one: Allocation) -> Allocation:
        text, part = self._text, self._part
        one.namespace, one.job_id = text(one.namespace), text(one.job_id)
        one.task_group, one.node_id = text(one.task_group), text(one.node_id)
        one.desired_status, one.client_status = text(one.desired_status), text(one.client_status)
        one.deployment_status = part(one.deployment_status)
        one.desired_transition = part(one.desired_transition)
        if held := one.allocated_resources:
            held.tasks, held.task_lifecycles = part(held.tasks), part(held.task_lifecycles)
            if held.shared:
                networks = held.shared.networks or ()
                lists = (held.shared.ports, *(network.dynamic_ports for network in networks))
                for port in (port for ports in lists for port in ports or ()):
                    port.label, port.host_ip = text(port.label), text(port.host_ip)
        return one

    def of_node(self, node: Node) -> Node:
        text = self._text
        if node.attributes:
            node.attributes = {text(key): text(value) for key, value in node.attributes.items()}
        if node.meta:
            node.meta = {text(key): text(value) for key, value in node.meta.items()}
        node.drivers = self._part(node.drivers)
        if node.node_resources:
            node.node_resources.processors = self._part(node.node_resources.processors)
        return node

    def _text(self, text: str) -> str:
        same: str = self._parts.setdefault(text, text)
        return same

    def _part(self, part: _Part) -> _Part:
        if not part:
            return part
        same: _Part = self._parts.setdefault((type(part), msgspec.json.encode(part)), part)
        return same


class ManyAllocations(Shape[list[Allocation]]):
    """A list that is decoded item by item, so that it never takes its full size."""

    def __init__(self) -> None:
        super().__init__(list[Allocation])

    @cached_property
    def decode(self) -> Callable[[bytes | str], list[Allocation]]:
        split, one = Shape(list[msgspec.Raw]).decode, msgspec.json.Decoder(Allocation).decode

        def decode(text: bytes | str) -> list[Allocation]:
            return list(map(Sharing().of_allocation, map(one, split(text))))

        return decode
