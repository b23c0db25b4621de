"""Which fields of a job rest on what is not known, and what can therefore not be said about it."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

from meshplan.v1 import input_pb2
from meshplan.v1.diagnostic_pb2 import Assumption
from meshplan_server.base.problems import FileProblem
from meshplan_server.base.source import Span
from meshplan_server.base.text import first_few, quote
from meshplan_server.hcl.stand_ins import Basis, Guess, StandIns
from meshplan_server.hcl.unrendered.conditions import Claim, Conditions
from meshplan_server.hcl.unrendered.filling import Filled, Spot
from meshplan_server.jobspec import templates
from meshplan_server.jobspec.doubts import Doubts
from meshplan_server.jobspec.positions import Place
from meshplan_server.schema import JOB, Block
from meshplan_server.schema.paths import ROOT, Path

if TYPE_CHECKING:
    from meshplan_server.jobspec.reading import WrittenJob

_NEED_THE_COUNT = ("ephemeral_disk", "migrate", "networks", "scaling", "update", "volumes")
_MOST_NAMES, _MOST_CONDITIONS = 8, 3


class _Stretches:
    """Parts of one file, which may overlap."""

    def __init__(self, bounds: Iterable[tuple[int, int]]) -> None:
        ordered = sorted(bounds)
        self._starts = [start for start, _ in ordered]
        self._ends = list(accumulate((end for _, end in ordered), max))

    def hold(self, offset: int) -> bool:
        index = bisect_right(self._starts, offset)
        return index > 0 and offset < self._ends[index - 1]


class _Item(NamedTuple):
    """An attribute, or the header of a block, with the field that it fills."""

    path: Path
    span: Span
    is_block: bool
    holder: Path  # the block that it is written in


class Unknowns:
    def __init__(self, wanted: input_pb2.StandIns, conditions: Conditions | None) -> None:
        self.stand_ins = StandIns(wanted.variables, wanted.files, wanted.undeclared)
        self.used = input_pb2.StandIns()
        self._conditions_of_edits = conditions.of_edits if conditions else []
        # By field. Where the text is not empty, it differs if the value may.
        self.recipes: dict[Path, str] = {}
        # The same for what a template's directives may add to a block, beside what was read.
        self.structure: dict[Path, str] = {}
        self.made_up: dict[Path, str] = {}  # the fields that rest on stand-ins, with the first
        self.groups_of_unknown_count: set[Path] = set()
        self.empty_default_hid_a_fault = False
        self._empty_defaults_read: dict[str, None] = {}

    @property
    def has_stand_ins(self) -> bool:
        return bool(self.stand_ins.shown or self.used.template)

    def settle(self, written: WrittenJob) -> None:
        """Completes the job once it is read. If all of it is known, it has no `unknowns`."""
        stand_ins, template = self.stand_ins, self.stand_ins.template
        self.used.variables.extend(stand_ins.variables_used)
        self.used.files.extend(stand_ins.files_used)
        if template and (template.spots or template.statements):
            self.used.template = template.language
        written.problems = templates.in_another_language(written.problems)
        if not (self.has_stand_ins or stand_ins.empty_defaults):
            written.unknowns = None
            return
        self._is_public = written.is_public  # if not, a condition may be a secret
        self._doubts = Doubts(written.job, written.positions)
        self._doubts.add_names(stand_ins.appear_in)
        self._doubts_of_empty_defaults = Doubts(written.job, written.positions)
        root = written.positions if isinstance(written.positions, Place) else None
        items = list(_items(root, ROOT, ROOT)) if root else []
        guessed = [item.span for item in items if self._note_guess(item, written)]
        if template:
            self._note_structure(template, root, items, guessed)
        guessed += stand_ins.guessed_spans
        written.problems = _without_excused(written.problems, guessed, template)
        if template:
            written.problems = templates.own_problems(written.problems, template)
        if self.has_stand_ins:
            message = f"{self.in_words()}; what rests on a stand-in is not checked"
            written.assumptions.append(Assumption(code="stand-ins", message=message))

    def in_words(self) -> str:
        used, sentences = self.used, []
        names = [*(f"var.{name}" for name in used.variables), *self.stand_ins.undeclared_used]
        names += [f"file {one}" for one in used.files]
        parts = [first_few(names, _MOST_NAMES)] if names else []
        if used.template:
            parts.append(f"the {used.template} template's placeholders")
        if parts:
            sentences.append(f"not known, and the same on both sides: {', '.join(parts)}")
        if claims := [_claim_in_words(one) for one in self._conditions_of_edits]:
            claims = claims if self._is_public else ["the branches that hold it are taken"]
            sentences.append(f"the edit is planned as if {first_few(claims, _MOST_CONDITIONS)}")
        if self.empty_default_hid_a_fault:
            empty = first_few([f"var.{name}" for name in self._empty_defaults_read], _MOST_NAMES)
            sentences.append(f"the deploy is taken to set what is empty by default: {empty}")
        return "; ".join(sentences)

    def are_named_in(self, text: str) -> bool:
        return self.stand_ins.appear_in(text)

    def excuse(self, places: Sequence[Path], message: str) -> bool:
        """Whether what is not known may be why something seems wrong at one of these places."""
        if self.stand_ins.appear_in(message) or any(
            self._doubts.bear_on(at, message) for at in places
        ):
            return True
        is_excused = any(self._doubts_of_empty_defaults.bear_on(at, message) for at in places)
        self.empty_default_hid_a_fault |= is_excused
        return is_excused

    def may_hide_more_than_words(self, path: Path) -> bool:
        """Whether the field may differ in other ways than by the stand-ins that show in it."""
        if path in self.made_up and not self.recipes[path]:
            return False
        every = (self._doubts, self._doubts_of_empty_defaults)
        return any(doubts.bear_on(path, "") for doubts in every)

    def bear_on_variable(self, task: Path, name: str) -> bool:
        every = (self._doubts, self._doubts_of_empty_defaults)
        return any(doubts.bear_on_variable(task, name) for doubts in every)

    def bear_on_files(self, group: Path) -> bool:
        every = (self._doubts, self._doubts_of_empty_defaults)
        return any(doubts.bear_on_files(group) for doubts in every)

    def count_bears_on(self, path: Path) -> bool:
        """The same as `excuse` for the stand-in of a group's count, which that leaves out."""
        is_about_the_count = not path.in_group or path.in_group[0] in _NEED_THE_COUNT
        return is_about_the_count and path.group in self.groups_of_unknown_count

    def _note_guess(self, item: _Item, written: WrittenJob) -> bool:
        """Returns whether the item rests on a stand-in or on a branch."""
        path, guess = item.path, self.stand_ins.at(item.span)
        if guess and guess.basis is Basis.EMPTY_DEFAULT:
            self._note_empty_default(path, guess, written)
        if not guess or guess.basis is Basis.EMPTY_DEFAULT:
            return False
        self.recipes[path] = guess.recipe
        if guess.basis is Basis.STAND_IN:
            self.made_up[path] = guess.shown
        if not item.is_block:
            self._add_field(path)
        elif item.span in self.stand_ins.guessed_spans:
            self._doubts.add_generated_block(path)
        else:
            self._doubts.add_label(path)
        return True

    def _note_empty_default(self, path: Path, guess: Guess, written: WrittenJob) -> None:
        """An empty word in a long text breaks nothing, so the rest of that text is checked."""
        is_a_text = path[-1] == "data" and path[-3:-2] == ("templates",)
        if not (is_a_text and path.read(written.job).strip()):
            self._empty_defaults_read[self.stand_ins.empty_defaults[guess.shown]] = None
            self._doubts_of_empty_defaults.add_field(path)

    def _add_field(self, path: Path) -> None:
        self._doubts.add_field(path)
        if path == path.group.child("count"):
            self.groups_of_unknown_count.add(path.group)

    def _note_structure(
        self, template: Filled, root: Place | None, items: list[_Item], guessed: list[Span]
    ) -> None:
        """Notes the marks that are in no field, each with the block around it."""
        blocks = {item.span.start: item.path for item in items if item.is_block}
        if root:
            blocks[root.anchor.span.start] = ROOT
        in_fields = _Stretches(span[1:] for span in guessed)
        recipes: dict[Path, list[str]] = defaultdict(list, {ROOT: list(template.statements)})
        written_by_branches: dict[Path, list[tuple[int, int]]] = defaultdict(list)
        for spot in template.spots:
            if not spot.is_between_items and in_fields.hold(spot.start):
                continue
            around = [start for start in spot.headers if start in blocks]
            block = blocks[around[-1]] if around else ROOT
            recipes[block] += filter(None, [spot.recipe])
            if not root:
                self._doubts.add_everything_in(ROOT)  # JSON has no table of its attributes
            elif around and around[-1] != spot.headers[-1]:
                self._doubts.add_open_block(block)  # such as a block within a driver's config
            elif around and spot.is_between_items:
                self._note_what_is_not_read(block, spot)
                written_by_branches[block].append((spot.start, spot.end))
        self.structure = {path: "\0".join(parts) for path, parts in recipes.items() if parts}
        optional = {path: _Stretches(bounds) for path, bounds in written_by_branches.items()}
        for item in items:
            if item.holder in optional and optional[item.holder].hold(item.span.start):
                (self._doubts.add_optional_block if item.is_block else self._add_field)(item.path)

    def _note_what_is_not_read(self, block: Path, spot: Spot) -> None:
        schema, names = _schema_of(block), list(spot.left_out)
        for words in spot.writers:
            # A helper such as `template "region" .` is taken to write what it is named after.
            said = {one for word in re.findall("[a-z_]+", words) for one in (word, word[:-1])}
            named = said & schema.by_hcl.keys() - {"template", "meta", "env"} if schema else set()
            names += named
            if not named:
                self._doubts.add_open_block(block)
        for name in names:
            field = schema.by_hcl.get(name) if schema else None
            if field and (field.is_block or field.is_map):
                self._doubts.add_missing_block(block.child(field.name))
            elif field:
                self._add_field(block.child(field.name))
            elif not schema:
                self._doubts.add_field(block.child(name))  # a key of a map
            else:
                self._doubts.add_open_block(block)


