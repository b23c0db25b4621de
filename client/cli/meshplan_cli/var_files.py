"""Decides which of the var files that meshplan.toml names a job gets."""

import re
from collections.abc import Callable
from dataclasses import replace

from meshplan._confinement import OutOfBoundsError
from meshplan._files import may_declare
from meshplan._text import decoded_text
from meshplan_cli.config import JobSettings

_ASSIGNMENT = re.compile(r"(?m)^([\w-]+)[ \t]*=")
_FIRST_KEY_OF_JSON = re.compile(r'\A\s*\{\s*"([\w-]+)"')


def variables_set_in(data: bytes) -> set[str]:
    """The names that a var file sets. Of a file in JSON, this is only the first."""
    text = decoded_text(data)
    return {*_FIRST_KEY_OF_JSON.findall(text), *_ASSIGNMENT.findall(text)}


def is_for(job: bytes, values: bytes) -> bool:
    """Whether a var file is meant for a job. It is not if it sets only variables of other jobs."""
    names = variables_set_in(values)
    return not names or any(may_declare(job, name) for name in names)


def with_those_that_apply(
    settings: JobSettings, job: bytes, read: Callable[[str], bytes | None], *, stand_ins: bool
) -> JobSettings:
    """The settings with only the var files that the job gets. `read` gives None for a missing one.

    If a file of `stand_in_files` is missing, every variable without a value gets a stand-in.
    """

    def is_unknown(path: str) -> bool:
        try:
            return read(path) is None
        except OutOfBoundsError:
            return True

    def is_unwanted(path: str) -> bool:
        values = read(path)
        return values is None or (path in settings.shared_var_files and not is_for(job, values))

    unknown = list(filter(is_unknown, settings.stand_in_var_files)) if stand_ins else []
    unwanted = [p for p in settings.optional_var_files if p not in unknown and is_unwanted(p)]
    return replace(
        settings,
        var_files=[path for path in settings.var_files if path not in (*unknown, *unwanted)],
        stand_in_vars=[*settings.stand_in_vars, "*"] if unknown else settings.stand_in_vars,
    )
