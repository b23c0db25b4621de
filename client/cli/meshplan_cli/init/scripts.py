"""Looks in a repository's scripts for signs of what a deploy does to a job file."""

import functools
import os
import posixpath
import re
from collections.abc import Sequence

from meshplan_cli.disk import content
from meshplan_cli.init.layout import folders_of

_SCRIPTS = (".bash", ".mk", ".py", ".sh", ".tf", ".tofu", ".yaml", ".yml", "Makefile", "justfile")
# A call of each language's program. NAME stands for the name of the job's file.
_CALLS = {
    "terraform": rb'''(?:templatefile\(|\btemplate\s*=.{0,9}file\()\s*"(?:[^"]*/)?NAME"''',
    "envsubst": rb"envsubst.*(?:NAME|nomad)|NAME.*envsubst",
    "search-and-replace": rb"\b(?:sed |replace\().*NAME|NAME.*\bsed ",
    "jinja": rb"\btemplate(?::\s+(?:.*\n\s*)?src:|['\"],).*NAME|\b(?:j2|jinja2?) .*NAME",
    "go": rb"\b(?:consul-template|gomplate) (?:.|\\\n)*?NAME",
    "levant": rb"\blevant .*NAME",
}
_NOMAD_JOB = rb'\bresource\s+"nomad_job"'
# Terraform's resource counts, because it takes a job's variables as readily as its text.
_GIVES_VARIABLES = re.compile(
    rb"\bNOMAD_VAR_|\bnomad (?:job )?(?:plan|run)\b(?:.|\\\n)*?-var[ =]|" + _NOMAD_JOB
)


class Scripts:
    def __init__(self, files: Sequence[str], jobs: Sequence[str]) -> None:
        self._files, self._jobs = files, jobs

    def fill_in(self, job: str, language: str) -> bool:
        """Whether a script gives the job's file to the program of that language."""
        call = re.compile(_CALLS[language].replace(b"NAME", re.escape(_name(job))))
        return any(map(call.search, self._texts.values()))

    @functools.cached_property
    def jobs_given_variables(self) -> set[str]:
        return self._jobs_of(_GIVES_VARIABLES)

    @functools.cached_property
    def jobs_of_terraform(self) -> set[str]:
        return self._jobs_of(re.compile(_NOMAD_JOB))

    def _jobs_of(self, sign: re.Pattern[bytes]) -> set[str]:
        """A script with this sign deploys the jobs that it names, or else those around it."""
        found: set[str] = set()
        for path, text in self._texts.items():
            if sign.search(text):
                named = [job for job in self._jobs if _name(job) in text]
                found.update(_nearest(named or self._jobs, path))
        return found

    @functools.cached_property
    def _texts(self) -> dict[str, bytes]:
        return {path: content(path) for path in self._files if path.endswith(_SCRIPTS)}


def _name(job: str) -> bytes:
    return os.fsencode(posixpath.basename(job))


def _nearest(jobs: Sequence[str], script: str) -> list[str]:
    """The jobs in the innermost folder around the script that has any."""
    around = reversed(folders_of(script))
    inside = ([job for job in jobs if folder in folders_of(job)] for folder in around)
    return next(filter(None, inside), [])
