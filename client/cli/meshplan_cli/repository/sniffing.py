"""Tells job files from the other HCL and JSON in a repository, even when they are broken."""

import json
import os
import re

from meshplan._text import decoded_text
from meshplan_server.base.file_names import TEMPLATE_SUFFIXES

NAMED_AS_A_JOB = (".nomad", ".nomad.hcl", ".nomad.json")
SUFFIXES = (".nomad", ".hcl", ".json")

_JOB_BLOCK = re.compile(r'(?m)^[ \t]*job[ \t]+(?:"|[\w-]+[ \t]*\{)')
_INNER_BLOCKS = [re.compile(rf'(?m)^[ \t]*{name}[ \t]+"') for name in ("group", "task")]
_PART_FOR_OTHERS = re.compile(
    r"\A\s*?^(?:group|task)[ \t]|\{%[-+ ]*macro\b|\[\[[- ]*define\b", re.MULTILINE
)
_HEREDOC = re.compile(r"<<-?([\w-]+)[ \t\r]*$")
# How policies, volumes, variable files, agent settings, unit files and the like begin: with a word
# or a section's name, unless they are empty.
_SOMETHING_ELSE = re.compile(r"\s*(?:$|\[?\w)")
# What only a job has, if it has lost its first line or that is misspelt.
_PART_OF_A_JOB = re.compile(
    r'(?m)^[ \t]*(?:(?i:job)[ \t]*["{]|(?:group|task)[ \t]+"|[ \t]datacenters[ \t]*=)'
    r'|\A\s*(?:[job]{2,4}|jobs)[ \t]+"'
)
_JSON_JOB = re.compile(r'(?i)"(?:TaskGroups|job)"\s*:\s*[\[{]')
# How a job file, or a template of one, begins.
_OPENING = re.compile(r"\s*(?:(?:job|variable|variables|locals)\s|\[\[|\{[%#{]|[%$]\{|<%)")
_JOB_IN_A_TEMPLATE = re.compile(
    r'(?m)^[ \t]*job[ \t]+(?:\[\[|\{\{|\$|<%)|(?:\]\]|[%~]\}|\}\})[ \t]*job[ \t]+(?:"|\[\[|\{\{)'
)
# nomad-pack renders no file of its own from a template whose name starts with an underscore.
_HELPER_OF_A_PACK = re.compile(r"(?:^|[/\\])templates[/\\]_[^/\\]*\.tpl$")
_ONLY_CALLS_A_HELPER = re.compile(r"\s*\[\[-?\s*template\b[^\]]*\]\]\s*")
# Not worth opening: code, documents, media, and what editors and merges leave behind.
_NEVER_A_JOB = re.compile(
    r"~$|\.(?:c|cc|cpp|cs|css|csv|db|gif|go|gz|h|html|ico|jar|java|jpe?g|jsx?|kt|lock|mdx?|nix|orig"
    r"|pdf|pem|php|png|proto|pyc?|rb|rej|rs|rst|scss|sh|sql|svg|swift|swp|tf|toml|tsx?|ttf|wasm"
    r"|webp|woff2?|xml|ya?ml|zip|backup|bak|disabled|old)$"
)


def may_be_a_job(path: str) -> bool:
    """Going by its name alone. macOS keeps a file's attributes in another that starts with `._`."""
    return not (_NEVER_A_JOB.search(path) or os.path.basename(path).startswith("._"))


def looks_like_a_job(path: str, data: bytes) -> bool:
    """Whether a file of any name holds a job, or a template of one.

    Unless its name speaks for it, as `web.hcl` and `web.hcl.j2` do, it must be a job from its first
    line on, so that a document or a script which quotes a job does not count.
    """
    if path.endswith(SUFFIXES):
        return is_job(path, data)
    if _HELPER_OF_A_PACK.search(path):
        return False
    text = decoded_text(data)
    if _is_json(text):
        return _is_json_job(path, text)
    code = _without_prose(text)
    stem = os.path.splitext(path)[0]
    is_named_so = path.endswith(TEMPLATE_SUFFIXES) and stem.endswith((*SUFFIXES, ".job"))
    if is_named_so and _has_groups_and_tasks(code):
        return True
    if path.endswith(".nomad.tpl") and _ONLY_CALLS_A_HELPER.fullmatch(code):
        return True
    return bool((is_named_so or _OPENING.match(code)) and _has_a_job_block(code))


def _is_json(text: str) -> bool:
    return text.lstrip().startswith("{") and not _OPENING.match(text)


def _has_a_job_block(code: str) -> bool:
    return bool(_JOB_BLOCK.search(code) or _JOB_IN_A_TEMPLATE.search(code))


def _has_groups_and_tasks(code: str) -> bool:
    """Whether a file with no job block is a job that has lost it, and not a part for others."""
    return all(block.search(code) for block in _INNER_BLOCKS) and not _PART_FOR_OTHERS.search(code)


def is_job(path: str, data: bytes) -> bool:
    if os.path.basename(path).startswith("._"):
        return False
    text = decoded_text(data)
    if _is_json(text):
        return _is_json_job(path, text)
    code = _without_prose(text)
    if _has_a_job_block(code) or _has_groups_and_tasks(code):
        return True
    if not path.endswith(NAMED_AS_A_JOB) or _PART_FOR_OTHERS.search(code):
        return False
    return bool(_PART_OF_A_JOB.search(code) or not _SOMETHING_ELSE.match(code))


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
