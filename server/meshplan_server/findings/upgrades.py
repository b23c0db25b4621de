"""Rules about what a newer Nomad makes of a job that an older one stored."""

from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan.v1.group_pb2 import Group
from meshplan.v1.task_pb2 import Task
from meshplan_server.base.text import quote
from meshplan_server.findings.rules import At, Concern, Fix, rule
from meshplan_server.nomad.versions import Trait
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.schema.paths import is_set
from meshplan_server.task_start.drivers.permissions import PRIVILEGED, upgrade_restricts_modes
from meshplan_server.task_start.group import GroupStart
from meshplan_server.task_start.template_reads import first_of_consul
from meshplan_server.task_start.templates import templates_of

_BRIDGE_PLUGIN = "plugins.cni.version.bridge"


@rule("clients-must-report-cni", SEVERITY_WARNING, does_harm=True)
def clients_must_report_cni(group: GroupAnalysis) -> Iterator[Concern]:
    """A group with a bridge network gains constraints that a client before Nomad 1.8 cannot meet.

    From 1.8 the server requires five CNI plugins of version 0.4.0 or later, and only a client of
    1.8 or later reports them. Until its next submission the job keeps running and restarting
    without them, so this can surface long after the servers were upgraded. Nothing is said if the
    nodes are given and all of them report their plugins.
    """
    old, new = group.update.old, group.update.new
    if not (old and new and old.admitted.written.is_stored):
        return
    if _bridge_of(old.group) is None or (index := _bridge_of(new.group)) is None:
        return
    if _needs_plugins(old.group) or not _needs_plugins(new.group):
        return
    nodes = group.job.cluster.nodes.values()
    if not nodes or any(_BRIDGE_PLUGIN not in (node.attributes or {}) for node in nodes):
        message = (
            f"group {quote(new.group.name)} gains constraints on the versions of its CNI plugins,"
            " and cannot be placed on a client that does not report them"
        )
        fix = Fix("before you submit it, upgrade the clients to Nomad 1.8 or later")
        details = ["`nomad node status -verbose` lists them as plugins.cni.version.*"]
        yield Concern(At(new.at.child("networks", index, "mode")), message, fix, details)


def _bridge_of(group: Group) -> int | None:
    return next((i for i, network in enumerate(group.networks) if network.mode == "bridge"), None)


def _needs_plugins(group: Group) -> bool:
    return any(_BRIDGE_PLUGIN in constraint.attribute for constraint in group.constraints)


@rule("consul-identity-lost", SEVERITY_WARNING, does_harm=True)
def consul_identity_lost(group: GroupAnalysis) -> Iterator[Concern]:
    """A task loses its Consul identity, and one of its templates reads Consul.

    Before Nomad 1.10 the servers' `task_identity` went to every task with a template. From 1.10 it
    goes only to a task that has a `consul` block, or whose group has one. Without it the template
    reads with the client's own token, if there is one.
    """
    old, new = group.update.old, group.update.new
    if not (old and new) or new.target.has(Trait.CONSUL_IDENTITY_FOLLOWS_TEMPLATES):
        return
    losing = {
        name
        for name, task in new.tasks.items()
        if task.templates
        and name in old.tasks
        and _has_consul_identity(old.tasks[name])
        and not _has_consul_identity(task)
        and not new.target.consul_identity(new.group, task)
    }

    for template in templates_of(new):
        if template.task.name in losing and (read := first_of_consul(template)):
            losing.remove(template.task.name)
            fault = template.fault(
                read.call.offset,
                f"reads Consul with {quote(read.call.function)}, and the task loses its identity"
                " for that",
                "add an empty consul block to the task",
                "from Nomad 1.10 a template alone no longer brings one",
                "unless the client's own token may read it, the task will not start",
            )
            yield Concern.of(fault)


def _has_consul_identity(task: Task) -> bool:
    return any(identity.name.startswith("consul_") for identity in task.identities)


@rule("clients-must-allow-mode", SEVERITY_WARNING, does_harm=True)
def clients_must_allow_mode(group: GroupAnalysis) -> Iterator[Concern]:
    """After an upgrade, a client refuses a Docker task's namespace mode unless it allows it.

    From Nomad 2.0.4 (Enterprise: 1.11.8 and 1.10.14), `ipc_mode`, `pid_mode`, `userns_mode` and
    `uts_mode` need `allow_privileged` or `allowed_modes` in the client's docker plugin. A running
    task fails at its next restart, with no submission. Nothing is said if the nodes are given and
    all of them allow privileged containers.
    """
    new = group.update.new
    if not new or not upgrade_restricts_modes(new.target):
        return
    nodes = group.job.cluster.nodes.values()
    if nodes and all((node.attributes or {}).get(PRIVILEGED) == "true" for node in nodes):
        return
    for task in GroupStart(new).tasks:
        for asked in task.permissions:
            if asked.is_for_a_mode:
                message = (
                    f"task {quote(task.task.name)} may not start once its client is upgraded:"
                    f" {asked.cause}, which the client must then allow"
                )
                yield Concern(At(asked.at), message, Fix(asked.fix).after("before the upgrade, "))


@rule("system-count-zero", SEVERITY_WARNING)
def system_count_zero(group: GroupAnalysis) -> Iterator[Concern]:
    """A system group with `count = 0` starts or stops on every node, because Nomad was upgraded.

    From Nomad 1.5.2 to 1.9.3 that count is read as 1. In earlier and later releases the group runs
    nowhere.
    """
    old, new, after = group.update.old, group.update.new, group.job.after
    if not (old and new and after and old.admitted.written.is_stored):
        return
    at = new.at.child("count")
    if new.job.type != "system" or old.group.count == new.group.count:
        return
    if not is_set(after.written.job, at) or at.read(after.written.job):
        return
    name = quote(new.group.name)
    if new.group.count:
        message = f"group {name} starts on every node: this Nomad reads its count = 0 as 1"
        details = ["it starts as soon as the servers are upgraded, with no submission"]
        yield Concern(At(at), message, Fix("remove the group, or stop the job, first"), details)
    elif _may_have_read_zero_as_one(old, new):
        message = f"group {name} stops on every node: Nomad no longer reads count = 0 as 1"
        yield Concern(At(at), message, Fix("if it should go on running, remove its count"))


def _may_have_read_zero_as_one(old: GroupVersion, new: GroupVersion) -> bool:
    if previous := new.target.previous:
        return previous.has(Trait.SYSTEM_COUNT_IS_AT_LEAST_ONE)
    # Only a server before 1.10 gives a group a consul block that its file lacks.
    return old.group.HasField("consul") and not new.group.HasField("consul")
