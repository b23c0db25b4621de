"""Keeps a Markdown document within a number of bytes, by leaving out what matters least."""

from typing import NamedTuple

from meshplan_server.render.lines import inert


class Section(NamedTuple):
    """Items that may be left out, the last first, when the whole is too long.

    The section with the lowest `priority` gets its room first.
    """

    noun: str
    items: list[str]
    priority: int
    separator: str = "\n\n"
    opening: str = ""
    closing: str = ""
    first_share: float = 1 / 3


def fitted(head: str, sections: list[Section], max_bytes: int) -> str:
    """The document with as many items as fit, taken in the order of the sections' priorities.

    At first a section may take only its `first_share` of the room that is left, so that none crowds
    out the rest. A second pass gives out what remains.
    """
    head = inert(head)
    sections = [one._replace(items=list(map(inert, one.items))) for one in sections if one.items]
    taken = [0] * len(sections)
    room = max_bytes - _size(f"{head}\n\n{_left_out(sections, taken)}\n")
    for is_first_pass in (True, False):
        for index, section in sorted(enumerate(sections), key=lambda pair: pair[1].priority):
            floor = room - int(room * section.first_share) if is_first_pass else 0
            for item in section.items[taken[index] :]:
                frame = "" if taken[index] else section.opening + section.closing + "\n\n"
                cost = _size(frame + item + section.separator)
                if room - cost < floor:
                    break
                room -= cost
                taken[index] += 1
    blocks = [
        section.opening + section.separator.join(section.items[:count]) + section.closing
        for section, count in zip(sections, taken, strict=True)
        if count
    ]
    return "\n\n".join(filter(None, (head, *blocks, _left_out(sections, taken)))) + "\n"


def _left_out(sections: list[Section], taken: list[int]) -> str:
    counts: dict[str, int] = {}
    for section, count in zip(sections, taken, strict=True):
        counts[section.noun] = counts.get(section.noun, 0) + len(section.items) - count
    short = ", ".join(f"{noun} ×{left}" for noun, left in counts.items() if left)
    how = "`--format text --verbose` shows it all"
    return f"**Left out to fit:** {short}. {how}." if short else ""


def _size(markdown: str) -> int:
    return len(markdown.encode())
