"""Finds each name of a secret in a text, and the value or the section that follows it.

A template does not declare its format, and need not be valid in any until it is rendered. So the
same few rules read YAML, TOML, JSON, HCL, INI, XML, scripts and directives. In doubt they mask
more.
"""

import re

from meshplan_server.masking import extents
from meshplan_server.masking.names import Names, Part, Rank, secret_in

_NAME = re.compile(r"[\w.-]+")
_LINE_START = re.compile(r"[\s\x01#;]*(?:- |export |set |ENV |-D|--?)?\$?")
_IN_A_COMMENT = re.compile(r"(?:^|\s)(?:#|//|;)")
_SEPARATOR = re.compile(
    r"\\?[\"']?\]?(?:"
    r"[ \t]{0,64}(?:=>|:=|\?=|:-|=|:)[ \t]{0,64}|[ \t]{0,64}(?=\{[ \t]*(?:\n|\w+ ?=))"
    # The name may itself be a value, as in `define('TOKEN', 'x')` and `name: TOKEN, value: x`.
    r"|(?<=['\"]), ?(?=['\"][^'\"\n]{0,256}['\"]\))"
    r"|[\s,]{1,128}(?:type=\"\w+\" )?[\"']?(?i:value)[\"']?[ \t]{0,16}[:=][ \t]{0,16})"
)
# In a rule of Traefik's, as in Header(`X-Token`, `x`). The rule may be too damaged to be closed.
_MATCHER = re.compile(r"(?i)(?:headers?|query)(?:regexp)? ?\(\s{0,16}[`\"']?$")
_SECOND_ARGUMENT = re.compile(r"[`\"']?\s{0,16},\s{0,16}(?:`([^`]*)|\"([^\"]*)|'?([^')]*))")
_END_OF_TAG = re.compile(r"</\w{1,64}>\s{0,128}<value>|[\"']>|(?P<own>(?:\s[^<>]{0,256})?(?<!/)>)")
_NEXT_ARGUMENT = re.compile(
    r"[\"']?(?>(?:[ \t]|\\\r?\n){1,64})"
    r"(?:\"((?:[^\"\\\n]|\\.){0,1024})\"|'([^'\n]{0,1024})'"
    r"|([^\s;|&<>{}]{0,1024}[^\s;|&<>{}\"']))"
)
_MOST_ARGUMENTS, _LONGEST_TO_READ_AGAIN = 8, 512
# These commands take a password among their plain arguments, and have no secret's word in them.
_TAKE_A_LOGIN = re.compile(r"\b(?:add_user|alias\W+set|host\W+add|vault\W+login|unseal)\b")
# In a section: a key with its separator, a tag, a comment, or the start of a value with no key.
_MEMBER = re.compile(
    r"[\"']?([\w.@/\x01-]{1,128})[\"']?[ \t]{0,64}(?:=>|=|:(?=[\s\"'])|(?=\{))[ \t]{0,64}"
    r"|</?\w[^<>]{0,256}>|#[^\n]*|(?!- )([^\s,{}\[\]])"
)


