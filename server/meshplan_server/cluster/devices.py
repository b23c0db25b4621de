"""Finds which of a node's devices match a task's `device` block."""

from typing import NamedTuple

from meshplan.v1.common_pb2 import Constraint
from meshplan.v1.resources_pb2 import Device as Request
from meshplan_server.cluster import node_values, operators
from meshplan_server.cluster.records import Device
from meshplan_server.nomad import formats

_EQUAL, _UNEQUAL = ("=", "==", "is"), ("!=", "not")
_SIZES = {
    "kB": 1000,
    **{f"{prefix}B": 1000**power for power, prefix in enumerate("KMGTPE", 1)},
    **{f"{prefix}iB": 1024**power for power, prefix in enumerate("KMGTPE", 1)},
}
# What each unit measures, and how many of the smallest it is.
_UNITS = {
    **{unit: ("bytes", size) for unit, size in _SIZES.items()},
    **{f"{unit}/s": ("rate", size) for unit, size in _SIZES.items()},
    **{f"{prefix}Hz": ("hertz", 1000**power) for power, prefix in enumerate("MG")},
    **{f"{p}W": ("watts", 1000**power) for power, p in enumerate(("m", "", "k", "M", "G"))},
}


class _Quantity(NamedTuple):
    """One side of a device constraint. Only quantities of the same kind can be compared."""

    kind: str
    value: str | float


def healthy_instances(device: Device, request: Request) -> list[str]:
    """The IDs of the device's healthy instances, if it is of the kind that is asked for."""
    parts = request.name.split("/", 2)
    own = [device.type] if len(parts) == 1 else [device.vendor, device.type, device.name]
    if any(asked not in ("", has) for asked, has in zip(parts, own, strict=False)):
        return []
    if not all(_meets(device, constraint) for constraint in request.constraints):
        return []
    # A request may name the very instances that it wants.
    named = [
        {
            one.strip()
            for one in (rule.value if ids == rule.attribute else rule.attribute).split(",")
        }
        for rule in request.constraints
        if (ids := "${device.ids}") in (rule.attribute, rule.value)
        and rule.operator.startswith("set_contains")
    ]
    healthy = (one.id for one in device.instances or () if one.healthy)
    return [one for one in healthy if all(one in names for names in named)]


def _meets(device: Device, constraint: Constraint) -> bool:
    operator = constraint.operator
    left, right = _side(device, constraint.attribute), _side(device, constraint.value)
    if operator in ("is_set", "is_not_set"):
        return (left is not None) == (operator == "is_set")
    if not left or not right:
        return operator in _UNEQUAL and left != right
    if operator in (*_EQUAL, *_UNEQUAL):
        return left.kind == right.kind and (left == right) == (operator in _EQUAL)
    if operator in operators.ORDERS:
        return left.kind == right.kind and operators.ORDERS[operator](left.value, right.value)
    is_numbered = operator in ("version", "semver") and left.kind == "number"
    if right.kind != "text" or not (left.kind == "text" or is_numbered):
        return False
    return operators.holds(operator, str(left.value), str(right.value))


def _side(device: Device, text: str) -> _Quantity | None:
    if not text.startswith("${"):
        return _literal(text)
    own = {
        "${device.model}": device.name,
        "${device.vendor}": device.vendor,
        "${device.type}": device.type,
        "${device.ids}": ",".join(one.id for one in device.instances or ()),
    }
    if text in own:
        return _Quantity("text", own[text])
    found = (device.attributes or {}).get(text.removeprefix("${device.attr.").removesuffix("}"))
    if not found:
        return None
    if (number := found.real if found.whole is None else found.whole) is not None:
        return _measured(number, found.unit)
    if found.truth is not None:
        return _Quantity("bool", found.truth)
    return _Quantity("text", found.string or "")


def _literal(text: str) -> _Quantity:
    unit = max((one for one in _UNITS if text.endswith(one)), key=len, default="")
    digits = text.removesuffix(unit).strip() if unit else text
    for read in (node_values.integer, node_values.real):
        if (number := read(digits)) is not None:
            return _measured(number, unit)
    truth = formats.truth(text)
    return _Quantity("text", text) if truth is None else _Quantity("bool", truth)


def _measured(number: float, unit: str) -> _Quantity:
    kind, size = _UNITS.get(unit, ("number", 1))
    return _Quantity(kind, number * size)
