"""Writes differences into a reply, with their positions and origins, and secrets withheld."""

import copy
from functools import partial
from typing import Any

from meshplan.v1.plan_pb2 import (
    CHANGE_KIND_ADDED,
    CHANGE_KIND_REMOVED,
    CHANGE_KIND_REORDERED,
    CHANGE_KIND_UNCHANGED,
    ORIGIN_INHERITED,
    ORIGIN_INJECTED,
    Change,
)
from meshplan_server.admission import AdmittedJob
from meshplan_server.base.source import export_span
from meshplan_server.diff import Difference
from meshplan_server.diff.difference import only_line_endings_differ
from meshplan_server.masking import Masker
from meshplan_server.masking.edits import hidden_edits
from meshplan_server.pipeline.stand_ins import NOT_KNOWN, STAND_IN, is_not_shown, may_be_no_change
from meshplan_server.plan.job_update import JobUpdate
from meshplan_server.schema import paths, values
from meshplan_server.schema.paths import Path

_MOST_REPEATED_BYTES = 2**18  # of one change, in all groups together


class ChangeWriter:
    """Writes each difference once, however many groups it is a cause for."""

    def __init__(self, update: JobUpdate, masker: Masker) -> None:
        self._update, self._masker = update, masker
        # Keyed by identity; the difference is kept so that its identity is not reused.
        self._written: dict[int, tuple[Difference, Change]] = {}
        self._as_cause: dict[int, Change] = {}

    def change(self, difference: Difference, before: AdmittedJob | None) -> Change:
        """`before` is the version that it is from. Without `effect`, which depends on the group."""
        if id(difference) not in self._written:
            self._written[id(difference)] = difference, self._write(difference, before)
        return self._written[id(difference)][1]

    def cause(self, difference: Difference, before: AdmittedJob | None) -> Change:
        """Every group repeats a change of the job, so it has the values only if they are short."""
        change = self.change(difference, before)
        if change.group or before is not self._update.before:
            return change
        if id(difference) not in self._as_cause:
            if change.ByteSize() * (len(self._update.groups) - 1) > _MOST_REPEATED_BYTES:
                change = copy.copy(change)
                for name in ("before", "after", "masked_edits"):
                    change.ClearField(name)
            self._as_cause[id(difference)] = change
        return self._as_cause[id(difference)]

    def _write(self, difference: Difference, before: AdmittedJob | None) -> Change:
        update, path = self._update, difference.path
        old_path, new_path = difference.old_path, difference.new_path
        side = update.after if new_path is not None else before
        assert side
        change = Change(kind=difference.kind, reason=difference.reason, note=difference.note)
        paths.export(side.job, path, change.path)
        if group := path.group:
            change.group = group.read(side.job).name
            if task := path.task:
                change.task = task.read(side.job).name

        change.origin, written_at = side.provenance(path)
        if change.origin in (ORIGIN_INHERITED, ORIGIN_INJECTED):
            _export_written(side, written_at, change)
        if update.after and new_path is not None:
            export_span(side.written.positions.span(written_at), change.after_range)
        if before and old_path is not None:
            export_span(before.span(old_path), change.before_range)
        if path and difference.kind != CHANGE_KIND_UNCHANGED:
            self._write_values(difference, change)
        return change

    def _write_values(self, difference: Difference, change: Change) -> None:
        after, new_path = self._update.after, difference.new_path
        if after and new_path is not None and after.is_random(new_path):
            change.unknown, change.reason = True, "random-value"
            change.note = "the value is another one at every submission"
        elif is_not_shown(self._update, difference):
            change.unknown, change.reason, change.note = True, STAND_IN, NOT_KNOWN
        elif may_be_no_change(self._update, difference):
            change.reason, change.note = STAND_IN, NOT_KNOWN
        elif only_line_endings_differ(difference):
            change.reason = "line-endings-only"
            change.note = "only the line endings differ, but Nomad keeps them and so sees a change"
        has_old = difference.kind != CHANGE_KIND_ADDED
        has_new = difference.kind != CHANGE_KIND_REMOVED and not change.unknown
        old = _plain(difference, difference.before) if has_old else None
        new = _plain(difference, difference.after) if has_new else None
        write = partial(self._write_value, difference)
        shown_old = write(old, change.before, is_desired=False) if has_old else None
        shown_new = write(new, change.after, is_desired=True) if has_new else None
        if shown_old != old or shown_new != new:
            change.masked = True
            # Which lines are as before would let a caller guess a private text line by line.
            if not self._masker.private:
                change.masked_edits.extend(hidden_edits(old, new, shown_old, shown_new))

    def _write_value(
        self, difference: Difference, value: Any, out: Any, *, is_desired: bool
    ) -> Any:
        field, masker = difference.field, self._masker
        if difference.kind == CHANGE_KIND_REORDERED and field.is_list_of_blocks:
            shown = [masker.quoted(name) if isinstance(name, str) else name for name in value]
        elif difference.plain or difference.keys:
            shown = masker.of_field(field, value, difference.keys, is_desired=is_desired)
        else:
            shown = masker.described(field, value, difference.whole, is_desired=is_desired)
        values.store(out, shown)
        return shown


def _plain(difference: Difference, value: Any) -> Any:
    describe = values.describe_whole if difference.whole else values.describe
    return value if difference.plain else describe(difference.field, value)


def _export_written(side: AdmittedJob, path: Path, change: Change) -> None:
    written = side.written.job
    paths.export(written if paths.is_set(written, path) else side.job, path, change.derived_from)
