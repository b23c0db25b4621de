"""Names the files that no plan covers, although they may hold a job or bear on one."""

import os
from collections.abc import Iterable, Iterator, Mapping

from meshplan.v1.fleet_pb2 import PassedOver
from meshplan_cli.config import JobSettings
from meshplan_cli.exits import UsageError
from meshplan_cli.repository.comparison import Comparison
from meshplan_cli.repository.sniffing import SUFFIXES, looks_like_a_job, may_be_a_job
from meshplan_cli.repository.unread_inputs import UnreadInputs, may_feed_a_job

_OTHER_NAME = (
    "looks like a job, but no pattern in meshplan.toml matches it; add it to `include` there, or"
    " to `exclude`"
)
_OTHER_PLACE = "a job that changed, outside the `paths` of meshplan.toml"
_ENVIRONMENT_GONE = "an environment that meshplan.toml no longer has; its jobs may still run"


def left_over(
    compared: Comparison,
    jobs: Mapping[str, JobSettings],
    read: set[str],
    has_every_environment: bool,
) -> Iterator[PassedOver]:
    """All that a plan passed over. `read` holds the files that its jobs read."""
    yield from compared.passed_over
    # A job may read another, as the text of a template.
    unread = [path for path in compared.others if os.path.abspath(path) not in read]
    unplanned = list(unplanned_jobs(compared._replace(others=unread)))
    yield from unplanned
    if not has_every_environment:
        return  # what the others read is not known
    jobs = {**{one.name: JobSettings() for one in unplanned}, **jobs}
    yield from _generator_inputs(compared, jobs, [*read, *jobs])
    for name in compared.former.environments if compared.former else ():
        if name not in compared.new.config.environments:
            yield PassedOver(name=name, code="environment-removed", message=_ENVIRONMENT_GONE)


def unplanned_jobs(compared: Comparison, cause: str = "") -> Iterator[PassedOver]:
    for path in filter(may_be_a_job, compared.others):
        has_a_usual_name = path.endswith(SUFFIXES) or compared.new.config.includes(path)
        is_overlooked = not (cause or has_a_usual_name)
        # A job outside `paths` is left out on purpose, and a template may be the command's source.
        is_expected = path.endswith(SUFFIXES) if cause else is_overlooked
        if not (is_overlooked or _has_changed(compared, path)):
            continue
        old, new = compared.contents(path)
        if looks_like_a_job(path, new or old):
            yield PassedOver(
                name=compared.new.tree.name(path),
                code="looks-like-a-job",
                message=_OTHER_NAME if is_overlooked else cause or _OTHER_PLACE,
                may_hide_changes=is_expected and _has_changed(compared, path),
            )


def _generator_inputs(
    compared: Comparison, jobs: Mapping[str, JobSettings], read: Iterable[str]
) -> Iterator[PassedOver]:
    """The changed files from which jobs may be made, except those that are in `read`."""
    known, inputs = set(map(os.path.realpath, read)), UnreadInputs(compared, jobs)
    for path in sorted({*compared.paths, *compared.others}):
        if compared.changed is not None and path not in compared.changed:
            continue
        inside = os.path.relpath(path, compared.root).replace(os.sep, "/")
        if not may_feed_a_job(inside) or os.path.realpath(path) in known:
            continue
        if _has_changed(compared, path) and (cause := inputs.why_it_matters(path, inside)):
            name = compared.new.tree.name(path)
            yield PassedOver(
                name=name, code="generator-input", message=cause, may_hide_changes=True
            )


def _has_changed(compared: Comparison, path: str) -> bool:
    if not compared.old or (compared.changed is not None and path not in compared.changed):
        return False
    try:
        return compared.old.tree.read(path) != compared.new.tree.read(path)
    except (OSError, UsageError):
        return True
