"""Changed fields, with what Nomad derives from an edit folded under that edit."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from meshplan.v1 import plan_pb2 as pb
from meshplan.v1.diagnostic_pb2 import Path
from meshplan.v1.value_pb2 import Value
from meshplan_server.base.text import first_few, quote
from meshplan_server.render import words
from meshplan_server.render.line_diff import contrast, line_diff, list_diff
from meshplan_server.render.lines import Line, Part, Tone, sign
from meshplan_server.schema import values
from meshplan_server.schema.values import Plain

_VERBS = {pb.CHANGE_KIND_ADDED: "adds", pb.CHANGE_KIND_REMOVED: "removes"}
_LONGEST_BLOCK, _LONGEST_LIST, _MOST_FOLDED = 120, 60, 6
_RUNS = ("image", "command")
_RESOURCES = {"cpu": "{} MHz", "cores": "{} cores", "memory": "{} MB", "memory_max": "up to {} MB"}


class SortedChanges(NamedTuple):
    """Changes, parted into those that someone made and those that follow from them."""

    own: list[pb.Change]
    folded: dict[int, list[pb.Change]]  # by the id() of the change in `own` that they follow from
    passed_down: dict[str, list[pb.Change]]  # by the job's field that they follow from


def by_group(plan_changes: Iterable[pb.Change]) -> dict[str, list[pb.Change]]:
    """A plan's changes by the name of their group. The job's own are under the empty name."""
    found: dict[str, list[pb.Change]] = defaultdict(list)
    for change in plan_changes:
        if change.path.text:
            found[change.group].append(change)
    return found


def sorted_out(changes: Sequence[pb.Change], job_edits: dict[str, pb.Change]) -> SortedChanges:
    """Parts the changes of a group, or of the job. `job_edits` is the job's, by their paths."""
    edits = {change.path.text: change for change in changes if not change.derived_from.text}
    folded: dict[int, list[pb.Change]] = defaultdict(list)
    passed_down: dict[str, list[pb.Change]] = defaultdict(list)
    own = []
    for change in changes:
        source = change.derived_from
        if edit := _edit_at(source, edits):
            folded[id(edit)].append(change)
        elif change.group and _comes_from_the_job(change, job_edits):
            passed_down[words.path(source)].append(change)
        else:
            own.append(change)
    return SortedChanges(own, folded, passed_down)


def change_lines(changes: Sequence[pb.Change], job_edits: dict[str, pb.Change]) -> Iterator[Line]:
    own, folded, passed_down = sorted_out(changes, job_edits)
    for change in own:
        yield from _change(change)
        yield from _folded(folded[id(change)])
    for name, derived in passed_down.items():
        yield ["  ", sign("~"), f" from the job's {name}", _position(derived[0])]
        yield from _folded(derived)


def _edit_at(source: Path, edits: dict[str, pb.Change]) -> pb.Change | None:
    """The edit of that field, or of a block around it."""
    text = source.text
    ends = (end for end in range(len(text), 0, -1) if text[end : end + 1] in ("", ".", "["))
    return next((edits[text[:end]] for end in ends if text[:end] in edits), None)


def _comes_from_the_job(change: pb.Change, job_edits: dict[str, pb.Change]) -> bool:
    source = change.derived_from
    if not source.segments or source.segments[0].field == "groups":
        return False
    # Folding leaves the values out, so they must be shown elsewhere, or not matter.
    return change.kind in _VERBS or _edit_at(source, job_edits) is not None


def _folded(derived: Iterable[pb.Change]) -> Iterator[Line]:
    alike: dict[tuple[str, bool], list[str]] = defaultdict(list)
    for change in derived:
        key = _VERBS.get(change.kind, "changes"), change.effect == pb.ACTION_REPLACE
        alike[key].append(words.path(change.path, in_group=True))
    for (verb, replaces), names in alike.items():
        text = f"      ↳ so Nomad {verb} {first_few(names, _MOST_FOLDED)}"
        yield [(text, Tone.QUIET), ("   forces replacement" if replaces else "", Tone.REMOVED)]


def _change(change: pb.Change) -> Iterator[Line]:
    texts = texts_to_compare(change)
    line: list[Part] = ["  ", sign(words.SIGNS.get(change.kind, "~")), " "]
    lists = None if texts else lists_to_compare(change)
    brief = "" if texts or lists else inline_values(change)
    line += [words.path(change.path, in_group=True), brief]
    if change.reason == "line-endings-only":
        line.append("   (only line endings differ)")
    elif change.masked and change.before == change.after:
        line.append("   (a masked part changes)")
    if change.origin == pb.ORIGIN_INJECTED:
        line.append(("   (added by Nomad)", Tone.QUIET))
    elif (
        change.origin == pb.ORIGIN_DEFAULT and change.after_range.line and change.before_range.line
    ):
        line.append(("   (the default)", Tone.QUIET))
    if change.effect == pb.ACTION_REPLACE:
        line.append(("   forces replacement", Tone.REMOVED))
    yield [*line, _position(change)]
    if texts and change.reason != "line-endings-only":
        yield from line_diff(*texts, change.masked_edits)
    elif lists:
        yield from list_diff(*lists, change.masked_edits)
    elif change.kind == pb.CHANGE_KIND_ADDED and not brief and change.path.segments:
        yield from _large_block(change)


