"""Finds the node that an operator means by a name, or by the start of an ID."""

from meshplan_server.base.problems import bad_input
from meshplan_server.base.spelling import did_you_mean
from meshplan_server.base.text import first_few, quote
from meshplan_server.cluster.inventory import Nodes
from meshplan_server.cluster.records import Node


def node_named(nodes: Nodes, name: str, request_field: str) -> Node:
    """Raises InvalidInputError unless exactly one node is meant. A name wins over an ID.

    A machine that has joined again is listed twice, and the entry that is down is then passed over.
    """
    found = [node for node in nodes.values() if node.name == name] or [
        node for node in nodes.values() if name and node.id.startswith(name.lower())
    ]
    if len(up := [node for node in found if node.availability != "down"]) == 1:
        return up[0]
    if len(found) == 1:
        return found[0]
    if not found:
        cause = f"no node is named {quote(name)}, and no node's ID starts with that"
        names = (node.name for node in nodes.values() if node.name)
        raise bad_input(request_field, "no-such-node", cause, did_you_mean(name, names))
    listed = first_few([f"{node.id} ({node.label})" for node in found], 5)
    cause = f"{quote(name)} fits {len(found)} nodes: {listed}"
    raise bad_input(request_field, "ambiguous-node", cause, "give more of the ID")
