"""The Nomad that a request is about, with everything that the request left unsaid filled in."""

from collections.abc import Iterator

from meshplan.v1 import input_pb2
from meshplan.v1.common_pb2 import Identity
from meshplan.v1.diagnostic_pb2 import Assumption
from meshplan.v1.group_pb2 import Group
from meshplan.v1.job_pb2 import Job
from meshplan.v1.task_pb2 import Task
from meshplan_server import versions
from meshplan_server.problems import bad_input
from meshplan_server.versions import Trait, Version

_DEFAULT_VAULT_IDENTITY = Identity(aud=["vault.io"])
_DEFAULT_VAULT_IDENTITY.ttl.seconds = 3600


class Target:
    def __init__(self, given: input_pb2.Target, stored: Job | None = None) -> None:
        """`stored` is a job that came from this Nomad, and so shows how it is configured."""
        self.version = _version(given.nomad_version)
        self.rules = versions.rules_of(self.version)
        self.enterprise = given.enterprise or given.nomad_version.endswith("+ent")
        self.region = given.region or (stored.region if stored else "") or "global"
        self.namespace = given.namespace or (stored.namespace if stored else "") or "default"
        self.default_priority = given.default_priority or 50
        self.max_priority = given.max_priority or 100
        self.identities = input_pb2.DefaultIdentities()
        self.identities_given = given.HasField("identities")
        # Which of the three a stored job left no doubt about.
        self.identities_seen: set[str] = set()
        if self.identities_given:
            self.identities.CopyFrom(given.identities)
        elif self.has(Trait.NAMED_IDENTITIES):
            self.identities.vault.CopyFrom(_DEFAULT_VAULT_IDENTITY)
            if stored:
                self._learn_identities(stored)

    def has(self, trait: Trait) -> bool:
        return trait in self.rules.traits

    def lacks_field(self, full_name: str) -> bool:
        return full_name in self.rules.missing_fields

    def consul_identity(self, group: Group, task: Task) -> str:
        """The name under which the task would get the default Consul identity, if it would."""
        if self.has(Trait.CONSUL_IDENTITY_FOLLOWS_TEMPLATES):
            return f"consul_{task.consul.cluster or 'default'}" if task.templates else ""
        cluster = task.consul.cluster or group.consul.cluster
        return f"consul_{cluster}" if cluster else ""

    def export(self, out: input_pb2.Target) -> None:
        out.nomad_version, out.enterprise = str(self.version), self.enterprise
        out.region, out.namespace = self.region, self.namespace
        out.default_priority, out.max_priority = self.default_priority, self.max_priority
        out.identities.CopyFrom(self.identities)

    def assumptions(self) -> Iterator[Assumption]:
        if self.version in versions.MEASURED:
            return
        if self.version < versions.OLDEST_WITH_OWN_RULES:
            basis = f"the rules of {versions.OLDEST_WITH_OWN_RULES}, the nearest known, are used"
        elif self.version > versions.NEWEST:
            basis = f"the rules of {versions.NEWEST}, the newest known, are used"
        else:
            basis = "its rules are taken from its source"
        message = f"Nomad {self.version} has not been measured: {basis}"
        yield Assumption(code="version-not-measured", message=message)

    def _learn_identities(self, stored: Job) -> None:
        candidates: dict[str, list[Identity | None]] = {}
        for kind, identity in self._identity_slots(stored):
            candidates.setdefault(kind, []).append(identity)
        for kind, found in candidates.items():
            self.identities_seen.add(kind)
            self.identities.ClearField(kind)  # type: ignore[arg-type]
            # One empty slot proves that the server has no default. Otherwise a written identity
            # cannot be told from an injected one, so the commonest stands for the default.
            if all(found):
                shapes = [_without_names(identity) for identity in found if identity]
                getattr(self.identities, kind).ParseFromString(
                    max(dict.fromkeys(shapes), key=shapes.count)
                )

    def _identity_slots(self, job: Job) -> Iterator[tuple[str, Identity | None]]:
        """Each place where the server would have put a default identity, and what is there."""
        for group in job.groups:
            for service in (*group.services, *(s for t in group.tasks for s in t.services)):
                if service.provider == "consul":
                    present = service.HasField("identity")
                    yield "consul_service", service.identity if present else None
            for task in group.tasks:
                named = {identity.name: identity for identity in task.identities}
                if task.HasField("vault"):
                    yield "vault", named.get(f"vault_{task.vault.cluster}")
                if name := self.consul_identity(group, task):
                    yield "consul_task", named.get(name)


def _without_names(identity: Identity) -> bytes:
    bare = Identity()
    bare.CopyFrom(identity)
    bare.ClearField("name")
    bare.ClearField("service_name")
    return bare.SerializeToString(deterministic=True)


def _version(text: str) -> Version:
    try:
        version = Version.parse(text) if text else versions.DEFAULT
    except ValueError:
        cause = "the Nomad version is not a version number"
    else:
        if version >= versions.OLDEST:
            return version
        cause = f"Nomad {version} is too old to plan for"
    fix = f"give a version from {versions.OLDEST} on, such as {versions.DEFAULT}"
    raise bad_input("target", "unsupported-version", cause, fix)
