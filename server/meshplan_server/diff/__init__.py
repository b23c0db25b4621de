"""Finds every field in which two admitted jobs differ."""

from meshplan_server.diff.difference import Difference, Ruling
from meshplan_server.diff.walk import compare_blocks, compare_jobs

__all__ = ["Difference", "Ruling", "compare_blocks", "compare_jobs"]
