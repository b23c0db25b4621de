"""Rules for updates that Nomad does in place, reports as a success, and leaves without effect."""

from collections import defaultdict
from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_INFO, SEVERITY_WARNING
from meshplan.v1.plan_pb2 import ACTION_IN_PLACE, ACTION_REPLACE, ACTION_RESTART, Action
from meshplan_server.base.text import quote
from meshplan_server.diff import Difference
from meshplan_server.findings import inputs
from meshplan_server.findings.remedies import refreshing
from meshplan_server.findings.rules import At, Concern, rule
from meshplan_server.nomad import environment
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.needs import Consumer, Need
from meshplan_server.registrations.delta import FROZEN_ENVIRONMENT, SKIP_NOTES
from meshplan_server.registrations.fields import changed_fields
from meshplan_server.registrations.placement import readable
from meshplan_server.registrations.services import runs_to_completion
from meshplan_server.schema import JOB
from meshplan_server.schema.paths import ROOT
from meshplan_server.task_start.mentions import mentions

_TASK = JOB.by_name["groups"].block.by_name["tasks"].block
_UNTIL = {ACTION_RESTART: "restarted", ACTION_REPLACE: "replaced"}
# What goes on happening while a task keeps a setting, and whether that can do harm.
_CONSEQUENCES = {
    "restart": ("a failure is still handled by the old policy", SEVERITY_WARNING),
    "leader": ("which task's exit stops the others stays as it was", SEVERITY_WARNING),
    "lifecycle": ("it starts and stops at the old moments", SEVERITY_WARNING),
    "kill_timeout": ("the next stop still waits for the old time", SEVERITY_WARNING),
    "kill_signal": ("the next stop still sends the old signal", SEVERITY_WARNING),
    "logs": ("its logs are still rotated the old way", SEVERITY_INFO),
}


def unmet(group: GroupAnalysis, consumer: Consumer) -> list[Need]:
    """The needs of this consumer that Nomad's update in place leaves unmet."""
    if group.level <= ACTION_IN_PLACE or not group.update.in_place:
        return []
    needs = (need for need in group.needs if need.level > ACTION_IN_PLACE)
    return [need for need in needs if need.consumer is consumer and not _is_about_place(need)]


def _is_about_place(need: Need) -> bool:
    """Nomad moves the allocations that such an edit concerns. Those that stay need nothing."""
    return bool(need.difference and need.difference.declared.rule in ("datacenters", "node_pool"))


def _unmet_fields(group: GroupAnalysis) -> list[tuple[Difference, Action.ValueType]]:
    """The edits of plain fields that stay without effect, each with the action that it needs."""
    needs = unmet(group, Consumer.FIELD)
    return [(need.difference, need.level) for need in needs if need.difference]


def _never_starts(group: GroupAnalysis, task: str) -> bool:
    old, new = group.update.old, group.update.new
    if not (old and new and task in old.tasks and task in new.tasks):
        return False
    return old.tasks[task].lifecycle.hook == "poststop" and not runs_to_completion(new.tasks[task])


def _is_reordering(old: object, new: object) -> bool:
    if isinstance(old, list) and isinstance(new, list):
        return sorted(map(repr, old)) == sorted(map(repr, new))
    return False


def _served_a_check(group: GroupAnalysis, value: object) -> bool:
    """Whether the value is a path that the proxy exposed for one of the old version's checks."""
    services = group.update.old.group.services if group.update.old else ()
    paths = [check.path for service in services for check in service.checks if check.expose]
    return isinstance(value, dict) and value.get("path") in paths


@rule("stale-task-setting", SEVERITY_WARNING, SEVERITY_INFO, inputs=[inputs.versions])
def stale_task_setting(group: GroupAnalysis) -> Iterator[Concern]:
    """A running task keeps a setting that it read when it started.

    `restart`, `leader` and `lifecycle` are read when the allocation starts; `kill_timeout`,
    `kill_signal` and `logs` when the task does. Nomad updates them in place all the same.
    """
    tasks: dict[str, dict[str, tuple[Difference, Action.ValueType]]] = defaultdict(dict)
    for edit, level in _unmet_fields(group):
        path, side = edit.path, group.update.new if edit.new_path else group.update.old
        if side and path.in_task:
            name, field = path.task.read(side.job).name, str(path.in_task[0])
            if not (field == "lifecycle" and _never_starts(group, name)):
                tasks[field].setdefault(name, (edit, level))
    for field, needs in tasks.items():
        edit, level = next(iter(needs.values()))
        consequence, severity = _CONSEQUENCES.get(field, ("", SEVERITY_INFO))
        who = (
            f"task {quote(next(iter(needs)))} keeps its"
            if len(needs) == 1
            else f"tasks {', '.join(map(quote, needs))} keep their"
        )
        what = (
            "service identity" if field == "services" else f"{_TASK.by_name[field].title} setting"
        )
        message = f"{who} old {what} until {_UNTIL[level]}"
        details = [consequence] if consequence else []
        yield Concern(At.of(edit), message, refreshing.refresh(group, level), details, severity)


