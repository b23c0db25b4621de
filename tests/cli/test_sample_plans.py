"""The command prints what docs/plans.md shows and says."""

from tests.cli.test_tutorial import steps
from tests.render.test_first_screen import AFTER, BEFORE, first_screen
from tests.support import EXAMPLES

PAGE = (EXAMPLES.parent / "docs/plans.md").read_text(encoding="utf-8")
FLAGS = ("", "--verbose")


def test_the_plan_in_text(shell, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    [(command, shown)] = steps(PAGE)
    assert shell.run(command.removeprefix("meshplan ")).out == shown


def test_the_comment():
    heading, *rest = first_screen(BEFORE, AFTER).strip().splitlines()
    lines = [f"**{heading.removeprefix('### ')}**", *rest]
    assert "\n".join(f"> {line}".rstrip() for line in lines) in PAGE


def test_verbose_adds_what_is_routine(shell):
    shell.write({"old": BEFORE["web"], "new": AFTER["web"]})
    for form in ("text", "markdown"):
        brief, whole = (shell.run(f"plan old new --format {form} {flag}") for flag in FLAGS)
        assert ("Also restarts" in brief.out, "Also restarts" in whole.out) == (False, True)


def test_a_raised_severity_fails_on_the_outage_of_one_allocation(shell):
    settings = '[severity]\nservice-gap = "error"'
    shell.write({"old": BEFORE["db"], "new": AFTER["db"], "meshplan.toml": settings})
    done = shell.run("plan old new")
    assert (done.code, "error[service-gap]" in done.out) == (1, True)
