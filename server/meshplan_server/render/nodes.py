"""A plan for nodes as text, and the summaries that Markdown shares with it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from meshplan.v1.fit_pb2 import (
    FIT_VERDICT_BLOCKS,
    FIT_VERDICT_DEPENDS,
    FIT_VERDICT_FITS,
    FIT_VERDICT_UNSPECIFIED,
    Eviction,
    RuledOut,
)
from meshplan.v1.nodes_pb2 import (
    DisplacedGroup,
    LeavingNode,
    NodeLoss,
    PlanNodesResponse,
    ServiceOutage,
)
from meshplan.v1.plan_pb2 import Finding, JobSummary
from meshplan_server.base.text import first_few, plural, quote
from meshplan_server.nomad.job_types import runs_on_every_node
from meshplan_server.render import assumptions, conclusion, text, words
from meshplan_server.render.lines import Line, Part, Tone
from meshplan_server.render.outages import caller_names
from meshplan_server.render.runbook import runbook_lines

_Item = TypeVar("_Item")
Said = tuple[str, Tone]

_VERDICTS = {
    FIT_VERDICT_BLOCKS: ("ENDS SHORT", Tone.ERROR),
    FIT_VERDICT_DEPENDS: ("MAY END SHORT", Tone.WARNING),
    FIT_VERDICT_FITS: ("fits", Tone.ADDED),
}
_NOT_KNOWN = ("NOT KNOWN", Tone.WARNING)
# Without `verbose`, the text has at most so many rows, and so many of each kind of paragraph.
_MOST_ROWS, _MOST_PARAGRAPHS = 25, 10
_MOST_NAMES, _WIDEST_NAME, _LONGEST_NODE_NAME = 3, 48, 60
HOW_TO_LOOK_CLOSER = "`meshplan plan --lose NODE` says why, and what would make room"


class Row(NamedTuple):
    """One group's line in the table."""

    name: str
    counts: list[str]  # how many run before, at the lowest point, and after
    outcome: list[Said]


def nodes_lines(reply: PlanNodesResponse, verbose: bool) -> Iterator[Line]:
    findings = findings_of(reply)
    facts = [*headline_facts(reply), *text.alarm_counts(findings)]
    facts.append(f"Nomad {words.release(reply.target)}")
    start = [(title(reply), Tone.STRONG), *(part for fact in facts for part in (" · ", fact))]
    yield from conclusion.headline_lines(start, reply, findings)
    yield from ([(age, Tone.WARNING)] for age in assumptions.snapshot_ages(reply.assumptions))
    if len(reply.nodes) > 1:
        yield [(node_names(reply, verbose), Tone.QUIET)]
    yield from _table_lines(reply, verbose)
    yield from _loss_lines(reply.losses, verbose)
    yield from _note_lines(reply.groups, verbose)
    yield from _finding_lines([one for one in findings if text.is_alarm(one)], "finding", verbose)
    yield from conclusion.not_checked_lines(reply)
    yield from _finding_lines([one for one in findings if not text.is_alarm(one)], "note", verbose)
    yield from text.footnotes(suppressed(reply), "", assumed(reply, verbose))
    yield from runbook_lines(reply.runbook, afterwards="")


def title(reply: PlanNodesResponse) -> str:
    """What is planned, such as "drain 2 nodes"."""
    if not reply.nodes:
        return f"lose any one of {plural(reply.nodes_tried, 'node')}"
    return ", and ".join(
        f"{verb} node {quote(words.shortened(_label(nodes[0]), _LONGEST_NODE_NAME))}"
        if len(nodes) == 1
        else f"{verb} {len(nodes)} nodes"
        for verb, nodes in _by_fate(reply)
    )


def node_names(reply: PlanNodesResponse, verbose: bool) -> str:
    most = len(reply.nodes) if verbose else _MOST_ROWS
    return "; ".join(
        f"to {verb}: {first_few([quote(_label(node)) for node in nodes], most)}"
        for verb, nodes in _by_fate(reply)
    )


