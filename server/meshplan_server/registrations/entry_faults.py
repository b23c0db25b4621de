"""What Consul refuses in a gateway's config entry, after Nomad's own checks have let it through."""

from collections.abc import Hashable, Iterable, Iterator

from meshplan.v1.gateway_pb2 import GatewayTls, IngressListener
from meshplan_server.base.spelling import did_you_mean
from meshplan_server.base.text import quote
from meshplan_server.registrations.declared import Declared, Fault
from meshplan_server.schema.paths import Path

_TLS_VERSIONS = ("TLSv1_0", "TLSv1_1", "TLSv1_2", "TLSv1_3")
_ANY_TLS_VERSION = ("", "TLS_AUTO")
_REMOVE_ONE = "remove it, since it repeats an earlier one"


def entry_faults(service: Declared) -> Iterator[Fault]:
    gateway, at = service.spec.connect.gateway, service.at.child("connect", "gateway")
    for index in _repeats(linked.name for linked in gateway.terminating.services):
        cause = f"it lists service {quote(gateway.terminating.services[index].name)} twice"
        yield Fault(at.child("terminating", "services", index), cause, _REMOVE_ONE)
    ingress, at = gateway.ingress, at.child("ingress")
    for index in _repeats(listener.port for listener in ingress.listeners):
        cause = f"two listeners have port {ingress.listeners[index].port}"
        yield Fault(at.child("listeners", index, "port"), cause, "give each a port of its own")
    for index, listener in enumerate(ingress.listeners):
        yield from _of_services(listener, at.child("listeners", index))
        yield from _of_hosts(listener, at.child("listeners", index), has_tls=ingress.tls.enabled)
    yield from _of_tls(ingress.tls, at.child("tls"))


def _of_services(listener: IngressListener, at: Path) -> Iterator[Fault]:
    if listener.protocol != "tcp":
        for index in _repeats(behind.name for behind in listener.services):
            cause = f"a listener has service {quote(listener.services[index].name)} twice"
            yield Fault(at.child("services", index), cause, "give one block all its hosts")
        return
    if len(listener.services) > 1:
        cause = f"the tcp listener on port {listener.port} has several services"
        yield Fault(at.child("services", 1), cause, "give each service a listener of its own")
    for index, behind in enumerate(listener.services):
        for field in ("request_headers", "response_headers"):
            headers = getattr(behind, field)
            if headers.add or headers.set or headers.remove:
                cause = f"service {quote(behind.name)} has {field} on a tcp listener"
                yield Fault(at.child("services", index, field), cause, f"remove {field}")


def _of_hosts(listener: IngressListener, at: Path, *, has_tls: bool) -> Iterator[Fault]:
    hosts = [
        (host, at.child("services", position, "hosts", index))
        for position, behind in enumerate(listener.services)
        for index, host in enumerate(behind.hosts)
    ]
    for index in _repeats(host for host, _ in hosts):
        host, here = hosts[index]
        yield Fault(here, f"a listener has the host {quote(host)} twice", _REMOVE_ONE)
    for host, here in hosts:
        if host == "*" and has_tls:
            cause = 'the host "*" cannot be put in a certificate, and the gateway has TLS on'
            yield Fault(here, cause, "list the hosts by name")
        elif host != "*" and "*" in host.removeprefix("*."):
            cause = f"the host {quote(host)} has a wildcard that is not its whole first label"
            yield Fault(here, cause, 'use a wildcard only as in "*.example.com"')


def _of_tls(tls: GatewayTls, at: Path) -> Iterator[Fault]:
    oldest, newest = tls.tls_min_version, tls.tls_max_version
    for field, version in (("tls_min_version", oldest), ("tls_max_version", newest)):
        if version not in (*_ANY_TLS_VERSION, *_TLS_VERSIONS):
            fix = did_you_mean(version, _TLS_VERSIONS) or 'name a version as in "TLSv1_2"'
            yield Fault(at.child(field), f"{quote(version)} is not a version of TLS", fix)
    if {oldest, newest} <= set(_TLS_VERSIONS) and newest < oldest:
        cause = "tls_max_version is older than tls_min_version"
        yield Fault(at.child("tls_max_version"), cause, "remove tls_max_version")
    if tls.cipher_suites and oldest == _TLS_VERSIONS[-1]:
        cause = "cipher suites cannot be chosen for TLS 1.3, which is the oldest version allowed"
        yield Fault(at.child("cipher_suites"), cause, "remove cipher_suites")


def _repeats(values: Iterable[Hashable]) -> Iterator[int]:
    """The position of each value that an earlier one equals."""
    first: dict[Hashable, int] = {}
    return (index for index, value in enumerate(values) if first.setdefault(value, index) != index)
