"""Each pyproject.toml declares what its source imports, and the lock files follow the root's."""

import ast
import re
import sys
import tomllib
from importlib.metadata import files
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
CLIENT = tomllib.loads((ROOT / "client/python/pyproject.toml").read_text())
DECLARED = [Requirement(line) for line in PROJECT["project"]["dependencies"]]
PACKAGES = [
    ROOT / path for path in PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
]


def imported(packages):
    for path in (path for package in packages for path in package.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def owner(module):
    """Several distributions share `google`, so there the second name tells."""
    first, *rest = module.removesuffix(".py").split(".")
    return ".".join((first, *rest[:1])) if first == "google" else first


def locked(name):
    text = (ROOT / "requirements" / name).read_text()
    return {name: Version(version) for name, version in re.findall(r"(?m)^(\S+)==(\S+)", text)}


def undeclared(project, packages):
    """What the packages import from outside themselves, and the project's dependencies lack."""
    names = [Requirement(line).name for line in project["project"]["dependencies"]]
    provided = {owner(".".join(file.parts)) for name in names for file in files(name)}
    own = {package.name for package in packages}
    foreign = set(map(owner, imported(packages))) - own - sys.stdlib_module_names
    assert "google.protobuf" in foreign
    return foreign - provided


def test_whatever_is_imported_is_declared():
    assert undeclared(PROJECT, PACKAGES) == set()


def test_the_client_alone_lacks_only_the_planner():
    assert undeclared(CLIENT, [ROOT / "client/python/meshplan"]) == {"meshplan_server"}


def test_the_client_alone_has_the_version_and_the_floors_of_the_whole():
    client, whole = CLIENT["project"], PROJECT["project"]
    for key in ("version", "requires-python"):
        assert client[key] == whole[key]
    assert set(client["dependencies"]) <= set(whole["dependencies"])


def test_the_lowest_lock_holds_exactly_the_floors():
    lowest = locked("lowest.lock")
    for one in DECLARED:
        floors = [Version(bound.version) for bound in one.specifier if bound.operator == ">="]
        assert floors == [lowest.get(one.name)], f"{one} needs a floor, and then `make lock`"


def test_lock_files_name_no_host():
    locks = list((ROOT / "requirements").glob("*.lock"))
    assert locks
    assert [lock.name for lock in locks if "://" in lock.read_text()] == []
