"""Nests a template's text and placeholders within its directives."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from meshplan_server.base.source import Source, Span
from meshplan_server.hcl import limits
from meshplan_server.hcl.problems import error, limit_exceeded, quoted

from .marks import LANGUAGES, Mark, Role

MOST_MARKS = 20_000


class Text(NamedTuple):
    """Text between two marks. Either mark may remove the white space on its side."""

    start: int
    end: int
    is_trimmed_at_start: bool
    is_trimmed_at_end: bool


@dataclass
class Branch:
    opening: Mark
    parts: list[Part] = field(default_factory=list)


@dataclass
class Directive:
    """All from an opening mark to its end. At most one of its branches is written."""

    branches: list[Branch]

    @property
    def opening(self) -> Mark:
        return self.branches[0].opening


Part: TypeAlias = Text | Mark | Directive


def parse(source: Source, language: str) -> list[Part]:
    """Raises HclError where the template's own program would refuse it too."""
    whole: list[Part] = []
    opened: list[Directive] = []
    done, trims = 0, False
    for count, mark in enumerate(LANGUAGES[language](source)):
        span = Span(source, mark.start, mark.end)
        if count == MOST_MARKS:
            raise limit_exceeded("the template has too many placeholders and directives", span)
        parts = opened[-1].branches[-1].parts if opened else whole
        parts.append(Text(done, mark.start, trims, mark.trims_before))
        done, trims = mark.end, mark.trims_after
        if mark.role in (Role.IF, Role.WRAPPER, Role.DEFINITION):
            if len(opened) == limits.NESTING:
                raise limits.too_deep().at(span)
            opened.append(Directive([Branch(mark)]))
            parts.append(opened[-1])
        elif mark.role not in (Role.ELSE_IF, Role.ELSE, Role.END):
            parts.append(mark)
        elif not opened:
            message = f"this directive of the {language} template has no beginning"
            raise error("syntax", message, span, 'remove it, or add the missing "if" or loop')
        elif mark.role is Role.END:
            _check_ending(opened.pop().opening, mark, span)
        else:
            opened[-1].branches.append(Branch(mark))
    if opened:
        span = Span(source, opened[-1].opening.start, opened[-1].opening.end)
        message = f"this directive of the {language} template is never ended"
        raise error("syntax", message, span, "add the directive that ends it")
    return [*whole, Text(done, len(source.text), trims, False)]


def _check_ending(opening: Mark, ending: Mark, span: Span) -> None:
    """Go ends every directive with "end". The other languages name what they end."""
    is_an_if = opening.role is Role.IF and not re.match(r"for\b", opening.words)
    wanted = "endif" if is_an_if else "end" + re.split(r"\W", opening.words)[0]
    if ending.words.split()[0] not in ("end", wanted):
        line = span.source.position(opening.start)[0]
        message = f"the directive on line {line} of the template must be ended first"
        raise error("syntax", message, span, f"end it with {quoted(wanted)}")


def leaves(parts: list[Part]) -> Iterator[Text | Mark]:
    """The text and the marks of every branch, in the order of the file."""
    for part in parts:
        if isinstance(part, Directive):
            for branch in part.branches:
                yield branch.opening
                yield from leaves(branch.parts)
        else:
            yield part
