"""Base64, URL, JSON and CSV encodings."""

import base64
import json
import re
from collections.abc import Iterator
from urllib.parse import quote_plus

from meshplan_server.base.patterns import any_number_of

from .. import limits, numbers
from ..context import Context
from ..conversion import paid_type_of, to_string
from ..text import normalized
from ..types import ANY, STRING, object_of
from ..values import Keyed, List, Object, Series, Tuple, Value, is_number, size_of
from . import Function, invalid

_JSON_ESCAPES = {char: f"\\u{ord(char):04x}" for char in "<>&\u2028\u2029"}
_BASE64 = re.compile(r"[A-Za-z0-9+/]*+={0,2}")
_SURROGATE = re.compile("[\ud800-\udfff]")
_CSV_QUOTED = any_number_of('[^"]++|""')
_CSV_FIELD = re.compile(rf'(?:"({_CSV_QUOTED})"|([^",\n]*+))(,|\n+|\Z)')


def base64_bytes(text: str) -> bytes:
    text = text.replace("\r", "").replace("\n", "")
    if len(text) % 4 or not _BASE64.fullmatch(text):
        raise invalid("the string is not valid base64")
    return base64.b64decode(text)


def utf8(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise invalid("the result is not valid UTF-8") from None


def jsonencode(value: Value) -> str:
    text = _json_text(value)
    for char, escape in _JSON_ESCAPES.items():
        limits.check_string_length(len(text))
        text = text.replace(char, escape)
    return text


def _json_text(value: Value) -> str:
    if isinstance(value, str):
        return json.encoder.encode_basestring(value)
    if isinstance(value, Series):
        return "[" + ",".join(map(_json_text, value)) + "]"
    if isinstance(value, Keyed):
        pairs = (f"{_json_text(key)}:{_json_text(value[key])}" for key in sorted(value))
        return "{" + ",".join(pairs) + "}"
    if is_number(value) and numbers.is_infinite(value):
        raise invalid("JSON has no infinity")
    return "null" if value is None else to_string(value)


class _Digits(str):
    """A JSON number as written."""


def jsondecode(context: Context, text: str) -> Value:
    def refuse(constant: str) -> None:
        raise invalid("the string is not valid JSON")

    context.spend(15 + 4 * sum(map(text.count, ",:[{")))
    try:
        data = json.loads(
            text,
            parse_int=_Digits,
            parse_float=_Digits,
            parse_constant=refuse,
            object_pairs_hook=tuple,
        )
    except json.JSONDecodeError as failure:
        place = f"line {failure.lineno}, column {failure.colno}"
        raise invalid(f"the string is not valid JSON at {place}") from None
    except RecursionError:
        raise limits.too_deep() from None
    return _from_json(context, data, 0)


def _from_json(context: Context, data: object, depth: int) -> Value:
    if depth > limits.NESTING:
        raise limits.too_deep()
    if isinstance(data, _Digits):
        number = numbers.parse(data)
        context.spend(size_of(number))
        return number
    if isinstance(data, str):
        return _clean(data)
    if isinstance(data, list):
        return Tuple([_from_json(context, item, depth + 1) for item in data])
    if isinstance(data, tuple):
        members: dict[str, Value] = {}
        for key, item in data:
            name, value = _clean(key), _from_json(context, item, depth + 1)
            if name in members:
                before, after = (paid_type_of(each, context) for each in (members[name], value))
                if before != after:
                    raise invalid("a key is given twice, with values of different types")
            members[name] = value
        return Object(members)
    return None if data is None else bool(data)


def _clean(text: str) -> str:
    return text if text.isascii() else normalized(_SURROGATE.sub("\ufffd", text))


def csvdecode(context: Context, text: str) -> List:
    context.spend(3 * text.count(",") + 12 * text.count("\n"))
    records = _csv_records(text)
    header = next(records, None)
    if header is None:
        raise invalid("the header line is missing")
    if len(set(header)) != len(header):
        raise invalid("two columns have one name")
    rows = []
    for number, record in enumerate(records, start=1):
        if len(record) != len(header):
            raise invalid(f"record {number} has {len(record)} fields, not {len(header)}")
        rows.append(Object(dict(zip(header, record, strict=True))))
        context.spend(rows[-1].size)
    return List(rows, object_of(dict.fromkeys(header, STRING)))


def _csv_records(text: str) -> Iterator[list[str]]:
    """RFC 4180. The `csv` module would accept stray quotes, and caps a field's size globally."""
    text = text.replace("\r\n", "\n").removesuffix("\r").lstrip("\n")
    position = 0
    record: list[str] = []
    while position < len(text) or record:
        field = _CSV_FIELD.match(text, position)
        if field is None:
            line = text.count("\n", 0, position) + 1
            raise invalid(f"a quote is out of place on line {line}")
        record.append(field[2] if field[1] is None else field[1].replace('""', '"'))
        position = field.end()
        if field[3] != ",":
            yield record
            record = []


FUNCTIONS = {
    "base64decode": Function(lambda text: utf8(base64_bytes(text)), (STRING,), cost=2),
    "base64encode": Function(
        lambda text: base64.b64encode(text.encode()).decode(), (STRING,), inspects=0
    ),
    "csvdecode": Function(csvdecode, (STRING,), uses_context=True, cost=3),
    "jsondecode": Function(jsondecode, (STRING,), uses_context=True, cost=3),
    "jsonencode": Function(jsonencode, (ANY,), takes_null=True, cost=3),
    "urlencode": Function(lambda text: quote_plus(text, safe=""), (STRING,), cost=12, inspects=0),
}
