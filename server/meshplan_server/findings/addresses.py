"""Rules about the addresses and ports of services, checks, sidecars and gateways."""

from collections.abc import Callable, Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_INFO, SEVERITY_WARNING
from meshplan_server.base.text import quote
from meshplan_server.findings.rules import At, Concern, Fix, rule
from meshplan_server.registrations import gateway_faults
from meshplan_server.registrations.client_faults import (
    client_faults,
    name_fault,
    node_variables_in_name,
    nomad_check_faults,
)
from meshplan_server.registrations.declared import Declared, Fault
from meshplan_server.task_start.dead_ends import dead_ends, is_cut_by_the_change
from meshplan_server.task_start.destination_use import may_be_only_a_name
from meshplan_server.task_start.group import GroupStart
from meshplan_server.task_start.network import network_faults
from meshplan_server.task_start.variables import Presence

_OF_EVERY_NODE = ("node.datacenter", "node.unique.id", "node.unique.name", "attr.kernel.name")
_IN_PLACE = "an update in place succeeds and keeps the old registrations, so do not restart it"


def _concerns(group: GroupStart, find: Callable[[Declared], Iterator[Fault]]) -> Iterator[Concern]:
    for service in group.services:
        for fault in find(service):
            yield Concern(At(fault.at), fault.cause, Fix(fault.fix))


def _dead_ends(group: GroupStart, *, of_checks: bool) -> Iterator[Concern]:
    for destination, fault in dead_ends(group):
        if bool(destination.check) == of_checks:
            is_mild = may_be_only_a_name(destination) and not is_cut_by_the_change(
                group, destination
            )
            severity = SEVERITY_INFO if is_mild else SEVERITY_WARNING
            yield Concern(At(fault.at), fault.cause, Fix(fault.fix), severity=severity)


def _name_fault(group: GroupStart, service: Declared) -> Fault | None:
    def is_unset(name: str) -> bool:
        task = group.tasks[int(service.at.task[-1])]
        return task.variables.presence(name) is Presence.UNSET

    return name_fault(service, is_unset)


@rule("network-setup-fails", SEVERITY_ERROR)
def network_setup_fails(group: GroupStart) -> Iterator[Concern]:
    """The client cannot set up a group's network, so the allocation fails.

    A `hostname` needs a bridge or CNI network, and a driver that supports it, such as docker. From
    Nomad 1.11.0 on, `mode = "none"` fails with every driver.
    """
    for fault in network_faults(group.side):
        message = f"group {quote(group.group.name)} cannot start: {fault.cause}"
        yield Concern(At(fault.at), message, Fix(fault.fix))


@rule("service-cannot-register", SEVERITY_ERROR, SEVERITY_WARNING, does_harm=True)
def service_cannot_register(group: GroupStart) -> Iterator[Concern]:
    """The Nomad client cannot work out a service's address or port, so it does not register it.

    A service, Consul check or exposed path names a port that the group lacks, an `address_mode`
    finds no address, or a tagged address is not valid. If the service belongs to the group, the
    allocation fails. If it belongs to a task, the task runs with none of its services. An update in
    place succeeds and keeps the old registrations, so the harm comes with the next restart. A task
    also fails if a variable makes the name of its service invalid.

    A service with a sidecar fails if its name holds a variable of the node. That is a warning if a
    node may lack the variable.
    """
    for service in group.services:
        for fault in client_faults(service):
            harm = (
                "the task starts with none of its services"
                if service.task
                else "every allocation that starts or restarts fails"
            )
            message = f"{service.title} cannot be registered: {fault.cause}"
            yield Concern(At(fault.at), message, Fix(fault.fix), [f"{harm}; {_IN_PLACE}"])
        if invalid := _name_fault(group, service):
            message = f"{service.title} fails its task: {invalid.cause}"
            yield Concern(At(invalid.at), message, Fix(invalid.fix))
        if names := node_variables_in_name(service):
            yield _sidecar_is_not_found(service, names)


def _sidecar_is_not_found(service: Declared, names: list[str]) -> Concern:
    certain = [name for name in names if name in _OF_EVERY_NODE]
    message = (
        f"{service.title} fails on any node that has {quote((certain or names)[0])}: the client "
        "fills that into its name, and then finds no sidecar of that name"
    )
    fix = Fix("keep the variable in a tag or in meta instead")
    severity = SEVERITY_ERROR if certain else SEVERITY_WARNING
    return Concern(At(service.at.child("name")), message, fix, severity=severity)


@rule("check-cannot-pass", SEVERITY_WARNING)
def check_cannot_pass(group: GroupStart) -> Iterator[Concern]:
    """A check goes to a port on which nothing of its allocation listens.

    - No container publishes the port: a docker or podman task on a network of its own publishes
      only the labels in its `ports`.
    - The port has a `to`, but the task is on the host's network, where nothing is mapped.
    - The port is a number, which means a port of the host, unless the check itself has
      `address_mode` or `expose = true`. A check does not inherit its service's `address_mode`, and
      `expose` does nothing for a check whose `path` does not start with a slash.
    - With `provider = "nomad"`, the check names a port that the group lacks.

    The tasks start, and a deployment that waits for the check fails.
    """
    yield from _concerns(group, nomad_check_faults)
    yield from _dead_ends(group, of_checks=True)


@rule("wrong-service-port", SEVERITY_WARNING, SEVERITY_INFO)
def wrong_service_port(group: GroupStart) -> Iterator[Concern]:
    """A service is registered, but calls to it go to the wrong port or address.

    - Nothing publishes the service's port, or the port is the number inside a container. If a
      check goes there too, only `check-cannot-pass` is reported. A service with neither checks nor
      tags may be registered only for its name, so for such a service this is information, unless
      the change is what cuts it off.
    - A sidecar or an exposed path forwards calls to the host's side of a port, and not to its `to`.
      That is the default when a Connect service's port is a label. It harms only a service that is
      called, so a sidecar is reported if it has no upstreams, or if the job shows a caller.
    - An exposed path's `listener_port` has a `to`, on which the sidecar does not listen.
    - A terminating gateway that has a port of its own on a bridge network is told to bind port -1.
    - `address_mode = "driver"` registers no port for a label without `to`, and no address for a
      docker task on a bridge network. It is the default for a podman task's service, and for a
      docker task's on a network of the user's.
    """
    yield from _dead_ends(group, of_checks=False)
    yield from _concerns(group, gateway_faults.terminating_gateway)


@rule("ingress-listener-unmapped", SEVERITY_WARNING)
def ingress_listener_unmapped(group: GroupStart) -> Iterator[Concern]:
    """An ingress gateway listens on a port that its group's `network` block does not declare.

    On a bridge network, the listener then cannot be reached from outside the bridge. On the host's
    network, Nomad does not know that the port is taken, and may give it to another allocation.
    """
    return _concerns(group, gateway_faults.unmapped_listeners)
