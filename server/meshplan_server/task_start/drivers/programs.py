"""Whether Docker can run the program that a task names, as far as the job tells."""

import posixpath
import re

from meshplan_server.base.text import quote
from meshplan_server.task_start.drivers import mounts
from meshplan_server.task_start.drivers.mounted_files import Container
from meshplan_server.task_start.drivers.subject import (
    COMMAND_CANNOT_RUN,
    Problems,
    Setting,
    Settings,
    Subject,
    listed,
    value_of,
)
from meshplan_server.task_start.task_files import Entry, is_in

_UNLESS_THE_IMAGE = ", unless the image's entrypoint makes sense of it"


def in_container(subject: Subject, settings: Settings) -> Problems:
    entrypoint = listed(settings, "entrypoint")
    if "entrypoint" in settings and settings["entrypoint"].value is None:
        return
    # One empty string takes away the image's entrypoint, and its command too.
    is_cleared = len(entrypoint) == 1 and subject.text(entrypoint[0]) == ""
    if entrypoint and not is_cleared:
        yield from _program(subject, settings, entrypoint[0], is_run=True)
    elif subject.text(settings.get("command")) != "":
        yield from _program(subject, settings, settings["command"], is_run=is_cleared)
    elif is_cleared and ("args" not in settings or settings["args"].value == []):
        cause = 'an empty "entrypoint" also takes away the image\'s command, and it names no other'
        yield subject.failure(COMMAND_CANNOT_RUN, entrypoint[0].at, cause, 'set "command"')


def work_dir(subject: Subject, settings: Settings) -> Problems:
    if (path := subject.text(settings.get("work_dir"))) and path.startswith("/"):
        container = Container(subject, settings)
        if container.entry(container.behind(mounts.cleaned(path))) is Entry.FILE:
            cause = f'its "work_dir" {quote(path)} is a file'
            yield subject.engine_refusal(settings["work_dir"].at, cause, "name a folder")


def _program(subject: Subject, settings: Settings, setting: Setting, is_run: bool) -> Problems:
    """`is_run` is false if the image may have an entrypoint, to which the text is only given."""
    text, key = subject.text(setting), str(setting.at[1])
    unless = "" if is_run else _UNLESS_THE_IMAGE
    # The arguments are never shown, since they may be secret.
    words = re.sub(r"\$\{[^{}]*\}", "_", setting.value or "") if text is None else text
    if len(words.split(maxsplit=1)) > 1 and "%{" not in words:
        cause = f"Docker takes a text with spaces in {quote(key)} for one program's name{unless}"
        fix = 'give the program alone in "command", and each argument in "args"'
        fix = fix if key == "command" else "give each word as an item of its own"
        yield subject.failure(COMMAND_CANNOT_RUN, setting.at, cause, fix, certain=False)
    elif text == "":
        cause = 'the program in "entrypoint" is empty'
        yield subject.failure(COMMAND_CANNOT_RUN, setting.at, cause, "remove that item")
    elif text and "/" in text and (folder := subject.text(settings.get("work_dir"))) is not None:
        path = posixpath.join(folder, text)
        if found := _fault_of_file(Container(subject, settings), mounts.cleaned(path), is_run):
            # The image chooses the folder if the job does not. An init starts, and then exits.
            certain = is_run and path.startswith("/") and not value_of(settings, "init")
            cause = f"its program {quote(text)} {found[0]}{unless}"
            yield subject.failure(COMMAND_CANNOT_RUN, setting.at, cause, found[1], certain)


def _fault_of_file(container: Container, path: str, is_run: bool) -> tuple[str, str] | None:
    """What is wrong with the file, and the fix."""
    on_client = container.behind(path)
    entry = container.entry(on_client)
    if entry is Entry.NOTHING:
        return "is a file that nothing writes", "write it with a template or an artifact block"
    if entry is Entry.FOLDER and is_run:
        return "is a folder", "add the name of a file"
    if entry is Entry.FILE and not is_in(path, "/secrets"):  # no mode helps in that folder
        template = container.files.rendered[on_client]
        is_a_program = is_run or template.data.startswith("#!")
        if is_a_program and re.fullmatch("([0-7]*[0246]{3})?", template.perms):
            return "is not executable", 'set perms = "755" in its template'
    return None
