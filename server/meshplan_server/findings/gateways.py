"""Rules about the config entries that Nomad writes for gateways, and that Consul refuses."""

from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_INFO, SEVERITY_WARNING
from meshplan_server.base.text import quote
from meshplan_server.callers import gateways
from meshplan_server.callers.entries import PROTOCOLS, Consul, Protocol
from meshplan_server.callers.gateways import Listener, is_refused
from meshplan_server.callers.graph import Mesh
from meshplan_server.callers.model import Call
from meshplan_server.findings import inputs
from meshplan_server.findings.rules import At, Concern, Fix, rule
from meshplan_server.registrations.entry_faults import entry_faults
from meshplan_server.task_start.group import GroupStart

_ON_SUBMISSION = "Nomad writes the gateway's config entry when the job is submitted"


@rule("consul-refuses-gateway", SEVERITY_ERROR)
def consul_refuses_gateway(group: GroupStart) -> Iterator[Concern]:
    """Consul refuses a gateway's config entry, so Nomad refuses the job.

    Two listeners share a port; a tcp listener has several services, or changes headers; a service
    or a host is listed twice; a host has a wildcard where Consul allows none; or the versions of
    TLS are unknown or conflict. `nomad job validate` and `nomad job plan` do not find this, since
    Nomad writes the entry only when the job is submitted.
    """
    for service in group.services:
        for fault in entry_faults(service) if service.spec.connect.HasField("gateway") else ():
            message = f"Consul refuses gateway {quote(service.spec.name)}: {fault.cause}"
            details = [f"{_ON_SUBMISSION}, so the submission fails"]
            yield Concern(At(fault.at), message, Fix(fault.fix), details)


@rule(
    "ingress-protocol-mismatch",
    SEVERITY_ERROR,
    SEVERITY_WARNING,
    SEVERITY_INFO,
    inputs=[inputs.config_entries],
)
def ingress_protocol_mismatch(mesh: Mesh) -> Iterator[Concern]:
    """An ingress listener has another protocol than the config entries give its service.

    A service's protocol is that of its `service-defaults`, or else that of `proxy-defaults`, or
    else tcp. The `config` of its own proxy does not count. Consul refuses whichever write would
    make the two differ. If that is the gateway's entry, Nomad refuses the job. Consul does let the
    defaults change behind a tcp listener, and then refuses the gateway's next submission. A
    listener for `*` is not held to this.

    It is an error if a submitted job is certainly refused. It is a warning if the refusal falls on
    an entry or on a later submission, or if an entry that was not read may give another protocol.
    It is information if an entry only has to be written before the job, or if none that was read
    gives a protocol. With no entries at all, nothing is said.
    """
    for listener in gateways.listeners(mesh) if mesh.consul.is_known else ():
        if listener.call.protocol in PROTOCOLS and (concern := _mismatch(mesh.consul, listener)):
            yield concern


def _mismatch(consul: Consul, listener: Listener) -> Concern | None:
    call = listener.call
    was, now, in_files = (
        side.protocol_of(call.tenancy, call.name)
        for side in (consul.before, consul.after, consul.as_written)
    )
    if not now.name:
        return None
    if listener.is_submitted and call.protocol in (now.name, in_files.name):
        return _entry_comes_first(consul, listener, in_files)
    if now.name == call.protocol:
        return None
    was_accepted = listener.old_protocol == call.protocol and not is_refused(call, consul.before)
    will = "will" if _is_certain(consul, call, now) else "may"
    if was_accepted and is_refused(call, consul.after):
        outcome = f"Consul {will} refuse this change of its config entries"
        fix = _moving(call, "change the entries, and put the service back with the new protocol")
        return _concern(call, now, outcome, fix, SEVERITY_WARNING)
    if listener.is_submitted:
        return _refused_job(consul, listener, was, now)
    if listener.has_a_job and was.name == call.protocol:
        outcome = f"Nomad {will} refuse the job's next submission"
        return _concern(call, now, outcome, _listening(now), SEVERITY_WARNING)
    return None


def _is_certain(consul: Consul, call: Call, protocol: Protocol) -> bool:
    """Whether no entry that was not read can give the service another protocol."""
    return not protocol.is_in_doubt and (protocol.is_its_own or consul.is_whole_for(call.tenancy))


