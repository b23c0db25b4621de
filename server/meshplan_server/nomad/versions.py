"""All that differs between Nomad versions.

Each row gives the releases in which it holds: "1.5.2-1.9.4" is from the first up to but not
including the second, and either end may be open. The bounds are those of Nomad's release tags.
Enterprise goes on patching a line after its last tag; those bounds are from Nomad's changelog.
"""

# ruff: noqa: PIE796 (traits may share their releases)

import enum
import functools
import re
from collections.abc import Iterator
from typing import NamedTuple


class Version(NamedTuple):
    major: int
    minor: int
    patch: int

    @classmethod
    def parse(cls, text: str, *, enterprise: bool = False) -> "Version":
        """Reads "1.9.7", "v1.9.7+ent" or "1.9", which is that line's newest. Raises ValueError."""
        found = re.fullmatch(r"v?([0-9]{1,3})\.([0-9]{1,3})(?:\.([0-9]{1,3}))?(?:[-+].*)?", text)
        if not found:
            raise ValueError(text)
        line = int(found[1]), int(found[2])
        newest = _NEWEST_PATCH | _NEWEST_ENTERPRISE_PATCH if enterprise else _NEWEST_PATCH
        return cls(*line, int(found[3] or newest.get(line, 0)))

    def within(self, releases: str) -> bool:
        for stretch in releases.split():
            first, _, end = stretch.partition("-")
            if (not first or self >= Version.parse(first)) and (
                not end or self < Version.parse(end)
            ):
                return True
        return False

    @property
    def is_enterprise_only(self) -> bool:
        line = self.major, self.minor
        return line in _NEWEST_ENTERPRISE_PATCH and self.patch > _NEWEST_PATCH[line]

    def __str__(self) -> str:
        return ".".join(map(str, self))


_NEWEST_PATCH = {
    (0, 12): 12, (1, 0): 18, (1, 1): 18, (1, 2): 16, (1, 3): 16, (1, 4): 14, (1, 5): 17,
    (1, 6): 10, (1, 7): 7, (1, 8): 4, (1, 9): 7, (1, 10): 5, (1, 11): 3, (2, 0): 5,
}  # fmt: skip
_NEWEST_ENTERPRISE_PATCH = {(1, 6): 15, (1, 7): 19, (1, 8): 21, (1, 9): 13, (1, 10): 15, (1, 11): 9}

DEFAULT = Version(1, 11, 3)
OLDEST = Version(0, 12, 0)
NEWEST = Version(2, 0, 5)
HOW_FAR_KNOWN = f"meshplan knows Nomad only up to {NEWEST}"
MEASURED = (Version(1, 4, 9), Version(1, 7, 7), Version(1, 9, 7), DEFAULT)
# Older versions are planned by this one's rules.
OLDEST_WITH_OWN_RULES = Version(1, 4, 0)


