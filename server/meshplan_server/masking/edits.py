"""Tells which lines of a value changed only in a part that is masked."""

from meshplan_server.schema.values import Plain


def hidden_edits(before: Plain, after: Plain, shown_before: Plain, shown_after: Plain) -> list[int]:
    """The indexes of the lines or items of `after` that changed, but look the same once masked."""
    rows, shown = _rows(after), _rows(shown_after)
    old_rows, old_shown = _rows(before), _rows(shown_before)
    if len(rows) != len(shown):
        return []
    had, showed = set(old_rows), set(old_shown)
    # Two secrets may have changed places.
    moved = old_shown == shown and len(old_rows) == len(rows)
    return [
        index
        for index, (row, seen) in enumerate(zip(rows, shown, strict=True))
        if row != seen and seen in showed and (row != old_rows[index] if moved else row not in had)
    ]


def _rows(value: Plain) -> list[str]:
    if isinstance(value, list):
        return [str(item) for item in value]
    return value.split("\n") if isinstance(value, str) else []