@rule("task-never-starts", SEVERITY_ERROR, inputs=[inputs.versions])
def task_never_starts(group: GroupAnalysis) -> Iterator[Concern]:
    """A poststop task is changed in place into one that should keep running, and never starts.

    The allocation still treats it as a poststop task, and holds it back until the other tasks stop.
    So the allocation never becomes healthy.
    """
    if not unmet(group, Consumer.FIELD):
        return
    side = group.update.side
    for name in side.tasks:
        if _never_starts(group, name):
            message = f"task {quote(name)} will never start, and a deployment will fail"
            detail = "the running allocation still holds it back as a poststop task"
            yield Concern(At(side.task_at(name)), message, refreshing.replace_now(group), [detail])


@rule("stale-allocation-setup", SEVERITY_WARNING, SEVERITY_INFO, inputs=[inputs.versions])
def stale_allocation_setup(group: GroupAnalysis) -> Iterator[Concern]:
    """A setting changes in place, but Nomad applies it only when an allocation starts.

    The rules that send traffic through a transparent proxy are written once, when the network is
    created, so adding, editing or removing `transparent_proxy` does nothing to them. Likewise a
    service's `identity` is exchanged for a Consul token only once.
    """
    edits = [(edit, level) for edit, level in _unmet_fields(group) if not edit.path.task]
    by_subject = {
        "transparent_proxy" in edit.path: (edit, level) for edit, level in reversed(edits)
    }
    for is_proxy, (edit, level) in by_subject.items():
        at, fix = At.of(edit), refreshing.refresh(group, level)
        if is_proxy:
            message = "traffic is still redirected as before, whatever transparent_proxy now says"
            yield Concern(at, message, fix, ["consul-cni runs only when the network is created"])
        else:
            message = f"running allocations keep the old {edit.field.title} until {_UNTIL[level]}"
            yield Concern(at, message, fix, severity=SEVERITY_INFO)


@rule("stale-environment", SEVERITY_INFO, SEVERITY_WARNING, inputs=[inputs.versions])
def stale_environment(group: GroupAnalysis) -> Iterator[Concern]:
    """A variable such as `NOMAD_JOB_NAME` changes, and running tasks keep the old value.

    A task's environment is fixed when its allocation starts. It is a warning if the job mentions
    the variable.
    """
    side = group.update.side
    needs = unmet(group, Consumer.ENVIRONMENT)
    # Most tasks share their values.
    names_in = {
        key: dict.fromkeys(n for n in values if not n.startswith(environment.UPSTREAM_PREFIX))
        for key, values in {id(need.values): need.values for need in needs}.items()
    }
    stale = {need.task: names for need in needs if (names := names_in[id(need.values)])}
    if not stale:
        return
    details = [
        f"{mention.where} of task {quote(task)} reads ${{{hit}}}"
        for task, names in stale.items()
        for mention in mentions(side, side.tasks[task])
        if (hit := mention.among(names))
    ]
    variables = ", ".join(dict.fromkeys(name for names in names_in.values() for name in names))
    at = At(ROOT.child("name") if "NOMAD_JOB_NAME" in variables else side.at)
    severity = SEVERITY_WARNING if details else SEVERITY_INFO
    fix = refreshing.refresh(group, ACTION_REPLACE)
    yield Concern(
        at, f"running tasks keep the old {variables}", fix, list(dict.fromkeys(details)), severity
    )


