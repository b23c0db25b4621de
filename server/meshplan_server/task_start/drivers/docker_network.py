"""What the docker driver, and then Docker, make of ports and of the group's network."""

import re
from collections.abc import Iterable

from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan.v1.group_pb2 import Group
from meshplan.v1.network_pb2 import Network
from meshplan_server.base.advice import GROUP_OF_ITS_OWN
from meshplan_server.base.problems import Problem
from meshplan_server.base.spelling import did_you_mean
from meshplan_server.base.text import quote
from meshplan_server.nomad.versions import Trait
from meshplan_server.task_start.drivers import formats
from meshplan_server.task_start.drivers.subject import (
    DOCKER_CONFLICT,
    Problems,
    Settings,
    Subject,
    listed,
    mapped,
)

_MOST_GUESSES = 20


def ports(subject: Subject, settings: Settings) -> Problems:
    wanted = listed(settings, "ports")
    mode = subject.text(settings.get("network_mode"))
    if not wanted or mode is None or mode.startswith("container:"):
        return
    if not mode and _has_own_network(subject.group):
        return  # the group's network maps the ports, and the driver never reads the labels
    labels = subject.labels
    elsewhere = _labels([*subject.group.networks[1:], *subject.task.resources.networks])
    for index, setting in enumerate(wanted):
        if _is_a_ports_number(setting.value) and not any(map(str.isdigit, labels)):
            cause = f'"ports" takes labels, and {quote(setting.value)} is a number'
            yield subject.refusal(setting.at, cause, "write the port's label")
            continue
        label = subject.text(setting)
        if label is None or label in labels:
            continue
        cause = f'"ports" names {quote(label)}, which is not a port of its group\'s network'
        if label in elsewhere:
            fix = "move the port to the group's first network block, which alone is read"
        elif label.partition("/")[0].replace(":", "").replace(".", "").isdigit():
            fix = 'declare a port with "static" and "to" in the group\'s network, and name it here'
        else:
            fix = did_you_mean(label, labels) if index < _MOST_GUESSES else ""
        fix = fix or f"add port {quote(label)} to the group's network block"
        yield subject.refusal(setting.at, cause, fix)


def _is_a_ports_number(written: str | None) -> bool:
    return bool(written and re.fullmatch(r"\$\{NOMAD_(?:HOST_|ALLOC_)?PORT_\w+\}", written))


def port_map(subject: Subject, settings: Settings) -> Problems:
    if not mapped(settings, "port_map") or subject.task.resources.networks:
        return
    # With any "ports", the driver does not look at the map.
    if "ports" not in settings or settings["ports"].value == []:
        cause = '"port_map" only maps ports of a network block in the task\'s own resources'
        fix = 'set "to" on each port of the group\'s network, and list their labels in "ports"'
        yield subject.refusal(settings["port_map"].at, cause, fix)


def addresses(subject: Subject, settings: Settings) -> Problems:
    for key in ("ipv4_address", "ipv6_address", "mac_address"):
        address = subject.text(settings.get(key))
        if not address or not subject.has(Trait.DOCKER_PARSES_ADDRESSES):
            continue
        if key == "mac_address":
            is_valid = formats.may_be_mac_address(address)
        else:
            is_valid = formats.is_ip_address(address, zone=True)
        if not is_valid:
            cause = f"{quote(key)} is {quote(address)}, which is not such an address"
            yield subject.refusal(settings[key].at, cause, "write one address, with no prefix")


def shared_network(subject: Subject, settings: Settings) -> Problems:
    if not _has_own_network(subject.group):
        return
    mode = subject.text(settings.get("network_mode"))
    if mode == "":
        yield from _extra_hosts(subject, settings)
        yield from _settings_of_the_network(subject, settings)
    elif mode and not mode.startswith("container:"):
        yield from _leaving(subject, settings, mode)


def _extra_hosts(subject: Subject, settings: Settings) -> Problems:
    """Here Nomad writes /etc/hosts itself, and takes less than Docker does."""
    for setting in listed(settings, "extra_hosts"):
        entry = subject.text(setting)
        if entry is not None and not formats.is_ip_address(entry.partition(":")[2]):
            cause = (
                f'on its group\'s network each of "extra_hosts" must be a name, a colon and an IP '
                f"address, and {quote(entry)} is not"
            )
            fix = 'write "name:address", as in "node:${attr.unique.network.ip-address}"'
            # Nomad skips the file if a CNI network gives no address.
            certain = subject.group.networks[0].mode == "bridge"
            yield subject.refusal(setting.at, cause, fix, certain)


def _settings_of_the_network(subject: Subject, settings: Settings) -> Problems:
    """The task joins the container that holds the network, and these are that container's."""
    fixes = {
        "hostname": "set hostname in the group's network block instead",
        "mac_address": "remove it: the group's network has one address for all its tasks",
    }
    conflicts = [key for key in fixes if subject.text(settings.get(key))]
    servers = (subject.text(setting) or "" for setting in listed(settings, "dns_servers"))
    if any(map(formats.is_ip_address, servers)) and not _may_get_dns(subject.group):
        fixes["dns_servers"] = "move them to the group's network block: dns { servers = [...] }"
        conflicts.append("dns_servers")
    for key in conflicts:
        cause = f"Docker refuses {quote(key)} for a container that joins its group's network"
        yield subject.docker_refusal(settings[key].at, cause, fixes[key])


def _leaving(subject: Subject, settings: Settings, mode: str) -> Problems:
    group, task = subject.group, subject.task
    if task.lifecycle.hook and not task.lifecycle.sidecar:
        return  # a task that runs to completion serves nothing, and often wants the host's network
    if any(service.connect.HasField("sidecar_service") for service in group.services):
        loss = "it cannot reach its upstreams on localhost, nor its sidecar reach it there"
    elif group.networks[0].ports:
        loss = "the group's ports are mapped to a network that it is not in"
    else:
        return
    message = (
        f'"network_mode" is {quote(mode)}, which takes task {quote(task.name)} out of the network '
        f"of group {quote(group.name)}: {loss}"
    )
    fix = f'remove "network_mode" to join the group\'s network, or {GROUP_OF_ITS_OWN}'
    at = subject.at.child(*settings["network_mode"].at)
    yield Problem(DOCKER_CONFLICT, at, message, fix, SEVERITY_WARNING)


def _has_own_network(group: Group) -> bool:
    return bool(group.networks) and group.networks[0].mode not in ("", "host")


def _may_get_dns(group: Group) -> bool:
    """Whether Nomad may write resolv.conf itself, in which case it drops the task's servers."""
    network = group.networks[0]
    proxies = (service.connect.sidecar_service.proxy for service in group.services)
    return (
        network.HasField("dns")
        or network.mode != "bridge"
        or any(proxy.HasField("transparent_proxy") for proxy in proxies)
    )


def _labels(networks: Iterable[Network]) -> dict[str, None]:
    return dict.fromkeys(port.label for network in networks for port in network.ports)
