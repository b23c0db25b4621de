"""The types of options, and the formats of the values that Traefik builds something from."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from meshplan_server.balancers.unknowns import has_unknown
from meshplan_server.base import go_durations
from meshplan_server.base.text import WHITE_SPACE
from meshplan_server.nomad import formats

TRUE = "true"
_LONGEST_JUDGED = 4096


class Type(NamedTuple):
    description: str
    # Gives one spelling for all that mean the same, or None if the text is not of this type.
    read: Callable[[str], str | None]
    zero: str = ""


class Format(NamedTuple):
    description: str
    accepts: Callable[[str], object]
    # Finds a value in a rule that Traefik accepts, and that no request matches.
    matches_nothing: str = ""
    advice: str = ""


def items(text: str) -> list[str]:
    return [item.strip(WHITE_SPACE) for item in text.split(",")] if text else []


def means_off(text: str) -> bool:
    """Whether a person who writes this for a switch wants it off."""
    return text.lower() in ("false", "f", "0", "no", "off", "")


def is_miswritten(name: str) -> bool:
    """Whether a name holds the marks of a list in another notation, or of a second tag."""
    is_template = "[[" in name or "{{" in name
    return bool(re.search(r"""[\s\[\]'"`=;]""", name)) and not is_template


def is_in_format(name: str, text: str) -> bool:
    """A value that is not known, or is very long, is taken to be right."""
    if len(text) > _LONGEST_JUDGED:
        return True
    if has_unknown(text):
        return not name.startswith("path") or text.startswith("/") or has_unknown(text[0])
    return bool(FORMATS[name].accepts(text))


def _boolean(text: str) -> str | None:
    truth = formats.truth(text)
    return None if truth is None else str(truth).lower()


def _integer(text: str) -> str | None:
    number = formats.signed(text)
    return None if number is None else str(number)


def _duration(text: str) -> str | None:
    if (seconds := formats.signed(text)) is not None:
        return str(seconds * go_durations.SECOND)
    try:
        return str(go_durations.parse(text))
    except ValueError:
        return None


def _is_addresses(text: str) -> bool:
    address, has_length, length = text.partition("/")
    if has_length and not re.fullmatch("[0-9]+", length):
        return False
    return formats.is_network(f"{address}/{length.lstrip('0') or 0}")


def _is_statuses(text: str) -> bool:
    return all(formats.signed(status) is not None for status in text.split("-")[:2])


def _is_template(text: str) -> bool:
    """Whether the variables of version 2, such as {id:[0-9]+}, are well formed."""
    depth = start = 0
    for brace in re.finditer("[{}]", text):
        if brace[0] == "{":
            start = start if depth else brace.end()
            depth += 1
        elif (depth := depth - 1) < 0:
            return False
        elif depth == 0:
            name, has_pattern, pattern = text[start : brace.start()].partition(":")
            is_pattern = pattern and formats.is_regular_expression(pattern)
            if not name or (has_pattern and not is_pattern):
                return False
    return depth == 0


def _condition(*functions: str) -> Format:
    """A condition must compare something, and have only these names. It is not parsed."""

    def accepts(text: str) -> bool:
        names = set(re.findall(r"\b[A-Za-z_]\w*", re.sub(r'"[^"]*"|`[^`]*`', "", text)))
        is_comparison = re.search("[<>]|[=!]=|IsNetworkError", text)
        return bool(names and is_comparison) and names <= set(functions)

    return Format(f"a condition on {', '.join(functions[:-1])} or {functions[-1]}", accepts)


def _matches(pattern: str) -> Callable[[str], object]:
    return lambda text: re.fullmatch(pattern, text, re.ASCII)


TYPES: Mapping[str, Type] = {
    "text": Type("text", str),
    "list": Type("a list", lambda text: ",".join(items(text)) or text),
    "boolean": Type("true or false", _boolean, "false"),
    "integer": Type("a whole number", _integer, "0"),
    "duration": Type("a duration such as 90s or 24h", _duration, "0"),
}

# Two names, or one with a scheme, a port, a path or a space around it.
_NOT_A_BARE_HOST = r"\A(\w+://|[\w.-]+(:[0-9]+\Z|/|, ?\w| +\Z)| +[\w.-]+\Z)"
_BARE_HOST = "write one host's name alone, with no scheme, port or path"
_VARIABLE = r"(?<!\$)\{[A-Za-z_]\w*(:|\})"
_HOST = "a host's name in ASCII"
_PATH = "a path with a leading slash"

FORMATS: Mapping[str, Format] = {
    "text": Format("text", bool),
    "count": Format("a number above zero", _matches("[1-9][0-9]*")),
    "size": Format("a number of bytes", _matches("[0-9]+")),
    "duration": Format(TYPES["duration"].description, _duration),
    "expression": Format("a regular expression", formats.is_regular_expression),
    "addresses": Format("an IP address or a range such as 10.0.0.0/8", _is_addresses),
    "statuses": Format("a status or a range such as 500-599", _is_statuses),
    "condition to break": _condition(
        "NetworkErrorRatio", "ResponseCodeRatio", "LatencyAtQuantileMS"
    ),
    "condition to retry": _condition("Attempts", "IsNetworkError", "ResponseCode", "RequestMethod"),
    "user": Format("a user in the form NAME:HASH", _matches("[^:]*:[^:]*")),
    "user of a realm": Format("a user in the form NAME:REALM:HASH", _matches("[^:]*(:[^:]*){2}")),
    "host": Format(_HOST, str.isascii, rf"{_NOT_A_BARE_HOST}|\*", f"{_BARE_HOST}, and no wildcard"),
    "hosts": Format(_HOST, str.isascii, _NOT_A_BARE_HOST, _BARE_HOST),
    "server name": Format("the name of a host or a lone *", _matches(r"\*|[\w.:-]+")),
    "server names": Format("the name of a host or a lone *", _matches(r"\*|(\*\.)?[\w.:-]+")),
    "host expression": Format(
        "a regular expression in ASCII",
        lambda text: text.isascii() and formats.is_regular_expression(text),
        rf"\A[^|]*?(?<!\\[pP]){_VARIABLE}[^|]*\Z",
        "write a plain regular expression, since version 3 has no variables in braces",
    ),
    "host template": Format(
        "a host's name with variables such as {name:[a-z]+}",
        lambda text: text.isascii() and _is_template(text),
        r"\A[^{]*([\\^*]|\$\Z)",
        "put the expression in braces, as in {name:[a-z]+}.example.com, as version 2 asks",
    ),
    "path": Format(
        _PATH,
        lambda text: text.startswith("/"),
        _VARIABLE,
        "use PathRegexp, since version 3 has no variables in braces",
    ),
    "path template": Format(_PATH, lambda text: text.startswith("/") and _is_template(text)),
    "parameter": Format(
        "text", bool, "=", "give the name and the value apart, as in Query(`name`, `value`)"
    ),
}