class Trait(enum.Enum):
    """A behaviour that only some releases have."""

    releases: str

    def __new__(cls, releases: str) -> "Trait":
        trait = object.__new__(cls)
        trait._value_, trait.releases = len(cls.__members__), releases
        return trait

    @property
    def other_releases(self) -> str:
        """The releases that lack the behaviour, written in the same way."""
        bounds = ["", *re.split("[ -]", self.releases), ""]
        gaps = zip(bounds[::2], bounds[1::2], strict=True)
        return " ".join(f"{first}-{end}" for first, end in gaps if first or end)

    # Reading and export
    READS_EXPOSE_AS_STORED = "1.3.10-1.4.0 1.4.5-"
    ERROR_MESSAGE_IS_A_SENTENCE = "-2.0.5"

    # Defaults
    ANY_DATACENTER_BY_DEFAULT = "1.5.0-"
    SERVER_PRIORITY_BY_DEFAULT = "1.5.0-1.5.7"
    SYSTEM_COUNT_IS_AT_LEAST_ONE = "1.5.2-1.9.4"
    EVERY_GROUP_HAS_CONSUL_BLOCK = "-1.10.0"
    SYSBATCH_HAS_RESCHEDULE_BLOCK = "-1.11.0"
    TASK_SCALING_HAS_DEFAULT_TYPE = "1.7.13-1.8.0 1.8.5-"
    EVERY_TASK_HAS_IDENTITY = "1.7.0-"
    EMPTY_LIFECYCLE_IS_DROPPED = "-1.8.16 1.9.0-1.9.12 1.10.0-1.10.4"
    DISCONNECT_TAKES_OLDER_FIELDS = "1.8.0-1.10.0"

    # What the server injects
    PODMAN_SIDECARS = "1.6.0-"
    PODMAN_GATEWAYS = "1.8.0-"
    CONNECT_ON_CNI_NETWORKS = "1.11.0-"
    REGION_IN_CONNECT_NAMES = "1.10.0-"
    CHECK_HASH_IS_SHA256 = "1.10.15-1.11.0 1.11.9-2.0.0 2.0.5-"
    NEEDS_CONSUL_1_8 = "1.7.0-"
    CONSUL_CONSTRAINT_ON_TASKS = "1.7.8-"
    CONSUL_CONSTRAINT_NEEDS_GROUP_SERVICE = "1.7.0-1.7.8"
    CNI_CONSTRAINTS = "1.8.0-"
    NOMAD_CHECKS_CONSTRAINT = "1.4.2-"
    NAMED_IDENTITIES = "1.7.0-"
    CONSUL_IDENTITY_FOLLOWS_TEMPLATES = "1.7.0-1.10.0"

    # Validation
    PRIORITY_IS_CONFIGURABLE = "1.5.0-"
    LIMITS_TOTAL_COUNT = "1.11.0-"
    CHECKS_CONSTRAINT_ATTRIBUTES = "1.8.20-1.9.0 1.10.8-1.11.0 1.11.2-"
    SYSBATCH_REFUSES_RESCHEDULE = "1.11.0-"
    OLDER_DISCONNECT_FIELDS = "-1.10.0"
    DYNAMIC_HOST_VOLUMES = "1.10.0-"
    PER_ALLOC_HOST_VOLUMES = "1.5.0-"
    SYSTEM_REFUSES_PER_ALLOC = "1.4.5-"
    ALLOC_IPV6_ADDRESS_MODE = "1.9.12-1.10.0 1.10.4-"
    ANY_CHECK_MAY_NAME_A_TASK = "1.4.2-"
    NOMAD_CHECKS_REFUSE_SKIP_VERIFY = "1.4.13-1.5.0 1.5.9-1.6.0 1.6.2-1.9.6"
    NATIVE_SERVICE_NEEDS_PORT = "1.7.15-1.8.0 1.8.7-1.9.0 1.9.2-"
    UPSTREAMS_DIFFER_BY_SOCKET = "1.6.12-1.7.0 1.7.9-1.8.0 1.8.1-"
    INGRESS_HOSTS_ARE_OPTIONAL = "1.4.5-"
    TASK_NAME_ALLOC_IS_RESERVED = "1.8.18-1.9.0 1.10.6-"
    KILL_TIMEOUT_WITHIN_DEADLINE = "1.4.10-1.5.0 1.5.6-"
    KILL_TIMEOUT_WITHIN_ZERO_DEADLINE = "1.4.10-1.4.11 1.5.6-1.5.7"
    UNLIMITED_MEMORY_MAX = "1.7.3-"
    CHECKS_NUMA_DEVICES = "1.10.7-1.11.0 1.11.1-"
    REFUSES_NEGATIVE_CORES = "1.10.15-1.11.0 1.11.9-2.0.0 2.0.5-"
    CSI_DIRECTORIES_DIFFER_AS_TEXT = (
        "1.5.12-1.6.0 1.6.5-1.7.0 1.7.2-1.10.11 1.11.0-1.11.5 2.0.0-2.0.1"
    )
    CSI_DIRECTORIES_DIFFER_AS_PATHS = "1.10.11-1.11.0 1.11.5-2.0.0 2.0.1-"
    FREE_ACTION_NAMES = "1.9.4-"
    CHECKS_DEFAULT_IDENTITY = "1.9.0-"
    VAULT_POLICIES = "-1.10.0"

    # What the cluster's own settings refuse
    NAMESPACES_LIMIT_DRIVERS = "1.3.0-"
    EVAL_BROKER_CAN_PAUSE = "1.3.2-"
    REJECTS_JOBS_WITHOUT_ACLS = "-1.7.0"

    # Scheduling
    PLACEMENT_PREFERENCES_REPLACE = "-1.10.0"
    AFFINITY_ORDER_REPLACES = "-1.5.2"
    WILDCARD_DATACENTERS = "1.5.0-"
    CNI_ARGUMENTS_REPLACE = "1.8.3-"
    PARTIAL_DNS_REPLACES = "-1.5.2"
    FIRST_PASS_CAPPED_AT_COUNT = "1.11.0-"
    NESTED_SECRET_CONFIG_CRASHES_SCHEDULER = "1.11.0-"
    SYSTEM_DEPLOYMENTS = "1.11.0-"

    # Room on a node
    RESERVED_CPU_COUNTS_TWICE = "1.7.0-1.7.10 1.8.0-1.8.2"
    STATIC_PORT_ON_ANY_ADDRESS = "1.6.14-1.7.0 1.7.11-1.8.0 1.8.3-"
    POSTSTART_TASKS_HOLD_ROOM = "1.7.15-1.8.0 1.8.7-1.9.0 1.9.2-"

    # What a client compares in an update in place
    SYNC_ALWAYS_SEES_TAGGED_ADDRESSES = "1.4.0-1.4.2"
    SYNC_COMPARES_TAG_ORDER = "-1.5.0"
    SYNC_COMPARES_DESTINATION_TYPE = "1.6.2-"
    NOMAD_CHECKS_READ_SKIP_VERIFY = "1.9.6-"

    # A task's variables
    ALLOC_ADDRESS_VARIABLES = "1.8.0-"
    IP_FAMILY_VARIABLES = "1.8.2-"
    NODE_POOL_VARIABLE = "1.8.5-"
    UNIX_ADDRESS_VARIABLE = "1.10.3-"
    QEMU_SEES_THE_HOST = "1.11.2-"

    # Task drivers
    DOCKER_PARSES_IMAGE = "1.9.7-"
    DOCKER_CHECKS_ISOLATION = "1.6.13-1.7.0 1.7.10-1.8.0 1.8.2-"
    DOCKER_COMPARES_MEMORY_LIMITS = "2.0.4-"
    DOCKER_PARSES_ADDRESSES = "2.0.1-"
    DOCKER_RESTRICTS_NAMESPACE_MODES = "1.10.14-1.11.0 1.11.8-2.0.0 2.0.4-"
    LOG_FOLDER_IS_READ_ONLY = "1.10.11-1.11.0 1.11.5-2.0.0 2.0.1-"
    JAVA_CHECKS_WORK_DIR = "1.10.15-1.11.0 1.11.9-2.0.0 2.0.5-"

    # Data
    MIGRATE_IMPLIES_STICKY = "1.5.4-"
    SUCCESSOR_TAKES_THE_STICKY_CLAIM = "1.11.3-"
    STICKY_STATIC_VOLUME_FAILS_THE_PASS = "1.10.0-1.10.14 1.11.0-1.11.8 2.0.0-2.0.4"
    NEW_DATACENTERS_OR_POOL_DROP_NODE_PREFERENCE = "1.8.18-1.9.0 1.10.6-"

    # Networks and registrations that fail
    CONSUL_SYNC_OUTLIVES_A_REFUSAL = "1.7.14-1.8.0 1.8.6-1.9.0 1.9.1-"
    NETWORK_MODE_NONE_FAILS = "1.11.0-"

    # Allocations that are not settled
    NEW_VERSION_STOPS_ON_INELIGIBLE_NODES = "1.11.0-"
    DRAINED_BATCH_WORK_IS_NOT_REPLACED = "1.11.0-"
    EXPIRY_OVERRULES_REPLACE = "1.11.2-"
    SURPLUS_INCLUDES_FAILED = "2.0.4-"

    # Commands
    JOB_ALLOCS_COMMAND = "1.2.0-"
    JOB_RESTART_COMMAND = "1.5.4-"
    JOB_RESTART_RESCHEDULES_SYSTEM_JOBS = "1.5.11-1.6.0 1.6.4-"


