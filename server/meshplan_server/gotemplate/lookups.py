"""The functions that read something from outside the template."""

import enum
from typing import NamedTuple


class Source(enum.Enum):
    ENV = enum.auto()
    FILE = enum.auto()
    VAULT_SECRET = enum.auto()
    VAULT_FOLDER = enum.auto()
    NOMAD_VARIABLE = enum.auto()
    NOMAD_VARIABLE_PREFIX = enum.auto()
    NOMAD_SERVICE = enum.auto()
    NOMAD_CATALOG = enum.auto()
    CONSUL_KEY = enum.auto()
    CONSUL_KEY_PREFIX = enum.auto()
    CONSUL_SERVICE = enum.auto()
    # Lists of services, nodes and the like, and Connect's certificates.
    CONSUL_CATALOG = enum.auto()


class Lookup(NamedTuple):
    source: Source
    waits: bool = False  # the task does not start while the thing is missing
    handles_missing: bool = False
    argument: int = 0  # the one that names the thing


LOOKUPS = {
    name: lookup
    for names, lookup in (
        ("env mustEnv", Lookup(Source.ENV)),
        ("envOrDefault", Lookup(Source.ENV, handles_missing=True)),
        ("file", Lookup(Source.FILE)),
        ("secret pkiCert", Lookup(Source.VAULT_SECRET, waits=True)),
        ("secrets", Lookup(Source.VAULT_FOLDER)),
        ("nomadVar", Lookup(Source.NOMAD_VARIABLE, waits=True)),
        ("nomadVarExists", Lookup(Source.NOMAD_VARIABLE, handles_missing=True)),
        ("nomadVarList", Lookup(Source.NOMAD_VARIABLE_PREFIX)),
        ("nomadVarListSafe", Lookup(Source.NOMAD_VARIABLE_PREFIX, waits=True)),
        ("nomadService", Lookup(Source.NOMAD_SERVICE, argument=-1)),
        ("nomadServices", Lookup(Source.NOMAD_CATALOG)),
        ("key", Lookup(Source.CONSUL_KEY, waits=True)),
        ("keyExists keyOrDefault", Lookup(Source.CONSUL_KEY, handles_missing=True)),
        ("ls tree", Lookup(Source.CONSUL_KEY_PREFIX)),
        ("safeLs safeTree", Lookup(Source.CONSUL_KEY_PREFIX, waits=True)),
        ("service connect", Lookup(Source.CONSUL_SERVICE)),
        (
            "services node nodes datacenters partitions peerings exportedServices importedServices "
            "caLeaf caRoots",
            Lookup(Source.CONSUL_CATALOG),
        ),
    )
    for name in names.split()
}
