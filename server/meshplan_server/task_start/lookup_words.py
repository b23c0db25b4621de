"""The words in which a plan speaks of lookups."""

from collections.abc import Sequence
from typing import NamedTuple

from meshplan.v1 import lookup_pb2 as pb
from meshplan_server.base.text import quote
from meshplan_server.gotemplate.following import FieldUse

# By store: what one item is called, and the command that writes one.
_ITEMS = {
    pb.STORE_NOMAD_VARIABLES: ("variable", "nomad var put"),
    pb.STORE_CONSUL_KEYS: ("Consul key", "consul kv put"),
    pb.STORE_VAULT: ("Vault secret", "vault kv put"),
}
_WAITS = "the task waits for it, and does not start until it is there"
_RETRIES = "the client tries for about five minutes, and then fails the task"
_ONE_LEVEL_DOWN = "in KV v2 the fields are one level down: write .Data.data in place of .Data"
_FAILS = "the task fails before it starts"


class Cause(NamedTuple):
    what: str  # goes on from the name of a template, a `secret` block or a task
    fix: str
    details: Sequence[str]


def subject(lookup: pb.Lookup, function: str = "") -> str:
    """What the lookup is for, such as `the variable "nomad/jobs/web"`."""
    if lookup.kind == pb.LOOKUP_KIND_LOGIN:
        role = f"as role {quote(lookup.role)}" if lookup.role else "with the default role"
        return f"the login of task {quote(lookup.task)} to Vault {role}"
    if lookup.store == pb.STORE_CONSUL_CATALOG:
        return f"the Consul datacenter {quote(lookup.datacenter)}"
    if function and not lookup.path:
        return f"what task {quote(lookup.task)} looks up with {quote(function)}"
    noun = "Vault path" if lookup.kind == pb.LOOKUP_KIND_WRITE else _ITEMS[lookup.store][0]
    noun += "s under" if lookup.kind == pb.LOOKUP_KIND_LIST else ""
    place = f" in datacenter {quote(lookup.datacenter)}" if lookup.datacenter else ""
    version = f"version {lookup.version} of " if lookup.version else ""
    return f"{version}the {noun} {quote(lookup.path)}{place}"


def of_login(answer: pb.LookupAnswer) -> Cause | None:
    """None unless the login is known to fail."""
    role = quote(answer.lookup.role or answer.role)
    who = f"logs in to Vault as role {role}"
    if not (answer.lookup.role or answer.role):
        who = "logs in to Vault with the default role"
    if answer.existence == pb.EXISTENCE_MISSING:
        fix = _with_nearest(answer.nearest, "create the role before the job is submitted")
        return Cause(f"{who}, which does not exist", fix, [_FAILS])
    if answer.permission != pb.PERMISSION_DENIED:
        return None
    details = [answer.why_denied, _FAILS] if answer.why_denied else [_FAILS]
    fix = "name a role that admits this job, or change Vault's settings so that this one does"
    return Cause(f"{who}, which does not admit it", fix, details)


def of_no_datacenter(answer: pb.LookupAnswer) -> Cause:
    what = (
        f"reads from the datacenter {quote(answer.lookup.datacenter)}, which Consul does not have"
    )
    fix = _with_nearest(
        answer.nearest, 'leave out "@" and the name, to read the datacenter of the node'
    )
    return Cause(what, fix, [_RETRIES])


def of_absence(answer: pb.LookupAnswer) -> Cause:
    lookup = answer.lookup
    reads, details = f"reads {subject(lookup)}", [_RETRIES if answer.engine else _WAITS]
    if answer.existence == pb.EXISTENCE_NO_MOUNT:
        fix = _with_nearest(answer.nearest, "enable the engine before the job is submitted")
        return Cause(f"{reads}, where Vault has no secrets engine", fix, [_RETRIES])
    if answer.existence == pb.EXISTENCE_DELETED:
        fix = "bring it back with `vault kv undelete`, or write a new version"
        return Cause(f"{reads}, which has been deleted", fix, details)
    absent = (
        "of which there are none" if lookup.kind == pb.LOOKUP_KIND_LIST else "which does not exist"
    )
    if lookup.namespace:
        absent += f" in namespace {quote(lookup.namespace)}"
    if answer.engine == pb.VAULT_ENGINE_KV_V1 and "/data/" in lookup.path:
        details.append("the engine is KV v1, whose paths have no data step")
    if answer.permission == pb.PERMISSION_DENIED:
        details.append("nor does any policy let the task read that path")
    create = f"write it with `{_ITEMS[lookup.store][1]}` before the job is submitted"
    return Cause(f"{reads}, {absent}", _with_nearest(answer.nearest, create), details)