@rule("consul-not-updated", SEVERITY_WARNING, SEVERITY_INFO, inputs=[inputs.versions])
def consul_not_updated(group: GroupAnalysis) -> Iterator[Concern]:
    """Nomad accepts an edit to a service, sidecar or check, and never sends it to Consul.

    The client sends a service again only if it sees a change, and it does not compare
    `local_service_port`, proxy `config`, `expose`, sidecar `meta` and some other fields. If a field
    that it does compare, such as a tag, is edited in the same update, all the edits are sent. It is
    information if only an order or a check's initial status differs, or if the path that was
    exposed for a removed check stays exposed.
    """
    for need in unmet(group, Consumer.REGISTRATION):
        delta = need.delta
        if not delta or not delta.before or not delta.after or delta.skipped == FROZEN_ENVIRONMENT:
            continue
        changed = list(changed_fields(delta.before.body, delta.after.body))
        harmless = all(
            name == "status"
            or _is_reordering(old, new)
            or (not new and _served_a_check(group, old))
            for name, _, old, new in changed
        )
        fields = ", ".join(readable(name).removeprefix("proxy.") for name, *_ in changed)
        message = f"Consul keeps the old {fields} of {quote(readable(delta.after.name))}"
        severity = SEVERITY_INFO if harmless else SEVERITY_WARNING
        fix = refreshing.refresh(group, group.level)
        details = [SKIP_NOTES[delta.skipped], *need.caveats]
        yield Concern(At(delta.after.path), message, fix, details, severity)


@rule("stale-envoy-bootstrap", SEVERITY_WARNING, inputs=[inputs.versions])
def stale_envoy_bootstrap(group: GroupAnalysis) -> Iterator[Concern]:
    """A proxy setting that Envoy reads only when it starts changes in place.

    Settings such as `envoy_prometheus_bind_addr` go into Envoy's bootstrap file, which is written
    from Consul's copy of the proxy when its task starts. If Consul has not been sent the edit
    either, a restart may write the file before it is, so the fix is then a replacement.
    """
    skipped = {delta.entry.key for delta in group.deltas if delta.skipped}
    for need in unmet(group, Consumer.BOOTSTRAP):
        assert need.entry
        unsent = need.entry.key in skipped
        message = (
            f"the Envoy of {quote(readable(need.entry.name))} keeps its old"
            f" {', '.join(need.values)}"
        )
        fix = refreshing.refresh(group, ACTION_REPLACE if unsent else group.level)
        yield Concern(At(need.entry.path), message, fix, ["Envoy reads this only when it starts"])


@rule("proxy-identity-lost", SEVERITY_ERROR, inputs=[inputs.versions])
def proxy_identity_lost(group: GroupAnalysis) -> Iterator[Concern]:
    """A Connect service is renamed in place, so its Envoy uses a proxy ID that Consul has lost.

    With the sidecar's task name and port both fixed, nothing forces a replacement. The old proxy is
    deregistered, and the next restart of the sidecar fails the allocation.
    """
    for need in unmet(group, Consumer.PROXY_IDENTITY):
        who = f"task {quote(need.task)}" if need.task else "the proxy"
        at = need.entry.path if need.entry else group.update.side.task_at(need.task)
        message = (
            f"{who} keeps a proxy ID that is removed from Consul, so its next restart will fail"
        )
        yield Concern(At(at), message, refreshing.replace_now(group))


@rule("stale-native-setup", SEVERITY_WARNING, inputs=[inputs.versions])
def stale_native_setup(group: GroupAnalysis) -> Iterator[Concern]:
    """A task becomes Connect-native, or stops being so, and keeps its old Consul settings.

    A native task is given Consul's address and certificates when it starts, and only if it was
    already native when its allocation started.
    """
    for need in unmet(group, Consumer.NATIVE):
        state = "will not be given" if need.level == ACTION_REPLACE else "keeps"
        message = (
            f"task {quote(need.task)} {state} a native service's Consul settings, such as"
            " CONSUL_HTTP_ADDR"
        )
        at = group.update.side.task_at(need.task).child("kind")
        yield Concern(At(at), message, refreshing.refresh(group, need.level))


@rule("stale-check-restart", SEVERITY_WARNING, inputs=[inputs.versions])
def stale_check_restart(group: GroupAnalysis) -> Iterator[Concern]:
    """`check_restart` is removed, and a failing check still restarts the task.

    The client starts watching a check at every update, but stops only when the check is gone.
    """
    for need in unmet(group, Consumer.CHECK_WATCHER):
        assert need.entry
        message = (
            f"check {quote(readable(need.entry.name))} will still restart the task when it fails"
        )
        yield Concern(At(need.entry.path), message, refreshing.refresh(group, need.level))
