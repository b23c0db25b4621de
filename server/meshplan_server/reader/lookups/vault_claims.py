"""The claims of a task's workload identity, and whether a role of Vault admits them."""

from collections.abc import Iterator, Mapping
from typing import Any

from meshplan.v1.lookup_pb2 import Lookup
from meshplan_server.base import wildcards
from meshplan_server.base.text import quote
from meshplan_server.cluster.store_records import VaultRole
from meshplan_server.nomad.variables import identity_of
from meshplan_server.nomad.versions import NEWEST
from meshplan_server.plan.group_version import GroupVersion

IDENTITY = "vault_default"
# By name. A value is None if it is not known, and a claim that is not listed is one that the
# identity lacks. The key "*" stands for the claims that a newer Nomad may have added.
Claims = Mapping[str, str | None]
_SET_ELSEWHERE = (
    *("iss", "sub", "aud", "exp", "iat", "nbf", "jti"),
    *("nomad_allocation_id", "consul_namespace", "extra_claims"),
)


def claims_of(side: GroupVersion, lookup: Lookup) -> Claims:
    job = side.job
    claims: dict[str, str | None] = {
        **dict.fromkeys(_SET_ELSEWHERE),
        "nomad_namespace": job.namespace,
        "nomad_job_id": identity_of(job),
        "nomad_task": lookup.task,
        "vault_role": lookup.role,
        "vault_namespace": side.tasks[lookup.task].vault.namespace,
        "*": None if side.target.version > NEWEST else "",
    }
    if not job.HasField("multiregion"):
        parts = job.region, job.namespace, identity_of(job), lookup.group, lookup.task, IDENTITY
        claims["sub"] = ":".join(parts)
    return claims


def value_of(claim: str, claims: Claims) -> str | None:
    """It is empty if the identity lacks the claim, which may be written as a JSON pointer."""
    name = claim.split("/")[1] if claim.startswith("/") else claim
    return claims.get(name, claims["*"])


def bindings(
    role: VaultRole, side: GroupVersion, lookup: Lookup
) -> Iterator[tuple[str, bool | None]]:
    """Each condition of the role: the words for its breach, and whether the identity meets it."""
    claims, is_glob = claims_of(side, lookup), role.bound_claims_type == "glob"
    yield "the role is for people who log in with OIDC", role.role_type != "oidc"
    for claim, bound in (role.bound_claims or {}).items():
        why = f"the role is bound to a value of {quote(claim)} that the task's identity lacks"
        yield why, _admits(bound, value_of(claim, claims), is_glob)
    if role.bound_subject:
        yield "the role is bound to another subject", _admits(role.bound_subject, claims["sub"])
    yield "the role is bound to another audience", _admits_audience(role, side, lookup.task)
    why = f"the role's user_claim is {quote(role.user_claim)}, which the task's identity lacks"
    yield why, value_of(role.user_claim, claims) != ""


def _admits(bound: Any, value: str | None, is_glob: bool = False) -> bool | None:
    if not value:
        return None if value is None else False
    texts = [one for one in (bound if isinstance(bound, list) else [bound]) if isinstance(one, str)]
    return any(wildcards.matches(one, value) if is_glob else one == value for one in texts)


def _admits_audience(role: VaultRole, side: GroupVersion, task: str) -> bool | None:
    """Vault's releases differ on a role that is bound to no audience."""
    audience = next(one.aud for one in side.tasks[task].identities if one.name == IDENTITY)
    if not set(audience).isdisjoint(role.bound_audiences or ()):
        return True
    is_assumed = not side.target.identities_given and audience == ["vault.io"]
    return False if role.bound_audiences and not is_assumed else None
