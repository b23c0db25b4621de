"""Each edit in a few words, with its old value and its new, for a cell of the comment's table."""

import re
from collections.abc import Iterable, Sequence

from meshplan.v1 import plan_pb2 as pb
from meshplan_server.base.text import plural
from meshplan_server.render import changes, words
from meshplan_server.render.alignment import edits
from meshplan_server.render.line_diff import contrast, split_lines
from meshplan_server.schema import values

_LONGEST_PATH, _LONGEST_VALUE, _WHOLE_VALUE = 100, 90, 40
_IMAGE = re.compile(r"((?:[^@]*/)?[^/:@]+)[:@]([^/]+)")  # a name, and then a tag or a digest
_DIGEST = re.compile(r"(sha256:[0-9a-f]{12})[0-9a-f]{52}")
_MASKED_EDIT = "a masked part changes"


def of_the_job(given: Sequence[pb.Change]) -> list[str]:
    """The edits outside the groups."""
    return _worded(changes.sorted_out(given, {}).own, "", set())


def of_a_group(
    group: pb.GroupPlan, given: Sequence[pb.Change], job_edits: dict[str, pb.Change]
) -> list[str]:
    """What a new group runs, or else the group's own edits. Nomad's additions are left out."""
    proxies = {task.name for task in group.tasks if task.proxy}
    if tasks := (values.load(group.outline) or {}).get("task"):
        own_tasks = [task for task in tasks if task["name"] not in proxies] or tasks
        return [words.shortened(f"+ {changes.what_runs(one)}", _LONGEST_PATH) for one in own_tasks]
    names = [task.name for task in group.tasks if not task.proxy]
    own = changes.sorted_out(given, job_edits).own
    return _worded(own, names[0] if len(names) == 1 else "", proxies)


def _worded(own: Iterable[pb.Change], only_task: str, proxies: set[str]) -> list[str]:
    """An image comes first, and then whatever else forces a replacement.

    A proxy's task and port come last. A stored job does not tell that Nomad added them.
    """

    def rank(change: pb.Change) -> tuple[bool, ...]:
        is_of_a_proxy = any(segment.key in proxies for segment in change.path.segments)
        return is_of_a_proxy, not _is_image(change), change.effect != pb.ACTION_REPLACE

    return [_edit(change, only_task) for change in sorted(own, key=rank)]


def _is_image(change: pb.Change) -> bool:
    return bool(change.task) and words.trail(change.path.text)[-2:] == ["config", "image"]


def _edit(change: pb.Change, only_task: str) -> str:
    name = _name(change, only_task)
    if change.kind in (pb.CHANGE_KIND_ADDED, pb.CHANGE_KIND_REMOVED):
        is_long = changes.texts_to_compare(change)
        shown = "" if is_long else words.shortened(changes.inline_values(change), _LONGEST_VALUE)
        return f"{words.SIGNS[change.kind]} {name}{shown}"
    return f"{name}: {_difference(change)}"


def _name(change: pb.Change, only_task: str) -> str:
    """The field's path, without the steps that the row already implies."""
    steps = words.trail(change.path.text)
    if change.group and len(steps) > 1:
        del steps[0]
    if _is_image(change):
        del steps[-2]
    if only_task and change.task == only_task and len(steps) > 1 and steps[0].startswith("task "):
        del steps[0]
    if steps[-1:] == ["data"] and len(steps) > 1 and steps[-2].startswith("template"):
        del steps[-1]
    return words.shortened(words.route(steps) or "the job", _LONGEST_PATH)


def _difference(change: pb.Change) -> str:
    if change.unknown:
        return words.shortened(changes.inline_values(change).removeprefix(": "), _LONGEST_PATH)
    if change.reason == "line-endings-only":
        return "only line endings differ"
    if change.masked and change.before == change.after:
        return _MASKED_EDIT
    if change.kind == pb.CHANGE_KIND_REORDERED:
        return "only the order differs"
    if texts := changes.texts_to_compare(change):
        return _of_rows(change, split_lines(texts[0]), split_lines(texts[1]), "line")
    if lists := changes.lists_to_compare(change):
        return _of_rows(change, *lists, "element")
    before, after = values.load(change.before), values.load(change.after)
    if _is_image(change) and (tags := _tags(before, after)):
        return _arrow(*tags)
    return _arrow(words.literal(before), words.literal(after))


def _tags(before: values.Plain, after: values.Plain) -> tuple[str, str] | None:
    """The two tags or digests of an image that keeps its name."""
    old, new = (_IMAGE.fullmatch(str(image)[:1_000]) for image in (before, after))
    if not (old and new and old[1] == new[1]):
        return None
    short = _DIGEST.sub(r"\1…", old[2]), _DIGEST.sub(r"\1…", new[2])
    return short if short[0] != short[1] else (old[2], new[2])


def _of_rows(change: pb.Change, old: list[str], new: list[str], noun: str) -> str:
    """The first edit of a text or a list, and how many of its rows differ beside that."""
    found = list(edits(old, new))
    if not found:
        return _MASKED_EDIT if change.masked else "only the line break at the end differs"
    gone = [row for edit in found for row in old[edit.old_start : edit.old_end]]
    added = [row for edit in found for row in new[edit.new_start : edit.new_end]]
    first, left = found[0], len(gone) + len(added) + len(change.masked_edits) - 1
    removes, adds = first.old_end > first.old_start, first.new_end > first.new_start
    if removes and adds:
        was, now = gone[0].strip(), added[0].strip()
        said = _arrow(was, now) if was != now else f"the white space around {_row(now)}"
        left -= 1
    else:
        said = f"- {_row(gone[0])}" if removes else f"+ {_row(added[0])}"
    return f"{said} (and {plural(left, f'more changed {noun}')})" if left else said


def _row(text: str) -> str:
    return words.shortened(text.strip(), _LONGEST_VALUE) or "an empty line"


def _arrow(old: str, new: str) -> str:
    sides = contrast(old, new, _WHOLE_VALUE)
    return " → ".join(words.shortened(side, _LONGEST_VALUE) for side in sides)
