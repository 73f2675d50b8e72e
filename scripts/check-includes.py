#!/usr/bin/env python3
"""Checks that includes run one way, as the tables of folders in docs/architecture.md say."""
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGE = "docs/architecture.md"


def read_tables():
    """Yields each table's parent folder, and for each of its folders what that may include."""
    tables = re.findall(r"^\| (?:Folder|Within `(\w+)/`) \|.*\n((?:\|.*\n)+)",
                        (ROOT / PAGE).read_text(), re.MULTILINE)
    if not tables:
        sys.exit(f"{PAGE} has no table of folders")
    for parent, rows in tables:
        cells = re.findall(r"^\| `(\w+)/` \|.*\|(.*)\|$", rows, re.MULTILINE)
        yield Path(parent), {folder: re.findall(r"`(.+?)`", names) for folder, names in cells}


def check_table(parent, allowed):
    """With every folder above those that it includes, there can be no cycle."""
    folders = list(allowed)
    for at, folder in enumerate(folders):
        for name in allowed[folder]:
            if Path(name).parts[0] not in folders[at + 1:]:
                yield f"{PAGE}: {name} is not below {folder}/ in its table"
    for path in (ROOT / parent).iterdir() if parent.parts else []:
        if path.is_dir() and path.name not in allowed:
            yield f"{PAGE}: {parent / path.name}/ is missing"


def check_file(path, parent, names):
    for number, line in enumerate(path.read_text().splitlines(), 1):
        found = re.match(r'#include "(.+)"', line)
        header = Path(found[1]) if found else None
        if header and header.is_relative_to(parent) and not any(
                header.is_relative_to(parent / name) for name in names):
            yield f"{path.relative_to(ROOT)}:{number}: {PAGE} does not allow {header} here"


def main():
    faults = []
    for parent, allowed in read_tables():
        faults += check_table(parent, allowed)
        for folder, names in allowed.items():
            for path in sorted((ROOT / parent / folder).rglob("*")):
                if path.suffix in (".c", ".cpp", ".h"):
                    faults += check_file(path, parent, [folder, *names])
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