# Fields that only some releases have. A block's row covers the fields inside it.
_FIELDS = {
    "-1.10.0": "Job.consul_token Job.vault_token",
    "1.4.3-": "Template.error_on_missing_key",
    "1.5.0-": "Task.identity Upstream.config",
    "1.5.4-": "Logs.enabled SidecarService.meta",
    "1.5.5-": "Logs.disabled",
    "1.6.0-": "Job.node_pool MultiregionRegion.node_pool Vault.disable_file Check.tls_server_name",
    "1.6.2-": """Periodic.crons RestartPolicy.render_templates Upstream.destination_peer
        Upstream.destination_type Upstream.local_bind_socket_path
        Upstream.local_bind_socket_mode""",
    "1.7.0-": """Task.consul Task.identities Task.actions Vault.role Vault.cluster Identity.name
        Identity.aud Identity.change_mode Identity.change_signal Identity.service_name Identity.ttl
        Service.identity Service.cluster Consul.cluster Resources.numa""",
    "1.7.2-": "Group.prevent_reschedule_on_lost",
    "1.7.3-": "Vault.allow_token_expiration Check.failures_before_warning Consul.partition",
    "1.7.7-": """Upstream.destination_partition GatewayTls.sds IngressService.tls
        IngressService.request_headers IngressService.response_headers
        IngressService.max_connections IngressService.max_pending_requests
        IngressService.max_concurrent_requests""",
    "1.8.0-": """Job.ui Group.disconnect VolumeMount.selinux_label Task.schedule Artifact.insecure
        SidecarTask.volume_mounts Proxy.transparent_proxy""",
    "1.8.1-": "Check.notes",
    "1.8.2-": "Network.cni",
    "1.8.3-": "Resources.secrets",
    "1.9.0-": "Job.version_tag Identity.filepath Numa.devices Port.ignore_collision",
    "1.9.2-": "Artifact.chown Service.weights",
    "1.10.0-": "Volume.sticky",
    "1.10.2-": "Template.once",
    "1.10.3-": "Service.kind",
    "1.11.0-": "Job.secrets Group.secrets Task.secrets",
    "1.11.1-": "SidecarTask.identities",
    "2.0.3-": "Group.max_run_duration Identity.extra_claims",
    "2.0.5-": "ChangeScript.run_on_first_render",
}

