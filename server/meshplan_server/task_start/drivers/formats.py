"""The forms of the strings that drivers parse."""

import ipaddress
import re

from meshplan_server.base.patterns import any_number_of
from meshplan_server.schema import durations

# None of these patterns backtracks, so a long text cannot make them slow.
_WORD = "[a-z0-9]++"
_PATH = _WORD + any_number_of(f"(?:[./]|__?+|-++){_WORD}")
_HOST_WORD = "[A-Za-z0-9]++"
_HOST_NAME = _HOST_WORD + any_number_of(rf"(?:\.|-++){_HOST_WORD}")
_REGISTRY = rf"(?:{_HOST_NAME}|\[[0-9A-Fa-f:]++\])(?::[0-9]++)?/"
_ALGORITHM_WORD = "[A-Za-z][A-Za-z0-9]*+"
_DIGEST = _ALGORITHM_WORD + any_number_of(f"[-_+.]{_ALGORITHM_WORD}") + ":[0-9A-Fa-f]{32,}+"
_TAG = "[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}+"
_IMAGE = f"(?:{_REGISTRY})?{_PATH}(?::(?P<tag>{_TAG}))?(?:@(?P<digest>{_DIGEST}))?"

# A path that starts with this may have been through pathexpand(), whose result is not known here.
HOME = "~"

_HEX = "[0-9A-Fa-f]"


def is_image(text: str) -> bool:
    return bool(re.fullmatch(_IMAGE, text))


def is_latest(image: str) -> bool:
    """Whether the image's tag is "latest", written or not, and no digest pins it."""
    found = re.fullmatch(_IMAGE, image)
    return bool(found and not found["digest"] and found["tag"] in (None, "latest"))


def is_integer(text: str) -> bool:
    found = re.fullmatch(r"[+-]?+(?=[0-9])0*+([0-9]{0,19})", text)
    return bool(found and int(found[1] or 0) < 2**63 + text.startswith("-"))


def integer(text: str) -> int:
    """The value of a text that `is_integer`, which may have more zeros than Python will read."""
    size = int(text.lstrip("+-0") or 0)
    return -size if text.startswith("-") else size


def is_bool(text: str) -> bool:
    return is_true(text) or text in ("0", "f", "F", "false", "False", "FALSE")


def is_true(text: str) -> bool:
    return text in ("1", "t", "T", "true", "True", "TRUE")


def may_be_size(text: str) -> bool:
    """Such as "10m" or "1.5 GiB". Lenient about the number, in which Docker's releases differ."""
    return bool(re.fullmatch(r"(?i)\+?\.?[0-9][0-9.]*+(e[+-]?[0-9]++)? ?[kmgtp]?i?b?", text))


def is_duration(text: str) -> bool:
    try:
        durations.parse(text)
    except ValueError:
        return False
    return True


def is_ip_address(text: str, zone: bool = False) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return zone or "%" not in text


def may_be_mac_address(text: str) -> bool:
    """Lenient about separators, since Go's releases differ in which they take."""
    digits = re.sub("[:.-]", "", text)
    return len(digits) in (12, 16, 40) and bool(re.fullmatch(f"{_HEX}+", digits))


def may_be_absolute(path: str) -> bool:
    """Whether the path is absolute on Unix or on Windows."""
    return path.startswith(("/", "\\")) or path[1:2] == ":"
