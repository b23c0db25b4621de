"""Building blocks for regular expressions."""

from typing import Any


def any_number_of(pattern: str) -> str:
    """Repeats a pattern that never matches empty text, and gives nothing back.

    A possessive repeat of a group would say the same, but Python before 3.11.5 gets it wrong
    (CPython gh-106052). An atomic group holds about 120 bytes for each round until it ends, so
    the rounds are taken in batches.
    """
    return f"(?>(?>(?:{pattern}){{1,1000}})*)"


def compile_re2(pattern: str | bytes, options: Any) -> Any:
    """Raises `re2.error`. The library's cache would keep a job's text after the call."""
    import re2  # type: ignore[import-untyped, unused-ignore]

    try:
        return re2.compile(pattern, options)
    finally:
        re2.purge()
