"""How far doubt spreads in a job from a field or block that is not known."""

import re
from collections.abc import Callable

from meshplan.v1.job_pb2 import Job
from meshplan_server.jobspec.positions import Positions
from meshplan_server.schema.paths import ROOT, Path, Steps

# Text that is passed on as it is, and has no bearing on the fields beside it.
_FREE_TEXT = frozenset(("args", "canary_tags", "data", "name", "policies", "source", "tags"))
_MAPS = frozenset(("config", "env", "meta", "canary_meta"))
# A field of one of these blocks bears on little but the block. One of any other block is taken
# to bear on its whole group, or its whole job.
_SELF_CONTAINED = frozenset(
    (
        "affinities",
        "artifacts",
        "check_restart",
        "checks",
        "constraints",
        "dns",
        "migrate",
        "periodic",
        "ports",
        "reschedule",
        "resources",
        "restart",
        "scaling",
        "services",
        "spreads",
        "templates",
        "update",
        "upstreams",
        "volume_mounts",
    )
)
# These decide what the rest of their group may hold, or define names for it.
_DECISIVE = frozenset(("destination_name", "driver", "network_mode", "provider"))
_DEFINING_BLOCKS = frozenset(
    ("groups", "networks", "ports", "services", "tasks", "upstreams", "volumes")
)
# A group or task completes these from the blocks of the same name around it.
_INHERITED = frozenset(("migrate", "reschedule", "restart", "update", "vault"))
_OF_THE_GROUP = re.compile("port|network|address|host|dns|mount|volume|command|cpu|memory")
# These blocks and keys decide which files a task finds when it starts.
_OF_FILES = frozenset(
    (
        "artifacts",
        "dispatch_payload",
        "ephemeral_disk",
        "lifecycle",
        "mount",
        "mounts",
        "templates",
        "volume_mounts",
        "volumes",
    )
)
_SET_VARIABLES = ("env", "meta", "templates")
_ANY_VARIABLE = ""
_VARIABLE_READ = re.compile(r'\$\{[^{}]*\}|\b(?:env|mustEnv|envOrDefault) +\\?["`][^"`]*')


