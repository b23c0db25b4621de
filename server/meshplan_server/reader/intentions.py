"""Asks Consul whether it allows calls, since no config entry shows its default policy."""

import re
from collections.abc import Iterator, Sequence

from meshplan.v1.consul_pb2 import ConsulKnowledge, IntentionAnswers, IntentionCheck
from meshplan.v1.job_pb2 import Job
from meshplan.v1.unread_pb2 import FACT_INTENTION_CHECKS, UNREAD_CAUSE_NOT_SAVED
from meshplan_server import jobspec
from meshplan_server.admission import admit
from meshplan_server.callers import routes
from meshplan_server.callers.entries import Consul, Entries
from meshplan_server.callers.footprint import footprint_of
from meshplan_server.callers.model import PROXIED, Call
from meshplan_server.cluster import requests
from meshplan_server.nomad.target import Target
from meshplan_server.reader.api import Api
from meshplan_server.reader.errors import UnreadError, UnreadLog
from meshplan_server.reader.jobs import FoundJob
from meshplan_server.reader.phrases import Phrase

# No intention is for this service, so Consul answers for it by its default policy.
_UNNAMED = "meshplan-default-policy"
# Consul would take a slash to end a namespace, and a variable is filled in only on a client.
_PLAIN_NAME = re.compile(r"[\w.-]{1,256}", re.ASCII)
# One plan must not send requests without end. The default policy decides the calls beyond these.
_MOST_CHECKS = 200


def read_default_policy(api: Api, answers: IntentionAnswers, log: UnreadLog) -> None:
    """Fills in all of the answers but their `checks`."""
    environ = api.settings.environ
    namespace = environ.get("CONSUL_NAMESPACE", "")
    answers.namespace = "" if namespace == "*" else namespace
    answers.partition = environ.get("CONSUL_PARTITION", "")
    with log.noting(FACT_INTENTION_CHECKS):
        if (is_allowed := _is_allowed(api, answers, _UNNAMED, _UNNAMED)) is not None:
            answers.allows_other_calls = is_allowed


def check_new_calls(
    api: Api, known: ConsulKnowledge, jobs: Sequence[FoundJob], target: Target, log: UnreadLog
) -> None:
    """Adds to what is known a check of each call that these jobs add."""
    consul, answers = Consul(known, ()), known.intention_answers
    pairs = {
        (call.caller, call.name): None
        for job in jobs
        for call in _new_calls(job, target, consul.after)
        if consul.was_asked_about(call)
        and all(map(_PLAIN_NAME.fullmatch, (call.caller, call.name)))
    }

    def check(pair: tuple[str, str]) -> IntentionCheck | None:
        source, destination = pair
        try:
            is_allowed = _is_allowed(api, answers, source, destination)
        except UnreadError as error:
            # A snapshot is older than the change, so it has only the default policy.
            if error.cause != UNREAD_CAUSE_NOT_SAVED:
                log.note(FACT_INTENTION_CHECKS, error, destination)
            return None
        if is_allowed is None:
            return None
        return IntentionCheck(source=source, destination=destination, allowed=is_allowed)

    answers.checks.extend(filter(None, api.each("intentions", check, list(pairs)[:_MOST_CHECKS])))


def may_call(job: Job) -> bool:
    """Whether the job has a proxy, which alone makes calls that intentions bear on."""
    return any(service.HasField("connect") for group in job.groups for service in group.services)


def _is_allowed(api: Api, scope: IntentionAnswers, source: str, destination: str) -> bool | None:
    """It is None if Consul has no mesh. Raises UnreadError."""
    query = {"ns": scope.namespace, "partition": scope.partition}
    try:
        reply = api.get(requests.INTENTION_CHECK, source=source, destination=destination, **query)
    except UnreadError as error:
        if Phrase.NO_MESH in error.answer:
            return None
        raise
    return reply.value.allowed


def _new_calls(found: FoundJob, target: Target, entries: Entries) -> Iterator[Call]:
    def calls_of(written: jobspec.WrittenJob) -> dict[object, Call]:
        calls = footprint_of(admit(written, target)).running_calls()
        return {(call.caller, call.question): call for call in calls if call.kind in PROXIED}

    job = Job()
    job.CopyFrom(found.written)
    job.namespace = found.namespace
    desired = calls_of(jobspec.WrittenJob(job))
    stored = jobspec.read(found.stored.as_input()) if desired and found.stored else None
    running = calls_of(stored) if stored and stored.is_readable else {}
    for key, call in desired.items():
        if key not in running or running[key].protocol != call.protocol:
            yield from routes.followed(call, entries)
