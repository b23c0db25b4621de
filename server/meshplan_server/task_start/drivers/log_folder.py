"""Signs that a task writes to the allocation's folder of logs, which newer clients protect."""

import re
from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_WARNING
from meshplan_server import gotemplate
from meshplan_server.base.problems import Problem
from meshplan_server.base.text import quote
from meshplan_server.nomad.versions import Trait
from meshplan_server.task_start import texts
from meshplan_server.task_start.drivers.subject import LOG_FOLDER, Problems, Settings, Subject
from meshplan_server.task_start.mentions import is_on_a_comment_line

_PATH = r"""(?:(?<![\w./}-])/alloc|NOMAD_ALLOC_DIR\}?)/logs(?![\w.-])/?([^\s"',;]*+)"""
_OF_NOMADS_LOGS = r"std(?:out|err)|[*?\[{$]"  # a reader names those, or a pattern for them
_IN_A_COMMAND = ("args", "command", "entrypoint", "jvm_options")


def writes(subject: Subject, settings: Settings) -> Problems:
    if not subject.has(Trait.LOG_FOLDER_IS_READ_ONLY):
        return
    # Beside other tasks, one that names the whole folder most likely ships their logs.
    is_alone = len(subject.group.tasks) == 1
    for where, at, rest in _mentions(subject):
        if not re.search(_OF_NOMADS_LOGS, rest) and (rest or is_alone):
            message = (
                f"task {quote(subject.task.name)} cannot write to alloc/logs, which its {where}"
                f" names: Nomad {subject.version} mounts that folder read-only"
            )
            fix = "write to standard output, or under ${NOMAD_ALLOC_DIR}/data"
            yield Problem(LOG_FOLDER, at, message, fix, SEVERITY_WARNING)
            return


def _mentions(subject: Subject) -> Iterator[texts.Text]:
    """Each has for its text the part of the path that follows the folder."""
    task, at = subject.task, subject.at
    for one in (*texts.of_config(task, at, _IN_A_COMMAND), *texts.of_env(task, at)):
        yield from (one._replace(text=found[1]) for found in re.finditer(_PATH, one.text))
    for index, template in enumerate(task.templates):
        tree, where = subject.side.parsed(template), f"template {quote(template.destination)}"
        for piece in tree.trace.texts if isinstance(tree, gotemplate.Template) else ():
            for found in re.finditer(_PATH, piece.text):
                # An action that follows may make a pattern of the path.
                is_whole = found.end() < len(piece.text) or template.data.endswith(piece.text)
                if is_whole and not is_on_a_comment_line(
                    template.data, piece.offset + found.start()
                ):
                    yield texts.Text(where, at.child("templates", index, "data"), found[1])
