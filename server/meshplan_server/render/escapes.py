"""Keeps users' text from being read as Markdown, as HTML, or as a mention or a link."""

import re
from collections.abc import Iterable

from meshplan_server.render.words import printable, shortened

_WORD = re.compile(r'(?:"(?:[^"\\]|\\.){0,500}"|`[^`]{1,2000}`|\S)+')
_AROUND = re.compile(r"(\(?)(.*?)((?:'s)?[),.;:?]{0,3})", re.DOTALL)
# With no dot, colon, `@` or `#`, a word can be no link, emoji, mention or reference.
_HARMLESS = re.compile(r"(?:[^\W_]+(?:['_-][^\W_]+)*'?|[\d.]+|[→›×·…])?")
_QUOTED = re.compile(r'"[^"\\]+"|`[^`]+`')
_SHOWN_AS_IT_IS = re.compile(r"[^\w ./:=,-]|_")
_LONGEST_SENTENCE = 1_000


def prose(text: str) -> str:
    """A sentence of ours, in which whatever could be markup is set as code."""

    def word(found: re.Match[str]) -> str:
        parts = _AROUND.fullmatch(found[0])
        assert parts
        before, core, after = parts.groups()
        if not _HARMLESS.fullmatch(core):
            core = code(core[1:-1] if _QUOTED.fullmatch(core) else core)
        return before + core + after

    return _WORD.sub(word, printable(text).strip())


def sentence(text: str) -> str:
    """Prose of a length that leaves room for the rest of a comment."""
    return prose(shortened(text, _LONGEST_SENTENCE))


def code(text: str) -> str:
    """Fit for a table's cell too, where a bar ends the cell even inside backticks."""
    text = printable(text)
    return html_code(text) if "`" in text or "|" in text or not text.strip() else f"`{text}`"


def html_code(text: str) -> str:
    escaped = _SHOWN_AS_IT_IS.sub(lambda found: f"&#{ord(found[0])};", printable(text))
    # Markdown is still read between inline tags, and would make a link of an address.
    return f"<code>{escaped.replace('://', '&#58;//').replace('www.', 'www&#46;')}</code>"


def fenced(lines: Iterable[str], language: str) -> str:
    body = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}{language}\n{body}\n{fence}"
