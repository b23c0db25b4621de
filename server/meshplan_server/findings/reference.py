"""Writes the explanations of finding codes, for `meshplan explain` and for the docs."""

import importlib
import pkgutil

from meshplan_server import findings
from meshplan_server.findings.catalog import EXPLANATIONS, Explanation
from meshplan_server.findings.known_bugs import BUGS
from meshplan_server.render.words import severity

_PREAMBLE = """\
# Findings

<!-- Generated from the rules by `make generate`. Edit a rule's docstring instead. -->

A finding is something about an update that its author should know. Its code never changes, so
programs and suppressions can rely on it. `meshplan explain CODE` prints the same text as this page.

| Severity | Meaning |
|---|---|
| error | Certain breakage. By default it makes `meshplan plan` exit with 1. |
| warning | Likely harm, or a change that does not take effect. |
| info | Worth knowing, and usually harmless. |
"""


def explanations() -> dict[str, Explanation]:
    """Every code, with those of the rules that a single plan does not load."""
    for module in pkgutil.iter_modules(findings.__path__):
        importlib.import_module(f"{findings.__name__}.{module.name}")
    return dict(sorted(EXPLANATIONS.items()))


def severities(explanation: Explanation) -> str:
    return ", ".join(map(severity, explanation.severities))


def page() -> str:
    known = explanations().values()
    lines = [_PREAMBLE, "| Code | Severity | Meaning |", "|---|---|---|"]
    lines += [
        f"| [`{one.code}`](#{one.code}) | {severities(one)} | {one.summary} |" for one in known
    ]
    for one in known:
        lines += ["", f"## {one.code}", "", one.summary, "", one.details]
        if one.code == "known-nomad-bug":
            lines += ["", "| Nomad issue | Releases | What happens |", "|---|---|---|"]
            lines += [
                f"| {bug.issue} | {_releases(bug.releases)} | {bug.outcome} |" for bug in BUGS
            ]
    return "\n".join(lines) + "\n"


def _releases(releases: str) -> str:
    stretches = (stretch.partition("-") for stretch in releases.split())
    return "; ".join(
        f"from {first}, " * bool(first) + f"before {end}" for first, _, end in stretches
    )


if __name__ == "__main__":
    print(page(), end="")
