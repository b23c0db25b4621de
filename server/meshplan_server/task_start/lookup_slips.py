"""What the job alone shows of its lookups: slips in paths and names, and which ones are new."""

from collections.abc import Iterable, Iterator

from meshplan.v1 import lookup_pb2 as pb
from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan_server.base.spelling import is_one_slip_from
from meshplan_server.base.text import quote
from meshplan_server.nomad.variables import JOBS, own_paths
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.task_start import lookup_words
from meshplan_server.task_start.lookups import Answers, lookups_of, why_refused
from meshplan_server.task_start.templates import TemplateFault


def variables_of_others(side: GroupVersion, answers: Answers | None) -> Iterator[TemplateFault]:
    """A path outside `nomad/jobs` is shared on purpose. One inside is meant to need no policy."""
    job = side.job
    for made in lookups_of(side, answers):
        lookup, path = made.lookup, made.lookup.path
        if (lookup.store, lookup.kind) != (pb.STORE_NOMAD_VARIABLES, pb.LOOKUP_KIND_READ):
            continue
        answer = (answers or {}).get(made.key, pb.LookupAnswer())
        _, *own = own_paths(job, lookup.group, lookup.task)
        if path in own or answer.existence == pb.EXISTENCE_MISSING:
            continue
        meant = next((one for one in own if is_one_slip_from(path, one)), "")
        if meant and not (answer.existence or _is_of_the_job(path, side)):
            yield made.fault(
                f"reads the variable {quote(path)}, which is one slip away from its own path",
                f"did you mean {quote(meant)}?",
                "unless that variable exists, the task waits for it; with ACLs it needs a policy",
                severity=SEVERITY_WARNING,
            )
        elif path.startswith(f"{JOBS}/") and not answer.permission:
            yield made.fault(
                f"reads the variable {quote(path)}, which needs a policy if ACLs are on",
                "attach a policy to the job with `nomad acl policy apply -job`, or move the "
                "variable to one of the task's own paths",
                f"access follows the job's ID: {', '.join(map(quote, own))}",
            )


def _is_of_the_job(path: str, side: GroupVersion) -> bool:
    """Whether it is named after one of the job's groups or tasks, and so is no slip."""
    for group in side.job.groups:
        for task in group.tasks:
            _, of_job, *below = own_paths(side.job, group.name, task.name)
            if path in (*below, f"{of_job}/{task.name}"):
                return True
    return False


def unusable_secret_paths(side: GroupVersion) -> Iterator[TemplateFault]:
    for position, task in enumerate(side.group.tasks):
        for index, block in enumerate(task.secrets):
            if why := why_refused(block):
                at = side.at.child("tasks", position, "secrets", index, "path")
                message = (
                    f"secret {quote(block.name)} of task {quote(task.name)} has a path that cannot"
                    " be read, so the task never starts"
                )
                yield TemplateFault(at, None, message, "write out a plain, valid path", [why], 0)


def newly_read(
    new: Iterable[GroupVersion], old: Iterable[GroupVersion], answers: Answers | None
) -> dict[str, pb.Store.ValueType]:
    """The variables, keys, secrets and roles that only the new groups name, with their stores."""
    named = dict(_named_by(new, answers))
    before = dict(_named_by(old, answers)) if named else {}
    return {subject: store for subject, store in named.items() if subject not in before}


def _named_by(
    groups: Iterable[GroupVersion], answers: Answers | None
) -> Iterator[tuple[str, pb.Store.ValueType]]:
    for lookup in (made.lookup for side in groups for made in lookups_of(side, answers)):
        if lookup.kind == pb.LOOKUP_KIND_LOGIN and lookup.role:
            yield f"the Vault role {quote(lookup.role)}", lookup.store
        elif lookup.path and lookup.store != pb.STORE_CONSUL_CATALOG:
            yield lookup_words.subject(lookup), lookup.store
