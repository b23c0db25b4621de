"""What stand-ins hide from a plan: values, counts, and edits that give the same value with them."""

import re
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
_NOT_READ = "the edit is to a part of the template whose result is not known"
_STAND_IN_TEXT = re.compile(r"(<(?:var\.|local\.|file )[^<>]*>|__[A-Za-z0-9]\w{0,400}?__)")


def is_not_shown(update: JobUpdate, difference: Difference) -> bool:
    """Text shows where a stand-in is in it. A number or a flag would pass for the true value."""
    after, path = update.after, difference.new_path
    if not (after and after.written.unknowns and path):
        return False
    is_named = after.written.unknowns.are_named_in(str(difference.after))
    return _is_made_up(after, path) and not is_named


def may_be_no_change(update: JobUpdate, difference: Difference) -> bool:
    """Whether the true values may be equal, as when "app:1" becomes "app:${var.tag}"."""
    if difference.kind != CHANGE_KIND_MODIFIED:
        return False
    sides = (update.before, difference.old_path), (update.after, difference.new_path)
    if not any(side and path and _is_made_up(side, path) for side, path in sides):
        return False
    old, new = (_STAND_IN_TEXT.split(str(one)) for one in (difference.before, difference.after))
    if old[1::2] == new[1::2]:
        return not old[1::2]  # a number or a flag does not show its stand-in
    starts, ends = sorted((old[0], new[0]), key=len), sorted((old[-1], new[-1]), key=len)
    return starts[1].startswith(starts[0]) and ends[1].endswith(ends[0])


def _is_made_up(side: AdmittedJob, path: Path) -> bool:
    unknowns = side.written.unknowns
    return bool(unknowns and side.provenance(path).written_at in unknowns.made_up)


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
    for key, (side, path, _) in (old | new).items():
        text, is_structure = key
        if key in old and key in new and old[key][2] == new[key][2]:
            continue
        is_in_a_shown_change = not shown.isdisjoint(_and_around(text))
        # A change within a block does not show what a template's other branches do to that block.
        holds_a_shown_change = text in around and not is_structure
        if text and (is_in_a_shown_change or holds_a_shown_change):
            continue
        change = Change(kind=CHANGE_KIND_MODIFIED, effect=ACTION_UNKNOWN, unknown=True)
        change.reason, change.note = STAND_IN, _NOT_READ if is_structure else NOT_KNOWN
        paths.export(side.written.job, path, change.path)
        change.group = path.group.read(side.written.job).name if path.group else ""
        at = change.after_range if side is after else change.before_range
        export_span(side.written.positions.span(path), at)
        yield change


def _recipes(side: AdmittedJob) -> dict[tuple[str, bool], tuple[AdmittedJob, Path, str]]:
    """By the printed path, which is the same wherever a named block has moved.

    The flag tells the recipe for what a template may add to a block from that for a value.
    """
    if not (unknowns := side.written.unknowns):
        return {}
    return {
        (_printed(side.written.job, path), recipes is unknowns.structure): (side, path, recipe)
        for recipes in (unknowns.recipes, unknowns.structure)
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
