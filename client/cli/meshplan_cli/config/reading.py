"""Reads meshplan.toml, and says where it is wrong without quoting its values."""

import dataclasses
import os
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import Any

import msgspec

from meshplan import InvalidInputError
from meshplan._files import display_name
from meshplan.v1.common_pb2 import Identity
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING, Diagnostic, SourceRange
from meshplan.v1.input_pb2 import Masking, Target
from meshplan.v1.report_pb2 import Suppression
from meshplan.v1.route_pb2 import TraefikSettings
from meshplan_cli.config import schema
from meshplan_cli.config.mistakes import Keys, Mistake, decode, mistakes_in
from meshplan_cli.config.settings import Config, Environment, PlainKeys
from meshplan_server.api.reading import finding_codes, suppressible_codes, traefik_mistakes
from meshplan_server.base.encoding import REPLACEMENT, DecodedFile
from meshplan_server.base.spelling import did_you_mean
from meshplan_server.base.text import quote
from meshplan_server.schema import durations

_SEVERITIES = {"warning": SEVERITY_WARNING, "error": SEVERITY_ERROR}
_PLACE = r" \(at (?:line (\d+), column (\d+)|end of document)\)"


def read_config(data: bytes, path: str) -> Config:
    """The settings that the bytes of a meshplan.toml hold. Raises InvalidInputError."""
    file = DecodedFile(display_name(path), data)
    name, text = file.source.name, file.source.text
    try:
        document = tomllib.loads(text, parse_float=Decimal)  # so that 2.10 does not become 2.1
    except (tomllib.TOMLDecodeError, RecursionError, ValueError, ArithmeticError) as error:
        _refuse_damage(file)
        place = re.search(_PLACE, str(error))
        line, column = map(int, place.groups()) if place and place[1] else (text.count("\n") + 1, 1)
        message = f"this is not TOML: {re.sub(_PLACE, '', str(error))}"
        at = SourceRange(file=name, line=line, column=column)
        raise InvalidInputError([_diagnostic(at, message, "")]) from None
    if REPLACEMENT in str(document):
        _refuse_damage(file)
    if mistakes := list(_mistakes(document)):
        raise InvalidInputError(
            _diagnostic(SourceRange(file=name, line=_line(text, keys), column=1), cause, fix)
            for keys, cause, fix in mistakes
        )
    return _config(decode(document, schema.File), path)


def _refuse_damage(file: DecodedFile) -> None:
    if (damage := file.damage()) and damage.at:
        line, column = damage.at.source.position(damage.at.start)
        at = SourceRange(file=file.source.name, line=line, column=column)
        raise InvalidInputError([_diagnostic(at, damage.message, damage.fix)])


def _mistakes(document: dict[str, Any]) -> Iterator[Mistake]:
    # The version is checked first, because a later format may have other keys.
    version = document.get("version")
    if isinstance(version, int) and version > schema.FORMAT_VERSION:
        cause = f"the file has format {version}, and this meshplan reads {schema.FORMAT_VERSION}"
        yield Mistake(("version",), cause, "upgrade meshplan")
    elif refused := mistakes_in(document, schema.File):
        yield from refused
    else:
        if "" in document.get("environments", ()):
            yield Mistake(("environments",), "an environment needs a name")
        for code in document.get("severity", ()):
            yield from _unknown_code(code, finding_codes, ("severity", code))
        for index, table in enumerate(document.get("suppress", ())):
            keys = ("suppress", index, "code")
            yield from _unknown_code(table["code"].strip(), suppressible_codes, keys)
        yield from _of_traefik(document, ())
        for name, table in document.get("environments", {}).items():
            yield from _of_traefik(table, ("environments", name))


def _of_traefik(parent: dict[str, Any], keys: Keys) -> Iterator[Mistake]:
    if "traefik" in parent:
        for key, cause in traefik_mistakes(_traefik(decode(parent["traefik"], schema.Traefik))):
            yield Mistake((*keys, "traefik", key), cause)


def _unknown_code(code: str, codes: Callable[[], Iterable[str]], keys: Keys) -> Iterator[Mistake]:
    if code not in codes():
        fix = did_you_mean(code, list(codes())) or "`meshplan explain` lists the codes"
        yield Mistake(keys, f"no finding has the code {quote(code)}", fix)


def _line(text: str, keys: Keys) -> int:
    """The line of a key. tomllib keeps no positions, so each key is sought after its parent."""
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


def _config(file: schema.Tables, path: str) -> Config:
    return Config(
        file=path,
        folder=os.path.dirname(path) or ".",
        **{key.name: getattr(file, key.name) for key in dataclasses.fields(PlainKeys)},
        target=_target(file.target),
        consul_datacenters=file.target.consul_datacenters or {},
        traefik=_traefik(file.traefik),
        masking=Masking(
            all_env_and_templates=file.secrets.mask_all, key_patterns=file.secrets.key_patterns
        ),
        public_vars=file.secrets.public_vars,
        severities={code: _SEVERITIES[word] for code, word in file.severity.items()},
        suppressions=[Suppression(**_given(table)) for table in file.suppress],
        jobs=file.jobs,
        environments={name: _environment(table, file) for name, table in file.environments.items()},
    )


def _environment(table: schema.Environment, common: schema.Tables) -> Environment:
    target = msgspec.structs.replace(common.target, **_given(table.target))
    return Environment(
        table=table,
        target=_target(target),
        consul_datacenters=target.consul_datacenters or {},
        traefik=_traefik(msgspec.structs.replace(common.traefik, **_given(table.traefik))),
        jobs=[schema.JobRule(files=table.files, var_files=table.var_files), *table.jobs],
    )


def _target(table: schema.Target) -> Target:
    keys = _given(table)
    keys.pop("consul_datacenters", None)
    if table.identities is not None:
        identities = _given(table.identities)
        keys["identities"] = {kind: _identity(given) for kind, given in identities.items()}
    return Target(**keys)


def _traefik(table: schema.Traefik) -> TraefikSettings:
    return TraefikSettings(**_given(table))


def _identity(table: schema.Identity) -> Identity:
    keys = _given(table)
    if table.ttl:
        keys["ttl"] = durations.message(durations.parse(table.ttl))
    return Identity(**keys)


def _given(table: schema.Table) -> dict[str, Any]:
    """The keys of a table that have a value."""
    keys = msgspec.structs.asdict(table)
    return {key: value for key, value in keys.items() if value is not None}
