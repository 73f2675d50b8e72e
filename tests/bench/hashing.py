#!/usr/bin/env python3
"""Random permutations of 16 MiB flows on fattree:128 in sim, hashed by flow and spread by frame."""
import random
import statistics

from programs import bench, scratch

HOSTS = 128
DRAWS = 10


def time_ms(ecmp: str, seed: int) -> float:
    peers = random.Random(seed).sample(range(HOSTS), HOSTS)
    with scratch() as folder:
        pairs = folder / "pairs.csv"
        pairs.write_text("from,to,bytes\n"
                         + "".join(f"{host},{peer},16M\n" for host, peer in enumerate(peers)))
        (result,) = bench("sim", f"fattree:{HOSTS}@ecmp={ecmp}", "--traffic", pairs)
    return float(result["time_us"]) / 1e3


if __name__ == "__main__":
    for ecmp in "flow", "frame":
        times = [time_ms(ecmp, seed) for seed in range(DRAWS)]
        print(f"{ecmp}: {min(times):.2f} to {max(times):.2f} ms, mean {statistics.mean(times):.2f}")
