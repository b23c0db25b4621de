"""The GET requests by which the facts are read, each with the shape of its reply."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, TypeVar
from urllib.parse import quote

from meshplan_server.cluster import lookup_records as lookups
from meshplan_server.cluster import records
from meshplan_server.cluster import store_records as stores
from meshplan_server.cluster.shapes import Shape, WholeJob, or_null
from meshplan_server.cluster.sharing import ManyAllocations
from meshplan_server.cluster.statuses import ENDED
from meshplan_server.cluster.store_records import VaultReply

_Reply = TypeVar("_Reply")


@dataclass(frozen=True)
class Request(Generic[_Reply]):
    path: str  # "{}" stands for the name of the item that is asked for
    shape: Shape[_Reply]
    right: str = ""  # what a token must be granted; empty if any token may ask
    query: Mapping[str, str] = field(default_factory=dict)
    # The whole text of the 404 which says that there is no such item. If it is empty, any 404 does.
    absent: str = ""
    is_named_by_a_path: bool = False  # the slashes in the item's name separate steps of the URL

    def under(self, mount: str) -> Self:
        """The request to one of Vault's engines or auth methods. `mount` ends with a slash."""
        return replace(self, path=self.path.replace("MOUNT/", quote(mount, errors="replace")))


READ_JOB = "the read-job capability in the namespace"
READ_NODES = 'node { policy = "read" }'
READ_EVERY_JOB = 'namespace "*" { capabilities = ["read-job"] }'
LIST_EVERY_JOB = 'namespace "*" { capabilities = ["list-jobs"] }'
READ_SERVICES = 'service_prefix "" { policy = "read" }'
READ_CATALOG = f'node_prefix "" {{ policy = "read" }} and {READ_SERVICES}'
_READ_POOLS = 'node_pool "*" { policy = "read" }'
_READ_HOST_VOLUMES = "the host-volume-read capability in the namespace"
_NOT_ENDED = " and ".join(f'ClientStatus != "{status}"' for status in ENDED)
_EVERY_NAMESPACE = {"namespace": "*"}

JOB = Request("/v1/job/{}", Shape(lookups.JobHead, WholeJob), READ_JOB, absent="job not found")
JOBS = Request("/v1/jobs", Shape(list[lookups.ListedJob]), LIST_EVERY_JOB, _EVERY_NAMESPACE)
JOB_ALLOCATIONS = Request("/v1/job/{}/allocations", or_null(list[records.Allocation]), READ_JOB)
VERSIONS = Request(
    "/v1/job/{}/versions", Shape(lookups.Versions), READ_JOB, absent="job versions not found"
)
DEPLOYMENT = Request("/v1/job/{}/deployment", or_null(records.Deployment), READ_JOB)
# An audit reads the rest of this reply, and saves it in the same file.
JOB_OF_ALLOCATION = Request(
    "/v1/allocation/{}", Shape(lookups.AllocationsJob, records.Allocation), READ_JOB
)

NODES = Request("/v1/nodes", Shape(list[records.Node]), READ_NODES)
NODE = Request("/v1/node/{}", Shape(records.Node), READ_NODES, absent="node not found")
LOAD = Request(
    "/v1/allocations",
    ManyAllocations(),
    READ_EVERY_JOB,
    _EVERY_NAMESPACE | {"resources": "true", "task_states": "false", "filter": _NOT_ENDED},
)
# Only allocations are taken from the stream. The other topics show how far it has come when a write
# moves the allocations' index without changing one.
EVENTS = Request(
    "/v1/event/stream?topic=Allocation&topic=Evaluation&topic=Deployment",
    Shape(lookups.EventBatch),
    READ_EVERY_JOB,
    _EVERY_NAMESPACE,
)
SCHEDULER = Request(
    "/v1/operator/scheduler/configuration",
    Shape(records.SchedulerReply),
    'operator { policy = "read" }',
)

_VOLUME, _VOLUMES = Shape(records.Volume), or_null(list[lookups.VolumeStub])
CSI_VOLUME = Request("/v1/volume/csi/{}", _VOLUME, READ_JOB, absent="volume not found")
HOST_VOLUME = Request("/v1/volume/host/{}", _VOLUME, _READ_HOST_VOLUMES, absent="volume not found")
CSI_VOLUMES = Request("/v1/volumes", _VOLUMES, READ_JOB, _EVERY_NAMESPACE | {"type": "csi"})
HOST_VOLUMES = Request(
    "/v1/volumes", _VOLUMES, _READ_HOST_VOLUMES, _EVERY_NAMESPACE | {"type": "host"}
)

