"""The error of a template that cannot be parsed, and what a message may quote."""

import re

_NAME = re.compile(r"[\w$./-]{1,64}")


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


def limit_exceeded(offset: int, message: str) -> TemplateError:
    return TemplateError(offset, message, is_limit=True)


def named(noun: str, name: str) -> str:
    """`function "env"`, or `this function` if the name is too long or odd to be safely shown."""
    return f'{noun} "{name}"' if _NAME.fullmatch(name) else f"this {noun}"
