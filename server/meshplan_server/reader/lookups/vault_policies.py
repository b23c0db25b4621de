"""What Vault's policies allow on a path."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from meshplan_server.base import wildcards
from meshplan_server.hcl import hcl1

# Gives the value of a name such as `identity.entity.name`. It is empty if the identity has none,
# and None if that is not known.
Fill = Callable[[str], str | None]

_PLACEHOLDER = re.compile(r"\{\{([^{}]*)\}\}")
# What the older `policy = "..."` of a rule stands for.
_OF_A_POLICY = {
    "deny": ("deny",),
    "read": ("read", "list"),
    "write": ("read", "list", "create", "update"),
    "sudo": ("read", "list", "create", "update"),
}
# With one of these settings a request can be refused although its capability is granted.
_CONDITIONS = {
    *("requiredparameters", "allowedparameters", "deniedparameters"),
    *("minwrappingttl", "maxwrappingttl", "controlgroup", "mfamethods"),
}


class _Rule(NamedTuple):
    capabilities: frozenset[str] = frozenset()
    has_conditions: bool = False

    def allows(self, capability: str) -> bool | None:
        if "deny" in self.capabilities or capability not in self.capabilities:
            return False
        return None if self.has_conditions else True


class Policies:
    """The rules of all the policies of one token."""

    def __init__(self, texts: Iterable[str], fill: Fill) -> None:
        """Raises hcl1.UnreadableError."""
        self._rules: dict[str, _Rule] = {}
        # The rules whose paths are not wholly known, with "*" for each unknown part.
        self._vague: list[tuple[str, _Rule]] = []
        for text in texts:
            for path, block in hcl1.labelled_blocks(hcl1.bodies_in(text), "path"):
                self._add(path.removeprefix("/"), _rule_of(block), fill)

    def allow(self, capability: str, path: str) -> bool | None:
        """One rule decides: that for the very path, or else the most specific that matches."""
        matching = (pattern for pattern in self._rules if _matches(pattern, path))
        best = path if path in self._rules else max(matching, key=_priority, default=None)
        verdict = self._rules[best].allows(capability) if best is not None else False
        vague = (rule for pattern, rule in self._vague if wildcards.matches(pattern, path))
        return verdict if all(rule.allows(capability) == verdict for rule in vague) else None

    def have_a_rule_for(self, path: str) -> bool:
        return path in self._rules

    def _add(self, path: str, rule: _Rule, fill: Fill) -> None:
        values = {name: fill(name.strip()) for name in _PLACEHOLDER.findall(path)}
        if "" in values.values():
            return  # Vault drops a rule whose path it cannot fill in
        path = _PLACEHOLDER.sub(lambda found: values[found[1]] or "*", path)
        if None in values.values():
            self._vague.append((path.replace("+", "*"), rule))
            return
        earlier = self._rules.get(path, _Rule())
        self._rules[path] = _Rule(
            earlier.capabilities | rule.capabilities, earlier.has_conditions or rule.has_conditions
        )


def _rule_of(block: hcl1.Body) -> _Rule:
    listed = hcl1.value_of(block, "capabilities")
    older = _OF_A_POLICY.get(hcl1.text_of(block, "policy"), ())
    capabilities = frozenset((*map(str, listed if isinstance(listed, list) else ()), *older))
    return _Rule(capabilities, not _CONDITIONS.isdisjoint(hcl1.settings_of(block)))


def _matches(pattern: str, path: str) -> bool:
    """A step "+" stands for any one step, and a final "*" for any rest."""
    steps = pattern.removesuffix("*").split("/")
    start = "/".join("[^/]*" if step == "+" else re.escape(step) for step in steps)
    return bool(re.fullmatch(start + (".*" if pattern.endswith("*") else ""), path, re.DOTALL))


def _priority(pattern: str) -> tuple[int, bool, int, int, str]:
    """A later first wildcard wins, then no final "*", then fewer "+", and then the longer path."""
    start = pattern.removesuffix("*")
    plus = re.search(r"(?<![^/])\+(?![^/])", start)
    first_wildcard = plus.start() if plus else len(start)
    return first_wildcard, start == pattern, -start.split("/").count("+"), len(start), start
