"""Bugs of workload identities, of Vault tokens, and of `secret` blocks."""

from collections.abc import Iterator

from meshplan_server.admission import AdmittedJob
from meshplan_server.base.remembered import remembered
from meshplan_server.findings.bugs.bug import Harm, as_written
from meshplan_server.nomad.job_types import is_batch, launches_children
from meshplan_server.plan.group_version import groups_of
from meshplan_server.schema.paths import Path
from meshplan_server.task_start import unfilled
from meshplan_server.task_start.group import GroupStart


@as_written(
    20344,
    "1.7.0-1.7.7",
    "the workload identity is signed for the service's name with its variable not filled in, so"
    " Consul gives no token for the real name",
    "write the service's name out",
    Harm.BREAKS,
)
def service_with_identity_has_variable_name(group: GroupStart) -> Iterator[Path]:
    for service, at in group.side.all_services():
        if service.provider == "consul" and service.HasField("identity") and "${" in service.name:
            yield at.child("name")


@remembered
def _identities_after_a_service_without(admitted: AdmittedJob) -> dict[Path, list[Path]]:
    """By group. The server goes through the services of the whole job, in this order."""
    found: dict[Path, list[Path]] = {}
    one_lacks_it = False
    for side in groups_of(admitted).values():
        for service, at in side.all_services():
            if not service.HasField("identity"):
                one_lacks_it = True
            elif one_lacks_it and service.provider == "consul":
                found.setdefault(side.at, []).append(at)
    return found


@as_written(
    19986,
    "1.7.0-1.7.6",
    "the server panics when it signs the workload identity, because an earlier service of the job"
    " has none",
    "put the services that have an identity first, or into a job of their own",
    Harm.BREAKS,
)
def service_with_identity_follows_one_without(group: GroupStart) -> list[Path]:
    return _identities_after_a_service_without(group.side.admitted).get(group.at, [])


@as_written(
    22226,
    "1.7.3-1.7.9 1.8.0-1.8.1",
    "the workload identity logs in to Consul's default partition, not the group's",
    "have the clients use their own Consul token instead of workload identities",
)
def identity_logs_in_to_a_partition(group: GroupStart) -> Iterator[Path]:
    has_partition = group.group.consul.partition not in ("", "default")
    if has_partition and any(one.HasField("identity") for one, _ in group.side.all_services()):
        yield group.at.child("consul", "partition")


@as_written(
    19490,
    "1.7.0-1.7.3",
    "the token of the task's Consul identity is not put in CONSUL_TOKEN or secrets/consul_token",
    "give the task a Consul token in another way, such as from Vault",
)
def task_reads_its_consul_token(group: GroupStart) -> Iterator[Path]:
    for one in group.tasks:
        if not any(identity.name.startswith("consul_") for identity in one.task.identities):
            continue
        is_its_own = "CONSUL_TOKEN" in {*one.task.env, *one.variables.from_templates.names}
        text = one.task.SerializeToString()
        if b"/consul_token" in text or (b"CONSUL_TOKEN" in text and not is_its_own):
            yield one.at


@as_written(
    23902,
    "1.7.0-1.8.4",
    "the sub claim of the workload identity holds the ID of each launch, which is new every time",
    "have the service that accepts the identity go by its nomad_job_id claim",
    Harm.MAY_NEVER_SHOW,
)
def launched_job_has_identity(group: GroupStart) -> Iterator[Path]:
    for one in group.tasks if launches_children(group.job) else ():
        for index, identity in enumerate(one.task.identities):
            if not identity.name.startswith(("consul_", "vault_")):
                yield one.at.child("identities", index)


@as_written(
    19268,
    "-1.5.11 1.6.0-1.6.4",
    "a poststop task gets no Vault token once its allocation is told to stop, so it fails",
    "have a prestart task write what it needs to alloc/, and remove its vault block",
)
def poststop_task_needs_vault(group: GroupStart) -> Iterator[Path]:
    """A batch job's allocation usually ends by itself, and is then not affected."""
    for one in () if is_batch(group.job) else group.tasks:
        if one.task.lifecycle.hook == "poststop" and one.task.HasField("vault"):
            yield one.at.child("lifecycle")


@as_written(
    27569,
    "1.11.0-1.11.3",
    "the secret plugin is given its env as it is written, with no ${...} filled in",
    "write the value out, or set it in the Nomad client's own environment",
)
def secret_plugin_env_has_variables(group: GroupStart) -> Iterator[Path]:
    for one in group.tasks:
        for index, secret in enumerate(one.task.secrets):
            for key in sorted(secret.env):
                if "${" in secret.env[key]:
                    yield one.at.child("secrets", index, "env", key)


@as_written(
    28212,
    "1.11.0-1.11.9 2.0.0-2.0.5",
    "${secret...} is not filled in within tags, or a check's headers and arguments",
    "set it in the task's env, and refer to that variable",
)
def secret_in_tags_or_check(group: GroupStart) -> Iterator[Path]:
    for one in group.tasks:
        if one.task.secrets:
            yield from unfilled.secrets_in_lists(group.side, one.task, one.at, one.variables)


@as_written(
    28237,
    "1.11.0-1.11.9 2.0.0-2.0.5",
    "secret blocks are not read again after the Nomad client restarts, so the task's next restart"
    " has no ${secret...} values",
    "replace the allocations of a node after its client has restarted",
    Harm.MAY_NEVER_SHOW,
)
def task_has_secrets(group: GroupStart) -> Iterator[Path]:
    """Every job with a `secret` block has this, so it is said only of a release that was named."""
    if group.target.version_given and not is_batch(group.job):
        yield from (one.at.child("secrets", 0) for one in group.tasks if one.task.secrets)
