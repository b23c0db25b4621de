"""Where Nomad acts although the fields that it compares may be what they were."""

from collections import Counter
from collections.abc import Iterator

from meshplan.v1.job_pb2 import Job
from meshplan.v1.plan_pb2 import CHANGE_KIND_UNCHANGED
from meshplan_server.diff import Difference, Ruling, compare_blocks
from meshplan_server.plan.effects import Context, connect_replaces
from meshplan_server.schema import JOB
from meshplan_server.schema.paths import Path, quote


def unchanged(path: Path, reason: str, note: str) -> Difference:
    """A cause that is no difference. The path is in the desired job."""
    field = JOB.by_name["groups"]
    return Difference(field, CHANGE_KIND_UNCHANGED, Ruling(), None, path, reason=reason, note=note)


def scaling_policies(job: Job) -> Iterator[Difference]:
    """The stored copy of a policy has indexes that a submitted one lacks."""
    note = "Nomad stores a new version of a job with a scaling block at every submission"
    for index, group in enumerate(job.groups):
        if group.HasField("scaling"):
            yield unchanged(("groups", index, "scaling"), "scaling-block", note)
        for position, task in enumerate(group.tasks):
            if task.scaling_policies:
                at = ("groups", index, "tasks", position, "scaling_policies", 0)
                yield unchanged(at, "scaling-block", note)


def replacing(context: Context) -> Iterator[Difference]:
    """What replaces a group whenever the job has a new version."""
    yield from services_of_one_name(context)
    yield from _devices_of_one_name(context)


def services_of_one_name(context: Context) -> Iterator[Difference]:
    old, new = context.old, context.new
    if len(old.group.services) < 2 and len(new.group.services) < 2:
        return
    uses = Counter(s.name for s in old.group.services) | Counter(s.name for s in new.group.services)
    first = {s.name: index for index, s in reversed(list(enumerate(old.group.services)))}
    for index, service in enumerate(new.group.services):
        if uses[service.name] < 2 or service.name not in first or not service.HasField("connect"):
            continue
        was = first[service.name]
        at, to = (*old.at, "services", was), (*new.at, "services", index)
        found = compare_blocks(old.group.services[was], service, at, to)
        if any(one.ruling.rule == "connect" and connect_replaces(one) for one in found):
            note = (
                "Nomad compares this Connect service with the first service that was named"
                f" {quote(service.name)}, and the two differ"
            )
            yield unchanged(to, "services-of-one-name", note)


def _devices_of_one_name(context: Context) -> Iterator[Difference]:
    for index, task in enumerate(context.new.group.tasks):
        devices = task.resources.devices
        if len(devices) < 2 or task.name not in context.old.tasks:
            continue
        last = {device.name: device for device in devices}
        olds = context.old.tasks[task.name].resources.devices
        if len(last) < len(devices) and any(last.get(old.name) != old for old in olds):
            note = "Nomad compares every device request with the last one of its name"
            at = (*context.new.at, "tasks", index, "resources", "devices")
            yield unchanged(at, "devices-of-one-name", note)
