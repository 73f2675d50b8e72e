#!/usr/bin/env python3
"""Checks that includes run one way, as the tables in docs/internals/architecture.md say."""
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGE = "docs/internals/architecture.md"
SOURCES = (".c", ".cpp", ".h")


def read_tables():
    """Yields each table's parent folder, and for each of its rows what that may include."""
    tables = re.findall(r"^\| (?:Folder|Within `([\w/]+)/`) \|.*\n((?:\|.*\n)+)",
                        (ROOT / PAGE).read_text(), re.MULTILINE)
    if not tables:
        sys.exit(f"{PAGE} has no table of folders")
    for parent, rows in tables:
        cells = re.findall(r"^\| `(\w+)/?` \|.*\|(.*)\|$", rows, re.MULTILINE)
        yield Path(parent), {
            row: [below for below, _ in cells[at + 1:]] if "All below" in names
            else re.findall(r"`(.+?)`", names) for at, (row, names) in enumerate(cells)}


def check_table(parent, allowed):
    """With every row above those that it includes, there can be no cycle."""
    rows = list(allowed)
    for at, row in enumerate(rows):
        for name in allowed[row]:
            if Path(name).parts[0] not in rows[at + 1:]:
                yield f"{PAGE}: {name} is not below {row} in its table"
    for path in (ROOT / parent).iterdir() if parent.parts else []:
        if (path.is_dir() or path.suffix in SOURCES) and path.stem not in allowed:
            yield f"{PAGE}: {parent / path.name} is missing"


def check_file(path, parent, names):
    for number, line in enumerate(path.read_text().splitlines(), 1):
        found = re.match(r'#include "(.+)\.h"', line)
        header = Path(found[1]) if found else None
        if header and header.is_relative_to(parent) and not any(
                header.is_relative_to(parent / name) for name in names):
            yield f"{path.relative_to(ROOT)}:{number}: {PAGE} does not allow {header}.h here"


def main():
    faults = []
    for parent, allowed in read_tables():
        faults += check_table(parent, allowed)
        for row, names in allowed.items():
            folder = ROOT / parent
            for path in sorted([*(folder / row).rglob("*"), *folder.glob(row + ".*")]):
                if path.suffix in SOURCES:
                    faults += check_file(path, parent, [row, *names])
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
