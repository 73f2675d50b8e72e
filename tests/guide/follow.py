#!/usr/bin/python3
"""Follows a page of the manual in the current folder, as its reader would.

Usage: follow.py PAGE [NEED]    runs the blocks that need nothing, or else those that need NEED
       follow.py PAGE --needs   lists the needs, and checks the flags of the blocks that have one

```sh             Commands, which must succeed. All that are run share one shell.
<!-- needs: X --> On the line before them: they run only with the argument X.
```text           The starts of lines that the last commands must print, in this order.
```text measured  The same, but any number may stand for a number.
```yaml           Saved as NAME, if its first line is "# NAME".
"""
import re
import subprocess
import sys
from pathlib import Path

BLOCK = re.compile(r"^(?:<!-- needs: ([^\n]*) -->\n)?```([^\n]*)\n(.*?)^```$", re.M | re.S)
NUMBER = re.compile(r"\d+(\.\d+)?")


def read_steps(page):
    """Gives each block of commands with its need and its blocks of output, and saves the files."""
    steps = []
    for need, kind, body in BLOCK.findall(page.read_text(encoding="utf-8")):
        if kind == "sh":
            steps.append((need, body, []))
        elif kind in ("text", "text measured"):
            steps[-1][2].append((kind == "text measured", body))
        elif kind == "yaml" and body.startswith("# "):
            Path(body.split()[1]).write_text(body, encoding="utf-8")
        elif kind not in ("yaml", "python"):
            sys.exit(f"{page}: nothing would check a block of the kind '{kind}'")
    return steps


def words(line, measured):
    return (NUMBER.sub("0", line) if measured else line).split()


def first_missing(shown, printed):
    lines = iter(printed.splitlines())
    for measured, body in shown:
        for line in filter(str.strip, body.splitlines()):
            start = words(line, measured)
            if not any(words(each, measured)[:len(start)] == start for each in lines):
                return line
    return None


def follow(page, steps):
    script = "".join(f"exec >.step{i} 2>.errors{i}\n{step[1]}" for i, step in enumerate(steps))
    status = subprocess.run(["bash", "-eo", "pipefail", "-c", script], check=False).returncode
    for i, (_, commands, shown) in enumerate(steps):
        printed = Path(f".step{i}").read_text(encoding="utf-8")
        story = f"{commands}which printed:\n{printed}{Path(f'.errors{i}').read_text('utf-8')}"
        if status != 0 and not Path(f".step{i + 1}").exists():
            sys.exit(f"{page}: exit status {status} from:\n{story}")
        if missing := first_missing(shown, printed):
            sys.exit(f"{page} shows:\n{missing}\nafter:\n{story}")
        print(commands, end="")


def check_flags(page, commands):
    subprocess.run(["bash", "-n", "-c", commands], check=True)
    for name, rest in re.findall(r"\bweft ([a-z]+)(.*)", commands.replace("\\\n", " ")):
        known = subprocess.check_output(["weft", name, "--help"], text=True).split()
        for flag in re.findall(r" (--[a-z-]+)", rest.split(" -- ")[0]):
            if flag not in known:
                sys.exit(f"{page}: weft {name} has no {flag}")


def main(name, wanted=""):
    steps = read_steps(Path(name))
    if wanted != "--needs":
        follow(name, [step for step in steps if step[0] == wanted])
        return
    for need, commands, _ in steps:
        if need:
            check_flags(name, commands)
            print(need)


if __name__ == "__main__":
    main(*sys.argv[1:])
