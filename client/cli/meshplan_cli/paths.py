"""Answers questions about paths without starting git."""

import os
from collections.abc import Iterator


def is_inside(path: str, folder: str) -> bool:
    return (os.path.abspath(path) + os.sep).startswith(os.path.join(os.path.abspath(folder), ""))


def ancestry(path: str) -> Iterator[str]:
    """The folders that lead to an absolute path, the outermost first, and then the path."""
    if path != (root := path[: path.find(os.sep) + 1]):
        yield root
    end = len(root)
    while (end := path.find(os.sep, end + 1)) > 0:
        yield path[:end]
    yield path


def repository_top(folder: str) -> str | None:
    """The nearest folder that holds a `.git`, from this one upwards.

    Git's own search also stops at a folder that looks like a bare repository. Anyone can commit
    such a folder, with settings that name programs to run, so git is only ever started at a top.
    """
    folders = reversed(list(ancestry(os.path.abspath(folder))))
    return next((one for one in folders if os.path.exists(os.path.join(one, ".git"))), None)


def links_on_the_way(path: str) -> Iterator[str]:
    """Where each link that the path itself names really is."""
    for one in filter(os.path.islink, ancestry(os.path.join(os.getcwd(), path))):
        folder, name = os.path.split(one)
        yield os.path.join(os.path.realpath(folder), name)
