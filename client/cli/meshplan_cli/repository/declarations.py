"""Tells which variables and locals a job reads, and which a file declares, without parsing them.

That is enough to guess whether a deploy joins a job with other files before it submits it. A name
is spelt as a job reads it, such as `var.tag` or `local.ports`.
"""

import re

from meshplan_cli.repository.outlines import outline

_REFERENCE = re.compile(r"(?<![\w.])(?:var|local)\.[\w-]+")
_ROOT_OF_BLOCK = {"variable": "var", "variables": "var", "locals": "local"}


def may_declare_for_a_job(path: str) -> bool:
    """Packer and Terragrunt have the same blocks, in files of their own."""
    return path.endswith((".hcl", ".nomad")) and not path.endswith((".pkr.hcl", "terragrunt.hcl"))


def declared_in(text: str) -> set[str]:
    blocks = (keys for keys in outline(text) if len(keys) > 1 and keys[0] in _ROOT_OF_BLOCK)
    return {f"{_ROOT_OF_BLOCK[keys[0]]}.{keys[1]}" for keys in blocks}


def undeclared_in(job: str) -> set[str]:
    return set(_REFERENCE.findall(job)) - declared_in(job)
