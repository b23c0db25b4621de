"""The parts of Consul's replies that are read, and how to amend an audit's result."""

from meshplan_server.audit import replies
from meshplan_server.audit.consul_state import GATEWAY_ENTRIES
from meshplan_server.audit.report import omission, verdict_of
from meshplan_server.callers.replies import PlannedEntry

__all__ = ["GATEWAY_ENTRIES", "PlannedEntry", "omission", "replies", "verdict_of"]
