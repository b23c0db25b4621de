"""Sorts the nodes into classes, so that a group is judged once for all the nodes that are alike."""

from collections import defaultdict
from functools import cached_property

import msgspec
from msgspec import UnsetType

from meshplan_server.base.remembered import remembered
from meshplan_server.cluster.inventory import Nodes
from meshplan_server.cluster.records import Address, Node, NodeNetwork, NodeResources

_Texts = dict[str, str] | UnsetType | None


class NodeClasses:
    def __init__(self, nodes: dict[str, Node]) -> None:
        self._nodes = nodes
        self._by_node: dict[str, Node] = {}
        self._by_content: dict[bytes, Node] = {}

    def representative(self, node: Node) -> Node:
        """The record that stands for every node that differs from this one only in unique values.

        It has the ID of the first such node. Whatever it leaves out is unknown, and so never wrong.
        """
        if not (found := self._by_node.get(node.id)):
            found = _without_unique_values(node)
            content, found.id = msgspec.msgpack.encode(found), node.id
            found = self._by_node[node.id] = self._by_content.setdefault(content, found)
        return found

    @cached_property
    def mixed(self) -> dict[str, list[Node]]:
        """One node of each kind, for each computed class whose nodes are not really alike.

        Nomad's computed class is a hash that leaves out some things that decide a placement. Yet
        within one pass, Nomad lets the first node that it tries answer for the whole class.
        """
        kinds: dict[str, dict[object, Node]] = defaultdict(dict)
        for node in self._nodes.values():
            if node.computed_class and node.status == "ready":
                kinds[node.computed_class].setdefault(_outside_the_hash(node), node)
        return {name: list(found.values()) for name, found in kinds.items() if len(found) > 1}


@remembered
def classes_of(nodes: Nodes) -> NodeClasses:
    return NodeClasses(dict(nodes))  # a copy, so that the two do not keep each other alive


def _outside_the_hash(node: Node) -> object:
    resources = node.node_resources or NodeResources()
    drivers = (node.drivers or {}).items()
    networks = resources.node_networks or ()
    return (
        node.scheduling_eligibility,
        frozenset((name, state and state.detected and state.healthy) for name, state in drivers),
        frozenset(network.mode for network in resources.networks or ()),
        frozenset(address.alias for network in networks for address in network.addresses or ()),
        tuple(sum(i.healthy for i in device.instances or ()) for device in resources.devices or ()),
    )


def _without_unique_values(node: Node) -> Node:
    return Node(
        id="",
        datacenter=node.datacenter,
        node_pool=node.node_pool,
        node_class=node.node_class,
        computed_class=node.computed_class,
        attributes=without_unique_keys(node.attributes),
        meta=without_unique_keys(node.meta),
        drivers=node.drivers,
        node_resources=node.node_resources and _without_addresses(node.node_resources),
    )


def without_unique_keys(texts: _Texts) -> _Texts:
    if not isinstance(texts, dict):
        return texts
    return {key: text for key, text in texts.items() if not key.startswith("unique.")}


def _without_addresses(resources: NodeResources) -> NodeResources:
    networks, named = resources.networks, resources.node_networks
    if isinstance(named, list):
        addresses = [Address(alias=one.alias) for each in named for one in each.addresses or ()]
        named = [NodeNetwork(addresses=addresses)]
    return NodeResources(networks=networks, node_networks=named, devices=resources.devices)
