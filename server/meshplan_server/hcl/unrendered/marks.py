"""Finds the placeholders and directives in the text of a template, for each language."""

import enum
import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from meshplan_server.base.patterns import any_number_of
from meshplan_server.base.source import Source, Span
from meshplan_server.hcl.problems import HclError, error, quoted

TERRAFORM, LEVANT, JINJA, GO = "terraform", "levant", "jinja", "go"
ENVSUBST, SEARCH_AND_REPLACE = "envsubst", "search-and-replace"


class Role(enum.Enum):
    VALUE = enum.auto()  # a placeholder, which writes text that is not known
    LITERAL = enum.auto()  # writes its own words, as an escape does
    COMMENT = enum.auto()
    STATEMENT = enum.auto()  # writes nothing, but may set what other marks read
    IF = enum.auto()  # a loop is one too, since its body is read once or not at all
    ELSE_IF = enum.auto()
    ELSE = enum.auto()
    WRAPPER = enum.auto()  # opens a part that is always written
    DEFINITION = enum.auto()  # opens a part that is written elsewhere, if at all
    END = enum.auto()


class Mark(NamedTuple):
    role: Role
    start: int
    end: int
    words: str = ""  # the expression, the condition, or the text of a literal
    trims_before: bool = False  # whether it removes the white space on that side
    trims_after: bool = False


_STRING = "|".join(
    [quote + any_number_of(rf"[^{quote}\\\n]++|\\.") + quote for quote in "\"'"]
    + [r"`[^`]*+`", r"\\."]
)
_PLAIN_STRING = re.compile(r""""[^"\\]*+"|'[^'\\]*+'|`[^`]*+`""")
_KEYWORD = re.compile(r"(else\s+(?:if|with)\b|\w*)\s*")


def _directive(words: str, roles: Mapping[str, Role]) -> tuple[Role | None, str]:
    """The role of the keyword that the words begin with. A condition loses its keyword."""
    found = _KEYWORD.match(words)
    assert found
    keyword = " ".join(found[1].split())
    is_a_condition = keyword in ("if", "elif", "else if", "else with")
    return roles.get(keyword), words[found.end() :] if is_a_condition else words


def _value(words: str) -> tuple[Role, str]:
    is_literal = _PLAIN_STRING.fullmatch(words) and not re.search(r"[$%]\{\w", words)
    return (Role.LITERAL, words[1:-1]) if is_literal else (Role.VALUE, words)


def _mark(
    start: int, end: int, inside: str, trim: str, read: Callable[[str], tuple[Role, str]]
) -> Mark:
    """`trim` is the character with which the language removes white space beside a mark."""
    role, words = read(inside.removeprefix(trim).removesuffix(trim).strip())
    return Mark(role, start, end, words, inside.startswith(trim), inside.endswith(trim))


def _never_closed(source: Source, opening: re.Match[str], closing: str) -> HclError:
    message = f"this {quoted(opening[0])} of the template is never closed"
    return error("syntax", message, Span(source, *opening.span()), f"add {quoted(closing)}")


def _closing(source: Source, opening: re.Match[str], closing: str, strings: str) -> re.Match[str]:
    """Finds the delimiter that closes a mark, and passes over any that is in a string."""
    tokens = re.compile(f"{strings}|({re.escape(closing)})|({re.escape(opening[0])})", re.DOTALL)
    for token in tokens.finditer(source.text, opening.end()):
        if token[1]:
            return token
        if token[2] and token[2] != "[[":  # those two may also open a list of lists
            break
    raise _never_closed(source, opening, closing)


_TERRAFORM_OPENING = re.compile(r"\$\$\{|%%\{|[$%]\{")
_IN_TERRAFORM_CODE = re.compile(r'["{}]')
_IN_TERRAFORM_STRING = re.compile(r'\\.|\$\$\{|%%\{|[$%]\{|"')
_TERRAFORM_ROLES = {
    **dict.fromkeys(("if", "for"), Role.IF),
    **dict.fromkeys(("endif", "endfor"), Role.END),
    "else": Role.ELSE,
}


def _terraform(source: Source) -> Iterator[Mark]:
    def directive(words: str) -> tuple[Role, str]:
        role, words = _directive(words, _TERRAFORM_ROLES)
        return role or Role.VALUE, words

    text, position = source.text, 0
    while opening := _TERRAFORM_OPENING.search(text, position):
        if len(opening[0]) == len("$${"):
            position = opening.end()
            yield Mark(Role.LITERAL, opening.start(), position, opening[0][1:])
        else:
            position = _end_of_terraform_sequence(source, opening)
            read = directive if opening[0] == "%{" else _value
            yield _mark(opening.start(), position, text[opening.end() : position - 1], "~", read)


