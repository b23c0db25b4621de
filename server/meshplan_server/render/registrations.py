"""Registrations and their changes, a line each."""

from collections.abc import Container, Iterable, Iterator

from meshplan.v1 import registration_pb2 as pb
from meshplan.v1.plan_pb2 import Change
from meshplan.v1.plan_service_pb2 import ListRegistrationsResponse
from meshplan_server.base.text import quote
from meshplan_server.render import words
from meshplan_server.render.line_diff import changed_rows, contrast
from meshplan_server.schema import values

_SIGNS = {pb.OPERATION_REGISTER: "+", pb.OPERATION_UPDATE: "~", pb.OPERATION_DEREGISTER: "-"}
_LONGEST_REPEATED = 100


def title(registration: pb.Registration) -> str:
    if registration.kind == pb.REGISTRATION_KIND_CHECK:
        return f"check {quote(registration.name)} of {registration.service_name}"
    if registration.kind == pb.REGISTRATION_KIND_CONFIG_ENTRY:
        return f"config entry {registration.id}"
    if registration.kind == pb.REGISTRATION_KIND_NOMAD_SERVICE:
        return f"{registration.name} (in Nomad)"
    return registration.name


def change_lines(
    changes: Iterable[pb.RegistrationChange],
    edits: Iterable[Change],
    *,
    count_unknown: bool,
    verbose: bool,
) -> Iterator[tuple[str, str]]:
    """A sign and a text for each change. What comes and goes with allocations is summed up.

    What goes with the old allocations and comes back with the new is shown only if `verbose`. So
    is a long edit of tags that is just like one of `edits`, which are shown above these lines.
    """
    of_tags = (one for one in edits if one.path.text.endswith(".tags") and not verbose)
    above = set(map(_both_sides, of_tags))
    moving: dict[str, list[int]] = {}
    for change in changes:
        subject = change.after if change.HasField("after") else change.before
        if change.with_allocation:
            if subject.kind != pb.REGISTRATION_KIND_CHECK:
                counts = moving.setdefault(title(subject), [0, 0])
                counts[change.operation == pb.OPERATION_REGISTER] += change.instances
            continue
        said = title(subject)
        if subject.kind != pb.REGISTRATION_KIND_CONFIG_ENTRY and not count_unknown:
            said += f" ×{change.instances}"
        if change.fields:
            said += f"   {'; '.join(_field_in_brief(one, above) for one in change.fields)}"
        yield _SIGNS[change.operation], said
        if change.skipped:
            yield "!", f"NOT DONE: {change.note}"
    for name, (gone, new) in moving.items():
        if not (gone and new):
            yield "+" if new else "-", name if count_unknown else f"{name} ×{new or gone}"
        elif verbose and count_unknown:
            yield "±", f"{name}   removed and registered with the allocations"
        elif verbose:
            yield "±", f"{name}   {gone} removed and {new} registered with their allocations"


def _both_sides(change: Change | pb.FieldChange) -> tuple[bytes, bytes]:
    return change.before.SerializeToString(), change.after.SerializeToString()


def _field_in_brief(change: pb.FieldChange, above: Container[tuple[bytes, bytes]]) -> str:
    said = _field(change)
    is_long = change.field == "tags" and len(said) > _LONGEST_REPEATED
    return "tags: as above" if is_long and _both_sides(change) in above else said


def _field(change: pb.FieldChange) -> str:
    steps = [step for step in words.trail(change.field) if step != "proxy"]
    name = words.route(steps)
    if not change.HasField("after"):
        return f"{name} removed"
    if not change.HasField("before"):
        members = change.after.map_value.entries
        if "local_bind_port" in members:
            return f"{name} added on :{members['local_bind_port'].int_value}"
        return f"{name} added: {words.value(change.after, 60)}"
    if steps[-1:] == ["local_bind_port"]:
        return f"{words.route(steps[:-1])} :{change.before.int_value} → :{change.after.int_value}"
    before, after = values.load(change.before), values.load(change.after)
    if change.masked and before == after:
        return f"{name}: a masked part changes"
    old, new = words.literal(before), words.literal(after)
    if isinstance(before, list) and isinstance(after, list) and max(len(old), len(new)) > 60:
        rows = changed_rows(list(map(words.literal, before)), list(map(words.literal, after)))
        return f"{name}: {', '.join(mark + text for mark, text in rows)}"
    return f"{name}: {' → '.join(contrast(old, new, 60))}"


def registrations_text(reply: ListRegistrationsResponse) -> str:
    lines, heading = [f"job {quote(reply.job.id)} · Nomad {reply.target.nomad_version}"], None
    for registration in reply.registrations:
        if (owner := (registration.group, registration.allocation_id)) != heading:
            heading = owner
            allocation = f" · allocation {owner[1][:8]}" if owner[1] else ""
            lines += ["", f"group {quote(owner[0])}{allocation}"]
        nested = registration.kind == pb.REGISTRATION_KIND_CHECK
        name = f"  check {quote(registration.name)}" if nested else title(registration)
        times = f" ×{registration.instances}" if registration.instances > 1 else ""
        lines.append(f"  {name}{times}   {'   '.join(_facts(registration))}".rstrip())
    if not reply.registrations:
        lines += ["", "nothing is registered"]
    return "".join(f"{words.printable(line)}\n" for line in lines)


def _facts(registration: pb.Registration) -> Iterator[str]:
    check, service, entry = registration.check, registration.service, registration.config_entry
    if registration.HasField("check"):
        yield check.http or check.tcp or check.grpc or "script"
    elif registration.HasField("service"):
        port = service.port or ("(set at placement)" if "port" in registration.unknown else "none")
        known = service.address and "address" not in registration.unknown
        yield f"{service.address} port {port}" if known else f"port {port}"
        if service.tags:
            yield f"tags {words.names(service.tags)}"
        for upstream in service.proxy.upstreams:
            bind = upstream.local_bind_socket_path or f":{upstream.local_bind_port}"
            yield f"→ {upstream.destination_name} {bind}"
    for listener in entry.ingress.listeners:
        yield f":{listener.port} → {', '.join(behind.name for behind in listener.services)}"
    if entry.terminating.services:
        yield f"→ {', '.join(behind.name for behind in entry.terminating.services)}"
