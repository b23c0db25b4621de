"""The side table that says where in its file each field of a job is written."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from meshplan_server.base.source import Span
from meshplan_server.hcl import Attribute
from meshplan_server.schema.paths import Steps


class Positions:
    """Where a job's fields are written. This class itself knows no place, as for a typed job."""

    def span(self, path: Steps) -> Span | None:
        """Where the field is written, or else the nearest thing around it that is."""
        return None

    def span_in_text(self, path: Steps, offset: int) -> Span | None:
        """Where a character of the field's text is written, if that can be known."""
        return None

    def item_spans(self, path: Steps) -> list[Span]:
        """Where each element of a list of texts is written, if that can be known."""
        return []

    def is_volatile(self, path: Steps) -> bool:
        """Whether the field's value differs each time the file is read."""
        return False


NOWHERE = Positions()


class Anchor(NamedTuple):
    """Stands in for an HCL attribute where there is none."""

    span: Span
    volatile: bool = False


class Place(Positions):
    """A block, list or map in an HCL file. What is inside is a Place, or else an attribute."""

    def __init__(self, anchor: Any) -> None:
        self.anchor = anchor  # anything with a span, which is only worked out on demand
        self.inside: dict[str | int, Any] = {}

    def span(self, path: Steps) -> Span:
        span: Span = self._nearest(path).span
        return span

    def span_in_text(self, path: Steps, offset: int) -> Span | None:
        attribute = self._attribute_for(path)
        return attribute.span_in_value(offset) if attribute else None

    def item_spans(self, path: Steps) -> list[Span]:
        attribute = self._attribute_for(path)
        return attribute.item_spans if attribute else []

    def is_volatile(self, path: Steps) -> bool:
        return bool(getattr(self._nearest(path), "volatile", False))

    def names_in(self, path: Steps) -> Iterable[str | int]:
        """The fields that are written in the block, even if as null or empty."""
        here: Any = self
        for step in path:
            if type(here := here.inside.get(step)) is not Place:
                return ()
        return here.inside.keys()  # type: ignore[no-any-return]

    def _attribute_for(self, path: Steps) -> Attribute | None:
        """The attribute that gives this field and nothing else."""
        nearest = self._nearest(path)
        is_whole = isinstance(nearest, Attribute) and nearest is not self._nearest(path[:-1])
        return nearest if is_whole else None

    def _nearest(self, path: Steps) -> Any:
        here: Any = self
        for step in path:
            if type(here) is not Place or step not in here.inside:
                break
            here = here.inside[step]
        return here.anchor if type(here) is Place else here
