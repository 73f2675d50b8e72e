#!/usr/bin/env python3
"""Fails if a link in the files given leads to no file, or to no heading in it.

Outside Markdown, a link is the path of a page of the manual, from the top of the tree.
"""
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def prose(page: Path) -> str:
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text(encoding="utf-8"))


def anchors(page: Path) -> set[str]:
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
            for heading in re.findall(r"(?m)^#+ (.*)", prose(page))}


def broken_links(file: Path) -> Iterator[str]:
    if file.suffix == ".md":
        folder, links = file.parent, re.findall(r"\]\(([^):\s]+)\)", prose(file))
    else:
        folder, links = ROOT, re.findall(r"\bdocs/[\w/]+\.md(?:#[\w-]+)?",
                                         file.read_text(encoding="utf-8"))
    for link in links:
        path, _, anchor = link.partition("#")
        target = folder / path if path else file
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"{file}: broken link: {link}"


if __name__ == "__main__":
    faults = [fault for name in sys.argv[1:] for fault in broken_links(Path(name))]
    sys.exit("\n".join(faults) or None)