def of_destruction(lookup: pb.Lookup, fails: bool) -> Cause:
    course = _FAILS if fails else "the task gets a secret with no fields"
    return Cause(
        f"reads {subject(lookup)}, which has been destroyed", "write a new version", [course]
    )


def of_denial(answer: pb.LookupAnswer, function: str) -> Cause:
    lookup = answer.lookup
    if lookup.without_token:
        what = f"reads {subject(lookup)} with no token"
        return Cause(what, "add a vault block to the task", [_RETRIES])
    if lookup.store == pb.STORE_NOMAD_VARIABLES:
        fix = (
            "attach a policy to the job with `nomad acl policy apply -job`, or move the variable to"
            " one of the task's own paths"
        )
        course = {"nomadVarList": "the list is empty", "nomadVarListSafe": _WAITS}
        what = f"reads {subject(lookup)}, which no policy lets the task read"
        return Cause(what, fix, [course.get(function, _RETRIES)])
    right = {pb.LOOKUP_KIND_WRITE: "update", pb.LOOKUP_KIND_LIST: "list"}.get(lookup.kind, "read")
    role = f"role {quote(answer.role)}" if answer.role else "the task's role"
    path = quote(answer.requested_path or lookup.path)
    details = [_RETRIES]
    if answer.requested_path.rstrip("/") not in ("", lookup.path):
        details.append(f"the engine is KV v2, so the client asks for {path}")
    what = f"asks for {subject(lookup)}, which Vault's policies do not let the task {right}"
    return Cause(what, f"grant {right} on {path} in a policy of {role}", details)


def of_missing_field(
    lookup: pb.Lookup, use: FieldUse, depth: int, meant: str, fails: bool, is_block: bool
) -> Cause:
    """The name at `depth` of the use's path is not in a KV v2 secret."""
    name, course = quote(use.path[depth]), _FAILS
    if not fails:
        course = "the reference stays in the text as it is written"
        course = course if is_block else "the template writes <no value> there"
    if depth > 1:
        fix = _with_nearest(meant, "add the field to the secret")
        return Cause(f"takes {name} from {subject(lookup)}, which has no such field", fix, [course])
    fix = 'set engine = "kv_v2" in the config of the secret block' if is_block else _ONE_LEVEL_DOWN
    return Cause(f"takes {name} from {subject(lookup)} as if its engine were KV v1", fix, [course])


def of_plain_value(lookup: pb.Lookup, name: str, field: str) -> Cause:
    what = f"takes {quote(name)} from {quote(field)} of {subject(lookup)}, which holds no fields"
    return Cause(what, "if the value is a text in JSON, give it to parseJSON first", [])


def of_loop_over_data(lookup: pb.Lookup) -> Cause:
    what = f"loops over {subject(lookup)} as if its engine were KV v1"
    return Cause(what, _ONE_LEVEL_DOWN, ["it meets data and metadata, and not the secret's fields"])


def of_unusable_name(lookup: pb.Lookup, name: str) -> Cause:
    """`name` is empty if it may not be shown."""
    details = [f"the field is {quote(name)}"] if name else []
    details += ["a secret block takes only letters, digits, _, . and / in a name", _FAILS]
    what = f"reads {subject(lookup)}, which has a field whose name Nomad refuses"
    return Cause(what, "rename the field, or read the secret with a template", details)


def of_unseen_fields(lookup: pb.Lookup, *, reads_as_v2: bool) -> tuple[str, str]:
    """Why the names in an item are not checked, and how to check them."""
    if lookup.store == pb.STORE_NOMAD_VARIABLES:
        why = "Nomad tells the names of a variable's items only together with their values"
        return why, "compare them with what `nomad var get` shows"
    if reads_as_v2:
        why = "its engine is KV v1, where .Data.data works only if a field is called data"
        return why, "unless the secret has such a field, write .Data in place of .Data.data"
    why = "KV v1 tells the names of a secret's fields only together with their values"
    return why, "compare them with what `vault kv get` shows"


def _with_nearest(nearest: str, otherwise: str) -> str:
    return f"did you mean {quote(nearest)}? If not, {otherwise}" if nearest else otherwise
