"""What each task of a group asks Nomad, Consul and Vault for before it starts."""

from __future__ import annotations

import enum
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from meshplan.v1 import lookup_pb2 as pb
from meshplan.v1.task_pb2 import Secret, Task
from meshplan_server.base.text import quote
from meshplan_server.gotemplate import Call, Source
from meshplan_server.gotemplate.following import FieldUse, Names, follow
from meshplan_server.gotemplate.kinds import FIELDS, Kind
from meshplan_server.gotemplate.known_functions import UnknownError
from meshplan_server.gotemplate.lookups import LOOKUPS
from meshplan_server.gotemplate.queries import Malformed, Query, read_query
from meshplan_server.gotemplate.rehearsal import Environment
from meshplan_server.gotemplate.values import Sample
from meshplan_server.nomad import variables
from meshplan_server.nomad.environment import REFERENCE
from meshplan_server.nomad.job_types import launches_children
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.schema import values
from meshplan_server.schema.paths import Path
from meshplan_server.task_start import texts
from meshplan_server.task_start.template_environment import environment_of
from meshplan_server.task_start.templates import TaskTemplate, TemplateFault, templates_of

# The answers to a job's lookups, each under the bytes of its `lookup`.
Answers = Mapping[bytes, pb.LookupAnswer]

_REQUESTS = {
    Source.NOMAD_VARIABLE: (pb.STORE_NOMAD_VARIABLES, pb.LOOKUP_KIND_READ),
    Source.NOMAD_VARIABLE_PREFIX: (pb.STORE_NOMAD_VARIABLES, pb.LOOKUP_KIND_LIST),
    Source.CONSUL_KEY: (pb.STORE_CONSUL_KEYS, pb.LOOKUP_KIND_READ),
    Source.CONSUL_KEY_PREFIX: (pb.STORE_CONSUL_KEYS, pb.LOOKUP_KIND_LIST),
    Source.CONSUL_SERVICE: (pb.STORE_CONSUL_CATALOG, pb.LOOKUP_KIND_LIST),
    Source.CONSUL_CATALOG: (pb.STORE_CONSUL_CATALOG, pb.LOOKUP_KIND_LIST),
    Source.VAULT_SECRET: (pb.STORE_VAULT, pb.LOOKUP_KIND_READ),
    Source.VAULT_FOLDER: (pb.STORE_VAULT, pb.LOOKUP_KIND_LIST),
}
# The client turns a `secret` block into a template that calls one of these.
FUNCTION_OF_PROVIDER = {"nomad": "nomadVar", "vault": "secret"}
_OF_A_SECRET = re.compile(r"\$\{secret\.(\w+)\.([\w-]+)\}")
_LONGEST_PATH = 1024
_COMPUTED = "its path is worked out only when the task starts"


class TaskLookup(NamedTuple):
    """A lookup, and the place in the job that makes it."""

    lookup: pb.Lookup
    task: Task
    owner: TaskTemplate | Secret | None  # None for the login that a `vault` block makes
    at: Path
    call: Call  # for a block, the call that the client makes of it
    fields: Sequence[FieldUse] = ()
    why_not_asked: str = ""  # set if meshplan cannot ask the cluster about it

    @property
    def key(self) -> bytes:
        return self.lookup.SerializeToString()

    @property
    def waits(self) -> bool:
        """Whether the task cannot start without the item."""
        return not self.owner or LOOKUPS[self.call.function].waits

    def fault(
        self, what: str, fix: str, *details: str, severity: int = 0, offset: int | None = None
    ) -> TemplateFault:
        """`what` goes on from the name of the template, the block or the task."""
        if isinstance(self.owner, TaskTemplate):
            place = self.call.offset if offset is None else offset
            return self.owner.fault(place, what, fix, *details, severity=severity)
        block = f"secret {quote(self.owner.name)} of " if self.owner else ""
        message = f"{block}task {quote(self.task.name)} {what}"
        return TemplateFault(self.at, None, message, fix, details, severity)


class Harm(enum.Enum):
    NO_LOGIN = enum.auto()
    NO_START = enum.auto()
    WRONG_TEXT = enum.auto()


class Trouble(NamedTuple):
    """What the cluster's answer shows to be wrong with a lookup."""

    harm: Harm
    fault: TemplateFault


def lookups_of(side: GroupVersion, answers: Answers | None = None) -> list[TaskLookup]:
    """With answers, a branch that `keyExists` or the like rules out is left out too."""
    if (key := (lookups_of, bool(answers))) not in side.answers:  # a group meets only one cluster
        side.answers[key] = list(_all_of(side, answers or {}))
    found: list[TaskLookup] = side.answers[key]
    return found


