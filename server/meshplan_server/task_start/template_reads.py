"""What a template asks Nomad, Consul and Vault for, and will not get."""

import posixpath
import re
from collections.abc import Iterator

from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR
from meshplan_server.base.text import quote
from meshplan_server.gotemplate import Read, Source
from meshplan_server.nomad.variables import JOBS, LONGEST_PATH, why_impossible
from meshplan_server.task_start.template_text import RUN_TIME_NAMES
from meshplan_server.task_start.templates import TaskTemplate, TemplateFault

_VAULT = (Source.VAULT_SECRET, Source.VAULT_FOLDER)
_CONSUL = (
    Source.CONSUL_KEY,
    Source.CONSUL_KEY_PREFIX,
    Source.CONSUL_SERVICE,
    Source.CONSUL_CATALOG,
)
# What a PKI engine gives to anyone: certificates, their issuers and revocation lists.
_PUBLIC_IN_VAULT = (
    r"(?P<mount>.+)/(?:cert/(?:ca|ca_chain|crl|delta-crl|[0-9a-f]{2}(?:[:-][0-9a-f]{2})+)"
    r"|issuer/[^/]+/(?:json|crl|crl/delta))"
)
# An engine's type cannot be seen from a job. These are the usual mounts and paths of KV engines.
_KEY_VALUE_MOUNT = r"(?:secrets?|kv(?:[-_]?v?[12])?)(?:/|$)|.*/data(?:/|$)"
_INTERPOLATION = r"\$\{([\w.-]{1,200})\}"
_USE_PRINTF = 'Nomad does not replace ${...} here; build the name, as in (printf "a/%s" (env "B"))'


def never_answered(template: TaskTemplate) -> Iterator[TemplateFault]:
    reads = template.reads
    if not template.task.HasField("vault") and (read := _first_of_vault(template)):
        yield template.fault(
            read.call.offset,
            f"reads Vault with {quote(read.call.function)}, and the task has no vault block",
            "add a vault block to the task, with a role or policies that may read it",
            "without a token the task waits and then fails, unless a Vault proxy adds one",
        )
    # Of two reads of one path, the one that is sure to wait says more.
    for read in sorted(reads, key=lambda read: not (read.waits and read.call.certain)):
        if (path := _variable_path(read)) and (reason := why_impossible(path)):
            is_certain = read.waits and read.call.certain
            yield template.fault(
                read.call.offset,
                f"reads the variable {quote(path[: 2 * LONGEST_PATH])}, which cannot exist",
                _USE_PRINTF if "${" in path else _other_path(path),
                reason,
                *(["the task waits for it for ever"] if is_certain else []),
                severity=SEVERITY_ERROR if is_certain else 0,
            )
        elif read.name and read.source is not Source.ENV:
            found = re.search(_INTERPOLATION, read.name)
            if found and found[1].startswith((*RUN_TIME_NAMES, "meta.")):
                function, name = quote(read.call.function), quote(found[1])
                what = f"calls {function} with a reference to {name}, which is not filled in"
                yield template.fault(read.call.offset, what, _USE_PRINTF)


def _first_of_vault(template: TaskTemplate) -> Read | None:
    """The first read of Vault that needs a token."""
    reads = (read for read in template.reads if read.source in _VAULT)
    return next((read for read in reads if not _is_public(read)), None)


def _is_public(read: Read) -> bool:
    """With more arguments than a path, `secret` writes to Vault."""
    if read.call.function != "secret" or len(read.call.arguments) != 1 or not read.name:
        return False
    found = re.fullmatch(_PUBLIC_IN_VAULT, read.name.strip().strip("/"))
    return bool(found and not re.match(_KEY_VALUE_MOUNT, found["mount"]))


def first_of_consul(template: TaskTemplate) -> Read | None:
    return next((read for read in template.reads if read.source in _CONSUL), None)


def _variable_path(read: Read) -> str:
    """As the server is asked for it. Empty if it is unknown, or if a URL would change it."""
    if read.source is not Source.NOMAD_VARIABLE or not read.name:
        return ""
    path = read.name.strip().partition("@")[0].strip("/")
    is_plain = path and posixpath.normpath(path) == path and not re.search("[?#%]", path)
    return path if is_plain else ""


def _other_path(path: str) -> str:
    fix = "keep the variable at a valid path, and read that"
    if path.startswith(f"{JOBS}/"):
        return f"{fix}; with ACLs, a path that is not the job's own needs a policy"
    return fix


def expiring_token(template: TaskTemplate) -> Iterator[TemplateFault]:
    expires = template.task.vault.allow_token_expiration and not template.block.once
    if expires and (read := _first_of_vault(template)):
        yield template.fault(
            read.call.offset,
            "keeps reading Vault with a token that allow_token_expiration lets expire",
            "remove allow_token_expiration from the vault block",
            "once the token has expired the template's next read fails, and so does the task",
        )


def restarting_read(template: TaskTemplate) -> Read | None:
    """A read of the cluster's data, if a change in that restarts the task."""
    if template.block.change_mode != "restart" or template.block.once:
        return None
    local = (Source.ENV, Source.FILE)
    return next((read for read in template.reads if read.source not in local), None)
