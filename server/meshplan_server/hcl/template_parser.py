"""Quoted strings, heredocs and the `${...}` and `%{...}` sequences within them."""

import re
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from meshplan_server.base.patterns import any_number_of
from meshplan_server.base.text import BLANKS, WHITE_SPACE

from .context import Expression
from .expressions import ForDirective, IfDirective, Literal, Loop, Template, Wrapped
from .problems import HclError, error
from .scanner import NAME, Scanner
from .text import normalized

_SEQUENCE = r"\$(?<!\$\$)\{|%(?<!%%)\{"  # doubling the first character escapes it
# A sequence, a lone carriage return, or a line with one word on it.
_IN_A_HEREDOC = rf"{_SEQUENCE}|\r(?!\n)|\n[{BLANKS}]*+([^{BLANKS}\n$%]++)[{BLANKS}]*?(?=\r?\n)"
_QUOTED_TEXT = re.compile(any_number_of(r'[^"\\$%\r\n]++|\\[^\r\n]|\$\$\{|%%\{|[$%](?!\{)'))
_ESCAPE = r"\\(?:u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)|\$\$\{|%%\{"
_ESCAPES = {
    r"\n": "\n",
    r"\r": "\r",
    r"\t": "\t",
    r"\"": '"',
    r"\\": "\\",
    "$${": "${",
    "%%{": "%{",
}
_SHELL_ADVICE = 'write "$${" for a "${" that is meant for a shell or another program'


class _Directive(NamedTuple):
    word: str
    start: int
    end: int
    argument: Expression | Loop | None


Piece: TypeAlias = str | Expression | _Directive


