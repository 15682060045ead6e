"""The manual's pages, and the blocks of code in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page):
    """Each block's language and code, the code padded so that its line numbers are the page's."""
    text = page.read_text(encoding="utf-8")
    return [
        (found[1], "\n" * text.count("\n", 0, found.start(2)) + found[2]) for found in _BLOCK.finditer(text)
    ]


def prose(page):
    return _BLOCK.sub("", page.read_text(encoding="utf-8"))
