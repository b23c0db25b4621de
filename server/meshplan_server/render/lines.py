"""Lines whose parts have a tone, so that one layout serves with and without colour."""

import enum
import re
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from termcolor import colored

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING, Severity
from meshplan_server.render.words import printable


class Tone(enum.Enum):
    """The values are termcolor's colour and attributes."""

    PLAIN = None, ()
    STRONG = None, ("bold",)
    QUIET = None, ("dark",)
    ADDED = "green", ()
    REMOVED = "red", ()
    CHANGED = "yellow", ()
    ERROR = "red", ("bold",)
    WARNING = "yellow", ("bold",)
    INFO = "cyan", ()


Part: TypeAlias = str | tuple[str, Tone]
Line: TypeAlias = Sequence[Part]

_SIGN_TONES = {"+": Tone.ADDED, "-": Tone.REMOVED, "!": Tone.WARNING}
_BEFORE_A_COMMAND = re.compile(r"^((?:\s|\x1b\[[\d;]*m)*)::")  # blanks and colours


def sign(symbol: str) -> Part:
    return symbol, _SIGN_TONES.get(symbol, Tone.CHANGED)


def tone_of(severity: Severity.ValueType) -> Tone:
    return {SEVERITY_ERROR: Tone.ERROR, SEVERITY_WARNING: Tone.WARNING}.get(severity, Tone.INFO)


def plain(line: Line) -> str:
    return printable("".join(p if isinstance(p, str) else p[0] for p in line)).rstrip(" ")


def written(lines: Iterable[Line], color: bool = False) -> str:
    texts = ("".join(map(_colored, line)).rstrip(" ") if color else plain(line) for line in lines)
    return inert("".join(f"{text}\n" for text in texts))


def inert(text: str) -> str:
    """Text in which a GitHub runner finds no command to obey.

    It takes `::` at the start of a line for one, and `##[` anywhere. The escape that the bracket
    gets means the same bracket in JSON and in TOML.
    """
    if "::" in text:
        lines = text.splitlines(keepends=True)
        text = "".join(_BEFORE_A_COMMAND.sub(r"\1\\::", line) for line in lines)
    return text.replace("##[", "##\\u005b")


def _colored(part: Part) -> str:
    text, tone = (part, Tone.PLAIN) if isinstance(part, str) else part
    if tone is Tone.PLAIN or not text:
        return printable(text)
    style: Any = tone.value
    return colored(printable(text), style[0], attrs=style[1], force_color=True)
