"""Rules about Nomad's own services, and the checks that the client runs for them."""

from collections.abc import Hashable, Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_INFO, SEVERITY_WARNING
from meshplan.v1.service_pb2 import Check, Service
from meshplan_server.base.text import quote
from meshplan_server.findings import inputs
from meshplan_server.findings.not_in_effect import unmet
from meshplan_server.findings.remedies import refreshing
from meshplan_server.findings.rules import At, Concern, Fix, rule
from meshplan_server.nomad.checks import nomad_check_key, nomad_check_request
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.needs import Consumer
from meshplan_server.plan.needs.nomad_checks import SERVICE_NAME
from meshplan_server.registrations.delta import SKIP_NOTES
from meshplan_server.registrations.placement import readable
from meshplan_server.task_start.group import GroupStart

_START_ANEW = "give the check a new name or interval in the same edit, and it takes effect in place"


@rule("shadowed-nomad-check", SEVERITY_WARNING)
def shadowed_nomad_check(group: GroupStart) -> Iterator[Concern]:
    """Two checks of Nomad's own services look alike to the client, so only the first runs.

    The client tells a group's checks apart without their service's name, port and address, and
    without `header` and `body`. What the second was meant to probe is never probed.
    """
    first: dict[Hashable, tuple[Check, Service]] = {}
    for service, at in group.side.all_services():
        for index, check in enumerate(service.checks if service.provider == "nomad" else ()):
            twin, owner = first.setdefault(nomad_check_key(check, group.target), (check, service))
            if twin is check:
                continue
            runs, wanted = nomad_check_request(twin, owner), nomad_check_request(check, service)
            if differing := [name for name in wanted if wanted[name] != runs[name]]:
                message = f"check {quote(check.name)} of service {quote(service.name)} never runs"
                detail = (
                    f"the client takes it for the check of that name in {quote(owner.name)},"
                    f" which has another {' and '.join(differing)}"
                )
                fix = Fix("give it a name of its own")
                yield Concern(At(at.child("checks", index)), message, fix, [detail])


@rule("stale-nomad-check", SEVERITY_WARNING, SEVERITY_INFO, inputs=[inputs.versions])
def stale_nomad_check(group: GroupAnalysis) -> Iterator[Concern]:
    """A check that Nomad runs itself goes on with its old header, body, port or address.

    With `provider = "nomad"`, the client restarts a check only if its name, type, own `port`, path,
    method or timing changes. It overlooks an edit of `header`, of `body` or of the service, and
    restarting the task does not help. It is information if the only effect is that the results are
    listed under the service's old name.
    """
    for need in unmet(group, Consumer.CHECK_RUNNER):
        assert need.entry
        name, kept = quote(readable(need.entry.name)), [*need.values]
        if harmless := kept == [SERVICE_NAME]:
            message = f"the results of check {name} are still listed under the service's old name"
        else:
            fields = " and ".join(field for field in kept if field != SERVICE_NAME)
            message = f"check {name} goes on using the old {fields}, even after a restart"
        severity = SEVERITY_INFO if harmless else SEVERITY_WARNING
        fix = refreshing.refresh(group, need.level)
        yield Concern(At(need.entry.path), message, fix, [_START_ANEW], severity)


@rule("check-restart-disarmed", SEVERITY_WARNING, inputs=[inputs.versions])
def check_restart_disarmed(group: GroupAnalysis) -> Iterator[Concern]:
    """A Nomad service gets a new name or port in place, which turns its `check_restart` off.

    The client registers the new service and then removes the old one. If a check is the same in
    both, removing the old service ends the watch on it, until the allocation is restarted or
    updated again.
    """
    for need in unmet(group, Consumer.DISARMED_WATCHER):
        assert need.entry
        message = (
            f"check_restart of check {quote(readable(need.entry.name))} is turned off, so a failure"
            " no longer restarts the task"
        )
        details = ["the client stops watching the check when it removes the old service"]
        fix = refreshing.refresh(group, need.level)
        yield Concern(At(need.entry.path), message, fix, [*details, _START_ANEW])


@rule("nomad-catalog-not-updated", SEVERITY_INFO, SEVERITY_WARNING, inputs=[inputs.versions])
def nomad_catalog_not_updated(group: GroupAnalysis) -> Iterator[Concern]:
    """The tags of a Nomad service are reordered, and Nomad's catalog keeps the old order.

    The server takes two lists of tags to be equal if they are equally long and the new one holds
    every old tag. So if the old list has a tag twice, an added tag can be overlooked too, and that
    is a warning.
    """
    for need in unmet(group, Consumer.NOMAD_CATALOG):
        assert need.delta
        before, after = need.delta.before, need.delta.after
        assert before
        assert after
        reordered = set(before.body["tags"]) == set(after.body["tags"])
        what = "order of the tags" if reordered else "tags"
        message = f"Nomad's catalog keeps the old {what} of {quote(readable(after.name))}"
        severity = SEVERITY_INFO if reordered else SEVERITY_WARNING
        fix, details = refreshing.refresh(group, need.level), [SKIP_NOTES[need.delta.skipped]]
        yield Concern(At(after.path.child("tags")), message, fix, details, severity)
