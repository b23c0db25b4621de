"""What becomes of a task's lookups, given the answers of its cluster."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from meshplan.v1 import lookup_pb2 as pb
from meshplan.v1 import unread_pb2
from meshplan.v1.conclusion_pb2 import NotChecked
from meshplan.v1.diagnostic_pb2 import SEVERITY_ERROR, SEVERITY_WARNING
from meshplan.v1.task_pb2 import Secret, Task
from meshplan_server.base.spelling import nearest
from meshplan_server.base.text import first_few, quote
from meshplan_server.cluster import ClusterState, facts
from meshplan_server.gotemplate.following import FieldUse, Names
from meshplan_server.gotemplate.kinds import FIELDS, Kind
from meshplan_server.plan.group_version import GroupVersion
from meshplan_server.task_start import lookup_words as words
from meshplan_server.task_start import lookup_writers
from meshplan_server.task_start.lookups import (
    FUNCTION_OF_PROVIDER,
    Harm,
    TaskLookup,
    Trouble,
    is_for_kv_v2,
    lookups_of,
    names_in,
)
from meshplan_server.task_start.templates import TaskTemplate

_ABSENT = (pb.EXISTENCE_MISSING, pb.EXISTENCE_DELETED, pb.EXISTENCE_NO_MOUNT)
_ONLY_OF_EXISTENCE = (unread_pb2.FACT_VARIABLES, unread_pb2.FACT_CONSUL_KEYS)
_METHODS_OF_A_NUMBER = ("String", "Int64", "Float64")
_FIELDS_OF_V2 = ("Data", "data")
# A blank, a "=" or a "#" gives a line that Nomad may still read, so these are left alone.
_USABLE_NAME = r"(?s)[A-Za-z0-9_./]*|.*[\s=#].*"
_MOST_FIELDS = 5
_NOT_KNOWN = "lookup-not-known"
_CHECK_IT = "check it yourself, or roll the change out with a canary"


Outcome = Trouble | NotChecked


def outcomes_of(
    side: GroupVersion, running: GroupVersion | None, cluster: ClusterState
) -> Iterator[Outcome]:
    """What is wrong with a group's lookups, and what is not known of those that `running` lacks."""
    answers = cluster.lookups or {}
    every = lookups_of(side, answers)
    proven = _Proven(lookups_of(running, answers) if every and running else ())
    tested = {made.key for made in every if made.call.function in ("keyExists", "nomadVarExists")}
    for made in every:
        answer = answers.get(made.key)
        # The test is what keeps the task from waiting, if the item is not there.
        waits = made.waits and (made.call.certain or made.key not in tested)
        yield from _Judge(made, answer, side, proven, waits, cluster.is_private).outcomes()
    known_before = set(_out_of_sight(running) if running else ())
    for what, why in (one for one in _out_of_sight(side) if one not in known_before):
        yield NotChecked(code=_NOT_KNOWN, what=what, why=why, fix=_CHECK_IT, group=side.group.name)


def _out_of_sight(side: GroupVersion) -> Iterator[tuple[str, str]]:
    """What may look something up that the job does not show, and why that cannot be seen."""
    for task in side.group.tasks:
        owner = f"of task {quote(task.name)}"
        for template in task.templates:
            if template.source:
                what = f"what the template from {quote(template.source)} {owner} looks up"
                yield what, "its text is not in the job"
        for block in task.secrets:
            if block.provider not in FUNCTION_OF_PROVIDER:
                yield f"the secret {quote(block.path)} {owner}", "a plugin on the client fetches it"


class _Proven:
    """The lookups that the running allocations make. They started, so these were answered."""

    def __init__(self, running: Sequence[TaskLookup]) -> None:
        self._made = {
            (self._identity(made), certain, field)
            for made in running
            for certain in (made.call.certain, False)
            for field in ((), *(use.path for use in made.fields))
        }

    def has(self, made: TaskLookup, field: tuple[str, ...] = ()) -> bool:
        return (self._identity(made), made.call.certain, field) in self._made

    @staticmethod
    def _identity(made: TaskLookup) -> tuple[bytes, str]:
        """A path that is not known is the same only for as long as its template is."""
        template = made.owner if isinstance(made.owner, TaskTemplate) else None
        return made.key, template.block.data if template and not made.lookup.path else ""


