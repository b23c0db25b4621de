"""Names the files that no plan covers, although they may hold a job or bear on one."""

import os
import re
from collections.abc import Iterable, Iterator

from meshplan.v1.fleet_pb2 import PassedOver
from meshplan_cli.exits import UsageError
from meshplan_cli.repository.comparison import Comparison
from meshplan_cli.repository.sniffing import SUFFIXES, looks_like_a_job, may_be_a_job

_OTHER_NAME = "looks like a job; name it in `include` in meshplan.toml, as `meshplan init` does"
_OTHER_PLACE = "a job that changed, outside the `paths` of meshplan.toml"
_ENVIRONMENT_GONE = "an environment that meshplan.toml no longer has; its jobs may still run"
_GENERATOR_INPUT = (
    "changed, and no job reads it; if jobs are made from it, see --render-with, and var_files in"
    " meshplan.toml"
)
# What job generators and deploy scripts are written in, or take their values from.
_GENERATOR_FILE = re.compile(
    r"(?i)\.(?:bzl|cue|dhall|env|envrc|erb|j2|jinja2?|jsonnet|libsonnet|mk|ncl|nix|nomadvars|pkl"
    r"|tf|tftpl|tfvars|tmpl|tpl|vars)$|(?:^|/)(?:flake\.lock|justfile|makefile|metadata\.hcl)$"
    r"|(?:vars?\b|variables|values|levant).*\.(?:hcl|json|toml|ya?ml)$"
)
_OF_A_TOOL = re.compile(r"(?:^|/)\.(?!env)")  # hidden files, such as those of CI
# These count if they speak of Nomad.
_CODE = (".bash", ".go", ".js", ".py", ".rb", ".rs", ".sh", ".ts", ".yaml", ".yml")


def left_over(
    compared: Comparison, read: set[str], has_every_environment: bool
) -> Iterator[PassedOver]:
    """All that a plan passed over. `read` holds the files that its jobs read."""
    yield from compared.passed_over
    # A job may read another, as the text of a template.
    unread = [path for path in compared.others if os.path.abspath(path) not in read]
    unplanned = list(unplanned_jobs(compared._replace(others=unread)))
    yield from unplanned
    if not has_every_environment:
        return  # what the others read is not known
    yield from _generator_inputs(compared, [*read, *(one.name for one in unplanned)])
    for name in compared.former.environments if compared.former else ():
        if name not in compared.new.config.environments:
            yield PassedOver(name=name, code="environment-removed", message=_ENVIRONMENT_GONE)


def unplanned_jobs(compared: Comparison, cause: str = "") -> Iterator[PassedOver]:
    for path in filter(may_be_a_job, compared.others):
        has_a_usual_name = path.endswith(SUFFIXES) or compared.new.config.includes(path)
        if (cause or has_a_usual_name) and not _has_changed(compared, path):
            continue
        if looks_like_a_job(path, _content(compared, path)):
            message = cause or (_OTHER_PLACE if has_a_usual_name else _OTHER_NAME)
            name = compared.new.tree.name(path)
            yield PassedOver(name=name, code="looks-like-a-job", message=message)


def _generator_inputs(compared: Comparison, read: Iterable[str]) -> Iterator[PassedOver]:
    """The changed files from which jobs may be generated, except those that are in `read`."""
    known = set(map(os.path.realpath, read))
    for path in sorted({*compared.paths, *compared.others}):
        if compared.changed is not None and path not in compared.changed:
            continue
        inside = os.path.relpath(path, compared.root)
        is_named_so = _GENERATOR_FILE.search(inside)
        if not (is_named_so or path.endswith(_CODE)) or _OF_A_TOOL.search(inside):
            continue
        if os.path.realpath(path) in known or not _has_changed(compared, path):
            continue
        if is_named_so or b"nomad" in _content(compared, path).lower():
            name = compared.new.tree.name(path)
            yield PassedOver(name=name, code="generator-input", message=_GENERATOR_INPUT)


def _has_changed(compared: Comparison, path: str) -> bool:
    if not compared.old or (compared.changed is not None and path not in compared.changed):
        return False
    try:
        return compared.old.tree.read(path) != compared.new.tree.read(path)
    except (OSError, UsageError):
        return True


def _content(compared: Comparison, path: str) -> bytes:
    """A file's newest content. Empty if it cannot be read, which must not fail the plan."""
    try:
        data = compared.new.tree.read(path)
        return (compared.old.tree.read(path) if data is None and compared.old else data) or b""
    except (OSError, UsageError):
        return b""
