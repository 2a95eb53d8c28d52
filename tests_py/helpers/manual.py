"""Reads the samples and links of README.md and docs/."""

from typing import NamedTuple

import numpy as np
from markdown_it import MarkdownIt
from support import ROOT

import hyperdrone as hd

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]


class Sample(NamedTuple):
    page: str
    line: int
    language: str
    code: str

    def execute(self, names):
        """Run Python, so that a traceback shows the page's own lines."""
        exec(compile("\n" * self.line + self.code, ROOT / self.page, "exec"), names)


def imports():
    """What the manual says that every sample assumes."""
    return {"__name__": "manual", "np": np, "hd": hd, "nn": hd.nn}


def tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text())


def spans(page):
    return [span for token in tokens(page) for span in token.children or ()]


def samples(page):
    blocks = (token for token in tokens(page) if token.type in ("fence", "code_block"))
    return [Sample(page, block.map[0] + 1, block.info, block.content) for block in blocks]


def links(page):
    return [link for span in spans(page) if (link := span.attrGet("href") or span.attrGet("src"))]
