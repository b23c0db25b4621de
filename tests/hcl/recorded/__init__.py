"""Expressions, each with what Nomad 1.11.3 makes of it.

In the text files an expression is followed by an indented line: Nomad's `jsonencode` of its value,
or `error`. To record more, put `a = jsonencode(...)` in a job's `meta` block and run
`nomad job run -output`.
"""

from pathlib import Path


def _answers(path: Path) -> list[tuple[str, str]]:
    lines = path.read_text(encoding="utf-8").removesuffix("\n").split("\n")
    pairs = zip(lines[::2], lines[1::2], strict=True)
    return [(expression, answer.removeprefix("    ")) for expression, answer in pairs]


ANSWERS = [pair for path in sorted(Path(__file__).parent.glob("*.txt")) for pair in _answers(path)]
