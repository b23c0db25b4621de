"""How to amend an audit's result."""

from meshplan_server.audit.report import omission, verdict_of

__all__ = ["omission", "verdict_of"]
