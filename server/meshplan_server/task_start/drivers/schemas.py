"""The keys that each driver's `config` may have. Releases are written as in `nomad.versions`."""

import enum
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple, TypeAlias


class Kind(enum.Enum):
    """What a key holds, in the words of a message."""

    STRING = "a string"
    BOOL = "true or false"
    INTEGER = "a whole number"
    COUNT = "a whole number that is not negative"
    STRINGS = "a list of strings"
    STRING_MAP = "a map of strings"
    INTEGER_MAP = "a map of whole numbers"
    BLOCK = "a block"
    BLOCKS = "one or more blocks"
    FREE_BLOCK = "a block of strings"
    ANYTHING = "any value"


Schema: TypeAlias = Mapping[str, "Key"]


class Key(NamedTuple):
    kind: Kind
    inside: Schema = MappingProxyType({})
    releases: str = "-"
    required: bool = False


def _keys(releases: str = "-", /, **names_by_kind: str) -> Schema:
    return {
        name: Key(Kind[kind.upper()], releases=releases)
        for kind, names in names_by_kind.items()
        for name in names.split()
    }


def _block(inside: Schema) -> Key:
    return Key(Kind.BLOCK, inside)


_REQUIRED_STRING = Key(Kind.STRING, required=True)

_DOCKER_MOUNT = {
    **_keys(string="type source target", bool="readonly"),
    "bind_options": _block(_keys(string="propagation")),
    "tmpfs_options": _block(_keys(integer="size mode")),
    "volume_options": _block(
        {
            **_keys(bool="no_copy", string_map="labels"),
            "driver_config": _block(_keys(string="name", string_map="options")),
        }
    ),
}

_DOCKER = {
    "image": _REQUIRED_STRING,
    **_keys(
        string="""command cpuset_cpus hostname image_pull_timeout ipc_mode ipv4_address
            ipv6_address load mac_address network_mode pid_mode runtime userns_mode uts_mode
            volume_driver work_dir""",
        bool="""advertise_ipv6_address auth_soft_fail cpu_hard_limit force_pull init interactive
            privileged readonly_rootfs tty""",
        integer="cpu_cfs_period memory_hard_limit pids_limit shm_size",
        strings="""args cap_add cap_drop dns_options dns_search_domains dns_servers entrypoint
            extra_hosts network_aliases ports security_opt volumes""",
        string_map="labels sysctl ulimit",
        integer_map="port_map",
        free_block="storage_opt",
    ),
    "auth": _block(_keys(string="username password email server_address")),
    "devices": Key(Kind.BLOCKS, _keys(string="host_path container_path cgroup_permissions")),
    "healthchecks": _block(_keys(bool="disable")),
    "logging": _block(_keys(string="type driver", string_map="config")),
    "mount": Key(Kind.BLOCKS, _DOCKER_MOUNT),
    "mounts": Key(Kind.BLOCKS, _DOCKER_MOUNT),
    **_keys("1.5.0-", string="isolation"),
    **_keys("1.5.7-", strings="group_add"),
    **_keys("1.8.1-", integer="oom_score_adj", count="container_exists_attempts"),
    **_keys("1.10.3-", string="cgroupns"),
}

_RAW_EXEC = {
    "command": _REQUIRED_STRING,
    **_keys(strings="args"),
    **_keys("1.8.0-", string="cgroup_v2_override", string_map="cgroup_v1_override"),
    **_keys("1.8.1-", integer="oom_score_adj"),
    **_keys("1.9.2-", string="work_dir"),
    **_keys("1.10.0-", strings="denied_envvars"),
}

_ISOLATED_PROCESS = {
    **_keys(string="ipc_mode pid_mode", strings="args cap_add cap_drop"),
    **_keys("1.9.2-", string="work_dir"),
}

_QEMU = {
    "image_path": _REQUIRED_STRING,
    **_keys(
        string="accelerator drive_interface",
        bool="graceful_shutdown guest_agent",
        strings="args",
        integer_map="port_map",
    ),
    **_keys("1.11.1-", string="emulator machine_type"),
}

_PODMAN = {
    "image": _REQUIRED_STRING,
    **_keys(
        string="""apparmor_profile arch command hostname image_pull_timeout init_path ipc_mode
            ipv4_address ipv6_address memory_reservation memory_swap network_mode os shm_size
            socket static_mac userns variant working_dir""",
        bool="auth_soft_fail cpu_hard_limit force_pull init privileged readonly_rootfs tty",
        integer="memory_swappiness oom_score_adj pids_limit",
        count="cpu_cfs_period",
        strings="""args cap_add cap_drop devices extra_hosts ports security_opt selinux_opts
            static_ips tmpfs volumes""",
        string_map="labels sysctl ulimit",
        integer_map="port_map",
        anything="entrypoint",
    ),
    "auth": _block(_keys(string="username password", bool="tls_verify")),
    "logging": _block(_keys(string="driver", string_map="options")),
}

SCHEMAS: Mapping[str, Schema] = {
    "docker": _DOCKER,
    "raw_exec": _RAW_EXEC,
    "exec": {"command": _REQUIRED_STRING, **_ISOLATED_PROCESS},
    "java": {
        **_keys(string="class class_path jar_path", strings="jvm_options"),
        **_ISOLATED_PROCESS,
    },
    "qemu": _QEMU,
    "podman": _PODMAN,
    "exec2": {"command": _REQUIRED_STRING, **_keys(strings="args unveil", integer="oom_score_adj")},
}

# These are released apart from Nomad, so a client may have any version of them.
PLUGINS = frozenset(("podman", "exec2"))
