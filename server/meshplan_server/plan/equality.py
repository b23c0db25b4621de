"""The `Equal` methods that `tasksUpdated` calls, where they differ from plain equality."""

from collections.abc import Hashable, Sequence
from typing import Any

from meshplan.v1.network_pb2 import Network
from meshplan.v1.resources_pb2 import Device, Resources
from meshplan_server.nomad.ports import is_reserved


def same_set(old: Sequence[Hashable], new: Sequence[Hashable]) -> bool:
    """Compares lists as Nomad's `SliceSetEq` does, to which (a, b) equals a later (a, a)."""
    return len(old) == len(new) and set(new) <= set(old)


def terms(rules: Any) -> list[Hashable]:
    """The comparable values of constraints or affinities."""
    return [(one.attribute, one.operator, one.value, getattr(one, "weight", 0)) for one in rules]


def same_devices(old: Resources, new: Resources) -> bool:
    """Compares each old device request with the last new one of its name, as Nomad does."""
    last = {device.name: device for device in new.devices}
    return len(old.devices) == len(new.devices) and all(
        device.name in last and _same_device(device, last[device.name]) for device in old.devices
    )


def _same_device(old: Device, new: Device) -> bool:
    return (
        old.count == new.count
        and same_set(terms(old.constraints), terms(new.constraints))
        and same_set(terms(old.affinities), terms(new.affinities))
    )


def same_requested_networks(old: Resources, new: Resources) -> bool:
    """Compares the networks of a `sidecar_task`, without DNS, CNI arguments and host networks."""
    return same_set([_outline(n) for n in old.networks], [_outline(n) for n in new.networks])


def _outline(network: Network) -> Hashable:
    ports = sorted(network.ports, key=is_reserved)
    return (
        *(network.mode, network.cidr, network.ip, network.hostname, network.mbits),
        *((is_reserved(port), port.label, port.static, port.to) for port in ports),
    )
