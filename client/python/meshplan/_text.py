"""The one place where the bytes of a user's file become text."""

import webencodings  # type: ignore[import-untyped]


def decode(data: bytes) -> tuple[str, str]:
    """The text and the name of its encoding, which is UTF-8 unless a byte order mark names UTF-16.

    The mark is dropped, and U+FFFD takes the place of bytes that cannot be decoded.
    """
    text, encoding = webencodings.decode(data, webencodings.UTF8)
    return text, encoding.name.upper()


def decoded_text(data: bytes) -> str:
    return decode(data)[0]
