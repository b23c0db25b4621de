"""Makes HCL of a template for a job file, as far as that can be done without its values.

A placeholder becomes a bare word, which is text within a string and a name outside one. A directive
becomes a comment, so all that it may or may not put out stays. Every line keeps its number.
"""

import re
from dataclasses import dataclass, field

from meshplan_server.base.source import Source

from .problems import error

# Each has a `value` or a `directive`; failing both, the text of an `escape` or a `raw` part.
_SYNTAX = {
    "terraform": r"\$(?P<escape>\$\{)|%(?P<raw>%\{)|%\{(?P<directive>[^{}]*)\}"
    r"|\$\{(?P<value>[^{}]*(?:\{[^{}]*\}[^{}]*){0,20})\}",
    "levant": r"\[\[-?(?:(?P<directive>\s{0,80}(?:(?:if|else|end|range|with|define)\b|/\*"
    r"|\$\w+\s*:?=)(?:(?!\[\[).)*?)|(?P<value>(?:(?!\[\[).)*?))\]\]",
    "jinja": r"\{%[-+ ]*raw[-+ ]*%\}(?P<raw>(?:(?!\{%).)*)\{%[-+ ]*endraw[-+ ]*%\}"
    r"|\{[%#](?P<directive>(?:(?!\{[%#]).)*?)[%#]\}|\{\{(?P<value>(?:(?!\{\{).)*?)\}\}",
}
LANGUAGES = tuple(_SYNTAX)


@dataclass
class Placeholders:
    offsets: list[int] = field(default_factory=list)  # in the new text, ascending
    names: list[str] = field(default_factory=list)  # in step with `offsets`
    # Directives, and placeholders that fill a line: either may put out whole blocks.
    structural: list[tuple[int, str]] = field(default_factory=list)


def fill_in(source: Source, language: str) -> tuple[Source, Placeholders]:
    """Raises HclError."""
    if language not in _SYNTAX:
        raise error("invalid-value", f"a template's language is one of {', '.join(LANGUAGES)}")
    text, found = source.text, Placeholders()
    pieces: list[str] = []
    done = length = 0
    for match in re.finditer(_SYNTAX[language], text, re.DOTALL):
        assert match.lastgroup
        before, inside = text[done : match.start()], match[match.lastgroup]
        length += len(before)
        if match.lastgroup in ("value", "directive"):
            name = "__{}__".format("_".join(re.findall("[A-Za-z0-9]+", inside)))
            found.offsets.append(length)
            found.names.append(name)
            if match.lastgroup == "directive" or _fills_its_line(text, match):
                found.structural.append((length, " ".join(inside.split())))
                name = f"/*{name}*/"
            inside = name + "\n" * inside.count("\n")
        pieces += before, inside
        done, length = match.end(), length + len(inside)
    return Source(source.name, "".join(pieces) + text[done:]), found


def _fills_its_line(text: str, match: re.Match[str]) -> bool:
    before = text[max(match.start() - 200, 0) : match.start()].rpartition("\n")[2]
    after = text[match.end() : match.end() + 200].partition("\n")[0]
    return not (before + after).strip()
