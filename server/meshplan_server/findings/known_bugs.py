"""The rule that reports the bugs in `bugs/`, on the releases that have them."""

import functools
from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_INFO, SEVERITY_WARNING
from meshplan.v1.job_pb2 import Job
from meshplan.v1.plan_pb2 import REMEDY_EDIT_FIRST
from meshplan_server.base.text import quote
from meshplan_server.findings.bugs import (
    consul,
    credentials,
    drivers,
    nomad_checks,
    scheduling,
    storage,
    templates,
)
from meshplan_server.findings.bugs.bug import Bug, Harm
from meshplan_server.findings.remedies import refreshing
from meshplan_server.findings.rules import Concern, Fix, rule
from meshplan_server.nomad import versions
from meshplan_server.nomad.target import Target
from meshplan_server.nomad.versions import Version
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.schema.paths import Path
from meshplan_server.task_start.group import GroupStart

BUGS = [
    member
    for module in (consul, nomad_checks, scheduling, storage, templates, credentials, drivers)
    for member in vars(module).values()
    if isinstance(member, Bug)
]


@rule("known-nomad-bug", SEVERITY_WARNING, SEVERITY_INFO)
def known_nomad_bug(group: GroupStart | GroupAnalysis) -> Iterator[Concern]:
    """The job, or this update of it, sets off a bug of the target's Nomad version.

    The finding names the issue or pull request in hashicorp/nomad, what will happen, and the
    releases that fix it. On a fixed version nothing is said. A bug that lies in how the job is
    written is also reported by `validate`, and is `preexisting` if the current job has it too.

    It is information if the bug takes something rare that no plan can see, such as a restart of the
    client. If no Nomad version is given, a setting that a bug drops is information too.
    """
    target = group.target if isinstance(group, GroupStart) else group.job.target
    for bug in _bugs_of(target.version)[type(group)]:
        for at in bug.trigger(group):
            place = _place(at.path, group.job) if isinstance(group, GroupStart) else ""
            details = list(_releases_in_words(bug, target))
            fix, severity = _fix(bug, group), _severity(bug, target)
            yield Concern(at, place + bug.outcome, fix, details, severity)


@functools.lru_cache(maxsize=64)
def _bugs_of(version: Version) -> dict[type, list[Bug]]:
    """The bugs of a release, by the subject of their triggers."""
    found: dict[type, list[Bug]] = {GroupStart: [], GroupAnalysis: []}
    for bug in BUGS:
        if version.within(bug.releases):
            found[bug.subject].append(bug)
    return found


def _place(at: Path, job: Job) -> str:
    """The words that open a message, by which a bug in one block is told from that in another."""
    for kind, block in (("service", at.service), ("task", at.task), ("group", at.group)):
        if block:
            return f"in {kind} {quote(block.read(job).name)}, "
    return ""


def _severity(bug: Bug, target: Target) -> int:
    if bug.harm is Harm.DROPS_A_SETTING:
        return target.severity_of_a_release_difference
    return SEVERITY_INFO if bug.harm is Harm.MAY_NEVER_SHOW else SEVERITY_WARNING


def _fix(bug: Bug, group: GroupStart | GroupAnalysis) -> Fix:
    if isinstance(bug.workaround, str):
        fix = Fix(bug.workaround)
    else:
        assert isinstance(group, GroupAnalysis)
        fix = bug.workaround(group)
    if bug.harm is Harm.BREAKS:
        fix = fix._replace(remedy=REMEDY_EDIT_FIRST)
    return fix if bug.is_refused_later else fix.after(refreshing.UNLESS_UPGRADING)


def _releases_in_words(bug: Bug, target: Target) -> Iterator[str]:
    nearest, *others = _fixes(bug.releases, target.version, target.enterprise)
    refusal = ", which does not run such a job" if bug.is_refused_later else ""
    yield f"this is Nomad issue {bug.issue}, first fixed in {nearest}{refusal}"
    if others:
        yield f"other lines of Nomad have the fix from {', '.join(others)}"
    if not target.version_given:
        yield f"no Nomad version was given, so {target.version} is assumed"


@functools.lru_cache(maxsize=256)
def _fixes(releases: str, version: Version, enterprise: bool) -> list[str]:
    """The nearest later release that is free of a bug, and then those that end it elsewhere."""
    nearest = next(
        one
        for one in versions.every_release(enterprise=enterprise or version.is_enterprise_only)
        if one > version and not one.within(releases)
    )
    ends = (Version.parse(stretch.partition("-")[2]) for stretch in releases.split())
    # A stretch that ends with its line was never fixed there.
    others = (end for end in ends if end > version and end != nearest and end.patch)
    return [f"{one}+ent" if one.is_enterprise_only else str(one) for one in (nearest, *others)]
