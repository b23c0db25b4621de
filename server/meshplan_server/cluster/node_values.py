"""Reads the values that constraints name on a node, and parses numbers as Go does."""

import re
from collections.abc import Callable
from typing import TypeAlias

from msgspec import UNSET, UnsetType

from meshplan_server.cluster.records import Node
from meshplan_server.nomad import formats

# A value is None if the node lacks it, and UNSET if the node's record does not tell.
Value: TypeAlias = str | UnsetType | None

# Every client has these attributes. A record without them is a stub, or has been cut down.
_ON_EVERY_CLIENT = {"nomad.version", "kernel.name", "cpu.arch"}
_FLOAT = re.compile(
    r"[+-]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)|nan", re.I | re.A
)
_OF_THE_NODE: dict[str, Callable[[Node], Value]] = {
    "${node.unique.id}": lambda node: node.id,
    "${node.unique.name}": lambda node: node.name,
    "${node.datacenter}": lambda node: node.datacenter,
    "${node.class}": lambda node: node.node_class,
    "${node.pool}": lambda node: node.node_pool,
}


def attribute(node: Node, name: str) -> Value:
    attributes = node.attributes or {}
    if name in attributes:
        return attributes[name]
    return None if attributes.keys() >= _ON_EVERY_CLIENT else UNSET


def meta(node: Node, name: str) -> Value:
    return UNSET if node.meta is UNSET else (node.meta or {}).get(name)


def has_driver(node: Node, name: str) -> bool | UnsetType:
    if node.drivers is UNSET:
        return UNSET
    if node.drivers and name in node.drivers:
        driver = node.drivers[name]
        states = (driver.detected, driver.healthy) if driver else (False,)
        return False if False in states else UNSET if UNSET in states else True
    flag = attribute(node, f"driver.{name}")
    return UNSET if flag is UNSET else bool(formats.truth(flag or ""))


def getter(side: str) -> Callable[[Node], Value]:
    """A function that gives the value of one side of a constraint on any node."""
    if not side.startswith("${"):
        return lambda _: side
    name = side[len("${attr.") :].removesuffix("}")
    if side.startswith("${attr."):
        return lambda node: attribute(node, name)
    if side.startswith("${meta."):
        return lambda node: meta(node, name)
    return _OF_THE_NODE.get(side, lambda _: None)


def integer(text: str) -> int | None:
    return int(text) if re.fullmatch("[+-]?[0-9]{1,19}", text) else None


def real(text: str) -> float | None:
    return float(text) if _FLOAT.fullmatch(text) else None
