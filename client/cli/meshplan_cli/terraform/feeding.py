"""Guesses from Terraform's files whether an edit to one may reach a `nomad_job` resource."""

import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from meshplan._text import decoded_text
from meshplan_cli.repository.outlines import Keys, outline

_CODE = (".tf", ".tofu")
TERRAFORM_SUFFIXES = (*_CODE, ".tfvars")
_REFERENCE = re.compile(r"\b(var|local|data\.[\w-]+)\.([\w-]+)")
_FILE = re.compile(r'"[^"]*?([\w.-]+\.\w+)"')
_LOCAL_SOURCE = re.compile(r'source = "(\.\.?/[^"]*)"')


class _Item(NamedTuple):
    """A variable, a local value, a data source, a resource, or one argument of a module."""

    folder: str
    kind: str  # as a reference to it begins, such as "var" or "data.template_file"
    name: str


class Configuration:
    """Follows the references of each job's resource through variables, locals and modules."""

    def __init__(self, paths: Sequence[str], contents: Callable[[str], Iterable[bytes]]) -> None:
        """`contents` gives the versions of a file."""
        self._paths, self._contents = [path for path in paths if path.endswith(_CODE)], contents

    def feeds_a_job(self, path: str, edited: Iterable[Keys]) -> bool:
        folder = os.path.normpath(os.path.dirname(path))
        if path.endswith(_CODE):
            return any(self._item(folder, keys) in self._feeding for keys in edited)
        if path.endswith(".tfvars"):
            variables = {item.name for item in self._feeding if item.kind == "var"}
            return any(keys and keys[0] in variables for keys in edited)
        lines = (line for own in self._feeding.values() for line in own)
        return any(os.path.basename(path) in _FILE.findall(line) for line in lines)

    def _item(self, folder: str, keys: Keys) -> _Item | None:
        """What a line belongs to. A module's argument counts as the variable that it sets."""
        match keys:
            case ("resource" | "data" as block, kind, name, *_):
                return _Item(folder, f"{block}.{kind}", name)
            case ("variable", name, *_):
                return _Item(folder, "var", name)
            case ("locals", name, *_):
                return _Item(folder, "local", name)
            case ("module", module, name, *_) if (folder, module) in self._modules:
                return _Item(self._modules[folder, module], "var", name)
        return None

    @functools.cached_property
    def _lines(self) -> list[tuple[str, Keys, str]]:
        """Every line of both versions, with its folder and keys. Empty if no file has a job."""
        texts = [(path, data) for path in self._paths for data in set(self._contents(path))]
        if not any(b"nomad_job" in data for _, data in texts):
            return []
        return [
            (os.path.normpath(os.path.dirname(path)), keys, line)
            for path, data in texts
            for keys, lines in outline(decoded_text(data)).items()
            for line in lines
        ]

    @functools.cached_property
    def _modules(self) -> dict[tuple[str, str], str]:
        """The folder of each module in the repository, by its caller's folder and its name."""
        return {
            (folder, keys[1]): os.path.normpath(os.path.join(folder, source[1]))
            for folder, keys, line in self._lines
            if len(keys) > 1 and keys[0] == "module" and (source := _LOCAL_SOURCE.match(line))
        }

    @functools.cached_property
    def _feeding(self) -> dict[_Item, list[str]]:
        """The jobs' resources and all that they refer to, each with its lines."""
        written: dict[_Item, list[tuple[str, str]]] = {}
        for folder, keys, line in self._lines:
            if item := self._item(folder, keys):
                written.setdefault(item, []).append((folder, line))
        waiting = [item for item in written if item.kind == "resource.nomad_job"]
        found: dict[_Item, list[str]] = {}
        while waiting:
            if (item := waiting.pop()) not in found:
                found[item] = [line for _, line in written.get(item, ())]
                waiting += _references(written.get(item, ()))
        return found


def _references(lines: Iterable[tuple[str, str]]) -> Iterator[_Item]:
    for folder, line in lines:
        yield from (_Item(folder, kind, name) for kind, name in _REFERENCE.findall(line))
