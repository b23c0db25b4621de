"""Finds the line that declares a resource, since a plan names no file."""

import re
from pathlib import Path

from meshplan._text import decoded_text
from meshplan.v1.diagnostic_pb2 import SourceRange
from meshplan_cli.disk import Disk
from meshplan_cli.terraform.plan_file import Plan, Resource, member

_MODULE = re.compile(r'module\.([\w-]+)(?:\[(?:"(?:[^"\\]|\\.)*"|\d+)\])?')


def declaration(plan: Plan, resource: Resource, disk: Disk) -> SourceRange | None:
    """For a module that is not in the working directory, the line that calls it."""
    folder, module = Path(), member(plan.configuration, "root_module")
    for name in _MODULE.findall(resource.module_address):
        source = member(module, "module_calls", name, "source")
        if not (isinstance(source, str) and source.startswith(("./", "../"))):
            return _block(disk, folder, rf'module\s+"?{name}"?')
        folder, module = folder / source, member(module, "module_calls", name, "module")
    return _block(disk, folder, rf'resource\s+"?nomad_job"?\s+"?{re.escape(resource.name)}"?')


def _block(disk: Disk, folder: Path, header: str) -> SourceRange | None:
    allowed = (p for p in (*folder.glob("*.tf"), *folder.glob("*.tofu")) if disk.allows(str(p)))
    for path in sorted(filter(Path.is_file, allowed)):
        text = decoded_text(path.read_bytes())
        if found := re.search(rf"(?m)^[ \t]*{header}\s*\{{", text):
            return SourceRange(file=str(path), line=text.count("\n", 0, found.start()) + 1)
    return None
