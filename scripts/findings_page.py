"""Writes docs/findings.md from the rules."""

from meshplan_server.findings.bugs.bug import Bug, Harm
from meshplan_server.findings.catalog import explanations
from meshplan_server.findings.known_bugs import BUGS
from meshplan_server.render import words

_PREAMBLE = """\
# Findings

<!-- Generated from the rules by `make generate`. Edit a rule's docstring instead. -->

A finding is something about an update that its author should know. Its code never changes, so
programs and suppressions can rely on it. `meshplan explain CODE` prints the same text as this page.

| Severity | Meaning |
|---|---|
| error | Certain breakage. By default it makes `meshplan plan` exit with 1. |
| warning | Something that you would act on: likely harm, or an edit that does not take effect. |
| info | Worth knowing, and usually harmless. |

A plan is about its change. A finding about how a job is written is `preexisting` if the current job
has it too, and then it trips no gate. It stays the same finding when its group, task, service, port
or template is renamed. A warning also stays the same when a number in it changes. An old error
still counts if the update starts an allocation that will meet it, and data that the rollout loses
is never `preexisting`.
"""


def page() -> str:
    known = explanations().values()
    lines = [_PREAMBLE, "| Code | Severity | Meaning |", "|---|---|---|"]
    lines += [
        f"| [`{one.code}`](#{one.code}) | {words.severities(one)} | {one.summary} |"
        for one in known
    ]
    for one in known:
        lines += ["", f"## {one.code}", "", one.summary, "", one.details]
        if one.code == "known-nomad-bug":
            lines += ["", "| Nomad issue | Releases | What happens |", "|---|---|---|"]
            lines += map(_row, sorted(BUGS, key=lambda bug: bug.issue))
    return "\n".join(lines) + "\n"


def _row(bug: Bug) -> str:
    note = " (information)" if bug.harm is Harm.MAY_NEVER_SHOW else ""
    return f"| {bug.issue} | {_releases(bug.releases)} | {bug.outcome}{note} |"


def _releases(releases: str) -> str:
    stretches = (stretch.partition("-") for stretch in releases.split())
    return "; ".join(
        f"from {first}, before {end}" if first else f"before {end}" for first, _, end in stretches
    )


if __name__ == "__main__":
    print(page(), end="")