NAMESPACE = Request("/v1/namespace/{}", Shape(records.Namespace), READ_EVERY_JOB)
NAMESPACES = Request("/v1/namespaces", or_null(list[records.ListedNamespace]), READ_EVERY_JOB)
# A single pool is asked for only to learn whether it exists.
_ANYTHING, _NAMES = Shape(records.Record), or_null(list[records.Named])
NODE_POOL = Request("/v1/node/pool/{}", _ANYTHING, _READ_POOLS, absent="node pool not found")
NODE_POOLS = Request("/v1/node/pools", _NAMES, _READ_POOLS)

MEMBERS = Request("/v1/agent/members", Shape(lookups.Members), READ_NODES)
REGIONS = Request("/v1/regions", Shape(list[str]))
AGENT = Request("/v1/agent/self", Shape(lookups.Agent), 'agent { policy = "read" }')

# These tell whether a list is whole, since Nomad silently leaves out what the token may not see.
TOKEN = Request("/v1/acl/token/self", or_null(lookups.Token))
POLICIES = Request("/v1/acl/policies", Shape(list[lookups.PolicyStub]))
POLICY = Request("/v1/acl/policy/{}", Shape(lookups.Policy))

# With these lists an audit starts to read the two catalogs.
NOMAD_SERVICES = Request("/v1/services", or_null(list[lookups.ServiceNames]), READ_JOB)
CONSUL_NODES = Request("/v1/catalog/nodes", Shape(list[lookups.ConsulNode]), READ_CATALOG)

# The rules read an entry by its keys, so the reader adds the types that say which are saved.
CONFIG_ENTRIES = Request("/v1/config/{}", or_null(list[dict[str, Any]]), READ_SERVICES)
INTENTION_CHECK = Request(
    "/v1/connect/intentions/check", Shape(lookups.IntentionDecision), READ_SERVICES
)

# These answer what tasks look up. Each gives names, metadata or rules, and none gives a value.
VARIABLES = Request(
    "/v1/vars",
    or_null(list[stores.VariableStub]),
    'namespace "*" { variables { path "*" { capabilities = ["list"] } } }',
    _EVERY_NAMESPACE,
)

_READ_ACLS = 'acl = "read"'
CONSUL_DATACENTERS = Request("/v1/catalog/datacenters", Shape(list[str]))
CONSUL_KEYS = Request(
    "/v1/kv/{}",
    or_null(list[str]),
    'key_prefix "" { policy = "read" }',
    {"keys": "true", "separator": "/"},
    is_named_by_a_path=True,
)
CONSUL_TOKEN = Request("/v1/acl/token/self", Shape(stores.ConsulToken))
CONSUL_ROLE = Request("/v1/acl/role/{}", Shape(stores.ConsulRole), _READ_ACLS)
CONSUL_POLICY = Request("/v1/acl/policy/{}", Shape(stores.ConsulPolicy), _READ_ACLS)


def _of_vault(path: str, data: type[_Reply], right: str = "read") -> Request[VaultReply[_Reply]]:
    """`right` is the capability that the path needs. A request that needs "list" is one."""
    return Request(
        f"/v1/{path}",
        stores.vault_reply(data),
        right and f"{right} on {path.format('*')}",
        {"list": "true"} if right == "list" else {},
        is_named_by_a_path=path.startswith("MOUNT/"),
    )


VAULT_VISIBLE_MOUNTS = _of_vault("sys/internal/ui/mounts", stores.VisibleMounts, "")
VAULT_MOUNTS = _of_vault("sys/mounts", dict[str, stores.Mount])
VAULT_NAMESPACES = _of_vault("sys/namespaces/", stores.Keys, "list")
VAULT_SUBKEYS = _of_vault("MOUNT/subkeys/{}", stores.Subkeys)
VAULT_METADATA = _of_vault("MOUNT/metadata/{}", stores.SecretMetadata)
VAULT_V2_FOLDER = _of_vault("MOUNT/metadata/{}", stores.Keys, "list")
VAULT_V1_FOLDER = _of_vault("MOUNT/{}", stores.Keys, "list")
VAULT_LOGIN = _of_vault("MOUNT/config", stores.LoginConfig)
VAULT_ROLE = _of_vault("MOUNT/role/{}", stores.VaultRole)
VAULT_ROLES = _of_vault("MOUNT/role/", stores.Keys, "list")
VAULT_POLICY = _of_vault("sys/policies/acl/{}", stores.VaultPolicy)
VAULT_ALIASES = _of_vault("identity/entity-alias/id", stores.Aliases, "list")
VAULT_ENTITY = _of_vault("identity/entity/id/{}", stores.Entity)
VAULT_GROUP = _of_vault("identity/group/id/{}", stores.VaultGroup)
