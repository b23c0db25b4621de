"""Masks registrations, which hold the job's text, and may hold a node's or Consul's too."""

import functools
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from meshplan.options.v1 import options_pb2
from meshplan.options.v1.options_pb2 import SENSITIVITY_NAME, SENSITIVITY_PAYLOAD
from meshplan.v1.registration_pb2 import Registration
from meshplan_server.base.text import MASK
from meshplan_server.masking.fields import keys_in, texts_in
from meshplan_server.masking.known import KnownSecrets
from meshplan_server.masking.masker import Masker
from meshplan_server.masking.spans import without
from meshplan_server.registrations.entry import Body, Entry
from meshplan_server.registrations.placement import UNKNOWN, readable
from meshplan_server.registrations.wire import FREE_FORM
from meshplan_server.schema.paths import Steps

# An allocation's address and port are numbers that Nomad chose, so they are shown.
_ADDRESS = re.compile(
    r"(?:^|(?<=://))(?:\d{1,3}(?:\.\d{1,3}){3}|\[?[0-9a-f]{0,4}(?::[0-9a-f]{0,4}){2,7}\]?)"
    r"(?::\d{1,5})?(?=/|$)"
)
# The variables for a node's attributes and meta, and for the meta that nomad-pack adds.
_OF_THE_CLUSTER = ("attr.", "meta.", "nomad_meta_pack")
_START_OF_AN_ID = re.compile(r"^_nomad-(?:task-[0-9a-f-]{36}|check-[0-9a-f]{40})")
_SHORTEST_SOUGHT = 4  # a shorter value would be found inside addresses and other words