# Fields that these releases accept and do not store, although later ones do.
_LOST = {"-1.10.7 1.11.0-1.11.1": "Numa.devices"}

# Lists that these releases show now as empty and now as unset, as they copy the stored job.
_UNSTEADY = {"-1.5.2": "Dns.servers Dns.searches Dns.options", "-1.7.7": "IngressService.hosts"}

# Fields that are declared `dropped`, but that these releases still store.
_STORED = {
    "-1.10.0": """Vault.policies Group.max_client_disconnect Group.stop_after_client_disconnect
        Group.prevent_reschedule_on_lost""",
}

# Node attributes that clients of these releases no longer report, each with its new name if any.
RETIRED_ATTRIBUTES = {
    "consul.dns.addr": ("1.7.19-1.8.0 1.8.11-1.9.0 1.9.7-", "unique.consul.dns.addr"),
    "nomad.advertise.address": ("1.7.19-1.8.0 1.8.11-1.9.0 1.9.7-", "unique.advertise.address"),
    "unique.cgroup.version": ("1.7.0-", "os.cgroups.version"),
    "unique.cgroup.mountpoint": ("1.7.0-", ""),
    "cpu.numcores.power": ("1.7.0-", "cpu.numcores.performance"),
    "cpu.frequency.power": ("1.7.0-", "cpu.frequency.performance"),
}


class Rules(NamedTuple):
    """The rows that hold for one version. Fields go by their full names."""

    traits: frozenset[Trait]
    missing_fields: frozenset[str]
    stored_fields: frozenset[str]
    lost_fields: frozenset[str]
    unsteady_lists: frozenset[str]


def holds(releases: str, version: Version) -> bool:
    """Whether a row of these releases applies to a version, which may be older than all rows."""
    return max(version, OLDEST_WITH_OWN_RULES).within(releases)


def every_release(*, enterprise: bool) -> Iterator[Version]:
    """The releases that meshplan knows of, from the oldest to the newest."""
    newest = _NEWEST_PATCH | _NEWEST_ENTERPRISE_PATCH if enterprise else _NEWEST_PATCH
    return (Version(*line, patch) for line, last in newest.items() for patch in range(last + 1))


def names_enterprise(text: str) -> bool:
    """Whether a version is an Enterprise build's: "+ent", "+ent.hsm", "+ent.fips1402"."""
    return text.partition("+")[2].partition(".")[0] == "ent"


@functools.lru_cache(maxsize=64)
def rules_of(version: Version) -> Rules:
    def names(table: dict[str, str], holding: bool) -> frozenset[str]:
        rows = (row for releases, row in table.items() if holds(releases, version) == holding)
        return frozenset(name for row in rows for name in row.split())

    traits = frozenset(trait for trait in Trait if holds(trait.releases, version))
    missing = names(_FIELDS, holding=False)
    return Rules(traits, missing, *(names(t, holding=True) for t in (_STORED, _LOST, _UNSTEADY)))


def releases_with(field: str) -> str:
    """Which releases have a field that some lack, in words."""
    releases = next(releases for releases, row in _FIELDS.items() if field in row.split())
    first, _, end = releases.partition("-")
    return f"Nomad {first} or later" if first else f"a Nomad before {end}"
