"""Finds out what a Nomad token sees. Nomad's lists drop the rest silently."""

from functools import cached_property
from typing import Literal

from meshplan.v1.unread_pb2 import UNREAD_CAUSE_HIDDEN, UNREAD_CAUSE_REFUSED
from meshplan_server.cluster import requests
from meshplan_server.cluster.lookup_records import PolicyRules, Token
from meshplan_server.reader.errors import NotFoundError, UnreadError
from meshplan_server.reader.nomad import Nomad
from meshplan_server.reader.phrases import Phrase

# The first two are granted on namespaces, and the last on node pools.
Capability = Literal["read-job", "list-jobs", "read"]


class Access:
    def __init__(self, nomad: Nomad) -> None:
        self._nomad = nomad

    def require_everywhere(self, capability: Capability) -> None:
        """Raises UnreadError unless the token is shown to have the capability for every name."""
        if isinstance(self._policies, UnreadError):
            raise self._policies
        if self._policies is None:
            return
        granted: dict[str, set[str]] = {}
        for policy in self._policies:
            for rule in (policy.node_pools if capability == "read" else policy.namespaces) or ():
                grants = granted.setdefault(rule.name, set())
                grants.update(rule.capabilities or ())
                grants.add(capability if rule.policy in ("read", "write") else rule.policy)
        # The closest pattern alone decides for a name, so each of them must allow it.
        allows = ("deny" not in grants and capability in grants for grants in granted.values())
        if not ("*" in granted and all(allows)):
            detail = f"its policies are not seen to grant {capability} everywhere"
            raise UnreadError(detail, UNREAD_CAUSE_HIDDEN)

    @property
    def grants(self) -> object:
        """A value that is equal for as long as the token sees the same, or else an UnreadError."""
        return self._policies

    @cached_property
    def _policies(self) -> list[PolicyRules] | UnreadError | None:
        """None if nothing is withheld. A token may always read itself and its own policies."""
        read = self._nomad.read
        try:
            token = self._token()
            if token.type == "management" or token.accessor_id == "acls-disabled":
                return None
            policies = [read(requests.POLICY, stub.name) for stub in read(requests.POLICIES)]
        except UnreadError as error:
            if Phrase.ACLS_DISABLED in error.answer:
                return None
            return [] if error.cause == UNREAD_CAUSE_REFUSED else error
        return [policy.rules for policy in policies if policy.rules]

    def _token(self) -> Token:
        """A caller with no token of its own still has the anonymous policy."""
        try:
            return self._nomad.read(requests.TOKEN) or Token()
        except UnreadError as error:
            if error.cause == UNREAD_CAUSE_REFUSED or isinstance(error, NotFoundError):
                return Token()
            raise
