"""Why a template cannot be parsed or run, and what a message may quote."""

import re
from typing import NamedTuple

_NAME = re.compile(r"[\w$./-]{1,64}")
ANSWERS_COME_LATER = (
    'use what is looked up only inside "with", "if" or "range", or give a default that works; Nomad'
    " first renders with every lookup empty or at its default, whatever the cluster holds"
)


class TemplateError(Exception):
    """The only exception that any template may cause.

    Nomad refuses the template too, unless `is_limit`: then it is too large for us to judge.
    """

    def __init__(self, offset: int, message: str, fix: str = "", *, is_limit: bool = False) -> None:
        super().__init__(message)
        self.offset = offset
        self.message = message
        self.fix = fix
        self.is_limit = is_limit


class Refusal(NamedTuple):
    """Why a call, a field or a loop fails when the template runs."""

    message: str
    fix: str = ""


def limit_exceeded(offset: int, message: str) -> TemplateError:
    return TemplateError(offset, message, is_limit=True)


def named(noun: str, name: str) -> str:
    """`function "env"`, or `this function` if the name is too long or odd to be safely shown."""
    return f'{noun} "{name}"' if _NAME.fullmatch(name) else f"this {noun}"
