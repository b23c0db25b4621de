"""Masks the values, names and messages of a reply, with what is known of the request's jobs."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from google.protobuf.message import Message

from meshplan.options.v1.options_pb2 import (
    SENSITIVITY_HARMLESS,
    SENSITIVITY_NAME,
    SENSITIVITY_SECRET,
)
from meshplan.v1.input_pb2 import Masking
from meshplan_server.base.patterns import compile_re2
from meshplan_server.base.problems import bad_input
from meshplan_server.base.text import MASK, QUOTATION, quote
from meshplan_server.cluster.history import History
from meshplan_server.jobspec import WrittenJob
from meshplan_server.masking import quotations, replies, source_lines
from meshplan_server.masking.following import Following
from meshplan_server.masking.job_words import JobNames, JobWords
from meshplan_server.masking.known import SHORTEST_IN_A_WORD, KnownSecrets
from meshplan_server.masking.known_words import is_well_known
from meshplan_server.masking.labels import holds_names
from meshplan_server.masking.names import Names, Rank
from meshplan_server.masking.origins import Origins
from meshplan_server.masking.private_cluster import PrivateCluster, may_be_lent
from meshplan_server.masking.spans import Span, without
from meshplan_server.masking.structure import Structure, is_image
from meshplan_server.routes import is_routed
from meshplan_server.schema import Field, Kind
from meshplan_server.schema.values import Plain

# A text made only of the job's names and these words, addresses and references holds no secret.
_NOMADS_OWN = re.compile(
    r"nomad(?:\.\w+)?|https?|localhost|health|default|\d{1,5}(?:\.\d{1,3}){0,3}|\$\{[\w.-]+\}"
)
_BETWEEN_SEPARATORS = re.compile(r"[^:/= ]+")


class Masker:
    """Masks the reply to one request, or to one job of a fleet.

    Give it every job with `learn`, `meet` or `meet_words` first. Then mask values as they are
    written to the reply, and call `scrub` last for the messages, names and paths.

    If the cluster is private, it takes every value for the cluster's. What is known to come from
    the desired job goes to `of_desired` instead, which never learns of any other job. In a
    revert the desired job is the cluster's too, and `of_desired` learns of none.
    """

    def __init__(self, show_secrets: bool = False, options: Masking | None = None) -> None:
        options = Masking() if options is None else options
        self.private: PrivateCluster | None = None
        self._of_desired: Masker | None = None
        if options.cluster_is_private:
            self.private, self._of_desired = PrivateCluster(), Masker(show_secrets, _open(options))
        self.is_off = show_secrets and not self.private
        self._masks_all = options.all_env_and_templates
        self.origins = Origins(masks_all=self._masks_all)
        self._structure = Structure(Names([_compiled(one) for one in options.key_patterns]))
        # `_given` holds the secrets that the caller or HCL's variables, locals and files name as
        # such. `_found` holds those that the job's own fields name.
        self._given, self._found = KnownSecrets(), KnownSecrets()
        for value in filter(None, options.secret_values):
            self._given.add(value, anywhere=len(value) >= SHORTEST_IN_A_WORD)
        self._ids: set[str] = set()
        self._names: set[str] = set()
        self._following = Following(self._structure, self._names)
        self._jobs: list[WrittenJob] = []
        self._learnt: set[int] = set()  # the identities of those jobs
        self._jobs_searched = self._inputs_searched = 0
        # The cache of `registrations.py`. Its key is the id() of a task's variables, and each entry
        # holds those variables so that no other object can take their id.
        self.filled_in: dict[int, tuple[object, KnownSecrets, KnownSecrets]] = {}

    @property
    def of_desired(self) -> Masker:
        """The masker for what comes from the desired job alone."""
        return self._of_desired or self

    def learn(self, written: WrittenJob) -> None:
        """Takes in a job's names and secrets. Call it before anything of that job is shown."""
        if self.private:
            self._add_to(self.private, written, self.of_desired.learn)
        elif not self.is_off and id(written) not in self._learnt:
            self._learnt.add(id(written))
            self._jobs.append(written)
            self.origins.add(written)
            self._note_names(JobNames.of(written.job))

    def learn_versions(self, history: History) -> None:
        """Learns those of a job's earlier versions that have been read so far."""
        for earlier in history.earlier_jobs():
            self.learn(earlier.written)

    def meet(self, written: WrittenJob) -> None:
        """Takes in a job's words without keeping the job, which is enough for a fleet's summary."""
        if self.private:
            self._add_to(self.private, written, self.of_desired.meet)
        elif not self.is_off and is_routed(written.job):
            self.meet_words(JobWords.of(written))
            self._follow_now(written)
        elif not self.is_off:
            self.origins.add_and_let_go(written)
            self._note_names(JobNames.of(written.job))

    def meet_words(self, words: JobWords) -> None:
        """Takes in the words of a job that was read before. They are sorted only when needed."""
        if self.private:
            self.private.add_labels(words.labels)
        elif not self.is_off:
            self.origins.add_words(words)
            self._note_names(words.names)

    def meet_names(self, names: Iterable[str]) -> None:
        """Takes in names that no job need hold, so that they are shown of a private cluster.

        They are gone through only if a message quotes something that is not known by then.
        """
        if self.private:
            self.private.add_labels(names)

    def meet_callers_own(self, messages: Iterable[str]) -> None:
        """Takes in messages that rest on nothing of the cluster, whose quotations are shown."""
        if self.private:
            quoted = (one for text in messages for one in quotations.all_that_may_be_values(text))
            self.private.add_callers_own(quotations.text_of(one[0]) for one in quoted)

    def scrub(self, reply: Message) -> None:
        """Masks the messages, names and paths of a finished reply, but no ID and no command."""
        if not self.is_off:
            replies.scrub(reply, self)

    def plain(self, value: Plain, keys: Sequence[str | int] = (), sensitivity: int = 0) -> Plain:
        """Masks a free-form value. `keys` are those of the nested maps that it lies under."""
        if self.is_off:
            return value
        if sensitivity == SENSITIVITY_NAME:
            return _each_text(value, self.name)
        if sensitivity == SENSITIVITY_HARMLESS:
            return _each_text(value, self.setting)
        if sensitivity == SENSITIVITY_SECRET or self._masks_all or self.private:
            return self._withheld(value)
        return self._plain(value, keys)

    def of_field(
        self, field: Field, value: Plain, keys: Sequence[str | int] = (), *, is_desired: bool
    ) -> Plain:
        """Masks the value of a field that is no block, or what lies under `keys` in it."""
        if not self.private:
            return self.plain(value, keys, field.sensitivity)
        if not is_desired or self.private.holds_the_desired_job:
            sensitivity = SENSITIVITY_NAME if holds_names(field) else field.sensitivity
            return self.plain(value, keys, sensitivity)
        if may_be_lent(field) and field.sensitivity != SENSITIVITY_NAME:
            value = _each_text(value, lambda text: text if self.is_known(text) else MASK)
        return self.of_desired.plain(value, keys, field.sensitivity)

    def described(
        self, field: Field, value: Plain, whole_field: bool, *, is_desired: bool
    ) -> Plain:
        """Masks a field's value, or one of its items, in the form that `schema.values` gives."""
        described = partial(self.described, is_desired=is_desired)
        if self.is_off or field.kind in (Kind.INT, Kind.BOOL, Kind.DURATION):
            return value
        if not field.is_block:
            return self.of_field(field, value, is_desired=is_desired)
        if whole_field and field.is_list:
            return [described(field, item, False) for item in value]
        if whole_field and field.is_map:
            return {k: described(field, v, False) for k, v in value.items()}
        block = field.block
        return {key: described(block.by_title[key], item, True) for key, item in value.items()}

    def name(self, text: str) -> str:
        """Masks a name, which is shown unless a secret has found its way into it."""
        if self.is_off or text in self._ids:
            return text
        shown = without(text, spans) if (spans := self._spans_in_a_name(text)) else text
        return self.of_desired.name(shown) if self.private else shown

    def is_a_name(self, text: str) -> bool:
        """Whether the job itself, a group, a task, a service or a port is called so."""
        return text in self._names

    def is_known(self, text: str) -> bool:
        """Whether a text of unknown origin tells nothing new of a private cluster, but a name."""
        assert self.private
        if is_well_known(text):
            return True
        is_a_name = text in self._names or self.private.is_a_label(text)
        return (is_a_name and self.name(text) == text) or self.private.is_the_callers(text)

    def says_secret(self, key: str, value: str) -> bool:
        """Whether its key or its shape marks a part of a value as secret."""
        return bool(self._structure.text(value, self._structure.rank_under([key])))

    def setting(self, text: str) -> str:
        """Masks the value of a field that is declared harmless."""
        if self.private:
            return text if is_well_known(text) else MASK
        if self.is_off or text in self._ids:
            return text
        return without(text, [*self._spans_in_a_name(text), *self.origins.spans(text)])

    def sentence(self, message: str, *, is_path: bool = False) -> str:
        """Masks one of our messages, in which whatever comes from the job is in quotes."""
        if self.is_off or not message:
            return message
        if self.private:
            return self._private_sentence(message, is_path)
        pieces = QUOTATION.split(message)
        pieces[1::2] = [self._in_quotes(piece, is_path) for piece in pieces[1::2]]
        pieces[::2] = [self._prose(piece, is_path) for piece in pieces[::2]]
        return "".join(pieces)

    def quoted(self, text: str, *, is_label: bool = False) -> str:
        """Masks a text that a message quotes, or that a path has as a label."""
        if self.private:
            return self.of_desired.quoted(text, is_label=is_label) if self.is_known(text) else MASK
        if self.is_off or text in self._names:
            return self.name(text)
        if self._masks_all and self.origins.spans(text):
            return MASK
        is_one_word = is_label and text.replace("_", "").isalpha()
        return self.setting(text) if is_one_word else self._text(text)

    def without_withheld_words(self, text: str) -> str:
        """Masks even the shortest withheld word, in a text that is otherwise masked already."""
        masker = self.of_desired
        return text if masker.is_off else without(text, masker.origins.spans_of_short_words(text))

    def may_quote(self, line: str, context: Sequence[str]) -> bool:
        """Whether a line of source may be shown. `context` is the lines that lead to it."""
        if self.is_off or self._masks_all or self.private:
            return self.is_off
        for secret in source_lines.secrets(line, self._structure):
            self._following.note(secret, False, self._found)
        names = self._structure.names
        return self._text(line) == line and source_lines.is_harmless(line, context, names)

    def may_repeat(self, variable: str, value: str) -> bool:
        """Whether a printed command may give a variable its value."""
        self._found_secrets()
        is_shown = self._plain(value, [variable]) == value
        return is_shown and (value not in self._following.met or value in ("", "true", "false"))

    def _add_to(
        self, private: PrivateCluster, written: WrittenJob, hand_on: Callable[[WrittenJob], None]
    ) -> None:
        private.add(written)
        self._note_names(JobNames.of(written.job))
        if written.is_desired:
            hand_on(written)

    def _follow_now(self, written: WrittenJob) -> None:
        """Finds the secrets of a job that is not kept, since its tags may be quoted across jobs."""
        following = Following(Structure(self._structure.names), self._names)
        if written.inputs:
            following.of_inputs(written.inputs, self._found)
        following.of_job(written.job, self._found)

    def _private_sentence(self, message: str, is_path: bool) -> str:
        unknown = [
            (one.start() + 1, one.end() - 1)
            for one in (quotations.all_that_may_be_values(message) if '"' in message else ())
            if not self.is_known(quotations.text_of(one[0]))
        ]
        return self.of_desired.sentence(without(message, unknown), is_path=is_path)

    def _note_names(self, names: JobNames) -> None:
        self._ids |= names.ids
        self._names |= names.every

    def _plain(self, value: Plain, keys: Sequence[str | int], more: Iterable[Span] = ()) -> Plain:
        structure = self._structure
        if isinstance(value, dict):
            members = structure.members(value)
            return {self.name(key): self._plain(value[key], (*keys, name)) for key, name in members}
        if isinstance(value, list):
            is_harmless = all(isinstance(one, str) and self._is_made_of_names(one) for one in value)
            parts = {} if is_harmless else structure.arguments(value)
            return [
                self._plain(item, keys, [part.span for part in parts.get(index, ())])
                for index, item in enumerate(value)
            ]
        if value is None or isinstance(value, bool):
            return value
        if keys and is_image(str(keys[-1]), value) and not structure.rank_under(keys):
            return self.setting(value)
        shown = self._text(str(value), structure.rank_under(keys), more)
        return shown if isinstance(value, str) else value if shown == str(value) else MASK

    def _text(self, text: str, rank: Rank = Rank.NONE, more: Iterable[Span] = ()) -> str:
        """Masks what the reader does not have, the text's secret parts, and the spans in `more`."""
        spans = [*more, *self.origins.spans(text), *self._given_secrets().spans(text)]
        if rank or not self._is_made_of_names(text):
            spans += self._found_secrets().spans(text)
            spans += [part.span for part in self._structure.text(text, rank)]
        return without(text, spans) if spans else text

    def _spans_in_a_name(self, text: str) -> list[Span]:
        spans = self._given_secrets().spans(text, words_too=text not in self._names)
        if "=" in text or "@" in text:
            spans += [part.span for part in self._structure.text(text)]
        return spans

    def _is_made_of_names(self, text: str) -> bool:
        pieces = _BETWEEN_SEPARATORS.findall(text)
        return all(piece in self._names or _NOMADS_OWN.fullmatch(piece) for piece in pieces)

    def _withheld(self, value: Plain) -> Plain:
        if isinstance(value, dict):
            return {self.name(key): self._withheld(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._withheld(item) for item in value]
        return value if value in (None, "") or isinstance(value, bool) else MASK

    def _in_quotes(self, piece: str, is_label: bool) -> str:
        text = quotations.text_of(piece)
        shown = self.quoted(text, is_label=is_label)
        return piece if shown == text else quote(shown)

    def _prose(self, text: str, is_path: bool) -> str:
        spans = [] if is_path else self.origins.spans_in_prose(text)
        for known in (self._given_secrets(), self._found):
            spans += known.spans(text, words_too=False)
        return without(text, spans) if spans else text

    def _given_secrets(self) -> KnownSecrets:
        while self._inputs_searched < len(self._jobs):
            self._inputs_searched += 1
            if inputs := self._jobs[self._inputs_searched - 1].inputs:
                self._following.of_inputs(inputs, self._given)
        return self._given

    def _found_secrets(self) -> KnownSecrets:
        while self._jobs_searched < len(self._jobs):
            self._jobs_searched += 1
            self._following.of_job(self._jobs[self._jobs_searched - 1].job, self._found)
        return self._found


def _each_text(value: Plain, change: Callable[[str], str]) -> Plain:
    if isinstance(value, list):
        return [_each_text(item, change) for item in value]
    if isinstance(value, dict):
        return {key: _each_text(item, change) for key, item in value.items()}
    return change(value) if isinstance(value, str) else value


def _open(options: Masking) -> Masking:
    """The same options, for a cluster that is not private."""
    copied = Masking()
    copied.CopyFrom(options)
    copied.cluster_is_private = False
    return copied


def _compiled(source: str) -> Callable[[str], object]:
    try:
        search: Callable[[str], object] = compile_re2(source).search
    except ValueError:
        message = f"the secret pattern {source!r} is not a regular expression in RE2's syntax"
        raise bad_input("masking", "invalid-pattern", message) from None
    return search
