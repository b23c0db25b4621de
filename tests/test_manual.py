"""The manual's links lead somewhere, and the README leads to every page."""

import re
from pathlib import Path

import pytest

TOP = Path(__file__).parents[1]
MANUAL = sorted(TOP.glob("docs/*.md"))
PAGES = [
    *MANUAL,
    *sorted(TOP.glob("*.md")),
    *sorted(TOP.glob("tests/**/README.md")),
    TOP / "examples/README.md",
]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """The anchor that GitHub gives to each heading of the page."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link that stays inside the repository."""
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(TOP)))
def test_each_link_leads_to_a_file_and_a_heading(page):
    broken = [
        f"{target.name}#{anchor}"
        for target, anchor in set(links(page))
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    linked = {target for target, _ in links(TOP / "README.md")}
    assert [page.name for page in MANUAL if page.resolve() not in linked] == []
