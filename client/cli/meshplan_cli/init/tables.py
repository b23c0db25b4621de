"""Chooses the tables of meshplan.toml, so that they also suit the jobs that are added later."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from meshplan_cli.config.settings import path_for, short_name
from meshplan_cli.disk import content
from meshplan_cli.init.jobs import FoundJob
from meshplan_cli.init.layout import Layout, pattern_of, words_of
from meshplan_cli.init.twins import Twins
from meshplan_cli.terraform.feeding import TERRAFORM_SUFFIXES
from meshplan_cli.var_files import is_for
from meshplan_server.base.file_names import TEMPLATE_SUFFIXES
from meshplan_server.base.text import first_few

_MOST_NAMES = 6
_OWN_FOLDER = "{dir}"

Keys = Mapping[str, str | bool | Sequence[str]]


class Section(NamedTuple):
    """Tables that share a header, and the comment that explains them."""

    comment: str
    tables: Sequence[Keys]
    header: str = "[[jobs]]"


class Tables:
    def __init__(self, jobs: Sequence[FoundJob], files: Collection[str]) -> None:
        """`files` are all that the repository has."""
        self._jobs, self._files = {job.path: job for job in jobs}, set(files)
        self._layout = Layout(self._jobs)
        self.twins = Twins(jobs, self._layout)

    def sections(self) -> Iterator[Section]:
        yield Section(
            "The paths in a job's file() calls start from the first of these folders that has the"
            " files. {dir} is the folder of the job.",
            list(self._working_directories()),
        )
        yield Section(
            "A job gets these var files where they exist. Check that you deploy with them.",
            list(self._var_files(lambda job: job.var_files)),
        )
        yield Section(
            "Jobs here may be templates in these languages, whose placeholders are unknown.",
            list(self._templates()),
        )
        yield Section(
            "These files are not in the repository. Where one is missing, its text is unknown.",
            list(self._stand_in_files()),
        )
        yield self._stand_in_vars()
        joined = self._layout.folders_or_files(
            [job.path for job in self._jobs.values() if job.is_joined]
        )
        yield Section(
            "The deploy seems to join these jobs with files that declare their variables, so one"
            " that a job does not declare is unknown.",
            [{"files": joined, "stand_in_undeclared": True}] if joined else [],
        )
        yield Section(
            "A job may have one file in each variant, and one outside them. If the variants are for"
            " different clusters, make environments of them.",
            [{"files": [one], "variant": _name_for(one)} for one in self.twins.variants],
        )
        yield Section(
            "These files share a job ID with another file, and are planned apart from it.",
            [{"files": self.twins.apart, "apart": True}] if self.twins.apart else [],
        )
        yield Section(
            "These seem to hold retired jobs, whose IDs a new job may take.",
            [{"files": self.twins.archives, "apart": True}] if self.twins.archives else [],
        )
        yield from self._environments()

    def _paths_by(self, values_of: Callable[[FoundJob], Iterable[str]]) -> dict[str, list[str]]:
        paths: dict[str, list[str]] = defaultdict(list)
        for job in self._jobs.values():
            for value in filter(None, dict.fromkeys(values_of(job))):
                paths[value].append(job.path)
        return paths

    def _like(self, members: Collection[str], is_unlike: Callable[[FoundJob], object]) -> Keys:
        """The keys that select the members' folders, less the jobs that are known to differ."""
        patterns = self._layout.widest_like(members)
        others = (path for path in self._layout.matched_by(patterns) if path not in members)
        unlike = [pattern_of(path) for path in others if is_unlike(self._jobs[path])]
        return {"files": patterns, "exclude": unlike}

    def _working_directories(self) -> Iterator[Keys]:
        folders = self._paths_by(lambda job: [folder_of(job)])
        usual = [_OWN_FOLDER, "."]
        # If these jobs are all run from one folder, so may one be that moves further down.
        homes = {posixpath.dirname(path) for path in folders.get(_OWN_FOLDER, ())}
        if len(homes) == 1 and not self._layout.own_folder_of(folders[_OWN_FOLDER][0]):
            usual += filter(None, homes)
        yield {"files": ["**"], "working_directory": usual}
        for folder, paths in folders.items():
            if folder not in usual:
                selected = self._like(paths, folder_of)
                yield {**selected, "working_directory": [folder, *usual]}

    def _var_files(self, files_of: Callable[[FoundJob], Sequence[str]]) -> Iterator[Keys]:
        """A job's own file comes after those that it shares, so that its values count."""
        users = self._paths_by(lambda job: (self._general(job.path, one) for one in files_of(job)))
        for general in sorted(users, key=lambda one: ("{name}" in one, _OWN_FOLDER in one)):

            def would_wrongly_get_it(job: FoundJob, general: str = general) -> bool:
                path = posixpath.normpath(path_for(job.path, general))
                if path not in self._files or path in files_of(job):
                    return False
                return "{name}" in general or is_for(content(job.path), content(path))

            selected = self._like(users[general], would_wrongly_get_it)
            yield {**selected, "optional_var_files": [general]}

    def _general(self, job: str, var_file: str) -> str:
        """The var file's path, with `{dir}` and `{name}` for the parts that are the job's own."""
        folder, file_name = posixpath.split(job)
        name = re.compile(rf"(?<![^\W_]){re.escape(short_name(file_name))}(?![^\W_])")
        beside = var_file.removeprefix(f"{folder}/")
        if beside != var_file and (name.search(beside) or self._layout.own_folder_of(job)):
            return f"{_OWN_FOLDER}/{name.sub('{name}', beside, count=1)}"
        return name.sub("{name}", var_file, count=1)

    def _templates(self) -> Iterator[Keys]:
        """A suffix such as `.tpl` tells the templates from the plain jobs in their folder."""
        for language, paths in self._paths_by(lambda job: [job.template]).items():
            named_so = [path for path in paths if path.endswith(TEMPLATE_SUFFIXES)]
            suffixes = sorted({f"*{posixpath.splitext(path)[1]}" for path in named_so})
            folders = self._layout.widest_like(set(paths) - set(named_so))
            yield {"files": [*folders, *suffixes], "template": [language]}
        if paths := [job.path for job in self._jobs.values() if job.may_become_a_template]:
            selected = self._like(paths, lambda job: job.template != "terraform")
            yield {**selected, "template": ["terraform"]}
        elif not self._jobs and any(path.endswith(TERRAFORM_SUFFIXES) for path in self._files):
            yield {"files": ["**"], "template": ["terraform"]}

    def _stand_in_files(self) -> Iterator[Keys]:
        """A pattern is given to a whole folder only if it can hide the loss of no tracked file."""
        by_selection: dict[tuple[str, ...], list[str]] = defaultdict(list)
        missing = self._paths_by(lambda job: map(self._widened, job.missing_files()))
        for pattern, paths in missing.items():
            exact = map(pattern_of, paths)
            selected = exact if self._is_tracked(pattern) else self._layout.widest_like(paths)
            by_selection[tuple(selected)].append(pattern)
        for files, patterns in by_selection.items():
            yield {"files": files, "stand_in_files": patterns}

    def _widened(self, path: str) -> str:
        """All files of its folder, or all of its kind there, if the repository has none of them."""
        folder, name = posixpath.split(path)
        wider = [f"{folder}/*"] if folder.strip("./") else []
        if suffix := posixpath.splitext(name)[1]:
            wider.append(posixpath.join(folder, f"*{suffix}"))
        return next((one for one in wider if not self._is_tracked(one)), path)

    def _is_tracked(self, pattern: str) -> bool:
        """Whether the pattern matches a file of the repository from any working directory."""
        ending = re.sub(r"^(?:\.\./)+", "", pattern)
        return any(fnmatchcase(f"/{path}", f"*/{ending}") for path in self._files)

    def _stand_in_vars(self) -> Section:
        """Whoever declares a variable with no value almost always has the deploy set it."""
        comment = "A variable that has no value is taken to be set by the deploy, and is unknown."
        if unset := self._paths_by(lambda job: job.stand_ins.variables):
            comment += f" Today those are {first_few(sorted(unset), _MOST_NAMES)}."
        if exceptions := self._with_all_their_values():
            comment += " The excluded jobs have all their values, so a missing one is an error."
        table: Keys = {"files": ["**"], "exclude": exceptions, "stand_in_vars": ["*"]}
        return Section(comment, [] if exceptions == ["**"] else [table])

    def _with_all_their_values(self) -> list[str]:
        """The patterns of the jobs that have variables, and show that their deploy sets none."""
        jobs = self._jobs.values()
        supplied = {job.path for job in jobs if job.stand_ins.variables or job.is_given_variables}
        beside_those = set(self._layout.matched_by(self._layout.patterns_like(supplied)))
        complete = [
            job.path
            for job in jobs
            if job.path not in supplied
            and (
                job.var_files
                or job.environments
                or (job.has_variables and job.path not in beside_those)
            )
        ]
        return self._layout.folders_or_files(complete, never=supplied)

    def _environments(self) -> Iterator[Section]:
        comment = "These jobs have var files that are alternatives, and are planned with each."
        for name, paths in sorted(self._paths_by(lambda job: job.environments).items()):

            def own_file(job: FoundJob, name: str = name) -> list[str]:
                return [job.environments[name]] if name in job.environments else []

            yield Section(comment, [self._like(paths, lambda _: True)], f"[environments.{name}]")
            yield Section("", list(self._var_files(own_file)), f"[[environments.{name}.jobs]]")
            comment = ""


def folder_of(job: FoundJob) -> str:
    """The job's working directory as meshplan.toml gives it. Empty if the job reads no file."""
    is_its_own = job.working_directory == (posixpath.dirname(job.path) or ".")
    return _OWN_FOLDER if is_its_own else job.working_directory


def _name_for(pattern: str) -> str:
    return "-".join(words_of(pattern)) or pattern
