"""The one place where advice is weighed against the hazards of all that it touches.

Rules, the runbook and the audit say what they need, and take the words and commands from here.
"""

from meshplan_server.findings.remedies.costs import stakes_at, weighed
from meshplan_server.findings.remedies.refreshing import NOT_IN_EFFECT, for_one_allocation

__all__ = ["NOT_IN_EFFECT", "for_one_allocation", "stakes_at", "weighed"]
