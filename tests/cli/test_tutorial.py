"""Runs the commands of docs/tutorial.md in order, and compares what they print with the page."""

import re
import subprocess

from tests.cli.shell import needs_git
from tests.support import EXAMPLES

TOP = EXAMPLES.parent


def steps(page):
    """Each command of the page's `console` blocks, with the output that is shown below it."""
    blocks = re.findall(r"(?s)```console\n(.*?)```", page)
    return re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks))


def outputs(shell, commands):
    code = None
    for command in commands:
        if command == "echo $?":
            yield f"{code}\n"
        elif command.startswith("meshplan "):
            code, out, err = shell.run(command.removeprefix("meshplan "))
            yield out + err
        else:
            yield subprocess.check_output(["bash", "-c", command], text=True)


@needs_git
def test_each_command_prints_what_the_tutorial_shows(shell, monkeypatch):
    monkeypatch.setenv("CLONE", str(TOP))
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.com")
    page = (TOP / "docs/tutorial.md").read_text(encoding="utf-8")
    commands, shown = zip(*steps(page), strict=True)
    assert tuple(outputs(shell, commands)) == shown
    assert [code for command, code in steps(page) if command == "echo $?"] == ["0\n", "1\n", "0\n"]


def test_the_page_on_routes_shows_what_its_example_prints(shell, monkeypatch):
    monkeypatch.chdir(TOP)
    commands, shown = zip(*steps((TOP / "docs/routes.md").read_text(encoding="utf-8")), strict=True)
    assert tuple(outputs(shell, commands)) == shown
