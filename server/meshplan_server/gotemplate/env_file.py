"""What Nomad makes of a template's output with `env = true`.

The walk keeps every way in which the current line may have begun. A line is refused only if all
of them are. Where it is not known what an action writes, the line goes on as if it wrote a plain
word. Such a line is only suspect, and only for a fault in its value, such as a stray quote.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from ..base.text import WHITE_SPACE
from ..nomad.versions import holds
from . import catalogue
from .env_lines import Line, read_line
from .nodes import (
    MAIN,
    Action,
    Body,
    Choice,
    Function,
    Include,
    Literal,
    Parentheses,
    Pipeline,
    Range,
    Text,
)
from .records import Failure
from .template import Template

# Past these a line is treated as an action's output is, which keeps the work linear.
_MOST_BEGINNINGS = 8
_LONGEST_BEGINNING = 512
_LONGEST_OUTPUT = 256
# Past these the rest is not read: nothing in it is refused, and it may set any name.
_MOST_LINES = 50_000
_REPEAT_BUDGET = 200_000  # for the later rounds of loops, in nodes and characters

# Each beginning, without leading space, and its offset. None is a line that is not judged.
_Beginnings: TypeAlias = dict[str | None, int]
_NEW_LINE: _Beginnings = {"": 0}
_UNJUDGED: _Beginnings = {None: 0}
_SOME_WORD = "\ue000"  # in a beginning, what an action has written
_NOT_PLAIN = r"""["'#\\\x00-\x1f]"""  # what changes how the rest of a line is read


class EnvFile(NamedTuple):
    names: frozenset[str]  # that it may set
    sets_unknown_names: bool  # by a computed name, or by whole lines that an action writes
    refusals: tuple[Failure, ...]
    suspects: tuple[Failure, ...]  # lines that are refused if their actions write plain words


def env_file(template: Template) -> EnvFile:
    return _Reader(template).read()


class _Reader:
    def __init__(self, template: Template) -> None:
        self._main = template.tree.bodies[MAIN]
        self._conditions = template.trace.conditions
        self._outputs = template.trace.outputs
        self._allows_slash = holds(catalogue.SLASH_IN_ENV_NAME, template.version)
        self._names: set[str] = set()
        self._unknown_names = False
        self._refusals: dict[int, Failure] = {}
        self._suspects: dict[int, Failure] = {}
        self._certain = True
        self._unavoidable: Failure | None = None  # set once every path so far has a refusal
        self._jumps: _Beginnings = {}  # at each `break` and `continue` of the current loop
        self._repeating = False
        self._budget = _REPEAT_BUDGET
        self._lines_left = _MOST_LINES

    def read(self) -> EnvFile:
        self._judge(self._body(self._main, _NEW_LINE), is_whole=True)
        if last := self._unavoidable:
            self._refusals[last.offset] = last._replace(certain=True)
        refusals = tuple(sorted(self._refusals.values()))
        suspects = sorted(one for at, one in self._suspects.items() if at not in self._refusals)
        return EnvFile(frozenset(self._names), self._unknown_names, refusals, tuple(suspects))

    def _body(self, body: Body, now: _Beginnings) -> _Beginnings:
        for node in body:
            if self._repeating:
                self._budget -= 1 + (len(node.text) if isinstance(node, Text) else 0)
                if self._budget < 0:
                    self._unknown_names = True
                    return _UNJUDGED
            if isinstance(node, Text):
                now = self._text(node, now)
            elif isinstance(node, Choice):
                now = self._choice(node, now)
            elif isinstance(node, Range):
                now = self._range(node, now)
            elif isinstance(node, Include):
                self._unknown_names = True
                now = self._give_up(now)
            elif not isinstance(node, Action):
                self._jumps = self._merged([self._jumps, now])
            elif not node.pipeline.variables:
                now = self._action(node.pipeline, now)
        return now

    def _action(self, pipeline: Pipeline, now: _Beginnings) -> _Beginnings:
        texts = self._outputs.get(pipeline.offset, ())
        last = pipeline.commands[-1][0]
        is_json = isinstance(last, Function) and last.name == "toJSON"
        if is_json and all(line and line.find("=") == len(line) - 1 for line in now):
            texts = ('""',)  # at the start of a value it leaves no quote open and ends no line
        if texts and all(len(text) < _LONGEST_OUTPUT and "\n" not in text for text in texts):
            now = self._merged(_continued(now, text, pipeline.offset) for text in texts)
            is_long = any(line and len(line) > _LONGEST_BEGINNING for line in now)
            return self._give_up(now) if is_long else now
        self._unknown_names |= _spells_out(pipeline, "\n")
        if _spells_out(pipeline, _NOT_PLAIN) or texts:
            return self._give_up(now)
        return self._with_some_word(now, pipeline.offset)

    def _with_some_word(self, now: _Beginnings, offset: int) -> _Beginnings:
        self._judge(now, is_whole=False)
        now = _continued(now, _SOME_WORD, offset)
        return _UNJUDGED if any(line and len(line) > _LONGEST_BEGINNING for line in now) else now

    def _text(self, node: Text, now: _Beginnings) -> _Beginnings:
        self._lines_left -= 1 + node.text.count("\n")
        if self._lines_left < 0:
            self._unknown_names = True
            return _UNJUDGED
        *lines, rest = node.text.split("\n")
        offset = node.offset
        for line in lines:
            if line or now is not _NEW_LINE:
                self._judge(_continued(now, line, offset), is_whole=True)
            now, offset = _NEW_LINE, offset + len(line) + 1
        now = _continued(now, rest, offset)
        is_long = any(line and len(line) > _LONGEST_BEGINNING for line in now)
        return self._give_up(now) if is_long else now

    def _choice(self, node: Choice, now: _Beginnings) -> _Beginnings:
        certain, before = self._certain, self._unavoidable
        ends, refusals = [], []
        for body, is_only_way in self._ways(node):
            self._certain, self._unavoidable = certain and is_only_way, before
            ends.append(self._body(body, now))
            refusals.append(self._unavoidable)
        self._certain, self._unavoidable = certain, refusals[0] if all(refusals) else None
        return self._merged(ends)

    def _ways(self, node: Choice) -> Iterator[tuple[Body, bool]]:
        """Each body that may be written, and whether no other can be."""
        is_first = True
        for arm in node.arms:
            truth = self._conditions.get(arm.offset)
            if truth:
                yield arm.body, is_first
                return
            if truth is None:
                yield arm.body, False
                is_first = False
        yield node.otherwise, is_first

    def _range(self, node: Range, now: _Beginnings) -> _Beginnings:
        is_in_value = all(line and "=" in line for line in now)
        if is_in_value and _writes_plain_text((*node.body, *node.otherwise)):
            return self._with_some_word(now, node.offset)
        outer = self._certain, self._unavoidable, self._repeating
        outer_jumps, self._certain = self._jumps, False
        ends = [self._round(node.body, now)]
        # A later round starts on a new line or on one that is not judged, so two more settle it.
        self._repeating, started = True, set(now)
        while fresh := {line: 0 for line in self._widened(ends[-1]) if line not in started}:
            started.update(fresh)
            ends.append(self._round(node.body, fresh))
        if any(ends[0]):  # a line that is begun may grow with each round
            ends.append(_UNJUDGED)
        self._repeating = outer[2]
        ends.append(self._round(node.otherwise, now))
        self._jumps = self._merged([outer_jumps, self._jumps])  # those of `else` may leave both
        self._certain, self._unavoidable, self._repeating = outer
        return self._merged(ends)

    def _round(self, body: Body, now: _Beginnings) -> _Beginnings:
        self._jumps = {}
        end = self._body(body, now)
        return self._merged([end, self._jumps])

    def _widened(self, now: _Beginnings) -> _Beginnings:
        """With each line that is begun given up."""
        for line in now:
            if line:
                self._note(line, is_whole=False)
        return {"" if line == "" else None: 0 for line in now}

    def _merged(self, ways: Iterable[_Beginnings]) -> _Beginnings:
        merged: _Beginnings = {}
        for way in ways:
            merged |= way
        return self._widened(merged) if len(merged) > _MOST_BEGINNINGS else merged

    def _give_up(self, now: _Beginnings) -> _Beginnings:
        self._judge(now, is_whole=False)
        return _UNJUDGED

    def _judge(self, lines: _Beginnings, *, is_whole: bool) -> None:
        read = [(offset, self._note(line, is_whole=is_whole)) for line, offset in lines.items()]
        if all(line.refusal for _, line in read) and not self._repeating:
            offset, line = read[0]
            refusal = Failure(offset, line.refusal, line.fix, self._certain)
            if any(text and _SOME_WORD in text for text in lines):
                self._suspects[offset] = refusal._replace(certain=False)
                return
            if self._certain or offset not in self._refusals:
                self._refusals[offset] = refusal
            self._unavoidable = refusal if self._certain else self._unavoidable or refusal

    def _note(self, text: str | None, *, is_whole: bool) -> Line:
        if text is None:
            return Line()
        line = read_line(
            text.replace(_SOME_WORD, "x"), is_whole=is_whole, allows_slash=self._allows_slash
        )
        if _SOME_WORD in text:
            return _fault_in_value(text, line)
        self._unknown_names |= line.name_is_open
        if line.name:
            self._names.add(line.name)
        return line


def _continued(now: _Beginnings, text: str, offset: int) -> _Beginnings:
    continued: _Beginnings = {}
    for line, start in now.items():
        if line == "":
            stripped = text.lstrip(WHITE_SPACE)
            continued[stripped] = offset + len(text) - len(stripped)
        else:
            continued[line and line + text] = start
    return continued


def _fault_in_value(text: str, line: Line) -> Line:
    """What counts of a line that holds a stand-in. Its name was noted before the stand-in came."""
    if not line.name:
        return Line()
    if _SOME_WORD in text.partition("=")[0]:
        return Line(
            refusal=line.refusal.replace(f'variable "{line.name}"', "a variable"), fix=line.fix
        )
    return line._replace(name="")


def _writes_plain_text(body: Body) -> bool:
    """Whether a body has no block of its own, and spells out nothing but plain words."""
    return all(
        (isinstance(node, Text) and not re.search(_NOT_PLAIN, node.text))
        or (isinstance(node, Action) and not _spells_out(node.pipeline, _NOT_PLAIN))
        for node in body
    )


def _spells_out(pipeline: Pipeline, pattern: str) -> bool:
    """Whether the action itself may write such a character, or a line break."""
    return any(
        (isinstance(operand, Literal) and re.search(pattern, str(operand.value)))
        or (isinstance(operand, Function) and operand.name in ("println", "executeTemplate"))
        or (isinstance(operand, Parentheses) and _spells_out(operand.pipeline, pattern))
        for command in pipeline.commands
        for operand in command
    )
