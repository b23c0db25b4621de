"""How a user's text is put into a sentence, and what stands for a part that is withheld."""

import re
from json.encoder import encode_basestring

MASK = "(masked)"
WORD = re.compile(r"[^\W_]+")  # text is shown or withheld word by word


def quote(text: str) -> str:
    """Masking looks for a job's text in our messages by these quotes."""
    return encode_basestring(text)
