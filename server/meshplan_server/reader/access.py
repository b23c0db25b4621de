"""Finds out what a Nomad token sees. Nomad's lists drop the rest silently."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeVar

from meshplan.v1.unread_pb2 import UNREAD_CAUSE_HIDDEN, UNREAD_CAUSE_REFUSED
from meshplan_server.cluster import requests
from meshplan_server.cluster.lookup_records import PolicyRules, Token
from meshplan_server.cluster.requests import Request
from meshplan_server.reader.errors import NotFoundError, UnreadError
from meshplan_server.reader.nomad import Nomad
from meshplan_server.reader.phrases import Phrase
from meshplan_server.reader.variable_rights import VariableRights

# The first two are granted on namespaces, and the last on node pools.
Capability = Literal["read-job", "list-jobs", "read"]
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class _Policies:
    """The rules of all the token's policies: its own, its roles', or those bound to its job."""

    rules: list[PolicyRules]

    def allows_everywhere(self, capability: Capability) -> bool:
        granted: dict[str, set[str]] = {}
        for policy in self.rules:
            for rule in (policy.node_pools if capability == "read" else policy.namespaces) or ():
                grants = granted.setdefault(rule.name, set())
                grants.update(rule.capabilities or ())
                grants.add(capability if rule.policy in ("read", "write") else rule.policy)
        # The closest pattern alone decides for a name, so each of them must allow it.
        allows = ("deny" not in grants and capability in grants for grants in granted.values())
        return "*" in granted and all(allows)


@dataclass(frozen=True)
class _Trials:
    """What Nomad let a token do that cannot read its policies."""

    every_namespace: Sequence[str] | None = None  # None if some may be hidden from the token
    allowed_in: dict[Capability, Sequence[str]] = field(default_factory=dict)

    def allows_everywhere(self, capability: Capability) -> bool:
        return (
            bool(self.every_namespace) and self.allowed_in.get(capability) == self.every_namespace
        )


class Access:
    def __init__(self, nomad: Nomad) -> None:
        self._nomad, self._is_management = nomad, False

    def require_everywhere(self, capability: Capability) -> None:
        """Raises UnreadError unless the token is shown to have the capability for every name."""
        if isinstance(self._grants, UnreadError):
            raise self._grants
        if self._grants and not self._grants.allows_everywhere(capability):
            detail = f"its policies are not seen to grant {capability} everywhere"
            raise UnreadError(detail, UNREAD_CAUSE_HIDDEN)

    def require_to_list_variables(self, namespace: str, path: str, and_below: bool) -> None:
        """Raises UnreadError unless a variable at the path would be in the token's list."""
        if self.sees_everything():
            return
        rights = VariableRights(self._grants.rules if isinstance(self._grants, _Policies) else ())
        if and_below:
            is_listed: bool | None = rights.list_all_under(namespace, path)
        else:
            is_listed = rights.allow("list", namespace, path)
        if not is_listed:
            raise UnreadError("", UNREAD_CAUSE_HIDDEN)

    def sees_everything(self) -> bool:
        """Whether Nomad has no ACLs, or the token is a management token. Raises UnreadError."""
        if isinstance(self._grants, UnreadError):
            raise self._grants
        return self._grants is None

    @property
    def has_no_acls(self) -> bool:
        """Whether Nomad is shown to run without ACLs."""
        return self._grants is None and not self._is_management

    @property
    def grants(self) -> object:
        """A value that is equal for as long as the token sees the same, or else an UnreadError."""
        return self._grants

    @cached_property
    def _grants(self) -> _Policies | _Trials | UnreadError | None:
        """None if nothing is withheld."""
        try:
            return self._read_grants()
        except UnreadError as error:
            return None if Phrase.ACLS_DISABLED in error.answer else error

    def _read_grants(self) -> _Policies | _Trials | None:
        token, read = self._token(), self._nomad.read
        self._is_management = token.type == "management"
        if self._is_management or token.accessor_id == "acls-disabled":
            return None
        try:
            policies = [read(requests.POLICY, stub.name) for stub in read(requests.POLICIES)]
        except UnreadError as error:
            if error.cause != UNREAD_CAUSE_REFUSED:
                raise
            # Before 1.11, Nomad accepts a workload identity and then fails to find it as a token.
            return self._try_namespaces(is_identity=Phrase.NO_ACL_TOKEN in error.answer)
        return _Policies([policy.rules for policy in policies if policy.rules])

    def _token(self) -> Token:
        """A workload identity has policies but no token, and so has a caller who sends nothing."""
        try:
            return self._nomad.read(requests.TOKEN) or Token()
        except UnreadError as error:
            if error.cause == UNREAD_CAUSE_REFUSED or isinstance(error, NotFoundError):
                return Token()
            raise

    def _try_namespaces(self, *, is_identity: bool) -> _Trials:
        api = self._nomad.api
        if api.is_replaying or api.settings.save_replies:
            # A stream cannot be saved, and a plan from the saved replies must be the same.
            return _Trials()
        reads_all = is_identity and self._may_follow_every_namespace()
        names = [one.name for one in self._unless_refused(requests.NAMESPACES) or ()]
        readable = names if reads_all else self._allowed_in(names, requests.LOAD)
        listable = self._allowed_in(names, requests.JOBS)
        return _Trials(names if reads_all else None, {"read-job": readable, "list-jobs": listable})

    def _may_follow_every_namespace(self) -> bool:
        """Whether Nomad opens the event stream, which shows an identity's read-job everywhere.

        From 1.9.6 it checks each namespace that exists, and before that it refuses any identity.
        A refusal can have the status 200, so only a first message counts.
        """
        api = self._nomad.api
        for _ in api.stream(requests.EVENTS, self._nomad.region, api.settings.timeout):
            return True
        return False

    def _allowed_in(self, names: Sequence[str], request: Request[list[Any]]) -> list[str]:
        """Asked for one namespace, Nomad refuses a list instead of leaving its items out."""

        def is_allowed(name: str) -> bool:
            first = self._unless_refused(request, namespace=name, per_page="1", filter="")
            return first is not None

        answers = self._nomad.api.each("the token's rights", is_allowed, names)
        return [name for name, answer in zip(names, answers, strict=True) if answer]

    def _unless_refused(self, request: Request[_Result], **query: str) -> _Result | None:
        try:
            return self._nomad.read(request, **query)
        except UnreadError as error:
            if error.cause != UNREAD_CAUSE_REFUSED:
                raise
            return None
