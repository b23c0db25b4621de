"""Tells which keys of a file an edit touches, in YAML, JSON, HCL, TOML, scripts and the like.

It goes by indentation alone, which is enough to guess whether a job may take a value from the file.
"""

import re
from collections import defaultdict

# The keys that lead to a line, the outermost first. A block's type and labels count as keys.
Keys = tuple[str, ...]

_MOST_KEYS = 200  # a line of minified JSON may have any number
_BLOCK = re.compile(r'[\w-]++(?:[ \t]++"[^"]*+"){0,2}[ \t]*+\{')
_SECTION = re.compile(r"\[+[\w.:-]++\]+$")
_KEY = re.compile(r"""(?<![\w.$-])([A-Za-z_][\w.-]*+)["']?[ \t]*+(?:[:?+]?=|:(?![/\w]))""")
_SAYS_NOTHING = re.compile(r"$|#|//|description\b|[\]}),]++$")


def outline(text: str) -> dict[Keys, list[str]]:
    """The lines under their keys, without comments, descriptions and closing brackets."""
    lines: dict[Keys, list[str]] = defaultdict(list)
    around: list[tuple[int, Keys]] = []  # the lines that are open, each with its indentation
    for line in text.splitlines():
        if _SAYS_NOTHING.match(bare := line.strip()):
            continue
        is_a_section = bool(_SECTION.match(line))
        # An item of a list in YAML need not be indented below its key.
        depth = -1 if is_a_section else len(line) - len(line.lstrip(" \t-"))
        while around and around[-1][0] >= depth:
            around.pop()
        header = _BLOCK.match(bare)
        own = bare if is_a_section else header[0] if header else " ".join(_KEY.findall(bare))
        keys = (*(around[-1][1] if around else ()), *re.findall(r"[\w-]+", own))[:_MOST_KEYS]
        around.append((depth, keys))
        lines[keys].append(" ".join(bare.rstrip(",").split()))
    return lines


def edited(old: str, new: str) -> dict[Keys, list[str]]:
    """The keys whose lines differ, each with the lines that only one side has."""
    before, after = outline(old), outline(new)
    return {
        keys: sorted(set(before.get(keys, ())) ^ set(after.get(keys, ())))
        for keys in (*before, *after)
        if before.get(keys) != after.get(keys)
    }
