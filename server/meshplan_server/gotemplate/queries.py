"""The grammar of what each lookup is asked for, such as `tag.web@dc2|passing`.

consul-template reads a query before it asks anyone, so a malformed one fails whatever the cluster
holds. No reason quotes the query, which may be a secret.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from ..nomad import formats
from ..nomad.versions import Version, holds
from . import catalogue
from .nodes import Constant


class Query(NamedTuple):
    """The parts of a query. A part that it leaves out is empty."""

    # The key, prefix, path, service or node, as the server is asked for it.
    name: str = ""
    tag: str = ""
    datacenter: str = ""
    region: str = ""
    namespace: str = ""  # Nomad's after "@", or Consul's in "?ns="
    parameters: Mapping[str, str] = MappingProxyType({})  # those after "?"
    states: tuple[str, ...] = ()  # the health filter after "|"


class Malformed(NamedTuple):
    """Why a lookup refuses its query. The reason goes on from `"service" is given`."""

    reason: str
    fix: str


_WORD, _DOTTED = r"[\w-]+", r"[\w.-]+"
_SERVICE = rf"(?:(?P<tag>[\w=:.-]+)\.)?(?P<name>{_WORD})"
_PARAMETERS = r"(?:\?(?P<parameters>[\w=&-]+))?"
_DATACENTER, _REGION = rf"(?:@(?P<datacenter>{_DOTTED}))?", rf"(?:@(?P<region>{_DOTTED}))?"
_NEAR, _STATES = rf"(?:~{_DOTTED})?", r"(?:\|(?P<states>[\w,]+))?"
_VARIABLE_REGION = rf"(?:\.(?P<region>{_WORD}))?"
_HEALTH_STATES = ("any", "passing", "warning", "critical", "maintenance")
_NAME_HOLDS = 'a name can hold only letters, digits, "-" and "_"'


class _Grammar(NamedTuple):
    pattern: str
    form: str  # the pattern, as a fix describes it
    # The arguments that make the query, and what is put between them.
    arguments: slice = slice(1)
    separator: str = ""
    # With an empty first argument the function answers at once, and looks nothing up.
    skips_empty: bool = False
    releases_with_parameters: str = catalogue.QUERY_PARAMETERS


_ALL = slice(None)
_GRAMMARS = {
    function: grammar
    for functions, grammar in {
        "key keyExists keyOrDefault ls safeLs tree safeTree": _Grammar(
            rf"/?(?P<name>[^@?]+){_PARAMETERS}{_DATACENTER}",
            'PATH?ns=NAMESPACE@DATACENTER; the path itself cannot hold "@" or "?"',
            skips_empty=True,
        ),
        "service connect": _Grammar(
            _SERVICE + _PARAMETERS + _DATACENTER + _NEAR + _STATES,
            f"TAG.NAME?ns=NAMESPACE@DATACENTER~NODE|STATE,STATE; {_NAME_HOLDS}",
            _ALL,
            "|",
            skips_empty=True,
            releases_with_parameters=catalogue.SERVICE_QUERY_PARAMETERS,
        ),
        "services": _Grammar(_PARAMETERS + _DATACENTER, "?ns=NAMESPACE@DATACENTER", _ALL),
        "node": _Grammar(
            rf"(?:(?P<name>{_DOTTED}){_PARAMETERS}{_DATACENTER})?",
            'NAME?ns=NAMESPACE@DATACENTER; a name can hold only letters, digits, ".", "-" and "_"',
            _ALL,
        ),
        "nodes": _Grammar(_PARAMETERS + _DATACENTER + _NEAR, "?ns=NAMESPACE@DATACENTER~NODE", _ALL),
        "peerings": _Grammar(_PARAMETERS, "?partition=PARTITION", _ALL),
        "nomadService": _Grammar(
            _SERVICE + _REGION, f"TAG.NAME@REGION; {_NAME_HOLDS}", slice(-1, None)
        ),
        "nomadServices": _Grammar(_REGION, "@REGION", _ALL),
        "nomadVar nomadVarExists": _Grammar(
            rf"(?:(?P<name>[^@]+)(?:@(?P<namespace>{_WORD}){_VARIABLE_REGION})?)?",
            'PATH@NAMESPACE.REGION; the path itself cannot hold "@"',
            skips_empty=True,
        ),
        "nomadVarList nomadVarListSafe": _Grammar(
            rf"/?(?P<name>[^@]*)(?:@(?P<namespace>{_WORD}|\*){_VARIABLE_REGION})?",
            'PREFIX@NAMESPACE.REGION; the prefix itself cannot hold "@"',
        ),
    }.items()
    for function in functions.split()
}


def read_query(
    function: str, arguments: Sequence[Constant | None], version: Version
) -> Query | Malformed | None:
    """What a call asks for, given the arguments of its `Call`.

    None if an argument that matters is unknown, or if the call looks nothing up.
    """
    if reader := _PATH_READERS.get(function):
        return reader(arguments) if arguments and isinstance(arguments[0], str) else None
    if not (grammar := _GRAMMARS.get(function)):
        return None
    given = arguments[grammar.arguments]
    texts = [one for one in given if isinstance(one, str)]
    if len(texts) < len(given) or (grammar.skips_empty and not (texts and texts[0])):
        return None
    text = grammar.separator.join(texts)
    if function in ("nomadVar", "nomadVarExists"):
        text = _trimmed(text)
    return _by_grammar(grammar, text, version)


def _by_grammar(grammar: _Grammar, text: str, version: Version) -> Query | Malformed:
    pattern = grammar.pattern
    if not holds(grammar.releases_with_parameters, version):
        # In these releases a "?" is part of a key, and is refused anywhere else.
        pattern = pattern.replace(_PARAMETERS, "").replace("[^@?]", "[^@]")
    if not (found := re.fullmatch(pattern, text, re.ASCII)):
        if re.fullmatch(grammar.pattern, text, re.ASCII):
            reason = f'parameters after "?", which Nomad {version} does not take there'
            return Malformed(reason, "remove them, or upgrade the clients")
        return Malformed("a malformed query", f"write the parts that you need of {grammar.form}")
    parts = found.groupdict("")
    parameters = _parameters(parts.pop("parameters", ""))
    states = tuple(state for state in parts.pop("states", "").split(",") if state)
    if not set(states).issubset(_HEALTH_STATES):
        fix = f'after "|" write one or more of {", ".join(_HEALTH_STATES)}'
        return Malformed("a health filter that does not exist", fix)
    known = ["ns", "partition", "peer"]
    if holds(catalogue.SAMENESS_GROUPS, version):
        known.append("sameness-group")
    if not set(parameters).issubset(known):
        return Malformed("an unknown parameter", f'after "?" use only {", ".join(known)}')
    if _STATES in pattern and parameters.get("peer") and parameters.get("sameness-group"):
        return Malformed("both a peer and a sameness group", "remove one of the two")
    parts.setdefault("namespace", parameters.get("ns", ""))
    return Query(**parts, parameters=parameters, states=states)


def _parameters(text: str) -> dict[str, str]:
    """Of two values for one name, the first counts."""
    return dict(reversed(parse_qsl(text, keep_blank_values=True)))


def _trimmed(path: str) -> str:
    return path.strip().strip("/")


_NO_PATH = Malformed("an empty path", "give it the path in Vault")
_NO_URL = Malformed(
    "a path that is not valid in a URL",
    'write "%" as "%25", and leave out control characters and any ":" before the first "/"',
)


def _secret(arguments: Sequence[Constant | None], is_url: bool = False) -> Query | Malformed:
    """With more arguments than a path it writes to Vault, and takes the path as it is."""
    if any(isinstance(one, str) and one and "=" not in one for one in arguments[1:]):
        fix = 'write each argument after the path as "KEY=VALUE"; build a path with "printf"'
        return Malformed('an argument with no "=" after its path', fix)
    if not (path := _trimmed(str(arguments[0]))):
        return _NO_PATH
    return _as_url(path) if is_url or len(arguments) == 1 else Query(path)


def _as_url(text: str) -> Query | Malformed:
    if (path := formats.url_path(text)) is None:
        return _NO_URL
    return Query(unquote(path), parameters=_parameters(text.partition("#")[0].partition("?")[2]))


def _vault_folder(arguments: Sequence[Constant | None]) -> Query | Malformed | None:
    if not arguments[0]:
        return None
    return Query(path) if (path := _trimmed(str(arguments[0]))) else _NO_PATH


def _file(arguments: Sequence[Constant | None]) -> Query | None:
    return Query(str(arguments[0]).strip()) if arguments[0] else None


def _imported_services(arguments: Sequence[Constant | None]) -> Query | Malformed:
    if not arguments[0]:
        return Malformed("an empty name", "give it the name of a partition")
    return Query(str(arguments[0]))


# The lookups whose first argument is a plain path or name. Each is given a known one.
_PATH_READERS: dict[str, Callable[[Sequence[Constant | None]], Query | Malformed | None]] = {
    "secret": _secret,
    "pkiCert": lambda arguments: _secret(arguments, is_url=True),
    "secrets": _vault_folder,
    "file": _file,
    "importedServices": _imported_services,
}
