"""The one place where the bytes of a user's file become text."""

import codecs

_MARKED_ENCODINGS = {codecs.BOM_UTF16_LE: "UTF-16LE", codecs.BOM_UTF16_BE: "UTF-16BE"}


def decode(data: bytes) -> tuple[str, str]:
    """The text and the name of its encoding, which is UTF-8 unless a byte order mark names UTF-16.

    The mark is dropped, and U+FFFD takes the place of bytes that cannot be decoded.
    """
    encoding = _MARKED_ENCODINGS.get(data[:2], "UTF-8")
    return data.decode(encoding, "replace").removeprefix("\N{BYTE ORDER MARK}"), encoding


def decoded_text(data: bytes) -> str:
    return decode(data)[0]
