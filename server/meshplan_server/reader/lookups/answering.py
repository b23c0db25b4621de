"""Finds the lookups of jobs, and has each answered by the reader of its store."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from msgspec.structs import replace

from meshplan.v1 import input_pb2, unread_pb2
from meshplan.v1 import lookup_pb2 as pb
from meshplan.v1.group_pb2 import Group
from meshplan.v1.job_pb2 import Job
from meshplan.v1.task_pb2 import Task
from meshplan_server import jobspec
from meshplan_server.admission import admit
from meshplan_server.cluster import facts, requests
from meshplan_server.cluster.inventory import Nodes
from meshplan_server.cluster.lookup_records import AgentConfig, Integration
from meshplan_server.nomad.target import Target
from meshplan_server.nomad.versions import Version
from meshplan_server.plan.group_version import GroupVersion, groups_of
from meshplan_server.reader import callers, endpoints
from meshplan_server.reader.api import Api
from meshplan_server.reader.directory import Directory
from meshplan_server.reader.errors import UnreadError, UnreadLog
from meshplan_server.reader.jobs import FoundJob
from meshplan_server.reader.lookups.asking import StoreReader
from meshplan_server.reader.lookups.keys import Keys
from meshplan_server.reader.lookups.variables import Variables
from meshplan_server.reader.lookups.vault import Vault
from meshplan_server.task_start.lookups import lookups_of

_FIRST_WITH_VARIABLES = Version.parse("1.4.0")
# One job must not make a server send requests without end.
_MOST_OF_A_JOB = 1_000
_FACT_OF = {
    pb.STORE_NOMAD_VARIABLES: unread_pb2.FACT_VARIABLES,
    pb.STORE_CONSUL_KEYS: unread_pb2.FACT_CONSUL_KEYS,
    pb.STORE_VAULT: unread_pb2.FACT_VAULT_SECRETS,
}


class _Question(NamedTuple):
    job: FoundJob
    side: GroupVersion
    lookup: pb.Lookup

    @property
    def store(self) -> pb.Store.ValueType:
        is_of_consul = self.lookup.store == pb.STORE_CONSUL_CATALOG
        return pb.STORE_CONSUL_KEYS if is_of_consul else self.lookup.store


def answer_lookups(
    directory: Directory,
    jobs: Sequence[FoundJob],
    target: input_pb2.Target,
    nodes: Nodes,
    *,
    for_any_job: bool,
) -> None:
    """Adds the answers to each job's state. Consul and Vault are asked only if a job needs them.

    For a snapshot the stored jobs are taken, and then all that another job may ask for is read.
    """
    planned_for = Target(target)
    questions = [one for job in jobs for one in _questions_of(job, planned_for, for_any_job)]
    stores = set(_FACT_OF) if for_any_job else {question.store for question in questions}
    if planned_for.version < _FIRST_WITH_VARIABLES:
        stores.discard(pb.STORE_NOMAD_VARIABLES)
        questions = [question for question in questions if question.store in stores]
    with ExitStack() as stack:
        readers = {store: _reader_of(store, directory, nodes, stack) for store in stores}
        answers = directory.nomad.api.each(
            "what the jobs look up", lambda one: _answer(readers[one.store], one), questions
        )
        for reader in readers.values() if for_any_job else ():
            if not isinstance(reader, UnreadError):
                reader.read_everything(directory.nomad.unread)
    for question, answer in zip(questions, answers, strict=True):
        state = question.job.state
        state.lookups.answers.append(answer)
        known = {one.fact for one in state.unread}
        state.unread.extend(
            one for one in answer.unread if facts.is_outage(one) and one.fact not in known
        )


def _questions_of(found: FoundJob, target: Target, is_stored: bool) -> list[_Question]:
    written = found.written
    if is_stored and found.stored:
        written = jobspec.read(found.stored.as_input()).job
    if not _may_look_something_up(written):
        return []
    found.state.lookups.SetInParent()
    job = Job()
    job.CopyFrom(written)
    job.namespace = found.namespace
    questions = {
        made.key: _Question(found, side, made.lookup)
        for side in groups_of(admit(jobspec.WrittenJob(job), target)).values()
        for made in lookups_of(side)
        if not made.why_not_asked
    }
    return list(questions.values())[:_MOST_OF_A_JOB]


def _may_look_something_up(job: Job) -> bool:
    tasks = [task for group in job.groups for task in group.tasks]
    owners: list[Job | Group | Task] = [job, *job.groups, *tasks]
    has_a_block = any(one.HasField("vault") or one.secrets for one in owners)
    return has_a_block or any(task.templates for task in tasks)


def _reader_of(
    store: pb.Store.ValueType, directory: Directory, nodes: Nodes, stack: ExitStack
) -> StoreReader | UnreadError:
    """The reader, or why the store is not read."""
    if store == pb.STORE_NOMAD_VARIABLES:
        return Variables(directory)
    settings, is_vault = directory.nomad.api.settings, store == pb.STORE_VAULT
    if not (settings.with_vault if is_vault else settings.with_consul):
        return UnreadError("", unread_pb2.UNREAD_CAUSE_NOT_ASKED)
    if withheld := callers.why_others_are_withheld(directory.access, settings):
        return withheld
    if is_vault:
        api = stack.enter_context(Api(endpoints.vault(settings), settings))
        return Vault(api, _agents_vault_block(directory))
    attributes = [node.attributes or {} for node in nodes.values()]
    datacenters = {one["consul.datacenter"] for one in attributes if "consul.datacenter" in one}
    return Keys(stack.enter_context(Api(endpoints.consul(settings), settings)), datacenters)


def _agents_vault_block(directory: Directory) -> Integration:
    """The `vault` block of the agent's configuration.

    Its role counts only if the agent is a client, since it is clients that log tasks in. On a
    server that setting names the role for the tokens of older releases.
    """
    nomad, config = directory.nomad, AgentConfig()
    with nomad.unread.noting(unread_pb2.FACT_SERVER_SETTINGS, only_outage=True):
        if reply := nomad.find(requests.AGENT):
            config = reply.value.config
    block = next((one for one in config.vaults or () if one.name in ("", "default")), Integration())
    return block if config.client and config.client.enabled else replace(block, role="")


def _answer(reader: StoreReader | UnreadError, question: _Question) -> pb.LookupAnswer:
    answer, log = pb.LookupAnswer(lookup=question.lookup), UnreadLog()
    if isinstance(reader, UnreadError):
        log.note(_FACT_OF[question.store], reader)
    else:
        reader.answer(answer, question.side, log)
    for unread in log.entries():
        # A plan words one entry for all the lookups that lack a right, so no request is named.
        if unread.cause in (unread_pb2.UNREAD_CAUSE_REFUSED, unread_pb2.UNREAD_CAUSE_NOT_SAVED):
            unread.detail = ""
        answer.unread.append(unread)
    return answer
