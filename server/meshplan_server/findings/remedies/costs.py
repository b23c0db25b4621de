"""Adds to a fix what following it would cost the groups that it touches."""

from collections.abc import Callable, Iterable, Iterator

from meshplan_server.admission import AdmittedJob
from meshplan_server.base import advice
from meshplan_server.base.advice import Stakes
from meshplan_server.base.problems import Problem
from meshplan_server.base.remembered import remembered
from meshplan_server.base.text import quote
from meshplan_server.findings import hazards
from meshplan_server.findings.remedies import edits
from meshplan_server.plan.group_version import GroupVersion, groups_of
from meshplan_server.schema.paths import Path

_MOST_GROUPS_NAMED = 3


def _data_stays_behind(stakes: Stakes) -> str:
    if stakes.handed_on:
        return f"the data in {stakes.handed_on} does not follow, so copy it out first"
    return _data_stays_on_its_node(stakes)


def _data_stays_on_its_node(stakes: Stakes) -> str:
    if not stakes.on_its_node:
        return ""
    return f"the data in {stakes.on_its_node} does not follow to another node"


def _local_folder_is_lost(stakes: Stakes) -> str:
    if not stakes.handed_on:
        return ""
    return "a renamed task loses its local/, so first move what is needed to alloc/data"


def _two_jobs_collide(stakes: Stakes) -> str:
    if stakes.handed_on or not stakes.against_overlap:
        return ""
    return (
        "stop the old job before the new one starts, as in group"
        f" {quote(stakes.group)} {stakes.against_overlap}"
    )


def _replacement_does_harm(stakes: Stakes) -> str:
    if not stakes.before_replacing:
        return ""
    more = ", and ".join(stakes.before_replacing)
    return f"with an edit that replaces group {quote(stakes.group)}, also {more}"


_IN_ANOTHER_JOB = (_data_stays_behind, _two_jobs_collide)
_COSTS: dict[str, tuple[Callable[[Stakes], str], ...]] = {
    advice.PURGE: (_data_stays_behind,),
    advice.ANOTHER_ID: _IN_ANOTHER_JOB,
    advice.NEW_JOB_AND_A_STOP: _IN_ANOTHER_JOB,
    advice.ONE_NAMESPACE: _IN_ANOTHER_JOB,
    advice.STOP_THE_OLD_JOB: _IN_ANOTHER_JOB,
    advice.GROUP_OF_ITS_OWN: (_data_stays_behind,),
    advice.OTHERS_TO_ANOTHER_GROUP: (_data_stays_behind,),
    advice.ONE_GROUP: (_data_stays_behind,),
    advice.RENAME_THE_TASK: (_local_folder_is_lost,),
    advice.ADD_A_CONSTRAINT: (_data_stays_on_its_node,),
    advice.LOOSEN_A_CONSTRAINT: (_data_stays_on_its_node,),
    advice.ONE_NODE: (_data_stays_on_its_node,),
}


def weighed(fix: str, touched: Iterable[Stakes]) -> str:
    """The fix, with what each phrase of `base/advice.py` in it would cost these groups.

    `touched` is read only if the fix has such a phrase.
    """
    costs = [cost for phrase, of_it in _COSTS.items() if phrase in fix for cost in of_it]
    if not costs and advice.OR_A_CANARY not in fix:
        return fix
    groups = list(touched)
    if any(one.against_overlap for one in groups):
        fix = fix.replace(advice.OR_A_CANARY, "")
    return _with_costs(fix, costs, groups)


def with_a_replacement(fix: str, touched: Iterable[Stakes]) -> str:
    """The fix, with what must go with it if it replaces groups that would keep running."""
    return _with_costs(fix, [_replacement_does_harm], list(touched))


def weighed_problem(problem: Problem[Path], job: AdmittedJob) -> Problem[Path]:
    """A server's refusal, with the costs added to its fix."""
    return problem._replace(fix=weighed(problem.fix, stakes_at(job, problem.at)))


def stakes_at(job: AdmittedJob, path: Path) -> Iterator[Stakes]:
    """The stakes of the group that holds a field, or of every group for a field of the job."""
    every = _stakes_of_job(job)
    for index in path.group[1:] or every:
        if index in every:
            yield every[index]


@remembered
def _stakes_of_job(job: AdmittedJob) -> dict[object, Stakes]:
    """The stakes of each group, by its position. A group with nothing at stake is left out."""
    found = {side.at[-1]: _stakes(side) for side in groups_of(job).values()}
    return {index: one for index, one in found.items() if any(one[1:])}


def _stakes(side: GroupVersion) -> Stakes:
    def in_words(data: list[str]) -> str:
        return f"{' and '.join(data)} of group {quote(side.group.name)}" if data else ""

    return Stakes(
        side.group.name,
        in_words(hazards.data_handed_on(side)),
        in_words(hazards.data_on_its_node(side)),
        hazards.against_overlap(side),
        tuple(edits.before_replacing_any(side)),
    )


def _with_costs(fix: str, costs: list[Callable[[Stakes], str]], groups: list[Stakes]) -> str:
    clauses = [fix]
    for cost in dict.fromkeys(costs):
        said = list(dict.fromkeys(filter(None, map(cost, groups))))
        clauses += said[:_MOST_GROUPS_NAMED]
        if len(said) > _MOST_GROUPS_NAMED:
            clauses.append(f"the same holds for {len(said) - _MOST_GROUPS_NAMED} more groups")
    return "; ".join(clauses)