def headline_facts(reply: PlanNodesResponse) -> list[Said]:
    """How it ends, in a few words."""
    if not reply.nodes:
        verdicts = Counter(loss.verdict for loss in reply.losses)
        return _counted(
            (verdicts[FIT_VERDICT_BLOCKS], "{} cannot be spared", Tone.ERROR),
            (verdicts[FIT_VERDICT_DEPENDS], "{} may leave a group short", Tone.WARNING),
        ) or [_good_news("no service ends short", reply)]
    if not reply.groups:
        return [_good_news("nothing runs there", reply)]
    verdicts, of_all = Counter(group.verdict for group in reply.groups), len(reply.groups)
    groups = "its {} group" if of_all == 1 else f"{{}} of {of_all} groups"
    facts = _counted(
        (verdicts[FIT_VERDICT_BLOCKS], f"{groups} will end short", Tone.ERROR),
        (verdicts[FIT_VERDICT_DEPENDS], f"{groups} may end short", Tone.WARNING),
        (verdicts[FIT_VERDICT_UNSPECIFIED], f"not known for {groups}", Tone.WARNING),
    )
    if not facts:
        all_fit = "its 1 group fits" if of_all == 1 else f"all {of_all} groups fit"
        facts = [_good_news(all_fit, reply)]
    if outages := sum(bool(group.outages) for group in reply.groups):
        facts.append((plural(outages, "outage"), Tone.WARNING))
    if reply.waits_for_deadline:
        facts.append(("waits for its deadline", Tone.WARNING))
    return facts


def groups_to_list(reply: PlanNodesResponse, verbose: bool) -> tuple[list[DisplacedGroup], str]:
    """The groups that get a row, the worst first, and a sentence about those that get none."""
    groups = worst_first(reply.groups)
    if verbose or len(groups) <= _MOST_ROWS:
        return groups, ""
    notable = [group for group in groups if not _simply_fits(group)]
    others = len(groups) - len(notable)
    return notable, f"{plural(others, 'group')} that simply fit" if others else ""


def worst_first(groups: Iterable[DisplacedGroup]) -> list[DisplacedGroup]:
    def rank(group: DisplacedGroup) -> tuple[bool, ...]:
        return (
            group.verdict != FIT_VERDICT_BLOCKS,
            group.verdict == FIT_VERDICT_FITS,
            not group.outages,
            _simply_fits(group),
        )

    return sorted(groups, key=rank)


def row(group: DisplacedGroup) -> Row:
    counts = list(map(str, (group.running_before, group.fewest_running, group.running_after)))
    if (verdict := _verdict(group)) is _NOT_KNOWN:
        counts[1:] = "?", "?"
    lasts = any(outage.lasts for outage in group.outages)
    has_gap = group.running_before and group.running_after and not group.fewest_running
    marks = (
        (lasts, "DOWN" if _is_settled(group) else "MAY GO DOWN", Tone.ERROR),
        (not lasts and (group.outages or has_gap), "with a gap", Tone.WARNING),
        (group.waits_because, "holds the drain", Tone.WARNING),
        (group.data_left_behind, "leaves data behind", Tone.WARNING),
        (group.evictions, "evicts others", Tone.WARNING),
    )
    return Row(name_of(group), counts, [verdict, *((mark, tone) for on, mark, tone in marks if on)])


def notes(group: DisplacedGroup) -> list[tuple[str, list[str]]]:
    """What there is to say of a group beyond its row, each kind under its label."""
    ways = [f"or {way}" if index else way for index, way in enumerate(group.ways_to_fit)]
    said = {
        "Note" if group.verdict == FIT_VERDICT_FITS else "Why": list(group.reasons),
        "Ruled out": list(map(_ruled_out, group.ruled_out)),
        "To make room": ways,
        "Outage": [_outage(outage, group) for outage in group.outages],
        "Holds the drain": [group.waits_because] if group.waits_because else [],
        "Data": [data.message for data in group.data_left_behind],
        "Evicts": list(_evictions(group.evictions)),
    }
    return [(label, lines) for label, lines in said.items() if lines]


