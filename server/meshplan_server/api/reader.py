"""The reader of Nomad and Consul, for a caller that reads a cluster before it asks for a plan."""

from meshplan_server.cluster.facts import not_checked
from meshplan_server.reader.errors import PlaintextError, ReadError
from meshplan_server.reader.jobs import FoundJob
from meshplan_server.reader.reading import Reading, read_cluster, read_consul
from meshplan_server.reader.settings import Settings
from meshplan_server.reader.snapshot import take_snapshot
from meshplan_server.reader.survey import AuditScope, surveying

__all__ = [
    "AuditScope",
    "FoundJob",
    "PlaintextError",
    "ReadError",
    "Reading",
    "Settings",
    "not_checked",
    "read_cluster",
    "read_consul",
    "surveying",
    "take_snapshot",
]
