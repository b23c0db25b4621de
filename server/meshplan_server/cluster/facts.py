"""The table of the facts that are read from a cluster, and what a plan says if one is missing."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from meshplan.v1 import unread_pb2 as pb
from meshplan.v1.conclusion_pb2 import NotChecked
from meshplan.v1.diagnostic_pb2 import Assumption
from meshplan_server.base.text import first_few, quote
from meshplan_server.cluster import requests as get
from meshplan_server.cluster.requests import Request


@dataclass(frozen=True, kw_only=True)
class Row:
    """All that is declared about one fact."""

    subject: str  # the fact in a few words
    requests: tuple[Request[Any], ...] = ()
    # The field of Cluster that takes the reply to the row's one request. The reader needs no code
    # for such a fact. If the path has "{}", it is read for each planned job, with the job's ID.
    field: str = ""
    is_only_for_fit: bool = False  # such a fact is not read with --no-fit
    code: str  # of the entry in `not_checked`, and of the assumption
    # These replace `code` for some causes, unless the missing items are known by name.
    code_by_cause: Mapping[pb.UnreadCause.ValueType, str] | None = None
    check: str  # what cannot be checked without the fact
    audit_check: str = ""  # the same for an audit, if that differs
    assumption: str = "it does not bear on the plan"  # what a plan takes for granted instead
    source: str = "Nomad"
    how_to_ask: str = "leave out --no-fit"  # the fix if the caller chose not to read the fact
    how_to_be_granted: str = ""  # the fix for a refusal, if the requests' rights do not say it well

    @property
    def right(self) -> str:
        """What a token must be granted to read all of the fact."""
        rights = dict.fromkeys(request.right for request in self.requests if request.right)
        return " and ".join(rights) or "the right to read it"


_NAME_CONSUL = "set CONSUL_HTTP_ADDR, or give --consul, when the cluster is read"
_SWITCHES = "whether scheduling is paused, jobs are rejected or memory_max is ignored"
FACTS: dict[pb.Fact.ValueType, Row] = {
    pb.FACT_JOB: Row(
        subject="the running job",
        requests=(get.JOB, get.JOB_ALLOCATIONS),
        code="job-not-read",
        check="what the change does to the running job",
        assumption="the job runs as it was given",
    ),
    pb.FACT_VERSIONS: Row(
        subject="the job's versions",
        requests=(get.VERSIONS, get.JOB_OF_ALLOCATION),
        code="versions-not-read",
        check="whether earlier edits have taken effect",
        assumption="earlier edits have taken effect",
    ),
    pb.FACT_DEPLOYMENT: Row(
        subject="the job's deployment",
        requests=(get.DEPLOYMENT,),
        field="deployment_json",
        code="deployment-not-read",
        check="whether a deployment holds the job back",
        assumption="no deployment holds the job back",
    ),
    pb.FACT_SERVERS: Row(
        subject="the version of Nomad's servers",
        requests=(get.MEMBERS, get.REGIONS),
        code="servers-not-read",
        check="which release of Nomad runs",
        assumption="the servers run the release that this plan names",
    ),
    pb.FACT_SERVER_SETTINGS: Row(
        subject="the settings of Nomad's servers",
        requests=(get.AGENT,),
        code="server-settings-not-read",
        check=(
            "which priority and which identities the servers give to a job that sets none, and"
            " whether they allow its count and its use of Vault"
        ),
        assumption=(
            "the servers have the default priorities and limits, and the stored job's identities"
        ),
    ),
    pb.FACT_SERVER_LIMITS: Row(
        subject="the limits of Nomad's servers",
        requests=(get.AGENT,),
        code="server-limits-not-read",
        check="whether the servers allow the job's count and its use of Vault",
        assumption="the servers have the default job_max_count, and use Vault",
    ),
    pb.FACT_NODES: Row(
        subject="the nodes",
        requests=(get.NODES, get.NODE),
        code="nodes-not-read",
        check="whether the rollout fits",
        audit_check="whether each service is on its allocation's node",
        assumption="there is room",
    ),
    pb.FACT_ALLOCATIONS: Row(
        subject="the allocations of every namespace",
        requests=(get.LOAD, get.TOKEN, get.POLICIES, get.POLICY),
        code="allocations-not-read",
        code_by_cause={pb.UNREAD_CAUSE_HIDDEN: "namespaces-hidden"},
        check="whether the rollout fits",
        audit_check="whether the services of every allocation have drifted",
        assumption="there is room",
    ),
    pb.FACT_SCHEDULER: Row(
        subject="the scheduler's settings",
        requests=(get.SCHEDULER,),
        field="scheduler_json",
        is_only_for_fit=True,
        code="scheduler-not-read",
        check=f"{_SWITCHES}, and whether the job may preempt others",
        assumption="the scheduler runs, and only system jobs preempt",
    ),
    pb.FACT_SCHEDULER_SWITCHES: Row(
        subject="the scheduler's settings other than preemption",
        requests=(get.SCHEDULER,),
        code="scheduler-switches-not-read",
        check=_SWITCHES,
        assumption="the scheduler runs",
    ),
    pb.FACT_PRIORITIES: Row(
        subject="the priorities of the other jobs",
        requests=(get.JOBS,),
        code="priorities-not-read",
        check="which jobs the rollout preempts",
        assumption="no other job is preempted",
    ),
    pb.FACT_WAITING_JOBS: Row(
        subject="the jobs that wait for room",
        requests=(get.JOBS, get.JOB),
        code="waiting-jobs-not-read",
        check="whether a job that waits takes the room that the rollout frees",
        assumption="no other job waits for room",
    ),
    pb.FACT_VOLUMES: Row(
        subject="the volumes",
        requests=(get.CSI_VOLUME, get.HOST_VOLUME, get.CSI_VOLUMES, get.HOST_VOLUMES),
        code="volumes-not-read",
        check="whether the job's volumes exist and can be claimed",
        assumption="the job's volumes can be used",
    ),
    pb.FACT_NODE_POOLS: Row(
        subject="the node pools",
        requests=(get.NODE_POOLS, get.NODE_POOL),
        code="pools-not-read",
        check="whether the job's node pool exists",
        assumption="the job's node pool exists",
    ),
    pb.FACT_NAMESPACES: Row(
        subject="the namespaces",
        requests=(get.NAMESPACE, get.NAMESPACES),
        code="namespaces-not-read",
        check="whether the job's namespace exists, and allows its drivers and network modes",
        assumption="the job's namespace takes the job",
    ),
    pb.FACT_OTHER_JOBS: Row(
        subject="the other running jobs",
        requests=(get.JOBS, get.JOB, get.TOKEN, get.POLICIES, get.POLICY),
        code="other-jobs-not-read",
        code_by_cause=dict.fromkeys(
            (pb.UNREAD_CAUSE_HIDDEN, pb.UNREAD_CAUSE_REFUSED), "other-jobs-hidden"
        ),
        check="whether the change cuts a call or a route of another running job",
        assumption="no other running job calls what is planned here",
    ),
    pb.FACT_CONFIG_ENTRIES: Row(
        subject="Consul's config entries",
        requests=(get.CONFIG_ENTRIES,),
        code="config-entries-not-read",
        check="whether Consul's intentions and routes allow the calls",
        audit_check="whether the config entries of gateways have drifted",
        assumption="no config entry that was not read bears on the plan",
        how_to_be_granted=(
            f'use a Consul token that has {get.READ_SERVICES}, and mesh = "read" for the routes of'
            " API gateways"
        ),
        source="Consul",
        how_to_ask=_NAME_CONSUL,
    ),
    pb.FACT_INTENTION_CHECKS: Row(
        subject="Consul's decisions on calls",
        requests=(get.INTENTION_CHECK,),
        code="intentions-not-checked",
        check="whether Consul's default policy allows the calls that no intention names",
        assumption="Consul allows the calls that no intention denies",
        source="Consul",
        how_to_ask=_NAME_CONSUL,
    ),
    pb.FACT_AUDITED_JOBS: Row(
        subject="the jobs",
        requests=(get.JOBS, get.JOB, get.JOB_OF_ALLOCATION),
        code="jobs-not-read",
        check="whether the services of every job have drifted",
    ),
    pb.FACT_NOMAD_SERVICES: Row(
        subject="Nomad's own services",
        requests=(get.NOMAD_SERVICES,),
        code="nomad-services-not-read",
        check="whether Nomad's own catalog holds what the jobs call for",
    ),
    pb.FACT_CONSUL_SERVICES: Row(
        subject="Consul's services",
        requests=(get.CONSUL_NODES,),
        code="consul-not-read",
        check="whether Consul holds what the jobs call for",
        source="Consul",
        how_to_ask="set CONSUL_HTTP_ADDR, or give --no-consul to audit Nomad alone",
    ),
    pb.FACT_CONSUL_CHECKS: Row(
        subject="Consul's checks",
        requests=(get.CONSUL_NODES,),
        code="checks-not-read",
        check="whether Consul holds the checks that the jobs call for",
        source="Consul",
    ),
    pb.FACT_VARIABLES: Row(
        subject="the paths of Nomad's variables",
        requests=(get.VARIABLES,),
        code="variables-not-read",
        check="whether the variables that tasks read exist",
        assumption="the variables that tasks read exist",
    ),
    pb.FACT_JOB_POLICIES: Row(
        subject="the policies that are attached to jobs",
        requests=(get.POLICIES, get.POLICY),
        code="job-policies-not-read",
        check="whether tasks may read variables that are not their own",
        assumption="tasks may read their variables",
        how_to_be_granted="use a management token, since no other sees the policies of jobs",
    ),
    pb.FACT_CONSUL_KEYS: Row(
        subject="the names of Consul's keys",
        requests=(get.CONSUL_KEYS, get.CONSUL_DATACENTERS, get.CONSUL_TOKEN, get.CONSUL_POLICY),
        code="keys-not-read",
        check="whether the keys that tasks read exist",
        assumption="the keys that tasks read exist",
        source="Consul",
        how_to_ask=_NAME_CONSUL,
    ),
    pb.FACT_VAULT_MOUNTS: Row(
        subject="Vault's secrets engines",
        requests=(get.VAULT_VISIBLE_MOUNTS, get.VAULT_MOUNTS, get.VAULT_NAMESPACES),
        code="vault-mounts-not-read",
        check="whether the engines that tasks read exist",
        assumption="the engines that tasks read exist",
        source="Vault",
    ),
    pb.FACT_VAULT_SECRETS: Row(
        subject="the names in Vault",
        requests=(get.VAULT_SUBKEYS, get.VAULT_METADATA, get.VAULT_V2_FOLDER, get.VAULT_V1_FOLDER),
        code="vault-not-read",
        check="whether the secrets that tasks read exist",
        assumption="the secrets that tasks read exist",
        source="Vault",
        how_to_ask="set VAULT_ADDR when the cluster is read",
        how_to_be_granted=(
            "use a Vault token that has read on MOUNT/subkeys/* and read and list on"
            " MOUNT/metadata/* for KV v2, or list on MOUNT/* for KV v1"
        ),
    ),
    pb.FACT_VAULT_ROLES: Row(
        subject="Vault's roles",
        requests=(get.VAULT_LOGIN, get.VAULT_ROLE, get.VAULT_ROLES),
        code="vault-roles-not-read",
        check="whether tasks may log in to Vault",
        assumption="tasks may log in to Vault",
        source="Vault",
        how_to_be_granted=(
            "use a Vault token that has read on auth/METHOD/config, and read and list on"
            " auth/METHOD/role/*"
        ),
    ),
    pb.FACT_VAULT_POLICIES: Row(
        subject="Vault's policies and entities",
        requests=(get.VAULT_POLICY, get.VAULT_ALIASES, get.VAULT_ENTITY, get.VAULT_GROUP),
        code="vault-policies-not-read",
        check="whether tasks may read their secrets",
        assumption="tasks may read their secrets",
        source="Vault",
    ),
    pb.FACT_SNAPSHOT: Row(
        subject="the snapshot's files",
        code="snapshot-not-whole",
        check="whatever the missing files would show",
        assumption="the missing files do not bear on the plan",
    ),
}
# A newer caller can name a fact that this release does not know.
_UNKNOWN = Row(
    subject="a part of the cluster",
    code="cluster-not-read",
    check="whatever that part of the cluster would show",
    how_to_ask="have it read",
)
# A snapshot has only as much of these as its token may list, up to a limit.
_WALKED = (pb.FACT_CONSUL_KEYS, pb.FACT_VAULT_SECRETS, pb.FACT_VAULT_ROLES)
_BECAUSE = {
    pb.UNREAD_CAUSE_REFUSED: "the token may not read {}",
    pb.UNREAD_CAUSE_HIDDEN: "the token may not see all of {}",
    pb.UNREAD_CAUSE_NOT_SAVED: "the saved replies lack {}",
    pb.UNREAD_CAUSE_NOT_ASKED: "the command did not ask for {}",
    pb.UNREAD_CAUSE_NO_SOURCE: "no address was given for {}, and none was found",
    pb.UNREAD_CAUSE_WITHHELD: "the server does not show {} to this Nomad token",
}


def is_outage(unread: pb.Unread) -> bool:
    """Whether the source should have given the fact, so that the answer is incomplete."""
    return unread.cause not in _BECAUSE


def not_checked(unread: pb.Unread, *, in_audit: bool = False) -> NotChecked:
    """The entry of a reply's `not_checked` for a fact that is missing."""
    row = FACTS.get(unread.fact, _UNKNOWN)
    why = _cause(row, unread)
    return NotChecked(
        code=_code(row, unread),
        what=row.audit_check if in_audit and row.audit_check else row.check,
        why=f"{why}: {unread.detail}" if unread.detail else why,
        fix=_fix(row, unread, in_audit),
        required=is_outage(unread),
    )


