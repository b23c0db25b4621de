"""Which fields of a job rest on stand-ins, and what can therefore not be said about it."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from meshplan.v1 import input_pb2
from meshplan.v1.diagnostic_pb2 import Assumption
from meshplan_server.base.problems import FileProblem
from meshplan_server.base.source import Span
from meshplan_server.base.text import first_few
from meshplan_server.hcl.stand_ins import StandIns
from meshplan_server.jobspec.positions import Place
from meshplan_server.schema.paths import ROOT, Path, Steps

if TYPE_CHECKING:
    from meshplan_server.jobspec.reading import WrittenJob

# Text that is passed on as it is, and has no bearing on the fields beside it.
_FREE_TEXT = frozenset(("args", "canary_tags", "data", "name", "policies", "source", "tags"))
_MAPS = frozenset(("config", "env", "meta", "canary_meta"))
# A field of one of these blocks bears on little but the block. One of any other block is taken
# to bear on its whole group, or its whole job.
_SELF_CONTAINED = frozenset(
    (
        "affinities",
        "artifacts",
        "check_restart",
        "checks",
        "constraints",
        "dns",
        "migrate",
        "periodic",
        "ports",
        "reschedule",
        "resources",
        "restart",
        "scaling",
        "services",
        "spreads",
        "templates",
        "update",
        "upstreams",
        "volume_mounts",
    )
)
# These decide what the rest of their group may hold, or define names for it.
_DECISIVE = frozenset(("destination_name", "driver", "network_mode", "provider"))
_DEFINING_BLOCKS = frozenset(
    ("groups", "networks", "ports", "services", "tasks", "upstreams", "volumes")
)
_NEED_THE_COUNT = ("ephemeral_disk", "migrate", "networks", "scaling", "update", "volumes")
# A group or task completes these from the blocks of the same name around it.
_INHERITED = frozenset(("migrate", "reschedule", "restart", "update", "vault"))
_MOST_NAMES = 8


class _Stretches:
    """Parts of one file, which may overlap."""

    def __init__(self, spans: list[Span]) -> None:
        self.source = spans[0].source if spans else None
        bounds = sorted((span.start, span.end) for span in spans)
        self._starts = [start for start, _ in bounds]
        self._ends = list(accumulate((end for _, end in bounds), max))

    def hold(self, offset: int) -> bool:
        index = bisect_right(self._starts, offset)
        return index > 0 and offset < self._ends[index - 1]


class Unknowns:
    def __init__(self, wanted: input_pb2.StandIns) -> None:
        self.stand_ins = StandIns(wanted.variables, wanted.files, wanted.template)
        self.used = input_pb2.StandIns(template=wanted.template)
        # The fields and blocks. Where the text is not empty, it differs if the value may.
        self.recipes: dict[Path, str] = {}
        self.groups_of_unknown_count: set[Path] = set()
        self._trees: set[Steps] = set()  # all that is in one of these is in doubt
        self._blocks: set[Steps] = set()  # each of these is, with its own fields
        self._holders: set[Steps] = set()  # each of these is, without its fields
        self._inherited: set[str] = set()
        self._variables: dict[Steps, set[str]] = {}  # unknown when the tasks in there start

    def settle(self, written: WrittenJob) -> None:
        """Completes the job once it is read. If it needed no stand-in, it has no `unknowns`."""
        stand_ins, self._positions = self.stand_ins, written.positions
        if not stand_ins.shown:
            written.unknowns = None
            return
        self.used.variables.extend(stand_ins.variables_used)
        self.used.files.extend(stand_ins.files_used)
        spans = [*stand_ins.guessed_spans]
        if isinstance(written.positions, Place):
            for path, span, is_block in self._guessed(written.positions, ROOT):
                spans.append(span)
                self._reach(path, is_block, written)
        guessed = _Stretches(spans)
        self._note_structure(guessed)
        written.problems = [one for one in written.problems if not _is_excused(one, guessed)]
        message = f"{in_words(self.used)}; what rests on a stand-in is not checked"
        written.assumptions.append(Assumption(code="stand-ins", message=message))

    def are_named_in(self, text: str) -> bool:
        return self.stand_ins.appear_in(text)

    def bear_on(self, path: Path) -> bool:
        """Whether a stand-in may be why something seems wrong at this place."""
        if any(path[:length] in self._trees for length in range(len(path) + 1)):
            return True
        if path in self._holders or not self._inherited.isdisjoint(path):
            return True
        field = path[:-1] if path and isinstance(path[-1], int) else path
        return path in self._blocks or field[:-1] in self._blocks or self._reads_one(path)

    def count_bears_on(self, path: Path) -> bool:
        """The same for the stand-in of a group's count, which `bear_on` leaves out."""
        is_about_the_count = not path.in_group or path.in_group[0] in _NEED_THE_COUNT
        return is_about_the_count and path.group in self.groups_of_unknown_count

    def _guessed(self, place: Place, at: Path) -> Iterator[tuple[Path, Span, bool]]:
        for step, inner in place.inside.items():
            is_block, path = isinstance(inner, Place), at.child(step)
            span = (inner.anchor if is_block else inner).span
            is_list = is_block and inner.inside and _shares_its_anchor(inner)
            if not is_list and (guess := self.stand_ins.at(span)):
                self.recipes[path] = guess.recipe
                yield path, span, is_block
            if is_block:
                yield from self._guessed(inner, path)

    def _reach(self, path: Path, is_block: bool, written: WrittenJob) -> None:
        parent, name = path.parent, path[-1]
        self._trees.add(path)
        self._inherited.update(_INHERITED.intersection(map(str, parent[-1:])))
        owner = path.task or path.group
        if is_block:
            kind = name if isinstance(name, str) and name in _DEFINING_BLOCKS else path[-2:][0]
            self._holders.update((parent, parent.parent))
            if kind in _DEFINING_BLOCKS:
                self._trees.add(path.group)
            elif kind in ("env", "meta", "templates"):
                self._variables.setdefault(owner, set()).add("")
        elif path == ("type",):
            self._trees.add(ROOT)
        elif name == "count" and parent == path.group:
            self.groups_of_unknown_count.add(parent)
        elif name in ("env", "meta") and parent == owner:
            self._variables.setdefault(owner, set()).add("")
        elif parent[-1:] in (("env",), ("meta",)):
            self._variables.setdefault(owner, set()).add(str(name))
        elif name in _DECISIVE:
            self._trees.add(path.group)
        elif name in _FREE_TEXT or not _MAPS.isdisjoint(parent[-1:]):
            self._holders.add(parent)
            if name == "data" and parent[-2:-1] == ("templates",) and parent.read(written.job).env:
                self._variables.setdefault(owner, set()).add("")
        elif parent != owner:
            self._reach_from_a_block(path)

    def _reach_from_a_block(self, path: Path) -> None:
        block = path.parent
        kind = block[-1] if isinstance(block[-1], str) else block[-2]
        self._blocks.add(block)
        if kind not in _SELF_CONTAINED:
            self._trees.add(path.group)
        elif kind == "services":
            self._trees.add(block)
        elif kind == "ports":
            self._trees.add(path.group.child("services"))
        elif kind == "templates" and path[-1] == "env":
            self._variables.setdefault(path.task, set()).add("")

    def _note_structure(self, attributes: _Stretches) -> None:
        """A template's directive outside any attribute may add or remove anything."""
        outside = [
            text
            for offset, text in self.stand_ins.placeholders.structural
            if not attributes.hold(offset)
        ]
        if outside:
            self.recipes[ROOT] = "\0".join(outside)
            self._trees.add(ROOT)

    def _reads_one(self, path: Path) -> bool:
        """Whether the field refers to a task's variable that is unknown. "" stands for any."""
        owners = (ROOT, path.group, path.task)
        names = {name for owner in owners for name in self._variables.get(owner, ())}
        if not names or not (span := self._positions.span(path)):
            return False
        text = span.source.text[span.start : span.end]
        return any(
            name in reference
            for reference in re.findall(r'\$\{[^{}]*\}|\benv +\\?"[^"]*', text)
            for name in names
        )


def in_words(used: input_pb2.StandIns) -> str:
    names = [f"var.{name}" for name in used.variables] + [f"file {path}" for path in used.files]
    parts = [first_few(names, _MOST_NAMES)] if names else []
    if used.template:
        parts.append(f"the {used.template} template's placeholders")
    return f"not known, and the same on both sides: {', '.join(parts)}"


def _shares_its_anchor(place: Place) -> bool:
    """A list of blocks is placed at its first."""
    first: Any = next(iter(place.inside.values()))
    return isinstance(first, Place) and first.anchor is place.anchor


def _is_excused(problem: FileProblem, guessed: _Stretches) -> bool:
    at = problem.at
    if not at or (problem.is_error and problem.code not in ("duplicate-block", "invalid-value")):
        return False
    return at.source is guessed.source and guessed.hold(at.start)
