"""The format of a file of bearer tokens, which the server and its callers share."""

import re

from meshplan_server.base.encoding import decoded_text

_TOKEN = re.compile(rb"[!-~]+")


def tokens_in(content: bytes) -> list[str]:
    """Skips blank lines and those that start with `#`. Raises ValueError, quoting nothing."""
    lines = map(bytes.strip, decoded_text(content).encode().splitlines())
    tokens = [line for line in lines if line and not line.startswith(b"#")]
    if not tokens or not all(map(_TOKEN.fullmatch, tokens)):
        raise ValueError("it must hold one token a line, in ASCII and with no spaces")
    return [token.decode() for token in tokens]