class EntryMasker:
    """Masks the fields of registrations.

    `${...}` can join a secret to other text, so each value that was filled in is sought as a whole.
    """

    def __init__(self, masker: Masker, *entries: Entry) -> None:
        self._masker = masker
        filled = [
            _filled_in(masker, one) for one in entries if one.filled_from and not masker.is_off
        ]
        self._is_filled = bool(filled)
        self._secrets = [secrets for secrets, _ in filled if secrets]
        self._withheld = [withheld for _, withheld in filled if withheld]

    def shows_id(self, id_: str) -> bool:
        return True

    def key(self, text: str) -> str:
        """Masks a key of a map, which is a name."""
        return text

    def name(self, text: str) -> str:
        is_as_written = not self._secrets or self._masker.is_a_name(text)
        return self._masker.name(text if is_as_written else _without(self._secrets, text))

    def plain(self, value: Any, field: str, keys: Steps = ()) -> Any:
        """Masks a field of a registration's body, or what is under `keys` in a free-form one."""
        if self._masker.is_off:
            return value
        if keys or field in FREE_FORM:
            return self._masker.plain(_without(self._withheld, value), keys)
        if isinstance(value, dict):
            return {key: self.plain(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.plain(item, field) for item in value]
        if not isinstance(value, str):
            return value
        if (sensitivity := _sensitivity(field)) == SENSITIVITY_NAME:
            return self.name(value)
        shown = self._masker.plain(_without(self._withheld, value), (), sensitivity)
        # A value that was too short to be sought may be filled into a host's name in a tag.
        is_filled_tag = field == "tags" and self._is_filled
        return self._masker.without_withheld_words(shown) if is_filled_tag else shown


class _OfDesiredEntry(EntryMasker):
    """Masks a registration of the desired job, into which a private cluster's values may be filled.

    The caller chooses where they go, so no text of such an entry is shown unless it is known.
    """

    def __init__(self, masker: Masker, entry: Entry) -> None:
        self._is_known = masker.is_known
        self._lent = {
            variable: readable(value)
            for variable, value in entry.filled_from.items()
            if variable.lower().startswith(_OF_THE_CLUSTER)
            or (entry.is_filled_as_started and not masker.is_known(value))
        }
        own = {name: value for name, value in entry.filled_from.items() if name not in self._lent}
        super().__init__(
            masker.of_desired, replace(entry, filled_from=own) if self._lent else entry
        )

    def shows_id(self, id_: str) -> bool:
        """A service's ID holds its name and its port's label, each as it is filled in."""
        filled = _START_OF_AN_ID.sub("", id_)
        return not any(value and value in filled for value in self._lent.values())

    def key(self, text: str) -> str:
        return text if not self._lent or self._is_known(text) else MASK

    def name(self, text: str) -> str:
        return super().name(self.key(text))

    def plain(self, value: Any, field: str, keys: Steps = ()) -> Any:
        if self._lent:
            value = self._screened(value, is_free_form=bool(keys) or field in FREE_FORM)
        return super().plain(value, field, keys)

    def _screened(self, value: Any, *, is_free_form: bool) -> Any:
        if isinstance(value, dict):
            return {
                self.key(key) if is_free_form else key: self._screened(
                    item, is_free_form=is_free_form or key in FREE_FORM
                )
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self._screened(item, is_free_form=is_free_form) for item in value]
        return self.key(value) if isinstance(value, str) else value


def of_each_side(
    masker: Masker, before: Entry | None, after: Entry | None
) -> tuple[EntryMasker, EntryMasker]:
    """The maskers for what stands registered, and for what the desired job registers."""
    if masker.private and after and not masker.private.holds_the_desired_job:
        return EntryMasker(masker, *filter(None, [before])), _OfDesiredEntry(masker, after)
    both = EntryMasker(masker, *filter(None, [before, after]))
    return both, both


def _filled_in(masker: Masker, entry: Entry) -> tuple[KnownSecrets, KnownSecrets]:
    """The values filled into an entry that are secrets by name or shape, and all that are withheld.

    The entries of one task share these values, so the result is cached.
    """
    variables = entry.filled_from
    if id(variables) not in masker.filled_in:
        secrets, withheld = KnownSecrets(), KnownSecrets()
        for variable, raw in variables.items():
            value = raw.replace(UNKNOWN, "")
            if variable.startswith(("attr.", "meta.")):
                masker.origins.add_from_the_cluster((), [_without_address(value)])
            if is_secret := masker.says_secret(variable, value):
                secrets.add(value, anywhere=True)
            if is_secret or (len(value) >= _SHORTEST_SOUGHT and masker.origins.spans(value)):
                withheld.add(value, anywhere=True)
        masker.filled_in[id(variables)] = variables, secrets, withheld
    return masker.filled_in[id(variables)][1:]


def _without(known: list[KnownSecrets], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without(known, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without(known, item) for item in value]
    if isinstance(value, str):
        return without(value, [span for one in known for span in one.spans(value)])
    return value


def note_what_a_catalog_holds(masker: Masker, body: Body, allocation_id: str) -> None:
    """Withholds the free text of a body read from Consul or Nomad. Call it before showing one."""
    if not (masker.is_off or masker.private):
        texts = map(_without_address, _free_texts(body, ""))
        masker.origins.add_from_the_cluster([allocation_id, *keys_in(body)], texts)


def _without_address(text: str) -> str:
    return _ADDRESS.sub("", text)


def _free_texts(value: Any, field: str) -> Iterator[str]:
    if field in FREE_FORM or isinstance(value, str):
        yield from texts_in(value) if _sensitivity(field) == SENSITIVITY_PAYLOAD else ()
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _free_texts(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _free_texts(item, field)


def _sensitivity(field: str) -> int:
    return _declared_sensitivities().get(field, SENSITIVITY_PAYLOAD)


@functools.cache
def _declared_sensitivities() -> dict[str, int]:
    """The sensitivity of each field of a registration, by name.

    Of equal names the strictest wins.
    """
    declared: dict[str, int] = {}
    pending: list[Any] = [field.message_type for field in Registration.DESCRIPTOR.oneofs[0].fields]
    while pending:
        for field in pending.pop().fields:
            if field.type == field.TYPE_STRING:
                own = field.GetOptions().Extensions[options_pb2.field].sensitivity
                own = own or SENSITIVITY_PAYLOAD
                declared[field.name] = min(own, declared.get(field.name, own))
            elif not field.message_type or field.message_type.name == "Duration":
                # It is a number, which a body may hold as text.
                declared.setdefault(field.name, SENSITIVITY_NAME)
            elif not field.message_type.GetOptions().map_entry:
                pending.append(field.message_type)
    return declared
