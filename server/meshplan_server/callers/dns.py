"""Finds Consul's DNS names in a text, and works out where they point."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from meshplan_server.callers.model import Call, Kind

_KINDS = {
    "service": Kind.SERVICE_DNS,
    "connect": Kind.CONNECT_DNS,
    "ingress": Kind.INGRESS_DNS,
    "virtual": Kind.VIRTUAL,
}
# Every name has this in its middle.
MARKER = re.compile(r"\.(service|connect|ingress|virtual)\.")
_SUFFIX = re.compile(r"(?:[A-Za-z0-9_.-]|\$\{[\w.-]{1,100}\}){1,253}")
_HOST_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
_LONGEST_NAME = 253
# What ends or starts a placeholder, of a shell, a format or another template language.
_COMPUTED = ("}", "]", ")", "$", "%", "*", "\\")


class Name(NamedTuple):
    offset: int
    kind: Kind
    service: str
    tag: str
    suffix: str


def names_in(text: str, *, follows_a_value: bool = False) -> Iterator[Name]:
    """Finds DNS names with any domain. `follows_a_value` says that unknown text comes before."""
    for marker in MARKER.finditer(text):
        window = text[max(marker.start() - _LONGEST_NAME, 0) : marker.start()]
        lead = window.rstrip(_HOST_CHARACTERS)
        head, suffix = window[len(lead) :], _SUFFIX.match(text, marker.end())
        if lead.endswith("${"):
            continue  # a variable's name
        labels = head.split(".")
        if lead.endswith(":") and "${" in lead:
            labels[0] = labels[0].removeprefix("-")  # a shell's ${NAME:-default}
        if lead.endswith(_COMPUTED) or (not lead and follows_a_value):
            labels = labels[1:][-1:]
        if suffix and labels and labels[-1][:1] not in ("", "-"):
            service, tag = _service_and_tag(labels)
            rest = suffix[0].rstrip(".")
            yield Name(marker.start() - len(head), _KINDS[marker[1]], service, tag, rest)


def _service_and_tag(labels: list[str]) -> tuple[str, str]:
    if len(labels) == 2 and all(label.startswith("_") for label in labels):  # RFC 2782
        return labels[0][1:], "" if labels[1] in ("_tcp", "_udp") else labels[1][1:]
    return labels[-1], ".".join(filter(None, labels[:-1]))


def located(call: Call, domains: Iterable[str]) -> Call | None:
    """The call with the place that its suffix names. None if Consul, or a peer, is not asked."""
    if not call.dns_suffix:
        return call
    suffix = f".{call.dns_suffix.lower()}"
    domain = next((one for one in domains if suffix.endswith(f".{one}")), None)
    if domain is None:
        return None
    # A reference such as ${node.datacenter} has dots of its own.
    labels = re.findall(r"(?:\$\{[^}]*\}|[^.])+", suffix.removesuffix(domain))
    place = dict(zip(labels[1::2], labels[::2], strict=False))
    if len(labels) == 1:
        place = {"dc": labels[0]}
    elif len(labels) == 2 and labels[1] not in ("ns", "ap", "dc", "peer", "sg"):
        place = {"ns": labels[0], "dc": labels[1]}
    elif len(labels) % 2 or not place.keys() <= {"ns", "ap", "dc"}:
        return None
    tenancy = call.tenancy.within(place.get("ap", ""), place.get("ns", ""))
    return call._replace(tenancy=tenancy, home=call.tenancy, consul_datacenter=place.get("dc", ""))
