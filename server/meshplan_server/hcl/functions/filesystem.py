"""Functions on paths and files. They see only what the caller put in `Files`."""

import binascii
import posixpath

from .. import limits
from ..context import Context
from ..conversion import make_set
from ..files import Files, clean_path
from ..problems import error, limit_exceeded
from ..text import normalized
from ..types import STRING
from ..values import Set
from . import Function, invalid
from .globs import matching_paths, relative_path

_LONGEST_PATH = 4096


def _files(context: Context, path: str) -> Files:
    if context.files is None:
        raise invalid("a validation rule cannot use the file system")
    if len(path) > _LONGEST_PATH:
        raise limit_exceeded(f"a path is longer than {_LONGEST_PATH:,} characters")
    context.spend(20 + (len(path) >> 2))
    return context.files


def _look_up(context: Context, path: str) -> bytes | None:
    files = _files(context, path)
    _check_tilde(path)
    if "\0" in path:
        raise invalid("a path cannot hold a null character")
    return files.read(path)


def _check_tilde(path: str) -> None:
    if path.startswith("~") and path[1:2] not in ("", "/"):
        raise invalid("only the current user's home directory can be named with a tilde")


def _read(context: Context, path: str) -> bytes:
    data = _look_up(context, path)
    if data is None and context.stand_ins:
        data = context.stand_ins.for_file(clean_path(path))
        if data is None and not (context.discarding or context.attempts):
            data = context.stand_ins.for_file_of_an_empty_default(clean_path(path))
    if data is None:
        fix = "paths are relative to the working directory, not to the job file"
        raise error("missing-file", "there is no file at this path", fix=fix)
    limits.check_string_length(len(data))
    context.spend(len(data) >> 8)
    return data


def file(context: Context, path: str) -> str:
    try:
        return _read(context, path).decode()
    except UnicodeDecodeError:
        raise invalid("the file is not valid UTF-8", "read it with filebase64()") from None


def filebase64(context: Context, path: str) -> str:
    return binascii.b2a_base64(_read(context, path), newline=False).decode()


def fileexists(context: Context, path: str) -> bool:
    if _look_up(context, path) is not None:
        return True
    return bool(context.stand_ins and context.stand_ins.for_file(clean_path(path)))


def fileset(context: Context, folder: str, pattern: str) -> Set:
    paths = _files(context, folder + pattern).candidates(folder or ".", pattern)
    found = matching_paths(context, folder, pattern, paths)
    return make_set([normalized(relative_path(path, folder)) for path in found], STRING, context)


def basename(context: Context, path: str) -> str:
    _files(context, "")
    return posixpath.basename(path.rstrip("/")) or ("/" if path else ".")


def dirname(context: Context, path: str) -> str:
    _files(context, path)
    return _tidy(posixpath.dirname(path))


def abspath(context: Context, path: str) -> str:
    directory = _files(context, path).working_directory
    if directory is None and not path.startswith("/"):
        context.depends_on_machine = True
    return _tidy(posixpath.join(directory or "", path))


def pathexpand(context: Context, path: str) -> str:
    home = _files(context, path).home_directory
    _check_tilde(path)
    if not path.startswith("~"):
        return path
    if home is None:
        context.depends_on_machine = True
        return path
    return _tidy(f"{home}/{path[1:]}")


def _tidy(path: str) -> str:
    """A clean path in which a tilde is an ordinary character."""
    return clean_path(path if path.startswith("/") else f"./{path}")


FUNCTIONS = {
    "abspath": Function(abspath, (STRING,), uses_context=True, inspects=0),
    "basename": Function(basename, (STRING,), uses_context=True, inspects=0),
    "dirname": Function(dirname, (STRING,), uses_context=True, inspects=0),
    "file": Function(file, (STRING,), uses_context=True),
    "filebase64": Function(filebase64, (STRING,), uses_context=True),
    "fileexists": Function(fileexists, (STRING,), uses_context=True, inspects=0),
    "fileset": Function(fileset, (STRING, STRING), uses_context=True, inspects=0),
    "pathexpand": Function(pathexpand, (STRING,), uses_context=True),
}
