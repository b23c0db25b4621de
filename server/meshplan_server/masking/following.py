"""Gathers the secrets that a job names as such, so that they are masked wherever they reach."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence

from meshplan.options.v1.options_pb2 import SENSITIVITY_PAYLOAD, SENSITIVITY_SECRET
from meshplan.v1.job_pb2 import Job
from meshplan_server.base.text import MASK
from meshplan_server.hcl.context import Context
from meshplan_server.masking.fields import field_values, texts_in
from meshplan_server.masking.known import SHORTEST_IN_A_WORD, KnownSecrets
from meshplan_server.masking.names import Part, Rank
from meshplan_server.masking.structure import Structure, is_image
from meshplan_server.schema.values import Plain

_Secret = tuple[str, bool]  # the text, and whether it is certainly a secret

_SHORTEST = 4
_PLAIN_WORDS = re.compile(r"[A-Za-z]?[a-z_. -]*|[A-Z_]+|\d+")
_SETTING = re.compile(r"\w[\"']?[ \t]{0,64}(?:=[^=\n]|:\s|\{)|<\w|\w[ \t]\w|-----BEGIN")


class Following:
    """Collects the secrets of jobs and of their inputs into a `KnownSecrets`."""

    def __init__(self, structure: Structure, own_names: Container[str]) -> None:
        self._structure, self._own_names = structure, own_names
        self.met: set[str] = set()  # every secret, also those that are too common to be followed

    def of_job(self, job: Job, known: KnownSecrets) -> None:
        for field, value, block in field_values(job):
            if field.sensitivity == SENSITIVITY_SECRET:
                self._note_all(((text, False) for text in texts_in(value)), known)
            elif field.full_name == "Template.data":
                self._structure.delimiters[value] = block.left_delimiter, block.right_delimiter
                self._note_all(self._in_file(block.destination, value), known)
            elif field.sensitivity == SENSITIVITY_PAYLOAD:
                self._note_all(self._in_value(value, ()), known)

    def of_inputs(self, context: Context, known: KnownSecrets) -> None:
        """Notes the variables, locals and files named like a secret, and results made from them."""
        for name, value in (*context.variables.items(), *context.locals.items()):
            self._note_all(self._in_value(value, (name,)), known)
        for function, argument, result in context.calls:
            if function == "file":
                self._note_all(self._in_file(argument, str(result)), known)
            elif known.spans(argument) and not any(map(known.spans, texts_in(result))):
                self._note_all(((text, True) for text in texts_in(result)), known)

    def note(self, secret: str, is_certain: bool, known: KnownSecrets) -> None:
        """Adds a secret to `known`, unless it is too common to be masked everywhere.

        For example, a password that equals the job's name is not masked where it stands for the
        name.
        """
        self.met.add(secret := secret.strip())
        if len(secret) < _SHORTEST or secret in self._own_names or secret in MASK:
            return
        if " " in secret and not is_certain:
            return  # more likely a piece of configuration than a secret
        is_weak = len(secret) < SHORTEST_IN_A_WORD or (
            len(secret) < 16 and bool(_PLAIN_WORDS.fullmatch(secret))
        )
        # A password of "password" would be found wherever a key is called so.
        if not is_weak or (is_certain and not self._structure.names.rank(secret)):
            known.add(secret, anywhere=not is_weak)

    def _note_all(self, secrets: Iterable[_Secret], known: KnownSecrets) -> None:
        for secret, is_certain in secrets:
            self.note(secret, is_certain, known)

    def _in_file(self, path: str, text: str) -> Iterator[_Secret]:
        """The secrets in a file. If it holds only a value, the file's name is ranked as its key."""
        folder, _, name = path.rpartition("/")
        rank = self._structure.names.rank(name.removesuffix(".txt"))
        rank = max(rank, Rank.POSSIBLE) if "secrets" in folder.lower() else rank
        if rank and not _SETTING.search(text):
            return ((secret, True) for secret, _ in _cut(text, self._structure.text(text, rank)))
        return _cut(text, self._structure.text(text))

    def _in_value(self, value: Plain, keys: Sequence[str]) -> Iterator[_Secret]:
        structure = self._structure
        if isinstance(value, dict):
            for key, name in structure.members(value):
                if not is_image(key, value[key]):
                    yield from self._in_value(value[key], (*keys, name))
        elif isinstance(value, list):
            for index, parts in structure.arguments(value).items():
                yield from _cut(str(value[index]), parts)
            for item in value:
                yield from self._in_value(item, keys)
        elif type(value) in (str, int):
            yield from _cut(str(value), structure.text(str(value), structure.rank_under(keys)))


def _cut(text: str, parts: Iterable[Part]) -> Iterator[_Secret]:
    return ((text[start:end], is_certain) for start, end, is_certain in parts)
