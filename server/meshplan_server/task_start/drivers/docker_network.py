"""What the docker driver, and then Docker, make of ports and of the group's network."""

import re
from collections.abc import Callable, Iterable

from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan.v1.group_pb2 import Group
from meshplan.v1.network_pb2 import Network
from meshplan_server.base.advice import GROUP_OF_ITS_OWN
from meshplan_server.base.problems import Problem
from meshplan_server.base.spelling import did_you_mean
from meshplan_server.base.text import quote
from meshplan_server.nomad.versions import Trait
from meshplan_server.schema.paths import Path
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
_HIGHEST_PORT = 65535
_OF_THE_GROUP = "container:nomad_init"  # it holds the network that a group's tasks share
_BRIDGES = ("default", "bridge")
_BUILT_IN = (*_BRIDGES, "host", "none")
_ADDRESSES: dict[str, Callable[[str], bool]] = {
    "ipv4_address": lambda text: "." in text and formats.is_ip_address(text),
    "ipv6_address": lambda text: ":" in text and formats.is_ip_address(text, zone=True),
    "mac_address": formats.may_be_mac_address,
}
_NO_INTERFACES_MAC = r"(?i)[0:.-]+|[0-9a-f][13579bdf][0-9a-f:.-]+"  # zero, or a multicast address


def ports(subject: Subject, settings: Settings) -> Problems:
    mode = _mode(subject, settings)
    # In another container's network, such as the group's, the driver never reads the labels.
    if mode is None or mode.startswith("container:"):
        return
    yield from unknown_labels(subject, settings)
    seen = set()
    for at, label in subject.texts(settings, "ports") if mode not in ("host", "none") else ():
        if label in seen and label in subject.side.anywhere.labels:
            cause = f'"ports" has {quote(label)} twice, and Docker cannot publish a port twice'
            # Some kinds of network publish nothing.
            yield subject.engine_refusal(at, cause, "remove one of the two", mode in _BRIDGES)
        seen.add(label)


def unknown_labels(subject: Subject, settings: Settings) -> Problems:
    labels = subject.side.anywhere.labels
    elsewhere = _labels([*subject.group.networks[1:], *subject.task.resources.networks])
    for index, setting in enumerate(listed(settings, "ports")):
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
    if not mapped(settings, "port_map") or _has_ports(settings):
        return
    if not (networks := subject.task.resources.networks):
        yield port_map_without_a_network(subject, settings)
    labels = _labels(networks[:1])
    for label, (at, number) in mapped(settings, "port_map").items():
        if label in labels and not 0 <= (number or 0) <= _HIGHEST_PORT:
            cause = f'"port_map" gives {quote(label)} a number that no port has'
            yield subject.engine_refusal(at, cause, f"write a port from 1 to {_HIGHEST_PORT}")


def port_map_without_a_network(subject: Subject, settings: Settings) -> Problem[Path]:
    cause = '"port_map" only maps ports of a network block in the task\'s own resources'
    fix = 'set "to" on each port of the group\'s network, and list their labels in "ports"'
    return subject.refusal(settings["port_map"].at, cause, fix)


def _has_ports(settings: Settings) -> bool:
    """With any "ports", the driver looks at neither "port_map" nor the task's own network."""
    return "ports" in settings and settings["ports"].value != []


def addresses(subject: Subject, settings: Settings) -> Problems:
    for key, is_valid in _ADDRESSES.items():
        if (address := subject.text(settings.get(key))) and not is_valid(address):
            cause = f"{quote(key)} is {quote(address)}, which is not such an address"
            is_parsed = subject.has(Trait.DOCKER_PARSES_ADDRESSES)
            report = subject.refusal if is_parsed else subject.engine_refusal
            yield report(settings[key].at, cause, "write one address, with no prefix")


def own_address(subject: Subject, settings: Settings) -> Problems:
    """A container chooses its names and addresses only in a network that a user has made."""
    mode = _mode(subject, settings)
    if mode is None:
        return
    keys = [key for key in ("ipv4_address", "ipv6_address") if subject.is_filled(settings.get(key))]
    for key in [*keys, "network_aliases"] if listed(settings, "network_aliases") else keys:
        fix = 'remove it, or name a Docker network of your own in "network_mode"'
        if mode in _BUILT_IN:
            cause = f"Docker refuses {quote(key)} on its {mode} network"
            yield subject.engine_refusal(settings[key].at, cause, fix)
        elif mode.startswith("container:"):
            what = f"{quote(key)} for a container that joins {_joined(mode)}"
            yield subject.ignored_by_older_docker(settings[key].at, what, "remove it")
    if not (address := subject.text(settings.get("mac_address"))):
        return
    at = settings["mac_address"].at
    if mode == "host" or mode.startswith("container:"):
        cause = f'an older Docker refuses "mac_address" for a container that joins {_joined(mode)}'
        fix = "remove it: that network has its address already"
        yield subject.engine_refusal(at, cause, fix, certain=False)
    elif mode != "none" and re.fullmatch(_NO_INTERFACES_MAC, address):
        cause = f'no interface can have the "mac_address" {quote(address)}'
        yield subject.engine_refusal(at, cause, 'start it with "02"', mode in _BRIDGES)


