"""The pages of the manual, and the examples in them."""

import re
from dataclasses import dataclass
from pathlib import Path

from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
JOBS = HEATING, SAXS, MESH, GIWAXS, SEVERAL = [
    ROOT / "docs" / f"{n}.md"
    for n in ("heating-run", "saxs", "mesh-scan", "giwaxs", "several-detectors")
]
FENCE = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# Output and diagrams.
NO_EXAMPLES = ("text", "mermaid")


@dataclass
class Example:
    page: Path
    line: int
    language: str
    code: str
    excuse: str | None  # Why it is not run.
    ready: str | None  # What it prints once it serves, if it does not end by itself.


def prose(page):
    return FENCE.sub("", page.read_text())


def examples(page):
    """Raises ValueError for a block that would be neither run nor excused."""
    text = page.read_text()
    if stray := re.search(r"^.*(```|~~~).*|\n\n {4}.*", prose(page), re.MULTILINE):
        raise ValueError(f"{page.name}: fence this block, at the margin: {stray[0].strip()}")
    found = []
    for block in FENCE.finditer(text):
        mark, language, code = block[1] or "", block[2], block[3]
        line = text.count("\n", 0, block.start(3)) + 1
        excuse = re.fullmatch(r"not run: (.+)", mark)
        ready = re.fullmatch(r'runs until the page ends, once it prints "(.+)"', mark)
        if language in NO_EXAMPLES:
            continue
        if not excuse and language not in ("sh", "python"):
            raise ValueError(f"{page.name}:{line}: put <!-- not run: REASON --> above this block")
        found.append(Example(page, line, language, code, excuse and excuse[1], ready and ready[1]))
    return found