def loss_name(loss: NodeLoss) -> str:
    """With the start of its ID, since nodes can share a name."""
    return f"{loss.node.name} ({loss.node.id[:8]})" if loss.node.name else loss.node.id[:8]


def loss_verdict(loss: NodeLoss) -> Said:
    return _VERDICTS.get(loss.verdict, _NOT_KNOWN)


def short_groups(loss: NodeLoss) -> list[str]:
    """Each group, with how many of it run before the loss and after it."""
    rows = map(row, worst_first(loss.groups))
    return [f"{name} {before} → {after}" for name, (before, _, after), _ in rows]


def lasting_outages(loss: NodeLoss) -> list[str]:
    return [_outage(one, group) for group in loss.groups for one in group.outages if one.lasts]


def name_of(group: DisplacedGroup) -> str:
    return _group_name(group.job, group.name)


def findings_of(reply: PlanNodesResponse) -> list[Finding]:
    return [found.finding for found in reply.findings]


def suppressed(reply: PlanNodesResponse) -> list[tuple[str, str, str]]:
    """The code, the message and the reason of all that was suppressed."""
    found = [
        (one.finding.code, one.finding.message, one.suppression_reason) for one in reply.suppressed
    ]
    return found + conclusion.suppressed_entries(reply)


def assumed(reply: PlanNodesResponse, verbose: bool) -> list[str]:
    shown = conclusion.Coverage(reply).not_repeated(reply.assumptions)
    return assumptions.sentences(shown, verbose)


def _table_lines(reply: PlanNodesResponse, verbose: bool) -> Iterator[Line]:
    listed, others = groups_to_list(reply, verbose)
    shown, more = _at_most(listed, _MOST_ROWS, "group", verbose)
    rows = list(map(row, shown))
    width = _width(["group", *(one.name for one in rows)])
    if rows:
        yield []
        yield [(f"  {'group':<{width}}  before  lowest  after", Tone.QUIET)]
    for name, (before, lowest, after), outcome in rows:
        marks: list[Part] = [part for said in outcome for part in (", ", said)]
        yield [f"  {name:<{width}}  {before:>6}  {lowest:>6}  {after:>5}   ", *marks[1:]]
    if rows and (more or others):
        yield _left_out(", and ".join(filter(None, (more, others))), "  ")


def _loss_lines(losses: Sequence[NodeLoss], verbose: bool) -> Iterator[Line]:
    shown, more = _at_most(losses, _MOST_ROWS, "node", verbose)
    width = _width(map(loss_name, shown))
    if shown:
        yield []
    for loss in shown:
        (verdict, tone), short = loss_verdict(loss), short_groups(loss)
        groups = first_few(short, len(short) if verbose else _MOST_NAMES)
        yield [f"  {loss_name(loss):<{width}}   ", (f"{verdict:<13}", tone), f"   {groups}"]
        outages, more_outages = _at_most(lasting_outages(loss), _MOST_NAMES, "service", verbose)
        for outage in outages:
            yield [("      DOWN", Tone.ERROR), f"  {outage}"]
        if more_outages:
            yield _left_out(more_outages, "      ")
    if more:
        yield _left_out(more, "  ")
    if shown:
        yield [(f"  {HOW_TO_LOOK_CLOSER}", Tone.QUIET)]


def _note_lines(groups: Iterable[DisplacedGroup], verbose: bool) -> Iterator[Line]:
    noted = [(group, said) for group in worst_first(groups) if (said := notes(group))]
    shown, more = _at_most(noted, _MOST_PARAGRAPHS, "group", verbose)
    for group, said in shown:
        yield from ([], [(name_of(group), Tone.STRONG)])
        width = _width(label for label, _ in said)
        for label, lines in said:
            for index, line in enumerate(lines):
                yield [(f"  {'' if index else label:<{width}}", Tone.INFO), f"  {line}"]
    if more:
        yield from ([], _left_out(f"the details of {more}"))