def extra_hosts(subject: Subject, settings: Settings) -> Problems:
    if (mode := _mode(subject, settings)) is None:
        return
    fix = 'write "name:address", as in "node:${attr.unique.network.ip-address}"'
    for at, entry in subject.texts(settings, "extra_hosts"):
        name, _, address = entry.partition(":")
        cause = (
            f'each of "extra_hosts" must be a name, a colon and an IP address, and {quote(entry)}'
            " is not"
        )
        # On the group's network Nomad writes /etc/hosts itself, and takes less than Docker does.
        if mode == _OF_THE_GROUP:
            if not formats.is_ip_address(address):
                # It skips the file if a CNI network gives no address.
                certain = subject.group.networks[0].mode == "bridge"
                yield subject.refusal(at, f"on its group's network {cause}", fix, certain)
        elif not name or not (address == "host-gateway" or formats.is_ip_address(address)):
            # Some releases of Docker take a zone, and others take spaces.
            certain = not name or not formats.is_ip_address(address.strip(), zone=True)
            yield subject.engine_refusal(at, cause, fix, certain)


def joined(subject: Subject, settings: Settings) -> Problems:
    """A container that joins another's network cannot have settings of its own for it."""
    mode = _mode(subject, settings)
    if not mode or not mode.startswith("container:"):
        return
    fixes = {}
    if subject.is_filled(settings.get("hostname")):
        fixes["hostname"] = "set hostname in the group's network block instead"
    servers = (server for _, server in subject.texts(settings, "dns_servers"))
    if any(map(formats.is_ip_address, servers)) and not _may_get_dns(subject.group):
        fixes["dns_servers"] = "move them to the group's network block: dns { servers = [...] }"
    if mode != _OF_THE_GROUP:
        keys = [*fixes, "extra_hosts"] if listed(settings, "extra_hosts") else fixes
        fixes = dict.fromkeys(keys, "remove it, or set it on the container that holds the network")
    for key, fix in fixes.items():
        cause = f"Docker refuses {quote(key)} for a container that joins {_joined(mode)}"
        yield subject.engine_refusal(settings[key].at, cause, fix)
    if _labels(subject.task.resources.networks[:1]) and not _has_ports(settings):
        cause = f"Docker cannot publish the ports of its resources, since it joins {_joined(mode)}"
        fix = "move the ports to the group's network block"
        yield subject.engine_refusal(("resources", "networks", 0), cause, fix)


def files_mounted_by_nomad(subject: Subject, settings: Settings) -> dict[str, str]:
    """The files that Nomad surely mounts for the network, each with what to write instead."""
    files, networks = {}, subject.group.networks
    if networks and networks[0].mode == "bridge" and _mode(subject, settings) == _OF_THE_GROUP:
        files["/etc/hosts"] = 'list the hosts in "extra_hosts" instead'
    if networks and networks[0].HasField("dns"):
        files["/etc/resolv.conf"] = "keep either the mount or the dns block of the group's network"
    return files


def leaving(subject: Subject, settings: Settings) -> Problems:
    mode = subject.text(settings.get("network_mode"))
    if not mode or mode.startswith("container:") or not _has_own_network(subject.group):
        return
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


def _mode(subject: Subject, settings: Settings) -> str | None:
    """The network mode as Docker gets it."""
    mode = subject.text(settings.get("network_mode"))
    if mode != "":
        return mode
    return _OF_THE_GROUP if _has_own_network(subject.group) else "default"


def _joined(mode: str) -> str:
    names = {"host": "the host's network", _OF_THE_GROUP: "its group's network"}
    return names.get(mode, "another container's network")


def _has_own_network(group: Group) -> bool:
    return bool(group.networks) and group.networks[0].mode not in ("", "host")


def _may_get_dns(group: Group) -> bool:
    """Whether Nomad may write resolv.conf itself, in which case it drops the task's servers."""
    network = group.networks[0] if group.networks else Network()
    proxies = (service.connect.sidecar_service.proxy for service in group.services)
    return (
        network.HasField("dns")
        or network.mode.startswith("cni/")
        or any(proxy.HasField("transparent_proxy") for proxy in proxies)
    )


def _labels(networks: Iterable[Network]) -> dict[str, None]:
    return dict.fromkeys(port.label for network in networks for port in network.ports)
