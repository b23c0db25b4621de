"""Why an allocation meets its fate. A reply gives the name as a code, and the value as a note."""

import enum

# These words mark a node's refusal of an update in place that ends by itself.
STILL_STOPPING = "is still stopping"
# These end one for which a sysbatch allocation is stopped. It then counts as having run.
NOT_RUN_AGAIN = "; Nomad stops it, and does not run it there again"
# This refusal says that a system job's node takes no successor either.
PAST_THE_LIMIT = "distinct_property leaves its node out"
# This one falls on any of a system group's allocations that share a value of the property.
COUNTED_TWICE = "distinct_property counts twice those that the same pass updates in place"


class Reason(enum.Enum):
    # By the job
    UP_TO_DATE = "it runs the job as submitted"
    NEW_VERSION = "no difference from its version forces a replacement"
    TASKS_CHANGED = "a difference from its version forces it"
    NOT_WANTED = "the job no longer has a place for it"
    SURPLUS = "the group has more allocations than its count"
    VERSION_NOT_GIVEN = "the version that it runs was not given"
    UNRECOGNIZED_FIELD = "a field differs that meshplan does not know"

    # By the deployment
    UNPROMOTED_CANARY = "it is a canary of a deployment that ends unpromoted"
    CANARY_PROMOTED = "a promoted canary has taken its place"
    DEPLOYMENT_PAUSED = "the deployment is paused"
    DEPLOYMENT_FAILED = "the deployment has failed"
    NO_NEW_DEPLOYMENT = "the last deployment ended badly, and Nomad starts no other to go on with"
    MAY_BE_WOKEN = "there is no new deployment, but a node that lacks room may set off more batches"
    PASS_IS_FULL = "a pass places no more than the count, so its successor comes later"
    ROLLOUT_STALLS = "the rollout never gets to it"

    # By how it has ended
    RESCHEDULE_DUE = "it has failed, and is due to be rescheduled"
    RESCHEDULE_NOT_DUE = "it has failed, and holds its place until it is due to be rescheduled"
    NO_ATTEMPTS_LEFT = "it has failed, and holds its place with no reschedule attempt left"
    FAILED_IN_DEPLOYMENT = "it has failed, and its deployment has not let it be rescheduled"
    RUNS_AGAIN = "it has ended, and this submission runs it again"
    ENDED = "it has ended"

    # By its node
    NODE_EXCLUDED = "its node is outside the job's datacenters or node pool"
    NODE_INFEASIBLE = "its node does not meet the group's constraints, drivers or volumes"
    NODE_REFUSES = "its node cannot take the new version"
    CLASS_DECIDES = (
        "the first node that Nomad tries answers for its computed class, and they differ"
    )
    NODE_INELIGIBLE = "its node is not eligible for scheduling"
    NODE_DRAINING = "its node is draining"
    NODE_DISCONNECTED = "its node is out of touch"
    NODE_DOWN = "its node is down, and Nomad refuses to update it there"
    NODE_LOST = "its node is down, or has been out of touch for too long"
    NODE_RECONNECTED = "a node is back in touch, and only one of two allocations stays"
    MARKED_TO_MIGRATE = "a drain or an operator has marked it to migrate"

    @property
    def code(self) -> str:
        return self.name.lower().replace("_", "-")


# The reasons for which an allocation is not updated in place, though the job would allow it.
BY_ITS_NODE = (Reason.NODE_INFEASIBLE, Reason.NODE_REFUSES)
