"""Weighs the harm of an update. Each rule is a small pure function over one analysed group."""

from meshplan_server.findings import (  # noqa: F401 (importing a module declares its rules)
    consul,
    known_bugs,
    needless,
    rollout,
    silent,
    upstreams,
)
from meshplan_server.findings.rules import find

__all__ = ["find"]
