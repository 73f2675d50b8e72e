#!/usr/bin/env python3
"""Prints a man page from scdoc text, taking the options and the C interface from the product.

Usage: render.py PAGE.scd BUILD_FOLDER

These lines of a page are replaced:
  ; help PROGRAM          its synopsis, description, options and example, from --help
  ; commands PROGRAM      the same for each command that its --help lists, without shared options
  ; options TITLE COMMAND the options under that title in the command's --help
  ; interface HEADER      each comment and declaration in a header
  ; literal FILE          a file as it is
"""
import pathlib
import re
import shlex
import subprocess
import sys
import textwrap

SOURCE = pathlib.Path(__file__).resolve().parent.parent
SHARED_TITLES = ("Fabric options", "Options of every action")
# The value is a word in capitals or a set of choices. A long flag has one space after it.
OPTION = re.compile(r"  (?:(-\w), )?(--[\w-]+) (\S*) +(.*)")
COMMAND = re.compile(r"  ([a-z]+)[ A-Z]*  [a-z]")


def escape(text):
    text = re.sub(r"[\\*_]", r"\\\g<0>", text)
    # These start a list, a table, a heading or a comment.
    return re.sub(r"^[-.#|\[\];]", r"\\\g<0>", text, flags=re.MULTILINE)


def literal(text):
    return "```\n" + text.strip("\n").replace("\\", "\\\\") + "\n```"


def options(lines):
    entries = []
    for line in lines:
        letter, flag, value, meaning = OPTION.fullmatch(line).groups()
        names = ", ".join(f"*{escape(' ' + name)[1:]}*" for name in (letter, flag) if name)
        entries.append(f"{names} {escape(value)}".rstrip() + f"\n\t{escape(meaning)}")
    return "\n\n".join(entries)


class Help:
    """What a command prints for --help."""

    def __init__(self, build, words):
        text = subprocess.check_output([build / words[0], *words[1:], "--help"], text=True)
        usage, self.summary, *blocks = text.strip().split("\n\n")
        self.usage = textwrap.dedent(usage.replace("Usage:", " " * len("Usage:")))
        self.example = textwrap.dedent(blocks.pop().split("\n", 1)[1])
        self.groups = {}
        self.commands = []
        for title, *lines in (block.split("\n") for block in blocks):
            if lines and OPTION.fullmatch(lines[0]):
                self.groups[title.rstrip(":")] = lines
            else:
                self.commands += [m[1] for m in map(COMMAND.match, [title, *lines]) if m]


def program(build, name):
    page = Help(build, [name])
    yield from ("# SYNOPSIS", literal(page.usage), "# DESCRIPTION", escape(page.summary))
    for title, lines in page.groups.items():
        yield from (f"# {title.upper()}", options(lines))
    yield from ("# EXAMPLE", literal(page.example))


def commands(build, *parent):
    for name in Help(build, parent).commands:
        page = Help(build, [*parent, name])
        yield from (f"## {' '.join(parent)} {name}", literal(page.usage), escape(page.summary))
        for title, lines in page.groups.items():
            if title in SHARED_TITLES:
                yield f"It takes the {title.lower()}."
            else:
                yield from (f"_{escape(title)}:_", options(lines))
        yield from ("_Example:_", literal(page.example))
        yield from commands(build, *parent, name)


def group(build, title, *words):
    yield options(Help(build, words).groups[title])


def interface(_build, header):
    for block in (SOURCE / header).read_text().split("\n\n"):
        comment, code = re.fullmatch(r"(/\*.*?\*/)?(.*)", block, re.DOTALL).groups("")
        prose = re.sub(r"^(/\*+| \*)(/| |$)| \*/$", "", comment, flags=re.MULTILINE)
        prose = re.sub(r"@p |@retval ", "", prose)
        if code.strip().startswith("#"):
            if prose:
                yield literal(prose)
            continue
        yield literal(code)
        for paragraph in filter(None, prose.strip().split("\n\n")):
            is_table = paragraph.startswith("-")
            text = literal(paragraph) if is_table else escape(paragraph)
            yield textwrap.indent(text, "\t")


def file(_build, path):
    yield literal((SOURCE / path).read_text())


def main(page, build):
    directives = {"help": program, "commands": commands, "options": group,
                  "interface": interface, "literal": file}

    def expand(line):
        return "\n\n".join(directives[line[1]](pathlib.Path(build).resolve(),
                                               *shlex.split(line[2])))

    text = re.sub(r"^; (\w+) (.*)$", expand, pathlib.Path(page).read_text(), flags=re.MULTILINE)
    return subprocess.run(["scdoc"], input=text, text=True, check=False).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