class Doubts:
    """The places of one job at which something may seem wrong only because a value is not known."""

    def __init__(self, job: Job, positions: Positions) -> None:
        self._job, self._positions = job, positions
        self._trees: set[Steps] = set()  # all that is in one of these is in doubt
        self._groups: set[Steps] = set()  # the same, but for most of their drivers' settings
        self._blocks: set[Steps] = set()  # each of these is, with its own fields
        self._holders: set[Steps] = set()  # each of these is, without its fields
        self._inherited: set[str] = set()
        self._variables: dict[Steps, set[str]] = {}  # unknown when the tasks in there start

    def bear_on(self, path: Path, message: str) -> bool:
        """`message` is what is said of the place."""
        if self._is_in_a_tree(path) or path in self._holders:
            return True
        if path.group in self._groups and not _is_the_drivers_alone(path):
            return True
        if not self._inherited.isdisjoint(path):
            return True
        field = path[:-1] if path and isinstance(path[-1], int) else path
        return path in self._blocks or field[:-1] in self._blocks or self._reads_one(path, message)

    def bear_on_variable(self, task: Path, name: str) -> bool:
        """Whether this variable of the task may have another value, or be set at all."""
        names = self._variables_of(task)
        return self._is_in_a_tree(task) or _ANY_VARIABLE in names or _is_among(name, names)

    def bear_on_files(self, group: Path) -> bool:
        """Whether the tasks of this group may write or mount other files than those read."""
        unknown = (path for path in self._trees if path[-1:] != ("data",))
        missing = (path for path in self._holders if not _OF_FILES.isdisjoint(path[-1:]))
        return group in self._groups or any(
            path[: len(group)] == group and not _OF_FILES.isdisjoint(path)
            for path in (*unknown, *missing)
        )

    def add_everything_in(self, path: Path) -> None:
        self._trees.add(path)

    def add_names(self, has_a_stand_in: Callable[[str], bool]) -> None:
        """Nomad makes variables of the names of a job, its groups and its tasks."""
        job = self._job
        names = [(ROOT, job.id, "NOMAD_JOB_ID"), (ROOT, job.name, "NOMAD_JOB_NAME JOB")]
        names += [(ROOT, job.namespace, "NOMAD_NAMESPACE"), (ROOT, job.region, "NOMAD_REGION")]
        for index, group in enumerate(job.groups):
            at = ROOT.child("groups", index)
            names.append((at, group.name, "NOMAD_GROUP_NAME TASKGROUP"))
            names += [
                (at.child("tasks", number), task.name, "NOMAD_TASK_NAME TASK")
                for number, task in enumerate(group.tasks)
            ]
        for owner, name, variables in names:
            if has_a_stand_in(name):
                for variable in [*variables.split(), "NOMAD_ALLOC_NAME", "BASE"]:
                    self._add_variable(owner, variable)

    def add_field(self, path: Path) -> None:
        """The value of this field is not known."""
        parent, name, owner = path.parent, path[-1], path.task or path.group
        self._trees.add(path)
        self._inherited.update(_INHERITED.intersection(map(str, parent[-1:])))
        if path == ("type",):
            self._trees.add(ROOT)
        elif name in ("env", "meta") and parent == owner:
            self._add_variable(owner, _ANY_VARIABLE)
        elif parent[-1:] in (("env",), ("meta",)):
            self._add_variable(owner, _ANY_VARIABLE if "__" in str(name) else str(name))
        elif name in _DECISIVE:
            self._trees.add(path.group)
        elif name in _FREE_TEXT or not _MAPS.isdisjoint(parent[-1:]):
            self._holders.add(parent)
            if name == "data" and parent[-2:-1] == ("templates",) and parent.read(self._job).env:
                self._add_variable(owner, _ANY_VARIABLE)
        elif parent != owner:
            self._add_from_a_block(path)

    def add_generated_block(self, path: Path) -> None:
        """It is not known how many of this block there are, or what they are called."""
        kind = _kind(path)
        self._trees.add(path)
        self._holders.update((path.parent, path.parent.parent))
        if kind in _DEFINING_BLOCKS:
            self._add_group(path)
        elif kind in _SET_VARIABLES:
            self._add_variable(path.task or path.group, _ANY_VARIABLE)

    def add_label(self, path: Path) -> None:
        """The name of this block is not known. Little refers to that of a group or a task."""
        if path in (path.group, path.task):
            self._blocks.add(path)
            self._trees.add(path.group.child("services") if path.task else path.child("name"))
        else:
            self.add_generated_block(path)

    def add_optional_block(self, path: Path) -> None:
        """This block is as it is written, but may not be there."""
        self._holders.update(path[:length] for length in range(len(path)))
        (self._blocks if path in (path.group, path.task) else self._trees).add(path)

    def add_missing_block(self, path: Path) -> None:
        """There may be more blocks in this field than were read."""
        kind = str(path[-1])
        self._holders.update((path, path.parent))
        self._inherited.update(_INHERITED & {kind})
        if kind in _SET_VARIABLES:
            self._add_variable(path.task or path.group, _ANY_VARIABLE)
        elif kind == "config":
            self._trees.add(path)
        elif kind != "groups" and (kind in _DEFINING_BLOCKS or kind not in _SELF_CONTAINED):
            self._add_group(path)

    def add_open_block(self, path: Path) -> None:
        """This block may hold anything more than was read."""
        if not path:
            self._add_open_job()
        elif path in (path.group, path.task):
            self._add_group(path)
        else:
            self._trees.add(path)
            self.add_missing_block(path if _kind(path) == path[-1] else path.parent)

    def _add_open_job(self) -> None:
        """What the job's own block may add changes little within the groups that were read."""
        self._blocks.add(ROOT)
        self._inherited |= _INHERITED
        self._add_variable(ROOT, _ANY_VARIABLE)
        for index, group in enumerate(self._job.groups):
            self._blocks.add(("groups", index))
            for number, task in enumerate(group.tasks):
                at = ROOT.child("groups", index, "tasks", number)
                self._blocks.add(at)
                self._trees.add(at.child("dispatch_payload"))
                # The job may have a vault block for these.
                self._trees.update(
                    at.child("templates", position)
                    for position, template in enumerate(task.templates)
                    if re.search(r"\b(?:secrets?|pkiCert)\b", template.data)
                )

    def _add_from_a_block(self, path: Path) -> None:
        block = path.parent
        kind = _kind(block)
        self._blocks.add(block)
        if kind not in _SELF_CONTAINED:
            self._add_group(path)
        elif kind == "services":
            self._trees.add(block)
        elif kind == "ports":
            self._trees.add(path.group.child("services"))
        elif kind == "templates" and path[-1] == "env":
            self._add_variable(path.task, _ANY_VARIABLE)

    def _add_group(self, path: Path) -> None:
        """The group that the place is in, or else the whole job."""
        (self._groups if path.group else self._trees).add(path.group)
        self._add_variable(path.group, _ANY_VARIABLE)

    def _add_variable(self, owner: Path, name: str) -> None:
        self._variables.setdefault(owner, set()).add(_as_a_variable(name))

    def _variables_of(self, path: Path) -> set[str]:
        owners = (ROOT, path.group, path.task)
        return {name for owner in owners for name in self._variables.get(owner, ())}

    def _is_in_a_tree(self, path: Path) -> bool:
        return any(path[:length] in self._trees for length in range(len(path) + 1))

    def _reads_one(self, path: Path, message: str) -> bool:
        """Whether the field reads an unknown variable, and the message is not about a known one."""
        names = self._variables_of(path)
        if not names or not (span := self._positions.span(path)):
            return False
        reads = _VARIABLE_READ.findall(span.source.text[span.start : span.end] + message)
        variables = {word for read in reads for word in re.findall(r"\w[\w.-]*", read)}
        unknown = {one for one in variables if _ANY_VARIABLE in names or _is_among(one, names)}
        named = variables.intersection(re.findall(r'"([\w.-]+)"', message))
        return bool(unknown) and (not named or not named.isdisjoint(unknown))


def _is_the_drivers_alone(path: Path) -> bool:
    """Whether it is a setting in a task's `config` that refers to nothing else in the group."""
    inside = path.in_task
    return (
        inside[:1] == ("config",) and len(inside) > 1 and not _OF_THE_GROUP.search(str(inside[1]))
    )


def _kind(block: Path) -> str:
    """The name of the field that holds a block."""
    is_an_element = isinstance(block[-1], int) or block[-2:-1] == ("volumes",)
    return str(block[-2] if is_an_element else block[-1])


def _is_among(variable: str, keys: set[str]) -> bool:
    """Whether one of these keys of `env` or `meta` gives the variable."""
    name = _as_a_variable(variable)
    return name in keys or name.removeprefix("NOMAD_META_") in keys


def _as_a_variable(key: str) -> str:
    """One spelling for a key and for all the names by which a task may read it."""
    return re.sub(r"\W", "_", key.upper())
