"""Tells job files from the other HCL and JSON in a repository, even when they are broken."""

import json
import os
import re

from meshplan._text import decoded_text

NAMED_AS_A_JOB = (".nomad", ".nomad.hcl", ".nomad.json")
SUFFIXES = (".nomad", ".hcl", ".json")

_JOB_BLOCK = re.compile(r'(?m)^[ \t]*job[ \t]+(?:"|[\w-]+[ \t]*\{)')
_INNER_BLOCKS = [re.compile(rf'(?m)^[ \t]*{name}[ \t]+"') for name in ("group", "task")]
_HEREDOC = re.compile(r"<<-?([\w-]+)[ \t\r]*$")
# How variable files, agent settings, policies, volumes and the like begin.
_SOMETHING_ELSE = re.compile(
    r"\s*(?:$|[\w-]+\s*=|(?:acl|addresses|advertise|agent|capabilities|capability|client|consul"
    r"|host_volume|limit|meta|namespace|node|node_pool|operator|plugin|ports|quota|server"
    r"|telemetry|tls|ui|vault)\b)"
)
_JSON_JOB = re.compile(r'(?i)"(?:TaskGroups|job)"\s*:\s*[\[{]')
# How a job file, or a template of one, begins.
_OPENING = re.compile(r"\s*(?:(?:job|variable|variables|locals)\s|\[\[|\{[%#{]|[%$]\{)")
_JOB_IN_A_TEMPLATE = re.compile(r"(?m)^[ \t]*job[ \t]+(?:\[\[|\{\{|\$\{)")
# Not worth opening: code, documents, media, and what editors and merges leave behind.
_NEVER_A_JOB = re.compile(
    r"~$|\.(?:c|cc|cpp|cs|css|csv|db|gif|go|gz|h|html|ico|jar|java|jpe?g|jsx?|kt|lock|mdx?|nix|orig"
    r"|pdf|pem|php|png|proto|pyc?|rb|rej|rs|rst|scss|sh|sql|svg|swift|swp|tf|toml|tsx?|ttf|wasm"
    r"|webp|woff2?|xml|ya?ml|zip)$"
)


def may_be_a_job(path: str) -> bool:
    """Going by its name alone. macOS keeps a file's attributes in another that starts with `._`."""
    return not (_NEVER_A_JOB.search(path) or os.path.basename(path).startswith("._"))


def looks_like_a_job(path: str, data: bytes) -> bool:
    """For a file of any name, which must then be a job from its first line on."""
    if path.endswith(SUFFIXES):
        return is_job(path, data)
    text = decoded_text(data)
    if _is_json(text):
        return _is_json_job(path, text)
    code = _without_prose(text)
    return bool(_OPENING.match(code) and _has_a_job_block(code))


def _is_json(text: str) -> bool:
    return text.lstrip().startswith("{") and not _OPENING.match(text)


def _has_a_job_block(code: str) -> bool:
    return bool(_JOB_BLOCK.search(code) or _JOB_IN_A_TEMPLATE.search(code))


def is_job(path: str, data: bytes) -> bool:
    if os.path.basename(path).startswith("._"):
        return False
    text = decoded_text(data)
    if _is_json(text):
        return _is_json_job(path, text)
    code = _without_prose(text)
    if _has_a_job_block(code) or all(block.search(code) for block in _INNER_BLOCKS):
        return True
    return path.endswith(NAMED_AS_A_JOB) and not _SOMETHING_ELSE.match(code)


def _is_json_job(path: str, text: str) -> bool:
    if not (_JSON_JOB.search(text) or path.endswith(NAMED_AS_A_JOB)):
        return False
    try:
        top = {key.lower(): value for key, value in json.loads(text).items()}
    except (ValueError, RecursionError):
        return True
    if "clientstatus" in top:
        return False  # an allocation, which holds a copy of its job
    inside = json.dumps(top.get("job", "")).lower()
    return "taskgroups" in top or any(
        f'"{key}":' in inside for key in ("taskgroups", "group", "task")
    )


def _without_prose(text: str) -> str:
    """The lines that are neither in a heredoc nor a comment."""
    lines, closing = [], ""
    for line in text.split("\n"):
        bare = line.strip()
        if closing:
            closing = "" if bare == closing or (closing == "*/" and closing in bare) else closing
        elif bare.startswith("/*"):
            closing = "" if "*/" in bare else "*/"
            lines.append(bare.partition("*/")[2])
        elif not bare.startswith(("#", "//")):
            lines.append(line)
            closing = found[1] if "<<" in line and (found := _HEREDOC.search(line)) else ""
    return "\n".join(lines)
