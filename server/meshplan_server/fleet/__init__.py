"""Plans many jobs at once, and what their changes do to each other."""

from meshplan_server.fleet.stream import plan_fleet

__all__ = ["plan_fleet"]