def outline_lines(outline: Value) -> Iterator[Line]:
    """What a new group runs."""
    group = values.load(outline) or {}
    networks = group.get("network", ())
    if ports := [_port(port) for network in networks for port in network.get("port", ())]:
        yield ["  ", sign("+"), f" ports {', '.join(ports)}"]
    for task in group.get("task", ()):
        yield ["  ", sign("+"), f" task {quote(task['name'])}   {_task(task)}"]


def _port(port: dict[str, Plain]) -> str:
    static = f" :{port['static']}" if port.get("static") else ""
    inside = f" → {port['to']}" if port.get("to", 0) > 0 else ""
    return f"{quote(port.get('label', ''))}{static}{inside}"


def what_runs(task: dict[str, Plain]) -> str:
    """A task's driver, and its image or command."""
    config = task.get("config", {})
    runs = [words.shortened(words.literal(config[key]), 200) for key in _RUNS if key in config]
    return " ".join([task.get("driver", ""), *runs])


def _task(task: dict[str, Plain]) -> str:
    resources = task.get("resources", {})
    needs = [text.format(resources[key]) for key, text in _RESOURCES.items() if resources.get(key)]
    return f"{what_runs(task)}   {', '.join(needs)}".rstrip()


def _large_block(change: pb.Change) -> Iterator[Line]:
    """One that does not fit on its line. A group has its outline."""
    field, block = change.path.segments[-1], values.load(change.after)
    if not isinstance(block, dict) or field.field == "groups":
        return
    if field.field == "tasks":
        rows = [_task(block)]
    else:
        shown = (pair for pair in block.items() if pair[1] not in (field.key, "", {}, [], 0))
        rows = [f"{key} = {words.shortened(words.literal(item), 200)}" for key, item in shown]
    if change.origin != pb.ORIGIN_INJECTED:
        yield from ([(f"      + {row}", Tone.ADDED)] for row in rows)


def lists_to_compare(change: pb.Change) -> tuple[list[str], list[str]] | None:
    """The elements of a list that is too long to be read on one line."""
    sides = [change.before, change.after]
    if change.unknown or any(side.WhichOneof("kind") not in (None, "list_value") for side in sides):
        return None
    old, new = ([words.literal(item) for item in values.load(side) or ()] for side in sides)
    is_short = max(len(", ".join(one)) for one in (old, new)) <= _LONGEST_LIST
    is_hidden = change.masked_edits and old != new
    return None if is_short and not is_hidden else (old, new)


def texts_to_compare(change: pb.Change) -> tuple[str, str] | None:
    """The old and new text of a template, or of another value of several lines."""
    if change.unknown:
        return None
    sides = [change.before, change.after]
    if change.path.segments and change.path.segments[-1].field == "templates":
        old, new = (side.map_value.entries.get("data") for side in sides)
        texts = old.string_value if old else "", new.string_value if new else ""
        return texts if any(texts) else None
    if all(side.WhichOneof("kind") in (None, "string_value") for side in sides):
        texts = change.before.string_value, change.after.string_value
        return texts if any("\n" in text for text in texts) else None
    return None


def inline_values(change: pb.Change) -> str:
    if change.unknown:
        is_random = change.reason == "random-value"
        return ": (another value at every submission)" if is_random else f": ({change.note})"
    if change.kind in (pb.CHANGE_KIND_MODIFIED, pb.CHANGE_KIND_REORDERED):
        order = " (order)" if change.kind == pb.CHANGE_KIND_REORDERED else ""
        before, after = values.load(change.before), values.load(change.after)
        old, new = contrast(words.literal(before), words.literal(after))
        return f"{order}: {old} → {new}"
    shown = change.before if change.kind == pb.CHANGE_KIND_REMOVED else change.after
    if not change.path.text or not shown.WhichOneof("kind"):
        return ""
    if not shown.HasField("map_value"):
        return f": {words.value(shown)}"
    name = change.path.segments[-1].key
    members = [
        f"{key} = {words.value(member)}"
        for key, member in sorted(shown.map_value.entries.items())
        if values.load(member) not in (name, "", {}, [], 0)
    ]
    block = f" {{ {', '.join(members)} }}"
    return block if members and len(block) <= _LONGEST_BLOCK else ""


def _position(change: pb.Change) -> Part:
    at = words.position(change.after_range) or words.position(change.before_range)
    return (f"     {at}" if at else "", Tone.QUIET)
