"""Every call of the back end, on three ranks, against values worked out by hand."""
import atexit
import gc
import os
import time
import weakref
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks

import weft.torch

Op = dist.ReduceOp
IS_2 = torch.__version__ >= "2"
gather_into = getattr(dist, "all_gather_single", dist.all_gather_into_tensor)
scatter_from = getattr(dist, "reduce_scatter_single", dist.reduce_scatter_tensor)


def same(got, expected):
    got = torch.stack(got) if isinstance(got, list) else got
    assert got.tolist() == expected, f"rank {rank}: {got.tolist()} is not {expected}"


def refused(part, call, *arguments, **options):
    try:
        call(*arguments, **options)
    except (RuntimeError, TypeError, ValueError) as error:
        assert part in str(error), error
    else:
        raise AssertionError(f"expected '{part}'")


def reductions():
    for dtype in (torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64, torch.half,
                  torch.bfloat16, torch.float, torch.double):
        for op, expected in (Op.SUM, 9), (Op.PRODUCT, 24), (Op.MIN, 2), (Op.MAX, 4), (Op.AVG, 3):
            values = torch.full([2], rank + 2, dtype=dtype)
            dist.all_reduce(values, op)
            same(values, [expected] * 2)
    for op, expected in (Op.SUM, [True, True, False]), (Op.BAND, [True, False, False]):
        flags = torch.tensor([True, rank == 1, False])
        dist.all_reduce(flags, op)
        assert flags.view(torch.uint8).tolist() == expected
    number = torch.tensor(complex(rank, 1))
    dist.all_reduce(number)
    same(number, 3 + 3j)
    table = torch.full([2, 3], float(rank), requires_grad=True)
    dist.all_reduce(table[:, 1])
    same(table, [[rank, 3, rank]] * 2)
    dist.all_reduce(torch.empty(0))
    values = torch.full([2], rank + 1)
    dist.reduce(values, 2)
    same(values, [6 if rank == 2 else rank + 1] * 2)
    part = torch.empty(2)
    scatter_from(part, torch.arange(6.) + rank)
    same(part, [6 * rank + 3, 6 * rank + 6])
    dist.reduce_scatter(part, [torch.full([2], 10. * to + rank) for to in range(3)], Op.MAX)
    same(part, [10 * rank + 2] * 2)
    part = torch.empty(rank)
    inputs = [torch.ones(to) for to in range(3)]
    dist.reduce_scatter(part, inputs)
    same(part, [3] * rank)
    same(inputs[2], [1, 1])


def movements():
    flags = torch.tensor([[rank == 1, False], [True, rank == 1]]).t()
    dist.broadcast(flags, 1)
    same(flags, [[True, True], [False, True]])
    whole = torch.full([3, 2], rank)
    gather_into(whole.view(-1), whole[rank])
    same(whole, [[0, 0], [1, 1], [2, 2]])
    parts = [torch.empty(1) for _ in range(3)]
    dist.all_gather(parts, torch.tensor([rank + .5]))
    same(parts, [[.5], [1.5], [2.5]])
    uneven = [torch.empty(count) for count in (1, 2, 3)]
    dist.all_gather(uneven, torch.full([rank + 1], float(rank)))
    same(torch.cat(uneven), [0, 1, 1, 2, 2, 2])
    dist.gather(torch.tensor([rank * 2.]), parts if rank == 1 else None, 1)
    same(parts, [[0], [2], [4]] if rank == 1 else [[.5], [1.5], [2.5]])
    mine = torch.empty(1)
    dist.scatter(mine, parts if rank == 1 else None, 1)
    same(mine, [rank * 2])
    got = torch.empty(3, dtype=torch.int64)
    dist.all_to_all_single(got, torch.arange(3) + 10 * rank)
    same(got, [rank, 10 + rank, 20 + rank])
    # Rank r sends t rows to rank t.
    got = torch.empty(3 * rank, 2)
    dist.all_to_all_single(got, torch.full([3, 2], float(rank)), [rank] * 3, [0, 1, 2])
    same(got, [[source] * 2 for source in range(3) for _ in range(rank)])
    dist.all_to_all(parts, [torch.tensor([10. * rank + to]) for to in range(3)])
    same(parts, [[rank], [10 + rank], [20 + rank]])
    objects = [None] * 3
    dist.all_gather_object(objects, {"rank": "x" * rank})
    assert objects == [{"rank": ""}, {"rank": "x"}, {"rank": "xx"}]


def messages():
    after, before = (rank + 1) % 3, (rank - 1) % 3
    large, small = torch.empty(100_000), torch.empty(1)
    dist.send(torch.full([100_000], float(rank)), after, tag=7)
    dist.isend(torch.tensor([rank + 10.]), after, tag=2 ** 31 - 1)
    dist.recv(small, before, tag=2 ** 31 - 1)
    assert dist.recv(large, tag=7) == before
    same(small, [before + 10])
    same(large.unique(), [before])
    for work in dist.batch_isend_irecv([dist.P2POp(dist.irecv, small, after),
                                        dist.P2POp(dist.isend, -rank * torch.ones(1), before)]):
        work.wait()
    same(small, [-after])
    dist.send(torch.ones(1), after)
    refused("sent 4 bytes", dist.recv, torch.empty(2), before)
    unsent = dist.irecv(small, before, tag=1)
    refused("has not ended after", unsent.wait, timedelta(milliseconds=5))


