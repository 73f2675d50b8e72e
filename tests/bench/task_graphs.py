#!/usr/bin/env python3
"""Communication time of TopoOpt's four published task graphs, on TopoOpt and its baselines."""
import argparse
import json
import pathlib
import subprocess
import sys

WEFT = pathlib.Path(__file__).resolve().parents[2] / "build" / "weft"
MODELS = ["vgg", "transformer", "dlrm", "candle"]
FABRICS = [
    "topoopt:16",
    "topoopt:16@refine",
    "expander:16",
    "switch:16@rate=400G",
    "fattree:16@rate=400G,oversubscribe=2",
    "fattree:16@equal-cost",
    "fattree:16@equal-cost,lookahead",
]


def weft(*arguments):
    done = subprocess.run([WEFT, *arguments, "--json"], stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        sys.exit(f"weft {' '.join(map(str, arguments))} failed")
    return json.loads(done.stdout)


def print_row(*cells):
    print("| " + " | ".join(cells) + " |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=pathlib.Path, help="holds 100vgg_16.fbuf and the others")
    parser.add_argument("--engine", default="model", choices=["model", "sim"])
    options = parser.parse_args()

    columns = [
        weft("bench", *FABRICS, "--engine", options.engine,
             "--traffic", options.folder / f"100{model}_16.fbuf")["results"]
        for model in MODELS
    ]
    print_row("Fabric", "Ports a host", "Cost", *(f"{model}, ms" for model in MODELS))
    print_row("---", "---", *["---:"] * (1 + len(MODELS)))
    for fabric, results in zip(FABRICS, zip(*columns)):
        shape = weft("topo", fabric)
        ports = f"{shape['degree']} x {shape['circuits'][0]['rate_bps'] / 1e9:g}G"
        print_row(f"`{fabric}`", ports, f"${shape['cost_usd']:,.0f}",
                  *(f"{result['time_us'] / 1e3:.1f}" for result in results))


if __name__ == "__main__":
    main()
