"""The formats of text that template functions insist on.

Where Go's rule is intricate, or differs between releases, a format refuses only what all refuse.
"""

import binascii
import json
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from ..base.spelling import did_you_mean
from ..nomad import formats
from ..nomad.versions import Version, holds
from . import catalogue

_LONGEST_JUDGED = 4096


class Format(NamedTuple):
    description: str  # of a text that is not in the format
    accepts: Callable[[str], object]
    fix: str = ""


def refuses(text_format: Format, text: str, version: Version) -> bool:
    if len(text) > _LONGEST_JUDGED or re.search("[\ud800-\udfff]", text):
        return False
    if text_format is PATTERN and holds(catalogue.LONG_NAMES_OF_CLASSES, version):
        text = re.sub(r"(\\[pP])\{[^}]{1,40}\}", r"\1{L}", text)
    return not text_format.accepts(text)


def _matches(pattern: str) -> Callable[[str], object]:
    return lambda text: re.fullmatch(pattern, text, re.ASCII)


def is_whole_number(text: str) -> bool:
    return not text or formats.signed(text) is not None


def holds_no_number(text: str) -> bool:
    """Whether no way of reading the text gives a number other than zero."""
    return not re.search(r"(?i)^[+-]?(?:[0._]*[1-9]|0[xob]|inf|nan)", text)


def _is_number(text: str) -> bool:
    if re.fullmatch(r"(?ai)[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?", text):
        return math.isfinite(float(text))
    rare = r"[+-]?(?:0x[0-9a-f_.]+p[\d_+-]+|(?=.*_)[\d_.e+-]+|inf|infinity)|nan|"
    return bool(re.fullmatch(rare, text, re.ASCII | re.IGNORECASE))


def read_json(text: str) -> Any:
    """As Go reads it, where every number is a decimal one. Raises ValueError or RecursionError."""

    def finite(number: str) -> float:
        if not math.isfinite(value := float(number)):
            raise ValueError(number)
        return value

    return json.loads(text, parse_int=finite, parse_float=finite, parse_constant=finite)


def _is_json(text: str) -> bool:
    try:
        read_json(text)
    except ValueError:
        return False
    except RecursionError:
        pass
    return True


def _is_yaml(text: str) -> bool:
    """Go's parser is a port of libyaml, and reads the first document alone."""
    import yaml  # most templates parse no YAML

    if not yaml.__with_libyaml__ or not re.fullmatch(r"[ \"-$&-~\t\n]*", text):
        return True  # the two differ on tags and directives, which start with "!" and "%"
    try:
        for event in yaml.parse(text, yaml.CSafeLoader):
            if isinstance(event, yaml.DocumentEndEvent):
                break
    except yaml.YAMLError:
        return False
    return True


def _decoded(text: str, last_two: str = "+/") -> bytes | None:
    """Go passes over line breaks, and insists on the padding."""
    text, digit = re.sub("[\r\n]", "", text), f"[A-Za-z0-9{last_two}]"
    if len(text) % 4 or not re.fullmatch(f"{digit}*={{0,2}}", text):
        return None
    return binascii.a2b_base64(text.translate(str.maketrans(last_two, "+/")))


def _is_ciphertext(text: str) -> bool:
    """It is a first block of 16 bytes, and then at least one more."""
    size = len(_decoded(text) or b"")
    return not text or (size > 16 and size % 16 == 0)


_PEM = "-----BEGIN "
_BOUND = r"[<>=!~^]*\s*v?[\dxX*|][\w.*|+-]*"

BOOLEAN = Format(
    "a text that is not true or false",
    _matches("[01tTfF]?|true|True|TRUE|false|False|FALSE"),
    'write "true" or "false", or compare the text with "eq"',
)
WHOLE_NUMBER = Format("a text that is not a whole number", is_whole_number)
UNSIGNED_NUMBER = Format(
    "a text that is not a whole number with no sign",
    lambda text: not text or formats.unsigned(text, 64) is not None,
)
NUMBER = Format("a text that is not a number", _is_number)
JSON = Format("a text that is not valid JSON", _is_json)
JSON_OR_EMPTY = JSON._replace(accepts=lambda text: not text or _is_json(text))
YAML = Format("a text that is not valid YAML", _is_yaml)
BASE64 = Format(
    "a text that is not base64",
    lambda text: _decoded(text) is not None,
    'use only letters, digits, "+" and "/", and pad it with "=" to a multiple of four',
)
URL_BASE64 = Format(
    "a text that is not base64 for URLs",
    lambda text: _decoded(text, "_-") is not None,
    'use only letters, digits, "-" and "_", and pad it with "=" to a multiple of four',
)
PATTERN = Format(
    "a pattern that Go refuses",
    formats.is_regular_expression,
    "correct the pattern; Go's syntax has no look-around, back-references or possessive repeats",
)
VERSION = Format(
    "a text that is not a version",
    _matches(r"v?\d+(\.\d+){0,2}(-[\dA-Za-z.-]+)?(\+[\dA-Za-z.-]+)?"),
    'write it as in "1.2.3"',
)
VERSION_RANGE = Format(
    "a text that is not a range of versions",
    lambda text: re.search(r"[\dxX*|]", text) and not re.sub(rf"{_BOUND}|[\s,-]", "", text),
    'write it as in ">= 1.2, < 2"',
)
URL = Format(
    "a text that is not a URL", lambda text: "[" in text or formats.url_path(text) is not None
)
DURATION = Format(
    "a text that is not a duration",
    _matches(r"[+-]?(0|([\d.]+(ns|[uµμm]?s|m|h))+)"),
    'write it as in "36h" or "-1h30m"; there is no unit for days',
)
CIPHERTEXT = Format('a text that "sprig_encryptAES" cannot have made', _is_ciphertext)
PEM = Format("a key that is not in PEM format", lambda text: _PEM in text)
BASE64_OF_PEM = Format(
    "a text that is not PEM in base64", lambda text: _PEM.encode() in (_decoded(text) or b"")
)

_SOCKADDR_FUNCTIONS = """GetAllInterfaces GetDefaultInterfaces GetInterfaceIP GetInterfaceIPs
    GetPrivateIP GetPrivateIPs GetPrivateInterfaces GetPublicIP GetPublicIPs GetPublicInterfaces
    attr exclude include join limit math offset sort unique"""


def mend_sockaddr(expression: str) -> str:
    """The fix for an expression of go-sockaddr's that cannot be parsed. Empty if it may be."""
    if len(expression) > _LONGEST_JUDGED or re.search(r"/\*|'|^[^{]*\}\}", expression):
        return ""  # it has a comment or a character, or goes on as a template of its own
    code = re.sub(r'"(?:[^"\\\n]|\\.)*"|`[^`]*`', " 0 ", expression)
    if not code.strip() or re.search('["`{]', code):
        return 'write an expression such as "GetPrivateIP", with its quotes paired and no braces'
    known = " ".join((_SOCKADDR_FUNCTIONS, *catalogue.BUILT_IN.values(), "true false nil")).split()
    for name in re.findall(r"(?<![\w.$])[A-Za-z_]\w*", code):
        if name not in known:
            fix = "use go-sockaddr's functions, and quote each string inside the expression"
            return did_you_mean(name, _SOCKADDR_FUNCTIONS.split()) or fix
    return ""
