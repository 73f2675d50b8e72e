"""Writes findings as a section of docs/results.md, and as a page of plots that opens offline."""
import dataclasses
import json
import pathlib
import re
import textwrap

from .findings import TOLERANCE, Claim, Paper
from .runner import ROOT, Failure

PAGE_FILES = ROOT / "controller" / "report" / "page"
SCRIPTS = [PAGE_FILES / "format.js", PAGE_FILES / "layout.js", PAGE_FILES / "charts.js",
           pathlib.Path(__file__).with_name("page.js")]
LINE_WIDTH = 130
METHOD = (
    "Every figure of Weft's is modelled, and nothing was fitted to a claim. A figure agrees if it "
    f"is within {TOLERANCE:.0%} of the paper's. A claim marked unconfirmed is recalled, and was "
    "not checked against the paper's text.")
USAGE = (
    "`make papers` writes `build/papers/papers.html`, with plots and every command, and this "
    "section as `papers.md`. Commands run in that folder. `PAPERS='gadget --data FOLDER'` picks "
    "papers, and the folder that holds `taskgraphs/`; without those, built-in models stand in.")
TITLE = "## The four papers"
HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; \
script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<title>Weft</title>
"""


def cells(claim: Claim) -> list[str]:
    return [claim.what, f"{claim.paper} ({claim.source})", claim.weft, claim.verdict()]


def paragraph(text: str) -> str:
    return textwrap.fill(text, LINE_WIDTH, break_long_words=False, break_on_hyphens=False)


def markdown(papers: list[Paper]) -> str:
    blocks = [TITLE, "<!-- Written by `make papers PAPERS='--into docs/results.md'`. -->",
              paragraph(USAGE), paragraph(METHOD)]
    for paper in papers:
        blocks += [f"### {paper.name}", paper.citation]
        for experiment in paper.experiments:
            rows = [["Claim", "The paper", "Weft", "Verdict"], ["---"] * 4,
                    *map(cells, experiment.claims)]
            blocks += [f"#### {experiment.title}"] if len(paper.experiments) > 1 else []
            blocks += [paragraph(experiment.setting),
                       "\n".join(["```", *experiment.commands, "```"]),
                       "\n".join(f"| {' | '.join(row)} |" for row in rows)]
    return "\n\n".join(blocks) + "\n"


def with_section(manual: pathlib.Path, section: str) -> str:
    """The text of `manual`, with `section` in place of the one that it has."""
    text, count = re.subn(rf"(?ms)^{TITLE}\n.*?(?=\n^## |\Z)", lambda _: section,
                          manual.read_text())
    if not count:
        raise Failure(f"{manual} has no heading '{TITLE}'")
    return text


def read_chart_library(program: pathlib.Path) -> tuple[str, str]:
    """Chart.js and its licence, as the build beside `program` took them."""
    try:
        options = json.loads((program.parent / "meson-info/intro-buildoptions.json").read_text())
        paths = {option["name"]: option["value"] for option in options}
        return (pathlib.Path(paths["chart_js"]).read_text(),
                pathlib.Path(paths["chart_js_licence"]).read_text())
    except OSError as cause:
        raise Failure(f"{program} must be in its build folder, to find Chart.js: {cause}") from None


def page(papers: list[Paper], commands: list[str], version: str, library: tuple[str, str]) -> str:
    experiments = [{**dataclasses.asdict(experiment), "paper": paper.name,
                    "citation": paper.citation,
                    "claims": [{"cells": cells(claim), "agrees": claim.agrees}
                               for claim in experiment.claims]}
                   for paper in papers for experiment in paper.experiments]
    report = json.dumps({"version": version, "method": METHOD, "experiments": experiments,
                         "commands": commands, "licence": library[1]}).replace("<", "\\u003c")
    scripts = [library[0], *(path.read_text() for path in SCRIPTS)]
    return (f"{HEAD}<style>\n{(PAGE_FILES / 'style.css').read_text()}</style>\n<main></main>\n"
            f'<script type="application/json" id="report">{report}</script>\n'
            + "".join(f"<script>\n{script}</script>\n" for script in scripts) + "</html>\n")