class _Judge:
    def __init__(
        self,
        made: TaskLookup,
        answer: pb.LookupAnswer | None,
        side: GroupVersion,
        proven: _Proven,
        waits: bool,
        is_private: bool,
    ) -> None:
        self._made, self._lookup, self._side, self._proven = made, made.lookup, side, proven
        self._is_answered, self._answer = answer is not None, answer or pb.LookupAnswer()
        self._waits, self._is_private = waits, is_private

    def outcomes(self) -> Iterator[Outcome]:
        made, answer = self._made, self._answer
        if made.why_not_asked or not self._is_answered:
            if self._waits or not self._rests_on_existence_alone():
                yield from self._doubt(made.why_not_asked or "the request has no answer for it")
        elif self._lookup.kind == pb.LOOKUP_KIND_LOGIN and (cause := words.of_login(answer)):
            yield self._trouble(Harm.NO_LOGIN, cause)
        elif answer.existence == pb.EXISTENCE_NO_DATACENTER:
            yield from self._failure(words.of_no_datacenter(answer))
        elif self._waits and answer.existence in _ABSENT:
            yield from self._absence()
        elif answer.permission == pb.PERMISSION_DENIED:
            yield from self._denial()
        elif answer.existence == pb.EXISTENCE_DESTROYED:
            yield from self._destruction()
        else:
            yield from self._what_was_not_read()
            yield from self._of_fields()

    def _rests_on_existence_alone(self) -> bool:
        """A task's own Consul token is not looked at, so only a missing datacenter can fail."""
        return self._lookup.store == pb.STORE_CONSUL_KEYS and not self._lookup.datacenter

    def _absence(self) -> Iterator[Outcome]:
        cause = words.of_absence(self._answer)
        if writer := lookup_writers.task_that_names(self._made, self._side):
            why = f"it is not there, but task {quote(writer.name)} names it and may write it first"
            yield from self._doubt(why)
        else:
            yield from self._failure(cause, lookup_writers.earlier_task(self._made, self._side))

    def _destruction(self) -> Iterator[Outcome]:
        """The task gets nothing in place of the fields, and fails if it asks that for one."""
        is_template = isinstance(self._made.owner, TaskTemplate)
        fails = any(
            use.certain and (is_template or use.must_exist)
            for use in self._made.fields
            if use.path[:2] == _FIELDS_OF_V2 and len(use.path) - use.steps < 2 < len(use.path)
        )
        harm = Harm.NO_START if fails else Harm.WRONG_TEXT
        cause = words.of_destruction(self._lookup, fails)
        yield from self._if_reached(harm, cause, self._made.call.certain)

    def _denial(self) -> Iterator[Outcome]:
        cause = words.of_denial(self._answer, self._made.call.function)
        if self._lookup.without_token and self._proven.has(self._made):
            return  # it runs, so a Vault proxy adds a token
        if self._made.call.function == "nomadVarList":
            yield from self._if_reached(Harm.WRONG_TEXT, cause, self._made.call.certain)
        else:
            yield from self._failure(cause)

    def _failure(self, cause: words.Cause, may_write: Task | None = None) -> Iterator[Outcome]:
        if may_write:
            unless = f"unless task {quote(may_write.name)}, which runs first, writes it"
            cause = cause._replace(details=[*cause.details, unless])
        yield from self._if_reached(Harm.NO_START, cause, self._made.call.certain, bool(may_write))

    def _if_reached(
        self,
        harm: Harm,
        cause: words.Cause,
        is_reached: bool,
        may_pass: bool = False,
        use: FieldUse | None = None,
    ) -> Iterator[Outcome]:
        if is_reached:
            yield self._trouble(harm, cause, may_pass, use)
        else:
            why = f"in a branch that a value chooses, the template {cause.what}"
            yield from self._doubt(why, cause.fix, use.path if use else ())

    def _trouble(
        self, harm: Harm, cause: words.Cause, may_pass: bool = False, use: FieldUse | None = None
    ) -> Trouble:
        group = self._side.group
        starts_none = group.HasField("count") and not group.count
        is_mild = harm is Harm.WRONG_TEXT or may_pass or starts_none
        fault = self._made.fault(
            cause.what,
            cause.fix,
            *cause.details,
            severity=SEVERITY_WARNING if is_mild else SEVERITY_ERROR,
            offset=use.offset if use else None,
        )
        return Trouble(harm, fault)

    def _what_was_not_read(self) -> Iterator[NotChecked]:
        answer = self._answer
        needs_the_item = self._waits or bool(self._lookup.datacenter)
        for unread in answer.unread:
            is_needed = needs_the_item or unread.fact not in _ONLY_OF_EXISTENCE
            # An outage is listed for the whole plan, whatever the change.
            if is_needed and not (facts.is_outage(unread) or self._proven.has(self._made)):
                entry = facts.not_checked(unread)
                entry.what, entry.group = words.subject(self._lookup), self._lookup.group
                yield entry
        if answer.doubt and (self._waits or not self._rests_on_existence_alone()):
            yield from self._doubt(answer.doubt)
        if answer.engine == pb.VAULT_ENGINE_OTHER and self._lookup.kind != pb.LOOKUP_KIND_LIST:
            yield from self._doubt("a request to its engine could make a secret, so none is sent")

    def _of_fields(self) -> Iterator[Outcome]:
        """Of the fields that a template or a `${secret...}` takes from an item."""
        if self._answer.engine == pb.VAULT_ENGINE_KV_V2:
            names = names_in(self._answer)
            yield from self._of_names_in_a_block()
            for use in self._made.fields:
                yield from self._of_field(use, names)
        elif self._answer.engine == pb.VAULT_ENGINE_KV_V1:
            taken = [use for use in self._made.fields if use.path[0] == "Data" and use.path[1:]]
            yield from self._unseen(taken, 1)
        elif self._lookup.store == pb.STORE_NOMAD_VARIABLES:
            taken = [use for use in self._made.fields if use.path[0] not in FIELDS[Kind.VARIABLE]]
            yield from self._unseen(taken, 0)

    def _of_field(self, use: FieldUse, top: Names) -> Iterator[Outcome]:
        names: Names | None = top
        depth = 0
        while names is not None and depth < len(use.path) and use.path[depth] in names:
            names, depth = names[use.path[depth]], depth + 1
        if use.path == ("Data",) and use.is_looped_over:
            cause = words.of_loop_over_data(self._lookup)
            yield from self._if_reached(Harm.WRONG_TEXT, cause, use.certain, use=use)
        # Another rule reports a wrong first name, and an earlier use one that it takes.
        if not max(len(use.path) - use.steps, 1) <= depth < len(use.path):
            return
        if names is None:
            if depth > len(_FIELDS_OF_V2) and use.path[depth] not in _METHODS_OF_A_NUMBER:
                cause = words.of_plain_value(self._lookup, use.path[depth], use.path[depth - 1])
                yield from self._if_reached(Harm.NO_START, cause, use.certain, True, use)
            return
        fails = depth < len(use.path) - 1 or use.must_exist or self._is_strict(use)
        if fails or not use.handles_empty:
            meant = "" if self._is_private else nearest(use.path[depth], sorted(names))
            is_block = not isinstance(self._made.owner, TaskTemplate)
            cause = words.of_missing_field(self._lookup, use, depth, meant, fails, is_block)
            harm = Harm.NO_START if fails else Harm.WRONG_TEXT
            yield from self._if_reached(harm, cause, use.certain, use=use)

    def _of_names_in_a_block(self) -> Iterator[Outcome]:
        """A `secret` block makes a variable of every field, whether or not the job uses it."""
        block = self._made.owner
        if isinstance(block, Secret) and is_for_kv_v2(block):
            names = sorted(self._answer.fields.names)
            if odd := next((name for name in names if not re.fullmatch(_USABLE_NAME, name)), ""):
                shown = "" if self._is_private else odd
                yield from self._failure(words.of_unusable_name(self._lookup, shown))

    def _is_strict(self, use: FieldUse) -> bool:
        owner = self._made.owner
        is_set = isinstance(owner, TaskTemplate) and owner.block.error_on_missing_key
        return is_set and not use.is_indexed

    def _unseen(self, uses: Sequence[FieldUse], depth: int) -> Iterator[NotChecked]:
        """The names at that depth of each path can be read only together with their values."""
        needed = (use for use in uses if not use.handles_empty or self._is_strict(use))
        new = dict.fromkeys(
            u.path[depth] for u in needed if not self._proven.has(self._made, u.path)
        )
        if new:
            why, fix = words.of_unseen_fields(self._lookup, reads_as_v2="data" in new)
            listed = first_few(list(map(quote, new)), _MOST_FIELDS)
            what = f"whether {words.subject(self._lookup)} has {listed}"
            yield NotChecked(
                code="fields-not-known", what=what, why=why, fix=fix, group=self._lookup.group
            )

    def _doubt(self, why: str, fix: str = "", field: tuple[str, ...] = ()) -> Iterator[NotChecked]:
        if not self._proven.has(self._made, field):
            yield NotChecked(
                code=_NOT_KNOWN,
                what=words.subject(self._lookup, self._made.call.function),
                why=why,
                fix=fix or _CHECK_IT,
                group=self._lookup.group,
            )
