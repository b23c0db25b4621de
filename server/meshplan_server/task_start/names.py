"""The names of Nomad's variables, in layers that the tasks of a group or of a job share."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cached_property

from meshplan.v1.task_pb2 import Task
from meshplan_server.admission import AdmittedJob
from meshplan_server.base.remembered import remembered
from meshplan_server.nomad import environment
from meshplan_server.nomad.job_types import launches_children
from meshplan_server.nomad.versions import Trait
from meshplan_server.plan.group_version import GroupVersion

_OF_EVERY_NODE = (
    "node.unique.id",
    "node.unique.name",
    "node.datacenter",
    "node.region",
    "node.class",
)
# In these names, and no others, a character such as a dash becomes an underscore.
_CLEANED = ("NOMAD_ADDR_", "NOMAD_IP_", "NOMAD_PORT_", "NOMAD_HOST_PORT_", "NOMAD_META_")
_PORT_PARTS = ("ADDR", "HOST_ADDR", "IP", "HOST_IP", "PORT", "ALLOC_PORT", "HOST_PORT")
_OLD_PORT_PARTS = ("ADDR", "IP", "PORT")  # of the old `network` block in a task's `resources`


class Names:
    def __init__(self, names: Iterable[str]) -> None:
        self.as_labelled = dict.fromkeys(names)

    def spelt(self, *, in_env: bool) -> dict[str, None]:
        return self.as_labelled if in_env else self._cleaned

    def any_starts_with(self, prefix: str) -> bool:
        at = bisect_left(self._sorted, prefix)
        return at < len(self._sorted) and self._sorted[at].startswith(prefix)

    @cached_property
    def computed_families(self) -> set[str]:
        return {family_of(name) for name in self.as_labelled if "${" in name}

    @cached_property
    def _cleaned(self) -> dict[str, None]:
        return dict.fromkeys(map(cleaned, self.as_labelled))

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self._cleaned)


def cleaned(name: str) -> str:
    return environment.variable_name(name) if name.startswith(_CLEANED) else name


def family_of(name: str) -> str:
    return "_".join(name.split("_", 2)[:2])


def layers(side: GroupVersion, task: Task | None) -> list[Names]:
    """All but those of `of_old_ports`. With no task, what the group's services see."""
    shared = [_of_the_job(side.admitted), _of_the_group(side)]
    return [*shared, _only_for_tasks(side), Names(_of_the_task(side, task))] if task else shared


@remembered
def of_old_ports(side: GroupVersion) -> Names:
    return Names(name for task in side.group.tasks for name in as_others_know_them(task))


def as_others_know_them(task: Task) -> Iterator[str]:
    """The variables of a task's own ports. The task itself has other names for them."""
    return _old_ports(task, _OLD_PORT_PARTS, f"{task.name}_")


def _old_ports(task: Task, parts: tuple[str, ...], owner: str) -> Iterator[str]:
    ports = (port for network in task.resources.networks for port in network.ports)
    return (f"NOMAD_{part}_{owner}{port.label}" for port in ports for part in parts)


def _of_meta(keys: Iterable[str]) -> list[str]:
    return [f"NOMAD_META_{spelling}" for key in keys for spelling in (key, key.upper())]


@remembered
def _of_the_job(whole: AdmittedJob | GroupVersion) -> Names:
    job, names = whole.job, list(_OF_EVERY_NODE)
    if whole.target.has(Trait.NODE_POOL_VARIABLE):
        names.append("node.pool")
    if job.parent_id or launches_children(job):
        names.append("NOMAD_JOB_PARENT_ID")
    dispatched = (*job.parameterized.meta_required, *job.parameterized.meta_optional)
    return Names(names + _of_meta((*sorted(job.meta), *dispatched)))


@remembered
def _of_the_group(side: GroupVersion) -> Names:
    names = _of_meta(sorted(side.group.meta))
    for _, upstream in environment.sidecar_upstreams(side.group):
        names += environment.upstream_variables(upstream)
    ports = (port for network in side.group.networks for port in network.ports)
    return Names(names + [f"NOMAD_{part}_{port.label}" for port in ports for part in _PORT_PARTS])


@remembered
def _only_for_tasks(side: GroupVersion) -> Names:
    networks = side.group.networks if side.target.has(Trait.ALLOC_ADDRESS_VARIABLES) else ()
    ports = (port for one in networks if one.mode not in ("", "host") for port in one.ports)
    parts = ("IP", "ADDR", "INTERFACE")
    return Names(f"NOMAD_ALLOC_{part}_{port.label}" for port in ports for part in parts)


def _of_the_task(side: GroupVersion, task: Task) -> Iterator[str]:
    yield from _of_meta(sorted(task.meta))
    families = ("IPv4", "IPv6") if side.target.has(Trait.IP_FAMILY_VARIABLES) else ()
    yield from _old_ports(task, (*_OLD_PORT_PARTS, "HOST_PORT", *families), "")
    yield "NOMAD_CPU_CORES"  # blank for a task that reserves none
    if task.resources.memory_max:
        yield "NOMAD_MEMORY_MAX_LIMIT"
    if task.HasField("vault") and task.vault.env:
        yield from ("VAULT_TOKEN", "VAULT_NAMESPACE")
    if task.HasField("csi_plugin"):
        yield "CSI_ENDPOINT"
    tokens = [f"NOMAD_TOKEN_{one.name}" for one in task.identities if one.env]
    if task.identity.env:
        tokens.append("NOMAD_TOKEN")
    yield from tokens
    if tokens and side.target.has(Trait.UNIX_ADDRESS_VARIABLE):
        yield "NOMAD_UNIX_ADDR"
