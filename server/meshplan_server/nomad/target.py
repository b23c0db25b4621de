"""The Nomad that a request is about, with everything that the request left unsaid filled in."""

from collections import Counter
from collections.abc import Iterator

from google.protobuf.duration_pb2 import Duration

from meshplan.v1 import input_pb2
from meshplan.v1.common_pb2 import Identity
from meshplan.v1.diagnostic_pb2 import SEVERITY_INFO, SEVERITY_WARNING, Assumption, Severity
from meshplan.v1.group_pb2 import Group
from meshplan.v1.job_pb2 import Job
from meshplan.v1.task_pb2 import Task
from meshplan_server.base.problems import bad_input
from meshplan_server.nomad import versions
from meshplan_server.nomad.versions import Trait, Version

# How the assumption about a release ends if meshplan has its rules, but has not run it.
RULES_FROM_ITS_SOURCE = "its rules are taken from its source"
_DEFAULT_VAULT_IDENTITY = Identity(aud=["vault.io"])
_DEFAULT_VAULT_IDENTITY.ttl.seconds = 3600


class Target:
    def __init__(
        self, given: input_pb2.Target, stored: Job | None = None, source: Job | None = None
    ) -> None:
        """`stored` is a job that came from this Nomad, and so shows how it is configured.

        `source` is a version of it as written, which tells its own identities from the server's.
        """
        self.enterprise = given.enterprise or versions.names_enterprise(given.nomad_version)
        self.version = _version(given.nomad_version, self.enterprise)
        self.version_given = bool(given.nomad_version)
        self.rules = versions.rules_of(self.version)
        self.region = given.region or (stored.region if stored else "") or "global"
        self.namespace = given.namespace or (stored.namespace if stored else "") or "default"
        self.default_priority = given.default_priority or 50
        self.max_priority = given.max_priority or 100
        self.max_count = given.max_count or 50_000
        self.vault_disabled = given.vault_disabled
        self.previous = self._before_the_upgrade(given, stored)
        self.identities = input_pb2.DefaultIdentities()
        self.identities_given = given.HasField("identities")
        # Which of the three a stored job left no doubt about.
        self.identities_seen: set[str] = set()
        if self.identities_given:
            self.identities.CopyFrom(given.identities)
        elif self.has(Trait.NAMED_IDENTITIES):
            self.identities.vault.CopyFrom(_DEFAULT_VAULT_IDENTITY)
            if stored and (self.previous or self).has(Trait.NAMED_IDENTITIES):
                self._learn_identities(stored, source)

    def has(self, trait: Trait) -> bool:
        return trait in self.rules.traits

    def lacks_field(self, full_name: str) -> bool:
        return full_name in self.rules.missing_fields

    @property
    def severity_of_a_release_difference(self) -> Severity.ValueType:
        """How to report a setting that only some releases ignore. An unnamed one may read it."""
        return SEVERITY_WARNING if self.version_given else SEVERITY_INFO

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
        out.max_count, out.vault_disabled = self.max_count, self.vault_disabled
        out.upgrade_from = str(self.previous.version) if self.previous else ""
        out.identities.CopyFrom(self.identities)

    def assumptions(self) -> Iterator[Assumption]:
        if self.version in versions.MEASURED:
            return
        if self.version < versions.OLDEST_WITH_OWN_RULES:
            basis = f"the rules of {versions.OLDEST_WITH_OWN_RULES}, the nearest known, are used"
        elif self.version > versions.NEWEST:
            basis = f"the rules of {versions.NEWEST}, the newest known, are used"
        else:
            basis = RULES_FROM_ITS_SOURCE
        message = f"Nomad {self.version} has not been measured: {basis}"
        yield Assumption(code="version-not-measured", message=message)

    def _before_the_upgrade(self, given: input_pb2.Target, stored: Job | None) -> "Target | None":
        running = _version(given.upgrade_from, self.enterprise) if given.upgrade_from else None
        if not running or running == self.version:
            return None
        if running > self.version:
            cause = f"upgrade_from is newer than Nomad {self.version}, which the plan is for"
            raise bad_input("target", "unsupported-version", cause, "leave it out")
        earlier = input_pb2.Target()
        earlier.CopyFrom(given)
        earlier.nomad_version, earlier.upgrade_from = given.upgrade_from, ""
        earlier.enterprise = self.enterprise
        return Target(earlier, stored)

    def _learn_identities(self, stored: Job, source: Job | None) -> None:
        candidates: dict[str, list[Identity | None]] = {}
        for kind, identity in self._identity_slots(stored):
            candidates.setdefault(kind, []).append(identity)
        for kind, found in candidates.items():
            if not all(found):  # one empty slot proves that the server has no default
                self.identities.ClearField(kind)  # type: ignore[arg-type]
                self.identities_seen.add(kind)
                continue
            shapes = Counter(_shape(identity) for identity in found if identity)
            shapes -= Counter(map(_shape, _written_identities(source, kind) if source else ()))
            if shapes:  # the commonest of those that the job does not write itself
                getattr(self.identities, kind).ParseFromString(shapes.most_common(1)[0][0])
                self.identities_seen.add(kind)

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
                if name := (self.previous or self).consul_identity(group, task):
                    yield "consul_task", named.get(name)


def _written_identities(job: Job, kind: str) -> list[Identity]:
    tasks = [task for group in job.groups for task in group.tasks]
    services = [service for group in job.groups for service in group.services]
    services += [service for task in tasks for service in task.services]
    if kind == "consul_service":
        return [s.identity for s in services if s.HasField("identity") and s.provider != "nomad"]
    named = [identity for task in tasks for identity in task.identities]
    named += [one for service in services for one in service.connect.sidecar_task.identities]
    return [one for one in named if one.name.startswith("vault_" if kind == "vault" else "consul_")]


def _shape(identity: Identity) -> bytes:
    """The same whether written or stored: without its names, and without explicit zeros."""
    bare = Identity()
    bare.CopyFrom(identity)
    bare.change_signal = identity.change_signal.upper()
    for field, value in bare.ListFields():
        if field.name in ("name", "service_name") or not value or value == Duration():
            bare.ClearField(field.name)  # type: ignore[arg-type]
    return bare.SerializeToString(deterministic=True)


def _version(text: str, enterprise: bool) -> Version:
    try:
        version = Version.parse(text, enterprise=enterprise) if text else versions.DEFAULT
    except ValueError:
        cause = "the Nomad version is not a version number"
    else:
        if version >= versions.OLDEST:
            return version
        cause = f"Nomad {version} is too old to plan for"
    fix = f"give a version from {versions.OLDEST} on, such as {versions.DEFAULT}"
    raise bad_input("target", "unsupported-version", cause, fix)