def _refused_job(
    consul: Consul, listener: Listener, was: Protocol, now: Protocol
) -> Concern | None:
    call, is_whole = listener.call, consul.is_whole_for(listener.call.tenancy)
    is_new = listener.old_protocol != call.protocol or was.name != now.name
    fix = f"{_listening(now)}; or {_defaults(call)} before the job is submitted"
    if listener.old_protocol == now.name != "tcp":
        fix = f"{_listening(now)}; or {_moving(call, f'{_defaults(call)}, and submit this job')}"
    if _is_certain(consul, call, now) and (is_whole or is_new):
        return _concern(call, now, "Nomad refuses the job", fix, SEVERITY_ERROR)
    # A listener that Consul holds already shows that the entries which were read are not all.
    if not is_new and (call.protocol != "tcp" or not now.entry):
        return None
    severity = SEVERITY_WARNING if now.entry or was.entry else SEVERITY_INFO
    return _concern(call, now, "Nomad may refuse the job", fix, severity)


def _entry_comes_first(consul: Consul, listener: Listener, wanted: Protocol) -> Concern | None:
    call = listener.call
    held = consul.held_for(call.tenancy).protocol_of(call.tenancy, call.name)
    # From any other protocol than tcp there is no such order, as `ingress-protocol-changes` says.
    if held.name in ("", call.protocol) or listener.old_protocol not in ("", "tcp"):
        return None
    if not wanted.entry or wanted.name != call.protocol:
        return None
    message = f"{_listens(call)}, which Nomad refuses until Consul has {wanted.entry.in_words}"
    fix = Fix("write that entry to Consul before the job is submitted")
    severity = SEVERITY_INFO if consul.is_edited else SEVERITY_WARNING
    return Concern(call.site, message, fix, [_ON_SUBMISSION], severity)


def _concern(call: Call, protocol: Protocol, outcome: str, fix: str, severity: int) -> Concern:
    message = f"{_listens(call)}, but the service has {quote(protocol.name)}, so {outcome}"
    source = "no config entry that was read gives it a protocol, and Consul's default is tcp"
    if protocol.entry and protocol.is_in_doubt:
        source = (
            f"{protocol.entry.in_words} names no protocol, and yet hides that of proxy-defaults"
        )
    elif protocol.entry:
        source = f"its protocol comes from {protocol.entry.in_words}"
    return Concern(call.site, message, Fix(fix), [source, _ON_SUBMISSION], severity)


@rule("ingress-protocol-changes", SEVERITY_WARNING)
def ingress_protocol_changes(mesh: Mesh) -> Iterator[Concern]:
    """An ingress gateway changes the protocol by which it reaches a service.

    Consul requires a listener and its service to have the same protocol, and refuses any change
    that would make them differ. Nomad writes the gateway's config entry when the job is submitted,
    so the submission fails. Only behind a tcp listener can the service's protocol be changed first.
    Where the config entries show more, `ingress-protocol-mismatch` takes the place of this finding.
    """
    consul = mesh.consul
    for listener in gateways.listeners(mesh):
        call, old = listener.call, listener.old_protocol
        if old == call.protocol or not {old, call.protocol} <= PROTOCOLS:
            continue
        held = consul.held_for(call.tenancy).protocol_of(call.tenancy, call.name)
        if held.name == call.protocol and (held.entry or consul.is_whole_for(call.tenancy)):
            continue
        other = _mismatch(consul, listener) if consul.is_known else None
        is_mended = consul.after.protocol_of(call.tenancy, call.name).name == call.protocol
        if other and (is_mended or other.severity != SEVERITY_INFO):
            continue
        message = (
            f"ingress gateway {quote(call.caller)} changes the protocol of {quote(call.name)} from"
            f" {quote(old)} to {quote(call.protocol)}, which Consul refuses while the service has"
            " the old one"
        )
        then = "change its protocol in Consul, and submit this job"
        fix = f"first {then}" if old == "tcp" else _moving(call, then)
        yield Concern(call.site, message, Fix(fix))


def _listens(call: Call) -> str:
    return (
        f"ingress gateway {quote(call.caller)} listens for {quote(call.name)} with protocol"
        f" {quote(call.protocol)}"
    )


def _listening(protocol: Protocol) -> str:
    without = ", with no hosts and no other service" if protocol.name == "tcp" else ""
    return f"give the listener the protocol {quote(protocol.name)}{without}"


def _defaults(call: Call) -> str:
    return f"set the protocol {quote(call.protocol)} in the service-defaults of {quote(call.name)}"


def _moving(call: Call, then: str) -> str:
    return (
        f"first take {quote(call.name)} out of the gateway's config entry, which cuts its traffic;"
        f" then {then}"
    )
