"""Building blocks for regular expressions."""

from typing import Any


def any_number_of(pattern: str) -> str:
    """Repeats a pattern that never matches empty text, and gives nothing back.

    A possessive repeat of a group would say the same, but Python before 3.11.5 gets it wrong
    (CPython gh-106052). An atomic group holds about 120 bytes for each round until it ends, so
    the rounds are taken in batches.
    """
    return f"(?>(?>(?:{pattern}){{1,1000}})*)"


def compile_re2(pattern: str | bytes, max_memory: int = 8 << 20) -> Any:
    """Compiles a pattern in Go's syntax. Raises ValueError, whose argument is RE2's reason."""
    import re2  # type: ignore[import-untyped]  # most jobs hold no regular expression

    options = re2.Options()
    options.log_errors = False
    options.max_mem = max_memory
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise ValueError(*error.args) from None
    finally:
        re2.purge()  # the library's cache would keep a job's text after the call
