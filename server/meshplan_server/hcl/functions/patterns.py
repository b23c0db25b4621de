"""Regular expressions. RE2 has Go's syntax, and searches in linear time."""

import re
from collections.abc import Iterator
from typing import Any

from meshplan_server.base.patterns import compile_re2

from .. import limits
from ..limits import Budget
from ..problems import limit_exceeded
from ..types import STRING
from . import Function, invalid

_GROUP_REFERENCE = re.compile(r"\$(?:\$|\{(\w+)\}|(\w+))")
_SMALL_PROGRAM = 16  # instructions; RE2 never has to fall back from its fast matcher for these


def compile_pattern(budget: Budget, pattern: str) -> Any:
    """An RE2 pattern over UTF-8 bytes."""
    if len(pattern) > limits.PATTERN_LENGTH:
        raise limit_exceeded(f"a pattern is longer than {limits.PATTERN_LENGTH:,} characters")
    budget.spend(120 + 2 * len(pattern) + 500 * pattern.lower().count("\\p"))
    try:
        compiled = compile_re2(pattern.encode(), max_memory=1 << 20)
    except ValueError:
        budget.spend(20_000)  # it may have failed only on reaching `max_mem`
        fix = "the syntax is Go's, which has no look-around or back-references"
        raise invalid("the pattern is malformed or too large", fix) from None
    budget.spend(2 * compiled.programsize)
    return compiled


def regex_replace(budget: Budget, text: str, pattern: str, replacement: str) -> str:
    if "\\C" in pattern.replace("\\\\", ""):
        raise invalid("the pattern is malformed")
    compiled = compile_pattern(budget, pattern)
    budget.spend(3 * replacement.count("$"))
    parts = list(_replacement_parts(replacement, compiled))
    data = text.encode()
    budget.spend(len(data) * compiled.programsize * (1 + compiled.groups // 8) >> 5)
    # With repetition in the pattern, each search may read to the end before it settles.
    rereading = 0.0
    if any(symbol in pattern for symbol in "*+{"):
        size = compiled.programsize
        rereading = 1 / 256 if size <= _SMALL_PROGRAM else size / 64

    result = bytearray()
    copied = position = 0
    while position <= len(data) and (found := compiled.search(data, position)):
        start, end = found.span()
        budget.spend(14 + 2 * len(parts) + compiled.groups + int(rereading * (len(data) - end)))
        result += data[copied:start]
        if end > copied or start == 0:  # an empty match right after another does not count
            for part in parts:
                result += part if isinstance(part, bytes) else found[part] or b""
                limits.check_string_length(len(result))
        copied, position = end, max(end, position + 1)
        while position < len(data) and data[position] & 0xC0 == 0x80:
            position += 1
    return (result + data[copied:]).decode(errors="replace")


def _replacement_parts(replacement: str, compiled: Any) -> Iterator[bytes | int]:
    """Literal text and group numbers. A reference to a group that does not exist is dropped."""
    names, end = compiled.groupindex, 0
    for found in _GROUP_REFERENCE.finditer(replacement):
        yield replacement[end : found.start()].encode()
        name, end = found[1] or found[2], found.end()
        if name is None:
            yield b"$"
        elif re.fullmatch("0|[1-9][0-9]{0,7}", name):
            if int(name) <= compiled.groups:
                yield int(name)
        elif name.encode() in names:
            yield names[name.encode()]
    yield replacement[end:].encode()


FUNCTIONS = {
    "regex_replace": Function(
        regex_replace, (STRING, STRING, STRING), uses_context=True, inspects=0
    ),
}
