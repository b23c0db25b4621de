"""Draws docs/plan.svg from what `meshplan plan` really prints for examples/upstream-port.

Usage: python scripts/plan_picture.py > docs/plan.svg
"""

import os
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from html import escape
from pathlib import Path

EXAMPLE = Path(__file__).parents[1] / "examples/upstream-port"
WORDS = ["plan", "before.nomad.hcl", "after.nomad.hcl"]
COLUMNS, CELL_WIDTH, LINE_HEIGHT, MARGIN = 104, 8.4, 20, 18
STYLES = {
    "1": 'font-weight="bold"',
    "2": 'fill="#8b949e"',
    "31": 'fill="#ff7b72"',
    "32": 'fill="#56d364"',
    "33": 'fill="#e3b341"',
    "36": 'fill="#79c0ff"',
}


def real_output() -> str:
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    command = [sys.executable, "-m", "meshplan_cli", *WORDS, "--color", "always"]
    done = subprocess.run(
        command, cwd=EXAMPLE, env=environment, capture_output=True, encoding="utf-8", check=False
    )
    if done.returncode != 1:
        sys.exit(f"the example should trip the default gate:\n{done.stderr}")
    return f"\x1b[2m$\x1b[0m meshplan {' '.join(WORDS)}\n{done.stdout}"


def folded(output: str) -> Iterator[str]:
    """Breaks the closing notes, each of which is in one tone, and a fix that offers two ways."""
    for line in output.splitlines():
        if note := re.fullmatch(r"(\x1b\[2m)(assumed: .*)(\x1b\[0m)", line):
            parts = textwrap.wrap(note[2], COLUMNS, subsequent_indent="  ")
            yield from (note[1] + part + note[3] for part in parts)
        else:
            yield from line.replace("; or ", ";\n       or ").splitlines() or [""]


def spans(line: str) -> str:
    drawn, codes = [], []
    for index, piece in enumerate(re.split(r"\x1b\[([\d;]+)m", line)):
        if index % 2:
            codes = [] if piece == "0" else [*codes, *piece.split(";")]
        elif piece:
            attributes = "".join(f" {STYLES[code]}" for code in codes)
            drawn.append(f"<tspan{attributes}>{escape(piece, quote=False)}</tspan>")
    return "".join(drawn)


def picture(output: str) -> str:
    lines = list(folded(output))
    columns = max(len(re.sub(r"\x1b\[[\d;]+m", "", line)) for line in lines)
    width, height = round(columns * CELL_WIDTH + 2 * MARGIN), len(lines) * LINE_HEIGHT + 2 * MARGIN
    rows = (
        f'<text x="{MARGIN}" y="{MARGIN + 14 + number * LINE_HEIGHT}" xml:space="preserve">'
        f"{spans(line)}</text>\n"
        for number, line in enumerate(lines)
        if line
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}" font-size="14" fill="#e6edf3"'
        ' font-family="ui-monospace, Menlo, Consolas, DejaVu Sans Mono, monospace">\n'
        "<title>meshplan warns that a changed upstream port will not take effect</title>\n"
        f'<rect width="100%" height="100%" rx="8" fill="#0d1117"/>\n{"".join(rows)}</svg>\n'
    )


if __name__ == "__main__":
    sys.stdout.buffer.write(picture(real_output()).encode())
