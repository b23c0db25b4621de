"""The rule about node attributes that a release of Nomad renamed or removed."""

import re
from collections.abc import Iterator
from typing import Any

from meshplan.v1.diagnostic_pb2 import SEVERITY_INFO, SEVERITY_WARNING
from meshplan_server.base.text import quote
from meshplan_server.findings.rules import At, Concern, Fix, rule
from meshplan_server.nomad.versions import RETIRED_ATTRIBUTES
from meshplan_server.schema.paths import ROOT, Path
from meshplan_server.task_start import texts
from meshplan_server.task_start.group import GroupStart

_RETIRED = re.compile(rf"attr\.({'|'.join(map(re.escape, RETIRED_ATTRIBUTES))})(?![\w.-])")


@rule("retired-node-attribute", SEVERITY_WARNING, SEVERITY_INFO)
def retired_node_attribute(group: GroupStart) -> Iterator[Concern]:
    """The job reads a node attribute that clients of the target's Nomad version no longer report.

    No node meets a constraint on it, a task whose `config` reads it fails, and elsewhere it stays
    as text or is empty. A client that still runs an older release does report it, so this is no
    error. It is information if no Nomad version is given. Nothing is said of a group that reads
    the new name too.
    """
    for block, at in _blocks(group):
        if reads := list(texts.within(block, at, _RETIRED)):
            yield from _retired(group, reads, block.SerializeToString())


def _retired(group: GroupStart, reads: list[tuple[Path, str]], block: bytes) -> Iterator[Concern]:
    for name, (releases, successor) in RETIRED_ATTRIBUTES.items():
        if not group.target.version.within(releases) or (successor and successor.encode() in block):
            continue
        message = f"the job reads {quote(name)}, a node attribute that Nomad no longer has"
        fix = Fix(f"did you mean {quote(successor)}?" if successor else "remove the reference")
        severity = group.target.severity_of_a_release_difference
        for path, text in reads:
            if name in _RETIRED.findall(text):
                yield Concern(At(path), message, fix, severity=severity)


def _blocks(group: GroupStart) -> Iterator[tuple[Any, Path]]:
    yield group.group, group.at
    for field in ("constraints", "affinities", "spreads") if group.is_first else ():
        for index, block in enumerate(getattr(group.job, field)):
            yield block, ROOT.child(field, index)
