"""Finds the var files that may belong to a job, by their names, places and keys."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence

from meshplan._files import may_declare
from meshplan_cli.disk import content
from meshplan_cli.init.layout import SAY_NOTHING, mentions, name_of, words_of
from meshplan_cli.var_files import variables_set_in

_NAMED_SO = re.compile(r"(?i)\.(?:hcl|nomadvars|vars?)$|(?:vars?\b|variables).*\.json$")
_NOT_FOR_USE = frozenset(("dist", "example", "examples", "sample", "template"))


class VarFiles:
    def __init__(self, files: Sequence[str], jobs: Sequence[str]) -> None:
        self._keys: dict[str, set[str]] = {}
        for path in sorted(set(files) - set(jobs)):
            is_for_use = _NOT_FOR_USE.isdisjoint(words_of(posixpath.basename(path)))
            if is_for_use and _NAMED_SO.search(path) and (keys := variables_set_in(content(path))):
                self._keys[path] = keys
        self._job_names = {name_of(job) for job in jobs}

    def for_job(self, path: str, data: bytes) -> list[str]:
        """Nomad refuses a value for a variable that the job does not declare."""
        near = (one for one in self._keys if self._belongs(one, path))
        return [one for one in near if all(may_declare(data, key) for key in self._keys[one])]

    def arranged(self, path: str, fitting: list[str]) -> tuple[list[str], dict[str, str]]:
        """Those that apply together, and by name those that are alternatives to each other."""
        if own := [one for one in fitting if mentions(one, name_of(path))]:
            taken = {key for one in own for key in self._keys[one]}
            fitting = [one for one in fitting if one in own or not self._keys[one] & taken]
        uses = Counter(key for one in fitting for key in self._keys[one])
        rivals = [one for one in fitting if any(uses[key] > 1 for key in self._keys[one])]
        common = set(words_of(path)) | SAY_NOTHING
        names = {one: "-".join(w for w in words_of(one) if w not in common) for one in rivals}
        # What has no name of its own, or says that it is the base, lies under each of the others.
        named = {
            name: one
            for one, name in names.items()
            if name not in ("", "base", "common", "default", "defaults")
        }
        return [one for one in fitting if one not in named.values()], named

    def _belongs(self, var_file: str, job: str) -> bool:
        if mentions(var_file, name_of(job)):
            return True
        if any(mentions(posixpath.basename(var_file), name) for name in self._job_names):
            return False
        # Beside the job or above it, or in a folder of values there.
        folder = posixpath.dirname(var_file)
        if found := re.search(
            r"(?:^|/)(?:envs?|environments|values|variables|vars)(?:/|$)", folder
        ):
            folder = folder[: found.start()]
        return not folder or job.startswith(folder + "/")