def names_in(answer: pb.LookupAnswer) -> Names:
    """The names in what `secret` gives, as far as the answer tells them."""

    def inside(field: pb.FieldNames) -> Names | None:
        return {name: inside(one) for name, one in field.names.items()} or None

    data: Names | None = None
    if answer.engine == pb.VAULT_ENGINE_KV_V2:
        fields = (inside(answer.fields) or {}) if answer.HasField("fields") else None
        data = {"data": fields, "metadata": None}
    return dict.fromkeys(FIELDS[Kind.SECRET]) | {"Data": data}


def is_for_kv_v2(block: Secret) -> bool:
    return _setting(block, "engine") == "kv_v2"


def why_refused(block: Secret) -> str:
    """Why a client cannot use the path of a block of Nomad's own providers. Empty if it may."""
    if block.provider in FUNCTION_OF_PROVIDER and re.search("[(){}]", block.path):
        return "a client fills nothing into this path, and refuses braces and parentheses in it"
    if block.provider == "nomad" and "@" in block.path:
        return "a namespace goes into the config of the block, and not after an @"
    return (
        variables.why_impossible(block.path.strip().strip("/")) if block.provider == "nomad" else ""
    )


def _setting(block: Secret, name: str) -> object:
    return values.load(block.config[name]) if name in block.config else None


def _all_of(side: GroupVersion, answers: Answers) -> Iterator[TaskLookup]:
    for position, task in enumerate(side.group.tasks):
        if task.HasField("vault"):
            yield _login(side, task, side.at.child("tasks", position, "vault"))
        if task.secrets:
            taken = _fields_taken(task, at := side.at.child("tasks", position))
            for index, block in enumerate(task.secrets):
                path_at = at.child("secrets", index, "path")
                yield from _of_block(side, task, block, path_at, taken.get(block.name, ()))
    for template in templates_of(side):
        if template.tree and any(_may_be_checked(read.call) for read in template.reads):
            known = partial(_known, template, answers)
            for call, fields in follow(template.tree, _environment(template), known):
                if made := _made_by(call, side, template.task):
                    lookup, why = made
                    yield TaskLookup(
                        lookup, template.task, template, template.at, call, fields, why
                    )


def _may_be_checked(call: Call) -> bool:
    """A list of services or nodes holds no task back, unless it names a wrong datacenter."""
    store, _ = _REQUESTS.get(LOOKUPS[call.function].source, (None, None))
    if store == pb.STORE_CONSUL_CATALOG:
        return any(one is None or "@" in str(one) for one in call.arguments)
    return bool(store)


def _environment(template: TaskTemplate) -> Environment:
    """What `env` gives once the job is submitted to the namespace and the region of the plan."""
    job, task, of_any_submission = template.side.job, template.task, environment_of(template)
    settled = {
        "NOMAD_NAMESPACE": job.namespace,
        "NOMAD_GROUP_NAME": template.side.group.name,
        "NOMAD_TASK_NAME": task.name,
    }
    if not job.HasField("multiregion"):
        settled["NOMAD_REGION"] = job.region
        if len(job.datacenters) == 1 and "*" not in job.datacenters[0]:
            settled["NOMAD_DC"] = job.datacenters[0]
    if launches_children(job):
        settled["NOMAD_JOB_PARENT_ID"] = job.id

    def value_of(name: str) -> str | None:
        if name not in task.env:
            return settled.get(name) or of_any_submission(name)
        if "${" not in task.env[name]:
            return of_any_submission(name)
        return REFERENCE.sub(filled_in, task.env[name])

    def filled_in(reference: re.Match[str]) -> str:
        is_nomads = reference[1].startswith("NOMAD_") and reference[1] not in task.env
        value = value_of(reference[1]) if is_nomads else None
        if value is None or isinstance(value, Sample):
            raise UnknownError
        return value

    return value_of


def _known(template: TaskTemplate, answers: Answers, call: Call) -> Names | bool | None:
    made = _made_by(call, template.side, template.task) if answers else None
    if not (made and (answer := answers.get(made[0].SerializeToString()))):
        return None
    if call.function == "secret":
        return names_in(answer)
    return {pb.EXISTENCE_FOUND: True, pb.EXISTENCE_MISSING: False}.get(answer.existence)


def _login(side: GroupVersion, task: Task, at: Path) -> TaskLookup:
    lookup = pb.Lookup(
        group=side.group.name,
        task=task.name,
        store=pb.STORE_VAULT,
        kind=pb.LOOKUP_KIND_LOGIN,
        role=task.vault.role,
    )
    return TaskLookup(lookup, task, None, at, Call(0, "", (), True, False), (), _other_vault(task))


