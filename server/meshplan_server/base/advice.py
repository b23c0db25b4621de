"""The phrases of advice that can cost a group its data, and what a group has at stake.

A check that cannot see a whole group or job words its fix with these phrases.
`findings/remedies/costs.py` looks for them in the fix, and adds what following them would cost.
"""

from typing import NamedTuple

# The groups start afresh, in another job.
PURGE = "purge the job and submit it anew"
ANOTHER_ID = "give the new one another ID"
NEW_JOB_AND_A_STOP = "plan it as a new job, and the old one as a stop"
ONE_NAMESPACE = "run both jobs in one namespace"
STOP_THE_OLD_JOB = "stop the old job with"

# A task starts afresh, in another group or under another name.
GROUP_OF_ITS_OWN = "give the task a group of its own"
OTHERS_TO_ANOTHER_GROUP = "move the others to another group"
ONE_GROUP = "put their tasks in one group"
RENAME_THE_TASK = "rename the task"

# The group may move to other nodes.
ADD_A_CONSTRAINT = "add a constraint"
LOOSEN_A_CONSTRAINT = "loosen or remove the constraint"
ONE_NODE = "constrain the group to one node"

# New allocations start beside the old ones. Where that is unsafe, these words are left out.
OR_A_CANARY = ", or set canary to 1 or more"

# This edit takes one group's canary away, even if the job's own update block has one.
NO_CANARY = "set canary = 0 and auto_promote = false in the group's own update block"


class Stakes(NamedTuple):
    """What one group can lose. Each field is in words, and is empty if it does not apply."""

    group: str
    handed_on: str  # data that an allocation passes only to the one that replaces it
    on_its_node: str  # data that does not leave its node
    against_overlap: str  # why old and new allocations should not run side by side
    before_replacing: tuple[str, ...]  # the edits without which a replacement would do harm