def _end_of_terraform_sequence(source: Source, opening: re.Match[str]) -> int:
    """A sequence may hold objects and strings, and those strings may hold sequences again."""
    opened, position = ["{"], opening.end()
    while opened:
        is_in_string = opened[-1] == '"'
        tokens = _IN_TERRAFORM_STRING if is_in_string else _IN_TERRAFORM_CODE
        if not (token := tokens.search(source.text, position)):
            raise _never_closed(source, opening, "}")
        position = token.end()
        if token[0] == ('"' if is_in_string else "}"):
            opened.pop()
        elif token[0] in ('"', "{", "${", "%{"):
            opened.append(token[0][-1])
    return position


_GO_ASSIGNMENT = re.compile(r"\$\w*\s*:?=")
_GO_ROLES = {
    **dict.fromkeys(("if", "with", "range"), Role.IF),
    **dict.fromkeys(("else if", "else with"), Role.ELSE_IF),
    **dict.fromkeys(("break", "continue"), Role.STATEMENT),
    "else": Role.ELSE,
    "block": Role.WRAPPER,
    "define": Role.DEFINITION,
    "end": Role.END,
}


def _go_action(words: str) -> tuple[Role, str]:
    if words.startswith("/*"):
        return Role.COMMENT, words
    if _GO_ASSIGNMENT.match(words):
        return Role.STATEMENT, words
    role, rest = _directive(words, _GO_ROLES)
    return (role, rest) if role else _value(words)


def _go(opener: str, closer: str) -> Callable[[Source], Iterator[Mark]]:
    """For Go's templates, whose delimiters each program chooses for itself."""
    openings = re.compile(f"{re.escape(opener)}(?!{re.escape(opener[0])})")
    strings_and_comments = rf"{_STRING}|(?<=[\[{{ ])/\*.*?(?:\*/|\Z)"

    def marks(source: Source) -> Iterator[Mark]:
        position = 0
        while opening := openings.search(source.text, position):
            closing = _closing(source, opening, closer, strings_and_comments)
            position, inside = closing.end(), source.text[opening.end() : closing.start()]
            yield _mark(opening.start(), position, inside, "-", _go_action)

    return marks


_JINJA_DELIMITERS = {"variable": ("{{", "}}"), "block": ("{%", "%}"), "comment": ("{#", "#}")}
# Ansible lets a template choose other delimiters in its first line.
JINJA_HEADER = re.compile(r"\ufeff?#jinja2:.*")
_JINJA_SETTING = re.compile(r"""(\w+)_(start|end)_string\s*:\s*["']([^"'\s]+)["']""")
# The program that renders it may choose others too, to leave "{{" to the job's template blocks.
# That shows in a value that is not HCL's: a method's call, or a name in double square brackets.
_OTHER_JINJA_VALUES = {
    ("${", "}"): re.compile(r"\$\{[- ]*+\w++(?:\.\w++\(|\(\s*+[')]|\(\n)|= \$\{ *+\w++\."),
    ("[[", "]]"): re.compile(r'= *+(?:"[^"\n\[]{0,200})?\[\[ [a-z_][\w.]*+ (?:\||\]\])'),
}
_JINJA_RAW = re.compile(r"\{%[-+ ]*+raw[-+ ]*+%\}.*?(?:endraw|\Z)", re.DOTALL)
# What follows the "{{" of an action of Go's, and is no expression of Jinja's.
GO_ACTION = re.compile(
    r"""-?\s*+(?:[.$`]|/\*|(?:end|else)\s*+-?\}|(?:if|else|range|with|define)\s"""
    r"""|\w++\s++(?:\(\w++\s++)?(?:\\?["`]|[.$]))"""
)
_JINJA_ROLES = {
    **dict.fromkeys(("if", "for"), Role.IF),
    **dict.fromkeys(("block", "with", "filter", "autoescape"), Role.WRAPPER),
    **dict.fromkeys(("macro", "call"), Role.DEFINITION),
    **dict.fromkeys(("include", "extends"), Role.VALUE),
    **{
        f"end{keyword}": Role.END
        for keyword in (
            "if",
            "for",
            "block",
            "with",
            "filter",
            "autoescape",
            "macro",
            "call",
            "set",
        )
    },
    "elif": Role.ELSE_IF,
    "else": Role.ELSE,
}


def _jinja_tag(words: str) -> tuple[Role, str]:
    words = words.strip("+").strip()
    if re.fullmatch(r"set\s[^=]*", words):
        return Role.DEFINITION, words
    role, words = _directive(words, _JINJA_ROLES)
    return role or Role.STATEMENT, words


