"""Works out whether a task may log in to Vault, and which policies its token gets."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property, partial

from meshplan.v1 import lookup_pb2 as pb
from meshplan.v1.unread_pb2 import (
    FACT_VAULT_POLICIES,
    FACT_VAULT_ROLES,
    UNREAD_CAUSE_HIDDEN,
    UNREAD_CAUSE_NOT_SAVED,
)
from meshplan_server.cluster import requests
from meshplan_server.cluster.lookup_records import Integration
from meshplan_server.cluster.store_records import Alias, Entity, VaultRole
from meshplan_server.hcl import hcl1
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.reader.errors import UnreadError, UnreadLog
from meshplan_server.reader.lookups import vault_claims
from meshplan_server.reader.lookups.asking import Folders, Once
from meshplan_server.reader.lookups.vault_claims import Claims, claims_of, value_of
from meshplan_server.reader.lookups.vault_policies import Policies

_ROLE_NAME = r"\w(?:[\w.-]*\w)?"
_OF_AN_ALIAS = r"identity\.entity\.aliases\.([^.]+)\.(?:name|metadata\.(.+))"


class DoubtError(Exception):
    """All was read, and the answer is still not known. The message says why."""


class Logins:
    def __init__(self, vault: Once, agent: Integration) -> None:
        """`agent` is the `vault` block of the Nomad agent that is asked."""
        self._vault, self._agents_role = vault, agent.role
        self._backend = f"auth/{agent.jwt_auth_backend_path.strip('/') or 'jwt-nomad'}/"
        self._roles = Folders(lambda _: self._listed_roles())

    def is_set_up(self) -> bool:
        """Whether Vault has the auth method with which Nomad's tasks log in."""
        return bool(self._vault.find(requests.VAULT_LOGIN.under(self._backend)))

    def answer(self, answer: pb.LookupAnswer, side: GroupVersion, log: UnreadLog) -> None:
        """Answers a login. Raises UnreadError and DoubtError."""
        if not (role := self.role_of(answer, side)):
            answer.existence = pb.EXISTENCE_MISSING
            answer.nearest = self._roles.nearest(answer.role)
            return
        answer.existence = pb.EXISTENCE_FOUND
        verdicts = dict(vault_claims.bindings(role, side, answer.lookup))
        if refusals := [why for why, verdict in verdicts.items() if verdict is False]:
            answer.permission, answer.why_denied = pb.PERMISSION_DENIED, refusals[0]
            return
        if None in verdicts.values():
            raise DoubtError("its role is bound to a claim whose value the job does not tell")
        with log.noting(FACT_VAULT_POLICIES):
            if self._entity(self._entity_id(role, claims_of(side, answer.lookup))).disabled:
                answer.permission = pb.PERMISSION_DENIED
                answer.why_denied = "the entity that the task logs in as is disabled"
                return
            policies = role.token_no_default_policy and self.policies_of(role, answer, side)
            if policies and not policies.allow("update", "auth/token/renew-self"):
                raise DoubtError("its token lacks the default policy, and may not renew itself")
            answer.permission = pb.PERMISSION_GRANTED

    def role_of(self, answer: pb.LookupAnswer, side: GroupVersion) -> VaultRole | None:
        """Gives the answer the name of the task's role. Raises UnreadError and DoubtError."""
        if not any(
            one.name == vault_claims.IDENTITY for one in side.tasks[answer.lookup.task].identities
        ):
            raise DoubtError("the task has no workload identity for Vault")
        if not (config := self._vault.find(requests.VAULT_LOGIN.under(self._backend))):
            raise DoubtError("Vault has no auth method at the Nomad agent's jwt_auth_backend_path")
        answer.role = answer.lookup.role or self._agents_role or config.data.default_role
        if not answer.role:
            raise DoubtError("neither the task, the Nomad agent nor Vault names a role for it")
        if not re.fullmatch(_ROLE_NAME, name := answer.role.lower(), re.ASCII):
            return None
        try:
            found = self._vault.find(requests.VAULT_ROLE.under(self._backend), name)
        except UnreadError as error:
            if error.cause == UNREAD_CAUSE_NOT_SAVED and not self._roles.hold(name):
                return None
            raise
        return found.data if found else None

    def policies_of(self, role: VaultRole, answer: pb.LookupAnswer, side: GroupVersion) -> Policies:
        """Those of the role, and of the task's entity. Raises UnreadError and DoubtError."""
        if role.groups_claim:
            raise DoubtError("the task's groups in Vault rest on a claim that is not known")
        claims = claims_of(side, answer.lookup)
        own = self._entity_id(role, claims)
        entity, user = self._entity(own), value_of(role.user_claim, claims)
        metadata = {to: value_of(of, claims) for of, to in (role.claim_mappings or {}).items()}
        fill = partial(self._filled_in, own, user, metadata | {"role": answer.role.lower()})
        try:
            return Policies([*self._texts_of(role), *self._texts_of_entity(entity)], fill)
        except hcl1.UnreadableError:
            raise DoubtError("one of the task's policies could not be parsed") from None

    def read_everything(self, log: UnreadLog) -> None:
        each = self._vault.api.each

        def read_role(name: str) -> None:
            with log.noting(FACT_VAULT_ROLES):
                found = self._vault.find(requests.VAULT_ROLE.under(self._backend), name)
                with log.noting(FACT_VAULT_POLICIES):
                    list(self._texts_of(found.data) if found else ())

        def read_entity(alias: Alias) -> None:
            list(self._texts_of_entity(self._entity(alias.canonical_id)))

        with log.noting(FACT_VAULT_ROLES):
            if config := self._vault.find(requests.VAULT_LOGIN.under(self._backend)):
                defaults = filter(None, (self._agents_role, config.data.default_role))
                each("Vault's roles", read_role, [name.lower() for name in defaults])
                with log.noting(FACT_VAULT_POLICIES):
                    each("Vault's entities", read_entity, self._aliases)
                each("Vault's roles", read_role, self._listed_roles())

    def _listed_roles(self) -> list[str]:
        found = self._vault.find(requests.VAULT_ROLES.under(self._backend))
        return (found and found.data.keys) or []

    @cached_property
    def _accessor(self) -> str:
        mounts = self._vault.read(requests.VAULT_VISIBLE_MOUNTS).data.auth or {}
        if not (mount := mounts.get(self._backend.removeprefix("auth/"))) or not mount.accessor:
            raise UnreadError("the auth method's accessor is not shown", UNREAD_CAUSE_HIDDEN)
        return mount.accessor

    @cached_property
    def _every_alias(self) -> list[Alias]:
        found = self._vault.find(requests.VAULT_ALIASES)
        return list(((found and found.data.key_info) or {}).values())

    @property
    def _aliases(self) -> list[Alias]:
        """Those that tasks have got by logging in, or that were made for them."""
        return [one for one in self._every_alias if one.mount_accessor == self._accessor]

    def _entity_id(self, role: VaultRole, claims: Claims) -> str:
        """It is empty if the login will make a new entity, as one for each allocation does."""
        if role.user_claim.removeprefix("/") == "nomad_allocation_id":
            return ""
        if (user := value_of(role.user_claim, claims)) is None:
            raise DoubtError("the task's entity rests on a claim that is not known")
        return next((one.canonical_id for one in self._aliases if one.name == user), "")

    def _entity(self, entity_id: str) -> Entity:
        found = self._vault.find(requests.VAULT_ENTITY, entity_id) if entity_id else None
        return found.data if found else Entity()

    def _texts_of(self, role: VaultRole) -> Iterator[str]:
        default = [] if role.token_no_default_policy else ["default"]
        return self._texts([*(role.token_policies or ()), *default])

    def _texts_of_entity(self, entity: Entity) -> Iterator[str]:
        groups = (self._vault.find(requests.VAULT_GROUP, one) for one in entity.group_ids or ())
        holders = (entity, *(group.data for group in groups if group))
        return self._texts([name for holder in holders for name in holder.policies or ()])

    def _texts(self, names: list[str]) -> Iterator[str]:
        """A policy that is named and does not exist grants nothing."""
        found = (self._vault.find(requests.VAULT_POLICY, name.lower()) for name in names)
        return (one.data.policy for one in found if one)

    def _filled_in(
        self, entity_id: str, user: str | None, metadata: Mapping[str, str | None], name: str
    ) -> str | None:
        if not (found := re.fullmatch(_OF_AN_ALIAS, name)):
            # The entity that a login makes has no metadata, and is in no group.
            is_absent = name.startswith(("identity.entity.metadata.", "identity.groups."))
            return "" if is_absent and not entity_id else None
        accessor, key = found.groups()
        if accessor == self._accessor:
            return metadata.get(key, "") if key else user
        others = (one for one in self._every_alias if one.canonical_id == entity_id)
        return None if any(one.mount_accessor == accessor for one in others) else ""
