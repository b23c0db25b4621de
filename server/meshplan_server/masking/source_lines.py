"""Decides whether the source line of an error may be shown.

Such a line may be too damaged to be read, so a mere hint of a secret is enough to withhold it.
"""

import re
from collections.abc import Iterator, Sequence

from meshplan_server.masking.names import Names, looks_random
from meshplan_server.masking.structure import Structure

_SUSPECT = re.compile(
    r"[A-Za-z0-9+/]{32}|://[^/]{0,512}(?:@|:\D)|PRIVATE KEY|@(?:tcp|unix)\(|\b(?:Bearer|Basic) "
    r"|\b(?:eyJ|hv[sbr]\.|A[KS]IA|gh[opsur]_|github_pat_|glpat-|xox[abprs]-|sk_live_|sk-)"
    r"|[\"' ]-[pPauw][\"' ]|(?i:identified)"
)
_SECRET_FIELDS = ("mount_flags", "MountFlags", "Payload")
_NAME = re.compile(r"[\w.-]+")
_LETTERS_AND_DIGITS = re.compile(r"[A-Za-z]\d|\d[A-Za-z]")


def is_harmless(line: str, context: Sequence[str], names: Names) -> bool:
    words = _NAME.findall(" ".join([*context, line]))
    if _SUSPECT.search(line) or any(map(looks_random, words)):
        return False
    return not any(names.rank(word) or word in _SECRET_FIELDS for word in words)


def secrets(line: str, structure: Structure) -> Iterator[str]:
    """The secrets of a line that a message may quote, such as a password that lacks its quotes."""
    for start, end, _ in structure.text(line):
        words = _NAME.findall(line[start:end])
        yield from filter(_LETTERS_AND_DIGITS.search, words)
