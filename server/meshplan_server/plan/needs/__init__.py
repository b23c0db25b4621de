"""Finds the least action that brings a group's running allocations up to date.

A job has many consumers, such as a task's environment and Consul's catalog. Each has its own view
of the job, which is refreshed in place, on a restart, or only in a new allocation. A plain field
declares in `protos/` when it is read. Other views are built here from several fields, for both
versions, and compared.
"""

from meshplan_server.plan.needs.group import level_of, needs_of
from meshplan_server.plan.needs.need import Consumer, Need

__all__ = ["Consumer", "Need", "level_of", "needs_of"]
