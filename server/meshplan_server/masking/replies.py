"""The last pass over a reply, which reaches every text that was not masked as it was written."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from meshplan_server.base.source import IN_NOMAD
from meshplan_server.masking import routes
from meshplan_server.masking.labels import has_only_names

if TYPE_CHECKING:
    from meshplan_server.masking.masker import Masker

# Programs act on these fields, so they are never masked. Every other field is, even a new one.
_WHOLE_FIELDS = """id ids code reason skip_reason cause command commands group task namespace
    partition input job_id job_namespace service_id allocation_id node_id deployment_id consul_node
    allocation_ids current_file desired_file shell_variables"""
_WHOLE = frozenset(_WHOLE_FIELDS.split())
# These messages hold nothing of a job but its IDs, or were masked as they were written.
_PASSED_OVER = frozenset(
    {"JobSummary", "Target", "SourceRange", "Counts", "TaskPlan", "Value", "Registration"}
    | {"Job", "FileQuery", "StandIns"}  # these are the caller's own, which ParseJob returns whole
)
# These may hold something of a private cluster all the same.
_OPENED_IF_PRIVATE = frozenset({"Target", "SourceRange"})


def scrub(message: Any, masker: Masker) -> None:
    kind = message.DESCRIPTOR
    if kind.name == "Path":
        _scrub_path(message, masker)
        return
    if kind.name == "RouteChange":
        routes.scrub_change(message, masker)
        return
    if kind.name in _OPENED_IF_PRIVATE:
        (_scrub_target if kind.name == "Target" else _scrub_range)(message, masker)
        return
    if kind.name == "Diagnostic" and message.input == "desired":
        masker = masker.of_desired
    wanted = _fields_to_scrub(kind, is_private=bool(masker.private))
    for field, value in message.ListFields():
        if field not in wanted:
            continue
        if inner := field.message_type:
            if inner.GetOptions().map_entry:
                _scrub_map(value, masker)
            else:
                for item in value if field.is_repeated else [value]:
                    scrub(item, masker)
        elif field.is_repeated:
            value[:] = [masker.sentence(text) for text in value]
        elif field.name == "service":  # it may have been read from a text of the job
            message.service = masker.quoted(value)
        elif field.name == "suppression_reason":  # the caller wrote it
            message.suppression_reason = masker.of_desired.sentence(value)
        else:
            command = message.command if "command" in kind.fields_by_name else ""
            pieces = value.split(command) if command else [value]
            setattr(message, field.name, command.join(map(masker.sentence, pieces)))
    if kind.name == "Finding" and message.code.startswith(routes.CODES):
        routes.scrub_again(message, masker)


@functools.cache
def _fields_to_scrub(kind: Any, *, is_private: bool) -> frozenset[Any]:
    passed_over = _PASSED_OVER - _OPENED_IF_PRIVATE if is_private else _PASSED_OVER
    whole = _WHOLE | {"source_line"} | ({"name"} if kind.name == "GroupPlan" else set())
    return frozenset(
        field
        for field in kind.fields
        if (field.message_type and field.message_type.name not in passed_over)
        or (field.type == field.TYPE_STRING and field.name not in whole)
    )


def _scrub_map(entries: Any, masker: Masker) -> None:
    for key, item in list(entries.items()):
        if isinstance(item, str):
            entries[key] = masker.sentence(item)
        elif hasattr(item, "DESCRIPTOR") and item.DESCRIPTOR.name not in _PASSED_OVER:
            scrub(item, masker)


def _scrub_range(at: Any, masker: Masker) -> None:
    """Leaves of a place in a private cluster's job only the file, as columns tell lengths."""
    private = masker.private
    if private and (at.file.endswith(IN_NOMAD) or at.file not in private.files_of_the_caller):
        at.line = at.column = at.end_line = at.end_column = 0


def _scrub_target(target: Any, masker: Masker) -> None:
    """Masks the default identities, which come from the servers or from the running job."""
    for _, identity in target.identities.ListFields() if masker.private else ():
        identity.ClearField("unrecognized")
        for field, value in identity.ListFields():
            if field.type == field.TYPE_STRING and field.is_repeated:
                value[:] = map(masker.quoted, list(value))
            elif field.type == field.TYPE_STRING:
                setattr(identity, field.name, masker.quoted(value))


def _scrub_path(path: Any, masker: Masker) -> None:
    """Masks a path, because a block such as an exposed path is named by a value that it holds."""
    keys = (segment.key for segment in path.segments)
    if masker.private and has_only_names(path) and all(masker.name(key) == key for key in keys):
        masker = masker.of_desired
    shown = masker.sentence(path.text, is_path=True)
    if shown != path.text:
        path.text = shown
        for segment in path.segments:
            if segment.key:
                segment.key = masker.quoted(segment.key, is_label=True)
