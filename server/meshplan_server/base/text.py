"""How a user's text is put into a sentence, and what stands for a part that is withheld."""

from json.encoder import encode_basestring

from meshplan_server.base.patterns import lazy_pattern

MASK = "(masked)"
WORD = lazy_pattern(r"[^\W_]+")  # text is shown or withheld word by word


def quote(text: str) -> str:
    """Masking looks for a job's text in our messages by these quotes."""
    return encode_basestring(text)