class Assignments:
    def __init__(self, text: str, names: Names) -> None:
        self._text, self._names = text, names
        self._parts: list[Part] = []
        self._done = 0  # a name before this offset is inside a secret
        self._section_end = 0

    def parts(self) -> list[Part]:
        for name in _NAME.finditer(self._text):
            if name.start() >= self._done and (rank := self._names.rank(name[0])):
                self._read(rank, *name.span())
        for command in _TAKE_A_LOGIN.finditer(self._text):
            self._arguments(command.end(), Rank.LIKELY, _MOST_ARGUMENTS)
        return self._parts

    def _read(self, rank: Rank, start: int, end: int) -> None:
        text, lead = self._text, self._lead(start)
        if lead.strip() in ("[", "[[") and text.startswith("]", end):
            self._section(rank, *extents.until(text, "\n[", end))
        elif (tag := _END_OF_TAG.match(text, end)) and (not tag["own"] or lead.endswith("<")):
            self._element(rank, text[start:end], tag.end())
        elif _MATCHER.search(lead) and (argument := _SECOND_ARGUMENT.match(text, end)):
            self._judge(rank, *argument.span(argument.lastindex or 0))
        elif separator := _SEPARATOR.match(text, end):
            # As in `auth:8080`, `vault-token:1.2` and `/srv/secret:/run`, it may be an address.
            if separator[0] == ":" and not text[end + 1 : end + 2].isspace() and rank < Rank.NAMED:
                rank = Rank.NONE if lead.endswith(("/", "@")) else min(rank, Rank.LIKELY)
            self._value(rank, separator.end(), lead)
        elif text[start] == "-":
            self._arguments(end, rank, 1)
        elif text.startswith(("'", '"'), end) and rank < Rank.CERTAIN:
            return  # it ends an item of a list, which says nothing of the next
        elif not lead.endswith(("/", "$", "=", "?P<")) and not _IN_A_COMMENT.search(lead):
            # A directive, as in `requirepass x`, or a command, as in `htpasswd -b file user x`.
            most = _MOST_ARGUMENTS if rank >= Rank.CERTAIN else 1
            starts_line = bool(_LINE_START.fullmatch(lead))
            self._arguments(end, rank if starts_line else min(rank, Rank.LIKELY), most)

    def _lead(self, start: int) -> str:
        """The text that stands before an offset on its line."""
        return self._text[max(start - 200, 0) : start].rpartition("\n")[2]

    def _value(self, rank: Rank, start: int, lead: str) -> None:
        if not extents.OPENS_SECTION.match(self._text, start):
            starts_line = bool(_LINE_START.fullmatch(lead))
            self._judge(rank, *extents.value(self._text, start, lead, to_line_end=starts_line))
        elif not lead.endswith("/") and start >= self._section_end:
            self._section(rank, *extents.section(self._text, start, lead))

    def _element(self, rank: Rank, name: str, start: int) -> None:
        text = self._text
        if text.startswith("<![CDATA[", start):
            self._judge(rank, *extents.until(text, "]]>", start + len("<![CDATA[")))
        elif text[start : start + 256].lstrip().startswith("<"):
            if start >= self._section_end:
                self._section(rank, *extents.until(text, f"</{name}", start))
        else:
            self._judge(rank, *extents.until(text, "<", start))

    def _arguments(self, start: int, rank: Rank, most: int) -> None:
        for _ in range(most):
            if not (argument := _NEXT_ARGUMENT.match(self._text, start)):
                return
            start, group = argument.end(), argument.lastindex or 0
            if not argument[group].startswith("-"):
                self._judge(rank, *argument.span(group))
                rank = min(rank, Rank.LIKELY)

    def _judge(self, rank: Rank, start: int, end: int) -> None:
        """Notes the secret part, if any, of a value that stands under a name of this rank."""
        if part := secret_in(self._text[start:end], rank, start):
            self._parts.append(part)
        # Under a `key`, the value may be the name of a secret in its turn.
        if (part and rank > Rank.POSSIBLE) or end - start > _LONGEST_TO_READ_AGAIN:
            self._done = max(self._done, end)

    def _section(self, rank: Rank, start: int, end: int) -> None:
        if rank < Rank.LIKELY or start < self._section_end:
            return
        self._section_end, text, at = end, self._text[start:end], 0
        while member := _MEMBER.search(text, at):
            key, at = member[1], member.end()
            if not member.lastindex or (key and extents.OPENS_SECTION.match(text, at)):
                continue
            begin = at if key else member.start()
            if text[begin - 1 : begin] == ">":
                begin, at = extents.until(text, "<", begin)
            else:
                lead = self._lead(start + member.start())
                begin, at = extents.value(text, begin, lead, to_line_end=False)
            own = self._names.rank_inside(rank, key) if key else rank
            part = secret_in(text[begin:at], own, start + begin)
            self._parts += [Part(part.start, part.end)] if part else []
            at = max(at + text.startswith(("'", '"'), at), member.end())
