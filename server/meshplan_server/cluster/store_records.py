"""The parts of replies that tell which variables, keys and secrets exist, and who may read them.

No record here has a field for a stored value.
"""

from typing import Annotated, Any, Protocol, TypeVar

import msgspec

from meshplan_server.cluster.allow_list import WHOLE, KeptBy, Presence
from meshplan_server.cluster.records import Record
from meshplan_server.cluster.shapes import Shape

_Data = TypeVar("_Data")


class VariableStub(Record):
    namespace: str
    path: str


class ConsulLink(Record):
    id: str = msgspec.field(name="ID")


class ConsulRole(Record):
    policies: list[ConsulLink] | None = None


class ConsulToken(ConsulRole):
    roles: list[ConsulLink] | None = None
    local: bool = False  # it is valid in one datacenter only


class ConsulPolicy(Record):
    rules: str = ""
    datacenters: list[str] | None = None  # where it holds; none stands for all


class VaultRecord(msgspec.Struct, gc=False, kw_only=True):
    """Vault writes its names in lower case, with underscores."""


class VaultReply(Protocol[_Data]):
    data: _Data


def vault_reply(data: type[_Data]) -> Shape[VaultReply[_Data]]:
    """The shape of a reply of Vault, which has its content under `data`."""
    record: Any = msgspec.defstruct("VaultReply", [("data", data)])
    return Shape(record)


class Keys(VaultRecord):
    keys: list[str] | None = None


class MountOptions(VaultRecord):
    version: str = ""


class Mount(VaultRecord):
    type: str = ""
    accessor: str = ""
    options: MountOptions | None = None


class VisibleMounts(VaultRecord):
    """The mounts under which the token has some right."""

    secret: dict[str, Mount] | None = None
    auth: dict[str, Mount] | None = None


def _names_alone(value: object) -> object:
    return {k: _names_alone(v) for k, v in value.items()} if isinstance(value, dict) else None


class Subkeys(VaultRecord):
    subkeys: Annotated[dict[str, Any] | None, KeptBy(_names_alone)] = None


class SecretVersion(VaultRecord):
    deletion_time: str = ""
    destroyed: bool = False


class SecretMetadata(VaultRecord):
    current_version: int = 0
    versions: dict[str, SecretVersion] | None = None


class LoginConfig(VaultRecord):
    default_role: str = ""


class VaultRole(VaultRecord):
    role_type: str = ""
    bound_audiences: list[str] | None = None
    bound_subject: str = ""
    bound_claims: Annotated[dict[str, Any] | None, WHOLE] = None
    bound_claims_type: str = ""
    claim_mappings: dict[str, str] | None = None
    user_claim: str = ""
    groups_claim: Presence = None
    token_policies: list[str] | None = None
    token_no_default_policy: bool = False


class VaultPolicy(VaultRecord):
    policy: str = ""


class Alias(VaultRecord):
    name: str = ""
    mount_accessor: str = ""
    canonical_id: str = ""


class Aliases(VaultRecord):
    key_info: dict[str, Alias] | None = None


class VaultGroup(VaultRecord):
    policies: list[str] | None = None


class Entity(VaultGroup):
    group_ids: list[str] | None = None  # with those that it is in through another group
    disabled: bool = False
