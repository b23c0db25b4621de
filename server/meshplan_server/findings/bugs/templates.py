"""Bugs of templates and artifacts."""

import re
from collections.abc import Callable, Iterator

from meshplan.v1.task_pb2 import Artifact
from meshplan_server.findings.bugs.bug import (
    Harm,
    as_written,
    first,
    in_place,
    on_update,
    replace_them,
)
from meshplan_server.findings.rules import At
from meshplan_server.gotemplate import Source
from meshplan_server.nomad.job_types import is_batch, launches_children
from meshplan_server.plan.analysis import GroupAnalysis
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.schema.paths import Path
from meshplan_server.task_start.group import GroupStart
from meshplan_server.task_start.templates import TaskTemplate, templates_of

_OF_NOMAD = (
    Source.NOMAD_VARIABLE,
    Source.NOMAD_VARIABLE_PREFIX,
    Source.NOMAD_SERVICE,
    Source.NOMAD_CATALOG,
)
_OF_VAULT = (Source.VAULT_SECRET, Source.VAULT_FOLDER)
_SIGNAL_OR_RESTART = 'use change_mode = "signal" or "restart"'
_WITHOUT_THE_SANDBOX = "set disable_filesystem_isolation in the clients' artifact block"
_GIT_OVER_SSH = r"git@|git::(?:ssh://|git@)"
_GIT_OVER_HTTP = r"git::https?://|github\.com/"


def _reads(template: TaskTemplate, *sources: Source) -> bool:
    return any(read.source in sources for read in template.reads)


def _may_change(template: TaskTemplate) -> bool:
    """Whether it is rendered again while the task runs."""
    return not template.block.once and any(r.source is not Source.ENV for r in template.reads)


def _with_change_script(side: GroupVersion) -> Iterator[Path]:
    for one in templates_of(side):
        if one.block.change_mode == "script" and _may_change(one):
            yield one.at.child("change_mode")


@on_update(
    16266,
    "1.4.0-1.4.5",
    "this update in place takes the template's Nomad token away, so its reads of Nomad are refused"
    " if ACLs are on",
    replace_them,
)
def template_of_nomad_is_updated(group: GroupAnalysis) -> At | None:
    new = in_place(group)
    return first(one.at for one in templates_of(new) if _reads(one, *_OF_NOMAD)) if new else None


@on_update(
    15915,
    "1.4.0-1.4.5",
    "after this update in place, the template's change_script will fail to run",
    replace_them,
)
def change_script_is_updated(group: GroupAnalysis) -> At | None:
    return first(_with_change_script(new)) if (new := in_place(group)) else None


@as_written(
    23663,
    "1.3.4-1.6.14 1.7.0-1.7.11 1.8.0-1.8.3",
    "the change_script fails to run if the template changes while the Nomad client restarts",
    _SIGNAL_OR_RESTART,
    Harm.MAY_NEVER_SHOW,
)
def change_script_misses_a_restart(group: GroupStart) -> Iterator[Path]:
    return _with_change_script(group.side)


@as_written(
    24057,
    "1.7.11-1.7.13 1.8.3-1.8.5",
    "the change_script makes the Nomad client panic if the template changes while it restarts",
    _SIGNAL_OR_RESTART,
)
def change_script_panics_a_restart(group: GroupStart) -> Iterator[Path]:
    return _with_change_script(group.side)


@as_written(
    17018,
    "1.4.0-1.4.11 1.5.0-1.5.7",
    "the launches of a periodic or parameterized job do not get its ACL policies, so with ACLs on"
    " the template may not read a variable outside the job's own paths",
    "move the variable under nomad/jobs/ and the job's ID",
)
def launched_job_reads_shared_variable(group: GroupStart) -> Iterator[Path]:
    for one in group.templates if launches_children(group.job) else ():
        paths = (read.name for read in one.reads if read.source is Source.NOMAD_VARIABLE)
        if any(path and not path.lstrip("/").startswith("nomad/jobs") for path in paths):
            yield one.at


