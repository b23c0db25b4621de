"""What masking takes from one job. It does not depend on the request, so a server can keep it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from meshplan._text import decoded_text
from meshplan.options.v1.options_pb2 import SENSITIVITY_HARMLESS, SENSITIVITY_NAME
from meshplan.v1.input_pb2 import File, JobFile
from meshplan.v1.job_pb2 import Job
from meshplan_server.base.text import WORD
from meshplan_server.hcl.context import Context, Varying
from meshplan_server.jobspec import WrittenJob
from meshplan_server.masking.actions import looked_up
from meshplan_server.masking.fields import FieldValue, field_values, texts_in
from meshplan_server.masking.labels import labels_of
from meshplan_server.masking.structure import is_image
from meshplan_server.masking.vocabulary import Pieces, words_in
from meshplan_server.schema import Field, Kind
from meshplan_server.schema.values import Plain

# A reference to something that a client provides is the name of that thing.
_REFERENCE = re.compile(r"\bNOMAD_\w+|\$\{(?:attr|meta|node|secret)\.[\w.-]+\}")
_ESCAPE = re.compile(r"\\(?:[nrt]|u[0-9a-fA-F]{4})")
_NAME_IN_A_VARIABLE_FILE = re.compile(r"(?m)^([A-Za-z_][\w-]*)(?: += |=[\"\[{])")
# These fields name something outside the job. Like an image, they are shown unless all is masked.
_NAMES_OUTSIDE = ("Volume.source", "Secret.path")
_LARGEST_SHOWN_NUMBER = 65_535  # enough for a count or a port, and too small for most codes


def has_private_inputs(written: WrittenJob) -> bool:
    """Whether the job is made from anything that the reader does not have."""
    if not written.is_public or not (file := written.file):
        return not written.is_public
    variables = {*file.variables, *file.environment_variables}
    return bool(
        variables.difference(file.public_variables)
        or not all(one.public for one in (*file.variable_files, *file.files))
        or file.working_directory
        or file.home_directory
    )


class JobNames(NamedTuple):
    """What a job and its parts are called."""

    ids: frozenset[str]  # of the job, its namespace, its groups and its tasks
    every: frozenset[str]  # those, and the names of its services, ports, drivers and Vault roles

    @classmethod
    def of(cls, job: Job) -> Self:
        ids, others = [job.id, job.name, job.namespace], []
        for group in job.groups:
            ids.append(group.name)
            others += [port.label for one in group.networks for port in one.ports]
            others += [service.name for service in group.services]
            for task in group.tasks:
                ids.append(task.name)
                others.append(task.driver)
                others += filter(None, (task.vault.role, group.vault.role, job.vault.role))
                others += [service.name for service in task.services]
        return cls(frozenset(ids), frozenset(ids + others))


@dataclass(frozen=True, slots=True)
class JobWords:
    """The words of one job, sorted by whether the reader of a reply has them."""

    names: JobNames
    labels: frozenset[str]  # the texts that are shown even if the cluster is private
    has_private_inputs: bool
    harmless: frozenset[str]  # the words of names and settings, which are always allowed
    public: frozenset[str]  # the other words that the reader has, allowed unless all is masked
    pieces: Pieces  # of all its texts, with those that arose as it was read
    variables: tuple[str, ...]  # the texts in the values of its variables

    @classmethod
    def of(cls, written: WrittenJob) -> Self:
        values = field_values(written.job)
        texts, public = _TextsOfJob(written, values), _public_texts(written)
        settings, has_private = texts.settings, has_private_inputs(written)
        if written.is_public and has_private:
            public_words = words_in(public)
            settings = {one for one in settings if public_words.issuperset(WORD.findall(one))}
        every = texts.settings | texts.free | set(_intermediate_texts(written))
        public += [*texts.names_outside, *_REFERENCE.findall(" ".join(every))]
        if not has_private:
            public += every  # whatever was computed, the reader can compute too
        variables = list(written.inputs.variables.values()) if written.inputs else []
        return cls(
            names=JobNames.of(written.job),
            labels=labels_of(written.job, values),
            has_private_inputs=has_private,
            harmless=words_in([*texts.names, *settings]),
            public=words_in(public),
            pieces=Pieces.of(every),
            variables=tuple(texts_in(variables)),
        )


class _TextsOfJob:
    """The texts of one job's fields, sorted into names, settings and free text."""

    def __init__(self, written: WrittenJob, values: list[FieldValue]) -> None:
        self.names: set[str] = set(_variable_names(written))  # with keys and typed numbers
        self.names_outside: set[str] = set()
        self.settings: set[str] = set()
        self.free: set[str] = set()
        for field, value, block in values:
            if field.kind is Kind.INT or field.sensitivity == SENSITIVITY_NAME:
                self.names |= set(map(str, value)) if field.is_list else {str(value)}
            elif field.sensitivity == SENSITIVITY_HARMLESS:
                self.settings |= set(value) if field.is_list else {value}
            else:
                self._add_payload(field, value, block)

    def _add_payload(self, field: Field, value: Plain, block: Any) -> None:
        self._add_free(value)
        if field.full_name in _NAMES_OUTSIDE:
            self.names_outside.add(value)
        elif field.full_name == "Template.data":
            self.names_outside.update(looked_up(value, block.left_delimiter, block.right_delimiter))
        elif field.name == "config":
            self.names_outside.update(one for key, one in value.items() if is_image(key, one))

    def _add_free(self, value: Plain) -> None:
        if isinstance(value, dict):
            self.names.update(value)
            self._add_free(list(value.values()))
        elif isinstance(value, list):
            for item in value:
                self._add_free(item)
        elif isinstance(value, str):
            self.free.add(value)
        else:
            self.names_outside.add(str(value))
            self.free.add(str(value))


