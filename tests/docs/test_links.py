import re

import pytest

from tests.docs.pages import PAGES, ROOT, prose


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_and_their_anchors_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!https?://)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_leads_to_every_page():
    readme, *others = PAGES
    paths = [page.relative_to(ROOT).as_posix() for page in others]
    assert [path for path in paths if f"({path}" not in prose(readme)] == []


def test_the_files_that_the_architecture_names_exist():
    named = re.findall(r"`([\w/]+\.(?:py|toml|sql))`", (ROOT / "docs" / "architecture.md").read_text())
    assert named and [n for n in named if not (ROOT / n).exists() and not (ROOT / "sqlfe" / n).exists()] == []
