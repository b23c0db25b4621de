"""Finds out what a Nomad token sees. Nomad's lists drop the rest silently."""

from functools import cached_property
from typing import Literal, NotRequired

from typing_extensions import TypedDict

from meshplan_cli.live.api import UnavailableError, segment
from meshplan_cli.live.nomad import Nomad
from meshplan_cli.live.phrases import Phrase
from meshplan_server.api.nomad_replies import Shape


class _Token(TypedDict):
    AccessorID: NotRequired[str]
    Type: NotRequired[str]


class _PolicyStub(TypedDict):
    Name: str


class _Rule(TypedDict, total=False):
    Name: str
    Policy: str
    Capabilities: list[str] | None


class _Rules(TypedDict, total=False):
    Namespaces: list[_Rule] | None
    NodePools: list[_Rule] | None


class _Policy(TypedDict, total=False):
    RulesJSON: _Rules | None


_TOKEN: Shape[_Token | None] = Shape(_Token | None)
_POLICIES, _POLICY = Shape(list[_PolicyStub]), Shape(_Policy)
_NO_POLICY = "no policy"


class Access:
    """Its answers are false also for what cannot be shown."""

    def __init__(self, nomad: Nomad) -> None:
        self._nomad = nomad

    def in_every_namespace(self, capability: Literal["read-job", "list-jobs"]) -> bool:
        return self._everywhere("Namespaces", capability)

    def reads_every_pool(self) -> bool:
        return self._everywhere("NodePools", "read")

    def _everywhere(self, kind: Literal["Namespaces", "NodePools"], capability: str) -> bool:
        if self._policies is None:
            return True
        granted: dict[str, set[str]] = {}
        for rule in (rule for policy in self._policies for rule in policy.get(kind) or ()):
            grants = granted.setdefault(rule.get("Name", ""), set())
            grants.update(rule.get("Capabilities") or ())
            grants.add(capability if rule.get("Policy") in ("read", "write") else "")
            grants.add("deny" if rule.get("Policy") == "deny" else "")
        # The closest pattern alone decides for a name, so each of them must allow it.
        return "*" in granted and all(
            "deny" not in grants and capability in grants for grants in granted.values()
        )

    @cached_property
    def _policies(self) -> list[_Rules] | None:
        """None if nothing is withheld. A token may always read itself and its own policies."""
        read = self._nomad.read
        try:
            token = read("/v1/acl/token/self", _TOKEN, _NO_POLICY) or {}
        except UnavailableError as error:
            if Phrase.ACLS_DISABLED in error.answer:
                return None
            token = {}
        if token.get("Type") == "management" or token.get("AccessorID") == "acls-disabled":
            return None
        try:
            stubs = read("/v1/acl/policies", _POLICIES, _NO_POLICY)
            paths = [f"/v1/acl/policy/{segment(stub['Name'])}" for stub in stubs]
            return [read(path, _POLICY, _NO_POLICY).get("RulesJSON") or {} for path in paths]
        except UnavailableError:
            return []