def _of_block(
    side: GroupVersion, task: Task, block: Secret, at: Path, taken: Sequence[tuple[str, bool]]
) -> Iterator[TaskLookup]:
    if not (function := FUNCTION_OF_PROVIDER.get(block.provider)):
        return
    if why_refused(block):
        return
    query = block.path
    data: tuple[str, ...] = ("Data", "data") if is_for_kv_v2(block) else ("Data",)
    if function == "nomadVar":
        query, data = f"{query}@{_setting(block, 'namespace') or side.job.namespace}", ()
    call = Call(0, function, (query,), True, False)
    if made := _made_by(call, side, task):
        fields = [
            FieldUse(0, (*data, name), 1, True, must_exist=is_in_config)
            for name, is_in_config in taken
        ]
        yield TaskLookup(made[0], task, block, at, call, fields, made[1])


def _fields_taken(task: Task, at: Path) -> dict[str, list[tuple[str, bool]]]:
    """By BLOCK, each NAME of `${secret.BLOCK.NAME}`, and whether it is in `config`.

    There it must exist. Anywhere else a reference to nothing stays as it is written.
    """
    others = (
        *texts.of_env(task, at),
        *texts.of_artifacts(task, at),
        *texts.of_services(task, at, _OF_A_SECRET),
    )
    taken = defaultdict(list)
    for is_in_config, found in ((True, texts.of_config(task, at)), (False, others)):
        for block, name in (pair for text in found for pair in _OF_A_SECRET.findall(text.text)):
            taken[block].append((name, is_in_config))
    return taken


def _made_by(call: Call, side: GroupVersion, task: Task) -> tuple[pb.Lookup, str] | None:
    """A call's lookup, and why it cannot be asked about. None if there is nothing to check.

    Other rules report a query that is malformed, and a variable that cannot exist.
    """
    if not (request := _REQUESTS.get(LOOKUPS[call.function].source)):
        return None
    store, kind = request
    if call.function == "pkiCert" or (call.function == "secret" and call.arguments[1:]):
        kind = pb.LOOKUP_KIND_WRITE
    lookup = pb.Lookup(group=side.group.name, task=task.name, store=store, kind=kind)
    query = read_query(call.function, call.arguments, side.target.version)
    if query is None:
        is_computed = call.arguments[:1] == (None,) and store != pb.STORE_CONSUL_CATALOG
        return (lookup, _COMPUTED) if is_computed else None
    if isinstance(query, Malformed) or (store == pb.STORE_CONSUL_CATALOG and not query.datacenter):
        return None
    lookup.path = query.name[:_LONGEST_PATH].encode(errors="replace").decode()
    if store == pb.STORE_NOMAD_VARIABLES:
        if kind == pb.LOOKUP_KIND_READ and variables.why_impossible(lookup.path):
            return None
        why = _place_in_nomad(lookup, query, side)
    elif store == pb.STORE_VAULT:
        why = _place_in_vault(lookup, query, task)
    else:
        lookup.recursive = call.function in ("tree", "safeTree")
        why = _place_in_consul(lookup, query, side, task)
    if lookup.path != query.name or not is_plain(query.name):
        why = "its path is one that a URL would change"
    return lookup, why


def is_plain(path: str) -> bool:
    """Whether a server takes the path as it is. With ".." it could lead to any endpoint."""
    steps = path.removesuffix("/").split("/")
    return not path or {"", ".", ".."}.isdisjoint(steps)


def _place_in_nomad(lookup: pb.Lookup, query: Query, side: GroupVersion) -> str:
    lookup.namespace = query.namespace or side.job.namespace
    if lookup.namespace == "*":
        return "it lists every namespace"
    return "it reads another region" if query.region not in ("", side.job.region) else ""


def _place_in_consul(lookup: pb.Lookup, query: Query, side: GroupVersion, task: Task) -> str:
    lookup.datacenter = query.datacenter
    blocks = (task.consul, side.group.consul)
    places = [side.job.consul_namespace, *query.parameters.values()]
    places += (name for one in blocks for name in (one.cluster, one.namespace, one.partition))
    if set(places) <= {"", "default"}:
        return ""
    return "it reads a Consul cluster, namespace, partition or peer other than the default one"


def _place_in_vault(lookup: pb.Lookup, query: Query, task: Task) -> str:
    lookup.role, lookup.without_token = task.vault.role, not task.HasField("vault")
    version = query.parameters.get("version", "0")
    if query.parameters.keys() - {"version"} or not re.fullmatch("[0-9]{1,9}", version):
        return 'it has parameters after "?" other than the number of a version'
    lookup.version = int(version)
    return _other_vault(task)


def _other_vault(task: Task) -> str:
    if task.vault.cluster not in ("", "default"):
        return "the task uses a Vault cluster other than the default one"
    return ""