class TemplateParser(Scanner):
    """Each rule starts on a template's opening token and ends on the token after the template."""

    def expression(self) -> Expression:
        raise NotImplementedError

    def loop(self) -> Loop:
        raise NotImplementedError

    def quoted_template(self) -> Expression:
        """quoted = '"' (text | sequence)* '"'"""
        start, text = self.start, self.text
        pieces: list[Piece] = []
        trims, depth = False, self.depth
        while True:
            found = _QUOTED_TEXT.match(text, self.end)
            if found and found[0]:
                literal = self._unescaped(found[0], self.end)
                pieces.append(literal.lstrip(WHITE_SPACE) if trims else literal)
                self.end = found.end()
            if text.startswith('"', self.end):
                self.end += 1
                return self._finish(start, pieces)
            if not text.startswith(("${", "%{"), self.end):
                fix = r'close it with ", and write a line break as \n or use a heredoc'
                message = "this string is not closed on its line"
                raise error("syntax", message, self.span(start, self.end), fix)
            trims = self._sequence(pieces, depth)

    def heredoc(self) -> Expression:
        """heredoc = ("<<" | "<<-") marker NEWLINE (text | sequence)* marker NEWLINE"""
        start, is_indented, opener_end = self.start, self.token == "<<-", self.end
        self.advance()
        marker, opening = self.token, self.span(start, self.end)
        is_marker = self.kind == NAME and self.start == opener_end
        if not is_marker or not self.text.startswith(("\n", "\r\n"), self.end):
            message = "expected a heredoc marker, such as <<EOT, with nothing after it on its line"
            raise error("syntax", message, opening)
        self.end = self.text.index("\n", self.end) + 1
        pieces: list[Piece] = []
        trims, depth = False, self.depth
        # The search looks back one character, so that the first line can be the closing one.
        while found := _heredoc_stop(self.text, self.end - 1, marker):
            if found[0] == "\r":
                message = "a carriage return must be followed by a line feed"
                raise error("syntax", message, self.span(*found.span()))
            is_last = found[0][0] == "\n"
            self._add_lines(pieces, found.start() + is_last, trims)
            if is_last:
                self.end = found.end()
                if is_indented:
                    self._remove_indent(pieces)
                return self._finish(start, pieces)
            trims = self._sequence(pieces, depth)
        fix = "end it with its marker alone on a line, followed by a line break"
        raise error("syntax", "this heredoc is never closed", opening, fix)

    def bare_template(self) -> Expression:
        """A whole text as a template: what a string in a JSON file is."""
        stops = re.compile(_SEQUENCE)
        pieces: list[Piece] = []
        trims, depth = False, self.depth
        while found := stops.search(self.text, self.end):
            self._add_lines(pieces, found.start(), trims)
            trims = self._sequence(pieces, depth)
        self._add_lines(pieces, len(self.text), trims)
        return self._finish(0, pieces)

    def _add_lines(self, pieces: list[Piece], end: int, trims: bool) -> None:
        """Takes the text up to `end`. A `~` trims only the one line that is next to it."""
        lines = self.text[self.end : end].replace("$${", "${").replace("%%{", "%{")
        self.end = end
        if trims and lines:
            first, newline, lines = lines.partition("\n")
            pieces.append((first + newline).lstrip(WHITE_SPACE))
        if lines and self.text.startswith("{~", end + 1):
            last = lines.rfind("\n", 0, -1) + 1
            if last:
                pieces.append(lines[:last])
                lines = lines[last:]
        if lines:
            pieces.append(lines)

    def _unescaped(self, literal: str, start: int) -> str:
        if "\\" not in literal:
            return literal.replace("$${", "${").replace("%%{", "%{")
        self.count((literal.count("\\") + literal.count("{")) // 8)

        def character(escape: re.Match[str]) -> str:
            if escape[0] in _ESCAPES:
                return _ESCAPES[escape[0]]
            code = int(escape[0][2:] or "-1", 16)
            if 0 <= code < 0xD800 or 0xDFFF < code <= 0x10FFFF:
                return chr(code)
            span = self.span(start + escape.start(), start + escape.end())
            fix = r"write \\ for a backslash; the escapes are \n, \r, \t, \", \uNNNN and \UNNNNNNNN"
            raise error("syntax", "this is not an escape sequence", span, fix)

        return re.sub(_ESCAPE, character, literal)

    def _sequence(self, pieces: list[Piece], depth: int) -> bool:
        """sequence = "${" "~"? expression "~"? "}" | "%{" "~"? directive "~"? "}"

        `depth` is that of the template. Returns whether the text that follows is to be trimmed.
        """
        start = self.end
        self.count()
        self.end += 2
        if self.text.startswith("~", self.end):
            self.end += 1
            if pieces and isinstance(pieces[-1], str):
                pieces[-1] = pieces[-1].rstrip(WHITE_SPACE)
        outer = self.open_bracket(skips_newlines=True)
        try:
            pieces.append(self.expression() if self.text[start] == "$" else self._directive(start))
            if self.token not in ("}", "~}"):
                raise self.expected('"}" to end the sequence')
        except HclError as failure:
            problem = failure.problem
            if problem.code == "syntax" and not problem.fix and self.text[start] == "$":
                raise error("syntax", problem.message, problem.at, _SHELL_ADVICE) from None
            raise
        self.skips_newlines = outer
        self.depth = max(self.depth, depth)  # a stray `endif` is reported later
        return self.token == "~}"

    def _directive(self, start: int) -> _Directive:
        """directive = "if" expression | "else" | "endif" | loop | "endfor" """
        word = self.token
        argument: Expression | Loop | None = None
        if word == "for":
            argument = self.loop()
        elif self.accept("if"):
            argument = self.expression()
        elif word in ("else", "endif", "endfor"):
            self.advance()
        else:
            fix = 'write "%%{" for a "%{" that is meant for another program'
            raise self.expected('"if", "else", "endif", "for" or "endfor"', fix)
        if argument:
            self.descend()
        elif word != "else":
            self.depth -= 1
        return _Directive(word, start, self.end, argument)

    def _remove_indent(self, pieces: list[Piece]) -> None:
        """Removes the least indent of any line that is not blank."""
        indents: set[int] = set()
        split: list[tuple[int, list[str], list[int]]] = []
        begins_line = True
        for position, piece in enumerate(pieces):
            if not isinstance(piece, str):
                if begins_line:
                    return
                continue
            self.count(piece.count("\n") // 8)
            lines = piece.split("\n")
            last = len(lines) - 1
            counted = [n for n in range(0 if begins_line else 1, last) if lines[n].strip(BLANKS)]
            if lines[last] if last else begins_line:
                counted.append(last)
            indents.update(len(lines[n]) - len(lines[n].lstrip(BLANKS)) for n in counted)
            split.append((position, lines, counted))
            begins_line = piece.endswith("\n")
        indent = min(indents, default=0)
        for position, lines, counted in split:
            for number in counted:
                lines[number] = lines[number][indent:]
            pieces[position] = "\n".join(lines)

    def _finish(self, start: int, pieces: list[Piece]) -> Expression:
        start, end = self.origin + start, self.origin + self.end
        node: Expression
        if len(pieces) == 1 and isinstance(pieces[0], Expression):
            node = Wrapped(start, end, pieces[0])
        elif len(texts := [piece for piece in pieces if isinstance(piece, str)]) == len(pieces):
            node = Literal(start, end, normalized("".join(texts)))
        else:
            node, stray = self._nest(iter(pieces), start, end)
            if stray:
                raise self._unbalanced(stray, f'"{stray.word}" has no directive to belong to')
        self.advance()
        return node

    def _nest(
        self, pieces: Iterator[Piece], start: int, end: int
    ) -> tuple[Template, _Directive | None]:
        """Gathers pieces up to an `else`, `endif` or `endfor`, which is returned with them."""
        parts: list[str | Expression] = []
        for piece in pieces:
            if not isinstance(piece, _Directive):
                parts.append(piece)
                continue
            if piece.argument is None:
                return Template(start, end, parts), piece
            content, closer = self._nest(pieces, start, end)
            if isinstance(piece.argument, Loop):
                parts.append(ForDirective(start, end, piece.argument, content))
            else:
                otherwise = Template(start, end, [])
                if closer and closer.word == "else":
                    otherwise, closer = self._nest(pieces, start, end)
                parts.append(IfDirective(start, end, piece.argument, content, otherwise))
            if not closer or closer.word != f"end{piece.word}":
                raise self._unbalanced(closer or piece, f'expected "%{{ end{piece.word} }}"')
        return Template(start, end, parts), None

    def _unbalanced(self, directive: _Directive, message: str) -> HclError:
        return error("syntax", message, self.span(directive.start, directive.end))


def _heredoc_stop(text: str, start: int, marker: str) -> re.Match[str] | None:
    """The marker is kept out of the pattern, which `re` would remember after the call."""
    for found in re.compile(_IN_A_HEREDOC).finditer(text, start):
        if found[1] in (None, marker):
            return found
    return None