def _jinja_delimiters(text: str) -> dict[str, tuple[str, str]]:
    """The kind of mark and its closing delimiter, by the opening one."""
    pairs = {kind: list(pair) for kind, pair in _JINJA_DELIMITERS.items()}
    header = JINJA_HEADER.match(text)
    for kind, side, delimiter in _JINJA_SETTING.findall(header[0] if header else ""):
        pairs.get(kind, ["", ""])[side == "end"] = delimiter
    rendered = _JINJA_RAW.sub("", text)
    others = [pair for pair, value in _OTHER_JINJA_VALUES.items() if value.search(rendered)]
    if "{%" not in text:  # without a tag of Jinja's, "${" is more likely Terraform's
        others = [pair for pair in others if pair[0] != "${"]
    return {opening: ("variable", closing) for opening, closing in others} | {
        opening: (kind, closing) for kind, (opening, closing) in pairs.items()
    }


def _jinja(source: Source) -> Iterator[Mark]:
    text, position, delimiters = source.text, 0, _jinja_delimiters(source.text)
    if header := JINJA_HEADER.match(text):
        position = header.end()
        yield Mark(Role.COMMENT, 0, position)
    openings = re.compile("|".join(map(re.escape, delimiters)))
    while opening := openings.search(text, position):
        (kind, closer), position = delimiters[opening[0]], opening.end()
        if opening[0] == "{{" and GO_ACTION.match(text, position):
            continue
        closing = _closing(source, opening, closer, "(?!)" if kind == "comment" else _STRING)
        position, inside = closing.end(), text[opening.end() : closing.start()]
        if kind == "comment":
            yield Mark(Role.COMMENT, opening.start(), position)
        elif kind == "block" and inside.strip("-+ \t") == "raw":
            end_of_raw = rf"{re.escape(opening[0])}[-+\s]*+endraw[-+\s]*+{re.escape(closer)}"
            if not (ending := re.compile(end_of_raw).search(text, position)):
                raise _never_closed(source, opening, "endraw")
            yield Mark(Role.COMMENT, opening.start(), position, "raw")
            yield Mark(Role.COMMENT, *ending.span())
            position = ending.end()
        else:
            read = _jinja_tag if kind == "block" else _value
            yield _mark(opening.start(), position, inside, "-", read)


def _of_pattern(pattern: str) -> Callable[[Source], Iterator[Mark]]:
    """For a language that has only placeholders. The group that matches is the name.

    The group `bare` is a placeholder with no delimiters, and the rest of its match is only context.
    """

    def marks(source: Source) -> Iterator[Mark]:
        for found in re.finditer(pattern, source.text):
            span = found.span("bare" if found.lastgroup == "bare" else 0)
            yield Mark(Role.VALUE, *span, found[found.lastindex or 0])

    return marks


_NAME = "([A-Z][A-Z0-9_]{1,80}?)"
# Nomad sets the variables that begin with NOMAD_, and "$${" is HCL's own escape.
_envsubst = _of_pattern(
    r"(?<!\$)\$(?:\{(?!NOMAD_)([A-Za-z_]\w*+(?::?[-=?+][^{}\n]*+)?)\}|(?!NOMAD_)([A-Z][A-Z0-9_]++))"
)
_search_and_replace = _of_pattern(
    rf"(?<![A-Z0-9])__{_NAME}__(?![A-Za-z0-9])"  # unlike a key such as APP__PORTS__0
    r"|\$\{\{ ?([\w.]{1,80}) ?\}\}"
    rf"|@@?{_NAME}@@?|%%{_NAME}%%|(?<!<)<{_NAME}>|\{{\{{ ?{_NAME} ?\}}\}}"
    r'|(?<=")\[([A-Z]++_[A-Z_]++)\]|\[\[([A-Z][A-Z0-9_]++)\]\]'
    r"|#\{([A-Za-z][\w.]{1,80})\}#?"
    # No image's name is in capitals.
    r'|image *+= *+"(?:[\w.:-]{1,80}/){0,4}(?P<bare>IMAGE|_?[A-Z][A-Z0-9]*+_[A-Z0-9_]++)(?=[":])'
)

# Where a text shows several of them equally well, the first counts.
LANGUAGES: Mapping[str, Callable[[Source], Iterator[Mark]]] = {
    JINJA: _jinja,
    LEVANT: _go("[[", "]]"),
    TERRAFORM: _terraform,
    GO: _go("{{", "}}"),
    ENVSUBST: _envsubst,
    SEARCH_AND_REPLACE: _search_and_replace,
}


def without_strings(words: str) -> str:
    return re.sub(_STRING, '""', words)