@as_written(
    19270,
    "1.5.0-1.5.11 1.6.0-1.6.4",
    "a poststop task is refused Nomad's variables and services once its allocation is told to stop,"
    " so it never runs, and holds the allocation up while it waits",
    "have a prestart task render the template to alloc/",
)
def poststop_task_reads_nomad(group: GroupStart) -> Iterator[Path]:
    """A batch job's allocation usually ends by itself, and is then not affected."""
    for one in () if is_batch(group.job) else group.templates:
        if one.task.lifecycle.hook == "poststop" and _reads(one, *_OF_NOMAD):
            yield one.at


@as_written(
    19439,
    "1.7.0-1.7.2",
    "a template of a task with no vault block ignores the client's Vault address, and asks"
    " https://127.0.0.1:8200",
    "add a vault block to the task",
)
def template_reads_vault_with_no_block(group: GroupStart) -> Iterator[Path]:
    for one in group.templates:
        if not one.task.HasField("vault") and _reads(one, *_OF_VAULT):
            yield one.at


@as_written(
    26880,
    "1.7.19-1.8.0 1.8.11-1.8.18 1.9.7-1.10.6",
    "two templates have the same text, so when its data changes, only one file is rendered again",
    "make their texts differ, such as by a comment",
)
def templates_have_the_same_text(group: GroupStart) -> Iterator[Path]:
    seen: set[tuple[Path, str]] = set()
    for one in group.templates:
        key = one.at.task, one.block.data
        if key in seen and _may_change(one):
            yield one.at
        seen.add(key)


def _artifacts_where(group: GroupStart, test: Callable[[Artifact], object]) -> Iterator[Path]:
    for one in group.tasks:
        for index, artifact in enumerate(one.task.artifacts):
            if test(artifact):
                yield one.at.child("artifacts", index)


@as_written(
    16495,
    "1.5.0-1.5.2",
    "git cannot fetch an artifact over SSH if the client's kernel has Landlock",
    _WITHOUT_THE_SANDBOX,
)
def artifact_uses_git_over_ssh(group: GroupStart) -> Iterator[Path]:
    return _artifacts_where(group, lambda artifact: re.match(_GIT_OVER_SSH, artifact.source))


@as_written(
    16900,
    "1.5.0-1.5.4",
    "git cannot fetch an artifact if the client's kernel has Landlock and git's helpers are in"
    " /usr/libexec",
    _WITHOUT_THE_SANDBOX,
    Harm.MAY_NEVER_SHOW,
)
def artifact_uses_git_over_http(group: GroupStart) -> Iterator[Path]:
    return _artifacts_where(group, lambda artifact: re.match(_GIT_OVER_HTTP, artifact.source))


@as_written(
    27552,
    "1.8.20-1.8.21 1.10.8-1.10.9 1.11.2-1.11.3",
    'an artifact with mode = "file" fails the task, unless the client isolates downloads with'
    " Landlock",
    "remove the mode, and make the destination the file's folder",
    Harm.MAY_NEVER_SHOW,
)
def artifact_is_one_file(group: GroupStart) -> Iterator[Path]:
    return _artifacts_where(group, lambda artifact: artifact.mode == "file")


@as_written(
    26892,
    "1.8.17-1.8.20 1.9.13-1.10.0 1.10.5-1.10.8 1.11.0-1.11.2",
    "the links in the task's chroot are taken for an artifact's escape and fail the task, unless"
    " the client isolates downloads with Landlock",
    "set disable_artifact_inspection in the clients' artifact block",
    Harm.MAY_NEVER_SHOW,
)
def artifact_lands_in_a_chroot(group: GroupStart) -> Iterator[Path]:
    for one in group.tasks:
        if one.task.artifacts and one.task.driver in ("exec", "java"):
            yield one.at.child("artifacts", 0)


@as_written(
    16375,
    "1.5.0-1.5.1",
    "an artifact is fetched as the user nobody, and fails if the client's data_dir is closed to it",
    "let every user enter the clients' data_dir",
    Harm.MAY_NEVER_SHOW,
)
def artifact_is_fetched_as_nobody(group: GroupStart) -> Iterator[Path]:
    return (one.at.child("artifacts", 0) for one in group.tasks if one.task.artifacts)
