"""The table of the facts that are read from a cluster, and what a plan says if one is missing."""

from dataclasses import dataclass

from meshplan.v1 import unread_pb2 as pb
from meshplan.v1.conclusion_pb2 import NotChecked
from meshplan.v1.diagnostic_pb2 import Assumption
from meshplan_server.base.text import quote

_MOST_NAMED = 3


@dataclass(frozen=True, kw_only=True)
class Row:
    """All that is declared about one fact."""

    subject: str  # the fact in a few words
    right: str  # what a token must be granted to read all of it
    code: str  # of the entry in `not_checked`, and of the assumption
    hidden_code: str = ""  # replaces `code` if the token may be blind to a part of the fact
    check: str  # what cannot be checked without the fact
    assumption: str  # what a plan takes for granted instead
    source: str = "Nomad"
    how_to_ask: str = "leave out --no-fit"  # the fix if the caller chose not to read the fact


_READ_JOB = "the read-job capability in the namespace"
_READ_NODES = 'node { policy = "read" }'
_READ_EVERY_JOB = 'namespace "*" { capabilities = ["read-job"] }'

FACTS: dict[pb.Fact.ValueType, Row] = {
    pb.FACT_JOB: Row(
        subject="the running job",
        right=_READ_JOB,
        code="job-not-read",
        check="what the change does to the running job",
        assumption="the job runs as it was given",
    ),
    pb.FACT_VERSIONS: Row(
        subject="the job's versions",
        right=_READ_JOB,
        code="versions-not-read",
        check="whether earlier edits have taken effect",
        assumption="earlier edits have taken effect",
    ),
    pb.FACT_DEPLOYMENT: Row(
        subject="the job's deployment",
        right=_READ_JOB,
        code="deployment-not-read",
        check="whether a deployment holds the job back",
        assumption="no deployment holds the job back",
    ),
    pb.FACT_SERVERS: Row(
        subject="the version of Nomad's servers",
        right=_READ_NODES,
        code="servers-not-read",
        check="which release of Nomad runs, unless --nomad-version gives it",
        assumption="the servers run the release that this plan names",
    ),
    pb.FACT_NODES: Row(
        subject="the nodes",
        right=_READ_NODES,
        code="nodes-not-read",
        check="whether the rollout fits",
        assumption="there is room",
    ),
    pb.FACT_ALLOCATIONS: Row(
        subject="the allocations of every namespace",
        right=_READ_EVERY_JOB,
        code="allocations-not-read",
        hidden_code="namespaces-hidden",
        check="whether the rollout fits",
        assumption="there is room",
    ),
    pb.FACT_SCHEDULER: Row(
        subject="the scheduler's settings",
        right='operator { policy = "read" }',
        code="scheduler-not-read",
        check="whether the job may preempt others",
        assumption="only system jobs preempt",
    ),
    pb.FACT_PRIORITIES: Row(
        subject="the priorities of the other jobs",
        right="the list-jobs capability",
        code="priorities-not-read",
        check="which jobs the rollout preempts",
        assumption="no other job is preempted",
    ),
    pb.FACT_VOLUMES: Row(
        subject="the volumes",
        right="the read-job and host-volume-read capabilities in the namespace",
        code="volumes-not-read",
        check="whether the job's volumes exist and can be claimed",
        assumption="the job's volumes can be used",
    ),
    pb.FACT_NODE_POOLS: Row(
        subject="the node pools",
        right='node_pool "*" { policy = "read" }',
        code="pools-not-read",
        check="whether the job's node pool exists",
        assumption="the job's node pool exists",
    ),
    pb.FACT_NAMESPACES: Row(
        subject="the namespaces",
        right=_READ_EVERY_JOB,
        code="namespaces-not-read",
        check="whether the job's namespace exists",
        assumption="the job's namespace exists",
    ),
    pb.FACT_OTHER_JOBS: Row(
        subject="the other running jobs",
        right='namespace "*" { capabilities = ["list-jobs", "read-job"] }',
        code="other-jobs-not-read",
        hidden_code="other-jobs-hidden",
        check="whether the change cuts a call of another running job",
        assumption="no other running job calls what is planned here",
    ),
    pb.FACT_CONFIG_ENTRIES: Row(
        subject="Consul's config entries",
        right='service_prefix "" { policy = "read" }',
        code="config-entries-not-read",
        check="whether Consul's intentions and routes allow the calls",
        assumption="no config entry that was not read bears on the plan",
        source="Consul",
        how_to_ask="set CONSUL_HTTP_ADDR, or give --consul",
    ),
    pb.FACT_SNAPSHOT: Row(
        subject="the snapshot's files",
        right="",
        code="snapshot-not-whole",
        check="whatever the missing files would show",
        assumption="the missing files do not bear on the plan",
    ),
}
# A newer caller can name a fact that this release does not know.
_UNKNOWN = Row(
    subject="a part of the cluster",
    right="the right to read it",
    code="cluster-not-read",
    check="whatever that part of the cluster would show",
    assumption="it does not bear on the plan",
    how_to_ask="have it read",
)
_BECAUSE = {
    pb.UNREAD_CAUSE_REFUSED: "the token may not read {}",
    pb.UNREAD_CAUSE_HIDDEN: "the token may not see all of {}",
    pb.UNREAD_CAUSE_NOT_SAVED: "the saved replies lack {}",
    pb.UNREAD_CAUSE_NOT_ASKED: "the command did not ask for {}",
}


def is_outage(unread: pb.Unread) -> bool:
    """Whether the source should have given the fact, so that the answer is incomplete."""
    return unread.cause not in _BECAUSE


def not_checked(unread: pb.Unread) -> NotChecked:
    """The entry of a reply's `not_checked` for a fact that is missing."""
    row = FACTS.get(unread.fact, _UNKNOWN)
    why = _cause(row, unread)
    return NotChecked(
        code=_code(row, unread),
        what=row.check,
        why=f"{why}: {unread.detail}" if unread.detail else why,
        fix=_fix(row, unread),
        required=is_outage(unread),
    )


def assumed(unread: pb.Unread) -> Assumption:
    """What a plan takes for granted in place of a fact that is missing."""
    row = FACTS.get(unread.fact, _UNKNOWN)
    message = f"{row.assumption}, which was not checked, since {_cause(row, unread)}"
    return Assumption(code=_code(row, unread), message=message)


def _code(row: Row, unread: pb.Unread) -> str:
    return (
        row.hidden_code if row.hidden_code and unread.cause == pb.UNREAD_CAUSE_HIDDEN else row.code
    )


def _cause(row: Row, unread: pb.Unread) -> str:
    subject = row.subject
    if unread.names:
        names = ", ".join(map(quote, unread.names[:_MOST_NAMED]))
        more = len(unread.names) - _MOST_NAMED
        subject += f" ({names} and {more} more)" if more > 0 else f" ({names})"
    return _BECAUSE.get(unread.cause, "{} could not be read").format(subject)


def _fix(row: Row, unread: pb.Unread) -> str:
    if unread.fact == pb.FACT_SNAPSHOT:
        return "copy the whole snapshot, or take it again"
    if is_outage(unread):
        return f"try again once {row.source} answers; saved replies must be saved again"
    if unread.cause == pb.UNREAD_CAUSE_NOT_SAVED:
        return "plan from a snapshot, which `meshplan snapshot` takes"
    if unread.cause == pb.UNREAD_CAUSE_NOT_ASKED:
        return row.how_to_ask
    return f"use a {row.source} token that has {row.right}"
