"""Answers the lookups in Vault: whether the path exists, and whether the task may read it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from meshplan.v1 import lookup_pb2 as pb
from meshplan.v1 import unread_pb2 as facts
from meshplan_server.cluster.lookup_records import Integration
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.reader.api import Api
from meshplan_server.reader.errors import UnreadLog
from meshplan_server.reader.lookups.asking import Once, permission_of
from meshplan_server.reader.lookups.vault_logins import DoubtError, Logins
from meshplan_server.reader.lookups.vault_policies import Policies
from meshplan_server.reader.lookups.vault_secrets import Engine, Secrets

# The paths of Vault's own engines that need no policy, such as a PKI engine's certificates.
_MAY_BE_PUBLIC = (
    r"^sys/|/(?:certs?|ca|ca_chain|(?:unified-)?(?:crl|ocsp)|issuers?|acme|verify|public_key|login"
    r"|\.well-known)(?:/|$)"
)
_KEY_VALUE = (pb.VAULT_ENGINE_KV_V1, pb.VAULT_ENGINE_KV_V2)


class Vault:
    def __init__(self, api: Api, agent: Integration) -> None:
        self._namespace = api.settings.environ.get("VAULT_NAMESPACE", "").strip("/")
        vault = Once(api)
        self._secrets, self._logins = Secrets(vault), Logins(vault, agent)

    def answer(self, answer: pb.LookupAnswer, side: GroupVersion, log: UnreadLog) -> None:
        lookup = answer.lookup
        if side.tasks[lookup.task].vault.namespace.strip("/") not in ("", self._namespace):
            answer.doubt = "the task's Vault namespace is not the one in VAULT_NAMESPACE"
        elif lookup.kind == pb.LOOKUP_KIND_LOGIN:
            with _noting(answer, log, facts.FACT_VAULT_ROLES):
                self._logins.answer(answer, side, log)
        else:
            engine = self._of_the_path(answer, log)
            if lookup.without_token:
                self._without_token(answer, log)
            elif answer.existence != pb.EXISTENCE_NO_MOUNT or lookup.kind == pb.LOOKUP_KIND_LIST:
                self._of_the_rights(answer, engine, side, log)

    def read_everything(self, log: UnreadLog) -> None:
        self._secrets.read_everything(log)
        self._logins.read_everything(log)

    def _of_the_path(self, answer: pb.LookupAnswer, log: UnreadLog) -> Engine | None:
        lookup, engine = answer.lookup, None
        with log.noting(facts.FACT_VAULT_MOUNTS):
            if not (engine := self._secrets.engine_at(lookup.path)):
                answer.existence = pb.EXISTENCE_NO_MOUNT
                answer.nearest = self._secrets.in_nearest_mount(lookup.path)
        if not engine:
            return None
        answer.engine, answer.requested_path = engine.kind, engine.requested_path(lookup)
        step = engine.inside(answer.requested_path).partition("/")[0]
        if lookup.kind != pb.LOOKUP_KIND_READ:
            return engine
        if engine.kind == pb.VAULT_ENGINE_KV_V2 and step != "data":
            answer.ClearField("engine")
            answer.doubt = "it reads a secret's metadata, which is not checked"
        elif engine.kind in _KEY_VALUE:
            with log.noting(facts.FACT_VAULT_SECRETS):
                self._secrets.answer(answer, engine)
        return engine

    def _without_token(self, answer: pb.LookupAnswer, log: UnreadLog) -> None:
        """Where tasks log in for themselves, no proxy is taken to add a token."""
        with log.noting(facts.FACT_VAULT_ROLES):
            if answer.engine in _KEY_VALUE and self._logins.is_set_up():
                answer.permission = pb.PERMISSION_DENIED
            elif answer.engine in _KEY_VALUE:
                answer.doubt = "the task has no token, and only a Vault proxy could add one"

    def _of_the_rights(
        self, answer: pb.LookupAnswer, engine: Engine | None, side: GroupVersion, log: UnreadLog
    ) -> None:
        role = None
        with _noting(answer, log, facts.FACT_VAULT_ROLES):
            role = self._logins.role_of(answer, side)
        if role:  # otherwise the answer to the login says what is wrong
            with _noting(answer, log, facts.FACT_VAULT_POLICIES):
                policies = self._logins.policies_of(role, answer, side)
                answer.permission = permission_of(_is_allowed(policies, answer, engine))
                if not answer.permission and answer.engine in _KEY_VALUE:
                    answer.doubt = "the task's policies rest on something that is not known"


@contextmanager
def _noting(answer: pb.LookupAnswer, log: UnreadLog, fact: facts.Fact.ValueType) -> Iterator[None]:
    with log.noting(fact):
        try:
            yield
        except DoubtError as doubt:
            answer.doubt = str(doubt)


def _is_allowed(policies: Policies, answer: pb.LookupAnswer, engine: Engine | None) -> bool | None:
    lookup = answer.lookup
    paths = [answer.requested_path]
    if not engine:
        # The mount may end after any step, and may be KV v2.
        steps = lookup.path.split("/")
        mounts = ("/".join([*steps[:count], ""]) for count in range(1, len(steps) + 1))
        as_v2 = (Engine(mount, pb.VAULT_ENGINE_KV_V2).requested_path(lookup) for mount in mounts)
        paths = [lookup.path, *as_v2]
    verdicts = {_allows(policies, lookup.kind, path, engine) for path in paths}
    may_be_public = answer.engine not in _KEY_VALUE and re.search(_MAY_BE_PUBLIC, lookup.path)
    return (
        verdicts.pop() if len(verdicts) == 1 and not (may_be_public and False in verdicts) else None
    )


def _allows(
    policies: Policies, kind: pb.LookupKind.ValueType, path: str, engine: Engine | None
) -> bool | None:
    if kind == pb.LOOKUP_KIND_READ:
        return policies.allow("read", path)
    if kind == pb.LOOKUP_KIND_LIST:
        # A list is asked for with a final slash, and a rule for the very path may leave that out.
        # Vault's releases differ on a pattern that leaves it out.
        if policies.have_a_rule_for(path) and not policies.have_a_rule_for(f"{path}/"):
            return policies.allow("list", path)
        with_slash = policies.allow("list", f"{path}/")
        return None if with_slash is False and policies.allow("list", path) else with_slash
    updates, creates = policies.allow("update", path), policies.allow("create", path)
    # Some engines ask for "create" where nothing is stored yet. PKI never does.
    is_known = updates == creates or (engine and engine.type == "pki")
    return updates if is_known or (updates and not (engine and engine.kind in _KEY_VALUE)) else None
