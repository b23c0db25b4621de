"""Finds the var files that may belong to a job, by their names, places and keys."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence

from meshplan_cli.disk import content

_NAMED_SO = re.compile(r"(?i)\.(?:hcl|nomadvars|vars?)$|(?:vars?\b|variables).*\.json$")
_NOT_FOR_USE = frozenset(("dist", "example", "examples", "sample", "template"))
_SAY_NOTHING = frozenset(
    ("env", "envs", "environments", "hcl", "job", "jobs", "json", "nomad", "nomadvars")
) | {"values", "var", "variables", "vars"}
_ASSIGNMENT = re.compile(rb"(?m)^([\w-]+)[ \t]*=")
_JSON_KEY = re.compile(rb'\A\s*\{\s*"([\w-]+)"')
_DECLARATION = re.compile(rb'(?m)^[ \t]*variable[ \t]+"?([\w-]+)')


class VarFiles:
    def __init__(self, files: Sequence[str], jobs: Sequence[str]) -> None:
        self._keys: dict[str, set[bytes]] = {}
        for path in sorted(set(files) - set(jobs)):
            if _NAMED_SO.search(path) and _NOT_FOR_USE.isdisjoint(_words(posixpath.basename(path))):
                data = content(path)
                if keys := {*_JSON_KEY.findall(data), *_ASSIGNMENT.findall(data)}:
                    self._keys[path] = keys
        self._job_names = {_name(job) for job in jobs}

    def for_job(self, path: str, data: bytes) -> list[str]:
        """Nomad refuses a value for a variable that the job does not declare."""
        declared = set(_DECLARATION.findall(data))
        if listed := re.search(rb"(?ms)^variables\s*\{(.*?)^\}", data):
            declared.update(re.findall(rb"([\w-]+)[ \t]*=", listed[1]))
        fitting = [one for one, keys in self._keys.items() if keys <= declared]
        return [one for one in fitting if self._belongs(one, path)]

    def arranged(self, path: str, fitting: list[str]) -> tuple[list[str], dict[str, str]]:
        """Those that apply together, and by name those that are alternatives to each other."""
        if own := [one for one in fitting if _mentions(one, _name(path))]:
            taken = {key for one in own for key in self._keys[one]}
            fitting = [one for one in fitting if one in own or not self._keys[one] & taken]
        uses = Counter(key for one in fitting for key in self._keys[one])
        rivals = [one for one in fitting if any(uses[key] > 1 for key in self._keys[one])]
        common = set(_words(path)) | _SAY_NOTHING
        names = {one: "-".join(w for w in _words(one) if w not in common) for one in rivals}
        # What has no name of its own, or says that it is the base, lies under each of the others.
        named = {
            name: one
            for one, name in names.items()
            if name not in ("", "base", "common", "default", "defaults")
        }
        return [one for one in fitting if one not in named.values()], named

    def _belongs(self, var_file: str, job: str) -> bool:
        if _mentions(var_file, _name(job)):
            return True
        if any(_mentions(posixpath.basename(var_file), name) for name in self._job_names):
            return False
        # Beside the job or above it, or in a folder of values there.
        folder = posixpath.dirname(var_file)
        if found := re.search(
            r"(?:^|/)(?:envs?|environments|values|variables|vars)(?:/|$)", folder
        ):
            folder = folder[: found.start()]
        return not folder or job.startswith(folder + "/")


def _words(path: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", path.lower())


def _name(job: str) -> tuple[str, ...]:
    """A job in a file that is called no more than `job.nomad` goes by its folder's name."""
    folder, file = posixpath.split(job)
    own = [word for word in _words(file.partition(".")[0]) if word not in {"deploy", *_SAY_NOTHING}]
    return tuple(own or _words(posixpath.basename(folder)))


def _mentions(path: str, name: tuple[str, ...]) -> bool:
    return bool(name) and f" {' '.join(name)} " in f" {' '.join(_words(path))} "
