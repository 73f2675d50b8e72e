#!/usr/bin/python3
"""Stock programs in namespaces: iperf3 and ping against the circuit, and PyTorch DDP over Gloo.

Usage, as root with weft on the PATH: unmodified.py iperf3|ping|torch
"""
import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time

RATE_BPS = 1e9
TCP_HEADER_BYTES = 52  # IPv4, and TCP with timestamps
ETHERNET_BYTES = 38  # header, checksum, preamble and gap
RANKS = 4


def weft(*words):
    return subprocess.run(["weft", *words], check=True, stdout=subprocess.PIPE, text=True).stdout


@contextlib.contextmanager
def fabric(spec):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WEFT_DIR"] = folder
        weft("up", spec, "--as", "netns")
        try:
            yield
        finally:
            weft("down")


def iperf3():
    shares = []
    for mtu in 9000, 1500:
        with fabric(f"ring:4@rate=1G,mtu={mtu}"):
            server = subprocess.Popen("weft exec h1 -- iperf3 -s -1".split(),
                                      stdout=subprocess.DEVNULL)
            while server.poll() is None and not weft(*"exec h1 -- ss -Hltn".split()):
                time.sleep(0.05)
            result = json.loads(weft(*"exec h0 -- iperf3 -c h1 -t 4 --json".split()))
            server.wait()
        got = result["end"]["sum_received"]["bits_per_second"]
        payload = RATE_BPS * (mtu - TCP_HEADER_BYTES) / (mtu + ETHERNET_BYTES)
        shares.append(got / payload)
        print(f"MTU {mtu}: {got / 1e6:.1f} of {payload / 1e6:.1f} Mb/s, {shares[-1]:.1%}")
    return all(0.95 <= share <= 1 for share in shares)


def ping():
    verdicts = []
    with fabric("ring:6@latency=1ms"):
        for hops in 1, 2, 3:
            out = weft(*f"exec h0 -- ping -c 20 -i 0.02 h{hops}".split())
            ttl = int(re.search(r"ttl=(\d+)", out)[1])
            least, mean = map(float, re.search(r"= ([\d.]+)/([\d.]+)", out).groups())
            print(f"h{hops}: ttl {ttl}, mean {mean:.2f} ms, set {2 * hops} ms")
            verdicts.append(ttl == 65 - hops and 2 * hops <= least <= 2.2 * hops)
    return all(verdicts)


def torch_rank():
    """Trains on a share of each batch, beside a copy that sees all of it."""
    import copy
    import torch

    rank = int(os.environ["WEFT_RANK"])
    torch.set_num_threads(1)
    torch.manual_seed(1)
    torch.distributed.init_process_group("gloo", "tcp://h0:29500", rank=rank, world_size=RANKS)
    alone = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.Tanh(),
                                torch.nn.Linear(512, 1)).double()
    shared = torch.nn.parallel.DistributedDataParallel(copy.deepcopy(alone))
    for _ in range(5):
        batch = torch.randn(8 * RANKS, 256, dtype=torch.double)
        for model, inputs in (alone, batch), (shared, batch[rank::RANKS]):
            model.zero_grad()
            (model(inputs) - 1).square().mean().backward()
            torch.optim.SGD(model.parameters(), lr=0.01).step()
    gap = max((a - b).abs().max().item() for a, b in zip(alone.parameters(), shared.parameters()))
    print(f"rank {rank}: weights differ from one process's by {gap:.1e}")
    return gap < 1e-12


def torch_ddp():
    with fabric(f"ring:{RANKS}@rate=1G"):
        print(weft("exec", "all", "--", sys.executable, __file__, "torch-rank"), end="")
        circuits = json.loads(weft("ctl", "--json", "status"))["circuits"]
    carried = sum(circuit["bytes"] for circuit in circuits)
    print(f"the circuits carried {carried / 1e6:.1f} MB")
    return carried > 0


if __name__ == "__main__":
    jobs = {"iperf3": iperf3, "ping": ping, "torch": torch_ddp, "torch-rank": torch_rank}
    if len(sys.argv) != 2 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    sys.exit(0 if jobs[sys.argv[1]]() else 1)
