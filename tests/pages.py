"""The manual's pages, and the examples on them."""

import re
from typing import NamedTuple

from tests.helpers import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
_BLOCK = re.compile(r'^(`{3,})(\w+)(?: title="(.*?)")?\n(.*?)^\1$', re.M | re.S)


class Block(NamedTuple):
    """A fenced example. Its title is a file's name, or "Output" of the example before it."""

    language: str
    title: str
    text: str


def blocks_on(page):
    return [Block(*found[1:]) for found in _BLOCK.findall(page.read_text())]


def commands_on(page):
    return re.findall(r"^(?:\w+=\S* )*editact .*$", page.read_text(), re.M)


def save_files(page, folder):
    """Save each example that the page tells its reader to save."""
    for block in blocks_on(page):
        if block.title not in ("", "Output"):
            (folder / block.title).parent.mkdir(parents=True, exist_ok=True)
            (folder / block.title).write_text(block.text)
