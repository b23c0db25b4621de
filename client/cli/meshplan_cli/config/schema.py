"""The format of meshplan.toml. Users keep these files, so keys are only ever added."""

from meshplan_cli.config.shapes import (
    boolean,
    count,
    duration,
    list_of,
    map_of,
    one_of,
    string,
    table,
    text,
)

FORMAT_VERSION = 1

_IDENTITY = table(aud=list_of(string), ttl=duration, env=boolean, file=boolean)
_TARGET = table(
    nomad_version=string,
    enterprise=boolean,
    region=string,
    namespace=string,
    default_priority=count,
    max_priority=count,
    max_count=count,
    identities=table(vault=_IDENTITY, consul_service=_IDENTITY, consul_task=_IDENTITY),
    consul_datacenters=map_of(text),
)
_JOBS = table(
    ["files"],
    files=list_of(text),
    var_files=list_of(text),
    vars=map_of(string),
    working_directory=text,
    nodes=count,
    apart=boolean,
    stand_in_vars=list_of(text),
    stand_in_files=list_of(text),
    template=one_of("terraform", "levant", "jinja"),
)
_ENVIRONMENT = table(
    files=list_of(text),
    exclude=list_of(text),
    var_files=list_of(text),
    vars=map_of(string),
    target=_TARGET,
    jobs=list_of(_JOBS),
)
_SUPPRESS = table(
    ["code", "reason"], code=text, reason=text, namespace=string, job=string, group=string
)
FILE = table(
    version=count,
    paths=list_of(text),
    include=list_of(text),
    exclude=list_of(text),
    fail_on=one_of("change", "replace", "warning", "error", "never"),
    fail_on_broken=one_of("any", "touched"),
    preserve_counts=boolean,
    outside_services=list_of(text),
    consul_domains=list_of(text),
    consul_config_entries=list_of(text),
    target=_TARGET,
    secrets=table(key_patterns=list_of(text), mask_all=boolean, public_vars=list_of(text)),
    jobs=list_of(_JOBS),
    suppress=list_of(_SUPPRESS),
    environments=map_of(_ENVIRONMENT),
)
