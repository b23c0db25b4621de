"""What stand-ins hide from a plan: values, counts, and edits that give the same value with them."""

from collections.abc import Iterator

from meshplan.v1 import diagnostic_pb2
from meshplan.v1.job_pb2 import Job
from meshplan.v1.plan_pb2 import (
    ACTION_UNKNOWN,
    CHANGE_KIND_MODIFIED,
    Change,
)
from meshplan_server.admission import AdmittedJob
from meshplan_server.base.source import export_span
from meshplan_server.diff import Difference
from meshplan_server.plan import JobUpdate
from meshplan_server.schema import paths
from meshplan_server.schema.paths import Path

STAND_IN = "stand-in"
NOT_KNOWN = "it rests on a stand-in, so it may or may not change"


def is_not_shown(update: JobUpdate, difference: Difference) -> bool:
    """Text shows where a stand-in is in it. A number or a flag would pass for the true value."""
    after, path = update.after, difference.new_path
    if not (after and after.written.unknowns and path):
        return False
    is_guessed = after.provenance(path).written_at in after.written.unknowns.recipes
    return is_guessed and not after.written.unknowns.are_named_in(str(difference.after))


def hidden_edits(update: JobUpdate) -> Iterator[Change]:
    """Edits that give the same value with the stand-ins, as one to a branch that is not taken."""
    before, after = update.before, update.after
    if not (before and after):
        return
    old, new = _recipes(before), _recipes(after)
    shown = {
        _printed((after if difference.new_path is not None else before).job, difference.path)
        for difference in (update.differences if old or new else ())
    }
    around = {outer for text in shown for outer in _and_around(text)}
    for text, (side, path, _) in (old | new).items():
        if text in old and text in new and old[text][2] == new[text][2]:
            continue
        if text and (text in around or not shown.isdisjoint(_and_around(text))):
            continue
        change = Change(kind=CHANGE_KIND_MODIFIED, effect=ACTION_UNKNOWN, unknown=True)
        change.reason, change.note = STAND_IN, NOT_KNOWN
        paths.export(side.written.job, path, change.path)
        change.group = path.group.read(side.written.job).name if path.group else ""
        at = change.after_range if side is after else change.before_range
        export_span(side.written.positions.span(path), at)
        yield change


def _recipes(side: AdmittedJob) -> dict[str, tuple[AdmittedJob, Path, str]]:
    """By the printed path, which is the same wherever a named block has moved."""
    written = side.written
    recipes = written.unknowns.recipes if written.unknowns else {}
    return {
        _printed(written.job, path): (side, path, recipe)
        for path, recipe in recipes.items()
        if recipe
    }


def _printed(job: Job, path: Path) -> str:
    printed = diagnostic_pb2.Path()
    paths.export(job, path, printed)
    return printed.text


def _and_around(text: str) -> list[str]:
    """A printed path, and those that lead to it."""
    return [text[:end] for end, mark in enumerate(text) if mark in ".["] + [text]