def assumed(unread: pb.Unread) -> Assumption:
    """What a plan takes for granted in place of a fact that is missing."""
    row = FACTS.get(unread.fact, _UNKNOWN)
    message = f"{row.assumption}, which was not checked, since {_cause(row, unread)}"
    return Assumption(code=_code(row, unread), message=message)


def _code(row: Row, unread: pb.Unread) -> str:
    if row.code_by_cause and not unread.names:
        return row.code_by_cause.get(unread.cause, row.code)
    return row.code


def _cause(row: Row, unread: pb.Unread) -> str:
    subject = row.subject
    if unread.names:
        subject += f" ({first_few(list(map(quote, unread.names)), 3)})"
    return _BECAUSE.get(unread.cause, "{} could not be read").format(subject)


def _fix(row: Row, unread: pb.Unread, in_audit: bool) -> str:
    if unread.fact == pb.FACT_SNAPSHOT:
        return "copy the whole snapshot, or take it again"
    if is_outage(unread):
        return f"try again once {row.source} answers; saved replies must be saved again"
    if unread.cause == pb.UNREAD_CAUSE_NOT_SAVED and in_audit:
        return f"save them with `meshplan audit --save-replies` where {row.source} can be read"
    if unread.cause == pb.UNREAD_CAUSE_NOT_SAVED and unread.fact in _WALKED:
        return "plan against the cluster itself, or take a snapshot with a token that may list more"
    if unread.cause == pb.UNREAD_CAUSE_NOT_SAVED:
        return "plan from a new snapshot, which `meshplan snapshot` takes"
    if unread.cause in (pb.UNREAD_CAUSE_NOT_ASKED, pb.UNREAD_CAUSE_NO_SOURCE):
        return row.how_to_ask
    if unread.cause == pb.UNREAD_CAUSE_WITHHELD:
        return "send a Nomad token that has read-job in every namespace"
    return row.how_to_be_granted or f"use a {row.source} token that has {row.right}"
