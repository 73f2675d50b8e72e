"""Times PyTorch's all-reduce over Gloo, as mpi_allreduce.c does MPI's. Run by `weft exec all`.

Usage: gloo_allreduce.py RANKS BYTES TIMED_CALLS PARTS
Gloo runs one ring for each call, so the buffer may go as several parts at once.
"""
import os
import sys
import time

import torch
import torch.distributed as dist

ranks, size, calls, parts = map(int, sys.argv[1:])
rank = int(os.environ["WEFT_RANK"])
torch.set_num_threads(1)
dist.init_process_group("gloo", "tcp://h0:29500", rank=rank, world_size=ranks)
values = torch.full([size // 4], float(rank))


def reduce():
    for call in [dist.all_reduce(part, async_op=True) for part in values.chunk(parts)]:
        call.wait()


reduce()
if not values.eq(sum(range(ranks))).all():
    sys.exit("Gloo's sum is wrong")
dist.barrier()
start = time.perf_counter()
for _ in range(calls):
    reduce()
mean_us = torch.tensor((time.perf_counter() - start) * 1e6 / calls / ranks)
dist.all_reduce(mean_us)
if rank == 0:
    print(mean_us.item())