def groups():
    pairs = [dist.new_group(ranks) for ranks in ([0, 1], [1, 2], [1, 2], [2])]
    mine = [each for each in pairs if each != dist.GroupMember.NON_GROUP_MEMBER]
    values = [torch.tensor([rank + 1]) for _ in mine]
    calls = list(zip(values, mine))
    # Groups run side by side, so their members need not start them in one order.
    for work in [dist.all_reduce(value, group=group, async_op=True)
                 for value, group in (calls[::-1] if rank == 1 else calls)]:
        work.wait()
    same(values, [[[3]], [[3], [5], [5]], [[5], [5], [3]]][rank])
    if rank:
        dist.broadcast(values[1].fill_(rank), 2, pairs[1])
        same(values[1], [2])
        dist.destroy_process_group(pairs[2])


def futures():
    def start():
        return dist.all_reduce(torch.ones(2), async_op=True).get_future()

    same(start().then(lambda done: done.value()[0] * 2).wait(), [6, 6])
    polled = start()
    while not polled.done():
        time.sleep(0.001)
    same([each[0] for each in torch.futures.wait_all([start(), start()])], [[3, 3]] * 2)
    parts = [torch.empty(1) for _ in range(3)]
    dist.all_gather(parts, torch.tensor([float(rank)]), async_op=True)
    dist.barrier()
    same(parts, [[0], [1], [2]])


def tensors_are_let_go():
    gc.disable()
    for wait in lambda work: work.wait(), lambda work: work.get_future().wait():
        values = torch.ones(2)
        alive = weakref.ref(values)
        wait(dist.all_reduce(values, async_op=True))
        del values
        assert alive() is None
    gc.enable()


def ddp_options():
    def waiting_hook(group, bucket):
        future = torch.futures.Future()
        future.set_result(default_hooks.allreduce_hook(group, bucket).wait())
        return future

    for options, hook in (({"find_unused_parameters": True}, None), ({"static_graph": True}, None),
                          ({"gradient_as_bucket_view": True}, default_hooks.fp16_compress_hook),
                          ({}, waiting_hook)):
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1), **options)
        if hook:
            model.register_comm_hook(None, hook)
        for _ in range(3):
            model.zero_grad()
            model(torch.full([2], 3. * rank)).backward()
            same(model.module.weight.grad, [[3, 3]])
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
    with model.join():
        for _ in range(rank + 1):
            model(torch.ones(2)).backward()


def functional():
    from torch.distributed import _functional_collectives as collectives
    world = dist.group.WORLD
    total = collectives.all_reduce(torch.ones(2), "sum", world)
    dist.all_reduce(total)
    same(total + 0, [9, 9])
    same(collectives.all_to_all_single(torch.arange(3), None, None, world) + 0, [rank] * 3)
    values = [torch.ones(1), torch.ones(1)]
    with dist._coalescing_manager(device=torch.device("cpu")):
        for each in values:
            dist.all_reduce(each)
    same(values, [[3], [3]])
    # Older releases, such as 2.6, keep this call for Gloo.
    if torch.__version__ >= "2.14":
        dist.monitored_barrier()


def bad_calls():
    refused("not on meta", dist.all_reduce, torch.ones(1, device="meta"))
    refused("dense", dist.all_reduce, torch.ones(1).to_sparse())
    refused("no ReduceOp.BXOR", dist.all_reduce, torch.ones(1, dtype=torch.int32), Op.BXOR)
    refused("are not 3 ranks'", gather_into, torch.ones(4), torch.ones(1))
    refused("cannot be split", dist.all_to_all_single, torch.ones(4), torch.ones(4))
    refused("must have 3 tensors", dist.all_gather, [torch.ones(1)], torch.ones(1))
    refused("negative", dist.recv, torch.ones(1), (rank + 1) % 3, tag=-1)
    child = os.fork()
    if child == 0:
        refused("fork", dist.barrier)
        # PyTorch's own store would hang in a child's whole exit.
        atexit._run_exitfuncs()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    dist.barrier()


torch.set_num_threads(1)
dist.init_process_group("weft")
rank = dist.get_rank()
assert (weft.rank(), weft.size()) == (rank, 3)
for check in (reductions, movements, messages, groups, futures, tensors_are_let_go, ddp_options,
              bad_calls):
    check()
if IS_2:
    functional()
before = weft.now()
weft.compute(0.25)
assert weft.now() - before >= 0.25
world = dist.group.WORLD
dist.destroy_process_group()
refused("destroyed", world.barrier)
print("done")
