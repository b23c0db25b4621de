"""What Nomad's policies allow on a variable."""

from collections.abc import Collection, Iterable

from meshplan_server.base import wildcards
from meshplan_server.cluster.lookup_records import PolicyRules


class VariableRights:
    def __init__(self, policies: Iterable[PolicyRules]) -> None:
        # By namespace and path, joined as one pattern, which is how Nomad weighs them.
        self._granted: dict[str, set[str]] = {}
        for rule in (rule for policy in policies for rule in policy.namespaces or ()):
            for path in (rule.variables and rule.variables.paths) or ():
                granted = self._granted.setdefault(f"{rule.name}\0{path.path_spec}", set())
                granted.update(path.capabilities or ())

    def allow(
        self, capability: str, namespace: str, path: str, own: Collection[str] = ()
    ) -> bool | None:
        """`own` are the paths that need no policy. None if Nomad's releases may differ on it.

        A rule for the very path decides. After it come the own paths, and then the closest pattern.
        """
        name = f"{namespace}\0{path}"
        if name in self._granted and "*" not in name:
            return _allows(self._granted[name], capability)
        if path in own:
            return True
        matching = [one for one in self._granted if "*" in one and wildcards.matches(one, name)]
        most = max(map(_closeness, matching), default=0)
        closest = (one for one in matching if _closeness(one) == most)
        verdicts = {_allows(self._granted[one], capability) for one in closest} or {False}
        return verdicts.pop() if len(verdicts) == 1 else None

    def list_all_under(self, namespace: str, prefix: str) -> bool:
        """Whether every path that starts so is shown in a list."""
        hides_some = any(not _allows(granted, "list") for granted in self._granted.values())
        return not hides_some and bool(self.allow("list", namespace, f"{prefix}*"))


def _closeness(pattern: str) -> int:
    return len(pattern.replace("*", ""))


def _allows(granted: set[str], capability: str) -> bool | None:
    """Whoever may read may also list."""
    is_granted = not granted.isdisjoint((capability, "read"))
    return None if is_granted and "deny" in granted else is_granted
