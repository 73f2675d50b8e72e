#!/usr/bin/env python3
"""Times TopologyFinder on a dense matrix, beside reading that matrix for a fixed fabric."""
import argparse
import pathlib
import random
import subprocess
import tempfile
import time

WEFT = pathlib.Path(__file__).resolve().parents[2] / "build" / "weft"


def seconds(*arguments):
    start = time.monotonic()
    subprocess.run([WEFT, "topo", *arguments], stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=1024)
    hosts = parser.parse_args().hosts
    draw = random.Random(1)

    with tempfile.NamedTemporaryFile("w", suffix=".csv") as matrix:
        for _ in range(hosts):
            print(*(draw.randrange(1, 10**9) for _ in range(hosts)), sep=",", file=matrix)
        matrix.flush()
        fixed = seconds(f"expander:{hosts}", "--traffic", matrix.name)
        print(f"expander:{hosts}: {fixed:.2f} s to read the matrix and work out the tax")
        for degree in (4, 8):
            found = seconds(f"topoopt:{hosts}@degree={degree}", "--traffic", matrix.name)
            print(f"topoopt:{hosts}@degree={degree}: {found:.2f} s, {found / fixed:.1f} times that")


if __name__ == "__main__":
    main()
