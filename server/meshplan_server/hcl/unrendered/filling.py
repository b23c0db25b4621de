"""Writes the HCL of one way through a template, and notes where each of its marks stood.

A placeholder becomes a word such as `__name__`, which is text within a string and a name outside
one. One that stands for whole lines, or for any number of elements, is left out. Of a directive,
one branch is written, and the body of a loop once.
"""

import re
from bisect import bisect_right
from collections.abc import Collection
from dataclasses import dataclass, field

from meshplan_server.base.cancellation import stop_if_cancelled
from meshplan_server.base.source import Source, Span
from meshplan_server.hcl import limits

from .branches import Branch, Directive, Part, Text, leaves
from .conditions import Conditions
from .marks import Mark, Role
from .surroundings import COMMENTS, TEXT, Item, Surroundings, Within

_PLAIN_NAME = re.compile(r"\.?[A-Za-z0-9_]+")
_NAMES_AN_ITEM = re.compile(r'[\w.-]*+[ \t]*+(?:[=:]|(?:"[^"\n]*+"[ \t]*+)*\{(?![{%#]))')
_GOES_ON = re.compile(r"[\w.-]|[ \t]*+[-,)\]+*/?:=!<>&|]")
_ENDS_A_VALUE = re.compile(r'(?!(?:for|in|if)$)\w|["\])}]|<<')
_REST_OF_LINE = re.compile(r"[^\n]{0,400}")


@dataclass
class Spot:
    """Where a mark stood. Offsets are those of the HCL that is written."""

    start: int
    end: int  # of the placeholder's word, or of the branch that is written
    headers: tuple[int, ...]  # of the blocks around it, with the outermost first
    recipe: str  # what the HCL does not show of it; it differs if the true text may
    word: str = ""  # what a placeholder is shown as; empty for a directive
    is_in_text: bool = False
    is_between_items: bool = False  # it may add attributes and blocks to the block around it
    # The names of those that branches which are not followed would add.
    left_out: list[str] = field(default_factory=list)
    # The words of placeholders that may add any.
    writers: list[str] = field(default_factory=list)


class Filled(Source):
    """The HCL that is made of a template. Its lines and positions are the template's."""

    def __init__(self, template: Source, language: str) -> None:
        super().__init__(template.name, "")
        self.template, self.language = template, language
        self.spots: list[Spot] = []  # by their start
        self.statements: list[str] = []  # assignments and definitions, which write nothing
        self.is_balanced = True  # whether its brackets close
        self.has_unbalanced_branches = False
        self._starts: list[int] = []  # of the pieces of the text
        self._origins: list[tuple[int, int]] = []  # the start and end of each in the template

    def note_origin(self, start: int, origin: tuple[int, int]) -> None:
        self._starts.append(start)
        self._origins.append(origin)

    def position(self, offset: int) -> tuple[int, int]:
        index = bisect_right(self._starts, offset) - 1
        if index < 0:
            return self.template.position(0)
        start, end = self._origins[index]
        return self.template.position(min(start + offset - self._starts[index], end))

    def end_position(self, offset: int) -> tuple[int, int]:
        """An end at the end of a piece is before whatever was left out after that piece."""
        index = bisect_right(self._starts, offset) - 1
        if index > 0 and self._starts[index] == offset:
            return self.template.position(self._origins[index - 1][1])
        return self.position(offset)

    def line(self, number: int) -> str:
        return self.template.line(number)


def fill(
    template: Source,
    language: str,
    parts: list[Part],
    conditions: Conditions,
    single_blocks: Collection[str],
) -> Filled:
    """`single_blocks` are the blocks of which no block may hold two. Raises HclError."""
    return _Filler(Filled(template, language), conditions, single_blocks).whole(parts)


def _word_for(mark: Mark) -> str:
    return "__{}__".format("_".join(re.findall("[A-Za-z0-9]+", mark.words)))


