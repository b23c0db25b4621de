"""Finds where a value or a section ends.

One that is never closed reaches to the end of the text.
"""

import re

from meshplan_server.base.patterns import any_number_of
from meshplan_server.masking.names import FILLER
from meshplan_server.masking.spans import Span

OPENS_SECTION = re.compile(r"[ \t]{0,64}(?:(?:#[^\n]{0,256})?\r?\n|\[|\{(?![$A-Z]|env\.))")
_BLOCK_SCALAR = re.compile(r"(?:[&!]\S{1,64} )?[|>][-+\d]{0,2}[ \t]{0,64}(?:#[^\n]{0,256})?\r?\n")
_HEREDOC = re.compile(r"<<[-~]?[\"']?(\w{1,64})[\"']?\r?\n")
# A doubled quote, or one with more of the word after it, does not end the value.
_QUOTED = {
    mark: re.compile(any_number_of(rf"[^{mark}\\]+|\\[\s\S]|{mark}{mark}|{mark}(?=\w)"))
    for mark in "\"'"
}
_SUBSTITUTION = re.compile(r"\$\([^()\n]{0,256}\)")
_NEXT_SETTING = r"[;&, ][ \t]?[A-Za-z_][\w.-]{0,32}(?: [A-Z]\w{0,16})?=(?!=|$)"
_END_OF_LINE = re.compile(rf"(?m)(?<!\\)\r?$|[;,][ \t]*$|{_NEXT_SETTING}| +--?[a-zA-Z]| &&| \\$")
_END_IN_A_LINE = re.compile(rf"(?m)\r?$|,(?=\s)|[\"'`;)}}\]]+(?=[\s,]|$)|{_NEXT_SETTING}| -")
_BRACKET = re.compile(r"[{}\[\]]")
_INDENT = re.compile(r"(?m)^([ \t]*+)(?:\x01++[ \t]*+){0,16}([^\s\x01#])")


def section(text: str, start: int, lead: str) -> Span:
    """The span of a section: what is in brackets, or else what is indented further than its name.

    `lead` is what stands on the line before the name.
    """
    if text[start : start + 65].lstrip(" \t")[:1] not in ("[", "{"):
        is_yaml = text[max(start - 65, 0) : start].rstrip().endswith(":")
        return start, _outdent(text, start, lead, or_items=is_yaml)
    depth = 0
    for bracket in _BRACKET.finditer(text, start):
        depth += 1 if bracket[0] in "[{" else -1
        if not depth:
            return start, bracket.start()
    return start, len(text)


def value(text: str, start: int, lead: str, *, to_line_end: bool) -> Span:
    """The span of a value without its quotes. `lead` is what stands on the line before its name."""
    first = text[start : start + 1]
    if text.startswith(('"""', "'''"), start):
        return until(text, first * 3, start + 3)
    if first in _QUOTED:
        is_empty = text.startswith(first, start + 1)
        inside = None if is_empty else _QUOTED[first].match(text, start + 1)
        return inside.span() if inside else (start + 1, start + 1)
    if text.startswith('\\"', start):
        return until(text, '\\"', start + 2)
    if block := _BLOCK_SCALAR.match(text, start):
        return block.end(), _outdent(text, block.end() - 1, lead)
    if heredoc := _HEREDOC.match(text, start):
        return until(text, heredoc[1], heredoc.end())
    if substitution := _SUBSTITUTION.match(text, start):
        return substitution.span()
    end = (_END_OF_LINE if to_line_end else _END_IN_A_LINE).search(text, start)
    return start, end.start() if end else len(text)


def until(text: str, closer: str, start: int) -> Span:
    end = text.find(closer, start)
    return start, len(text) if end < 0 else end


def _outdent(text: str, start: int, lead: str, or_items: bool = False) -> int:
    """Where an indented block ends.

    A line with only a comment or template actions does not end it.
    """
    own = len(lead.replace(FILLER, "").rstrip("\"'"))
    for line in _INDENT.finditer(text, start):
        indent = len(line[1])
        if indent < own or (indent == own and not (or_items and line[2] == "-")):
            return line.start()
    return len(text)