def _items(place: Place, at: Path, holder: Path) -> Iterator[_Item]:
    for step, inner in place.inside.items():
        path = at.child(step)
        if not isinstance(inner, Place):
            yield _Item(path, inner.span, False, holder)
        elif inner.inside and _shares_its_anchor(inner):
            yield from _items(inner, path, holder)
        else:
            yield _Item(path, inner.anchor.span, True, holder)
            yield from _items(inner, path, path)


def _shares_its_anchor(place: Place) -> bool:
    """A list of blocks is placed at its first."""
    first: Any = next(iter(place.inside.values()))
    return isinstance(first, Place) and first.anchor is place.anchor


def _schema_of(path: Path) -> Block | None:
    """None for a map, such as `env`."""
    block, steps = JOB, iter(path)
    for name in steps:
        field = block.by_name.get(str(name))
        if not (field and field.is_block):
            return None
        block = field.block
        if not field.is_single:
            next(steps, None)
    return block


def _claim_in_words(claim: Claim) -> str:
    if claim.constant:
        verb = "is" if claim.truth else "is not"
        return f"{quote(claim.subject)} {verb} {quote(claim.constant.strip(chr(34)))}"
    return f"{quote(claim.subject)} {'holds' if claim.truth else 'does not hold'}"


def _without_excused(
    problems: list[FileProblem], guessed: list[Span], template: Filled | None
) -> list[FileProblem]:
    """Leaves out the problems of reading that the true values may well not bring."""
    values = _Stretches(span[1:] for span in guessed)
    spots = template.spots if template else []
    incomplete = {s.headers[-1] for s in spots if s.headers and (s.writers or s.left_out)}
    named_by_a_placeholder = {spot.start for spot in spots if spot.writers and spot.word}

    def is_excused(problem: FileProblem) -> bool:
        if not (at := problem.at):
            return False
        if at.source is template and problem.code == "missing-field":
            return at.start in incomplete
        if at.source is template and problem.code == "unknown-field":
            return (
                at.start in named_by_a_placeholder and template.text[at.end :].lstrip()[:1] == "="
            )
        if problem.is_error and problem.code not in ("duplicate-block", "invalid-value"):
            return False
        return bool(guessed) and at.source is guessed[0].source and values.hold(at.start)

    return [one for one in problems if not is_excused(one)]
