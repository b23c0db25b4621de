"""Reads meshplan.toml, and says where it is wrong without quoting its values."""

import os
import re
import tomllib
from collections.abc import Iterable, Iterator
from typing import Any

from meshplan import InvalidInputError
from meshplan._files import display_name
from meshplan.v1.common_pb2 import Identity
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, Diagnostic, SourceRange
from meshplan.v1.input_pb2 import Masking, Target
from meshplan.v1.report_pb2 import Suppression
from meshplan_cli.config import schema
from meshplan_cli.config.settings import Config, Environment, JobRule
from meshplan_cli.config.shapes import Keys, Mistake
from meshplan_server.api.reading import decoded_text, durations, finding_codes
from meshplan_server.api.wording import did_you_mean, quote

_TAKEN_AS_THEY_ARE = (
    "paths",
    "include",
    "exclude",
    "fail_on",
    "fail_on_broken",
    "preserve_counts",
    "outside_services",
    "consul_domains",
    "consul_config_entries",
)
_PLACE = r" \(at (?:line (\d+), column (\d+)|end of document)\)"


def read_config(data: bytes, path: str) -> Config:
    """Raises InvalidInputError."""
    name, text = display_name(path), decoded_text(data)
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError, ValueError) as error:
        place = re.search(_PLACE, str(error))
        line, column = map(int, place.groups()) if place and place[1] else (text.count("\n") + 1, 1)
        message = f"this is not TOML: {re.sub(_PLACE, '', str(error))}"
        at = SourceRange(file=name, line=line, column=column)
        raise InvalidInputError([_diagnostic(at, message, "")]) from None
    file, mistakes = _validated(document)
    if mistakes:
        raise InvalidInputError(
            _diagnostic(SourceRange(file=name, line=_line(text, keys), column=1), cause, fix)
            for keys, cause, fix in mistakes
        )
    return _config(file, path)


def _validated(document: dict[str, Any]) -> tuple[dict[str, Any], list[Mistake]]:
    # Before the keys, since a later format may have others.
    version = document.get("version")
    if isinstance(version, int) and version > schema.FORMAT_VERSION:
        cause = f"the file has format {version}, and this meshplan reads {schema.FORMAT_VERSION}"
        return document, [Mistake(("version",), cause, "upgrade meshplan")]
    mistakes: list[Mistake] = []
    file = schema.FILE(document, (), mistakes)
    if isinstance(environments := document.get("environments"), dict) and "" in environments:
        mistakes.append(Mistake(("environments",), "an environment needs a name"))
    return file, mistakes or list(_unknown_codes(file.get("suppress", ())))


def _unknown_codes(suppressions: Iterable[dict[str, str]]) -> Iterator[Mistake]:
    for index, code in enumerate(one["code"] for one in suppressions):
        if code not in finding_codes():
            fix = did_you_mean(code, finding_codes()) or "`meshplan explain` lists the codes"
            yield Mistake(
                ("suppress", index, "code"), f"no finding has the code {quote(code)}", fix
            )


def _line(text: str, keys: Keys) -> int:
    """tomllib keeps no positions, so each key is looked for after the one before it."""
    offset, previous = 0, ""
    for key in keys:
        if isinstance(key, int):
            headers = list(re.finditer(rf"(?m)^[ \t]*\[\[ *{re.escape(previous)} *\]\]", text))
            offset = headers[key].start() if key < len(headers) else offset
            continue
        previous = key
        use = re.compile(rf"""(?m)(?:^[ \t]*|[\[.{{,] *)["']?{re.escape(key)}["']?[ \t]*[=.\]]""")
        if found := use.search(text, offset):
            offset = found.start()
    return text.count("\n", 0, offset) + 1


def _diagnostic(at: SourceRange, message: str, fix: str) -> Diagnostic:
    return Diagnostic(
        severity=SEVERITY_ERROR, code="invalid-config", message=message, fix=fix, range=at
    )


def _config(file: dict[str, Any], path: str) -> Config:
    target, secrets = dict(file.get("target", {})), file.get("secrets", {})
    return Config(
        file=path,
        folder=os.path.dirname(path) or ".",
        **{key: file[key] for key in _TAKEN_AS_THEY_ARE if key in file},
        consul_datacenters=target.pop("consul_datacenters", {}),
        target=_target(**target),
        masking=Masking(
            all_env_and_templates=secrets.get("mask_all", False),
            key_patterns=secrets.get("key_patterns"),
        ),
        public_vars=secrets.get("public_vars", ()),
        suppressions=[Suppression(**one) for one in file.get("suppress", ())],
        jobs=[JobRule(**one) for one in file.get("jobs", ())],
        environments={
            name: _environment(file.get("target", {}), **own)
            for name, own in file.get("environments", {}).items()
        },
    )


def _environment(common_target: dict[str, Any], /, **own: Any) -> Environment:
    target = common_target | own.pop("target", {})
    return Environment(
        consul_datacenters=target.pop("consul_datacenters", {}),
        target=_target(**target),
        jobs=[JobRule(**one) for one in own.pop("jobs", ())],
        **own,
    )


def _target(identities: dict[str, Any] | None = None, **plain: Any) -> Target:
    target = Target(**plain)
    if identities is not None:
        target.identities.SetInParent()
        for kind, given in identities.items():
            ttl = (
                {"ttl": durations.message(durations.parse(given["ttl"]))} if "ttl" in given else {}
            )
            getattr(target.identities, kind).CopyFrom(Identity(**(given | ttl)))
    return target
