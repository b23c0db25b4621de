"""Finds out whether a Nomad token sees every namespace. Nomad's lists drop the others silently."""

from typing import NotRequired

from pydantic import TypeAdapter
from typing_extensions import TypedDict

from meshplan_cli.live.api import UnavailableError, segment
from meshplan_cli.live.nomad import Nomad


class _Token(TypedDict):
    AccessorID: NotRequired[str]
    Type: NotRequired[str]


class _PolicyStub(TypedDict):
    Name: str


class _NamespaceRule(TypedDict, total=False):
    Name: str
    Policy: str
    Capabilities: list[str] | None


class _Rules(TypedDict, total=False):
    Namespaces: list[_NamespaceRule] | None


class _Policy(TypedDict, total=False):
    RulesJSON: _Rules | None


_TOKEN: TypeAdapter[_Token | None] = TypeAdapter(_Token | None)
_POLICIES, _POLICY = TypeAdapter(list[_PolicyStub]), TypeAdapter(_Policy)
_NO_POLICY = "no policy"


def reads_every_namespace(nomad: Nomad) -> bool:
    """False also if that cannot be shown. A token may always read itself and its own policies."""
    try:
        token = nomad.read("/v1/acl/token/self", _TOKEN, _NO_POLICY) or {}
    except UnavailableError as error:
        if "ACL support disabled" in error.answer:
            return True
        token = {}
    if token.get("Type") == "management" or token.get("AccessorID") == "acls-disabled":
        return True
    try:
        granted = _capabilities_by_pattern(nomad)
    except UnavailableError:
        return False
    # The closest pattern alone decides for a namespace, so each of them must allow reading.
    return "*" in granted and all(
        "deny" not in grants and not grants.isdisjoint(("read", "write", "read-job"))
        for grants in granted.values()
    )


def _capabilities_by_pattern(nomad: Nomad) -> dict[str, set[str]]:
    granted: dict[str, set[str]] = {}
    for stub in nomad.read("/v1/acl/policies", _POLICIES, _NO_POLICY):
        policy = nomad.read(f"/v1/acl/policy/{segment(stub['Name'])}", _POLICY, _NO_POLICY)
        for rule in (policy.get("RulesJSON") or {}).get("Namespaces") or ():
            grants = granted.setdefault(rule.get("Name", ""), set())
            grants.update((rule.get("Policy", ""), *(rule.get("Capabilities") or ())))
    return granted
