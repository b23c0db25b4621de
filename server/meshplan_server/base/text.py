"""Helpers for the wording of messages, and the text that stands for a withheld value."""

import re
from collections.abc import Sequence
from json.encoder import encode_basestring

from meshplan_server.base.patterns import any_number_of

MASK = "(masked)"
WORD = re.compile(r"[^\W_]+")  # text is shown or withheld word by word
_IN_QUOTES = any_number_of(r'[^"\\]+|\\.')
QUOTATION = re.compile(f'("{_IN_QUOTES}")')  # what `quote` writes
# Go's idea of white space. Python's also takes in four control characters.
BLANKS = (
    "\t\v\f\r \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)
WHITE_SPACE = BLANKS + "\n"


def quote(text: str) -> str:
    """Puts a user's text in double quotes, by which masking later finds it in our messages."""
    return encode_basestring(text)


def plural(count: int, noun: str) -> str:
    """A count with its noun, such as "1 job" or "2 jobs"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def first_few(names: Sequence[str], most: int) -> str:
    """Lists at most that many names and counts the rest, as in "a, b and 3 more"."""
    listed = ", ".join(names[:most])
    return f"{listed} and {len(names) - most} more" if len(names) > most else listed
