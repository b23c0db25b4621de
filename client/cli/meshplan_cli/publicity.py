"""Tells the planner which parts of a job's input the reader of the plan has, and so may see."""

from collections.abc import Iterable, Set
from typing import Protocol

from meshplan._files import Folder
from meshplan._text import decoded_text
from meshplan.v1.input_pb2 import JobFile
from meshplan_server.base.text import MASK, WORD

_LARGEST_FILE, _MOST_BYTES = 2**20, 64 * 2**20


class SideFolder(Folder, Protocol):
    """A working directory on one side of a plan."""

    def is_public(self, path: str) -> bool:
        """Whether the reader has the file that `read` gives for this path."""


class SideFiles(Protocol):
    """The files of one side of a plan."""

    def folder(self, path: str) -> SideFolder:
        """A working directory for `file()`."""

    def is_public(self, path: str) -> bool:
        """Whether the reader has this var file or settings file."""

    def is_public_job(self, path: str) -> bool:
        """Whether the reader has this job file."""

    @property
    def public_words(self) -> Set[str]:
        """The words of the tracked files. They are read when they are first asked for."""


def mark_job_file(file: JobFile, is_public: bool, side: SideFiles) -> None:
    """A job file that the reader lacks stays readable in the words that tracked files have too."""
    file.public = is_public
    if not is_public:
        words = dict.fromkeys(WORD.findall(file.text or decoded_text(file.data)))
        if known := [word for word in words if word in side.public_words]:
            file.public_texts.append(" ".join(known))


def shown_path(path: str, file: JobFile) -> str:
    """A path that the job asked for, which it may have built from a value that is not public."""
    files = (*file.files, *file.variable_files)
    values = {**file.environment_variables, **file.variables}
    is_given = file.public or not file.HasField("public")
    if is_given and all(one.public for one in files) and values.keys() <= {*file.public_variables}:
        return path
    texts = [*file.public_texts, *(values.get(name, "") for name in file.public_variables)]
    texts += [file.text or decoded_text(file.data)] if is_given else []
    texts += [decoded_text(one.data) for one in files if one.public]
    return withheld(path, words_of(texts))


def withheld(text: str, known: Set[str]) -> str:
    """The text with a mask for each word that is not known."""
    return WORD.sub(lambda found: found[0] if found[0] in known else MASK, text)


def words_of(texts: Iterable[str]) -> set[str]:
    return set(WORD.findall(" ".join(texts)))


def words_of_files(contents: Iterable[bytes]) -> set[str]:
    """Binary and very large files are left out, and so is the rest of a very large repository."""
    pieces: set[str] = set()
    total = 0
    for data in contents:
        if len(data) <= _LARGEST_FILE and "\0" not in (text := decoded_text(data)):
            pieces.update(text.split())  # much faster than the pattern, and most pieces repeat
        if (total := total + len(data)) > _MOST_BYTES:
            break
    return words_of(pieces)
