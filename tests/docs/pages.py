"""The manual's pages, and their code."""

from itertools import pairwise

import pytest
from markdown_it import MarkdownIt

from tests.studies import ROOT

MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *MANUAL]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.relative_to(ROOT).as_posix())


def tokens(page):
    blocks = MarkdownIt("js-default", {"html": True}).parse(page.read_text(encoding="utf-8"))
    return [token for block in blocks for token in [block, *(block.children or [])]]


def blocks(page, *languages):
    """The code of each block in these languages, but for those after `<!-- not run: the reason -->`."""

    return [
        token.content
        for before, token in pairwise(tokens(page))
        if token.type == "fence" and token.info in languages and not before.content.startswith("<!-- not run: ")
    ]