class _Filler:
    def __init__(self, filled: Filled, conditions: Conditions, single: Collection[str]) -> None:
        self._filled, self._text = filled, filled.template.text
        self._conditions, self._single_blocks = conditions, single
        self._here = Surroundings()
        self._pieces: list[str] = []
        # What branches have written and may stand only once, by the blocks around it.
        self._taken: dict[tuple[int, ...], set[str]] = {}

    def whole(self, parts: list[Part]) -> Filled:
        self._parts(parts)
        self._filled.text = "".join(self._pieces)
        self._filled.is_balanced = self._here.is_balanced
        return self._filled

    def _parts(self, parts: list[Part]) -> None:
        for part in parts:
            stop_if_cancelled()
            if isinstance(part, Text):
                self._copy(part)
            elif isinstance(part, Directive):
                self._directive(part)
            elif part.role is Role.VALUE:
                self._placeholder(part)
            elif part.role is Role.LITERAL:
                self._write(part.words, part.start, part.end)
            elif part.role is Role.STATEMENT:
                self._filled.statements.append(" ".join(part.words.split()))

    def _write(self, text: str, start: int, end: int) -> None:
        if text:
            self._filled.note_origin(self._here.length, (start, end))
            self._pieces.append(text)
            self._here.feed(text)
        if self._here.depth > 4 * limits.NESTING:
            raise limits.too_deep().at(Span(self._filled.template, start, end))

    def _copy(self, part: Text) -> None:
        """White space is trimmed only in strings, since elsewhere a placeholder may bring some."""
        text, here = self._text[part.start : part.end], self._here.innermost
        bare = text.lstrip()
        if here.within in TEXT:
            ends_heredoc = here.terminator and bare.partition("\n")[0].strip() == here.terminator
            if part.is_trimmed_at_start and not ends_heredoc and here.line != "<<":
                text = bare
        elif here.last == "=" and part.start:
            text = bare  # so that a directive before a value is a part of that value
        elif here.within is Within.LIST and here.last in ("", ",") and bare.startswith(","):
            text = bare[1:]  # it would follow an element that is not written
        start, kept = part.end - len(text), text.rstrip()
        self._write(kept, start, start + len(kept))
        here = self._here.innermost
        opens_or_ends_heredoc = here.terminator and here.line.strip() in ("<<", here.terminator)
        may_be_trimmed = (here.within in TEXT and not opens_or_ends_heredoc) or here.last == "="
        if not (part.is_trimmed_at_end and may_be_trimmed):
            self._write(text[len(kept) :], start + len(kept), part.end)

    def _spot(self, recipe: str) -> Spot:
        here, offset = self._here.around_comments, self._here.length
        spot = Spot(offset, offset, self._here.headers, recipe, is_in_text=here.within in TEXT)
        follows_an_attribute = here.is_assignment and bool(_ENDS_A_VALUE.match(here.last))
        follows_an_item = follows_an_attribute or here.last == "}"
        spot.is_between_items = here.within is Within.BLOCK and (not here.first or follows_an_item)
        self._filled.spots.append(spot)
        return spot

    def _placeholder(self, mark: Mark) -> None:
        if self._here.innermost.within in COMMENTS:
            return
        words, word = " ".join(mark.words.split()), _word_for(mark)
        is_written = self._stands_for_one_token(mark)
        spot = self._spot("" if is_written and _PLAIN_NAME.fullmatch(words) else words)
        spot.word = word
        spot.is_between_items &= not (is_written and self._here.innermost.first)
        if spot.is_between_items:
            spot.writers.append(words)
            if is_written:  # it names an attribute, whose value the job may have no field for
                spot.recipe = words + self._rest_of_line(mark)
        if is_written:
            self._write(word, mark.start, mark.end)
            spot.end = self._here.length

    def _stands_for_one_token(self, mark: Mark) -> bool:
        """If not, it stands for lines, or for elements of a list with their commas."""
        here, after = self._here.innermost, self._rest_of_line(mark)
        is_part_of_a_word = bool(self._pieces and re.match(r"[\w.]", self._pieces[-1][-1]))
        if here.within in (*TEXT, Within.SEQUENCE) or is_part_of_a_word:
            return True
        if here.within in (Within.BLOCK, Within.OBJECT) and not here.first:
            return bool(_NAMES_AN_ITEM.match(after))
        if here.within is Within.BLOCK and not here.is_assignment:
            return here.last != "}"  # a label
        if _ENDS_A_VALUE.match(here.last):
            return False
        begins_an_element = here.within is Within.LIST and here.last in ("", ",")
        return not begins_an_element or bool(_GOES_ON.match(after))

    def _rest_of_line(self, mark: Mark) -> str:
        found = _REST_OF_LINE.match(self._text, mark.end)
        return found[0].rstrip() if found else ""

    def _directive(self, directive: Directive) -> None:
        if directive.opening.role is Role.DEFINITION:
            self._filled.statements.append(self._spelling(directive.branches[0]))
            return
        spot, taken = self._spot(""), None
        recipe = []
        for branch in directive.branches:
            items = self._items_of(branch) if spot.is_between_items else []
            if not taken and self._conditions.lead_to(branch.opening) and self._take(items, spot):
                taken = branch
                recipe.append(" ".join(branch.opening.words.split()))
            else:
                recipe.append(self._spelling(branch))
                spot.left_out += [item.name for item in items]
        spot.recipe = "\0".join(recipe)
        if taken:
            self._parts(taken.parts)
        spot.end = self._here.length

    def _take(self, items: list[Item], spot: Spot) -> bool:
        """Two branches that write one attribute exclude each other, whatever their conditions."""
        once = {one.name for one in items if one.is_attribute or one.name in self._single_blocks}
        taken = self._taken.setdefault(spot.headers, set())
        if not taken.isdisjoint(once):
            return False
        taken |= once
        return True

    def _items_of(self, branch: Branch) -> list[Item]:
        """The attributes and blocks that a branch writes, but for those of directives within it."""
        alone = Surroundings()
        for part in branch.parts:
            if isinstance(part, Text):
                alone.feed(self._text[part.start : part.end])
            elif isinstance(part, Mark):
                written = {Role.VALUE: _word_for(part), Role.LITERAL: part.words}
                alone.feed(written.get(part.role, ""))
        self._filled.has_unbalanced_branches |= not alone.is_balanced
        return alone.file.items

    def _spelling(self, branch: Branch) -> str:
        """All of a branch, whatever its layout."""
        words = [branch.opening.words]
        for leaf in leaves(branch.parts):
            if isinstance(leaf, Text):
                words.append(self._text[leaf.start : leaf.end])
            elif leaf.role is not Role.COMMENT:
                words.append(f"\1{leaf.role.name} {leaf.words}\1")
        return " ".join(" ".join(words).split())
