"""Diagnostics as a compiler prints them."""

from collections.abc import Iterable, Iterator, Sequence

from meshplan.v1.diagnostic_pb2 import Diagnostic
from meshplan_server.render import words

SETTINGS_CHANGED = "settings-changed"  # the code of what a plan says of an edited meshplan.toml


def diagnostics_text(diagnostics: Iterable[Diagnostic]) -> str:
    # Both sides of a plan may be one file, or share one.
    texts = ("".join(f"{words.printable(line)}\n" for line in _lines(one)) for one in diagnostics)
    return "".join(dict.fromkeys(texts))


def without_repeats(diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    """What is wrong with both versions of a job is said once, of the new one."""
    new = {(one.code, one.message) for one in diagnostics if one.input != "current"}
    return [
        one for one in diagnostics if one.input != "current" or (one.code, one.message) not in new
    ]


def _lines(diagnostic: Diagnostic) -> Iterator[str]:
    at = diagnostic.range
    place = (
        f"{at.file}:{at.line}:{at.column}" if at.line else diagnostic.path.text or diagnostic.input
    )
    yield f"{place}: {words.severity(diagnostic.severity)}[{diagnostic.code}]: {diagnostic.message}"
    if line := diagnostic.source_line.rstrip().replace("\t", " "):
        end = at.end_column - 1 if at.end_line == at.line else len(line)
        lead, marked = (
            len(words.printable(part))
            for part in (line[: at.column - 1], line[at.column - 1 : end])
        )
        yield f"{at.line:>5} | {line}"
        yield f"{'':>5} | {' ' * lead}{'^' * max(marked, 1)}"
    if diagnostic.fix:
        yield f"  fix: {diagnostic.fix}"
