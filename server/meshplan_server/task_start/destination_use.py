"""Tells from a job whether anything calls an address that it hands out."""

import re
from collections.abc import Iterator
from itertools import islice

from meshplan.v1.group_pb2 import Group
from meshplan_server.base.remembered import remembered
from meshplan_server.registrations.declared import Declared
from meshplan_server.registrations.placement import Placement
from meshplan_server.task_start.destinations import Destination, Role

# Each group looks through the others for its callers, so a huge job is not searched whole.
_MOST_GROUPS_SEARCHED = 32
# With one of these tags, Traefik takes the place to call from the tag, not from the service.
_ROUTES_ELSEWHERE = r"(?i)\.loadbalancer\.server\.(?:port|url) *=|\.service *= *[\w.-]+@"


def seems_unused(destination: Destination) -> bool:
    """Whether the job suggests that nothing calls it."""
    service = destination.service
    if destination.role is Role.SERVICE:
        return any(re.search(_ROUTES_ELSEWHERE, tag) for tag in service.spec.tags)
    return destination.role is Role.SIDECAR and not _is_called_through_the_mesh(service)


def may_be_only_a_name(destination: Destination) -> bool:
    """Whether it is the address of a service that shows no sign of being called."""
    spec = destination.service.spec
    signs = spec.checks, spec.tags, spec.connect.native, spec.address_mode == "driver"
    return destination.role is Role.SERVICE and not any(signs)


def _is_called_through_the_mesh(service: Declared) -> bool:
    """Most sidecars that forward to a wrong port only call out, which that does not harm."""
    spec, sidecar = service.spec, service.spec.connect.sidecar_service
    if not sidecar.proxy.upstreams and not sidecar.proxy.HasField("transparent_proxy"):
        return True
    if any(tag.endswith(".consulcatalog.connect=true") for tag in (*spec.tags, *sidecar.tags)):
        return True  # Traefik calls it through the mesh
    return spec.name in _called_in_the_job(service.placement)


@remembered
def _called_in_the_job(placement: Placement) -> set[str]:
    groups = islice(placement.job.groups, _MOST_GROUPS_SEARCHED)
    return {name for group in groups for name in _called_by(group)}


def _called_by(group: Group) -> Iterator[str]:
    for service in group.services:
        connect = service.connect
        yield from (one.destination_name for one in connect.sidecar_service.proxy.upstreams)
        for listener in connect.gateway.ingress.listeners:
            yield from (behind.name for behind in listener.services)