def _finding_lines(findings: Sequence[Finding], noun: str, verbose: bool) -> Iterator[Line]:
    shown, more = _at_most(findings, _MOST_PARAGRAPHS, noun, verbose)
    yield from text.findings_lines(shown)
    if more:
        codes = Counter(finding.code for finding in findings[len(shown) :])
        kinds = ", ".join(f"{code} ×{count}" for code, count in codes.items())
        yield from ([], _left_out(f"{more} ({kinds})"))


def _at_most(
    items: Sequence[_Item], most: int, noun: str, verbose: bool
) -> tuple[Sequence[_Item], str]:
    """The items to show, and a count of the rest, which is empty if there is none."""
    if verbose or len(items) <= most:
        return items, ""
    return items[:most], plural(len(items) - most, f"more {noun}")


def _left_out(what: str, indent: str = "") -> Line:
    return [(f"{indent}and {what}; --verbose shows them", Tone.QUIET)]


def _width(names: Iterable[str]) -> int:
    return min(max(map(len, names), default=0), _WIDEST_NAME)


def _good_news(news: str, reply: PlanNodesResponse) -> Said:
    """There is none if the plan lacks something that it should have had."""
    if any(entry.required for entry in reply.not_checked):
        return "how it ends is not known", Tone.WARNING
    return conclusion.qualified(news, bool(reply.not_checked)), Tone.ADDED


def _counted(*counts: tuple[int, str, Tone]) -> list[Said]:
    return [(phrase.format(count), tone) for count, phrase, tone in counts if count]


def _by_fate(reply: PlanNodesResponse) -> Iterator[tuple[str, list[LeavingNode]]]:
    for verb, is_lost in (("drain", False), ("lose", True)):
        if nodes := [node for node in reply.nodes if node.lost == is_lost]:
            yield verb, nodes


def _label(node: LeavingNode) -> str:
    return node.name or node.id[:8]


def _group_name(job: JobSummary, group: str) -> str:
    return f"{words.job(job)} › {group}"


def _simply_fits(group: DisplacedGroup) -> bool:
    is_fine = all(tone is Tone.ADDED for _, tone in row(group).outcome)
    return is_fine and not group.reasons


def _is_settled(group: DisplacedGroup) -> bool:
    """Whether its counts are certain, and not only those of the worst end that was found."""
    return group.verdict in (FIT_VERDICT_FITS, FIT_VERDICT_BLOCKS)


def _verdict(group: DisplacedGroup) -> Said:
    if group.verdict != FIT_VERDICT_FITS or not runs_on_every_node(group.job):
        return _VERDICTS.get(group.verdict, _NOT_KNOWN)
    if group.running_after >= group.running_before:
        return "stays", Tone.ADDED
    if group.running_after:
        return "stays on the other nodes", Tone.ADDED
    return "runs on no other node", Tone.WARNING


def _outage(outage: ServiceOutage, group: DisplacedGroup) -> str:
    how_long = "is down until a successor is healthy"
    if outage.lasts:
        how_long = "stays down" if _is_settled(group) else "may stay down"
    said = f"service {quote(outage.service)} {how_long}"
    callers = dict.fromkeys(_group_name(one.job, one.group) for one in outage.callers)
    return f"{said}, and is called by {caller_names(callers)}" if callers else said


def _ruled_out(kind: RuledOut) -> str:
    return f"{plural(kind.nodes, 'node')}: {kind.message}"


def _evictions(evictions: Iterable[Eviction]) -> Iterator[str]:
    counts = Counter((not one.certain, one.namespace, one.job, one.group) for one in evictions)
    for (is_open, namespace, job, group), count in sorted(counts.items()):
        whose = _group_name(JobSummary(namespace=namespace, id=job), group)
        yield f"{'perhaps ' if is_open else ''}{plural(count, 'allocation')} of {whose}"