def _public_texts(written: WrittenJob) -> list[str]:
    """The texts that the request marks as public, and the values of public or numeric variables."""
    if not (file := written.file):
        return []
    sources: list[File | JobFile] = [*file.variable_files, *file.files]
    sources = [one for one in sources if one.public] + ([file] if written.is_public else [])
    texts = [*file.public_texts, *(one.name for one in sources), *map(_text_of, sources)]
    texts += [_ESCAPE.sub(" ", text) for text in texts if "\\" in text]
    for name, value in written.inputs.variables.items() if written.inputs else ():
        if name in file.public_variables:
            texts.append(_ESCAPE.sub(" ", str(value)))
        elif isinstance(value, int) and abs(value) <= _LARGEST_SHOWN_NUMBER:
            texts.append(str(value))
    if written.unknowns:
        # The stand-in for a file holds its path, which may be made from a variable.
        shown = {one for one in written.unknowns.stand_ins.shown if not one.startswith("<file ")}
        if (template := written.unknowns.stand_ins.template) and not written.is_public:
            # Only a placeholder that is a mere name has no recipe. Any other may hold a value.
            shown -= {spot.word for spot in template.spots if spot.recipe}
        texts += sorted(shown)
    return texts


def _variable_names(written: WrittenJob) -> Iterator[str]:
    if file := written.file:
        yield from (*file.variables, *(written.inputs.variables if written.inputs else ()))
        for values in file.variable_files:
            yield from _NAME_IN_A_VARIABLE_FILE.findall(_text_of(values))


def _intermediate_texts(written: WrittenJob) -> Iterator[str]:
    """The texts that an error may quote although they reached no field of the job."""
    if file := written.file:
        yield from (*file.variables.values(), *file.environment_variables.values())
    yield from (source.text for source in {one.at.source for one in written.problems if one.at})
    if written.inputs:
        yield from texts_in(_results(written.inputs))


def _results(context: Context) -> list[Plain]:
    results = [*context.variables.values(), *context.locals.values()]
    results += [result for *_, result in (*context.evaluated, *context.calls)]
    return [one.first if isinstance(one, Varying) else one for one in results]


def _text_of(file: File | JobFile) -> str:
    return file.text or decoded_text(file.data)
