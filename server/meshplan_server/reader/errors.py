"""How a read fails, and the log of the facts that are missing as a result."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby

from meshplan.v1 import unread_pb2 as pb


class ReadError(Exception):
    """Nothing can be planned. The message says why, and holds no credential."""


class PlaintextError(ReadError):
    """A credential would be sent without TLS."""


class NoSuchPlaceError(ReadError):
    """A job names a namespace that it cannot be in."""


class UnreadError(ReadError):
    """One thing could not be read. Whoever can do without it notes that in an UnreadLog."""

    def __init__(
        self,
        detail: str,
        cause: pb.UnreadCause.ValueType = pb.UNREAD_CAUSE_FAILED,
        *,
        advice: str = "",
        answer: str = "",
    ) -> None:
        """`advice` is shown only if the error ends the command. `answer` is the source's text."""
        super().__init__("; ".join(filter(None, (detail, advice))))
        self.detail, self.cause, self.answer = detail, cause, answer

    @property
    def is_outage(self) -> bool:
        return self.cause == pb.UNREAD_CAUSE_FAILED


class NotFoundError(UnreadError):
    """The answer was 404."""


class UnreachableError(UnreadError):
    """Nothing listens at the address."""


def lacking_in_saved_reply(fields: str) -> UnreadError:
    """For fields that Nomad always writes, and that an earlier meshplan did not keep."""
    return UnreadError(f"the reply was saved without {fields}", pb.UNREAD_CAUSE_NOT_SAVED)


class UnreadLog:
    """The facts that could not be read. Several threads may note them."""

    def __init__(self) -> None:
        self._noted: list[tuple[pb.Fact.ValueType, pb.UnreadCause.ValueType, str, str]] = []

    def note(self, fact: pb.Fact.ValueType, error: UnreadError, name: str = "") -> None:
        """`name` is that of the missing item, if the rest of the fact may have been read."""
        self._noted.append((fact, error.cause, name, error.detail))

    @contextmanager
    def noting(
        self, fact: pb.Fact.ValueType, name: str = "", *, only_outage: bool = False
    ) -> Iterator[None]:
        """Ends the block at a failed read, and notes that.

        `only_outage` is for a read that has a substitute. A refusal then loses nothing, but a
        source that does not answer is never passed over.
        """
        try:
            yield
        except UnreadError as error:
            if error.is_outage or not only_outage:
                self.note(fact, error, name)

    def extend(self, other: "UnreadLog") -> None:
        self._noted += other._noted

    def entries(self) -> list[pb.Unread]:
        """One entry for each fact and cause, in an order that does not depend on the threads."""
        entries = []
        for (fact, cause), notes in groupby(sorted(self._noted), lambda note: (note[0], note[1])):
            _, _, names, details = zip(*notes, strict=True)
            named = dict.fromkeys(names) if all(names) else ()
            entries.append(pb.Unread(fact=fact, cause=cause, detail=details[0], names=named))
        return entries
