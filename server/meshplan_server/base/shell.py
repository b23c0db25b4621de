"""Quotes words for the shell commands that meshplan prints. It never runs them."""

import shlex


def word(text: str) -> str:
    """Quotes a text as one word of the shell, escaping whatever a terminal would act on."""
    # A GitHub runner obeys `##[`, so the output would have it escaped in a way that no shell reads.
    if text.isprintable() and "##[" not in text:
        return shlex.quote(text)
    escaped = "".join(f"\\{byte:03o}" for byte in text.encode())
    # A substitution drops trailing newlines, which only the newer form of quoting can keep.
    return f"$'{escaped}'" if text.endswith("\n") else f"\"$(printf '{escaped}')\""
