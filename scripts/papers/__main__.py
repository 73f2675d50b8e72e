"""Sets the claims of four papers beside what Weft finds, as papers.html and papers.md."""
import argparse
import pathlib
import shutil
import sys
import time

from . import gadget, mpress, output, pipetune, topoopt
from .runner import ROOT, Failure, Runner

PAPERS = {"topoopt": topoopt.reproduce, "gadget": gadget.reproduce, "mpress": mpress.reproduce,
          "pipetune": pipetune.reproduce}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="papers", description=__doc__)
    parser.add_argument("papers", nargs="*", metavar="PAPER", help=f"of {', '.join(PAPERS)} (all)")
    parser.add_argument("--weft", default=str(ROOT / "build" / "weft"), help="in a build folder")
    parser.add_argument("--out", type=pathlib.Path, default=ROOT / "build" / "papers",
                        help="the folder for the pages and the commands' files (build/papers)")
    parser.add_argument("--data", type=pathlib.Path, default=ROOT.parent / "shared" / "data",
                        help="the folder that holds taskgraphs/ (../shared/data)")
    parser.add_argument("--into", type=pathlib.Path, metavar="PAGE",
                        help="also replace the papers' section of this page of the manual")
    parser.add_argument("--tiny", action="store_true",
                        help="a few hosts and seeds: it tests these scripts, not the claims")
    options = parser.parse_args()
    for name in options.papers:
        if name not in PAPERS:
            parser.error(f"'{name}' is none of {', '.join(PAPERS)}")
    if not shutil.which(options.weft):
        parser.error(f"{options.weft} is no program: run make")
    return options


def main() -> None:
    options = parse()
    runner = Runner(pathlib.Path(shutil.which(options.weft) or "").resolve(), options.out,
                    options.data.resolve(), options.tiny)
    library = output.read_chart_library(runner.program)
    runner.folder.mkdir(parents=True, exist_ok=True)
    papers = []
    for name in dict.fromkeys(options.papers or PAPERS):
        print(f"{name}... ", end="", file=sys.stderr, flush=True)
        start = time.monotonic()
        papers.append(PAPERS[name](runner))
        print(f"{time.monotonic() - start:.0f} s", file=sys.stderr)
    # Plans come first, since other commands read their files.
    commands = sorted(set(runner.commands), key=lambda command: (" > " not in command, command))
    table = output.markdown(papers)
    runner.write("papers.md", table)
    runner.write("papers.html",
                 output.page(papers, commands, runner.text("weft --version").strip(), library))
    if options.into:
        options.into.write_text(output.with_section(options.into, table))
    print(table)
    print(f"The plots are in {runner.folder / 'papers.html'}", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except (Failure, OSError) as failure:
        sys.exit(f"\npapers: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
