"""Whether text is in a format that Nomad reads, by the rules of the Go libraries that it uses."""

import ipaddress
import posixpath
import re

from meshplan_server.base.patterns import any_number_of, compile_re2

_SPACE = r"[\t\n\f\r ]*+"
_VERSION_PART = r"[0-9A-Za-z~-]"
_VERSION_TAIL = rf"{_VERSION_PART}*+" + any_number_of(rf"\.{_VERSION_PART}++")
_MORE_NUMBERS = any_number_of(r"\.[0-9]++")
_VERSION = rf"{_SPACE}v?([0-9]++{_MORE_NUMBERS})"
_BUILD = rf"(?:\+{_VERSION_PART}{_VERSION_TAIL})?{_SPACE}"
_VERSION_BOUNDS = {
    "version": rf"{_SPACE}(?:[<>!]?=|[<>]|~>)?{_VERSION}(?:[A-Za-z~-]{_VERSION_TAIL})?{_BUILD}",
    "semver": rf"{_SPACE}(?:[<>!]?=|[<>])?{_VERSION}(?:-{_VERSION_PART}{_VERSION_TAIL})?{_BUILD}",
}
_PATTERN_ESCAPE = r"(?s)\\Q.*?(?:\\E|\Z)|\\[pP]\{[^}]{0,40}\}|\\[pP].|\\."
_BAD_PERCENT = r"%(?![0-9A-Fa-f]{2})"
_URL_USER = r"[A-Za-z0-9._:~!$&'()*+,;=%@-]*"
_URL_HOST = r"""(?:[A-Za-z0-9._~!$&'()*+,;=:\]<>"-]|[^\0-\x7f]|%25|%[89A-Fa-f][0-9A-Fa-f])*"""
# Nomad tries a path against a directory of this name, so a path can also come back in by it.
_ALLOCATION = "/alloc-dir/alloc-id/"


def unsigned(text: str, bits: int) -> int | None:
    """A number written in decimal digits alone, if it fits."""
    digits = text.lstrip("0") or text[:1]
    if not (digits.isascii() and digits.isdigit() and len(digits) <= 20):
        return None
    return int(digits) if int(digits) < 2**bits else None


def signed(text: str) -> int | None:
    size = unsigned(text[1:] if text.startswith(("+", "-")) else text, 64)
    number = -size if size and text[0] == "-" else size
    return number if number is not None and -(2**63) <= number < 2**63 else None


def truth(text: str) -> bool | None:
    if text in ("1", "t", "T", "true", "True", "TRUE"):
        return True
    return False if text in ("0", "f", "F", "false", "False", "FALSE") else None


def is_version_range(operator: str, text: str) -> bool:
    """`operator` is "version" or "semver"."""
    for bound in text.split(","):
        found = re.fullmatch(_VERSION_BOUNDS[operator], bound)
        if not found or any(unsigned(part, 63) is None for part in found[1].split(".")):
            return False
    return True


def is_regular_expression(pattern: str) -> bool:
    classes = set()

    def simplify(escape: re.Match[str]) -> str:
        if escape[0][1] in "pP":  # a Unicode class is slow to build, so each is tried only once
            classes.add(escape[0])
            return r"\d"
        return r"\8" if escape[0] == r"\C" else escape[0]  # RE2 has \C, and Go does not

    return _parses(re.sub(_PATTERN_ESCAPE, simplify, pattern)) and all(map(_parses, classes))


def _parses(pattern: str) -> bool:
    try:
        # Only the syntax matters, so compiling may give up early.
        compile_re2(pattern.encode(), max_memory=1 << 12)
    except ValueError as error:
        return bool(error.args[0].startswith(b"pattern too large"))
    return True


def url_path(text: str) -> str | None:
    """The path of a URL, as it is written. None if Go refuses the URL."""
    scheme = re.match(r"[A-Za-z][A-Za-z0-9+.-]*:", text)
    rest = text[scheme.end() :] if scheme else text
    if scheme and not rest.startswith("/"):  # as in "mailto:a", where little is checked
        return "" if is_relative_url(f"?{rest}") else None
    path = re.sub(r"(?s)^//[^/?#]*|[?#].*", "", rest)
    return path if is_relative_url(rest) else None


def is_relative_url(text: str) -> bool:
    text, _, fragment = text.partition("#")
    path = text.partition("?")[0]
    if re.search(r"[\0-\x1f\x7f]", text) or re.search(_BAD_PERCENT, f"{path}#{fragment}"):
        return False
    if path.startswith("//") and not path.startswith("///"):
        return _is_authority(path[2:].partition("/")[0])
    return ":" not in path.partition("/")[0]  # that would make it a scheme


def _is_authority(text: str) -> bool:
    user, _, host = text.rpartition("@")
    if not re.fullmatch(_URL_USER, user):
        return False
    if bracketed := re.fullmatch(r"\[([^]%]*:[^]%]*)(?:%25[^]]+)?\](?::[0-9]*)?", host[:200]):
        return is_network(f"{bracketed[1]}/0")
    port = host.rpartition(":")[2] if ":" in host else ""
    return bool(re.fullmatch(_URL_HOST, host) and re.fullmatch("[0-9]*", port))


def is_network(text: str) -> bool:
    """An address and a prefix length, as in 10.0.0.0/8."""
    if not re.fullmatch(r"[0-9A-Fa-f:.]+/(?:0|[1-9][0-9]{0,2})", text):
        return False
    try:
        ipaddress.ip_network(text, strict=False)
    except ValueError:
        return False
    return True


def is_domain_name(text: str) -> bool:
    """DNS allows any byte in a name, so only the lengths of its labels matter."""
    plain = re.sub(rb"(?s)\\(?:[0-9]{3}|.)", b"x", text.encode())
    name = plain.removesuffix(b".")
    fits = len(name) <= 255 and all(0 < len(label) < 64 for label in name.split(b"."))
    return text == "." or (fits and b"\\" not in plain)


def leaves_allocation(directory: str, path: str) -> bool:
    """Whether a path, taken from a directory inside the allocation's, leads out of the latter."""
    return ".." in path and not is_inside(f"{_ALLOCATION}{directory}/{path}", _ALLOCATION)


def is_inside(path: str, directory: str) -> bool:
    """As in Nomad, a first step that only begins with two dots counts as a way out."""
    path, directory = (posixpath.normpath(f"{one}/").rstrip("/") + "/" for one in (path, directory))
    return path.startswith(directory) and not path.startswith(f"{directory}..")
